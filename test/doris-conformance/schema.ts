import { expect, test } from 'vitest';
import { waitUntil } from '../support/wait-until';
import { Client, createUniqueName } from './client';

export function defineSchemaTests(doris: Client) {
  const listColumnNames = async (table: string) =>
    (await doris.queryRows(`DESC ${table}`)).map(([name]: string[]) => name);

  function waitForSchemaChange(table: string) {
    return waitUntil(async () => {
      const [job] = await doris.runSql(
        `SHOW ALTER TABLE COLUMN WHERE TableName = "${table}" ORDER BY CreateTime DESC LIMIT 1`,
      );
      expect(job.State).toBe('FINISHED');
    }, 150_000);
  }

  async function alterTable(table: string, change: string) {
    await doris.runSql(`ALTER TABLE ${table} ${change}`);
    await waitForSchemaChange(table);
  }

  test("a partition's version is 1 until a load, and TRUNCATE creates a new partition", async () => {
    const table = await doris.createTable('v INT');
    const readPartition = async () => (await doris.runSql(`SHOW PARTITIONS FROM ${table}`))[0];
    const readVersion = async () => Number((await readPartition()).VisibleVersion);
    const { PartitionId } = await readPartition();
    expect(await readVersion()).toBe(1);
    await doris.runSql(`INSERT INTO ${table} VALUES (1, 1)`);
    await waitUntil(async () => expect(await readVersion()).toBe(2));
    expect(await readPartition()).toMatchObject({ PartitionId });
    await doris.runSql(`TRUNCATE TABLE ${table}`);
    expect(await readVersion()).toBe(1);
    expect(await readPartition()).not.toMatchObject({ PartitionId });
  });

  test('DESC, SHOW CREATE TABLE and information_schema describe a table', async () => {
    const table = await doris.createTable('name VARCHAR(8) NOT NULL DEFAULT "x", body STRING', {
      extraClauses: 'COMMENT "a note"',
    });
    expect(await doris.runSql(`DESC ${table}`)).toMatchObject([
      {
        Field: 'k',
        Type: expect.stringMatching(/^int$/i),
        Null: 'Yes',
        Key: 'true',
        Default: null,
      },
      {
        Field: 'name',
        Type: expect.stringMatching(/^varchar\(8\)$/i),
        Null: 'No',
        Key: 'false',
        Default: 'x',
      },
      { Field: 'body', Type: expect.stringMatching(/^text$/i) },
    ]);
    expect((await doris.queryRows(`SHOW CREATE TABLE ${table}`))[0][1]).toMatch(
      /\) ENGINE=OLAP\nUNIQUE KEY\(`k`\)\nCOMMENT .a note./,
    );
    const where = `WHERE table_schema = '${doris.database}' AND table_name = '${table}'`;
    expect(
      await doris.queryRows(`SELECT table_comment FROM information_schema.tables ${where}`),
    ).toEqual([['a note']]);
    expect(
      await doris.queryRows(
        `SELECT data_type, column_type FROM information_schema.columns ${where} ORDER BY ordinal_position`,
      ),
    ).toEqual([
      ['int', 'int(11)'],
      ['varchar', 'varchar(8)'],
      ['varchar', 'string'],
    ]);
  });

  test('from 2.1 on, DESC prints CHAR(255) as character(255)', async () => {
    const columns = await doris.runSql(
      `DESC ${await doris.createTable('a CHAR(254), b CHAR(255)')}`,
    );
    expect(columns.slice(1).map(({ Type }) => Type.toLowerCase())).toEqual([
      'char(254)',
      doris.isAtLeast(2.1) ? 'character(255)' : 'char(255)',
    ]);
  });

  const readComments = async (table: string) =>
    (
      await doris.queryRows(`SELECT column_comment FROM information_schema.columns
        WHERE table_schema = '${doris.database}' AND table_name = '${table}' ORDER BY ordinal_position`)
    ).flat();

  test('MODIFY COLUMN must repeat the default, and replaces the comment', async () => {
    const table = await doris.createTable('v VARCHAR(4) DEFAULT "x" COMMENT "a note"');
    await expect(alterTable(table, 'MODIFY COLUMN v VARCHAR(8)')).rejects.toThrow(/default value/);
    await alterTable(table, 'MODIFY COLUMN v VARCHAR(8) DEFAULT "x"');
    expect(await readComments(table)).toEqual(['', '']);
  });

  test('CREATE from 2.1 and ALTER from 4.0 do not unescape a comment or a default', async () => {
    const attributes = `VARCHAR(8) DEFAULT 'a\\'b' COMMENT 'a\\nb\\\\c\nd'`;
    const table = await doris.createTable(`a ${attributes}, b INT`);
    await doris.runSql(`ALTER TABLE ${table} MODIFY COLUMN b COMMENT 'a\\nb'`);
    await alterTable(table, `ADD COLUMN c ${attributes}`);
    const getComment = (release: number) => (doris.isAtLeast(release) ? 'anbc\nd' : 'a\nb\\c\nd');
    const getDefault = (release: number) => (doris.isAtLeast(release) ? "a\\'b" : "a'b");
    const modifiedComment = doris.isAtLeast(4) ? 'a\\nb' : 'a\nb';
    expect(await readComments(table)).toEqual([
      '',
      getComment(2.1),
      modifiedComment,
      getComment(4),
    ]);
    const defaults = (await doris.runSql(`DESC ${table}`)).map(({ Default }) => Default);
    expect(defaults).toEqual([null, getDefault(2.1), null, getDefault(4)]);
  });

  test('from 4.0 on, a name may contain any character, but not end in a space', async () => {
    const createTable = async (table: string, column: string) => {
      const connection = await doris.connect();
      try {
        if (doris.isAtLeast(2)) await connection.query('SET enable_unicode_name_support = true');
        await connection.query(`CREATE TABLE ${doris.database}.\`${table}\` (k INT, \`${column}\` INT)
          DISTRIBUTED BY HASH(k) BUCKETS 1 PROPERTIES ("replication_num" = "1")`);
      } finally {
        await connection.end();
      }
    };
    if (!doris.isAtLeast(4))
      return expect(createTable('a (b)', 'v')).rejects.toThrow(/table name/i);
    await createTable('a (b)', "price (€) it's");
    await expect(createTable('a ', 'v')).rejects.toThrow(/table name/i);
    await expect(createTable('a', 'v ')).rejects.toThrow(/column name/i);
  });

  test('rejects invalid table definitions', async () => {
    const createKeyedTable = (name: string, columns: string, replicas = 1) =>
      doris.runSql(
        `CREATE TABLE ${name} (${columns}) UNIQUE KEY(k) DISTRIBUTED BY HASH(k) BUCKETS 1 PROPERTIES ("replication_num" = "${replicas}")`,
      );
    await expect(createKeyedTable('a', 'v INT, k INT')).rejects.toThrow(/ordered prefix/);
    await expect(createKeyedTable('a', 'k STRING, v INT')).rejects.toThrow(/key column/i);
    await expect(createKeyedTable('a', 'k DOUBLE, v INT')).rejects.toThrow(/key/i);
    await expect(createKeyedTable('a', 'k INT, v VARCHAR(65534)')).rejects.toThrow(/65533/);
    await expect(createKeyedTable('a', 'k INT, v INT, V INT')).rejects.toThrow(/Duplicate column/);
    await expect(createKeyedTable('a', 'k INT, v TIME')).rejects.toThrow(/time/i);
    await expect(createKeyedTable('a', 'k INT, v INT', 999)).rejects.toThrow(/backend|replica/i);
    await expect(createKeyedTable(`${'a'.repeat(65)}`, 'k INT, v INT')).rejects.toThrow(
      /table name/i,
    );
  });

  test('a rewrite runs in the background, waits for earlier loads and blocks other changes', async () => {
    const table = await doris.createTable('v INT');
    const load = await doris.openLoad(table);
    await doris.runSql(`ALTER TABLE ${table} MODIFY COLUMN v BIGINT`);
    await expect(doris.runSql(`ALTER TABLE ${table} ADD COLUMN w INT`)).rejects.toThrow(
      'is not NORMAL',
    );
    await expect(doris.runSql(`TRUNCATE TABLE ${table}`)).rejects.toThrow(/NORMAL/);
    await load.end([{ k: 1, v: 1 }]);
    await waitForSchemaChange(table);
    await doris.load(table, [{ k: 2, v: 2 ** 40 }]);
    expect(await doris.queryRows(`SELECT v FROM ${table} ORDER BY k`)).toEqual([
      ['1'],
      [String(2 ** 40)],
    ]);
  });

  test('adding, dropping and reordering columns preserves existing rows', async () => {
    const table = await doris.createTable('a INT, b INT');
    await doris.load(table, [{ k: 1, a: 2, b: 3 }]);
    await alterTable(table, 'ADD COLUMN c INT DEFAULT "4" AFTER a');
    await alterTable(table, 'DROP COLUMN a');
    await alterTable(table, 'ADD COLUMN a INT');
    await alterTable(table, 'ORDER BY (k, a, b, c)');
    expect(await listColumnNames(table)).toEqual(['k', 'a', 'b', 'c']);
    expect(await doris.queryRows(`SELECT * FROM ${table}`)).toEqual([['1', null, '3', '4']]);
  });

  test('existing rows read the constant default of an added column, and a loaded NULL stays NULL', async () => {
    const table = await doris.createTable('v INT');
    await doris.load(table, [{ k: 1, v: 1 }]);
    const columns = {
      a: "BOOLEAN DEFAULT '1'",
      b: "BIGINT DEFAULT '-5'",
      c: "DECIMAL(8, 2) DEFAULT '1.25'",
      d: "VARCHAR(9) DEFAULT ''",
      e: "VARCHAR(9) DEFAULT 'a b'",
    };
    for (const [name, definition] of Object.entries(columns))
      await alterTable(table, `ADD COLUMN ${name} ${definition}`);
    await doris.load(table, [{ k: 2, v: 2, a: null, b: null, c: null, d: null, e: null }]);
    expect(await doris.queryRows(`SELECT a, b, c, d, e FROM ${table} ORDER BY k`)).toEqual([
      ['1', '-5', '1.25', '', 'a b'],
      [null, null, null, null, null],
    ]);
  });

  test('from 2.0 on, RENAME COLUMN is synchronous', async () => {
    const table = await doris.createTable();
    await doris.load(table, [{ k: 1, v: 'kept' }]);
    const renameResult = doris.runSql(`ALTER TABLE ${table} RENAME COLUMN v w`);
    if (!doris.isAtLeast(2)) return expect(renameResult).rejects.toThrow();
    await renameResult;
    expect(await doris.queryRows(`SELECT w FROM ${table}`)).toEqual([['kept']]);
  });

  test('rejects schema changes that could lose data', async () => {
    const table = await doris.createTable('n BIGINT, s VARCHAR(8)');
    for (const [change, message] of [
      ['MODIFY COLUMN n INT', /Can not change/],
      ['MODIFY COLUMN n BIGINT NOT NULL', /nullable/],
      ['MODIFY COLUMN s VARCHAR(4)', /shorten/i],
      ['MODIFY COLUMN k BIGINT KEY', /distribution column/],
      ['DROP COLUMN k', doris.isAtLeast(4) ? /partition or distribution column/ : /key column/],
      ['ADD COLUMN m INT NOT NULL', /default value/],
      ['ADD COLUMN N INT', /already exists/],
    ] as const) {
      await expect(doris.runSql(`ALTER TABLE ${table} ${change}`)).rejects.toThrow(message);
    }
  });

  test('a table created with LIKE is empty, and can replace the original', async () => {
    const [table, shadow] = [await doris.createTable(), createUniqueName('t')];
    await doris.load(table, [{ k: 1 }]);
    await doris.runSql(`CREATE TABLE ${shadow} LIKE ${table}`);
    await doris.load(shadow, [{ k: 2 }]);
    await doris.runSql(`ALTER TABLE ${table} REPLACE WITH TABLE ${shadow}`);
    expect(await doris.queryRows(`SELECT k FROM ${table}`)).toEqual([['2']]);
    await doris.runSql(
      `ALTER TABLE ${table} REPLACE WITH TABLE ${shadow} PROPERTIES ('swap' = 'false')`,
    );
    expect(await doris.queryRows(`SELECT k FROM ${table}`)).toEqual([['1']]);
    expect(await doris.queryRows(`SHOW TABLES LIKE '${shadow}'`)).toEqual([]);
  });

  test('RENAME, MODIFY COMMENT, TRUNCATE and DROP apply to a table', async () => {
    const [oldName, table] = [await doris.createTable(), createUniqueName('t')];
    await doris.load(oldName, [{ k: 1 }]);
    await doris.runSql(`ALTER TABLE ${oldName} RENAME ${table}`);
    await doris.runSql(`ALTER TABLE ${table} MODIFY COMMENT "it's new"`);
    expect(
      await doris.queryRows(
        `SELECT table_comment FROM information_schema.tables WHERE table_name IN ('${oldName}', '${table}')`,
      ),
    ).toEqual([["it's new"]]);
    expect(await doris.queryRows(`SELECT k FROM ${table}`)).toEqual([['1']]);
    await doris.runSql(`TRUNCATE TABLE ${table}`);
    expect(await doris.queryRows(`SELECT k FROM ${table}`)).toEqual([]);
    await doris.runSql(`DROP TABLE ${table}`);
    await expect(doris.runSql(`SELECT k FROM ${table}`)).rejects.toThrow(
      /Unknown table|does not exist/,
    );
  });
}
