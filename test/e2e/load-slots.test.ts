import { afterAll, beforeAll, expect, it } from 'vitest';
import { startDorisSink } from '../stack';
import { useMirrors } from '../support/mirror';

let sink;
beforeAll(async () => void (sink = await startDorisSink({ latencyMs: 200 })));
afterAll(() => sink?.stop());
const createMirror = useMirrors('postgres', () => sink);

it('keeps at most ten loads open, whether they are buffered or streamed', async () => {
  // Each sequence of small tables fills a batch, and the large tables after it are streamed.
  const rowCounts = [0, 1].flatMap(() => [...Array(14).fill(6), ...Array(6).fill(20)]);
  const tables = rowCounts.map((rows, i) => ({ name: `t${10 + i}`, rows }));
  const buildSqlForTables = (buildSql) => tables.map(buildSql).join(';');
  const { job, source } = await createMirror(
    buildSqlForTables(
      ({ name, rows }) => `CREATE TABLE ${name} (id int PRIMARY KEY, body text);
        INSERT INTO ${name} SELECT n, repeat('x', 100000) FROM generate_series(1, ${rows}) n`,
    ),
  );
  const expectLoaded = (extraRowCount: number) =>
    job.waitUntil(async () => {
      const counts = tables.map(({ name, rows }) => [
        `${source.name}.${name}`,
        rows + extraRowCount,
      ]);
      expect(await sink.control.counts()).toMatchObject(Object.fromEntries(counts));
    });
  await job.startAndWait();
  await expectLoaded(0);

  await sink.control.inject({ kind: 'holdBeforeCommit', count: tables.length });
  await source.query(buildSqlForTables(({ name }) => `INSERT INTO ${name} VALUES (0, '')`));
  await job.waitUntil(async () => expect(await sink.control.listHeldLabels()).toHaveLength(10));
  await sink.control.clearFaults();
  await expectLoaded(1);

  const loads = await sink.control.listTransactions();
  const getLoadsOpenAt = (time) =>
    loads.filter((load) => load.begunAt <= time && time < load.finishedAt);
  expect(Math.max(...loads.map(({ begunAt }) => getLoadsOpenAt(begunAt).length))).toBe(10);
});
