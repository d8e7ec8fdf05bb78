import { afterAll, afterEach, beforeAll, describe, expect, it } from 'vitest';
import { createTargetTable, configureCdcStream } from '../support/cdc-stream';
import {
  cloneJob,
  deleteInsertCount,
  extractOverrideSql,
  extractReleaseSql,
  restoreState,
  expectStall,
  omitStatus,
} from '../support/lost-status';
import { Mirror, useDoris } from '../support/mirror';
import { createSourceDatabase, startSource } from '../support/source-database';

const doris = useDoris();
const standIn = useDoris({ version: '4.x' });
const servers = {};
const disposables: { dispose(): Promise<void> }[] = [];

beforeAll(async () => {
  const kinds = ['mariadb', 'postgres'];
  await Promise.all(kinds.map(async (kind) => (servers[kind] = await startSource[kind]())));
});
afterEach(() => Promise.all(disposables.splice(0).map((disposable) => disposable.dispose())));
afterAll(() => Promise.all(Object.keys(servers).map((kind) => servers[kind].stop())));

const UNIQUE_KEY_SCHEMA = '(id INT, note STRING) UNIQUE KEY(id)';
const createUserManagedTable = (mirror) => createTargetTable(mirror, 't', UNIQUE_KEY_SCHEMA);
const configureDirectStream = (mirror) =>
  configureCdcStream(mirror, UNIQUE_KEY_SCHEMA, 'SELECT * FROM cdc_stream()');

async function useLoadOnlyUser(mirror) {
  const { name } = mirror.source;
  await mirror.target.query(`CREATE USER 'l_${name}' IDENTIFIED BY 'loader-secret'`);
  await mirror.target.query(`GRANT LOAD_PRIV ON ${name}.* TO 'l_${name}'`);
  mirror.job.spec.target.user = `l_${name}`;
  mirror.job.logins.doris = 'loader-secret';
}

/** Each function configures a job that replicates `orders` to `t`. */
const SETUP_BY_JOB_KIND = {
  'a mirror with a job-managed table': async () => undefined,
  'a mirror with a user-managed table': createUserManagedTable,
  'a mirror with only LOAD_PRIV': (mirror) =>
    createUserManagedTable(mirror).then(() => useLoadOnlyUser(mirror)),
  'a direct cdc_stream()': configureDirectStream,
  'a staged cdc_stream()': (mirror) =>
    configureCdcStream(mirror, UNIQUE_KEY_SCHEMA, 'SELECT id, lower(note) FROM cdc_stream()'),
  'an append-only job': (mirror) =>
    configureCdcStream(
      mirror,
      '(id INT, note STRING) DUPLICATE KEY(id)',
      'SELECT * FROM cdc_stream()',
    ),
};

async function createJob(
  kind: keyof typeof SETUP_BY_JOB_KIND,
  fields = {},
  server = 'mariadb',
  target = doris(),
) {
  const source = await createSourceDatabase(server as 'mariadb', servers[server]);
  const mirror = new Mirror(source, target, fields);
  disposables.push(mirror);
  await source.query(`CREATE TABLE orders (id int PRIMARY KEY, note varchar(9));
    INSERT INTO orders VALUES (1, 'a')`);
  await SETUP_BY_JOB_KIND[kind](mirror);
  if (!mirror.job.spec.sql) mirror.sourceSpec.tables = { orders: { targetTable: 't' } };
  const firstId = mirror.sourceSpec.offset === 'latest' ? 2 : 1;
  const expectRowsEqual = () =>
    mirror.expectRows('t', `SELECT * FROM orders WHERE id >= ${firstId}`);
  const insertRow = (id: number) => source.query(`INSERT INTO orders VALUES (${id}, 'a')`);
  return {
    mirror,
    job: mirror.job,
    source,
    insertRow,
    expectRowsEqual,
    replicateRow: (id: number) => insertRow(id).then(expectRowsEqual),
    /** Runs the job until it has loaded its first row. */
    async startAndLoad() {
      await mirror.job.startAndWait();
      await expectRowsEqual();
    },
    cloneJob(name?: string) {
      const job = cloneJob(mirror.job, name);
      disposables.push(job);
      return job;
    },
  };
}

describe('a job that lost its status', () => {
  describe.each(Object.keys(SETUP_BY_JOB_KIND) as (keyof typeof SETUP_BY_JOB_KIND)[])(
    '%s',
    (kind) => {
      it('with offset initial, duplicates no row after a restore, and resumes from its offset', async () => {
        const { mirror, job, insertRow, replicateRow, expectRowsEqual, startAndLoad } =
          await createJob(kind);
        await startAndLoad();
        const olderState = await job.readState();
        await replicateRow(2);
        await job.stop();
        const latestState = await job.readState();
        await insertRow(3);
        if (kind === 'an append-only job') {
          await expectStall(restoreState(job, olderState), 'CheckpointOutdated');
        } else {
          await restoreState(job, olderState).startAndWait();
          await expectRowsEqual();
          await job.stop();
          await insertRow(4);
        }
        await expectStall(restoreState(job, omitStatus(latestState)), 'CheckpointLost');
        mirror.sourceSpec.offset = latestState.observation.currentOffset;
        await restoreState(job).startAndWait();
        await expectRowsEqual();
      });

      it('with offset latest, stalls without its state file instead of skipping changes', async () => {
        const { job, replicateRow, startAndLoad } = await createJob(kind, { offset: 'latest' });
        await startAndLoad();
        await replicateRow(2);
        await job.stop();
        const message = await expectStall(restoreState(job), 'CheckpointLost');
        expect(message).toMatch(/Resync the job.*currentOffset.*(drop|truncate) the table/);
      });
    },
  );

  it('deletes stale rows from a user-managed table by a resync after the job was deleted', async () => {
    const kind = 'a mirror with a user-managed table';
    const { job, source, insertRow, expectRowsEqual, startAndLoad } = await createJob(
      kind,
      {},
      'postgres',
    );
    await startAndLoad();
    await job.stop();
    expect(await job.start('--cleanup').waitForExit()).toBe(0);
    await insertRow(2);
    await source.query('DELETE FROM orders WHERE id = 1');
    await expectStall(restoreState(job), 'CheckpointLost');
    job.annotations.resync = '1';
    await job.startAndWait();
    await expectRowsEqual();
  });

  it('rejects an offset that a previous append-only job already used', async () => {
    const { mirror, job, replicateRow, insertRow, expectRowsEqual, startAndLoad } = await createJob(
      'an append-only job',
    );
    await startAndLoad();
    const olderState = await job.readState();
    await replicateRow(2);
    await job.stop();
    const message = await expectStall(restoreState(job, olderState), 'CheckpointOutdated');
    await insertRow(3);
    job.spec.properties.offset = /reached the offset (\{.*\})/.exec(message)[1];
    await job.startAndWait();
    await expectRowsEqual();
    await job.stop();

    mirror.sourceSpec.offset = job.spec.properties.offset;
    delete job.spec.properties.offset;
    await expectStall(restoreState(job), 'CheckpointLost');
    mirror.sourceSpec.offset = 'initial';
    await mirror.target.query(`TRUNCATE TABLE ${mirror.qualifyTargetTable('t')}`);
    await startAndLoad();
  });

  for (const server of ['mariadb', 'postgres']) {
    it(`rejects an offset before an append-only job's last INSERT, on ${server}`, async () => {
      const { mirror, job, replicateRow, startAndLoad } = await createJob(
        'an append-only job',
        {},
        server,
      );
      await startAndLoad();
      await replicateRow(2);
      await job.stop();
      const { currentOffset } = (await job.readState()).observation;
      await job.startAndWait();
      await replicateRow(3);
      await job.stop();
      mirror.sourceSpec.offset = currentOffset;
      expect(await expectStall(restoreState(job), 'CheckpointLost')).toContain(
        'may duplicate rows',
      );
    });
  }

  it('starts at an offset that the user forces, and ignores an old resync request', async () => {
    const { mirror, job, replicateRow, startAndLoad } = await createJob('an append-only job');
    job.annotations.resync = '1';
    await startAndLoad();
    await job.stop();
    const { currentOffset } = (await job.readState()).observation;
    await job.startAndWait();
    await replicateRow(2);
    await job.stop();
    mirror.sourceSpec.offset = currentOffset;
    await mirror.target.query(
      extractOverrideSql(await expectStall(restoreState(job), 'CheckpointLost')),
    );
    await job.startAndWait();
    await mirror.expectRows('t', "SELECT * FROM orders UNION ALL SELECT 2, 'a'");
  });

  it('resumes from a new offset, and ignores a resync that an append-only job already handled', async () => {
    const { mirror, job, insertRow, expectRowsEqual, startAndLoad } = await createJob(
      'an append-only job',
    );
    await startAndLoad();
    await job.stop();
    const olderState = await job.readState();
    await mirror.target.query(`TRUNCATE TABLE ${mirror.qualifyTargetTable('t')}`);
    job.annotations.resync = '1';
    await startAndLoad();
    await job.stop();

    job.spec.properties.offset = (await job.readState()).observation.currentOffset;
    await insertRow(2);
    await restoreState(job, olderState).startAndWait();
    await expectRowsEqual();
    await job.stop();

    delete job.spec.properties.offset;
    mirror.sourceSpec.offset = (await job.readState()).observation.currentOffset;
    await insertRow(3);
    await restoreState(job).startAndWait();
    await expectRowsEqual();
  });

  it('is detected for an append-only job that has not inserted since insert counting began', async () => {
    const { mirror, job, source, startAndLoad } = await createJob('an append-only job');
    await startAndLoad();
    await job.stop();
    const olderState = await (await deleteInsertCount(job, mirror.target, source.name)).readState();
    await job.startAndWait();
    await job.stop();
    await expectStall(restoreState(job, olderState), 'CheckpointOutdated');
  });

  it('stalls on PostgreSQL when its slot has advanced past a restored checkpoint', async () => {
    const { job, source, replicateRow, startAndLoad } = await createJob(
      'a staged cdc_stream()',
      {},
      'postgres',
    );
    await startAndLoad();
    const olderState = await job.readState();
    await replicateRow(2);
    const { lsn } = JSON.parse(olderState.observation.currentOffset);
    await replicateRow(3);
    await job.waitUntil(async () => {
      const [{ passed }] = await source.query(`SELECT confirmed_flush_lsn - '0/0' > ${lsn} AS passed
        FROM pg_replication_slots WHERE database = current_database()`);
      expect(passed).toBe('t');
    });
    await job.stop();
    await expectStall(
      restoreState(job, { ...olderState, checkpoint: omitPendingBatch(olderState) }),
      'PositionLost',
    );
  });
});

const omitPendingBatch = ({ checkpoint }) => ({ ...checkpoint, pendingBatches: undefined });

describe('rows that no job wrote', () => {
  const insertExistingRow = (mirror) => {
    mirror.expectsDrift = true;
    return mirror.target.query(`INSERT INTO ${mirror.qualifyTargetTable('t')} VALUES (9, 'mine')`);
  };
  const WITH_EXISTING_ROW = `SELECT * FROM orders UNION SELECT 9, 'mine'`;

  it('are preserved, and do not block a job that can use the ledger', async () => {
    const { mirror, job } = await createJob('a mirror with a user-managed table');
    await insertExistingRow(mirror);
    await job.startAndWait();
    await mirror.expectRows('t', WITH_EXISTING_ROW);
  });

  it('are preserved if the worker is killed while it adds their table', async () => {
    const { mirror, job, source } = await createJob(
      'a mirror with a user-managed table',
      {},
      'mariadb',
      standIn(),
    );
    const { control } = standIn();
    await insertExistingRow(mirror);
    await source.query('CREATE TABLE first (id int PRIMARY KEY)');
    mirror.sourceSpec.excludeTables = ['orders'];
    await job.startAndWait();
    await job.stop();
    delete mirror.sourceSpec.excludeTables;
    await control.inject({ kind: 'holdAfterCommit', table: 'streamingjob_ledger' });
    await job.start().waitUntil(async () => expect(await control.listHeldLabels()).toHaveLength(1));
    await job.kill();
    await control.release();
    await job.startAndWait();
    await mirror.expectRows('t', WITH_EXISTING_ROW);
  });

  it('require the existing-rows annotation if the job has only LOAD_PRIV', async () => {
    const { mirror, job } = await createJob('a direct cdc_stream()');
    await useLoadOnlyUser(mirror);
    expect(await job.runCommand('check', job.manifestFile)).toMatchObject({ code: 0 });
    await insertExistingRow(mirror);
    expect((await job.runCommand('check', job.manifestFile)).output).toContain('existing-rows');
    expect(await expectStall(job, 'CheckpointLost')).toContain('existing-rows');
    job.annotations['existing-rows'] = 'keep';
    await job.startAndWait();
    await mirror.expectRows('t', WITH_EXISTING_ROW);
  });
});

describe('a second job', () => {
  for (const kind of [
    'a mirror with a job-managed table',
    'a mirror with a user-managed table',
    'an append-only job',
  ] as const) {
    it(`stalls on the first job's table until the claim is released: ${kind}`, async () => {
      const { mirror, job, cloneJob, insertRow, expectRowsEqual, startAndLoad } = await createJob(
        kind,
      );
      await startAndLoad();
      const second = cloneJob('second');
      const message = await expectStall(second, 'TableClaimed');
      expect(message).toContain('default/job');
      await job.stop();
      await insertRow(2);
      for (const sql of extractReleaseSql(message).split('; ')) await mirror.target.query(sql);
      second.spec.source.mysql.offset = (await job.readState()).observation.currentOffset;
      await second.startAndWait();
      await second.waitUntil(expectRowsEqual);
      await expectStall(job, 'TableClaimed');
    });
  }

  it('that claims an empty table stalls the first job', async () => {
    const { job, cloneJob } = await createJob('a mirror with a user-managed table', {
      offset: 'latest',
    });
    await job.startAndWait();
    await cloneJob('second').startAndWait();
    expect(await job.waitForStall()).toMatchObject({ reason: 'TableClaimed' });
  });

  it("cannot claim another job's append-only table, even an empty one", async () => {
    const { job, cloneJob } = await createJob('an append-only job', { offset: 'latest' });
    await job.startAndWait();
    await expectStall(cloneJob('second'), 'TableClaimed');
  });

  it('may write to the same table with a different statement', async () => {
    const { mirror, job, cloneJob, startAndLoad } = await createJob('an append-only job');
    await startAndLoad();
    const second = cloneJob('second');
    second.spec.sql = 'INSERT INTO t SELECT id + 100, note FROM cdc_stream()';
    await second.startAndWait();
    await mirror.expectRows('t', 'SELECT * FROM orders UNION SELECT id + 100, note FROM orders');
    await job.stop();
  });

  it('with the same server ID stalls one of the two', async () => {
    const { job, cloneJob, startAndLoad } = await createJob('a mirror with a job-managed table', {
      serverId: 77,
    });
    await startAndLoad();
    const second = cloneJob('second');
    second.spec.source.mysql.tables.orders.targetTable = 'u';
    second.start();
    const evictedJob = await Promise.race(
      [job, second].map((candidate) => candidate.waitForExit().then(() => candidate)),
    );
    expect(await evictedJob.waitForStall()).toMatchObject({ reason: 'ServerIdInUse' });
  });
});

it('a PostgreSQL job can be migrated with its offset and slot, which a second job cannot share', async () => {
  const { job, cloneJob, source, insertRow, expectRowsEqual, startAndLoad } = await createJob(
    'a mirror with a job-managed table',
    {},
    'postgres',
  );
  await startAndLoad();
  await job.stop();
  await insertRow(2);
  await source.query('DELETE FROM orders WHERE id = 1');
  const { currentOffset: offset, sourceObjects } = (await job.readState()).observation;
  const [slotName, publicationName] = sourceObjects.map((text) => text.split(' ').pop());
  const movedJob = cloneJob();
  Object.assign(movedJob.spec.source.postgres, { offset, slotName, publicationName });
  await movedJob.startAndWait();
  await movedJob.waitUntil(expectRowsEqual);

  const second = cloneJob('second');
  const tables = { orders: { targetTable: 'u' } };
  Object.assign(second.spec.source.postgres, { slotName, publicationName, tables });
  await expectStall(second, 'SlotInUse');
});

it('a job that stops or stalls drops its staging table, and check names the required grants', async () => {
  const { mirror, job, source, startAndLoad } = await createJob('a staged cdc_stream()');
  await startAndLoad();
  expect(await mirror.listTargetTables()).toHaveLength(3);
  await job.stop();
  expect(await mirror.listTargetTables()).toEqual(['streamingjob_ledger', 't']);
  await source.query(`ALTER TABLE orders DROP note`);
  await expectStall(job, 'SchemaChanged');
  expect(await mirror.listTargetTables()).toEqual(['streamingjob_ledger', 't']);

  await useLoadOnlyUser(mirror);
  const { code, output } = await job.runCommand('check', job.manifestFile);
  expect(code).not.toBe(0);
  for (const grant of ['CREATE', 'SELECT', 'DROP']) expect(output).toContain(`GRANT ${grant}_PRIV`);
});
