import { DAY_SECONDS } from '../../time-zone';
import type { Converter } from '../../values';
import {
  convertSecondsToTime,
  convertMonthsToDate,
  DateWriter,
  MICROS_PER_UNIT,
  packTime,
  packDate,
  formatTime,
} from './calendar';

// The storage formats of dates and times, which the binlog also uses.

function readBigEndian(bytes: Buffer, start: number, end: number): number {
  let value = 0;
  for (let offset = start; offset < end; offset++) value = value * 256 + bytes[offset];
  return value;
}

/** A fraction uses one byte per two digits. */
export const getFractionSize = (precision: number): number => (precision + 1) >> 1;

const readFraction = (bytes: Buffer, start: number, end: number) =>
  (readBigEndian(bytes, start, end) * MICROS_PER_UNIT[(end - start) * 2]) | 0;

export const writeStoredYear: Converter = (out, bytes, offset) =>
  out.writeDigits(bytes[offset] === 0 ? 0 : 1900 + bytes[offset]);

export function createDateConverter(writer: DateWriter): Converter {
  return (out, bytes, offset) =>
    writer.writeDateTime(
      out,
      bytes[offset] | (bytes[offset + 1] << 8) | (bytes[offset + 2] << 16),
      0,
      0,
    );
}

/** Layout: sign bit, 22 bits of date, 17 bits of time, fraction. */
export function createDateTimeConverter(writer: DateWriter): Converter {
  return (out, bytes, offset, end) => {
    const date =
      ((bytes[offset] & 0x7f) << 15) | (bytes[offset + 1] << 7) | (bytes[offset + 2] >> 1);
    const time = ((bytes[offset + 2] & 1) << 16) | (bytes[offset + 3] << 8) | bytes[offset + 4];
    writer.writeDateTime(
      out,
      convertMonthsToDate(date),
      time,
      readFraction(bytes, offset + 5, end),
    );
  };
}

export function createTimestampConverter(writer: DateWriter): Converter {
  return (out, bytes, offset, end) =>
    writer.writeInstant(
      out,
      readBigEndian(bytes, offset, offset + 4),
      readFraction(bytes, offset + 4, end),
    );
}

/** The time and the fraction form one integer, which is biased by half its range. */
export function createTimeConverter(precision: number): Converter {
  const fractionRange = 256 ** getFractionSize(precision);
  const unit = MICROS_PER_UNIT[getFractionSize(precision) * 2];
  return (out, bytes, start, end) => {
    const value = readBigEndian(bytes, start, end) - 0x80_0000 * fractionRange;
    const time = Math.floor(Math.abs(value) / fractionRange);
    const fraction = Math.abs(value) - time * fractionRange;
    formatTime(out, value < 0, time, fraction * unit, precision);
  };
}

// Tables created before MySQL 5.6.4 or MariaDB 10.1 use legacy formats. Only MariaDB's have
// fractions.

export const LEGACY_DATETIME_SIZES = [8, 6, 6, 7, 7, 7, 8];
export const LEGACY_TIME_SIZES = [3, 4, 4, 5, 5, 5, 6];
const LEGACY_TIME_ZERO_SECONDS = 839 * 3600;

/** Packs a number whose decimal digits are YYYYMMDD or hhmmss. */
const packDigits = (digits: number, pack: typeof packDate) =>
  pack(Math.floor(digits / 10_000), Math.floor(digits / 100) % 100, digits % 100);

export function createLegacyDateTimeConverter(writer: DateWriter, precision: number): Converter {
  if (precision === 0) {
    return (out, bytes, offset) => {
      const digits = bytes.readUIntLE(offset, 6);
      const date = packDigits(Math.floor(digits / 1e6), packDate);
      writer.writeDateTime(out, date, packDigits(digits % 1e6, packTime), 0);
    };
  }
  const unitsPerDay = DAY_SECONDS * 10 ** precision;
  return (out, bytes, start, end) => {
    // Long division, because the number can exceed 2⁵³.
    let days = 0;
    let units = 0;
    for (let offset = start; offset < end; offset++) {
      units = units * 256 + bytes[offset];
      days = days * 256 + Math.floor(units / unitsPerDay);
      units %= unitsPerDay;
    }
    const micros = units * MICROS_PER_UNIT[precision];
    const time = convertSecondsToTime(Math.floor(micros / 1e6));
    writer.writeDateTime(out, convertMonthsToDate(days), time, micros % 1e6);
  };
}

export function createLegacyTimestampConverter(writer: DateWriter, precision: number): Converter {
  if (precision === 0)
    return (out, bytes, offset) => writer.writeInstant(out, bytes.readUInt32LE(offset), 0);
  return (out, bytes, offset, end) => {
    const micros = readBigEndian(bytes, offset + 4, end) * MICROS_PER_UNIT[precision];
    writer.writeInstant(out, bytes.readUInt32BE(offset), micros);
  };
}

export function createLegacyTimeConverter(precision: number): Converter {
  if (precision === 0) {
    return (out, bytes, offset) => {
      const digits = bytes.readIntLE(offset, 3);
      formatTime(out, digits < 0, packDigits(Math.abs(digits), packTime), 0, 0);
    };
  }
  return (out, bytes, start, end) => {
    const micros =
      readBigEndian(bytes, start, end) * MICROS_PER_UNIT[precision] -
      LEGACY_TIME_ZERO_SECONDS * 1e6;
    const time = convertSecondsToTime(Math.floor(Math.abs(micros) / 1e6));
    formatTime(out, micros < 0, time, Math.abs(micros) % 1e6, precision);
  };
}
