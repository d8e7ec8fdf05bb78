import { performance } from 'perf_hooks';
import { SchemaChangedError, RowKey } from '../../../cdc/source';
import { getBackoffDelay, sleep } from '../../../common/async';
import { JobError, StallError } from '../../../common/errors';
import { quoteTableName, TableName } from '../../../doris/names';
import { describeTable } from '../../../doris/tables';
import { RowLayout } from './row-layout';
import type { RunningJob } from './running-job';
import { toTableKey } from '../../../common/table-id';
import { resolveTableName } from '../../tables/database-spec';
import { getSnapshot } from '../../tables/table-state';
import { ActiveTable, isCurrentVersion } from '../active-tables';

const POLL_MS = 25;
/** How long a failure is retried, in addition to the time the job takes to detect a change. */
const RETRY_TIMEOUT_MS = 20_000;
/** The Doris errors that a concurrent change of the table can cause. */
const TRANSIENT_STALL_REASONS = ['StatementRefused', 'TargetTableMissing'];

/** The job has switched to another schema version or snapshot of the table. */
export class TableChangedError extends Error {}

/** Returns whether the Doris table should equal the source, except for in-flight changes. */
export function isComparable({ loads }: RunningJob, { record }: ActiveTable): boolean {
  const { sequence = -1 } = getSnapshot(record) ?? {};
  const isSnapshotCommitted = sequence < loads.committedProgress.snapshot.sequence;
  return record.state.kind === 'streaming' && isSnapshotCommitted && !record.needsKeyScan;
}

/** Returns the table that has `name` in requests and status, if it can be compared now. */
export function findComparableTable(job: RunningJob, name: string): ActiveTable | undefined {
  const table = job.activeTables.get(toTableKey(resolveTableName(job.spec, name)));
  return table && isComparable(job, table) ? table : undefined;
}

/**
 * One version of a table under comparison. Once it is outdated, calls throw `TableChangedError`.
 */
export class TableVersion {
  readonly name: string;
  readonly target: TableName;
  /** Doris has only the rows that changed since the job began. */
  readonly changesOnly: boolean;
  /** The time spent in queries of either side, excluding waits for the job. */
  queryMs = 0;
  /** The bytes of rows read from the source, by range or by key. */
  readBytes = 0;
  readonly snapshotSequence: number | undefined;

  constructor(readonly job: RunningJob, readonly table: ActiveTable) {
    this.name = table.mapping.source.name;
    this.target = table.writer.destinations[0];
    this.snapshotSequence = getSnapshot(table.record)?.sequence;
    this.changesOnly = this.snapshotSequence === undefined;
  }

  get hasChangeLog(): boolean {
    return this.job.loads.submittedProgress.position !== undefined;
  }

  async readLayout(): Promise<RowLayout> {
    return this.runTimedQuery(async () => {
      const dorisTable = await describeTable(this.job.doris, this.target);
      if (dorisTable) return new RowLayout(this.table.writer.captured, dorisTable);
      const hint = 'Resync the table to create and load it.';
      throw new Error(`${quoteTableName(this.target)} no longer exists in Doris. ${hint}`);
    });
  }

  /** Like `runWithRetry`, and adds the duration of each attempt to `queryMs`. */
  runTimedQuery<T>(query: () => Promise<T>): Promise<T> {
    return this.runWithRetry(() => {
      const startTime = performance.now();
      return query().finally(() => (this.queryMs += performance.now() - startTime));
    });
  }

  /**
   * Retries `query` after a transient error, or a table change that the job has not yet applied.
   */
  async runWithRetry<T>(query: () => Promise<T>): Promise<T> {
    const { context, signal } = this.job;
    const timeoutMs = RETRY_TIMEOUT_MS + 2000 * context.job.spec.properties.maxInterval;
    for (let attempt = 0, waitedMs = 0; ; attempt++) {
      try {
        if (attempt > 0) await this.waitUntilLoaded();
        this.assertCurrent();
        return await query();
      } catch (error) {
        this.assertCurrent();
        const isChanged = error instanceof SchemaChangedError;
        const isPermanent =
          error instanceof StallError && !TRANSIENT_STALL_REASONS.includes(error.reason);
        if (isPermanent || waitedMs > timeoutMs || (isChanged && !this.hasChangeLog)) {
          throw isChanged ? this.createSchemaChangedError() : error;
        }
        const delayMs = getBackoffDelay(attempt, 100, 2000);
        waitedMs += delayMs;
        await sleep(delayMs, signal);
      }
    }
  }

  /** Resolves once queries of Doris see every commit that a finished query of the source saw. */
  async waitUntilLoaded(): Promise<void> {
    const { source, loads } = this.job;
    const targetPosition = this.hasChangeLog
      ? await source.changeLog.getCurrentPosition()
      : undefined;
    for (;;) {
      this.assertCurrent();
      const loadedPosition = loads.committedProgress.position;
      if (
        !targetPosition ||
        (loadedPosition && source.positions.isAtOrAfter(loadedPosition, targetPosition))
      )
        break;
      await sleep(POLL_MS, this.job.signal);
    }
    await loads.waitUntilPublished();
  }

  /**
   * Throws if the table has an unlogged change, such as a rewrite, for which the job will resync.
   */
  async assertNoUnloggedChange(): Promise<void> {
    const { source } = this.job;
    await this.runWithRetry(async () => {
      const detectChanges = () =>
        source.changeLog.detectUnloggedChanges([this.table.mapping.source]);
      if ((await this.job.runAtBoundary(detectChanges)).length > 0)
        throw new SchemaChangedError(this.table.mapping.source);
    });
  }

  /** Makes the job reload the current source rows of `keys`. */
  async repairKeys(keys: RowKey[]): Promise<void> {
    const { loads } = this.job;
    await this.runWithRetry(async () => {
      await this.job.runAtBoundary(async (boundary) => {
        this.assertCurrent();
        await boundary.rereadKeys(this.table, keys, { isRepair: true });
      });
      await loads.drain();
    });
    await this.runWithRetry(() => loads.waitUntilPublished());
  }

  assertCurrent(): void {
    const { activeTables, signal } = this.job;
    if (signal.aborted) throw new Error('The verification was stopped');
    const { table } = this;
    const isSame =
      isCurrentVersion(activeTables, table) &&
      getSnapshot(table.record)?.sequence === this.snapshotSequence;
    if (!isSame || !isComparable(this.job, table)) throw new TableChangedError();
  }

  private createSchemaChangedError(): JobError {
    const message = `The schema of table ${this.name} has changed since its snapshot. Resync it.`;
    return new JobError('DefinitionChanged', message, this.table.mapping.source);
  }
}
