import { createHash } from 'crypto';
import { StallError } from '../../../common/errors';
import type { SourceTableId } from '../../../common/table-id';
import type { BinlogCoordinates, MysqlPosition } from '../position';
import { isRowsEvent } from '../row-decoder';
import type { MysqlServer } from '../server';
import { decompressTransaction } from './compression';
import { EventType, getEventType } from './events';
import { TransactionBuffer, TRANSACTION_BUFFER_BYTES } from './transaction-buffer';
import type { MappedTable, TableMapResolver } from './table-map-resolver';
import { scanBinlog } from './stream';

export interface PreparedTransaction {
  tables: MappedTable[];
  events: Buffer[];
  /** The tables whose rows exceeded the buffer limit. */
  overflowedTables: SourceTableId[];
  /** The binlog point at which its rows start, if it has any for the job's database. */
  start?: BinlogCoordinates;
}

const MAX_BUFFERED_BYTES = 8 * TRANSACTION_BUFFER_BYTES;
/** Bounds the size of a position. */
const MAX_STORED_TRANSACTIONS = 64;

const hashXid = (xid: string) => createHash('sha256').update(xid).digest('base64').slice(0, 16);
const getTotalBytes = (events: Buffer[]) => events.reduce((sum, { length }) => sum + length, 0);

/**
 * Buffers the rows of XA transactions, which are logged at XA PREPARE and committed or rolled back
 * by a later statement. The position stores their start points, so that the next reader can fetch
 * them again.
 */
export class PreparedTransactionStore {
  private readonly pending = new Map<string, PreparedTransaction>();
  private bufferedBytes = 0;
  private completedKey: string | undefined;

  get positionFields(): Pick<MysqlPosition, 'xa'> {
    const storedEntries = [...this.pending]
      .filter(
        ([, { overflowedTables, events, start }]) =>
          !overflowedTables.length && (start || !events.length),
      )
      .slice(0, MAX_STORED_TRANSACTIONS)
      .map(([key, { start }]) => (start ? [key, start.file, start.offset] : [key]));
    return storedEntries.length === 0 ? {} : { xa: JSON.stringify(storedEntries) };
  }

  /** Skips transactions that are no longer in this server's binlog. */
  async restore(
    server: MysqlServer,
    position: MysqlPosition,
    tableResolver: TableMapResolver,
  ): Promise<void> {
    const storedEntries: [key: string, file?: string, offset?: number][] = JSON.parse(
      position.xa ?? '[]',
    );
    for (const [key, file, offset = 0] of storedEntries) {
      if (file === undefined) this.storeTransaction(key, new TransactionBuffer());
      else if (position.server === server.identity) {
        const rows = await fetchRows(server, { file, offset }, tableResolver);
        if (rows) this.storeTransaction(key, rows, { file, offset });
      }
    }
  }

  /** Pass `undefined` for `start` unless reading from it would return exactly `rows`. */
  add(xid: string, rows: TransactionBuffer, start: BinlogCoordinates | undefined): void {
    this.storeTransaction(hashXid(xid), rows, start);
  }

  /** Returns `undefined` if the transaction was prepared before the job's start position. */
  markCompleted(xid: string): PreparedTransaction | undefined {
    this.completedKey = hashXid(xid);
    return this.pending.get(this.completedKey);
  }

  /** Call this once the position has passed the XA COMMIT or XA ROLLBACK. */
  deleteCompleted(): void {
    if (this.completedKey === undefined) return;
    this.bufferedBytes -= getTotalBytes(this.pending.get(this.completedKey)?.events ?? []);
    this.pending.delete(this.completedKey);
    this.completedKey = undefined;
  }

  private storeTransaction(key: string, rows: TransactionBuffer, start?: BinlogCoordinates): void {
    if (this.bufferedBytes + getTotalBytes(rows.events) > MAX_BUFFERED_BYTES) rows.evictRows();
    this.bufferedBytes += getTotalBytes(rows.events);
    this.pending.set(key, {
      tables: [...rows.tables],
      // Copies the events, so that they do not retain the socket's buffers.
      events: rows.events.map((event) => Buffer.from(event)),
      overflowedTables: [...rows.evictedTables.values()],
      start: rows.events.length > 0 ? start : undefined,
    });
  }
}

async function fetchRows(
  server: MysqlServer,
  start: BinlogCoordinates,
  tableResolver: TableMapResolver,
) {
  const rows = new TransactionBuffer();
  let isPrepared = false;
  const visitEvent = (event: Buffer): boolean => {
    const type = getEventType(event);
    if (type === EventType.TransactionPayload)
      return [...decompressTransaction(event)].some(visitEvent);
    if (type === EventType.TableMap) tableResolver.registerTableMap(event);
    const table = isRowsEvent(type) && tableResolver.resolveTable(event);
    if (table) rows.add(table, event);
    return (isPrepared = type === EventType.XaPrepare);
  };
  await scanBinlog(server, start, visitEvent).catch((error: unknown) => {
    if (!(error instanceof StallError)) throw error;
  });
  return isPrepared ? rows : undefined;
}
