// Applies the spec's per-table settings. Snapshots, streaming, DDL, `verify` and `check` all work
// from the resulting `TableMapping`, so they cannot disagree.
import type { DatabaseSourceSpec } from '../../api/spec';
import { getTableOptions } from '../../cdc/selection';
import type { SourceTable, TableMapping } from '../../cdc/table';
import type { Problem } from '../../common/errors';
import { isSameTarget, SourceTableId, TargetTableId } from '../../common/table-id';
import { resolveExclusions } from './exclusion-conflicts';
import { getIncludedColumns, validateSelection } from './exclusions';
import type { TableConfig } from './stored-formats';

/** What determines the mapping of each table of a job. */
export interface TableRules {
  spec: DatabaseSourceSpec;
  targetDatabase: string;
  /** In a SQL job: the table that the statement inserts into. */
  statementTable?: string;
  /** Returns a table name as the Doris cluster stores it. */
  normalizeTableName(name: string): string;
}

export function resolveTarget(rules: TableRules, { name }: SourceTableId): TargetTableId {
  const table = rules.statementTable ?? getTableOptions(rules.spec, name).targetTable ?? name;
  return { database: rules.targetDatabase, table: rules.normalizeTableName(table) };
}

/** Applies `rules` to `source`, which was just read. `previous` is the table's stored config. */
export function createTableConfig(
  rules: TableRules,
  source: SourceTable,
  previous?: TableConfig,
): TableConfig | Problem {
  const { excludedColumns, conflictProblem } = resolveExclusions(rules.spec, source, previous);
  const problem = conflictProblem ?? validateSelection(rules.spec, source, excludedColumns);
  if (problem) return problem;
  const target = resolveTarget(rules, source);
  const timeZone = isSameTarget(previous?.target, target) ? previous?.timeZone : undefined;
  return { source, target, excludedColumns, timeZone };
}

export function createTableMapping(config: TableConfig): TableMapping {
  const { source, target, excludedColumns, timeZone } = config;
  const columns = getIncludedColumns(source, excludedColumns).map((column) => ({
    ...column,
    timeZone,
  }));
  return { source, target, writeMode: 'upsert', timeZone, columns };
}

/** Returns `mapping` without the value columns in `names`. */
export function omitColumns(mapping: TableMapping, names: string[]): TableMapping {
  const columns = mapping.columns.filter(({ name, isKey }) => isKey || !names.includes(name));
  return { ...mapping, columns };
}
