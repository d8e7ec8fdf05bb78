import type { SourceTableId, TableKey } from '../../../common/table-id';
import type { MappedTable } from './table-map-resolver';

/** The binlog bytes of an open transaction after which its rows are emitted before the commit. */
export const TRANSACTION_BUFFER_BYTES = 4 << 20;

/**
 * Buffers the rows events of the open transaction until its commit, up to a size limit. A server
 * logs rolled-back changes if the transaction also modified a temporary or non-transactional table.
 */
export class TransactionBuffer {
  /** The table of each element of `events`. */
  readonly tables: MappedTable[] = [];
  readonly events: Buffer[] = [];
  /** The tables whose rows were evicted before the commit. */
  readonly evictedTables = new Map<TableKey, SourceTableId>();
  private remainingBytes = TRANSACTION_BUFFER_BYTES;
  /** The number of events before each savepoint that was set since the last eviction. */
  private readonly savepoints = new Map<string, number>();

  get isOverflowing(): boolean {
    return this.remainingBytes < 0 && this.events.length > 0;
  }

  /** Call this for every event: a buffered event retains the memory of the adjacent events. */
  countEventBytes(event: Buffer): void {
    if (this.events.length > 0) this.remainingBytes -= event.length;
  }

  add(table: MappedTable, event: Buffer): void {
    if (this.events.length === 0) this.remainingBytes -= event.length;
    this.tables.push(table);
    this.events.push(event);
  }

  addSavepoint(name: string): void {
    this.savepoints.set(name, this.events.length);
    if (this.events.length === 0) this.remainingBytes = TRANSACTION_BUFFER_BYTES;
  }

  /** Returns the tables whose rolled-back rows may already have been evicted. */
  rollBack(savepoint?: string): SourceTableId[] {
    const savepointIndex = savepoint === undefined ? undefined : this.savepoints.get(savepoint);
    this.truncate(savepointIndex ?? 0);
    return savepointIndex === undefined ? [...this.evictedTables.values()] : [];
  }

  /** Removes the buffered rows while their transaction is still open. */
  evictRows(): void {
    for (const { key, id } of this.tables) this.evictedTables.set(key, id);
    this.truncate(0);
    if (this.savepoints.size > 0) this.savepoints.clear();
  }

  reset(): void {
    this.truncate(0);
    this.remainingBytes = TRANSACTION_BUFFER_BYTES;
    // `clear` allocates, even on an empty collection.
    if (this.savepoints.size > 0) this.savepoints.clear();
    if (this.evictedTables.size > 0) this.evictedTables.clear();
  }

  /** Unlike setting `length`, popping keeps the arrays' storage for the next transaction. */
  private truncate(eventCount: number): void {
    while (this.events.length > eventCount) {
      this.events.pop();
      this.tables.pop();
    }
  }
}
