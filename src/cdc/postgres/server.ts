import type { ClientConfig } from 'pg';
import { JdbcUrl, parseJdbcUrl } from '../../api/jdbc-url';
import type { PostgresSpec } from '../../api/spec';
import { StallError } from '../../common/errors';
import type { SourceContext } from '../source';
import { getSourceTls, createTlsOptions } from '../tls';
import { Pool } from './connection';
import { NO_TLS_MESSAGE } from './failures';
import type { ServerIdentity } from './position';
import { createPasswordProvider, listScramPasswords } from './scram-password';

const MIN_SERVER_VERSION = 13;

/** The source server, with the properties that are constant while the job is connected. */
export interface Server {
  spec: PostgresSpec;
  pool: Pool;
  /** The major version. */
  version: number;
  isStandby: boolean;
  /** Whether the database's encoding is SQL_ASCII, which accepts any bytes as text. */
  isSqlAscii: boolean;
  timeZone: string;
  /** The fraction digits of `money` in the database's own locale. */
  moneyScale: number;
  slotName: string;
  publicationName: string;
}

interface ProbeResult extends Pick<Server, 'version' | 'isStandby' | 'isSqlAscii' | 'moneyScale'> {
  config: ClientConfig;
}

/** Connects to the first host in `spec.jdbcUrl` that is a primary, or else to a standby. */
export async function connectToServer(spec: PostgresSpec, context: SourceContext): Promise<Server> {
  const url = parseJdbcUrl(spec.jdbcUrl);
  if (url === undefined) {
    throw new StallError(
      'InvalidSpec',
      'jdbcUrl must have the form jdbc:postgresql://host:port/database.',
    );
  }
  const { config, ...serverInfo } = await chooseHost(url, spec, context);
  if (serverInfo.version < MIN_SERVER_VERSION) {
    throw new StallError(
      'SourceUnsupported',
      `The source is PostgreSQL ${serverInfo.version}. Upgrade it to ${MIN_SERVER_VERSION} or later.`,
    );
  }
  const timeZone = parseSessionTimeZone(url);
  const pool = new Pool({ ...config, options: formatSessionOptions(serverInfo.version, timeZone) });
  const defaults = getDefaultNames(context.jobUid);
  return {
    ...serverInfo,
    spec,
    pool,
    timeZone,
    slotName: spec.slotName ?? defaults.slotName,
    publicationName: spec.publicationName ?? defaults.publicationName,
  };
}

/** Returns the names of the slot and publication that the job with `jobUid` creates. */
export function getDefaultNames(jobUid: string): Pick<Server, 'slotName' | 'publicationName'> {
  const id = jobUid.toLowerCase().replace(/[^a-z0-9]/g, '_');
  return {
    slotName: `doris_cdc_${id}`.slice(0, 63),
    publicationName: `doris_pub_${id}`.slice(0, 63),
  };
}

export function getApplicationName(jobUid: string): string {
  return `doris-streaming ${jobUid}`.slice(0, 63);
}

export async function readServerIdentity({ pool, isStandby }: Server): Promise<ServerIdentity> {
  // After a promotion, the control file is updated only at the next checkpoint.
  const timeline = isStandby
    ? '(pg_control_checkpoint()).timeline_id'
    : `('x' || left(pg_walfile_name(pg_current_wal_lsn()), 8))::bit(32)::int8`;
  const [identity] = await pool.query<ServerIdentity>(
    `SELECT system_identifier::text AS "systemId", ${timeline}::text AS timeline
     FROM pg_control_system()`,
  );
  return identity;
}

async function chooseHost(
  url: JdbcUrl,
  spec: PostgresSpec,
  { credentials, jobUid }: SourceContext,
): Promise<ProbeResult> {
  const password = await credentials.getSecret(spec.passwordSecretRef);
  const ca = await credentials.getCertificate(spec.sslRootcert);
  const tls = getSourceTls(url, spec);
  const failures: unknown[] = [];
  let standby: ProbeResult | undefined;
  for (const { host, port = 5432 } of url.hosts) {
    // pg reads any option that is unset or empty here from PG* variables and ~/.pgpass.
    const config = {
      host,
      port,
      user: spec.user,
      database: spec.database,
      ssl: createTlsOptions(tls, host, ca) ?? false,
      application_name: getApplicationName(jobUid),
      options: '-c search_path=pg_catalog',
      replication: 'false',
      keepAlive: true,
      keepAliveInitialDelayMillis: 30_000,
      connectionTimeoutMillis: 20_000,
    };
    try {
      const probeResult = await probeWithPassword(config, password).catch((error) => {
        const canFallBack = tls.sslMode === 'prefer' && String(error).includes(NO_TLS_MESSAGE);
        if (canFallBack) return probeWithPassword({ ...config, ssl: false }, password);
        throw error;
      });
      if (!probeResult.isStandby) return probeResult;
      standby ??= probeResult;
    } catch (error) {
      failures.push(error);
    }
  }
  // During a failover the unavailable host may be the primary, so throw to cause a retry.
  if (standby && (failures.length === 0 || !isWalRequired(spec))) return standby;
  throw failures.find((error) => error instanceof StallError) ?? failures[0];
}

export function isWalRequired(spec: PostgresSpec): boolean {
  return spec.offset.trim().toLowerCase() !== 'snapshot';
}

/** The returned `config` has the form of `password` that the server accepted. */
function probeWithPassword(config: ClientConfig, password: string): Promise<ProbeResult> {
  const [firstPassword, secondPassword] = listScramPasswords(password);
  const probeWithScramPassword = (scramPassword: string) =>
    probeServer({ ...config, password: createPasswordProvider(password, scramPassword) });
  return probeWithScramPassword(firstPassword).catch((error: unknown) => {
    const isRejected = error instanceof StallError && error.reason === 'SourceAuthenticationFailed';
    if (isRejected && secondPassword !== undefined) return probeWithScramPassword(secondPassword);
    throw error;
  });
}

async function probeServer(config: ClientConfig): Promise<ProbeResult> {
  const pool = new Pool(config);
  try {
    const [serverInfo] = await pool.query<Omit<ProbeResult, 'config'>>(
      `SELECT current_setting('server_version_num')::int / 10000 AS version,
         pg_is_in_recovery() AS "isStandby", scale(1::money::numeric) AS "moneyScale",
         current_setting('server_encoding') = 'SQL_ASCII' AS "isSqlAscii"`,
    );
    return { ...serverInfo, config };
  } finally {
    pool.close();
  }
}

function parseSessionTimeZone({ parameters }: JdbcUrl): string {
  const zone = parameters.get('timezone')?.trim() || 'UTC';
  const [, sign, hours, minutes = '00'] =
    /^(?:GMT|UTC)?([+-])(\d\d?)(?::?(\d\d))?$/i.exec(zone) ?? [];
  // Offsets are positive east of Greenwich in Java, and west of it in PostgreSQL.
  return sign === undefined ? zone : `UTC${sign === '+' ? '-' : '+'}${hours}:${minutes}`;
}

/** These options override the settings of the server, the database and the role. */
function formatSessionOptions(version: number, timeZone: string): string {
  const settings = {
    client_encoding: 'UTF8',
    // The WAL sender reports a missing publication as a warning.
    client_min_messages: 'warning',
    DateStyle: 'ISO,YMD',
    IntervalStyle: 'iso_8601',
    TimeZone: timeZone,
    extra_float_digits: '3',
    bytea_output: 'hex',
    lc_monetary: 'C',
    array_nulls: 'on',
    standard_conforming_strings: 'on',
    quote_all_identifiers: 'off',
    search_path: 'pg_catalog',
    // A policy that would hide rows fails the query instead.
    row_security: 'off',
    default_transaction_isolation: 'read committed',
    default_transaction_read_only: 'off',
    synchronous_commit: 'local',
    jit: 'off',
    max_parallel_workers_per_gather: '0',
    statement_timeout: '0',
    lock_timeout: '0',
    idle_in_transaction_session_timeout: '60s',
    // Also bounds how long the connection of a dead worker keeps the slot active.
    wal_sender_timeout: '60s',
    ...(version >= 14 && { idle_session_timeout: '0' }),
    ...(version >= 17 && { transaction_timeout: '0' }),
  };
  return Object.entries(settings)
    .map(([name, value]) => `-c ${name}=${value.replace(/[\s\\]/g, '\\$&')}`)
    .join(' ');
}
