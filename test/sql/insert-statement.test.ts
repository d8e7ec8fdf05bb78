import { expect, test } from 'vitest';
import { parseInsert } from '../../src/sql/insert-statement';

test('finds the function call regardless of quotes, comments and letter case', () => {
  const sql = `-- FROM S3()
    insert into \`my db\`.s3 partition (p1) (a, \`b c\`)
    select 'FROM S3()', /* FROM cdc_stream() */ s3 from Cdc_Stream ( 'type' = "mysql", ) AS \`x y\`
    where a > 1; -- done`;
  const { target, columns, labelOffset, call, start, end } = parseInsert(sql);
  expect(target).toEqual({ database: 'my db', table: 's3' });
  expect(columns).toEqual(['a', 'b c']);
  expect(sql.slice(start, labelOffset)).toBe('insert into `my db`.s3 partition (p1)');
  expect(sql.slice(call.start, call.end)).toBe(`Cdc_Stream ( 'type' = "mysql", )`);
  expect(call).toMatchObject({
    kind: 'cdc_stream',
    alias: 'x y',
    properties: [{ key: 'type', value: 'mysql', line: 3 }],
  });
  expect(sql.slice(end)).toBe('; -- done');
});

test.each([
  ['INSERT INTO t SELECT * FROM S3()', undefined],
  ['INSERT INTO t SELECT * FROM S3() f JOIN d ON f.a = d.a', 'f'],
  ['INSERT INTO t SELECT * FROM d, S3() left join e using (a)', undefined],
  ['INSERT INTO t (SELECT * FROM S3())', undefined],
  ['INSERT INTO t WITH a AS (SELECT * FROM S3() f), s3 (x) AS (SELECT 1) SELECT * FROM a', 'f'],
])('distinguishes an alias from a keyword, and a query from a column list, in %s', (sql, alias) => {
  const { call, columns, target } = parseInsert(sql);
  expect([call.kind, call.alias, columns, target.table]).toEqual(['s3', alias, undefined, 't']);
});

test.each([
  ['', 'expected INSERT, found the end'],
  ['INSERT OVERWRITE TABLE t SELECT * FROM S3()', 'expected INTO, found OVERWRITE'],
  ['INSERT INTO t WITH LABEL l SELECT * FROM S3()', 'remove WITH LABEL'],
  ['INSERT INTO t SELECT * FROM u', 'must select FROM S3() or FROM cdc_stream()'],
  ['INSERT INTO t SELECT * FROM S3()\nJOIN S3()', 'line 2: a job reads one'],
  ['INSERT INTO t SELECT * FROM S3();\nDROP TABLE t', 'line 2: a job runs one statement'],
  ['INSERT INTO t SELECT f(a FROM S3()', 'expected )'],
  ['INSERT INTO t SELECT * FROM S3("a" = "1", "a" = "2")', '"a" is specified twice'],
  ['INSERT INTO t SELECT * FROM S3("a" = "1" "b" = "2")', 'a comma or ) after the value of "a"'],
  ['INSERT INTO t SELECT * FROM S3(“a” = “1”)', '“ is not SQL'],
])('rejects %j', (sql, message) => expect(() => parseInsert(sql)).toThrow(message));
