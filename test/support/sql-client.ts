import mysql from 'mysql2/promise';
import pg from 'pg';

export type TextRow = Record<string, string | null>;

/** Returns every value in the server's text format, so that no driver rounds it. */
export interface SqlClient {
  query(sql: string): Promise<TextRow[]>;
  close(): Promise<void>;
}

interface Login {
  host?: string;
  port: number;
  user: string;
  password: string;
  database?: string;
}

export function createPostgresClient({
  port,
  user,
  password,
  database = 'postgres',
}: Login): SqlClient {
  const types = { getTypeParser: () => (text) => text };
  const pool = new pg.Pool({ host: '127.0.0.1', port, user, password, database, types });
  // A test may restart the server under an idle connection.
  pool.on('error', () => undefined);
  return {
    query: async (sql) => [await pool.query(sql)].flat().pop().rows,
    close: () => pool.end(),
  };
}

export function createMysqlClient(login: Login, multipleStatements = true): SqlClient {
  const { host = '127.0.0.1', port, user, password, database } = login;
  const pool = mysql.createPool({
    ...{ host, port, user, password, database, multipleStatements },
    charset: 'utf8mb4',
    typeCast: (field) => field.buffer()?.toString() ?? null,
  });
  return {
    query: async (sql) => (await pool.query(sql))[0] as TextRow[],
    close: () => pool.end(),
  };
}

/** `close` drops the users that the client created, because a live Doris outlives the test. */
export function createDorisClient({ host, queryPort, user, password }): SqlClient {
  const client = createMysqlClient({ host, port: queryPort, user, password }, false);
  const createdUsers: string[] = [];
  return {
    async query(sql) {
      const rows = await client.query(sql);
      const createdUser = /^CREATE USER (?:IF NOT EXISTS )?(\S+)/.exec(sql)?.[1];
      if (createdUser) createdUsers.push(createdUser);
      return rows;
    },
    async close() {
      try {
        for (const name of createdUsers) await client.query(`DROP USER IF EXISTS ${name}`);
      } finally {
        await client.close();
      }
    },
  };
}
