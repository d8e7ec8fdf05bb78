import { ColumnType, MAX_VARCHAR_BYTES } from '../common/column-type';
import type { RowKey } from './source';
import type { CapturedColumn, CapturedTable, SourceColumn, SourceTable } from './table';

const STRING_PATTERN = String.raw`"(?:[^"\\]|\\.)*"`;
const FIELD_PATTERN = new RegExp(`${STRING_PATTERN}:(${STRING_PATTERN}|[^,]+)`, 'gs');

export const getKeyColumns = (table: CapturedTable): CapturedColumn[] =>
  table.columns.filter((column) => column.isKey);

/** Returns a projection of `source` onto `columns`, all of them keys. It has no target table. */
export function createKeyProjection(source: SourceTable, columns: SourceColumn[]): CapturedTable {
  const keyAttributes = { isKey: true, maxBytes: MAX_VARCHAR_BYTES, supportsNonFinite: true };
  return {
    source,
    writeMode: 'upsert',
    columns: columns.map((column) => ({ ...column, ...keyAttributes })),
    strict: true,
  };
}

/** Parses the output of `RowEncoder.writeKey`. `JSON.parse` alone would round a large integer. */
export function parseKey(bytes: Buffer, start: number, end: number): RowKey {
  return Array.from(bytes.toString('utf8', start, end).matchAll(FIELD_PATTERN), ([, value]) =>
    value.startsWith('"') ? (JSON.parse(value) as string) : value,
  );
}

/** Returns the line prefix for `key`. To Doris it is equivalent to the output of `RowEncoder`. */
export function formatKey(columns: CapturedColumn[], key: RowKey): string {
  const fields = columns.map(({ name }, i) => `${JSON.stringify(name)}:${JSON.stringify(key[i])}`);
  return `{${fields.join(',')}`;
}

/** Returns the canonical form of a scalar that either `RowEncoder` or Doris formatted. */
export function normalizeValue({ kind }: ColumnType, text: string): string {
  if (kind === 'boolean') return text === 'true' || text === '1' ? '1' : '0';
  if (kind !== 'decimal' && kind !== 'datetime') return text;
  return text.includes('.') ? text.replace(/\.?0*$/, '') : text;
}

/** Returns the same string for all text representations of one key. */
export function toCanonicalKey(columns: CapturedColumn[], key: RowKey): string {
  return JSON.stringify(columns.map(({ type }, i) => normalizeValue(type, key[i])));
}
