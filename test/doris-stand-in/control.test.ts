import { createConnection } from 'mysql2/promise';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { Client, openClient } from '../doris-conformance/client';
import { Doris, startDoris, startDorisSink } from '../stack';
import { waitUntil } from '../support/wait-until';
import { httpGet } from '../support/http';
import { FaultInjector } from './faults';

test('commit delays depend on the seed, stay within their bounds, and affect one database', () => {
  const faults = new FaultInjector();
  const generateDelays = (seed: number) => {
    faults.delayCommits('slow', { minMs: 50, maxMs: 60, tail: { percent: 10, maxMs: 900 } }, seed);
    return Array.from({ length: 1000 }, () => faults.takeCommitDelayMs('slow'));
  };
  const delays = generateDelays(1);
  expect(generateDelays(1)).toEqual(delays);
  expect(generateDelays(2)).not.toEqual(delays);
  expect(delays.filter((delayMs) => delayMs < 50 || delayMs > 900)).toEqual([]);
  expect(delays.filter((delayMs) => delayMs > 60).length / delays.length).toBeCloseTo(0.1, 1);
  expect(faults.takeCommitDelayMs('other')).toBe(0);
});

describe('injected faults', () => {
  let doris: Doris, client: Client;
  beforeAll(async () => {
    doris = await startDoris({ version: '3.0', computeGroups: ['main', 'spare'] });
    client = await openClient(doris);
  });
  afterAll(async () => {
    await client.close();
    expect(doris.log()).toBe('');
    await doris.stop();
  });
  const readKeys = async (table: string) =>
    (await client.queryRows(`SELECT k FROM ${table} ORDER BY k`)).flat();
  const waitUntilHeld = (label: string) =>
    waitUntil(async () => expect(await doris.control.listHeldLabels()).toEqual([label]));

  test('cloud mode keeps a timed-out load in PREPARE, and rejects its commit', async () => {
    const load = await client.openLoad(await client.createTable(), { label: 'timed_out' });
    await doris.control.applyTimeouts();
    expect(await client.getLabelState('timed_out')).toBe('PREPARE');
    expect((await load.end([{ k: 1 }])).Message).toContain('txn is expired');
  });

  test('cloud mode rejects a label after 100 aborts', async () => {
    const [table, headers] = [await client.createTable(), { label: 'exhausted' }];
    await doris.control.inject({ kind: 'fail', message: 'injected', count: 100 });
    for (let count = 0; count < 100; count++) {
      expect((await client.load(table, [{ k: 1 }], headers)).Message).toContain('injected');
    }
    expect((await client.load(table, [{ k: 1 }], headers)).Message).toContain('too many aborted');
  });

  test('a dropped reply leaves the load or INSERT committed', async () => {
    const table = await client.createTable();
    await doris.control.inject({ kind: 'dropReply', count: 2 });
    await expect(client.load(table, [{ k: 1 }])).rejects.toThrow('socket hang up');
    const insert = `INSERT INTO ${client.database}.${table} (k) VALUES (2)`;
    await expect(client.runSql(insert, await client.connect())).rejects.toThrow('Connection lost');
    expect(await readKeys(table)).toEqual(['1', '2']);
  });

  test('an injected failure affects only matching commits, and leaves their labels reusable', async () => {
    const [table, other] = [await client.createTable(), await client.createTable()];
    const Message = '[E-235]too many versions';
    await doris.control.inject({ kind: 'fail', message: Message, table, on: 'load', skip: 1 });
    await client.load(other, [{ k: 1 }]);
    await client.load(table, [{ k: 1 }]);
    await client.runSql(`INSERT INTO ${table} (k) VALUES (2)`);
    expect(await client.load(table, [{ k: 3 }], { label: 'busy' })).toMatchObject({
      Status: 'Fail',
      Message,
    });
    await client.load(table, [{ k: 4 }], { label: 'busy' });
    expect(await readKeys(table)).toEqual(['1', '2', '4']);
  });

  test('a failure after the commit leaves the rows committed', async () => {
    const table = await client.createTable();
    await doris.control.inject({ kind: 'failAfterCommit', message: 'rpc timed out' });
    expect(await client.load(table, [{ k: 1 }])).toMatchObject({ Status: 'Fail' });
    expect(await readKeys(table)).toEqual(['1']);
  });

  test('after a Publish Timeout, the rows become visible only on release', async () => {
    const table = await client.createTable();
    await doris.control.inject({ kind: 'publishTimeout' });
    expect(await client.load(table, [{ k: 1 }], { label: 'late' })).toMatchObject({
      Status: 'Publish Timeout',
    });
    expect([await client.getLabelState('late'), await readKeys(table)]).toEqual(['COMMITTED', []]);
    await doris.control.release();
    await waitUntil(async () => expect(await client.getLabelState('late')).toBe('VISIBLE'));
    expect(await readKeys(table)).toEqual(['1']);
  });

  test.each([
    ['holdBeforeCommit', 'PREPARE'],
    ['holdAfterCommit', 'VISIBLE'],
  ] as const)('%s keeps a load in %s until it is released', async (kind, state) => {
    await doris.control.inject({ kind });
    const reply = client.load(await client.createTable(), [{ k: 1 }], { label: kind });
    await waitUntilHeld(kind);
    expect(await client.getLabelState(kind)).toBe(state);
    await doris.control.release();
    expect(await reply).toMatchObject({ Status: 'Success' });
  });

  test('a delayed load commits only after its delay', async () => {
    const table = await client.createTable();
    await doris.control.delayCommits(client.database, { minMs: 300, maxMs: 400 }, 1);
    await client.load(table, [{ k: 1 }]);
    await doris.control.clearFaults();
    const { state, begunAt, finishedAt } = (await doris.control.listTransactions()).pop();
    expect(state).toBe('VISIBLE');
    expect(finishedAt - begunAt).toBeGreaterThanOrEqual(300);
  });

  test('a stopped backend aborts its loads, and accepts new ones after a restart', async () => {
    const table = await client.createTable();
    const { reply } = await client.openLoad(table, { label: 'cut' });
    await Promise.all([expect(reply).rejects.toThrow(), doris.control.setBackendUp(false)]);
    expect(await client.getLabelState('cut')).toBe('ABORTED');
    await expect(readKeys(table)).rejects.toThrow('No backend');
    await doris.control.setBackendUp(true);
    expect(await client.load(table, [{ k: 1 }])).toMatchObject({ Status: 'Success' });
  });

  test('labels expire oldest first, and a running one never does', async () => {
    const table = await client.createTable();
    const runningLoad = await client.openLoad(table, { label: 'open' });
    for (const label of ['old', 'new']) await client.load(table, [{ k: 1 }], { label });
    await doris.control.expireLabels(1);
    expect(await Promise.all(['open', 'old', 'new'].map(client.getLabelState))).toEqual([
      'PREPARE',
      'UNKNOWN',
      'VISIBLE',
    ]);
    await runningLoad.end();
  });

  test('the first row of a duplicate key in a load wins, to expose clients that rely on row order', async () => {
    const table = await client.createTable();
    await client.load(table, [
      { k: 1, v: 'first' },
      { k: 1, v: 'last' },
    ]);
    expect(await client.queryRows(`SELECT v FROM ${table}`)).toEqual([['first']]);
  });

  test('a running load gets the default of an added column, and fails after a TRUNCATE', async () => {
    const table = await client.createTable();
    const loadBeforeAlter = await client.openLoad(table);
    await client.runSql(`ALTER TABLE ${table} ADD COLUMN w INT DEFAULT "5"`);
    await loadBeforeAlter.end([{ k: 1, v: 'a\t\\' }]);
    expect(await client.queryRows(`SELECT * FROM ${table}`)).toEqual([['1', 'a\t\\', '5']]);
    const loadBeforeTruncate = await client.openLoad(table);
    await client.runSql(`TRUNCATE TABLE ${table}`);
    expect(await loadBeforeTruncate.end([{ k: 2 }])).toMatchObject({ Status: 'Fail' });
  });

  test('statements and transactions are listed, with their compute group', async () => {
    const table = await client.createTable();
    await client.load(table, [{ k: 1 }], { cloud_cluster: 'spare' });
    await client.runSql('USE @spare');
    await client.runSql(`INSERT INTO ${table} (k) VALUES (2)`);
    await expect(client.runSql('USE @absent')).rejects.toThrow('not exist');
    expect((await doris.control.listTransactions()).slice(-2)).toMatchObject([
      { kind: 'load', table, rows: 1, computeGroup: 'spare' },
      { kind: 'insert', table, rows: 1, computeGroup: 'spare' },
    ]);
    expect((await doris.control.statements()).pop()).toMatchObject({
      sql: 'USE @absent',
      error: expect.any(String),
    });
  });
});

test('the sink counts rows and stores none', async () => {
  const sink = await startDorisSink({ latencyMs: 1 });
  try {
    const client = await openClient(sink);
    const table = await client.createTable();
    await client.load(table, '{"k":1}\n{"k":2}\n');
    await client.load(table, '{"k":3}');
    await client.runSql(`INSERT INTO ${table} SELECT * FROM ${table}`);
    expect(await sink.control.counts()).toEqual({ [`${client.database}.${table}`]: 3 });
    expect((await sink.control.commits()).map(({ rows }) => rows)).toEqual([2, 1, 0]);
    expect(await client.queryRows(`SELECT * FROM ${table}`)).toEqual([]);
    await client.close();
  } finally {
    await sink.stop();
  }
});

test('the HTTP and SQL ports support TLS', async () => {
  const {
    host,
    httpPort,
    queryPort: port,
    user,
    password,
    ca,
    stop,
  } = await startDoris({ tls: true });
  try {
    expect(await httpGet(`https://${host}:${httpPort}/api/health`, { ca })).toContain('success');
    const connection = await createConnection({ host, port, user, password, ssl: { ca } });
    expect((await connection.query('SELECT 1 AS one'))[0]).toEqual([{ one: 1 }]);
    await connection.end();
  } finally {
    await stop();
  }
});
