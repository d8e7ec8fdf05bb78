import { Ascii } from '../ascii';
import { Literal } from '../json-writer';
import { Converter, InvalidValueError } from '../values';

const NULL_TEXT = Buffer.from('NULL').readInt32BE();
const NULL = new Literal('null');

/** Converts `{a,"b c",NULL}` to a JSON array. Bounds, as in `[0:1]={a,b}`, are dropped. */
export function createArrayConverter(convertElement: Converter, delimiter: number): Converter {
  return (out, source, start, end) => {
    while (start < end && source[start] !== Ascii.OpenBrace) start++;
    if (start === end || source[start + 1] === Ascii.OpenBrace) {
      throw new InvalidValueError('a Doris array has one dimension, and this value has several');
    }
    out.writeByte(Ascii.OpenBracket);
    const closingBraceOffset = end - 1;
    for (let offset = start + 1; offset < closingBraceOffset; offset++) {
      if (offset > start + 1) out.writeByte(Ascii.Comma);
      const elementStart = offset;
      if (source[offset] === Ascii.Quote) {
        let escapeCount = 0;
        for (offset++; offset < closingBraceOffset && source[offset] !== Ascii.Quote; offset++) {
          if (source[offset] === Ascii.Backslash) {
            offset++;
            escapeCount++;
          }
        }
        const length = offset - elementStart - 1 - escapeCount;
        if (escapeCount === 0) convertElement(out, source, elementStart + 1, offset);
        else convertElement(out, unescapeElement(source, elementStart + 1, length), 0, length);
        offset++;
      } else {
        while (offset < closingBraceOffset && source[offset] !== delimiter) offset++;
        if (offset - elementStart === 4 && source.readInt32BE(elementStart) === NULL_TEXT)
          out.writeLiteral(NULL);
        else convertElement(out, source, elementStart, offset);
      }
    }
    out.writeByte(Ascii.CloseBracket);
  };
}

const scratchBuffer = Buffer.allocUnsafeSlow(16_384);

/** Returns a copy that is valid until the next call. `source` may be converted more than once. */
function unescapeElement(source: Buffer, start: number, length: number): Buffer {
  const copy = length <= scratchBuffer.length ? scratchBuffer : Buffer.allocUnsafe(length);
  for (let readOffset = start, writeOffset = 0; writeOffset < length; readOffset++) {
    copy[writeOffset++] =
      source[source[readOffset] === Ascii.Backslash ? ++readOffset : readOffset];
  }
  return copy;
}
