import type {
  ColumnDetail,
  LabelledDetail,
  TableDetail,
} from '../../api/stored-tables/mysql-table';
import { ColumnType, createDecimalType, createTextType } from '../../common/column-type';
import type { CapturedColumn, CapturedTable, SourceColumn, SourceTable } from '../table';

export type { ColumnDetail, LabelledDetail, TableDetail };

export type MysqlColumn = SourceColumn<ColumnDetail>;
export type MysqlTable = SourceTable<ColumnDetail, TableDetail>;
export type CapturedMysqlColumn = CapturedColumn<ColumnDetail>;
export type CapturedMysqlTable = CapturedTable<ColumnDetail, TableDetail>;

export interface ColumnDefinition {
  id: number;
  name: string;
  /** In the format of `information_schema.COLUMNS.COLUMN_TYPE`, such as `int(10) unsigned`. */
  columnType: string;
  /** For CHAR, VARCHAR, the TEXT types, ENUM and SET. */
  charset?: string | null;
  /** The labels of an ENUM or SET. Overrides those in `columnType`. */
  labels?: string[];
  nullable: boolean;
  comment?: string;
}

export interface TypeOptions {
  tinyInt1isBit: boolean;
}

const INTEGER_BYTES = new Map(
  Object.entries({ tinyint: 1, smallint: 2, mediumint: 3, int: 4, bigint: 8 }),
);
const BLOB_SIZE_PREFIXES = ['tiny', '', 'medium', 'long'];
const SPATIAL_TYPE_PATTERN =
  /^(geometry|(multi)?(point|linestring|polygon)|geom(etry)?collection)$/;
const LABEL_ESCAPES: Record<string, string> = { '0': '\0', n: '\n', r: '\r', Z: '\x1a' };

export function defineColumn(definition: ColumnDefinition, options: TypeOptions): MysqlColumn {
  const { id, name, columnType, nullable, comment } = definition;
  const detail = parseType(definition);
  const isBoolean = options.tinyInt1isBit && /^tinyint\(1\)$/i.test(columnType);
  const type: ColumnType = isBoolean ? { kind: 'boolean' } : toDorisType(detail, columnType);
  return { id, name, sourceType: columnType, type, nullable, detail, ...(comment && { comment }) };
}

/** Older servers report utf8mb3 as `utf8`. */
export function normalizeCharset(name: string): string {
  const lowerCase = name.toLowerCase();
  return lowerCase === 'utf8' ? 'utf8mb3' : lowerCase;
}

function parseType({ columnType, charset: charsetName, labels }: ColumnDefinition): ColumnDetail {
  const [, name = '', firstArgument, secondArgument] =
    /^(\w+)(?:\((\d+)(?:, ?(\d+))?\))?/.exec(columnType.toLowerCase()) ?? [];
  const getSize = (fallback: number) =>
    firstArgument === undefined ? fallback : Number(firstArgument);
  const charset = /binary|blob/.test(name) ? 'binary' : normalizeCharset(charsetName ?? 'binary');
  const bytes = INTEGER_BYTES.get(name);
  if (bytes !== undefined) return { family: 'integer', bytes, unsigned: isUnsigned(columnType) };
  const [, blobSize] = /^(tiny|medium|long|)(?:text|blob)$/.exec(name) ?? [];
  if (blobSize !== undefined) {
    return { family: 'blob', lengthBytes: BLOB_SIZE_PREFIXES.indexOf(blobSize) + 1, charset };
  }
  switch (name) {
    case 'float':
    case 'double':
      return { family: 'float', bytes: name === 'float' ? 4 : 8 };
    case 'decimal':
      return { family: name, precision: getSize(10), scale: Number(secondArgument ?? 0) };
    case 'bit':
      return { family: name, bits: getSize(1) };
    case 'datetime':
    case 'timestamp':
    case 'time':
      return { family: name, precision: getSize(0) };
    case 'char':
    case 'binary':
      return { family: 'char', length: getSize(1), charset };
    case 'varchar':
    case 'varbinary':
      return { family: 'varchar', length: getSize(0), charset };
    case 'enum':
    case 'set':
      return { family: name, labels: labels ?? parseLabels(columnType), charset };
    case 'year':
      // Queries return only two digits of MariaDB's YEAR(2), while the binlog has the full year.
      return { family: getSize(4) === 4 ? name : 'unknown' };
    case 'date':
    case 'json':
    case 'uuid':
    case 'inet4':
    case 'inet6':
      return { family: name };
    default:
      return { family: SPATIAL_TYPE_PATTERN.test(name) ? 'geometry' : 'unknown' };
  }
}

const isUnsigned = (columnType: string) => /\b(unsigned|zerofill)\b/i.test(columnType);

/** MySQL shows a binary label as a hexadecimal literal, which is returned as `?`. */
function parseLabels(columnType: string): string[] {
  return [...columnType.matchAll(/(x?)'((?:[^'\\]|''|\\.)*)'/gs)].map(([, isHex, label]) =>
    isHex
      ? '?'
      : label.replace(/''|\\(.)/gs, (_, escaped = "'") => LABEL_ESCAPES[escaped] ?? escaped),
  );
}

function toDorisType(detail: ColumnDetail, columnType: string): ColumnType {
  switch (detail.family) {
    case 'integer':
      return getIntegerType(detail.bytes * 8 + Number(detail.unsigned));
    case 'float':
      return { kind: detail.bytes === 4 ? 'float' : 'double' };
    case 'decimal':
      return createDecimalType(detail.precision + Number(isUnsigned(columnType)), detail.scale);
    case 'bit':
      return { kind: detail.bits === 1 ? 'boolean' : 'string' };
    case 'year':
      return { kind: 'smallint' };
    case 'date':
      return { kind: 'date' };
    case 'datetime':
    case 'timestamp':
      return { kind: 'datetime', precision: detail.precision };
    case 'char':
    case 'varchar':
      if (detail.charset === 'binary') return { kind: 'string' };
      // Never CHAR, which Doris truncates at a NUL byte.
      return createTextType(detail.length);
    default:
      return { kind: 'string' };
  }
}

function getIntegerType(signedBits: number): ColumnType {
  if (signedBits <= 8) return { kind: 'tinyint' };
  if (signedBits <= 16) return { kind: 'smallint' };
  if (signedBits <= 32) return { kind: 'int' };
  return { kind: signedBits <= 64 ? 'bigint' : 'largeint' };
}
