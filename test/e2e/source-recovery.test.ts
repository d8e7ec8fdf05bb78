import { randomUUID } from 'crypto';
import { describe, expect, it } from 'vitest';
import { createTargetTable } from '../support/cdc-stream';
import { backUpDataDirectory } from '../support/data-backup';
import { restoreState, expectStall } from '../support/lost-status';
import { Mirror, useDoris, useMirrors } from '../support/mirror';
import { createPostgresClient } from '../support/sql-client';

const doris = useDoris();
const TABLE = 'CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)';

/** Inserts a row, and stops the job once its checkpoint is past that row. */
async function replicateRow(mirror: Mirror, id: number) {
  await mirror.source.query(`INSERT INTO t VALUES (${id})`);
  await mirror.expectEqual('t');
  await mirror.job.stop();
}

async function resyncJob(mirror: Mirror) {
  mirror.job.annotations.resync = '1';
  await mirror.job.startAndWait();
  await mirror.expectEqual('t');
}

describe('PostgreSQL', () => {
  const createMirror = useMirrors('postgres', doris);

  const listObjects = async ({ source }: Mirror) => {
    const rows = await source.query(`
      SELECT slot_name AS name FROM pg_replication_slots WHERE database = current_database()
      UNION ALL SELECT pubname FROM pg_publication ORDER BY 1`);
    return rows.map(({ name }) => name);
  };
  const getObjectNames = (uid: string) =>
    ['doris_cdc_', 'doris_pub_'].map((prefix) => prefix + uid.replaceAll('-', '_'));

  it("reports a predecessor's slot, and drops it after taking over its tables", async () => {
    const mirror = await createMirror(`${TABLE}; CREATE TABLE users (id int PRIMARY KEY)`);
    await createTargetTable(mirror, 'users', '(id INT) UNIQUE KEY(id)');
    const { job } = mirror;
    await job.startAndWait();
    await replicateRow(mirror, 2);
    const backup = await job.readState();
    const [slot, publication] = getObjectNames(backup.uid);

    const uid = randomUUID();
    await expectStall(restoreState(job, { ...backup, uid }), 'TableClaimed');
    expect((await job.readState()).observation.predecessorJobs).toEqual([
      {
        uid: backup.uid,
        objects: [`replication slot ${slot}`, `publication ${publication}`],
        retainedLogBytes: expect.any(Number),
      },
    ]);
    await resyncJob(mirror);
    await job.waitUntil(async () => {
      expect(await listObjects(mirror)).toEqual(getObjectNames(uid));
      expect((await job.readState()).observation.predecessorJobs).toBeUndefined();
    });
  });

  it('unpublishes a table whose writes fail, also if that change stalls the job', async () => {
    const mirror = await createMirror(TABLE, { schemaChangeBehavior: 'stop' });
    await mirror.job.startAndWait();
    await mirror.expectEqual('t');
    await mirror.source.query('ALTER TABLE t DROP CONSTRAINT t_pkey');
    expect(await mirror.job.waitForStall()).toMatchObject({ reason: 'SchemaChanged' });
    expect(await mirror.source.query('DELETE FROM t RETURNING id')).toEqual([{ id: '1' }]);
  });

  it("keeps reporting PositionLost after a restore of the server's files, until a resync", async () => {
    const mirror = await createMirror(TABLE);
    const { job, source } = mirror;
    const switchWal = async () => {
      const administrator = createPostgresClient(source.server);
      await administrator.query("SELECT pg_logical_emit_message(false, '', ''), pg_switch_wal()");
      await administrator.close();
    };
    await job.startAndWait();
    await job.stop();
    const restoreFiles = await backUpDataDirectory(source.server);
    await switchWal();
    await job.startAndWait();
    await replicateRow(mirror, 2);

    await restoreFiles();
    const message = await expectStall(job, 'PositionLost');
    await source.query('INSERT INTO t VALUES (3)');
    await switchWal();
    await switchWal();
    expect(await expectStall(job, 'PositionLost')).toBe(message);
    await resyncJob(mirror);
    await replicateRow(mirror, 4);
    await job.startAndWait();
  });
});

describe('MariaDB', () => {
  const createMirror = useMirrors('mariadb', doris);

  it('stalls if a restored server has written past the position while the job was down', async () => {
    const mirror = await createMirror(TABLE);
    const { job, source } = mirror;
    const restoreFiles = await backUpDataDirectory(source.server);
    await job.startAndWait();
    await replicateRow(mirror, 2);

    await restoreFiles();
    await source.query('INSERT INTO t VALUES (3); INSERT INTO t VALUES (4); FLUSH TABLES t');
    await expectStall(job, 'PositionLost');
    // The message is stored, because a purge would delete the binlog file that shows the mismatch.
    expect((await job.readState()).checkpoint).toHaveProperty('progress.position.lostMessage');
    await resyncJob(mirror);
  });
});
