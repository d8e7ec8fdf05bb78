import { isSameName } from '../../common/same-name';
import type { Doris } from '../../doris/doris';
import type { DorisTable, ExistingColumn } from '../../doris/tables';
import { isText } from '../../doris/types';
import { readRowWiseSelect, SelectItem } from '../../sql/select-shape';
import { TokenCursor } from '../../sql/token-cursor';
import { isToken, Token } from '../../sql/tokenizer';
import type { RowScope } from '../ownership/row-scope';
import { analyzeKeyExpression } from './key-expression';
import type { JobStatement } from './job-statement';

/** Returns the constants that `statement` writes into each row of `table`, key columns first. */
export async function getStatementScope(
  doris: Pick<Doris, 'query'>,
  statement: JobStatement,
  table: DorisTable,
): Promise<RowScope> {
  const select = readRowWiseSelect(statement.parsed.query);
  if (typeof select === 'string') return [];
  const insertColumns = statement.parsed.columns ?? table.columns.map(({ name }) => name);
  const scope: RowScope = [];
  for (const column of table.columns) {
    const index = insertColumns.findIndex((name) => isSameName(name, column.name));
    const tokens =
      index < 0 ? undefined : findExpression(select.items, index, insertColumns.length);
    if (tokens === undefined) continue;
    if (isStoredUnchanged(tokens, column)) {
      scope.push({ column: column.name, operator: 'equals', value: tokens[0].text });
    } else if (column.isKey && isConstant(tokens)) {
      const [{ result }] = await doris.query(`SELECT ${statement.getText(tokens)} AS result`);
      scope.push({ column: column.name, operator: 'equals', value: result });
    } else if (column.isKey && column.type && isText(column.type)) {
      scope.push(...getAffixConditions(column.name, tokens));
    }
  }
  return scope;
}

/** Returns `undefined` for an `index` between the first and the last `*`, whose widths are unknown. */
function findExpression(items: SelectItem[], index: number, columnCount: number) {
  const indexFromEnd = items.length - (columnCount - index);
  const hasStar = (part: SelectItem[]) => part.some(({ kind }) => kind === 'all');
  let item: SelectItem | undefined;
  if (!hasStar(items.slice(0, index + 1))) item = items[index];
  else if (indexFromEnd >= 0 && !hasStar(items.slice(indexFromEnd))) item = items[indexFromEnd];
  return item?.kind === 'expression' ? item.tokens : undefined;
}

const isInteger = ({ kind, text }: Token) => kind === 'number' && /^(0|[1-9]\d*)$/.test(text);

/** Whether `tokens` is one literal that Doris stores in `column` without a conversion. */
function isStoredUnchanged(tokens: Token[], { type }: ExistingColumn): boolean {
  if (tokens.length !== 1 || type === undefined) return false;
  if (isText(type)) return tokens[0].kind === 'string';
  return type.kind.endsWith('int') && isInteger(tokens[0]);
}

function isConstant(tokens: Token[]): boolean {
  const { columns, externalReference } = analyzeKeyExpression(tokens, (_qualifier, name) =>
    /^(null|true|false)$/i.test(name) ? undefined : name,
  );
  return columns.length === 0 && externalReference === undefined;
}

/** Returns the literal prefix and suffix of `concat(…)`, or no condition for another expression. */
function getAffixConditions(column: string, tokens: Token[]): RowScope {
  if (!isToken(tokens[0], 'CONCAT') || !isToken(tokens[1], '(')) return [];
  const call = new TokenCursor(tokens.slice(1));
  call.skip();
  if (!call.isAtEnd) return [];

  const argumentTokens = tokens.slice(2, -1);
  const cursor = new TokenCursor(argumentTokens);
  const literals: (string | undefined)[] = [];
  do {
    const start = cursor.index;
    while (!cursor.isAtEnd && !cursor.isAt(',')) cursor.skip();
    const token = cursor.index === start + 1 ? argumentTokens[start] : undefined;
    literals.push(token && (token.kind === 'string' || isInteger(token)) ? token.text : undefined);
  } while (cursor.accept(','));
  const prefix = literals.slice(0, Math.max(literals.indexOf(undefined), 0)).join('');
  const suffix = literals.slice(literals.lastIndexOf(undefined) + 1).join('');
  const conditions: RowScope = [
    { column, operator: 'starts_with', value: prefix },
    { column, operator: 'ends_with', value: suffix },
  ];
  return conditions.filter(({ value }) => value !== '');
}
