import { sleep } from '../../../common/async';
import { describeError } from '../../../common/errors';
import type { RangeOptions } from '../verify/ranges';
import type { RunningJob } from '../verify/running-job';
import {
  findComparableTable,
  isComparable,
  TableChangedError,
  TableVersion,
} from '../verify/table-version';
import { DriftTracker } from './drift-tracker';
import { getPauseMs, INTERVALS_PER_CYCLE, MAX_SMALL_SOURCE_TABLES } from './pacing';
import { Rotation } from './rotation';
import { ScanContext, TableScan } from './table-scan';
import { describeReplacement, RepairSink, TargetCheck, TargetUnusableError } from './target-check';
import { resolveTableName } from '../../tables/database-spec';
import { getSnapshot } from '../../tables/table-state';
import type { SnapshotQueue } from '../schema/snapshot-queue';

const RANGE_ROWS = 8192;
/** A table within both limits is compared completely in each cycle. */
const SMALL_TABLE_LIMIT = { rows: 10_000, bytes: 4 << 20 };
/** How much of a larger table is compared at its start, and again at its end. */
const TABLE_END_LIMIT = { rows: 500, bytes: 1 << 20 };
const ROTATION_STEP_LIMIT = { rows: RANGE_ROWS - 1, bytes: 4 << 20 };
const BUSY_POLL_MS = 250;

interface DriftDependencies {
  sink: RepairSink;
  snapshotQueue: SnapshotQueue;
  /** Returns whether the loop is reading a backlog or a snapshot. */
  isJobBusy(): boolean;
}

/**
 * Compares a mirror with its source, concurrently with the job's loop. Each cycle checks the first
 * and last rows of every table. Between those checks, a rotation scans all ranges of large tables.
 */
export class DriftDetector {
  private failure: TargetUnusableError | undefined;
  private readonly intervalMs: number;
  private readonly context: ScanContext;
  private readonly targetCheck: TargetCheck;
  /** The tables that the current cycle has not checked yet. */
  private cycleQueue: string[] = [];
  private nextCycleTime = 0;
  private nextStepTime = 0;
  private readonly rotation: Rotation;
  private isRotationNext = false;
  private isFirstCycle = true;
  /** The tables to compare completely, without pauses. */
  private readonly pendingComparisons = new Set<string>();
  /** By table. Rate-limits comparisons, so that recurring drift does not overload the source. */
  private readonly nextComparisonTimes = new Map<string, number>();
  /** Identifies the last verification and resync. */
  private lastUserRepair: string | undefined;

  constructor(private readonly job: RunningJob, private readonly dependencies: DriftDependencies) {
    const { reporter, job: assignedJob } = job.context;
    const { maxInterval, driftDetection } = assignedJob.spec.properties;
    const isRepairEnabled = driftDetection !== 'report';
    const tracker = new DriftTracker(reporter, isRepairEnabled);
    this.intervalMs = maxInterval * 1000;
    this.context = {
      tracker,
      isRepairEnabled,
      assertNotShared: (version) => this.targetCheck.assertNotShared(version),
      onNewDrift: (table) => this.requestComparison(table),
    };
    this.rotation = new Rotation((name) => {
      const record = job.registry.getRecord(resolveTableName(job.spec, name));
      return record && getSnapshot(record)?.sequence;
    }, tracker);
    this.targetCheck = new TargetCheck(job, dependencies.sink, isRepairEnabled);
  }

  async run(): Promise<void> {
    const { signal } = this.job;
    await sleep(this.intervalMs, signal);
    while (!signal.aborted && !this.failure) {
      await this.waitUntilJobIsIdle();
      if (Date.now() >= this.nextStepTime) await this.runStep();
      this.recompareAfterUserRepair();
      await this.compareWholeTables();
      await sleep(this.intervalMs / 10, signal);
    }
  }

  /** Called by the job's loop, so that an incompatible target table stalls the job. */
  throwIfFailed(): void {
    if (this.failure) throw this.failure.originalError;
  }

  private async runStep(): Promise<void> {
    if (this.cycleQueue.length === 0 && Date.now() >= this.nextCycleTime) this.startCycle();
    const canRotate = this.cycleQueue.length === 0 || (this.isRotationNext && !this.isFirstCycle);
    const isRotationStep = canRotate && this.rotation.tables.size > 0;
    this.isRotationNext = !isRotationStep;
    const queryMs = await (isRotationStep ? this.advanceRotation() : this.checkNextTable());
    this.nextStepTime = Date.now() + this.getPauseMs(queryMs);
  }

  private startCycle(): void {
    const names = this.job.registry.listReplicated().map(({ source }) => source.name);
    const currentNames = new Set(names);
    for (const tables of [this.rotation.tables, this.pendingComparisons]) {
      for (const name of tables) if (!currentNames.has(name)) tables.delete(name);
    }
    this.context.tracker.retainTables(currentNames);
    this.isFirstCycle = this.nextCycleTime === 0;
    this.nextCycleTime = Date.now() + INTERVALS_PER_CYCLE * this.intervalMs;
    this.cycleQueue = names.reverse();
  }

  /** Also runs at startup, to resume a repair that a restart interrupted. */
  private recompareAfterUserRepair(): void {
    const { context, loads } = this.job;
    const lastRepair = `${context.reporter.verification?.finishTime} ${loads.submittedProgress.lastHandledResync}`;
    if (lastRepair === this.lastUserRepair) return;
    this.lastUserRepair = lastRepair;
    this.nextComparisonTimes.clear();
    for (const table of this.context.tracker.driftedTables) this.requestComparison(table);
  }

  private requestComparison(table: string): void {
    this.pendingComparisons.add(table);
    this.rotation.invalidateScan(table);
  }

  private checkNextTable(): Promise<number> {
    return this.runCheck(this.findVersion(this.cycleQueue.pop()), async (version) => {
      const largeTables = this.rotation.tables;
      const limit = largeTables.has(version.name) ? TABLE_END_LIMIT : SMALL_TABLE_LIMIT;
      const scan = await this.openScan(version, { maxRows: Math.min(limit.rows, RANGE_ROWS) });
      await scan.compareRows(limit);
      if (!scan.isAtEnd) {
        largeTables.add(version.name);
        await scan.compareLastRows(TABLE_END_LIMIT);
      }
      await this.flushScan(scan);
    });
  }

  private advanceRotation(): Promise<number> {
    const step = this.rotation.takeStep();
    const version = step.scan?.version ?? this.findVersion(step.table);
    return this.runCheck(version, async (version) => {
      const options = { maxRows: RANGE_ROWS, start: step.start };
      const scan = step.scan ?? (await this.openScan(version, options));
      await scan.compareRows(ROTATION_STEP_LIMIT);
      await this.flushScan(scan);
      if (!scan.isAtEnd) this.rotation.continueScan(scan);
    });
  }

  private async compareWholeTables(): Promise<void> {
    for (const name of [...this.pendingComparisons]) {
      const isDue = Date.now() >= (this.nextComparisonTimes.get(name) ?? 0);
      const version = isDue ? this.findVersion(name) : undefined;
      if (version === undefined) continue;
      const queryMs = await this.runCheck(version, () => this.compareWholeTable(version));
      // After another snapshot, the comparison is still pending and starts again.
      const pauseMs = isComparable(this.job, version.table) ? this.getPauseMs(queryMs) : 0;
      this.nextComparisonTimes.set(name, Date.now() + pauseMs);
    }
  }

  private async compareWholeTable(version: TableVersion): Promise<void> {
    const scan = await this.openScan(version, { maxRows: RANGE_ROWS, readsAhead: true });
    while (!scan.isAtEnd) {
      if (scan.needsSnapshot) return this.requestSnapshot(version);
      await this.waitUntilJobIsIdle();
      await scan.compareNextRange();
    }
    await this.flushScan(scan);
  }

  /** The snapshot loads into the live table, so it needs no shadow table and no further grant. */
  private requestSnapshot(version: TableVersion): Promise<void> {
    const { snapshotQueue } = this.dependencies;
    return this.job.runAtBoundary(async (boundary) => {
      version.assertCurrent();
      const reason = 'many of its rows differed from the source';
      await boundary.commitTableEvents(
        await snapshotQueue.createSnapshotEvents([version.table.mapping.source], reason),
      );
    });
  }

  private async openScan(version: TableVersion, options: RangeOptions): Promise<TableScan> {
    const { tracker } = this.context;
    const { name } = version;
    const target = await this.targetCheck.inspectTarget(version);
    const { columnRepairs, replacedPartitions } = target;
    if (columnRepairs.length > 0) {
      tracker.recordDrift(
        name,
        `A column was missing, and the job ran: ${columnRepairs.join('; ')}`,
      );
    }
    if (replacedPartitions === 'all' && version.changesOnly) {
      tracker.recordDetection(
        `${describeReplacement(
          version,
        )}. The job copies only the changes to table ${name}, so it ` +
          'cannot tell which rows were lost. A resync copies all rows.',
      );
    }
    if (columnRepairs.length > 0 || replacedPartitions !== 'none') {
      this.requestComparison(name);
    }
    return new TableScan(this.context, version, target, options);
  }

  private async flushScan(scan: TableScan): Promise<void> {
    const { name } = scan.version;
    if (!(await scan.flush())) return;
    this.pendingComparisons.delete(name);
    if (scan.isWithinLimit(SMALL_TABLE_LIMIT)) this.rotation.tables.delete(name);
    else this.rotation.tables.add(name);
  }

  /** Runs `check` unless `version` is undefined. Returns the duration of its queries in ms. */
  private async runCheck(
    version: TableVersion | undefined,
    check: (version: TableVersion) => Promise<void>,
  ): Promise<number> {
    if (version === undefined) return 0;
    const { queryMs } = version;
    try {
      await check(version);
      this.context.tracker.clearFailure(version.name);
    } catch (error) {
      if (error instanceof TargetUnusableError) {
        this.failure = error;
      } else if (!(error instanceof TableChangedError) && !this.job.signal.aborted) {
        this.context.tracker.recordFailure(version.name, describeError(error));
      }
    }
    return version.queryMs - queryMs;
  }

  private findVersion(name: string | undefined): TableVersion | undefined {
    const table = name === undefined ? undefined : findComparableTable(this.job, name);
    return table && new TableVersion(this.job, table);
  }

  private getPauseMs(queryMs: number): number {
    const tableCount = this.job.activeTables.size;
    const isSmall = tableCount <= MAX_SMALL_SOURCE_TABLES && this.rotation.tables.size === 0;
    return getPauseMs(queryMs, this.intervalMs, isSmall);
  }

  /** A backlog, a snapshot and a user-requested verification all have priority. */
  private async waitUntilJobIsIdle(): Promise<void> {
    const { signal, context } = this.job;
    const { reporter } = context;
    while (
      !signal.aborted &&
      (this.dependencies.isJobBusy() || reporter.verification?.state === 'Running')
    ) {
      await sleep(BUSY_POLL_MS, signal);
    }
  }
}
