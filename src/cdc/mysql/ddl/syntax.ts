import type { TokenCursor } from '../../../sql/token-cursor';
import { normalizeCharset } from '../column-types';

export interface TableName {
  database: string;
  name: string;
}

export interface ForeignKey {
  columns: string[];
  parent: TableName;
  parentColumns: string[];
  /** Whether the action changes child rows. */
  onDelete: boolean;
  onUpdate: boolean;
  setsNullOnDelete?: true;
}

export function readTableName(cursor: TokenCursor, database: string): TableName {
  const [first, second] = cursor.readQualifiedName();
  return second === undefined ? { database, name: first } : { database: first, name: second };
}

/** Returns whether `cursor` is at the end of an ALTER TABLE clause or of a list item. */
export function isAtClauseEnd(cursor: TokenCursor): boolean {
  return (
    cursor.isAtEnd ||
    [',', ')', ';'].some((symbol) => cursor.isAt(symbol)) ||
    cursor.isAt('PARTITION', 'BY') ||
    cursor.isAt('REMOVE', 'PARTITIONING')
  );
}

export function skipClause(cursor: TokenCursor): void {
  while (!isAtClauseEnd(cursor)) cursor.skip();
}

/** Skips MariaDB's `WAIT n` or `NOWAIT`. */
export function skipLockWait(cursor: TokenCursor): void {
  if (cursor.acceptAny('WAIT', 'NOWAIT') === 'WAIT') cursor.next();
}

export function acceptCharsetKeyword(cursor: TokenCursor): boolean {
  return (
    cursor.accept('CHARACTER', 'SET') || cursor.accept('CHAR', 'SET') || cursor.accept('CHARSET')
  );
}

function readOptionValue(cursor: TokenCursor): string {
  cursor.accept('=');
  // The binlog does not record the database's default at the time of the statement.
  if (cursor.isAt('DEFAULT')) throw cursor.createUnexpectedError('a name');
  return cursor.readToken('a name', 'word', 'name', 'string').text;
}

export const readCharset = (cursor: TokenCursor) => normalizeCharset(readOptionValue(cursor));

/** Returns a collation's character set, or `undefined` for MariaDB's generic `uca1400_…`. */
export function readCollationCharset(cursor: TokenCursor): string | undefined {
  const charset = normalizeCharset(readOptionValue(cursor).split('_')[0]);
  return charset === 'uca1400' ? undefined : charset;
}

/** Reads the columns of an index, without prefix lengths and sort directions. */
export function readKeyColumns(cursor: TokenCursor): string[] {
  while (!cursor.isAt('(')) cursor.next();
  return cursor.readList(() => {
    const name = cursor.readName();
    skipClause(cursor);
    return name;
  });
}

/** Reads the clause after the REFERENCES keyword. */
export function readReference(
  cursor: TokenCursor,
  columns: string[],
  childDatabase: string,
): ForeignKey {
  const parent = readTableName(cursor, childDatabase);
  const parentColumns = cursor.readList(() => cursor.readName());
  const key: ForeignKey = { columns, parent, parentColumns, onDelete: false, onUpdate: false };
  if (cursor.accept('MATCH')) cursor.next();
  while (cursor.accept('ON')) {
    const event = cursor.acceptAny('DELETE', 'UPDATE') === 'DELETE' ? 'onDelete' : 'onUpdate';
    const action = cursor.acceptAny('CASCADE', 'SET', 'NO', 'RESTRICT');
    if (action === 'SET' || action === 'NO') cursor.next();
    key[event] = action === 'CASCADE' || action === 'SET';
    if (event === 'onDelete' && action === 'SET') key.setsNullOnDelete = true;
  }
  return key;
}
