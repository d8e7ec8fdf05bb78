import { toTableId } from '../../common/table-id';
import { RowEncoder } from '../row-encoder';
import { createKeyProjection } from '../row-key';
import { MAX_ROW_BYTES, createRowTooLargeError } from '../row-limit';
import { SchemaChangedError, RowKey, RowSink, SnapshotReader, SplitBound } from '../source';
import type { CapturedTable, SourceColumn } from '../table';
import {
  normalizeCharset,
  CapturedMysqlColumn,
  CapturedMysqlTable,
  ColumnDetail,
} from './column-types';
import { quoteName } from './connection';
import { FieldType, INTEGER_TYPES } from './field-types';
import { KeySqlBuilder } from './key-sql';
import type { Pool } from './pool';
import { ResultColumn, streamResult } from './result-set';
import { getErrorNumber } from './server-errors';
import { CharsetRegistry, getMaxCharacterBytes } from './values/charsets';
import { createQueryConverter } from './values/converters';

const UNSIGNED_FLAG = 0x20;
const ENUM_FLAG = 0x100;
const SET_FLAG = 0x800;

const SCHEMA_CHANGE_ERRORS = new Set<number | undefined>([
  1054, // ER_BAD_FIELD_ERROR
  1146, // ER_NO_SUCH_TABLE
  1176, // ER_KEY_DOES_NOT_EXITS
  1412, // ER_TABLE_DEF_CHANGED
]);

/** Reads table rows by key or key range, with one non-locking query per call. */
export class MysqlSnapshotReader implements SnapshotReader {
  private readonly encoders = new WeakMap<CapturedTable, RowEncoder>();
  private collationCharsets: Map<number, string> | undefined;

  constructor(private readonly pool: Pool) {}

  findSplitEnd(
    table: CapturedTable,
    after: SplitBound | undefined,
    rowCount: number,
  ): Promise<SplitBound | undefined> {
    const keySql = new KeySqlBuilder(table as CapturedMysqlTable, after);
    return this.readBound(table, keySql, keySql.buildBoundQuery(after, rowCount));
  }

  async findLastSplitStart(
    table: CapturedTable,
    rowCount: number,
  ): Promise<SplitBound | undefined> {
    const captured = table as CapturedMysqlTable;
    // A prefix index cannot serve ORDER BY, so the server would scan the whole table.
    if (captured.source.detail.keyIndex?.prefixed) return undefined;
    const keySql = new KeySqlBuilder(captured);
    return this.readBound(table, keySql, keySql.buildBoundQuery(undefined, rowCount + 1, true));
  }

  private async readBound(table: CapturedTable, keySql: KeySqlBuilder, sql: string) {
    const [row] = await this.pool
      .query<Record<string, string>>(sql)
      .catch((error: unknown) => rethrowQueryError(table, error));
    return row && keySql.toBound(Object.values(row));
  }

  async readSplit(
    table: CapturedTable,
    after: SplitBound | undefined,
    upTo: SplitBound | undefined,
    sink: RowSink,
  ): Promise<void> {
    const captured = table as CapturedMysqlTable;
    const keySql = new KeySqlBuilder(captured, after ?? upTo);
    await this.readRows(
      captured,
      `${keySql.fromClause} WHERE ${keySql.buildRangeCondition(after, upTo)}`,
      sink,
    );
  }

  async readKeys(table: CapturedTable, keys: RowKey[], sink: RowSink): Promise<void> {
    if (keys.length === 0) return;
    const captured = table as CapturedMysqlTable;
    const keySql = new KeySqlBuilder(captured);
    const condition = keySql.buildKeyCondition(keys);
    await this.readRows(captured, `${keySql.fromClause} WHERE ${condition}`, sink);
  }

  /** Implements the query by column values for `MysqlForeignKeys`. */
  async readMatchingRows(
    table: CapturedTable,
    columns: SourceColumn[],
    values: RowKey[],
    sink: RowSink,
  ): Promise<void> {
    const keySql = new KeySqlBuilder(
      createKeyProjection(table.source, columns) as CapturedMysqlTable,
    );
    const condition = keySql.buildKeyCondition(values);
    const from = quoteName(table.source.name);
    await this.readRows(table as CapturedMysqlTable, `${from} WHERE ${condition}`, sink);
  }

  private async readRows(
    table: CapturedMysqlTable,
    fromWhere: string,
    sink: RowSink,
  ): Promise<void> {
    const encoder = this.encoders.get(table) ?? (await this.createEncoder(table));
    const charsets = (this.collationCharsets ??= await readCollationCharsets(this.pool));
    const selectItems = table.columns.map(formatSelectItem);
    await this.pool.withConnection((connection) =>
      streamResult(connection, `SELECT ${selectItems.join()} FROM ${fromWhere}`, {
        onColumns(resultColumns) {
          const matchesSchema = (column: CapturedMysqlColumn, i: number) =>
            isOfType(resultColumns[i], column) &&
            isInCharset(charsets.get(resultColumns[i].collation), column.detail);
          if (!table.columns.every(matchesSchema))
            throw new SchemaChangedError(toTableId(table.source));
        },
        onRow: (row) => sink.upsert(encoder, row),
        onPayloadSize(size) {
          if (size > MAX_ROW_BYTES) throw createRowTooLargeError(table);
        },
        onChunkEnd() {
          const drained = sink.checkBackPressure();
          if (drained === undefined) return;
          connection.pause();
          drained.then(
            () => connection.resume(),
            (error: Error) => connection.close(error),
          );
        },
      }).catch((error: unknown) => rethrowQueryError(table, error)),
    );
  }

  private async createEncoder(table: CapturedMysqlTable): Promise<RowEncoder> {
    const context = { charsets: CharsetRegistry.getInstance(this.pool), table: table.source };
    await context.charsets.prepareTable(table);
    const encoder = new RowEncoder(table, (column, index) => ({
      index,
      convert: createQueryConverter(column as CapturedMysqlColumn, context),
    }));
    this.encoders.set(table, encoder);
    return encoder;
  }
}

/** The server formats a column of an unknown type: as text, or as Base64 if it is binary. */
function formatSelectItem({ name, detail, sourceType }: CapturedMysqlColumn): string {
  const column = quoteName(name);
  if (detail.family !== 'unknown') return column;
  // MySQL's string functions reject a VECTOR.
  const text = /^vector/i.test(sourceType) ? `CAST(${column} AS BINARY)` : `CONCAT(${column})`;
  return `IF(CHARSET(${text}) = 'binary', REPLACE(TO_BASE64(${text}), '\\n', ''), CONVERT(${text} USING utf8mb4))`;
}

export function rethrowQueryError(table: CapturedTable, error: unknown): never {
  throw SCHEMA_CHANGE_ERRORS.has(getErrorNumber(error))
    ? new SchemaChangedError(toTableId(table.source))
    : error;
}

/** From MariaDB 10.10, some collation IDs are only in COLLATION_CHARACTER_SET_APPLICABILITY. */
export async function readCollationCharsets(pool: Pool): Promise<Map<number, string>> {
  const charsets = new Map<number, string>();
  for (const view of ['COLLATIONS', 'COLLATION_CHARACTER_SET_APPLICABILITY']) {
    for (const { ID, CHARACTER_SET_NAME } of await pool.query(
      `SELECT * FROM information_schema.${view}`,
    )) {
      if (ID && CHARACTER_SET_NAME) charsets.set(Number(ID), normalizeCharset(CHARACTER_SET_NAME));
    }
  }
  return charsets;
}

function isInCharset(charset: string | undefined, detail: ColumnDetail): boolean {
  return charset === undefined || !('charset' in detail) || charset === detail.charset;
}

function isOfType(
  { type, length, decimals, flags }: ResultColumn,
  { detail, sourceType }: CapturedMysqlColumn,
): boolean {
  const unsigned = (flags & UNSIGNED_FLAG) !== 0;
  switch (detail.family) {
    case 'integer':
      return type === INTEGER_TYPES[detail.bytes] && unsigned === detail.unsigned;
    case 'float':
      return type === (detail.bytes === 4 ? FieldType.Float : FieldType.Double);
    case 'decimal': {
      const precision = length - Number(decimals > 0) - Number(!unsigned);
      const hasSameSize = precision === detail.precision && decimals === detail.scale;
      return type === FieldType.Decimal && hasSameSize;
    }
    case 'bit':
      return type === FieldType.Bit && length === detail.bits;
    case 'year':
      return type === FieldType.Year;
    case 'date':
      return type === FieldType.Date;
    case 'datetime':
      return type === FieldType.DateTime && decimals === detail.precision;
    case 'timestamp':
      return type === FieldType.Timestamp && decimals === detail.precision;
    case 'time':
      return type === FieldType.Time && decimals === detail.precision;
    case 'char':
    case 'varchar': {
      // The length of a MariaDB COMPRESSED column includes one extra byte.
      const extraBytes = length - detail.length * getMaxCharacterBytes(detail.charset);
      const expected = detail.family === 'char' ? FieldType.String : FieldType.VarString;
      return type === expected && extraBytes === Number(/COMPRESSED/i.test(sourceType));
    }
    case 'blob':
      return type >= FieldType.TinyBlob && type <= FieldType.Blob;
    case 'enum':
    case 'set':
      return (flags & (detail.family === 'enum' ? ENUM_FLAG : SET_FLAG)) !== 0;
    case 'json':
      return type === FieldType.Json;
    case 'geometry':
      return type === FieldType.Geometry;
    case 'unknown':
      return true;
    default:
      return type === FieldType.String;
  }
}
