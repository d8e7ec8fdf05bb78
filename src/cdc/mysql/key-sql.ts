import type { RowKey, SplitBound } from '../source';
import { TimeZone } from '../time-zone';
import type { CapturedMysqlColumn, CapturedMysqlTable } from './column-types';
import { quoteName, quoteText } from './connection';

/**
 * Builds the SQL that orders and selects the keys of a table. Only the server compares keys.
 *
 * A split bound has one string per key column: a number, a date, or `charset:hex` for text. If the
 * key mixes ascending and descending columns, an extra string has `A` or `D` for each column, so
 * that the bound stays valid if the index changes.
 */
export class KeySqlBuilder {
  private readonly columns: CapturedMysqlColumn[];
  private readonly descending: boolean[];
  private readonly hasMixedDirections: boolean;

  /** If `bound` is set, its sort directions are used, so a resumed snapshot keeps its order. */
  constructor(private readonly table: CapturedMysqlTable, bound?: SplitBound) {
    this.columns = table.columns.filter(({ isKey }) => isKey);
    const directions = bound
      ? [...(bound[this.columns.length] ?? '')].map((letter) => letter === 'D')
      : table.source.detail.keyIndex?.descending ?? [];
    this.hasMixedDirections = new Set(directions).size > 1;
    this.descending = this.columns.map((_, i) => this.hasMixedDirections && directions[i] === true);
  }

  /** The table name, with an index hint that prevents a full table scan for a wide range. */
  get fromClause(): string {
    const { name, detail } = this.table.source;
    return `${quoteName(name)}${detail.keyIndex?.primary ? ' FORCE INDEX (PRIMARY)' : ''}`;
  }

  /** Selects the bound `rowCount` rows past `after`, or from the end if `isBackward`. */
  buildBoundQuery(after: SplitBound | undefined, rowCount: number, isBackward = false): string {
    const names = this.columns.map(({ name }) => quoteName(name));
    const order = names.map((name, i) =>
      this.descending[i] !== isBackward ? `${name} DESC` : name,
    );
    // A prefix index cannot serve ORDER BY. Index order suffices: any later key is a valid bound.
    const orderBy = this.table.source.detail.keyIndex?.prefixed ? '' : `ORDER BY ${order.join()}`;
    const texts = this.columns.map((column, i) => `${formatBoundExpression(column)} AS _bound${i}`);
    return `SELECT ${texts.join()} FROM ${this.fromClause} WHERE ${this.buildRangeCondition(
      after,
      undefined,
    )}
            ${orderBy} LIMIT ${rowCount - 1}, 1`;
  }

  toBound(texts: string[]): SplitBound {
    if (!this.hasMixedDirections) return texts;
    return [...texts, this.descending.map((descending) => (descending ? 'D' : 'A')).join('')];
  }

  /** Returns the condition `after < key <= upTo`. */
  buildRangeCondition(after: SplitBound | undefined, upTo: SplitBound | undefined): string {
    const conditions = [
      after && this.buildBoundCondition(after, true),
      upTo && this.buildBoundCondition(upTo, false),
    ];
    return conditions.filter((condition) => condition !== undefined).join(' AND ') || 'TRUE';
  }

  /** Returns the condition that the key is one of `keys`. */
  buildKeyCondition(keys: RowKey[]): string {
    const names = this.columns.map(formatOperand);
    const literals = keys.map((key) =>
      this.columns.map((column, i) => formatKeyLiteral(column, key[i])),
    );
    if (names.length === 1) return `${names[0]} IN (${literals.join()})`;
    const formatKeyMatch = (key: string[]) =>
      names.map((name, i) => `${name} = ${key[i]}`).join(' AND ');
    return literals.map(formatKeyMatch).join(' OR ');
  }

  /** Expands the comparison per column, because MySQL uses no range scan for `(a, b) > (1, 2)`. */
  private buildBoundCondition(bound: SplitBound, isLowerBound: boolean): string {
    const equalities = this.columns.map((column, i) => formatComparison(column, '=', bound[i]));
    const alternatives = this.columns.map((column, i) => {
      const operator = isLowerBound === this.descending[i] ? '<' : '>';
      return [...equalities.slice(0, i), formatComparison(column, operator, bound[i])].join(
        ' AND ',
      );
    });
    return `(${[...alternatives, ...(isLowerBound ? [] : [equalities.join(' AND ')])].join(
      ' OR ',
    )})`;
  }
}

/** Rounding can put a FLOAT(M,D) outside its range, where the optimizer assumes no row matches. */
function formatOperand({ name, detail, sourceType }: CapturedMysqlColumn): string {
  const hasRange = detail.family === 'float' && sourceType.includes(',');
  return hasRange ? `${quoteName(name)} + 0e0` : quoteName(name);
}

function formatComparison(
  column: CapturedMysqlColumn,
  operator: '<' | '=' | '>',
  bound: string,
): string {
  const { detail } = column;
  const name = formatOperand(column);
  const literal = formatBoundLiteral(column, bound);
  // Without the cast, a SET value that includes the 64th member compares as negative.
  if (detail.family === 'set') return `CAST(${name} AS UNSIGNED) ${operator} ${literal}`;
  if (detail.family !== 'enum' || operator === '=') return `${name} ${operator} ${literal}`;
  // An index on an ENUM supports only equality lookups.
  const numbers = [...Array(detail.labels.length + 1).keys()].filter((number) =>
    operator === '<' ? number < Number(bound) : number > Number(bound),
  );
  return numbers.length === 0 ? 'FALSE' : `${name} IN (${numbers.join()})`;
}

function formatBoundExpression({ name, detail }: CapturedMysqlColumn): string {
  const column = quoteName(name);
  switch (detail.family) {
    case 'float':
      // Converted to DOUBLE, the value is printed at full precision.
      return `${column} + 0e0`;
    case 'bit':
    case 'year':
    case 'enum':
    case 'set':
      return `CAST(${column} AS UNSIGNED)`;
    case 'char':
    case 'varchar':
    case 'blob':
      return `CONCAT(CHARSET(${column}), ':', HEX(${column}))`;
    default:
      return column;
  }
}

function formatBoundLiteral({ detail }: CapturedMysqlColumn, text: string): string {
  switch (detail.family) {
    case 'float':
      return formatDoubleLiteral(Number(text));
    case 'integer':
    case 'decimal':
    case 'bit':
    case 'year':
    case 'enum':
    case 'set':
      return validateLiteral(text, /^-?\d+(\.\d+)?$/);
    case 'char':
    case 'varchar':
    case 'blob':
      return validateLiteral(text, /^\w+:[0-9a-f]*$/i).replace(/(.*):(.*)/, "_$1 x'$2'");
    default:
      return quoteText(text);
  }
}

/** Converts `text`, the output of the column's converter, back to a SQL literal. */
function formatKeyLiteral(column: CapturedMysqlColumn, text: string): string {
  const { detail } = column;
  const toHex = (encoding: BufferEncoding) => Buffer.from(text, encoding).toString('hex');
  if (column.type.kind === 'boolean') return /^(1|true)$/.test(text) ? '1' : '0';
  switch (detail.family) {
    case 'float':
      return formatDoubleLiteral(detail.bytes === 4 ? Math.fround(Number(text)) : Number(text));
    case 'bit':
      return BigInt(`0x0${toHex('base64')}`).toString();
    case 'timestamp': {
      const zone = TimeZone.get(column.timeZone);
      const instant = zone.toInstant(Date.parse(`${text.slice(0, 19).replace(' ', 'T')}Z`) / 1000);
      if (instant === undefined) return 'NULL';
      const utc = new Date(instant * 1000).toISOString().slice(0, 19).replace('T', ' ');
      return quoteText(utc + text.slice(19));
    }
    case 'char':
    case 'varchar':
    case 'blob':
      if (detail.charset === 'binary') return `_binary x'${toHex('base64')}'`;
      return `_utf8mb4 x'${toHex('utf8')}'`;
    case 'enum':
    case 'set':
      return `_utf8mb4 x'${toHex('utf8')}'`;
    default:
      return formatBoundLiteral(column, text);
  }
}

/** Uses exponent notation, because MySQL parses other numeric literals as DECIMAL. */
const formatDoubleLiteral = (value: number) => validateLiteral(value.toExponential(), /^-?\d/);

function validateLiteral(text: string, pattern: RegExp): string {
  if (pattern.test(text)) return text;
  throw new Error(`Invalid key column value ${JSON.stringify(text)}: expected to match ${pattern}`);
}
