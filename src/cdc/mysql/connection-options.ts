import type { MysqlSpec } from '../../api/spec';
import { parseJdbcUrl } from '../../api/jdbc-url';
import type { SourceTls } from '../../api/source-tls';
import { StallError } from '../../common/errors';
import { getSourceTls } from '../tls';

export interface Address {
  host: string;
  port: number;
}

export interface ConnectionOptions extends SourceTls {
  /** In connection attempt order. */
  addresses: Address[];
  user: string;
  database: string;
  connectTimeoutMs: number;
  /** The maximum time without data from the server while a request is pending. */
  readTimeoutMs: number;
  tinyInt1isBit: boolean;
}

const DEFAULT_PORT = 3306;
const MAX_TIMER_MS = 2 ** 31 - 1;

const createInvalidUrlError = (message: string) =>
  new StallError('InvalidSpec', `source.mysql.jdbcUrl ${message}`);

/** Fields of `spec` override URL parameters. JDBC-specific tuning parameters are ignored. */
export function getConnectionOptions(spec: MysqlSpec): ConnectionOptions {
  const url = parseJdbcUrl(spec.jdbcUrl);
  if (url === undefined)
    throw createInvalidUrlError('is not a URL. Write it as jdbc:mysql://host:3306.');
  const parameters = new UrlParameters(url.parameters);
  return {
    addresses: url.hosts.map(({ host, port }) => ({ host, port: port ?? DEFAULT_PORT })),
    user: spec.user,
    database: spec.database,
    ...getSourceTls(url, spec),
    connectTimeoutMs: parameters.getMilliseconds('connectTimeout') ?? 20_000,
    readTimeoutMs: parameters.getMilliseconds('socketTimeout') ?? 120_000,
    tinyInt1isBit: parameters.getBoolean('tinyInt1isBit') ?? false,
  };
}

class UrlParameters {
  constructor(private readonly values: Map<string, string>) {}

  getString(name: string): string | undefined {
    return this.values.get(name.toLowerCase())?.trim() || undefined;
  }

  getBoolean(name: string): boolean | undefined {
    const rawValue = this.getString(name);
    if (rawValue === undefined) return undefined;
    if (/^(true|yes|1)$/i.test(rawValue)) return true;
    if (/^(false|no|0)$/i.test(rawValue)) return false;
    throw createInvalidUrlError(`has ${name}=${rawValue}. Use true or false.`);
  }

  /** Treats 0 as unset: in JDBC it disables the timeout, which would hide a dead connection. */
  getMilliseconds(name: string): number | undefined {
    const rawValue = this.getString(name) ?? '0';
    if (!/^\d+$/.test(rawValue))
      throw createInvalidUrlError(`has ${name}=${rawValue}. Use a number of milliseconds.`);
    return Math.min(Number(rawValue), MAX_TIMER_MS) || undefined;
  }
}
