import { describe, expect, it } from 'vitest';
import { createTargetTable } from '../support/cdc-stream';
import { cloneJob, expectStall, restoreState } from '../support/lost-status';
import { Mirror, useDoris, useMirrors } from '../support/mirror';

const standIn = useDoris({ version: '4.x' });
const ORDERS = `CREATE TABLE orders (id int PRIMARY KEY, note varchar(9), old int) COMMENT 'All orders';
  INSERT INTO orders VALUES (1, 'a', 1);`;
const OWNER_COMMENT =
  /Mirrored by StreamingJob default\/job \(uid \S+(, copy \w+)?\)\. Time zone: \S+$/;

async function readComment({ target, source }: Mirror, table = 'orders'): Promise<string> {
  const [row] = await target.query(`SELECT TABLE_COMMENT FROM information_schema.tables
    WHERE TABLE_SCHEMA = '${source.name}' AND TABLE_NAME = '${table}'`);
  return row.TABLE_COMMENT;
}

const setComment = (mirror: Mirror, comment: string) =>
  mirror.target.query(
    `ALTER TABLE ${mirror.qualifyTargetTable('orders')} MODIFY COMMENT "${comment}"`,
  );

async function startJob(mirror: Mirror): Promise<void> {
  await mirror.job.startAndWait();
  await mirror.expectEqual('orders');
}

async function resyncJob({ job }: Mirror): Promise<void> {
  expect((await job.runCommand('resync', 'job', '--state', job.stateFile)).code).toBe(0);
  await job.waitUntil(() => expect(job.output).toContain('Swapped'));
}

/** A job drops a column only from a job-managed table. */
async function expectColumnDropped(mirror: Mirror): Promise<void> {
  await mirror.source.query(`ALTER TABLE orders DROP old; INSERT INTO orders VALUES (9, 'z')`);
  await mirror.expectEqual('orders');
}

/** Makes `job` connect as a user without SELECT_PRIV, who cannot read the ledger. */
async function denyLedger({ target, source }: Mirror, job: Mirror['job']): Promise<void> {
  const user = `t_${source.name}`;
  await target.query(`CREATE USER '${user}' IDENTIFIED BY 'table-secret'`);
  await target.query(
    `GRANT LOAD_PRIV, CREATE_PRIV, ALTER_PRIV, DROP_PRIV ON ${source.name}.* TO '${user}'`,
  );
  job.spec.target.user = user;
  job.logins = { ...job.logins, doris: 'table-secret' };
}

describe('a job-managed table of a MariaDB source', () => {
  const createMirror = useMirrors('mariadb', standIn);

  it('stays job-managed after an edit of its comment, a TRUNCATE and a restart', async () => {
    const mirror = await createMirror(ORDERS);
    const { job, source } = mirror;
    await startJob(mirror);
    await setComment(mirror, '');
    await source.query(`TRUNCATE orders; INSERT INTO orders VALUES (2, 'b', 2)`);
    await mirror.expectEqual('orders');
    await setComment(mirror, "Ann's orders");
    await expectColumnDropped(mirror);
    await job.stop();

    const other = cloneJob(job, 'other');
    await expectStall(other, 'TableClaimed').finally(() => other.dispose());
    await startJob(mirror);
    const comment = await readComment(mirror);
    expect(comment.replace(OWNER_COMMENT, '')).toBe("Ann's orders | ");
  });

  it('keeps its time zone under a recreated job after its comment is cleared', async () => {
    const mirror = await createMirror(`CREATE TABLE orders (id int PRIMARY KEY, at timestamp NULL);
      SET time_zone = '+00:00'; INSERT INTO orders VALUES (1, '2022-07-01 12:00:00')`);
    const { job, sourceSpec } = mirror;
    const jdbcUrl = String(sourceSpec.jdbcUrl);
    sourceSpec.jdbcUrl = `${jdbcUrl.split('?')[0]}?connectionTimeZone=Asia/Tokyo`;
    const expectTokyoTime = () =>
      mirror.expectRows('orders', `SELECT id, '2022-07-01 21:00:00' AS at FROM orders`);
    await job.startAndWait();
    await expectTokyoTime();
    await job.stop();
    await setComment(mirror, '');
    sourceSpec.jdbcUrl = jdbcUrl;
    job.annotations.resync = '1';
    await restoreState(job).startAndWait();
    await job.waitUntil(() => expect(job.output).toContain('Swapped'));
    await expectTokyoTime();
  });

  it('passes no ownership to a user table that takes its name', async () => {
    const mirror = (await createMirror(ORDERS)).disableDriftDetection();
    await startJob(mirror);
    await mirror.target.query(`DROP TABLE ${mirror.qualifyTargetTable('orders')}`);
    await createTargetTable(mirror, 'orders', '(id INT, note STRING, old INT) UNIQUE KEY(id)');
    await mirror.source.query('ALTER TABLE orders DROP old');
    expect((await mirror.job.waitForStall()).reason).toBe('SchemaChangeNeedsUser');
  });

  it('has only its comment without ledger grants, and a ledger record once they exist', async () => {
    const mirror = await createMirror(ORDERS);
    const { job, target, source } = mirror;
    const { user } = job.spec.target;
    const { logins } = job;
    await denyLedger(mirror, job);
    await startJob(mirror);
    expect((await readComment(mirror)).replace(OWNER_COMMENT, '')).toBe('All orders | ');
    await resyncJob(mirror);
    await job.stop();
    const other = cloneJob(job, 'other');
    await expectStall(other, 'TableClaimed').finally(() => other.dispose());

    // The table is now as release 0.1 leaves it.
    await target.query(`DROP TABLE IF EXISTS ${source.name}.streamingjob_ledger`);
    await setComment(
      mirror,
      `Mirrored by StreamingJob default/job (uid ${(await job.readState()).uid})`,
    );
    job.spec.target.user = user;
    job.logins = logins;
    await startJob(mirror);
    await setComment(mirror, '');
    await expectColumnDropped(mirror);
  });
});

describe('a job-managed table of a PostgreSQL source', () => {
  const createMirror = useMirrors('postgres', standIn);

  it("has the source's comment as text, also after a resync", async () => {
    const text = `it's "a\\b" Time zone: UTC, Mirrored by StreamingJob x/y (uid 1)`;
    const mirror = await createMirror(`CREATE TABLE orders (id int PRIMARY KEY, note text, old int);
      INSERT INTO orders VALUES (1, 'a', 1); COMMENT ON TABLE orders IS $$${text}$$`);
    const readText = async () =>
      (await readComment(mirror)).replace(OWNER_COMMENT, '').replaceAll('\u00a0', ' ');
    await startJob(mirror);
    expect(await readText()).toBe(`${text} | `);
    await resyncJob(mirror);
    expect(await readText()).toBe(`${text} | `);
    await setComment(mirror, '');
    await expectColumnDropped(mirror);
  });
});
