import { TERMINATION_GRACE_SECONDS } from '../api/worker-pod';
import { sleep } from '../common/async';
import { serveMetrics } from '../common/http-server';
import { ControllerHost, ControllerHostOptions } from './host/controller-host';
import { collectProcessMetrics, registry } from './host/metrics';
import { runWorker } from './worker';

/** The cleanup's share of the grace period. If it fails, a separate pod retries it. */
const FINAL_TASK_TIMEOUT_MS = (TERMINATION_GRACE_SECONDS * 1000) / 2;

export interface PodOptions extends ControllerHostOptions {
  address?: string;
  metricsPort: number;
}

/** The entry point of a worker pod. */
export async function runInPod(options: PodOptions, signal: AbortSignal): Promise<void> {
  collectProcessMetrics();
  await serveMetrics({ address: options.address, port: options.metricsPort }, registry);
  const host = new ControllerHost(options);
  const { outcome } = await runWorker(host, signal);
  if (outcome === 'stopped') await Promise.race([runFinalTask(host), sleep(FINAL_TASK_TIMEOUT_MS)]);
}

async function runFinalTask(host: ControllerHost): Promise<void> {
  if (await host.fetchFinalAssignment()) await runWorker(host, new AbortController().signal);
}
