import { Ascii } from '../../../cdc/ascii';
import type { RowKey } from '../../../cdc/source';
import type { CapturedTable } from '../../../cdc/table';
import type { KeyColumn } from '../../../doris/keys';
import type { RawRow } from '../../../doris/sql-connection';
import type { DorisTable } from '../../../doris/tables';
import { isText } from '../../../doris/types';
import { createComparer, Comparer, createNormalizer, unquoteJson } from './values';

const [LOWER_N] = Buffer.from('n');
const SURROGATE = /[\ud800-\udfff]/;

interface Column extends KeyColumn {
  /** The number of bytes that precede the column's value in a JSON line. */
  prefixLength: number;
  isNumber: boolean;
  normalize(text: string): string;
  isEqual: Comparer;
}

/** Compares the JSON lines that the encoder writes for a table with the rows that Doris returns. */
export class RowLayout {
  readonly columns: Column[];
  readonly key: Column[];

  constructor(table: CapturedTable, { columns, capabilities }: DorisTable) {
    const storedTypes = new Map(columns.map(({ name, type }) => [name.toLowerCase(), type]));
    this.columns = table.columns.map(({ name, type: sourceType }) => {
      const type = storedTypes.get(name.toLowerCase()) ?? sourceType;
      return {
        name,
        type,
        prefixLength: Buffer.byteLength(`,${JSON.stringify(name)}:`),
        isNumber: !isText(type) && !type.kind.startsWith('date') && type.kind !== 'uuid',
        normalize: createNormalizer(sourceType, type),
        isEqual: createComparer(capabilities, sourceType, type),
      };
    });
    this.key = this.columns.filter((_, i) => table.columns[i].isKey);
  }

  /** Returns `key` in the canonical text format, which both the source and Doris accept. */
  normalizeKey(key: RowKey): RowKey {
    return this.key.map(({ normalize }, i) => normalize(key[i]));
  }

  readLineKey(bytes: Buffer, offset: number): RowKey {
    return this.key.map(({ prefixLength, normalize }) => {
      const start = offset + prefixLength;
      offset = findValueEnd(bytes, start);
      return normalize(unquoteJson(bytes.toString('utf8', start, offset)));
    });
  }

  readRowKey({ bytes, starts, ends }: RawRow): RowKey {
    return this.key.map(({ normalize }, i) =>
      normalize(bytes.toString('utf8', starts[i], ends[i])),
    );
  }

  formatIdentity(key: RowKey): string {
    return key.length === 1 ? key[0] : JSON.stringify(key);
  }

  parseIdentity(text: string): RowKey {
    return this.key.length === 1 ? [text] : (JSON.parse(text) as RowKey);
  }

  formatKey(key: RowKey): string {
    const values = this.key.map(
      ({ name, isNumber }, i) => `${name}=${isNumber ? key[i] : JSON.stringify(key[i])}`,
    );
    return `(${values.join(', ')})`;
  }

  /** Returns whether Doris sorts `a` after `b`. */
  isKeyAfter(a: RowKey, b: RowKey): boolean {
    let i = 0;
    while (i < a.length && a[i] === b[i]) i++;
    if (i === a.length) return false;
    const [left, right] = [a[i], b[i]];
    if (this.key[i].isNumber) {
      // Numbers that are equal as doubles have the same sign, and in practice the same length.
      const delta = Number(left) - Number(right);
      return delta === 0 ? left > right !== left.startsWith('-') : delta > 0;
    }
    if (!SURROGATE.test(left) && !SURROGATE.test(right)) return left > right;
    return Buffer.from(left).compare(Buffer.from(right)) > 0;
  }

  /** `isKeyAfter` for the lines at `a` and `b`, without allocating. Inexact for escaped keys. */
  isLineAfter(lines: Buffer, a: number, b: number): boolean {
    for (const { prefixLength, isNumber } of this.key) {
      const quote = lines[a + prefixLength] === Ascii.Quote ? 1 : 0;
      const [left, right] = [a + prefixLength + quote, b + prefixLength + quote];
      a = findValueEnd(lines, a + prefixLength);
      b = findValueEnd(lines, b + prefixLength);
      const lengthDelta = a - left - (b - right);
      const commonLength = Math.min(a - left, b - right) - quote;
      let i = 0;
      while (i < commonLength && lines[left + i] === lines[right + i]) i++;
      const order =
        i === commonLength || (isNumber && lengthDelta !== 0)
          ? lengthDelta
          : lines[left + i] - lines[right + i];
      const isNegative = isNumber && lines[left] === Ascii.Minus;
      if (isNumber && isNegative !== (lines[right] === Ascii.Minus)) return !isNegative;
      if (order !== 0) return order > 0 !== isNegative;
    }
    return false;
  }

  /** Returns the first column in which the line at `offset` and the row differ, if any. */
  findDifferentColumn(
    line: Buffer,
    offset: number,
    { bytes, starts, ends }: RawRow,
  ): string | undefined {
    const { columns } = this;
    for (let i = 0; i < columns.length; i++) {
      const column = columns[i];
      const start = offset + column.prefixLength;
      const firstByte = line[start];
      if ((firstByte === LOWER_N) !== starts[i] < 0) {
        if (firstByte === LOWER_N || column.type.kind !== 'variant') return column.name;
        // Doris may print a VARIANT that contains no scalar as NULL.
        offset = findValueEnd(line, start);
        if (column.isEqual(line.toString('utf8', start, offset), 'null')) continue;
        return column.name;
      }
      if (firstByte === LOWER_N) {
        offset = start + 4;
        continue;
      }
      // Fast path: most values have the same bytes on both sides, and need no decoding.
      const end = ends[i];
      let printedOffset = starts[i];
      for (
        offset = firstByte === Ascii.Quote ? start + 1 : start;
        printedOffset < end;
        offset++, printedOffset++
      ) {
        const byte = line[offset];
        if (byte !== bytes[printedOffset] || byte === Ascii.Quote || byte === Ascii.Backslash)
          break;
      }
      if (printedOffset === end && firstByte !== Ascii.OpenBracket) {
        if (
          firstByte === Ascii.Quote ? line[offset++] === Ascii.Quote : line[offset] === Ascii.Comma
        )
          continue;
      }
      offset = findValueEnd(line, start);
      const json = line.toString('utf8', start, offset);
      if (!column.isEqual(json, bytes.toString('utf8', starts[i], end))) return column.name;
    }
    return undefined;
  }
}

/** In a line, a comma follows every value. */
function findValueEnd(line: Buffer, offset: number): number {
  for (let inArray = false; inArray || line[offset] !== Ascii.Comma; offset++) {
    if (line[offset] === Ascii.Quote) {
      for (offset++; line[offset] !== Ascii.Quote; offset++)
        if (line[offset] === Ascii.Backslash) offset++;
    } else if (line[offset] === Ascii.OpenBracket || line[offset] === Ascii.CloseBracket) {
      inArray = line[offset] === Ascii.OpenBracket;
    }
  }
  return offset;
}
