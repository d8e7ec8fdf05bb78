import { TokenCursor } from '../../../sql/token-cursor';
import { isToken, Token } from '../../../sql/tokenizer';
import { readTableName, TableName } from './syntax';

export const WRITE_MODIFIERS = [
  ...['LOW_PRIORITY', 'DELAYED', 'HIGH_PRIORITY'],
  ...['QUICK', 'IGNORE', 'INTO'],
];

/** These start a subquery or a join, which may read a view that calls a stored function. */
const TABLE_KEYWORDS = ['SELECT', 'TABLE', 'USING', 'JOIN', 'FROM'];

/** Reserved words and built-in functions. Any other name before `(` may be a stored function. */
const BUILT_IN_NAMES = [
  ...['VALUES', 'VALUE', 'IN', 'AND', 'OR', 'NOT', 'WHERE', 'IF', 'IFNULL', 'COALESCE', 'CONCAT'],
  ...['NOW', 'CURRENT_TIMESTAMP', 'UTC_TIMESTAMP', 'UNIX_TIMESTAMP', 'SYSDATE', 'CURTIME'],
];

/** If a space precedes the parenthesis, the server resolves these names to stored functions. */
const SPACE_SENSITIVE_NAMES = ['NOW', 'SYSDATE', 'CURTIME'];

/**
 * Returns the only table that the DML statement in `tokens` names, or `undefined` if it may name
 * another table or call a stored function.
 */
export function findSingleWrittenTable(tokens: Token[], database: string): TableName | undefined {
  const cursor = new TokenCursor(tokens);
  const verb = cursor.acceptAny('INSERT', 'REPLACE', 'UPDATE', 'DELETE');
  while (cursor.acceptAny(...WRITE_MODIFIERS));
  if (verb === undefined || (verb === 'DELETE' && !cursor.accept('FROM'))) return undefined;
  if (cursor.isAt('(')) return undefined;
  const table = readTableName(cursor, database);
  if (verb === 'UPDATE' && !cursor.isAt('SET')) return undefined;
  if (verb === 'DELETE' && !cursor.isAtEnd && !cursor.isAt('WHERE')) return undefined;
  const isSelfContained = tokens
    .slice(cursor.index)
    .every(
      (token, index, remaining) =>
        !isAnyToken(token, TABLE_KEYWORDS) &&
        !mayCallStoredFunction(remaining[index - 1], token, remaining[index + 1]),
    );
  return isSelfContained ? table : undefined;
}

const isAnyToken = (token: Token, words: string[]) => words.some((word) => isToken(token, word));

function mayCallStoredFunction(previous: Token | undefined, token: Token, next: Token | undefined) {
  if (token.kind === 'symbol' || next === undefined || !isToken(next, '(')) return false;
  return (
    isToken(previous, '.') ||
    !isAnyToken(token, BUILT_IN_NAMES) ||
    (token.end < next.start && isAnyToken(token, SPACE_SENSITIVE_NAMES))
  );
}
