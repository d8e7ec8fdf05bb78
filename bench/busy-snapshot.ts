import { setTimeout } from 'timers/promises';
import { expectRows, listCommits } from './context';
import type { Measurements } from './measurements';
import { SteadyWriter } from './steady-writer';
import { createWorkerJob, RUNNING, WorkerContext } from './worker';

/** The writer's head start, in which it changes every busy table. */
const WARM_UP_MS = 1000;

/** Measures the first table's snapshot twice: while the other tables are idle, then busy. */
export async function measureBusySnapshot(
  context: WorkerContext,
  seconds: number,
): Promise<Measurements> {
  const alone = await measureAddedTable(context, seconds, false);
  const { rowsPerSecond, ...busy } = await measureAddedTable(context, seconds, true);
  return {
    rowsPerSecond,
    aloneRowsPerSecond: alone.rowsPerSecond,
    percentOfAlone: (100 * rowsPerSecond) / alone.rowsPerSecond,
    ...busy,
    peakRssMiB: Math.max(alone.peakRssMiB, busy.peakRssMiB),
  };
}

/** Adds the first table to a job that already streams the others. Times at most `seconds`. */
async function measureAddedTable(
  context: WorkerContext,
  seconds: number,
  isBusy: boolean,
): Promise<Measurements> {
  const { sink, source } = context;
  const [addedTable, ...otherTables] = source.tables;
  const writer = new SteadyWriter(source, otherTables);
  await writer.truncateTables();
  const job = createWorkerJob({ ...context, workload: 'snapshot' });
  const firstWorker = job.start({ includeTables: otherTables.map(({ name }) => name) });
  await firstWorker.waitUntil(job.isStreaming).finally(() => firstWorker.stop());

  let isSnapshotOver = false;
  const runSnapshot = async () => {
    if (isBusy) await setTimeout(WARM_UP_MS);
    const worker = job.start();
    const { time: startTime } = await worker.waitForLog(RUNNING);
    const target = `${job.id}.${addedTable.name}`;
    const deadline = startTime + seconds * 1000;
    await worker.waitUntil(
      async () => (await sink.control.counts())[target] >= addedTable.rows || Date.now() > deadline,
    );
    const commits = (await listCommits(sink, job.id)).filter(({ table }) => table === target);
    const rowCount = commits.reduce((sum, { rows }) => sum + rows, 0);
    const isComplete = rowCount >= addedTable.rows;
    if (isComplete) expectRows('The snapshot', rowCount, addedTable.rows);
    else console.error(`  The snapshot loaded ${rowCount} rows within --seconds ${seconds}`);
    const endTime = isComplete ? commits[commits.length - 1].time : Date.now();
    return { worker, rowsPerSecond: (1000 * rowCount) / (endTime - startTime) };
  };
  const [{ worker, rowsPerSecond }] = await Promise.all([
    runSnapshot().finally(() => (isSnapshotOver = true)),
    isBusy && writer.writeUntil(() => isSnapshotOver),
  ]);
  try {
    const lag = isBusy ? await writer.measureLag(worker, sink, job.id) : {};
    return { rowsPerSecond, ...lag, peakRssMiB: worker.readUsage().peakRssBytes / 2 ** 20 };
  } finally {
    await worker.stop();
  }
}
