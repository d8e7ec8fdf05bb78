import type { MysqlColumn } from '../column-types';
import type { ColumnClause } from './column-definition';
import type { StatementContext } from './context';

/** Every character set stores these characters unchanged. The server may strip a trailing space. */
const PORTABLE_TEXT = /^[\w !#%&()*+,./:;<=>?-]*(?<! )$/;

/** Returns the value that ADD COLUMN gives existing rows, or `undefined` if it is not certain. */
export function getInitialValue(
  clause: ColumnClause,
  column: MysqlColumn,
  { flavor }: StatementContext,
): string | null | undefined {
  const { defaultValue } = clause;
  if (clause.generated || clause.autoIncrement || clause.hasOpaqueDefault) return undefined;
  if (column.nullable && (defaultValue ?? null) === null) {
    // Without explicit_defaults_for_timestamp, a TIMESTAMP is NOT NULL unless it is declared NULL.
    return column.detail.family === 'timestamp' && clause.notNull !== false ? undefined : null;
  }
  // MariaDB's EMPTY_STRING_IS_NULL is not among the `sql_mode` bits that the job reads.
  if (defaultValue?.text === '' && column.nullable && flavor === 'mariadb') return undefined;
  return defaultValue === null ? undefined : getConstant(column, defaultValue);
}

/** Without `literal`, returns the implicit default of a NOT NULL column. */
function getConstant({ detail, type }: MysqlColumn, literal: ColumnClause['defaultValue']) {
  switch (detail.family) {
    case 'integer':
    case 'decimal': {
      const text = literal?.text ?? '0';
      const match = /^-?\d+(?:\.(\d+))?$/.exec(text);
      const scale = detail.family === 'decimal' ? detail.scale : 0;
      return match && type.kind !== 'string' && (match[1]?.length ?? 0) <= scale ? text : undefined;
    }
    case 'char':
    case 'varchar':
    case 'blob':
    case 'enum': {
      const text = literal?.text ?? '';
      if (detail.charset === 'binary' || literal?.isNumber || !PORTABLE_TEXT.test(text))
        return undefined;
      if ('labels' in detail)
        return literal && isUniqueLabel(detail.labels, text) ? text : undefined;
      // Outside strict mode, MySQL ignores the default of a TEXT column.
      return detail.family === 'blob' && literal ? undefined : text;
    }
    default:
      return undefined;
  }
}

/** The server matches a default to the first label that is equal in the column's collation. */
function isUniqueLabel(labels: string[], text: string): boolean {
  const matches = labels.filter((label) => label.toLowerCase() === text.toLowerCase());
  return (
    labels.every((label) => PORTABLE_TEXT.test(label)) &&
    matches.length === 1 &&
    matches[0] === text
  );
}
