// Around a rotation, MariaDB's Binlog_snapshot_position is not the end of the last commit.
import { performance } from 'perf_hooks';
import { afterAll, afterEach, beforeAll, beforeEach, expect, test, vi } from 'vitest';
import { sleep } from '../../src/common/async';
import { waitUntil } from '../support/wait-until';
import { readTable } from '../support/source-harness';
import { TestJob, TestServer } from './source-fixture';

const LARGE_WRITE = "INSERT INTO padding VALUES (REPEAT('x', 9000))";

let server: TestServer;
let job: TestJob;
let admin;

beforeAll(async () => {
  server = await TestServer.start('mariadb', {
    // A rotation's checkpoint event waits for an InnoDB log flush. These make flushes rare.
    innodb_flush_log_at_trx_commit: '0',
    innodb_flush_log_at_timeout: '2700',
    rpl_semi_sync_master_timeout: '600000',
  });
});
beforeEach(async () => {
  job = await server.createJob(
    'CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE padding (v text)',
  );
  admin = await server.openSession(job.database);
  await setWaitPoint('AFTER_SYNC');
});
afterEach(() => {
  vi.restoreAllMocks();
  return server.closeConnections();
});
afterAll(() => server?.stop());

const getStatus = async (name: string) =>
  Number((await admin.run(`SHOW STATUS LIKE '${name}'`))[0].Value);
const getSnapshotPosition = () => getStatus('Binlog_snapshot_position');
const getBinlogEnd = async () => (await admin.run('SHOW MASTER STATUS'))[0];
const setWaitPoint = (point: string) =>
  admin.run(`SET GLOBAL rpl_semi_sync_master_wait_point = ${point}`);
/** Prevents the grace period from expiring, so the job continues only on confirmed visibility. */
const freezeClock = () => vi.spyOn(performance, 'now').mockReturnValue(0);
const readRowsAtBinlogEnd = () =>
  job.source.changeLog
    .getCurrentPosition()
    .then(() => readTable(job.source, job.sink.tables.get('t')));

/**
 * Rotates the binlog and blocks an INSERT between its binlog write and its commit. Returns a
 * function that releases it. Retries if `arrange` fails, as after a background InnoDB flush.
 */
const blockCommit = (rotation: string, arrange = async () => undefined) =>
  waitUntil(async () => {
    await admin.run(`DELETE FROM t; ${rotation}; SET GLOBAL rpl_semi_sync_master_enabled = ON`);
    const committing = job.run('INSERT INTO t VALUES (1)');
    const releaseCommit = async () => {
      await admin.run('SET GLOBAL rpl_semi_sync_master_enabled = OFF');
      await committing;
    };
    try {
      await waitUntil(
        async () => expect(await getStatus('Rpl_semi_sync_master_wait_sessions')).toBe(1),
        10_000,
      );
      await arrange();
      return releaseCommit;
    } catch (error) {
      await releaseCommit();
      throw error;
    }
  });

const blockCommitBeforeCheckpoint = () =>
  blockCommit(`${LARGE_WRITE}; FLUSH BINARY LOGS`, async () => {
    await admin.run(`SET GLOBAL innodb_flush_log_at_trx_commit = 1; FLUSH LOCAL ENGINE LOGS;
      SET GLOBAL innodb_flush_log_at_trx_commit = 0`);
    const { File } = await getBinlogEnd();
    await waitUntil(async () => {
      const events = await admin.run(`SHOW BINLOG EVENTS IN '${File}'`);
      expect(events.map(({ Info }) => Info)).toContain(File);
    }, 10_000);
    expect(await getSnapshotPosition()).toBe((await getBinlogEnd()).Position);
    const last = (await admin.run(`SHOW BINLOG EVENTS IN '${File}'`)).pop();
    expect(last.Event_type).toBe('Binlog_checkpoint');
  });

const blockCommitAfterDdl = () =>
  blockCommit(
    `${LARGE_WRITE}; SET GLOBAL max_binlog_size = 4096;
    CREATE OR REPLACE VIEW fills_the_file AS SELECT 1; SET GLOBAL max_binlog_size = DEFAULT`,
    async () =>
      expect(await getSnapshotPosition()).toBeGreaterThan((await getBinlogEnd()).Position),
  );

async function expectWait(releaseCommit: () => Promise<void>, milliseconds: number) {
  const rows = readRowsAtBinlogEnd();
  await sleep(milliseconds);
  await releaseCommit();
  vi.restoreAllMocks();
  expect(await rows).toHaveLength(1);
}

test('waits beyond its grace period for a commit that waits for a replica', async () => {
  await expectWait(await blockCommitBeforeCheckpoint(), 1500);
});

for (const [title, startBlockedCommit] of [
  ['precedes a checkpoint event', blockCommitBeforeCheckpoint],
  ["the previous file's offset appears to include", blockCommitAfterDdl],
] as const) {
  test(`waits for a commit that ${title}`, async () => {
    const releaseCommit = await startBlockedCommit();
    // The commit is now indistinguishable from one on a slow thread.
    await setWaitPoint('AFTER_COMMIT');
    freezeClock();
    await expectWait(releaseCommit, 300);
  });
}

test('continues when a commit before a checkpoint event leaves the position behind', async () => {
  const releaseCommit = await blockCommitBeforeCheckpoint();
  await releaseCommit();
  expect(await getSnapshotPosition()).toBeLessThan((await getBinlogEnd()).Position);
  expect(await readRowsAtBinlogEnd()).toHaveLength(1);
});

test('needs no grace period for a completed commit that waits for a replica', async () => {
  await setWaitPoint('AFTER_COMMIT');
  const releaseCommit = await blockCommit('DO 0');
  freezeClock();
  expect(await readRowsAtBinlogEnd().finally(releaseCommit)).toHaveLength(1);
});

test('continues when the server cannot list the events of its binlog file', async () => {
  await job.run(`ALTER TABLE padding MODIFY v longtext; INSERT INTO t VALUES (1);
    INSERT INTO padding VALUES (REPEAT('x', 100000))`);
  await admin.run(`FLUSH BINARY LOGS; DELETE FROM padding; SET GLOBAL max_allowed_packet = 16384`);
  try {
    const { run } = await server.openSession();
    const listing = run(`SHOW BINLOG EVENTS IN '${(await getBinlogEnd()).File}'`);
    await expect(listing).rejects.toThrow('Wrong offset');
    job.source = await server.open(job.database);
    expect(await readRowsAtBinlogEnd()).toHaveLength(1);
  } finally {
    await admin.run('SET GLOBAL max_allowed_packet = DEFAULT');
  }
});
