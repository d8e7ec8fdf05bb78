import { afterEach, describe, expect, it } from 'vitest';
import { configureCdcStream } from '../support/cdc-stream';
import { waitUntil } from '../support/wait-until';
import { Mirror, useDoris, useMirrors } from '../support/mirror';
import { createPostgresClient } from '../support/sql-client';
import { repeatUntilStopped } from '../support/workload';

const doris = useDoris({ version: '4.x' });
afterEach(async () => {
  await doris().control.clearFaults();
  await doris().control.release();
});

const ORDERS = `CREATE TABLE orders (id int PRIMARY KEY, n int); INSERT INTO orders VALUES (1, 0), (2, 0);`;

/** Kills the worker when `fault` blocks a commit, and releases the commit once a successor runs. */
async function killAtFault({ job }: Mirror, fault): Promise<void> {
  const { control } = doris();
  await control.inject(fault);
  await job.waitUntil(async () => expect(await control.listHeldLabels()).toHaveLength(1));
  await job.kill();
  job.start();
  await job.waitUntil(() => expect(job.output).not.toBe(''));
  await control.release();
}

describe('a mirror', () => {
  const createMirror = useMirrors('postgres', doris);

  it('recovers from lost responses, rejected loads, delayed visibility and a backend outage', async () => {
    const mirror = await createMirror(ORDERS);
    const { control } = doris();
    await control.inject({ kind: 'dropReply', on: 'load', table: 'orders' });
    await mirror.job.startAndWait();
    await mirror.expectEqual('orders');
    for (const fault of [
      { kind: 'dropReply' },
      { kind: 'fail', message: '[E-235] too many versions', count: 2 },
      { kind: 'failAfterCommit', message: 'commit timed out' },
      { kind: 'publishTimeout', visibleAfterMs: 300 },
    ]) {
      await control.inject({ on: 'load', ...fault } as never);
      await mirror.source.query('UPDATE orders SET n = n + 1');
      await mirror.expectEqual('orders');
    }
    await control.setBackendUp(false);
    await mirror.source.query('UPDATE orders SET n = n + 1');
    await mirror.job.waitUntil(async () =>
      expect((await mirror.job.readState()).state).toBe('retrying'),
    );
    await control.setBackendUp(true);
    await mirror.expectEqual('orders');
    await mirror.job.stop();
    const { state, totals } = await mirror.job.readState();
    expect([state, totals.loadStatistic.scannedRows]).toEqual(['running', 12]);
  });

  it('creates its tables once an unavailable backend has recovered', async () => {
    const mirror = await createMirror(ORDERS);
    const { job } = mirror;
    const { control } = doris();
    await control.setBackendUp(false);
    job.start();
    await job
      .waitUntil(() => expect(job.output).toContain('TooFewBackends'))
      .finally(() => control.setBackendUp(true));
    await mirror.expectEqual('orders');
  });

  it("does not let a killed worker's load overwrite its successor's", async () => {
    const mirror = await createMirror(ORDERS);
    const { job, source } = mirror;
    const { control } = doris();
    await job.startAndWait();
    await mirror.expectEqual('orders');
    await control.inject({ kind: 'holdBeforeCommit', on: 'load' });
    await source.query('UPDATE orders SET n = 1');
    await job.waitUntil(async () => expect(await control.listHeldLabels()).toHaveLength(1));
    await job.kill();
    await source.query('UPDATE orders SET n = 2');
    job.start();
    await mirror.expectEqual('orders');
    const [label] = await control.listHeldLabels();
    await control.release();
    const transactions = await control.listTransactions();
    expect(transactions.find((record) => record.label === label).state).toBe('ABORTED');
    await mirror.expectEqual('orders');
  });

  it('snapshots a table only once every commit before its stream start position is visible', async () => {
    const mirror = await createMirror(ORDERS);
    const { job, source } = mirror;
    await job.startAndWait();
    await mirror.expectEqual('orders');
    await job.stop();
    const admin = createPostgresClient(source.server);
    const setSynchronousStandbys = async (names: string) => {
      await admin.query(`ALTER SYSTEM SET synchronous_standby_names = '${names}'`);
      await admin.query('SELECT pg_reload_conf()');
    };
    await setSynchronousStandbys('absent');
    await admin.query('CHECKPOINT');
    const commit = source.query('INSERT INTO orders VALUES (3, 0)');
    const findSessions = (condition: string) =>
      admin.query(`SELECT pid FROM pg_stat_activity WHERE ${condition}`);
    try {
      await waitUntil(async () =>
        expect(await findSessions("wait_event = 'SyncRep'")).toHaveLength(1),
      );
      mirror.sourceSpec.tables = { orders: { targetTable: 'moved' } };
      await job.startAndWait();
      const snapshotQueryFilter = "query LIKE 'SELECT pg_current_snapshot%'";
      await job.waitUntil(async () =>
        expect(await findSessions(snapshotQueryFilter)).not.toEqual([]),
      );
      await job.kill();
      await job.startAndWait();
      await job.waitUntil(async () =>
        expect(await findSessions(snapshotQueryFilter)).not.toEqual([]),
      );
      expect(await mirror.readTargetRows('moved')).toEqual([]);
    } finally {
      await setSynchronousStandbys('').finally(admin.close);
      await commit;
    }
    await mirror.expectRows('moved', 'TABLE orders');
  });

  it('resumes after the source restarts', async () => {
    const mirror = await createMirror(ORDERS);
    await mirror.job.startAndWait();
    await mirror.expectEqual('orders');
    await mirror.source.server.restart({ crash: true });
    await mirror.source.query('UPDATE orders SET n = 1');
    await mirror.expectEqual('orders');
  });
});

describe.each(['postgres', 'mariadb'] as const)('a Duplicate Key table loaded from %s', (kind) => {
  const createMirror = useMirrors(kind, doris);
  const createAppendOnlyJob = async (sql: string, columns = 'id, n') =>
    configureCdcStream(
      await createMirror(sql),
      '(id INT, n INT) DUPLICATE KEY(id)',
      `SELECT ${columns} FROM cdc_stream()`,
    );

  it('receives a consistent snapshot and each later change once, despite kills and lost responses', async () => {
    const mirror = await createAppendOnlyJob(ORDERS);
    const { job, source } = mirror;
    const { control } = doris();
    const writes = repeatUntilStopped(() => source.query('UPDATE orders SET n = n + 1'));
    try {
      job.start();
      // The first two faults apply to the snapshot's INSERT, or to the first change's.
      for (const kind of ['holdBeforeCommit', 'holdAfterCommit']) {
        await killAtFault(mirror, { kind, on: 'insert' });
        await killAtFault(mirror, { kind, on: 'load' });
      }
      await control.inject({ kind: 'dropReply', on: 'insert' });
      await job.waitUntil(async () => expect(await control.countRemainingFaults()).toBe(0));
    } finally {
      await writes.stop();
    }
    const [{ first }] = await mirror.readTargetRows('t', 'min(n) AS first');
    const [{ n: last }] = await source.query('SELECT n FROM orders');
    await mirror.expectRows(
      't',
      `SELECT id, series.n - 1 AS n FROM orders, ${source.generateSeries(
        Number(last) + 1,
      )} WHERE series.n > ${first}`,
    );
  });

  it('resumes after a kill that directly follows a compatible schema change', async () => {
    const mirror = await createAppendOnlyJob(ORDERS);
    await mirror.job.startAndWait();
    await mirror.expectRows('t', 'SELECT id, n FROM orders');
    const killed = killAtFault(mirror, { kind: 'holdBeforeCommit', on: 'insert', skip: 1 });
    await mirror.source.query(
      'INSERT INTO orders VALUES (3, 0); ALTER TABLE orders ADD more int; INSERT INTO orders VALUES (4, 0, 0)',
    );
    await killed;
    await mirror.expectRows('t', 'SELECT id, n FROM orders');
  });

  it('receives a transaction larger than a batch once, although the worker is killed during it', async () => {
    const mirror = await createAppendOnlyJob(
      'CREATE TABLE orders (id int PRIMARY KEY, body text)',
      'id, length(body)',
    );
    mirror.sourceSpec.offset = 'latest';
    await mirror.job.startAndWait();
    const killed = killAtFault(mirror, { kind: 'holdAfterCommit', on: 'insert' });
    await mirror.source.query(
      `INSERT INTO orders SELECT n, repeat('x', 60000) FROM ${mirror.source.generateSeries(450)}`,
    );
    await killed;
    await mirror.expectRows('t', 'SELECT id, length(body) AS n FROM orders');
    const insertedRowCounts = (await mirror.job.readState()).tasks.map(
      (task) => task.loadStatistic.scannedRows,
    );
    expect(insertedRowCounts[0]).toBeLessThan(450);
  });
});
