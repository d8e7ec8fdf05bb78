import { setImmediate as yieldToEventLoop } from 'timers/promises';
import { ChangeKind, ChangeSet } from '../../../cdc/change-set';
import type { Row, RowEncoder } from '../../../cdc/row-encoder';
import type {
  ChangeSink,
  LogReader,
  ParentSink,
  Position,
  Source,
  TableEvent,
} from '../../../cdc/source';
import type { CapturedTable } from '../../../cdc/table';
import { StallError } from '../../../common/errors';
import { recordBytesRead } from '../../host/memory';
import type { CascadeHandler } from '../cascades/cascade-handler';
import { ChangeWriter, LogCursor, MAX_BATCH_BYTES, MAX_BUFFERED_BYTES } from './change-writer';
import { SkippedChanges } from './skipped-changes';
import type { TableKey } from '../../../common/table-id';
import type { LoadScheduler } from '../../delivery/load-scheduler';
import type { JobContext } from '../../host/job-context';
import { ActiveTable, ActiveTables, getWriter } from '../active-tables';
import type { BatchBoundary } from '../batch-boundary';
import type { KeyScanTask } from '../tasks/key-scan-task';
import { FlushPlan, FlushPolicy, FULL_BATCH_BYTES, NO_FLUSH } from './flush-policy';
import { BufferCursors } from './buffer-cursors';

/** The duration of an idle step, which bounds the job's response time to a request or a stop. */
const IDLE_STEP_MS = 500;
/** The interval for polling whether Doris is free, and the idle timeout before a snapshot step. */
const SHORT_WAIT_MS = 10;
/** Opening a load takes many turns of the event loop, so reading must keep each turn short. */
const BYTES_PER_TURN = 128 << 10;
/** For each buffer's key index and partly filled page. */
const TABLE_OVERHEAD_BYTES = 100 << 10;
const PLANNED_TABLES_PER_MS = 50;
const RELEASE_BUFFERS_AFTER_MS = 10_000;

export interface BatchReadResult {
  /** The events that follow the submitted rows. The checkpoint is still before them. */
  events: TableEvent[];
  /** Whether the change log had more unread changes. */
  hasBacklog: boolean;
}

interface ChangeBatcherDependencies {
  context: JobContext;
  source: Pick<Source, 'changeLog' | 'positions'>;
  scheduler: LoadScheduler;
  activeTables: ActiveTables;
  writer: ChangeWriter;
  cascadeHandler: CascadeHandler;
  keyScanTask: Pick<KeyScanTask, 'requestScans'>;
}

/** Collects changes from the change log into batches, and decides when to flush each. */
export class ChangeBatcher implements ChangeSink {
  reader!: LogReader;
  readonly skipped = new SkippedChanges(this.dependencies.activeTables, (encoder, row) =>
    this.reread(encoder, row),
  );
  private readonly changes: ChangeSet;
  private readonly policy: FlushPolicy;
  private readonly bufferCursors = new BufferCursors();

  /** A failed flush has lost its changes, so the attempt must end even if a task catches the error. */
  private flushFailure: { error: unknown } | undefined;
  /** Whether `readBatch` ends at the next transaction boundary. */
  private isFlushDue = false;
  /** At this size of `changes`, it also ends inside a transaction. */
  private byteLimit = Infinity;
  /** At this size, the reader returns so that the event loop can run. */
  private turnByteLimit = Infinity;
  /** The reader's last observed position at a transaction boundary, and the change count since. */
  private lastCommitPosition: Position;
  private transactionOffset = 0;
  /** The number of changes replayed after a restart that an append-only table already has. */
  private remainingSkipCount: number;
  /** Whether changes were skipped in favor of a snapshot. Queries may not see them yet. */
  private hasSkippedChanges = false;

  private constructor(private readonly dependencies: ChangeBatcherDependencies) {
    const { context, scheduler, activeTables, writer } = dependencies;
    const { flushInterval } = context.job.spec.properties;
    this.policy = new FlushPolicy(flushInterval * 1000, context.maxConcurrentLoads);
    const { position, transactionOffset = 0 } = scheduler.submittedProgress;
    this.changes = writer.createChangeSet();
    this.lastCommitPosition = position as Position;
    const [table] = activeTables.values();
    this.remainingSkipCount = table?.writer.captured.writeMode === 'append' ? transactionOffset : 0;
  }

  static async open(dependencies: ChangeBatcherDependencies): Promise<ChangeBatcher> {
    const batcher = new ChangeBatcher(dependencies);
    const streamStartPositions = [...dependencies.activeTables.values()].flatMap(
      ({ streamStartPosition }) => (streamStartPosition ? [streamStartPosition] : []),
    );
    batcher.reader = await dependencies.source.changeLog.openReader(
      batcher.lastCommitPosition,
      batcher,
      streamStartPositions,
    );
    return batcher;
  }

  /** The location just after the last change that the reader emitted. */
  get cursor(): LogCursor {
    return {
      position: this.lastCommitPosition,
      transactionOffset: this.transactionOffset + this.remainingSkipCount || undefined,
    };
  }

  get parents(): ParentSink {
    return this.dependencies.cascadeHandler.collector;
  }

  get isFull(): boolean {
    return this.changes.byteCount >= this.turnByteLimit || this.isBatchComplete;
  }

  private get isBatchComplete(): boolean {
    if (
      this.changes.byteCount >= this.byteLimit ||
      this.dependencies.cascadeHandler.collector.isFull
    )
      return true;
    return this.isFlushDue && !this.reader.inTransaction;
  }

  getTable(key: TableKey): CapturedTable | undefined {
    const table = this.dependencies.activeTables.get(key);
    if (table?.streamStartPosition !== undefined) {
      if (
        !this.dependencies.source.positions.isAtOrAfter(
          this.reader.position,
          table.streamStartPosition,
        )
      ) {
        this.hasSkippedChanges = true;
        return undefined;
      }
      table.streamStartPosition = undefined;
    }
    return table?.writer.captured;
  }

  upsert(encoder: RowEncoder, row: Row): void {
    this.addChange(ChangeKind.Upsert, encoder, row);
  }

  delete(encoder: RowEncoder, row: Row): void {
    this.addChange(ChangeKind.Delete, encoder, row);
  }

  update(encoder: RowEncoder, before: Row, after: Row): void {
    if (!encoder.hasSameKey(before, after)) this.delete(encoder, before);
    this.upsert(encoder, after);
  }

  reread(encoder: RowEncoder, row: Row): void {
    if (encoder.table.writeMode === 'append') {
      throw new StallError(
        'IncompleteChange',
        `The change log omits some values of a change to table ${encoder.table.source.name}, and the ` +
          'source has only the latest version of the row. Remove large or generated columns, and ' +
          'MySQL types that the docs do not list, from spec.sql. Or log full rows ' +
          '(REPLICA IDENTITY FULL, binlog_row_image=FULL) and resync the job.',
        encoder.table.source,
      );
    }
    this.addChange(ChangeKind.Reread, encoder, row);
  }

  /**
   * Reads until one batch is submitted or a step has passed. `targetPosition` indicates that other
   * work is pending, so the call returns as soon as the reader reaches that position. Tables that
   * are not due, or that Doris cannot take yet, stay buffered.
   */
  async readBatch(boundary: BatchBoundary, targetPosition?: Position): Promise<BatchReadResult> {
    const { reader, changes } = this;
    const { context, source, scheduler, cascadeHandler } = this.dependencies;
    const { collector } = cascadeHandler;
    const { positions } = source;
    if (this.flushFailure) throw this.flushFailure.error;
    await cascadeHandler.refreshGraph(boundary, reader);
    const stepDeadline = Date.now() + IDLE_STEP_MS;
    this.isFlushDue = false;
    this.byteLimit = Infinity;
    let [isForced, isIdle, nextPlanTime] = [false, false, 0];
    for (let lastRowTime = Date.now(); ; ) {
      scheduler.throwIfFailed();
      const { position: before } = reader;
      const { readRowCount, byteCount } = changes;
      if (!this.isFlushDue) this.byteLimit = this.maxBufferedBytes + FULL_BATCH_BYTES;
      if (byteCount >= this.maxBufferedBytes) this.requestFlush();

      const timeoutMs = targetPosition ? SHORT_WAIT_MS : this.getReadTimeoutMs(stepDeadline);
      this.turnByteLimit = scheduler.hasBatchInFlight ? byteCount + BYTES_PER_TURN : Infinity;
      const events = this.isBatchComplete ? [] : await reader.read(timeoutMs);
      if (changes.byteCount >= this.turnByteLimit) await yieldToEventLoop();
      recordBytesRead(changes.byteCount - byteCount);
      if (events.length > 0) {
        await this.flushAll(boundary);
        return { events, hasBacklog: true };
      }
      this.updateCommitPosition();
      const now = Date.now();
      if (changes.readRowCount > readRowCount) lastRowTime = now;
      isIdle = now - lastRowTime >= SHORT_WAIT_MS;
      const { position } = reader;
      const isAtTarget = !!targetPosition && positions.isAtOrAfter(position, targetPosition);
      if (collector.isFull || context.signal.aborted) this.requestFlush();

      if (changes.buffers.size === 0) {
        const isAdvancing = !positions.isAtOrAfter(before, position);
        const shouldContinue = targetPosition ? isAdvancing && !isAtTarget : now < stepDeadline;
        if (shouldContinue && !this.isFlushDue) continue;
        break;
      }
      const { highWatermark } = scheduler.submittedProgress;
      // Rows before the high watermark are read by key, which costs least in one batch.
      const isAtWatermark = !highWatermark || positions.isAtOrAfter(position, highWatermark);
      isForced ||= isAtWatermark && !!targetPosition && (isIdle || isAtTarget);
      if (isForced || (!targetPosition && now >= stepDeadline && !this.needsWholeBatch)) {
        this.requestFlush();
      } else if (!this.isFlushDue && now >= nextPlanTime) {
        // A plan takes time in proportion to the number of tables.
        nextPlanTime = now + changes.buffers.size / PLANNED_TABLES_PER_MS;
        const plan = this.planFlush(false, isIdle);
        if (plan.tables.length > 0 && (isAtWatermark || plan.isFull)) this.requestFlush();
      }
      if (this.isBatchComplete) break;
    }
    const hasBacklog = collector.isFull || changes.byteCount >= FULL_BATCH_BYTES;
    await this.flushDueTables(boundary, isForced, isIdle);
    return { events: [], hasBacklog };
  }

  /** Submits all buffered changes. */
  async flushAll(boundary: BatchBoundary): Promise<void> {
    const { buffers, byteCount } = this.changes;
    const isFull = byteCount >= FULL_BATCH_BYTES;
    await this.flush(boundary, { tables: [...buffers.keys()], startsRound: true, isFull });
  }

  async flushTable(boundary: BatchBoundary, { writer, liveWriter }: ActiveTable): Promise<void> {
    const tables = [writer, liveWriter].flatMap((x) =>
      x && this.changes.buffers.has(x.captured) ? x.captured : [],
    );
    if (tables.length > 0) await this.flush(boundary, { ...NO_FLUSH, tables });
  }

  get hasBufferedChanges(): boolean {
    return this.changes.buffers.size > 0 || this.flushFailure !== undefined;
  }

  /** Moves `cursor` past the events that ended a batch. Call it after they are applied. */
  updateCommitPosition(): void {
    if (this.reader.inTransaction) return;
    this.lastCommitPosition = this.reader.position;
    this.transactionOffset = 0;
  }

  private addChange(change: ChangeKind, encoder: RowEncoder, row: Row): void {
    this.transactionOffset++;
    if (this.remainingSkipCount > 0) this.remainingSkipCount--;
    else this.changes.add(change, encoder, row);
  }

  /** The size of `changes` at which reading pauses. */
  private get maxBufferedBytes(): number {
    const { scheduler } = this.dependencies;
    if (scheduler.isSerial) return MAX_BATCH_BYTES;
    const overheadBytes = Math.min(
      this.changes.buffers.size * TABLE_OVERHEAD_BYTES,
      MAX_BUFFERED_BYTES / 5,
    );
    return MAX_BUFFERED_BYTES - scheduler.bytesInFlight - overheadBytes;
  }

  /** Whether no table may stay buffered while another is flushed or a task runs. */
  private get needsWholeBatch(): boolean {
    const { scheduler, cascadeHandler } = this.dependencies;
    const { collector } = cascadeHandler;
    return scheduler.isSerial || collector.hasChanges || collector.isFull;
  }

  private requestFlush(): void {
    this.isFlushDue = true;
    this.byteLimit = Math.min(this.byteLimit, this.changes.byteCount + FULL_BATCH_BYTES);
  }

  private getReadTimeoutMs(stepDeadline: number): number {
    const { policy } = this;
    if (!this.hasBufferedChanges) return IDLE_STEP_MS;
    if (policy.isBacklogTail || policy.hasDueTables) return SHORT_WAIT_MS;
    const wakeTime = this.needsWholeBatch
      ? policy.nextRoundTime
      : Math.min(policy.nextRoundTime, stepDeadline);
    return Math.min(Math.max(wakeTime - Date.now(), SHORT_WAIT_MS), IDLE_STEP_MS);
  }

  private planFlush(isForced: boolean, isIdle: boolean): FlushPlan {
    const { scheduler, activeTables } = this.dependencies;
    const isBlocked = this.needsWholeBatch
      ? scheduler.hasBatchInFlight
      : scheduler.hasWaitingLoads('changes');
    if (isBlocked) return NO_FLUSH;
    return this.policy.planFlush({
      buffers: this.changes.buffers,
      isLoading: (table) => scheduler.isLoadingChanges(getWriter(activeTables, table)),
      isForced,
      isIdle,
      averageLoadMs: scheduler.averageLoadMs,
      now: Date.now(),
    });
  }

  private async flushDueTables(boundary: BatchBoundary, isForced: boolean, isIdle: boolean) {
    const { scheduler } = this.dependencies;
    if (this.needsWholeBatch) return this.flushAll(boundary);
    const isMemoryFull = () => this.changes.byteCount >= this.maxBufferedBytes;
    const plan = this.planFlush(isForced || isMemoryFull(), isIdle);
    await this.flush(boundary, plan);
    if (plan.tables.length > 0 || !isMemoryFull()) return;
    await scheduler.waitUntil(
      () => !isMemoryFull() || this.planFlush(true, false).tables.length > 0,
      IDLE_STEP_MS,
    );
  }

  private async flush(boundary: BatchBoundary, plan: FlushPlan): Promise<void> {
    if (this.flushFailure) throw this.flushFailure.error;
    try {
      await this.submitTables(boundary, plan);
    } catch (error) {
      this.flushFailure = { error };
      throw error;
    }
  }

  private async submitTables(boundary: BatchBoundary, plan: FlushPlan): Promise<void> {
    const { context, source, scheduler, writer, cascadeHandler, keyScanTask } = this.dependencies;
    const { changes, cursor, policy } = this;
    const parentChanges = cascadeHandler.takeParentChanges();
    if (this.hasSkippedChanges) await this.reader.waitUntilVisible();
    this.hasSkippedChanges = false;
    if (plan.tables.length === 0 && !parentChanges) {
      if (this.hasBufferedChanges || scheduler.hasBatchInFlight) return;
      const position = scheduler.submittedProgress.position as Position;
      if (!source.positions.isAtOrAfter(position, cursor.position))
        scheduler.advanceProgress(cursor);
      if (Date.now() > policy.nextRoundTime + RELEASE_BUFFERS_AFTER_MS) writer.releaseBuffers();
      return;
    }
    policy.recordFlush(plan, changes.buffers, Date.now(), context.reporter.pauseMs);
    // A checkpoint never passes a commit that queries cannot see, so later reads include it.
    await this.reader.waitUntilVisible();
    if (plan.tables.length > 0) {
      const batchChanges = changes.take(plan.tables);
      const { position, transactionOffset } = scheduler.submittedProgress;
      const end = this.bufferCursors.recordFlush(plan.tables, changes.buffers.keys(), {
        submittedCursor: { position: position as Position, transactionOffset },
        readerCursor: cursor,
      });
      await writer.writeChanges(batchChanges, end, parentChanges !== undefined);
    }
    if (parentChanges) {
      const requests = await cascadeHandler.resolveCascades(boundary, parentChanges);
      await keyScanTask.requestScans(boundary, requests);
      scheduler.advanceProgress(cursor);
      context.reporter.sendWithin(Math.max(policy.nextRoundTime - Date.now(), 0));
    }
  }
}
