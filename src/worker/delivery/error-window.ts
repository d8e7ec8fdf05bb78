import type { JobSpec } from '../../api/spec';
import { StallError } from '../../common/errors';

/** Enforces `maxFilterRatio` over a tumbling window of ten times `maxInterval`. */
export class ErrorWindow {
  private readonly maxFilterRatio: number;
  private readonly lengthMs: number;
  private startTime = 0;
  private rows = 0;
  private errorCount = 0;

  constructor(spec: JobSpec) {
    this.maxFilterRatio = spec.target.load.maxFilterRatio;
    this.lengthMs = spec.properties.maxInterval * 10_000;
  }

  /** Counts a batch's rows, error rows included. */
  addRows(batchRowCount: number): void {
    if (Date.now() - this.startTime >= this.lengthMs) {
      this.startTime = Date.now();
      this.rows = this.errorCount = 0;
    }
    this.rows += batchRowCount;
  }

  /**
   * Counts the error rows of a batch of `batchRowCount` rows, which may have been read in the
   * previous window. Throws a `StallError` if they exceed `maxFilterRatio`.
   */
  addErrors(count: number, sampleMessage: string | undefined, batchRowCount = 0): void {
    this.rows = Math.max(this.rows, batchRowCount);
    this.errorCount += count;
    if (count === 0 || this.errorCount <= this.rows * this.maxFilterRatio) return;
    throw new StallError(
      'ErrorRows',
      `${sampleMessage ?? 'Doris rejected rows'}. ${this.errorCount} of ${
        this.rows
      } rows cannot be stored, ` +
        `and target.load.maxFilterRatio is ${this.maxFilterRatio}. Add the column to the table's ` +
        'excludeColumns, raise the ratio to skip such rows, or fix the row and resync the table.',
    );
  }
}
