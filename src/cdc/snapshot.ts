import type { DatabaseSourceSpec } from '../api/spec';
import { suppressUnhandledRejection } from '../common/async';
import type { RowSink, SnapshotReader, SplitBound } from './source';
import type { CapturedTable } from './table';

const MAX_SPLIT_BYTES = 32 << 20;
/** A small sample of narrow rows does not predict the size of the next thousands. */
const MAX_GROWTH_FACTOR = 8;

export interface MeteredSink extends RowSink {
  readonly rowCount: number;
  readonly byteCount: number;
}

/**
 * Returns the row count of a split at the sink's average row size, or `undefined` if it is empty.
 */
export function estimateRowsPerSplit({ rowCount, byteCount }: MeteredSink): number | undefined {
  if (rowCount === 0) return undefined;
  return Math.min(
    Math.ceil((MAX_SPLIT_BYTES * rowCount) / byteCount),
    rowCount * MAX_GROWTH_FACTOR,
  );
}

/**
 * Reads a table's splits in key order from `after`, until `shouldStop` returns true or the table
 * ends. A split has at most `initialRowCount` rows until that many have been measured.
 * Returns the upper bound of the last split, or `undefined` at the end of the table.
 */
export async function readSplits(
  snapshot: SnapshotReader,
  table: CapturedTable,
  after: SplitBound | undefined,
  spec: Pick<DatabaseSourceSpec, 'snapshotSplitSize' | 'snapshotParallelism'>,
  initialRowCount: number,
  sink: MeteredSink,
  shouldStop: (splitCount: number) => boolean,
): Promise<SplitBound | undefined> {
  const findSplitEnd = (from: SplitBound | undefined) => {
    const estimatedRowCount =
      sink.rowCount < initialRowCount
        ? initialRowCount
        : estimateRowsPerSplit(sink) ?? initialRowCount;
    const rowCount = Math.min(spec.snapshotSplitSize, estimatedRowCount);
    return suppressUnhandledRejection(snapshot.findSplitEnd(table, from, rowCount));
  };
  const pendingReads = new Set<Promise<unknown>>();
  let nextEnd = findSplitEnd(after);
  for (let splitCount = 1; ; splitCount++) {
    const upTo = await nextEnd;
    while (pendingReads.size >= spec.snapshotParallelism) await Promise.race(pendingReads);
    const read: Promise<unknown> = snapshot
      .readSplit(table, after, upTo, sink)
      .then(() => pendingReads.delete(read));
    pendingReads.add(suppressUnhandledRejection(read));
    if (upTo === undefined || shouldStop(splitCount)) {
      await Promise.all(pendingReads);
      return upTo;
    }
    after = upTo;
    // The server finds the next bound while this split is being read.
    nextEnd = findSplitEnd(after);
  }
}
