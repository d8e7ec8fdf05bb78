import { parseJdbcUrl } from '../../api/jdbc-url';
import type { DatabaseSourceSpec, JobSpec, S3Spec } from '../../api/spec';

/** Yields each way in which the converted job behaves differently from the statement in Doris. */
export function* listBehaviorDifferences(
  spec: JobSpec,
  setsStrictMode: boolean,
): Generator<string> {
  const database = spec.source.mysql ?? spec.source.postgres;
  if (spec.source.s3) yield* listS3Differences(spec.source.s3);
  if (database) yield* listDatabaseDifferences(database, spec);
  if (spec.sql !== undefined) {
    yield 'INSERT rejects over-long text and failed casts where Doris can, unless session.* overrides it';
    if (database && !database.includeDeleteSign) {
      yield 'deletes are applied to a Unique Key target; Doris drops them without include_delete_sign';
    }
    return;
  }
  if (!setsStrictMode) {
    yield 'load.strict_mode defaults to true, so a bad value stops the job; Doris stores NULL';
  }
  yield 'created tables allow 4 bytes per character (Doris: 3), and their value columns are nullable';
  yield 'TRUNCATE, renames, type changes and new tables are replicated; Doris ignores them';
  if (database?.includeTables?.length) {
    yield 'a name in include_tables that matches no table is an error; Doris skips it';
  }
}

function* listS3Differences({ format, options, accessKeySecretRef }: S3Spec): Generator<string> {
  if (format.startsWith('csv') && options?.column_separator === undefined) {
    yield "column_separator defaults to a comma; Doris's default is a tab or a comma, by version";
  }
  if (!accessKeySecretRef) {
    yield "there are no S3 keys, so the worker lists files with its pod's cloud identity";
  }
  yield 'a file that arrives late with an earlier key is loaded; Doris skips it';
}

function* listDatabaseDifferences(source: DatabaseSourceSpec, spec: JobSpec): Generator<string> {
  if (source.driverUrl !== undefined || source.driverClass !== undefined) {
    yield 'driver_url and driver_class are kept but unused';
  }
  if (source.sslMode !== undefined && /[?&][^=&]*(ssl|tls)/i.test(source.jdbcUrl)) {
    yield `ssl_mode (${source.sslMode}) overrides the TLS mode in jdbc_url`;
  }
  const parameters = [...(parseJdbcUrl(source.jdbcUrl)?.parameters.keys() ?? [])];
  if (!parameters.some((name) => name.endsWith('timezone'))) {
    const parameter = spec.source.mysql ? 'serverTimezone' : 'timezone';
    yield `timestamps are stored in Doris's time_zone unless jdbc_url sets ${parameter}; Doris uses the zone of its backend's host`;
  }
  const { flushInterval, maxInterval } = spec.properties;
  yield `changes are loaded every ${flushInterval} s (flushInterval); Doris loads every ${maxInterval} s`;
}
