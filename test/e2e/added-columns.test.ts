import { describe, expect, it } from 'vitest';
import { Mirror, useDoris, useMirrors } from '../support/mirror';
import { SOURCE_KINDS } from '../support/source-database';
import { createPostgresClient } from '../support/sql-client';

const doris = useDoris({ version: '4.x' });

const ROW_COUNT = 50;
const CREATE_TABLE = 'CREATE TABLE t (id int PRIMARY KEY, v int)';

const buildInsert = ({ generateSeries }: Mirror['source'], table = 't') =>
  `INSERT INTO ${table} (id, v) SELECT n, n FROM ${generateSeries(ROW_COUNT)}`;

async function createUserManagedTable(mirror: Mirror, columns: string): Promise<void> {
  await mirror.target.query(`CREATE DATABASE ${mirror.source.name}`);
  await mirror.target.query(`CREATE TABLE ${mirror.qualifyTargetTable('t')} (${columns})
    UNIQUE KEY (id) DISTRIBUTED BY HASH (id) BUCKETS 1 PROPERTIES ("replication_num" = "1")`);
}

/** Runs `sql`, and returns whether the job then loaded all rows of `table` again. */
async function isReloadedAfter(mirror: Mirror, sql: string, table = 't'): Promise<boolean> {
  const countLoadedRows = async () =>
    Object.entries(await doris().control.counts())
      .filter(([name]) => name.startsWith(`${mirror.source.name}.${table}`))
      .reduce((sum, [, count]) => sum + count, 0);
  const initialCount = await countLoadedRows();
  await mirror.source.query(sql);
  await mirror.expectEqual(table);
  // A backfill would be queued by now, and the job is idle only once it has ended.
  await mirror.source.query(`UPDATE ${table} SET v = v + 1 WHERE id = 1`);
  await mirror.expectEqual(table);
  await mirror.job.waitUntil(async () => {
    expect((await mirror.job.readState()).observation.snapshot).toBeUndefined();
  });
  return (await countLoadedRows()) - initialCount >= ROW_COUNT;
}

describe.each(SOURCE_KINDS)('ADD COLUMN in %s', (kind) => {
  const createMirror = useMirrors(kind, doris);
  const isPostgres = kind === 'postgres';

  it('loads no rows again if their value is certain, and otherwise backfills them', async () => {
    const mirror = await createMirror((source) => `${CREATE_TABLE}; ${buildInsert(source)}`);
    await mirror.job.startAndWait();
    await mirror.expectEqual('t');
    const constants = [
      ...['int NOT NULL DEFAULT -5', 'bigint DEFAULT 0', 'decimal(8,2) DEFAULT 1.5'],
      ...["varchar(9) NOT NULL DEFAULT ''", "varchar(9) DEFAULT 'new item'"],
      ...(isPostgres
        ? ["text DEFAULT 'x'"]
        : ['int NOT NULL', 'text NOT NULL', "enum('a','b') NOT NULL DEFAULT 'b'"]),
      'boolean NOT NULL DEFAULT TRUE',
    ];
    const cases: [sql: string, isReloaded: boolean][] = [
      ['ALTER TABLE t ADD a int, ADD b varchar(5) DEFAULT NULL, ADD c timestamp NULL', false],
      [`ALTER TABLE t ${constants.map((type, i) => `ADD d${i} ${type}`)}`, false],
      ['ALTER TABLE t ADD e int DEFAULT 7; UPDATE t SET e = NULL WHERE id = 2', false],
      ['ALTER TABLE t ADD f int DEFAULT 8; ALTER TABLE t ALTER f SET DEFAULT 9', false],
      ["ALTER TABLE t ADD g varchar(9) DEFAULT 'NULL'", true],
      ['ALTER TABLE t ADD h int GENERATED ALWAYS AS (id * 2) STORED', true],
      isPostgres
        ? [
            'ALTER TABLE t ADD i int DEFAULT random() * 99 + 1; ALTER TABLE t ALTER i DROP DEFAULT',
            true,
          ]
        : ['ALTER TABLE t ADD i datetime DEFAULT CURRENT_TIMESTAMP', true],
    ];
    if (kind === 'mariadb') cases.push(['ALTER TABLE t ADD j int, ALTER j SET DEFAULT 3', true]);
    for (const [sql, isReloaded] of cases)
      expect(await isReloadedAfter(mirror, sql), sql).toBe(isReloaded);
  });

  if (kind === 'mariadb') {
    it('backfills a column that a user-managed table has, or that is no longer excluded', async () => {
      const mirror = await createMirror((source) => `${CREATE_TABLE}; ${buildInsert(source)}`);
      const { job, source } = mirror.disableDriftDetection();
      await createUserManagedTable(mirror, 'id int, v int, a int DEFAULT "9"');
      await job.startAndWait();
      await mirror.expectRows('t', 'SELECT *, 9 AS a FROM t');
      expect(await isReloadedAfter(mirror, 'ALTER TABLE t ADD a int')).toBe(true);
      expect(await isReloadedAfter(mirror, 'ALTER TABLE t ADD b int')).toBe(false);

      await job.stop();
      await source.query('ALTER TABLE t ADD c int; UPDATE t SET c = id');
      mirror.sourceSpec.tables = { t: { excludeColumns: ['c'] } };
      await job.startAndWait();
      await source.query('DELETE FROM t WHERE id = 3');
      await mirror.expectRows('t', 'SELECT id, v, a, b FROM t');
      await job.stop();
      mirror.sourceSpec.tables = {};
      await job.startAndWait();
      await mirror.expectEqual('t');
    });
  }

  if (!isPostgres) return;

  it('reads the value from each partition, and distrusts it after a rewrite', async () => {
    const mirror = await createMirror(
      (source) => `${CREATE_TABLE} PARTITION BY RANGE (id);
        CREATE TABLE p1 PARTITION OF t FOR VALUES FROM (0) TO (10);
        CREATE TABLE p2 PARTITION OF t FOR VALUES FROM (10) TO (99); ${buildInsert(source)};
        CREATE TABLE u (LIKE t INCLUDING ALL); ${buildInsert(source, 'u')}`,
    );
    const { job, source } = mirror;
    await job.startAndWait();
    await mirror.expectEqual('t', 'u');
    expect(await isReloadedAfter(mirror, 'ALTER TABLE t ADD a int DEFAULT 4, ADD b int')).toBe(
      false,
    );
    await job.stop();
    await source.query('ALTER TABLE u ADD a int DEFAULT 4; ALTER TABLE u ALTER a DROP DEFAULT');
    await source.query('VACUUM FULL u');
    await job.startAndWait();
    await mirror.expectEqual('u');
  });

  it('backfills a column that was added and written before the stream start', async () => {
    // Without a snapshot, only the backfill can fill the column of the row that Doris already has.
    const mirror = await createMirror(`${CREATE_TABLE}; INSERT INTO t VALUES (1, 1)`, {
      offset: 'latest',
    });
    const { job, source, target } = mirror.disableDriftDetection();
    await createUserManagedTable(mirror, 'id int, v int');
    await target.query(`INSERT INTO ${mirror.qualifyTargetTable('t')} VALUES (1, 1)`);
    // Runs after the job has read the schema, and before it creates its slot.
    const admin = createPostgresClient({ ...source.server, database: source.name });
    await admin.query(`CREATE FUNCTION add_column() RETURNS event_trigger LANGUAGE plpgsql AS
        $$ BEGIN ALTER TABLE public.t ADD a int; UPDATE public.t SET a = id; END $$;
      CREATE EVENT TRIGGER add_column ON ddl_command_end WHEN TAG IN ('CREATE PUBLICATION')
        EXECUTE FUNCTION add_column()`);
    await admin.close();
    await job.startAndWait();
    await mirror.expectEqual('t');
  });
});
