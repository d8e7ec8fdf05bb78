import fs from 'fs';
import { createConnection } from 'mysql2/promise';
import { Client } from 'pg';
import { expect, test } from 'vitest';
import { startMariadb, startMysql, startPostgres } from '.';

async function queryPostgres({ port, user, password, ca }, sql) {
  const client = new Client({ host: 'localhost', port, user, password, ssl: { ca } });
  await client.connect();
  return (await client.query(sql).finally(() => client.end())).rows;
}

async function queryMysql({ port, user, password, ca }, sql) {
  const client = await createConnection({ host: 'localhost', port, user, password, ssl: { ca } });
  return (await client.query(sql).finally(() => client.end()))[0];
}

const mysqlCapture = `SELECT @@log_bin AND @@binlog_format = 'ROW' AS capture, @@max_connections AS n`;
const postgresCapture = `SELECT (current_setting('wal_level') = 'logical')::int AS capture,
  current_setting('max_connections')::int AS n`;

test.each([
  ['PostgreSQL', startPostgres, queryPostgres, postgresCapture],
  ['MariaDB', startMariadb, queryMysql, mysqlCapture],
  ['MySQL', startMysql, queryMysql, mysqlCapture],
])(
  '%s has change capture enabled, retains data across a restart and cleans up on stop',
  async (_, start, query, sql) => {
    const server = await start({ tls: true, settings: { max_connections: 77 } });
    try {
      expect(await query(server, sql)).toEqual([{ capture: 1, n: 77 }]);
      await query(server, 'CREATE DATABASE kept');
      await server.restart();
      await expect(query(server, 'CREATE DATABASE kept')).rejects.toThrow(/exists/);
    } finally {
      await server.stop();
    }
    await expect(query(server, 'SELECT 1')).rejects.toThrow(/ECONNREFUSED/);
    expect(fs.existsSync(server.dataDirectory)).toBe(false);
  },
);

test('MySQL has the upstream default collation', async () => {
  const server = await startMysql({ tls: true });
  const rows = await queryMysql(server, 'SELECT @@collation_server AS name').finally(server.stop);
  expect(rows).toEqual([{ name: 'utf8mb4_0900_ai_ci' }]);
});
