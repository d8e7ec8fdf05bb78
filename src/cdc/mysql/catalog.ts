import { groupBy } from '../../common/group-by';
import { SourceTableId, TableKey, toTableKey } from '../../common/table-id';
import { getNamesInSchema } from '../table-names';
import { CascadeReader } from './cascades';
import { defineColumn, MysqlColumn, MysqlTable, TableDetail } from './column-types';
import { readExactLabels } from './exact-labels';
import type { Pool } from './pool';

interface TableRow {
  TABLE_NAME: string;
  TABLE_TYPE: string;
  ENGINE: string | null;
  TABLE_ROWS: string | null;
  TABLE_COMMENT: string | null;
}

interface ColumnRow {
  TABLE_NAME: string;
  COLUMN_NAME: string;
  ORDINAL_POSITION: string;
  COLUMN_TYPE: string;
  CHARACTER_SET_NAME: string | null;
  IS_NULLABLE: string;
  COLUMN_KEY: string;
  COLUMN_COMMENT: string;
  GENERATION_EXPRESSION: string | null;
  EXTRA: string | null;
}

interface IndexRow {
  TABLE_NAME: string;
  INDEX_NAME: string;
  INDEX_TYPE: string;
  SEQ_IN_INDEX: string;
  /** NULL for a functional key part. */
  COLUMN_NAME: string | null;
  SUB_PART: string | null;
  COLLATION: string | null;
}

const IS_TABLE_CONDITION = "TABLE_TYPE IN ('BASE TABLE', 'SYSTEM VERSIONED')";

/** Reads the current table schemas of the job's database from information_schema. */
export class MysqlCatalog {
  readonly cascadeReader: CascadeReader;

  constructor(private readonly pool: Pool) {
    this.cascadeReader = new CascadeReader(pool);
  }

  async listTables(): Promise<SourceTableId[]> {
    const rows = await this.pool.query<TableRow>(
      `SELECT TABLE_NAME FROM information_schema.TABLES WHERE TABLE_SCHEMA = ? AND ${IS_TABLE_CONDITION}`,
      [this.pool.options.database],
    );
    return rows
      .map((row) => row.TABLE_NAME)
      .sort()
      .map((name) => this.getTableId(name));
  }

  /** Omits tables that do not exist. A column's `id` is its 1-based ordinal position. */
  async describeTables(ids: SourceTableId[]): Promise<MysqlTable[]> {
    const names = getNamesInSchema(ids, this.pool.options.database);
    const tables = await this.selectRowsByTable<TableRow>(
      'TABLES',
      'TABLE_TYPE, ENGINE, TABLE_COMMENT',
      names,
      IS_TABLE_CONDITION,
    );
    const columns = await this.selectRowsByTable<ColumnRow>(
      'COLUMNS',
      `COLUMN_NAME, ORDINAL_POSITION, COLUMN_TYPE, CHARACTER_SET_NAME, IS_NULLABLE, COLUMN_KEY,
       COLUMN_COMMENT, GENERATION_EXPRESSION, EXTRA`,
      names,
    );
    const indexes = await this.selectRowsByTable<IndexRow>(
      'STATISTICS',
      'INDEX_NAME, INDEX_TYPE, SEQ_IN_INDEX, COLUMN_NAME, SUB_PART, COLLATION',
      names,
      'NON_UNIQUE = 0',
    );
    const cascades = await this.cascadeReader.readCascades(names);
    const describedTables = names.flatMap((name) => {
      const [tableRow] = tables.get(name) ?? [];
      const columnRows = columns.get(name);
      if (tableRow === undefined || columnRows === undefined) return [];
      const table = this.buildTable(tableRow, columnRows, indexes.get(name) ?? []);
      return cascades.has(name) ? { ...table, cascades: cascades.get(name) } : table;
    });
    for (const table of describedTables) await this.repairLabels(table);
    return describedTables;
  }

  async estimateRowCounts(ids: SourceTableId[]): Promise<Map<TableKey, number>> {
    const names = getNamesInSchema(ids, this.pool.options.database);
    const tables = await this.selectRowsByTable<TableRow>(
      'TABLES',
      'TABLE_ROWS',
      names,
      IS_TABLE_CONDITION,
    );
    return new Map(
      [...tables].map(([name, [row]]) => [
        toTableKey(this.getTableId(name)),
        Number(row.TABLE_ROWS),
      ]),
    );
  }

  /** Returns the id of table `name`, with the database spelled as in the spec. */
  getTableId(name: string): SourceTableId {
    return { schema: this.pool.options.database, name };
  }

  private buildTable(table: TableRow, columnRows: ColumnRow[], indexRows: IndexRow[]): MysqlTable {
    columnRows.sort((a, b) => Number(a.ORDINAL_POSITION) - Number(b.ORDINAL_POSITION));
    const columns = columnRows.map((row) =>
      defineColumn(
        {
          id: Number(row.ORDINAL_POSITION),
          name: row.COLUMN_NAME,
          columnType: row.COLUMN_TYPE,
          charset: row.CHARACTER_SET_NAME,
          nullable: row.IS_NULLABLE === 'YES',
          comment: row.COLUMN_COMMENT,
        },
        this.pool.options,
      ),
    );
    const detail: TableDetail = {};
    const autoIncrementRow = columnRows.find((row) => row.EXTRA?.includes('auto_increment'));
    if (autoIncrementRow) detail.autoIncrementColumnId = Number(autoIncrementRow.ORDINAL_POSITION);
    const rowEnd = columnRows.find((row) => row.GENERATION_EXPRESSION === 'ROW END')?.COLUMN_NAME;
    if (table.TABLE_TYPE === 'SYSTEM VERSIONED') detail.versioning = rowEnd ? { rowEnd } : {};

    // System versioning appends the row end column to every unique index.
    const implicitKeyColumn = detail.versioning && (rowEnd ?? 'row_end');
    indexRows.sort((a, b) => Number(a.SEQ_IN_INDEX) - Number(b.SEQ_IN_INDEX));
    const declaredParts = indexRows.filter((row) => row.COLUMN_NAME !== implicitKeyColumn);
    const indexes = [...groupBy(declaredParts, (row) => row.INDEX_NAME).values()];
    const hashIndexCount = indexes.filter(([{ INDEX_TYPE }]) => INDEX_TYPE === 'HASH').length;
    if (hashIndexCount > 0 && !/^(memory|ndb)/i.test(table.ENGINE ?? ''))
      detail.hashColumnCount = hashIndexCount;

    const key = chooseKeyIndex(indexes, columns, columnRows);
    if (key.length > 0) {
      detail.keyIndex = {
        primary: key[0].INDEX_NAME === 'PRIMARY',
        prefixed: key.some((part) => part.SUB_PART !== null),
        descending: key.map((part) => part.COLLATION === 'D'),
      };
    }
    const keyNames = key.map((part) => part.COLUMN_NAME as string);
    return {
      ...this.getTableId(table.TABLE_NAME),
      ...(table.TABLE_COMMENT && { comment: table.TABLE_COMMENT }),
      columns,
      key: keyNames,
      detail,
    };
  }

  /** information_schema shows `?` for each ENUM or SET label character outside the Unicode BMP. */
  private async repairLabels({ name: tableName, columns }: MysqlTable): Promise<void> {
    for (const { name, detail } of columns) {
      if (detail.family !== 'enum' && detail.family !== 'set') continue;
      if (!/^(utf8mb4|utf16|utf32|gb18030|binary)/.test(detail.charset)) continue;
      if (!detail.labels.some((label) => label.includes('?'))) continue;
      const labels =
        detail.charset === 'binary'
          ? undefined
          : await this.pool.withConnection((connection) =>
              readExactLabels(connection, tableName, name, detail),
            );
      if (labels === undefined) detail.hasLossyLabels = true;
      else detail.labels = labels;
    }
  }

  /** Groups the rows of `view` by table. Filters by exact name, as the server may ignore case. */
  private async selectRowsByTable<Row extends { TABLE_NAME: string }>(
    view: string,
    columns: string,
    names: string[],
    condition = 'TRUE',
  ): Promise<Map<string, Row[]>> {
    if (names.length === 0) return new Map();
    const rows = await this.pool.query<Row>(
      `SELECT TABLE_NAME, ${columns} FROM information_schema.${view}
       WHERE TABLE_SCHEMA = ? AND TABLE_NAME IN (?) AND ${condition}`,
      [this.pool.options.database, names],
    );
    const requestedNames = new Set(names);
    return groupBy(
      rows.filter((row) => requestedNames.has(row.TABLE_NAME)),
      (row) => row.TABLE_NAME,
    );
  }
}

/** Prefers the primary key, then the unique index promoted to it, then any usable unique index. */
function chooseKeyIndex(
  indexes: IndexRow[][],
  columns: MysqlColumn[],
  rows: ColumnRow[],
): IndexRow[] {
  const usableColumns = new Set<string | null>(
    columns
      .filter(
        ({ nullable, detail }) => !nullable && !['geometry', 'unknown'].includes(detail.family),
      )
      .map(({ name }) => name),
  );
  const primaryKeyColumns = rows
    .filter((row) => row.COLUMN_KEY === 'PRI')
    .map((row) => row.COLUMN_NAME);
  const getRank = (parts: IndexRow[]) => {
    if (parts[0].INDEX_NAME === 'PRIMARY') return 0;
    if (parts[0].INDEX_TYPE === 'HASH') return 3;
    return parts.every((part) => primaryKeyColumns.includes(part.COLUMN_NAME as string)) ? 1 : 2;
  };
  const [bestIndex = []] = indexes
    .filter((parts) => parts.every((part) => usableColumns.has(part.COLUMN_NAME)))
    .sort((a, b) => getRank(a) - getRank(b) || (a[0].INDEX_NAME < b[0].INDEX_NAME ? -1 : 1));
  return bestIndex;
}
