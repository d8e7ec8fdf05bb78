import type { Problem } from '../../common/errors';
import { formatExclusionHint, TableSelection, getTableOptions } from '../../cdc/selection';
import type { SourceColumn, SourceTable } from '../../cdc/table';

/** Maps each name in `excludeColumns` to the column's current name, or to null if dropped. */
export type Exclusions = Record<string, string | null>;

/** Returns the exclusions that `spec` sets for `table`. A renamed column stays excluded. */
export function getExclusions(
  spec: TableSelection,
  table: SourceTable,
  previousExclusions: Exclusions = {},
): Exclusions {
  const hasColumn = (name: string | null) => table.columns.some((column) => column.name === name);
  const resolveName = (name: string) => {
    if (!Object.hasOwn(previousExclusions, name)) return name;
    return hasColumn(previousExclusions[name]) || !hasColumn(name)
      ? previousExclusions[name]
      : name;
  };
  const names = getTableOptions(spec, table.name).excludeColumns ?? [];
  return Object.fromEntries(names.map((name) => [name, resolveName(name)]));
}

/** Returns `excluded` updated for a schema change that preserves column ids. */
export function remapExclusions(
  excluded: Exclusions,
  before: SourceTable,
  after: SourceTable,
): Exclusions {
  const isAdded = (name: string) =>
    after.columns.some((c) => c.name === name && !before.columns.some(({ id }) => id === c.id));
  const remapName = (key: string, name: string | null) => {
    const id = before.columns.find((column) => column.name === name)?.id;
    const remappedName =
      id === undefined ? name : after.columns.find((column) => column.id === id)?.name ?? null;
    // A column that is added with the name of a dropped, excluded column is also excluded.
    return remappedName ?? (isAdded(key) ? key : null);
  };
  return Object.fromEntries(
    Object.entries(excluded).map(([key, name]) => [key, remapName(key, name)]),
  );
}

/** Like `remapExclusions` for a reread schema, in which a new column may have an excluded name. */
export function recoverExclusions(
  excluded: Exclusions,
  before: SourceTable,
  after: SourceTable,
): Exclusions {
  const findColumn = (table: SourceTable, name: string | null) =>
    table.columns.find((column) => column.name === name);
  const recoverName = (name: string | null) => {
    const oldColumn = findColumn(before, name);
    const sameIdColumn = after.columns.find(
      ({ id, sourceType }) => id === oldColumn?.id && sourceType === oldColumn.sourceType,
    );
    return sameIdColumn && findColumn(after, name) && !findColumn(before, sameIdColumn.name)
      ? sameIdColumn.name
      : name;
  };
  return Object.fromEntries(
    Object.entries(excluded).map(([key, name]) => [key, recoverName(name)]),
  );
}

/**
 * Returns a problem if `table` has no entry in `spec.tables` and resembles one of `knownTables`
 * with an excluded column. It may be that table under a new name, or a copy of it.
 */
export function detectSimilarTable(
  spec: TableSelection,
  table: SourceTable,
  knownTables: Iterable<{ source: SourceTable; excludedColumns: Exclusions }>,
): Problem | undefined {
  if (Object.hasOwn(spec.tables ?? {}, table.name)) return undefined;
  const names = new Set<string | null>(table.columns.map((column) => column.name));
  for (const { source, excludedColumns } of knownTables) {
    const exposedColumn = Object.values(excludedColumns).find((name) => names.has(name));
    if (!exposedColumn || source.name === table.name) continue;
    const sharedColumnCount = source.columns.filter((column) => names.has(column.name)).length;
    if (sharedColumnCount * 4 < source.columns.length * 3) continue;
    return {
      reason: 'InvalidExclusion',
      message:
        `Table ${table.name} resembles table ${source.name}, whose column ${exposedColumn} is excluded. ` +
        `Set tables.${table.name}.excludeColumns ([] excludes nothing), or ${formatExclusionHint(
          spec,
          table.name,
        )}.`,
    };
  }
  return undefined;
}

/** Returns the columns to load: key columns in key order, then the others in source order. */
export function getIncludedColumns(
  table: SourceTable,
  excluded: Exclusions,
): (SourceColumn & { isKey: boolean })[] {
  const excludedNames = new Set([...Object.keys(excluded), ...Object.values(excluded)]);
  const keys = table.key.flatMap((name) => table.columns.filter((column) => column.name === name));
  const values = table.columns.filter(
    (column) => !keys.includes(column) && !excludedNames.has(column.name),
  );
  return [...keys, ...values].map((column) => ({ ...column, isKey: keys.includes(column) }));
}

/** Returns a problem if `table` has no key, or if `excluded` names a key or a missing column. */
export function validateSelection(
  spec: TableSelection,
  table: SourceTable,
  excluded: Exclusions,
): Problem | undefined {
  if (table.key.length === 0) {
    return {
      reason: 'NoUsableKey',
      message: `Table ${table.name} has no usable key. Add a primary key, or ${formatExclusionHint(
        spec,
        table.name,
      )}.`,
    };
  }
  const field = `tables.${table.name}.excludeColumns`;
  const names = table.columns.map((column) => column.name);
  for (const [listedName, name] of Object.entries(excluded)) {
    if (name === null) continue;
    const violation = table.key.includes(name)
      ? 'is part of the key. Remove it from the list'
      : !names.includes(name) && `the table does not have. Its columns are ${names.join(', ')}`;
    if (violation) {
      return {
        reason: 'InvalidExclusion',
        message: `${field} names "${listedName}", which ${violation}.`,
      };
    }
  }
  return undefined;
}
