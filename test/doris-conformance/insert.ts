import { expect, test } from 'vitest';
import { Client, createUniqueName } from './client';

export function defineInsertTests(doris: Client) {
  /** Runs `statements` on a new connection, and returns the result of the last one. */
  async function runInNewSession(...statements: string[]) {
    const connection = await doris.connect();
    try {
      let result = await doris.runSql(`USE ${doris.database}`, connection);
      for (const statement of statements) result = await doris.runSql(statement, connection);
      return result;
    } finally {
      await connection.end();
    }
  }

  test('strings compare by their bytes, without padding', async () => {
    const table = await doris.createTable('v INT', { key: 'VARCHAR(8)' });
    const keys = ['B', 'a', 'a ', 'é', '\uffee', '😀'];
    await doris.load(
      table,
      [...keys].reverse().map((k) => ({ k })),
    );
    expect((await doris.queryRows(`SELECT k FROM ${table} ORDER BY k`)).flat()).toEqual(keys);
    expect(await doris.queryRows(`SELECT k FROM ${table} WHERE k IN ('a', 'b')`)).toEqual([['a']]);
  });

  test('rejects MySQL syntax that Doris does not support', async () => {
    const table = await doris.createTable();
    for (const statement of [
      `SELECT k FROM ${table} WHERE (k, v) > (1, 'a')`,
      `INSERT INTO ${table} VALUES (1, 'a') ON DUPLICATE KEY UPDATE v = 'b'`,
      `REPLACE INTO ${table} VALUES (1, 'a')`,
      `SELECT k, v FROM ${table} GROUP BY k`,
    ]) {
      await expect(doris.runSql(statement)).rejects.toMatchObject({ errno: expect.any(Number) });
    }
  });

  test('a failed CAST returns NULL, and integer division returns a double', async () => {
    const [[...values]] = await doris.queryRows(
      `SELECT CAST('x' AS INT), CAST('12' AS INT), CAST('x' AS DATE), 1 / 4`,
    );
    expect(values).toEqual([null, '12', null, '0.25']);
  });

  test('INSERT … SELECT joins, computes and reports its label', async () => {
    const [names, amounts, target] = [
      await doris.createTable(),
      await doris.createTable('n INT'),
      await doris.createTable('v VARCHAR(20)'),
    ];
    const label = createUniqueName('l');
    await doris.runSql(`INSERT INTO ${names} VALUES (1, 'one'), (2, CONCAT('t', 'wo'))`);
    await doris.runSql(`INSERT INTO ${amounts} (n, k) VALUES (-10, 1)`);
    const result = await doris.runSql(
      `INSERT INTO ${target} WITH LABEL ${label} (k, v)
        WITH known AS (SELECT * FROM ${amounts})
        SELECT a.k, CONCAT(UPPER(a.v), ':', CAST(COALESCE(b.n * 2, 0) AS STRING))
          FROM ${names} a LEFT JOIN known b ON a.k = b.k WHERE a.k IN (SELECT k FROM ${names})
        UNION ALL SELECT m + 1, CASE WHEN m > 1 THEN 'more' END FROM (SELECT MAX(k) AS m FROM ${names}) top`,
    );
    expect(result.affectedRows).toBe(3);
    expect(result.info).toMatch(
      new RegExp(`\\{'label':'${label}', 'status':'VISIBLE', 'txnId':'\\d+'`),
    );
    expect(await doris.getLabelState(label)).toBe('VISIBLE');
    expect((await doris.queryRows(`SELECT v FROM ${target} ORDER BY k`)).flat()).toEqual([
      'ONE:-20',
      'TWO:0',
      'more',
    ]);
  });

  test('a provably empty INSERT records no label', async () => {
    const [table, label] = [await doris.createTable(), createUniqueName('l')];
    await doris.runSql(`INSERT INTO ${table} WITH LABEL ${label} SELECT * FROM ${table} LIMIT 0`);
    expect(await doris.getLabelState(label)).toBe('UNKNOWN');
  });

  test('INSERT with the delete sign, and DELETE, remove rows', async () => {
    const table = await doris.createTable();
    await doris.load(
      table,
      [1, 2, 3, 4].map((k) => ({ k })),
    );
    await doris.runSql(`INSERT INTO ${table} (k, __DORIS_DELETE_SIGN__) SELECT 1, 1`);
    await doris.runSql(`DELETE FROM ${table} WHERE k >= 3 AND k != 4`);
    expect(await doris.queryRows(`SELECT k FROM ${table} ORDER BY k`)).toEqual([['2'], ['4']]);
  });

  test('a filtered row fails an INSERT unless enable_insert_strict is off', async () => {
    const [source, target] = [
      await doris.createTable('v INT'),
      await doris.createTable('v INT NOT NULL'),
    ];
    await doris.load(source, [{ k: 1, v: 1 }, { k: 2 }]);
    const insert = `INSERT INTO ${target} SELECT * FROM ${source}`;
    await expect(runInNewSession(insert)).rejects.toThrow(
      /filtered data in strict mode|unqualified data/,
    );
    const disableStrictMode = 'SET enable_insert_strict = false';
    if (doris.isAtLeast(2.1)) {
      await expect(
        runInNewSession(disableStrictMode, 'SET insert_max_filter_ratio = 0.4', insert),
      ).rejects.toThrow(/too many filtered/);
    }
    expect(await doris.queryRows(`SELECT k FROM ${target}`)).toEqual([]);
    expect(await runInNewSession(disableStrictMode, insert)).toMatchObject({
      affectedRows: 1,
      warningStatus: 1,
    });
  });

  test('from 2.1 on, INSERT truncates long strings by default', async () => {
    const [source, target] = [await doris.createTable(), await doris.createTable('v VARCHAR(2)')];
    await doris.load(source, [{ k: 1, v: 'abc' }]);
    const insert = `INSERT INTO ${target} SELECT * FROM ${source}`;
    if (!doris.isAtLeast(2.1)) return expect(runInNewSession(insert)).rejects.toThrow(/filtered/);
    if (doris.isAtLeast(4))
      await expect(
        runInNewSession('SET enable_insert_value_auto_cast = false', insert),
      ).rejects.toThrow();
    await runInNewSession(insert);
    expect(await doris.queryRows(`SELECT v FROM ${target}`)).toEqual([['ab']]);
  });

  test('a failed cast in an INSERT is NULL unless enable_strict_cast is on', async () => {
    const [source, target] = [await doris.createTable(), await doris.createTable('v INT')];
    await doris.load(source, [{ k: 1, v: 'one' }]);
    const insert = `INSERT INTO ${target} SELECT k, CAST(v AS INT) FROM ${source}`;
    // Versions before 4.0 reject the variable as unknown.
    await expect(runInNewSession('SET enable_strict_cast = true', insert)).rejects.toThrow(
      doris.isAtLeast(4) ? /INVALID_ARGUMENT/ : /Unknown system variable/,
    );
    await runInNewSession(
      ...(doris.isAtLeast(4) ? ['SET enable_insert_strict = false'] : []),
      insert,
    );
    expect(await doris.queryRows(`SELECT v FROM ${target}`)).toEqual([[null]]);
  });
}
