import { getOffsetMinutes, formatLocalTime } from '../time-zone';
import type { Version } from '../version';
import { isJson, normalizeJson, splitJsonContainer, getJsonValueText } from './json';
import { INTEGER_BITS, isInteger, isText, Type } from './types';
import { normalizeVariant } from './variant';

/** Returns the canonical format in which a value is stored and printed, or null if invalid. */
export type Cast = (text: string) => string | null;

export function createCast(type: Type, version: Version, timeZone: string): Cast {
  if (isInteger(type.name)) return createIntegerCast(INTEGER_BITS[type.name], version);
  switch (type.name) {
    case 'boolean':
      return (text) => BOOLEANS.get(text.trim().toLowerCase()) ?? null;
    case 'float':
    case 'double':
      return createFloatCast(type.name === 'float', version);
    case 'decimal': {
      const { precision, scale } = type;
      const cast: Cast = (text) => castToDecimal(text.trim(), precision, scale);
      if (precision === scale) return cast;
      return withFastPath(
        `-?[1-9]\\d{0,${precision - scale - 1}}${getFractionPattern(scale)}`,
        cast,
      );
    }
    case 'date':
      return withFastPath(
        SAFE_DATE,
        (text) => castToDatetime(text.trim(), 6, timeZone)?.slice(0, 10) ?? null,
      );
    case 'datetime':
      if (type.legacy)
        return (text) => castToDatetime(text.trim(), 6, timeZone)?.slice(0, 19) ?? null;
      return withFastPath(`${SAFE_DATE} ${TIME}${getFractionPattern(type.scale)}`, (text) =>
        castToDatetime(text.trim(), type.scale, timeZone),
      );
    case 'json':
      return (text) => (isJson(text) ? normalizeJson(text) : null);
    case 'variant':
      return (text) => (isJson(text) ? normalizeVariant(text) : text);
    case 'uuid':
      return (text) => UUID.exec(text)?.slice(1).join('-').toLowerCase() ?? null;
    case 'array':
      return createArrayCast(type.element, createCast(type.element, version, timeZone));
    case 'char':
      // CHAR is padded with NUL bytes, which are stripped on read.
      return (text) => (text.includes('\0') ? text.slice(0, text.indexOf('\0')) : text);
    default:
      return (text) => text;
  }
}

const UUID = /^([\da-f]{8})-?([\da-f]{4})-?([\da-f]{4})-?([\da-f]{4})-?([\da-f]{12})$/i;
const SAFE_DATE = '\\d{4}-(0[1-9]|1[0-2])-(0[1-9]|1\\d|2[0-8])';
const TIME = '([01]\\d|2[0-3]):[0-5]\\d:[0-5]\\d';
const getFractionPattern = (scale: number) => (scale ? `\\.\\d{${scale}}` : '');

/** Fast path: skips `cast` for text that matches `canonicalPattern`. */
function withFastPath(canonicalPattern: string, cast: Cast): Cast {
  const pattern = new RegExp(`^(?:${canonicalPattern})$`);
  return (text) => (pattern.test(text) ? text : cast(text));
}

const BOOLEANS = new Map(Object.entries({ 1: '1', true: '1', 0: '0', false: '0' }));
const NUMBER = /^([+-]?)(?=\.?\d)(\d*)\.?(\d*)(?:[eE]([+-]?\d{1,4}))?$/;

function createIntegerCast(bits: number, version: Version): Cast {
  const limit = 2n ** BigInt(bits - 1);
  const grammar = version.isAtLeast('2.0') ? /^\s*([+-]?\d+)(\.\d*)?\s*$/ : /^\s*([+-]?\d+)\s*$/;
  return withFastPath(`0|-?[1-9]\\d{0,${String(limit).length - 2}}`, (text) => {
    const digits = grammar.exec(text)?.[1];
    if (digits === undefined) return null;
    const value = BigInt(digits);
    return value >= -limit && value < limit ? String(value) : null;
  });
}

function createFloatCast(isSinglePrecision: boolean, version: Version): Cast {
  return (raw) => {
    const text = raw.trim();
    let value: number;
    if (NUMBER.test(text))
      value = isSinglePrecision ? findShortestFloat(Number(text)) : Number(text);
    else if (/^[+-]?inf(inity)?$/i.test(text)) value = text[0] === '-' ? -Infinity : Infinity;
    else if (/^[+-]?nan$/i.test(text)) value = NaN;
    else return null;
    if (!Number.isFinite(value) && !version.isAtLeast('4.0')) return null;
    return Object.is(value, -0) ? '-0' : String(value);
  };
}

/** Returns the number with the fewest digits that rounds to the same 32-bit float. */
function findShortestFloat(value: number): number {
  const float = Math.fround(value);
  if (float === 0) return float;
  for (let digits = 1; ; digits++) {
    const candidate = Number(float.toPrecision(digits));
    if (Math.fround(candidate) === float) return candidate;
  }
}

function castToDecimal(text: string, precision: number, scale: number): string | null {
  const match = NUMBER.exec(text);
  if (!match) return null;
  const [, sign, integerDigits, fraction, exponent = '0'] = match;
  const shift = scale - fraction.length + Number(exponent);
  let digits = integerDigits + fraction + '0'.repeat(Math.max(shift, 0));
  if (shift < 0) {
    const unit = 10n ** BigInt(-shift);
    digits = String((BigInt(digits) + unit / 2n) / unit);
  }
  digits = digits.replace(/^0+/, '');
  if (digits.length > precision) return null;
  const padded = (sign === '-' && digits ? '-' : '') + digits.padStart(scale + 1, '0');
  return scale ? `${padded.slice(0, -scale)}.${padded.slice(-scale)}` : padded;
}

const DATETIME =
  /^(\d{4})[-/](\d\d?)[-/](\d\d?)(?:[ T](\d\d?):(\d\d?)(?::(\d\d?)(?:\.(\d*))?)? ?(Z|UTC|[+-]\d\d(?::?\d\d)?)?)?$/;
const COMPACT_DATETIME = /^(\d{4})(\d\d)(\d\d)(?:T?(\d\d)(\d\d)(\d\d)(?:\.(\d*))?)?$/;
const MONTH_DAYS = [31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];

function castToDatetime(text: string, scale: number, timeZone: string): string | null {
  const match = DATETIME.exec(text) ?? COMPACT_DATETIME.exec(text);
  if (!match) return null;
  const [, year, month, day, hour = '0', minute = '0', second = '0', fraction = '', zone] = match;
  // In Doris, year 0 is not a leap year.
  const isLeapYear = +year % 4 === 0 && +year !== 0 && (+year % 100 !== 0 || +year % 400 === 0);
  const days = isLeapYear && +month === 2 ? 29 : MONTH_DAYS[+month - 1] ?? 0;
  if (+day < 1 || +day > days || +hour > 23 || +minute > 59 || +second > 59) return null;

  const padTwoDigits = (part: string) => (part.length === 2 ? part : `0${part}`);
  let wholeSeconds = `${year}-${padTwoDigits(month)}-${padTwoDigits(day)} ${padTwoDigits(
    hour,
  )}:${padTwoDigits(minute)}:${padTwoDigits(second)}`;
  let fractionDigits = fraction.slice(0, scale).padEnd(scale, '0');
  let carry = false;
  if (fraction[scale] >= '5') {
    const rounded = String(Number(`1${fractionDigits}`) + 1);
    carry = rounded[0] === '2';
    fractionDigits = rounded.slice(1);
  }
  if (carry || zone) {
    const instant = Date.parse(`${wholeSeconds.replace(' ', 'T')}Z`) + (carry ? 1000 : 0);
    wholeSeconds = zone
      ? formatLocalTime(timeZone, instant - getOffsetMinutes(zone) * 60_000)
      : formatLocalTime('Z', instant);
    if (!/^\d{4}-/.test(wholeSeconds)) return null;
  }
  return scale ? `${wholeSeconds}.${fractionDigits}` : wholeSeconds;
}

/** An element that fails its cast becomes NULL, even in strict mode. */
function createArrayCast(element: Type, cast: Cast): Cast {
  const isQuoted = isText(element) || element.name === 'date' || element.name === 'datetime';
  return (text) => {
    if (!text.startsWith('[') || !isJson(text)) return null;
    const elements = splitJsonContainer(text).map((part) => {
      const input = getJsonValueText(part);
      const value = input === null ? null : cast(input);
      return isQuoted ? JSON.stringify(value) : value ?? 'null';
    });
    return `[${elements.join(', ')}]`;
  };
}
