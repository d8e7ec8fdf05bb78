import type { Position, RowKey } from '../../cdc/source';
import type { SourceTableId } from '../../common/table-id';
import type { LoadScheduler } from '../delivery/load-scheduler';
import type { ReplicationProgress } from '../tables/stored-formats';
import type { TableRegistry } from '../tables/table-registry';
import type { TableLifecycleEvent } from '../tables/table-state';
import type { ActiveTable } from './active-tables';
import type { ChangeWriter, LogCursor } from './stream/change-writer';

export type TableChange = readonly [table: SourceTableId, event: TableLifecycleEvent];

/** The changes that were read from the change log and are not submitted yet. */
export interface BufferedChanges {
  readonly hasBufferedChanges: boolean;
  /** The location after the last change that was read. */
  readonly cursor: LogCursor;
  flushAll(boundary: BatchBoundary): Promise<void>;
  flushTable(boundary: BatchBoundary, table: ActiveTable): Promise<void>;
}

/**
 * The right to change tables, read rows by query and save the checkpoint. The loop passes it only
 * between two batches, so that a query sees all submitted changes. Buffered changes count as unread
 * until a method that waits for loads has flushed them. Never use it after the call that received
 * it has returned.
 */
export class BatchBoundary {
  /** Set by the loop while it reads the change log. */
  bufferedChanges: BufferedChanges | undefined;

  constructor(
    /** For a task that builds its own batches. */
    readonly scheduler: LoadScheduler,
    private readonly registry: TableRegistry,
    private readonly changeWriter: ChangeWriter,
  ) {}

  /** The job's progress once all submitted batches have committed. */
  get progress(): ReplicationProgress {
    return this.scheduler.submittedProgress;
  }

  /** The position up to which changes were read, or `undefined` in a snapshot-only job. */
  get position(): Position | undefined {
    return this.cursor.position;
  }

  /** In a job with cascades: no row in Doris is newer than both this and `position`. */
  get lastReadPosition(): Position | undefined {
    return this.progress.lastReadPosition;
  }

  /** Whether `waitForLoads` would leave a part of a transaction in Doris. */
  get isInsideTransaction(): boolean {
    return !!this.cursor.transactionOffset;
  }

  private get cursor(): Partial<LogCursor> {
    const { bufferedChanges } = this;
    return bufferedChanges?.hasBufferedChanges ? bufferedChanges.cursor : this.progress;
  }

  /** Resolves once all changes that were read have committed. */
  async waitForLoads(): Promise<void> {
    if (this.bufferedChanges?.hasBufferedChanges) await this.bufferedChanges.flushAll(this);
    await this.scheduler.drain();
  }

  /** Resolves once queries of Doris see all submitted rows. */
  async waitUntilPublished(): Promise<void> {
    await this.waitForLoads();
    await this.scheduler.waitUntilPublished();
  }

  /** Waits for all loads, applies `changes`, and stores the catalog together with the progress. */
  async commitTableEvents(
    changes: TableChange[],
    progress?: Partial<ReplicationProgress>,
  ): Promise<void> {
    await this.waitForLoads();
    for (const [table, event] of changes) this.registry.applyEvent(table, event);
    await this.scheduler.saveCheckpoint(progress);
  }

  /** `commitTableEvents` for events that the registry already has. */
  saveCheckpoint(progress?: Partial<ReplicationProgress>): Promise<void> {
    return this.commitTableEvents([], progress);
  }

  /** Submits the current source rows of `keys`, and deletes for the missing keys, which it returns. */
  async rereadKeys(
    table: ActiveTable,
    keys: RowKey[],
    { isRepair = false } = {},
  ): Promise<RowKey[]> {
    // A key scan keeps the table's queue occupied, so its changes would never be flushed otherwise.
    await this.bufferedChanges?.flushTable(this, table);
    return this.changeWriter.rereadKeys(table, keys, isRepair);
  }

  /** Returns the progress fields for a batch whose rows were read by query. */
  readWatermarks(): Promise<Partial<ReplicationProgress>> {
    return this.changeWriter.readWatermarks();
  }
}

/** Work that the loop runs between two batches of changes. */
export interface ReplicationTask {
  runStep(boundary: BatchBoundary): Promise<void>;
}

/** A task that reads whole tables. The loop runs one of them in each step. */
export interface TableReadTask extends ReplicationTask {
  hasWork(progress: ReplicationProgress): boolean;
}
