import { isSameName } from '../../../common/same-name';
import { isName } from '../../../sql/select-shape';
import { isToken, Token } from '../../../sql/tokenizer';

export interface ColumnUsage {
  /** Whether a `*` may expand to columns of the source table. */
  hasStar: boolean;
  /** The columns whose values the query cannot read. */
  unreadColumns: string[];
}

/** Determines which of `columns` the `query` can read from the relation named `alias`. */
export function analyzeColumnUsage(query: Token[], alias: string, columns: string[]): ColumnUsage {
  const hasOtherQualifier = (index: number) =>
    isToken(query[index - 1], '.') && !isSameName(query[index - 2].text, alias);
  const exceptLists = query.flatMap((token, index) => {
    const isStar =
      isToken(token, '*') &&
      ['SELECT', 'DISTINCT', 'ALL', ',', '.'].some((word) => isToken(query[index - 1], word));
    return isStar && !hasOtherQualifier(index) ? [readExceptList(query.slice(index + 1))] : [];
  });
  const exceptTokens = exceptLists.flat();
  const references = query.filter(
    (token, index) =>
      isName(token) &&
      !isToken(query[index - 1], 'AS') &&
      !hasOtherQualifier(index) &&
      !exceptTokens.includes(token),
  );
  const includesName = (tokens: Token[], name: string) =>
    tokens.some(({ text }) => isSameName(text, name));
  const unreadColumns = columns.filter(
    (name) =>
      !includesName(references, name) && exceptLists.every((list) => includesName(list, name)),
  );
  return { hasStar: exceptLists.length > 0, unreadColumns };
}

/** Returns the names in a leading `EXCEPT (a, b)`, or an empty array if `tokens` has none. */
function readExceptList(tokens: Token[]): Token[] {
  if (!isToken(tokens[0], 'EXCEPT') || !isToken(tokens[1], '(')) return [];
  const list = tokens.slice(
    2,
    tokens.findIndex((token) => isToken(token, ')')),
  );
  const isPlainList = list.every((token, index) =>
    index % 2 ? isToken(token, ',') : isName(token),
  );
  return isPlainList ? list.filter(isName) : [];
}
