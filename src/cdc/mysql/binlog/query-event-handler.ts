import { TextDecoder } from 'util';
import { log } from '../../../common/log';
import { SourceTableId, toTableKey } from '../../../common/table-id';
import type { ChangeSink, TableEvent } from '../../source';
import { quoteName } from '../connection';
import type { StatementContext } from '../ddl/context';
import {
  isTransactionControl,
  parseStatement,
  TableStatement,
  TransactionControl,
} from '../ddl/statement';
import {
  invalidateCapturedTables,
  getRedefinedTables,
  createTableEvents,
  STATEMENT_WRITE_CAUSE,
  TableScope,
} from '../ddl/table-events';
import type { SchemaReader, BinlogTable } from '../schema-reader';
import { asMysqlPosition, isAtOrAfter } from '../position';
import type { MysqlServer } from '../server';
import type { IgnoredWriteTracker } from './ignored-writes';
import type { BinlogPositionTracker } from './position-tracker';
import type { QueryEvent } from './query-event';
import { mayUseTemporaryTable, TemporaryTableTracker } from './temporary-tables';

/** The Encoding Standard's names for MySQL's client character sets, where they differ. */
const ENCODINGS: Partial<Record<string, string>> = {
  ascii: 'latin1',
  binary: 'utf-8',
  cp932: 'sjis',
  eucjpms: 'euc-jp',
  euckr: 'euc-kr',
  koi8r: 'koi8-r',
  koi8u: 'koi8-u',
  latin7: 'iso-8859-13',
  tis620: 'tis-620',
  ujis: 'euc-jp',
  utf8mb3: 'utf-8',
  utf8mb4: 'utf-8',
};

/** No DDL statement is this long, and only the start of a DML statement is parsed. */
const MAX_TEXT_BYTES = 16 << 20;

/** Heartbeats of managed services and pt-table-checksum constantly log statements for these. */
const TOOL_DATABASES = ['mysql', 'percona'];

/** Converts the statements in the binlog to table events for the job's tables. */
export class QueryEventHandler {
  private readonly scope: TableScope;
  private readonly temporaryTables = new TemporaryTableTracker(this.server);
  private hasWarned = false;

  constructor(
    private readonly server: MysqlServer,
    private readonly schemaReader: SchemaReader,
    private readonly collationCharsets: Map<number, string>,
    positionTracker: BinlogPositionTracker,
    private readonly ignoredWrites: IgnoredWriteTracker,
    private readonly sink: ChangeSink,
  ) {
    this.scope = {
      isJobDatabase: (database) => schemaReader.isJobDatabase(database),
      resolveTableName: (table) => schemaReader.resolveTableName(table),
      isOnlineDdlTable: ({ name }) => schemaReader.isOnlineDdlTable(name),
      getCapturedTable: (id) => sink.getTable(toTableKey(id))?.source as BinlogTable | undefined,
      listCapturedTables: () =>
        schemaReader.knownTables.filter((id) => sink.getTable(toTableKey(id))),
      isSchemaAhead: ({ detail: { schemaReadPosition } }) =>
        schemaReadPosition !== undefined &&
        !isAtOrAfter(server.flavor, positionTracker.position, asMysqlPosition(schemaReadPosition)),
    };
  }

  /** Returns a promise only if `isInTransaction`. */
  handleQuery(
    query: QueryEvent,
    isInTransaction: boolean,
  ): TransactionControl | TableEvent[] | Promise<TableEvent[]> {
    const context: StatementContext = {
      flavor: this.server.flavor,
      tinyInt1isBit: this.server.pool.options.tinyInt1isBit,
      database: query.database,
      sqlMode: query.sqlMode,
    };
    const parsed = parseStatement(this.decodeStatementText(query), context);
    if (isTransactionControl(parsed)) return parsed;
    const statement = this.temporaryTables.filterStatement(parsed, query);
    const unrelatedTable = isInTransaction && this.findUnrelatedTable(statement);
    if (unrelatedTable) return this.handleUnrelatedWrite(unrelatedTable);
    const events = createTableEvents(statement, context, this.scope);
    this.notifyParentSink(statement);
    if (this.refutesIgnoredWrites(statement)) {
      const cause =
        'a write that was logged as a statement may have run a trigger that was dropped since';
      return [
        ...events.filter(({ kind }) => kind === 'created'),
        ...this.invalidateAllTables(cause),
      ];
    }
    if (statement.kind === 'write' && events.length === 0) {
      events.push(...this.handleCrossDatabaseWrite(statement.databases, query));
    }
    for (const event of events) {
      if (event.kind === 'altered') this.schemaReader.registerTableName(event.definition.name);
    }
    if (!query.failed && !mayUseTemporaryTable(statement, query)) return events;
    const cause = query.failed
      ? 'a statement on it failed after a partial change'
      : 'a statement may have referred to a temporary table of that name';
    return events.map(({ kind, table }) =>
      kind === 'created' ? { kind, table } : { kind: 'invalidated', table, cause },
    );
  }

  invalidateAllTables(cause: string): TableEvent[] {
    return invalidateCapturedTables(this.scope, cause);
  }

  /** Returns the only table that `statement` writes to, if it is neither captured nor a parent. */
  private findUnrelatedTable(statement: TableStatement): SourceTableId | undefined {
    const name = statement.kind === 'write' ? statement.singleTable : undefined;
    const table = name && this.scope.resolveTableName(name);
    if (table === undefined || this.scope.getCapturedTable(table)) return undefined;
    return this.sink.parents?.getTable(toTableKey(table)) === undefined ? table : undefined;
  }

  private async handleUnrelatedWrite({ schema, name }: SourceTableId): Promise<TableEvent[]> {
    const status = await this.ignoredWrites.checkTriggers(name);
    if (status === 'absent') return [];
    const grant = `GRANT TRIGGER ON ${quoteName(schema)}.${quoteName(name)}`;
    return this.invalidateAllTables(
      status === 'hidden'
        ? `a write to table ${name} was logged as a statement, and the job cannot rule out a trigger without ${grant}`
        : STATEMENT_WRITE_CAUSE,
    );
  }

  private refutesIgnoredWrites(statement: TableStatement): boolean {
    return this.ignoredWrites.isRefutedByDdl(
      getRedefinedTables(statement, this.scope).map(({ name }) => name),
      statement.kind === 'dropTrigger' && this.scope.isJobDatabase(statement.database),
    );
  }

  private notifyParentSink(statement: TableStatement): void {
    const { parents } = this.sink;
    for (const key of getRedefinedTables(statement, this.scope).map(toTableKey)) {
      const table = parents?.getTable(key);
      if (table === undefined) continue;
      // Its earlier rows were then decoded, and its parents selected, with the wrong schema.
      if (!table || this.scope.isSchemaAhead(table.source as BinlogTable))
        parents?.invalidateRows(key);
      parents?.invalidateSchema(key);
    }
  }

  private decodeStatementText({ text, clientCollationId = 0 }: QueryEvent): string {
    const bytes = text.subarray(0, MAX_TEXT_BYTES);
    const charset = this.collationCharsets.get(clientCollationId) ?? 'utf8mb4';
    try {
      return new TextDecoder(ENCODINGS[charset] ?? charset).decode(bytes);
    } catch {
      // Keywords and ASCII names still decode correctly. `detectUnloggedChanges` finds the rest.
      return bytes.toString('latin1');
    }
  }

  /** A trigger, view or function may propagate a write from another database to the job's. */
  private handleCrossDatabaseWrite(
    writtenDatabases: string[],
    { usedDatabases: accessedDatabases }: QueryEvent,
  ): TableEvent[] {
    const [database] = writtenDatabases.filter((name) => !TOOL_DATABASES.includes(name));
    if (database === undefined) return [];
    if (accessedDatabases?.some((name) => this.scope.isJobDatabase(name))) {
      return this.invalidateAllTables(
        `a write to database ${database}, which may have affected it, was logged as a statement`,
      );
    }
    if (accessedDatabases === undefined && !this.hasWarned) {
      this.hasWarned = true;
      log.warn(
        { database },
        "A write to another database was logged as a statement. If a trigger propagates it to the job's tables, the job misses that change: use binlog_format=ROW in that session.",
      );
    }
    return [];
  }
}
