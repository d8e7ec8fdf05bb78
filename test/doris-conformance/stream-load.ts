import { once } from 'events';
import { json } from 'stream/consumers';
import { expect, test } from 'vitest';
import { httpGet } from '../support/http';
import type { Client } from './client';

export function defineStreamLoadTests(doris: Client) {
  async function sendToFrontend(
    table: string,
    headers = {},
    credentials?: Parameters<Client['connect']>[0],
  ) {
    const request = doris.sendRequest(doris.getLoadPath(table), 'PUT', headers, credentials).end();
    const [response] = await once(request, 'response');
    const body = response.statusCode === 200 ? await json(response) : undefined;
    request.destroy();
    return { status: response.statusCode, location: response.headers.location, body };
  }
  const continueHeaders = { expect: '100-continue' };

  test('the frontend redirects to a backend, with the credentials in the URL', async () => {
    const table = await doris.createTable();
    const credentials = await doris.createUser(`LOAD_PRIV ON ${doris.database}.*`);
    const { status, location } = await sendToFrontend(table, continueHeaders, credentials);
    expect(status).toBe(307);
    expect(new URL(location)).toMatchObject({
      username: credentials.user,
      password: credentials.password,
      pathname: doris.getLoadPath(table),
    });
  });

  test('the frontend reports errors with HTTP status 200', async () => {
    const table = await doris.createTable();
    const reader = await doris.createUser(`SELECT_PRIV ON ${doris.database}.*`);
    expect(await sendToFrontend(table)).toMatchObject({
      status: 200,
      body: { status: 'FAILED', msg: 'There is no 100-continue header' },
    });
    expect(
      await sendToFrontend(table, continueHeaders, { ...reader, password: 'wrong' }),
    ).toMatchObject({
      status: 200,
      body: { msg: 'Unauthorized', code: 401 },
    });
    expect(await sendToFrontend(table, continueHeaders, reader)).toMatchObject({
      status: 200,
      body: { status: 'FAILED', msg: expect.stringContaining('Access denied') },
    });
  });

  test('a load reports its rows and bytes', async () => {
    const table = await doris.createTable();
    const body = '{"k":1,"v":"é"}\n{"k":2,"v":null}\n';
    expect(await doris.load(table, body)).toMatchObject({
      Status: 'Success',
      Message: 'OK',
      NumberTotalRows: 2,
      NumberLoadedRows: 2,
      NumberFilteredRows: 0,
      LoadBytes: Buffer.byteLength(body),
    });
    expect(await doris.queryRows(`SELECT * FROM ${table} ORDER BY k`)).toEqual([
      ['1', 'é'],
      ['2', null],
    ]);
  });

  test('a missing table is reported before 100 Continue', async () => {
    const { accepted, end } = await doris.openLoad('absent');
    expect(accepted).toBe(false);
    expect(await end()).toMatchObject({
      Status: 'Fail',
      Message: expect.stringContaining(doris.isAtLeast(3) ? 'table not found' : 'unknown table'),
    });
  });

  test('the later commit wins, whichever load began first', async () => {
    const table = await doris.createTable();
    const slowLoad = await doris.openLoad(table);
    slowLoad.request.write('{"k":1,"v":"slow"}\n');
    await doris.load(table, [{ k: 1, v: 'quick' }]);
    expect(await doris.queryRows(`SELECT v FROM ${table}`)).toEqual([['quick']]);
    await slowLoad.end();
    expect(await doris.queryRows(`SELECT v FROM ${table}`)).toEqual([['slow']]);
  });

  test('equal keys produce one row in a Unique Key table and two in a Duplicate Key table', async () => {
    for (const [model, count] of [
      ['UNIQUE', '1'],
      ['DUPLICATE', '2'],
    ]) {
      const table = await doris.createTable('v INT', { model });
      await doris.load(table, [
        { k: 1, v: 1 },
        { k: '01', v: 2 },
      ]);
      expect(await doris.queryRows(`SELECT COUNT(*) FROM ${table}`)).toEqual([[count]]);
    }
  });

  test('the delete sign removes a key, and its row is validated like any other', async () => {
    const table = await doris.createTable('v INT NOT NULL');
    const headers = { columns: '`k`,`v`,`__DORIS_DELETE_SIGN__`' };
    await doris.load(table, [
      { k: 1, v: 1 },
      { k: 2, v: 2 },
    ]);
    const deletion = { k: 1, __DORIS_DELETE_SIGN__: 1 };
    expect(await doris.load(table, [{ ...deletion, v: null }], headers)).toMatchObject({
      Status: 'Fail',
    });
    await doris.load(table, [{ ...deletion, v: 0 }], headers);
    expect(await doris.queryRows(`SELECT k FROM ${table}`)).toEqual([['2']]);
  });

  test('JSON keys are case-sensitive', async () => {
    const table = await doris.createTable();
    expect(await doris.load(table, [{ k: 1, V: 'lost' }])).toMatchObject({ Status: 'Success' });
    expect(await doris.queryRows(`SELECT v FROM ${table}`)).toEqual([[null]]);
  });

  test('a column omitted from the columns header gets its default, and an explicit null does not', async () => {
    const table = await doris.createTable('a INT DEFAULT "7", b INT DEFAULT "8"');
    await doris.load(table, [{ k: 1, a: null, b: 1 }], { columns: 'k,a' });
    expect(await doris.queryRows(`SELECT a, b FROM ${table}`)).toEqual([[null, '8']]);
  });

  test('an invalid row fails a load unless max_filter_ratio allows it, and ErrorURL has the reason', async () => {
    const table = await doris.createTable('amount INT');
    const rows = [
      { k: 1, amount: '1' },
      { k: 2, amount: 'many' },
    ];
    const failed = await doris.load(table, rows, { strict_mode: 'true' });
    expect(failed).toMatchObject({ Status: 'Fail', NumberFilteredRows: 1 });
    expect(failed.Message).toContain('too many filtered rows');
    expect(await httpGet(failed.ErrorURL)).toMatch(/amount.*many/);
    expect(await doris.queryRows(`SELECT k FROM ${table}`)).toEqual([]);

    await doris.load(table, rows, { strict_mode: 'true', max_filter_ratio: '0.5' });
    expect(await doris.queryRows(`SELECT k FROM ${table}`)).toEqual([['1']]);
  });

  test('CSV has \\N for NULL, no escapes, and a fixed number of fields', async () => {
    const table = await doris.createTable();
    const headers = { format: 'csv', column_separator: ',', max_filter_ratio: '1' };
    const reply = await doris.load(table, '1,\\N\n2,a\\tb\n3,\n4,a,b\n', headers);
    expect(reply).toMatchObject({ NumberLoadedRows: 3, NumberFilteredRows: 1 });
    expect(await doris.queryRows(`SELECT v FROM ${table} ORDER BY k`)).toEqual([
      [null],
      ['a\\tb'],
      [''],
    ]);
  });
}
