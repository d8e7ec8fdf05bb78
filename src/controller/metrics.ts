import { Counter, Gauge, Histogram, Registry } from 'prom-client';
import type { StreamingJob } from '../api/resource';
import { CONDITION_TYPES, JobStatus, PHASES } from '../api/status';

export const registry = new Registry();
const registers = [registry];

export const apiRequestCounter = new Counter({
  name: 'streamingjob_controller_api_requests_total',
  help: 'Requests to the Kubernetes API server that received a response.',
  labelNames: ['method', 'code'],
  registers,
});

export const workerRequestCounter = new Counter({
  name: 'streamingjob_controller_worker_requests_total',
  help: 'Calls from workers.',
  labelNames: ['call', 'code'],
  registers,
});

export const reconcileSeconds = new Histogram({
  name: 'streamingjob_controller_reconcile_duration_seconds',
  help: 'Time to reconcile one job.',
  labelNames: ['result'],
  registers,
});

export const abandonedCleanupCounter = new Counter({
  name: 'streamingjob_controller_cleanups_abandoned_total',
  help: 'Deleted jobs that could not drop their slot or publication.',
  registers,
});

const getSecondsSince = (time?: string) =>
  time === undefined ? undefined : Math.max(Date.now() - Date.parse(time), 0) / 1000;

/** Keyed by metric name without the `streamingjob_` prefix. An undefined value emits no series. */
const JOB_METRICS: Record<string, [help: string, read: (status: JobStatus) => number | undefined]> =
  {
    lag_seconds: ['How far Doris is behind the source; 0 when caught up.', (s) => s.lagSeconds],
    lag_bytes: ['Bytes of binlog or WAL that are not loaded yet.', (s) => s.lagBytes],
    checkpoint_age_seconds: [
      'Time since a healthy worker last confirmed the checkpoint.',
      (s) => (s.finishTime ? undefined : getSecondsSince(s.checkpointTime)),
    ],
    retained_log_bytes: ["Bytes of WAL that the job's slot retains.", (s) => s.retainedLogBytes],
    predecessor_retained_log_bytes: [
      'WAL retained by the slots of jobs with the same name and another UID.',
      // The slots retain the same WAL, so the oldest one determines the size.
      (s) => Math.max(0, ...(s.predecessorJobs ?? []).map((job) => job.retainedLogBytes ?? 0)),
    ],
    snapshot_tables: ['Tables in the current snapshot.', (s) => s.snapshot?.tables],
    snapshot_copied_tables: [
      'Tables that the snapshot has completed.',
      (s) => s.snapshot?.copiedTables,
    ],
    snapshot_copied_rows: ['Rows that the snapshot has loaded.', (s) => s.snapshot?.copiedRows],
    snapshot_estimated_rows: [
      'Estimated total rows of the snapshot.',
      (s) => s.snapshot?.estimatedRows,
    ],
    blocked_tables: ['Tables that cannot be replicated.', (s) => s.blockedTables?.count ?? 0],
    verification_compared_rows: [
      'Rows that the last verification compared.',
      (s) => s.verification?.comparedRows,
    ],
    verification_different_rows: [
      'Rows that the last verification found different and that are not repaired.',
      ({ verification: v }) => {
        const rowCount = v && v.differentRows - (v.repairedRows ?? 0);
        // A failed comparison does not prove that no row differs.
        return v?.state === 'Failed' && rowCount === 0 ? undefined : rowCount;
      },
    ],
    verification_failed: [
      'Whether the last verification could not be completed.',
      ({ verification: v }) => v && Number(v.state === 'Failed'),
    ],
    drift_tables: ['Tables that are known to differ from the source.', (s) => s.drift?.tableCount],
    drift_detections_total: [
      'Times that a table began to differ from the source, over the life of the job.',
      (s) => s.drift?.detectionCount,
    ],
    drift_repaired_rows_total: [
      'Rows that drift detection repaired, over the life of the job.',
      (s) => s.drift?.repairedRows,
    ],
    drift_detection_unavailable: [
      'Whether drift detection cannot compare some tables.',
      ({ drift }) => drift && Number(drift.state === 'Unavailable'),
    ],
    error_rows_total: [
      'Error rows that were filtered out over the life of the job.',
      (s) => s.loadStatistic?.filteredRows ?? 0,
    ],
    worker_restarts_total: ['Worker pods that terminated unexpectedly.', (s) => s.restarts ?? 0],
  };

export interface MetricSources {
  /** Empty on all replicas but the leader, so that each job has one series. */
  listJobs(): StreamingJob[];
  isLeader(): boolean;
  getQueueDepth(): number;
}

type Sample = [labels: Record<string, string>, value: number | undefined];

/** Registers the metrics that each scrape computes from job status, without a worker pod. */
export function registerScrapeMetrics({ listJobs, isLeader, getQueueDepth }: MetricSources): void {
  const registerJobMetric = (
    name: string,
    help: string,
    labels: string[],
    read: (s: JobStatus) => Sample[],
  ) =>
    registerMetric(name, help, ['job_namespace', 'job_name', ...labels], () =>
      listJobs().flatMap(({ metadata, status = {} }) => {
        const job = { job_namespace: metadata.namespace, job_name: metadata.name };
        return read(status).map(([labels, value]): Sample => [{ ...job, ...labels }, value]);
      }),
    );

  registerMetric('controller_leader', '1 on the replica that reconciles.', [], () => [
    [{}, +isLeader()],
  ]);
  registerMetric('controller_queue_depth', 'Jobs waiting for a reconcile.', [], () => [
    [{}, getQueueDepth()],
  ]);
  for (const [name, [help, read]] of Object.entries(JOB_METRICS)) {
    registerJobMetric(name, help, [], (status) => [[{}, read(status)]]);
  }
  registerJobMetric('phase', "1 for the job's phase, else 0.", ['phase'], (status) =>
    PHASES.map((phase) => [{ phase }, +(phase === (status.phase ?? 'Pending'))]),
  );
  registerJobMetric(
    'condition',
    '1 while the condition is True, else 0.',
    ['type'],
    ({ conditions = [] }) =>
      CONDITION_TYPES.map((type) => [
        { type },
        +conditions.some((condition) => condition.type === type && condition.status === 'True'),
      ]),
  );
  registerJobMetric(
    'reason',
    "Always 1, with the Ready condition's reason.",
    ['reason'],
    ({ conditions = [] }) =>
      conditions.filter(({ type }) => type === 'Ready').map(({ reason }) => [{ reason }, 1]),
  );
}

function registerMetric(
  name: string,
  help: string,
  labelNames: string[],
  read: () => Sample[],
): void {
  const options = { name: `streamingjob_${name}`, help, labelNames, registers, collect };
  const metric = name.endsWith('_total') ? new Counter(options) : new Gauge(options);
  function collect() {
    metric.reset();
    for (const [labels, value] of read()) if (value !== undefined) metric.inc(labels, value);
  }
}
