import { expect, it } from 'vitest';
import type { Table } from '../../src/cdc/postgres/table';
import { buildRangeCondition } from '../../src/worker/replication/tasks/key-range-sql';
import { POSTGRES_VERSION } from '../stack/versions';
import { captureTable } from '../support/source-harness';
import { describeTables, usePostgres } from './support';

const pg = usePostgres({ settings: { autovacuum: 'off' } });

const TABLE = `CREATE TABLE t (id int PRIMARY KEY, v int) PARTITION BY RANGE (id);
  CREATE TABLE p1 PARTITION OF t FOR VALUES FROM (0) TO (10);
  CREATE TABLE nested PARTITION OF t FOR VALUES FROM (10) TO (30) PARTITION BY RANGE (id);
  CREATE TABLE p2 PARTITION OF nested FOR VALUES FROM (10) TO (20);
  CREATE TABLE unused PARTITION OF nested FOR VALUES FROM (20) TO (30);
  INSERT INTO t VALUES (1, 1), (11, 1)`;
const RELOAD = 'TRUNCATE t; INSERT INTO t VALUES (2), (12)';
const RELOAD_NEEDS_COPY = POSTGRES_VERSION < 14;

async function startJob() {
  await pg.sql(TABLE);
  const job = await pg.startJob();
  expect(await job.detectUnloggedChanges()).toEqual([]);
  return job;
}

/** Returns whether the last of a poll's `entries` makes the worker copy the table again. */
function needsCopy(entries): boolean {
  const { kind, rewritten } = entries.at(-1);
  expect(['altered', 'invalidated']).toContain(kind);
  return kind === 'invalidated' || rewritten;
}

// Each element is one transaction. The poll precedes the reader, as in a job that lags.
it.each([
  [['VACUUM FULL p1'], false],
  [['VACUUM FULL t', 'INSERT INTO t VALUES (2)'], false],
  [['CLUSTER p1 USING p1_pkey'], false],
  [[RELOAD], RELOAD_NEEDS_COPY],
  [[RELOAD, RELOAD], RELOAD_NEEDS_COPY],
  [[`${RELOAD}; ${RELOAD}`], RELOAD_NEEDS_COPY],
  [['TRUNCATE t', 'INSERT INTO t VALUES (2), (12)'], RELOAD_NEEDS_COPY],
  [['TRUNCATE p1', RELOAD], RELOAD_NEEDS_COPY],
  [[RELOAD, 'VACUUM FULL p1'], RELOAD_NEEDS_COPY],
  [['TRUNCATE p1', 'VACUUM FULL p1'], true],
  [['TRUNCATE p1', 'INSERT INTO t VALUES (2)', 'VACUUM FULL p1'], true],
  [['TRUNCATE nested'], true],
  [['INSERT INTO t VALUES (21)', 'TRUNCATE unused'], true],
  [[RELOAD, 'TRUNCATE p1'], true],
  [['TRUNCATE t', 'INSERT INTO t VALUES (2)', 'TRUNCATE p1'], true],
  [[`${RELOAD}; TRUNCATE p1`], true],
  [[`${RELOAD}; ${RELOAD}; TRUNCATE p1`], true],
  [[`${RELOAD}; TRUNCATE p1; INSERT INTO t VALUES (3)`], true],
  [[`${RELOAD}; TRUNCATE p1`, 'INSERT INTO t VALUES (3)'], true],
  [[`${RELOAD}; ALTER TABLE t ALTER v TYPE int USING 5`], true],
  [['ALTER TABLE t ALTER v TYPE int USING 5'], true],
])('after %j, needs a copy: %s', async (transactions, expected) => {
  const job = await startJob();
  for (const sql of transactions) await pg.sql(sql);
  expect(needsCopy(await job.detectUnloggedChanges())).toBe(expected);
  expect(await job.detectUnloggedChanges()).toEqual([]);
});

it('needs a copy if an old transaction writes to a partition after its TRUNCATE', async () => {
  const job = await startJob();
  const writer = await pg.openSession();
  await writer('BEGIN; SELECT pg_current_xact_id()');
  await pg.sql('INSERT INTO t VALUES (12)');
  expect(await job.detectUnloggedChanges()).toEqual([]);
  await pg.sql('TRUNCATE p1');
  await writer('INSERT INTO t VALUES (2); COMMIT');
  expect(needsCopy(await job.detectUnloggedChanges())).toBe(true);
});

it('defers a locked partition to a later poll', async () => {
  const job = await startJob();
  await pg.sql('VACUUM FULL p1');
  const session = await pg.openSession();
  await session('BEGIN; LOCK p1');
  expect(await job.detectUnloggedChanges()).toEqual([]);
  await session('COMMIT');
  expect(needsCopy(await job.detectUnloggedChanges())).toBe(false);
});

it('needs a copy if no poll of this worker preceded the rewrite', async () => {
  await pg.sql(TABLE);
  const job = await pg.startJob();
  await pg.sql('VACUUM FULL p1');
  expect(needsCopy(await job.detectUnloggedChanges())).toBe(true);
});

it.each([
  [['DROP TABLE p1'], [{ min: '0', max: '9' }]],
  [
    ['ALTER TABLE t DETACH PARTITION nested'],
    [
      { min: '10', max: '19' },
      { min: '20', max: '29' },
    ],
  ],
  [
    [
      'ALTER TABLE t DETACH PARTITION p1',
      'ALTER TABLE t ATTACH PARTITION p1 DEFAULT',
      'INSERT INTO t VALUES (99)',
      'DROP TABLE p1',
    ],
    undefined,
  ],
])('after %j, reports the removed ranges %j', async (transactions, expected) => {
  const job = await startJob();
  for (const sql of transactions) await pg.sql(sql);
  const ranges = expected?.map((range) => ({ columnId: 1, kind: 'integer', ...range }));
  expect((await job.detectUnloggedChanges()).at(-1)).toMatchObject({ removedRows: { ranges } });
});

it.each([
  ['bigint', 'FROM (-5) TO (9007199254740995)', 'UTC', '`k` >= -5 AND `k` <= 9007199254740994'],
  ['int', 'FROM (MINVALUE) TO (3)', 'UTC', '`k` <= 2'],
  [
    'date',
    "FROM ('2024-02-01') TO ('2024-03-01')",
    'UTC',
    "`k` >= '2024-02-01' AND `k` <= '2024-02-29'",
  ],
  [
    'timestamp',
    "FROM ('-infinity') TO ('2024-03-01 01:02:03.5')",
    '+08:00',
    "`k` <= '2024-03-01 01:02:04'",
  ],
  // The clocks went back from 03:00 to 02:00 at 01:00 UTC.
  [
    'timestamptz',
    "FROM ('2024-10-27 00:30Z') TO ('2024-10-27 01:30Z')",
    'Europe/Berlin',
    "`k` >= '2024-10-27 01:30:00' AND `k` <= '2024-10-27 03:30:00'",
  ],
])('selects the rows of a partition by %s %s in Doris', async (type, bound, timeZone, expected) => {
  await pg.sql(`CREATE TABLE t (id int, k ${type}, PRIMARY KEY (id, k)) PARTITION BY RANGE (k);
    CREATE TABLE p PARTITION OF t FOR VALUES ${bound} PARTITION BY HASH (id);
    CREATE TABLE leaf PARTITION OF p FOR VALUES WITH (MODULUS 1, REMAINDER 0)`);
  const jdbcUrl = `jdbc:postgresql://127.0.0.1:${pg.server.port}/postgres?timezone=Asia/Kolkata`;
  const [source] = (await describeTables(await pg.open({ jdbcUrl }), ['t'])) as Table[];
  const mapping = { ...captureTable(source, { timeZone }), target: { database: 'd', table: 't' } };
  expect(buildRangeCondition(mapping, Object.values(source.detail.partitionRanges))).toBe(
    `((${expected}))`,
  );
});

it('receives the changes of a partition that was loaded before it was attached', async () => {
  const job = await startJob();
  await pg.sql('CREATE TABLE loaded (LIKE t INCLUDING ALL); INSERT INTO loaded VALUES (98)');
  await pg.sql('ALTER TABLE t ATTACH PARTITION loaded DEFAULT');
  expect(needsCopy(await job.detectUnloggedChanges())).toBe(true);
  const [table] = await describeTables(job.source, ['t']);
  await job.source.changeLog.setCapturedTables([table]);
  job.sink.tables.set('t', captureTable(table));
  await pg.sql('INSERT INTO t VALUES (99)');
  expect(await job.readChanges()).toMatchObject([{ line: { id: 99 } }]);
});
