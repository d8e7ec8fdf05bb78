// The server prints every timestamptz in the session's time zone, but each table has its own.
import { Ascii } from '../ascii';
import { JsonWriter } from '../json-writer';
import type { CapturedColumn } from '../table';
import { DAY_SECONDS, isSameTimeZone, TimeZone } from '../time-zone';
import { readUrlTimeZone } from '../url-time-zone';
import type { Converter } from '../values';
import type { Server } from './server';

const ERA_SUFFIX = ' BC';
const UPPER_C = ERA_SUFFIX.charCodeAt(2);
/** `Date.UTC` maps the years 0 to 99 to 1900 to 1999, so years are shifted by one leap cycle. */
const CYCLE_YEARS = 400;
const CYCLE_SECONDS = 146_097 * DAY_SECONDS;

const shiftedText = new JsonWriter();
const scratchDate = new Date(0);

/** Returns the time zone of every session, in the syntax of a column's `timeZone`. */
export function getSessionZone({ spec }: Server): string | undefined {
  return readUrlTimeZone({ postgres: spec }).forAllTables;
}

/** Returns the zone of `column`, or undefined if the server already prints values in it. */
export function findShiftZone(column: CapturedColumn, sessionZone?: string): TimeZone | undefined {
  return isSameTimeZone(column.timeZone, sessionZone) ? undefined : TimeZone.get(column.timeZone);
}

/** Reformats each `YYYY-MM-DD hh:mm:ss[.f]+hh[:mm[:ss]][ BC]` in `zone`, then calls `convert`. */
export function createShiftingConverter(
  zone: TimeZone,
  isKey: boolean,
  convert: Converter,
): Converter {
  return (out, source, start, end) => {
    const isBeforeEra = source[end - 1] === UPPER_C;
    const offsetEnd = isBeforeEra ? end - ERA_SUFFIX.length : end;
    let index = start;
    let year = 0;
    while (index < end && source[index] !== Ascii.Minus)
      year = year * 10 + source[index++] - Ascii.Zero;
    // An infinity, or a year outside this range, cannot shift into the years 1 to 9999.
    if (year < 1 || year > (isBeforeEra ? 1 : 10_000)) return convert(out, source, start, end);

    const month = readTwoDigits(source, index + 1) - 1;
    const cycleYear = (isBeforeEra ? 0 : year) + CYCLE_YEARS;
    const midnight =
      Date.UTC(cycleYear, month, readTwoDigits(source, index + 4)) / 1000 - CYCLE_SECONDS;
    const fractionStart = index + 15;
    let signIndex = fractionStart;
    while (
      signIndex < offsetEnd &&
      source[signIndex] !== Ascii.Plus &&
      source[signIndex] !== Ascii.Minus
    )
      signIndex++;
    const offset =
      readSeconds(source, signIndex + 1, offsetEnd) * (source[signIndex] === Ascii.Minus ? -1 : 1);
    const instant = midnight + readSeconds(source, index + 7, fractionStart) - offset;
    const wallClock = isKey ? zone.toUniqueWallClock(instant) : zone.toWallClock(instant);

    const shiftedYear = writeWallClock(wallClock);
    shiftedText.writeRaw(source, fractionStart, signIndex);
    writeTwoDigits(
      wallClock < instant ? Ascii.Minus : Ascii.Plus,
      Math.abs(wallClock - instant) / 3600,
    );
    if (shiftedYear < 1) shiftedText.writeAscii(ERA_SUFFIX);
    convert(out, shiftedText.bytes, 0, shiftedText.length);
  };
}

/** Reverses the shift of a key. Returns an invalid literal for a time that `zone` skips. */
export function appendUtcOffset(zone: TimeZone, localTime: string): string {
  const wallClock = Date.parse(`${localTime.slice(0, 19).replace(' ', 'T')}Z`) / 1000;
  const instant = Number.isNaN(wallClock) ? undefined : zone.toInstant(wallClock);
  if (instant === undefined) return '';
  const offset = new Date(Math.abs(wallClock - instant) * 1000).toISOString().slice(11, 19);
  return `${localTime}${wallClock < instant ? '-' : '+'}${offset}`;
}

const readTwoDigits = (bytes: Buffer, index: number) =>
  (bytes[index] - Ascii.Zero) * 10 + bytes[index + 1] - Ascii.Zero;

/** Reads `hh[:mm[:ss]]`. */
function readSeconds(bytes: Buffer, start: number, end: number): number {
  const minutes = start + 3 < end ? readTwoDigits(bytes, start + 3) : 0;
  const seconds = start + 6 < end ? readTwoDigits(bytes, start + 6) : 0;
  return readTwoDigits(bytes, start) * 3600 + minutes * 60 + seconds;
}

/** Resets `shiftedText` and writes the date and time. Returns the year, where 0 is 1 BC. */
function writeWallClock(wallClock: number): number {
  const days = Math.floor(wallClock / DAY_SECONDS);
  const seconds = wallClock - days * DAY_SECONDS;
  scratchDate.setTime(days * DAY_SECONDS * 1000);
  const year = scratchDate.getUTCFullYear();
  shiftedText.length = 0;
  shiftedText.writeDigits(year < 1 ? 1 - year : year, 4);
  writeTwoDigits(Ascii.Minus, scratchDate.getUTCMonth() + 1);
  writeTwoDigits(Ascii.Minus, scratchDate.getUTCDate());
  writeTwoDigits(Ascii.Space, seconds / 3600);
  writeTwoDigits(Ascii.Colon, (seconds / 60) % 60);
  writeTwoDigits(Ascii.Colon, seconds % 60);
  return year;
}

function writeTwoDigits(separator: number, value: number): void {
  shiftedText.writeByte(separator);
  shiftedText.writeDigits(value | 0, 2);
}
