import type { DatabaseSourceSpec } from '../api/spec';
import type { Problem } from '../common/errors';
import type { SourceCatalog } from './source';

export type TableSelection = Pick<
  DatabaseSourceSpec,
  'table' | 'includeTables' | 'excludeTables' | 'tables'
>;

/** Returns the tables that the spec lists, or `undefined` if it selects all but `excludeTables`. */
export function getIncludedTableNames({
  table,
  includeTables,
}: TableSelection): string[] | undefined {
  if (table !== undefined) return [table];
  return includeTables?.length ? [...new Set(includeTables)] : undefined;
}

export function isSelected(spec: TableSelection, name: string): boolean {
  return getIncludedTableNames(spec)?.includes(name) ?? !spec.excludeTables?.includes(name);
}

export function getTableOptions({ tables = {} }: TableSelection, name: string) {
  return Object.hasOwn(tables, name) ? tables[name] : {};
}

/** Returns the table names that a spec may use. */
export async function listValidTableNames(catalog: SourceCatalog): Promise<string[]> {
  const names = (await catalog.listTables()).map(({ name }) => name);
  return [...names, ...((await catalog.listChildTables?.()) ?? [])];
}

/**
 * Reports names in `excludeTables` or `tables` that are not in `existingNames`. Tables may be
 * dropped while a job runs, so `onlyNearMatches` reports only those that differ in case or
 * whitespace.
 */
export function validateTableNames(
  spec: TableSelection,
  existingNames: string[],
  onlyNearMatches = false,
): Problem[] {
  const excluded = getIncludedTableNames(spec) ? [] : spec.excludeTables ?? [];
  const byLowerCase = new Map(existingNames.map((name) => [name.toLowerCase(), name]));
  const existingNameSet = new Set(existingNames);
  return [...new Set([...excluded, ...Object.keys(spec.tables ?? {})])]
    .filter(
      (name) =>
        !existingNameSet.has(name) &&
        (!onlyNearMatches || byLowerCase.has(name.trim().toLowerCase())),
    )
    .map((name) => {
      const similarName = byLowerCase.get(name.trim().toLowerCase());
      const field = excluded.includes(name) ? 'excludeTables' : 'tables';
      const fix = similarName ? `Write "${similarName}".` : 'Correct the name, or remove it.';
      const message = `${field} names "${name}", which the source does not have. ${fix}`;
      return { reason: 'TableNotFound', message };
    });
}

/** Returns how to deselect table `name`, as the last clause of a message. */
export function formatExclusionHint(spec: TableSelection, name: string): string {
  if (spec.table !== undefined) return 'choose another table';
  return getIncludedTableNames(spec)
    ? `remove "${name}" from includeTables`
    : `add "${name}" to excludeTables`;
}
