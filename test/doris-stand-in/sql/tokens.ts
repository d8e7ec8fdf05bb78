import { DorisError } from '../errors';

export interface Token {
  kind: 'word' | 'quoted' | 'string' | 'number' | 'symbol' | 'end';
  text: string;
  start: number;
  end: number;
}

const TOKEN = new RegExp(
  [
    /(?<space>\s+|--[^\n]*|\/\*(?!\+)[^]*?\*\/)/,
    /(?<quoted>`[^`]*(?:``[^`]*)*`)/,
    /(?<string>'[^'\\]*(?:(?:\\[^]|'')[^'\\]*)*'|"[^"\\]*(?:(?:\\[^]|"")[^"\\]*)*")/,
    /(?<number>(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?(?![\w$]))/,
    /(?<word>[\w$\u0080-\uffff]+)/,
    /(?<symbol><=>|<=|>=|<>|!=|==|\|\||&&|@@|[-+*/%=<>(),.;@[\]&|^~!:])/,
  ]
    .map((part) => part.source)
    .join('|'),
  'y',
);

const ESCAPES: Record<string, string> = {
  ...{ 0: '\0', b: '\b', n: '\n', r: '\r', t: '\t', Z: '\x1a' },
  ...{ '%': '\\%', _: '\\_' },
};

/** Reserved words, which are identifiers only in backquotes. */
const RESERVED = new Set(
  `ADD ALL ALTER ANALYZE AND ANTI AS ASC BETWEEN BIGINT BINARY BY CASE CAST COLUMN CREATE CROSS
  CURRENT DATABASE DATABASES DEFAULT DELETE DESC DESCRIBE DISTINCT DISTRIBUTED DIV DOUBLE DROP
  DUPLICATE ELSE EXCEPT EXISTS EXPLAIN FALSE FLOAT FOR FORCE FROM FULL GRANT GROUP HAVING IF IN INDEX
  INNER INSERT INT INTEGER INTERSECT INTERVAL INTO IS JOIN KEY KEYS KILL LARGEINT LATERAL LEFT LIKE
  LIMIT LIST LOAD MATCH MINUS NATURAL NOT NULL ON OR ORDER OUTER OVER PARTITION PRIMARY RANGE READ
  REGEXP RENAME REPLACE REVOKE RIGHT RLIKE ROW ROWS SCHEMAS SELECT SEMI SET SHOW SMALLINT SYSTEM TABLE
  THEN TINYINT TO TRUE UNION UNIQUE UNSIGNED UPDATE USE USING VALUES WHEN WHERE WITH XOR`.split(
    /\s+/,
  ),
);

function unquoteToken(kind: string, raw: string): string {
  if (kind === 'quoted') return raw.slice(1, -1).replaceAll('``', '`');
  if (kind !== 'string') return raw;
  return raw
    .slice(1, -1)
    .replace(raw[0] === "'" ? /\\([^])|''/g : /\\([^])|""/g, (_, escaped?: string) =>
      escaped === undefined ? raw[0] : ESCAPES[escaped] ?? escaped,
    );
}

/** A cursor over one statement. Phrases are keywords or symbols separated by spaces. */
export class Tokens {
  private readonly tokens: Token[] = [];
  position = 0;

  constructor(readonly sql: string) {
    for (let start = 0; start < sql.length; ) {
      TOKEN.lastIndex = start;
      const groups = TOKEN.exec(sql)?.groups ?? {};
      const kind = Object.keys(groups).find((groupName) => groups[groupName] !== undefined);
      if (!kind)
        throw this.createSyntaxError({ kind: 'symbol', text: sql[start], start, end: start });
      const end = TOKEN.lastIndex;
      if (kind !== 'space') {
        this.tokens.push({
          kind: kind as Token['kind'],
          text: unquoteToken(kind, groups[kind]),
          start,
          end,
        });
      }
      start = end;
    }
    if (sql[this.tokens.at(-1)?.start ?? 0] === ';') this.tokens.pop();
  }

  peek(lookahead = 0): Token {
    const { length } = this.sql;
    return (
      this.tokens[this.position + lookahead] ?? {
        kind: 'end',
        text: '<EOF>',
        start: length,
        end: length,
      }
    );
  }

  next(): Token {
    const token = this.peek();
    this.position++;
    return token;
  }

  isAt(phrase: string, lookahead = 0): boolean {
    return phrase.split(' ').every((part, index) => {
      const { kind, text } = this.peek(lookahead + index);
      return (kind === 'word' || kind === 'symbol') && text.toUpperCase() === part;
    });
  }

  /** Consumes and returns the first of `phrases` that matches at the cursor. */
  accept(...phrases: string[]): string | undefined {
    const phrase = phrases.find((candidate) => this.isAt(candidate));
    if (phrase) this.position += phrase.split(' ').length;
    return phrase;
  }

  expect(...phrases: string[]): string {
    const phrase = this.accept(...phrases);
    if (!phrase) throw this.createSyntaxError();
    return phrase;
  }

  expectEnd(): void {
    if (this.peek().kind !== 'end') throw this.createSyntaxError();
  }

  isAtName(): boolean {
    const { kind, text } = this.peek();
    return kind === 'quoted' || (kind === 'word' && !RESERVED.has(text.toUpperCase()));
  }

  readName(): string {
    if (!this.isAtName()) throw this.createSyntaxError();
    return this.next().text;
  }

  readNameOrString(): string {
    return this.peek().kind === 'string' ? this.readString() : this.readName();
  }

  /** `a`, `a.b` or `a.b.c`. */
  readPath(): string[] {
    return this.readList(() => this.readName(), '.');
  }

  readString(): string {
    if (this.peek().kind !== 'string') throw this.createSyntaxError();
    return this.next().text;
  }

  /** Returns the text between the quotes. Doris's newer parser does not unescape some literals. */
  readRawString(): string {
    const { start, end } = this.peek();
    this.readString();
    return this.sql.slice(start + 1, end - 1);
  }

  readInteger(): number {
    const { kind, text } = this.peek();
    if (kind !== 'number' || !/^\d+$/.test(text)) throw this.createSyntaxError();
    return Number(this.next().text);
  }

  readList<T>(readItem: () => T, separator = ','): T[] {
    const items = [readItem()];
    while (this.accept(separator)) items.push(readItem());
    return items;
  }

  readParenthesized<T>(readContent: () => T): T {
    this.expect('(');
    const result = readContent();
    this.expect(')');
    return result;
  }

  readNames(): string[] {
    return this.readParenthesized(() => this.readList(() => this.readName()));
  }

  /** `("key" = "value", …)`. */
  readProperties(): Map<string, string> {
    const readPair = (): [string, string] => {
      const key = this.readString();
      this.expect('=');
      return [key, this.readString()];
    };
    return new Map(this.readParenthesized(() => this.readList(readPair)));
  }

  /** Returns the statement's text from `token` up to the cursor. */
  getTextSince(token: Token): string {
    return this.sql.slice(token.start, this.peek(-1).end);
  }

  createSyntaxError(token = this.peek()): DorisError {
    const lines = this.sql.slice(0, token.start).split('\n');
    const location = `line ${lines.length}, pos ${lines[lines.length - 1].length}`;
    return new DorisError(
      `\nSyntax error: mismatched input '${token.text}'(${location}), or syntax that the Doris stand-in does not model`,
    );
  }
}
