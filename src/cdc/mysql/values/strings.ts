import { Ascii } from '../../ascii';
import { JsonWriter } from '../../json-writer';
import type { CapturedColumn } from '../../table';
import {
  createBase64Converter,
  checkLength,
  Converter,
  createTextConverter,
  InvalidValueError,
} from '../../values';
import { findEqualBytes, getDataView, SURROGATE_LEAD } from '../../swar';
import { Charset, NO_ROUND_TRIP, UNMAPPED } from './charsets';

/** Stores the intermediate result of a conversion. */
const SCRATCH = Buffer.allocUnsafeSlow(1 << 16);

/** Creates a converter for text in `charset`, or in UTF-8 if `charset` is `undefined`. */
export function createCharsetConverter(
  column: CapturedColumn,
  charset: Charset | undefined,
): Converter {
  if (charset === undefined) return createUtf8Converter(column);
  const writeUtf8 = createTextConverter(column);
  return (out, bytes, start, end) => {
    if (charset.extendsAscii && isPlainAscii(bytes, start, end))
      return writeUtf8(out, bytes, start, end);
    const maxUtf8Bytes = (end - start) * 3 + 4;
    const utf8 = maxUtf8Bytes <= SCRATCH.length ? SCRATCH : Buffer.allocUnsafe(maxUtf8Bytes);
    const length = transcodeToUtf8(charset, column.isKey, bytes, start, end, utf8);
    checkLength(column, length);
    out.writeUtf8String(utf8, 0, length);
  };
}

function createUtf8Converter(column: CapturedColumn): Converter {
  const { maxBytes } = column;
  return (out, bytes, start, end) => {
    if (end - start <= maxBytes && !out.writeUtf8String(bytes, start, end)) return;
    rejectSurrogates(bytes, start, end);
    checkLength(column, end - start);
  };
}

/** Longer text is first searched with the native `Buffer.includes`. */
const LONG_TEXT_BYTES = 256;

/** MariaDB stores surrogate code points in utf8mb3 and utf8mb4, which is not valid UTF-8. */
function rejectSurrogates(source: Buffer, start: number, end: number): void {
  if (end - start > LONG_TEXT_BYTES && !source.subarray(start, end).includes(SURROGATE_LEAD))
    return;
  for (let index = start; index + 2 < end; index++) {
    if (source[index] !== SURROGATE_LEAD || source[index + 1] < 0xa0) continue;
    const hex = source.toString('hex', index, index + 3);
    throw new InvalidValueError(`0x${hex} is a surrogate code point, which is not valid in UTF-8`);
  }
}

/** Returns whether the text is ASCII without a backslash, which is the common case. */
function isPlainAscii(source: Buffer, start: number, end: number): boolean {
  const words = getDataView(source);
  const offset = source.byteOffset;
  let matchBits = 0;
  let index = start;
  for (; index + 4 <= end; index += 4) {
    const word = words.getInt32(offset + index, true);
    matchBits |= word | findEqualBytes(word, Ascii.Backslash);
  }
  for (; index < end; index++)
    matchBits |= source[index] | findEqualBytes(source[index], Ascii.Backslash);
  return (matchBits & 0x80808080) === 0;
}

function transcodeToUtf8(
  charset: Charset,
  isKey: boolean,
  bytes: Buffer,
  start: number,
  end: number,
  utf8: Buffer,
) {
  let length = 0;
  for (let index = start; index < end; index += charset.size) {
    let codePoint = charset.readCodePoint(bytes, index);
    if (codePoint >= NO_ROUND_TRIP && !isKey) codePoint -= NO_ROUND_TRIP;
    const isSurrogate = codePoint >> 11 === 0x1b;
    if (
      codePoint === UNMAPPED ||
      codePoint >= NO_ROUND_TRIP ||
      isSurrogate ||
      index + charset.size > end
    ) {
      const hex = bytes.toString('hex', index, Math.min(index + charset.size, end));
      throw new InvalidValueError(
        codePoint >= NO_ROUND_TRIP
          ? `0x${hex} shares its Unicode character with another byte sequence, so two keys could collide`
          : `its character set has no Unicode character for 0x${hex}`,
      );
    }
    if (codePoint < 0x80) {
      utf8[length++] = codePoint;
      continue;
    }
    const continuationBytes = codePoint < 0x800 ? 1 : codePoint < 0x1_0000 ? 2 : 3;
    utf8[length++] = (0xff80 >> continuationBytes) | (codePoint >> (6 * continuationBytes));
    for (let i = continuationBytes - 1; i >= 0; i--)
      utf8[length++] = 0x80 | ((codePoint >> (6 * i)) & 0x3f);
  }
  return length;
}

/** The binlog omits the trailing zero bytes of a fixed-size binary value. */
export function createZeroPaddingConverter(size: number, convert: Converter): Converter {
  const padded = Buffer.alloc(size);
  return (out, bytes, start, end) => {
    if (end - start === size) return convert(out, bytes, start, end);
    padded.fill(0, bytes.copy(padded, 0, start, end));
    convert(out, padded, 0, size);
  };
}

/** Creates a Base64 converter for a binary string, and a text converter for any other. */
export function createStringConverter(
  column: CapturedColumn,
  charsetName: string,
  charset: Charset | undefined,
): Converter {
  return charsetName === 'binary'
    ? createBase64Converter(column)
    : createCharsetConverter(column, charset);
}

const MAX_RETAINED_BYTES = 1 << 20;
let documentWriter = new JsonWriter();

/** Creates a converter that writes the JSON output of `formatDocument` as one string. */
export function createDocumentConverter(
  column: CapturedColumn,
  formatDocument: Converter,
): Converter {
  return (out, bytes, start, end) => {
    if (documentWriter.bytes.length > MAX_RETAINED_BYTES) documentWriter = new JsonWriter();
    documentWriter.length = 0;
    formatDocument(documentWriter, bytes, start, end);
    checkLength(column, documentWriter.length);
    out.writeUtf8String(documentWriter.bytes, 0, documentWriter.length);
  };
}
