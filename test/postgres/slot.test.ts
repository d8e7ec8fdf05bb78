import { writeFile } from 'fs/promises';
import { describe, expect, it } from 'vitest';
import { parseLsn } from '../../src/cdc/postgres/position';
import { backUpDataDirectory } from '../support/data-backup';
import { waitUntil } from '../support/wait-until';
import { captureTable, catchUp, ChangeCollector, readTable } from '../support/source-harness';
import { createUpsert, describeTables, isSettledAfterDelay, usePostgres } from './support';

const pg = usePostgres();
const TABLE = 'CREATE TABLE t (id int PRIMARY KEY)';
const getJobObjectName = (prefix: string) => `doris_${prefix}_${pg.jobUid.replace('-', '_')}`;
const matchStallError = (reason: string, text: string) => ({
  reason,
  message: expect.stringContaining(text),
});

async function createUserManagedObjects() {
  const name = getJobObjectName('users');
  await pg.sql(`${TABLE}; CREATE PUBLICATION ${name} FOR TABLE t`);
  await pg.sql(`SELECT pg_create_logical_replication_slot('${name}', 'pgoutput')`);
  return { slotName: name, publicationName: name };
}

async function findObjects(...names: string[]) {
  const rows = await pg.sql(
    `SELECT slot_name AS name FROM pg_replication_slots WHERE slot_name = ANY($1)
     UNION ALL SELECT pubname FROM pg_publication WHERE pubname = ANY($1)`,
    [names],
  );
  return rows.map(({ name }) => name);
}

describe('publishing', () => {
  it('publishes exactly the specified tables, except those whose updates would then fail', async () => {
    await pg.sql(`${TABLE}; CREATE TABLE "U ""x" (id int PRIMARY KEY); CREATE TABLE keyless (id int);
      CREATE TABLE nothing (id int PRIMARY KEY); ALTER TABLE nothing REPLICA IDENTITY NOTHING`);
    const source = await pg.open();
    const publishTables = async (names: string[]) => {
      await source.changeLog.setCapturedTables(await describeTables(source, names));
      const rows = await pg.sql(
        'SELECT tablename FROM pg_publication_tables WHERE pubname = $1 ORDER BY 1',
        [getJobObjectName('pub')],
      );
      return rows.map(({ tablename }) => tablename);
    };
    const allNames = (await source.catalog.listTables()).map(({ name }) => name);
    expect(await publishTables(allNames)).toEqual(['U "x', 't']);
    expect(await publishTables(['U "x'])).toEqual(['U "x']);
    expect(await publishTables([])).toEqual([]);
  });

  it('unpublishes a table that has lost its replica identity, so that its writes succeed', async () => {
    await pg.sql(`${TABLE}; CREATE TABLE keyless (id int PRIMARY KEY);
      CREATE TABLE full_identity (id int PRIMARY KEY);
      ALTER TABLE full_identity REPLICA IDENTITY FULL;
      CREATE TABLE root (id int PRIMARY KEY) PARTITION BY LIST (id);
      CREATE TABLE leaf PARTITION OF root DEFAULT`);
    const job = await pg.startJob();
    await pg.sql(`ALTER TABLE keyless DROP CONSTRAINT keyless_pkey;
      ALTER TABLE leaf REPLICA IDENTITY NOTHING`);
    await expect(pg.sql('DELETE FROM keyless')).rejects.toThrow('replica identity');
    // CREATE INDEX CONCURRENTLY holds this lock, and would deadlock with a longer wait.
    await pg.sql('BEGIN; LOCK keyless IN SHARE UPDATE EXCLUSIVE MODE');
    await expect(job.source.changeLog.unblockWrites?.()).rejects.toThrow('lock timeout');
    await pg.sql('COMMIT');
    await job.source.changeLog.unblockWrites?.();
    await pg.sql('DELETE FROM keyless; DELETE FROM root');
    expect(await job.detectUnloggedChanges()).toMatchObject([
      { kind: 'invalidated', table: 'keyless' },
      { kind: 'invalidated', table: 'root' },
    ]);
  });

  it('waits only for earlier writers of an added table, even after a restart', async () => {
    await pg.sql(TABLE);
    const job = await pg.startJob();
    await pg.sql('CREATE TABLE u (id int PRIMARY KEY); CREATE TABLE other (id int)');
    await (
      await pg.openSession()
    )('BEGIN; INSERT INTO other VALUES (1)');
    const writer = await pg.openSession();
    await writer('BEGIN; INSERT INTO u VALUES (1)');
    const tables = await describeTables(job.source, ['t', 'u']);

    const interrupted = await pg.open();
    const firstTry = interrupted.changeLog.setCapturedTables(tables);
    await waitUntil(async () =>
      expect((await describeTables(job.source, ['u']))[0].detail).toHaveProperty('membership'),
    );
    expect(await isSettledAfterDelay(firstTry, pg.sql)).toBe(false);
    await interrupted.close();
    const secondTry = job.source.changeLog.setCapturedTables(tables);
    expect(await isSettledAfterDelay(secondTry, pg.sql)).toBe(false);
    await writer('COMMIT');
    await secondTry;

    await job.readChanges();
    const added = captureTable(tables[1]);
    job.sink.tables.set('u', added);
    expect(await readTable(job.source, added)).toEqual([{ id: 1 }]);
    await pg.sql('INSERT INTO u VALUES (2)');
    expect(await job.readChanges()).toEqual([createUpsert({ id: 2 }, 'u')]);
  });

  it('also waits for a writer that began during the wait, which the old sender may omit', async () => {
    await pg.sql(TABLE);
    const job = await pg.startJob();
    await pg.sql('CREATE TABLE u (id int PRIMARY KEY)');
    const [earlier, later] = [await pg.openSession(), await pg.openSession()];
    await earlier('BEGIN; INSERT INTO u VALUES (1)');
    const publishing = job.source.changeLog.setCapturedTables(
      await describeTables(job.source, ['t', 'u']),
    );
    expect(await isSettledAfterDelay(publishing, pg.sql)).toBe(false);
    await later('BEGIN; INSERT INTO u VALUES (2)');
    await earlier('COMMIT');
    expect(await isSettledAfterDelay(publishing, pg.sql)).toBe(false);
    await later('COMMIT');
    await publishing;
  });

  it("waits for a writer that began during the user's ADD TABLE, but not at a restart", async () => {
    const spec = await createUserManagedObjects();
    const job = await pg.startJob({ source: await pg.open(spec) });
    await pg.sql('CREATE TABLE u (id int PRIMARY KEY)');
    const [owner, writer, other] = [
      await pg.openSession(),
      await pg.openSession(),
      await pg.openSession(),
    ];
    await other('BEGIN; INSERT INTO t VALUES (1)');
    await owner(`BEGIN; ALTER PUBLICATION ${spec.publicationName} ADD TABLE u`);
    await writer('BEGIN; INSERT INTO u VALUES (1)');
    await owner('COMMIT');
    const tables = await describeTables(job.source, ['t', 'u']);
    const publishing = job.source.changeLog.setCapturedTables(tables);
    expect(await isSettledAfterDelay(publishing, pg.sql)).toBe(false);
    await writer('COMMIT');
    await publishing;
    expect(await readTable(job.source, captureTable(tables[1]))).toEqual([{ id: 1 }]);

    await writer('BEGIN; INSERT INTO u VALUES (2)');
    await (await pg.open(spec)).changeLog.setCapturedTables(tables);
  });

  // PostgreSQL 15.2, for example, would send no further changes of the table.
  it.each(['our', "the user's"])(
    'starts a new sender after a writer of a table added to %s publication',
    async (owner) => {
      const userManaged = await createUserManagedObjects();
      const spec = owner === 'our' ? {} : userManaged;
      const job = await pg.startJob({ source: await pg.open(spec) });
      const listSenders = () => pg.sql('SELECT pid FROM pg_stat_replication');
      await pg.sql('CREATE TABLE u (id int PRIMARY KEY)');
      const writer = await pg.openSession();
      await writer('BEGIN; INSERT INTO u VALUES (1); INSERT INTO t VALUES (1)');
      await pg.sql(`ALTER PUBLICATION ${userManaged.publicationName} ADD TABLE u`);
      const tables = await describeTables(job.source, ['t', 'u']);
      const publishing = job.source.changeLog.setCapturedTables(tables);
      await waitUntil(async () =>
        expect((await describeTables(job.source, ['u']))[0].detail).toHaveProperty('membership'),
      );
      await writer('COMMIT');
      await publishing;
      const streamStartPosition = await job.source.changeLog.getCurrentPosition();
      job.sink.tables.set('u', captureTable(tables[1]));
      const first = await listSenders();
      await pg.sql('INSERT INTO t VALUES (2); INSERT INTO u VALUES (2)');
      const changes = [
        createUpsert({ id: 1 }),
        createUpsert({ id: 2 }),
        createUpsert({ id: 2 }, 'u'),
      ];
      expect(await job.readChanges()).toEqual(changes);
      expect(await listSenders()).not.toEqual(first);
      await job.source.close();

      const source = await pg.open(spec);
      await source.changeLog.setCapturedTables(tables);
      const reader = await source.changeLog.openReader(job.start, job.sink, [streamStartPosition]);
      expect(await catchUp(source, reader, job.sink)).toEqual(changes);
    },
  );
});

describe('offsets', () => {
  it('starts a user-managed slot at the current position, after a transaction that predates the publication', async () => {
    const { slotName } = await createUserManagedObjects();
    await pg.sql('INSERT INTO t VALUES (1); CREATE TABLE other (id int)');
    const writer = await pg.openSession();
    await writer('BEGIN; INSERT INTO other VALUES (1)');
    const source = await pg.open({ slotName });
    const tables = await describeTables(source, ['t']);
    await source.changeLog.setCapturedTables(tables);
    const startPromise = source.changeLog.resolveStartPosition('latest');
    expect(await isSettledAfterDelay(startPromise, pg.sql)).toBe(false);
    await writer('COMMIT');
    const sink = new ChangeCollector(tables.map((table) => captureTable(table)));
    const reader = await source.changeLog.openReader(await startPromise, sink);
    await pg.sql('INSERT INTO t VALUES (2)');
    expect(await catchUp(source, reader, sink)).toEqual([createUpsert({ id: 2 })]);
  });

  it('starts at an LSN in hexadecimal or decimal format', async () => {
    const source = await pg.open(await createUserManagedObjects());
    await pg.sql('INSERT INTO t VALUES (1)');
    const [{ lsn, decimal }] = await pg.sql(
      `SELECT lsn, (lsn - '0/0')::text AS decimal FROM pg_current_wal_lsn() lsn`,
    );
    await pg.sql('INSERT INTO t VALUES (2)');
    const start = await source.changeLog.resolveStartPosition(`{"lsn":"${lsn}"}`);
    expect(source.positions.formatOffset(start)).toBe(`{"lsn":"${decimal}"}`);
    expect(
      await source.changeLog.resolveStartPosition(source.positions.formatOffset(start)),
    ).toEqual(start);
    expect(await source.changeLog.resolveStartPosition(`{ "lsn": ${decimal} }`)).toEqual(start);
    const sink = new ChangeCollector([captureTable((await describeTables(source, ['t']))[0])]);
    expect(await catchUp(source, await source.changeLog.openReader(start, sink), sink)).toEqual([
      createUpsert({ id: 2 }),
    ]);
  });

  // PostgreSQL 18 only warns, and skips the changes.
  it('stalls on an offset that precedes the publication, without advancing past it', async () => {
    const { slotName } = await createUserManagedObjects();
    const [{ lsn }] = await pg.sql('SELECT pg_current_wal_lsn() AS lsn');
    await pg.sql('INSERT INTO t VALUES (1)');
    const [{ skippedLsn }] = await pg.sql('SELECT pg_current_wal_lsn() AS "skippedLsn"');
    await pg.sql('CREATE PUBLICATION later FOR TABLE t');
    await pg.sql('INSERT INTO t VALUES (2); ALTER ROLE postgres SET client_min_messages = error');
    const source = await pg.open({ slotName, publicationName: 'later' });
    const sink = new ChangeCollector([captureTable((await describeTables(source, ['t']))[0])]);
    const reader = await source.changeLog.openReader(
      await source.changeLog.resolveStartPosition(`{"lsn":"${lsn}"}`),
      sink,
    );
    await expect(catchUp(source, reader, sink)).rejects.toMatchObject(
      matchStallError('PositionLost', 'later'),
    );
    expect(sink.entries).toEqual([]);
    expect(BigInt(reader.position.lsn) < parseLsn(skippedLsn)).toBe(true);
  });

  it('rejects an offset from before a table was added to the publication', async () => {
    const spec = await createUserManagedObjects();
    const readOffset = async () =>
      JSON.stringify((await pg.sql('SELECT pg_current_wal_lsn() AS lsn'))[0]);
    await pg.sql('CREATE TABLE u (id int PRIMARY KEY)');
    const earlyOffset = await readOffset();
    await pg.sql('INSERT INTO u VALUES (1)');
    await pg.sql(`ALTER PUBLICATION ${spec.publicationName} ADD TABLE u`);
    const source = await pg.open(spec);
    const tables = await describeTables(source, ['t', 'u']);
    await expect(source.changeLog.resolveStartPosition(earlyOffset, tables)).rejects.toMatchObject(
      matchStallError('InvalidOffset', 'table u'),
    );
    await source.changeLog.resolveStartPosition(earlyOffset, tables.slice(0, 1));

    // A checkpoint logs the running transactions, from which the slot takes its catalog_xmin.
    await waitUntil(async () => {
      await pg.sql('CHECKPOINT');
      await pg.sql('SELECT pg_replication_slot_advance($1, pg_current_wal_lsn())', [spec.slotName]);
      await source.changeLog.resolveStartPosition(await readOffset(), tables);
    });
  });

  it('rejects an offset that the slot cannot provide, and creates no slot for it', async () => {
    const source = await pg.open(await createUserManagedObjects());
    for (const [offset, cause] of [
      ['{"lsn":"1"}', 'precedes'],
      ['{"lsn":"FF/0"}', 'beyond the end'],
      ['{"lsn":9007199254740993}', 'Invalid PostgreSQL offset'],
      ['{"file":"binlog.1"}', 'Invalid PostgreSQL offset'],
      ['earliest', 'Invalid PostgreSQL offset'],
    ]) {
      await expect(source.changeLog.resolveStartPosition(offset)).rejects.toMatchObject(
        matchStallError('InvalidOffset', cause),
      );
    }
    await expect(
      (await pg.open()).changeLog.resolveStartPosition('{"lsn":"1"}'),
    ).rejects.toMatchObject(matchStallError('InvalidOffset', 'slotName'));
    expect(await findObjects(getJobObjectName('cdc'))).toEqual([]);
  });
});

describe('a lost position', () => {
  const setMaxSlotWalSize = async (size: string) => {
    await pg.sql(`ALTER SYSTEM SET max_slot_wal_keep_size = '${size}'`);
    await pg.sql('SELECT pg_reload_conf()');
  };
  const lossScenarios = {
    'no longer exists': () =>
      pg.sql('SELECT pg_drop_replication_slot($1)', [getJobObjectName('cdc')]),
    'has moved past': () =>
      pg.sql('SELECT pg_replication_slot_advance($1, pg_current_wal_lsn())', [
        getJobObjectName('cdc'),
      ]),
    // Simulates a tool that recreates a missing slot, which conceals the gap.
    'moved past the job': async () => {
      await pg.sql('SELECT pg_drop_replication_slot($1)', [getJobObjectName('cdc')]);
      await pg.sql(`SELECT pg_create_logical_replication_slot($1, 'pgoutput')`, [
        getJobObjectName('cdc'),
      ]);
    },
    'cannot decode': async () => {
      await pg.sql(`DROP PUBLICATION ${getJobObjectName('pub')}`);
      await pg.sql('INSERT INTO t VALUES (2)');
    },
    'is invalid': async () => {
      await setMaxSlotWalSize('0');
      await waitUntil(async () => {
        await pg.sql('SELECT pg_current_xact_id(), pg_switch_wal(); CHECKPOINT');
        expect(
          await pg.sql('SELECT wal_status FROM pg_replication_slots WHERE slot_name = $1', [
            getJobObjectName('cdc'),
          ]),
        ).toEqual([{ wal_status: 'lost' }]);
      });
      await setMaxSlotWalSize('-1');
    },
  };

  it.each(Object.keys(lossScenarios))(
    'stalls with "%s", and recovers from a new start position',
    async (cause) => {
      await pg.sql(TABLE);
      const { source, start, sink, reader } = await pg.startJob();
      await reader.close();
      await waitUntil(async () =>
        expect(await pg.sql('SELECT FROM pg_replication_slots WHERE active')).toEqual([]),
      );
      await pg.sql('INSERT INTO t VALUES (1)');
      await lossScenarios[cause]();
      const reading = source.changeLog
        .openReader(start, sink)
        .then((reopened) => catchUp(source, reopened, sink));
      await expect(reading).rejects.toMatchObject(matchStallError('PositionLost', cause));

      const job = await pg.startJob();
      await pg.sql('INSERT INTO t VALUES (3)');
      expect(await job.readChanges()).toEqual([createUpsert({ id: 3 })]);
    },
  );

  it('stalls on a position from another server or an abandoned timeline', async () => {
    await pg.sql(TABLE);
    const { source, start, sink, reader } = await pg.startJob();
    await reader.close();
    for (const [change, cause] of [
      [{ systemId: '1' }, 'another PostgreSQL server'],
      [{ timeline: '2' }, 'promoted or restored'],
      [{ lsn: String(2 ** 50) }, 'ends before'],
    ] as const) {
      await expect(
        source.changeLog.openReader({ ...start, ...change }, sink),
      ).rejects.toMatchObject(matchStallError('PositionLost', cause));
    }
  });
});

describe('a slot that is behind the position', () => {
  /** Creates a job on `schema`. Returns a function that reads the WAL without confirming it. */
  async function createJob(schema: string) {
    await pg.sql(`CREATE SCHEMA ${schema}; CREATE TABLE ${schema}.t (id int PRIMARY KEY)`);
    const openSource = () => pg.open({ schema, jobUid: schema });
    const { source, sink, start, tables } = await pg.startJob({ source: await openSource() });
    await source.close();
    let position = start;
    return async () => {
      const reopened = await openSource();
      await reopened.changeLog.setCapturedTables([tables[0].source]);
      const reader = await reopened.changeLog.openReader(position, sink);
      const changes = await catchUp(reopened, reader, sink);
      position = reader.position;
      await reopened.close();
      return changes;
    };
  }

  it('resumes without repeating a transaction, also from inside one', async () => {
    await pg.sql(TABLE);
    const { source, reader, sink, readChanges } = await pg.startJob();
    await pg.sql('INSERT INTO t VALUES (1)');
    await readChanges();
    const afterFirst = reader.position;
    await pg.sql('INSERT INTO t VALUES (2)');
    sink.isFull = true;
    while (!reader.inTransaction) await reader.read(100);
    sink.isFull = false;
    for (const position of [reader.position, afterFirst]) {
      const resumed = await source.changeLog.openReader(position, sink);
      expect(await catchUp(source, resumed, sink)).toEqual([createUpsert({ id: 2 })]);
    }
  });

  // PostgreSQL 15.2, for example, omits a table that was being written while it was added.
  it.each([
    ['another job', ['t']],
    ['this job', ['t', 'u']],
  ])('resumes although the old sender omitted a table added for %s', async (_, names) => {
    const spec = await createUserManagedObjects();
    await pg.sql('CREATE TABLE u (id int PRIMARY KEY)');
    const source = await pg.open(spec);
    await source.changeLog.setCapturedTables(await describeTables(source, ['t']));
    const sink = new ChangeCollector([captureTable((await describeTables(source, ['t']))[0])]);
    const reader = await source.changeLog.openReader(
      await source.changeLog.resolveStartPosition('latest'),
      sink,
    );
    const writer = await pg.openSession();
    await writer('BEGIN; INSERT INTO u VALUES (1); INSERT INTO t VALUES (1)');
    await pg.sql(`ALTER PUBLICATION ${spec.publicationName} ADD TABLE u`);
    await writer('INSERT INTO u VALUES (2); COMMIT');
    await catchUp(source, reader, sink);
    await pg.sql('INSERT INTO t VALUES (2)');
    await catchUp(source, reader, sink);
    // Later releases send the next transaction, so the test restores the history from before it.
    const { historyLsn, historyCommit } = reader.position;
    await pg.sql('INSERT INTO u VALUES (3)');
    await catchUp(source, reader, sink);
    const positionBeforeAdd = reader.position;
    const tables = await describeTables(source, names);
    await pg.sql('SELECT pg_current_xact_id()');
    await source.changeLog.setCapturedTables(tables);
    const streamStartPositions = names.includes('u')
      ? [await source.changeLog.getCurrentPosition()]
      : [];
    await catchUp(source, reader, sink);
    await source.close();

    for (const position of [positionBeforeAdd, reader.position]) {
      const resumed = await pg.open(spec);
      await resumed.changeLog.setCapturedTables(tables);
      const resumedReader = await resumed.changeLog.openReader(
        { ...position, historyLsn, historyCommit },
        sink,
        streamStartPositions,
      );
      expect(await catchUp(resumed, resumedReader, sink)).toEqual([]);
      await resumed.close();
    }
  });

  it("stalls once the server's files are restored and its WAL has passed the position", async () => {
    const readers = [];
    for (const schema of ['lost', 'added', 'replaced']) readers.push(await createJob(schema));
    const restoreFiles = await backUpDataDirectory(pg.server);
    const switchWal = 'SELECT pg_logical_emit_message(false, $$$$, $$$$), pg_switch_wal()';
    let sql = await pg.openSession();
    await sql('INSERT INTO lost.t VALUES (1); INSERT INTO replaced.t VALUES (1)');
    await sql(switchWal);
    for (const readChanges of readers) await readChanges();

    await restoreFiles();
    sql = await pg.openSession();
    await sql('INSERT INTO added.t VALUES (2); INSERT INTO replaced.t VALUES (2)');
    await sql(switchWal);
    await sql(switchWal);
    for (const readChanges of readers) {
      await expect(readChanges()).rejects.toMatchObject(matchStallError('PositionLost', 'restore'));
    }
  });
});

it("takes over the slot from a hung predecessor, but never from another job's reader", async () => {
  const spec = await createUserManagedObjects();
  await pg.sql('ALTER TABLE t ADD v text');
  const { start, sink } = await pg.startJob({ source: await pg.open(spec) });
  await pg.sql(`INSERT INTO t SELECT i, repeat('x', 100000) FROM generate_series(1, 400) i`);
  const listSenders = () =>
    pg.sql('SELECT pid, wait_event FROM pg_stat_replication JOIN pg_stat_activity USING (pid)');
  await waitUntil(async () =>
    expect(await listSenders()).toMatchObject([{ wait_event: 'WalSenderWriteData' }]),
  );
  const [{ pid }] = await listSenders();
  const otherJobSource = await pg.open({ ...spec, jobUid: 'other-job' });
  await expect(otherJobSource.changeLog.openReader(start, sink)).rejects.toMatchObject(
    matchStallError('SlotInUse', pg.jobUid),
  );
  expect(await listSenders()).toMatchObject([{ pid }]);

  const successor = await pg.open(spec);
  expect(
    await catchUp(successor, await successor.changeLog.openReader(start, sink), sink),
  ).toHaveLength(400);
});

it('drops a job-managed slot and publication, even in use, but never user-managed ones', async () => {
  const spec = await createUserManagedObjects();
  await pg.startJob();
  const userManaged = await pg.open(spec);
  await userManaged.cleanUp();
  expect(userManaged.listCreatedObjects()).toEqual([]);
  const jobManagedSource = await pg.open();
  expect(await findObjects(getJobObjectName('cdc'), getJobObjectName('pub'))).toHaveLength(2);
  expect(jobManagedSource.listCreatedObjects()).toEqual([
    `replication slot ${getJobObjectName('cdc')}`,
    `publication ${getJobObjectName('pub')}`,
  ]);
  await jobManagedSource.cleanUp();
  await jobManagedSource.cleanUp();
  expect(
    await findObjects(getJobObjectName('cdc'), getJobObjectName('pub'), spec.slotName),
  ).toEqual([spec.slotName, spec.slotName]);
});

it("never drops a predecessor's objects that have a reader, or that the spec names", async () => {
  await pg.sql(TABLE);
  const names = { slotName: getJobObjectName('cdc'), publicationName: getJobObjectName('pub') };
  const { source } = await pg.startJob();
  const { predecessors } = await pg.open({ jobUid: 'successor' });
  expect(await predecessors.describeObjects(pg.jobUid)).toMatchObject({ hasReader: true });
  await expect(predecessors.dropObjects(pg.jobUid)).rejects.toThrow('is active');
  await source.close();

  const moved = await pg.open({ ...names, jobUid: 'successor' });
  expect(await moved.predecessors.describeObjects(pg.jobUid)).toMatchObject({ objects: [] });
  await moved.predecessors.dropObjects(pg.jobUid);
  expect(await findObjects(getJobObjectName('cdc'), getJobObjectName('pub'))).toHaveLength(2);
});

it("detects a predecessor that reads its own publication through the user's slot", async () => {
  const { slotName } = await createUserManagedObjects();
  await pg.startJob({ source: await pg.open({ slotName }) });
  const { predecessors } = await pg.open({ jobUid: 'successor' });
  expect(await predecessors.describeObjects(pg.jobUid)).toMatchObject({
    objects: [`publication ${getJobObjectName('pub')}`],
    hasReader: true,
    slotPosition: expect.any(String),
  });
});

it('resumes after a promotion when its position precedes the new timeline', async () => {
  await pg.sql(TABLE);
  const job = await pg.startJob();
  await job.source.close();
  await pg.sql('INSERT INTO t VALUES (1)');
  await pg.server.restart({
    whileDown: () => writeFile(`${pg.server.dataDirectory}/standby.signal`, ''),
  });
  const standby = await pg.open();
  expect(await standby.catalog.validateServer([], true)).toMatchObject([
    matchStallError('SourceMisconfigured', 'standby'),
  ]);
  expect(await readTable(standby, job.tables[0])).toEqual([{ id: 1 }]);

  const sql = await pg.openSession();
  await sql('SELECT pg_promote()');
  await sql('INSERT INTO t VALUES (2)');
  const source = await pg.open();
  const reader = await source.changeLog.openReader(job.start, job.sink);
  expect(await catchUp(source, reader, job.sink)).toEqual([
    createUpsert({ id: 1 }),
    createUpsert({ id: 2 }),
  ]);
  const diverged = { ...reader.position, timeline: job.start.timeline };
  await reader.close();
  await expect(source.changeLog.openReader(diverged, job.sink)).rejects.toMatchObject(
    matchStallError('PositionLost', 'promoted'),
  );
});
