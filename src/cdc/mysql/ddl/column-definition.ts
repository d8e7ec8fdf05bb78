import type { TokenCursor } from '../../../sql/token-cursor';
import { isToken } from '../../../sql/tokenizer';
import { hasMode, SqlMode, StatementContext } from './context';
import {
  acceptCharsetKeyword,
  isAtClauseEnd,
  ForeignKey,
  readCharset,
  readCollationCharset,
  readReference,
} from './syntax';

/** A column as a statement defines it. */
export interface ColumnClause {
  name: string;
  /** The type name that information_schema uses, such as `int` for INTEGER. */
  type: string;
  sizes: number[];
  labels?: string[];
  unsigned?: boolean;
  zerofill?: boolean;
  /** If unset, a text column uses the table's default. */
  charset?: string;
  notNull?: boolean;
  primaryKey?: boolean;
  generated?: boolean;
  autoIncrement?: boolean;
  /** A DEFAULT that is a single literal. TRUE and FALSE are numbers. */
  defaultValue?: { text: string; isNumber: boolean } | null;
  /** Set for any other DEFAULT, for ON UPDATE, and if another clause may alter the default. */
  hasOpaqueDefault?: boolean;
  comment?: string;
  reference?: ForeignKey;
  position?: 'first' | { after: string };
}

type TypeFields = Partial<ColumnClause> & { type: string };

const NATIONAL_CHAR = { type: 'char', charset: 'utf8mb3' };
const NATIONAL_VARCHAR = { type: 'varchar', charset: 'utf8mb3' };

/** An alias must precede any alias that is its prefix. */
const TYPE_ALIASES: [spellings: string[], meaning: TypeFields][] = [
  [['NATIONAL CHARACTER VARYING', 'NATIONAL CHAR VARYING', 'NATIONAL VARCHAR'], NATIONAL_VARCHAR],
  [['NCHAR VARCHAR', 'NCHAR VARYING', 'NVARCHAR'], NATIONAL_VARCHAR],
  [['NATIONAL CHARACTER', 'NATIONAL CHAR', 'NCHAR'], NATIONAL_CHAR],
  [['CHARACTER VARYING', 'CHAR VARYING', 'VARCHARACTER'], { type: 'varchar' }],
  [['CHARACTER'], { type: 'char' }],
  [['LONG VARBINARY'], { type: 'mediumblob' }],
  [['LONG VARCHAR', 'LONG'], { type: 'mediumtext' }],
  [['BOOL', 'BOOLEAN'], { type: 'tinyint', sizes: [1] }],
  [['INT1'], { type: 'tinyint' }],
  [['INT2'], { type: 'smallint' }],
  [['INT3', 'MIDDLEINT'], { type: 'mediumint' }],
  [['INT4', 'INTEGER'], { type: 'int' }],
  [['INT8'], { type: 'bigint' }],
  [['SERIAL'], { type: 'bigint', unsigned: true, notNull: true, autoIncrement: true }],
  [['DEC', 'NUMERIC', 'FIXED'], { type: 'decimal' }],
  [['FLOAT4'], { type: 'float' }],
  [['DOUBLE PRECISION', 'FLOAT8'], { type: 'double' }],
];

/** Attributes that change neither the stored values nor their binlog format. */
const IGNORED_KEYWORDS = [
  ...['SIGNED', 'BINARY', 'VISIBLE', 'INVISIBLE', 'VIRTUAL', 'STORED', 'PERSISTENT'],
  ...['GENERATED', 'ALWAYS', 'ENFORCED'],
];
const IGNORED_OPTIONS = ['COLUMN_FORMAT', 'STORAGE', 'SRID', 'CHECK'];
const CHARSET_KEYWORDS = { ASCII: 'latin1', UNICODE: 'ucs2', BYTE: 'binary' };
const MAX_FLOAT_BITS = 24;

/** Reads a column's name, type and attributes. Throws `SqlError` for unknown syntax. */
export function readColumn(cursor: TokenCursor, context: StatementContext): ColumnClause {
  const column: ColumnClause = { name: cursor.readName(), sizes: [], ...readType(cursor, context) };
  if (column.type === 'enum' || column.type === 'set') {
    column.labels = cursor.readList(() =>
      cursor.readToken('a label', 'string').text.replace(/(?<! ) +$/, ''),
    );
  } else if (cursor.isAt('(')) {
    column.sizes = cursor.readList(() => Number(cursor.readToken('a size', 'number').text));
  }
  if (column.type === 'float' && column.sizes.length === 1) {
    if (column.sizes[0] > MAX_FLOAT_BITS) column.type = 'double';
    column.sizes = [];
  }
  while (!isAtClauseEnd(cursor)) readAttribute(cursor, column, context);
  return column;
}

function readType(cursor: TokenCursor, context: StatementContext): TypeFields {
  for (const [aliases, typeFields] of TYPE_ALIASES) {
    if (aliases.some((alias) => cursor.accept(...alias.split(' ')))) return typeFields;
  }
  const type = cursor.readToken('a type', 'word').text.toLowerCase();
  if (type === 'real') return { type: hasMode(context, SqlMode.RealAsFloat) ? 'float' : 'double' };
  if (type === 'json' && context.flavor === 'mariadb') {
    return { type: 'longtext', charset: 'utf8mb4' };
  }
  return { type };
}

function readAttribute(cursor: TokenCursor, column: ColumnClause, context: StatementContext) {
  const charsetKeyword = cursor.acceptAny('ASCII', 'UNICODE', 'BYTE');
  if (charsetKeyword !== undefined) column.charset = CHARSET_KEYWORDS[charsetKeyword];
  else if (acceptCharsetKeyword(cursor)) column.charset = readCharset(cursor);
  else if (cursor.accept('COLLATE'))
    column.charset = readCollationCharset(cursor) ?? column.charset;
  else if (cursor.accept('UNSIGNED')) column.unsigned = true;
  else if (cursor.accept('ZEROFILL')) column.unsigned = column.zerofill = true;
  else if (cursor.accept('NOT', 'NULL')) column.notNull = true;
  else if (cursor.accept('NULL')) column.notNull = false;
  else if (cursor.accept('DEFAULT')) readDefault(cursor, column);
  else if (cursor.accept('ON', 'UPDATE')) {
    skipValue(cursor);
    column.hasOpaqueDefault = true;
  } else if (cursor.accept('COMMENT'))
    column.comment = cursor.readToken('a comment', 'string').text;
  else if (cursor.accept('UNIQUE')) cursor.accept('KEY');
  else if (cursor.accept('PRIMARY', 'KEY') || cursor.accept('KEY')) column.primaryKey = true;
  else if (cursor.accept('AUTO_INCREMENT')) column.autoIncrement = column.notNull = true;
  else if (cursor.isAt('AS', '(')) {
    cursor.next();
    cursor.skip();
    column.generated = true;
  } else if (cursor.accept('REFERENCES')) {
    const reference = readReference(cursor, [column.name], context.database);
    // MySQL parses and ignores an inline REFERENCES clause.
    if (context.flavor === 'mariadb') column.reference = reference;
  } else if (cursor.accept('FIRST')) column.position = 'first';
  else if (cursor.accept('AFTER')) column.position = { after: cursor.readName() };
  else if (cursor.accept('CONSTRAINT')) {
    if (!cursor.isAt('CHECK')) cursor.readName();
  } else if (cursor.acceptAny(...IGNORED_OPTIONS)) cursor.skip();
  else if (!cursor.acceptAny(...IGNORED_KEYWORDS) && !cursor.accept('NOT', 'ENFORCED')) {
    throw cursor.createUnexpectedError('a column attribute');
  }
}

function readDefault(cursor: TokenCursor, column: ColumnClause): void {
  const start = cursor.index;
  skipValue(cursor);
  const tokens = cursor.tokens.slice(start, cursor.index);
  const sign = isToken(tokens[0], '-') && tokens[1].kind === 'number' ? tokens.shift()?.text : '';
  const [token] = tokens;
  const booleanValue = ['FALSE', 'TRUE'].findIndex((word) => isToken(token, word));
  if (tokens.length > 1) column.hasOpaqueDefault = true;
  else if (isToken(token, 'NULL')) column.defaultValue = null;
  else if (booleanValue >= 0) column.defaultValue = { text: String(booleanValue), isNumber: true };
  else if (token.kind === 'number' || token.kind === 'string')
    column.defaultValue = { text: `${sign}${token.text}`, isNumber: token.kind === 'number' };
  else column.hasOpaqueDefault = true;
}

/** Skips a literal (`-1`, `b'1'`, `_utf8mb4'x' 'y'`), a call or a parenthesized expression. */
function skipValue(cursor: TokenCursor): void {
  cursor.acceptAny('-', '+');
  cursor.skip();
  if (cursor.isAt('(')) cursor.skip();
  while (cursor.peek()?.kind === 'string') cursor.next();
}
