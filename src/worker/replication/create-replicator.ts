import type { Source } from '../../cdc/source';
import type { Doris } from '../../doris/doris';
import type { LoadScheduler } from '../delivery/load-scheduler';
import type { JobContext } from '../host/job-context';
import type { Sink } from '../sinks/sink';
import type { TableTimeZones } from '../sinks/time-zones';
import { getStartOffset } from '../tables/database-spec';
import type { ReplicationProgress } from '../tables/stored-formats';
import type { TableRules } from '../tables/table-mapping';
import type { TableRegistry } from '../tables/table-registry';
import { BatchBoundary } from './batch-boundary';
import { CascadeHandler } from './cascades/cascade-handler';
import { DriftDetector } from './drift/drift-detector';
import { Replicator } from './replicator';
import { SchemaChangeHandler } from './schema/schema-change-handler';
import { ShadowSwapper } from './schema/shadow-swapper';
import { SnapshotQueue } from './schema/snapshot-queue';
import { TableActivator } from './schema/table-activator';
import { TableManager } from './schema/table-manager';
import { TableResumer } from './schema/table-resumer';
import { StatusBuilder } from './status-builder';
import { ChangeBatcher } from './stream/change-batcher';
import { ChangeWriter } from './stream/change-writer';
import { LagMeter } from './stream/lag-meter';
import { KeyScanTask } from './tasks/key-scan-task';
import { ResyncTask } from './tasks/resync-task';
import { SchemaPoller } from './tasks/schema-poller';
import { SnapshotTask } from './tasks/snapshot-task';
import type { SourceMaintenance } from './tasks/source-maintenance';
import { Verifier } from './verify/verifier';

/** What an attempt has opened. */
interface ReplicatorResources {
  context: JobContext;
  rules: TableRules;
  source: Source;
  doris: Doris;
  sink: Sink;
  timeZones: TableTimeZones;
  registry: TableRegistry;
  scheduler: LoadScheduler;
  maintenance: SourceMaintenance;
}

/** Builds the parts of one attempt, each with only the dependencies that it uses. */
export function createReplicator(resources: ReplicatorResources): Replicator {
  const { context, rules, source, doris, sink, timeZones, registry, scheduler } = resources;
  const { job, reporter } = context;
  const { spec } = rules;
  const { positions } = source;
  const { maxInterval, driftDetection } = job.spec.properties;
  const isMirror = job.spec.sql === undefined;
  const requiresMonotonicRows = !(spec.skipSnapshotBackfill ?? isMirror) && !sink.isAppendOnly;

  const activator = new TableActivator(registry, sink);
  const { activeTables } = activator;
  const snapshotQueue = new SnapshotQueue(registry, source.catalog);
  const schemaDependencies = { rules, sink, registry, activator, snapshotQueue };
  const tableManager = new TableManager({ ...schemaDependencies, context, source, timeZones });
  const schemaChangeHandler = new SchemaChangeHandler({
    ...schemaDependencies,
    positions,
    tableManager,
  });
  const resumer = new TableResumer({
    ...schemaDependencies,
    context,
    source,
    timeZones,
    tableManager,
    schemaChangeHandler,
    requiresMonotonicRows,
  });
  const schemaPoller = new SchemaPoller({
    intervalMs: maxInterval * 1000,
    source,
    activeTables,
    tableManager,
    schemaChangeHandler,
    shadowSwapper: new ShadowSwapper(sink, registry, activator),
  });
  const snapshotTask = new SnapshotTask({ context, spec, source, registry, activeTables });
  const keyScanTask = new KeyScanTask(doris, activeTables, snapshotQueue);
  const verifier = new Verifier({
    context,
    spec,
    source,
    doris,
    registry,
    activeTables,
    loads: scheduler,
  });
  const cascadeHandler = new CascadeHandler({
    source,
    doris,
    reporter,
    activeTables,
    isAppendOnly: sink.isAppendOnly ?? false,
  });
  const writer = new ChangeWriter({
    source,
    sink,
    scheduler,
    activeTables,
    requiresMonotonicRows,
    listeners: [verifier, cascadeHandler],
  });
  const lagMeter = new LagMeter(source, scheduler, maxInterval);

  const replicator = new Replicator({
    context,
    source,
    sink,
    registry,
    boundary: new BatchBoundary(scheduler, registry, writer),
    startTables: (boundary) =>
      registry.isInitialized
        ? resumer.resumeTables(boundary)
        : tableManager.initializeTables(boundary),
    openBatcher: () =>
      ChangeBatcher.open({
        context,
        source,
        scheduler,
        activeTables,
        writer,
        cascadeHandler,
        keyScanTask,
      }),
    createDriftDetector: (signal, isJobBusy) =>
      isMirror && driftDetection !== 'disabled'
        ? new DriftDetector(verifier.createRunningJob(signal), { sink, snapshotQueue, isJobBusy })
        : undefined,
    tasks: [new ResyncTask(spec, reporter, tableManager), schemaPoller, verifier],
    readTasks: [keyScanTask, snapshotTask],
    schemaChangeHandler,
    schemaPoller,
    verifier,
    lagMeter,
    maintenance: resources.maintenance,
  });

  const { copiedRows } = snapshotTask;
  const status = new StatusBuilder({ rules, positions, registry, loads: scheduler, copiedRows });
  const sourceObjects =
    getStartOffset(spec) === 'snapshot' ? undefined : source.listCreatedObjects();
  reporter.setObserver({
    getObservation: () => ({
      sourceObjects,
      ...status.buildObservation(),
      ...lagMeter.getObservation(),
    }),
    getTableProgress: () => status.buildTableStatuses(),
    onCheckpointStored: ({ progress }) =>
      replicator.confirmProgress(progress as ReplicationProgress),
  });
  return replicator;
}
