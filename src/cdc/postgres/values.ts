import { Ascii } from '../ascii';
import { Literal } from '../json-writer';
import {
  checkLength,
  Converter,
  recordDateReplacement,
  createTextConverter,
  InvalidValueError,
} from '../values';
import { createArrayConverter } from './arrays';
import type { PostgresColumnMapping, ValueFormat } from './table';
import { appendUtcOffset, findShiftZone, createShiftingConverter } from './timestamp-shift';

const getCharCode = (character: string) => character.charCodeAt(0);
const [LOWER_T, LOWER_Y, UPPER_C] = [...'tyC'].map(getCharCode);
const BASE64 = Buffer.from('ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/');

/** The fraction digits of `money` under `lc_monetary=C`, regardless of the currency. */
const PRINTED_MONEY_SCALE = 2;

// Applications use the ends of the years 1 to 9999 as infinities. A change of time zone moves such
// a timestamp by less than two days, and rounding its fraction can carry it into the year 10000.
const CLAMPED_TO_EARLIEST = /^-infinity$|^0001-12-3[01] \d.* BC$/;
const CLAMPED_TO_LATEST = /^infinity$|^10000-01-0[12] \d[^B]*$/;

/** Creates a converter for the text format of `column`, which is the same in COPY and pgoutput. */
export function createColumnConverter(
  column: PostgresColumnMapping,
  sessionZone?: string,
): Converter {
  return createFormatConverter(column, getValueFormat(column), sessionZone);
}

/** Reverses the converter of a key column. Returns text in the server's input format. */
export function formatKeyLiteral(
  column: PostgresColumnMapping,
  encodedValue: string,
  sessionZone?: string,
): string {
  const format = getValueFormat(column);
  switch (format.kind) {
    case 'bytes':
      return `\\x${Buffer.from(encodedValue, 'base64').toString('hex')}`;
    case 'bits':
      return [...Buffer.from(encodedValue, 'base64')]
        .map((byte) => byte.toString(2).padStart(8, '0'))
        .join('')
        .slice(-format.length);
    case 'money': {
      const [integerPart, fraction = ''] = encodedValue.split('.');
      const units = integerPart + fraction.padEnd(format.scale, '0').slice(0, format.scale);
      return insertDecimalPoint(units, PRINTED_MONEY_SCALE);
    }
    case 'timestamp': {
      const zone = format.hasTimeZone ? findShiftZone(column, sessionZone) : undefined;
      return zone ? appendUtcOffset(zone, encodedValue) : encodedValue;
    }
    default:
      return encodedValue;
  }
}

/** A key must be a scalar, so it stays text if Doris does not allow its type in a key. */
function getValueFormat({ isKey, detail: { format } }: PostgresColumnMapping): ValueFormat {
  return isKey && ['array', 'hstore', 'float'].includes(format.kind) ? { kind: 'text' } : format;
}

function createFormatConverter(
  column: PostgresColumnMapping,
  format: ValueFormat,
  sessionZone?: string,
): Converter {
  switch (format.kind) {
    case 'text':
      return createTextConverter(column);
    case 'boolean':
      return convertBoolean;
    case 'integer':
      return convertInteger;
    case 'float':
      return column.supportsNonFinite ? convertQuoted : convertFiniteNumber;
    case 'decimal':
      return convertFiniteNumber;
    case 'money':
      return createStringConverter((text) =>
        insertDecimalPoint(text.replace(/[$,.]/g, ''), format.scale),
      );
    case 'date':
      return createTemporalConverter(column, '0000-01-01', '9999-12-31', false);
    case 'timestamp': {
      const fraction = format.precision > 0 ? `.${'9'.repeat(format.precision)}` : '';
      const latest = `9999-12-31 23:59:59${fraction}`;
      const convert = createTemporalConverter(
        column,
        '0000-01-01 00:00:00',
        latest,
        format.hasTimeZone,
      );
      const zone = format.hasTimeZone ? findShiftZone(column, sessionZone) : undefined;
      return zone ? createShiftingConverter(zone, column.isKey, convert) : convert;
    }
    case 'bytes':
      return createHexToBase64Converter(column);
    case 'bits':
      return createStringConverter(convertBitsToBase64, column);
    case 'hstore':
      return createStringConverter(convertHstoreToJson, column);
    case 'point':
      return createStringConverter(convertPointToGeoJson, column);
    case 'array':
      return createArrayConverter(
        createFormatConverter(column, format.element, sessionZone),
        getCharCode(format.delimiter),
      );
  }
}

const convertBoolean: Converter = (out, source, start) =>
  out.writeByte(source[start] === LOWER_T || source[start] === Ascii.One ? Ascii.One : Ascii.Zero);

const convertInteger: Converter = (out, source, start, end) => out.writeRaw(source, start, end);

const convertQuoted: Converter = (out, source, start, end) => out.writeQuoted(source, start, end);

/** Only NaN and the infinities end in a letter. */
const convertFiniteNumber: Converter = (out, source, start, end) => {
  if (source[end - 1] > Ascii.Nine) {
    throw new InvalidValueError(
      `the Doris column type cannot store ${source.toString('latin1', start, end)}`,
    );
  }
  out.writeQuoted(source, start, end);
};

function createTemporalConverter(
  column: PostgresColumnMapping,
  minText: string,
  maxText: string,
  hasTimeZone: boolean,
): Converter {
  const [earliest, latest] = [minText, maxText].map((bound) => new Literal(`"${bound}"`));
  return (out, source, start, end) => {
    const lastByte = source[end - 1];
    if (lastByte === LOWER_Y || lastByte === UPPER_C || source[start + 4] !== Ascii.Minus) {
      const text = source.toString('latin1', start, end);
      const isClampedToEarliest = CLAMPED_TO_EARLIEST.test(text);
      if (!isClampedToEarliest && !CLAMPED_TO_LATEST.test(text)) {
        throw new InvalidValueError(`${text} is outside the years 1 to 9999`);
      }
      recordDateReplacement(column, 'infinite_date');
      return out.writeLiteral(isClampedToEarliest ? earliest : latest);
    }
    // The time is in the table's zone already, so the offset is removed.
    if (hasTimeZone) {
      do end--;
      while (end > start && source[end] !== Ascii.Plus && source[end] !== Ascii.Minus);
    }
    out.writeQuoted(source, start, end);
  };
}

/** The input is `\x` and lower-case hex digits. Three hex digits make two Base64 digits. */
function createHexToBase64Converter(column: PostgresColumnMapping): Converter {
  const parseHexDigit = (digit: number) => (digit & 15) + (digit >> 6) * 9;
  return (out, source, start, end) => {
    const length = Math.max(Math.ceil((end - start - 2) / 6) * 4, 0);
    checkLength(column, length);
    out.reserve(length + 2);
    const { bytes } = out;
    let offset = out.length;
    bytes[offset++] = Ascii.Quote;
    const paddedEnd = offset + length;
    for (let i = start + 2; i < end; i += 3) {
      const secondNibble = i + 1 < end ? parseHexDigit(source[i + 1]) : 0;
      bytes[offset++] = BASE64[(parseHexDigit(source[i]) << 2) | (secondNibble >> 2)];
      if (i + 1 === end) break;
      bytes[offset++] =
        BASE64[((secondNibble & 3) << 4) | (i + 2 < end ? parseHexDigit(source[i + 2]) : 0)];
    }
    while (offset < paddedEnd) bytes[offset++] = Ascii.Equals;
    bytes[offset++] = Ascii.Quote;
    out.length = offset;
  };
}

/** The slow path, for rare types. The result must fit the length of `limitingColumn`, if set. */
function createStringConverter(
  convert: (text: string) => string,
  limitingColumn?: PostgresColumnMapping,
): Converter {
  return (out, source, start, end) => {
    const text = convert(source.toString('utf8', start, end));
    if (limitingColumn) checkLength(limitingColumn, Buffer.byteLength(text));
    out.writeString(text);
  };
}

/** Formats `units`, a signed count of the smallest unit, with `scale` fraction digits. */
function insertDecimalPoint(units: string, scale: number): string {
  const sign = units.startsWith('-') ? '-' : '';
  const digits = units.replace(/^-?0*/, '').padStart(scale + 1, '0');
  return sign + (scale === 0 ? digits : `${digits.slice(0, -scale)}.${digits.slice(-scale)}`);
}

function convertBitsToBase64(bits: string): string {
  const octets = bits.padStart(Math.ceil(bits.length / 8) * 8, '0').match(/.{8}/g) ?? [];
  return Buffer.from(octets.map((octet) => parseInt(octet, 2))).toString('base64');
}

/** Converts `"a"=>"1", "b"=>NULL`. Its strings are valid JSON except for control characters. */
function convertHstoreToJson(text: string): string {
  let inString = false;
  const pairs = text.replace(/\\.|"|=>|, |NULL|[^ -\uffff]/g, (token) => {
    if (token === '"') inString = !inString;
    if (token < ' ') return JSON.stringify(token).slice(1, -1);
    if (inString || token === '"') return token;
    return token === 'NULL' ? 'null' : token === '=>' ? ':' : ',';
  });
  return `{${pairs}}`;
}

function convertPointToGeoJson(text: string): string {
  const coordinates = text.slice(1, -1).replace(/NaN|-?Infinity/g, '"$&"');
  return `{"coordinates":[${coordinates}],"type":"Point","srid":0}`;
}
