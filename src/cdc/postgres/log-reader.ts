import { TableKey, toTableId, toTableKey } from '../../common/table-id';
import { pollUntil } from '../poll';
import { createWrongServerError } from '../position-lost';
import { handleOversizedChange } from '../row-limit';
import type { ChangeSink, LogReader, Position, TableEvent } from '../source';
import { createHistory, getHistory, WalHistory, verifyHistory } from './history';
import { recordNewPartition } from './partitions';
import * as pgoutput from './pgoutput';
import { getLsn, ServerIdentity, createPosition } from './position';
import { ReplicationStream } from './replication-stream';
import { RowChangeDecoder } from './row-changes';
import {
  isMatchingRelation,
  createTableReplacedEvent,
  SchemaChangeDetector,
} from './schema-changes';
import { readServerIdentity, Server } from './server';
import { assertSlotRetainsLsn, ensureSlotInactive } from './slot';
import type { PostgresTableMapping } from './table';
import { findInvisibleXids } from './visibility';

const { BEGIN, COMMIT, DELETE, INSERT, KEEPALIVE, ORIGIN, RELATION, TRUNCATE, TYPE, UPDATE } =
  pgoutput;

/** Above this lag, the reader accumulates messages: it favors throughput over latency. */
const BATCHING_LAG_MS = 1000;
/** Above this count, `read` prunes the visible xids from `uncheckedXids`. */
const MAX_UNCHECKED_TRANSACTIONS = 100_000;
/** It also prunes at this interval, well before the xids wrap around and compare as future ones. */
const MAX_UNCHECKED_MS = 60_000;

interface Relation extends pgoutput.RelationMessage {
  /** The key of the table that has this name in the job's schema. */
  key: TableKey;
  /** The decoder for the version of the captured table that last matched this message. */
  changes?: RowChangeDecoder;
  /** Like `changes`, for `ChangeSink.skipped`. */
  skippedChanges?: RowChangeDecoder;
}

export class PostgresLogReader implements LogReader {
  inTransaction = false;
  commitTime: number | undefined;
  private stream: ReplicationStream;
  private readonly relations = new Map<number, Relation>();
  private identity!: ServerIdentity;
  private lsn = 0n;
  private confirmedLsn = 0n;
  private xid = 0;
  private initialHistory!: WalHistory;
  private lastBegin: Buffer | undefined;
  /** Transactions that were read and may not be visible to queries yet. */
  private uncheckedXids: number[] = [];
  private lastPruneTime = Date.now();
  /** The OID of the last RELATION message, if it came after the last row. */
  private lastDescribedOid: number | undefined;
  /** A row change that is deferred until the worker has handled its table's schema change. */
  private deferredMessage: Buffer | undefined;

  constructor(
    private readonly server: Server,
    private readonly schemaChanges: SchemaChangeDetector,
    private readonly reconnectLsns: Set<bigint>,
    private readonly sink: ChangeSink,
  ) {
    this.stream = new ReplicationStream(server);
  }

  get position(): Position {
    const history = this.lastBegin ? createHistory(this.lastBegin) : this.initialHistory;
    return { ...createPosition(this.lsn, this.identity), ...history };
  }

  /** `isReconnect` skips the history check: a new sender may send what the old one omitted. */
  async open(from: Position, isReconnect = false): Promise<void> {
    this.lsn = getLsn(from);
    this.initialHistory = getHistory(from);
    for (const reconnectLsn of this.reconnectLsns)
      if (reconnectLsn <= this.lsn) this.reconnectLsns.delete(reconnectLsn);
    this.identity = await readServerIdentity(this.server);
    if (from.systemId !== this.identity.systemId) {
      throw createWrongServerError(
        `The job's position belongs to another PostgreSQL server (system identifier ${from.systemId}, but connected to ${this.identity.systemId})`,
      );
    }
    await assertSlotRetainsLsn(this.server, this.lsn);
    await ensureSlotInactive(this.server);
    if (!isReconnect) {
      await verifyHistory(this.server, from, this.identity, (oid) => this.isRequired(oid));
    }
    await this.stream.start(from, this.identity);
    // Check again: until the stream started, another client could advance the slot.
    await assertSlotRetainsLsn(this.server, this.lsn);
  }

  async read(waitMs: number): Promise<TableEvent[]> {
    const { queue } = this.stream;
    const isPruneDue = Date.now() - this.lastPruneTime > MAX_UNCHECKED_MS;
    if (this.uncheckedXids.length > (isPruneDue ? 0 : MAX_UNCHECKED_TRANSACTIONS))
      await this.pruneVisibleXids();
    if (this.deferredMessage === undefined) {
      if (Date.now() - (this.commitTime ?? Infinity) > BATCHING_LAG_MS)
        await queue.coalesceMessages();
      await queue.waitForMessage(waitMs);
    }
    for (let message = this.deferredMessage ?? queue.take(); message; message = queue.take()) {
      this.deferredMessage = undefined;
      const events = this.handleMessage(message);
      if (events) return events;
      if (this.sink.isFull) break;
    }
    return [];
  }

  async waitUntilVisible(): Promise<void> {
    let pendingXids = [...this.uncheckedXids];
    if (pendingXids.length === 0) return;
    const checkedXids = new Set(pendingXids);
    await pollUntil(
      async () => (pendingXids = await findInvisibleXids(this.server, pendingXids)).length === 0,
    );
    this.uncheckedXids = this.uncheckedXids.filter((xid) => !checkedXids.has(xid));
  }

  confirmPosition(position: Position): void {
    this.confirmedLsn = getLsn(position);
    this.stream.confirmLsn(this.confirmedLsn);
  }

  async close(): Promise<void> {
    this.stream.close();
  }

  /** Whether earlier senders sent every change to `oid`. That is unknown before a reconnect LSN. */
  private isRequired(oid: number): boolean {
    return this.reconnectLsns.size === 0 && [...this.schemaChanges.getTableKeys(oid)].length > 0;
  }

  private async pruneVisibleXids(): Promise<void> {
    this.uncheckedXids = await findInvisibleXids(this.server, this.uncheckedXids);
    this.lastPruneTime = Date.now();
  }

  private handleMessage(message: Buffer): TableEvent[] | Promise<TableEvent[]> | undefined {
    switch (message[0]) {
      case INSERT:
      case UPDATE:
      case DELETE:
        return this.handleRowChange(message);
      case BEGIN:
        if (this.hasReachedReconnectLsn(pgoutput.readBeginCommitLsn(message)))
          return this.reconnect();
        this.inTransaction = true;
        this.lastBegin = message;
        this.xid = pgoutput.readBeginXid(message);
        this.commitTime = Math.floor(pgoutput.readBeginCommitTime(message));
        this.uncheckedXids.push(this.xid);
        // All earlier commits were received. A reader that starts here receives this one again.
        return this.advanceLsn(pgoutput.readBeginCommitLsn(message));
      case COMMIT:
        this.inTransaction = false;
        return this.advanceLsn(pgoutput.readCommitEndLsn(message));
      case KEEPALIVE: {
        const lsn = this.stream.takeKeepalive(message);
        if (this.inTransaction) return undefined;
        return this.hasReachedReconnectLsn(lsn) ? this.reconnect() : this.advanceLsn(lsn);
      }
      case RELATION: {
        const relation = pgoutput.parseRelation(message);
        const key = toTableKey({ schema: this.server.spec.schema, name: relation.name });
        this.relations.set(relation.oid, { ...relation, key });
        this.lastDescribedOid = relation.oid;
        this.schemaChanges.partitionRewrites.recordRelation(relation.oid, this.xid);
        return;
      }
      case TRUNCATE:
        return this.handleTruncate(message);
      case pgoutput.OVERSIZED:
        return this.handleOversizedChange(message.subarray(1));
      case ORIGIN:
      case TYPE:
        return;
      default:
        throw pgoutput.createProtocolError();
    }
  }

  private hasReachedReconnectLsn(lsn: bigint): boolean {
    return (
      this.reconnectLsns.size > 0 &&
      [...this.reconnectLsns].some((reconnectLsn) => reconnectLsn <= lsn)
    );
  }

  /** All commits before the lowest reconnect LSN were received. The new sender skips them. */
  private async reconnect(): Promise<TableEvent[]> {
    this.advanceLsn([...this.reconnectLsns].reduce((a, b) => (a < b ? a : b)));
    this.stream.close();
    this.stream = new ReplicationStream(this.server);
    const position = { ...this.position, historyReconnectLsn: String(this.lsn) };
    this.lastBegin = undefined;
    await this.open(position, true);
    this.stream.confirmLsn(this.confirmedLsn);
    return [];
  }

  private advanceLsn(lsn: bigint): undefined {
    if (lsn > this.lsn) this.lsn = lsn;
    return undefined;
  }

  private handleRowChange(message: Buffer): TableEvent[] | Promise<TableEvent[]> | undefined {
    const relation = this.getRelation(pgoutput.readRelationOid(message));
    const { lastDescribedOid = relation.oid } = this;
    this.lastDescribedOid = undefined;
    if (relation.changes === undefined || !this.isCurrent(relation.changes)) {
      const table = this.findCapturedTable(relation);
      if (table === undefined) return void this.emitSkippedRow(relation, message);
      if (!isMatchingRelation(relation, table.source)) {
        this.deferredMessage = message;
        this.lastDescribedOid = lastDescribedOid;
        return this.resolveSchemaChange(relation, table);
      }
      relation.changes = new RowChangeDecoder(table, relation, this.server);
    }
    const { source } = relation.changes.table;
    if (!relation.changes.decodeChange(message, this.sink)) {
      const cause = 'a change in the WAL is missing its key';
      return [{ kind: 'invalidated', table: toTableId(source), cause }];
    }
    // A partition's RELATION message directly precedes its first row, which has the root's OID.
    const event =
      lastDescribedOid === relation.oid ? undefined : recordNewPartition(source, lastDescribedOid);
    return event && [event];
  }

  private emitSkippedRow(relation: Relation, message: Buffer): void {
    const { skipped } = this.sink;
    const table = skipped?.getTable(relation.key) as PostgresTableMapping | undefined;
    if (!skipped || !table) return;
    if (relation.skippedChanges?.table !== table) {
      if (!isMatchingRelation(relation, table.source)) return;
      relation.skippedChanges = new RowChangeDecoder(table, relation, this.server);
    }
    relation.skippedChanges.decodeChange(message, skipped);
  }

  private async resolveSchemaChange(
    relation: Relation,
    { source }: PostgresTableMapping,
  ): Promise<TableEvent[]> {
    // The catalog shows the change only once its transaction is visible.
    await this.waitUntilVisible();
    return [await this.schemaChanges.resolveSchemaChange(relation, source, this.xid)];
  }

  private handleOversizedChange(messagePrefix: Buffer): TableEvent[] | undefined {
    this.lastDescribedOid = undefined;
    const table = this.findCapturedTable(this.getRelation(pgoutput.readRelationOid(messagePrefix)));
    return (
      table && [
        {
          kind: 'invalidated',
          table: toTableId(table.source),
          cause: handleOversizedChange(table),
        },
      ]
    );
  }

  private handleTruncate(message: Buffer): TableEvent[] | undefined {
    this.lastDescribedOid = undefined;
    const events = pgoutput.readTruncatedOids(message).flatMap((oid): TableEvent[] => {
      const source = this.findCapturedTable(this.getRelation(oid))?.source;
      if (source === undefined) return [];
      const table = toTableId(source);
      if (source.detail.oid !== oid) return [createTableReplacedEvent(table)];
      this.schemaChanges.partitionRewrites.recordTruncation(source, this.xid);
      return [{ kind: 'truncated', table }];
    });
    return events.length > 0 ? events : undefined;
  }

  private getRelation(oid: number): Relation {
    const relation = this.relations.get(oid);
    if (relation === undefined) throw pgoutput.createProtocolError();
    return relation;
  }

  private isCurrent({ table, tableKey }: RowChangeDecoder): boolean {
    return this.sink.getTable(tableKey) === table;
  }

  /** Finds the captured table by `oid`, since it may have been renamed, or else by `key`. */
  private findCapturedTable({ oid, schema, key }: Relation): PostgresTableMapping | undefined {
    const findTable = (tableKey: TableKey) =>
      this.sink.getTable(tableKey) as PostgresTableMapping | undefined;
    for (const knownKey of this.schemaChanges.getTableKeys(oid)) {
      const table = findTable(knownKey);
      if (table?.source.detail.oid === oid) return table;
    }
    return schema === this.server.spec.schema ? findTable(key) : undefined;
  }
}
