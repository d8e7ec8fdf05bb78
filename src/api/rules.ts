import { parseInsert } from '../sql/insert-statement';
import { parseJdbcUrl } from './jdbc-url';
import { resolveSourceTls, TlsParameterError } from './source-tls';
import type { CertificateRef, DatabaseSourceSpec, JobSpec, MysqlSpec, S3Spec } from './spec';

export interface SpecProblem {
  /** Such as `spec.source.mysql.serverId`. */
  field: string;
  /** Continues a sentence that starts with `field`. */
  message: string;
}

type ProblemGenerator = Generator<SpecProblem>;

export const SOURCE_KINDS = ['mysql', 'postgres', 's3'] as const;
export const OFFSET_KEYWORDS = {
  mysql: ['initial', 'snapshot', 'latest', 'earliest'],
  postgres: ['initial', 'snapshot', 'latest'],
};
const URL_SCHEMES = { mysql: ['mysql', 'mariadb'], postgres: ['postgresql', 'postgres'] };
const MAX_SERVER_ID = 2 ** 32 - 1;
const SECURITY_ANNOTATION = /(^|\.)(apparmor|seccomp)\.security\.(alpha|beta)\.kubernetes\.io\//;
const S3_CREDENTIAL = /(^|[._])((access|secret|account)_key(_id)?|token)$/i;

const createProblem = (field: string, message: string) => ({ field: `spec.${field}`, message });

/** Checks the rules that the zod schema cannot express, such as those that span several fields. */
export function validateSpec(spec: JobSpec): SpecProblem[] {
  return [...validateSource(spec), ...validateSql(spec), ...validateJobFields(spec)];
}

export function formatSpecProblems(problems: SpecProblem[]): string {
  return problems.map(({ field, message }) => `${field} ${message}`).join('; ');
}

/** Returns the first and last ID of a `serverId` of the form `N` or `N-M`. */
export function parseServerIdRange(serverId: string): [number, number] {
  const ids = serverId.split('-').map(Number);
  return [ids[0], ids[ids.length - 1]];
}

function* validateJobFields({
  source,
  sql,
  properties,
  target,
  worker,
}: JobSpec): ProblemGenerator {
  if (sql === undefined && target.database === undefined) {
    yield createProblem('target.database', 'is required without spec.sql');
  }
  if (sql === undefined && properties.session) {
    yield createProblem('properties.session', 'applies only with spec.sql');
  }
  if (target.stagingDatabase !== undefined && (sql === undefined || source.s3)) {
    yield createProblem(
      'target.stagingDatabase',
      'applies only to a spec.sql that reads cdc_stream()',
    );
  }
  for (const [name, value] of Object.entries(properties.session ?? {})) {
    if (name.toLowerCase() === 'sql_mode' && /NO_BACKSLASH_ESCAPES/i.test(value)) {
      yield createProblem(
        `properties.session.${name}`,
        'cannot have NO_BACKSLASH_ESCAPES. Remove it, and double each backslash in spec.sql',
      );
    }
  }
  if (properties.offset !== undefined && !isJsonObject(properties.offset)) {
    yield createProblem('properties.offset', 'must be a position as JSON text');
  }
  yield* validateCertificateRef('target.tls.ca', target.tls?.ca);
  for (const key of Object.keys(worker?.annotations ?? {})) {
    if (SECURITY_ANNOTATION.test(key)) {
      yield createProblem('worker.annotations', `cannot set the pod's security profile (${key})`);
    }
  }
}

function* validateSql({ sql, source, target }: JobSpec): ProblemGenerator {
  if (sql === undefined) return;
  try {
    const { call, target: table } = parseInsert(sql);
    const expected = source.s3 ? 's3' : 'cdc_stream';
    if (call.kind !== expected)
      yield createProblem('sql', `must read this source by ${expected}()`);
    if (call.properties.length > 0) {
      yield createProblem(
        'sql',
        `must call ${call.kind}() with no properties: set them in spec.source`,
      );
    }
    if (table.database === undefined && target.database === undefined) {
      yield createProblem(
        'target.database',
        "is required unless spec.sql names its table's database",
      );
    }
  } catch (error) {
    yield createProblem('sql', `cannot be parsed: ${(error as Error).message}`);
  }
}

function* validateSource({ source, sql }: JobSpec): ProblemGenerator {
  if (SOURCE_KINDS.filter((kind) => source[kind]).length !== 1) {
    yield createProblem('source', 'must have exactly one of mysql, postgres and s3');
  }
  for (const kind of ['mysql', 'postgres'] as const) {
    const database = source[kind];
    if (!database) continue;
    yield* validateConnection(kind, database);
    yield* (sql === undefined ? validateMirrorSource : validateCdcStreamSource)(
      `source.${kind}`,
      database,
    );
  }
  if (source.mysql) yield* validateServerId(source.mysql);
  if (source.s3) yield* validateS3Source(source.s3, sql);
}

function* validateConnection(
  kind: 'mysql' | 'postgres',
  source: DatabaseSourceSpec,
): ProblemGenerator {
  const path = `source.${kind}`;
  const url = parseJdbcUrl(source.jdbcUrl);
  if (!url || !URL_SCHEMES[kind].includes(url.scheme)) {
    const urlFormat = `jdbc:${URL_SCHEMES[kind][0]}://host:port/database`;
    yield createProblem(
      `${path}.jdbcUrl`,
      `must have the form ${urlFormat}, with no user or password`,
    );
  } else if (url.parameters.has('password')) {
    yield createProblem(`${path}.jdbcUrl`, 'must not contain a password: use passwordSecretRef');
  } else if (kind === 'postgres' && url.database && url.database !== source.database) {
    // Only for cdc_stream() does Doris let the `database` property override the URL.
    if (source.table === undefined) {
      yield createProblem(
        `${path}.database`,
        `must match the database "${url.database}" in jdbcUrl`,
      );
    }
  }
  try {
    if (url) resolveSourceTls(url, source);
  } catch (error) {
    if (!(error instanceof TlsParameterError)) throw error;
    yield createProblem(`${path}.jdbcUrl`, error.message);
  }
  if (kind === 'postgres' && Buffer.byteLength(source.database) > 63) {
    yield createProblem(`${path}.database`, 'must be at most 63 bytes long');
  }
  const keywords = OFFSET_KEYWORDS[kind];
  if (!keywords.includes(source.offset.toLowerCase()) && !isJsonObject(source.offset)) {
    yield createProblem(
      `${path}.offset`,
      `must be ${keywords.join(', ')} or a position as JSON text`,
    );
  }
  if (source.sslMode === 'verify-ca' && !source.sslRootcert) {
    yield createProblem(`${path}.sslRootcert`, 'is required when sslMode is verify-ca');
  }
  yield* validateCertificateRef(`${path}.sslRootcert`, source.sslRootcert);
}

function* validateMirrorSource(path: string, source: DatabaseSourceSpec): ProblemGenerator {
  for (const field of ['table', 'includeDeleteSign'] as const) {
    if (source[field] !== undefined) {
      yield createProblem(`${path}.${field}`, 'applies only to cdc_stream() in spec.sql');
    }
  }
  const sourceByTarget = new Map<string, string>();
  for (const [table, target] of getExplicitTargetNames(source)) {
    const otherTable = sourceByTarget.get(target);
    if (otherTable !== undefined) {
      yield createProblem(
        `${path}.tables`,
        `maps both "${otherTable}" and "${table}" to "${target}"`,
      );
    }
    sourceByTarget.set(target, table);
  }
}

function* validateCdcStreamSource(path: string, source: DatabaseSourceSpec): ProblemGenerator {
  if (source.table === undefined) yield createProblem(`${path}.table`, 'is required with spec.sql');
  for (const field of ['includeTables', 'excludeTables', 'tables'] as const) {
    // In PostgreSQL, it also names the inheritance children that the job may omit.
    if (field === 'excludeTables' && path === 'source.postgres') continue;
    if (source[field]) yield createProblem(`${path}.${field}`, 'applies only without spec.sql');
  }
}

function* validateServerId({ serverId, snapshotParallelism }: MysqlSpec): ProblemGenerator {
  if (serverId === undefined) return;
  const [first, last] = parseServerIdRange(serverId);
  const field = 'source.mysql.serverId';
  if (first < 1 || first > last || last > MAX_SERVER_ID) {
    yield createProblem(field, `must be N or N-M, with 1 ≤ N ≤ M ≤ ${MAX_SERVER_ID}`);
  } else if (last - first + 1 < snapshotParallelism) {
    yield createProblem(
      field,
      `must span at least snapshotParallelism (${snapshotParallelism}) IDs`,
    );
  }
}

function* validateS3Source(source: S3Spec, sql: string | undefined): ProblemGenerator {
  if (sql === undefined) yield createProblem('sql', 'is required with an s3 source');
  if (!source.accessKeySecretRef !== !source.secretKeySecretRef) {
    yield createProblem(
      'source.s3',
      'needs both accessKeySecretRef and secretKeySecretRef, or neither',
    );
  }
  for (const key of Object.keys(source.options ?? {}).filter((key) => S3_CREDENTIAL.test(key))) {
    yield createProblem('source.s3.options', `must not contain ${key}: use the *SecretRef fields`);
  }
}

function* validateCertificateRef(field: string, ref: CertificateRef | undefined): ProblemGenerator {
  if (ref && !ref.secretKeyRef === !ref.configMapKeyRef) {
    yield createProblem(field, 'must have exactly one of secretKeyRef and configMapKeyRef');
  }
}

/** Maps source name to target name for the mirrored tables that the spec lists explicitly. */
export function getExplicitTargetNames(source: DatabaseSourceSpec): Map<string, string> {
  const settings = new Map(Object.entries(source.tables ?? {}));
  const excluded = new Set(source.excludeTables);
  const names = source.includeTables?.length
    ? source.includeTables
    : [...settings.keys()].filter((table) => !excluded.has(table));
  return new Map(names.map((table) => [table, settings.get(table)?.targetTable ?? table]));
}

function isJsonObject(text: string): boolean {
  try {
    JSON.parse(text);
    return text.trimStart().startsWith('{');
  } catch {
    return false;
  }
}
