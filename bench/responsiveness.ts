import { setTimeout } from 'timers/promises';
import type { Measurements } from './measurements';
import { listCommits, countRows } from './context';
import { SteadyWriter } from './steady-writer';
import { RUNNING, createWorkerJob, WorkerContext } from './worker';

/** Long enough for V8 to release the memory that startup allocated. */
const SETTLE_MS = 15_000;

/** Measures the time from the spawn of a new job to its first commit in the sink. */
export async function measureStartToFirstLoad(context: WorkerContext): Promise<Measurements> {
  const { id, start } = createWorkerJob({ ...context, workload: 'snapshot' });
  const worker = start();
  await worker
    .waitUntil(async () => (await countRows(context.sink, id)) > 0)
    .finally(() => worker.stop());
  const [first] = await listCommits(context.sink, id);
  return { firstLoadMs: first.time - worker.startTime };
}

/** Measures the memory and CPU use of a job that has finished its snapshot and is idle. */
export async function measureIdleUsage(
  context: WorkerContext,
  seconds: number,
): Promise<Measurements> {
  const worker = createWorkerJob({ ...context, workload: 'snapshot' }).start();
  await worker.waitForLog(RUNNING);
  await setTimeout(SETTLE_MS);
  const before = worker.readUsage();
  await setTimeout(seconds * 1000);
  const { cpuSeconds, rssBytes } = worker.readUsage();
  if (worker.child.exitCode !== null) throw worker.createError('exited');
  await worker.stop();
  const cpuPercent = (100 * (cpuSeconds - before.cpuSeconds)) / seconds;
  return { rssMiB: rssBytes / 2 ** 20, cpuPercent };
}

/** Measures the latency from source commit to sink commit, at 1,000 inserts per second. */
export async function measureCommitLatency(
  context: WorkerContext,
  seconds: number,
  flushInterval?: number,
) {
  const { source, sink } = context;
  const writer = new SteadyWriter(source, source.tables);
  await writer.truncateTables();
  const { id, start } = createWorkerJob({ ...context, workload: 'log' }, { flushInterval });
  const worker = start();
  try {
    const { time: startTime } = await worker.waitForLog(RUNNING);
    await writer.writeUntil(() => Date.now() >= startTime + seconds * 1000);
    const lag = await writer.measureLag(worker, sink, id);
    return { ...lag, peakRssMiB: worker.readUsage().peakRssBytes / 2 ** 20 };
  } finally {
    await worker.stop();
  }
}
