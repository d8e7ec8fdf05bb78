import { PositionLostError } from '../../cdc/position-lost';
import type { Position, Source, TableEvent } from '../../cdc/source';
import { describeError } from '../../common/errors';
import { log } from '../../common/log';
import { classifyError } from '../host/classify-error';
import type { JobContext } from '../host/job-context';
import type { Sink } from '../sinks/sink';
import type { ReplicationProgress } from '../tables/stored-formats';
import type { TableRegistryView } from '../tables/table-registry';
import { isReplicated } from '../tables/table-state';
import type { BatchBoundary, ReplicationTask, TableReadTask } from './batch-boundary';
import type { DriftDetector } from './drift/drift-detector';
import type { SchemaChangeHandler } from './schema/schema-change-handler';
import type { ChangeBatcher } from './stream/change-batcher';
import type { LagMeter } from './stream/lag-meter';
import { savePositionLost, throwIfPositionLost } from './stream/lost-position';
import type { SchemaPoller } from './tasks/schema-poller';
import { SourceMaintenance, unblockWrites } from './tasks/source-maintenance';
import type { Verifier } from './verify/verifier';

export interface ReplicatorDependencies {
  context: JobContext;
  source: Pick<Source, 'changeLog' | 'positions'>;
  sink: Pick<Sink, 'runMaintenance' | 'dropStagingTables' | 'dropOrphanedShadowTables'>;
  registry: TableRegistryView;
  boundary: BatchBoundary;
  /** Initializes or resumes the job's tables. */
  startTables(boundary: BatchBoundary): Promise<void>;
  openBatcher(): Promise<ChangeBatcher>;
  /** `undefined` if drift detection does not apply. */
  createDriftDetector(signal: AbortSignal, isJobBusy: () => boolean): DriftDetector | undefined;
  /** Each of these runs in every step. */
  tasks: ReplicationTask[];
  /** The first of these that has work runs after them. */
  readTasks: TableReadTask[];
  schemaChangeHandler: SchemaChangeHandler;
  schemaPoller: SchemaPoller;
  verifier: Verifier;
  lagMeter: LagMeter;
  maintenance: SourceMaintenance;
}

/** The main loop of a database job: it reads one batch of changes, and then runs the tasks. */
export class Replicator {
  private readonly endController = new AbortController();
  private batcher: ChangeBatcher | undefined;
  private driftDetector: DriftDetector | undefined;

  constructor(private readonly dependencies: ReplicatorDependencies) {}

  async run(): Promise<'finished' | 'stopped'> {
    const { context, boundary, verifier } = this.dependencies;
    try {
      await this.start();
      context.reporter.setState('running');
      const { position } = boundary;
      while (!context.signal.aborted) {
        if ((await this.runStep()) === 'finished') return 'finished';
        await context.retryPolicy.checkRecovery(() => this.isProgressing(position));
      }
      await boundary.waitForLoads();
      await context.reporter.send();
      await this.dropStagingTables();
      return 'stopped';
    } catch (error) {
      await this.recordFailure(error);
      throw error;
    } finally {
      this.endController.abort();
      verifier.stop();
      await this.batcher?.reader.close();
    }
  }

  /** Lets the source discard its change log up to `progress`, which the host has stored. */
  confirmProgress({ position }: ReplicationProgress): void {
    if (position && !this.endController.signal.aborted)
      this.batcher?.reader.confirmPosition(position);
  }

  private async start(): Promise<void> {
    const { context, boundary, lagMeter, maintenance } = this.dependencies;
    const { signal } = this.endController;
    await this.dependencies.startTables(boundary);
    if (boundary.position === undefined) return;
    throwIfPositionLost(boundary.position);
    this.batcher = boundary.bufferedChanges = await this.dependencies.openBatcher();
    void lagMeter.run(signal);
    void maintenance.run(signal);
    const { maxInterval } = context.job.spec.properties;
    const isJobBusy = () => lagMeter.hasBacklogOlderThan(maxInterval) || !!this.getNextReadTask();
    this.driftDetector = this.dependencies.createDriftDetector(signal, isJobBusy);
    if (this.driftDetector) void this.driftDetector.run();
    else context.reporter.drift = undefined;
  }

  private async runStep(): Promise<'finished' | undefined> {
    const { context, sink, registry, boundary, tasks } = this.dependencies;
    if (this.batcher) await this.streamChanges(this.batcher);
    if (context.signal.aborted) return undefined;
    for (const task of tasks) await task.runStep(boundary);
    this.driftDetector?.throwIfFailed();
    await sink.runMaintenance(registry.listReplicated());

    const readTask = this.getNextReadTask();
    if (readTask) await readTask.runStep(boundary);
    else if (!this.batcher) return this.tryFinish();
    return undefined;
  }

  private getNextReadTask(): TableReadTask | undefined {
    const { readTasks, boundary } = this.dependencies;
    return readTasks.find((task) => task.hasWork(boundary.progress));
  }

  /**
   * While a table is to be read, reads the change log up to its current end, which bounds how much
   * of it the source retains during a snapshot.
   */
  private async streamChanges(batcher: ChangeBatcher): Promise<void> {
    const { context, source, boundary, lagMeter } = this.dependencies;
    const { reader } = batcher;
    const targetPosition = this.getNextReadTask() && (await source.changeLog.getCurrentPosition());
    do {
      const { events, hasBacklog } = await batcher.readBatch(boundary, targetPosition);
      lagMeter.recordBatch(reader.commitTime, hasBacklog);
      if (events.length > 0) await this.applyEvents(batcher, events);
      if (!hasBacklog) return;
    } while (
      targetPosition &&
      !source.positions.isAtOrAfter(reader.position, targetPosition) &&
      !context.signal.aborted
    );
  }

  private async applyEvents(batcher: ChangeBatcher, events: TableEvent[]): Promise<void> {
    const { context, boundary, schemaChangeHandler, schemaPoller, verifier } = this.dependencies;
    const { reader } = batcher;
    await reader.waitUntilVisible();
    verifier.recordEvents(events);
    const replayedFrom = reader.inTransaction ? reader.position : boundary.position;
    for (const event of events) await schemaChangeHandler.applyEvent(boundary, event, replayedFrom);
    await boundary.waitForLoads();
    batcher.updateCommitPosition();
    boundary.scheduler.advanceProgress(batcher.cursor);
    if (events.every((event) => event.kind === 'truncated')) return;
    await context.reporter.send();
    schemaPoller.requestPoll();
  }

  private async tryFinish(): Promise<'finished' | undefined> {
    const { sink, boundary, verifier } = this.dependencies;
    await boundary.waitForLoads();
    if (await verifier.waitIfPending()) return undefined;
    await sink.dropOrphanedShadowTables([]);
    return 'finished';
  }

  /** Whether all batches have committed, and the job has passed `startPosition` or caught up. */
  private async isProgressing(startPosition: Position | undefined): Promise<boolean> {
    const { source, boundary } = this.dependencies;
    await boundary.waitForLoads();
    const { position, transactionOffset } = boundary.progress;
    if (position === undefined || startPosition === undefined) return true;
    if (transactionOffset) return false;
    return (
      !source.positions.isAtOrAfter(startPosition, position) ||
      source.positions.isAtOrAfter(position, await source.changeLog.getCurrentPosition())
    );
  }

  /** Stores what the next attempt must know about `error`, and releases what a stall would keep. */
  private async recordFailure(error: unknown): Promise<void> {
    const { source, registry, boundary } = this.dependencies;
    // The next attempt reads the buffered changes again.
    boundary.bufferedChanges = undefined;
    const classification = classifyError(error);
    const record = 'table' in classification && registry.getRecord(classification.table);
    if (record && isReplicated(record)) {
      const reason = 'its schema changed while it was being read';
      await boundary.commitTableEvents([[record.source, { kind: 'invalidated', reason }]]);
    }
    if (error instanceof PositionLostError) await savePositionLost(boundary, error);
    if (classification.action === 'stallJob')
      await Promise.all([this.dropStagingTables(), unblockWrites(source.changeLog)]);
  }

  /** A failure is only logged: the next start drops or reuses the remaining tables. */
  private async dropStagingTables(): Promise<void> {
    const { sink, boundary } = this.dependencies;
    if (!sink.dropStagingTables) return;
    await boundary.waitForLoads().catch(() => undefined);
    await sink.dropStagingTables().catch((error: unknown) => log.warn(describeError(error)));
  }
}
