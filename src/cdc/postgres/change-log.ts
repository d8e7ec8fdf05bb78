import type { Problem } from '../../common/errors';
import { TableKey, toTableKey } from '../../common/table-id';
import type {
  ChangeLog,
  ChangeSink,
  LagMeasurement,
  LogReader,
  Position,
  TableEvent,
} from '../source';
import { findExtendedTables } from './added-columns';
import { PostgresLogReader } from './log-reader';
import { createPosition, getLsn, parseLsn } from './position';
import { Publisher, unpublishBlockedTables } from './publisher';
import { SchemaChangeDetector } from './schema-changes';
import { readServerIdentity, Server } from './server';
import { readSlot, resolveStartLsn } from './slot';
import type { Table } from './table';
import { readFlushLsn, readInsertLsn } from './visibility';

/** The WAL, as the job's publication and replication slot expose it. */
export class PostgresChangeLog implements ChangeLog {
  private readonly schemaChanges: SchemaChangeDetector;
  private readonly publisher: Publisher;
  private readonly readers: LogReader[] = [];

  constructor(private readonly server: Server) {
    this.schemaChanges = new SchemaChangeDetector(server);
    this.publisher = new Publisher(server);
  }

  async setCapturedTables(tables: Table[]): Promise<void> {
    this.schemaChanges.recordTableKeys(tables);
    await this.publisher.publishTables(tables);
  }

  prepareTables(tables: Table[]): Promise<Map<TableKey, Problem>> {
    return this.publisher.prepareTables(tables);
  }

  unblockWrites(): Promise<void> {
    return unpublishBlockedTables(this.server);
  }

  async resolveStartPosition(offset: string, newTables: Table[] = []): Promise<Position> {
    return this.resolvePosition(await resolveStartLsn(this.server, offset, newTables));
  }

  async getCurrentPosition(): Promise<Position> {
    return this.resolvePosition(await readInsertLsn(this.server));
  }

  async openReader(
    from: Position,
    sink: ChangeSink,
    streamStartPositions: Position[] = [],
  ): Promise<LogReader> {
    const { server, schemaChanges, publisher } = this;
    for (const position of streamStartPositions) publisher.reconnectLsns.add(getLsn(position));
    const reader = new PostgresLogReader(server, schemaChanges, publisher.reconnectLsns, sink);
    this.readers.push(reader);
    try {
      await reader.open(from);
      return reader;
    } catch (error) {
      await reader.close();
      throw error;
    }
  }

  async measureLag(position: Position): Promise<LagMeasurement> {
    const restartLsn = (await readSlot(this.server))?.restart;
    const end = await readFlushLsn(this.server);
    const countBytesSince = (lsn: bigint) => Math.max(Number(end - lsn), 0);
    return {
      end: await this.resolvePosition(end),
      lagBytes: countBytesSince(getLsn(position)),
      retainedBytes: restartLsn ? countBytesSince(parseLsn(restartLsn)) : undefined,
    };
  }

  async detectUnloggedChanges(tables: Table[]): Promise<TableEvent[]> {
    const events = await this.schemaChanges.detectUnloggedChanges(tables);
    // A sender that decoded a write to a table before it was attached as a partition may omit its
    // later changes too. An event with `resolve` is never about an attached partition.
    const invalidatedKeys = new Set(
      events.flatMap((event) =>
        event.kind === 'invalidated' && !event.resolve ? toTableKey(event.table) : [],
      ),
    );
    for (const table of tables) {
      if (table.detail.partitions && invalidatedKeys.has(toTableKey(table)))
        this.publisher.requireReconnect(table);
    }
    return events;
  }

  findExtendedTables(tables: Table[]): Promise<Table[]> {
    return findExtendedTables(this.server, tables);
  }

  async closeReaders(): Promise<void> {
    await Promise.all(this.readers.map((reader) => reader.close()));
  }

  private async resolvePosition(lsn: bigint): Promise<Position> {
    return createPosition(lsn, await readServerIdentity(this.server));
  }
}
