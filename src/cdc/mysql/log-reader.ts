import type { LogReader, Position, TableEvent } from '../source';
import type { TransactionAssembler } from './binlog/transaction-assembler';
import { BinlogStream, createUnreadableBinlogError } from './binlog/stream';
import { MalformedDataError } from './packets';
import type { CommitVisibility } from './visibility/visibility';

export class BinlogReader implements LogReader {
  private visibleXaCommitCount = 0;

  constructor(
    private readonly stream: BinlogStream,
    private readonly assembler: TransactionAssembler,
    private readonly visibility: CommitVisibility,
    private readonly confirmEvents: (events: TableEvent[]) => Promise<TableEvent[]>,
  ) {}

  get position(): Position {
    return this.assembler.position;
  }

  get inTransaction(): boolean {
    return this.assembler.inTransaction;
  }

  get commitTime(): number | undefined {
    return this.assembler.commitTime;
  }

  async read(waitMs: number): Promise<TableEvent[]> {
    let events = this.processBufferedEvents();
    if (events === undefined) {
      await this.stream.wait(waitMs);
      events = this.processBufferedEvents() ?? [];
    }
    await this.assembler.waitForMetadata();
    return events.length > 0 ? this.confirmEvents(events) : events;
  }

  async waitUntilVisible(): Promise<void> {
    const { lastTransactionPoint, xaCommitCount } = this.assembler;
    if (lastTransactionPoint.file !== '')
      await this.visibility.waitUntilVisible({ ...lastTransactionPoint });
    if (xaCommitCount > this.visibleXaCommitCount) await this.visibility.waitForXaCommits();
    this.visibleXaCommitCount = xaCommitCount;
  }

  confirmPosition(): void {
    // The server purges the binlog by age, regardless of reader positions.
  }

  async close(): Promise<void> {
    this.stream.close();
  }

  private processBufferedEvents(): TableEvent[] | undefined {
    try {
      return this.assembler.processEvents(this.stream);
    } catch (error) {
      // A retry would read the same bytes and fail again.
      throw error instanceof MalformedDataError
        ? createUnreadableBinlogError(error.message)
        : error;
    }
  }
}
