import { isDeepStrictEqual } from 'util';
import type { ColumnType } from '../../../common/column-type';
import { StallError } from '../../../common/errors';
import { isSameName } from '../../../common/same-name';
import { isExactDefault } from '../../../doris/column-attributes';
import * as ddl from '../../../doris/ddl';
import { validateName, quoteTableName } from '../../../doris/names';
import type { DorisTable, ExistingColumn } from '../../../doris/tables';
import { canModify, canStore } from '../../../doris/types';
import type { InitialValues } from '../../../cdc/source';
import type { TableMapping } from '../../../cdc/table';
import type { AlterationPlan } from '../sink';
import { getRequiredColumns } from '../target-columns';

type PlannedColumn = Omit<ExistingColumn, 'typeText' | 'hasDefault'>;

/**
 * Plans the statements that migrate a Doris table from the source schema `before` to `after`. They
 * are derived from `existing`, so changes that the user has already made are skipped.
 */
export function planAlteration(
  existing: DorisTable,
  isJobManaged: boolean,
  before: TableMapping,
  after: TableMapping,
  initialValues?: InitialValues,
): AlterationPlan {
  const { capabilities, name } = existing;
  const previousColumns = new Map(
    getRequiredColumns(capabilities, before).map((column) => [column.id, column]),
  );
  const required = getRequiredColumns(capabilities, after);
  const getKeyIds = (columns: typeof required) => columns.filter((c) => c.isKey).map((c) => c.id);
  if (!isDeepStrictEqual(getKeyIds([...previousColumns.values()]), getKeyIds(required)))
    return 'rebuild';

  // Doris column names are case-insensitive. The rebuild's validation reports the duplicate.
  if (new Set(required.map((column) => column.name.toLowerCase())).size < required.length)
    return 'rebuild';

  // The table's columns after the statements planned so far.
  let columns = existing.columns.map((column): PlannedColumn => ({ ...column }));
  const findColumn = (column: string) => columns.find((found) => isSameName(found.name, column));
  const statements: string[] = [];

  const droppedColumns: string[] = [];
  const remainingIds = new Set(after.source.columns.map((column) => column.id));
  for (const { id, name: dropped } of previousColumns.values()) {
    if (remainingIds.has(id) || !findColumn(dropped)) continue;
    statements.push(ddl.buildDropColumn(name, dropped));
    droppedColumns.push(dropped);
    columns = columns.filter((column) => !isSameName(column.name, dropped));
  }
  if (statements.length > 0 && !isJobManaged) {
    const error = new StallError(
      'SchemaChangeNeedsUser',
      `A column was dropped from table ${after.source.name}, and the job does not drop columns from ` +
        `the user-managed table ${quoteTableName(
          name,
        )}. List the column in excludeColumns to keep it, or run: ${statements.join('; ')}`,
    );
    return { error, droppedColumns };
  }

  // A column that Doris already has may hold any values, so it is never in this set.
  const initializedIds = new Set<number>();
  for (const [index, column] of required.entries()) {
    const previousColumn = previousColumns.get(column.id);
    const renamed =
      previousColumn && !isSameName(previousColumn.name, column.name)
        ? findColumn(previousColumn.name)
        : undefined;
    let found = findColumn(column.name);
    if (!found && validateName(capabilities, 'column', column.name)) return 'rebuild';
    if (renamed) {
      if (found || !capabilities.lightSchemaChange) return 'rebuild';
      statements.push(ddl.buildRenameColumn(name, renamed.name, column.name));
      found = Object.assign(renamed, { name: column.name });
    }
    if (!found) {
      if (previousColumn) return 'rebuild';
      const previous = findColumn(required[index - 1].name) as typeof columns[number];
      const insertIndex = isJobManaged ? columns.indexOf(previous) + 1 : columns.length;
      const position = insertIndex < columns.length ? previous.name : undefined;
      const initialValue = initialValues?.get(column.id);
      // In a user-managed table, a default would also apply to the rows of other writers.
      const hasDefault =
        typeof initialValue === 'string' &&
        isJobManaged &&
        isDeepStrictEqual(column.type, after.columns[index].type) &&
        isExactDefault(capabilities, column.type, initialValue);
      if (initialValue === null || hasDefault) initializedIds.add(column.id);
      const added = {
        ...column,
        nullable: true,
        ...(hasDefault && { defaultValue: initialValue }),
      };
      statements.push(
        ddl.buildAddColumn(capabilities, name, added, position),
        ...ddl.buildRestoreComments(capabilities, name, [added], 'alter'),
      );
      columns.splice(insertIndex, 0, added);
    } else if (
      !isDeepStrictEqual(previousColumn?.type, column.type) &&
      !canStoreAllValues(found.type, column.type)
    ) {
      const canModifyInPlace = found.type && canModify(capabilities, found.type, column.type);
      if (column.isKey || !canModifyInPlace) return 'rebuild';
      const modified = {
        ...found,
        type: column.type,
        nullable: found.nullable || column.nullable,
        comment: (isJobManaged && column.comment) || found.comment,
      };
      statements.push(
        ddl.buildModifyColumn(capabilities, name, modified),
        ...ddl.buildRestoreComments(capabilities, name, [modified], 'alter'),
      );
    }
  }

  const ordered = required.flatMap((column) => findColumn(column.name) ?? []);
  const present = columns.filter((column) => ordered.includes(column));
  if (isJobManaged && present.some((column, index) => column !== ordered[index])) {
    const all = [...ordered, ...columns.filter((column) => !ordered.includes(column))];
    const names = all.map((column) => column.name);
    statements.push(ddl.buildReorderColumns(name, names));
  }
  const backfill = required.some(({ id }) => !previousColumns.has(id) && !initializedIds.has(id));
  return { statements, backfill };
}

/** Whether `target` can store every value of `required`, including the longest string. */
export function canStoreAllValues(target: ColumnType | undefined, required: ColumnType): boolean {
  if (target === undefined || !canStore(target, required)) return false;
  if (target.kind === 'array' && required.kind === 'array')
    return canStoreAllValues(target.element, required.element);
  return !('bytes' in target) || ('bytes' in required && required.bytes <= target.bytes);
}
