import { afterEach, expect, test } from 'vitest';
import type { Settings } from '../stack/database';
import { waitUntil } from '../support/wait-until';
import { Flavor, GTID_MODE, TestServer } from './source-fixture';

const TABLE = 'CREATE TABLE t (id int PRIMARY KEY)';
const servers: TestServer[] = [];
afterEach(async () => {
  await Promise.all(servers.splice(0).map((server) => server.stop()));
});

function startPair(flavor: Flavor, settings: Settings) {
  return Promise.all(
    [1, 2].map(async (id) => {
      const serverSettings = { server_id: id, log_bin: `server${id}`, log_slave_updates: 'ON' };
      const server = await TestServer.start(flavor, { ...serverSettings, ...settings });
      servers.push(server);
      return server;
    }),
  );
}

for (const flavor of ['mariadb', 'mysql'] as const) {
  test(`${flavor}: resumes from a promoted replica without lost or duplicate changes`, async () => {
    const [primary, replica] = await startPair(flavor, flavor === 'mysql' ? GTID_MODE : {});
    const { run } = await replica.openSession();
    const byGtid = flavor === 'mysql' ? 'MASTER_AUTO_POSITION = 1' : 'MASTER_USE_GTID = slave_pos';
    const key = flavor === 'mysql' && primary.version >= 8 ? ', GET_MASTER_PUBLIC_KEY = 1' : '';
    const { port, user, password } = primary.database;
    await run(`SET GLOBAL read_only = ON; CHANGE MASTER TO MASTER_HOST = '127.0.0.1', MASTER_PORT = ${port},
      MASTER_USER = '${user}', MASTER_PASSWORD = '${password}', ${byGtid}${key}; START SLAVE`);
    const job = await primary.createJob(TABLE);
    const waitForReplicatedRows = (rowCount: number) =>
      waitUntil(async () =>
        expect(await run(`SELECT id FROM ${job.database}.t`)).toHaveLength(rowCount),
      );
    await waitForReplicatedRows(0);
    await run('STOP SLAVE');
    if (flavor === 'mysql' && primary.version >= 8.3)
      await job.run("SET gtid_next = 'AUTOMATIC:tag'");
    expect(await job.readSummary('INSERT INTO t VALUES (1)')).toEqual(['upsert t 1']);
    const { position } = job.reader;
    await job.run('INSERT INTO t VALUES (2)');
    const targetPosition = await job.source.changeLog.getCurrentPosition();

    job.source = await replica.open(job.database);
    await expect(job.readFrom(position)).rejects.toMatchObject({ reason: 'ReplicaBehind' });
    await run('SET GLOBAL read_only = OFF');
    job.source = await replica.open(job.database);
    await expect(job.readFrom(position)).rejects.toMatchObject({ reason: 'PositionLost' });

    await run('START SLAVE');
    await waitForReplicatedRows(2);
    await run(`STOP SLAVE; INSERT INTO ${job.database}.t VALUES (3)`);
    await job.readFrom(position);
    expect(job.source.positions.isAtOrAfter(job.reader.position, targetPosition)).toBe(false);
    expect(await job.readSummary()).toEqual(['upsert t 2', 'upsert t 3']);
    expect(job.source.positions.isAtOrAfter(job.reader.position, targetPosition)).toBe(true);
    expect(job.reader.position.server).not.toBe(position.server);

    await job.readFrom(job.reader.position);
    await run(
      `ALTER TABLE ${job.database}.t ADD a int; INSERT INTO ${job.database}.t VALUES (4, 0)`,
    );
    expect(await job.readSummary()).toEqual(['altered t', 'upsert t 4']);
  });
}

test('a different server stalls a job without GTIDs, and GTIDs are used once enabled', async () => {
  const [first, second] = await startPair('mysql', {});
  const job = await first.createJob(TABLE);
  await (await second.openSession()).run(`CREATE DATABASE ${job.database}`);
  const otherSource = await second.open(job.database);
  await expect(
    otherSource.changeLog.openReader(job.reader.position, job.sink),
  ).rejects.toMatchObject({
    reason: 'PositionLost',
    message: expect.stringContaining('without GTIDs'),
  });

  await job.run('INSERT INTO t VALUES (1); SET GLOBAL enforce_gtid_consistency = ON');
  const summary = [];
  for (const mode of ['OFF_PERMISSIVE', 'ON_PERMISSIVE', 'ON']) {
    summary.push(...(await job.readSummary(`SET GLOBAL gtid_mode = ${mode}`)));
  }
  summary.push(...(await job.readSummary('INSERT INTO t VALUES (2)')));
  expect(summary).toEqual(['upsert t 1', 'upsert t 2']);
  job.source = await first.open(job.database);
  await job.readFrom(job.reader.position);
  expect(job.reader.position.gtids).toMatch(/^[-0-9a-f]{36}:1$/);
});
