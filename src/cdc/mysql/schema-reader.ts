import { isDeepStrictEqual } from 'util';
import type { MysqlSpec } from '../../api/spec';
import type { BinlogTableDetail } from '../../api/stored-tables/mysql-table';
import { Problem, StallError } from '../../common/errors';
import { SourceTableId, toTableId, toTableKey } from '../../common/table-id';
import { getTableOptions } from '../selection';
import type { TableEvent } from '../source';
import type { Cascade, SourceTable } from '../table';
import { MysqlCatalog } from './catalog';
import { normalizeCharset, ColumnDetail, MysqlColumn } from './column-types';
import type { TableName } from './ddl/syntax';
import type { MysqlServer } from './server';
import { CharsetRegistry } from './values/charsets';

export type BinlogTable = SourceTable<ColumnDetail, BinlogTableDetail>;

/** Matches the temporary tables of gh-ost and pt-online-schema-change. */
const ONLINE_DDL_TABLE_PATTERN = /^_.+_(gho|ghc|del|new|old)$/;

/** Resolves table names and reads the current table schemas of the job's database. */
export class SchemaReader {
  readonly catalog: MysqlCatalog;
  /** The name of every table that the job may have captured, by normalized name. */
  private readonly names = new Map<string, string>();

  constructor(private readonly server: MysqlServer, private readonly spec: MysqlSpec) {
    this.catalog = new MysqlCatalog(server.pool);
  }

  get knownTables(): SourceTableId[] {
    return [...this.names.values()].map((name) => this.catalog.getTableId(name));
  }

  registerTableName(name: string): void {
    this.names.set(this.server.normalizeName(name), name);
  }

  isJobDatabase(database: string): boolean {
    return this.server.isSameName(database, this.spec.database);
  }

  /** Maps a name in the binlog to a table id. Returns `undefined` for another database. */
  resolveTableName({ database, name }: TableName): SourceTableId | undefined {
    if (!this.isJobDatabase(database)) return undefined;
    const normalizedName = this.server.normalizeName(name);
    const storesLowerCase = this.server.variables.lower_case_table_names === '1';
    return this.catalog.getTableId(
      this.names.get(normalizedName) ?? (storesLowerCase ? normalizedName : name),
    );
  }

  /** Always false for a table that the spec names in `table` or `includeTables`. */
  isOnlineDdlTable(name: string): boolean {
    const { table, includeTables } = this.spec;
    return ONLINE_DDL_TABLE_PATTERN.test(name) && name !== table && !includeTables?.includes(name);
  }

  async listTables(): Promise<SourceTableId[]> {
    return (await this.catalog.listTables()).filter(({ name }) => !this.isOnlineDdlTable(name));
  }

  async describeTables(ids: SourceTableId[]): Promise<BinlogTable[]> {
    const tables = await this.readSchemas(ids);
    const schemaReadPosition = await this.server.readBinlogStatus().then(
      (end) => this.server.readPositionAt(end),
      (error: unknown) => {
        // A snapshot-only job needs neither the binlog nor the replication privileges.
        if (error instanceof StallError) return undefined;
        throw error;
      },
    );
    for (const table of tables) {
      this.registerTableName(table.name);
      if (schemaReadPosition) table.detail.schemaReadPosition = schemaReadPosition;
    }
    return tables;
  }

  /** Returns a problem if a column that the spec does not exclude cannot be decoded. */
  validateColumns(table: BinlogTable): Promise<Problem | undefined> {
    const { excludeColumns = [] } = getTableOptions(this.spec, table.name);
    const columns = table.columns.filter(({ name }) => !excludeColumns.includes(name));
    return CharsetRegistry.getInstance(this.server.pool).validateColumns(table, columns);
  }

  /** See `ChangeLog.detectUnloggedChanges`. */
  async detectSchemaChanges(stored: BinlogTable[]): Promise<TableEvent[]> {
    const tables = await this.readSchemas(stored);
    const current = new Map(tables.map((table) => [toTableKey(table), table]));
    return stored.flatMap(
      (table) => detectSchemaChange(table, current.get(toTableKey(table))) ?? [],
    );
  }

  private async readSchemas(ids: SourceTableId[]): Promise<BinlogTable[]> {
    const tables = await this.catalog.describeTables(ids);
    if (tables.length === 0) return [];
    const rows = await this.server.query<Record<string, string | null>>(
      `SELECT TABLE_NAME, ENGINE, TABLE_COLLATION FROM information_schema.TABLES
       WHERE TABLE_SCHEMA = ? AND TABLE_NAME IN (?)`,
      [this.spec.database, tables.map(({ name }) => name)],
    );
    const options = new Map(rows.map((row) => [row.TABLE_NAME, row]));
    return tables.map((table) => {
      const { ENGINE: engine, TABLE_COLLATION: collation } = options.get(table.name) ?? {};
      const detail: BinlogTableDetail = { ...table.detail };
      if (engine) detail.engine = engine;
      if (collation) detail.charset = normalizeCharset(collation.split('_')[0]);
      return { ...table, detail };
    });
  }
}

function detectSchemaChange(
  stored: BinlogTable,
  current: BinlogTable | undefined,
): TableEvent | undefined {
  const table = toTableId(stored);
  if (current === undefined) return { kind: 'dropped', table };
  const hasSameLayout =
    stored.columns.length === current.columns.length &&
    stored.columns.every((column, index) => isSameColumn(column, current.columns[index])) &&
    isDeepStrictEqual(stored.key, current.key);
  if (!hasSameLayout) {
    return {
      kind: 'invalidated',
      table,
      cause: 'its schema changed without a DDL event in the binlog',
    };
  }
  const storedCascades = new Set(stored.cascades?.map(getCascadeKey));
  const cascades = new Set(current.cascades?.map(getCascadeKey));
  if ([...cascades].some((cascade) => !storedCascades.has(cascade))) {
    return { kind: 'invalidated', table, cause: 'one of its cascading foreign keys changed' };
  }
  const { charset } = current.detail;
  if (cascades.size === storedCascades.size && charset === stored.detail.charset) return undefined;
  const definition = {
    ...stored,
    cascades: current.cascades,
    detail: { ...stored.detail, charset },
  };
  return { kind: 'altered', table, definition, rewritten: false };
}

function isSameColumn(stored: MysqlColumn, current: MysqlColumn): boolean {
  if (stored.name !== current.name) return false;
  // Labels parsed from binlog DDL are exact, while the catalog's may contain `?`.
  if ('labels' in stored.detail && 'labels' in current.detail && current.detail.hasLossyLabels) {
    return stored.detail.labels.length === current.detail.labels.length;
  }
  return isDeepStrictEqual({ ...stored.detail }, { ...current.detail });
}

function getCascadeKey(cascade: Cascade): string {
  const { columns, parentTable, parentColumns, onDelete, onUpdate, setsNullOnDelete } = cascade;
  return JSON.stringify([
    columns,
    toTableKey(parentTable),
    parentColumns,
    onDelete,
    onUpdate,
    setsNullOnDelete,
  ]);
}
