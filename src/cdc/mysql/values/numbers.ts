import { Ascii } from '../../ascii';
import type { JsonWriter } from '../../json-writer';
import { Converter, InvalidValueError } from '../../values';

/** Integers are little-endian in both the binlog and the binary protocol. */
export function createIntegerConverter(size: number, unsigned: boolean): Converter {
  if (size === 8) return unsigned ? writeUint64 : writeInt64;
  if (size === 4 && unsigned)
    return (out, bytes, offset) => writeUnsignedInteger(out, readInt32(bytes, offset) >>> 0);
  const unusedBits = 32 - size * 8;
  return (out, bytes, start) => {
    let value = 0;
    for (let offset = start + size - 1; offset >= start; offset--)
      value = (value << 8) | bytes[offset];
    if (!unsigned) value = (value << unusedBits) >> unusedBits;
    if (value < 0) out.writeByte(Ascii.Minus);
    writeUnsignedInteger(out, Math.abs(value));
  };
}

export const writeBoolean: Converter = (out, bytes, offset) => {
  if (bytes[offset] > 1) {
    const value = bytes.readInt8(offset);
    throw new InvalidValueError(
      `${value} is not a BOOLEAN. Remove tinyInt1isBit from jdbcUrl to keep it`,
    );
  }
  out.writeByte(Ascii.Zero + bytes[offset]);
};

const readInt32 = (bytes: Buffer, offset: number) =>
  bytes[offset] | (bytes[offset + 1] << 8) | (bytes[offset + 2] << 16) | (bytes[offset + 3] << 24);

const writeUint64: Converter = (out, bytes, offset) =>
  writeInt64Parts(out, false, readInt32(bytes, offset + 4) >>> 0, readInt32(bytes, offset) >>> 0);

const writeInt64: Converter = (out, bytes, offset) => {
  const low = readInt32(bytes, offset);
  const high = readInt32(bytes, offset + 4);
  if (high >= 0) writeInt64Parts(out, false, high, low >>> 0);
  else writeInt64Parts(out, true, ~high + (low === 0 ? 1 : 0), -low >>> 0);
};

/** Quotes a magnitude of 2⁵³ or more, so that no JSON parser rounds it. */
function writeInt64Parts(out: JsonWriter, negative: boolean, high: number, low: number): void {
  const isQuoted = high >= 2 ** 21;
  if (isQuoted) out.writeByte(Ascii.Quote);
  if (negative) out.writeByte(Ascii.Minus);
  if (!isQuoted) return writeUnsignedInteger(out, high * 2 ** 32 + low);
  // 2³² = 4,294 × 10⁶ + 967,296. This split keeps each product exact.
  const units = high * 967_296 + low;
  const carry = Math.floor(units / 1e6);
  writeUnsignedInteger(out, high * 4294 + carry);
  out.writeDigits(units - carry * 1e6, 6);
  out.writeByte(Ascii.Quote);
}

/** Writes a non-negative integer below 2⁵³, padded with leading zeros to `width`. */
export function writeUnsignedInteger(out: JsonWriter, value: number, width = 1): void {
  if (value < 1e9) return out.writeDigits(value, width);
  const billions = Math.floor(value / 1e9);
  out.writeDigits(billions, width - 9);
  out.writeDigits(value - billions * 1e9, 9);
}

/** The size in bytes of a group of 0 to 9 decimal digits. */
const GROUP_BYTES = [0, 1, 1, 2, 2, 3, 3, 4, 4, 4];

export function getPackedDecimalSize(precision: number, scale: number): number {
  const getByteCount = (digits: number) => Math.floor(digits / 9) * 4 + GROUP_BYTES[digits % 9];
  return getByteCount(precision - scale) + getByteCount(scale);
}

/**
 * Writes a stored DECIMAL without quotes. The format is big-endian groups of nine digits, with
 * shorter groups at both ends. The first bit is inverted, and a negative number inverts all bits.
 */
export function writePackedDecimal(
  out: JsonWriter,
  bytes: Buffer,
  start: number,
  precision: number,
  scale: number,
): void {
  const mask = bytes[start] & 0x80 ? 0 : 0xff;
  if (mask !== 0) out.writeByte(Ascii.Minus);
  let offset = start;
  let hasWrittenDigits = false;
  for (let remainingDigits = precision; remainingDigits > 0; ) {
    const digitCount =
      remainingDigits > scale ? (remainingDigits - scale) % 9 || 9 : Math.min(remainingDigits, 9);
    let group = 0;
    for (const end = offset + GROUP_BYTES[digitCount]; offset < end; offset++) {
      group = (group << 8) | (bytes[offset] ^ mask ^ (offset === start ? 0x80 : 0));
    }
    if (remainingDigits === scale) {
      if (!hasWrittenDigits) out.writeByte(Ascii.Zero);
      out.writeByte(Ascii.Point);
      hasWrittenDigits = true;
    }
    if (hasWrittenDigits || group !== 0) {
      out.writeDigits(group, hasWrittenDigits ? digitCount : 1);
      hasWrittenDigits = true;
    }
    remainingDigits -= digitCount;
  }
  if (!hasWrittenDigits) out.writeByte(Ascii.Zero);
}

export function createPackedDecimalConverter(precision: number, scale: number): Converter {
  return (out, bytes, start) => {
    out.writeByte(Ascii.Quote);
    writePackedDecimal(out, bytes, start, precision, scale);
    out.writeByte(Ascii.Quote);
  };
}

/** A query returns DECIMAL as text. This removes the padding that ZEROFILL adds. */
export const writeDecimalText: Converter = (out, bytes, start, end) => {
  let firstDigitOffset = start;
  while (
    bytes[firstDigitOffset] === Ascii.Zero &&
    firstDigitOffset + 1 < end &&
    bytes[firstDigitOffset + 1] !== Ascii.Point
  )
    firstDigitOffset++;
  out.writeQuoted(bytes, firstDigitOffset, end);
};
