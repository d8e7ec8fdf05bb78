import type { JobRunner } from '../host/job-context';
import { cleanUpSource, measureSource } from './source-tasks';

const importStagingCleanup = () => import('../sinks/sql/staging-cleanup');

/** The `cleanup` task: drops a deleted job's objects in the source, and its staging tables. */
export const runCleanup: JobRunner = async (context) => {
  if (context.reporter.staging === undefined) return cleanUpSource(context);
  const { dropAllStagingTables } = await importStagingCleanup();
  // An outage of Doris or the source must not delay the other's cleanup.
  const results = await Promise.allSettled([
    dropAllStagingTables(context),
    context.job.spec.source.postgres && cleanUpSource(context),
  ]);
  for (const result of results) if (result.status === 'rejected') throw result.reason;
  return 'finished';
};

/** The `measure` task, for a job without a worker. The next measurement retries a failed drop. */
export const runMeasurement: JobRunner = async (context) => {
  if (context.reporter.staging) await (await importStagingCleanup()).tryDropStagedBatches(context);
  return context.job.spec.source.postgres ? measureSource(context) : 'finished';
};
