import { Journal } from '../delivery/journal';
import type { JobRunner } from '../host/job-context';
import { runReplication } from '../replication/run-replication';
import { MirrorSink } from '../sinks/mirror/mirror-sink';
import { isKeepRowsResync } from '../tables/resync-request';
import { progressSchema } from '../tables/stored-formats';

/** Replicates each selected table into a Unique Key table. */
export const runMirror: JobRunner = (context) => {
  const database = context.job.spec.target.database as string;
  return runReplication(context, { database }, async (doris) => ({
    journal: await Journal.open(context, doris, { database, progress: progressSchema }),
    createSink: (targetDatabase, scheduler) =>
      new MirrorSink(context, doris, targetDatabase, () =>
        isKeepRowsResync(context.reporter.requests, scheduler.submittedProgress),
      ),
  }));
};
