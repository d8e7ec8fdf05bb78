import type { TargetSpec } from '../../api/spec';
import type { CapturedColumn, CapturedTable, TableMapping } from '../../cdc/table';
import type { ColumnType } from '../../common/column-type';
import { formatArrayText } from '../../doris/array-text';
import type { Capabilities } from '../../doris/capabilities';
import { DorisColumn, DorisTable, resolveStoredColumns } from '../../doris/tables';
import { isText } from '../../doris/types';
import { createValueValidator, getMaxStringBytes } from './value-validators';

/** Returns the columns that a table needs in Doris, with the ids of their source columns. */
export function getRequiredColumns(
  capabilities: Capabilities,
  { columns }: TableMapping,
): (DorisColumn & { id: number })[] {
  return resolveStoredColumns(capabilities, columns).map((column, i) => ({
    ...column,
    id: columns[i].id,
  }));
}

/** Adds the limits of `table`, which must have all columns of `mapping`. */
export function createCapturedTable(
  mapping: TableMapping,
  table: DorisTable,
  load: TargetSpec['load'],
): CapturedTable {
  const { capabilities } = table;
  const maxStringBytes = getMaxStringBytes(capabilities, load.maxStringBytes);
  const targetColumns = new Map(table.columns.map((column) => [column.name.toLowerCase(), column]));
  const columns = mapping.columns.map((column): CapturedColumn => {
    const { type = column.type, nullable = true } =
      targetColumns.get(column.name.toLowerCase()) ?? {};
    const scalar = type.kind === 'array' ? type.element : type;
    const isFloat = scalar.kind === 'float' || scalar.kind === 'double';
    const maxBytes = 'bytes' in scalar ? scalar.bytes : maxStringBytes;
    return {
      ...column,
      maxBytes,
      validate: createValueValidator(column.type, type, maxBytes),
      supportsNonFinite: capabilities.supportsNonFinite || !isFloat,
      truncatesAtZeroByte:
        column.type.kind !== 'char' &&
        (type.kind === 'char' || (isText(type) && !capabilities.preservesZeroBytes)),
      formatArray:
        type.kind === 'array' && isText(scalar)
          ? (elements) => formatArrayText(capabilities, elements)
          : undefined,
      placeholder: nullable || column.isKey ? undefined : getPlaceholderJson(type),
    };
  });
  return { ...mapping, columns, strict: load.strictMode };
}

/** Returns an arbitrary valid value of the given type, as JSON. */
export function getPlaceholderJson({ kind }: ColumnType): string {
  if (kind === 'array') return '[]';
  if (kind === 'uuid') return '"00000000-0000-0000-0000-000000000000"';
  return kind === 'date' || kind === 'datetime' ? '"1970-01-01"' : '"0"';
}
