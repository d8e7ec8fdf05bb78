import fs from 'fs';
import { runProgram } from './programs';
import { Sandbox } from './sandbox';

/** Creates a CA and a server certificate signed by it. `ca` is PEM text; other fields are paths. */
export async function issueCertificate(sandbox: Sandbox, names = ['DNS:localhost']) {
  const [caFile, caKey, certificate, key] = ['ca.crt', 'ca.key', 'server.crt', 'server.key'].map(
    (name) => sandbox.resolvePath(name),
  );
  const request = ['req', '-x509', '-newkey', 'rsa:2048', '-nodes', '-days', '30'];
  await runProgram('openssl', [
    ...request,
    '-subj',
    '/CN=Test CA',
    '-keyout',
    caKey,
    '-out',
    caFile,
  ]);
  await runProgram('openssl', [
    ...[...request, '-subj', '/CN=localhost', '-keyout', key, '-out', certificate],
    ...['-CA', caFile, '-CAkey', caKey],
    ...['-addext', 'basicConstraints=CA:FALSE', '-addext', `subjectAltName=${names.join(',')}`],
  ]);
  return { ca: fs.readFileSync(caFile, 'utf8'), caFile, certificate, key };
}
