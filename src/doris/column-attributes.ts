import type { ColumnType } from '../common/column-type';
import type { Capabilities } from './capabilities';
import type { Row } from './doris';
import { quoteText } from './names';

/** MODIFY COLUMN must repeat these. Doris rejects a changed default, and drops the others. */
export interface ColumnAttributes {
  comment?: string;
  /** As DESC prints it: a literal without quotes, or a keyword such as CURRENT_TIMESTAMP. */
  defaultValue?: string;
  /** ON UPDATE CURRENT_TIMESTAMP. */
  hasOnUpdate?: boolean;
}

/** The comment of the last column may be followed by the table's indexes. */
const COLUMN_COMMENT = / COMMENT (['"])([^]*?)\1(?:,?$|,\n {2}INDEX )/;

const CURRENT_TIME = /^CURRENT_(DATE|TIMESTAMP(\(\d\))?)$/i;
const STRING_LITERAL = /^(?:'(?:\\[^]|''|[^'\\])*'|"(?:\\[^]|""|[^"\\])*")$/;

/**
 * Returns the attributes of each column in `descRows`, the result of DESC.
 * `columnList` is the text of SHOW CREATE TABLE before its closing parenthesis.
 */
export function parseColumnAttributes(columnList: string, descRows: Row[]): ColumnAttributes[] {
  // Names, defaults and comments are printed unescaped, so only the next name ends a definition.
  let offset = 0;
  const offsets = descRows.map(
    ({ Field }) => (offset = columnList.indexOf(`\n  \`${Field}\` `, offset + 1)),
  );
  return descRows.map(({ Field, Default }, index) => {
    const defaultValue = Default ?? undefined;
    let text = columnList.slice(offsets[index], offsets[index + 1]).replace(`\`${Field}\``, '');
    if (defaultValue !== undefined) {
      const keyword = ' DEFAULT ';
      text = text.slice(text.indexOf(keyword) + keyword.length + defaultValue.length);
    }
    return {
      comment: COLUMN_COMMENT.exec(text)?.[2].replaceAll('\\"', '"') || undefined,
      defaultValue,
      hasOnUpdate: text.startsWith(' ON UPDATE '),
    };
  });
}

/** Returns the clauses after NULL or NOT NULL. Only ALTER TABLE passes a `defaultValue`. */
export function formatColumnAttributes(
  capabilities: Capabilities,
  type: ColumnType,
  { comment, defaultValue, hasOnUpdate }: ColumnAttributes,
): string[] {
  const clauses = [];
  if (defaultValue !== undefined) {
    const isKeyword = type.kind.startsWith('date') && CURRENT_TIME.test(defaultValue);
    const literal = quoteAlterLiteral(capabilities, defaultValue) ?? quoteText(defaultValue);
    clauses.push(`DEFAULT ${isKeyword ? defaultValue : literal}`);
  }
  if (hasOnUpdate) clauses.push(`ON UPDATE ${defaultValue}`);
  // Line breaks are not escaped, because the newer parser would read `\n` as `n`.
  if (comment) clauses.push(`COMMENT '${comment.replace(/[\\']/g, '\\$&')}'`);
  return clauses;
}

/**
 * Returns whether the rows that precede an ADD COLUMN of `type` read DEFAULT `text` exactly as if it
 * had been loaded. Backends parse a default with other code than a load: `NULL` is always null, and
 * before 4.0 the boolean `true` is 0.
 */
export function isExactDefault(
  capabilities: Capabilities,
  type: ColumnType,
  text: string,
): boolean {
  if (!capabilities.lightSchemaChange) return false;
  switch (type.kind) {
    case 'boolean':
      return text === '0' || text === '1';
    case 'tinyint':
    case 'smallint':
    case 'int':
    case 'bigint':
    case 'largeint':
      return /^(0|-?[1-9]\d{0,17})$/.test(text);
    case 'decimal':
      return /^(?!-[0.]*$)-?(0|[1-9]\d*)(\.\d+)?$/.test(text);
    case 'varchar':
    case 'string':
      return /^[ -~]{0,255}$/.test(text) && !/['"\\]|^null$|^current_/i.test(text);
    default:
      return false;
  }
}

/** Returns a literal that ALTER TABLE reads as exactly `text`, or undefined if there is none. */
export function quoteAlterLiteral(capabilities: Capabilities, text: string): string | undefined {
  if (!capabilities.rawAlterLiterals) return `'${text.replace(/[\\']/g, '$&$&')}'`;
  return [`'${text}'`, `"${text}"`].find((literal) => STRING_LITERAL.test(literal));
}
