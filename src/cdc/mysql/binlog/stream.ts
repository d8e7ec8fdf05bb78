import { ConnectionEvictedError, StallError } from '../../../common/errors';
import { MessageQueue } from '../../message-queue';
import { createPositionLostError } from '../../position-lost';
import { MESSAGE_PREFIX_BYTES } from '../../row-limit';
import type { Connection } from '../connection';
import { MysqlGtids } from '../gtid';
import { FIRST_EVENT_OFFSET, BinlogCoordinates } from '../position';
import type { MysqlServer } from '../server';
import { getErrorNumber } from '../server-errors';
import { computeCrc32 } from './crc32';
import { EventType, HEADER_BYTES, isOversized } from './events';

export type StreamStart = BinlogCoordinates | { gtids: string };

export interface ReplicaIdentity {
  serverId: number;
  /** The host name that the server lists for the replica. */
  name: string;
}

const COM_BINLOG_DUMP = 0x12;
const COM_REGISTER_SLAVE = 0x15;
const COM_BINLOG_DUMP_GTID = 0x1e;
const DUMP_NON_BLOCKING = 1;
const DUMP_THROUGH_GTID = 4;
const EOF_PACKET = 0xfe;
const CHECKSUM_BYTES = 4;
const HEARTBEAT_MS = 1000;
const MIN_READ_TIMEOUT_MS = 3 * HEARTBEAT_MS;
const MAX_READ_TIMEOUT_MS = 60_000;

const SESSION_SETTINGS = [
  // Declares checksum support, and omits the checksum of the event that precedes the first file.
  ...['master', 'source'].map((term) => `@${term}_binlog_checksum = 'NONE'`),
  ...['master', 'source'].map((term) => `@${term}_heartbeat_period = ${HEARTBEAT_MS * 1e6}`),
  // Makes MariaDB send its GTID events unmodified.
  '@mariadb_slave_capability = 4',
];

class EndOfBinlogError extends Error {
  constructor() {
    super('The source stopped sending its binlog');
  }
}

/** The binlog events of one connection, with their checksums verified and removed. */
export class BinlogStream {
  private readonly queue: MessageQueue;
  private checksumBytes = 0;

  /** With `replica`, the stream waits for new events. Otherwise it stops at the binlog's end. */
  static async open(
    server: MysqlServer,
    start: StreamStart,
    replica?: ReplicaIdentity,
  ): Promise<BinlogStream> {
    const connection = await server.pool.connect();
    try {
      await server.verifyIdentity(connection);
      await connection.query(`SET ${SESSION_SETTINGS.join(', ')}`);
      if (replica)
        await connection.runCommand(encodeRegisterCommand(replica), { onPacket: () => true });
      let command: Buffer;
      if (!('gtids' in start)) command = encodeDumpCommand(start, replica);
      else if (server.flavor === 'mysql') command = encodeGtidDumpCommand(start.gtids, replica);
      else {
        await connection.query('SET @slave_connect_state = ?', [start.gtids]);
        command = encodeDumpCommand({ file: '', offset: FIRST_EVENT_OFFSET }, replica);
      }
      const { readTimeoutMs } = server.pool.options;
      const timeoutMs = Math.max(Math.min(readTimeoutMs, MAX_READ_TIMEOUT_MS), MIN_READ_TIMEOUT_MS);
      const stream = new BinlogStream(connection, command, timeoutMs, replica);
      // The server's first response is an event or an error.
      await stream.wait(2 * timeoutMs);
      return stream;
    } catch (error) {
      connection.close();
      throw error;
    }
  }

  private constructor(
    private readonly connection: Connection,
    command: Buffer,
    readTimeoutMs: number,
    replica: ReplicaIdentity | undefined,
  ) {
    this.queue = new MessageQueue(connection);
    connection.runCommand(command, this, readTimeoutMs).then(
      () => this.queue.fail(new EndOfBinlogError()),
      (error: Error) => this.queue.fail(classifyDumpError(error, replica)),
    );
  }

  take(): Buffer | undefined {
    return this.queue.take();
  }

  /** Resolves once there is an event, or after `milliseconds`. Rejects if the stream has failed. */
  wait(milliseconds: number): Promise<void> {
    return this.queue.waitForMessage(milliseconds);
  }

  close(): void {
    this.connection.close();
  }

  onPacket(bytes: Buffer, start: number, end: number): boolean {
    if (bytes[start] === EOF_PACKET) return true;
    const eventStart = start + 1;
    if (end - eventStart < HEADER_BYTES)
      throw createUnreadableBinlogError('an event is shorter than its header');
    const isFormatDescription = bytes[eventStart + 4] === EventType.FormatDescription;
    // This event ends with the file's checksum algorithm and a checksum field, even if unused.
    if (isFormatDescription)
      this.checksumBytes = bytes[end - CHECKSUM_BYTES - 1] ? CHECKSUM_BYTES : 0;
    const eventEnd = end - this.checksumBytes;
    if (this.checksumBytes > 0 && !isFormatDescription) {
      const isChecksumValid =
        computeCrc32(bytes, eventStart, eventEnd) === bytes.readInt32LE(eventEnd);
      if (
        !isChecksumValid &&
        !(end - start === MESSAGE_PREFIX_BYTES && isOversized(bytes, eventStart))
      ) {
        throw createUnreadableBinlogError('an event does not match its checksum');
      }
    }
    this.queue.push(bytes.subarray(eventStart, eventEnd));
    return false;
  }
}

/** Calls `visit` for each event from `start`, until it returns true or the binlog ends. */
export async function scanBinlog(
  server: MysqlServer,
  start: BinlogCoordinates,
  visit: (event: Buffer) => boolean,
): Promise<void> {
  const stream = await BinlogStream.open(server, start);
  try {
    while (true) {
      const event = stream.take();
      if (event === undefined) await stream.wait(MAX_READ_TIMEOUT_MS);
      else if (visit(event)) return;
    }
  } catch (error) {
    if (!(error instanceof EndOfBinlogError)) throw error;
  } finally {
    stream.close();
  }
}

export function createUnreadableBinlogError(cause: string): StallError {
  return new StallError(
    'LogUnreadable',
    `The binlog cannot be read: ${cause}. Resync the job to snapshot its tables again and resume from the end of the binlog.`,
  );
}

const ER_SOURCE_FATAL_ERROR_READING_BINLOG = 1236;
const POSITION_LOST_PATTERN =
  /purged|too old|could not find|not in the master's binlog|more GTIDs|file size/i;

function classifyDumpError(error: Error, replica: ReplicaIdentity | undefined): Error {
  if (/same server_uuid\/server_id/.test(error.message)) {
    return new ConnectionEvictedError(
      'ServerIdInUse',
      `Another client took over the binlog connection with server ID ${replica?.serverId}. Set a unique serverId for each job and replica.`,
    );
  }
  if (getErrorNumber(error) !== ER_SOURCE_FATAL_ERROR_READING_BINLOG) return error;
  // The rest of a long message is advice that applies only to replicas.
  const [cause] = error.message.split(/\.+ |; |\.+$/);
  return POSITION_LOST_PATTERN.test(error.message)
    ? createPositionLostError(`The source's binlog does not have the job's position (${cause})`)
    : createUnreadableBinlogError(cause);
}

function encodeUint(value: number, size: number): Buffer {
  const bytes = Buffer.alloc(size);
  bytes.writeUIntLE(value, 0, Math.min(size, 6));
  return bytes;
}

function encodeRegisterCommand({ serverId, name }: ReplicaIdentity): Buffer {
  const host = Buffer.from(name);
  // An empty user and password, then port, rank and source ID.
  const emptyFields = Buffer.alloc(1 + 1 + 2 + 4 + 4);
  return Buffer.concat([
    Buffer.of(COM_REGISTER_SLAVE),
    encodeUint(serverId, 4),
    encodeUint(host.length, 1),
    host,
    emptyFields,
  ]);
}

function encodeDumpCommand(
  { file, offset }: BinlogCoordinates,
  replica: ReplicaIdentity | undefined,
): Buffer {
  return Buffer.concat([
    Buffer.of(COM_BINLOG_DUMP),
    encodeUint(offset, 4),
    encodeUint(replica ? 0 : DUMP_NON_BLOCKING, 2),
    encodeUint(replica?.serverId ?? 0, 4),
    Buffer.from(file),
  ]);
}

function encodeGtidDumpCommand(gtids: string, replica: ReplicaIdentity | undefined): Buffer {
  const encodedGtids = new MysqlGtids(gtids).encode();
  return Buffer.concat([
    Buffer.of(COM_BINLOG_DUMP_GTID),
    encodeUint(DUMP_THROUGH_GTID, 2),
    encodeUint(replica?.serverId ?? 0, 4),
    encodeUint(0, 4), // No file name.
    encodeUint(FIRST_EVENT_OFFSET, 8),
    encodeUint(encodedGtids.length, 4),
    encodedGtids,
  ]);
}
