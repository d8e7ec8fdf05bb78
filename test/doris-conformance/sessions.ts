import { once } from 'events';
import { expect, test } from 'vitest';
import type { Client } from './client';

export function defineSessionTests(doris: Client) {
  test('only version_comment reports the Doris release', async () => {
    expect(await doris.queryRows('SELECT version(), @@version_comment')).toEqual([
      ['5.7.99', expect.stringMatching(/doris version.*\d+\.\d+/i)],
    ]);
  });

  test('rejects unknown variables and wrong passwords', async () => {
    await expect(doris.runSql('SET no_such_thing = 1')).rejects.toThrow('Unknown system variable');
    const credentials = await doris.createUser(`SELECT_PRIV ON ${doris.database}.*`);
    await expect(doris.connect({ ...credentials, password: 'wrong' })).rejects.toMatchObject({
      errno: 1045,
    });
  });

  test('sql_select_limit truncates the result of a query without LIMIT', async () => {
    const table = `${doris.database}.${await doris.createTable()}`;
    const connection = await doris.connect();
    const runSql = (text: string) => doris.runSql(text, connection);
    await runSql(`INSERT INTO ${table} VALUES (1, 'a'), (2, 'b'), (3, 'c')`);
    await runSql('SET sql_select_limit = 2');
    expect(await runSql(`SELECT * FROM ${table}`)).toHaveLength(2);
    expect(await runSql(`SELECT * FROM ${table} LIMIT 3`)).toHaveLength(3);
    await connection.end();
  });

  test('from 4.0 on, IDENTIFIED BY does not unescape the password', async () => {
    const { user } = await doris.createUser(`SELECT_PRIV ON ${doris.database}.*`);
    await doris.runSql(`ALTER USER '${user}' IDENTIFIED BY 'a\\'b'`);
    const connection = await doris.connect({
      user,
      password: doris.isAtLeast(4) ? "a\\'b" : "a'b",
    });
    expect(await doris.runSql('SELECT 1 AS n', connection)).toEqual([{ n: '1' }]);
    await connection.end();
  });

  test('wait_timeout closes an idle connection', async () => {
    const connection = await doris.connect();
    const closed = once(connection, 'error');
    await connection.query('SET wait_timeout = 1');
    expect((await closed)[0].code).toMatch(/CONNECTION_LOST|ECONNRESET/);
  });

  test('LOAD_PRIV on a table permits only DESC, INSERT and TRUNCATE on that table', async () => {
    const [table, other] = [await doris.createTable(), await doris.createTable()];
    const connection = await doris.connect(
      await doris.createUser(`LOAD_PRIV ON ${doris.database}.${table}`),
    );
    const runSql = (text: string) => doris.runSql(text, connection);
    await runSql(`USE ${doris.database}`);
    expect(await runSql(`DESC ${table}`)).toHaveLength(2);
    expect((await runSql('SHOW TABLES')).flatMap(Object.values)).toEqual([table]);
    await runSql(`INSERT INTO ${table} VALUES (1, 'a')`);
    await runSql(`TRUNCATE TABLE ${table}`);
    for (const statement of [
      `SELECT * FROM ${table}`,
      `DESC ${other}`,
      `INSERT INTO ${other} VALUES (1, 'a')`,
      `ALTER TABLE ${table} ADD COLUMN w INT`,
      `DROP TABLE ${table}`,
      `CREATE TABLE IF NOT EXISTS ${table} (k INT) DISTRIBUTED BY HASH(k) BUCKETS 1`,
      `CREATE DATABASE IF NOT EXISTS ${doris.database}`,
    ]) {
      await expect(runSql(statement)).rejects.toThrow(/denied/);
    }
    await connection.end();
  });
}
