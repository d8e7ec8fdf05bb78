import { afterEach, expect, it } from 'vitest';
import { Mirror, useDoris, useMirrors } from '../support/mirror';

const doris = useDoris({ version: '4.x' });
const createMirror = useMirrors('postgres', doris);
afterEach(() => doris().control.clearFaults());

const SCHEMA_SQL = `CREATE TABLE held (id int PRIMARY KEY, n int);
  CREATE TABLE other (id int PRIMARY KEY, n int);
  INSERT INTO held VALUES (1, 0), (2, 0), (3, 0);
  INSERT INTO other VALUES (1, 0)`;

const holdNextLoad = () => doris().control.inject({ kind: 'holdBeforeCommit', table: 'held' });

const waitForHeldLoad = ({ job }: Mirror) =>
  job.waitUntil(async () => expect(await doris().control.listHeldLabels()).toHaveLength(1));

/** Each update needs its own flush, which could also include the earlier changes of `held`. */
async function replicateOtherUpdates(mirror: Mirror): Promise<void> {
  for (let count = 0; count < 3; count++) {
    await mirror.source.query('UPDATE other SET n = n + 1');
    await mirror.expectEqual('other');
  }
}

it('loads other tables while one load is held, and keeps the checkpoint before it', async () => {
  const mirror = (await createMirror(SCHEMA_SQL)).disableDriftDetection();
  const { job, source } = mirror;
  await job.startAndWait();
  await mirror.expectEqual('held', 'other');

  await holdNextLoad();
  await source.query('UPDATE held SET n = 1');
  const [{ lsn: heldLsn }] = await source.query("SELECT pg_current_wal_lsn() - '0/0' AS lsn");
  await waitForHeldLoad(mirror);
  await source.query('UPDATE held SET n = 2 WHERE id = 1; DELETE FROM held WHERE id = 2');
  await replicateOtherUpdates(mirror);
  expect(await mirror.readTargetRows('held', 'n')).toEqual(Array(3).fill({ n: '0' }));

  await job.kill();
  const { position } = (await job.readState()).checkpoint.progress;
  const [slot] = await source.query(`SELECT confirmed_flush_lsn - '0/0' AS lsn
    FROM pg_replication_slots WHERE database = current_database()`);
  expect(Number(position.lsn)).toBeLessThan(Number(heldLsn));
  expect(Number(slot.lsn)).toBeLessThan(Number(heldLsn));

  // The held load is aborted, so only a replay from the checkpoint delivers its rows.
  await doris().control.applyTimeouts();
  await doris().control.release();
  await job.startAndWait();
  await mirror.expectEqual('held', 'other');
});

it('applies a change after the held snapshot load of its row', async () => {
  const mirror = (await createMirror(SCHEMA_SQL)).disableDriftDetection();
  await holdNextLoad();
  mirror.job.start();
  await waitForHeldLoad(mirror);
  await mirror.source.query('UPDATE held SET n = 1 WHERE id = 1; DELETE FROM held WHERE id = 2');
  await replicateOtherUpdates(mirror);

  await doris().control.release();
  await mirror.expectEqual('held', 'other');
});
