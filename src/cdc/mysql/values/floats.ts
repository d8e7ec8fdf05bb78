import { Ascii } from '../../ascii';
import type { JsonWriter } from '../../json-writer';
import { Converter, InvalidValueError } from '../../values';
import { writeUnsignedInteger } from './numbers';

/** All powers of ten that a double represents exactly. */
const POWERS_OF_TEN = Float64Array.from({ length: 23 }, (_, power) => Number(`1e${power}`));

/**
 * Writes digits that parse back to the same FLOAT or DOUBLE: the fewest if 15 suffice, otherwise
 * 17, which always do. `String` would take longer than all other columns of a typical row.
 */
export function createFloatConverter(size: 4 | 8): Converter {
  return (out, bytes, offset) => {
    const value = size === 4 ? bytes.readFloatLE(offset) : bytes.readDoubleLE(offset);
    const magnitude = Math.abs(value);
    if (!(magnitude < Infinity))
      throw new InvalidValueError(`${value} is not a valid MySQL number`);
    out.writeByte(Ascii.Quote);
    // -0 has no sign, because the binlog preserves it but MariaDB's queries do not.
    if (value < 0) out.writeByte(Ascii.Minus);
    if (magnitude >= 1e-5 && magnitude < 1e15) writeFixedNotation(out, magnitude, size);
    else out.writeAscii(String(magnitude));
    out.writeByte(Ascii.Quote);
  };
}

function writeFixedNotation(out: JsonWriter, value: number, size: number): void {
  // The number of decimal places for 15 significant digits.
  let maxDecimalPlaces = 19;
  while (value * POWERS_OF_TEN[maxDecimalPlaces] >= 1e15) maxDecimalPlaces--;
  let decimalPlaces =
    size === 4 || canRoundTrip(value, maxDecimalPlaces, size) ? 0 : maxDecimalPlaces + 2;
  while (decimalPlaces < maxDecimalPlaces && !canRoundTrip(value, decimalPlaces, size))
    decimalPlaces++;

  const integerPart = Math.floor(value);
  writeUnsignedInteger(out, integerPart);
  if (decimalPlaces === 0) return;
  out.writeByte(Ascii.Point);
  writeFraction(out, value - integerPart, decimalPlaces);
}

/** Division of two exactly represented numbers rounds the same way as parsing. */
function canRoundTrip(value: number, decimalPlaces: number, size: number): boolean {
  const parsed =
    Math.floor(value * POWERS_OF_TEN[decimalPlaces] + 0.5) / POWERS_OF_TEN[decimalPlaces];
  return (size === 4 ? Math.fround(parsed) : parsed) === value;
}

function writeFraction(out: JsonWriter, fraction: number, decimalPlaces: number): void {
  const power = POWERS_OF_TEN[decimalPlaces];
  const product = fraction * power;
  let billions = Math.floor(product / 1e9);
  let units = Math.floor(product - billions * 1e9 + getProductError(fraction, power) + 0.5);
  const carry = Math.floor(units / 1e9);
  billions += carry;
  units -= carry * 1e9;
  if (decimalPlaces > 9) out.writeDigits(billions, decimalPlaces - 9);
  out.writeDigits(units, Math.min(decimalPlaces, 9));
}

/** Returns the rounding error of `a * b` by Dekker's method: 26-bit halves multiply exactly. */
function getProductError(a: number, b: number): number {
  const aHigh = getUpperHalf(a);
  const bHigh = getUpperHalf(b);
  const aLow = a - aHigh;
  const bLow = b - bHigh;
  return aHigh * bHigh - a * b + aHigh * bLow + aLow * bHigh + aLow * bLow;
}

function getUpperHalf(value: number): number {
  const scaled = value * (2 ** 27 + 1);
  return scaled - (scaled - value);
}
