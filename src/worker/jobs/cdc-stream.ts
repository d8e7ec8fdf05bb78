import type { PositionCodec } from '../../cdc/source';
import type { DorisTable } from '../../doris/tables';
import type { JobRunner, JobContext } from '../host/job-context';
import { getDatabaseSpec, isPosition } from '../tables/database-spec';
import { runReplication } from '../replication/run-replication';
import { ReplicationProgress, progressSchema } from '../tables/stored-formats';
import { Inserter, DuplicateInsertGuard } from '../statements/inserter';
import { JobStatement } from '../statements/job-statement';
import { formatRestartOptions, formatResyncOption } from '../sinks/sql/load-route';
import { dropStagedBatches, tryDropStagedBatches } from '../sinks/sql/staging-cleanup';
import { SqlSink } from '../sinks/sql/sql-sink';

/** Runs `spec.sql` over the snapshot and the changes of one source table. */
export const runCdcStream: JobRunner = async (context) => {
  try {
    return await replicateTable(context);
  } finally {
    // Otherwise the staged rows would remain during the back-off, or until a stall is resolved.
    await tryDropStagedBatches(context);
  }
};

const replicateTable: JobRunner = (context) => {
  const statement = new JobStatement(context.job.spec);
  return runReplication(context, statement.target, async (doris) => {
    const table = await statement.describeTarget(doris);
    const isAppendOnly = table.model !== 'unique';
    const inserter = await Inserter.open(context, doris, statement, progressSchema);
    const { journal } = inserter;
    // Runs before the source is opened, because that may keep failing for a long time.
    await dropStagedBatches(context, doris);
    return {
      journal,
      validateStart: async (positions) =>
        isAppendOnly
          ? inserter.enableDuplicateGuard(
              createDuplicateInsertGuard(context, positions, table, journal.progress),
            )
          : undefined,
      tableProperties: table.replication,
      createSink: (tables, scheduler) =>
        new SqlSink(context, doris, tables, statement, inserter, scheduler, isAppendOnly),
    };
  });
};

function createDuplicateInsertGuard(
  { job: { spec }, reporter }: JobContext,
  positions: PositionCodec,
  table: DorisTable,
  progress: ReplicationProgress | undefined,
): DuplicateInsertGuard<ReplicationProgress> {
  const { offset } = getDatabaseSpec(spec);
  const startOffset = isPosition(offset) ? offset : undefined;
  const requestedOffset = spec.properties.offset;
  const { resync } = reporter.requests;
  const getUnhandledRequest = (lastHandledRequest: string | undefined, request?: string) =>
    request === lastHandledRequest ? undefined : request;
  const pendingOffset = progress
    ? getUnhandledRequest(progress.lastHandledOffset, requestedOffset)
    : startOffset;
  return {
    getRequests: () => [startOffset, requestedOffset, reporter.requests.resync],
    offset: pendingOffset,
    resync: getUnhandledRequest(progress?.lastHandledResync, resync),
    instructions: progress
      ? `${formatResyncOption(table)}, or set properties.offset to that job's last offset`
      : formatRestartOptions(table),
    canPrecede: (lastInsertOffset) =>
      positions.canOffsetPrecede(pendingOffset as string, lastInsertOffset),
    // An offset cannot address a position inside a snapshot or a transaction.
    getResumeOffset: (end, offset = '') =>
      isPosition(offset) && !end?.transactionOffset ? offset : undefined,
  };
}
