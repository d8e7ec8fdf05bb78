import { describe, expect, it } from 'vitest';
import {
  createDelete,
  createReread,
  createUpsert,
  describeTables,
  runSuggestedSql,
  usePostgres,
} from '../postgres/support';
import { waitUntil } from '../support/wait-until';
import { catchUp } from '../support/source-harness';

const pg = usePostgres();

const STORED = 'g int GENERATED ALWAYS AS (v * 2) STORED';
const VIRTUAL = 'g int GENERATED ALWAYS AS (v * 2) VIRTUAL';
const FULL = 'ALTER TABLE t REPLICA IDENTITY FULL';
const WRITES = 'INSERT INTO t (id, v) VALUES (1, 1); UPDATE t SET v = 2; DELETE FROM t';

const createTable = (column: string) => `CREATE TABLE t (id int PRIMARY KEY, ${column}, v int)`;
const createPartitioned = (column: string) => `${createTable(column)} PARTITION BY HASH (id);
  CREATE TABLE p PARTITION OF t FOR VALUES WITH (MODULUS 1, REMAINDER 0);
  ALTER TABLE p REPLICA IDENTITY FULL`;
const getOwnPublication = () => `doris_pub_${pg.jobUid.replace('-', '_')}`;

describe('a stored generated column in the replica identity', () => {
  const expectedChanges = [
    createUpsert({ id: 1, g: 2, v: 1 }),
    createUpsert({ id: 1, g: 4, v: 2 }),
    createDelete({ id: 1 }),
  ];

  it.each([
    ['FULL', `${createTable(STORED)}; ${FULL}`],
    ['FULL on a partition', createPartitioned(STORED)],
    [
      'an index',
      `${createTable(`${STORED} NOT NULL`)}; CREATE UNIQUE INDEX i ON t (id, g);
       ALTER TABLE t REPLICA IDENTITY USING INDEX i`,
    ],
  ])('does not block writes, and is replicated: %s', async (_, sql) => {
    await pg.sql(sql);
    const job = await pg.startJob();
    await pg.sql(WRITES);
    expect(await job.readChanges()).toEqual(expectedChanges);
    expect(await job.detectUnloggedChanges()).toEqual([]);
  });

  it('can be added to a published table', async () => {
    await pg.sql(`CREATE TABLE t (id int PRIMARY KEY, v int); ${FULL}`);
    const job = await pg.startJob();
    await pg.sql(`ALTER TABLE t ADD ${STORED}`);
    await pg.sql(WRITES);
    expect(await job.readChanges()).toMatchObject([{ kind: 'altered' }, ...expectedChanges]);
  });

  it('is added to the publication of release 0.1.0, whose WAL remains readable', async () => {
    await pg.sql(`${createTable(STORED)}; ${FULL}`);
    const job = await pg.startJob();
    await job.source.close();
    await pg.sql(`ALTER PUBLICATION ${getOwnPublication()} SET (publish_generated_columns = none)`);
    await pg.sql('INSERT INTO t (id, v) VALUES (2, 1)');
    const source = await pg.open();
    await source.changeLog.setCapturedTables([job.tables[0].source]);
    await pg.sql('UPDATE t SET v = 2');
    expect(
      await catchUp(source, await source.changeLog.openReader(job.start, job.sink), job.sink),
    ).toEqual([createReread({ id: 2 }), createUpsert({ id: 2, g: 4, v: 2 })]);
  });

  it("is published by the suggested SQL before the table joins the user's publication", async () => {
    await pg.sql(`${createTable(STORED)}; ${FULL}; CREATE PUBLICATION users`);
    const source = await pg.open({ publicationName: 'users' });
    const tables = await describeTables(source, ['t']);
    for (const expectedSql of ['publish_generated_columns = stored', 'ADD TABLE']) {
      const problems = [...(await source.catalog.validateTables(tables)).values()];
      expect(problems).toMatchObject([{ message: expect.stringContaining(expectedSql) }]);
      await runSuggestedSql(pg.sql, problems);
      await pg.sql(WRITES);
    }
    const job = await pg.startJob({ source });
    await pg.sql(WRITES);
    expect(await job.readChanges()).toEqual(expectedChanges);
  });
});

describe('a virtual generated column', () => {
  it.each([
    ['a table', `${createTable(VIRTUAL)}; ${FULL}`],
    ['a partition', createPartitioned(VIRTUAL)],
  ])('keeps %s with REPLICA IDENTITY FULL unpublished', async (_, sql) => {
    await pg.sql(sql);
    const source = await pg.open();
    const tables = await describeTables(source, ['t']);
    await source.changeLog.setCapturedTables(tables);
    await pg.sql(WRITES);
    const problems = [...(await source.catalog.validateTables(tables)).values()];
    expect(problems).toMatchObject([{ reason: 'ReplicaIdentityUnusable' }]);

    await runSuggestedSql(pg.sql, problems);
    const job = await pg.startJob({ source });
    await pg.sql(WRITES);
    expect(await job.readChanges()).toEqual([
      createReread({ id: 1 }),
      createReread({ id: 1 }),
      createDelete({ id: 1 }),
    ]);
  });

  it('unpublishes a table with REPLICA IDENTITY FULL when it is added later', async () => {
    await pg.sql(`CREATE TABLE t (id int PRIMARY KEY, v int); ${FULL}`);
    const job = await pg.startJob();
    await pg.sql(`ALTER TABLE t ADD ${VIRTUAL}`);
    await job.source.changeLog.unblockWrites?.();
    await pg.sql(WRITES);
    expect(await job.detectUnloggedChanges()).toMatchObject([{ kind: 'invalidated' }]);
  });

  it('causes a resync when its expression changes', async () => {
    // PostgreSQL rejects this change if a publication names the table.
    await pg.sql(`${createTable(VIRTUAL)}; CREATE PUBLICATION everything FOR ALL TABLES`);
    const job = await pg.startJob({ source: await pg.open({ publicationName: 'everything' }) });
    await pg.sql('ALTER TABLE t ALTER g SET EXPRESSION AS (v * 3)');
    expect(await job.detectUnloggedChanges()).toMatchObject([{ kind: 'altered', rewritten: true }]);
    await pg.sql('DROP PUBLICATION everything');
  });
});

describe('a failover slot whose standby is down', () => {
  it('is not reported as a lost position while the sender waits or the primary shuts down', async () => {
    await pg.sql('CREATE TABLE t (id int PRIMARY KEY)');
    await pg.sql(`SELECT pg_create_physical_replication_slot('standby')`);
    await pg.sql(`SELECT pg_create_logical_replication_slot('ha', 'pgoutput', failover => true)`);
    await pg.sql(`ALTER SYSTEM SET synchronized_standby_slots = 'standby'`);
    await pg.sql('SELECT pg_reload_conf()');
    const job = await pg.startJob({ source: await pg.open({ slotName: 'ha' }) });
    await pg.sql('INSERT INTO t VALUES (1)');
    await waitUntil(async () =>
      expect(
        await pg.sql(`SELECT wait_event FROM pg_stat_activity WHERE backend_type = 'walsender'`),
      ).toEqual([{ wait_event: 'WaitForStandbyConfirmation' }]),
    );
    await pg.sql('ALTER SYSTEM RESET synchronized_standby_slots');
    await pg.server.restart();
    const error = await job.readChanges().catch((failure: unknown) => failure);
    expect(error).toBeInstanceOf(Error);
    expect(error).not.toHaveProperty('reason');

    const source = await pg.open({ slotName: 'ha' });
    const reader = await source.changeLog.openReader(job.start, job.sink);
    expect(await catchUp(source, reader, job.sink)).toEqual([createUpsert({ id: 1 })]);
  });
});

describe("publish_generated_columns in the user's publication", () => {
  const setOption = (value: string) =>
    pg.sql(`ALTER PUBLICATION users SET (publish_generated_columns = ${value})`);

  it.each([
    ['a table', createTable(STORED), 't'],
    ['a column list', createTable(STORED), 't (id, g, v)'],
    ['a virtual column too', createTable(`${STORED}, h int GENERATED ALWAYS AS (v) VIRTUAL`), 't'],
    [
      'a partitioned table',
      `${createPartitioned(STORED)}; ALTER TABLE p REPLICA IDENTITY DEFAULT`,
      't',
    ],
  ])('causes no copy, whether it is set or not: %s', async (_, sql, member) => {
    await pg.sql(`${sql}; DROP PUBLICATION IF EXISTS users; CREATE PUBLICATION users FOR TABLE ${member}
      WITH (publish_via_partition_root = true, publish_generated_columns = stored)`);
    const job = await pg.startJob({ source: await pg.open({ publicationName: 'users' }) });
    for (const [id, value] of ['stored', 'none', 'stored'].entries()) {
      await setOption(value);
      await pg.sql(`INSERT INTO t (id, v) VALUES (${id}, 1)`);
      expect(await job.readChanges()).toMatchObject([{ table: 't', line: { id } }]);
      expect(await job.detectUnloggedChanges()).toEqual([]);
    }
    await pg.sql('DROP PUBLICATION users');
  });
});
