import { Ascii } from '../../ascii';
import { Problem, StallError } from '../../../common/errors';
import type { SourceTableId } from '../../../common/table-id';
import type { CapturedMysqlTable, MysqlColumn } from '../column-types';
import type { Pool } from '../pool';

const MULTI_BYTE_CHARSETS: [maxBytes: number, names: string[]][] = [
  [2, ['big5', 'cp932', 'euckr', 'gb2312', 'gbk', 'sjis', 'ucs2']],
  [3, ['eucjpms', 'ujis', 'utf8mb3']],
  [4, ['gb18030', 'utf16', 'utf16le', 'utf32', 'utf8mb4']],
];

export function getMaxCharacterBytes(charset: string): number {
  return MULTI_BYTE_CHARSETS.find(([, names]) => names.includes(charset))?.[0] ?? 1;
}

/** The code point for a byte sequence that has no Unicode mapping. */
export const UNMAPPED = -1;

/** Added to a code point that the server converts back to a different byte sequence. */
export const NO_ROUND_TRIP = 1 << 24;

/** Reads text one character at a time. */
export interface Charset {
  /** The size in bytes of the last character read. */
  size: number;
  /** Whether the bytes below 128, except the backslash, are the same as in ASCII. */
  readonly extendsAscii: boolean;
  readCodePoint(bytes: Buffer, offset: number): number;
}

class Utf16 implements Charset {
  size = 2;
  readonly extendsAscii = false;

  constructor(private readonly highByte: 0 | 1) {}

  readCodePoint(bytes: Buffer, offset: number): number {
    const first = this.readCodeUnit(bytes, offset);
    this.size = first >> 10 === 0x36 ? 4 : 2;
    if (this.size === 2) return first;
    const second = this.readCodeUnit(bytes, offset + 2);
    return second >> 10 === 0x37 ? 0x1_0000 + ((first & 0x3ff) << 10) + (second & 0x3ff) : UNMAPPED;
  }

  private readCodeUnit(bytes: Buffer, offset: number): number {
    return (bytes[offset + this.highByte] << 8) | bytes[offset + 1 - this.highByte];
  }
}

const UTF32: Charset = {
  size: 4,
  extendsAscii: false,
  readCodePoint: (bytes, offset) =>
    (bytes[offset + 1] << 16) | (bytes[offset + 2] << 8) | bytes[offset + 3],
};

type ByteRange = [first: number, last: number];

/** The index of the first four-byte GB 18030 code in `codePoints`, and the index of U+10000. */
const FOUR_BYTE_CODES = 0x1_0000;
const FIRST_SUPPLEMENTARY_CODE = FOUR_BYTE_CODES + 189_000;

/** A character set with the server's mapping, which differs from every published table. */
class MappedCharset implements Charset {
  size = 1;
  extendsAscii = false;
  private readonly codePoints: Int32Array;
  private readonly maxBytes: number;

  constructor(private readonly name: string) {
    this.maxBytes = getMaxCharacterBytes(name);
    this.codePoints = new Int32Array([256, 0x1_0000, 0x1_0000, 0x2_0000][this.maxBytes - 1]);
    this.codePoints.fill(UNMAPPED);
  }

  readCodePoint(bytes: Buffer, offset: number): number {
    const code = this.readCode(bytes, offset);
    if (code < this.codePoints.length) return this.codePoints[code];
    return code < FIRST_SUPPLEMENTARY_CODE ? UNMAPPED : code - FIRST_SUPPLEMENTARY_CODE + 0x1_0000;
  }

  /** Queries the server for the Unicode mapping of every byte sequence that may be a character. */
  async load(pool: Pool): Promise<void> {
    for (const ranges of this.getSequenceRanges()) {
      const tables = ranges.map(([first, last], i) => {
        const rows = Array.from({ length: last - first + 1 }, (_, n) => `SELECT ${first + n} AS n`);
        return `(${rows.join(' UNION ALL ')}) AS byte${i}`;
      });
      const sequence = `CHAR(${ranges.map((_, i) => `byte${i}.n`).join(', ')})`;
      const unicode = `CONVERT(CONVERT(${sequence} USING ${this.name}) USING utf32)`;
      const rows = await pool.query<{ sequence: string; utf32: string | null; back: string }>(
        `SELECT HEX(${sequence}) AS sequence, HEX(${unicode}) AS utf32,
                HEX(CONVERT(${unicode} USING ${this.name})) AS back
         FROM ${tables.join(', ')}`,
      );
      for (const { sequence, utf32, back } of rows) {
        // The server returns `?` for an unmapped sequence.
        if (utf32?.length !== 8 || (utf32 === '0000003F' && sequence !== '3F')) continue;
        const bytes = Buffer.from(sequence, 'hex');
        const code = bytes.length === 1 ? bytes[0] : this.readCode(bytes, 0);
        if (this.size !== bytes.length) continue;
        this.codePoints[code] = parseInt(utf32, 16) + (back === sequence ? 0 : NO_ROUND_TRIP);
      }
    }
    this.extendsAscii = this.codePoints
      .subarray(0, 128)
      .every((codePoint, code) => codePoint === code || code === Ascii.Backslash);
  }

  /** Returns the character's index in `codePoints`. */
  private readCode(bytes: Buffer, offset: number): number {
    const first = bytes[offset];
    this.size = 1;
    if (this.maxBytes === 1 || this.codePoints[first] !== UNMAPPED) return first;
    const second = bytes[offset + 1];
    if (this.maxBytes === 3 && first === 0x8f) {
      this.size = 3;
      // No two-byte code starts below 0x80, so that half of the table is unused.
      return ((second & 0x7f) << 8) | bytes[offset + 2];
    }
    if (this.maxBytes === 4 && second <= 0x39) {
      this.size = 4;
      const tens = ((first - 0x81) * 10 + second - 0x30) * 126 + bytes[offset + 2] - 0x81;
      return FOUR_BYTE_CODES + tens * 10 + bytes[offset + 3] - 0x30;
    }
    this.size = 2;
    return (first << 8) | second;
  }

  private getSequenceRanges(): ByteRange[][] {
    const lead: ByteRange = [0x81, 0xfe];
    const digit: ByteRange = [0x30, 0x39];
    const sequenceRanges: ByteRange[][] = [[[0, 0xff]]];
    if (this.maxBytes >= 2) sequenceRanges.push([lead, [0x40, 0xfe]]);
    if (this.maxBytes === 3) sequenceRanges.push([[0x8f, 0x8f], lead, lead]);
    if (this.maxBytes === 4) sequenceRanges.push([[0x81, 0x84], digit, lead, digit]);
    return sequenceRanges;
  }
}

/** Caches the character sets that the job has loaded. */
export class CharsetRegistry {
  private static readonly byPool = new WeakMap<Pool, CharsetRegistry>();
  /** The value is `undefined` for a character set that needs no decoding. */
  private readonly charsetsByName = new Map<string, Charset | undefined>([
    ['binary', undefined],
    ['utf8mb3', undefined],
    ['utf8mb4', undefined],
    ['ucs2', new Utf16(0)],
    ['utf16', new Utf16(0)],
    ['utf16le', new Utf16(1)],
    ['utf32', UTF32],
  ]);

  private readonly supportedNames = new Set<string>();

  private constructor(private readonly pool: Pool) {}

  static getInstance(pool: Pool): CharsetRegistry {
    const charsets = CharsetRegistry.byPool.get(pool) ?? new CharsetRegistry(pool);
    CharsetRegistry.byPool.set(pool, charsets);
    return charsets;
  }

  /** Returns a promise only if `table` uses a character set that is not loaded yet. */
  prepareTable(table: CapturedMysqlTable): Promise<void> | undefined {
    for (const { detail } of table.columns) {
      if (!('charset' in detail) || this.charsetsByName.has(detail.charset)) continue;
      return this.loadCharset(detail.charset, table).then(() => this.prepareTable(table));
    }
    return undefined;
  }

  /** Returns `undefined` if the bytes need no decoding. */
  get(name: string): Charset | undefined {
    if (!this.charsetsByName.has(name)) throw new Error(`Character set ${name} was not loaded`);
    return this.charsetsByName.get(name);
  }

  /** Returns a problem if one of `columns` has a character set that the job cannot decode. */
  async validateColumns(
    table: SourceTableId,
    columns: MysqlColumn[],
  ): Promise<Problem | undefined> {
    for (const { name, detail } of columns) {
      if (!('charset' in detail) || (await this.isSupported(detail.charset))) continue;
      return {
        reason: 'UnsupportedType',
        message: `Column ${table.name}.${name} has the unknown character set ${detail.charset}. Convert it to utf8mb4, or add it to excludeColumns.`,
      };
    }
    return undefined;
  }

  private async isSupported(name: string): Promise<boolean> {
    if (this.charsetsByName.has(name) || this.supportedNames.has(name)) return true;
    const [row] = await this.pool.query<{ maxBytes: string }>(
      'SELECT MAXLEN AS maxBytes FROM information_schema.CHARACTER_SETS WHERE CHARACTER_SET_NAME = ?',
      [name],
    );
    if (Number(row?.maxBytes) === getMaxCharacterBytes(name)) this.supportedNames.add(name);
    return this.supportedNames.has(name);
  }

  private async loadCharset(name: string, { source, columns }: CapturedMysqlTable): Promise<void> {
    const problem = await this.validateColumns(source, columns);
    if (problem) throw new StallError(problem.reason, problem.message, source);
    const charset = new MappedCharset(name);
    await charset.load(this.pool);
    this.charsetsByName.set(name, charset);
  }
}
