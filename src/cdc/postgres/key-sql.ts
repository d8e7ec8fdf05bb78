// The SQL that selects rows by key, in forms that the planner answers from the key's index.
import type { SplitBound } from '../source';
import { quoteName, quoteText } from './sql';
import type { PostgresColumnMapping, PostgresTableMapping } from './table';

export function getKeyColumns(table: PostgresTableMapping): PostgresColumnMapping[] {
  return table.columns.filter((column) => column.isKey);
}

/** A domain over an enum has no operators of its own. The cast does not prevent index use. */
export function formatOperand({ name, detail }: PostgresColumnMapping): string {
  return quoteName(name) + (detail.declared.oid === detail.base.oid ? '' : `::${detail.cast}`);
}

export function formatTuple(key: PostgresColumnMapping[], values: readonly string[]): string {
  return `(${key.map(({ detail }, i) => `${quoteText(values[i])}::${detail.cast}`).join()})`;
}

export function formatKeyRange(
  key: PostgresColumnMapping[],
  after: SplitBound | undefined,
  upTo: SplitBound | undefined,
): string {
  // An index scan stops only on the first column of a row comparison. The bounds' common prefix is
  // compared by equality, so that a split does not scan all rows with that prefix (one tenant's).
  let commonPrefixLength = 0;
  while (
    after &&
    upTo &&
    commonPrefixLength < key.length - 1 &&
    after[commonPrefixLength] === upTo[commonPrefixLength]
  )
    commonPrefixLength++;
  const formatComparison = (operator: string, bound: SplitBound, from: number, to?: number) => {
    const columns = key.slice(from, to);
    return `(${columns.map(formatOperand).join()}) ${operator} ${formatTuple(
      columns,
      bound.slice(from, to),
    )}`;
  };
  const conditions = ['true'];
  if (after && commonPrefixLength > 0)
    conditions.push(formatComparison('=', after, 0, commonPrefixLength));
  if (after) conditions.push(formatComparison('>', after, commonPrefixLength));
  if (upTo) conditions.push(formatComparison('<=', upTo, commonPrefixLength));
  // The planner does not combine two row comparisons into a range, so it would estimate up to a
  // quarter of the table. Nor does it prune partitions by them. A redundant range fixes both.
  if (commonPrefixLength < key.length - 1) {
    const range = [commonPrefixLength, commonPrefixLength + 1] as const;
    if (after) conditions.push(formatComparison('>=', after, ...range));
    if (upTo) conditions.push(formatComparison('<=', upTo, ...range));
  }
  return conditions.join(' AND ');
}

/** Restricts `select` to the rows whose key is one of `tuples`, which `formatTuple` returned. */
export function formatKeyLookup(
  table: PostgresTableMapping,
  select: string,
  tuples: string[],
): string {
  const key = getKeyColumns(table);
  const operands = key.map(formatOperand).join();
  const values = `(VALUES ${tuples.join()})`;
  if (!table.source.detail.partitions) return `${select} WHERE (${operands}) IN ${values}`;
  // The planner costs each lookup as if it probed every partition, and so prefers to scan them all.
  // OFFSET 0 forces a nested loop, in which the executor prunes the partitions for each key.
  // DISTINCT ON is for two texts of the same key.
  const parameters = key.map((_, i) => `k.column${i + 1}`).join();
  return `SELECT DISTINCT ON (${operands}) * FROM (
    SELECT t.* FROM ${values} k, LATERAL (${select} WHERE (${operands}) = (${parameters}) OFFSET 0) t
  ) t`;
}
