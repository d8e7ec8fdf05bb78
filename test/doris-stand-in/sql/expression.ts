import { quoteIdentifier, formatLiteral } from '../data/storage';
import { parseType } from '../data/types';
import { createNotModelledError } from '../errors';
import { ExpressionLimits } from './expression-limits';
import { translateCall, translateCast } from './functions';
import type { Session } from './session';
import type { Tokens } from './tokens';

const UNITS = ['YEAR', 'QUARTER', 'MONTH', 'WEEK', 'DAY', 'HOUR', 'MINUTE', 'SECOND'];
const COMPARISONS = ['<=>', '<=', '>=', '<>', '!=', '=', '<', '>'];
const RESERVED_FUNCTIONS = ['IF', 'LEFT', 'RIGHT', 'REPLACE', 'DATABASE'];
/** Binary operators, lowest precedence first. */
const ARITHMETIC = [['|'], ['&'], ['+', '-'], ['*', '/', '%', 'DIV']];

/** Translates Doris expressions to MariaDB. Any syntax not handled here is a syntax error. */
export abstract class ExpressionTranslator {
  private readonly limits: ExpressionLimits;

  constructor(protected readonly tokens: Tokens, protected readonly session: Session) {
    this.limits = new ExpressionLimits(session.cluster.version);
  }

  abstract translateQuery(): string;

  translateExpression(): string {
    const { limits } = this;
    const translateOperand = () => limits.measureNode(() => this.translateNegation());
    const translateConjunction = () =>
      limits.measureNode(() => this.translateOperatorChain(['AND', '&&'], translateOperand));
    return limits.measureNode(
      () => this.translateOperatorChain(['OR', '||'], translateConjunction),
      true,
    );
  }

  protected translateExpressionList(): string {
    return this.tokens.readList(() => this.translateExpression()).join(', ');
  }

  protected isAtSubquery(): boolean {
    return this.tokens.isAt('( SELECT') || this.tokens.isAt('( WITH');
  }

  protected translateSubquery(): string {
    return `(${this.tokens.readParenthesized(() =>
      this.limits.measureSubquery(() => this.translateQuery()),
    )})`;
  }

  protected translateOrderBy(): string {
    const { tokens } = this;
    if (!tokens.accept('ORDER BY')) return '';
    const terms = tokens.readList(() => {
      const value = this.translateExpression();
      const term = `${value} ${tokens.accept('ASC', 'DESC') ?? ''}`;
      const nulls = tokens.accept('NULLS FIRST', 'NULLS LAST');
      return nulls ? `${value} IS ${nulls === 'NULLS FIRST' ? 'NOT ' : ''}NULL, ${term}` : term;
    });
    return ` ORDER BY ${terms}`;
  }

  private translateOperatorChain(operators: string[], translateOperand: () => string): string {
    let sql = translateOperand();
    for (let operator; (operator = this.tokens.accept(...operators)); ) {
      // Integer division returns a double in Doris, and four decimal places in MariaDB.
      sql +=
        operator === '/'
          ? ` / CAST(${translateOperand()} AS DOUBLE)`
          : ` ${operator} ${translateOperand()}`;
    }
    return sql;
  }

  private translateNegation(): string {
    return this.tokens.accept('NOT')
      ? `NOT ${this.translateNegation()}`
      : this.translateOperatorChain(COMPARISONS, () => this.translatePredicate());
  }

  private translatePredicate(): string {
    const { tokens } = this;
    const value = this.translateArithmetic();
    const test = tokens.accept('IS NULL', 'IS NOT NULL');
    if (test) return `(${value} ${test})`;
    const operator = tokens.accept(
      ...['IN', 'BETWEEN', 'LIKE', 'REGEXP', 'RLIKE'].flatMap((word) => [word, `NOT ${word}`]),
    );
    if (!operator) return value;
    let operand: string;
    if (operator.endsWith('IN')) {
      operand = this.isAtSubquery()
        ? this.translateSubquery()
        : `(${tokens.readParenthesized(() => this.translateExpressionList())})`;
    } else {
      operand = this.translateArithmetic();
      if (operator.endsWith('BETWEEN'))
        operand += ` ${tokens.expect('AND')} ${this.translateArithmetic()}`;
    }
    return `(${value} ${operator} ${operand})`;
  }

  private translateArithmetic(level = 0): string {
    if (level < ARITHMETIC.length)
      return this.translateOperatorChain(ARITHMETIC[level], () =>
        this.translateArithmetic(level + 1),
      );
    const sign = this.tokens.accept('-', '+');
    return sign
      ? `${sign} ${this.translateArithmetic(level)}`
      : this.limits.measureNode(() => this.translatePrimary());
  }

  private translatePrimary(): string {
    const { tokens } = this;
    const { kind } = tokens.peek();
    if (kind === 'number') return tokens.next().text;
    if (kind === 'string') return formatLiteral(tokens.readString());
    const constant = tokens.accept('NULL', 'TRUE', 'FALSE');
    if (constant) return constant;
    if (this.isAtSubquery()) return this.translateSubquery();
    // One expression only: Doris has no row constructors.
    if (tokens.isAt('(')) return `(${tokens.readParenthesized(() => this.translateExpression())})`;
    if (tokens.accept('[')) return this.translateArrayLiteral();
    if (tokens.accept('@@')) return this.translateVariable();
    if (tokens.accept('EXISTS')) return `EXISTS ${this.translateSubquery()}`;
    if (tokens.accept('CASE')) return this.translateCaseExpression();
    if (tokens.accept('CAST'))
      return tokens.readParenthesized(() => this.translateCastExpression());
    if (tokens.accept('INTERVAL'))
      return `INTERVAL ${this.translateArithmetic()} ${tokens.expect(...UNITS)}`;
    if (tokens.peek(1).kind === 'string' && (tokens.isAt('DATE') || tokens.isAt('TIMESTAMP'))) {
      return `${tokens.next().text} ${formatLiteral(tokens.readString())}`;
    }
    if (
      kind === 'word' &&
      tokens.isAt('(', 1) &&
      (tokens.isAtName() || RESERVED_FUNCTIONS.some((name) => tokens.isAt(name)))
    ) {
      return this.translateFunctionCall();
    }
    return (
      tokens.accept('CURRENT_TIMESTAMP', 'CURRENT_DATE') ??
      tokens.readPath().slice(-2).map(quoteIdentifier).join('.')
    );
  }

  private translateArrayLiteral(): string {
    const { tokens } = this;
    const elements = tokens.isAt(']') ? '' : this.translateExpressionList();
    tokens.expect(']');
    return `JSON_ARRAY(${elements})`;
  }

  private translateVariable(): string {
    this.tokens.accept('SESSION .');
    const value = this.session.variables.get(this.tokens.readName().toLowerCase());
    return typeof value === 'string' ? formatLiteral(value) : String(value);
  }

  private translateCaseExpression(): string {
    const { tokens } = this;
    let sql = tokens.isAt('WHEN') ? 'CASE' : `CASE ${this.translateExpression()}`;
    do {
      sql += ` ${tokens.expect('WHEN')} ${this.translateExpression()} ${tokens.expect(
        'THEN',
      )} ${this.translateExpression()}`;
    } while (tokens.isAt('WHEN'));
    if (tokens.accept('ELSE')) sql += ` ELSE ${this.translateExpression()}`;
    return `${sql} ${tokens.expect('END')}`;
  }

  private translateCastExpression(): string {
    const { tokens, session } = this;
    const value = `(${this.translateExpression()})`;
    tokens.expect('AS');
    const type = parseType(tokens, session.cluster.version);
    return translateCast(value, type, session.variables.getFlag('enable_strict_cast'));
  }

  private translateFunctionCall(): string {
    const { tokens, session } = this;
    const name = tokens.next().text.toLowerCase();
    const args = tokens.readParenthesized(() => {
      if (tokens.isAt(')')) return [];
      if (name === 'count' && tokens.accept('*')) return ['*'];
      const distinct = tokens.accept('DISTINCT') ?? '';
      return tokens
        .readList(() => this.translateExpression())
        .map((arg, index) => (index ? arg : `${distinct} ${arg}`));
    });
    if (name === 'database') return formatLiteral(session.database ?? null);
    if (name === 'current_user') return formatLiteral(session.account.identity);
    if (name === 'connection_id') return String(session.id);
    if (!tokens.accept('OVER')) return translateCall(name, args);
    if (name === 'avg') throw createNotModelledError('AVG over a window');
    const window = tokens.readParenthesized(
      () =>
        (tokens.accept('PARTITION BY') ? `PARTITION BY ${this.translateExpressionList()}` : '') +
        this.translateOrderBy(),
    );
    return `${translateCall(name, args)} OVER (${window})`;
  }
}
