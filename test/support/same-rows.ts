import assert from 'assert';
import type { TextRow } from './sql-client';

/** Fails with the first few rows that only one side has. */
export function expectSameRows(actual: TextRow[], expected: TextRow[], description = 'rows'): void {
  const counts = new Map<string, number>();
  const addCounts = (rows: TextRow[], step: number) => {
    for (const row of rows.map(normalizeRow)) counts.set(row, (counts.get(row) ?? 0) + step);
  };
  addCounts(actual, 1);
  addCounts(expected, -1);
  const listSurplusRows = (sign: number) =>
    [...counts]
      .filter(([, surplus]) => surplus * sign > 0)
      .slice(0, 3)
      .map(([row]) => row.slice(0, 300));
  const difference = { extra: listSurplusRows(1), missing: listSurplusRows(-1) };
  assert.deepEqual(
    difference,
    { extra: [], missing: [] },
    `${description}: ${JSON.stringify(difference)}`,
  );
}

/** Normalizes booleans and trailing fractional zeros, which servers format differently. */
function normalizeRow(row: TextRow): string {
  const normalizeValue = (text: string | null) =>
    ({ t: '1', f: '0' }[text] ?? text?.replace(/^([-\d :]+)(?:\.0*|(\.\d*?)0+)$/, '$1$2') ?? null);
  const names = Object.keys(row).sort();
  return JSON.stringify(Object.fromEntries(names.map((name) => [name, normalizeValue(row[name])])));
}
