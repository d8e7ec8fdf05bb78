import assert from 'assert';
import type { CommitDelay } from '../doris-stand-in/faults';
import { startS3 } from '../stack';
import { createS3Bucket, createS3SourceSpec } from '../support/s3-files';
import {
  createSourceDatabase,
  SourceDatabase,
  SourceKind,
  startSource,
} from '../support/source-database';
import { createPostgresClient, TextRow } from '../support/sql-client';
import { TcpProxy } from '../support/tcp-proxy';

export type Random = (bound: number) => number;

/** A source with a dedicated server, its write workload, and the rows expected in Doris. */
export interface SourceFixture {
  mode: 'mirror' | 'stream' | 's3';
  /** The Doris table that faults target. Unless `mode` is `mirror`, a Duplicate Key table `(id, n)`. */
  table: string;
  /** The proxy between the worker and the source. */
  proxy: TcpProxy;
  database?: SourceDatabase;
  /** Delays the commit of each of the job's loads. */
  commitDelay?: CommitDelay;
  spec: object;
  secrets: Record<string, string>;
  /** Inserts the rows that exist before a job is created. */
  insertInitialRows(): Promise<unknown>;
  write(random: Random): Promise<unknown>;
  /** Returns rows by Doris table. `queryTarget` may only be used to determine the snapshot time. */
  getExpectedRows(
    queryTarget: (columns: string) => Promise<TextRow[]>,
  ): Promise<Record<string, TextRow[]>>;
  stop(): Promise<void>;
}

/** Small, so that a stale version of a row soon has a newer version to overwrite. */
const HOT_ROW_COUNT = 20;
/** A snapshot has enough splits to span several batches and faults. */
const INITIAL_ROW_COUNT = 500;
const SPLIT_ROWS = 10;

const WIDE_TABLE_COUNT = 50;
const WIDE_ROWS_PER_TABLE = 200;
const WIDE_SPLIT_ROWS = 50;
const WIDE_TABLES_PER_WRITE = 6;
/** The tail exceeds the interval between two flushes of one table. */
const WIDE_COMMIT_DELAY = { minMs: 50, maxMs: 1500, tail: { percent: 10, maxMs: 6000 } };

/** Faults rotate the job's password, so a PostgreSQL writer uses the job's role with another login. */
async function useSeparateLogin(database: SourceDatabase): Promise<SourceDatabase> {
  const { kind, name, user, server } = database;
  if (kind !== 'postgres') return database;
  await database.close();
  const administrator = createPostgresClient(server);
  await administrator.query(`ALTER ROLE ${server.user} IN DATABASE ${name} SET role = ${user}`);
  await administrator.close();
  return { ...database, ...createPostgresClient({ ...server, database: name }) };
}

async function createDatabaseFixture(kind: SourceKind, fields: object = {}) {
  const server = await startSource[kind]();
  const proxy = await TcpProxy.create(server.port);
  const database = await useSeparateLogin(await createSourceDatabase(kind, server));
  const path = kind === 'postgres' ? database.name : '';
  const jdbcUrl = `jdbc:${path ? 'postgresql' : 'mysql'}://127.0.0.1:${proxy.port}/${path}`;
  return {
    proxy,
    database,
    source: database.createSpec({
      jdbcUrl,
      offset: 'initial',
      snapshotSplitSize: SPLIT_ROWS,
      ...fields,
    }),
    secrets: { source: database.password },
    async stop() {
      proxy.stop();
      await database.close();
      await server.stop();
    },
  };
}

/** One table of frequently updated rows, and one insert-only table, in which a lost row stays lost. */
export async function createMirrorFixture(kind: SourceKind): Promise<SourceFixture> {
  const { source, ...feed } = await createDatabaseFixture(kind);
  const { query, generateSeries } = feed.database;
  const [table, logTable] = [`${kind}_orders`, `${kind}_log`];
  await query(`CREATE TABLE ${table} (id int PRIMARY KEY, n int, note varchar(40));
    CREATE TABLE ${logTable} (id int PRIMARY KEY)`);
  let lastId = INITIAL_ROW_COUNT;
  return {
    ...feed,
    mode: 'mirror',
    table,
    spec: { source },
    insertInitialRows: () =>
      query(`DELETE FROM ${table}; DELETE FROM ${logTable};
        INSERT INTO ${table} SELECT n, 0, 'first' FROM ${generateSeries(INITIAL_ROW_COUNT)};
        INSERT INTO ${logTable} SELECT id FROM ${table}`),
    write(random) {
      const [id, hotId] = [++lastId, random(HOT_ROW_COUNT)];
      const change = [
        `UPDATE ${table} SET n = n + 1, note = 'ü "${id}"' WHERE id % 100 = ${hotId}`,
        `DELETE FROM ${table} WHERE id = ${hotId}`,
        `UPDATE ${table} SET id = ${id} WHERE id = ${hotId}`,
        `DELETE FROM ${table} WHERE id = ${hotId}; INSERT INTO ${table} (id, n) VALUES (${hotId}, ${id})`,
      ][random(4)];
      return query(`${change}; INSERT INTO ${logTable} VALUES (${id})`);
    },
    getExpectedRows: async () => ({
      [table]: await query(`SELECT * FROM ${table}`),
      [logTable]: await query(`SELECT * FROM ${logTable}`),
    }),
  };
}

/** A PostgreSQL mirror of many tables with hot keys, whose loads commit slowly and out of order. */
export async function createWideMirrorFixture(): Promise<SourceFixture> {
  const { source, ...feed } = await createDatabaseFixture('postgres', {
    snapshotSplitSize: WIDE_SPLIT_ROWS,
  });
  const { query, generateSeries } = feed.database;
  const tables = Array.from({ length: WIDE_TABLE_COUNT }, (_, index) => `wide_${index}_orders`);
  const queryEachTable = (buildSql: (table: string) => string) =>
    query(tables.map(buildSql).join(';'));
  await queryEachTable((table) => `CREATE TABLE ${table} (id int PRIMARY KEY, n int)`);
  let lastId = WIDE_ROWS_PER_TABLE;

  /** Each change writes a new `n`, so that a stale version never equals the current one. */
  function buildRandomChange(table: string, random: Random): string {
    const id = ++lastId;
    // The hot keys are spread across all splits.
    const hotId = 1 + random(HOT_ROW_COUNT) * (WIDE_ROWS_PER_TABLE / HOT_ROW_COUNT);
    const upsert = `INSERT INTO ${table} VALUES (${hotId}, ${id})
      ON CONFLICT (id) DO UPDATE SET n = excluded.n`;
    return [
      upsert,
      `${upsert}; UPDATE ${table} SET n = ${id} WHERE id % 50 = ${hotId % 50}`,
      `DELETE FROM ${table} WHERE id = ${hotId}`,
      // No later change rewrites the new key, so its loss is permanent.
      `UPDATE ${table} SET id = -${id} WHERE id = ${hotId}`,
    ][random(4)];
  }

  return {
    ...feed,
    mode: 'mirror',
    table: tables[0],
    commitDelay: WIDE_COMMIT_DELAY,
    spec: { source },
    insertInitialRows: () =>
      queryEachTable(
        (table) => `DELETE FROM ${table};
          INSERT INTO ${table} SELECT n, 0 FROM ${generateSeries(WIDE_ROWS_PER_TABLE)}`,
      ),
    write(random) {
      const selectTable = () => tables[random(tables.length)];
      const changedTables = Array.from({ length: WIDE_TABLES_PER_WRITE }, selectTable);
      return query(changedTables.map((table) => buildRandomChange(table, random)).join(';'));
    },
    async getExpectedRows() {
      const rows: Record<string, TextRow[]> = {};
      for (const table of tables) rows[table] = await query(`SELECT * FROM ${table}`);
      return rows;
    },
  };
}

/**
 * Each update increments `n` in the same rows, which are spread across the table. A consistent
 * snapshot thus contains one version of them, and the last version determines all versions between.
 */
export async function createStreamFixture(kind: SourceKind): Promise<SourceFixture> {
  const { source, ...feed } = await createDatabaseFixture(kind, { table: 'counters' });
  const { query, generateSeries } = feed.database;
  await query('CREATE TABLE counters (id int PRIMARY KEY, n int)');
  const hotRowCondition = 'id % 200 = 1';
  return {
    ...feed,
    mode: 'stream',
    table: 'history',
    spec: { source, sql: 'INSERT INTO history SELECT id, n FROM cdc_stream()' },
    insertInitialRows: () =>
      query(
        `DELETE FROM counters; INSERT INTO counters SELECT n, 0 FROM ${generateSeries(
          INITIAL_ROW_COUNT,
        )}`,
      ),
    write: () => query(`UPDATE counters SET n = n + 1 WHERE ${hotRowCondition}`),
    async getExpectedRows(queryTarget) {
      const [{ oldest }] = await queryTarget(
        `MIN(CASE WHEN ${hotRowCondition} THEN n END) AS oldest`,
      );
      assert(oldest !== null, 'The snapshot is not loaded yet');
      const listVersions = ({ id, n }: TextRow) => {
        const first = Math.min(Number(oldest), Number(n));
        const length = Number(n) - first + 1;
        return Array.from({ length }, (_, index) => ({ id, n: String(first + index) }));
      };
      return { history: (await query('SELECT * FROM counters')).flatMap(listVersions) };
    },
  };
}

export async function createS3Fixture(): Promise<SourceFixture> {
  const s3 = await startS3();
  const files = await createS3Bucket(s3);
  const proxy = await TcpProxy.create(Number(new URL(s3.endpoint).port));
  const rows: TextRow[] = [];
  async function addFile(prefix: string) {
    const id = String(rows.length);
    await files.put(`in/${prefix}${id.padStart(8, '0')}.csv`, `${id},0\n${id},1\n`);
    rows.push({ id, n: '0' }, { id, n: '1' });
  }
  return {
    mode: 's3',
    table: 'lines_of_files',
    proxy,
    spec: {
      source: { s3: createS3SourceSpec(proxy.url, `s3://${files.bucket}/in/*.csv`) },
      sql: 'INSERT INTO lines_of_files SELECT * FROM S3()',
    },
    secrets: { accessKey: s3.accessKey, secretKey: s3.secretKey },
    insertInitialRows: () => addFile('b'),
    async write(random) {
      // Some files arrive out of order: their keys sort before keys that are already loaded.
      if (random(3) === 0) await addFile(random(50) === 0 ? 'a' : 'b');
    },
    getExpectedRows: async () => ({ lines_of_files: rows }),
    async stop() {
      proxy.stop();
      await s3.stop();
    },
  };
}
