import { expect, it } from 'vitest';
import { captureTable, readKeys, RowCollector } from '../support/source-harness';
import { describeTables, usePostgres } from './support';

const pg = usePostgres({ settings: { track_activity_query_size: '100000' } });

interface PlanNode {
  'Node Type': string;
  'Relation Name'?: string;
  'Plan Rows': number;
  'Actual Loops': number;
  Plans?: PlanNode[];
}

async function createTable(sql: string) {
  await pg.sql(`${sql}; ANALYZE t`);
  const source = await pg.open();
  return { source, table: captureTable((await describeTables(source, ['t']))[0]) };
}

function listScans(node: PlanNode): PlanNode[] {
  return node['Relation Name'] ? [node] : (node.Plans ?? []).flatMap(listScans);
}

/** Runs the query of the job's last COPY again, and returns the table scans that it executed. */
async function explainLastCopy(): Promise<PlanNode[]> {
  const [{ query }] = await pg.sql(
    `SELECT query FROM pg_stat_activity WHERE application_name = $1 AND query LIKE '%TO STDOUT'`,
    [`doris-streaming ${pg.jobUid}`],
  );
  const [, select] = /COPY \((.*)\) TO STDOUT$/s.exec(query);
  const [row] = await pg.sql(
    `SET max_parallel_workers_per_gather = 0; EXPLAIN (ANALYZE, FORMAT JSON) ${select}`,
  );
  return listScans(row['QUERY PLAN'][0].Plan).filter((scan) => scan['Actual Loops'] > 0);
}

const createPartitions = (count: number, formatBound: (index: number) => string) =>
  Array.from(
    { length: count },
    (_, i) => `CREATE TABLE p${i} PARTITION OF t FOR VALUES ${formatBound(i)}`,
  ).join(';');

it.each([
  ['different first columns', ['500', '1', '1'], ['501', '1', '1'], 50],
  ['a common first column', ['500', '1', '1'], ['500', '3', '1'], 20],
])('plans a split whose bounds have %s as an index scan', async (_, after, upTo, rowCount) => {
  const { source, table } = await createTable(`
    CREATE TABLE t (a int, b int, c int, v text, PRIMARY KEY (a, b, c));
    INSERT INTO t SELECT i / 50, i / 10 % 5, i % 10, 'v' FROM generate_series(0, 49999) i
    ORDER BY md5(i::text)`);
  const sink = new RowCollector();
  await source.snapshot.readSplit(table, after, upTo, sink);
  expect(sink.lines).toHaveLength(rowCount);
  const [scan] = await explainLastCopy();
  expect(scan['Node Type']).not.toBe('Seq Scan');
  // An estimate that is a fixed share of the table becomes a sequential scan as the table grows.
  expect(scan['Plan Rows']).toBeLessThan(200);
});

it('reads a split by a composite key from only the partitions that contain it', async () => {
  const { source, table } = await createTable(`
    CREATE TABLE t (a int, b int, PRIMARY KEY (a, b)) PARTITION BY RANGE (a);
    ${createPartitions(10, (i) => `FROM (${i * 100}) TO (${i * 100 + 100})`)};
    INSERT INTO t SELECT i / 10, i % 10 FROM generate_series(0, 9999) i`);
  const listScannedPartitions = async () =>
    (await explainLastCopy()).map((scan) => scan['Relation Name']);
  await source.snapshot.readSplit(table, ['899', '5'], ['900', '5'], new RowCollector());
  expect(await listScannedPartitions()).toEqual(['p8', 'p9']);
  expect(await source.snapshot.findSplitEnd(table, ['900', '5'], 5)).toEqual(['901', '0']);
  expect(await listScannedPartitions()).toEqual(['p9']);
});

it.each([
  ['RANGE (b)', (i: number) => `FROM (${i}) TO (${i + 1})`],
  ['HASH (b)', (i: number) => `WITH (MODULUS 20, REMAINDER ${i})`],
])('reads keys from only their partition by %s', async (partitionKey, formatBound) => {
  const { source, table } = await createTable(`
    CREATE TABLE t (column1 int, b int, PRIMARY KEY (column1, b)) PARTITION BY ${partitionKey};
    ${createPartitions(20, formatBound)};
    INSERT INTO t SELECT i / 20, i % 20 FROM generate_series(0, 19999) i`);
  const keys = Array.from({ length: 900 }, (_, i) => [String(i + 200), '7']);
  // '0200' is another text for the first key.
  expect(await readKeys(source, table, [...keys, ['0200', '7']])).toHaveLength(800);
  expect(await explainLastCopy()).toHaveLength(1);
});
