// The messages of PostgreSQL's "Logical Replication Message Formats", protocol version 1.
import { NULL_FIELD, Row } from '../row-encoder';
import type { TypeId } from './table';

export const [BEGIN, COMMIT, RELATION, INSERT, UPDATE, DELETE, TRUNCATE] = Buffer.from('BCRIUDT');
export const [ORIGIN, TYPE, NEW_TUPLE] = Buffer.from('OYN');
/** Not a pgoutput type: the server's LSN between transactions, queued in order with messages. */
export const [KEEPALIVE] = Buffer.from('k');
/** Not a pgoutput type: precedes the prefix of a message that exceeds `MAX_MESSAGE_BYTES`. */
export const [OVERSIZED] = Buffer.from('!');
const [TEXT_VALUE, NULL_VALUE, UNCHANGED_VALUE] = Buffer.from('tnu');

/** The start offset that marks a TOAST value that an update did not change and the WAL omits. */
export const UNCHANGED_FIELD = -2;

/** The offset of the first tuple's marker byte in a row change message. */
export const FIRST_TUPLE_OFFSET = 5;

/** PostgreSQL counts microseconds from the year 2000. */
export const EPOCH_MS = Date.UTC(2000, 0, 1);

export interface RelationMessage {
  oid: number;
  schema: string;
  name: string;
  columns: { name: string; type: TypeId; inIdentity: boolean }[];
}

export const readBeginXid = (message: Buffer) => message.readUInt32BE(17);
export const readBeginCommitLsn = (message: Buffer) => message.readBigUInt64BE(1);
export const readCommitEndLsn = (message: Buffer) => message.readBigUInt64BE(10);
export const readRelationOid = (message: Buffer) => message.readUInt32BE(1);

export function readBeginCommitTime(message: Buffer): number {
  return EPOCH_MS + (message.readInt32BE(9) * 2 ** 32 + message.readUInt32BE(13)) / 1000;
}

export function readTruncatedOids(message: Buffer): number[] {
  const oids: number[] = [];
  for (let i = 0; i < message.readUInt32BE(1); i++) oids.push(message.readUInt32BE(6 + i * 4));
  return oids;
}

/** Returns the OIDs of the relations whose rows `message` changes. */
export function listChangedRelations(message: Buffer): number[] {
  if (message[0] === OVERSIZED) return listChangedRelations(message.subarray(1));
  if (message[0] === TRUNCATE) return readTruncatedOids(message);
  return [INSERT, UPDATE, DELETE].includes(message[0]) ? [readRelationOid(message)] : [];
}

export function parseRelation(message: Buffer): RelationMessage {
  let offset = 5;
  const readString = () => {
    const [start, end] = [offset, message.indexOf(0, offset)];
    if (end < 0) throw createProtocolError();
    offset = end + 1;
    return message.toString('utf8', start, end);
  };
  const [schema, name] = [readString(), readString()];
  const columnCount = message.readUInt16BE(offset + 1);
  offset += 3;
  const columns = Array.from({ length: columnCount }, () => {
    const inIdentity = (message.readUInt8(offset++) & 1) === 1;
    const name = readString();
    const type = { oid: message.readUInt32BE(offset), modifier: message.readInt32BE(offset + 4) };
    offset += 8;
    return { name, type, inIdentity };
  });
  return { oid: message.readUInt32BE(1), schema, name, columns };
}

/** Sets the field offsets of `row` from the tuple at `start`. Returns the tuple's end offset. */
export function readTuple(message: Buffer, start: number, row: Row): number {
  const { starts, ends } = row;
  if (message.readUInt16BE(start + 1) !== starts.length) throw createProtocolError();
  row.bytes = message;
  let offset = start + 3;
  for (let field = 0; field < starts.length; field++) {
    const kind = message[offset++];
    if (kind === TEXT_VALUE) {
      const length =
        (message[offset] << 24) |
        (message[offset + 1] << 16) |
        (message[offset + 2] << 8) |
        message[offset + 3];
      starts[field] = offset + 4;
      offset += 4 + length;
      if (length < 0 || offset > message.length) throw createProtocolError();
    } else if (kind === NULL_VALUE || kind === UNCHANGED_VALUE) {
      starts[field] = kind === NULL_VALUE ? NULL_FIELD : UNCHANGED_FIELD;
    } else {
      throw createProtocolError();
    }
    ends[field] = offset;
  }
  return offset;
}

export function createProtocolError(): Error {
  return new Error('PostgreSQL sent a message that does not follow the protocol');
}
