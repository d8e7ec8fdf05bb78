import { describe, expect, test, vi } from 'vitest';
import { runJobCommand } from '../../src/cli/run';
import { snapshotAndStop, defineTable, defineTables, waitForDrift } from '../support/drift';
import { waitUntil } from '../support/wait-until';
import { Mirror, useDoris, useMirrors } from '../support/mirror';

// Applies to the worker that runs in this process. Real pauses grow with the machine's load.
vi.mock('../../src/worker/replication/drift/pacing', async () => ({
  ...(await vi.importActual<object>('../../src/worker/replication/drift/pacing')),
  getPauseMs: () => 0,
}));

const doris = useDoris();

/** Runs the job in this process, and so without pauses, until `status.drift` matches `expected`. */
async function runWithoutPauses({ job }: Mirror, expected: object) {
  job.writeManifest();
  const stop = new AbortController();
  const options = { state: job.stateFile, metricsAddress: '127.0.0.1' };
  const exitCode = runJobCommand(job.manifestFile, options, stop.signal);
  await waitUntil(async () => {
    expect((await job.readState()).observation.drift).toMatchObject(expected);
  }).finally(() => stop.abort());
  expect(await exitCode).toBe(0);
}

describe('PostgreSQL', () => {
  const createMirror = useMirrors('postgres', doris);

  test('report mode changes no rows, and repair mode resumes from its status', async () => {
    const mirror = await createMirror(defineTables(['orders']));
    const { job, target } = mirror;
    await snapshotAndStop(mirror, 'orders');
    await target.query(`DELETE FROM ${mirror.qualifyTargetTable('orders')} WHERE id = 7`);
    job.spec.properties.driftDetection = 'report';
    await job.startAndWait();
    await waitForDrift(mirror, {
      state: 'Different',
      tables: ['orders'],
      message: expect.stringMatching(
        /differ: 1, such as orders \(id=7\): missing.*verify --repair/,
      ),
    });
    await job.stop();
    expect(await mirror.readTargetRows('orders')).toHaveLength(19);

    delete job.spec.properties.driftDetection;
    await job.startAndWait();
    await waitForDrift(mirror, { state: 'NoneFound', detectionCount: 1, repairedRows: 1 });
    await mirror.expectEqual('orders');
  });

  test("the rotation resumes at its cursor, after checking a large table's first and last keys", async () => {
    const mirror = await createMirror(defineTable('large', 15_000));
    const { job, target } = mirror;
    await snapshotAndStop(mirror, 'large');
    const table = mirror.qualifyTargetTable('large');
    await target.query(`INSERT INTO ${table} VALUES (13000, 0, ''), (14000, 0, '')`);
    const cursor = { table: 'large', snapshotSequence: 0, source: ['13500'], target: ['13500'] };
    const counts = { tableCount: 0, detectionCount: 0, comparedRows: 0, repairedRows: 0 };
    const drift = { state: 'NoneFound', tables: [], ...counts, cursor: JSON.stringify(cursor) };
    job.editState({ observation: { drift } });
    await runWithoutPauses(mirror, {
      state: 'NoneFound',
      repairedRows: 2,
      lastDetection: { message: expect.stringContaining('(id=14000): differs in column amount') },
    });

    job.editState({ observation: { drift } });
    await target.query(`DELETE FROM ${table} WHERE id IN (14000, 15000)`);
    await runWithoutPauses(mirror, {
      state: 'NoneFound',
      repairedRows: 2,
      lastDetection: { message: expect.stringContaining('(id=15000): missing in Doris') },
    });
    await mirror.expectEqual('large');
  });

  test('a large table that was truncated is repaired by a snapshot', async () => {
    const mirror = await createMirror(defineTable('large', 30_000));
    await snapshotAndStop(mirror, 'large');
    await mirror.target.query(`TRUNCATE TABLE ${mirror.qualifyTargetTable('large')}`);
    await mirror.job.startAndWait();
    const drift = await waitForDrift(mirror, { state: 'NoneFound', detectionCount: 1 });
    expect(drift.repairedRows).toBeLessThan(30_000);
    await mirror.expectEqual('large');
  });

  test('with offset latest, repairs the replicated rows and does not backfill existing rows', async () => {
    const mirror = await createMirror(defineTables(['orders']), { offset: 'latest' });
    const { job, source, target } = mirror;
    const copiedRowsSql = 'SELECT * FROM orders WHERE id <= 3';
    mirror.expectsDrift = true;
    await job.startAndWait();
    await source.query('UPDATE orders SET amount = 0 WHERE id <= 3');
    await mirror.expectRows('orders', copiedRowsSql);
    await job.stop();
    await target.query(
      `INSERT INTO ${mirror.qualifyTargetTable('orders')} VALUES (2, 9, ''), (99, 9, '')`,
    );
    await job.startAndWait();
    await waitForDrift(mirror, { state: 'NoneFound', detectionCount: 1, repairedRows: 2 });
    await mirror.expectRows('orders', copiedRowsSql);
  });

  test('with offset latest, a table with a few wide replicated rows counts as large', async () => {
    const definition = 'CREATE TABLE wide (id int PRIMARY KEY, body text)';
    const mirror = await createMirror(definition, { offset: 'latest' });
    const { job, source } = mirror;
    await job.startAndWait();
    await source.query(
      `INSERT INTO wide SELECT n, repeat('x', 500000) FROM ${source.generateSeries(10)}`,
    );
    // Only large tables are in the rotation, and only a source with one is limited to 1% of the time.
    await mirror.expectRows('wide', 'SELECT id FROM wide', 'id');
    await job.stop();
    await runWithoutPauses(mirror, { state: 'NoneFound', cursor: expect.stringContaining('wide') });
  });

  test('deletes extra rows from a user-managed table only if the job may have written them', async () => {
    const mirror = await createMirror(defineTables(['empty', 'prefilled']));
    const { job, source, target } = mirror;
    await target.query(`CREATE DATABASE ${source.name}`);
    for (const table of ['empty', 'prefilled']) {
      await target.query(`CREATE TABLE ${mirror.qualifyTargetTable(table)}
        (id INT, amount INT, note STRING) UNIQUE KEY(id)
        DISTRIBUTED BY HASH(id) BUCKETS 1 PROPERTIES ('replication_num' = '1')`);
    }
    await target.query(
      `INSERT INTO ${mirror.qualifyTargetTable('prefilled')} VALUES (-1, 0, 'archived')`,
    );
    await snapshotAndStop(mirror, 'empty');
    await target.query(`INSERT INTO ${mirror.qualifyTargetTable('empty')} VALUES (-1, 0, '')`);
    await target.query(`DELETE FROM ${mirror.qualifyTargetTable('prefilled')} WHERE id = 5`);
    await job.startAndWait();
    await waitForDrift(mirror, {
      state: 'Different',
      tables: ['prefilled'],
      repairedRows: 2,
      message: expect.stringContaining('the job may not have written them'),
    });
    await mirror.expectEqual('empty');
    const withArchivedRowSql = "SELECT * FROM prefilled UNION ALL SELECT -1, 0, 'archived'";
    await mirror.expectRows('prefilled', withArchivedRowSql);
  });

  test("another job's rows are not drift until the user releases the table", async () => {
    const mirror = await createMirror(defineTables(['orders']));
    const other = await createMirror(`CREATE TABLE orders (id int PRIMARY KEY);
      INSERT INTO orders VALUES (99)`);
    const { job, source, target } = mirror;
    const mergedRowsSql = "SELECT * FROM orders UNION ALL SELECT 99, 0, 'other'";
    mirror.expectsDrift = true;
    await job.startAndWait();
    await mirror.expectEqual('orders');
    other.job.name = 'other';
    other.job.spec.target.database = source.name;
    other.sourceSpec.table = 'orders';
    other.job.spec.sql = "INSERT INTO orders SELECT id, 0, 'other' FROM cdc_stream()";
    await other.job.startAndWait();
    const { message } = await waitForDrift(mirror, { state: 'Unavailable' });
    await waitForDrift(mirror, { detectionCount: 0, tables: [] });
    expect(message).toContain('job default/other also writes to');
    await mirror.expectRows('orders', mergedRowsSql);

    await other.job.stop();
    for (const statement of message.split('with: ')[1].split('; ')) await target.query(statement);
    await waitForDrift(mirror, { state: 'NoneFound', repairedRows: 1 });
    await mirror.expectEqual('orders');
  });

  test('without SELECT_PRIV it names the grant, and still stalls at a renamed column', async () => {
    const mirror = await createMirror(defineTables(['orders']));
    const { job, source, target } = mirror;
    await target.query(`CREATE USER ${source.user} IDENTIFIED BY 'loader-secret'`);
    await target.query(`GRANT LOAD_PRIV, CREATE_PRIV ON ${source.name}.* TO ${source.user}`);
    job.spec.target.user = source.user;
    job.spec.properties.driftDetection = 'report';
    job.logins.doris = 'loader-secret';
    await job.startAndWait();
    await waitForDrift(mirror, {
      state: 'Unavailable',
      message: expect.stringContaining(`GRANT SELECT_PRIV ON \`${source.name}\`.*`),
    });
    await mirror.expectEqual('orders');
    await target.query(
      `ALTER TABLE ${mirror.qualifyTargetTable('orders')} RENAME COLUMN amount total`,
    );
    expect(await job.waitForStall()).toMatchObject({
      reason: 'TargetTableMismatch',
      message: expect.stringContaining('`amount` is missing'),
    });
    await target.query(`DROP USER ${source.user}`);
  });
});
