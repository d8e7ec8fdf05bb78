import type { CapturedTable } from '../../../cdc/table';
import type { LogCursor } from './change-writer';

/** Tracks where in the change log the tables start that a flush leaves buffered. */
export class BufferCursors {
  /** Oldest first: a cursor before the first buffered change of each table. */
  private readonly startCursors = new Map<CapturedTable, LogCursor>();
  /** The reader's cursor at the last flush, if that left any table buffered. */
  private lastFlushCursor: LogCursor | undefined;

  /** Records a flush at `readerCursor`. Returns the cursor before which no change stays buffered. */
  recordFlush(
    flushedTables: CapturedTable[],
    remainingTables: Iterable<CapturedTable>,
    { submittedCursor, readerCursor }: Record<'submittedCursor' | 'readerCursor', LogCursor>,
  ): LogCursor {
    const { startCursors } = this;
    for (const table of flushedTables) startCursors.delete(table);
    for (const table of remainingTables) {
      if (!startCursors.has(table))
        startCursors.set(table, this.lastFlushCursor ?? submittedCursor);
    }
    const [oldestCursor] = startCursors.values();
    this.lastFlushCursor = oldestCursor && readerCursor;
    return oldestCursor ?? readerCursor;
  }
}
