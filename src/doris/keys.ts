import { splitIntoChunks } from '../common/chunks';
import type { ColumnType } from '../common/column-type';
import { groupBy } from '../common/group-by';
import type { Doris } from './doris';
import { quoteTableName, quoteName, quoteText, TableName } from './names';
import { isText } from './types';

/** Doris allows 10,000 leaves in a WHERE clause. The remainder is for its other conditions. */
const MAX_LEAVES = 8000;
const MAX_LIST_LENGTH = 5000;
/**
 * A value and its column in an OR operand, the value in our IN list, and in one that 4.x infers.
 */
const LEAVES_PER_VALUE = 4;
/** Before 4.0, Doris rebuilds any OR as a left-deep tree, and a backend allows a depth of 600. */
const MAX_OR_OPERANDS = 500;

export interface KeyColumn {
  name: string;
  /** As Doris stores it. */
  type: ColumnType;
}

/** Doris compares a number with a quoted string as a double, so numbers are not quoted. */
export function formatLiteral(type: ColumnType, value: string): string {
  const isNumber = !isText(type) && /^(-?\d+(\.\d+)?|true|false)$/.test(value);
  return isNumber ? value : quoteText(value);
}

/**
 * Returns up to `limit` keys after `after`, in Doris's order, of the rows that match `condition`.
 */
export async function readKeyPage(
  doris: Doris,
  name: TableName,
  columns: KeyColumn[],
  after: readonly string[] | undefined,
  limit: number,
  condition?: string,
): Promise<string[][]> {
  const orderBy = columns.map((column) => quoteName(column.name)).join(', ');
  const conditions = [condition, after && buildLowerBound(columns, after)].filter(Boolean);
  const where = conditions.length > 0 ? `WHERE ${conditions.join(' AND ')} ` : '';
  const rows = await doris.query(
    `SELECT ${columns.map((column, i) => `${quoteName(column.name)} AS k${i}`).join(', ')} ` +
      `FROM ${quoteTableName(name)} ${where}ORDER BY ${orderBy} LIMIT ${limit}`,
  );
  return rows.map((row) => Object.values(row) as string[]);
}

/** The columns to select, which begin with the key. */
export interface ColumnSelection {
  columns: KeyColumn[];
  key: KeyColumn[];
}

/** Builds a query for the first `limit` rows with `after < key <= upTo`, in Doris's order. */
export function buildRangeQuery(
  name: TableName,
  { columns, key }: ColumnSelection,
  after: readonly string[] | undefined,
  upTo: readonly string[] | undefined,
  limit: number,
  direction: '' | ' DESC' = '',
): string {
  const names = key.map((column) => quoteName(column.name));
  const conditions = [
    ...names.map((column) => `${column} IS NOT NULL`),
    ...(after ? [buildLowerBound(key, after)] : []),
    ...(upTo ? [buildUpperBound(key, upTo)] : []),
  ];
  const order = names.map((column) => column + direction).join(', ');
  return `${buildSelect(name, columns)} WHERE ${conditions.join(
    ' AND ',
  )} ORDER BY ${order} LIMIT ${limit}`;
}

export const buildLastRowsQuery = (
  name: TableName,
  selection: ColumnSelection,
  limit: number,
): string => buildRangeQuery(name, selection, undefined, undefined, limit, ' DESC');

/** The most tuples of `columnCount` values that one query may match. */
export function getMaxTupleCount(columnCount: number): number {
  if (columnCount === 1) return MAX_LIST_LENGTH;
  return Math.min(MAX_OR_OPERANDS, Math.floor(MAX_LEAVES / (LEAVES_PER_VALUE * columnCount)));
}

/**
 * Returns a condition that `columns` equal one of at most `getMaxTupleCount` tuples.
 * Doris has no row constructors.
 */
export function buildTupleCondition(columns: KeyColumn[], tuples: (readonly string[])[]): string {
  const buildLists = (group: typeof tuples) =>
    columns
      .map(({ name, type }, index) => {
        const values = new Set(group.map((tuple) => formatLiteral(type, tuple[index])));
        return `${quoteName(name)} IN (${[...values].join(', ')})`;
      })
      .join(' AND ');
  // Doris can use its indexes only for single-column IN lists.
  const lists = buildLists(tuples);
  const groups = [...groupBy(tuples, (tuple) => JSON.stringify(tuple.slice(0, -1))).values()];
  return groups.length === 1 ? lists : `${lists} AND (${groups.map(buildLists).join(' OR ')})`;
}

/** Returns queries that together select the rows with these keys. */
export function buildKeyQueries(
  name: TableName,
  { columns, key }: ColumnSelection,
  keys: (readonly string[])[],
): string[] {
  return splitIntoChunks(keys, getMaxTupleCount(key.length)).map(
    (chunk) => `${buildSelect(name, columns)} WHERE ${buildTupleCondition(key, chunk)}`,
  );
}

/** Casts FLOAT to DOUBLE, so that every version prints all its digits. */
function buildSelect(name: TableName, columns: KeyColumn[]): string {
  const values = columns.map(({ name: column, type }) =>
    type.kind === 'float' ? `CAST(${quoteName(column)} AS DOUBLE)` : quoteName(column),
  );
  return `SELECT ${values.join(', ')} FROM ${quoteTableName(name)}`;
}

function buildUpperBound(
  [column, ...columns]: KeyColumn[],
  [value, ...values]: readonly string[],
): string {
  const [name, bound] = [quoteName(column.name), formatLiteral(column.type, value)];
  if (columns.length === 0) return `${name} <= ${bound}`;
  return `${name} <= ${bound} AND (${name} < ${bound} OR (${buildUpperBound(columns, values)}))`;
}

function buildLowerBound(
  [column, ...columns]: KeyColumn[],
  [value, ...values]: readonly string[],
): string {
  const [name, bound] = [quoteName(column.name), formatLiteral(column.type, value)];
  if (columns.length === 0) return `${name} > ${bound}`;
  return `${name} >= ${bound} AND (${name} > ${bound} OR (${buildLowerBound(columns, values)}))`;
}
