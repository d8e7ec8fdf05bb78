import { expect, it } from 'vitest';
import { formatScopes } from '../../src/worker/ownership/row-scope';
import { JobStatement } from '../../src/worker/statements/job-statement';
import { getStatementScope } from '../../src/worker/statements/statement-scope';

const table = {
  columns: [
    { name: 'k', isKey: true, type: { kind: 'varchar', bytes: 20 } },
    { name: 'shard', isKey: false, type: { kind: 'int' } },
    { name: 'note', isKey: false, type: { kind: 'string' } },
  ],
} as never;

async function formatStatementScope(selectList: string): Promise<string> {
  const sql = `INSERT INTO db.t SELECT ${selectList} FROM cdc_stream()`;
  const statement = new JobStatement({ sql, source: {}, target: {} } as never);
  const doris = { query: async (query: string) => [{ result: `result of ${query}` }] };
  const scope = await getStatementScope(doris, statement, table);
  return formatScopes(table, [scope]).replace(/`\w+` IS NOT NULL AND /g, '');
}

it.each([
  [`id, 7, 'o''hare' AS note`, "(`shard` = 7 AND `note` = 'o\\'hare')"],
  [`concat('eu', 1, id, '-x'), n, note`, "(starts_with(`k`, 'eu1') AND ends_with(`k`, '-x'))"],
  [`concat(concat(a, 'b'), 'c'), n, note`, "(ends_with(`k`, 'c'))"],
  [`left(1234, 2), n, note`, "(`k` = 'result of SELECT left(1234, 2) AS result')"],
  [`*, 'last'`, "(`note` = 'last')"],
  [`'first', *`, "(`k` = 'first')"],
])('the scope of SELECT %s has its constants', async (selectList, expected) => {
  expect(await formatStatementScope(selectList)).toBe(expected);
});

it.each([
  `id, 1.5, now()`,
  `year, '7', 7`,
  `concat('a', id) = concat(id, 'b'), n, concat('a', note)`,
  `a.*, 7, b.*`,
])('the scope of SELECT %s is every row', async (selectList) => {
  expect(await formatStatementScope(selectList)).toBe('(1 = 1)');
});
