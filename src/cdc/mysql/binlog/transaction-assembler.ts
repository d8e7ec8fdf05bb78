import { isSameTable, SourceTableId, TableKey, toTableKey } from '../../../common/table-id';
import { handleOversizedChange, MAX_MESSAGE_MIB } from '../../row-limit';
import type { ChangeSink, TableEvent } from '../../source';
import type { TransactionControl } from '../ddl/statement';
import type { BinlogCoordinates, MysqlPosition } from '../position';
import { isRowsEvent, RowDecoder, CHANGE_TOO_LARGE_CAUSE } from '../row-decoder';
import { decompressTransaction } from './compression';
import * as events from './events';
import { EventType } from './events';
import { TransactionBuffer } from './transaction-buffer';
import type { TableMapResolver } from './table-map-resolver';
import type { IgnoredWriteTracker } from './ignored-writes';
import type { ParentRowDecoder } from './parent-row-decoder';
import type { PreparedTransactionStore } from './prepared-transactions';
import type { BinlogPositionTracker } from './position-tracker';
import { isBegin, isQuery, readQuery } from './query-event';
import type { QueryEventHandler } from './query-event-handler';
import { createUnreadableBinlogError } from './stream';

export interface EventSource {
  take(): Buffer | undefined;
}

export interface TransactionAssemblerDependencies {
  positionTracker: BinlogPositionTracker;
  tableResolver: TableMapResolver;
  decoder: RowDecoder;
  /** Decodes the rows for `ChangeSink.skipped`. */
  skippedDecoder: RowDecoder | undefined;
  parentDecoder: ParentRowDecoder;
  preparedTransactions: PreparedTransactionStore;
  ignoredWrites: Pick<IgnoredWriteTracker, 'positionFields'>;
  queryHandler: QueryEventHandler;
}

/** In `started`, only the GTID event was read: BEGIN opens it, and any other statement ends it. */
type TransactionState = 'idle' | 'started' | 'open' | 'ending';

const OVERSIZED_EVENT_CAUSE = `a statement or compressed transaction exceeded ${MAX_MESSAGE_MIB} MiB`;

/** Groups binlog events into transactions, and emits committed rows to the sink. */
export class TransactionAssembler {
  /** A binlog point inside or at the end of the most recent transaction. */
  readonly lastTransactionPoint: BinlogCoordinates = { file: '', offset: 0 };
  /** The number of XA COMMIT statements read. */
  xaCommitCount = 0;
  /** A metadata query, which must finish before more events are processed. */
  private metadataQuery: Promise<void> | undefined;

  private state: TransactionState = 'idle';
  private gtidEvent: Buffer | undefined;
  private lastGtidEvent: Buffer | undefined;
  private xa: { xid?: string; start?: BinlogCoordinates } | undefined;
  private readonly buffer = new TransactionBuffer();
  /** The index of the next buffered event. Set only while buffered rows are being emitted. */
  private nextBufferedIndex: number | undefined;
  private payloadEvents: Iterator<Buffer, void> | undefined;
  private tableEvents: TableEvent[] = [];
  private committedTableEvents: TableEvent[] | undefined;

  constructor(
    private readonly dependencies: TransactionAssemblerDependencies,
    private readonly sink: ChangeSink,
  ) {}

  get position(): MysqlPosition {
    return {
      ...this.dependencies.positionTracker.position,
      ...this.dependencies.preparedTransactions.positionFields,
      ...this.dependencies.ignoredWrites.positionFields,
    };
  }

  get commitTime(): number | undefined {
    const event = this.inTransaction ? this.gtidEvent : this.lastGtidEvent;
    return event && events.getCommitTime(event);
  }

  get inTransaction(): boolean {
    return (
      (this.nextBufferedIndex ?? 0) > 0 ||
      (this.buffer.evictedTables.size > 0 && this.xa === undefined)
    );
  }

  /**
   * Processes events until the sink is full or table events are committed, and returns those table
   * events. Returns `undefined` if there was nothing to process.
   */
  processEvents(source: EventSource): TableEvent[] | undefined {
    let hasProgressed = false;
    for (
      ;
      !this.sink.isFull && this.committedTableEvents === undefined && !this.metadataQuery;
      hasProgressed = true
    ) {
      if (this.nextBufferedIndex !== undefined) {
        this.emitBufferedRows(this.nextBufferedIndex);
        continue;
      }
      const event = this.takeNextEvent(source);
      if (event === undefined) return hasProgressed ? [] : undefined;
      this.handleEvent(event);
    }
    const committedTableEvents = this.committedTableEvents ?? [];
    this.committedTableEvents = undefined;
    return committedTableEvents;
  }

  /** Must be awaited after `processEvents`. */
  async waitForMetadata(): Promise<void> {
    await this.metadataQuery;
    this.metadataQuery = undefined;
  }

  private takeNextEvent(source: EventSource): Buffer | undefined {
    const payloadEvent = this.payloadEvents?.next().value;
    if (payloadEvent) return payloadEvent;
    this.payloadEvents = undefined;
    const event = source.take();
    if (event !== undefined) this.dependencies.positionTracker.recordEvent(event);
    return event;
  }

  private handleEvent(event: Buffer): void {
    const { buffer, dependencies } = this;
    const type = events.getEventType(event);
    buffer.countEventBytes(event);
    if (isRowsEvent(type)) {
      const table = dependencies.tableResolver.resolveTable(event);
      // A table may be added to the job between XA PREPARE and XA COMMIT.
      if (table && (this.xa || this.needsRows(table.key))) {
        buffer.add(table, event);
      }
    } else if (type === EventType.TableMap) dependencies.tableResolver.registerTableMap(event);
    else if (events.isGtid(event)) this.startTransaction(event);
    else if (type === EventType.Xid) this.endTransaction();
    else if (events.isOversized(event) && !events.isIgnorable(event))
      this.invalidateAllTables(OVERSIZED_EVENT_CAUSE);
    else if (isQuery(type)) this.handleQueryEvent(event);
    else this.handleUncommonEvent(event, type);

    if (!buffer.isOverflowing || this.state === 'ending') return;
    if (this.xa) buffer.evictRows();
    else this.nextBufferedIndex = 0;
  }

  private needsRows(key: TableKey): boolean {
    const { sink } = this;
    return (
      !!(sink.getTable(key) ?? sink.skipped?.getTable(key)) ||
      this.dependencies.parentDecoder.hasTable(key)
    );
  }

  private handleUncommonEvent(event: Buffer, type: EventType): void {
    if (type === EventType.TransactionPayload) this.payloadEvents = decompressTransaction(event);
    else if (type === EventType.XaPrepare) this.handleXaPrepare(event);
    else if (type === EventType.Incident) this.invalidateAllTables('the server logged an incident');
    else if (events.isIgnorable(event)) {
      if (this.state === 'idle') this.dependencies.positionTracker.markBoundary();
    } else {
      const { file, offset } = this.dependencies.positionTracker.point;
      throw createUnreadableBinlogError(
        `the event that ends at ${file}:${offset} has the unknown type ${type}`,
      );
    }
  }

  /** Handles an event that may represent a change to any table. */
  private invalidateAllTables(cause: string): void {
    this.tableEvents.push(...this.dependencies.queryHandler.invalidateAllTables(cause));
    if (this.state !== 'open') this.endTransaction();
  }

  private startTransaction(gtidEvent: Buffer): void {
    const { positionTracker } = this.dependencies;
    // A crash interrupted the previous transaction, and recovery rolled it back.
    if (this.state !== 'idle') {
      this.rollBack();
      this.buffer.reset();
    }
    // The server may have skipped transactions that the job read from another server.
    positionTracker.markBoundary(events.getEventSize(gtidEvent, 0));
    this.gtidEvent = gtidEvent;
    this.lastTransactionPoint.file = positionTracker.point.file;
    this.lastTransactionPoint.offset = positionTracker.point.offset;
    const isMariadb = events.getEventType(gtidEvent) === EventType.MariadbGtid;
    this.state = isMariadb && !events.isStandalone(gtidEvent) ? 'open' : 'started';
    this.xa =
      isMariadb && events.isXaStart(gtidEvent)
        ? { start: { ...this.lastTransactionPoint } }
        : undefined;
  }

  private handleQueryEvent(event: Buffer): void {
    if (isBegin(event)) {
      this.state = 'open';
      return;
    }
    if (this.gtidEvent && events.isUncommittedAlter(this.gtidEvent)) return this.endTransaction();
    const query = readQuery(event);
    if (query === undefined) return this.invalidateAllTables(OVERSIZED_EVENT_CAUSE);
    const result = this.dependencies.queryHandler.handleQuery(query, this.state === 'open');
    if (Array.isArray(result)) this.tableEvents.push(...result);
    else if (result instanceof Promise)
      this.metadataQuery = result.then((resolved) => void this.tableEvents.push(...resolved));
    else this.handleTransactionControl(result);
    if (this.state !== 'open') this.endTransaction();
  }

  private handleTransactionControl(statement: TransactionControl): void {
    switch (statement.kind) {
      case 'begin':
        this.state = 'open';
        break;
      case 'commit':
        this.state = 'ending';
        break;
      case 'rollback':
        this.rollBack();
        this.state = 'ending';
        break;
      case 'savepoint':
        this.buffer.addSavepoint(statement.name);
        break;
      case 'rollbackTo':
        this.rollBack(statement.name);
        break;
      case 'xaStart':
        this.state = 'open';
        this.xa = { start: { ...this.lastTransactionPoint } };
        break;
      case 'xaEnd':
        this.xa = { ...this.xa, xid: statement.xid };
        break;
      default:
        this.completeXaTransaction(statement.xid, statement.kind === 'xaCommit');
    }
  }

  private rollBack(savepoint?: string): void {
    const emittedTables = this.buffer.rollBack(savepoint);
    if (this.xa) this.xa.start = undefined;
    else
      this.invalidateTables(emittedTables, 'a large transaction was logged and then rolled back');
  }

  private handleXaPrepare(event: Buffer): void {
    const { buffer, xa } = this;
    if (events.isOnePhase(event))
      this.invalidateOverflowedTables([...buffer.evictedTables.values()]);
    else {
      // Statements are uncommitted too, so their tables are invalidated at XA COMMIT.
      for (const { table } of this.tableEvents.splice(0))
        buffer.evictedTables.set(toTableKey(table), table);
      this.dependencies.preparedTransactions.add(xa?.xid ?? '', buffer, xa?.start);
      buffer.reset();
    }
    this.endTransaction();
  }

  private completeXaTransaction(xid: string, isCommitted: boolean): void {
    const transaction = this.dependencies.preparedTransactions.markCompleted(xid);
    if (!isCommitted) return;
    this.xaCommitCount++;
    if (transaction === undefined) {
      const cause = 'an XA transaction was committed whose rows the job has not read';
      this.tableEvents.push(...this.dependencies.queryHandler.invalidateAllTables(cause));
      return;
    }
    transaction.events.forEach((event, index) => this.buffer.add(transaction.tables[index], event));
    this.invalidateOverflowedTables(transaction.overflowedTables);
  }

  private invalidateOverflowedTables(tables: SourceTableId[]): void {
    for (const table of tables) this.sink.parents?.invalidateRows(toTableKey(table));
    this.invalidateTables(tables, 'an XA transaction was too large to buffer until its commit');
  }

  private invalidateTables(tables: SourceTableId[], cause: string): void {
    for (const table of tables) {
      const hasEvent = this.tableEvents.some((event) => isSameTable(event.table, table));
      if (!hasEvent && this.sink.getTable(toTableKey(table)))
        this.tableEvents.push({ kind: 'invalidated', table, cause });
    }
  }

  private endTransaction(): void {
    this.state = 'ending';
    this.emitBufferedRows(0);
  }

  private emitBufferedRows(startIndex: number): void {
    const { buffer, sink } = this;
    const { parentDecoder } = this.dependencies;
    for (let index = startIndex; index < buffer.events.length; index++) {
      const { id, key, map } = buffer.tables[index];
      const capturedTable = sink.getTable(key);
      const table = capturedTable ?? sink.skipped?.getTable(key);
      const decoder = (
        capturedTable ? this.dependencies.decoder : this.dependencies.skippedDecoder
      ) as RowDecoder;
      const isParent = parentDecoder.hasTable(key);
      if (table === undefined && !isParent) continue;
      if (
        sink.isFull ||
        (this.metadataQuery = (table && decoder.prepare(table)) ?? parentDecoder.prepareTable(key))
      ) {
        this.nextBufferedIndex = index;
        return;
      }
      const event = buffer.events[index];
      if (isParent) parentDecoder.emitRows(buffer.tables[index], event);
      if (table === undefined) continue;
      const decodeFailure = events.isOversized(event)
        ? CHANGE_TOO_LARGE_CAUSE
        : decoder.decode(events.getEventType(event), map, table, event, events.HEADER_BYTES);
      if (decodeFailure === undefined) continue;
      this.invalidateTables(
        [id],
        decodeFailure === CHANGE_TOO_LARGE_CAUSE ? handleOversizedChange(table) : decodeFailure,
      );
    }
    this.nextBufferedIndex = undefined;
    if (this.state === 'ending') this.finishTransaction();
    else buffer.evictRows();
  }

  private finishTransaction(): void {
    this.dependencies.positionTracker.recordCommit(this.gtidEvent);
    this.dependencies.preparedTransactions.deleteCompleted();
    this.buffer.reset();
    this.state = 'idle';
    this.lastGtidEvent = this.gtidEvent;
    this.gtidEvent = this.xa = undefined;
    if (this.tableEvents.length === 0) return;
    this.committedTableEvents = this.tableEvents;
    this.tableEvents = [];
  }
}
