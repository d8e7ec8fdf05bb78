import { isDeepStrictEqual } from 'util';
import { FINALIZER, StreamingJob } from '../../api/resource';
import { formatSpecProblems } from '../../api/rules';
import type { JobSpec } from '../../api/spec';
import type { JobStatus, WorkerStatus } from '../../api/status';
import {
  hasPendingVerification,
  validateJobSpec,
  getFinishedJobSpec,
  getOriginalSourceSpec,
  hasPostgresSource,
} from '../job-view';
import type { KubernetesClient } from '../kubernetes/client';
import { Informer, getObjectKey } from '../kubernetes/informer';
import { paths } from '../kubernetes/paths';
import type { OperatorOptions } from '../options';
import type { JobAdmission } from './admission';
import { DeletionHandler } from './deletion';
import { EventRecorder } from './events';
import { ConflictError, ReconcileContext } from './reconcile-context';
import { getContainerStartTime } from './pod-state';
import type { PodStore } from './pod-store';
import { RolloutLimiter } from './rollout';
import { Supervisor, DesiredPod } from './supervisor';
import {
  createProgressingResult,
  createReadyResult,
  createRetryingResult,
  createStalledResult,
  buildStatusSummary,
  ReconcileResult,
} from './reconcile-result';

const MEASURE_TIMEOUT_MS = 120_000;
const CONFLICT_REQUEUE_MS = 500;
const REPORT_TIMEOUT_MARGIN_MS = 60_000;
const REPORT_POLL_INTERVAL_MS = 5000;

export class Reconciler {
  private readonly events: EventRecorder;
  private readonly rollout: RolloutLimiter;
  private readonly supervisor: Supervisor;
  private readonly deletion: DeletionHandler;
  /** Report timeouts count from this time at the earliest, as the operator may have been down. */
  leaderStartTime = Date.now();

  constructor(
    private readonly client: KubernetesClient,
    private readonly jobs: Informer<StreamingJob>,
    private readonly pods: PodStore,
    private readonly admission: JobAdmission,
    private readonly options: OperatorOptions,
  ) {
    this.events = new EventRecorder(client);
    this.rollout = new RolloutLimiter(options.maxRollingWorkers);
    this.supervisor = new Supervisor(client, pods, this.rollout, options);
    this.deletion = new DeletionHandler(client, this.supervisor, this.events, options.namespace);
  }

  /** Returns the time at which to requeue the job, or Infinity. */
  async reconcile(key: string): Promise<number> {
    this.admission.refresh();
    const job = this.jobs.get(key);
    if (!job || job.metadata.deletionTimestamp) this.rollout.releaseSlot(key);
    if (!job) {
      await this.deletePodsOfDeletedJob(key);
      return Infinity;
    }
    const context = new ReconcileContext(this.client, this.jobs, job);
    try {
      const result = await (job.metadata.deletionTimestamp
        ? this.deletion.reconcileDeletion(context)
        : this.reconcileJob(context));
      if (result) await this.publishResult(context, result);
      return context.requeueTime;
    } catch (error) {
      if (!(error instanceof ConflictError)) throw error;
      await context.refreshJob();
      return Date.now() + CONFLICT_REQUEUE_MS;
    }
  }

  private async reconcileJob(context: ReconcileContext): Promise<ReconcileResult> {
    const { finalizers = [] } = context.job.metadata;
    if (!finalizers.includes(FINALIZER)) await context.setFinalizers([...finalizers, FINALIZER]);
    if (context.status.finishTime) return this.reconcileFinishedJob(context);
    const { spec, problems } = validateJobSpec(context.job);
    if (!spec || problems.length > 0) {
      return this.reconcileWithoutWorker(
        context,
        createStalledResult('InvalidSpec', formatSpecProblems(problems)),
      );
    }
    if (spec.suspend) {
      const result = await this.reconcileWithoutWorker(
        context,
        createReadyResult('Suspended', getSuspensionMessage(spec), 'Paused'),
      );
      const isStopping = context.status.worker?.task === 'run';
      return isStopping
        ? createProgressingResult('Suspending', 'The worker is stopping', 'Running')
        : result;
    }
    const rejection = this.admission.getRejection(context.job);
    return rejection
      ? this.reconcileWithoutWorker(context, rejection)
      : this.reconcileWithWorker(context, spec);
  }

  /** A finished job has a worker only while a verification is pending. */
  private async reconcileFinishedJob(context: ReconcileContext): Promise<ReconcileResult> {
    const result = createReadyResult('Finished', 'The job has loaded all its data', 'Finished');
    const spec = hasPendingVerification(context.job) ? getFinishedJobSpec(context.job) : undefined;
    if (!spec) return this.reconcileWithoutWorker(context, result);
    const problem =
      (await this.supervisor.reconcilePod(context, { task: 'run', spec })) ??
      context.status.worker?.problem;
    return problem ? createRetryingResult(problem.reason, problem.message, 'Finished') : result;
  }

  /** Stops the job's worker. Only a `measure` pod may run. */
  private async reconcileWithoutWorker(
    context: ReconcileContext,
    result: ReconcileResult,
  ): Promise<ReconcileResult> {
    this.rollout.releaseSlot(getObjectKey(context.job.metadata));
    await this.supervisor.reconcilePod(context, this.getDesiredMeasurePod(context));
    return result;
  }

  /**
   * An unread slot accumulates WAL, so a pod measures it periodically. That pod also drops the
   * staged batches of a worker that was killed, and its first run for them is immediate.
   */
  private getDesiredMeasurePod(context: ReconcileContext): DesiredPod | undefined {
    const { worker, checkpoint, checkpointTime, measureTime, finishTime, staging } = context.status;
    const hasStagedBatches = staging?.contents === 'Batches';
    if (!checkpoint || finishTime || !(hasPostgresSource(context.job) || hasStagedBatches))
      return undefined;
    const isUrgent = hasStagedBatches && parseTime(measureTime) <= parseTime(checkpointTime);
    const lastUpdateTime = Math.max(
      ...[checkpointTime, measureTime].map((time) => parseTime(time)),
    );
    const isRequired =
      worker?.task === 'measure'
        ? !hasReportedEnd(worker) &&
          !context.checkDeadline(parseTime(worker.startTime) + MEASURE_TIMEOUT_MS)
        : isUrgent || context.checkDeadline(lastUpdateTime + this.options.measureInterval * 1000);
    if (!isRequired) return undefined;
    const spec = getOriginalSourceSpec(context.job);
    return spec && { task: 'measure', spec };
  }

  private async reconcileWithWorker(
    context: ReconcileContext,
    spec: JobSpec,
  ): Promise<ReconcileResult> {
    const problem = await this.supervisor.reconcilePod(context, { task: 'run', spec });
    if (problem) return createRetryingResult(problem.reason, problem.message);
    const { worker } = context.status;
    if (!worker || !this.supervisor.isWorkerCurrent(context, 'run')) {
      return createProgressingResult('Restarting', 'The previous worker is stopping');
    }
    if (worker.state !== undefined && worker.state !== 'starting') {
      this.rollout.releaseSlot(getObjectKey(context.job.metadata), worker.pod);
    }
    return (
      this.detectReportTimeout(context, worker, spec) ?? getReportedResult(context.status, worker)
    );
  }

  private detectReportTimeout(
    context: ReconcileContext,
    worker: WorkerStatus,
    spec: JobSpec,
  ): ReconcileResult | undefined {
    const pod = this.pods.informer.get(getObjectKey({ ...context.job.metadata, name: worker.pod }));
    const containerStartTime = pod && getContainerStartTime(pod);
    if (containerStartTime === undefined || worker.state === 'stalled') return undefined;
    const { maxJobs, statusWritesPerSecond } = this.options;
    const maxReportIntervalSeconds = Math.max(
      spec.properties.maxInterval,
      maxJobs / statusWritesPerSecond,
      10,
    );
    const lastActivityTime = Math.max(
      parseTime(worker.reportTime ?? worker.startTime),
      containerStartTime,
      this.leaderStartTime,
    );
    if (
      !context.checkDeadline(
        lastActivityTime + 3 * maxReportIntervalSeconds * 1000 + REPORT_TIMEOUT_MARGIN_MS,
      )
    )
      return undefined;
    // The next report may not trigger a reconcile, so poll for it.
    context.checkDeadline(Date.now() + REPORT_POLL_INTERVAL_MS);
    const hint = `Check its log, and that it can reach ${this.options.controllerUrl}`;
    return createRetryingResult(
      'WorkerSilent',
      `Pod ${worker.pod} is running but sends no reports. ${hint}`,
    );
  }

  private async publishResult(context: ReconcileContext, result: ReconcileResult): Promise<void> {
    const previousStatus = context.status;
    const summary = buildStatusSummary(context.job, result);
    const fields = Object.keys(summary) as (keyof JobStatus)[];
    if (fields.every((field) => isDeepStrictEqual(summary[field], previousStatus[field]))) return;
    await context.updateStatus(summary);
    const hasReasonChanged = previousStatus.conditions?.[0]?.reason !== result.reason;
    if (hasReasonChanged && (result.isError || result.condition === 'Ready')) {
      await this.events.recordEvent(context.job, result.isError ? 'Warning' : 'Normal', result);
    }
  }

  /** A cleanup pod has no owner reference, and a job can be deleted without its dependents. */
  private async deletePodsOfDeletedJob(key: string): Promise<void> {
    const orphans = this.pods
      .listJobPods(key)
      .filter(({ metadata }) => !metadata.deletionTimestamp);
    const [namespace, name] = key.split('/');
    if (orphans.length === 0 || (await this.client.find(paths.jobs(namespace, name)))) return;
    for (const pod of orphans) await this.pods.delete(pod);
  }
}

const parseTime = (time: string | undefined) => (time === undefined ? 0 : Date.parse(time));

const hasReportedEnd = ({ state, problem }: WorkerStatus) => state === 'finished' || !!problem;

function getSuspensionMessage({ source }: JobSpec): string {
  if (source.postgres) return 'The job is suspended. Its slot retains WAL meanwhile';
  if (source.mysql) return 'The job is suspended. Resume it before its binlog expires';
  return 'The job is suspended';
}

function getReportedResult(
  { blockedTables, checkpoint }: JobStatus,
  worker: WorkerStatus,
): ReconcileResult {
  const { reason = 'WorkerFailed', message = 'The worker reported no cause' } =
    worker.problem ?? {};
  switch (worker.state) {
    case 'stalled':
      return createStalledResult(reason, message);
    case 'retrying':
      return createRetryingResult(reason, message, checkpoint ? 'Running' : 'Pending');
    case 'running':
      return blockedTables
        ? createStalledResult(blockedTables.reason, blockedTables.message, 'Running')
        : createReadyResult('Running', 'The job is loading');
    default:
      return createProgressingResult('Starting', `Pod ${worker.pod} is starting`);
  }
}
