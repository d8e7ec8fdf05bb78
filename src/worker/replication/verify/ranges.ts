import { readWithByteLimit } from '../../../cdc/bounded-read';
import type { JsonWriter } from '../../../cdc/json-writer';
import type { InvalidRowError } from '../../../cdc/row-encoder';
import type { RowKey, SplitBound } from '../../../cdc/source';
import { suppressUnhandledRejection } from '../../../common/async';
import { readKeyPage, buildLastRowsQuery, buildRangeQuery } from '../../../doris/keys';
import type { RawRow } from '../../../doris/sql-connection';
import type { MismatchCandidate } from './recheck';
import type { RowLayout } from './row-layout';
import { SourceRows } from './source-rows';
import type { TableVersion } from './table-version';

/** The first split is small, and measures the row size. */
const FIRST_READ_ROWS = 64;

/** The keys up to which each side has been read, in that side's own order. */
export interface RangeCursor {
  source?: SplitBound;
  target?: RowKey;
}

/** The result of one range query. */
export interface RangeResult {
  comparedRows: number;
  /** The rows that count against the rate limit. */
  readRows: number;
  candidates: MismatchCandidate[];
  invalidRows: InvalidRowError[];
  /** Where a later call can resume, if all rows up to here have been returned. */
  cursor?: RangeCursor;
  isLast?: boolean;
}

export interface RangeOptions {
  maxRows: number;
  start?: RangeCursor;
  /** Reads each split while the previous one is compared. For a caller that does not throttle. */
  readsAhead?: boolean;
}

/** Compares a table range by range. With `changesOnly`, only the keys in Doris are compared. */
export function compareRanges(version: TableVersion, layout: RowLayout, options: RangeOptions) {
  return (version.changesOnly ? listDorisKeys : compareSplits)(version, layout, options);
}

/** Returns the mismatch candidates among the last `rowCount` rows of each side. */
export async function compareLastRows(
  version: TableVersion,
  layout: RowLayout,
  rowCount: number,
): Promise<MismatchCandidate[]> {
  const { source } = version.job;
  const { rows } = await readRange(version, layout, rowCount, undefined, async (count) => {
    const { changesOnly, table } = version;
    const after = changesOnly
      ? undefined
      : await source.snapshot.findLastSplitStart(table.writer.captured, count);
    return after && { after };
  });
  const sql = buildLastRowsQuery(version.target, layout, rowCount);
  const { suspects: candidates } = await removeMatchingRows(version, layout, rows, sql);
  // No other split is read here, so `onlyIfExtra` does not apply.
  return [...candidates.map(({ identity }) => ({ identity })), ...rows.listCandidates()];
}

/**
 * Reads both sides once, each in its own order: the source split by split, and Doris up to each
 * split's greatest key. Where the orders agree, equal rows are matched and removed. The rest are
 * candidates, which are looked up by key. So a collation can cost time, but never hides a row.
 */
async function* compareSplits(
  version: TableVersion,
  layout: RowLayout,
  options: RangeOptions,
): AsyncGenerator<RangeResult> {
  // Larger than a split, so that a few extra rows need no second query.
  const limit = 2 * options.maxRows;
  let after = options.start?.target;
  for await (const { rows, bound } of readSplits(version, layout, options)) {
    const isLast = bound === undefined;
    const upperBound = isLast ? undefined : rows.greatestKey;
    let hasMore =
      isLast || (upperBound !== undefined && (!after || layout.isKeyAfter(upperBound, after)));
    while (hasMore) {
      const sql = buildRangeQuery(version.target, layout, after, upperBound, limit);
      const {
        suspects: candidates,
        rowCount,
        last: lastRow,
      } = await removeMatchingRows(version, layout, rows, sql);
      hasMore = rowCount === limit;
      after = hasMore ? lastRow && layout.readRowKey(lastRow) : upperBound;
      yield { comparedRows: 0, readRows: candidates.length, candidates, invalidRows: [] };
    }
    yield {
      comparedRows: rows.rowCount,
      readRows: rows.rowCount,
      candidates: rows.listCandidates(),
      invalidRows: rows.invalidRows,
      cursor: { source: bound, target: after },
      isLast,
    };
  }
}

/**
 * Removes from `rows` those that `sql` also returns. Keys found only in Doris become candidates.
 */
async function removeMatchingRows(
  version: TableVersion,
  layout: RowLayout,
  rows: SourceRows,
  sql: string,
) {
  const candidates: MismatchCandidate[] = [];
  let lastRow: RawRow | undefined;
  const rowCount = await version.runTimedQuery(() =>
    version.job.doris.scan(sql, (row) => {
      const identity = rows.removeMatch((lastRow = row));
      if (identity !== undefined) candidates.push({ identity, onlyIfExtra: true });
    }),
  );
  return { suspects: candidates, rowCount, last: lastRow };
}

/** For a table without a snapshot: returns every key in Doris as a candidate. */
async function* listDorisKeys(
  version: TableVersion,
  layout: RowLayout,
  { maxRows, start }: RangeOptions,
): AsyncGenerator<RangeResult> {
  const { doris } = version.job;
  let after = start?.target;
  for (let limit = Math.min(FIRST_READ_ROWS, maxRows); ; limit = Math.min(limit * 8, maxRows)) {
    const keys = await version.runTimedQuery(() =>
      readKeyPage(doris, version.target, layout.key, after, limit),
    );
    const isLast = keys.length < limit;
    after = keys[keys.length - 1];
    yield {
      comparedRows: keys.length,
      readRows: keys.length,
      candidates: keys.map((key) => ({
        identity: layout.formatIdentity(layout.normalizeKey(key)),
      })),
      invalidRows: [],
      cursor: { target: after },
      isLast,
    };
    if (isLast) return;
  }
}

/** Reads the splits into two alternating buffers. The last split has no `bound`. */
async function* readSplits(
  version: TableVersion,
  layout: RowLayout,
  { maxRows, start, readsAhead }: RangeOptions,
) {
  const { source } = version.job;
  const {
    writer: { captured },
  } = version.table;
  const readSplit = (after: SplitBound | undefined, count: number, out: JsonWriter | undefined) =>
    readRange(version, layout, count, out, async (rowCount) => ({
      after,
      bound: await source.snapshot.findSplitEnd(captured, after, rowCount),
    }));
  let split = await readSplit(start?.source, Math.min(FIRST_READ_ROWS, maxRows), undefined);
  for (let spareBuffer: JsonWriter | undefined; split.bound; ) {
    const { rows, bound, count } = split;
    const nextCount = rows.getNextRowCount(count, maxRows);
    const prefetchedSplit = readsAhead
      ? suppressUnhandledRejection(readSplit(bound, nextCount, spareBuffer))
      : undefined;
    yield split;
    split = await (prefetchedSplit ?? readSplit(bound, nextCount, rows.out));
    spareBuffer = rows.out;
  }
  yield split;
}

/**
 * Reads the range that `findRange` returns for `count` rows, or fewer if they exceed the buffer.
 */
function readRange(
  version: TableVersion,
  layout: RowLayout,
  count: number,
  out: JsonWriter | undefined,
  findRange: (count: number) => Promise<{ after?: SplitBound; bound?: SplitBound } | undefined>,
) {
  const { source } = version.job;
  return version.runTimedQuery(async () => {
    for (;;) {
      const range = await findRange(count);
      const rows = new SourceRows(layout, out);
      const retryCount =
        range &&
        (await readWithByteLimit(rows, count, (sink) =>
          source.snapshot.readSplit(version.table.writer.captured, range.after, range.bound, sink),
        ));
      version.readBytes += rows.getByteCount();
      if (retryCount === undefined) return { rows, bound: range?.bound, count };
      [count, out] = [retryCount, rows.out];
    }
  });
}
