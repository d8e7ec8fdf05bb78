import { isDeepStrictEqual } from 'util';
import {
  isSameTable,
  SourceTableId,
  TableKey,
  toTableId,
  toTableKey,
} from '../../../common/table-id';
import type { TableEvent } from '../../source';
import type { BinlogTable } from '../schema-reader';
import type { Alteration } from './alter-clauses';
import { alterTable, NameResolver } from './alter-table';
import { UnsupportedDdlError } from './column-changes';
import type { StatementContext } from './context';
import type { TableStatement } from './statement';
import type { TableName } from './syntax';

/** The job's tables at the statement's binlog position. */
export interface TableScope {
  isJobDatabase(database: string): boolean;
  resolveTableName: NameResolver;
  getCapturedTable(id: SourceTableId): BinlogTable | undefined;
  listCapturedTables(): SourceTableId[];
  isOnlineDdlTable(id: SourceTableId): boolean;
  /** Returns whether the schema was read from the server after the statement ran. */
  isSchemaAhead(table: BinlogTable): boolean;
}

export const STATEMENT_WRITE_CAUSE =
  'a write to the database was logged as a statement, not as rows';
const ALREADY_APPLIED_CAUSE =
  'the binlog contains a change that its stored schema already includes';

const createInvalidatedEvent = (table: SourceTableId, cause: string): TableEvent => ({
  kind: 'invalidated',
  table: toTableId(table),
  cause,
});

export function invalidateCapturedTables(scope: TableScope, cause: string): TableEvent[] {
  return scope.listCapturedTables().map((table) => createInvalidatedEvent(table, cause));
}

/** Returns the events that `statement` causes for the job's tables. */
export function createTableEvents(
  statement: TableStatement,
  context: StatementContext,
  scope: TableScope,
): TableEvent[] {
  switch (statement.kind) {
    case 'irrelevant':
    case 'createTemporary':
    case 'dropTemporary':
    case 'dropView':
    case 'dropTrigger':
      return [];
    case 'alter':
      return getAlterEvents(statement.table, statement.alterations, context, scope);
    case 'rename':
      return getRenameEvents(statement.pairs, scope);
    case 'create':
      return getCreateEvents(statement, scope);
    case 'truncate':
      return filterCapturedTables(statement.tables, scope).map((table) => ({
        kind: 'truncated',
        table: toTableId(table),
      }));
    case 'drop':
      return filterCapturedTables(statement.tables, scope).map(createDroppedEvent);
    case 'dropDatabase':
      return scope.isJobDatabase(statement.database)
        ? scope.listCapturedTables().map(createDroppedEvent)
        : [];
    case 'write':
      // Triggers, views and functions may write to other tables, and the job's grants hide them.
      return statement.databases.some((database) => scope.isJobDatabase(database))
        ? invalidateCapturedTables(scope, STATEMENT_WRITE_CAUSE)
        : [];
    case 'unknown':
      return filterCapturedTables(statement.tables, scope).map((table) =>
        createInvalidatedEvent(table, 'a statement of unknown effect referred to it'),
      );
  }
}

/** Returns the tables whose schema may differ after `statement`. */
export function getRedefinedTables(statement: TableStatement, scope: TableScope): SourceTableId[] {
  const resolveNames = (tables: TableName[]) =>
    tables.flatMap((table) => scope.resolveTableName(table) ?? []);
  switch (statement.kind) {
    case 'alter':
      return resolveNames([statement.table]);
    case 'create':
      return statement.ifNotExists ? [] : resolveNames([statement.table]);
    case 'rename':
      return resolveNames(statement.pairs.flat());
    case 'drop':
    case 'dropView':
    case 'unknown':
      return resolveNames(statement.tables);
    default:
      return [];
  }
}

const createDroppedEvent = (table: SourceTableId): TableEvent => ({
  kind: 'dropped',
  table: toTableId(table),
});

function filterCapturedTables(tables: TableName[], scope: TableScope): BinlogTable[] {
  const ids = tables.flatMap((table) => scope.resolveTableName(table) ?? []);
  return [...new Set(ids.flatMap((id) => scope.getCapturedTable(id) ?? []))];
}

/** Returns the event for an `id` that now refers to a table whose rows the job has not read. */
function getNewTableEvents(id: SourceTableId | undefined, scope: TableScope): TableEvent[] {
  if (id === undefined) return [];
  if (scope.getCapturedTable(id))
    return [createInvalidatedEvent(id, 'another table took its name')];
  return scope.isOnlineDdlTable(id) ? [] : [{ kind: 'created', table: id }];
}

function getCreateEvents(
  { table, ifNotExists, orReplace }: Extract<TableStatement, { kind: 'create' }>,
  scope: TableScope,
): TableEvent[] {
  const [capturedTable] = filterCapturedTables([table], scope);
  if (capturedTable && !orReplace && (ifNotExists || scope.isSchemaAhead(capturedTable))) return [];
  return getNewTableEvents(scope.resolveTableName(table), scope);
}

function getAlterEvents(
  table: TableName,
  alterations: Alteration[],
  context: StatementContext,
  scope: TableScope,
): TableEvent[] {
  const otherTables = alterations.flatMap(
    (change) => (change.kind === 'opaque' && change.otherTable) || [],
  );
  const events = filterCapturedTables(otherTables, scope).map((otherTable) =>
    createInvalidatedEvent(otherTable, 'its rows were exchanged with a partition'),
  );
  const newName = alterations
    .flatMap((change) => (change.kind === 'rename' ? change.to : []))
    .pop();
  const renameEvents = newName === undefined ? [] : getRenameEvents([[table, newName]], scope);
  const [oldTable] = filterCapturedTables([table], scope);
  const edits = alterations.filter((change) => change.kind !== 'rename');
  const renameEvent = renameEvents.find((event) => event.kind === 'altered');
  if (oldTable === undefined || (renameEvents.length > 0 && !renameEvent))
    return [...events, ...renameEvents];

  try {
    const { definition, rewritten, initialValues } = alterTable(
      oldTable,
      edits,
      context,
      scope.resolveTableName,
    );
    if (scope.isSchemaAhead(oldTable)) {
      if (edits.every((change) => change.kind === 'dropIndex')) return events;
      throw new UnsupportedDdlError('ran before the stored schema was read');
    }
    const newTable =
      renameEvent?.kind === 'altered'
        ? renameTable(definition, toTableId(renameEvent.definition))
        : definition;
    if (
      !rewritten &&
      isDeepStrictEqual(getComparableSchema(newTable), getComparableSchema(oldTable))
    )
      return events;
    return [...events, { ...createAlteredEvent(oldTable, newTable, rewritten), initialValues }];
  } catch (error) {
    if (!(error instanceof UnsupportedDdlError)) throw error;
    if (renameEvent?.kind === 'altered') {
      return [
        ...events,
        createDroppedEvent(oldTable),
        ...getNewTableEvents(toTableId(renameEvent.definition), scope),
      ];
    }
    return [...events, createInvalidatedEvent(oldTable, `an ALTER TABLE ${error.message}`)];
  }
}

function getComparableSchema({ name, columns, key, cascades, detail }: BinlogTable) {
  return [name, columns, key, cascades ?? [], detail.charset, detail.autoIncrementColumnId];
}

function createAlteredEvent(
  table: SourceTableId,
  newSchema: BinlogTable,
  rewritten: boolean,
): Extract<TableEvent, { kind: 'altered' }> {
  const { schemaReadPosition, ...detail } = newSchema.detail;
  return {
    kind: 'altered',
    table: toTableId(table),
    definition: { ...newSchema, detail },
    rewritten,
  };
}

function renameTable(table: BinlogTable, newId: SourceTableId): BinlogTable {
  const cascades = table.cascades?.map((cascade) =>
    isSameTable(cascade.parentTable, table) ? { ...cascade, parentTable: newId } : cascade,
  );
  return { ...table, ...newId, ...(cascades && { cascades }) };
}

/** Uses only the net effect of `pairs`, so that a swap through a third name is one change. */
function getRenameEvents(pairs: [TableName, TableName][], scope: TableScope): TableEvent[] {
  /** By the key of `id`. `originalId` is absent for a table from another database. */
  const renames = new Map<TableKey, { id: SourceTableId; originalId?: SourceTableId }>();
  const unusedIds = new Map<TableKey, SourceTableId>();
  for (const pair of pairs) {
    const [from, to] = pair.map(scope.resolveTableName);
    let originalId: SourceTableId | undefined;
    if (from !== undefined) {
      const key = toTableKey(from);
      originalId = renames.has(key) ? renames.get(key)?.originalId : from;
      renames.delete(key);
      unusedIds.set(key, from);
    }
    if (to !== undefined) {
      renames.set(toTableKey(to), { id: to, originalId });
      unusedIds.delete(toTableKey(to));
    }
  }

  const events: TableEvent[] = [];
  for (const { id, originalId } of renames.values()) {
    if (originalId && isSameTable(originalId, id)) continue;
    const renamedTable =
      originalId && unusedIds.has(toTableKey(originalId))
        ? scope.getCapturedTable(originalId)
        : undefined;
    if (
      renamedTable &&
      !scope.getCapturedTable(id) &&
      !scope.isOnlineDdlTable(id) &&
      !scope.isSchemaAhead(renamedTable)
    ) {
      unusedIds.delete(toTableKey(renamedTable));
      events.push(createAlteredEvent(renamedTable, renameTable(renamedTable, id), false));
    } else events.push(...getNewTableEvents(id, scope));
  }
  for (const id of unusedIds.values()) {
    const table = scope.getCapturedTable(id);
    if (table)
      events.push(
        scope.isSchemaAhead(table)
          ? createInvalidatedEvent(id, ALREADY_APPLIED_CAUSE)
          : createDroppedEvent(id),
      );
  }
  return events;
}
