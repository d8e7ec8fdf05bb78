import { createFixedFieldsUpdate } from '../../api/fixed-fields';
import { parseWorkerRequests } from '../../api/resource';
import type { JobSpec } from '../../api/spec';
import type { WorkerTask } from '../../api/worker-pod';
import { Assignment, report } from '../../api/worker-protocol';
import { OwnershipLostError } from '../../common/errors';
import {
  validateJobSpec,
  getConfigurationDigest,
  getFinishedJobSpec,
  getOriginalSourceSpec,
  isCleanupRequired,
} from '../job-view';
import type { KubernetesClient } from '../kubernetes/client';
import { isNamespaceTerminating } from '../kubernetes/namespace';
import { readCatalog } from '../state/catalog';
import { createWorkerPreconditions, writeStatus } from '../state/status';
import { Caller, OwnedJob, readOwnedJob } from './ownership';

/** Handles the `assignment`, `last-task` and `ownership` calls of worker pods. */
export class AssignmentHandler {
  constructor(
    private readonly client: KubernetesClient,
    private readonly maxConcurrentLoads: number,
  ) {}

  async assignTask(caller: Caller): Promise<Assignment> {
    let job = await readOwnedJob(this.client, caller, true);
    const { task, configuration, uid } = job.status.worker;
    const spec = task === 'run' ? getRunnableSpec(job) : getOriginalSourceSpec(job);
    // A pod that was created for an earlier spec may not mount the Secrets of the current one.
    if (!spec || configuration !== getConfigurationDigest(job)) throw new OwnershipLostError();
    if (uid === '') job = await this.registerPod(job, caller, spec);
    return this.buildAssignment(job, task, spec);
  }

  /**
   * A job and its Secret are often deleted together, and a terminating namespace rejects new pods.
   * The stopping worker still has the credentials, so it makes the first cleanup attempt.
   */
  async assignLastTask(caller: Caller): Promise<Assignment | undefined> {
    const job = await readOwnedJob(this.client, caller);
    const spec = getOriginalSourceSpec(job);
    if (!spec || !isCleanupRequired(job)) return undefined;
    const { deletionTimestamp, namespace } = job.metadata;
    const isBeingDeleted =
      deletionTimestamp || (await isNamespaceTerminating(this.client, namespace));
    return isBeingDeleted ? this.buildAssignment(job, 'cleanup', spec) : undefined;
  }

  async confirmOwnership(caller: Caller): Promise<void> {
    await readOwnedJob(this.client, caller);
  }

  /** Records the pod's UID. A pod whose UID was never recorded has had no side effects. */
  private async registerPod(job: OwnedJob, { pod }: Caller, spec: JobSpec): Promise<OwnedJob> {
    const isRunTask = job.status.worker.task === 'run';
    const updatedJob = await writeStatus(this.client, job.metadata, {
      preconditions: {
        ...createWorkerPreconditions(job),
        '/metadata/generation': job.metadata.generation,
      },
      set: isRunTask ? { ...createFixedFieldsUpdate(job.status, spec), sourceState: 'Used' } : {},
      setInWorker: { uid: pod.uid },
    });
    if (!updatedJob)
      throw new Error('The job was modified while its worker pod was being registered');
    return updatedJob as OwnedJob;
  }

  private async buildAssignment(
    job: OwnedJob,
    task: WorkerTask,
    spec: JobSpec,
  ): Promise<Assignment> {
    const { metadata, status } = job;
    const { namespace, name, uid, annotations } = metadata;
    const catalog = status.catalog && (await readCatalog(this.client, metadata, status.catalog));
    // Cleanup must proceed without the catalog: a cascading deletion removes the ConfigMaps first.
    if (status.catalog && catalog === undefined && task === 'run')
      await this.stallOnMissingCatalog(job);
    const totals = report.shape.totals.safeParse(status);
    return {
      task,
      job: { namespace, name, uid, spec, requests: parseWorkerRequests(annotations) },
      checkpoint: status.checkpoint,
      catalog,
      totals: totals.success ? totals.data : undefined,
      verification: status.verification,
      drift: status.drift,
      staging: status.staging,
      predecessorJobs: status.predecessorJobs,
      predecessorMayLive: status.unseenExitTime !== undefined,
      maxConcurrentLoads: this.maxConcurrentLoads,
    };
  }

  /** The worker keeps retrying, so it resumes automatically once the ConfigMaps are restored. */
  private async stallOnMissingCatalog(job: OwnedJob): Promise<never> {
    const message =
      `The ConfigMaps ${job.status.catalog?.name}-* with the checkpoint's table schemas are ` +
      'missing. Restore them, or delete the job and create it again';
    await writeStatus(this.client, job.metadata, {
      preconditions: createWorkerPreconditions(job),
      setInWorker: { state: 'stalled', problem: { reason: 'CatalogMissing', message } },
    });
    throw new Error(message);
  }
}

function getRunnableSpec(job: OwnedJob): JobSpec | undefined {
  if (job.status.finishTime) return getFinishedJobSpec(job);
  const { spec, problems } = validateJobSpec(job);
  return problems.length === 0 ? spec : undefined;
}
