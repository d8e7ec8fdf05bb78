import type { PositionCodec } from '../../cdc/source';
import { Doris } from '../../doris/doris';
import { normalizeTableName } from '../../doris/names';
import type { JobRunner, JobContext } from '../host/job-context';
import type { Journal } from '../delivery/journal';
import { TableRegistry } from '../tables/table-registry';
import { TableTimeZones } from '../sinks/time-zones';
import { openSource } from './open-source';
import { LoadScheduler } from '../delivery/load-scheduler';
import { createReplicator } from './create-replicator';
import { SourceMaintenance } from './tasks/source-maintenance';
import type { ReplicationProgress } from '../tables/stored-formats';
import type { Sink } from '../sinks/sink';
import { TargetDatabase } from '../sinks/target-database';
import { getDatabaseSpec, getDefaultSchema } from '../tables/database-spec';
import type { TableRules } from '../tables/table-mapping';

/** What differs between a mirror and a `cdc_stream()` statement. */
interface ReplicationMode {
  journal: Journal<ReplicationProgress>;
  /** May stall. Returns a resync request that an earlier job handled, which this job must skip. */
  validateStart?(positions: PositionCodec): Promise<string | undefined>;
  /** Default properties of the tables that the job creates, used if the spec sets none. */
  tableProperties?: Record<string, string>;
  createSink(targetDatabase: TargetDatabase, scheduler: LoadScheduler): Sink;
}

/** Runs one attempt of a job that reads a database. Only a SQL job has a `statementTable`. */
export async function runReplication(
  context: JobContext,
  { database, table: statementTable }: { database: string; table?: string },
  openMode: (doris: Doris) => Promise<ReplicationMode>,
): ReturnType<JobRunner> {
  const { job, credentials, reporter } = context;
  const spec = getDatabaseSpec(job.spec);
  const registry = new TableRegistry(reporter.catalog, {
    schema: getDefaultSchema(spec),
    database,
  });
  const doris = await Doris.connect(job.spec.target, job.spec.properties.computeGroup, credentials);
  let source, scheduler;
  try {
    const rules: TableRules = {
      spec,
      targetDatabase: database,
      statementTable,
      normalizeTableName: (table) => normalizeTableName(doris.capabilities, table),
    };
    normalizeStoredTargets(registry, rules);
    const mode = await openMode(doris);
    const { journal } = mode;
    const execute = async (statement: string) => {
      await journal.waitUntilPublished();
      await journal.runFenced((session) => session.execute(statement));
    };
    const targetDatabase = new TargetDatabase(
      context,
      doris,
      database,
      execute,
      mode.tableProperties,
    );
    const timeZones = new TableTimeZones(context, doris, targetDatabase);
    source = await openSource(job, credentials);
    const maintenance = new SourceMaintenance(context, source, () =>
      targetDatabase.ownership.listOwnerUids(),
    );
    await maintenance.recordPredecessors();
    const handledResync = await mode.validateStart?.(source.positions);
    // A statement runs over whole batches, and only ordered batches keep rows monotonic.
    const isSerial = statementTable !== undefined || spec.skipSnapshotBackfill === false;
    scheduler = new LoadScheduler(context, doris, journal, () => registry.toJson(), isSerial);
    if (handledResync !== undefined)
      scheduler.submittedProgress = {
        ...scheduler.submittedProgress,
        lastHandledResync: handledResync,
      };
    registry.applySnapshotCursor(scheduler.submittedProgress.snapshot);
    const sink = mode.createSink(targetDatabase, scheduler);
    const resources = { context, rules, source, doris, sink, timeZones, registry, scheduler };
    return await createReplicator({ ...resources, maintenance }).run();
  } finally {
    await Promise.all([scheduler?.close(), doris.close(), source?.close()]);
  }
}

/** Stored target names may differ in ways that the cluster ignores, such as letter case. */
function normalizeStoredTargets(registry: TableRegistry, rules: TableRules): void {
  for (const record of registry.listRecords()) {
    const target = { ...record.target, table: rules.normalizeTableName(record.target.table) };
    registry.applyEvent(record.source, { kind: 'updated', changes: { target } });
  }
}
