import { FINALIZER } from '../../api/resource';
import type { Problem } from '../../common/errors';
import {
  listCleanupObjects,
  listSourceObjects,
  getOriginalSourceSpec,
  isCleanupRequired,
} from '../job-view';
import type { KubernetesClient } from '../kubernetes/client';
import { getObjectKey } from '../kubernetes/informer';
import { isNamespaceTerminating } from '../kubernetes/namespace';
import { abandonedCleanupCounter } from '../metrics';
import type { EventRecorder } from './events';
import type { ReconcileContext } from './reconcile-context';
import type { Supervisor } from './supervisor';
import { createProgressingResult, createStalledResult, ReconcileResult } from './reconcile-result';

const INVALID_SPEC_PROBLEM = {
  reason: 'InvalidSpec',
  message: 'spec.source no longer describes the source that the job used',
};

/** Runs the cleanup of a deleted job's slot, publication and staging table, then finalizes it. */
export class DeletionHandler {
  constructor(
    private readonly client: KubernetesClient,
    private readonly supervisor: Supervisor,
    private readonly events: EventRecorder,
    private readonly operatorNamespace: string,
  ) {}

  /** Returns `undefined` once the finalizer is removed. */
  async reconcileDeletion(context: ReconcileContext): Promise<ReconcileResult | undefined> {
    const { namespace, finalizers, deletionTimestamp = '' } = context.job.metadata;
    if (!finalizers?.includes(FINALIZER)) return undefined;
    if (!isCleanupRequired(context.job))
      return this.removeFinalizer(context, 'deletionPolicy is Orphan');

    const spec = getOriginalSourceSpec(context.job);
    const podProblem = await this.supervisor.reconcilePod(
      context,
      spec && { task: 'cleanup', spec },
    );
    const { worker, checkpoint } = context.status;
    const objects = listCleanupObjects(context.job).join(' and ');
    const cleanupResult = createProgressingResult('CleaningUp', `Dropping ${objects}`, 'Paused');
    // The stopping worker makes the first cleanup attempt, and its exit triggers a reconcile.
    if (worker?.task === 'run') return cleanupResult;

    const problem: Problem | undefined = spec
      ? worker?.problem ?? podProblem
      : INVALID_SPEC_PROBLEM;
    if (!problem) {
      context.schedulePoll(deletionTimestamp);
      const isOverdue = Date.now() - Date.parse(deletionTimestamp) > 60_000;
      if (!isOverdue) return cleanupResult;
    }
    if (await isNamespaceTerminating(this.client, namespace)) {
      return this.removeFinalizer(
        context,
        'its namespace is being deleted',
        this.operatorNamespace,
      );
    }
    if (!problem) return cleanupResult;
    // The job probably never reached its source, and the same error would block deletion forever.
    if (!checkpoint) return this.removeFinalizer(context, `it never started (${problem.message})`);
    context.schedulePoll(deletionTimestamp);
    const hint = 'Fix the cause, or set spec.deletionPolicy to Orphan and drop them manually';
    return createStalledResult(
      'CleanupFailed',
      `Cannot drop ${objects}: ${problem.message}. ${hint}`,
    );
  }

  /** `cause` explains why objects were not dropped, if any remain. */
  private async removeFinalizer(
    context: ReconcileContext,
    cause: string,
    eventNamespace?: string,
  ): Promise<undefined> {
    const { job } = context;
    const predecessorObjects = job.status?.predecessorJobs?.flatMap(({ objects }) => objects) ?? [];
    const remainingObjects: [string[], string][] = [
      [listSourceObjects(job), cause],
      [predecessorObjects, 'a job of this name with another uid may need them'],
    ];
    const descriptions = remainingObjects
      .filter(([objects]) => objects.length > 0)
      .map(
        ([objects, explanation]) =>
          `${objects.join(' and ')} in its source, because ${explanation}`,
      );
    if (descriptions.length > 0) {
      const message =
        `Job ${getObjectKey(job.metadata)} leaves ${descriptions.join(', and ')}. ` +
        'A slot retains WAL until you drop it';
      const problem = { reason: 'SourceObjectsLeft', message };
      await this.events.recordEvent(job, 'Warning', problem, eventNamespace);
    }
    if (job.status?.staging) {
      const message =
        `Job ${getObjectKey(
          job.metadata,
        )} leaves a __copy_ table with source rows in Doris's database ` +
        `${job.status.staging.database}, because ${cause}. Drop it with FORCE`;
      await this.events.recordEvent(
        job,
        'Warning',
        { reason: 'StagingTableLeft', message },
        eventNamespace,
      );
    }
    await this.supervisor.reconcilePod(context, undefined);
    await context.setFinalizers(
      job.metadata.finalizers?.filter((name) => name !== FINALIZER) ?? [],
    );
    const hasFailedInSource = isCleanupRequired(job) && listSourceObjects(job).length > 0;
    if (hasFailedInSource || predecessorObjects.length > 0) abandonedCleanupCounter.inc();
    return undefined;
  }
}
