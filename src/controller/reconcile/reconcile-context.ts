import type { StreamingJob } from '../../api/resource';
import type { JobStatus } from '../../api/status';
import { hasPendingVerification, getRetryRequest } from '../job-view';
import type { KubernetesClient } from '../kubernetes/client';
import type { Informer } from '../kubernetes/informer';
import { paths } from '../kubernetes/paths';
import { createWorkerPreconditions, writeStatus } from '../state/status';

/** The job was modified during the reconcile, which is aborted and requeued. */
export class ConflictError extends Error {}

/** The state of one reconcile: the latest known job, writes to it, and the requeue time. */
export class ReconcileContext {
  requeueTime = Infinity;

  constructor(
    private readonly client: KubernetesClient,
    private readonly jobs: Informer<StreamingJob>,
    public job: StreamingJob,
  ) {}

  get status(): JobStatus {
    return this.job.status ?? {};
  }

  /** Returns whether `time` has passed. If not, schedules a requeue at `time`. */
  checkDeadline(time: number): boolean {
    if (time <= Date.now()) return true;
    this.requeueTime = Math.min(this.requeueTime, time);
    return false;
  }

  /** Requeues for a change that no watch reports. The delay grows from `startTime` on. */
  schedulePoll(startTime: string): void {
    const elapsedMs = Date.now() - Date.parse(startTime);
    this.checkDeadline(Date.now() + Math.min(Math.max(elapsedMs / 2, 1000), 60_000));
  }

  /** Reads the job from the API server, and throws `ConflictError` if a reconcile input changed. */
  async assertJobUnchanged(): Promise<void> {
    const job = await this.refreshJob();
    this.setJobOrThrow(
      job && serializeReconcileInputs(job) === serializeReconcileInputs(this.job) ? job : undefined,
    );
  }

  /** Updates the cache without waiting for the watch. */
  async refreshJob(): Promise<StreamingJob | undefined> {
    const job = await this.client.find<StreamingJob>(this.path);
    if (job) this.jobs.update(job);
    return job;
  }

  async updateStatus(set: JobStatus): Promise<void> {
    const { metadata } = this.job;
    const preconditions = {
      ...createWorkerPreconditions(this.job),
      '/metadata/generation': metadata.generation,
    };
    this.setJobOrThrow(await writeStatus(this.client, metadata, { preconditions, set }));
  }

  async setFinalizers(finalizers: string[]): Promise<void> {
    const { uid, generation, finalizers: currentFinalizers = null } = this.job.metadata;
    const updatedJob = await this.client.tryPatch<StreamingJob>(this.path, [
      { op: 'test', path: '/metadata/uid', value: uid },
      { op: 'test', path: '/metadata/generation', value: generation },
      { op: 'test', path: '/metadata/finalizers', value: currentFinalizers },
      { op: 'add', path: '/metadata/finalizers', value: finalizers },
    ]);
    this.setJobOrThrow(updatedJob);
  }

  private setJobOrThrow(job: StreamingJob | undefined): void {
    if (!job) throw new ConflictError();
    this.jobs.update(job);
    this.job = job;
  }

  private get path(): string {
    return paths.jobs(this.job.metadata.namespace, this.job.metadata.name);
  }
}

/** Covers every field that a reconcile depends on. A routine checkpoint changes none of them. */
export function serializeReconcileInputs(job: StreamingJob): string {
  const { uid, generation, deletionTimestamp, finalizers } = job.metadata;
  const { worker, checkpoint, blockedTables, finishTime, sourceState, conditions } =
    job.status ?? {};
  return JSON.stringify([
    [uid, generation, deletionTimestamp, finalizers, getRetryRequest(job)],
    [worker?.pod, worker?.uid, worker?.state, worker?.problem],
    [!!checkpoint, blockedTables, finishTime, sourceState, !!conditions],
    finishTime && hasPendingVerification(job),
  ]);
}
