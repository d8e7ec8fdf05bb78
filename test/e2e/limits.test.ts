import fs from 'fs';
import { describe, expect, it } from 'vitest';
import { MAX_TABLES } from '../../src/api/spec';
import { splitIntoChunks } from '../../src/common/chunks';
import { readCatalog } from '../../src/controller/state/catalog';
import { readHistory } from '../../src/controller/state/history';
import { getSharedKubernetes } from '../stack';
import { Namespace } from '../support/cluster';
import { waitUntil } from '../support/wait-until';
import { Kubelet } from '../support/kubelet';
import { Mirror, useDoris, useMirrors } from '../support/mirror';
import { startOperator } from '../support/operator';

const doris = useDoris();

const MIB = 2 ** 20;
/** Larger than the maximum message size that a worker buffers. */
const HUGE_MIB = Number(process.env.HUGE_ROW_MIB ?? 260);
const TABLE_COUNT = Number(process.env.MIRRORED_TABLES ?? 20);
const TABLES_TIMEOUT_MS = 180_000 + TABLE_COUNT * 700;
/** The chart's limit is 1 GiB. */
const MAX_WORKER_MIB = 768;

const SETTINGS = { postgres: {}, mariadb: { max_allowed_packet: '1G' } };

function expectBoundedMemory({ job }: Mirror) {
  const status = fs.readFileSync(`/proc/${job.process.pid}/status`, 'utf8');
  const peakMib = Number(/VmHWM:\s*(\d+)/.exec(status)[1]) / 1024;
  expect(peakMib).toBeLessThan(MAX_WORKER_MIB);
}

describe.each(['postgres', 'mariadb'] as const)('the limits of %s', (kind) => {
  const createMirror = useMirrors(kind, doris, { settings: SETTINGS[kind] });
  const textType = kind === 'postgres' ? 'text' : 'longtext';

  it('a row of just under 64 MiB is loaded intact, and one just over is rejected', async () => {
    // Doris stores at most 1 MiB per value.
    const names = Array.from({ length: 65 }, (_, index) => `c${index}`);
    const buildInsert = (id: number, count: number) => {
      const values = names.slice(0, count).map((name) => `repeat(md5('${id}${name}'), 32767)`);
      return `INSERT INTO wide (id, ${names.slice(0, count)}) VALUES (${id}, ${values});`;
    };
    const columns = names.map((name) => `${name} ${textType}`);
    const mirror = await createMirror(
      `CREATE TABLE wide (id int PRIMARY KEY, ${columns}); ${buildInsert(1, 64)}`,
    );
    const { job, source } = mirror;
    const digestColumns = names.map(
      (name) => `length(${name}) AS l${name}, md5(${name}) AS ${name}`,
    );
    const expectRowLoaded = async (id: number) => {
      await mirror.expectRows('wide', `SELECT id FROM wide WHERE id <= ${id}`, 'id');
      const buildQuery = (table: string) =>
        `SELECT ${digestColumns} FROM ${table} WHERE id = ${id}`;
      const targetRows = await mirror.target.query(buildQuery(mirror.qualifyTargetTable('wide')));
      expect(targetRows).toEqual(await source.query(buildQuery('wide')));
    };
    await job.startAndWait();
    await expectRowLoaded(1);
    await source.query(buildInsert(2, 64));
    await expectRowLoaded(2);
    expectBoundedMemory(mirror);

    await source.query(buildInsert(3, 65));
    const errorPattern = /Table wide.* more than 64 MiB.*excludeColumns/s;
    expect((await job.waitForStall()).message).toMatch(errorPattern);
    expect((await job.start().waitForStall()).message).toMatch(errorPattern);
    await source.query('DELETE FROM wide WHERE id < 3');
    job.annotations.resync = '1';
    expect((await job.start().waitForStall()).message).toMatch(errorPattern);
  });

  it('rows that are read by key after narrow rows are loaded in bounded batches', async () => {
    // 40 rows of 3 KiB, then 40 of 900 KiB.
    const mirror = await createMirror(
      (source) => `CREATE TABLE docs (id int PRIMARY KEY, version int, body ${textType});
        ${kind === 'postgres' ? 'ALTER TABLE docs ALTER body SET STORAGE EXTERNAL;' : ''}
        INSERT INTO docs
        SELECT n, 0, repeat(md5(concat(n)), CASE WHEN n > 40 THEN 28800 ELSE 100 END)
        FROM ${source.generateSeries(80)}`,
      // `verify` reads by key after `latest`, and by range after `initial`.
      { offset: kind === 'postgres' ? 'latest' : 'initial' },
    );
    const { job, source } = mirror;
    await job.startAndWait();
    if (kind === 'mariadb') await mirror.expectRows('docs', 'SELECT id FROM docs', 'id');
    // The change log omits the unchanged `body`.
    await source.query(`${kind === 'postgres' ? '' : 'SET binlog_row_image = MINIMAL;'}
      UPDATE docs SET version = 1`);
    await mirror.expectRows('docs', 'SELECT id, version FROM docs', 'id, version');
    const batchSizes = await job.waitUntil(async () => {
      const sizes = (await job.readState()).tasks
        .filter(({ runningOffset }) => !runningOffset.startsWith('snapshot'))
        .map(({ loadStatistic }) => loadStatistic.loadBytes);
      expect(sizes.reduce((sum, size) => sum + size, 0)).toBeGreaterThan(40 * 900 * 1024);
      return sizes;
    });
    // One read of 16 MiB, and the row that crosses that limit, may follow a batch just under 16 MiB.
    expect(Math.max(...batchSizes)).toBeLessThan(33 * MIB);
    const verifyResult = await job.runCommand(
      'verify',
      job.manifestFile,
      '--state',
      job.stateFile,
      '-o',
      'json',
    );
    expect(verifyResult).toEqual({
      code: 0,
      output: expect.stringContaining('"comparedRows": 80,'),
    });
  });

  it('a huge row is rejected without being buffered, and loaded once its large column is excluded', async () => {
    const mirror = await createMirror(`CREATE TABLE docs (id int PRIMARY KEY, body ${textType});
      INSERT INTO docs VALUES (1, 'small')`);
    const { job, source } = mirror;
    await job.startAndWait();
    await mirror.expectEqual('docs');
    await source.query(`INSERT INTO docs VALUES (2, repeat(repeat('x', ${MIB}), ${HUGE_MIB}))`);
    const expectedProblem = {
      reason: 'RowTooLarge',
      message: expect.stringMatching(/docs.*resync/),
    };
    expect(await job.waitForStall()).toMatchObject(expectedProblem);
    expect(await job.start().waitForStall()).toMatchObject(expectedProblem);

    const snapshot = await createMirror('');
    const target = { ...job.spec.target, database: snapshot.source.name };
    snapshot.job.spec = { source: source.createSpec({ offset: 'snapshot' }), target };
    snapshot.job.logins = job.logins;
    expect((await snapshot.job.start().waitForStall()).message).toMatch(
      /docs has a row of more than/,
    );

    mirror.sourceSpec.tables = { docs: { excludeColumns: ['body'] } };
    await job.startAndWait();
    await source.query(`INSERT INTO docs VALUES (3, 'small')`);
    await mirror.expectRows('docs', 'SELECT id FROM docs');
    expectBoundedMemory(mirror);
  });

  it(
    '2,001 tables are rejected, and fewer are snapshotted and replicated in a cluster',
    async () => {
      const names = Array.from({ length: MAX_TABLES + 1 }, (_, index) => `order_lines_${index}`);
      const [copied, others] = [names.slice(0, TABLE_COUNT), names.slice(TABLE_COUNT)];
      const mirror = await createMirror('');
      const { job, source, target } = mirror;
      const executeForTables = async (tables: string[], buildSql: (table: string) => string) => {
        for (const chunk of splitIntoChunks(tables, 200))
          await source.query(chunk.map(buildSql).join(';'));
      };
      await executeForTables(copied, (table) => {
        const columns = [...'abcdefghij'].map((letter) => `${letter}_${table} varchar(20)`);
        return `CREATE TABLE ${table} (id int PRIMARY KEY, ${columns}); INSERT INTO ${table} (id) VALUES (1)`;
      });
      const engineClause = kind === 'postgres' ? '' : 'ENGINE MEMORY';
      await executeForTables(others, (table) => `CREATE TABLE ${table} (id int) ${engineClause}`);

      const ns = await Namespace.create((await getSharedKubernetes()).kubeconfig);
      const operator = await startOperator(ns);
      const kubelet = new Kubelet(ns);
      try {
        await ns.setSecret('logins', job.logins);
        await ns.createJob('many', job.spec);
        const stalledStatus = await ns.waitForReason('many', 'TooManyTables');
        expect(stalledStatus.errorMsg).toMatch(/2001 tables, and the limit is 2000.*includeTables/);

        mirror.sourceSpec.excludeTables = others;
        await ns.editJob('many', { '/spec/source': job.spec.source });
        const waitForIdInTables = async (tables: string[], id: number) => {
          for (const table of tables) {
            const sql = `SELECT id FROM ${mirror.qualifyTargetTable(table)}`;
            const expectId = async () => expect(await target.query(sql)).toEqual([{ id: `${id}` }]);
            await waitUntil(expectId, TABLES_TIMEOUT_MS);
          }
        };
        await waitForIdInTables(copied, 1);
        const changed = copied.filter((_, index) => index % 10 === 9);
        await executeForTables(changed, (table) => `UPDATE ${table} SET id = 2`);
        await waitForIdInTables(changed, 2);
        await waitUntil(async () => {
          const { metadata, status } = await ns.getJob('many');
          expect(status).toMatchObject({ phase: 'Running' });
          expect(JSON.stringify(status).length).toBeLessThan(64 << 10);
          const catalog = await readCatalog(ns.client, metadata, status.catalog);
          expect(copied.filter((table) => !catalog.includes(`"${table}"`))).toEqual([]);
          const { tables } = await readHistory(ns.client, metadata);
          expect(tables.map(({ state }) => state)).toEqual(copied.map(() => 'Streaming'));
        });
      } finally {
        await Promise.all([operator.stop(), kubelet.stop()]);
      }
    },
    TABLES_TIMEOUT_MS,
  );
});
