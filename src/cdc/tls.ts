import { isIP } from 'net';
import { checkServerIdentity, ConnectionOptions } from 'tls';
import type { JdbcUrl } from '../api/jdbc-url';
import { resolveSourceTls, SourceTls, TlsParameterError } from '../api/source-tls';
import type { DatabaseSourceSpec } from '../api/spec';
import { StallError } from '../common/errors';

/** Like `resolveSourceTls`, but throws a `StallError` for an unsupported parameter. */
export function getSourceTls(url: JdbcUrl, spec: DatabaseSourceSpec): SourceTls {
  try {
    return resolveSourceTls(url, spec);
  } catch (error) {
    if (!(error instanceof TlsParameterError)) throw error;
    throw new StallError('InvalidSpec', `jdbcUrl ${error.message}.`);
  }
}

/** Without `ca`, Node's root CAs are trusted. For `prefer`, the caller falls back to plaintext. */
export function createTlsOptions(
  { sslMode, tlsVersions }: SourceTls,
  host: string,
  ca: string | undefined,
): ConnectionOptions | undefined {
  if (sslMode === 'disable') return undefined;
  return {
    ca,
    servername: isIP(host) ? undefined : host,
    minVersion: tlsVersions[0],
    maxVersion: tlsVersions[tlsVersions.length - 1],
    rejectUnauthorized: sslMode === 'verify-ca' || sslMode === 'verify-full',
    checkServerIdentity: (_name, certificate) =>
      sslMode === 'verify-full' ? checkServerIdentity(host, certificate) : undefined,
  };
}
