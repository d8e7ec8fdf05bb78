import type { JobSpec } from '../../../api/spec';
import { StallError } from '../../../common/errors';
import { validateName } from '../../../doris/names';
import { validateTargetTable } from '../../../doris/table-validation';
import type { DorisTable } from '../../../doris/tables';
import { getDatabaseSpec } from '../../tables/database-spec';
import { getRequiredColumns } from '../target-columns';
import type { JobStatement } from '../../statements/job-statement';
import { StagedSqlBuilder } from './staged-sql-builder';
import { planStream, StreamPlan } from './stream-plan';
import type { TableMapping } from '../../../cdc/table';
import { omitColumns } from '../../tables/table-mapping';

/** Describes how rows of one schema of the source table are loaded into the statement's target. */
export interface LoadRoute {
  plan: StreamPlan;
  sql: StagedSqlBuilder;
  table: DorisTable;
  /** The mapping with only the columns that the statement needs. */
  projection: TableMapping;
  /** If true, rows are loaded directly with Stream Load, as in a mirror job, without an INSERT. */
  isDirect: boolean;
}

/** Throws a `StallError` if `statement` cannot load the source table's rows into `table`. */
export function resolveLoadRoute(
  spec: JobSpec,
  statement: JobStatement,
  mapping: TableMapping,
  table: DorisTable,
): LoadRoute {
  const { capabilities } = table;
  const includeDeleteSign = getDatabaseSpec(spec).includeDeleteSign ?? false;
  const plan = planStream(statement, mapping.source, table, includeDeleteSign);
  const sql = new StagedSqlBuilder(statement, plan, mapping.source, table, includeDeleteSign);
  const sameNameColumns = spec.properties.session ? undefined : plan.uniqueKeyPlan?.sameNameColumns;
  if (sameNameColumns) {
    const columnNames = mapping.source.columns.map((column) => column.name);
    const projection = omitColumns(
      mapping,
      columnNames.filter((name) => !sameNameColumns.includes(name)),
    );
    const isCompatible =
      validateTargetTable(table, getRequiredColumns(capabilities, projection)).length === 0;
    if (isCompatible) return { plan, sql, table, projection, isDirect: true };
  }
  const projection = omitColumns(mapping, plan.unreadColumns);
  for (const { name } of getRequiredColumns(capabilities, projection)) {
    const problem = validateName(capabilities, 'column', name);
    if (problem)
      throw new StallError('UnusableName', `${problem}. Remove the column from spec.sql.`);
  }
  return { plan, sql, table, projection, isDirect: false };
}

export const formatResyncOption = ({ model }: DorisTable): string =>
  `Resync the job, which ${
    model === 'unique' ? 'deletes its rows and loads them again' : 'inserts all source rows again'
  }`;

/** Lists the user's recovery options for a job whose status was lost. */
export const formatRestartOptions = (table: DorisTable): string =>
  `${formatResyncOption(
    table,
  )}, or set the source's offset to that job's status.currentOffset, or truncate the table`;
