import { expect, test } from 'vitest';
import type { Client } from './client';

const createRange = (count: number) => [...Array(count).keys()];

export function defineExpressionTests(doris: Client) {
  async function createQuery() {
    const table = await doris.createTable('v INT');
    await doris.load(table, [{ k: 1, v: 1 }]);
    return (condition: string) => doris.queryRows(`SELECT k FROM ${table} WHERE ${condition}`);
  }

  test('an expression has at most 10,000 children, and from 2.1 at most 10,000 leaves', async () => {
    const selectWhere = await createQuery();
    await expect(selectWhere(`k IN (${createRange(10_000)})`)).rejects.toThrow(/maximum.*child/);
    const twoListQuery = selectWhere(`k IN (${createRange(5000)}) AND v IN (${createRange(5000)})`);
    if (doris.isAtLeast(2.1)) await expect(twoListQuery).rejects.toThrow(/maximum children/);
    else expect(await twoListQuery).toEqual([['1']]);
  });

  test('from 1.2 until 4.0, each operand of OR counts against a depth of 600', async () => {
    const selectWhere = await createQuery();
    const createDisjunction = (count: number) =>
      createRange(count)
        .map((n) => `(k = ${n} AND v = ${n})`)
        .join(' OR ');
    expect(await selectWhere(createDisjunction(500))).toEqual([['1']]);
    const nestedQuery = selectWhere(`(${createDisjunction(700)}) OR (k = -1 AND v = -1)`);
    if (doris.isAtLeast(1.2) && !doris.isAtLeast(4))
      await expect(nestedQuery).rejects.toThrow(/less than 600/);
    else expect(await nestedQuery).toEqual([['1']]);
  });
}
