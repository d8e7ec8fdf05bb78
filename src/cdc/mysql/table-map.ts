import type { ColumnDetail, MysqlTable } from './column-types';
import { FieldType, INTEGER_TYPES } from './field-types';
import { ByteReader } from './packets';
import { getMaxCharacterBytes } from './values/charsets';
import { getPackedDecimalSize } from './values/numbers';
import { getFractionSize, LEGACY_DATETIME_SIZES, LEGACY_TIME_SIZES } from './values/stored-times';

/** A TABLE_MAP event: the table name and column types for the rows events that follow. */
export interface TableMap {
  tableId: number;
  database: string;
  table: string;
  /** The rest of the event. It is parsed only for captured tables. */
  columns: Buffer;
}

/** How a rows event stores a column. */
export interface StoredColumn {
  type: FieldType;
  /** The value size in bytes. If negative, its absolute value is the size of the length prefix. */
  size: number;
}

interface MappedColumn {
  type: FieldType;
  /** A length, a precision, or two one-byte values. */
  metadata: number;
}

const TABLE_ID_BYTES = 6;
const POST_HEADER_BYTES = 8;
const MAX_CACHED_MAPS = 10_000;

/** Reads the table ID at the start of a TABLE_MAP or rows event body. */
export const readTableId = (bytes: Buffer, start: number): number =>
  bytes.readUIntLE(start, TABLE_ID_BYTES);

/** Parses the event body: the bytes between the 19-byte header and the checksum. */
function parseTableMap(bytes: Buffer, start: number, end: number): TableMap {
  const reader = new ByteReader(bytes, start, end);
  const tableId = readTableId(bytes, reader.skip(POST_HEADER_BYTES));
  const readName = () => reader.readString(reader.readUint(1) + 1).slice(0, -1);
  const [database, table] = [readName(), readName()];
  return { tableId, database, table, columns: Buffer.from(reader.readBytes(end - reader.offset)) };
}

/** Caches the latest map of each table ID, because every transaction repeats its maps. */
export class TableMapCache {
  private readonly cache = new Map<number, { body: Buffer; map: TableMap }>();

  /** Parses the body of a TABLE_MAP event. Returns the cached object if the map is unchanged. */
  read(bytes: Buffer, start = 0, end = bytes.length): TableMap {
    const cached = this.cache.get(readTableId(bytes, start));
    if (cached !== undefined && isSameMap(cached.body, bytes, start, end)) return cached.map;
    const map = parseTableMap(bytes, start, end);
    // The server assigns a new ID each time it reopens a table, so evict the oldest entry.
    this.cache.delete(map.tableId);
    if (this.cache.size >= MAX_CACHED_MAPS) this.cache.delete(this.cache.keys().next().value);
    this.cache.set(map.tableId, { body: Buffer.from(bytes.subarray(start, end)), map });
    return map;
  }

  get(tableId: number): TableMap | undefined {
    return this.cache.get(tableId)?.map;
  }
}

function isSameMap(body: Buffer, bytes: Buffer, start: number, end: number): boolean {
  if (body.length !== end - start) return false;
  for (let i = POST_HEADER_BYTES; i < body.length; i++) {
    if (body[i] !== bytes[start + i]) return false;
  }
  return true;
}

/** Returns the storage of all columns, including hidden ones, or how `map` and `table` differ. */
export function resolveStoredColumns(map: TableMap, table: MysqlTable): StoredColumn[] | string {
  const mapped = parseColumns(map);
  const details = [...table.columns.map(({ detail }) => detail), ...getHiddenColumns(table)];
  if (mapped.length !== details.length) {
    return `the binlog has ${mapped.length} columns but the schema has ${details.length}`;
  }
  const columns: StoredColumn[] = [];
  for (const [i, column] of mapped.entries()) {
    const size = getStoredSize(column, details[i]);
    if (size === undefined) {
      const { name = 'hidden', sourceType = 'of the expected type' } = table.columns[i] ?? {};
      return `in the binlog, column ${i + 1} (${name}) is not ${sourceType}`;
    }
    columns.push({ type: column.type, size });
  }
  return columns;
}

function getHiddenColumns({
  detail: { versioning, hashColumnCount = 0 },
}: MysqlTable): ColumnDetail[] {
  const periodColumnCount = versioning && versioning.rowEnd === undefined ? 2 : 0;
  return [
    ...Array<ColumnDetail>(periodColumnCount).fill({ family: 'timestamp', precision: 6 }),
    ...Array<ColumnDetail>(hashColumnCount).fill({ family: 'integer', bytes: 8, unsigned: true }),
  ];
}

function parseColumns(map: TableMap): MappedColumn[] {
  const reader = new ByteReader(map.columns);
  const types = reader.readBytes(reader.readPackedUint());
  const metadata = new ByteReader(reader.readBytes(reader.readPackedUint()));
  return [...types].map((type): MappedColumn => {
    switch (type) {
      case FieldType.Float:
      case FieldType.Double:
      case FieldType.Timestamp2:
      case FieldType.DateTime2:
      case FieldType.Time2:
      case FieldType.CompressedBlob:
      case FieldType.Vector:
      case FieldType.Json:
      case FieldType.Blob:
      case FieldType.Geometry:
        return { type, metadata: metadata.readUint(1) };
      case FieldType.Varchar:
      case FieldType.CompressedVarchar:
      case FieldType.Bit:
      case FieldType.Decimal:
        return { type, metadata: metadata.readUint(2) };
      case FieldType.String: {
        // The first byte is the real type. Two of its bits store the high length bits, inverted.
        const firstByte = metadata.readUint(1);
        return {
          type: firstByte | 0x30,
          metadata: ((~firstByte & 0x30) << 4) | metadata.readUint(1),
        };
      }
      default:
        return { type, metadata: 0 };
    }
  });
}

/** Returns `StoredColumn.size`, or `undefined` if `type` and `metadata` do not match `detail`. */
function getStoredSize({ type, metadata }: MappedColumn, detail: ColumnDetail): number | undefined {
  const isType = (expected: FieldType, expectedMetadata = metadata) =>
    type === expected && metadata === expectedMetadata;
  const getSizeIf = (matches: boolean, size: number) => (matches ? size : undefined);
  const lengthPrefix = metadata > 255 ? -2 : -1;
  switch (detail.family) {
    case 'integer':
      return getSizeIf(isType(INTEGER_TYPES[detail.bytes]), detail.bytes);
    case 'float':
      return getSizeIf(
        isType(detail.bytes === 4 ? FieldType.Float : FieldType.Double),
        detail.bytes,
      );
    case 'decimal': {
      const { precision, scale } = detail;
      const size = getPackedDecimalSize(precision, scale);
      return getSizeIf(isType(FieldType.Decimal, precision | (scale << 8)), size);
    }
    case 'bit': {
      const bits = (metadata >> 8) * 8 + (metadata & 0xff);
      return getSizeIf(isType(FieldType.Bit) && bits === detail.bits, Math.ceil(bits / 8));
    }
    case 'year':
      return getSizeIf(isType(FieldType.Year), 1);
    case 'date':
      return getSizeIf(isType(FieldType.Date), 3);
    case 'datetime':
      if (isType(FieldType.DateTime)) return LEGACY_DATETIME_SIZES[detail.precision];
      return getSizeIf(
        isType(FieldType.DateTime2, detail.precision),
        5 + getFractionSize(metadata),
      );
    case 'timestamp': {
      const matches = isType(FieldType.Timestamp) || isType(FieldType.Timestamp2, detail.precision);
      return getSizeIf(matches, 4 + getFractionSize(detail.precision));
    }
    case 'time':
      if (isType(FieldType.Time)) return LEGACY_TIME_SIZES[detail.precision];
      return getSizeIf(isType(FieldType.Time2, detail.precision), 3 + getFractionSize(metadata));
    case 'char':
    case 'varchar': {
      const bytes = detail.length * getMaxCharacterBytes(detail.charset);
      const uncompressedType = detail.family === 'char' ? FieldType.String : FieldType.Varchar;
      return getSizeIf(
        isType(uncompressedType, bytes) || isType(FieldType.CompressedVarchar, bytes + 1),
        lengthPrefix,
      );
    }
    case 'blob': {
      const isBlob = isType(FieldType.Blob) || isType(FieldType.CompressedBlob);
      return getSizeIf(isBlob && metadata === detail.lengthBytes, -metadata);
    }
    case 'enum':
      return getSizeIf(isType(FieldType.Enum, detail.labels.length > 255 ? 2 : 1), metadata);
    case 'set': {
      const bytes = Math.ceil(detail.labels.length / 8);
      return getSizeIf(isType(FieldType.Set, bytes > 4 ? 8 : bytes), metadata);
    }
    case 'json':
      return getSizeIf(isType(FieldType.Json, 4), -4);
    case 'geometry':
      return getSizeIf(isType(FieldType.Geometry, 4), -4);
    case 'uuid':
    case 'inet6':
    case 'inet4':
      return getSizeIf(isType(FieldType.String, detail.family === 'inet4' ? 4 : 16), -1);
    case 'unknown':
      // The value is read by a query, so the size is needed only to skip it.
      if (isType(FieldType.Year)) return 1;
      if (isType(FieldType.Varchar) || isType(FieldType.String)) return lengthPrefix;
      return getSizeIf(isType(FieldType.Vector) || isType(FieldType.Blob), -metadata);
  }
}
