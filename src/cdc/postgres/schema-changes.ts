// pgoutput sends no DDL, only a new RELATION message before a table's next row. Everything else is
// read from the current catalog, which may be several schema changes ahead of the stream.
import { isDeepStrictEqual } from 'util';
import { SourceTableId, TableKey, toTableId, toTableKey } from '../../common/table-id';
import type { TableEvent } from '../source';
import { readInitialValues } from './added-columns';
import { CatalogEntry, readCatalog, readFingerprints } from './catalog';
import { PartitionRewriteTracker } from './partition-rewrites';
import {
  detectPartitionChange,
  listRemovedPartitions,
  listRewrittenPartitions,
} from './partitions';
import type { RelationMessage } from './pgoutput';
import { isWalRequired, Server } from './server';
import { Column, ColumnDetail, getLoggedColumns, isSameType, Table } from './table';
import { isXidBefore, readSnapshot } from './visibility';

/** The OIDs of `text` and `varchar`, which have the same text representation. */
const TEXT_TYPE_OIDS = [25, 1043];

/** Whether the rows that follow `relation` can be decoded with the schema `table`. */
export function isMatchingRelation(relation: RelationMessage, table: Table): boolean {
  const columns = getLoggedColumns(table, relation.columns);
  return (
    relation.oid === table.detail.oid &&
    (relation.name === table.name || relation.schema !== table.schema) &&
    relation.columns.length === columns.length &&
    relation.columns.every(
      ({ name, type }, i) =>
        name === columns[i].name && isSameType(type, columns[i].detail.declared),
    ) &&
    // Each partition has a replica identity of its own, which the root's message does not show.
    (table.detail.partitions !== undefined ||
      table.key.every((key) => relation.columns.some((c) => c.name === key && c.inIdentity)))
  );
}

export class SchemaChangeDetector {
  readonly partitionRewrites = new PartitionRewriteTracker(this.server);
  private readonly keysByOid = new Map<number, Set<TableKey>>();
  /** By OID, the schema that last matched the catalog, and the fingerprint at that time. */
  private readonly unchangedTables = new Map<number, { table: Table; fingerprint?: string }>();

  constructor(private readonly server: Server) {}

  /** Records the keys of `tables`, so that the reader finds them by OID after a rename. */
  recordTableKeys(tables: Table[]): void {
    for (const table of tables) {
      const { oid } = table.detail;
      this.keysByOid.set(
        oid,
        (this.keysByOid.get(oid) ?? new Set<TableKey>()).add(toTableKey(table)),
      );
    }
  }

  getTableKeys(oid: number): Iterable<TableKey> {
    return this.keysByOid.get(oid) ?? [];
  }

  /** Returns the event for the difference between `stored` and `relation` in transaction `xid`. */
  async resolveSchemaChange(
    relation: RelationMessage,
    stored: Table,
    xid: number,
  ): Promise<TableEvent> {
    const table = toTableId(stored);
    const [currentEntry] = await this.readCatalogEntries([stored]);
    if (currentEntry === undefined) return { kind: 'dropped', table };
    if (currentEntry.table.detail.oid !== stored.detail.oid || relation.oid !== stored.detail.oid) {
      return createTableReplacedEvent(table);
    }
    const name = relation.schema === stored.schema ? relation.name : stored.name;
    const definition = deriveSchema(relation, xid, { ...stored, name }, currentEntry.table);
    if (definition === undefined || !isMatchingRelation(relation, definition)) {
      return {
        kind: 'invalidated',
        table,
        cause: 'its key changed, or its columns changed repeatedly',
      };
    }
    const retainedColumns = getRetainedColumns(stored, definition);
    const rewritten = retainedColumns.some(
      ([oldColumn, newColumn]) =>
        !isSameType(oldColumn.detail.declared, newColumn.detail.declared) &&
        (!hasSameTextFormat(oldColumn, newColumn) || !hasSameFiles(stored, currentEntry.table)),
    );
    this.recordTableKeys([definition]);
    const initialValues = await this.readInitialValues(stored, definition, currentEntry);
    return { kind: 'altered', table, definition, rewritten, initialValues };
  }

  /** Compares `tables` with the current catalog. Takes at most two queries if nothing has changed. */
  async detectUnloggedChanges(tables: Table[]): Promise<TableEvent[]> {
    this.recordTableKeys(tables);
    const partitionedTables = tables.filter(({ detail }) => detail.partitions);
    const snapshot = partitionedTables.length > 0 ? await readSnapshot(this.server) : undefined;
    const fingerprints = await readFingerprints(
      this.server,
      tables.map(({ detail }) => detail.oid),
    );
    const candidates = tables.filter((table) => {
      const cached = this.unchangedTables.get(table.detail.oid);
      return (
        cached?.fingerprint === undefined ||
        cached.fingerprint !== fingerprints.get(table.detail.oid) ||
        !isDeepStrictEqual(cached.table, table)
      );
    });
    const entries = await this.readCatalogEntries(candidates);
    if (snapshot) {
      const currentTables = new Map(candidates.map((table, i) => [table, entries[i]?.table]));
      for (const table of partitionedTables) {
        const current = currentTables.has(table) ? currentTables.get(table) : table;
        if (current) await this.partitionRewrites.recordFiles(table, current, snapshot.horizonXid);
      }
    }
    const events: TableEvent[] = [];
    for (const [i, table] of candidates.entries()) {
      const event = await this.compareWithCatalog(table, entries[i]);
      const { oid } = table.detail;
      if (event) events.push(event);
      else this.unchangedTables.set(oid, { table, fingerprint: fingerprints.get(oid) });
    }
    return events;
  }

  private async readInitialValues(stored: Table, definition: Table, currentEntry: CatalogEntry) {
    if (!hasSameFiles(stored, currentEntry.table)) return undefined;
    const storedIds = new Set(stored.columns.map(({ id }) => id));
    const addedColumns = definition.columns.filter(({ id }) => !storedIds.has(id));
    return readInitialValues(this.server, currentEntry, addedColumns);
  }

  /** Looks up each of `tables` by name, or else by OID in case it was renamed. */
  private async readCatalogEntries(tables: Table[]): Promise<(CatalogEntry | undefined)[]> {
    if (tables.length === 0) return [];
    const entries = await readCatalog(
      this.server,
      tables,
      tables.map(({ detail }) => detail.oid),
    );
    const byKey = new Map(entries.map((entry) => [toTableKey(entry.table), entry]));
    const byOid = new Map(entries.map((entry) => [entry.table.detail.oid, entry]));
    return tables.map((table) => byKey.get(toTableKey(table)) ?? byOid.get(table.detail.oid));
  }

  private async compareWithCatalog(
    stored: Table,
    currentEntry?: CatalogEntry,
  ): Promise<TableEvent | undefined> {
    const table = toTableId(stored);
    if (currentEntry === undefined) return { kind: 'dropped', table };
    const definition = copyComment(stored, currentEntry.table);
    if (definition.detail.oid !== stored.detail.oid) return createTableReplacedEvent(table);
    const isLogged = isWalRequired(this.server.spec) || stored.detail.membership !== undefined;
    const cause =
      (isLogged ? findReplicationGap(stored, currentEntry) : undefined) ??
      (await detectPartitionChange(this.server, stored, currentEntry));
    if (cause !== undefined) return { kind: 'invalidated', table, cause };
    if (isDeepStrictEqual(stored, definition)) return undefined;
    // TRUNCATE, VACUUM FULL and CLUSTER also change the relfilenode, but alter no column.
    const rewrittenPartitions = listRewrittenPartitions(stored, currentEntry);
    const hasNewFile =
      stored.detail.relfilenode !== definition.detail.relfilenode || rewrittenPartitions.length > 0;
    const rewritten = getRetainedColumns(stored, definition).some(
      ([oldColumn, newColumn]) =>
        !hasSameTextFormat(oldColumn, newColumn) ||
        (hasNewFile && oldColumn.detail.lastAlterXid !== newColumn.detail.lastAlterXid),
    );
    this.recordTableKeys([definition]);
    const initialValues = await this.readInitialValues(stored, definition, currentEntry);
    const altered: TableEvent = { kind: 'altered', table, definition, rewritten, initialValues };
    const removedOids = listRemovedPartitions(stored, definition);
    if (rewritten || rewrittenPartitions.length + removedOids.length === 0) return altered;
    const isIntact = await this.partitionRewrites.prepareProof(stored, rewrittenPartitions);
    const invalidated = {
      kind: 'invalidated',
      table,
      cause: 'a partition was truncated or rewritten',
    } as const;
    const resolve = (): TableEvent | undefined => {
      if (isIntact === undefined) return undefined;
      if (!isIntact()) return invalidated;
      if (removedOids.length === 0) return altered;
      const ranges = this.partitionRewrites.getRemovedRanges(stored, removedOids);
      return { ...altered, removedRows: { cause: 'a partition was detached or dropped', ranges } };
    };
    return { ...invalidated, resolve };
  }
}

/** Returns `current` with the comment of `stored`, because a new comment is no schema change. */
function copyComment(stored: Table, { comment, ...current }: Table): Table {
  return 'comment' in stored ? { ...current, comment: stored.comment } : current;
}

export function createTableReplacedEvent(table: SourceTableId): TableEvent {
  return {
    kind: 'invalidated',
    table,
    cause: 'it was replaced by another table with the same name',
  };
}

/** Returns why the stream may have omitted changes to the table, or `undefined`. */
function findReplicationGap(stored: Table, { table, problem }: CatalogEntry): string | undefined {
  if (problem) return problem.message;
  const { membership } = table.detail;
  const wasUnpublished =
    membership === undefined || membership !== (stored.detail.membership ?? membership);
  return wasUnpublished ? 'it was removed from the publication' : undefined;
}

function getRetainedColumns(before: Table, after: Table): [Column, Column][] {
  const byId = new Map(after.columns.map((column) => [column.id, column]));
  return before.columns.flatMap((oldColumn): [Column, Column][] => {
    const newColumn = byId.get(oldColumn.id);
    return newColumn ? [[oldColumn, newColumn]] : [];
  });
}

/** Whether a stored value converts to the same JSON under both versions of a column. */
function hasSameTextFormat({ detail: oldDetail }: Column, { detail: newDetail }: Column): boolean {
  const newFormatInputs = new Set(newDetail.textFormatInputs);
  return (
    (oldDetail.base.oid === newDetail.base.oid ||
      [oldDetail, newDetail].every((d) => TEXT_TYPE_OIDS.includes(d.base.oid))) &&
    oldDetail.textFormatInputs.every((entry) => newFormatInputs.has(entry))
  );
}

function hasSameFiles({ detail: oldDetail }: Table, { detail: newDetail }: Table): boolean {
  return (
    oldDetail.relfilenode === newDetail.relfilenode &&
    isDeepStrictEqual(oldDetail.partitions, newDetail.partitions)
  );
}

/**
 * Derives the schema between `stored` and `currentTable` that `relation` describes. Returns
 * `undefined` unless each column has a name and a type from one of the two. Columns keep their
 * order, and new ones come last. Whatever `relation` does not include keeps its stored value, so
 * that `detectUnloggedChanges` still detects a change to it.
 */
function deriveSchema(
  relation: RelationMessage,
  xid: number,
  stored: Table,
  currentTable: Table,
): Table | undefined {
  const ids = new Set([...stored.columns, ...currentTable.columns].map(({ id }) => id));
  const unmatchedColumns = [...relation.columns];
  const columns: Column[] = [];
  for (const id of [...ids].sort((a, b) => a - b)) {
    const [oldColumn, newColumn] = [stored, currentTable].map((table) =>
      table.columns.find((c) => c.id === id),
    );
    const columnVersions = [oldColumn, newColumn].filter((c): c is Column => c !== undefined);
    const [nextColumn] = unmatchedColumns;
    const sameTypeColumn =
      nextColumn &&
      columnVersions.find(({ detail }) => isSameType(detail.declared, nextColumn.type));
    if (sameTypeColumn && columnVersions.some(({ name }) => name === nextColumn.name)) {
      const detail = oldColumn
        ? {
            ...sameTypeColumn.detail,
            lastAlterXid: oldColumn.detail.lastAlterXid,
            textFormatInputs: oldColumn.detail.textFormatInputs,
          }
        : getColumnDetailAsOf(xid, sameTypeColumn.detail);
      columns.push({ ...sameTypeColumn, name: nextColumn.name, detail });
      unmatchedColumns.shift();
    } else if (oldColumn?.detail.generated) {
      if (newColumn) columns.push(oldColumn);
    } else if (newColumn && !newColumn.detail.generated && (oldColumn || nextColumn)) {
      return undefined;
    }
  }
  const key = stored.key.flatMap((name) => {
    const id = stored.columns.find((column) => column.name === name)?.id;
    return columns.find((column) => column.id === id)?.name ?? [];
  });
  if (unmatchedColumns.length > 0 || key.length < stored.key.length) return undefined;
  return { ...stored, columns, key };
}

/** Marks the parts of a new column's `detail` that changed after `xid`, to be detected later. */
function getColumnDetailAsOf(xid: number, detail: ColumnDetail): ColumnDetail {
  const isLater = (entry: string) =>
    entry.includes('@') && isXidBefore(xid, Number(entry.split('@')[1]));
  return {
    ...detail,
    lastAlterXid: isXidBefore(xid, detail.lastAlterXid) ? 0 : detail.lastAlterXid,
    textFormatInputs: detail.textFormatInputs.map((entry) => (isLater(entry) ? 'outdated' : entry)),
  };
}
