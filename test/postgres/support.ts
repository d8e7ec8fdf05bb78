import { Client } from 'pg';
import { afterAll, afterEach, beforeAll, beforeEach } from 'vitest';
import type { PostgresSpec } from '../../src/api/spec';
import { openPostgres } from '../../src/cdc/postgres/source';
import type { Source } from '../../src/cdc/source';
import { startPostgres } from '../stack';
import {
  captureTable,
  CaptureOptions,
  catchUp,
  ChangeCollector,
  createSourceContext,
} from '../support/source-harness';

type Server = Awaited<ReturnType<typeof startPostgres>>;
type OpenOptions = Partial<PostgresSpec> & { password?: string; ca?: string; jobUid?: string };

/** Starts one server per test file, and recreates the schema `public` before each test. */
export function usePostgres({ settings = {}, tls = false } = {}) {
  const closers: (() => Promise<unknown>)[] = [];
  let jobCount = 0;

  /** Opens a superuser session. Each query returns the rows of its last statement. */
  async function openSession(database = 'postgres') {
    const { port, user, password } = pg.server;
    const client = new Client({ host: '127.0.0.1', port, user, password, database });
    client.on('error', () => undefined);
    await client.connect();
    let ended = false;
    client.on('end', () => (ended = true));
    closers.push(async () => ended || client.end());
    return async (text: string, values?: unknown[]) =>
      [await client.query(text, values)].flat().slice(-1)[0].rows;
  }

  async function open({ password, ca, jobUid = pg.jobUid, ...spec }: OpenOptions = {}) {
    const source = await openPostgres(
      {
        jdbcUrl: `jdbc:postgresql://127.0.0.1:${pg.server.port}/postgres`,
        user: pg.server.user,
        database: 'postgres',
        schema: 'public',
        offset: 'initial',
        snapshotSplitSize: 8096,
        snapshotParallelism: 1,
        schemaChangeBehavior: 'evolve',
        ...spec,
      },
      createSourceContext(password ?? pg.server.password, { jobUid, ca }),
    );
    closers.push(() => source.close());
    return source;
  }

  /** Starts a job on every table, with the same call sequence as the worker. */
  async function startJob(options: CaptureOptions & { source?: Source } = {}) {
    const source = options.source ?? (await open());
    const ids = await source.catalog.listTables();
    const definitions = await source.catalog.describeTables(ids);
    await source.changeLog.setCapturedTables(definitions);
    const tables = definitions.map((table) => captureTable(table, options));
    const start = await source.changeLog.resolveStartPosition('initial');
    const sink = new ChangeCollector(tables);
    const reader = await source.changeLog.openReader(start, sink);
    const readChanges = () => catchUp(source, reader, sink);
    const detectUnloggedChanges = async () => {
      const events = await source.changeLog.detectUnloggedChanges(
        [...sink.tables.values()].map((t) => t.source),
      );
      for (const polled of events) {
        const isDeferred = polled.kind === 'invalidated' && polled.resolve;
        if (isDeferred) sink.entries.push(...(await readChanges()));
        const event = isDeferred ? polled.resolve() : polled;
        if (event) sink.applyEvent(event);
      }
      return sink.entries.splice(0);
    };
    return { source, tables, start, sink, reader, readChanges, detectUnloggedChanges };
  }

  const pg = {
    server: undefined as unknown as Server,
    sql: undefined as unknown as Awaited<ReturnType<typeof openSession>>,
    jobUid: '',
    openSession,
    open,
    startJob,
  };

  beforeAll(async () => {
    const serverSettings = { wal_writer_delay: '5ms', max_replication_slots: '100', ...settings };
    pg.server = await startPostgres({ settings: serverSettings, tls });
  });
  beforeEach(async () => {
    pg.jobUid = `job-${++jobCount}`;
    pg.sql = await openSession();
    await pg.sql('DROP SCHEMA public CASCADE; CREATE SCHEMA public');
  });
  afterEach(async () => {
    for (const close of closers.splice(0)) await close();
  });
  afterAll(() => pg.server?.stop());
  return pg;
}

/** Returns the id of table `name` in the schema `public`. */
export const getTableId = (name: string) => ({ schema: 'public', name });

/** Returns the current schemas of the tables `names` in the schema `public`. */
export const describeTables = (source: Source, names: string[]) =>
  source.catalog.describeTables(names.map(getTableId));

export const createUpsert = (line: object, table = 't') => ({ action: 'upsert', table, line });
export const createDelete = (line: object, table = 't') => ({ action: 'delete', table, line });
export const createReread = (line: object, table = 't') => ({ action: 'reread', table, line });

/** Runs the SQL that each message suggests, as a user would paste it. */
export async function runSuggestedSql(
  query: (text: string) => Promise<unknown>,
  problems: Iterable<{ message: string }>,
) {
  for (const { message } of problems) {
    const [sql] = /(?<=[Rr]un: )(?:[A-Z][^;]*; ?)+|(?<=Run )ALTER[^,]*/.exec(message) ?? [message];
    await query(sql);
  }
}

/** Returns whether `promise` settles while `sql` runs five queries of 100 ms each. */
export async function isSettledAfterDelay(
  promise: Promise<unknown>,
  sql: (text: string) => Promise<unknown>,
) {
  let settled = false;
  const markSettled = () => (settled = true);
  promise.then(markSettled, markSettled);
  for (let i = 0; i < 5; i++) await sql('SELECT pg_sleep(0.1)');
  return settled;
}
