import { Ascii } from './ascii';
import { findBytesToEscape, getDataView, hasSurrogateLead, SURROGATE_LEAD } from './swar';

const HEX = Buffer.from('0123456789abcdef');

/** Above this many bytes, a native copy is faster than a loop. */
const NATIVE_COPY_BYTES = 96;

/** After this many bytes without an escape, the rest of a string probably has none. */
const LONG_RUN_BYTES = 256;

/** Above the small capacity, a buffer grows straight to the large: unused pages cost nothing. */
const SMALL_CAPACITY_BYTES = 1 << 20;
const LARGE_CAPACITY_BYTES = 20 << 20;

/** Writes store four bytes at a time, so the last may extend past the reserved range. */
const PADDING_BYTES = 8;

/** Returns how many bytes from `start` need no escape, rounded down to a multiple of 16. */
function measureUnescapedBlocks(words: DataView, start: number, end: number): number {
  let offset = start;
  for (; offset + 16 <= end; offset += 16) {
    const matchMask =
      findBytesToEscape(words.getInt32(offset, true)) |
      findBytesToEscape(words.getInt32(offset + 4, true)) |
      findBytesToEscape(words.getInt32(offset + 8, true)) |
      findBytesToEscape(words.getInt32(offset + 12, true));
    if (matchMask !== 0) break;
  }
  return offset - start;
}

/** Constant bytes, packed so that they are written one 32-bit word at a time. */
export class Literal {
  readonly length: number;
  readonly words: Int32Array;

  constructor(text: string) {
    this.length = Buffer.byteLength(text);
    this.words = new Int32Array(Math.ceil(this.length / 4));
    Buffer.from(this.words.buffer).write(text);
  }
}

/**
 * Appends JSON to one growing buffer. Each method reserves the capacity it needs. A converter that
 * writes to `bytes` directly must call `reserve` first, and read `bytes` only after that.
 */
export class JsonWriter {
  bytes: Buffer;
  length = 0;
  private view: DataView;
  /** The result of the running `writeUtf8String`. */
  private mayHaveSurrogate = false;

  constructor(capacity = 1024) {
    this.bytes = Buffer.allocUnsafeSlow(capacity);
    this.view = new DataView(this.bytes.buffer);
  }

  reserve(count: number): void {
    if (this.length + count + PADDING_BYTES > this.bytes.length) this.grow(count);
  }

  writeByte(value: number): void {
    this.reserve(1);
    this.bytes[this.length++] = value;
  }

  writeLiteral({ words, length }: Literal): void {
    this.reserve(length);
    const { view, length: offset } = this;
    for (let i = 0; i < words.length; i++) view.setInt32(offset + i * 4, words[i], true);
    this.length = offset + length;
  }

  /** Writes `text`, which must need no escapes, without quotes. */
  writeAscii(text: string): void {
    this.reserve(text.length);
    const { bytes, length: offset } = this;
    for (let i = 0; i < text.length; i++) bytes[offset + i] = text.charCodeAt(i);
    this.length = offset + text.length;
  }

  /** Writes bytes that need no escapes, without quotes. */
  writeRaw(source: Buffer, start: number, end: number): void {
    this.reserve(end - start);
    this.length = this.copyBytes(source, start, end, this.length);
  }

  /** Writes bytes that need no escapes, in quotes. */
  writeQuoted(source: Buffer, start: number, end: number): void {
    this.reserve(end - start + 2);
    const { bytes } = this;
    bytes[this.length] = Ascii.Quote;
    const offset = this.copyBytes(source, start, end, this.length + 1);
    bytes[offset] = Ascii.Quote;
    this.length = offset + 1;
  }

  /** Writes a non-negative integer below 2³¹, zero-padded to `width` digits. */
  writeDigits(value: number, width = 1): void {
    let count = 1;
    for (let limit = 10; count < 10 && value >= limit; limit *= 10) count++;
    if (count < width) count = width;
    this.reserve(count);
    const { bytes, length: start } = this;
    for (let offset = start + count - 1, remaining = value | 0; offset >= start; offset--) {
      const quotient = (remaining / 10) | 0;
      bytes[offset] = Ascii.Zero + remaining - quotient * 10;
      remaining = quotient;
    }
    this.length = start + count;
  }

  /**
   * Writes UTF-8 bytes as a JSON string. Returns whether they may contain a surrogate code point,
   * which saves a caller that rejects those a second scan of most values.
   */
  writeUtf8String(source: Buffer, start: number, end: number): boolean {
    this.mayHaveSurrogate = false;
    this.reserve(end - start + 2);
    this.bytes[this.length++] = Ascii.Quote;
    for (
      let i = this.copyUntilEscape(source, start, end);
      i < end;
      i = this.copyUntilEscape(source, i + 1, end)
    ) {
      this.reserve(end - i + 6);
      this.writeEscape(source[i]);
    }
    this.bytes[this.length++] = Ascii.Quote;
    return this.mayHaveSurrogate;
  }

  /** Writes `value` as a JSON string. Slower than `writeUtf8String`. */
  writeString(value: string): void {
    this.writeJson(JSON.stringify(value));
  }

  /** Writes `json` unchanged. */
  writeJson(json: string): void {
    this.reserve(Buffer.byteLength(json));
    this.length += this.bytes.write(json, this.length);
  }

  /** Writes bytes as a Base64 JSON string. */
  writeBase64(source: Buffer, start: number, end: number): void {
    this.writeByte(Ascii.Quote);
    this.writeJson(source.toString('base64', start, end));
    this.writeByte(Ascii.Quote);
  }

  /** Returns the offset after the copied bytes. The last word may overlap the previous one. */
  private copyBytes(source: Buffer, start: number, end: number, targetOffset: number): number {
    const { bytes, view } = this;
    const count = end - start;
    if (count > NATIVE_COPY_BYTES) {
      source.copy(bytes, targetOffset, start, end);
    } else if (count >= 4) {
      const words = getDataView(source);
      const sourceOffset = source.byteOffset + start;
      const last = count - 4;
      for (let i = 0; i < last; i += 4)
        view.setInt32(targetOffset + i, words.getInt32(sourceOffset + i, true), true);
      view.setInt32(targetOffset + last, words.getInt32(sourceOffset + last, true), true);
    } else {
      for (let i = 0; i < count; i++) bytes[targetOffset + i] = source[start + i];
    }
    return targetOffset + count;
  }

  /** Copies bytes up to the first that needs an escape, and returns its index in `source`. */
  private copyUntilEscape(source: Buffer, start: number, end: number): number {
    const { bytes, view } = this;
    const words = getDataView(source);
    const sourceOffset = source.byteOffset;
    const shift = this.length - start;
    let i = start;
    for (const last = end - 4; i <= last; i += 4) {
      const word = words.getInt32(sourceOffset + i, true);
      if (findBytesToEscape(word) !== 0) break;
      if (hasSurrogateLead(word)) this.mayHaveSurrogate = true;
      view.setInt32(i + shift, word, true);
      if (i - start === LONG_RUN_BYTES)
        i += this.copyUnescapedBlocks(source, i + 4, end, i + 4 + shift);
    }
    for (; i < end; i++) {
      const byte = source[i];
      if (byte < Ascii.Space || byte === Ascii.Quote || byte === Ascii.Backslash) break;
      if (byte === SURROGATE_LEAD) this.mayHaveSurrogate = true;
      bytes[i + shift] = byte;
    }
    this.length = i + shift;
    return i;
  }

  /** Copies whole 16-byte blocks that need no escape, and returns the byte count. */
  private copyUnescapedBlocks(
    source: Buffer,
    start: number,
    end: number,
    targetOffset: number,
  ): number {
    // For long text, a native search by the caller is faster than a test of each word.
    this.mayHaveSurrogate = true;
    const count = measureUnescapedBlocks(
      getDataView(source),
      source.byteOffset + start,
      source.byteOffset + end,
    );
    this.copyBytes(source, start, start + count, targetOffset);
    return count;
  }

  private writeEscape(byte: number): void {
    const { bytes } = this;
    bytes[this.length++] = Ascii.Backslash;
    if (byte >= Ascii.Space) {
      bytes[this.length++] = byte;
    } else if (byte === Ascii.Newline) {
      bytes[this.length++] = 0x6e;
    } else {
      this.writeAscii('u00');
      this.writeByte(HEX[byte >> 4]);
      this.writeByte(HEX[byte & 15]);
    }
  }

  private grow(count: number): void {
    const minCapacity = Math.max(this.bytes.length * 2, this.length + count + PADDING_BYTES);
    const newBytes = Buffer.allocUnsafeSlow(
      minCapacity > SMALL_CAPACITY_BYTES
        ? Math.max(minCapacity, LARGE_CAPACITY_BYTES)
        : minCapacity,
    );
    this.bytes.copy(newBytes, 0, 0, this.length);
    this.bytes = newBytes;
    this.view = new DataView(newBytes.buffer);
  }
}
