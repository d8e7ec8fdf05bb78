import fs from 'fs';
import { afterAll, beforeAll, expect, it } from 'vitest';
import { createTempFile, startStreamingjob, runStreamingjob } from '../cli/support';
import { startDoris, startMariadb, startPostgres, startS3 } from '../stack';
import { waitUntil } from '../support/wait-until';
import { expectSameRows } from '../support/same-rows';
import { createS3Bucket } from '../support/s3-files';
import { createDorisClient, createMysqlClient, createPostgresClient } from '../support/sql-client';

let doris, servers, clients, files, manifests: string;

beforeAll(async () => {
  servers = await Promise.all([
    startDoris({ version: '4.x' }),
    startPostgres(),
    startMariadb(),
    startS3(),
  ]);
  const [, postgres, mariadb, s3] = servers;
  [doris] = servers;
  clients = {
    pg: createPostgresClient(postgres),
    my: createMysqlClient(mariadb),
    doris: createDorisClient(doris),
  };
  files = await createS3Bucket(s3, 'bucket');

  // Only the addresses and credentials differ from the published statements.
  const statements = fs
    .readFileSync('test/cli/fixtures/examples.sql', 'utf8')
    .replaceAll(':3306', `:${mariadb.port}`)
    .replaceAll(':5432', `:${postgres.port}`)
    .replaceAll(
      '"root", "password" = "123456"',
      `"${mariadb.user}", "password" = "${mariadb.password}"`,
    )
    .replaceAll('"password" = "postgres"', `"password" = "${postgres.password}"`)
    .replace(/"https:[^"]*"/g, `"${s3.endpoint}", "use_path_style" = "true"`)
    .replaceAll('access_key" = ""', `access_key" = "${s3.accessKey}"`)
    .replaceAll('secret_key" = ""', `secret_key" = "${s3.secretKey}"`);
  const { host, httpPort, queryPort, password } = doris;
  const { code, stdout } = await runStreamingjob([
    ...['convert', createTempFile(statements), '--doris-url', `http://${host}:${httpPort}`],
    ...['--doris-query-port', `${queryPort}`, '--doris-password', password],
  ]);
  expect(code).toBe(0);
  manifests = createTempFile(stdout);
});

afterAll(async () => {
  await Promise.all(Object.values(clients).map((client: { close }) => client.close()));
  await Promise.all(servers.map((server) => server.stop()));
});

/** Runs the converted job `name` for the duration of `action`. */
async function withRunningJob(name: string, action: () => Promise<void>) {
  const job = startStreamingjob(['run', manifests, '--name', name, '--state', createTempFile()]);
  await waitUntil(() => expect(job.stdout()).toContain('running'));
  await action();
  expect((await job.stop()).code).toBe(0);
}

async function createTarget(table: string, model: string) {
  await clients.doris.query('DROP DATABASE IF EXISTS db1');
  await clients.doris.query('CREATE DATABASE db1');
  await clients.doris
    .query(`CREATE TABLE db1.${table} (id INT NOT NULL, name VARCHAR(20)) ${model} KEY(id)
    DISTRIBUTED BY HASH(id) BUCKETS 1 PROPERTIES ('replication_num' = '1')`);
}

const waitForRows = (table: string, rows) =>
  waitUntil(async () => expectSameRows(await clients.doris.query(`SELECT * FROM ${table}`), rows));
const buildSetupSql = (table: string) =>
  `CREATE TABLE ${table} (id int PRIMARY KEY, name varchar(20)); INSERT INTO ${table} VALUES (1, 'a'), (2, 'b');`;
const buildChangeSql = (table: string) =>
  `DELETE FROM ${table} WHERE id = 1; INSERT INTO ${table} VALUES (3, 'c');`;

it.each([
  ['my-job', '1,a\nbad,row\n'],
  ['my-job-2', '1,a\n'],
])('the S3 example %s loads its files', async (name, firstFileContent) => {
  await createTarget('tbl1', 'DUPLICATE');
  await files.putAll({
    's3/demo/1.csv': firstFileContent,
    's3/demo/2.csv': '2,b\n',
    's3/demo/3.txt': '3,c\n',
  });
  await withRunningJob(name, () =>
    waitForRows('db1.tbl1', [
      { id: '1', name: 'a' },
      { id: '2', name: 'b' },
    ]),
  );
});

it.each([
  ['mysql-cdc-job', 'my', 'source_db.source_table'],
  ['pg-cdc-job', 'pg', 'source_table'],
])('the cdc_stream example %s replicates its table', async (name, source, table) => {
  await createTarget('target_table', 'UNIQUE');
  await clients[source].query(`CREATE SCHEMA source_db; ${buildSetupSql(table)}`);
  await withRunningJob(name, async () => {
    await clients[source].query(buildChangeSql(table));
    await waitForRows('db1.target_table', await clients[source].query(`SELECT * FROM ${table}`));
  });
});

it('the example multi_table_sync snapshots and replicates its two tables', async () => {
  const tables = ['user_info', 'order_info'];
  await clients.my.query(
    `CREATE DATABASE IF NOT EXISTS test; ${tables.map((t) => buildSetupSql(`test.${t}`)).join('')}`,
  );
  await withRunningJob('multi-table-sync', async () => {
    await clients.my.query(buildChangeSql('test.order_info'));
    for (const table of tables) {
      await waitForRows(
        `target_test_db.${table}`,
        await clients.my.query(`SELECT * FROM test.${table}`),
      );
    }
  });
});

it('the example test_postgres_job replicates only changes', async () => {
  await clients.pg.query(buildSetupSql('test_tbls'));
  await withRunningJob('test-postgres-job', async () => {
    await clients.pg.query(buildChangeSql('test_tbls'));
    await waitForRows('target_test_db.test_tbls', [{ id: '3', name: 'c' }]);
  });
});
