// SWAR: tests four bytes at a time, since a byte loop costs a bounds check and a branch per byte.
import { Ascii } from './ascii';

// Consecutive rows usually share one socket chunk, so the last view is cached.
let lastSource = Buffer.alloc(0);
let lastArrayBuffer = lastSource.buffer;
let lastView = new DataView(lastArrayBuffer);

/** Returns a view of the whole `ArrayBuffer` of `source`, which starts at `source.byteOffset`. */
export function getDataView(source: Buffer): DataView {
  if (source !== lastSource) {
    lastSource = source;
    const arrayBuffer = source.buffer;
    if (arrayBuffer !== lastArrayBuffer) lastView = new DataView((lastArrayBuffer = arrayBuffer));
  }
  return lastView;
}

/**
 * Returns a mask with the top bit set in each byte of `word` that equals `byte`. The subtraction's
 * borrow may also set it in higher bytes, so only the lowest match is exact.
 */
export function findEqualBytes(word: number, byte: Ascii): number {
  return findBytesBelow(word, byte, 1) & ~word & 0x80808080;
}

/**
 * Returns a mask of the bytes that JSON escapes. XOR with 0x02 maps a quote to the code just after
 * the control characters, so one comparison finds both.
 */
export function findBytesToEscape(word: number): number {
  return (
    (findBytesBelow(word, 0x02, 0x21) | findBytesBelow(word, Ascii.Backslash, 1)) &
    ~word &
    0x80808080
  );
}

/** In UTF-8, U+D000 to U+DFFF start with this byte. Surrogates continue with 0xa0 or more. */
export const SURROGATE_LEAD = 0xed;

/** Returns whether `word` contains `SURROGATE_LEAD`. An ASCII word costs one test. */
export function hasSurrogateLead(word: number): boolean {
  return (word & 0x80808080) !== 0 && findEqualBytes(word ^ 0xedededed, 0) !== 0;
}

/** Sets the top bit of each ASCII byte that is below `limit` after XOR with `xorMask`. */
function findBytesBelow(word: number, xorMask: number, limit: number): number {
  return ((word ^ Math.imul(xorMask, 0x01010101)) - Math.imul(limit, 0x01010101)) | 0;
}

/** Returns the index of the first matching byte in a little-endian word. */
export function getFirstMatchIndex(matchMask: number): number {
  return (31 - Math.clz32(matchMask & -matchMask)) >> 3;
}
