import type { z } from 'zod';
import {
  Checkpoint,
  parseCheckpoint,
  parseStored,
  PendingBatch,
  STORED_VERSION,
} from '../../api/checkpoint';
import { sleep } from '../../common/async';
import { describeError, StallError, OwnershipLostError } from '../../common/errors';
import { log } from '../../common/log';
import {
  Doris,
  FENCE_SECONDS,
  SessionOptions,
  SqlSession,
  TableMissingError,
} from '../../doris/doris';
import { waitForLabel } from './wait-for-label';
import type { JobContext } from '../host/job-context';
import { metrics } from '../host/metrics';
import { truncateText } from '../host/reporter';
import { Batch, createTask, formatLabel, getInsertLabel } from './batch';

interface PendingEntry<Progress> {
  batch: Batch<Progress>;
  /** The end of the complete batches that directly follow this one. */
  mergedEnd?: Progress;
  /** Set once the checkpoint names the batch. */
  record?: { time: number; labelCount: number };
}

type LabelOutcome = 'committed' | 'aborted' | 'unknown';

export interface JournalOptions<Progress> {
  /** The Doris database that scopes the labels. */
  database: string;
  progress: z.ZodType<Progress, z.ZodTypeDef, unknown>;

  /** Makes the final decision on whether the exactly-once batch with `label` was loaded. */
  finalizeLabel?(label: string, committed: boolean): Promise<boolean>;
}

/**
 * The delivery protocol: a batch is recorded in the checkpoint before it can commit, and the next
 * attempt or worker queries Doris for its outcome. The progress is the end of the longest prefix
 * of complete batches.
 */
export class Journal<Progress> {
  /** Everything up to this point is in Doris. Undefined before the job's first `save`. */
  progress: Progress | undefined;
  /** The end of the last batch that an earlier attempt may have loaded partially. */
  interruptedBatchEnd: Progress | undefined;

  private checkpoint: Checkpoint = { version: STORED_VERSION };
  private readonly unpublishedLabels = new Set<string>();
  /** The incomplete batches, in log order. */
  private pendingBatches: PendingEntry<Progress>[] = [];
  private lastAuthorization: Promise<void> = Promise.resolve();
  private nextAuthorization: Promise<void> | undefined;
  private inFlightStatementCount = 0;

  private constructor(
    private readonly context: JobContext,
    private readonly doris: Doris,
    private readonly options: JournalOptions<Progress>,
  ) {}

  /** Takes over the job: waits until no write of an earlier worker or attempt can still commit. */
  static async open<Progress>(
    context: JobContext,
    doris: Doris,
    options: JournalOptions<Progress>,
  ): Promise<Journal<Progress>> {
    const journal = new Journal(context, doris, options);
    await journal.acquireOwnership();
    return journal;
  }

  get insertCount(): number {
    return this.checkpoint.insertCount ?? 0;
  }

  /** Continues from an earlier job's count. It is stored with the next checkpoint. */
  set insertCount(insertCount: number) {
    this.checkpoint = { ...this.checkpoint, insertCount };
  }

  get loadCount(): number | undefined {
    return this.checkpoint.loadCount;
  }

  /** While it is defined, each recorded label adds 1. It is stored with the next checkpoint. */
  set loadCount(loadCount: number | undefined) {
    this.checkpoint = { ...this.checkpoint, loadCount };
  }

  async saveInsertCount(insertCount: number): Promise<void> {
    this.updateCheckpoint({ insertCount });
    await this.context.reporter.send();
  }

  /** Advances to `progress` without a load. It becomes durable with the next report. */
  advance(progress: Progress, catalog?: string): void {
    this.progress = progress;
    this.pendingBatches = [];
    this.updateCheckpoint({ progress, pendingBatches: undefined }, catalog);
  }

  async save(progress: Progress, catalog?: string): Promise<void> {
    this.advance(progress, catalog);
    await this.context.reporter.send();
  }

  /** Appends `batch` to the pending batches, so that it can run concurrently with them. */
  queueBatch(batch: Batch<Progress>): void {
    this.pendingBatches.push({ batch });
  }

  /**
   * Records the pending batches with their current labels or, if those are already recorded,
   * confirms ownership. A `batch` that is not queued replaces the pending batches. Call it after
   * Doris has accepted a load's label and before ending the request body. Concurrent callers share
   * one request to the host.
   */
  authorizeCommit(batch: Batch<Progress>): Promise<void> {
    if (!this.pendingBatches.some((entry) => entry.batch === batch))
      this.pendingBatches = [{ batch }];
    this.nextAuthorization ??= this.lastAuthorization = this.lastAuthorization.then(() => {
      this.nextAuthorization = undefined;
      const changed = this.pendingBatches.filter(
        ({ batch, record }) => record?.labelCount !== batch.labelCount,
      );
      if (changed.length === 0) return this.context.host.confirmOwnership();
      for (const entry of changed) {
        const { labelCount, exactlyOnce } = entry.batch;
        if (this.loadCount !== undefined)
          this.loadCount += labelCount - (entry.record?.labelCount ?? 0);
        if (exactlyOnce) this.insertCount++;
        entry.record = { time: entry.record?.time ?? Date.now(), labelCount };
      }
      this.context.recordedBatches = this.pendingBatches.map(({ batch }) => batch);
      this.updatePendingBatches();
      return this.context.reporter.send();
    });
    return this.nextAuthorization;
  }

  /**
   * Runs statements that a stale worker must never run. Records `batch`, or else `statementInFlight`.
   */
  async runFenced<T>(
    action: (session: SqlSession) => Promise<T>,
    batch?: Batch<Progress>,
    options?: SessionOptions,
  ): Promise<T> {
    const confirmOwnership = () =>
      batch ? this.authorizeCommit(batch) : this.markStatementInFlight();
    this.inFlightStatementCount++;
    try {
      return await this.doris.runFenced(confirmOwnership, action, options);
    } catch (error) {
      if (!(error instanceof StallError)) this.context.inDoubtStatementTime = Date.now();
      throw error;
    } finally {
      this.inFlightStatementCount--;
      this.clearStatementInFlight();
    }
  }

  /** Call it once every label of `batch` has committed. The next report stores the result. */
  completeBatch(batch: Batch<Progress>): void {
    const { reporter, job } = this.context;
    const index = this.pendingBatches.findIndex((entry) => entry.batch === batch);
    const [entry] = index < 0 ? [] : this.pendingBatches.splice(index, 1);
    if (entry?.record && batch.labelCount > 0) {
      metrics.loadSeconds.observe((Date.now() - entry.record.time) / 1000);
      this.recordSentinelLabel(formatLabel(batch.id, batch.labelCount - 1));
    }
    // The caller may have changed `batch.end` since it was recorded.
    const end = entry?.mergedEnd ?? (batch.end as Progress);
    // Merging keeps the checkpoint small while one table is slow.
    if (index > 0) this.pendingBatches[index - 1].mergedEnd = end;
    else if (entry) this.progress = end;
    else this.advance(end);
    this.updatePendingBatches();
    reporter.addTask(createTask(batch, 'SUCCESS'));
    // The delay lets a busy job send this together with the report of its next batch.
    reporter.sendWithin(Math.max(job.spec.properties.flushInterval * 1500, reporter.pauseMs * 1.5));
  }

  /**
   * `batch` stays recorded for the next attempt. After a stall, an idempotent batch is reloaded.
   */
  failBatch(batch: Batch<Progress>, error: unknown): void {
    if (error instanceof StallError) {
      batch.isRejected = true;
      if (this.pendingBatches.some((entry) => entry.batch === batch)) this.updatePendingBatches();
    }
    const status =
      this.context.signal.aborted || error instanceof OwnershipLostError ? 'CANCELED' : 'FAILED';
    const errorMsg = truncateText(describeError(error), 500);
    this.context.reporter.addTask({ ...createTask(batch, status), errorMsg });
  }

  /** Waits until `label` is not running, and returns its outcome. Aborts it from `abortTime` on. */
  async waitForLabelOutcome(label: string, abortTime = 0): Promise<LabelOutcome> {
    const state = await this.waitForLabelInAnyDatabase(label, 'running', abortTime);
    if (state === 'committed') this.recordUnpublishedLabel(label);
    return state === 'aborted' || state === 'unknown' ? state : 'committed';
  }

  /** For a label that has just committed outside a batch. The next batch is recorded with it. */
  recordSentinelLabel(label: string): void {
    this.checkpoint = { ...this.checkpoint, sentinelLabel: label };
  }

  /** For a label that has committed, but whose rows are not yet visible to queries. */
  recordUnpublishedLabel(label: string): void {
    this.unpublishedLabels.add(label);
  }

  /** Resolves once all committed labels are visible to queries. */
  async waitUntilPublished(): Promise<void> {
    for (const label of this.unpublishedLabels) {
      await this.waitForLabelInAnyDatabase(label, 'committed');
      this.unpublishedLabels.delete(label);
    }
  }

  /** A statement can reach Doris after its worker has died, so even then a successor must wait. */
  private markStatementInFlight(): Promise<void> {
    // The first checkpoint fixes the spec's immutable fields, so it is not written just for this.
    if (this.progress === undefined) return this.context.host.confirmOwnership();
    this.updateCheckpoint({ statementInFlight: true });
    return this.context.reporter.send();
  }

  private clearStatementInFlight(): void {
    const hasNoStatementInFlight =
      this.inFlightStatementCount === 0 && this.context.inDoubtStatementTime === undefined;
    if (hasNoStatementInFlight && this.checkpoint.statementInFlight)
      this.updateCheckpoint({ statementInFlight: undefined });
  }

  /** Doris scopes labels by database, and loads into a staging table may be in another one. */
  private async waitForLabelInAnyDatabase(
    label: string,
    transientState: 'running' | 'committed',
    abortTime?: number,
  ) {
    const { doris, options, context } = this;
    const waitInDatabase = (database: string) =>
      waitForLabel(doris, database, label, transientState, context, abortTime);
    const state = await waitInDatabase(options.database);
    const stagingDatabase = context.reporter.staging?.database ?? options.database;
    if (state !== 'unknown' || stagingDatabase === options.database) return state;
    return waitInDatabase(stagingDatabase).catch((error: unknown) => {
      if (error instanceof TableMissingError) return state;
      throw error;
    });
  }

  private async acquireOwnership(): Promise<void> {
    const { context } = this;
    // A replaced worker that retries must not take the slot or the publication from its successor.
    await context.host.confirmOwnership();
    if (context.reporter.checkpoint !== undefined) {
      this.checkpoint = parseCheckpoint(context.reporter.checkpoint);
    }
    const { progress, pendingBatches = [], statementInFlight } = this.checkpoint;
    if (progress !== undefined) this.progress = this.parseProgress(progress);
    // Before the first checkpoint, only a resync truncates a table.
    if (statementInFlight || (progress === undefined && context.reporter.requests.resync)) {
      context.inDoubtStatementTime ??= Date.now();
    }
    if (context.inDoubtStatementTime !== undefined) {
      const waitMs = context.inDoubtStatementTime + FENCE_SECONDS * 1000 - Date.now();
      if (waitMs > 0)
        log.info({ seconds: waitMs / 1000 }, 'Waiting for in-flight statements to expire');
      await sleep(Math.max(waitMs, 0), context.signal);
      if (context.signal.aborted) throw new Error('Stopped during the takeover');
      context.inDoubtStatementTime = undefined;
    }
    this.clearStatementInFlight();
    await this.recoverPendingBatches(pendingBatches);
  }

  /** Completes the longest prefix of loaded batches. The caller loads the others again. */
  private async recoverPendingBatches(pendingBatches: PendingBatch[]): Promise<void> {
    const ends = pendingBatches.map(({ end }) => this.parseProgress(end));
    let prefixLength = 0;
    // Batches after the prefix are awaited too, so that none of their labels can commit later.
    for (const [index, pending] of pendingBatches.entries()) {
      const loaded = await this.isBatchLoaded(pending);
      log.info({ batch: pending.id, loaded }, 'Recovered the pending batch');
      if (loaded && index === prefixLength) prefixLength++;
      else if (loaded && pending.exactlyOnce) {
        throw new StallError(
          'DamagedState',
          `Label ${getInsertLabel(pending)} was loaded, but the earlier batch ` +
            `${pendingBatches[prefixLength].id} was not, so resuming would duplicate or lose rows. ` +
            'Create the job again.',
        );
      }
    }
    for (const [index, pending] of pendingBatches.slice(0, prefixLength).entries()) {
      const batch = Object.assign(new Batch<Progress>(), { ...pending, end: ends[index] });
      const record = { time: Date.now(), labelCount: batch.labelCount };
      this.pendingBatches = [{ batch, record }];
      this.completeBatch(batch);
    }
    if (prefixLength === pendingBatches.length) return;
    this.interruptedBatchEnd = ends.at(-1);
    // An exactly-once batch is removed, which stores its outcome before Doris expires the label.
    // An idempotent batch stays for its end, and must not start a loaded prefix in a later recovery.
    const remainingBatches = pendingBatches
      .slice(prefixLength)
      .map((pending, index) => (index === 0 ? pending : { ...pending, isRejected: true }))
      .filter(({ exactlyOnce }) => !exactlyOnce);
    if (prefixLength > 0 || remainingBatches.length < pendingBatches.length) {
      this.updateCheckpoint({
        pendingBatches: remainingBatches.length > 0 ? remainingBatches : undefined,
      });
    }
  }

  /** Waits until no label of `pending` is running. */
  private async isBatchLoaded(pending: PendingBatch): Promise<boolean> {
    // If only this worker's connection failed, an early abort could hit a slow batch on each retry.
    const abortTime = this.context.recordedBatches?.find(({ id }) => id === pending.id)?.expiryTime;
    const outcomes: LabelOutcome[] = [];
    for (let index = 0; index < pending.labelCount; index++) {
      outcomes.push(await this.waitForLabelOutcome(formatLabel(pending.id, index), abortTime));
    }
    return pending.exactlyOnce
      ? this.isInsertLoaded(getInsertLabel(pending), outcomes[pending.labelCount - 1])
      : !pending.isRejected && outcomes.every((labelOutcome) => labelOutcome === 'committed');
  }

  private async isInsertLoaded(label: string, labelOutcome: LabelOutcome): Promise<boolean> {
    const committed = await this.hasCommitted(label, labelOutcome);
    return this.options.finalizeLabel?.(label, committed) ?? committed;
  }

  private async hasCommitted(label: string, labelOutcome: LabelOutcome): Promise<boolean> {
    if (labelOutcome !== 'unknown') return labelOutcome === 'committed';
    const { sentinelLabel } = this.checkpoint;
    if (
      sentinelLabel !== undefined &&
      (await this.waitForLabelOutcome(sentinelLabel)) === 'committed'
    )
      return false;
    const requestedOutcome = this.context.reporter.requests['batch-outcome']?.trim();
    if (requestedOutcome === `${label}=loaded`) return true;
    if (requestedOutcome === `${label}=not-loaded`) return false;
    throw new StallError(
      'BatchOutcomeUnknown',
      `Doris no longer knows whether label ${label} was loaded, and loading it twice would duplicate rows. ` +
        `Check the target table for its rows, then set the annotation doris-streaming.dev/batch-outcome to ` +
        `"${label}=loaded" or "${label}=not-loaded".`,
    );
  }

  private updatePendingBatches(): void {
    const pendingBatches = this.pendingBatches.map(({ batch, mergedEnd }): PendingBatch => {
      const end = mergedEnd ?? batch.end;
      const { id, labelCount, exactlyOnce, isRejected, statistic } = batch;
      return { id, labelCount, exactlyOnce, isRejected, end, statistic: { ...statistic } };
    });
    this.updateCheckpoint({
      progress: this.progress,
      pendingBatches: pendingBatches.length > 0 ? pendingBatches : undefined,
    });
  }

  private parseProgress(progress: unknown): Progress {
    return parseStored('checkpoint', this.options.progress, progress);
  }

  private updateCheckpoint(change: Partial<Checkpoint>, catalog?: string): void {
    this.checkpoint = { ...this.checkpoint, ...change };
    this.context.reporter.setCheckpoint(this.checkpoint, catalog);
  }
}
