// Since MySQL 8.3, a GTID may have a tag (`UUID:migration:5`), and then has another serialization.
import { ByteReader } from '../packets';
import { HEADER_BYTES } from './events';

export const UUID_BYTES = 16;

/** The number of trailing one bits in the first byte is the number of additional bytes. */
function readVarint(reader: ByteReader): bigint {
  const firstByte = reader.readUint(1);
  let extraByteCount = 0;
  while (firstByte & (1 << extraByteCount)) extraByteCount++;
  const extraValue = reader
    .readBytes(extraByteCount)
    .reduceRight((sum, byte) => (sum << 8n) | BigInt(byte), 0n);
  return extraByteCount === 8
    ? extraValue
    : ((extraValue << 8n) | BigInt(firstByte)) >> BigInt(extraByteCount + 1);
}

export const readTag = (reader: ByteReader): string =>
  reader.readString(Number(readVarint(reader)));

/** A tag has at most 32 characters, so its length is encoded in one byte. */
export const encodeTag = (tag: string): Buffer =>
  Buffer.from([tag.length << 1, ...Buffer.from(tag)]);

/** Returns `uuid` in hexadecimal, without hyphens. */
export function readTaggedGtid(event: Buffer): { uuid: string; tag: string; number: number } {
  const reader = new ByteReader(event, HEADER_BYTES);
  const readVarints = (count: number) =>
    Array.from({ length: count }, () => Number(readVarint(reader)));
  // Skips version, size, last required field ID, and the flags. Each field follows its ID.
  readVarints(6);
  const uuid = Buffer.from(readVarints(UUID_BYTES)).toString('hex');
  readVarints(1);
  // The lowest bit is the sign.
  const number = Number(readVarint(reader) >> 1n);
  readVarints(1);
  return { uuid, tag: readTag(reader), number };
}
