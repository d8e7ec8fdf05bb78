import type { Problem } from '../../common/errors';
import { getIncludedColumns, Exclusions, getExclusions, recoverExclusions } from './exclusions';
import { TableSelection, getTableOptions } from '../../cdc/selection';
import type { SourceTable } from '../../cdc/table';

/** A column rename after which it is ambiguous whether `excludeColumns` excludes the column. */
interface ExclusionConflict {
  oldName: string;
  newName: string;
  /** True if `excludeColumns` lists `oldName`, false if it lists `newName`. */
  wasExcluded: boolean;
}

interface TableVersion {
  source: SourceTable;
  excludedColumns: Exclusions;
  exclusionConflict?: ExclusionConflict;
}

/** Finds a column that only one version includes. The schema change must preserve column ids. */
export function findExclusionConflict(
  before: TableVersion,
  after: TableVersion,
): ExclusionConflict | undefined {
  const [copiedBefore, copiedAfter] = [before, after].map(
    ({ source, excludedColumns }) =>
      new Set(getIncludedColumns(source, excludedColumns).map(({ id }) => id)),
  );
  for (const { id, name: oldName } of before.source.columns) {
    const newName = after.source.columns.find((column) => column.id === id)?.name;
    if (newName === undefined || copiedBefore.has(id) === copiedAfter.has(id)) continue;
    return { oldName, newName, wasExcluded: !copiedBefore.has(id) };
  }
  return undefined;
}

/**
 * For a schema that was read from the server, where MySQL's ids are only ordinals. Finds an
 * included column whose name has disappeared or moved, while a column of its type has an excluded
 * name.
 */
function inferExclusionConflict(
  { source, excludedColumns }: TableVersion,
  after: SourceTable,
): ExclusionConflict | undefined {
  const findColumn = (table: SourceTable, name: string) =>
    table.columns.find((column) => column.name === name);
  for (const newName of Object.keys(excludedColumns)) {
    const [previous, current] = [findColumn(source, newName), findColumn(after, newName)];
    const renamed = getIncludedColumns(source, excludedColumns).find(({ id, name, sourceType }) => {
      if (sourceType !== current?.sourceType) return false;
      const sameName = findColumn(after, name);
      if (!sameName) return id === current.id || previous?.sourceType !== sourceType;
      // Reordering columns preserves their stored ids, so the ids alone do not indicate a swap.
      const hasMoved = source.columns[after.columns.indexOf(sameName)]?.name !== name;
      return hasMoved && id === current.id && sameName.id === previous?.id;
    });
    if (renamed) return { oldName: renamed.name, newName, wasExcluded: false };
  }
  return undefined;
}

/**
 * Returns the exclusions of `table`, which was just read from the server. `stored` is the job's
 * last version of it. `conflictProblem` is set until the user edits the list or renames the column
 * again.
 */
export function resolveExclusions(
  spec: TableSelection,
  table: SourceTable,
  stored: TableVersion | undefined,
): { excludedColumns: Exclusions; conflictProblem?: Problem } {
  const previousExclusions = stored
    ? recoverExclusions(stored.excludedColumns, stored.source, table)
    : {};
  const excludedColumns = getExclusions(spec, table, previousExclusions);
  const conflict = stored && (stored.exclusionConflict ?? inferExclusionConflict(stored, table));
  if (conflict === undefined) return { excludedColumns };

  const { oldName, newName, wasExcluded } = conflict;
  const hasColumn = (name: string) => table.columns.some((column) => column.name === name);
  const excludeColumns = getTableOptions(spec, table.name).excludeColumns ?? [];
  const [listedName, otherName] = wasExcluded ? [oldName, newName] : [newName, oldName];
  if (!excludeColumns.includes(listedName) || !(wasExcluded || hasColumn(newName)))
    return { excludedColumns };
  if (excludeColumns.includes(otherName))
    return { excludedColumns: { ...excludedColumns, [otherName]: newName } };

  // The column that `excludeColumns` originally named must stay excluded, if it still exists.
  const originalName =
    !wasExcluded && hasColumn(oldName) ? oldName : previousExclusions[listedName];
  const edit =
    originalName && originalName !== listedName
      ? `replace "${listedName}" with "${originalName}" in`
      : `remove "${listedName}" from`;
  const message =
    `Column ${oldName} of table ${table.name} appears to be renamed to ${newName}, and ` +
    `tables.${table.name}.excludeColumns lists only "${listedName}". To copy the column, ${edit} ` +
    `that list. To exclude it, add "${otherName}".`;
  return { excludedColumns, conflictProblem: { reason: 'InvalidExclusion', message } };
}
