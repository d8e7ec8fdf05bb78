import { describe, expect, it } from 'vitest';
import { configureCdcStream } from '../support/cdc-stream';
import { Mirror, useDoris, useMirrors } from '../support/mirror';

const doris = useDoris({ version: '4.x' });

const ORDERS = `CREATE TABLE orders (id int PRIMARY KEY, email varchar(20));
  INSERT INTO orders VALUES (1, 'ann@example.com'), (2, 'bob@example.com')`;
const HASHED_ROWS = 'SELECT id, md5(email) AS hash FROM orders';

describe('the staged rows of cdc_stream()', () => {
  const createMirror = useMirrors('mariadb', doris);

  const createJob = async (model: string) =>
    configureCdcStream(
      await createMirror(ORDERS),
      `(id INT, hash STRING) ${model} KEY(id)`,
      'SELECT id, md5(email) FROM cdc_stream()',
    );

  async function listStagingTables({ target, source }: Mirror, database = source.name) {
    const rows = await target.query(`SHOW TABLES FROM ${database}`);
    return rows.map((row) => Object.values(row)[0]).filter((name) => name.includes('__copy_'));
  }

  /** Counts the rows in staging tables and in the recycle bin. */
  async function countStagedRows(mirror: Mirror, database = mirror.source.name) {
    let rowCount = 0;
    for (const table of await listStagingTables(mirror, database)) {
      rowCount += (await mirror.target.query(`SELECT id FROM ${database}.${table}`)).length;
    }
    for (const object of await doris().control.listRecycleBin()) {
      if (object.database === database) rowCount += object.rowCount;
    }
    return rowCount;
  }

  const waitUntilPurged = (mirror: Mirror, database?: string) =>
    mirror.job.waitUntil(
      async () => expect(await countStagedRows(mirror, database)).toBe(0),
      30_000,
    );

  /** Kills the worker while the staging table contains a batch that was inserted. */
  async function crashWithStagedRows(mirror: Mirror, id: number) {
    const { control } = doris();
    await control.inject({ kind: 'holdAfterCommit', table: 't' });
    await mirror.source.query(`INSERT INTO orders VALUES (${id}, 'eve@example.com')`);
    await mirror.job.waitUntil(async () => expect(await control.listHeldLabels()).toHaveLength(1));
    await mirror.job.kill();
    await control.release();
    expect(await countStagedRows(mirror)).toBeGreaterThan(0);
  }

  it('are removed by an idle job, by a blocked job, and at a stop', async () => {
    const mirror = await createJob('UNIQUE');
    const { job, source } = mirror;
    const { control } = doris();
    await job.startAndWait();
    await mirror.expectRows('t', HASHED_ROWS);
    await waitUntilPurged(mirror);

    await control.inject({ kind: 'holdBeforeCommit', table: 't', skip: 1 });
    await source.query(`INSERT INTO orders VALUES (3, 'cy@example.com')`);
    await mirror.expectRows('t', HASHED_ROWS);
    await source.query(`INSERT INTO orders VALUES (4, 'di@example.com')`);
    const [table] = await listStagingTables(mirror);
    await job.waitUntil(async () => {
      expect(await control.listHeldLabels()).toHaveLength(1);
      expect(await mirror.readTargetRows(table, 'id')).toEqual([{ id: '4' }]);
    }, 30_000);
    await control.release();
    await mirror.expectRows('t', HASHED_ROWS);
    await job.stop();
    expect(await countStagedRows(mirror)).toBe(0);
  });

  it('are removed after a crash, although the source rejects the next worker', async () => {
    const mirror = await createJob('UNIQUE');
    await mirror.job.startAndWait();
    await mirror.expectRows('t', HASHED_ROWS);
    await crashWithStagedRows(mirror, 3);
    mirror.job.logins.source = 'wrong-password';
    await mirror.job.start().waitForStall();
    expect(await countStagedRows(mirror)).toBe(0);
  });

  it('are removed by the cleanup of a crashed job, and a snapshot after its INSERT', async () => {
    const mirror = await createJob('DUPLICATE');
    const { job } = mirror;
    await job.startAndWait();
    await mirror.expectRows('t', HASHED_ROWS);
    await waitUntilPurged(mirror);
    await crashWithStagedRows(mirror, 3);
    expect(await job.start('--cleanup').waitForExit(), job.output).toBe(0);
    expect(await countStagedRows(mirror)).toBe(0);
    expect(await listStagingTables(mirror)).toEqual([]);
  });

  it("a mirror's old table is recoverable unless it has an excluded column", async () => {
    const mirror = await createMirror(ORDERS);
    const { job } = mirror;
    await job.startAndWait();
    await mirror.expectEqual('orders');
    for (const excludeColumns of [[], ['email']]) {
      await job.stop();
      mirror.sourceSpec.tables = { orders: { excludeColumns } };
      job.annotations.resync = `token-${excludeColumns.length}`;
      await job
        .start()
        .waitUntil(() => expect(job.output).toContain('Swapped in the shadow table'));
      expect(await countStagedRows(mirror)).toBe(2);
    }
  });

  it("a mirror's shadow tables do not accumulate while its resync stalls", async () => {
    const stream = await createJob('UNIQUE');
    await stream.job.startAndWait();
    await stream.expectRows('t', HASHED_ROWS);
    await stream.job.stop();
    const { job } = await createMirror(`${ORDERS}; CREATE TABLE t (id int PRIMARY KEY, hash text)`);
    job.name = 'mirror';
    job.spec.target.database = stream.source.name;
    job.spec.properties.driftDetection = 'disabled';
    await job.startAndWait();
    await job.stop();
    job.annotations.resync = '1';
    for (let attempt = 0; attempt < 2; attempt++) {
      expect((await job.start().waitForStall()).reason).toBe('TableShared');
      expect(await listStagingTables(stream)).toEqual([expect.stringMatching(/^orders__copy_/)]);
    }
  });

  it('are written to target.stagingDatabase, whose labels the job waits for', async () => {
    const mirror = await createJob('DUPLICATE');
    const { job, source, target } = mirror;
    const { control } = doris();
    const database = (job.spec.target.stagingDatabase = `${source.name}_staging`);
    const user = (job.spec.target.user = `user_${source.name}`);
    job.logins.doris = 'loader-secret';
    await target.query(`CREATE USER '${user}' IDENTIFIED BY 'loader-secret'`);
    await target.query(
      `GRANT SELECT_PRIV, CREATE_PRIV, LOAD_PRIV ON ${source.name}.* TO '${user}'`,
    );
    const { output } = await job.runCommand('check', job.manifestFile);
    expect(output).toContain(`GRANT DROP_PRIV ON \`${database}\``);
    await target.query(
      `GRANT SELECT_PRIV, CREATE_PRIV, LOAD_PRIV, DROP_PRIV ON ${database}.* TO '${user}'`,
    );

    await job.startAndWait();
    await mirror.expectRows('t', HASHED_ROWS);
    const table = await job.waitUntil(async () => {
      const tables = await listStagingTables(mirror, database);
      expect(tables).toHaveLength(1);
      expect(await target.query(`DESC ${database}.${tables[0]}`)).toHaveLength(4);
      return tables[0];
    });
    await control.inject({ kind: 'publishTimeout', table, visibleAfterMs: 500 });
    await source.query(`INSERT INTO orders VALUES (3, 'cy@example.com')`);
    await mirror.expectRows('t', HASHED_ROWS);
    expect(await control.countRemainingFaults()).toBe(0);
    expect(await mirror.listTargetTables()).toEqual(['streamingjob_ledger', 't']);
    await waitUntilPurged(mirror, database);
  });
});
