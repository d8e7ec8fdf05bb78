import { isDeepStrictEqual } from 'util';
import { ColumnDetail, defineColumn, MysqlColumn } from '../column-types';
import { getMaxCharacterBytes } from '../values/charsets';
import type { ColumnClause } from './column-definition';
import type { StatementContext } from './context';

/** The statement's result cannot be derived from the stored schema. The message is the cause. */
export class UnsupportedDdlError extends Error {}

const BLOB_SIZES = ['tiny', '', 'medium', 'long'];
const TEXT_TYPE = /^(?:(?:var)?char|(?:tiny|medium|long)?text|enum|set)$/;

const getBlobCapacity = (lengthBytes: number) => 256 ** lengthBytes - 1;

/** Returns the smallest TEXT or BLOB type with a capacity of at least `bytes`. */
function selectBlobType(kind: string, bytes: number): string {
  return `${BLOB_SIZES.find((_, index) => bytes <= getBlobCapacity(index + 1)) ?? 'long'}${kind}`;
}

/** Returns the column that the server creates for `clause`. */
export function buildColumn(
  clause: ColumnClause,
  id: number,
  tableCharset: string | undefined,
  context: StatementContext,
): MysqlColumn {
  const { name, labels, comment } = clause;
  let { type, sizes } = clause;
  const charset = TEXT_TYPE.test(type) ? clause.charset ?? tableCharset : 'binary';
  if (charset === undefined)
    throw new UnsupportedDdlError(
      `uses a character set for column ${name} that the binlog does not record`,
    );
  if ((type === 'text' || type === 'blob') && sizes.length > 0) {
    if (sizes[0] > 0) type = selectBlobType(type, sizes[0] * getMaxCharacterBytes(charset));
    sizes = [];
  }
  if (charset === 'binary') type = type.replace('char', 'binary').replace('text', 'blob');
  const items = labels?.map((label) => `'${label.replaceAll("'", "''")}'`) ?? sizes;
  const columnType =
    type +
    (items.length > 0 ? `(${items.join(',')})` : '') +
    (clause.unsigned ? ' unsigned' : '') +
    (clause.zerofill ? ' zerofill' : '');
  const nullable = !clause.notNull && !clause.primaryKey;
  const column = defineColumn(
    { id, name, columnType, charset, labels, nullable, comment },
    context,
  );
  if (column.detail.family === 'unknown')
    throw new UnsupportedDdlError(`uses the unknown type ${type}`);
  return column;
}

/** Applies CONVERT TO CHARACTER SET, which widens a TEXT type to preserve its capacity. */
export function convertColumn(
  column: MysqlColumn,
  charset: string,
  context: StatementContext,
): MysqlColumn {
  const { detail } = column;
  if (!('charset' in detail) || detail.charset === 'binary') return column;
  if (charset === 'binary')
    throw new UnsupportedDdlError(`converted text column ${column.name} to binary`);
  if ('labels' in detail) {
    // Some server versions keep the bytes of the labels, which changes their characters.
    if (/[^ -~]/.test(detail.labels.join('')))
      throw new UnsupportedDdlError('converted ENUM or SET labels');
    return { ...column, detail: { ...detail, charset } };
  }
  let columnType = column.sourceType;
  if (detail.family === 'blob') {
    const characters = getBlobCapacity(detail.lengthBytes) / getMaxCharacterBytes(detail.charset);
    columnType = selectBlobType('text', Math.floor(characters) * getMaxCharacterBytes(charset));
  }
  return defineColumn({ ...column, columnType, charset }, context);
}

/** Returns whether every value of `before` has the same representation in `after`. */
export function isValuePreserving(before: MysqlColumn, after: MysqlColumn): boolean {
  const [from, to] = [before.detail, after.detail];
  if (from.family === 'float') {
    // FLOAT(M,D) rounds, and DOUBLE prints more digits of a FLOAT value.
    return before.sourceType === after.sourceType;
  }
  if ((before.type.kind === 'boolean') !== (after.type.kind === 'boolean')) return false;
  if (isDeepStrictEqual(from, to)) return true;
  if ('charset' in from && 'charset' in to) {
    const isLossless = to.charset === 'utf8mb4' && from.charset !== 'binary';
    return (from.charset === to.charset || isLossless) && isTextPreserving(from, to);
  }
  if (from.family === 'integer' && to.family === 'integer') {
    return to.bytes > from.bytes && (from.unsigned || !to.unsigned);
  }
  if (from.family === 'decimal' && to.family === 'decimal') {
    const hasSameFormat = to.scale === from.scale || after.type.kind === 'decimal';
    const preservesIntegerDigits = to.precision - to.scale >= from.precision - from.scale;
    return to.scale >= from.scale && preservesIntegerDigits && hasSameFormat;
  }
  if ((from.family === 'datetime' || from.family === 'timestamp') && to.family === from.family) {
    return to.precision >= from.precision;
  }
  return false;
}

type TextDetail = Extract<ColumnDetail, { charset: string }>;

function isTextPreserving(from: TextDetail, to: TextDetail): boolean {
  if ('labels' in from || 'labels' in to) {
    if (!('labels' in from && 'labels' in to) || from.family !== to.family) return false;
    // A SET value lists its members in definition order.
    if (from.family === 'set')
      return from.labels.every((label, index) => to.labels[index] === label);
    const labels = new Set(to.labels);
    return from.labels.every((label) => labels.has(label));
  }
  if (to.family === 'blob') {
    if (from.family !== 'blob') return from.length * 4 <= getBlobCapacity(to.lengthBytes);
    const needsWiderType = from.charset !== to.charset && from.charset !== 'utf8mb3';
    return to.lengthBytes >= Math.min(from.lengthBytes + Number(needsWiderType), 4);
  }
  if (from.family === 'blob' || to.length < from.length) return false;
  // CHAR drops trailing spaces, and BINARY pads with zeros.
  return to.family === 'varchar' || (from.family === 'char' && to.charset !== 'binary');
}
