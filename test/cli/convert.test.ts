import { loadAllYaml } from '@kubernetes/client-node';
import fc from 'fast-check';
import { readFileSync } from 'fs';
import { describe, expect, test } from 'vitest';
import { toYaml } from '../../src/cli/convert/convert';
import { convertScript } from '../../src/cli/convert/convert-script';
import { parseManifest } from '../../src/cli/manifest/manifest';
import { createTempFile, runStreamingjob } from './support';

const EXAMPLES = readFileSync('test/cli/fixtures/examples.sql', 'utf8');
const DORIS = { dorisUrl: 'http://doris.invalid:8030', dorisUser: 'root' };

function convertSql(sql: string, destination = {}) {
  const { objects, notes } = convertScript('jobs.sql', sql, { ...DORIS, ...destination });
  const yaml = toYaml(objects);
  const all = loadAllYaml(yaml);
  const jobs = all.filter(({ kind }) => kind === 'StreamingJob');
  const secrets = all.filter(({ kind }) => kind === 'Secret');
  const noteText = notes.map(({ line, message }) => `${line}: ${message}`).join('\n');
  return { yaml, jobs, spec: jobs[0].spec, secrets, noteText };
}

const buildMirrorSql = (
  source = '',
  target = '',
  jobProperties = '',
) => `CREATE JOB j ${jobProperties} ON STREAMING
  FROM MYSQL ("jdbc_url" = "jdbc:mysql://db.invalid", "user" = "u", "database" = "d",
  ${source}) TO DATABASE ods (
  ${target})`;
const buildS3Sql = (
  properties = '',
  table = 'd.t',
) => `CREATE JOB j ON STREAMING DO INSERT INTO ${table}
  SELECT * FROM S3("uri" = "s3://b/*", "format" = "csv",
  ${properties})`;

test('the six examples of the specification convert to manifests that `run` accepts', async () => {
  const { jobs, yaml } = convertSql(EXAMPLES);
  const names = jobs.map(({ metadata }) => metadata.name);
  expect(names.join(' ')).toBe(
    'my-job my-job-2 mysql-cdc-job pg-cdc-job multi-table-sync test-postgres-job',
  );
  expect(jobs[0].spec).toEqual({
    properties: { maxInterval: 30, session: { insert_max_filter_ratio: '0.5' } },
    source: {
      s3: {
        uri: 's3://bucket/s3/demo/*.csv',
        format: 'csv',
        options: { column_separator: ',' },
        endpoint: 'https://s3.ap-southeast-1.amazonaws.com',
        region: 'ap-southeast-1',
      },
    },
    sql: 'INSERT INTO db1.tbl1\nSELECT * FROM S3()',
    target: { url: DORIS.dorisUrl, user: 'root' },
  });
  expect(jobs[3].spec).toMatchObject({
    sql: 'INSERT INTO db1.target_table\nSELECT * FROM cdc_stream()',
    source: { postgres: { schema: 'public', table: 'source_table', offset: 'initial' } },
  });
  expect(jobs[4].spec).toMatchObject({
    source: { mysql: { database: 'test', includeTables: ['user_info', 'order_info'] } },
    target: { database: 'target_test_db', tableCreateProperties: { replication_num: '1' } },
  });
  expect(JSON.stringify(jobs)).not.toContain('123456');
  const passwords = names.map((name) => {
    const { job, credentials } = parseManifest('jobs.yaml', yaml, name);
    const { mysql, postgres } = job.spec.source;
    return credentials.getSecret((mysql ?? postgres)?.passwordSecretRef);
  });
  expect(await Promise.all(passwords)).toEqual([
    '',
    '',
    '123456',
    'postgres',
    '123456',
    'postgres',
  ]);
});

test('every other property of the specification maps to its field', () => {
  const { spec, noteText } = convertSql(
    buildMirrorSql(
      `"exclude_tables" = "a, b,", "table.Orders.target_table" = "o",
       "table.Orders.exclude_columns" = "x,y", "offset" = '{"file":"Bin.01","pos":"4"}',
       "snapshot_split_size" = 10, "snapshot_parallelism" = "2", "skip_snapshot_backfill" = "FALSE",
       "ssl_mode" = "VERIFY-CA", "ssl_rootcert" = "FILE:ca.pem", "server_id" = "5400-5408"`,
      '"load.strict_mode" = "false", "load.max_filter_ratio" = "0.1"',
      'PROPERTIES ("compute_group" = "g")',
    ).replace('STREAMING', "STREAMING COMMENT 'it''s'"),
  );
  expect(spec).toMatchObject({
    comment: "it's",
    properties: { computeGroup: 'g' },
    target: { load: { strictMode: false, maxFilterRatio: 0.1 } },
  });
  expect(spec.source.mysql).toMatchObject({
    excludeTables: ['a', 'b'],
    tables: { Orders: { targetTable: 'o', excludeColumns: ['x', 'y'] } },
    offset: '{"file":"Bin.01","pos":"4"}',
    snapshotSplitSize: 10,
    snapshotParallelism: 2,
    skipSnapshotBackfill: false,
    sslMode: 'verify-ca',
    sslRootcert: { configMapKeyRef: { name: 'j-ca', key: 'ca.crt' } },
    serverId: '5400-5408',
  });
  expect(noteText).toMatch(/^6: .*kubectl create configmap j-ca/m);
});

test('a TLS parameter of jdbc_url is kept, rejected, or reported as overridden', () => {
  const convertUrl = (query: string, properties = '') =>
    convertSql(buildMirrorSql(properties).replace('db.invalid', `db.invalid?${query}`));
  expect(convertUrl('ssl-mode=REQUIRED').spec.source.mysql.jdbcUrl).toMatch(/ssl-mode=REQUIRED$/);
  expect(() => convertUrl('ssl-cert=/client.pem')).toThrow(/"jdbc_url" .* client certificates/);
  expect(convertUrl('ssl-mode=REQUIRED', '"ssl_mode" = "disable"').noteText).toContain(
    'ssl_mode (disable) overrides the TLS mode in jdbc_url',
  );
});

test('S3 keys are moved to the Secret under any of their aliases', () => {
  const keys = '"ACCESS_KEY" = "id", "oss.secret_key" = "key", "AWS_TOKEN" = "token"';
  const { spec, secrets } = convertSql(
    buildS3Sql(`${keys}, "use_path_style" = "true", "skip_lines" = 1`),
  );
  expect(Object.values(secrets[0].stringData)).toEqual(['id', 'key', 'token']);
  expect(spec.source.s3.options).toEqual({ skip_lines: '1' });
  expect(spec.source.s3).toMatchObject({
    usePathStyle: true,
    secretKeySecretRef: { name: 'j-credentials', key: 'secret-key' },
  });
});

test('a different default produces a note only if the statement relies on it', () => {
  const sqlWithTimeZone = buildMirrorSql('', '"load.strict_mode" = "true"').replace(
    'invalid',
    '$&?serverTimezone=UTC',
  );
  for (const difference of ['strict_mode defaults to true', "stored in Doris's time_zone"]) {
    expect(convertSql(buildMirrorSql()).noteText).toContain(difference);
    expect(convertSql(sqlWithTimeZone).noteText).not.toContain(difference);
  }
  expect(convertSql(buildS3Sql()).noteText).toContain('defaults to a comma');
  expect(convertSql(buildS3Sql('"column_separator" = "\\t"')).noteText).not.toContain(
    'defaults to a comma',
  );
  expect(convertSql(EXAMPLES).noteText).toMatch(/mysql-cdc-job: deletes are applied/);
});

test('USE sets the database, and other statements are skipped with a note', () => {
  const { spec, noteText } = convertSql(`use ods;\nCREATE TABLE t (a int)\n${buildS3Sql('', 't')}`);
  expect(spec.target.database).toBe('ods');
  expect(noteText).toMatch(/^2: .*is skipped/);
});

test.each([
  ['Orders_2024', /^orders-2024$/],
  ['db._a__b_', /^a-b$/],
  ['`订单`', /^job-[0-9a-f]{6}$/],
  ['x'.repeat(300), /^x{43}-[0-9a-f]{6}$/],
])('the job %s gets a Kubernetes name', (name, expected) => {
  expect(convertSql(buildS3Sql().replace('JOB j', `JOB ${name}`)).jobs[0].metadata.name).toMatch(
    expected,
  );
});

test('any password is preserved for kubectl and `run`', async () => {
  const fragments = fc.constantFrom(...'\'"\\ \t\n:#-*&!|0o1e.y~é😀\x01', 'null', 'on', '---');
  const passwords = fc.stringOf(fragments, { minLength: 1 }).filter((text) => !text.endsWith('\n'));
  const property = fc.asyncProperty(passwords, async (password) => {
    const literal = password.replace(/['\\]/g, '\\$&');
    const { yaml, secrets, spec } = convertSql(buildMirrorSql(`"password" = '${literal}'`));
    const { credentials } = parseManifest('job.yaml', yaml);
    expect(secrets[0].stringData['source-password']).toBe(password);
    expect(await credentials.getSecret(spec.source.mysql.passwordSecretRef)).toBe(password);
  });
  await fc.assert(property, { seed: 1, numRuns: 150 });
});

describe('reports the line and cause, without secrets, for', () => {
  test.each([
    [
      'an unknown property',
      buildMirrorSql('"pasword" = "hunter2"'),
      /:3: "pasword" .*mean "password"/,
    ],
    [
      'an unknown S3 property',
      buildS3Sql('"s3.secert_key" = "hunter2"'),
      /:3: .*mean "s3.secret_key"/,
    ],
    [
      'a duplicate property',
      buildS3Sql('"s3.region" = "a", "region" = "b"'),
      /:3: .*repeats "s3.region"/,
    ],
    [
      'a value out of range',
      buildMirrorSql('', '"load.max_filter_ratio" = "2"'),
      /:4: "load.max_filter/,
    ],
    ['a rule violation', buildMirrorSql('"offset" = "first"'), /:3: "offset" .*must be initial/],
    [
      'a missing property',
      buildMirrorSql().replace('"user" = "u",', ''),
      /:1: .*mysql.user is required/,
    ],
    [
      'a session on a mirror',
      buildMirrorSql('', '', 'PROPERTIES ("session.a" = "1")'),
      /"session.a"/,
    ],
    [
      'an offset in the wrong clause',
      buildMirrorSql('', '', 'PROPERTIES ("offset" = "{}")'),
      /not in PROP/,
    ],
    [
      'an unsupported mode',
      buildMirrorSql('"schema_change_behavior" = "ignore"'),
      /:3: .*no counterpart/,
    ],
    [
      'a quote in a password',
      buildMirrorSql('"password" = "a"hunter2""'),
      /:3: .*inner quotes doubled/,
    ],
    ['an unclosed quote', buildMirrorSql('"password" = "hunter2'), /:3: a " quote is never closed/],
    ['a table without a database', buildS3Sql('', 't'), /:1: .*pass --database/],
    [
      'a mistyped keyword',
      buildS3Sql().replace('CREATE', 'CRAETE'),
      /:1: expected CREATE, found CRAETE/,
    ],
    [
      'an unsupported source',
      buildMirrorSql().replace('MYSQL', 'OCEANBASE'),
      /:2: expected MYSQL or POSTGRES/,
    ],
    ['a scheduled job', 'CREATE JOB j ON SCHEDULE EVERY 1 DAY', /only ON STREAMING/],
    ['a file without jobs', '-- nothing', /contains no CREATE JOB/],
    [
      'two statements',
      `${buildMirrorSql('"a" = "1"')};\n${buildS3Sql('"b" = "1"')}`,
      /:3: "a".*\n.*:7: "b"/,
    ],
  ])('%s', (_, sql, expected) => {
    expect(() => convertSql(sql)).toThrow(expected);
    expect(() => convertSql(sql)).not.toThrow('hunter2');
  });
});

test('the command accepts a BOM, CRLF, comments and mixed case, and Doris address flags', async () => {
  const inputSql = `\ufeff# jobs\r\n${buildMirrorSql("'OFFSET' = 'Initial' /* ; */,")}`
    .replace('CREATE JOB', 'create Job')
    .replaceAll('"', "'");
  const flags = '--doris-url fe.invalid:8030 --doris-query-port 19030 --doris-user etl -n data';
  const { code, stdout, stderr } = await runStreamingjob(['convert', '-', ...flags.split(' ')], {
    input: inputSql,
    env: { DORIS_PASSWORD: 'hunter2' },
  });
  expect([code, stderr]).toEqual([0, expect.stringMatching(/^<stdin>:2: note: j: /)]);
  const { job, credentials } = parseManifest('job.yaml', stdout);
  expect(job).toMatchObject({
    namespace: 'data',
    spec: {
      source: { mysql: { offset: 'initial' } },
      target: { url: 'http://fe.invalid:8030', queryPort: 19030, user: 'etl' },
    },
  });
  expect(await credentials.getSecret(job.spec.target.passwordSecretRef)).toBe('hunter2');
});

test('the command prints no manifest when any statement fails', async () => {
  const file = createTempFile(`${buildMirrorSql()};${buildMirrorSql('"a" = "1"')}`);
  expect(await runStreamingjob(['convert', file])).toMatchObject({ code: 1, stdout: '' });
});
