import { isName } from '../../sql/select-shape';
import { isToken, Token } from '../../sql/tokenizer';

/** The analysis of an expression that computes a key column of the target. */
export interface KeyExpression {
  /** The source columns that the expression reads. */
  columns: string[];
  /** The first name that is not a source column, a keyword or a deterministic function. */
  externalReference?: string;
  /** Whether the expression reads one column and maps distinct values to distinct results. */
  isOneToOne: boolean;
  isColumnReference: boolean;
}

const VOLATILE_FUNCTION_PATTERN =
  /^(now|rand|random|uuid\w*|cur(date|time)|current_\w+|localtime\w*|utc_\w+)$/i;
const KEYWORD_PATTERN =
  /^(as|case|when|then|else|end|and|or|not|is|in|null|true|false|div|mod|interval|like|between|year|month|day|hour|minute|second)$/i;

/** In these patterns, `c` is the column, `n` a positive integer, and `s` a string literal. */
const ONE_TO_ONE_PATTERNS = [
  /^-?c$|^c[-+*]n$|^n[-+*]c$/,
  /^cast\(cas(bigint|largeint|string|text|char|varchar)\)$/,
  /^concat\(([sn],)*(c|cast\(cas(string|text|char|varchar)\))(,[sn])*\)$/,
];

/** `resolveColumn` returns the source column that a name refers to, or `undefined`. */
export function analyzeKeyExpression(
  tokens: Token[],
  resolveColumn: (qualifier: string | undefined, name: string) => string | undefined,
): KeyExpression {
  const columns: string[] = [];
  let externalReference: string | undefined;
  let normalizedText = '';
  tokens.forEach((token, index) => {
    const [previous, next] = [tokens[index - 1], tokens[index + 1]];
    if (isToken(token, '.') || isToken(next, '.')) return;
    if (!isName(token)) {
      const isPositiveInteger = token.kind === 'number' && /^[1-9]\d*$/.test(token.text);
      normalizedText += isPositiveInteger ? 'n' : token.kind === 'string' ? 's' : token.text;
      return;
    }
    const qualifier = isToken(previous, '.') ? tokens[index - 2]?.text : undefined;
    const isSyntax = isToken(next, '(') || isToken(previous, 'AS');
    const column = isSyntax ? undefined : resolveColumn(qualifier, token.text);
    if (column !== undefined) columns.push(column);
    else if (
      VOLATILE_FUNCTION_PATTERN.test(token.text) ||
      !(isSyntax || KEYWORD_PATTERN.test(token.text))
    ) {
      externalReference ??= qualifier === undefined ? token.text : `${qualifier}.${token.text}`;
    }
    normalizedText += column === undefined ? token.text.toLowerCase() : 'c';
  });
  const isOneToOne =
    columns.length === 1 && ONE_TO_ONE_PATTERNS.some((pattern) => pattern.test(normalizedText));
  return {
    columns,
    externalReference,
    isOneToOne,
    isColumnReference: isOneToOne && normalizedText === 'c',
  };
}
