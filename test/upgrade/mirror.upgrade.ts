import { once } from 'events';
import fs from 'fs';
import http from 'http';
import type { AddressInfo } from 'net';
import path from 'path';
import { json } from 'stream/consumers';
import { describe, expect, test } from 'vitest';
import { parseSpec } from '../../src/api/parse-spec';
import { getCredentialPath, TOKEN_FILE } from '../../src/api/worker-pod';
import { setCrashCondition, waitForCrash } from '../stored-state/record/recorder';
import type { Json } from '../stored-state/sample';
import { CURRENT_PROGRAM, LocalJob } from '../support/local-job';
import { Mirror, useDoris, useMirrors } from '../support/mirror';
import { waitUntil } from '../support/wait-until';
import { createSeededRandom, repeatUntilStopped } from '../support/workload';
import { usePreviousRelease } from './previous-release';

const ROW_COUNT = 10_000;
/** The first row of the snapshot. The workload never writes it. */
const MARKER_ID = 0;

const previousProgram = usePreviousRelease();
const doris = useDoris({ version: '4.x' });

/** Inserts, updates and deletes rows on both sides of the snapshot's cursor. */
function startWorkload({ source }: Mirror) {
  const getRandomInteger = createSeededRandom(1);
  const getRandomId = () => 1 + getRandomInteger(ROW_COUNT);
  let nextId = ROW_COUNT;
  return repeatUntilStopped(() =>
    source.query(`
      INSERT INTO orders VALUES (${++nextId}, 'inserted');
      UPDATE orders SET note = 'updated ${nextId}' WHERE id = ${getRandomId()};
      DELETE FROM orders WHERE id = ${getRandomId()}`),
  );
}

/** Runs in the worker, on version 1 state. The pending batch does not complete the snapshot. */
const isInSnapshot = ({ progress, pending }: Json) =>
  progress.copy.after && pending?.end.copy.after;
const isInResync = ({ progress, pending }: Json, { tables }: Json) =>
  progress.copy.after && pending?.end.copy.after && tables[0].shadow;

/** Resumes the killed job under the current build, and compares Doris with the source. */
async function expectResumeAfterUpgrade(mirror: Mirror, workload: { stop(): Promise<void> }) {
  const { job, source, target } = mirror;
  const { checkpoint, catalog }: Json = await job.readState();
  expect(checkpoint.version).toBe(1);
  expect(checkpoint.progress.copy.rows).toBeLessThan(ROW_COUNT);
  // A snapshot that started over would overwrite or discard this row, and so would a drift repair.
  const { shadow: loadedTable = 'orders' } = JSON.parse(catalog).tables[0];
  await target.query(
    `INSERT INTO ${mirror.qualifyTargetTable(loadedTable)} VALUES (${MARKER_ID}, 'marker')`,
  );
  mirror.disableDriftDetection();

  job.program = CURRENT_PROGRAM;
  job.launcher = [];
  await job.startAndWait();
  await waitUntilStreaming(job);
  await workload.stop();
  await mirror.expectRows(
    'orders',
    `SELECT id, CASE id WHEN ${MARKER_ID} THEN 'marker' ELSE note END AS note FROM orders`,
  );
  await source.query(`UPDATE orders SET note = 'updated' WHERE id = ${MARKER_ID}`);
  await mirror.expectEqual('orders');
  expect((await mirror.listTargetTables()).filter((x) => x !== 'streamingjob_ledger')).toEqual([
    'orders',
  ]);
  await job.stop();
  expect(JSON.parse(fs.readFileSync(job.stateFile, 'utf8'))).toMatchObject({
    version: 2,
    checkpoint: { version: 2 },
  });
}

const waitUntilStreaming = (job: LocalJob) =>
  job.waitUntil(async () => expect((await job.readState()).tables[0].state).toBe('Streaming'));

/** Runs the job's program as a worker pod of a mock controller. Returns its reports up to a stall. */
async function runPodUntilStalled(job: LocalJob, uid: string, storedState: object) {
  const { spec } = parseSpec(job.spec);
  const assignment = {
    task: 'run',
    job: { namespace: 'default', name: job.name, uid, spec, requests: {} },
    predecessorMayLive: false,
    maxConcurrentLoads: 10,
    ...storedState,
  };
  const reports: Json[] = [];
  const controller = http.createServer(async (request, response) => {
    const call = path.basename(request.url);
    if (call === 'report') reports.push(((await json(request)) as Json).report);
    // 409 tells the worker that it was replaced, so it exits.
    if (reports.at(-1)?.state === 'stalled') response.writeHead(409);
    response.end(JSON.stringify(call === 'assignment' ? assignment : { pauseMs: 0, requests: {} }));
  });
  await once(controller.listen(0, '127.0.0.1'), 'listening');

  fs.writeFileSync(path.join(job.directory, TOKEN_FILE), 'token');
  for (const [key, value] of Object.entries(job.logins)) {
    const file = path.join(job.directory, getCredentialPath('secret', { name: 'logins', key }));
    fs.mkdirSync(path.dirname(file), { recursive: true });
    fs.writeFileSync(file, value);
  }
  try {
    const { port } = controller.address() as AddressInfo;
    const exit = job.runCommand(
      ...['worker', '--job', job.name, '--controller-url', `http://127.0.0.1:${port}`],
      ...['--credentials', job.directory, '--address', '127.0.0.1', '--metrics-port', '0'],
    );
    await waitUntil(() => expect(reports.at(-1)?.state).toBe('stalled'));
    await exit;
    return reports;
  } finally {
    controller.close();
  }
}

/** Returns every transaction, and every statement that is not a read, that Doris has received. */
async function listDorisWrites() {
  const { control } = doris();
  const statements = await control.statements();
  return {
    transactions: await control.listTransactions(),
    statements: statements.filter(({ sql }) => !/^\s*(SELECT|SHOW|DESC|SET)\b/i.test(sql)),
  };
}

describe.each(['mariadb', 'postgres'] as const)('%s', (kind) => {
  const createMirror = useMirrors(kind, doris);

  async function createPreviousMirror(rowCount: number) {
    const mirror = await createMirror(
      (source) => `
        CREATE TABLE orders (id INT PRIMARY KEY, note VARCHAR(40));
        INSERT INTO orders VALUES (${MARKER_ID}, 'initial');
        INSERT INTO orders SELECT n, 'initial' FROM ${source.generateSeries(rowCount)}`,
      { snapshotSplitSize: 20 },
    );
    mirror.job.program = previousProgram;
    return mirror;
  }

  test('a snapshot of the previous release resumes', async () => {
    const mirror = await createPreviousMirror(ROW_COUNT);
    const workload = startWorkload(mirror);
    setCrashCondition(mirror.job, isInSnapshot);
    await waitForCrash(mirror.job.start());
    await expectResumeAfterUpgrade(mirror, workload);
  });

  test('a resync of the previous release resumes', async () => {
    const mirror = await createPreviousMirror(ROW_COUNT);
    const { job } = mirror;
    const workload = startWorkload(mirror);
    setCrashCondition(job, isInResync);
    await waitUntilStreaming(job.start());
    // Only the swap of the shadow table removes this row.
    await mirror.target.query(`INSERT INTO ${mirror.qualifyTargetTable('orders')} VALUES (-1, '')`);
    await job.runCommand('resync', job.name, 'orders', '--state', job.stateFile);
    await waitForCrash(job);
    await expectResumeAfterUpgrade(mirror, workload);
  });

  test('the previous release refuses version 2, and modifies neither it nor Doris', async () => {
    const mirror = await createPreviousMirror(3);
    const { job, source } = mirror;
    await waitUntilStreaming(job.start());
    await job.stop();
    const previousState = await job.readState();
    job.program = CURRENT_PROGRAM;
    job.start();
    // A schema change makes the worker store the catalog.
    await source.query(`ALTER TABLE orders ADD total INT; UPDATE orders SET total = id`);
    await mirror.expectEqual('orders');
    await job.stop();
    const { uid, checkpoint, catalog } = await job.readState();
    expect(JSON.parse(catalog).version).toBe(2);

    await source.query(`INSERT INTO orders VALUES (9, 'inserted', 9)`);
    const stateBytes = fs.readFileSync(job.stateFile);
    const writes = await listDorisWrites();
    job.program = previousProgram;
    expect(await job.start().waitForExit()).toBe(1);
    expect(job.output).toContain('was written by a newer release (state version 2');
    expect(fs.readFileSync(job.stateFile).equals(stateBytes)).toBe(true);

    for (const [description, storedState] of [
      ['checkpoint', { checkpoint, catalog: previousState.catalog }],
      ['table catalog', { checkpoint: previousState.checkpoint, catalog }],
    ] as const) {
      const reports = await runPodUntilStalled(job, uid, storedState);
      const { reason, message } = reports.at(-1).problem;
      expect(reason).toBe('NewerState');
      expect(message).toContain(`The job's ${description} was written by a newer release`);
      expect(reports.filter((report) => report.checkpoint || report.catalog)).toEqual([]);
    }
    expect(await listDorisWrites()).toEqual(writes);

    job.program = CURRENT_PROGRAM;
    job.start();
    await mirror.expectEqual('orders');
  });
});
