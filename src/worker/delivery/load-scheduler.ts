import type { ErrorRowCounter } from '../../cdc/error-row-counter';
import { runForTable, StallError } from '../../common/errors';
import { log } from '../../common/log';
import { toTargetKey } from '../../common/table-id';
import type { Doris, StreamLoad } from '../../doris/doris';
import type { JobContext } from '../host/job-context';
import type { ReplicationProgress } from '../tables/stored-formats';
import { ErrorWindow } from './error-window';
import type { Batch } from './batch';
import type { Journal } from './journal';
import { BufferedLoad, LoadPlan, LoadRunner, StreamedLoad } from './load-runner';
import { LoadKind, LoadSlots } from './load-slots';
import type { TableWriter } from './table-writer';

type ReplicationBatch = Batch<ReplicationProgress>;

export interface BatchSubmission {
  batch: ReplicationBatch;
  /** The job's progress once this batch and all earlier ones have committed. */
  end: ReplicationProgress;
  /** The loads of one batch have disjoint keys, so they commit in any order. */
  loads: (BufferedLoad | StreamedLoad)[];
  /** The rows that were read since the last batch, and the error rows among them. */
  readRows?: { rowCount: number; errors: ErrorRowCounter };
  /** The memory that `loads` retain. */
  byteCount?: number;
  /** Runs after the loads have committed, and before the batch is complete. */
  finish?(): Promise<void> | void;
}

/** The scheduler for code that runs beside the loop, and so must not submit or save anything. */
export type LoadProgress = Readonly<
  Pick<LoadScheduler, 'submittedProgress' | 'committedProgress' | 'drain' | 'waitUntilPublished'>
>;

/** The unfinished loads into one Doris table. Their promises never reject. */
type TableQueue = Map<Promise<void>, LoadKind>;

/**
 * Runs the loads of submitted batches. Each Doris table has a queue, and queues run concurrently
 * within `maxConcurrentLoads`. A load of changes starts after all earlier loads into its table.
 * A snapshot load waits for none: a change that makes its rows outdated is submitted after it.
 */
export class LoadScheduler {
  /** The job's progress once all batches in flight have committed. */
  submittedProgress: ReplicationProgress;
  /** The memory that the batches in flight retain. */
  bytesInFlight = 0;
  /** The moving average of the duration of a load of changes. */
  averageLoadMs = 0;
  private readonly batchesInFlight = new Set<Promise<void>>();
  private readonly queues = new Map<string, TableQueue>();
  private readonly loadListeners = new Set<() => void>();
  private failure: { error: unknown } | undefined;
  private readonly errorWindow: ErrorWindow;
  private readonly closeController = new AbortController();
  private readonly slots: LoadSlots;
  private readonly runner: LoadRunner;

  /** With `isSerial`, a batch is submitted only after the previous one has committed. */
  constructor(
    private readonly context: JobContext,
    doris: Doris,
    readonly journal: Journal<ReplicationProgress>,
    private readonly serializeCatalog: () => string,
    readonly isSerial: boolean,
  ) {
    this.submittedProgress = journal.progress ?? { snapshot: { sequence: 0, rowCount: 0 } };
    this.errorWindow = new ErrorWindow(context.job.spec);
    this.slots = new LoadSlots(context.maxConcurrentLoads);
    this.runner = new LoadRunner(context, doris, journal, this.closeController.signal);
  }

  /** Everything up to this progress is in Doris. */
  get committedProgress(): ReplicationProgress {
    return this.journal.progress ?? this.submittedProgress;
  }

  get hasBatchInFlight(): boolean {
    return this.batchesInFlight.size > 0 || this.failure !== undefined;
  }

  /** Whether loads of `kind` are waiting for a free slot. */
  hasWaitingLoads(kind: LoadKind): boolean {
    return this.slots.hasWaiters(kind);
  }

  /** Whether earlier changes are still being loaded through `writer`. */
  isLoadingChanges({ destinations }: TableWriter): boolean {
    return destinations.some((destination) => {
      const queue = this.queues.get(toTargetKey(destination));
      return queue !== undefined && [...queue.values()].includes('changes');
    });
  }

  /** Starts the loads of `submission` without waiting for them. */
  async submitBatch(submission: BatchSubmission): Promise<void> {
    const { batch, end, byteCount = 0 } = submission;
    if (this.isSerial) await this.drain();
    this.throwIfFailed();
    this.submittedProgress = batch.end = end;
    if (!this.isSerial) this.journal.queueBatch(batch);
    this.bytesInFlight += byteCount;
    const result = this.runBatch(submission).finally(() => {
      this.bytesInFlight -= byteCount;
      this.batchesInFlight.delete(result);
      this.notifyListeners();
    });
    this.batchesInFlight.add(result);
  }

  /** Opens a load whose rows are written before its batch is submitted. */
  async openStream(batch: ReplicationBatch, plan: LoadPlan): Promise<StreamLoad> {
    // Otherwise this load would keep the only slot from a batch for which it may have to wait.
    if (this.context.maxConcurrentLoads === 1) await this.drain();
    await this.slots.acquire('snapshot', true);
    const stream = this.runner.openStream(batch, plan);
    void stream.closed.then(() => this.slots.release());
    return stream;
  }

  /** Waits for the batches that are in flight now. */
  async drain(): Promise<void> {
    await Promise.all(this.batchesInFlight);
    this.throwIfFailed();
  }

  /** Waits until `isReady`, which is checked whenever a load ends, or for at most `timeoutMs`. */
  async waitUntil(isReady: () => boolean, timeoutMs?: number): Promise<void> {
    await new Promise<void>((resolve) => {
      const stopWaiting = () => {
        if (timer) clearTimeout(timer);
        this.loadListeners.delete(listener);
        resolve();
      };
      const listener = () => void ((this.failure || isReady()) && stopWaiting());
      const timer = timeoutMs === undefined ? undefined : setTimeout(stopWaiting, timeoutMs);
      this.loadListeners.add(listener);
      listener();
    });
    this.throwIfFailed();
  }

  /** Resolves once queries see all loads that have committed. */
  waitUntilPublished(): Promise<void> {
    return this.journal.waitUntilPublished();
  }

  throwIfFailed(): void {
    if (this.failure) throw this.failure.error;
  }

  /** Advances the progress without a load. Call only while no batch is in flight. */
  advanceProgress(change: Partial<ReplicationProgress>): void {
    this.submittedProgress = { ...this.submittedProgress, ...change };
    this.journal.advance(this.submittedProgress);
  }

  /** Persists the catalog together with the progress, after applying `change` to the latter. */
  async saveCheckpoint(change: Partial<ReplicationProgress> = {}): Promise<void> {
    await this.drain();
    this.submittedProgress = { ...this.submittedProgress, ...change };
    await this.journal.save(this.submittedProgress, this.serializeCatalog());
  }

  /** Cancels retries and waits for the batches in flight. Close the Doris client concurrently. */
  async close(): Promise<void> {
    this.fail(new Error('The attempt ended before the load started'));
    await Promise.all(this.batchesInFlight);
  }

  /** Never rejects. A failure is kept in `failure`, and stops the loads that have not started. */
  private async runBatch({ batch, loads, readRows, finish }: BatchSubmission): Promise<void> {
    try {
      if (readRows) {
        this.errorWindow.addRows(readRows.rowCount);
        this.countErrors(batch, readRows.errors.count, readRows.errors.firstMessage);
      }
      // Collected before any load is queued, so that the loads of one batch do not wait for each other.
      const predecessors = loads.map(({ plan }) => this.listPredecessors(plan));
      const results = await Promise.allSettled(
        loads.map((load, index) => this.queueLoad(batch, load, predecessors[index])),
      );
      const errors = results.flatMap((result) => ('reason' in result ? [result.reason] : []));
      // A stall rejects the batch, even if its loads have committed.
      if (errors.length > 0) throw errors.find((error) => error instanceof StallError) ?? errors[0];
      for (const { plan } of loads) {
        const { staging } = plan.writer;
        if (staging) await this.waitUntilPublished().then(() => staging.applyBatch(batch, plan));
      }
      await finish?.();
      this.journal.completeBatch(batch);
    } catch (error) {
      this.journal.failBatch(batch, error);
      this.fail(error);
    }
  }

  private listPredecessors({ destination, isSnapshot }: LoadPlan): Promise<void>[] {
    return isSnapshot ? [] : [...(this.queues.get(toTargetKey(destination))?.keys() ?? [])];
  }

  private queueLoad(
    batch: ReplicationBatch,
    load: BufferedLoad | StreamedLoad,
    predecessors: Promise<void>[],
  ): Promise<void> {
    const { destination, isSnapshot, writer } = load.plan;
    const key = toTargetKey(destination);
    const queue: TableQueue = this.queues.get(key) ?? new Map();
    const kind = isSnapshot ? 'snapshot' : 'changes';
    const result = runForTable(writer.captured.source, async () => {
      if (predecessors.length > 0) await Promise.all(predecessors);
      const { filteredRows, errorDetail } = await ('stream' in load
        ? this.runner.commitStream(batch, load)
        : this.loadInSlot(batch, load, kind));
      this.countErrors(batch, filteredRows, errorDetail);
    });
    const settled = result
      .catch((error: unknown) => this.fail(error))
      .finally(() => {
        queue.delete(settled);
        if (queue.size === 0) this.queues.delete(key);
        this.notifyListeners();
      });
    this.queues.set(key, queue.set(settled, kind));
    return result;
  }

  private async loadInSlot(batch: ReplicationBatch, load: BufferedLoad, kind: LoadKind) {
    await this.slots.acquire(kind);
    const startTime = Date.now();
    try {
      // The predecessor may be the load that failed.
      this.throwIfFailed();
      return await this.runner.loadChunks(batch, load);
    } finally {
      this.slots.release();
      if (kind === 'changes')
        this.averageLoadMs += (Date.now() - startTime - this.averageLoadMs) / 4;
    }
  }

  private countErrors(batch: ReplicationBatch, count: number, example: string | undefined): void {
    if (count === 0 || batch.isRepair) return;
    batch.statistic.filteredRows += count;
    this.errorWindow.addErrors(count, example, batch.statistic.scannedRows);
    log.warn({ rows: count, example }, 'Left out rows that Doris cannot hold');
  }

  private fail(error: unknown): void {
    this.failure ??= { error };
    this.closeController.abort();
    this.notifyListeners();
  }

  private notifyListeners(): void {
    for (const listener of this.loadListeners) listener();
  }
}
