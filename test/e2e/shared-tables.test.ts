import { describe, expect, it } from 'vitest';
import { createTargetTable, configureCdcStream } from '../support/cdc-stream';
import { extractReleaseSql, expectStall } from '../support/lost-status';
import { Mirror, useDoris, useMirrors } from '../support/mirror';
import { expectSameRows } from '../support/same-rows';

const doris = useDoris();

describe('two jobs that write to one Unique Key table', () => {
  const createMirror = useMirrors('mariadb', doris);

  /** Creates the jobs `first` and `second` on separate sources. An undefined select list is a mirror. */
  async function createJobs(definition: string, selectLists: (string | undefined)[]) {
    const mirrors = [];
    for (const [index, name] of ['first', 'second'].entries()) {
      const mirror = await createMirror(`CREATE TABLE t (id int PRIMARY KEY, note varchar(9));
        INSERT INTO t VALUES (${index}1, '${name}'), (${index}2, '${name}')`);
      mirrors.push(mirror);
      mirror.job.name = name;
      mirror.job.spec.target.database = mirrors[0].source.name;
      if (selectLists[index] === undefined) continue;
      mirror.sourceSpec.table = 't';
      mirror.job.spec.sql = `INSERT INTO t SELECT ${selectLists[index]} FROM cdc_stream()`;
    }
    const [first, second] = mirrors as Mirror[];
    await createTargetTable(first, 't', definition);
    const readExpectedRows = (mirror: Mirror, index: number) =>
      mirror.source.query(`SELECT ${selectLists[index] ?? '*'} FROM t`);
    return {
      first,
      second,
      /** Waits until the table contains the rows of both sources. `running` is a running job. */
      waitUntilMerged: (running: Mirror) =>
        running.job.waitUntil(async () => {
          const expected = (await Promise.all(mirrors.map(readExpectedRows))).flat();
          expectSameRows(await first.readTargetRows('t'), expected, 't');
        }),
      async loadBothSources() {
        await Promise.all([first.job.startAndWait(), second.job.startAndWait()]);
        await this.waitUntilMerged(second);
        await second.job.stop();
      },
    };
  }

  const deleteScopeRecords = ({ target, source }: Mirror) =>
    target.query(`DELETE FROM ${source.name}.streamingjob_ledger WHERE book = '/writers'`);

  it('delete only the rows with their own constant in a value column', async () => {
    const selectLists = [`id, 'eu' AS region`, `id, 'us' AS region`];
    const jobs = await createJobs('(id INT, region STRING) UNIQUE KEY(id)', selectLists);
    const { first } = jobs;
    await jobs.loadBothSources();
    await first.source.query(`TRUNCATE t; INSERT INTO t VALUES (3, 'new'), (4, 'new')`);
    await jobs.waitUntilMerged(first);
    await first.source.query(`BEGIN; INSERT INTO t VALUES (11, 'transient'), (5, 'new');
      DELETE FROM t WHERE id IN (4, 11); COMMIT`);
    await jobs.waitUntilMerged(first);

    await first.job.stop();
    await first.source.query('DELETE FROM t WHERE id = 3');
    first.job.spec.sql = first.job.spec.sql.replace(`'eu'`, `'emea'`);
    selectLists[0] = `id, 'emea' AS region`;
    first.job.annotations.resync = '1';
    await first.job.startAndWait();
    await jobs.waitUntilMerged(first);
  });

  it('delete only the rows with their own key prefix, also alongside a deleted job of version 0.1.0', async () => {
    const jobs = await createJobs(
      '(k VARCHAR(20)) UNIQUE KEY(k)',
      ['eu-', 'us-'].map((prefix) => `concat('${prefix}', id) AS k`),
    );
    const { first } = jobs;
    await jobs.loadBothSources();
    await first.job.stop();
    await deleteScopeRecords(first);
    await first.source.query(`TRUNCATE t; INSERT INTO t VALUES (3, 'new')`);
    await first.job.startAndWait();
    await jobs.waitUntilMerged(first);
  });

  it('stall if both write the same key constant, also without a recorded scope', async () => {
    const selectList = `'eu' AS region, id`;
    const jobs = await createJobs('(region VARCHAR(2), id INT) UNIQUE KEY(region, id)', [
      selectList,
      selectList,
    ]);
    const { first } = jobs;
    await jobs.loadBothSources();
    await first.source.query('TRUNCATE t');
    expect(await first.job.waitForStall()).toMatchObject({ reason: 'TableShared' });
    await deleteScopeRecords(first);
    const message = await expectStall(first.job, 'TableShared');
    expect(await first.readTargetRows('t')).toHaveLength(4);

    for (const sql of extractReleaseSql(message).split('; ')) await first.target.query(sql);
    await first.job.startAndWait();
    await first.expectRows('t', 'SELECT * FROM t');
  });

  for (const [kind, selectList] of [
    ['cdc_stream() job', 'id, note'],
    ['mirror', undefined],
  ]) {
    it(`stall a ${kind} that cannot identify its rows, until a resync keeps the rows`, async () => {
      const jobs = await createJobs('(id INT, note STRING) UNIQUE KEY(id)', [
        selectList,
        'id, note',
      ]);
      const { first } = jobs;
      await jobs.loadBothSources();
      await first.source.query(`TRUNCATE t; INSERT INTO t VALUES (3, 'new')`);
      expect((await first.job.waitForStall()).message).toContain('the rows of job default/second');
      first.job.annotations.resync = '1';
      await expectStall(first.job, 'TableShared');
      expect(await first.readTargetRows('t')).toHaveLength(4);

      await first.target.query(`DELETE FROM ${first.qualifyTargetTable('t')} WHERE id < 10`);
      first.job.annotations.resync = 'keep-rows-2';
      await first.job.startAndWait();
      await jobs.waitUntilMerged(first);
    });
  }

  it('delete nothing if one of them cannot use the ledger', async () => {
    const jobs = await createJobs('(id INT, note STRING) UNIQUE KEY(id)', ['id, note', 'id, note']);
    const { first, second } = jobs;
    await first.target.query(`CREATE USER 'shard_loader' IDENTIFIED BY 'loader-secret'`);
    await first.target.query(`GRANT LOAD_PRIV ON ${first.source.name}.t TO 'shard_loader'`);
    second.job.spec.target.user = 'shard_loader';
    second.job.logins.doris = 'loader-secret';
    await second.job.startAndWait();
    await second.job.waitUntil(async () => expect(await first.readTargetRows('t')).toHaveLength(2));
    await first.job.startAndWait();
    await jobs.waitUntilMerged(first);

    await Promise.all([first, second].map(({ source }) => source.query('TRUNCATE t')));
    expect((await first.job.waitForStall()).message).toContain(
      'the rows that the table had before',
    );
    expect((await second.job.waitForStall()).message).toContain('GRANT SELECT_PRIV');
    expect(await first.readTargetRows('t')).toHaveLength(4);
    await first.target.query(`DROP USER 'shard_loader'`);
  });
});

describe('a job that cannot use the ledger', () => {
  const createMirror = useMirrors('mariadb', doris);

  /** Runs the job as a new Doris user with `privileges` on the database. Returns the user's name. */
  async function createUser({ job, source, target }: Mirror, privileges: string) {
    const user = (job.spec.target.user = `user_${source.name}`);
    job.logins.doris = 'loader-secret';
    await target.query(`CREATE USER '${user}' IDENTIFIED BY 'loader-secret'`);
    await target.query(`GRANT ${privileges} ON ${source.name}.* TO '${user}'`);
    return user;
  }

  it('replicates a cascade until another writer loads into its table', async () => {
    const mirror = await createMirror(`CREATE TABLE customers (id int PRIMARY KEY);
      CREATE TABLE orders (id int PRIMARY KEY, customer int,
        FOREIGN KEY (customer) REFERENCES customers (id) ON DELETE CASCADE);
      INSERT INTO customers VALUES (1), (2); INSERT INTO orders VALUES (1, 1), (2, 2)`);
    const { job, source, target } = mirror;
    await configureCdcStream(
      mirror,
      '(id INT, customer INT) UNIQUE KEY(id)',
      'SELECT * FROM cdc_stream()',
    );
    await createUser(mirror, 'SELECT_PRIV, LOAD_PRIV');
    await job.startAndWait();
    await mirror.expectRows('t', 'SELECT * FROM orders');
    await source.query('DELETE FROM customers WHERE id = 1');
    await mirror.expectRows('t', 'SELECT * FROM orders');

    await target.query(`INSERT INTO ${mirror.qualifyTargetTable('t')} VALUES (102, 2)`);
    await source.query('DELETE FROM customers WHERE id = 2');
    expect(await job.waitForStall()).toMatchObject({ reason: 'TableShared' });
    expect(await mirror.readTargetRows('t')).toHaveLength(2);
  });

  // With CREATE_PRIV, the job creates a ledger that it cannot read.
  for (const [kind, privileges] of [
    ['cdc_stream() job', 'LOAD_PRIV'],
    ['cdc_stream() job', 'LOAD_PRIV, CREATE_PRIV'],
    ['mirror', 'LOAD_PRIV, CREATE_PRIV'],
  ]) {
    it(`replicates a TRUNCATE as a ${kind} with only ${privileges}`, async () => {
      const mirror = await createMirror(
        'CREATE TABLE orders (id int PRIMARY KEY); INSERT INTO orders VALUES (1)',
      );
      const { job, source, target } = mirror;
      const definition = '(id INT) UNIQUE KEY(id)';
      const table = kind === 'mirror' ? 'orders' : 't';
      if (kind === 'mirror') await createTargetTable(mirror, table, definition);
      else await configureCdcStream(mirror, definition, 'SELECT * FROM cdc_stream()');
      const user = await createUser(mirror, privileges);
      const expectSourceRows = () => mirror.expectRows(table, 'SELECT * FROM orders');
      await job.startAndWait();
      await expectSourceRows();
      await source.query('TRUNCATE orders; INSERT INTO orders VALUES (2)');
      await expectSourceRows();
      if (privileges !== 'LOAD_PRIV') return;

      for (const addsLedgerGrants of [false, true]) {
        await job.stop();
        if (addsLedgerGrants)
          await target.query(`GRANT SELECT_PRIV, CREATE_PRIV ON ${source.name}.* TO '${user}'`);
        await source.query('UPDATE orders SET id = id + 1');
        job.annotations.resync = `token-${addsLedgerGrants}`;
        await job.startAndWait();
        await expectSourceRows();
      }
    });
  }
});
