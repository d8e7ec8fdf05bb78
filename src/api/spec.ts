import { z } from 'zod';

// The descriptions become `kubectl explain` and docs/fields.md: run `npm run generate` after an edit.

export const MAX_TABLES = 2000;

const name = z.string().min(1);
const positiveInteger = z.number().int().min(1);
const stringMap = z.record(z.string());
const tableNames = z.array(name).max(MAX_TABLES);
const httpUrl = z
  .string()
  .regex(/^https?:\/\/[^\s/@?#]+\/?$/, 'must be http://host:port or https://host:port');
const objectName = z
  .string()
  .max(253)
  .regex(/^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$/, 'must be the name of a Kubernetes object');

const keyRef = z
  .object({
    name: objectName.describe("The object's name, in the job's namespace."),
    key: z
      .string()
      .regex(/^\.?[-_a-zA-Z0-9][-._a-zA-Z0-9]*$/, 'must be a key of a Secret or ConfigMap')
      .describe('The key that contains the value.'),
  })
  .strict();

const certificateRef = z
  .object({
    secretKeyRef: keyRef.optional().describe('A key of a Secret.'),
    configMapKeyRef: keyRef.optional().describe('A key of a ConfigMap.'),
  })
  .strict();

const passwordSecretRef = keyRef
  .optional()
  .describe("The Secret key that contains the user's password. If unset, the password is empty.");

const tableSettings = z
  .object({
    targetTable: name.optional().describe("The table's name in Doris. By default, the same name."),
    excludeColumns: z
      .array(name)
      .optional()
      .describe('Columns to exclude. Key columns cannot be excluded.'),
  })
  .strict();

const databaseSource = z.object({
  jdbcUrl: name.describe(
    "The server's URL, such as `jdbc:mysql://host:3306` or `jdbc:postgresql://host:5432/shop`.",
  ),
  driverUrl: z.string().optional().describe('Accepted and unused: no JDBC driver is needed.'),
  driverClass: z.string().optional().describe('Accepted and unused: no JDBC driver is needed.'),
  user: name.describe('The user that reads the tables and the binlog or WAL.'),
  passwordSecretRef,
  database: name.describe('The database to read. Cannot be edited.'),
  table: name
    .optional()
    .describe('The one table that `cdc_stream()` reads. Only with `sql`. Cannot be edited.'),
  includeDeleteSign: z
    .boolean()
    .optional()
    .describe('Adds the column `__DORIS_DELETE_SIGN__` to `cdc_stream()`. Only with `sql`.'),
  includeTables: tableNames.optional().describe('The tables to mirror. By default, all of them.'),
  excludeTables: z
    .array(name)
    .optional()
    .describe(
      'Tables not to mirror, unless `includeTables` names any. In PostgreSQL, also the inheritance children that the job may omit.',
    ),
  tables: z.record(tableSettings).optional().describe('Per-table settings, by source table name.'),
  offset: name
    .default('latest')
    .describe(
      'Where a new job starts: `initial` (snapshot, then changes), `snapshot` (snapshot only), ' +
        '`latest` (changes only), `earliest` (MySQL only), or a position as JSON text.',
    ),
  snapshotSplitSize: positiveInteger.default(8096).describe('Rows that one snapshot query reads.'),
  snapshotParallelism: positiveInteger
    .default(1)
    .describe('The number of concurrent snapshot queries.'),
  skipSnapshotBackfill: z
    .boolean()
    .optional()
    .describe(
      'When false, a row never reverts to an older version during a snapshot. ' +
        'Unset means true for a mirror and false for `cdc_stream()`.',
    ),
  schemaChangeBehavior: z
    .enum(['evolve', 'stop'])
    .default('evolve')
    .describe('`evolve` applies source schema changes; `stop` stalls the job at a schema change.'),
  sslMode: z
    .enum(['disable', 'require', 'verify-ca', 'verify-full'])
    .optional()
    .describe(
      "TLS to the source. If unset, the JDBC URL's parameters and `sslRootcert` determine it; without those, `disable`.",
    ),
  sslRootcert: certificateRef
    .optional()
    .describe('The CA certificates to trust, as PEM. Required for `verify-ca`.'),
});

const mysqlSource = databaseSource
  .extend({
    serverId: z
      .union([positiveInteger, z.string().regex(/^\d+(-\d+)?$/, 'must be a number or a range')])
      .transform(String)
      .optional()
      .describe(
        "The reader's server ID, such as `5400`, or a range such as `5400-5408` that is at least " +
          "`snapshotParallelism` wide. By default it derives from the job's UID.",
      ),
  })
  .strict();

const replicationName = z
  .string()
  .regex(
    /^[a-z_][a-z0-9_]{0,62}$/,
    'must be at most 63 lower-case letters, digits and underscores, and not start with a digit',
  );
const postgresSource = databaseSource
  .extend({
    schema: name.describe('The schema to read. Cannot be edited.'),
    slotName: replicationName
      .optional()
      .describe(
        'A user-managed replication slot. By default the job creates and drops ' +
          'its own. Cannot be edited.',
      ),
    publicationName: replicationName
      .optional()
      .describe(
        'A user-managed publication that covers every table. By default the job creates and ' +
          'drops its own. Cannot be edited.',
      ),
  })
  .strict();

const s3Source = z
  .object({
    uri: name.describe('The files, as a glob such as `s3://bucket/demo/*.csv`. Cannot be edited.'),
    endpoint: name
      .optional()
      .describe("The object store's URL. Doris must be able to reach it too."),
    region: name.optional().describe("The bucket's region."),
    usePathStyle: z
      .boolean()
      .default(false)
      .describe('Puts the bucket in the path instead of the host name, as MinIO requires.'),
    accessKeySecretRef: keyRef.optional().describe('The Secret key of the access key ID.'),
    secretKeySecretRef: keyRef.optional().describe('The Secret key of the secret access key.'),
    sessionTokenSecretRef: keyRef.optional().describe('The Secret key of a session token.'),
    format: name.describe('A format of `S3()`, such as `csv`, `json`, `parquet` or `orc`.'),
    options: stringMap.optional().describe('Any other property of `S3()`, passed on to Doris.'),
  })
  .strict();

const load = z
  .object({
    strictMode: z
      .boolean()
      .default(true)
      .describe('When false, Doris stores NULL for a value that it cannot convert.'),
    maxFilterRatio: z
      .number()
      .min(0)
      .max(1)
      .default(0)
      .describe('The maximum ratio of error rows in a window of `maxInterval` × 10 seconds.'),
    maxStringBytes: positiveInteger
      .optional()
      .describe(
        "The backends' `string_type_length_soft_limit_bytes`. Unset or 1048576 means Doris's default: 10 MiB from 3.0.6, else 1 MiB.",
      ),
  })
  .strict();

const target = z
  .object({
    url: httpUrl.describe("A frontend's HTTP address, such as `http://doris-fe:8030`."),
    queryPort: positiveInteger
      .max(65_535)
      .default(9030)
      .describe("The frontend's MySQL protocol port."),
    user: name.describe('The Doris user that loads.'),
    passwordSecretRef,
    database: name
      .optional()
      .describe(
        'The database of the mirrored tables, or the default database of `sql`. Required ' +
          'without `sql`. Cannot be edited.',
      ),
    stagingDatabase: name
      .optional()
      .describe(
        'The database in which `cdc_stream()` stages source rows before the statement runs. By ' +
          "default, the database of the statement's target.",
      ),
    tls: z
      .object({
        ca: certificateRef.optional().describe('The CA certificates to trust, as PEM.'),
      })
      .strict()
      .optional()
      .describe('TLS to Doris.'),
    backendUrls: z
      .array(httpUrl)
      .optional()
      .describe("Backends' HTTP addresses, which replace the address in the frontend's redirect."),
    tableCreateProperties: stringMap
      .optional()
      .describe('Properties of the tables that the job creates, such as `replication_num`.'),
    load: load.default({}).describe('How rows are loaded.'),
  })
  .strict();

const s3Batches = z
  .object({
    maxBatchFiles: positiveInteger.default(256).describe('The file count at which a batch ends.'),
    maxBatchBytes: z
      .number()
      .int()
      .min(104_857_600)
      .max(10_737_418_240)
      .default(10_737_418_240)
      .describe('The size in bytes at which a batch ends.'),
  })
  .strict();

const properties = z
  .object({
    maxInterval: positiveInteger.default(10).describe('Seconds between polls of an idle source.'),
    flushInterval: z
      .number()
      .min(0.01)
      .default(1)
      .describe('Seconds after which a partial batch is flushed.'),
    // A default in the CRD would reach the previous operator during an upgrade, which rejects it.
    driftDetection: z
      .enum(['repair', 'report', 'disabled'])
      .optional()
      .describe(
        'What a mirror does when its background comparison finds drift. Unset means `repair`.',
      ),
    computeGroup: name.optional().describe('The compute group, where storage is decoupled.'),
    session: stringMap.optional().describe('Session variables of the INSERT. Only with `sql`.'),
    offset: name
      .optional()
      .describe(
        'JSON text. For S3, `{"fileName":…}`: only later keys are loaded. For MySQL and ' +
          'PostgreSQL it is rejected at creation; later, each new value repositions the job once.',
      ),
    s3: s3Batches.default({}).describe('The size of an S3 batch.'),
  })
  .strict();

const quantities = z.record(z.union([z.number().min(0), z.string()]));

export const workerSpec = z
  .object({
    resources: z
      .object({
        requests: quantities.optional().describe('As in a container.'),
        limits: quantities.optional().describe('As in a container.'),
      })
      .strict()
      .optional()
      .describe("CPU and memory. Replaces the operator's default as a whole."),
    nodeSelector: stringMap.optional().describe('As in a pod.'),
    affinity: z.record(z.unknown()).optional().describe('As in a pod.'),
    tolerations: z.array(z.record(z.unknown())).optional().describe('As in a pod.'),
    priorityClassName: objectName.optional().describe('As in a pod.'),
    serviceAccountName: objectName
      .optional()
      .describe('For a cloud identity. Its Kubernetes API token is never mounted.'),
    labels: stringMap.optional().describe('Additional labels of the pod.'),
    annotations: stringMap.optional().describe('Additional annotations of the pod.'),
  })
  .strict();

export const jobSpec = z
  .object({
    comment: z.string().optional().describe('A free-form description of the job.'),
    suspend: z
      .boolean()
      .default(false)
      .describe(
        'Stops the worker and keeps the offset. Meanwhile a slot retains WAL, and binlogs expire.',
      ),
    deletionPolicy: z
      .enum(['Delete', 'Orphan'])
      .default('Delete')
      .describe(
        'Whether deleting the job drops the slot and publication that it created. Data in Doris ' +
          'is always kept.',
      ),
    properties: properties.default({}).describe("Doris's job properties."),
    source: z
      .object({
        mysql: mysqlSource.optional().describe('A MySQL or MariaDB database.'),
        postgres: postgresSource.optional().describe('A schema of a PostgreSQL database.'),
        s3: s3Source.optional().describe('Files in an S3 bucket. Needs `sql`.'),
      })
      .strict()
      .describe('Exactly one of `mysql`, `postgres` and `s3`. The kind cannot be edited.'),
    sql: name
      .optional()
      .describe(
        'Selects the TVF mode: `INSERT INTO … SELECT … FROM S3()` or `FROM cdc_stream()`, whose ' +
          'properties come from `source`. Its target table cannot be edited.',
      ),
    target: target.describe('The Doris cluster.'),
    worker: workerSpec
      .optional()
      .describe("Worker pod settings, which override the operator's defaults."),
  })
  .strict();

export type JobSpec = z.infer<typeof jobSpec>;
export type KeyRef = z.infer<typeof keyRef>;
export type CertificateRef = z.infer<typeof certificateRef>;
export type DatabaseSourceSpec = z.infer<typeof databaseSource>;
export type MysqlSpec = z.infer<typeof mysqlSource>;
export type PostgresSpec = z.infer<typeof postgresSource>;
export type S3Spec = z.infer<typeof s3Source>;
export type TargetSpec = z.infer<typeof target>;
export type WorkerSpec = z.infer<typeof workerSpec>;
