import type { z } from 'zod';
import { StallError } from '../../common/errors';
import type { Doris } from '../../doris/doris';
import { UnclassifiedError } from '../../doris/failures';
import type { SqlResult } from '../../doris/sql-connection';
import { Ledger } from '../ownership/ledger';
import type { JobContext } from '../host/job-context';
import { Batch } from '../delivery/batch';
import { Journal } from '../delivery/journal';
import { RecoveryRequests, getCountLabel, InsertCounter, RecoveryOptions } from './insert-counter';
import type { JobStatement } from './job-statement';
import { createInsertSessionOptions } from '../../doris/insert-session';

/** Doris retains labels for hours, or only for minutes in a database with a high load rate. */
const MAX_SENTINEL_LABEL_AGE_MS = 10_000;

/** The result of an INSERT that committed although Doris responded with an error. */
const UNKNOWN_COUNTS = { affectedRows: 0, warnings: 0 };

type SessionVariables = Record<string, string>;

/** Prevents a job with a lost or outdated status from inserting rows twice. */
export interface DuplicateInsertGuard<Progress> extends RecoveryOptions {
  /** Returns all current requests, including those that were already handled. */
  getRequests(): RecoveryRequests;
  /** Returns the offset to resume from after a batch with progress `end` and `batchOffset`. */
  getResumeOffset(end: Progress | undefined, batchOffset?: string): string | undefined;
}

/** Runs a job's statement exactly once for each batch, despite crashes and lost responses. */
export class Inserter<Progress> {
  private recordInsert: ((batch: Batch<Progress>, label: string) => Promise<void>) | undefined;

  private constructor(
    private readonly context: JobContext,
    private readonly doris: Doris,
    private readonly statement: JobStatement,
    readonly ledger: Ledger,
    readonly journal: Journal<Progress>,
  ) {}

  /** Takes over the job and recovers its pending batch, so `journal.progress` is up to date. */
  static async open<Progress>(
    context: JobContext,
    doris: Doris,
    statement: JobStatement,
    progress: z.ZodType<Progress, z.ZodTypeDef, unknown>,
  ): Promise<Inserter<Progress>> {
    const { database } = statement.target;
    const ledger = new Ledger(context, doris, statement.target);
    const journal = await Journal.open(context, doris, {
      database,
      progress,
      finalizeLabel: (label, isCommitted) => finalizeLabel(ledger, label, isCommitted),
    });
    return new Inserter(context, doris, statement, ledger, journal);
  }

  /**
   * Stalls if the ledger counts more INSERTs than the checkpoint, and enables counting of later
   * INSERTs. Returns a resync request to ignore because an earlier job already handled it, if any.
   */
  async enableDuplicateGuard({
    getRequests,
    getResumeOffset,
    ...recoveryOptions
  }: DuplicateInsertGuard<Progress>): Promise<string | undefined> {
    const { journal } = this;
    const { session } = this.context.job.spec.properties;
    const { timeoutSeconds } = createInsertSessionOptions(
      this.doris.capabilities,
      undefined,
      session,
    );
    const counter = new InsertCounter(
      this.doris,
      this.ledger,
      this.statement.target,
      timeoutSeconds,
    );
    const checkpointCount = journal.progress === undefined ? undefined : journal.insertCount;
    const { insertCount, handledResync, isCounted } = await counter.resume(
      checkpointCount,
      recoveryOptions,
    );
    journal.insertCount = insertCount;
    // Records the count now, because the status may be lost before the next INSERT.
    if (!isCounted && checkpointCount !== undefined && this.context.reporter.hasLoaded) {
      await journal.saveInsertCount(Math.max(insertCount, 1));
      await counter.recordCount(
        journal.insertCount,
        undefined,
        getResumeOffset(journal.progress),
        getRequests(),
      );
    }
    this.recordInsert = async (batch, label) => {
      await journal.authorizeCommit(batch);
      await counter.recordCount(
        journal.insertCount,
        label,
        getResumeOffset(batch.end, batch.offset),
        getRequests(),
      );
    };
    return handledResync;
  }

  /**
   * Runs the job's statement over `relation`, and stores the row counts in `batch.statistic`.
   * Returns true if Doris reported zero rows.
   */
  async insert(
    batch: Batch<Progress>,
    relation: string,
    session: SessionVariables,
  ): Promise<boolean> {
    const result = await this.run(
      batch,
      (label) => this.statement.render(label, relation),
      session,
    );
    batch.statistic.scannedRows = result.affectedRows + result.warnings;
    batch.statistic.filteredRows = result.warnings;
    return result !== UNKNOWN_COUNTS && batch.statistic.scannedRows === 0;
  }

  /**
   * Records `batch` and runs an INSERT; the caller then completes the batch. After a `StallError`
   * or an `UnclassifiedError`, nothing was inserted. After other errors, the next attempt
   * determines the outcome.
   */
  async run(
    batch: Batch<Progress>,
    buildSql: (label: string) => string,
    variables: SessionVariables | undefined = this.context.job.spec.properties.session,
  ): Promise<Pick<SqlResult, 'affectedRows' | 'warnings'>> {
    const { journal, ledger, statement } = this;
    // While Doris knows this older sentinel label, an unknown INSERT label cannot have expired.
    if (Date.now() - (ledger.lastWrite?.at ?? 0) > MAX_SENTINEL_LABEL_AGE_MS) {
      await ledger.write([{ scope: 'latest', key: 'batch', value: batch.id }]);
    }
    if (ledger.lastWrite) journal.recordSentinelLabel(ledger.lastWrite.label);

    const label = batch.allocateLabel();
    batch.exactlyOnce = true;
    const options = createInsertSessionOptions(
      this.doris.capabilities,
      statement.defaultDatabase,
      variables,
    );
    batch.expiryTime = Date.now() + (options.timeoutSeconds ?? 0) * 1000;
    try {
      await this.recordInsert?.(batch, label);
      const result = await journal.runFenced((sql) => sql.execute(buildSql(label)), batch, options);
      if (!result.visible) journal.recordUnpublishedLabel(label);
      return result;
    } catch (error) {
      const isUnclassified = error instanceof UnclassifiedError;
      if (!(error instanceof StallError || isUnclassified)) throw error;
      // Determines the outcome now, because the label may expire during a stall.
      if ((await journal.waitForLabelOutcome(label)) === 'committed') return UNKNOWN_COUNTS;
      // The statement may still run on the master frontend, after a follower lost its connection.
      if (isUnclassified) await finalizeLabel(ledger, label, false);
      journal.advance(journal.progress as Progress);
      throw error;
    }
  }
}

/**
 * Doris registers an INSERT's label only after planning, which may be slow, so an unused label may
 * still commit. A load into the ledger consumes `label` and records the revocation in one commit.
 * If the INSERT registers the label first, that load fails, and the next attempt finds the label.
 * Returns whether the INSERT committed.
 */
async function finalizeLabel(
  ledger: Ledger,
  label: string,
  isCommitted: boolean,
): Promise<boolean> {
  // The load that counts this INSERT must not commit after a later count.
  await ledger.waitForLabelOutcome(getCountLabel(label));
  if (isCommitted) return !(await ledger.isRevoked(label));
  await ledger.revokeLabel(label);
  return false;
}
