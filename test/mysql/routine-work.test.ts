import { afterAll, afterEach, beforeAll, describe, expect, test } from 'vitest';
import { waitUntil } from '../support/wait-until';
import { TestJob, TestServer } from './source-fixture';

describe.each(['mariadb', 'mysql'] as const)('%s', (flavor) => {
  let server: TestServer;
  beforeAll(async () => {
    server = await TestServer.start(flavor, { log_bin_trust_function_creators: 1 });
  });
  afterEach(() => server.closeConnections());
  afterAll(() => server?.stop());

  test('reports rewritten values only if a column becomes AUTO_INCREMENT', async () => {
    const job = await server.createJob(`CREATE TABLE t (id int AUTO_INCREMENT PRIMARY KEY);
      INSERT INTO t VALUES (1), (5); UPDATE t SET id = 0 WHERE id = 1`);
    for (const [clause, rewritten, hasZero] of [
      ["MODIFY id int AUTO_INCREMENT COMMENT 'a', ALGORITHM = COPY", false, true],
      ["CHANGE id id2 int NOT NULL AUTO_INCREMENT COMMENT 'b'", false, true],
      ["CHANGE id2 id int COMMENT 'b'", false, true],
      ["MODIFY id int AUTO_INCREMENT COMMENT 'b'", true, false],
      ["MODIFY id int AUTO_INCREMENT COMMENT 'c'", false, false],
    ] as const) {
      const changes = await job.readChanges(`ALTER TABLE t ${clause}`);
      expect(changes, clause).toMatchObject([{ kind: 'altered', rewritten }]);
      const rows = await job.run('SELECT * FROM t');
      expect(rows.flatMap(Object.values).includes(0), clause).toBe(hasZero);
    }
  });

  test('rejects only the table that has a column with an unsupported character set', async () => {
    const job = await server.createJob(`CREATE TABLE t (id int PRIMARY KEY, v char(1));
      CREATE TABLE u (id int PRIMARY KEY, v char(1) CHARSET latin1)`);
    const tables = ['t', 'u'].map((name) => job.sink.tables.get(name).source);
    // No current server has an unsupported character set.
    Object.assign(tables[0].columns[1].detail, { charset: 'future' });
    const problems = await job.source.catalog.validateTables(tables);
    expect([...problems.values()]).toEqual([
      { reason: 'UnsupportedType', message: expect.stringContaining('t.v') },
    ]);
    expect(await job.readSummary('ALTER TABLE t ADD w int; ALTER TABLE u ADD w int')).toEqual([
      'invalidated t',
      'altered u',
    ]);
  });

  describe('a statement-format write to an uncaptured table', () => {
    const HEARTBEAT = 'REPLACE INTO heartbeat (id, ts) VALUES (1, NOW(6))';
    const CREATE_TRIGGER = `CREATE TRIGGER propagate AFTER INSERT ON heartbeat
      FOR EACH ROW DELETE FROM t`;

    async function createHeartbeatJob() {
      const job = await server.createJob(`CREATE TABLE t (id int PRIMARY KEY);
        CREATE TABLE heartbeat (id int PRIMARY KEY, ts datetime(6));
        CREATE VIEW v AS SELECT * FROM t;
        CREATE FUNCTION f() RETURNS int DETERMINISTIC BEGIN DELETE FROM t; RETURN 1; END;
        SET binlog_format = STATEMENT`);
      job.sink.tables.delete('heartbeat');
      const table = job.sink.tables.get('t');
      const expectSummary = async (sql: string | undefined, expected: string[]) => {
        job.sink.tables.set('t', table);
        expect(await job.readSummary(sql), sql).toEqual(expected);
      };
      return { job, expectSummary };
    }

    test('is ignored only if the table provably has no trigger', async () => {
      const { job, expectSummary } = await createHeartbeatJob();
      expect(await job.readChanges(HEARTBEAT)).toMatchObject([
        { kind: 'invalidated', cause: expect.stringContaining('GRANT TRIGGER ON') },
      ]);
      await job.run('GRANT TRIGGER ON heartbeat TO cdc; GRANT TRIGGER ON v TO cdc');
      for (const write of [
        HEARTBEAT,
        "UPDATE heartbeat SET ts = '2022-07-01' WHERE id IN (1, 2)",
        `INSERT INTO ${job.database}.heartbeat VALUES (1, NULL) ON DUPLICATE KEY UPDATE ts = VALUES(ts)`,
        'DELETE FROM heartbeat WHERE id = 1',
      ]) {
        await expectSummary(write, []);
      }
      for (const write of [
        'INSERT INTO heartbeat VALUES (f(), NULL)',
        'INSERT INTO v VALUES (1)',
        'UPDATE heartbeat, t SET t.id = 2',
        'DELETE FROM t USING heartbeat, t',
        `${CREATE_TRIGGER}; ${HEARTBEAT}`,
      ]) {
        await expectSummary(write, ['invalidated t']);
      }
      await expectSummary(`DROP TRIGGER propagate; ${HEARTBEAT}`, []);
    });

    test.each(['database', 'global'])('is ignored with a %s TRIGGER grant', async (level) => {
      const { job, expectSummary } = await createHeartbeatJob();
      await job.run(`CREATE USER ${level}_reader IDENTIFIED BY 'reader-secret';
        GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO ${level}_reader;
        GRANT SELECT, TRIGGER ON ${level === 'global' ? '*' : job.database}.* TO ${level}_reader`);
      job.source = await server.open(job.database, { user: `${level}_reader` });
      await job.readFrom(job.reader.position);
      await expectSummary(HEARTBEAT, []);
      await expectSummary(`${CREATE_TRIGGER}; ${HEARTBEAT}`, ['invalidated t']);
    });

    test('invalidates tables if its trigger was dropped later, also across a restart', async () => {
      const { job, expectSummary } = await createHeartbeatJob();
      await job.run(`GRANT TRIGGER ON heartbeat TO cdc; ${CREATE_TRIGGER}; ${HEARTBEAT}`);
      const afterWrite = await job.source.changeLog.getCurrentPosition();
      await job.run('CREATE TABLE marker (id int); DROP TRIGGER propagate');
      // The reader returns at the marker's event, before it reads the DROP TRIGGER.
      while (!job.source.positions.isAtOrAfter(job.reader.position, afterWrite)) {
        for (const { kind } of await job.reader.read(100)) expect(kind).toBe('created');
      }
      await job.readFrom(job.reader.position);
      await expectSummary(undefined, ['invalidated t']);
    });
  });

  test('polls for unlogged changes with a constant number of queries', async () => {
    const createChildren = (count: number) =>
      server.createJob(
        [
          'CREATE TABLE parent (id int PRIMARY KEY)',
          ...Array.from(
            { length: count },
            (_, index) => `CREATE TABLE child${index} (id int PRIMARY KEY,
              CONSTRAINT fk${index} FOREIGN KEY (id) REFERENCES parent (id) ON UPDATE CASCADE)`,
          ),
        ].join(';'),
      );
    const poll = ({ source, sink }: TestJob) =>
      source.changeLog.detectUnloggedChanges([...sink.tables.values()].map((t) => t.source));
    const countPollQueries = async (job: TestJob) => {
      const readQueryCount = async () =>
        Number((await job.run("SHOW GLOBAL STATUS LIKE 'Questions'"))[0].Value);
      const initialCount = await readQueryCount();
      expect(await poll(job)).toEqual([]);
      return (await readQueryCount()) - initialCount - 1;
    };
    const jobs = [await createChildren(1), await createChildren(20)];
    // A definition is cached only once it is more than a second old.
    for (const job of jobs)
      await waitUntil(async () => expect(await countPollQueries(job)).toBeLessThan(8), 20_000);

    await jobs[1].run(`SET sql_log_bin = 0, foreign_key_checks = 0;
      ALTER TABLE child3 DROP FOREIGN KEY fk3;
      ALTER TABLE child3 ADD CONSTRAINT fk3 FOREIGN KEY (id) REFERENCES parent (id) ON DELETE CASCADE`);
    expect(await poll(jobs[1])).toMatchObject([{ kind: 'invalidated', table: { name: 'child3' } }]);
  });
});
