import type { TokenCursor } from './token-cursor';
import { SqlError } from './tokenizer';

export interface Property {
  /** In its original letter case. */
  key: string;
  value: string;
  line: number;
}

const TYPOGRAPHIC_PUNCTUATION = /[“”‘’，（）]/;

/** Reads `("key" = "value", …)`. Errors never include a value, which may be a password. */
export function readProperties(cursor: TokenCursor): Property[] {
  const keys = new Set<string>();
  return cursor.readList(() => {
    const { text: key, line } = readPropertyToken(cursor, 'a quoted property name');
    if (keys.has(key)) throw new SqlError(line, `property "${key}" is specified twice`);
    keys.add(key);
    if (!cursor.accept('=')) throw cursor.createError('expected = after the name of a property');
    const sign = cursor.accept('-') ? '-' : '';
    const value = sign + readPropertyToken(cursor, `a quoted value for "${key}"`).text;
    if (cursor.isAtEnd) throw cursor.createUnexpectedError(')');
    if (!cursor.isAt(',') && !cursor.isAt(')')) {
      rejectTypographicPunctuation(cursor);
      throw cursor.createError(
        `expected a comma or ) after the value of "${key}"; is it quoted, with inner quotes doubled?`,
      );
    }
    return { key, value, line };
  });
}

function readPropertyToken(cursor: TokenCursor, description: string) {
  rejectTypographicPunctuation(cursor);
  if (cursor.peek()?.kind === 'symbol') throw cursor.createError(`expected ${description}`);
  return cursor.next();
}

/** Word processors and Chinese input methods substitute these characters for ASCII punctuation. */
function rejectTypographicPunctuation(cursor: TokenCursor): void {
  const token = cursor.peek();
  const [character] = (token?.kind === 'word' && TYPOGRAPHIC_PUNCTUATION.exec(token.text)) || [];
  if (character)
    throw cursor.createError(`${character} is not SQL; use ASCII quotes, commas and parentheses`);
}
