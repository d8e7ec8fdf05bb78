import { parseCheckpoint, parseStored } from '../../api/checkpoint';
import type { Source } from '../../cdc/source';
import type { JobRunner, JobContext } from '../host/job-context';
import { openSource } from '../replication/open-source';
import { measurePredecessors, unblockWrites } from '../replication/tasks/source-maintenance';
import { progressSchema } from '../tables/stored-formats';

/** Drops the objects that the job created in its source. */
export const cleanUpSource: JobRunner = (context) =>
  withSource(context, (source) => source.cleanUp());

/** Reports the lag of a job that is not reading, and keeps its source tables writable. */
export const measureSource: JobRunner = (context) =>
  withSource(context, async (source) => {
    const { reporter } = context;
    await unblockWrites(source.changeLog);
    if (source.predecessors) await measurePredecessors(source.predecessors, reporter);
    const stored = reporter.checkpoint && parseCheckpoint(reporter.checkpoint).progress;
    const position = stored
      ? parseStored('checkpoint', progressSchema, stored).position
      : undefined;
    if (position === undefined) return;
    const { end, lagBytes, retainedBytes } = await source.changeLog.measureLag(position);
    reporter.setObservation({
      endOffset: source.positions.formatOffset(end),
      lagBytes,
      retainedLogBytes: retainedBytes,
    });
  });

async function withSource(
  { job, credentials }: JobContext,
  action: (source: Source) => Promise<void>,
): Promise<'finished'> {
  if (job.spec.source.s3) return 'finished';
  const source = await openSource(job, credentials);
  await action(source).finally(() => source.close());
  return 'finished';
}
