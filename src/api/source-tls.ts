import type { JdbcUrl } from './jdbc-url';
import type { DatabaseSourceSpec } from './spec';

export type SslMode = NonNullable<DatabaseSourceSpec['sslMode']>;

/** The protocol versions that Node.js enables, in ascending order. */
const TLS_VERSIONS = ['TLSv1.2', 'TLSv1.3'] as const;
export type TlsVersion = typeof TLS_VERSIONS[number];

export interface SourceTls {
  /** `prefer` encrypts if the server supports TLS, and verifies nothing. */
  sslMode: SslMode | 'prefer';
  /** The permitted protocol versions, in ascending order. */
  tlsVersions: TlsVersion[];
}

type Mode = SourceTls['sslMode'];
type TlsFields = Pick<DatabaseSourceSpec, 'sslMode' | 'sslRootcert'>;

/** The values of Connector/J, MariaDB Connector/J, MySQL Shell, pgJDBC, libpq and Go's driver. */
const MODE_PATTERNS: [RegExp, Mode][] = [
  [/^(disabled?|false|0)$/, 'disable'],
  [/^(prefer(red)?|allow)$/, 'prefer'],
  [/^(required?|trust|noverify|skipverify)$/, 'require'],
  [/^verifyca$/, 'verify-ca'],
  [/^(verifyidentity|verifyfull|true|1)$/, 'verify-full'],
];

// Names are matched in the form that `normalizeName` returns.
const MODE_NAME = /^(sslmode|tls)$/;
const CA_NAME = /^(sslrootcert|sslca(path)?|serversslcert|truststore|trustcertificatekeystoreurl)$/;
const CLIENT_CERTIFICATE_NAME = /^(ssl(cert|key)|keystore|clientcertificatekeystoreurl)$/;
const VERSION_LIST_NAME = /^(tlsversions?|enabledtlsprotocols|enabledsslprotocolsuites)$/;
/** Parameters that only qualify another one, or that do not affect the connection's security. */
const AUXILIARY_NAME =
  /store(password|type)$|^fallbacktosystem|^ssl(password|responsetimeout|sni)$/;
const TLS_NAME = /(?<!cla)ssl|tls|certificate|(key|trust)store|^encrypt|^channelbinding|^gssenc/;
/** Values with which a parameter that is not implemented requires nothing. */
const OPTIONAL_VALUE = /^(false|no|off|0|disabled?|allow|prefer|postgres)$/i;
const KNOWN_SSL_FACTORY = /\.(NonValidating|LibPQ|DefaultJavaSSL)Factory$/;

/** A TLS parameter of a JDBC URL that cannot be honoured. The message continues "jdbcUrl". */
export class TlsParameterError extends Error {}

/**
 * Combines the spec's TLS fields with the URL's parameters. `spec.sslMode` overrides the URL's mode.
 * Throws a `TlsParameterError` unless each TLS parameter is honoured or TLS is explicitly disabled.
 */
export function resolveSourceTls(url: JdbcUrl, spec: TlsFields): SourceTls {
  const parameters = new TlsParameters(url);
  const urlMode = readMode(parameters, url.scheme);
  let sslMode: Mode | undefined = spec.sslMode ?? urlMode;
  if (sslMode === 'disable') return { sslMode: 'disable', tlsVersions: [...TLS_VERSIONS] };

  const caMode = readCaMode(parameters, spec);
  if (caMode && !spec.sslMode && sslMode !== 'verify-full') sslMode = caMode;
  const tlsVersions = readVersions(parameters);
  rejectUnsupportedParameters(parameters);
  return { sslMode: sslMode ?? (parameters.impliesTls ? 'prefer' : 'disable'), tlsVersions };
}

/** An explicit mode overrides the legacy flags, as it does in each driver. */
function readMode(parameters: TlsParameters, scheme: string): Mode | undefined {
  const flagMode = readFlagMode(parameters, scheme);
  const explicit = parameters.takeMatching(MODE_NAME).filter(({ value }) => value !== '');
  const modes = explicit.map(({ name, value }) => {
    const [, mode] = MODE_PATTERNS.find(([pattern]) => pattern.test(normalizeName(value))) ?? [];
    if (mode !== undefined) return mode;
    throw new TlsParameterError(
      `has ${name}=${value}. Use disable, prefer, require, verify-ca or verify-full`,
    );
  });
  if (new Set(modes).size > 1) {
    const pairs = explicit.map(({ name, value }) => `${name}=${value}`).join(' and ');
    throw new TlsParameterError(`has the conflicting parameters ${pairs}. Remove one`);
  }
  return modes[0] ?? flagMode;
}

function readFlagMode(parameters: TlsParameters, scheme: string): Mode | undefined {
  const isPostgres = scheme.startsWith('postgres');
  const useSsl = parameters.takeFlag(/^usessl$/);
  // pgJDBC reads `ssl` without a value as true.
  const ssl = parameters.takeFlag(/^ssl$/, true);
  const requiresSsl = parameters.takeFlag(/^requiressl$/);
  const verifiesCa = parameters.takeFlag(/^verifyservercertificate$/);
  const verifiesHost = parameters.takeFlag(/^sslverifyservercert$/, true);
  const skipsHost = parameters.takeFlag(/^disablesslhostnameverification$/);
  const trustsServer = parameters.takeFlag(/^trustservercertificate$/);
  const [factory] = parameters.takeMatching(/^sslfactory$/, KNOWN_SSL_FACTORY);
  const skipsCa = trustsServer || factory?.value.endsWith('.NonValidatingFactory');

  if (useSsl === false && !isPostgres && !ssl && !verifiesHost) return 'disable';
  if (verifiesHost) return 'verify-full';
  if (isPostgres ? ssl : useSsl && scheme === 'mariadb') {
    return skipsCa ? 'require' : skipsHost ? 'verify-ca' : 'verify-full';
  }
  if (verifiesCa) return 'verify-ca';
  if (requiresSsl || ssl || (useSsl && (isPostgres || skipsCa || skipsHost))) return 'require';
  if (useSsl) return 'prefer';
  return ssl === false && isPostgres ? 'disable' : undefined;
}

/** The minimum mode that a CA implies. `sslRootcert` replaces a CA file that the URL names. */
function readCaMode(parameters: TlsParameters, spec: TlsFields): Mode | undefined {
  if (parameters.takeMatching(/^sslrootcert$/, /^system$/).length > 0) return 'verify-full';
  const [ca] = parameters.takeMatching(CA_NAME, /./);
  if (ca && !spec.sslRootcert && !spec.sslMode) {
    throw new TlsParameterError(
      `has ${ca.name}, but the worker cannot read that file. Provide the CA certificate in sslRootcert`,
    );
  }
  return spec.sslRootcert && 'verify-ca';
}

function readVersions(parameters: TlsParameters): TlsVersion[] {
  let versions = [...TLS_VERSIONS];
  const restrictVersions = (
    pattern: RegExp,
    isPermitted: (version: string, value: string) => boolean,
  ) => {
    for (const { name, value } of parameters.takeMatching(pattern, /./)) {
      versions = versions.filter((version) =>
        isPermitted(version.toLowerCase(), value.toLowerCase()),
      );
      if (versions.length > 0) continue;
      throw new TlsParameterError(`has ${name}=${value}. Permit ${TLS_VERSIONS.join(' or ')}`);
    }
  };
  restrictVersions(VERSION_LIST_NAME, (version, list) => list.includes(version));
  restrictVersions(
    /^sslminprotocolversion$/,
    (version, min) => min.startsWith('tlsv') && version >= min,
  );
  restrictVersions(
    /^sslmaxprotocolversion$/,
    (version, max) => max.startsWith('tlsv') && version <= max,
  );
  return versions;
}

/** Messages omit the values, which may be secrets. */
function rejectUnsupportedParameters(parameters: TlsParameters): void {
  parameters.takeMatching(AUXILIARY_NAME);
  const [certificate] = parameters.takeMatching(CLIENT_CERTIFICATE_NAME, /./);
  if (certificate) {
    throw new TlsParameterError(
      `has ${certificate.name}, but client certificates are not supported. Remove it, and authenticate with a password`,
    );
  }
  const unsupported = parameters
    .takeMatching(TLS_NAME, /./)
    .find((it) => !OPTIONAL_VALUE.test(it.value));
  if (unsupported) {
    throw new TlsParameterError(
      `has the unsupported TLS parameter ${unsupported.name}. Remove it, and set sslMode to require, verify-ca or verify-full`,
    );
  }
}

/** `ssl-mode`, `ssl_mode` and `sslMode` are one name. */
const normalizeName = (name: string): string => name.toLowerCase().replace(/[\s._-]/g, '');

interface Parameter {
  name: string;
  value: string;
}

/** The TLS parameters of a URL that have not been interpreted yet. */
class TlsParameters {
  /** Whether any parameter has a value that only makes sense with TLS. */
  readonly impliesTls: boolean;
  private remaining: Parameter[];

  constructor({ database = '', pairs }: JdbcUrl) {
    // After a wrong separator, a parameter is part of the database name or of another parameter.
    for (const text of [database, ...pairs.map((pair) => pair.join('='))]) {
      for (const [, separator, name, value] of text.matchAll(/([;?&])\s*([\w.-]+)=([^;?&]*)/g)) {
        if (!TLS_NAME.test(normalizeName(name)) || OPTIONAL_VALUE.test(value)) continue;
        throw new TlsParameterError(
          `has "${separator}" before ${name}. Write "?" before the first parameter and "&" before the others`,
        );
      }
    }
    this.remaining = pairs
      .filter(([name]) => TLS_NAME.test(normalizeName(name)))
      .map(([name, value]) => ({ name: name.trim(), value: value.trim() }));
    this.impliesTls = this.remaining.some(({ value }) => value && !OPTIONAL_VALUE.test(value));
  }

  /** Removes and returns the parameters whose normalized name and value match. */
  takeMatching(namePattern: RegExp, valuePattern = /^/): Parameter[] {
    const matches = this.remaining.filter(
      ({ name, value }) => namePattern.test(normalizeName(name)) && valuePattern.test(value),
    );
    this.remaining = this.remaining.filter((parameter) => !matches.includes(parameter));
    return matches;
  }

  /** The last occurrence counts, as in the drivers. */
  takeFlag(namePattern: RegExp, emptyValue?: boolean): boolean | undefined {
    const parameter = this.takeMatching(namePattern).pop();
    if (parameter === undefined) return undefined;
    const { name, value } = parameter;
    if (value === '') return emptyValue;
    if (/^(true|yes|on|1)$/i.test(value)) return true;
    if (/^(false|no|off|0)$/i.test(value)) return false;
    throw new TlsParameterError(`has ${name}=${value}. Use true or false`);
  }
}
