import { randomBytes } from 'crypto';
import type { JobSpec } from '../../api/spec';
import type { Failure, JobStatus, WorkerStatus } from '../../api/status';
import type { WorkerTask } from '../../api/worker-pod';
import { getBackoffDelay } from '../../common/async';
import type { Problem } from '../../common/errors';
import { getConfigurationDigest } from '../job-view';
import { hasStatusCode, ignoreReasons } from '../kubernetes/api-error';
import type { KubernetesClient } from '../kubernetes/client';
import { getObjectKey } from '../kubernetes/informer';
import { paths } from '../kubernetes/paths';
import type { OperatorOptions } from '../options';
import { createOwnedName } from '../state/owned-objects';
import type { ReconcileContext } from './reconcile-context';
import {
  getTerminationCause,
  isPodTerminated,
  Pod,
  findPodProblem,
  getContainerStartTime,
  findStartupProblem,
  isExitConfirmed,
} from './pod-state';
import { getTemplateDigest, buildWorkerPod } from './pod-template';
import type { PodStore } from './pod-store';
import type { RolloutLimiter } from './rollout';

const INITIAL_BACKOFF_MS = 1000;
const MAX_BACKOFF_MS = 300_000;
/** A worker that ran for this long resets the consecutive failure count. */
const STABLE_UPTIME_MS = 300_000;
/** A pod that exceeds its grace period by this much has no kubelet to terminate it. */
const LOST_POD_TIMEOUT_MS = 15_000;
const EXPECTED_STARTUP_MS = 5000;

export interface DesiredPod {
  task: WorkerTask;
  spec: JobSpec;
}

/** Keeps at most one pod per job, and replaces it unless it matches the desired pod. */
export class Supervisor {
  private readonly templateDigest: string;

  constructor(
    private readonly client: KubernetesClient,
    private readonly pods: PodStore,
    private readonly rollout: RolloutLimiter,
    private readonly options: OperatorOptions,
  ) {
    this.templateDigest = getTemplateDigest(options);
  }

  /** Converges towards `desired`. Returns the problem that blocks that pod, if any. */
  async reconcilePod(
    context: ReconcileContext,
    desired: DesiredPod | undefined,
  ): Promise<Problem | undefined> {
    const { worker } = context.status;
    const problem = worker && (await this.syncWorkerPod(context, worker, desired));
    if (context.status.worker) {
      await this.deleteOrphanedPods(context);
      return problem;
    }
    // A measurement is not retried. The next one starts after `measureInterval`.
    if (worker?.task === 'measure' && desired?.task === 'measure') return undefined;
    const failure = desired && desired.task !== 'measure' ? getCurrentFailure(context) : undefined;
    // The failed pod is kept during the backoff, so that its log stays available.
    if (failure && !context.checkDeadline(Date.parse(failure.retryTime))) return failure;
    await this.deleteOrphanedPods(context);
    return desired && this.startWorker(context, desired);
  }

  /** Whether the job's pod was created for `task` and the current configuration. */
  isWorkerCurrent({ job, status: { worker } }: ReconcileContext, task: WorkerTask): boolean {
    return worker?.task === task && worker.configuration === getConfigurationDigest(job);
  }

  private async syncWorkerPod(
    context: ReconcileContext,
    worker: WorkerStatus,
    desired?: DesiredPod,
  ): Promise<Problem | undefined> {
    const pod = await this.pods.find(context.job.metadata.namespace, worker.pod);
    const isDesired = !!desired && this.isWorkerCurrent(context, desired.task);
    const hasOutdatedTemplate = worker.template !== this.templateDigest;
    if (!pod && worker.uid === '' && isDesired && !hasOutdatedTemplate)
      return this.createPod(context, desired, worker);
    const { deletionTimestamp } = pod?.metadata ?? {};
    const isLost =
      deletionTimestamp &&
      context.checkDeadline(Date.parse(deletionTimestamp) + LOST_POD_TIMEOUT_MS);
    if (!pod || isPodTerminated(pod) || isLost) {
      await this.unassignWorker(
        context,
        worker,
        pod,
        isDesired && !(hasOutdatedTemplate && (!pod || deletionTimestamp)),
      );
      return undefined;
    }
    if (!isDesired || (hasOutdatedTemplate && this.tryStartRollout(context, worker)))
      await this.pods.delete(pod);
    return isDesired ? this.diagnosePod(context, worker, pod) : undefined;
  }

  private tryStartRollout(context: ReconcileContext, worker: WorkerStatus): boolean {
    // A worker that never reported has no work to interrupt, and may need the new template.
    if (worker.state === undefined) return true;
    if (worker.task !== 'run') return false;
    if (this.rollout.tryAcquireSlot(getObjectKey(context.job.metadata), worker.pod)) return true;
    return context.checkDeadline(Date.now() + 2000);
  }

  private async diagnosePod(
    context: ReconcileContext,
    worker: WorkerStatus,
    pod: Pod,
  ): Promise<Problem | undefined> {
    const problem = findPodProblem(pod);
    if (problem || worker.state !== undefined) return problem;
    const isOverdue = context.checkDeadline(Date.parse(worker.startTime) + EXPECTED_STARTUP_MS);
    const isRunning = getContainerStartTime(pod) !== undefined;
    if (isRunning || !pod.spec?.nodeName || !isOverdue) return getCurrentFailure(context);
    context.schedulePoll(worker.startTime);
    return (await findStartupProblem(this.client, pod)) ?? getCurrentFailure(context);
  }

  /** Removes a terminated or lost pod from the job's status. That write fences the pod. */
  private async unassignWorker(
    context: ReconcileContext,
    worker: WorkerStatus,
    pod: Pod | undefined,
    isUnexpected: boolean,
  ) {
    // Its last report, which may be `finished`, can be newer than the cache.
    await context.assertJobUnchanged();
    const changes: JobStatus = { worker: undefined };
    const wasDeleted = !pod || pod.metadata.deletionTimestamp;
    if (worker.task !== 'measure') {
      const cause =
        isUnexpected && !wasDeleted && (getReportedCause(worker) ?? getTerminationCause(pod));
      changes.failure = cause ? createNextFailure(context, worker, cause) : undefined;
    }
    if (worker.task === 'run') {
      const hasConfirmedExit = pod ? isExitConfirmed(pod) : this.pods.hasObservedExit(worker.uid);
      if (worker.uid !== '' && !hasConfirmedExit) changes.unseenExitTime = new Date().toISOString();
      if (isUnexpected) changes.restarts = (context.status.restarts ?? 0) + 1;
      // No worker updates the lag now, and the last value would appear current.
      if (!context.status.finishTime) changes.lagSeconds = undefined;
    }
    await context.updateStatus(changes);
    if (pod && !isPodTerminated(pod)) await this.pods.delete(pod, true);
  }

  /** The name is recorded first, so that two reconcilers cannot each start a pod. */
  private async startWorker(
    context: ReconcileContext,
    desired: DesiredPod,
  ): Promise<Problem | undefined> {
    const { task } = desired;
    const suffix = `${task === 'run' ? 'worker' : task}-${randomBytes(4).toString('hex')}`;
    const worker: WorkerStatus = {
      pod: createOwnedName(context.job.metadata, suffix),
      task,
      configuration: getConfigurationDigest(context.job),
      template: this.templateDigest,
      startTime: new Date().toISOString(),
      uid: '',
      sequence: 0,
    };
    await context.updateStatus({
      worker,
      ...(task === 'measure' && { measureTime: worker.startTime }),
    });
    return this.createPod(context, desired, worker);
  }

  private async createPod(
    context: ReconcileContext,
    { spec }: DesiredPod,
    worker: WorkerStatus,
  ): Promise<Problem | undefined> {
    const { metadata } = context.job;
    try {
      const pod = buildWorkerPod(metadata, spec, worker, this.options, !!context.status.staging);
      await this.client
        .create(paths.pods(metadata.namespace), pod)
        .catch(ignoreReasons('AlreadyExists'));
      return getCurrentFailure(context);
    } catch (error) {
      if (!hasStatusCode(error, 400, 403, 422)) throw error;
      context.schedulePoll(worker.startTime);
      return { reason: 'PodRejected', message: `Kubernetes rejected the pod: ${error.message}` };
    }
  }

  /** Deletes the pods of earlier workers, or of an earlier job with the same name. */
  private async deleteOrphanedPods(context: ReconcileContext): Promise<void> {
    const orphans = this.pods
      .listJobPods(getObjectKey(context.job.metadata))
      .filter(({ metadata }) => metadata.name !== context.status.worker?.pod)
      .filter(({ metadata }) => !metadata.deletionTimestamp);
    // Another leader may have assigned a running pod in a write that is not cached yet.
    if (!orphans.every(isPodTerminated)) await context.assertJobUnchanged();
    for (const pod of orphans) await this.pods.delete(pod);
  }
}

/** Returns `undefined` after an edit or a retry request, which ends the backoff. */
function getCurrentFailure({ job, status: { failure } }: ReconcileContext): Failure | undefined {
  return failure?.configuration === getConfigurationDigest(job) ? failure : undefined;
}

/** A cleanup pod reports its problem and then exits. Any other worker that exits has crashed. */
const getReportedCause = ({ task, problem }: WorkerStatus) =>
  task === 'cleanup' ? problem : undefined;

function createNextFailure(
  context: ReconcileContext,
  worker: WorkerStatus,
  cause: Problem,
): Failure {
  const wasStable = Date.now() - Date.parse(worker.startTime) > STABLE_UPTIME_MS;
  const previousCount = wasStable ? 0 : getCurrentFailure(context)?.count ?? 0;
  const retryTime = new Date(
    Date.now() + getBackoffDelay(previousCount, INITIAL_BACKOFF_MS, MAX_BACKOFF_MS),
  );
  const { configuration } = worker;
  return { ...cause, count: previousCount + 1, configuration, retryTime: retryTime.toISOString() };
}
