import { MAX_MESSAGE_BYTES } from '../../row-limit';

/** An event is a Buffer from its common header to the end of its body, without the checksum. */
export const HEADER_BYTES = 19;

/** Excludes the types of rows events, which `RowDecoder` handles. */
export enum EventType {
  Query = 2,
  Stop = 3,
  Rotate = 4,
  Intvar = 5,
  AppendBlock = 9,
  DeleteFile = 11,
  Rand = 13,
  UserVar = 14,
  FormatDescription = 15,
  Xid = 16,
  BeginLoadQuery = 17,
  ExecuteLoadQuery = 18,
  TableMap = 19,
  Incident = 26,
  Heartbeat = 27,
  Ignorable = 28,
  RowsQuery = 29,
  Gtid = 33,
  AnonymousGtid = 34,
  PreviousGtids = 35,
  TransactionContext = 36,
  ViewChange = 37,
  XaPrepare = 38,
  TransactionPayload = 40,
  TaggedGtid = 42,
  MariadbAnnotateRows = 160,
  MariadbCheckpoint = 161,
  MariadbGtid = 162,
  MariadbGtidList = 163,
  MariadbStartEncryption = 164,
  MariadbCompressedQuery = 165,
}

/** Events that change no table directly. The statement that uses them is analyzed instead. */
const IGNORABLE_TYPES: ReadonlySet<number> = new Set([
  EventType.Stop,
  EventType.Rotate,
  EventType.Heartbeat,
  EventType.PreviousGtids,
  EventType.MariadbGtidList,
  EventType.Intvar,
  EventType.AppendBlock,
  EventType.DeleteFile,
  EventType.Rand,
  EventType.UserVar,
  EventType.FormatDescription,
  EventType.BeginLoadQuery,
  EventType.Ignorable,
  EventType.RowsQuery,
  EventType.TransactionContext,
  EventType.ViewChange,
  EventType.MariadbAnnotateRows,
  EventType.MariadbCheckpoint,
  EventType.MariadbStartEncryption,
]);

const IGNORABLE_FLAG = 0x80;
const TYPE_OFFSET = 4;

export const getEventType = (event: Buffer): EventType => event[TYPE_OFFSET];
export const getTimestampSeconds = (event: Buffer) => event.readUInt32LE(0);
export const getServerId = (event: Buffer) => event.readUInt32LE(5);
export const getEventSize = (bytes: Buffer, start: number) => bytes.readUInt32LE(start + 9);
/** Returns the low 32 bits of the file offset after the event, or 0 if it is not in the file. */
export const getEndOffset = (event: Buffer) => event.readUInt32LE(13);

/** Returns whether the event was truncated on receipt. Its packet has one more leading byte. */
export const isOversized = (bytes: Buffer, start = 0) =>
  getEventSize(bytes, start) >= MAX_MESSAGE_BYTES;

export function isIgnorable(event: Buffer): boolean {
  return IGNORABLE_TYPES.has(getEventType(event)) || (event[17] & IGNORABLE_FLAG) !== 0;
}

/** Exact below 2^53, which no offset or sequence number reaches. */
export function readUInt64(bytes: Buffer, offset: number): number {
  return bytes.readUInt32LE(offset) + bytes.readUInt32LE(offset + 4) * 2 ** 32;
}

export function readRotate(event: Buffer): { file: string; offset: number } {
  return {
    file: event.toString('utf8', HEADER_BYTES + 8),
    offset: readUInt64(event, HEADER_BYTES),
  };
}

/** Returns whether an XA_PREPARE event represents `XA COMMIT … ONE PHASE`. */
export const isOnePhase = (event: Buffer) => event[HEADER_BYTES] !== 0;

const MARIADB_FLAGS_OFFSET = HEADER_BYTES + 12;
const STANDALONE = 1;
const HAS_COMMIT_ID = 2;
const PREPARED_XA = 64;
const COMPLETED_XA = 128;
const ALTER_STARTED_OR_ROLLED_BACK = 2 | 8;

/** MariaDB's GTID event replaces BEGIN or XA START, unless a standalone statement follows. */
export const isStandalone = (gtid: Buffer) => (gtid[MARIADB_FLAGS_OFFSET] & STANDALONE) !== 0;
export const isXaStart = (gtid: Buffer) => (gtid[MARIADB_FLAGS_OFFSET] & PREPARED_XA) !== 0;

/** With `binlog_alter_two_phase`, MariaDB also logs an ALTER when it starts and when it fails. */
export function isUncommittedAlter(gtid: Buffer): boolean {
  if (getEventType(gtid) !== EventType.MariadbGtid) return false;
  const flags = gtid[MARIADB_FLAGS_OFFSET];
  if (flags & (PREPARED_XA | COMPLETED_XA)) return false;
  const extraFlags = gtid[MARIADB_FLAGS_OFFSET + (flags & HAS_COMMIT_ID ? 9 : 1)];
  return (extraFlags & ALTER_STARTED_OR_ROLLED_BACK) !== 0;
}

/** Returns whether the event starts a transaction. A server without GTIDs logs one too. */
export function isGtid(event: Buffer): boolean {
  const type = getEventType(event);
  return (
    type === EventType.Gtid ||
    type === EventType.AnonymousGtid ||
    type === EventType.TaggedGtid ||
    type === EventType.MariadbGtid
  );
}

const COMMIT_TIMESTAMP_OFFSET = HEADER_BYTES + 42;

/** Returns Unix milliseconds. MariaDB, and MySQL before 8.0, log only whole seconds. */
export function getCommitTime(gtid: Buffer): number {
  const type = getEventType(gtid);
  const hasMicroseconds =
    (type === EventType.Gtid || type === EventType.AnonymousGtid) &&
    gtid.length >= COMMIT_TIMESTAMP_OFFSET + 7;
  if (!hasMicroseconds) return getTimestampSeconds(gtid) * 1000;
  // Seven bytes, whose highest bit is a flag.
  const highByte = gtid[COMMIT_TIMESTAMP_OFFSET + 6] & 0x7f;
  return Math.floor((highByte * 2 ** 48 + gtid.readUIntLE(COMMIT_TIMESTAMP_OFFSET, 6)) / 1000);
}
