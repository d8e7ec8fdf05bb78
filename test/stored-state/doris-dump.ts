import { escape } from 'mysql2';
import type { Doris } from '../stack';
import type { SqlClient } from '../support/sql-client';

/** One Doris database, including the ledger and the table comments. */
export interface DorisDump {
  tables: { name: string; createStatement: string; rows: (string | null)[][] }[];
  committedLabels: string[];
}

async function listDorisTables(client: SqlClient, database: string): Promise<string[]> {
  const rows = await client.query(`SHOW TABLES FROM ${database}`);
  return rows.map((row) => Object.values(row)[0]).sort();
}

export async function dumpDoris(
  control: Doris['control'],
  client: SqlClient,
  database: string,
): Promise<DorisDump> {
  const tables = [];
  for (const name of await listDorisTables(client, database)) {
    const [created] = await client.query(`SHOW CREATE TABLE ${database}.${name}`);
    const rows = await client.query(`SELECT * FROM ${database}.${name}`);
    tables.push({ name, createStatement: created['Create Table'], rows: rows.map(Object.values) });
  }
  const committedLabels = (await control.listTransactions())
    .filter((record) => record.database === database && record.state === 'VISIBLE')
    .map(({ label }) => label);
  return { tables, committedLabels };
}

export async function restoreDoris(client: SqlClient, database: string, dump: DorisDump) {
  await client.query(`CREATE DATABASE ${database}`);
  for (const { name, createStatement, rows } of dump.tables) {
    await client.query(createStatement.replace('CREATE TABLE ', `CREATE TABLE ${database}.`));
    if (rows.length > 0)
      await client.query(`INSERT INTO ${database}.${name} VALUES ${escape(rows)}`);
  }
  // A label belongs to its database, and outlasts the table that it was loaded into.
  const scratchTable = `${database}.label_scratch`;
  await client.query(
    `CREATE TABLE ${scratchTable} (id INT) DUPLICATE KEY(id) ` +
      `DISTRIBUTED BY HASH(id) BUCKETS 1 PROPERTIES ('replication_num' = '1')`,
  );
  for (const label of dump.committedLabels) {
    await client.query(`INSERT INTO ${scratchTable} WITH LABEL \`${label}\` VALUES (1)`);
  }
  await client.query(`DROP TABLE ${scratchTable}`);
}
