import { getDataView } from '../../swar';

/** Slicing-by-16 lookup tables of 256 entries each. Node.js 16 has no CRC-32. */
const TABLES = new Int32Array(16 * 256);
for (let byte = 0; byte < 256; byte++) {
  let crc = byte;
  for (let bit = 0; bit < 8; bit++) crc = crc & 1 ? 0xedb88320 ^ (crc >>> 1) : crc >>> 1;
  TABLES[byte] = crc;
}
for (let i = 256; i < TABLES.length; i++) {
  TABLES[i] = (TABLES[i - 256] >>> 8) ^ TABLES[TABLES[i - 256] & 0xff];
}

/** Returns the CRC term of `word`, given the number of words that follow it in its block. */
function lookUpWord(tables: Int32Array, word: number, followingWordCount: number): number {
  const tableOffset = followingWordCount * 4 * 256;
  return (
    tables[tableOffset + 3 * 256 + (word & 0xff)] ^
    tables[tableOffset + 2 * 256 + ((word >>> 8) & 0xff)] ^
    tables[tableOffset + 256 + ((word >>> 16) & 0xff)] ^
    tables[tableOffset + (word >>> 24)]
  );
}

/** Returns the CRC-32 as a signed 32-bit integer. */
export function computeCrc32(bytes: Buffer, start: number, end: number): number {
  const tables = TABLES;
  const words = getDataView(bytes);
  const endOffset = bytes.byteOffset + end;
  let offset = bytes.byteOffset + start;
  let crc = -1;
  for (; offset + 16 <= endOffset; offset += 16) {
    crc =
      lookUpWord(tables, words.getInt32(offset + 12, true), 0) ^
      lookUpWord(tables, words.getInt32(offset + 8, true), 1) ^
      lookUpWord(tables, words.getInt32(offset + 4, true), 2) ^
      lookUpWord(tables, words.getInt32(offset, true) ^ crc, 3);
  }
  for (; offset + 4 <= endOffset; offset += 4)
    crc = lookUpWord(tables, words.getInt32(offset, true) ^ crc, 0);
  for (; offset < endOffset; offset++)
    crc = tables[(crc ^ words.getUint8(offset)) & 0xff] ^ (crc >>> 8);
  return ~crc;
}
