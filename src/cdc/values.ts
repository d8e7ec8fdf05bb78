import { Ascii } from './ascii';
import type { JsonWriter } from './json-writer';
import type { CapturedColumn, ValueValidator } from './table';

/**
 * Writes one non-NULL value as JSON. Integers may be unquoted; every other scalar is a string,
 * because old versions of Doris parse unquoted numbers as doubles. The snapshot and the change log
 * must encode equal keys as equal bytes.
 */
export type Converter = (out: JsonWriter, source: Buffer, start: number, end: number) => void;

/** Thrown by a converter for a value that the target cannot store. It causes an error row. */
export class InvalidValueError extends Error {}

/** Doris would truncate or misparse the value. It causes an error row outside strict mode too. */
export class TruncatedValueError extends InvalidValueError {}

/** Throws if `byteCount`, the text length before JSON escapes, exceeds `column.maxBytes`. */
export function checkLength(column: Pick<CapturedColumn, 'maxBytes'>, byteCount: number): void {
  if (byteCount > column.maxBytes) {
    throw new TruncatedValueError(
      `the value has ${byteCount} bytes, and the Doris column's limit is ${column.maxBytes}`,
    );
  }
}

/** For values that are already UTF-8 text. */
export function createTextConverter(column: CapturedColumn): Converter {
  // Columns have many hidden classes, so reading the property for each value would be slow.
  const { maxBytes } = column;
  return (out, source, start, end) => {
    if (end - start > maxBytes) checkLength(column, end - start);
    out.writeUtf8String(source, start, end);
  };
}

export function createBase64Converter(column: CapturedColumn): Converter {
  return (out, source, start, end) => {
    checkLength(column, Math.ceil((end - start) / 3) * 4);
    out.writeBase64(source, start, end);
  };
}

/** Wraps `convert` with the validation and formatting that the target column requires. */
export function addTargetConstraints(column: CapturedColumn, convert: Converter): Converter {
  const { truncatesAtZeroByte, formatArray, validate } = column;
  const validated = validate ? addValidation(convert, validate) : convert;
  if (formatArray) return addArrayFormatting(validated, formatArray);
  return truncatesAtZeroByte ? addZeroByteCheck(validated) : validated;
}

function addValidation(convert: Converter, validate: ValueValidator): Converter {
  return (out, source, start, end) => {
    const valueStart = out.length;
    convert(out, source, start, end);
    validate(out.bytes, valueStart, out.length);
  };
}

function addZeroByteCheck(convert: Converter): Converter {
  return (out, source, start, end) => {
    const valueStart = out.length;
    convert(out, source, start, end);
    const json = out.bytes.toString('utf8', valueStart, out.length);
    if (json.includes('\\u0000') && String(JSON.parse(json)).includes('\0')) {
      throw new TruncatedValueError('the value has a zero byte, at which Doris would truncate it');
    }
  };
}

/** Reformats only arrays with quotes or escapes in an element. Doris parses the others as JSON. */
function addArrayFormatting(
  convert: Converter,
  formatArray: NonNullable<CapturedColumn['formatArray']>,
): Converter {
  return (out, source, start, end) => {
    const valueStart = out.length;
    convert(out, source, start, end);
    const { bytes, length } = out;
    let offset = valueStart;
    while (
      offset < length &&
      bytes[offset] !== Ascii.Backslash &&
      bytes[offset] !== Ascii.Apostrophe
    )
      offset++;
    if (offset === length) return;
    const text = formatArray(JSON.parse(bytes.toString('utf8', valueStart, length)));
    if (text === undefined) {
      throw new TruncatedValueError(
        'this version of Doris would misparse the quotes or backslashes in the array elements. ' +
          'Doris 4.1.3 parses them all, and a STRING column stores any array as JSON',
      );
    }
    out.length = valueStart;
    out.writeString(text);
  };
}

/** The count of each documented value replacement, for the worker's metrics. */
export const replacementCounts = { zero_date: 0, infinite_date: 0, out_of_range: 0 };

/**
 * Disabled while a row is encoded only for comparison, so that its values are not counted twice.
 */
export const replacementCounting = { isEnabled: true };

export function countReplacement(kind: keyof typeof replacementCounts): void {
  if (replacementCounting.isEnabled) replacementCounts[kind]++;
}

/** Counts a replacement. Throws for a key column, because two replaced keys could collide. */
export function recordDateReplacement(
  column: CapturedColumn,
  kind: keyof typeof replacementCounts,
): void {
  if (column.isKey)
    throw new InvalidValueError('Doris cannot store this date, and a key cannot be replaced');
  countReplacement(kind);
}
