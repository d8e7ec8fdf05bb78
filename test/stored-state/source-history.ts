import fs from 'fs';
import path from 'path';
import type { SourceDatabase } from '../support/source-database';
import { createMysqlClient } from '../support/sql-client';

/** SQL that ran in the source, and the positions of the change log immediately before and after. */
export interface SourceStep {
  sql: string;
  start: Record<string, string>;
  end: Record<string, string>;
}

/** PostgreSQL's OIDs and transaction IDs, by a description that is the same on every server. */
export type CatalogIds = Record<'oids' | 'xids', Record<string, string>>;

/** Nothing else may write to the server meanwhile. */
export async function runStep(source: SourceDatabase, sql: string): Promise<SourceStep> {
  const start = await readLogEnd(source);
  if (source.kind === 'postgres') await source.query(sql);
  else {
    // A connection that has prepared an XA transaction accepts no other statement.
    const client = createMysqlClient({ ...source.server, database: source.name });
    await client.query(sql).finally(() => client.close());
  }
  return { sql, start, end: await readLogEnd(source) };
}

/** Reads the server directly, so that the result does not depend on the code under test. */
async function readLogEnd(source: SourceDatabase): Promise<Record<string, string>> {
  if (source.kind === 'postgres') {
    const [position] = await source.query(
      `SELECT pg_current_wal_insert_lsn() - '0/0' AS lsn, system_identifier AS "systemId"
       FROM pg_control_system()`,
    );
    return position;
  }
  const [{ File: file, Position: pos }] = await source.query('SHOW MASTER STATUS');
  const [identity] = await source.query(
    source.kind === 'mysql'
      ? 'SELECT @@server_uuid AS server, @@global.gtid_executed AS gtids'
      : 'SELECT @@server_id AS server, @@gtid_binlog_pos AS gtids',
  );
  // The timestamp of the first event follows the four-byte magic number.
  const fileTime = fs.readFileSync(path.join(source.server.dataDirectory, file)).readUInt32LE(4);
  return { ...identity, file, pos, fileTime: String(fileTime) };
}

const USER_TABLES = `
  SELECT oid, relname, relfilenode FROM pg_class
  WHERE relnamespace = 'public'::regnamespace AND relkind IN ('r', 'p')`;
const ENUM_LABELS = `
  SELECT oid, xmin, 'label ' || enumtypid::regtype || '.' || enumlabel AS name FROM pg_enum`;

const OIDS = `
  SELECT 'table ' || relname AS name, oid AS id FROM (${USER_TABLES}) t
  UNION ALL SELECT 'file ' || relname, relfilenode FROM (${USER_TABLES}) t
  UNION ALL SELECT 'type ' || typname, oid FROM pg_type WHERE typnamespace = 'public'::regnamespace
  UNION ALL SELECT name, oid FROM (${ENUM_LABELS}) e
  UNION ALL SELECT 'membership ' || prrelid::regclass, oid FROM pg_publication_rel`;

const XIDS = `
  SELECT 'column ' || relname || '.' || attname AS name, a.xmin AS id
  FROM (${USER_TABLES}) t JOIN pg_attribute a ON attrelid = t.oid AND attnum > 0
  UNION ALL SELECT name, xmin FROM (${ENUM_LABELS}) e
  UNION ALL SELECT 'partition ' || inhrelid::regclass, xmin FROM pg_inherits`;

export async function readCatalogIds(source: SourceDatabase): Promise<CatalogIds | undefined> {
  if (source.kind !== 'postgres') return undefined;
  const readIds = async (sql: string) =>
    Object.fromEntries((await source.query(sql)).map(({ name, id }) => [name, id]));
  return { oids: await readIds(OIDS), xids: await readIds(XIDS) };
}
