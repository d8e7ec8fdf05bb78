import { z } from 'zod';
import { isSameName } from '../../common/same-name';
import { formatLiteral } from '../../doris/keys';
import { quoteName, quoteText } from '../../doris/names';
import type { DorisTable } from '../../doris/tables';

/** Stored in the ledger as data, never as SQL, because other jobs evaluate it with their grants. */
export const rowScopeSchema = z.array(
  z.object({
    column: z.string(),
    operator: z.enum(['equals', 'starts_with', 'ends_with']),
    value: z.string().nullable(),
  }),
);

/** Conditions that every row of a statement meets. An empty scope matches any row. */
export type RowScope = z.infer<typeof rowScopeSchema>;
export type RowCondition = RowScope[number];

const findColumn = ({ columns }: DorisTable, name: string) =>
  columns.find((column) => isSameName(column.name, name));

/** Returns the conditions of `scope` that are on key columns of `table`. */
export const getKeyScope = (table: DorisTable, scope: RowScope): RowScope =>
  scope.filter(({ column }) => findColumn(table, column)?.isKey);

/** Returns a predicate for the rows in any of `scopes`. It is never NULL, so it can be negated. */
export function formatScopes(table: DorisTable, scopes: RowScope[]): string {
  const alternatives = scopes.map(
    (scope) =>
      scope.flatMap((condition) => formatCondition(table, condition)).join(' AND ') || '1 = 1',
  );
  return `(${[...new Set(alternatives)].join(' OR ') || '1 = 0'})`;
}

/** A condition on a column that `table` no longer has matches any row. */
function formatCondition(table: DorisTable, { column, operator, value }: RowCondition): string[] {
  const existing = findColumn(table, column);
  if (existing === undefined) return [];
  const name = quoteName(column);
  if (value === null) return [`${name} IS NULL`];
  const comparison =
    operator === 'equals'
      ? `${name} = ${formatLiteral(existing.type ?? { kind: 'string' }, value)}`
      : `${operator}(${name}, ${quoteText(value)})`;
  return [`${name} IS NOT NULL`, comparison];
}

/** Returns the SQL for the part of a column's value that `condition` tests. */
export function formatTestedValue({ column, operator, value }: RowCondition): string {
  if (operator === 'equals') return quoteName(column);
  const sqlFunction = operator === 'starts_with' ? 'left' : 'right';
  return `${sqlFunction}(${quoteName(column)}, ${[...(value ?? '')].length})`;
}
