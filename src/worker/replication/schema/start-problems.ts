import type { DatabaseSourceSpec } from '../../../api/spec';
import { getTableOptions } from '../../../cdc/selection';
import type { SourceCatalog } from '../../../cdc/source';
import type { Problem } from '../../../common/errors';
import type { TableFailure } from '../../tables/table-registry';
import { validateNewTables, ValidationResult } from './table-validation';

/** These concern one table. Any other reason may protect existing data, and stalls the job. */
const TABLE_REASONS = new Set([
  'AmbiguousKey',
  'CascadeFromOtherDatabase',
  'ChildTablesNotCopied',
  'KeyNotLogged',
  'NoUsableKey',
  'PublicationIncomplete',
  'ReplicaIdentityUnusable',
  'SourcePrivilegeMissing',
  'TableNotLogged',
  'TargetTableMismatch',
  'UnsupportedType',
  'UnusableName',
]);

/**
 * Decides whether a job's first start can proceed. If so, `problems` is empty, and the failures in
 * the returned `validation` block only their tables. Otherwise `problems` has all of them.
 */
export async function resolveStartProblems(
  spec: DatabaseSourceSpec,
  catalog: SourceCatalog,
  validation: ValidationResult,
  needsLog: boolean,
): Promise<{ validation: ValidationResult; problems: Problem[] }> {
  const schemas = validation.accepted.map(({ source }) => source);
  const serverProblems = await catalog.validateServer(schemas, needsLog);
  const problems = [...serverProblems, ...listFailures(validation).map(({ problem }) => problem)];
  // A snapshot-only job would report Finished without its blocked tables.
  if (problems.length === 0 || !needsLog) return { validation, problems };
  if (serverProblems.length > 0 && (await catalog.validateServer([], needsLog)).length > 0)
    return { validation, problems };

  const partial = await validateNewTables(catalog, validation, () => true, needsLog);
  // A blocked table has no record, so its excluded columns would be unprotected after a rename.
  const isBlockable = ({ table, problem }: TableFailure) =>
    TABLE_REASONS.has(problem.reason) && !getTableOptions(spec, table.name).excludeColumns?.length;
  const canStart = partial.accepted.length > 0 && listFailures(partial).every(isBlockable);
  return canStart ? { validation: partial, problems: [] } : { validation, problems };
}

function listFailures({ missing, sourceFailures, targetFailures }: ValidationResult) {
  return [...missing, ...sourceFailures, ...targetFailures];
}
