import { describe, expect, it } from 'vitest';
import { runProgram } from '../stack';
import { Mirror, useDoris, useMirrors } from '../support/mirror';
import { repeatUntilStopped, createSeededRandom } from '../support/workload';

const doris = useDoris();

/** Kills the worker once during the snapshot, and twice while it streams. */
async function killInBothPhases({ job }: Mirror): Promise<void> {
  const readProgress = async () =>
    (await job.readState()).checkpoint.progress as never as { snapshot };
  const countBatches = async () => (await job.readState()).totals.succeedTaskCount;
  job.start();
  await job.waitUntil(async () => expect((await readProgress()).snapshot.lastKey).toBeDefined());
  await job.kill();
  expect((await job.readState()).observation.snapshot).toBeDefined();

  await job.startAndWait();
  await job.waitUntil(async () =>
    expect((await job.readState()).observation.snapshot).toBeUndefined(),
  );
  for (let killCount = 0; killCount < 2; killCount++) {
    const previousCount = await countBatches();
    await job.waitUntil(async () =>
      expect(await countBatches()).toBeGreaterThan(previousCount + 3),
    );
    await job.kill();
    await job.startAndWait();
  }
}

describe('PostgreSQL under pgbench', () => {
  const createMirror = useMirrors('postgres', doris);

  it('converges although the worker is killed during the snapshot and while streaming', async () => {
    const mirror = await createMirror('', { snapshotSplitSize: 100, snapshotParallelism: 2 });
    const { server, user, password, name } = mirror.source;
    const runPgbench = (...args: string[]) =>
      runProgram(
        'pgbench',
        ['-h', '127.0.0.1', '-p', `${server.port}`, '-U', user, ...args, name],
        {
          env: { ...process.env, PGPASSWORD: password },
        },
      );
    await runPgbench('-i', '-q', '-s', '1');
    await mirror.source.query('ALTER TABLE pgbench_history ADD id bigserial PRIMARY KEY');

    const writes = repeatUntilStopped(() => runPgbench('-n', '-c', '2', '-R', '200', '-T', '1'));
    await killInBothPhases(mirror).finally(writes.stop);
    const tables = ['accounts', 'branches', 'tellers', 'history'];
    await mirror.expectEqual(...tables.map((table) => `pgbench_${table}`));
    expect((await mirror.readTargetRows('pgbench_history')).length).toBeGreaterThan(100);
  });
});

describe.each(['mariadb', 'mysql'] as const)('%s under concurrent writes', (kind) => {
  const createMirror = useMirrors(kind, doris);

  it('converges although the worker is killed during the snapshot and while streaming', async () => {
    const mirror = await createMirror(
      ({ generateSeries }) => `
        CREATE TABLE accounts (id bigint unsigned PRIMARY KEY, balance decimal(12, 2));
        CREATE TABLE tags (owner int, tag varchar(20), n int, PRIMARY KEY (tag, owner));
        CREATE TABLE history (id int AUTO_INCREMENT PRIMARY KEY, at datetime(6));
        INSERT INTO accounts SELECT n * 3, n FROM ${generateSeries(20_000)};
        INSERT INTO tags SELECT n % 7, concat(IF(n % 2, 'T', 't'), n), 0 FROM ${generateSeries(
          5000,
        )}`,
      { snapshotSplitSize: 30, snapshotParallelism: 2 },
    );
    const randomInt = createSeededRandom(3);
    const writes = repeatUntilStopped(() =>
      mirror.source.query(`
        BEGIN;
        UPDATE accounts SET balance = balance + 0.01 WHERE id >= ${randomInt(
          60_000,
        )} ORDER BY id LIMIT 5;
        UPDATE IGNORE accounts SET id = ${randomInt(60_000)} WHERE id = ${randomInt(20_000) * 3};
        DELETE FROM tags WHERE tag = 't${randomInt(5000)}';
        REPLACE INTO tags VALUES (${randomInt(7)}, 't${randomInt(5000)}', ${randomInt(100)});
        INSERT INTO history (at) VALUES (now(6));
        ${randomInt(10) === 0 ? 'ROLLBACK' : 'COMMIT'}`),
    );
    await killInBothPhases(mirror).finally(writes.stop);
    await mirror.expectEqual('accounts', 'tags', 'history');
  });
});

describe('with skipSnapshotBackfill false', () => {
  const createMirror = useMirrors('postgres', doris);

  it('never exposes an older version of a row after a newer one', async () => {
    // The generated column makes every change a read by key, which is ahead of the WAL position.
    const mirror = await createMirror(
      ({ generateSeries }) => `
        CREATE TABLE counters (id int PRIMARY KEY, n int);
        CREATE TABLE doubled (id int PRIMARY KEY, n int, d int GENERATED ALWAYS AS (n * 2) STORED);
        INSERT INTO counters SELECT n, 0 FROM ${generateSeries(20_000)};
        INSERT INTO doubled (id, n) VALUES (1, 0)`,
      { skipSnapshotBackfill: false, snapshotSplitSize: 20 },
    );
    const writes = repeatUntilStopped(() =>
      mirror.source.query(
        'UPDATE counters SET n = n + 1 WHERE id % 1000 = 0; UPDATE doubled SET n = n + 1',
      ),
    );
    const latestValues = new Map();
    const reads = repeatUntilStopped(async () => {
      const sql = `SELECT id, n FROM ${mirror.qualifyTargetTable('counters')} WHERE id % 1000 = 0`;
      for (const { id, n } of await mirror.target.query(sql).catch(() => [])) {
        expect(Number(n)).toBeGreaterThanOrEqual(latestValues.get(id) ?? 0);
        latestValues.set(id, Number(n));
      }
    });
    await killInBothPhases(mirror).finally(writes.stop).finally(reads.stop);
    expect(latestValues.size).toBe(20);
    await mirror.expectEqual('counters', 'doubled');
  });
});
