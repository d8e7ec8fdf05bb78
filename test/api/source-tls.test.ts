import { expect, test } from 'vitest';
import { parseJdbcUrl } from '../../src/api/jdbc-url';
import { parseSpec } from '../../src/api/parse-spec';
import { formatSpecProblems } from '../../src/api/rules';
import { resolveSourceTls } from '../../src/api/source-tls';
import { createMysqlSpec, createPostgresSpec } from './specs';

const sslRootcert = { configMapKeyRef: { name: 'ca', key: 'ca.crt' } };
const createUrl = (scheme: string, query: string) => `jdbc:${scheme}://db.invalid/shop?${query}`;
const resolveTls = (scheme: string, query: string, fields = {}) =>
  resolveSourceTls(parseJdbcUrl(createUrl(scheme, query)), fields);

function validateUrl(jdbcUrl: string, fields = {}): string {
  const createJob = jdbcUrl.includes('postgres') ? createPostgresSpec : createMysqlSpec;
  return formatSpecProblems(parseSpec(createJob({ jdbcUrl, ...fields })).problems);
}

test.each([
  ['mysql', 'ssl-mode=REQUIRED', 'require'],
  ['mysql', 'SSL_MODE=verify_identity', 'verify-full'],
  ['mysql', 'a=1& ssl-mode = VERIFY_CA ', 'verify-ca'],
  ['mysql', 'useSSL=false&ssl-mode=REQUIRED&sslMode=required', 'require'],
  ['mysql', 'ssl=true', 'require'],
  ['mysql', 'useSSL=false&ssl=1', 'require'],
  ['mysql', 'ssl-verify-server-cert', 'verify-full'],
  ['mysql', 'tls=true', 'verify-full'],
  ['mysql', 'tls=skip-verify', 'require'],
  ['mysql', 'useSSL=true&trustServerCertificate=true', 'require'],
  ['mysql', 'enabledTLSProtocols=TLSv1.2', 'prefer'],
  ['mysql', 'useSSL=false&clientCertificateKeyStoreUrl=file:a.jks', 'disable'],
  ['mysql', 'verifyServerCertificate=false&allowPublicKeyRetrieval=true&classLoader=x', 'disable'],
  ['mysql', 'characterEncoding=utf8?useSSL=false', 'disable'],
  ['mysql', 'useUnicode=true;useSSL=false;sslMode=DISABLED', 'disable'],
  ['mariadb', 'sslMode=true', 'verify-full'],
  ['mariadb', 'useSsl=true&disableSslHostnameVerification=true', 'verify-ca'],
  ['postgresql', 'ssl-mode=require', 'require'],
  ['postgresql', 'ssl', 'verify-full'],
  ['postgresql', 'ssl=1', 'verify-full'],
  ['postgresql', 'requiressl=1', 'require'],
  ['postgresql', 'useSSL=true', 'require'],
  ['postgresql', 'sslmode=allow', 'prefer'],
  ['postgresql', 'sslmode=require&sslrootcert=', 'require'],
  ['postgresql', 'sslrootcert=system', 'verify-full'],
  ['postgresql', 'sslfactory=org.postgresql.ssl.NonValidatingFactory', 'prefer'],
  ['postgresql', 'sslmode=require&channel_binding=prefer&gssEncMode=disable&sslcert=', 'require'],
])('jdbc:%s with %s has the mode %s', (scheme, query, mode) => {
  expect(resolveTls(scheme, query).sslMode).toBe(mode);
});

test.each([
  ['mysql', 'ssl-ca=/ca.pem'],
  ['mysql', 'ssl-capath=/certs&ssl-mode=REQUIRED'],
  ['mysql', 'trustCertificateKeyStoreUrl=file:ca.jks&trustCertificateKeyStorePassword=a'],
  ['mariadb', 'serverSslCert=/ca.pem'],
  ['mariadb', 'trustStore=/ca.jks&trustStoreType=JKS'],
  ['postgresql', 'sslrootcert=/ca.pem&sslmode=require'],
])('jdbc:%s with %s verifies the server against sslRootcert', (scheme, query) => {
  expect(validateUrl(createUrl(scheme, query))).toMatch(`has ${query.split('=')[0]}, but`);
  expect(resolveTls(scheme, query, { sslRootcert }).sslMode).toBe('verify-ca');
});

test.each([
  ['tls-version=TLSv1.3', ['TLSv1.3']],
  ['tlsVersions=TLSv1.3,TLSv1.2', ['TLSv1.2', 'TLSv1.3']],
  ['enabledTLSProtocols=TLSv1,TLSv1.1,TLSv1.2', ['TLSv1.2']],
  ['enabledSslProtocolSuites=TLSv1.3', ['TLSv1.3']],
  ['ssl_min_protocol_version=TLSv1.3', ['TLSv1.3']],
  ['ssl_min_protocol_version=TLSv1&ssl_max_protocol_version=TLSv1.2', ['TLSv1.2']],
])('%s permits %s', (query, versions) => {
  expect(resolveTls('mysql', query, { sslMode: 'require' }).tlsVersions).toEqual(versions);
});

test.each([
  ['mysql', 'ssl-cert=hidden', 'ssl-cert, but client certificates'],
  ['mysql', 'clientCertificateKeyStoreUrl=hidden', 'clientCertificateKeyStoreUrl, but client'],
  ['mariadb', 'keyStore=hidden&keyStorePassword=hidden', 'keyStore, but client certificates'],
  ['postgresql', 'sslkey=hidden&sslpassword=hidden', 'sslkey, but client certificates'],
  ['mysql', 'ssl-crl=hidden', 'parameter ssl-crl'],
  ['mysql', 'tlsCiphersuites=hidden', 'parameter tlsCiphersuites'],
  ['mysql', 'xdevapi.ssl-mode=REQUIRED', 'parameter xdevapi.ssl-mode'],
  ['mysql', 'sslaccept=strict', 'parameter sslaccept'],
  ['mysql', 'tls-version=TLSv1.1', 'Permit TLSv1.2 or TLSv1.3'],
  ['mysql', 'sslMode=REQUIRED&sslmode=DISABLED', 'conflicting parameters'],
  ['mysql', 'ssl-mode=REQUIRE_D!', 'ssl-mode=REQUIRE_D!'],
  ['mysql', 'useUnicode=true;sslMode=REQUIRED', '";" before sslMode'],
  ['mysql', 'a=1;useSSL=false;ssl-mode=REQUIRED', '";" before ssl-mode'],
  ['mysql', 'useUnicode=true?useSSL=true', '"?" before useSSL'],
  ['postgresql', 'ssl=require', 'ssl=require. Use true or false'],
  ['postgresql', 'channel_binding=require', 'parameter channel_binding'],
  ['postgresql', 'gssencmode=require', 'parameter gssencmode'],
  ['postgresql', 'sslfactory=org.postgresql.ssl.SingleCertValidatingFactory', 'sslfactory'],
  ['postgresql', 'sslhostnameverifier=hidden', 'parameter sslhostnameverifier'],
])('jdbc:%s with %s is rejected', (scheme, query, expected) => {
  for (const fields of [{}, { sslMode: 'require' }]) {
    const message = validateUrl(createUrl(scheme, query), fields);
    expect(message).toContain(expected);
    expect(message).not.toContain('hidden');
  }
});

test('sslRootcert is verified unless the spec or the URL disables verification', () => {
  const getMode = (query: string, fields = {}) =>
    resolveTls('mysql', query, { sslRootcert, ...fields }).sslMode;
  expect(['', 'ssl-mode=PREFERRED', 'sslMode=REQUIRED'].map((query) => getMode(query))).toEqual(
    Array(3).fill('verify-ca'),
  );
  expect(getMode('sslMode=DISABLED')).toBe('disable');
  expect(getMode('ssl-ca=/ca.pem', { sslMode: 'require' })).toBe('require');
});

test('a TLS parameter in the path is rejected', () => {
  expect(validateUrl('jdbc:mysql://db.invalid/shop&ssl-mode=REQUIRED')).toContain('"&" before');
});
