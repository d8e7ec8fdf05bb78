// npm run bench:controller [-- JOBS...]
// Benchmarks the operator against a real API server. Workers are simulated: they use real tokens
// and the real host class, but no database.
import type { V1Pod } from '@kubernetes/client-node';
import { readFileSync } from 'fs';
import { forEachConcurrently, sleep } from '../src/common/async';
import { Informer, KubernetesObject } from '../src/controller/kubernetes/informer';
import { createPostgresSpec } from '../test/api/specs';
import { isEmulated, Sandbox, startKubernetes } from '../test/stack';
import { Namespace } from '../test/support/cluster';
import { waitUntil } from '../test/support/wait-until';
import { Operator, startOperator } from '../test/support/operator';
import { createHealthyReport, SimulatedWorker } from '../test/support/simulated-worker';

const TIMEOUT_MS = 30 * 60_000;
const STEADY_MS = 40_000;
const FLUSH_MS = 1000;
const MEMORY_LIMIT_MIB = 256;
const CATALOG = JSON.stringify({ tables: Array.from({ length: 20 }, (_, n) => `table_${n}`) });

const API_REQUESTS = 'streamingjob_controller_api_requests_total';
const RECONCILES = 'streamingjob_controller_reconcile_duration_seconds_count';

const roundToTenth = (value: number) => Math.round(value * 10) / 10;
const waitForCondition = (condition: () => Promise<boolean> | boolean) =>
  waitUntil(async () => {
    if (!(await condition())) throw new Error(`Condition not met within ${TIMEOUT_MS} ms`);
  }, TIMEOUT_MS);

/** Returns the duration of `action`, and the operator's API request and reconcile counts. */
async function measureCost(title: string, operator: Operator, action: () => Promise<unknown>) {
  console.error(title);
  const readCounters = async () => [
    Date.now() / 1000,
    (await operator.readMetric(API_REQUESTS)) ?? 0,
    (await operator.readMetric(RECONCILES)) ?? 0,
  ];
  const before = await readCounters();
  await action();
  const [seconds, requests, reconciles] = (await readCounters()).map(
    (value, index) => value - before[index],
  );
  return { seconds, requests, reconciles };
}

/** Reports batches as often as the flush interval and the controller's `pauseMs` allow. */
async function reportBatches({ host }: SimulatedWorker, endTime: number, firstWaitMs: number) {
  let batches = 0;
  for (let waitMs = firstWaitMs; Date.now() + waitMs < endTime; batches++) {
    await sleep(waitMs);
    const report = createHealthyReport(batches + 2);
    const time = new Date().toISOString();
    const { loadStatistic } = report.totals;
    const task = { taskId: `${batches}`, label: 'label', startTime: time, finishTime: time };
    const tasks = [{ ...task, status: 'SUCCESS' as const, loadStatistic }];
    waitMs = Math.max(FLUSH_MS, (await host.report({ ...report, tasks })).pauseMs);
  }
  return batches;
}

async function measureController(jobCount: number) {
  const kubernetes = await startKubernetes();
  const volumes = new Sandbox('volumes');
  const namespace = await Namespace.create(kubernetes.kubeconfig);
  const operator = await startOperator(namespace, { 'max-jobs': Math.max(jobCount, 1024) });
  const pods = new Informer<V1Pod & KubernetesObject>(namespace.client, {
    paths: [namespace.getPath('pods')],
    onChange: () => undefined,
  });
  pods.start();
  try {
    const names = Array.from({ length: jobCount }, (_, index) => `job-${index}`);
    const creation = await measureCost(`Creating ${jobCount} jobs`, operator, async () => {
      await forEachConcurrently(names, 8, async (name) => {
        await namespace.createJob(name, createPostgresSpec({ includeTables: [name] }));
      });
      await waitForCondition(() => pods.getAll().length === jobCount);
    });
    pods.stop();

    const workers = pods
      .getAll()
      .map((pod) => new SimulatedWorker(namespace, pod, volumes.resolvePath(pod.metadata.name)));
    let pauseMs = 0;
    const start = await measureCost('Starting their workers', operator, async () => {
      await forEachConcurrently(workers, 8, async (worker) => {
        await worker.start();
        ({ pauseMs } = await worker.host.report(createHealthyReport(1, { catalog: CATALOG })));
      });
      await waitForCondition(async () => {
        await sleep(1000);
        return (
          (await operator.readMetric('streamingjob_reason', { reason: 'Running' })) === jobCount
        );
      });
    });

    let checkpoints = 0;
    const steady = await measureCost('Keeping all of them busy', operator, async () => {
      const endTime = Date.now() + STEADY_MS;
      const busy = workers.map((worker, index) =>
        reportBatches(worker, endTime, (pauseMs * index) / jobCount),
      );
      checkpoints = (await Promise.all(busy)).reduce((sum, batches) => sum + batches);
    });
    const status = readFileSync(`/proc/${operator.getPid()}/status`, 'utf8');
    return {
      'seconds until all pods exist': roundToTenth(creation.seconds),
      'API requests per job, until Ready': roundToTenth(
        (creation.requests + start.requests) / jobCount,
      ),
      'busy: checkpoints per second': roundToTenth(checkpoints / steady.seconds),
      'busy: API requests per checkpoint': roundToTenth(steady.requests / checkpoints),
      'busy: reconciles': steady.reconciles,
      'peak memory, MiB': roundToTenth(Number(/VmHWM:\s*(\d+)/.exec(status)?.[1]) / 1024),
    };
  } finally {
    pods.stop();
    await operator.stop();
    await Promise.all([kubernetes.stop(), volumes.stop()]);
  }
}

async function main(counts: number[]) {
  if (isEmulated)
    console.error('The API server is emulated, so the timings are not representative');
  const table: Record<string, Record<string, number>> = {};
  for (const jobCount of counts) {
    for (const [metricName, value] of Object.entries(await measureController(jobCount))) {
      table[metricName] = { ...table[metricName], [`${jobCount} jobs`]: value };
    }
  }
  console.table(table);
  if (!Object.values(table['peak memory, MiB']).every((mib) => mib < MEMORY_LIMIT_MIB)) {
    throw new Error(`The operator must stay under ${MEMORY_LIMIT_MIB} MiB`);
  }
}

const requestedJobCounts = process.argv.slice(2).map(Number);
main(requestedJobCounts.length > 0 ? requestedJobCounts : [100, 1024]).then(
  () => process.exit(0),
  (error) => {
    console.error(error);
    process.exit(1);
  },
);
