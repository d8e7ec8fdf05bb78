// Nothing ever connects to these hosts.
const target = { url: 'http://doris.invalid:8030', user: 'root', database: 'ods' };
const key = { name: 'shop', key: 'value' };
const cdcStream = 'INSERT INTO t SELECT * FROM cdc_stream()';

export function createPostgresSpec(fields = {}, overrides = {}) {
  const jdbcUrl = 'jdbc:postgresql://db.invalid:5432/shop';
  const postgres = { jdbcUrl, user: 'cdc', database: 'shop', schema: 'public', ...fields };
  return { source: { postgres }, target, ...overrides };
}

export function createMysqlSpec(fields = {}, overrides = {}) {
  const mysql = { jdbcUrl: 'jdbc:mysql://db.invalid', user: 'cdc', database: 'shop', ...fields };
  return { source: { mysql }, target, ...overrides };
}

export function createS3Spec(fields = {}, overrides = {}) {
  const s3 = { uri: 's3://bucket/*.csv', format: 'csv', ...fields };
  return { source: { s3 }, sql: 'INSERT INTO db.t SELECT * FROM S3()', target, ...overrides };
}

export const VALID_SPECS: [string, object][] = [
  ['a keyword in upper case', createPostgresSpec({ offset: 'INITIAL' })],
  ['a position', createPostgresSpec({ offset: '{"lsn":"1"}' })],
  [
    'verify-ca',
    createPostgresSpec({ sslMode: 'verify-ca', sslRootcert: { configMapKeyRef: key } }),
  ],
  ['a server ID as a number', createMysqlSpec({ serverId: 5400, offset: 'earliest' })],
  ['a range of server IDs', createMysqlSpec({ serverId: '5400-5401', snapshotParallelism: 2 })],
  [
    'cdc_stream',
    createMysqlSpec({ table: 't' }, { sql: cdcStream, properties: { session: { a: 'b' } } }),
  ],
  ['S3 with keys', createS3Spec({ accessKeySecretRef: key, secretKeySecretRef: key })],
  [
    'quantities',
    createPostgresSpec({}, { worker: { resources: { limits: { cpu: 0.5, memory: '1Gi' } } } }),
  ],
];

/** The invalid field, the spec, and whether a structural schema detects the error. */
export const INVALID_SPECS: [string, object, boolean][] = [
  ['source', { source: {}, target }, true],
  [
    'source',
    { source: { ...createMysqlSpec().source, ...createPostgresSpec().source }, target },
    true,
  ],
  ['source.postgres.offset', createPostgresSpec({ offset: 'earliest' }), true],
  ['source.postgres.offset', createPostgresSpec({ offset: '{"lsn":' }), false],
  ['source.postgres.slotName', createPostgresSpec({ slotName: '1slot' }), true],
  ['source.postgres.sslRootcert', createPostgresSpec({ sslMode: 'verify-ca' }), true],
  ['source.postgres.sslRootcert', createPostgresSpec({ sslRootcert: {} }), true],
  ['source.postgres.database', createPostgresSpec({ database: 'other' }), false],
  ['source.postgres.snapshotSplitSize', createPostgresSpec({ snapshotSplitSize: 0 }), true],
  ['source.postgres.table', createPostgresSpec({ table: 't' }), true],
  ['source.postgres.table', createPostgresSpec({}, { sql: cdcStream }), true],
  ['source.mysql.jdbcUrl', createMysqlSpec({ jdbcUrl: 'jdbc:postgresql://db.invalid' }), false],
  [
    'source.mysql.jdbcUrl',
    createMysqlSpec({ jdbcUrl: 'jdbc:mysql://db.invalid?password=x' }),
    false,
  ],
  ['source.mysql.serverId', createMysqlSpec({ serverId: 'one' }), true],
  ['source.mysql.serverId', createMysqlSpec({ serverId: '9-5' }), false],
  ['source.mysql.serverId', createMysqlSpec({ serverId: 5400, snapshotParallelism: 2 }), false],
  [
    'source.mysql.tables',
    createMysqlSpec({ includeTables: ['a', 'b'], tables: { a: { targetTable: 'b' } } }),
    false,
  ],
  ['source.s3', createS3Spec({ accessKeySecretRef: key }), true],
  ['source.s3.options', createS3Spec({ options: { 's3.secret_key': 'x' } }), false],
  ['source.s3.options', createS3Spec({ options: { 'oss.secret_key': 'x' } }), false],
  ['sql', createS3Spec({}, { sql: undefined }), true],
  ['sql', createS3Spec({}, { sql: cdcStream }), false],
  ['sql', createS3Spec({}, { sql: 'INSERT INTO t SELECT * FROM S3("uri" = "s3://b/k")' }), false],
  ['sql', createS3Spec({}, { sql: 'SELECT 1' }), false],
  ['target.database', createMysqlSpec({}, { target: { ...target, database: undefined } }), true],
  [
    'target.url',
    createMysqlSpec({}, { target: { ...target, url: 'http://root:x@doris.invalid' } }),
    true,
  ],
  [
    'target.load.maxFilterRatio',
    createMysqlSpec({}, { target: { ...target, load: { maxFilterRatio: 2 } } }),
    true,
  ],
  [
    'target.stagingDatabase',
    createS3Spec({}, { target: { ...target, stagingDatabase: 's' } }),
    false,
  ],
  ['properties.session', createMysqlSpec({}, { properties: { session: { a: 'b' } } }), true],
  [
    'properties.session.sql_mode',
    createMysqlSpec(
      { table: 't' },
      { sql: cdcStream, properties: { session: { sql_mode: 'ansi,no_backslash_escapes' } } },
    ),
    false,
  ],
  [
    'properties.s3.maxBatchBytes',
    createS3Spec({}, { properties: { s3: { maxBatchBytes: 1 } } }),
    true,
  ],
  [
    'worker.annotations',
    createMysqlSpec(
      {},
      {
        worker: {
          annotations: { 'container.apparmor.security.beta.kubernetes.io/worker': 'unconfined' },
        },
      },
    ),
    false,
  ],
];
