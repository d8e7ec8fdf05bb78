/** A Doris column type, independent of its name in each version. Lengths are in bytes. */
export type ColumnType =
  | { kind: 'boolean' | 'tinyint' | 'smallint' | 'int' | 'bigint' | 'largeint' }
  | { kind: 'float' | 'double' | 'date' | 'string' | 'json' }
  /** Only in a user-managed table. No source type maps to these. */
  | { kind: 'variant' | 'uuid' }
  | { kind: 'decimal'; precision: number; scale: number }
  | { kind: 'datetime'; precision: number }
  | { kind: 'char' | 'varchar'; bytes: number }
  | { kind: 'array'; element: ColumnType };

const MAX_CHAR_BYTES = 255;
export const MAX_VARCHAR_BYTES = 65_533;
export const MAX_DECIMAL_PRECISION = 38;

/** The hidden column whose value 1 deletes a key from a Unique Key table. */
export const DELETE_SIGN = '__DORIS_DELETE_SIGN__';

/** Returns the type for text of at most `characterCount` characters of four bytes each. */
export function createTextType(characterCount: number, isFixedLength = false): ColumnType {
  const bytes = Math.max(characterCount, 1) * 4;
  if (bytes > MAX_VARCHAR_BYTES) return { kind: 'string' };
  return { kind: isFixedLength && bytes <= MAX_CHAR_BYTES ? 'char' : 'varchar', bytes };
}

export function createDecimalType(precision: number, scale: number): ColumnType {
  return precision > MAX_DECIMAL_PRECISION
    ? { kind: 'string' }
    : { kind: 'decimal', precision, scale };
}
