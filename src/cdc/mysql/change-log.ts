import type { MysqlSpec } from '../../api/spec';
import type {
  ChangeLog,
  ChangeSink,
  LagMeasurement,
  LogReader,
  Position,
  TableEvent,
} from '../source';
import type { SourceTable } from '../table';
import { TableMapResolver } from './binlog/table-map-resolver';
import { IgnoredWriteTracker } from './binlog/ignored-writes';
import { ParentRowDecoder } from './binlog/parent-row-decoder';
import { PreparedTransactionStore } from './binlog/prepared-transactions';
import { BinlogPositionTracker } from './binlog/position-tracker';
import { QueryEventHandler } from './binlog/query-event-handler';
import { BinlogStream } from './binlog/stream';
import { confirmRenames } from './binlog/temporary-tables';
import { TransactionAssembler } from './binlog/transaction-assembler';
import { BinlogReader } from './log-reader';
import {
  readPurgedGtids,
  readBinlogCreationTime,
  resolveOffset,
  resolveStreamStart,
  addMissingGtids,
} from './log-start';
import { asMysqlPosition, getCoordinates, isAtOrAfter } from './position';
import { chooseReplicaIdentity } from './replica';
import { RowDecoder } from './row-decoder';
import type { BinlogTable, SchemaReader } from './schema-reader';
import type { MysqlServer } from './server';
import { readCollationCharsets } from './snapshot';
import { CommitVisibility } from './visibility/visibility';

const CURRENT_POSITION_OFFSETS = ['initial', 'snapshot', 'latest'];

/** The binlog. `serverId` is the spec's replica ID, which otherwise derives from `jobUid`. */
export class MysqlChangeLog implements ChangeLog {
  private readonly visibility: CommitVisibility;

  constructor(
    private readonly server: MysqlServer,
    private readonly schemaReader: SchemaReader,
    private readonly jobUid: string,
    private readonly serverId: MysqlSpec['serverId'],
  ) {
    this.visibility = new CommitVisibility(server);
  }

  /** The binlog contains every table, so this only registers the table names. */
  async setCapturedTables(tables: SourceTable[]): Promise<void> {
    for (const { name } of tables) this.schemaReader.registerTableName(name);
  }

  async resolveStartPosition(offset: string): Promise<Position> {
    const { server } = this;
    const position = await (CURRENT_POSITION_OFFSETS.includes(offset)
      ? this.visibility.getCurrentPosition()
      : resolveOffset(server, offset));
    if (position.file === undefined) return position;
    return { ...position, fileTime: await readBinlogCreationTime(server, position.file) };
  }

  getCurrentPosition(): Promise<Position> {
    return this.visibility.getCurrentPosition();
  }

  async openReader(position: Position, sink: ChangeSink): Promise<LogReader> {
    const { server, schemaReader } = this;
    const from = asMysqlPosition(position);
    const start = await resolveStreamStart(server, from);
    const replica = await chooseReplicaIdentity(server, this.jobUid, this.serverId);
    const positionTracker = new BinlogPositionTracker(
      server,
      await addMissingGtids(server, from),
      await readPurgedGtids(server),
    );
    const charsets = await readCollationCharsets(server.pool);
    const ignoredWrites = new IgnoredWriteTracker(server, positionTracker, from);
    const dependencies = {
      positionTracker,
      ignoredWrites,
      tableResolver: new TableMapResolver(schemaReader),
      decoder: new RowDecoder(server.pool, sink),
      skippedDecoder: sink.skipped && new RowDecoder(server.pool, sink.skipped),
      parentDecoder: new ParentRowDecoder(server.pool, sink.parents),
      preparedTransactions: new PreparedTransactionStore(),
      queryHandler: new QueryEventHandler(
        server,
        schemaReader,
        charsets,
        positionTracker,
        ignoredWrites,
        sink,
      ),
    };
    await dependencies.preparedTransactions.restore(server, from, dependencies.tableResolver);
    const stream = await BinlogStream.open(server, start, replica);
    return new BinlogReader(
      stream,
      new TransactionAssembler(dependencies, sink),
      this.visibility,
      (events) => this.confirmEvents(events),
    );
  }

  async measureLag(position: Position): Promise<LagMeasurement> {
    const { server } = this;
    const end = await server.readPositionAt(await server.readBinlogStatus());
    if (isAtOrAfter(server.flavor, asMysqlPosition(position), end)) return { end, lagBytes: 0 };
    const files = await server.listBinlogFiles();
    // Until the position has coordinates on this server, estimate the lag as the last file's size.
    const coordinates = position.server === server.identity ? getCoordinates(position) : undefined;
    const { file, offset } = coordinates ?? { file: end.file, offset: 0 };
    const index = files.findIndex(({ name }) => name === file);
    const bytes = files.slice(Math.max(index, 0)).reduce((sum, next) => sum + next.bytes, 0);
    return { end, lagBytes: Math.max(bytes - (index < 0 ? 0 : offset), 0) };
  }

  detectUnloggedChanges(tables: SourceTable[]): Promise<TableEvent[]> {
    return this.schemaReader.detectSchemaChanges(tables as BinlogTable[]);
  }

  /** Replaces the events that the catalog contradicts, or whose new schema cannot be decoded. */
  private async confirmEvents(events: TableEvent[]): Promise<TableEvent[]> {
    const { server, schemaReader } = this;
    const confirmed =
      server.flavor === 'mariadb'
        ? await confirmRenames(events, () => schemaReader.listTables())
        : events;
    return Promise.all(
      confirmed.map(async (event): Promise<TableEvent> => {
        const problem =
          event.kind === 'altered' &&
          (await schemaReader.validateColumns(event.definition as BinlogTable));
        return problem
          ? { kind: 'invalidated', table: event.table, cause: problem.message }
          : event;
      }),
    );
  }
}
