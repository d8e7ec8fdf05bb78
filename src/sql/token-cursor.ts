import { isToken, SqlError, Token } from './tokenizer';

/** A cursor over tokens. Keyword arguments must be uppercase, and match case-insensitively. */
export class TokenCursor {
  /** The index of the next token. Assign an earlier value to backtrack. */
  index = 0;

  constructor(readonly tokens: readonly Token[]) {}

  get isAtEnd(): boolean {
    return this.index >= this.tokens.length;
  }

  /** `peek(-1)` returns the last consumed token. */
  peek(lookahead = 0): Token | undefined {
    return this.tokens[this.index + lookahead];
  }

  next(): Token {
    if (this.isAtEnd) throw this.createUnexpectedError('another token');
    return this.tokens[this.index++];
  }

  /** Returns whether the next tokens are the keywords or symbols in `sequence`. */
  isAt(...sequence: string[]): boolean {
    return sequence.every((expected, lookahead) => isToken(this.peek(lookahead), expected));
  }

  /** Consumes `sequence` if all of it matches, and returns whether it did. */
  accept(...sequence: string[]): boolean {
    const isMatch = this.isAt(...sequence);
    if (isMatch) this.index += sequence.length;
    return isMatch;
  }

  /** Consumes and returns the first of `choices` that matches the next token, if any. */
  acceptAny<Choice extends string>(...choices: Choice[]): Choice | undefined {
    return choices.find((choice) => this.accept(choice));
  }

  expect(...sequence: string[]): void {
    for (const expected of sequence) {
      if (!this.accept(expected)) throw this.createUnexpectedError(expected);
    }
  }

  /** Reads an unquoted or quoted identifier. */
  readName(description = 'a name'): string {
    return this.readToken(description, 'word', 'name').text;
  }

  /** Reads `a.b.c` and returns its parts. */
  readQualifiedName(description = 'a name'): string[] {
    const parts = [this.readName(description)];
    while (this.accept('.')) parts.push(this.readName(description));
    return parts;
  }

  /** Consumes the next token, which must have one of `kinds`. */
  readToken(description: string, ...kinds: Token['kind'][]): Token {
    if (!kinds.some((kind) => kind === this.peek()?.kind))
      throw this.createUnexpectedError(description);
    return this.next();
  }

  /** Reads `(item, …)`, which may be empty or end in a comma. */
  readList<Item>(readItem: () => Item): Item[] {
    const items: Item[] = [];
    this.expect('(');
    while (!this.accept(')')) {
      items.push(readItem());
      if (!this.accept(',') && !this.isAt(')')) throw this.createUnexpectedError('a comma or )');
    }
    return items;
  }

  /** Consumes one token, or a whole parenthesized group if the token is `(`. */
  skip(): void {
    let depth = 0;
    do {
      if (depth > 0 && this.isAtEnd) throw this.createUnexpectedError(')');
      const token = this.next();
      if (isToken(token, '(')) depth++;
      else if (isToken(token, ')')) depth--;
    } while (depth > 0);
  }

  /** Creates an error at the line of the next token. */
  createError(problem: string): SqlError {
    return new SqlError((this.peek() ?? this.tokens[this.tokens.length - 1])?.line ?? 1, problem);
  }

  /** The message never includes a string literal, which may be a password. */
  createUnexpectedError(expected: string): SqlError {
    const token = this.peek();
    const found = token?.kind === 'string' ? 'a string' : token?.text.slice(0, 64);
    return this.createError(`expected ${expected}, found ${found ?? 'the end of the statement'}`);
  }
}
