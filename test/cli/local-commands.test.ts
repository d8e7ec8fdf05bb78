import { createConnection } from 'mysql2/promise';
import { Client } from 'pg';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { reservePort, startDoris, startPostgres, startS3 } from '../stack';
import { waitUntil } from '../support/wait-until';
import { httpGet } from '../support/http';
import { createS3Bucket } from '../support/s3-files';
import { createTempFile, startStreamingjob, runStreamingjob } from './support';

let postgres, doris, source: Client, target;

beforeAll(async () => {
  [postgres, doris] = await Promise.all([startPostgres(), startDoris()]);
  const getLogin = ({ user, password }) => ({ host: '127.0.0.1', user, password });
  source = new Client({ ...getLogin(postgres), port: postgres.port });
  await source.connect();
  target = await createConnection({ ...getLogin(doris), host: doris.host, port: doris.queryPort });
});
afterAll(async () => {
  await Promise.all([source?.end(), target?.end()]);
  await Promise.all([postgres?.stop(), doris?.stop()]);
});

/** A job that mirrors a new schema, with a table `orders`, into a database of the same name. */
async function createJob(name: string) {
  await source.query(`CREATE SCHEMA ${name};
    CREATE TABLE ${name}.orders (id int PRIMARY KEY, note text);
    INSERT INTO ${name}.orders VALUES (1, 'a'), (2, 'b')`);
  const writeManifest = (changes: { source?: object; target?: object; spec?: object } = {}) => {
    const createKeyRef = (key: string) => ({ name, key });
    const spec = {
      properties: { maxInterval: 1 },
      source: {
        postgres: {
          jdbcUrl: `jdbc:postgresql://127.0.0.1:${postgres.port}/postgres`,
          user: postgres.user,
          passwordSecretRef: createKeyRef('source'),
          database: 'postgres',
          schema: name,
          offset: 'initial',
          ...changes.source,
        },
      },
      target: {
        url: `http://${doris.host}:${doris.httpPort}`,
        queryPort: doris.queryPort,
        user: doris.user,
        passwordSecretRef: createKeyRef('doris'),
        database: name,
        tableCreateProperties: { replication_num: '1' },
        ...changes.target,
      },
      ...changes.spec,
    };
    const stringData = { source: postgres.password, doris: doris.password };
    const documents = [
      {
        apiVersion: 'doris-streaming.dev/v1alpha1',
        kind: 'StreamingJob',
        metadata: { name },
        spec,
      },
      { apiVersion: 'v1', kind: 'Secret', metadata: { name }, stringData },
    ];
    return createTempFile(documents.map((document) => JSON.stringify(document)).join('\n---\n'));
  };
  const select = `SELECT id, note FROM ${name}.orders ORDER BY id`;
  const expectMirrored = async () =>
    expect((await target.query(select))[0]).toEqual((await source.query(select)).rows);
  return { writeManifest, state: createTempFile(), expectMirrored };
}

const countSlots = async () => (await source.query('SELECT FROM pg_replication_slots')).rowCount;

describe('run', () => {
  test('shows progress, serves metrics, resyncs, stops, resumes and cleans up', async () => {
    const { writeManifest, state, expectMirrored } = await createJob('life');
    const args = ['run', writeManifest(), '--state', state];
    const getStatus = async () =>
      JSON.parse((await runStreamingjob(['status', '--state', state, '-o', 'json'])).stdout);
    const port = await reservePort();
    const first = startStreamingjob([...args, '--metrics-port', `${port}`]);
    await waitUntil(() => expect(first.stdout()).toMatch(/life running: 2 rows/));
    await expectMirrored();
    expect(await httpGet(`http://127.0.0.1:${port}/metrics`)).toMatch(/_worker_rows_total 2$/m);
    expect(await getStatus()).toMatchObject({
      phase: 'Running',
      loadStatistic: { scannedRows: 2 },
    });
    expect((await runStreamingjob(['tasks', '--state', state])).stdout).toMatch(
      /SUCCESS .* 2 rows/,
    );
    expect((await runStreamingjob([...args, '--cleanup'])).stderr).toContain(
      'is in use by process',
    );

    await target.query('TRUNCATE TABLE life.orders');
    expect((await runStreamingjob(['resync', 'life', 'orders', '--state', state])).code).toBe(0);
    await waitUntil(expectMirrored);
    expect((await first.stop()).code).toBe(0);
    expect(await getStatus()).toMatchObject({ phase: 'Paused', tables: [{ name: 'orders' }] });

    await source.query(
      "DELETE FROM life.orders WHERE id = 1; INSERT INTO life.orders VALUES (3, 'c')",
    );
    const second = startStreamingjob(args);
    await waitUntil(expectMirrored);
    await second.stop('SIGKILL');

    expect(await countSlots()).toBe(1);
    expect((await runStreamingjob([...args, '--cleanup'])).code).toBe(0);
    expect(await countSlots()).toBe(0);
    await expectMirrored();
  });

  test('exits with 2 and the reason when stalled, and with 0 when finished', async () => {
    const { writeManifest, state, expectMirrored } = await createJob('once');
    await source.query('CREATE TABLE once.keyless (a int)');
    const runJob = (fields = {}) =>
      runStreamingjob([
        'run',
        writeManifest({ source: { offset: 'snapshot', ...fields } }),
        '--state',
        state,
      ]);
    expect(await runJob()).toMatchObject({
      code: 2,
      stderr: expect.stringMatching(/^once stalled \(\w+\): .*keyless/m),
    });
    expect((await runStreamingjob(['status', '--state', state])).stdout).toContain(
      'Paused (Stalled)',
    );
    expect((await runJob({ excludeTables: ['keyless'] })).code).toBe(0);
    await expectMirrored();
    expect((await runStreamingjob(['status', '--state', state])).stdout).toMatch(
      /Phase: +Finished/,
    );
  });

  test('resumes after a mistyped target database, which it cannot create, is corrected', async () => {
    const { writeManifest, state, expectMirrored } = await createJob('typo');
    await target.query(`CREATE USER typo IDENTIFIED BY '${doris.password}'`);
    await target.query('GRANT SELECT_PRIV, LOAD_PRIV, CREATE_PRIV ON typo.* TO typo');
    const runJob = (database: string) => {
      const file = writeManifest({
        source: { offset: 'snapshot' },
        target: { user: 'typo', database },
      });
      return runStreamingjob(['run', file, '--state', state]);
    };
    expect((await runJob('tpyo')).stderr).toMatch(/MissingDorisPrivilege.*CREATE DATABASE/);
    expect((await runJob('typo')).code).toBe(0);
    await expectMirrored();
    expect((await runJob('other')).stderr).toContain('spec.target.database cannot be edited');
  });

  test('rejects a position without a slot while slotName is still mutable', async () => {
    const { writeManifest, state } = await createJob('placed');
    const runJob = (fields = {}) => {
      const file = writeManifest({ source: { offset: '{"lsn":"1"}', ...fields } });
      return runStreamingjob(['run', file, '--state', state]);
    };
    expect((await runJob()).stderr).toMatch(/stalled \(InvalidOffset\): .*slotName/);
    const named = await runJob({ slotName: 'absent', publicationName: 'absent' });
    expect(named.stderr).toMatch(/stalled .*absent/);
  });
});

describe('check', () => {
  async function runCheck(file: string, ...flags: string[]) {
    const { code, stdout, stderr } = await runStreamingjob(['check', file, '-o', 'json', ...flags]);
    expect(stderr).toBe('');
    const findings = JSON.parse(stdout);
    const getFindings = (level: string) => findings.filter((finding) => finding.level === level);
    const getReasons = (level: string) => getFindings(level).map(({ reason }) => reason);
    return { code, stdout, getFindings, getReasons };
  }
  const listDatabases = async () => JSON.stringify((await target.query('SHOW DATABASES'))[0]);

  test('passes a valid job with warnings, and changes nothing', async () => {
    const { writeManifest } = await createJob('sound');
    const before = [await listDatabases(), await countSlots()];
    const { code, stdout } = await runStreamingjob(['check', writeManifest()]);
    expect(stdout).toMatch(/^warning +SlotSizeUnlimited: .*ALTER SYSTEM/m);
    expect(stdout).toMatch(/^ok +Loads into sound reach a backend$/m);
    expect([code, await listDatabases(), await countSlots()]).toEqual([0, ...before]);
  });

  test('reports all problems together, with statements that fix them', async () => {
    const { writeManifest } = await createJob('weak');
    await source.query(`CREATE TABLE weak.keyless (a int);
      CREATE ROLE app; ALTER TABLE weak.orders OWNER TO app; ALTER TABLE weak.keyless OWNER TO app;
      CREATE USER weak PASSWORD '${postgres.password}'`);
    await target.query(`CREATE USER weak IDENTIFIED BY '${doris.password}'`);
    const writeWeakUserManifest = (includeTables: string[], publicationName?: string) =>
      writeManifest({
        source: { user: 'weak', includeTables, publicationName },
        target: { user: 'weak' },
      });

    const { code, stdout, getFindings } = await runCheck(
      writeWeakUserManifest(['orders', 'keyless', 'typo']),
    );
    expect(code).toBe(1);
    expect(stdout).toMatch(/no table \\"typo/);
    expect(stdout).toMatch(/keyless.*primary key/);
    for (const { reason, message } of [...getFindings('error'), ...getFindings('warning')]) {
      const [, statement] =
        /run: ((?:GRANT|ALTER ROLE|CREATE PUBLICATION) [^;]*)/i.exec(message) ?? [];
      if (statement) await (reason.includes('Doris') ? target : source).query(statement);
    }
    const fixed = await runCheck(writeWeakUserManifest(['orders'], 'doris'));
    expect([fixed.getFindings('error'), fixed.getReasons('warning')]).toEqual([
      [],
      ['SlotSizeUnlimited'],
    ]);
  });

  test('checks the source while the target is unreachable, and vice versa', async () => {
    const { writeManifest } = await createJob('apart');
    const closedPort = await reservePort();
    const noDoris = await runCheck(writeManifest({ target: { queryPort: closedPort } }));
    expect(noDoris.getReasons('error')).toEqual(['DorisUnreachable']);
    expect(noDoris.stdout).toContain('1 of 1 tables');

    const jdbcUrl = `jdbc:postgresql://127.0.0.1:${closedPort}/postgres`;
    const backendUrls = [`http://127.0.0.1:${closedPort}`];
    const noSource = await runCheck(
      writeManifest({ source: { jdbcUrl }, target: { backendUrls } }),
    );
    expect(noSource.getReasons('error')).toEqual([expect.any(String), 'DorisUnreachable']);
  });

  test('reports the mismatch of a user-managed table', async () => {
    const { writeManifest } = await createJob('own');
    await target.query('CREATE DATABASE own');
    await target.query(`CREATE TABLE own.orders (id INT NOT NULL, other INT) UNIQUE KEY(id)
      DISTRIBUTED BY HASH(id) BUCKETS 1 PROPERTIES ("replication_num" = "1")`);
    expect((await runCheck(writeManifest())).getFindings('error')).toMatchObject([
      { reason: 'TargetTableMismatch', message: expect.stringContaining('ADD COLUMN `note`') },
    ]);
  });

  test('round-trips edge-case values, and drops its table', async () => {
    const { writeManifest } = await createJob('trip');
    const { getFindings, stdout } = await runCheck(writeManifest(), '--round-trip');
    expect(getFindings('error')).toEqual([]);
    expect(stdout).toContain('were read back exactly');
    expect((await target.query('SHOW TABLES FROM trip'))[0]).toEqual([]);
  });

  test("checks an S3 job's bucket and target table", async () => {
    const { writeManifest } = await createJob('files');
    const store = await startS3();
    try {
      await createS3Bucket(store);
      const s3 = {
        uri: 's3://files/*.csv',
        endpoint: store.endpoint,
        usePathStyle: true,
        format: 'csv',
      };
      const file = writeManifest({
        spec: { source: { s3 }, sql: 'INSERT INTO t SELECT * FROM S3()' },
      });
      const env = { AWS_ACCESS_KEY_ID: store.accessKey, AWS_SECRET_ACCESS_KEY: store.secretKey };
      const { stdout } = await runStreamingjob(['check', file], { env });
      expect(stdout).toMatch(/^warning +NoFiles: /m);
      expect(stdout).toMatch(/^error +TargetTableMissing: .*`files`.`t`/m);
    } finally {
      await store.stop();
    }
  });
});
