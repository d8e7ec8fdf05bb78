import type { Problem } from '../../common/errors';
import type { Doris } from '../../doris/doris';
import type { DorisTable } from '../../doris/tables';
import { TableOwnership, StartMode } from '../ownership/table-ownership';
import type { CheckContext } from './check-context';
import type { Findings } from './findings';

// The `check` command has no checkpoint, so a running job looks like one that lost its checkpoint.

export const isCheckpointLost = ({ reason }: Problem): boolean => reason === 'CheckpointLost';

/** Adds one warning for problems that stall only a job that has not started yet. */
export function warnUnlessRunning(findings: Findings, [first, ...others]: Problem[]): void {
  if (first === undefined) return;
  const suffix = others.length > 0 ? ` The same applies to ${others.length} more tables.` : '';
  const message = `Unless this job is running already: ${first.message}${suffix}`;
  findings.add('warning', [{ ...first, message }]);
}

/** Checks whether another job, or an earlier one with this name, writes to the INSERT's table. */
export async function checkTableOwnership(
  check: CheckContext,
  doris: Doris,
  { name: { database, table }, model }: DorisTable,
  startMode: StartMode,
  recoveryHint: string,
): Promise<void> {
  const canDuplicateRows = check.job.spec.source.s3 !== undefined || model !== 'unique';
  const ownership = new TableOwnership(check, doris, database, canDuplicateRows);
  const problems = await ownership.validateTables([table], startMode, recoveryHint);
  const problem = problems.get(table);
  if (problem && isCheckpointLost(problem)) warnUnlessRunning(check.findings, [problem]);
  else check.findings.add('error', [problem]);
}
