import { TokenCursor } from './token-cursor';
import { isToken, Token } from './tokenizer';

export type SelectItem =
  /** `*` or `qualifier.*`, optionally with `EXCEPT (…)`. */
  | { kind: 'all'; qualifier?: string; except: string[] }
  /** `tokens` excludes the alias. */
  | { kind: 'expression'; tokens: Token[] };

/** `SELECT items FROM … [WHERE …]`, in which each result row comes from one row of each table. */
export interface RowWiseSelect {
  items: SelectItem[];
  /** The tokens from the FROM keyword to the end, excluding ORDER BY. */
  from: Token[];
  /** The tokens of `from` that are outside parentheses. */
  outerTokens: Token[];
}

const CROSS_ROW_KEYWORDS = [
  'GROUP',
  'HAVING',
  'QUALIFY',
  'LIMIT',
  'UNION',
  'INTERSECT',
  'EXCEPT',
  'MINUS',
];

export const isName = (token: Token | undefined): boolean =>
  token?.kind === 'word' || token?.kind === 'name';

/** Returns the parts of `query`, or the construct that prevents it from being row-wise. */
export function readRowWiseSelect(query: Token[]): RowWiseSelect | string {
  const cursor = new TokenCursor(query);
  if (!cursor.accept('SELECT')) return cursor.isAt('WITH') ? 'WITH' : 'a query in parentheses';
  if (cursor.isAt('DISTINCT')) return 'DISTINCT';
  cursor.accept('ALL');
  const items: SelectItem[] = [];
  do {
    const start = cursor.index;
    while (!cursor.isAtEnd && !cursor.isAt(',') && !cursor.isAt('FROM')) cursor.skip();
    const tokens = query.slice(start, cursor.index);
    if (tokens.some((token) => isToken(token, 'OVER'))) return 'OVER';
    items.push(readSelectItem(tokens));
  } while (cursor.accept(','));

  const start = cursor.index;
  const outerTokens = [];
  let end = query.length;
  while (!cursor.isAtEnd) {
    const keyword = CROSS_ROW_KEYWORDS.find(
      (word) => cursor.isAt(word) && !isToken(cursor.peek(-1), '.'),
    );
    if (keyword) return keyword;
    if (cursor.isAt('ORDER', 'BY')) end = cursor.index;
    if (cursor.index < end) outerTokens.push(query[cursor.index]);
    cursor.skip();
  }
  return { items, from: query.slice(start, end), outerTokens };
}

function readSelectItem(tokens: Token[]): SelectItem {
  const starIndex = tokens.findIndex((token) => isToken(token, '*'));
  if (starIndex === 0 || isToken(tokens[starIndex - 1], '.')) {
    const except = tokens.slice(starIndex + 2).filter(isName);
    return {
      kind: 'all',
      qualifier: tokens[starIndex - 2]?.text,
      except: except.map(({ text }) => text),
    };
  }
  const [before, last] = [tokens[tokens.length - 2], tokens[tokens.length - 1]];
  if (isToken(before, 'AS')) return { kind: 'expression', tokens: tokens.slice(0, -2) };
  const endsOperand = before !== undefined && (before.kind !== 'symbol' || isToken(before, ')'));
  const isKeyword = ['END', 'NULL', 'TRUE', 'FALSE'].some((word) => isToken(last, word));
  const isOperand = ['AND', 'OR', 'NOT', 'LIKE', 'DIV', 'MOD'].some((word) =>
    isToken(before, word),
  );
  const hasAlias = isName(last) && endsOperand && !isKeyword && !isOperand;
  return { kind: 'expression', tokens: hasAlias ? tokens.slice(0, -1) : tokens };
}
