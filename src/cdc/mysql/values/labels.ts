import { Ascii } from '../../ascii';
import { JsonWriter, Literal } from '../../json-writer';
import type { CapturedColumn } from '../../table';
import { checkLength, Converter, InvalidValueError } from '../../values';
import type { LabelledDetail } from '../column-types';

// The binlog contains only the indexes of ENUM and SET labels.

export type ValuePredicate = (bytes: Buffer, start: number, end: number) => boolean;

/** The result of decoding the three bytes of a surrogate code point as UTF-8. */
const DECODED_SURROGATE = '\ufffd'.repeat(3);

/** One-based. 0 is the empty string that a non-strict `sql_mode` stores for an invalid label. */
const readEnumIndex = (bytes: Buffer, start: number, end: number) =>
  end - start === 1 ? bytes[start] : bytes[start] | (bytes[start + 1] << 8);

/** Returns a predicate for whether the schema has the exact text of every label in a value. */
export function createKnownLabelPredicate({
  family,
  labels,
  hasLossyLabels,
}: LabelledDetail): ValuePredicate {
  const knownLabels = labels.map(
    (label) => !(hasLossyLabels && label.includes('?')) && !label.includes(DECODED_SURROGATE),
  );
  if (family === 'enum') {
    const knownIndexes = [true, ...knownLabels];
    return (bytes, start, end) => knownIndexes[readEnumIndex(bytes, start, end)] === true;
  }
  const knownBits = new Uint8Array(8);
  knownLabels.forEach((isKnown, i) => (knownBits[i >> 3] |= Number(isKnown) << (i & 7)));
  return (bytes, start, end) => {
    for (let offset = start; offset < end; offset++)
      if (bytes[offset] & ~knownBits[offset - start]) return false;
    return true;
  };
}

export function createLabelConverter(column: CapturedColumn, detail: LabelledDetail): Converter {
  const isKnown = createKnownLabelPredicate(detail);
  const convert = (detail.family === 'enum' ? createEnumConverter : createSetConverter)(
    column,
    detail.labels,
  );
  return (out, bytes, start, end) => {
    if (isKnown(bytes, start, end)) return convert(out, bytes, start, end);
    throw new InvalidValueError(
      "the server's catalog does not report this label exactly, as happens if it contains ? or an emoji. Rename it, or make the column a VARCHAR",
    );
  };
}

function createEnumConverter(column: CapturedColumn, labels: string[]): Converter {
  const literals = ['', ...labels].map((label) => new Literal(JSON.stringify(label)));
  const lengths = ['', ...labels].map((label) => Buffer.byteLength(label));
  return (out, bytes, start, end) => {
    const index = readEnumIndex(bytes, start, end);
    checkLength(column, lengths[index]);
    out.writeLiteral(literals[index]);
  };
}

function createSetConverter(column: CapturedColumn, labels: string[]): Converter {
  const members = labels.map((label) => Buffer.from(label));
  const text = new JsonWriter(64);
  return (out, bytes, start) => {
    text.length = 0;
    for (let i = 0; i < members.length; i++) {
      if ((bytes[start + (i >> 3)] & (1 << (i & 7))) === 0) continue;
      if (text.length > 0) text.writeByte(Ascii.Comma);
      text.writeRaw(members[i], 0, members[i].length);
    }
    checkLength(column, text.length);
    out.writeUtf8String(text.bytes, 0, text.length);
  };
}
