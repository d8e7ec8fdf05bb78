import { inflateRawSync, inflateSync } from 'zlib';
import { MAX_MESSAGE_BYTES, MAX_ROW_BYTES, MAX_ROW_MIB } from '../../row-limit';
import { Converter, TruncatedValueError } from '../../values';
import { ByteReader, MalformedDataError } from '../packets';

// Storage formats that are specific to MariaDB.

const HEX = Buffer.from('0123456789abcdef');
const UUID_TEXT = Buffer.from('"00000000-0000-0000-0000-000000000000"');
const UUID_TEXT_OFFSETS = [1, 3, 5, 7, 10, 12, 15, 17, 20, 22, 25, 27, 29, 31, 33, 35];

export const writeUuid: Converter = (out, bytes, start) => {
  for (let i = 0; i < 16; i++) {
    UUID_TEXT[UUID_TEXT_OFFSETS[i]] = HEX[bytes[start + i] >> 4];
    UUID_TEXT[UUID_TEXT_OFFSETS[i] + 1] = HEX[bytes[start + i] & 15];
  }
  out.writeRaw(UUID_TEXT, 0, UUID_TEXT.length);
};

const formatIpv4 = (bytes: Buffer, offset: number) => bytes.subarray(offset, offset + 4).join('.');

export const writeInet4: Converter = (out, bytes, start) =>
  out.writeString(formatIpv4(bytes, start));

/** Uses the server's format, which, unlike RFC 5952, also compresses a single zero group. */
export const writeInet6: Converter = (out, bytes, start) => {
  const words = Array.from({ length: 8 }, (_, i) => bytes.readUInt16BE(start + i * 2).toString(16));
  let zeroRunEnd = 0;
  let zeroRunLength = 0;
  for (let i = 0, zeroCount = 0; i < 8; i++) {
    zeroCount = words[i] === '0' ? zeroCount + 1 : 0;
    if (zeroCount > zeroRunLength) [zeroRunEnd, zeroRunLength] = [i + 1, zeroCount];
  }
  if (zeroRunLength === 0) return out.writeString(words.join(':'));
  if (
    zeroRunEnd === zeroRunLength &&
    (zeroRunEnd === 6 || (zeroRunEnd === 5 && words[5] === 'ffff'))
  ) {
    return out.writeString(`::${zeroRunEnd === 5 ? 'ffff:' : ''}${formatIpv4(bytes, start + 12)}`);
  }
  out.writeString(
    `${words.slice(0, zeroRunEnd - zeroRunLength).join(':')}::${words.slice(zeroRunEnd).join(':')}`,
  );
};

/**
 * Decompresses a COMPRESSED column or compressed event: a flags byte, the uncompressed length, then
 * zlib data. Returns `undefined` if that length exceeds `limit`.
 */
export function inflateBytes(
  bytes: Buffer,
  start: number,
  end: number,
  limit = MAX_MESSAGE_BYTES,
): Buffer | undefined {
  const reader = new ByteReader(bytes, start, end);
  const flags = reader.readUint(1);
  const length = reader.readBytes(flags & 7).reduce((sum, byte) => sum * 256 + byte, 0);
  if (length > limit) return undefined;
  const decompress = flags & 8 ? inflateRawSync : inflateSync;
  try {
    return decompress(bytes.subarray(reader.offset, end), { maxOutputLength: length });
  } catch {
    throw new MalformedDataError('zlib data cannot be decompressed');
  }
}

/** A COMPRESSED column stores a short value uncompressed, after a zero byte. */
export function createDecompressingConverter(convert: Converter): Converter {
  return (out, bytes, start, end) => {
    if (start === end) return convert(out, bytes, start, end);
    if (bytes[start] === 0) return convert(out, bytes, start + 1, end);
    const value = inflateBytes(bytes, start, end, MAX_ROW_BYTES);
    if (value === undefined) throw new TruncatedValueError(`it exceeds ${MAX_ROW_MIB} MiB`);
    convert(out, value, 0, value.length);
  };
}
