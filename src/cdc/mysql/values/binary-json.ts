import { Ascii } from '../../ascii';
import type { JsonWriter } from '../../json-writer';
import type { Converter } from '../../values';
import { FieldType } from '../field-types';
import { ByteReader, MalformedDataError } from '../packets';
import type { Pool } from '../pool';
import { DATE_ONLY, convertMonthsToDate, formatDateTime, formatTime } from './calendar';
import { getPackedDecimalSize, writePackedDecimal } from './numbers';

enum JsonType {
  SmallObject,
  LargeObject,
  SmallArray,
  LargeArray,
  Literal,
  Int16,
  Uint16,
  Int32,
  Uint32,
  Int64,
  Uint64,
  Double,
  String,
  Opaque = 15,
}

const LITERALS = ['null', 'true', 'false'];
/** MySQL's maximum nesting depth for a document. */
const MAX_DEPTH = 100;

/** The differences in JSON text format between MySQL 5.7 and 8. */
export interface JsonStyle {
  /** The suffix of a double with an integer value: `.0` or empty. */
  integralSuffix: string;
  /** Whether an opaque `VarString` is printed in Base64, like other binary strings, or as text. */
  encodesVarString: boolean;
  /** The Base64 line terminator: a line feed, or its escape sequence. */
  lineBreak: string;
}

export async function readJsonStyle(pool: Pool): Promise<JsonStyle> {
  const [{ sample }] = await pool.query<{ sample: string }>(
    "SELECT JSON_ARRAY(1e0, REPEAT(x'41', 60)) AS sample",
  );
  return {
    integralSuffix: sample.startsWith('[1.0') ? '.0' : '',
    encodesVarString: sample.includes(`type${FieldType.VarString}`),
    lineBreak: sample.includes('\n') ? '\n' : '\\n',
  };
}

/** Returns a converter from MySQL's binary JSON to exactly the text that a query returns. */
export function createBinaryJsonFormatter(style: JsonStyle): Converter {
  return (out, bytes, start, end) => {
    // A NOT NULL column without an assigned value is empty, and a query returns JSON null for it.
    if (start === end) out.writeAscii('null');
    else new BinaryJsonReader(out, style, bytes, start, end).writeValue(bytes[start], start + 1, 0);
  };
}

class BinaryJsonReader extends ByteReader {
  /** Offsets may point anywhere, so this bounds the output for a corrupt document. */
  private readonly outputLimit: number;

  constructor(
    private readonly out: JsonWriter,
    private readonly style: JsonStyle,
    bytes: Buffer,
    start: number,
    end: number,
  ) {
    super(bytes, start, end);
    this.outputLimit = out.length + (end - start) * 8 + 64;
  }

  writeValue(type: JsonType, offset: number, depth: number): void {
    const { out, bytes } = this;
    if (depth > MAX_DEPTH || out.length > this.outputLimit)
      throw new MalformedDataError('a JSON value exceeds the depth or size limit');
    this.offset = offset;
    switch (type) {
      case JsonType.SmallObject:
      case JsonType.LargeObject:
      case JsonType.SmallArray:
      case JsonType.LargeArray:
        return this.writeContainer(type <= JsonType.LargeObject, type & 1 ? 4 : 2, depth);
      case JsonType.Literal:
        return out.writeAscii(LITERALS[this.readUint(1)] ?? throwMalformedJson('literal'));
      case JsonType.Int16:
        return this.writeInteger(bytes.readInt16LE(this.skip(2)));
      case JsonType.Uint16:
        return this.writeInteger(this.readUint(2));
      case JsonType.Int32:
        return this.writeInteger(bytes.readInt32LE(this.skip(4)));
      case JsonType.Uint32:
        return this.writeInteger(this.readUint(4));
      case JsonType.Int64:
        return out.writeAscii(String(bytes.readBigInt64LE(this.skip(8))));
      case JsonType.Uint64:
        return out.writeAscii(String(bytes.readBigUInt64LE(this.skip(8))));
      case JsonType.Double:
        return out.writeAscii(formatDouble(bytes.readDoubleLE(this.skip(8)), this.style));
      case JsonType.String:
        return this.writeString(this.readVariableLength());
      case JsonType.Opaque:
        return this.writeOpaque(this.readUint(1), this.readVariableLength());
      default:
        throwMalformedJson('type');
    }
  }

  /** Layout: element count, byte size, key entries, value entries, then the keys and values. */
  private writeContainer(isObject: boolean, width: number, depth: number): void {
    const { out, offset: base } = this;
    const count = this.readUint(width);
    const keyEntriesOffset = base + width * 2;
    const valueEntriesOffset = keyEntriesOffset + (isObject ? count * (width + 2) : 0);
    out.writeAscii(isObject ? '{' : '[');
    for (let i = 0; i < count; i++) {
      if (i > 0) out.writeAscii(', ');
      if (isObject) {
        this.offset = keyEntriesOffset + i * (width + 2);
        const offset = this.readUint(width);
        const length = this.readUint(2);
        this.offset = base + offset;
        this.writeString(length);
        out.writeAscii(': ');
      }
      this.offset = valueEntriesOffset + i * (width + 1);
      const type = this.readUint(1);
      const isInlined =
        type >= JsonType.Literal && type <= (width === 4 ? JsonType.Uint32 : JsonType.Uint16);
      this.writeValue(type, isInlined ? this.offset : base + this.readUint(width), depth + 1);
    }
    out.writeAscii(isObject ? '}' : ']');
  }

  private writeInteger(value: number): void {
    if (value >= 0 && value < 2 ** 31) this.out.writeDigits(value);
    else this.out.writeAscii(String(value));
  }

  /** MySQL escapes like `JSON.stringify`. `JsonWriter` escapes tabs in text differently. */
  private writeString(length: number): void {
    const { out, bytes } = this;
    const start = this.skip(length);
    for (let offset = start; offset < start + length; offset++) {
      if (
        bytes[offset] < 0x20 ||
        bytes[offset] === Ascii.Quote ||
        bytes[offset] === Ascii.Backslash
      ) {
        return out.writeString(bytes.toString('utf8', start, start + length));
      }
    }
    out.writeQuoted(bytes, start, start + length);
  }

  /** Writes a value of an SQL type that JSON does not have. */
  private writeOpaque(type: FieldType, length: number): void {
    const { out, bytes } = this;
    if (type === FieldType.VarString && !this.style.encodesVarString)
      return this.writeString(length);
    switch (type) {
      case FieldType.Decimal: {
        const precision = this.readUint(1);
        const scale = this.readUint(1);
        const start = this.skip(getPackedDecimalSize(precision, scale));
        return writePackedDecimal(out, bytes, start, precision, scale);
      }
      case FieldType.Date:
      case FieldType.DateTime:
      case FieldType.Timestamp:
      case FieldType.Time: {
        const packed = bytes.readBigInt64LE(this.skip(8));
        const magnitude = packed < 0 ? -packed : packed;
        const micros = Number(magnitude & 0xff_ffffn);
        const integerPart = Number(magnitude >> 24n);
        if (type === FieldType.Time) return formatTime(out, packed < 0, integerPart, micros, 6);
        const date = convertMonthsToDate(Math.floor(integerPart / 2 ** 17));
        const precision = type === FieldType.Date ? DATE_ONLY : 6;
        return formatDateTime(out, date, integerPart % 2 ** 17, micros, precision);
      }
      default: {
        const lines = this.readBytes(length)
          .toString('base64')
          .replace(/.{76}(?=.)/g, `$&${this.style.lineBreak}`);
        out.writeAscii(`"base64:type${type}:${lines}"`);
      }
    }
  }

  private readVariableLength(): number {
    let length = 0;
    for (let shift = 0; shift < 35; shift += 7) {
      const byte = this.readUint(1);
      length += (byte & 0x7f) * 2 ** shift;
      if (byte < 0x80) return length;
    }
    return throwMalformedJson('length');
  }
}

function throwMalformedJson(part: string): never {
  throw new MalformedDataError(`a JSON value has an invalid ${part}`);
}

/** Returns the shortest representation. MySQL's exponent thresholds differ from JavaScript's. */
function formatDouble(value: number, { integralSuffix }: JsonStyle): string {
  if (value === 0) return (Object.is(value, -0) ? '-0' : '0') + integralSuffix;
  const magnitude = Math.abs(value);
  if (magnitude >= 1e-6 && !Number.isInteger(value)) return String(value);
  if (magnitude >= 1 && magnitude < 1e15) return value + integralSuffix;
  const [digits, exponent] = magnitude.toExponential().split('e');
  const sign = value < 0 ? '-' : '';
  if (magnitude >= 1 || magnitude < 1e-15) return `${sign}${digits}e${Number(exponent)}`;
  return `${sign}0.${'0'.repeat(-Number(exponent) - 1)}${digits.replace('.', '')}`;
}
