import { Ascii } from '../../ascii';
import { JsonWriter, Literal } from '../../json-writer';
import type { CapturedColumn } from '../../table';
import { DAY_SECONDS, TimeZone } from '../../time-zone';
import { recordDateReplacement, InvalidValueError } from '../../values';

const NULL = new Literal('null');

/** Microseconds per unit of the last fractional digit, indexed by precision. */
export const MICROS_PER_UNIT = [1_000_000, 100_000, 10_000, 1000, 100, 10, 1];

/** The precision value that represents a date without a time. */
export const DATE_ONLY = -1;

// A date is packed as the bit fields year:month:day, and a time as hours:minutes:seconds. This is
// MySQL's storage format, and it avoids allocations.
export const packDate = (year: number, month: number, day: number): number =>
  (year << 9) | (month << 5) | day;

export const packTime = (hours: number, minutes: number, seconds: number): number =>
  (hours << 12) | (minutes << 6) | seconds;

/** Converts the DATETIME encoding (year × 13 + month, then five bits of day) to a packed date. */
export function convertMonthsToDate(monthsAndDay: number): number {
  const months = monthsAndDay >> 5;
  return packDate((months / 13) | 0, months % 13, monthsAndDay & 31);
}

export const convertSecondsToTime = (seconds: number): number =>
  packTime((seconds / 3600) | 0, ((seconds / 60) | 0) % 60, seconds % 60);

/** Converts days since 1970 to a packed date, using 400-year eras and years that start in March. */
function convertDaysToDate(days: number): number {
  const era = ((days + 719_468) / 146_097) | 0;
  const dayOfEra = days + 719_468 - era * 146_097;
  const leapDays = ((dayOfEra / 1460) | 0) - ((dayOfEra / 36_524) | 0) + ((dayOfEra / 146_096) | 0);
  const year = ((dayOfEra - leapDays) / 365) | 0;
  const dayOfYear = dayOfEra - (year * 365 + (year >> 2) - ((year / 100) | 0));
  const month = ((dayOfYear * 5 + 2) / 153) | 0;
  const day = dayOfYear - (((month * 153 + 2) / 5) | 0) + 1;
  return packDate(era * 400 + year + (month < 10 ? 0 : 1), month < 10 ? month + 3 : month - 9, day);
}

function isValidDate(date: number): boolean {
  const year = date >> 9;
  const month = (date >> 5) & 15;
  const day = date & 31;
  if (month === 0 || month > 12 || day === 0) return false;
  if (day <= 28) return true;
  if (month !== 2) return day <= 30 + ((month + (month >> 3)) & 1);
  // Neither MySQL nor Doris treats the year 0 as a leap year.
  return day === 29 && year % 4 === 0 && (year % 100 !== 0 || (year % 400 === 0 && year !== 0));
}

function writeTwoDigits(bytes: Buffer, offset: number, value: number): void {
  const tens = (value / 10) | 0;
  bytes[offset] = Ascii.Zero + tens;
  bytes[offset + 1] = Ascii.Zero + value - tens * 10;
}

/** Writes `"YYYY-MM-DD hh:mm:ss.ffffff"` without validating the date. */
export function formatDateTime(
  out: JsonWriter,
  date: number,
  time: number,
  micros: number,
  precision: number,
): void {
  out.reserve(12);
  const { bytes, length: offset } = out;
  const year = date >> 9;
  bytes[offset] = Ascii.Quote;
  writeTwoDigits(bytes, offset + 1, (year / 100) | 0);
  writeTwoDigits(bytes, offset + 3, year % 100);
  bytes[offset + 5] = Ascii.Minus;
  writeTwoDigits(bytes, offset + 6, (date >> 5) & 15);
  bytes[offset + 8] = Ascii.Minus;
  writeTwoDigits(bytes, offset + 9, date & 31);
  bytes[offset + 11] = precision === DATE_ONLY ? Ascii.Quote : Ascii.Space;
  out.length = offset + 12;
  if (precision !== DATE_ONLY) writeTimeSuffix(out, time, micros, precision);
}

/** Writes `"-hhh:mm:ss.ffffff"`, MySQL's text format for TIME. */
export function formatTime(
  out: JsonWriter,
  negative: boolean,
  time: number,
  micros: number,
  precision: number,
): void {
  out.writeByte(Ascii.Quote);
  if (negative) out.writeByte(Ascii.Minus);
  if (time >> 12 >= 100) out.writeDigits(((time >> 12) / 100) | 0);
  writeTimeSuffix(out, time, micros, precision);
}

function writeTimeSuffix(out: JsonWriter, time: number, micros: number, precision: number): void {
  out.reserve(9);
  const { bytes, length: offset } = out;
  writeTwoDigits(bytes, offset, (time >> 12) % 100);
  bytes[offset + 2] = Ascii.Colon;
  writeTwoDigits(bytes, offset + 3, (time >> 6) & 63);
  bytes[offset + 5] = Ascii.Colon;
  writeTwoDigits(bytes, offset + 6, time & 63);
  bytes[offset + 8] = precision === 0 ? Ascii.Quote : Ascii.Point;
  out.length = offset + 9;
  if (precision === 0) return;
  out.writeDigits((micros / MICROS_PER_UNIT[precision]) | 0, precision);
  out.writeByte(Ascii.Quote);
}

/** Writes the dates of one column. A zero date becomes NULL, and an invalid date throws. */
export class DateWriter {
  readonly zone: TimeZone;

  constructor(private readonly column: CapturedColumn, private readonly precision: number) {
    this.zone = TimeZone.get(column.timeZone);
  }

  writeDateTime(out: JsonWriter, date: number, time: number, micros: number): void {
    if ((date | time | micros) === 0) {
      recordDateReplacement(this.column, 'zero_date');
      return out.writeLiteral(NULL);
    }
    const start = out.length;
    formatDateTime(out, date, time, micros, this.precision);
    if (isValidDate(date)) return;
    throw new InvalidValueError(
      `${out.bytes.toString('latin1', start, out.length)} is not a valid date`,
    );
  }

  /** `seconds` is Unix time. The value 0 is MySQL's zero TIMESTAMP. */
  writeInstant(out: JsonWriter, seconds: number, micros: number): void {
    if (seconds === 0 && micros === 0) return this.writeDateTime(out, 0, 0, 0);
    const { zone } = this;
    const wallClock = this.column.isKey
      ? zone.toUniqueWallClock(seconds)
      : zone.toWallClock(seconds);
    const days = Math.floor(wallClock / DAY_SECONDS);
    const time = convertSecondsToTime((wallClock - days * DAY_SECONDS) | 0);
    formatDateTime(out, convertDaysToDate(days | 0), time, micros, this.precision);
  }
}
