import { expectRows, countRows, BenchmarkContext } from './context';
import { ContenderResult, repeatMeasurement, computeThroughput } from './throughput';
import { createWorkerJob } from './worker';

/** Measures a resync of all tables, from the spawn of the worker to the last shadow table swap. */
export async function measureResync(
  context: BenchmarkContext,
  runs: number,
): Promise<ContenderResult> {
  const { sink, source } = context;
  const rows = await source.populateTables();
  return repeatMeasurement('worker', runs, async () => {
    const { id, start, runSnapshot, writeRequests } = createWorkerJob(context);
    await runSnapshot(rows);
    await writeRequests({ resync: '1' });
    const worker = start();
    const { time, cpuSeconds } = await worker.waitForLog(
      /Swapped in the shadow table/,
      source.tables.length,
    );
    const { peakRssBytes } = worker.readUsage();
    await worker.stop();
    expectRows('The snapshot and the resync', await countRows(sink, id), 2 * rows);
    const seconds = (time - worker.startTime) / 1000;
    return computeThroughput('worker', rows, { seconds, cpuSeconds, peakRssBytes });
  });
}
