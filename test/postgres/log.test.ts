import { describe, expect, it, vi } from 'vitest';
import { POSTGRES_VERSION } from '../stack/versions';
import { waitUntil } from '../support/wait-until';
import {
  captureTable,
  catchUp,
  ChangeCollector,
  readKeys,
  readTable,
} from '../support/source-harness';
import {
  createDelete,
  createReread,
  createUpsert,
  describeTables,
  getTableId,
  isSettledAfterDelay,
  usePostgres,
} from './support';

const pg = usePostgres();
const TABLE = 'CREATE TABLE t (id int PRIMARY KEY, v text)';
const LARGE = `(SELECT string_agg(md5(i::text), '') FROM generate_series(1, 500) i)`;

describe('rows', () => {
  it('emits committed changes in order, and a key change as a delete and an upsert', async () => {
    await pg.sql(TABLE);
    const job = await pg.startJob();
    await pg.sql(`INSERT INTO t VALUES (1, 'a'), (2, NULL)`);
    await pg.sql(`BEGIN; INSERT INTO t VALUES (9, 'never'); ROLLBACK`);
    await pg.sql(`UPDATE t SET v = 'b' WHERE id = 1; UPDATE t SET id = 3 WHERE id = 2;
      DELETE FROM t WHERE id = 1; TRUNCATE t; INSERT INTO t VALUES (4, '')`);
    expect(await job.readChanges()).toEqual([
      createUpsert({ id: 1, v: 'a' }),
      createUpsert({ id: 2, v: null }),
      createUpsert({ id: 1, v: 'b' }),
      createDelete({ id: 2 }),
      createUpsert({ id: 3, v: null }),
      createDelete({ id: 1 }),
      { kind: 'truncated', table: 't' },
      createUpsert({ id: 4, v: '' }),
    ]);
    expect(Math.abs(Number(job.reader.commitTime) - Date.now())).toBeLessThan(120_000);
  });

  it('re-reads a row whose TOAST value the WAL omits, unless the old tuple has it', async () => {
    await pg.sql(
      `CREATE TABLE t (id int PRIMARY KEY, n int, v text); INSERT INTO t VALUES (1, 0, ${LARGE})`,
    );
    const [{ v }] = await pg.sql('SELECT v FROM t');
    const job = await pg.startJob();
    await pg.sql('UPDATE t SET n = 1; UPDATE t SET id = 2');
    await pg.sql('ALTER TABLE t REPLICA IDENTITY FULL; UPDATE t SET n = 2');
    expect(await job.readChanges()).toEqual([
      createReread({ id: 1 }),
      createDelete({ id: 1 }),
      createReread({ id: 2 }),
      createUpsert({ id: 2, n: 2, v }),
    ]);
    expect(await readKeys(job.source, job.tables[0], [['1'], ['2']])).toEqual([{ id: 2, n: 2, v }]);
  });

  it('reads an unchanged TOAST key from the old tuple', async () => {
    await pg.sql(`CREATE TABLE t (id text PRIMARY KEY, n int); ALTER TABLE t ALTER id SET STORAGE EXTERNAL;
      INSERT INTO t VALUES (left(${LARGE}, 2500), 0)`);
    const job = await pg.startJob();
    const [{ id }] = await pg.sql('UPDATE t SET n = 1 RETURNING id');
    expect(await job.readChanges()).toEqual([createUpsert({ id, n: 1 })]);
  });

  it('needs no re-read for large or generated columns that are excluded', async () => {
    await pg.sql(`CREATE TABLE t (id int PRIMARY KEY, g int GENERATED ALWAYS AS (n * 2) STORED, v text, n int);
      INSERT INTO t (id, v) VALUES (1, ${LARGE})`);
    const job = await pg.startJob({ exclude: ['g', 'v'] });
    await pg.sql('UPDATE t SET n = 1');
    expect(await job.readChanges()).toEqual([createUpsert({ id: 1, n: 1 })]);
  });

  it('re-reads rows with generated columns, unless the WAL stream has them', async () => {
    await pg.sql('CREATE TABLE t (g int GENERATED ALWAYS AS (id * 2) STORED, id int PRIMARY KEY)');
    const job = await pg.startJob();
    await pg.sql('INSERT INTO t (id) VALUES (1), (2); DELETE FROM t WHERE id = 1');
    const inserts = [1, 2].map((id) =>
      POSTGRES_VERSION >= 18 ? createUpsert({ id, g: id * 2 }) : createReread({ id }),
    );
    expect(await job.readChanges()).toEqual([...inserts, createDelete({ id: 1 })]);
    expect(await readKeys(job.source, job.tables[0], [['2']])).toEqual([{ id: 2, g: 4 }]);
  });

  it('never deletes a deferrable key that another row may now have', async () => {
    await pg.sql(`CREATE TABLE t (id int PRIMARY KEY DEFERRABLE); ALTER TABLE t REPLICA IDENTITY FULL;
      INSERT INTO t VALUES (1), (2)`);
    const job = await pg.startJob();
    await pg.sql('UPDATE t SET id = id + 1');
    expect(await job.readChanges()).toEqual([1, 2, 2, 3].map((id) => createReread({ id })));
  });

  it('uses the replica identity index as the key', async () => {
    await pg.sql(`CREATE TABLE t (id int PRIMARY KEY, code text NOT NULL);
      CREATE UNIQUE INDEX by_code ON t (code) INCLUDE (id); ALTER TABLE t REPLICA IDENTITY USING INDEX by_code;
      INSERT INTO t VALUES (1, 'a')`);
    const job = await pg.startJob();
    await pg.sql('UPDATE t SET id = 2; DELETE FROM t');
    expect(await job.readChanges()).toEqual([
      createUpsert({ code: 'a', id: 2 }),
      createDelete({ code: 'a' }),
    ]);
  });

  it('emits partitions as their root table, regardless of column order and identity', async () => {
    await pg.sql(`CREATE TABLE t (id int PRIMARY KEY, n int, v text) PARTITION BY RANGE (id);
      ALTER TABLE t REPLICA IDENTITY FULL;
      CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (10);
      CREATE TABLE high (v text, n int, id int NOT NULL); ALTER TABLE t ATTACH PARTITION high DEFAULT;
      INSERT INTO t VALUES (2, 0, ${LARGE})`);
    const job = await pg.startJob();
    expect(job.tables.map(({ source }) => source.name)).toEqual(['t']);
    await pg.sql(`INSERT INTO low VALUES (1, 0, 'a'); UPDATE t SET id = 11 WHERE id = 1;
      UPDATE t SET id = 3 WHERE id = 2; DELETE FROM t WHERE id = 3`);
    expect(await job.readChanges()).toEqual([
      createUpsert({ id: 1, n: 0, v: 'a' }),
      createDelete({ id: 1 }),
      createUpsert({ id: 11, n: 0, v: 'a' }),
      createDelete({ id: 2 }),
      createReread({ id: 3 }),
      createDelete({ id: 3 }),
    ]);
    expect(await readTable(job.source, job.tables[0])).toEqual([{ id: 11, n: 0, v: 'a' }]);
  });

  it('excludes inheritance children from their parent and from the publication', async () => {
    await pg.sql(`${TABLE}; CREATE TABLE child () INHERITS (t); INSERT INTO child VALUES (1, 'a')`);
    const source = await pg.open();
    const [table] = await describeTables(source, ['t']);
    await source.changeLog.setCapturedTables([table]);
    expect(await readTable(source, captureTable(table))).toEqual([]);
    expect(await pg.sql(`UPDATE child SET v = 'b' RETURNING v`)).toEqual([{ v: 'b' }]);
  });

  it('skips a table without emitting events while the sink does not capture it', async () => {
    await pg.sql(TABLE);
    const job = await pg.startJob();
    job.sink.tables.clear();
    await pg.sql(
      `INSERT INTO t VALUES (1); TRUNCATE t; ALTER TABLE t ADD n int; INSERT INTO t VALUES (2)`,
    );
    expect(await job.readChanges()).toEqual([]);
    job.sink.tables.set('t', captureTable((await describeTables(job.source, ['t']))[0]));
    await pg.sql('INSERT INTO t VALUES (3)');
    expect(await job.readChanges()).toEqual([createUpsert({ id: 3, v: null, n: null })]);
  });
});

describe('positions', () => {
  it('does not advance inside a transaction, and resumes without loss or duplicates', async () => {
    await pg.sql(TABLE);
    const job = await pg.startJob();
    await pg.sql('INSERT INTO t VALUES (1)');
    await job.readChanges();
    await pg.sql('INSERT INTO t VALUES (2), (3)');
    job.sink.isFull = true;
    while (job.sink.entries.length === 0) await job.reader.read(100);
    expect([job.sink.entries.length, job.reader.inTransaction]).toEqual([1, true]);
    const { position } = job.reader;
    job.reader.confirmPosition(position);
    await job.source.close();

    const source = await pg.open();
    const sink = new ChangeCollector(job.tables);
    const reader = await source.changeLog.openReader(position, sink);
    expect(await catchUp(source, reader, sink)).toEqual(
      [2, 3].map((id) => createUpsert({ id, v: null })),
    );
  });

  it('resumes with a transaction whose changes were logged before the position', async () => {
    await pg.sql(TABLE);
    const job = await pg.startJob();
    const earlySession = await pg.openSession();
    await earlySession('BEGIN; INSERT INTO t VALUES (1)');
    await pg.sql('INSERT INTO t VALUES (2)');
    expect(await job.readChanges()).toEqual([createUpsert({ id: 2, v: null })]);
    const { position } = job.reader;
    // This transaction's first change is exactly at `position`.
    await pg.sql('INSERT INTO t VALUES (3)');
    await earlySession('COMMIT');
    job.reader.confirmPosition(position);
    await job.source.close();

    const source = await pg.open();
    expect(
      await catchUp(source, await source.changeLog.openReader(position, job.sink), job.sink),
    ).toEqual([3, 1].map((id) => createUpsert({ id, v: null })));
  });

  it('confirms only the requested position, and advances past writes to other tables', async () => {
    await pg.sql(TABLE);
    const job = await pg.startJob();
    const getConfirmedLsn = async () =>
      (
        await pg.sql(
          `SELECT (confirmed_flush_lsn - '0/0')::text AS lsn FROM pg_replication_slots WHERE active`,
        )
      )[0].lsn;
    await pg.sql('CREATE TABLE other AS SELECT generate_series(1, 20000)');
    await job.readChanges();
    expect(job.source.positions.isAtOrAfter(job.start, { lsn: await getConfirmedLsn() })).toBe(
      true,
    );
    const lag = await job.source.changeLog.measureLag(job.start);
    expect(Math.min(lag.lagBytes, Number(lag.retainedBytes))).toBeGreaterThan(500_000);

    await waitUntil(async () => {
      await pg.sql('CHECKPOINT');
      await job.readChanges();
      job.reader.confirmPosition(job.reader.position);
      const { lagBytes, retainedBytes } = await job.source.changeLog.measureLag(
        job.reader.position,
      );
      expect([lagBytes, await getConfirmedLsn()]).toEqual([0, job.reader.position.lsn]);
      expect(retainedBytes).toBeLessThan(50_000);
    });
  });

  it('reaches the current position after an asynchronous commit, open transaction or WAL switch', async () => {
    await pg.sql(TABLE);
    const job = await pg.startJob();
    await (
      await pg.openSession()
    )('BEGIN; INSERT INTO t VALUES (1)');
    await pg.sql('SET synchronous_commit = off; INSERT INTO t VALUES (2)');
    expect(await job.readChanges()).toEqual([createUpsert({ id: 2, v: null })]);
    await pg.sql('SELECT pg_switch_wal()');
    expect(await job.readChanges()).toEqual([]);
  });

  /** Runs `action` while the commit of `sql` waits for a standby, at most until `release`. */
  async function runWithBlockedCommit(sql: string, action) {
    const setStandbyNames = async (names: string) => {
      await pg.sql(`ALTER SYSTEM SET synchronous_standby_names = '${names}'`);
      await pg.sql('SELECT pg_reload_conf()');
    };
    const releaseCommit = () => setStandbyNames('');
    await setStandbyNames('absent');
    await pg.sql('CHECKPOINT');
    const commit = (await pg.openSession())(sql);
    try {
      await action(releaseCommit);
    } finally {
      await releaseCommit();
      await commit;
    }
  }

  it('waits for a logged commit that a synchronous standby keeps invisible', async () => {
    await pg.sql(TABLE);
    const job = await pg.startJob();
    await runWithBlockedCommit('INSERT INTO t VALUES (1)', async (releaseCommit) => {
      while (job.sink.entries.length === 0) await job.reader.read(100);
      const visible = job.reader.waitUntilVisible();
      expect(await isSettledAfterDelay(visible, pg.sql)).toBe(false);
      await releaseCommit();
      await visible;
      expect(await readTable(job.source, job.tables[0])).toHaveLength(1);
    });
  });

  it('looks up a new column only after its commit is visible', async () => {
    await pg.sql(TABLE);
    const job = await pg.startJob();
    await runWithBlockedCommit(
      'ALTER TABLE t ADD c int; INSERT INTO t VALUES (1)',
      async (releaseCommit) => {
        const reading = (async () => {
          for (;;) for (const event of await job.reader.read(100)) return event;
        })();
        await isSettledAfterDelay(reading, pg.sql);
        await releaseCommit();
        expect(await reading).toMatchObject({ kind: 'altered', table: getTableId('t') });
      },
    );
  });
});

describe('the connection', () => {
  it('applies back-pressure while unread, keeps sending status, and loses no changes', async () => {
    await pg.sql(TABLE);
    const job = await pg.startJob();
    await pg.sql(`INSERT INTO t SELECT i, repeat('x', 100000) FROM generate_series(1, 400) i`);
    const sender = `SELECT wait_event, reply_time FROM pg_stat_replication JOIN pg_stat_activity USING (pid)`;
    let blocked;
    await waitUntil(async () => {
      [blocked] = await pg.sql(sender);
      expect(blocked.wait_event).toBe('WalSenderWriteData');
    });
    await waitUntil(async () =>
      expect(+(await pg.sql(sender))[0].reply_time).toBeGreaterThan(+blocked.reply_time),
    );
    expect(await job.readChanges()).toHaveLength(400);
  });

  it('never confirms a position automatically', async () => {
    await pg.sql(TABLE);
    const status = `SELECT confirmed_flush_lsn, reply_time, flush_lsn FROM pg_replication_slots
      JOIN pg_stat_replication ON pid = active_pid`;
    vi.useFakeTimers({ toFake: ['setInterval', 'clearInterval'] });
    try {
      const job = await pg.startJob();
      const [{ confirmed_flush_lsn }] = await pg.sql(status);
      await pg.sql('INSERT INTO t VALUES (1)');
      expect(await job.readChanges()).toHaveLength(1);
      const readTime = Date.now();
      vi.advanceTimersByTime(20_000);
      await waitUntil(async () =>
        expect(+(await pg.sql(status))[0].reply_time).toBeGreaterThanOrEqual(readTime),
      );
      expect(await pg.sql(status)).toMatchObject([{ confirmed_flush_lsn, flush_lsn: null }]);
    } finally {
      vi.useRealTimers();
    }
  });

  it('times out after a minute without a response to status messages', async () => {
    await pg.sql(TABLE);
    vi.useFakeTimers({ toFake: ['setInterval', 'clearInterval'] });
    try {
      const { reader } = await pg.startJob();
      vi.advanceTimersByTime(60_000);
      await reader.read(0).catch(() => undefined);
      await expect(reader.read(0)).rejects.toThrow('no response from PostgreSQL');
    } finally {
      vi.useRealTimers();
    }
  });

  it('fails with a retryable error when the server terminates it', async () => {
    await pg.sql(TABLE);
    const job = await pg.startJob();
    await pg.sql('SELECT pg_terminate_backend(pid) FROM pg_stat_replication');
    const failure = await job
      .readChanges()
      .then(() => pg.sql('INSERT INTO t VALUES (1)'))
      .then(job.readChanges)
      .catch((error) => error);
    expect(failure).toBeInstanceOf(Error);
    expect(failure).not.toHaveProperty('reason');
  });
});
