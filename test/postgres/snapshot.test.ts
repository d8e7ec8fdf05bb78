import { expect, it } from 'vitest';
import { toTableKey } from '../../src/common/table-id';
import { POSTGRES_VERSION } from '../stack/versions';
import { waitUntil } from '../support/wait-until';
import { captureTable, readKeys, readTable, RowCollector } from '../support/source-harness';
import { describeTables, getTableId, isSettledAfterDelay, usePostgres } from './support';

const pg = usePostgres();

async function createTable(sql: string) {
  await pg.sql(sql);
  const source = await pg.open();
  return { source, table: captureTable((await describeTables(source, ['t']))[0]) };
}

const LARGE = `CREATE TABLE t (id int PRIMARY KEY, v text);
  INSERT INTO t SELECT i, repeat('x', 100000) FROM generate_series(1, 400) i`;
const ACTIVE_COPY_QUERY = `SELECT wait_event FROM pg_stat_activity WHERE query LIKE '%TO STDOUT' AND state = 'active'`;

it('ends a split at its last row, however sparse the keys', async () => {
  const { source, table } = await createTable(`CREATE TABLE t (id int8 PRIMARY KEY);
    INSERT INTO t VALUES (-9223372036854775808), (0), (10), (9223372036854775807); ANALYZE t`);
  expect(await source.snapshot.findSplitEnd(table, undefined, 2)).toEqual(['0']);
  expect(await source.snapshot.findSplitEnd(table, ['0'], 2)).toEqual(['9223372036854775807']);
  expect(await source.snapshot.findSplitEnd(table, ['0'], 3)).toBeUndefined();
  expect(await source.catalog.estimateRowCounts(['t', 'absent'].map(getTableId))).toEqual(
    new Map([[toTableKey(getTableId('t')), 4]]),
  );
});

// Earlier versions cannot flush their statistics on request.
if (POSTGRES_VERSION >= 15) {
  it('reads a split or keys through the index, even at a large offset within one tenant', async () => {
    const { source, table } = await createTable(`CREATE EXTENSION citext;
    CREATE TABLE t (tenant citext, id int, PRIMARY KEY (tenant, id)) WITH (autovacuum_enabled = off);
    INSERT INTO t SELECT 'Acme', generate_series(1, 100000); ANALYZE t`);
    const countBlocksRead = async () => {
      await pg.sql('SELECT pg_stat_force_next_flush()');
      const [{ blocks }] =
        await pg.sql(`SELECT (heap_blks_read + heap_blks_hit + idx_blks_read + idx_blks_hit)::int AS blocks
      FROM pg_statio_user_tables WHERE relname = 't'`);
      return blocks;
    };
    await countBlocksRead();
    const before = await countBlocksRead();
    const sink = new RowCollector();
    const after = ['Acme', '50000'];
    await source.snapshot.readSplit(
      table,
      after,
      await source.snapshot.findSplitEnd(table, after, 3),
      sink,
    );
    await source.snapshot.readKeys(
      table,
      [
        ['Acme', '7'],
        ['Acme', '99999'],
      ],
      sink,
    );
    expect(sink.lines.map(({ id }) => id).sort()).toEqual([50001, 50002, 50003, 7, 99999]);
    await source.close();
    await waitUntil(async () => {
      expect(
        await pg.sql(`SELECT FROM pg_stat_activity WHERE application_name LIKE 'doris%'`),
      ).toEqual([]);
      expect(await countBlocksRead()).toBeGreaterThan(before);
    });
    expect((await countBlocksRead()) - before).toBeLessThan(80);
  });
}

it('returns no row for a key that is invalid for its type, and still returns the others', async () => {
  const id = 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11';
  const { source, table } = await createTable(
    `CREATE TABLE t (id uuid PRIMARY KEY); INSERT INTO t VALUES ('${id}')`,
  );
  expect(await readKeys(source, table, [["it's"], [id], ['\0'], [id], ['']])).toEqual([{ id }]);
});

it('quotes identifiers that contain special characters', async () => {
  const name = `a"; b'.%`;
  const quoted = `"a""; b'.%"`;
  await pg.sql(`CREATE SCHEMA ${quoted}; CREATE TABLE ${quoted}.${quoted} (${quoted} text PRIMARY KEY);
    INSERT INTO ${quoted}.${quoted} VALUES ('\\'''); COMMENT ON COLUMN ${quoted}.${quoted}.${quoted} IS 'Why'`);
  const { source, tables } = await pg.startJob({ source: await pg.open({ schema: name }) });
  expect(tables[0].columns).toMatchObject([{ name, comment: 'Why', nullable: false }]);
  expect(await readTable(source, tables[0], 1)).toEqual([{ [name]: "\\'" }]);
});

it('never reads a table as empty because it was rewritten while the query waited', async () => {
  const { source, table } = await createTable(
    'CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)',
  );
  await pg.sql(`ALTER ROLE postgres SET default_transaction_isolation = 'repeatable read'`);
  const migration = await pg.openSession();
  await migration('BEGIN; ALTER TABLE t ADD r float DEFAULT random()');
  const reading = readKeys(await pg.open(), table, [['1']]);
  expect(await isSettledAfterDelay(reading, pg.sql)).toBe(false);
  await migration('COMMIT; ALTER ROLE postgres RESET ALL');
  expect(await reading).toEqual(await readTable(source, table));
  expect(await reading).toEqual([{ id: 1 }]);
});

it('pauses under back-pressure without blocking writers, and then resumes', async () => {
  const { source, table } = await createTable(LARGE);
  const sink = new RowCollector();
  let release;
  const pressure = new Promise<void>((resolve) => (release = resolve));
  sink.checkBackPressure = () => pressure;
  const reading = source.snapshot.readSplit(table, undefined, undefined, sink);
  await waitUntil(async () =>
    expect(await pg.sql(ACTIVE_COPY_QUERY)).toEqual([{ wait_event: 'ClientWrite' }]),
  );
  await pg.sql('DELETE FROM t');
  expect(sink.lines.length).toBeLessThan(10);
  release();
  await reading;
  expect(sink.lines).toHaveLength(400);
});

it('fails a read when the sink fails or the source is closed', async () => {
  const { source, table } = await createTable(LARGE);
  const readSplit = (checkBackPressure: () => Promise<void>) =>
    source.snapshot.readSplit(
      table,
      undefined,
      undefined,
      Object.assign(new RowCollector(), { checkBackPressure }),
    );
  await expect(readSplit(() => Promise.reject(new Error('Doris is unavailable')))).rejects.toThrow(
    'Doris is unavailable',
  );
  expect(await readKeys(source, table, [['1']])).toHaveLength(1);
  await waitUntil(async () => expect(await pg.sql(ACTIVE_COPY_QUERY)).toEqual([]));
  const blockedRead = readSplit(() => new Promise(() => undefined)).catch((error) => error);
  await waitUntil(async () => expect(await pg.sql(ACTIVE_COPY_QUERY)).toHaveLength(1));
  await source.close();
  expect(await blockedRead).toBeInstanceOf(Error);
});

it('connects without TLS only if the URL allows it', async () => {
  const jdbcUrl = `jdbc:postgresql://127.0.0.1:${pg.server.port}/postgres?sslmode=prefer`;
  expect(await (await pg.open({ jdbcUrl })).catalog.listTables()).toEqual([]);
  await expect(pg.open({ jdbcUrl, sslMode: 'require' })).rejects.toHaveProperty(
    'reason',
    'SourceTlsFailed',
  );
});
