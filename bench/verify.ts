import { readState } from '../src/worker/host/state-file';
import { startDoris } from '../test/stack';
import { expectRows, BenchmarkContext } from './context';
import { ContenderResult, repeatMeasurement, computeThroughput } from './throughput';
import { RUNNING, createWorkerJob } from './worker';

/** Keeps each load of the untimed snapshot small enough for the stand-in. */
const SNAPSHOT_SPLIT_ROWS = 500;

/** Verifies an unmodified target. The sink stores no rows, so the target is in the stand-in. */
export async function measureVerification(
  context: BenchmarkContext,
  runs: number,
): Promise<ContenderResult> {
  const [doris, rows] = await Promise.all([startDoris(), context.source.populateTables()]);
  const { state, start, runSnapshot, writeRequests } = createWorkerJob({ ...context, sink: doris });
  await runSnapshot(rows, SNAPSHOT_SPLIT_ROWS);
  const entry = await repeatMeasurement('worker, against the stand-in', runs, async () => {
    await writeRequests({ verify: String(Date.now()) });
    const worker = start();
    const [startSample, endSample] = await Promise.all([
      worker.waitForLog(RUNNING),
      worker.waitForLog(/"comparedRows"/),
    ]);
    const { peakRssBytes } = worker.readUsage();
    await worker.stop();
    const result = (await readState(state))?.observation?.verification;
    if (result?.state !== 'Equal')
      throw new Error(`Verification returned ${JSON.stringify(result)}`);
    expectRows('The verification', result.comparedRows, rows);
    const seconds = (endSample.time - startSample.time) / 1000;
    const cpuSeconds = endSample.cpuSeconds - startSample.cpuSeconds;
    return computeThroughput('worker', rows, { seconds, cpuSeconds, peakRssBytes });
  });
  await doris.stop();
  return entry;
}
