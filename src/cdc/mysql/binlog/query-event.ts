import { inflateBytes } from '../values/mariadb';
import { EventType, HEADER_BYTES, getServerId, getEventType } from './events';

/** A logged statement, with the settings of the session that ran it. */
export interface QueryEvent {
  /** The session's default database, or ''. */
  database: string;
  /** In the client's character set. */
  text: Buffer;
  /** The low 32 bits of `sql_mode`. */
  sqlMode: number;
  clientCollationId?: number;
  /**
   * MySQL's list of the databases that a write used, also through triggers, views and functions.
   * MySQL omits it if there are too many, or if a foreign key references one of the tables.
   */
  usedDatabases?: string[];
  /** Whether the statement failed after it had changed data. */
  failed: boolean;
  /** Identifies the client's session, also in the binlog of a replica. */
  sessionId: string;
  /** Set if the statement, or an earlier one in its stored procedure, used a temporary table. */
  isSessionSpecific: boolean;
}

const FLAGS_OFFSET = HEADER_BYTES - 2;
const THREAD_SPECIFIC_FLAG = 0x04;
const THREAD_ID_OFFSET = HEADER_BYTES;
const DATABASE_LENGTH_OFFSET = HEADER_BYTES + 8;
const ERROR_CODE_OFFSET = HEADER_BYTES + 9;
const STATUS_LENGTH_OFFSET = HEADER_BYTES + 11;
const BEGIN = Buffer.from('BEGIN');

/** The status variables that servers write, up to and including the list of databases. */
enum StatusVariable {
  Flags = 0,
  SqlMode = 1,
  AutoIncrement = 3,
  Charset = 4,
  TimeZone = 5,
  Catalog = 6,
  Locale = 7,
  DatabaseCharset = 8,
  UpdatedTables = 9,
  RelayedBytes = 10,
  Invoker = 11,
  Databases = 12,
}

const STATUS_BYTES: Partial<Record<number, number>> = {
  [StatusVariable.Flags]: 4,
  [StatusVariable.SqlMode]: 8,
  [StatusVariable.AutoIncrement]: 4,
  [StatusVariable.Charset]: 6,
  [StatusVariable.Locale]: 2,
  [StatusVariable.DatabaseCharset]: 2,
  [StatusVariable.UpdatedTables]: 8,
  [StatusVariable.RelayedBytes]: 4,
};

const UNLISTED_DATABASES = 254;

function getStatusOffset(event: Buffer): number {
  return HEADER_BYTES + (getEventType(event) === EventType.ExecuteLoadQuery ? 26 : 13);
}

function getQueryTextOffset(event: Buffer): number {
  return (
    getStatusOffset(event) +
    event.readUInt16LE(STATUS_LENGTH_OFFSET) +
    event[DATABASE_LENGTH_OFFSET] +
    1
  );
}

export function isQuery(type: EventType): boolean {
  return (
    type === EventType.Query ||
    type === EventType.ExecuteLoadQuery ||
    type === EventType.MariadbCompressedQuery
  );
}

/** Does not allocate, because MySQL starts every transaction with this event. */
export function isBegin(event: Buffer): boolean {
  const start = getQueryTextOffset(event);
  if (event.length - start !== BEGIN.length) return false;
  for (let i = 0; i < BEGIN.length; i++) if (event[start + i] !== BEGIN[i]) return false;
  return true;
}

/** Returns `undefined` if the statement is too large to decompress. */
export function readQuery(event: Buffer): QueryEvent | undefined {
  const textStart = getQueryTextOffset(event);
  const statusEnd = textStart - 1 - event[DATABASE_LENGTH_OFFSET];
  const isCompressed = getEventType(event) === EventType.MariadbCompressedQuery;
  const text = isCompressed
    ? inflateBytes(event, textStart, event.length)
    : event.subarray(textStart);
  if (text === undefined) return undefined;
  const query: QueryEvent = {
    database: event.toString('utf8', statusEnd, textStart - 1),
    text,
    sqlMode: 0,
    failed: event.readUInt16LE(ERROR_CODE_OFFSET) !== 0,
    sessionId: `${getServerId(event)}:${event.readUInt32LE(THREAD_ID_OFFSET)}`,
    isSessionSpecific: (event[FLAGS_OFFSET] & THREAD_SPECIFIC_FLAG) !== 0,
  };
  for (let offset = getStatusOffset(event); offset < statusEnd; ) {
    const code = event[offset++];
    const valueSize = STATUS_BYTES[code];
    if (code === StatusVariable.SqlMode) query.sqlMode = event.readUInt32LE(offset);
    if (code === StatusVariable.Charset) query.clientCollationId = event.readUInt16LE(offset);
    if (code === StatusVariable.Databases && event[offset] !== UNLISTED_DATABASES) {
      const names = event.toString('utf8', offset + 1, statusEnd).split('\0', event[offset]);
      query.usedDatabases = names;
    }
    if (valueSize !== undefined) offset += valueSize;
    else if (code === StatusVariable.Catalog || code === StatusVariable.TimeZone)
      offset += 1 + event[offset];
    else if (code === StatusVariable.Invoker)
      offset += 2 + event[offset] + event[offset + 1 + event[offset]];
    else break;
  }
  return query;
}
