export interface Token {
  /** `word`: keyword or unquoted identifier. `name`: quoted identifier. `symbol`: one character. */
  kind: 'word' | 'name' | 'string' | 'number' | 'symbol';
  /** Without quotes and escapes. */
  text: string;
  /** Offsets into the SQL text. */
  start: number;
  end: number;
  /** One-based. */
  line: number;
}

/** The defaults correspond to MySQL's default SQL mode. */
export interface Dialect {
  /** Tokenizes the content of a comment that starts with `!` or `M!`, as the server does. */
  executableComments?: boolean;
  /** Double quotes enclose an identifier. */
  ansiQuotes?: boolean;
  noBackslashEscapes?: boolean;
  /** `--` starts a comment even when no space follows. */
  dashCommentsWithoutSpace?: boolean;
}

export const DORIS_DIALECT: Dialect = { dashCommentsWithoutSpace: true };

/** SQL that cannot be parsed. */
export class SqlError extends Error {
  constructor(readonly line: number, readonly problem: string) {
    super(`line ${line}: ${problem}`);
  }
}

const SPACE = /\s+/y;
const LINE_COMMENT = /(?:#|--(?=\s|$))[^\r\n]*/y;
const LINE_COMMENT_WITHOUT_SPACE = /(?:#|--)[^\r\n]*/y;
const EXECUTABLE_COMMENT = /\/\*M?!(?:\d{5,6})?/y;
const NUMBER = /(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?/iy;
/** Letters, digits, `_`, `$` and all non-ASCII characters except whitespace. */
// eslint-disable-next-line no-control-regex
const WORD = /[^\s\x00-\x23\x25-\x2f\x3a-\x40\x5b-\x5e\x60\x7b-\x7f]+/y;
const LINE_BREAK = /\r\n?|\n/g;

const ESCAPES: Partial<Record<string, string>> = {
  0: '\0',
  b: '\b',
  n: '\n',
  r: '\r',
  t: '\t',
  Z: '\x1a',
  // These keep their backslash, for LIKE patterns.
  '%': '\\%',
  _: '\\_',
};

/** Yields tokens on demand, in linear time, so that a caller can stop after the first few. */
export function* scanTokens(sql: string, dialect: Dialect = {}): Generator<Token, void> {
  const lineComment = dialect.dashCommentsWithoutSpace ? LINE_COMMENT_WITHOUT_SPACE : LINE_COMMENT;
  let offset = 0;
  let line = 1;
  let inExecutableComment = false;
  let previous: Token | undefined;

  const matchPattern = (pattern: RegExp) => {
    pattern.lastIndex = offset;
    return pattern.test(sql) ? pattern.lastIndex : undefined;
  };

  const skipTrivia = () => {
    if (inExecutableComment && sql.startsWith('*/', offset)) {
      inExecutableComment = false;
      return offset + 2;
    }
    if (!sql.startsWith('/*', offset)) return matchPattern(SPACE) ?? matchPattern(lineComment);
    const openingEnd = dialect.executableComments ? matchPattern(EXECUTABLE_COMMENT) : undefined;
    if (openingEnd !== undefined) {
      inExecutableComment = true;
      return openingEnd;
    }
    const closeOffset = sql.indexOf('*/', offset + 2);
    if (closeOffset < 0) throw new SqlError(line, 'a /* comment is never closed');
    return closeOffset + 2;
  };

  const readQuotedToken = (quote: string): Token => {
    const kind = quote === '`' || (quote === '"' && dialect.ansiQuotes) ? 'name' : 'string';
    const hasEscapes = kind === 'string' && !dialect.noBackslashEscapes;
    let text = '';
    let segmentStart = offset + 1;
    for (let i = segmentStart; i < sql.length; i++) {
      if (sql[i] === '\\' && hasEscapes) {
        text += sql.slice(segmentStart, i) + (ESCAPES[sql[i + 1]] ?? sql[i + 1]);
      } else if (sql[i] === quote) {
        text += sql.slice(segmentStart, i);
        if (sql[i + 1] !== quote) return { kind, text, start: offset, end: i + 1, line };
        text += quote;
      } else continue;
      segmentStart = ++i + 1;
    }
    throw new SqlError(line, `a ${quote} quote is never closed`);
  };

  const readUnquotedToken = (): Token => {
    const createToken = (kind: Token['kind'], end: number) => {
      return { kind, text: sql.slice(offset, end), start: offset, end, line };
    };
    const wordEnd = matchPattern(WORD);
    // In `db.2024`, the dot and the digits are parts of a name.
    const inName =
      previous?.end === offset && (previous.kind !== 'symbol' || previous.text === '.');
    const numberEnd = inName ? undefined : matchPattern(NUMBER);
    if (numberEnd !== undefined && numberEnd >= (wordEnd ?? 0))
      return createToken('number', numberEnd);
    return wordEnd === undefined ? createToken('symbol', offset + 1) : createToken('word', wordEnd);
  };

  while (offset < sql.length) {
    let end = skipTrivia();
    if (end === undefined) {
      previous = '\'"`'.includes(sql[offset]) ? readQuotedToken(sql[offset]) : readUnquotedToken();
      yield previous;
      end = previous.end;
    }
    line += sql.slice(offset, end).match(LINE_BREAK)?.length ?? 0;
    offset = end;
  }
}

export function tokenize(sql: string, dialect?: Dialect): Token[] {
  return [...scanTokens(sql, dialect)];
}

/** Returns whether `token` is the symbol or case-insensitive keyword `expected` (uppercase). */
export function isToken(token: Token | undefined, expected: string): boolean {
  if (token?.kind === 'word') return token.text.toUpperCase() === expected;
  return token?.kind === 'symbol' && token.text === expected;
}

/** Splits `tokens` at semicolons, and omits empty statements. */
export function splitStatements(tokens: Iterable<Token>): Token[][] {
  const statements: Token[][] = [[]];
  for (const token of tokens) {
    if (isToken(token, ';')) statements.push([]);
    else statements[statements.length - 1].push(token);
  }
  return statements.filter((statement) => statement.length > 0);
}
