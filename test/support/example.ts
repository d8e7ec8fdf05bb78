import fs from 'fs';
import { parseAllDocuments, stringify } from 'yaml';
import type { Database, Doris } from '../stack';
import { LOOPBACK } from '../stack/ports';

interface Source {
  server: Database;
  /** The database. */
  name: string;
  user: string;
  password: string;
}

/** Returns examples/postgres.yaml with its placeholders replaced by local servers and passwords. */
export function renderPostgresExample(
  { server, name, user, password }: Source,
  doris: Doris,
): string {
  const example = fs.readFileSync('examples/postgres.yaml', 'utf8');
  const [job, secret] = parseAllDocuments(example).map((document) => document.toJS());
  const jdbcUrl = `jdbc:postgresql://${LOOPBACK}:${server.port}/${name}`;
  Object.assign(job.spec.source.postgres, { jdbcUrl, user, database: name });
  const url = `http://${doris.host}:${doris.httpPort}`;
  Object.assign(job.spec.target, { url, queryPort: doris.queryPort, user: doris.user });
  secret.stringData = { postgres: password, doris: doris.password };
  return [job, secret].map((object) => stringify(object)).join('---\n');
}
