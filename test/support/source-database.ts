import { randomBytes } from 'crypto';
import { Database, startMariadb, startMysql, startPostgres } from '../stack';
import { createMysqlClient, createPostgresClient, SqlClient } from './sql-client';

export const SOURCE_KINDS = ['postgres', 'mariadb', 'mysql'] as const;
export type SourceKind = typeof SOURCE_KINDS[number];

export const startSource = { postgres: startPostgres, mariadb: startMariadb, mysql: startMysql };

/** A new database, and a job user that has only the documented grants. */
export interface SourceDatabase extends SqlClient {
  kind: SourceKind;
  name: string;
  user: string;
  password: string;
  server: Database;
  /** Returns the job's `spec.source`, merged with `fields`. */
  createSpec(fields?: object): object;
  /** Returns a table expression whose column `n` runs from 1 to `count`. */
  generateSeries(count: number): string;
}

export async function createSourceDatabase(
  kind: SourceKind,
  server: Database,
  name = `db_${randomBytes(5).toString('hex')}`,
): Promise<SourceDatabase> {
  const login = { user: `u_${name}`, password: `source-${randomBytes(6).toString('hex')}` };
  const { user, password } = login;
  const common = { user, database: name, passwordSecretRef: { name: 'logins', key: 'source' } };
  const base = { kind, name, server, ...login };
  const admin = kind === 'postgres' ? createPostgresClient(server) : createMysqlClient(server);
  try {
    if (kind === 'postgres') {
      await admin.query(`CREATE ROLE ${user} LOGIN REPLICATION PASSWORD '${password}'`);
      await admin.query(`CREATE DATABASE ${name} OWNER ${user}`);
      const jdbcUrl = `jdbc:postgresql://127.0.0.1:${server.port}/${name}`;
      return {
        ...base,
        ...createPostgresClient({ ...login, port: server.port, database: name }),
        createSpec: (fields) => ({ postgres: { ...common, jdbcUrl, schema: 'public', ...fields } }),
        generateSeries: (count) => `generate_series(1, ${count}) AS series (n)`,
      };
    }
    await admin.query(`
      CREATE DATABASE ${name} CHARACTER SET utf8mb4;
      CREATE USER ${user} IDENTIFIED BY '${password}';
      GRANT SELECT ON ${name}.* TO ${user};
      GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO ${user}`);
    const jdbcUrl = `jdbc:mysql://127.0.0.1:${server.port}`;
    return {
      ...base,
      ...createMysqlClient({ ...server, database: name }),
      createSpec: (fields) => ({ mysql: { ...common, jdbcUrl, ...fields } }),
      generateSeries: generateMysqlSeries,
    };
  } finally {
    await admin.close();
  }
}

function generateMysqlSeries(count: number): string {
  const digit = `(${[...Array(10).keys()].map((d) => `SELECT ${d} d`).join(' UNION ALL ')})`;
  const exponents = [...String(count - 1)].map((_, exponent) => exponent);
  const sum = exponents.map((exponent) => `p${exponent}.d * ${10 ** exponent}`).join(' + ');
  const from = exponents.map((exponent) => `${digit} p${exponent}`).join(', ');
  return `(SELECT ${sum} + 1 AS n FROM ${from} WHERE ${sum} < ${count}) AS series`;
}
