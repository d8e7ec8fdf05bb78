import { OwnershipLostError } from '../common/errors';
import { serveMetrics } from '../common/http-server';
import { FileHost } from '../worker/host/file-host';
import { collectProcessMetrics, registry } from '../worker/host/metrics';
import { runWorker } from '../worker/worker';
import { readManifest } from './manifest/manifest';
import { createProgressPrinter } from './progress';

export interface RunOptions {
  state: string;
  name?: string;
  metricsPort?: number;
  metricsAddress: string;
  cleanup?: boolean;
}

const EXIT_STALLED = 2;
const EXIT_SUPERSEDED = 3;

/** Runs a job until it ends or `signal` aborts, and returns the exit code. */
export async function runJobCommand(
  file: string,
  options: RunOptions,
  signal: AbortSignal,
): Promise<number> {
  // The job continues if the reader of standard output closes the pipe.
  process.stdout.on('error', () => undefined);
  const { job, credentials } = await readManifest(file, options.name);
  if (job.spec.suspend && !options.cleanup) {
    throw new Error(`Job ${job.name} is suspended; set spec.suspend to false to run it`);
  }
  if (options.metricsPort !== undefined) {
    collectProcessMetrics();
    await serveMetrics({ port: options.metricsPort, address: options.metricsAddress }, registry);
  }
  const host = await FileHost.open({
    file: options.state,
    job,
    credentials,
    task: options.cleanup ? 'cleanup' : 'run',
    signal,
    onReport: options.cleanup ? undefined : createProgressPrinter(),
  });
  const result = await runWorker(host, signal).finally(() => host.close());

  if (result.outcome === 'stalled') {
    console.error(`${job.name} stalled (${result.problem.reason}): ${result.problem.message}`);
    return EXIT_STALLED;
  }
  if (result.outcome === 'superseded') {
    console.error(`error: ${new OwnershipLostError().message}`);
    return EXIT_SUPERSEDED;
  }
  if (!options.cleanup) {
    console.log(`${job.name} ${result.outcome}; its state is in ${options.state}`);
  } else if (result.outcome === 'finished') {
    console.log(`${job.name} has no objects left in its source; its data in Doris is kept`);
  } else {
    throw new Error('The cleanup was stopped before it finished; run it again');
  }
  return 0;
}
