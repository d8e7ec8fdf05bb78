import { describe, expect, test } from 'vitest';
import { Mirror, useDoris, useMirrors } from '../support/mirror';

// Only the development branch of Doris has the type UUID.
const doris = useDoris({ version: '4.2' });

const MIB = 2 ** 20;

async function createTargetTable({ target, source }: Mirror, table: string, columns: string) {
  await target.query(`CREATE DATABASE IF NOT EXISTS ${source.name}`);
  await target.query(`CREATE TABLE ${source.name}.${table} (${columns}) UNIQUE KEY(id)
    DISTRIBUTED BY HASH(id) BUCKETS 1 PROPERTIES ('replication_num' = '1')`);
}

async function runVerify({ job }: Mirror) {
  const { output } = await job.runCommand(
    'verify',
    job.name,
    '--state',
    job.stateFile,
    '-o',
    'json',
  );
  expect(output).toMatch(/^\{$/m);
  return JSON.parse(output.slice(output.search(/^\{$/m)));
}

describe('columns of a target table for MariaDB', () => {
  const createMirror = useMirrors('mariadb', doris);

  test('a value of any type that exceeds a text column is an error row outside strict mode', async () => {
    const valuesByType = Object.entries({
      bigint: '1234567',
      double: '1.2345678',
      'decimal(9, 2)': '1234.56',
      'decimal(60, 0)': '1234567',
      date: "'2022-07-01'",
      datetime: "'2022-07-01 12:00:00'",
      time: "'12:00:00'",
      inet6: "'2001:db8::1'",
      uuid: 'uuid()',
    });
    const mirror = await createMirror(
      `CREATE TABLE t (id bigint PRIMARY KEY, ${valuesByType.map(([type], i) => `c${i} ${type}`)})`,
    );
    const textColumns = valuesByType.map((_, i) => `c${i} VARCHAR(5)`);
    await createTargetTable(mirror, 't', `id VARCHAR(5), ${textColumns}`);
    mirror.job.spec.target.load = { strictMode: false, maxFilterRatio: 1 };
    const insertOverlongRows = async (firstId: number) => {
      for (const [i, [, value]] of valuesByType.entries())
        await mirror.source.query(`INSERT INTO t (id, c${i}) VALUES (${firstId + i}, ${value})`);
    };
    await insertOverlongRows(100);
    await mirror.job.startAndWait();
    await mirror.source.query('INSERT INTO t (id, c0) VALUES (12345, 12345)');
    await mirror.expectRows('t', 'SELECT * FROM t WHERE id = 12345');

    await insertOverlongRows(200);
    await mirror.source.query('INSERT INTO t (id, c0) VALUES (123456, 1), (1, -1234)');
    await mirror.expectRows('t', 'SELECT * FROM t WHERE id IN (1, 12345)');
  });

  test('MODIFY COLUMN preserves the attributes of a column, and comments are replicated unchanged', async () => {
    const comment = "line 1\nC:\\temp, it's";
    const commentSql = `COMMENT 'line 1\\nC:\\\\temp, it''s'`;
    const mirror = await createMirror(`
      CREATE TABLE managed (id int PRIMARY KEY, a int ${commentSql});
      CREATE TABLE t (id int PRIMARY KEY, n int NOT NULL, s varchar(2), at datetime(3), c varchar(9));
      INSERT INTO t VALUES (1, 1, 'a', '2022-07-01 12:00:00.123', 'c')`);
    await createTargetTable(
      mirror,
      't',
      `id INT, n INT NOT NULL DEFAULT '7' COMMENT 'two\nlines, "quoted"',
      s VARCHAR(8) DEFAULT "it's", c CHAR(255),
      at DATETIME(3) DEFAULT CURRENT_TIMESTAMP(3) ON UPDATE CURRENT_TIMESTAMP(3) COMMENT 'last'`,
    );
    const readDefinition = async (table: string): Promise<string> =>
      (await mirror.target.query(`SHOW CREATE TABLE ${mirror.qualifyTargetTable(table)}`))[0][
        'Create Table'
      ];
    const definition = await readDefinition('t');
    await mirror.job.startAndWait();
    // An ALTER during the snapshot would make the job restart the snapshot instead.
    await mirror.expectRows('t', 'SELECT id, n, s, c FROM t', 'id, n, s, c');
    await mirror.source.query(`
      ALTER TABLE managed ADD b int ${commentSql};
      ALTER TABLE t MODIFY n bigint NOT NULL, MODIFY s varchar(4), MODIFY at datetime(6);
      INSERT INTO t VALUES (2, 1 << 40, 'abcd', '2022-07-01 12:00:00.123456', 'c')`);
    await mirror.expectRows('t', 'SELECT id, n, s, c FROM t', 'id, n, s, c');
    expect(await readDefinition('t')).toBe(
      definition
        .replace('`n` int', '`n` bigint')
        .replace('varchar(8)', 'varchar(16)')
        .replace('datetime(3)', 'datetime(6)'),
    );
    const managedDefinition = await readDefinition('managed');
    for (const column of ['a', 'b'])
      expect(managedDefinition).toContain(`\`${column}\` int NULL COMMENT "${comment}"`);
  });
});

describe('columns of a target table for PostgreSQL', () => {
  const createMirror = useMirrors('postgres', doris);

  test('JSON, VARIANT and UUID columns are loaded, and verify compares them by value', async () => {
    const documents = [
      '{"z": true, "a.b": 1.50, "n": null, "e": {}, "list": [{"k": "\\u00e9\\n"}, 1e2]}',
      '{}',
      'null',
      '[1, 2]',
    ];
    const createId = (n: number) => `'${n}a000000-0000-0000-0000-000000000000'`;
    const rows = documents.map(
      (text, n) => `(${createId(n)}, '${text}', '${text}', ${createId(n)})`,
    );
    const mirror = await createMirror(`
      CREATE TABLE t (id uuid PRIMARY KEY, j json, v jsonb, u uuid NOT NULL);
      INSERT INTO t VALUES ${rows}, (${createId(8)}, NULL, NULL, ${createId(8)}),
        (${createId(9)}, '{}', '{}', ${createId(9)})`);
    await createTargetTable(mirror, 't', 'id UUID, j JSON, v VARIANT, u UUID NOT NULL');
    const { job, source, target } = mirror;
    job.spec.properties.driftDetection = 'disabled';
    await job.startAndWait();
    await mirror.expectRows('t', 'SELECT id, u FROM t', 'id, u');
    await source.query(`DELETE FROM t WHERE id = ${createId(9)}`);
    await mirror.expectRows('t', 'SELECT id, u FROM t', 'id, u');
    expect(await runVerify(mirror)).toMatchObject({ state: 'Equal', comparedRows: 5 });

    // Some versions print a VARIANT without scalars as NULL, so only row 3 differs.
    await target.query(`INSERT INTO ${mirror.qualifyTargetTable('t')}
      VALUES (${createId(3)}, '[1,2]', NULL, ${createId(3)}),
        (${createId(1)}, '{}', NULL, ${createId(1)})`);
    expect((await runVerify(mirror)).samples).toEqual([
      expect.stringMatching(/id="3a.*differs in column v$/),
    ]);

    await source.query(`UPDATE t SET j = '[12345678901234567.89]' WHERE id = ${createId(1)}`);
    expect((await job.waitForStall()).message).toMatch(
      /column j: the document has a number .* JSON column/,
    );
  });

  test('the former default of maxStringBytes resolves by Doris version, and limits a whole array', async () => {
    const mirror = await createMirror(`
      CREATE TABLE t (id int PRIMARY KEY, body text, items int[], codes int[]);
      INSERT INTO t VALUES (1, repeat('x', ${2 * MIB}), '{1}', '{12,NULL}'),
        (2, '', '{100,200}', NULL), (3, '', NULL, '{1,123}')`);
    const columns = 'id INT, body STRING, items VARCHAR(5), codes ARRAY<VARCHAR(2)>';
    await createTargetTable(mirror, 't', columns);
    mirror.job.spec.target.load = { maxStringBytes: MIB, strictMode: false, maxFilterRatio: 1 };
    await mirror.job.startAndWait();
    await mirror.expectRows('t', 'SELECT id, body FROM t WHERE id = 1', 'id, body');
    expect(await runVerify(mirror)).toMatchObject({ differentRows: 2, unfitRows: 2 });
  });
});
