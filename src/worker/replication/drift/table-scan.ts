import {
  compareLastRows,
  compareRanges,
  RangeCursor,
  RangeOptions,
  RangeResult,
} from '../verify/ranges';
import type { Difference } from '../verify/recheck';
import { RowLayout } from '../verify/row-layout';
import { TableComparison } from '../verify/table-comparison';
import type { TableVersion } from '../verify/table-version';
import type { DriftTracker } from './drift-tracker';
import type { TargetState } from './target-check';

/** Above both thresholds, a snapshot is much faster than further reads by key. */
const SNAPSHOT_THRESHOLD = { rows: 10_000, share: 0.1 };

export interface ReadLimit {
  rows: number;
  bytes: number;
}

export interface ScanContext {
  tracker: DriftTracker;
  isRepairEnabled: boolean;
  assertNotShared(version: TableVersion): Promise<void>;
  /** Called when a difference is found in a table that had no known drift. */
  onNewDrift(table: string): void;
}

/** One pass over a table's key ranges, which the caller advances and may abandon. */
export class TableScan {
  isAtEnd = false;
  /** Where another scan could resume. */
  cursor: RangeCursor | undefined;
  private readRows = 0;
  /** Missing and changed rows that were loaded again. */
  private reloadedRows = 0;
  private remainingRows = 0;
  private firstDifference: string | undefined;
  private hasExternalRows = false;
  private readonly layout: RowLayout;
  private readonly comparison: TableComparison;
  private readonly ranges: AsyncGenerator<RangeResult>;

  constructor(
    private readonly context: ScanContext,
    readonly version: TableVersion,
    private readonly target: TargetState,
    private readonly options: RangeOptions,
  ) {
    this.cursor = options.start;
    this.layout = new RowLayout(version.table.writer.captured, target.table);
    this.ranges = compareRanges(version, this.layout, options);
    this.comparison = new TableComparison(version, this.layout, {
      onRound: ({ differences }) => this.recordDifferences(differences),
      shouldRepair: (difference) =>
        context.isRepairEnabled && !this.isPossiblyExternalRow(difference),
      onRepaired: (differences) => {
        this.remainingRows -= differences.length;
        this.reloadedRows += differences.filter(({ kind }) => kind !== 'extra').length;
        context.tracker.recordRepair(version.name, differences.length);
      },
    });
  }

  /** False for a user-managed table, which may reject rows that it has no partition for. */
  get needsSnapshot(): boolean {
    const { rows, share: ratio } = SNAPSHOT_THRESHOLD;
    const isLargeRepair = this.reloadedRows > Math.max(rows, ratio * this.readRows);
    return isLargeRepair && this.target.isJobManaged && !this.version.changesOnly;
  }

  /** The rows of a changes-only table are read by key, so their bytes count only after `flush`. */
  isWithinLimit({ rows, bytes }: ReadLimit): boolean {
    return this.readRows <= rows && this.version.readBytes <= bytes;
  }

  /** Reads ranges until they exceed `limit` or the table ends. */
  async compareRows(limit: ReadLimit): Promise<void> {
    const total = { rows: this.readRows + limit.rows, bytes: this.version.readBytes + limit.bytes };
    while (!this.isAtEnd && this.isWithinLimit(total)) await this.compareNextRange();
  }

  /** Reads the next range. Its mismatch candidates may stay unconfirmed until `flush`. */
  async compareNextRange(): Promise<void> {
    const range: RangeResult = (await this.ranges.next()).value;
    this.isAtEnd = range.isLast === true;
    this.cursor = range.cursor ?? this.cursor;
    this.readRows += range.readRows;
    this.context.tracker.recordCheck(range.comparedRows);
    await this.comparison.addCandidates(range.candidates);
  }

  /** Estimates the size of the last rows from the rows read so far. */
  async compareLastRows({ rows, bytes }: ReadLimit): Promise<void> {
    const rowCount = Math.min(
      rows,
      Math.ceil((bytes * this.readRows) / (this.version.readBytes + 1)),
    );
    await this.comparison.addCandidates(await compareLastRows(this.version, this.layout, rowCount));
  }

  /** Rechecks the pending mismatch candidates. Returns whether the scan covered the whole table. */
  async flush(): Promise<boolean> {
    await this.comparison.flush();
    const isComplete = this.isAtEnd && this.options.start === undefined;
    if (isComplete)
      this.context.tracker.recordResult(this.version.name, this.describeUnresolvedRows());
    return isComplete;
  }

  private async recordDifferences(differences: Difference[]): Promise<void> {
    if (differences.length === 0) return;
    await this.context.assertNotShared(this.version);
    const { name } = this.version;
    this.remainingRows += differences.length;
    this.hasExternalRows ||= differences.some((difference) =>
      this.isPossiblyExternalRow(difference),
    );
    this.firstDifference ??= this.comparison.describeDifference(differences[0]);
    if (this.context.tracker.recordDrift(name, this.firstDifference)) this.context.onNewDrift(name);
  }

  /** A user-managed table may have rows that predate the job, which the job must not delete. */
  private isPossiblyExternalRow({ kind }: Difference): boolean {
    const { record } = this.version.table;
    return kind === 'extra' && !this.target.isJobManaged && !record.hasOnlyJobRows;
  }

  private describeUnresolvedRows(): string | undefined {
    if (this.remainingRows === 0) return undefined;
    let fix =
      'Loading the rows again did not make them equal. Run "streamingjob verify" to list them.';
    if (!this.context.isRepairEnabled) {
      fix = 'Run "streamingjob verify --repair", or set properties.driftDetection to repair.';
    } else if (this.hasExternalRows) {
      fix =
        'Doris has rows that the source does not, and the job may not have written them. ' +
        'To delete them, resync the table or run "streamingjob verify --repair".';
    }
    return `Rows of table ${this.version.name} that differ: ${this.remainingRows}, such as ${this.firstDifference}. ${fix}`;
  }
}
