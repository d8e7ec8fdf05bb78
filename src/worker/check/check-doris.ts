import { randomBytes } from 'crypto';
import { forEachConcurrently } from '../../common/async';
import { Problem, toProblem } from '../../common/errors';
import { validateBackendAccess } from '../../doris/backend-check';
import * as ddl from '../../doris/ddl';
import type { Doris } from '../../doris/doris';
import { DENIED_REASON } from '../../doris/failures';
import { quoteTableName, quoteName, quoteText, TableName } from '../../doris/names';
import { MAX_CONCURRENT_TABLES, describeTable, listTables } from '../../doris/tables';
import { LEDGER_COLUMNS, getLedgerTable } from '../ownership/ledger';
import type { TableConfig } from '../tables/stored-formats';
import { createInsertSessionOptions } from '../../doris/insert-session';
import type { Findings } from './findings';

// Doris lists grants differently in each version, and not at all when Ranger manages them. So each
// privilege is probed with a statement that is denied without it and has no effect with it.

export const createScratchTableName = (database: string): TableName => ({
  database,
  table: `streamingjob_check_${randomBytes(6).toString('hex')}`,
});

/** The `check` command owns no job, so it has no ownership to confirm. */
export const skipOwnershipCheck = async (): Promise<void> => undefined;

export async function executeStatement(doris: Doris, statement: string): Promise<void> {
  await doris.runFenced(skipOwnershipCheck, (session) => session.execute(statement));
}

export async function checkMirrorGrants(
  doris: Doris,
  database: string,
  configs: TableConfig[],
  findings: Findings,
): Promise<void> {
  const tables = await listTables(doris, database);
  const existingConfigs = configs.filter(({ target }) => tables?.has(target.table));
  const createsTables = existingConfigs.length < configs.length;
  const scratch = createScratchTableName(database);

  const databaseLoadProblem = await probeLoad(doris, scratch);
  // If the job creates no table, a table-level privilege on each target is sufficient.
  const problems =
    databaseLoadProblem?.reason === DENIED_REASON && !createsTables ? [] : [databaseLoadProblem];
  if (problems.length === 0) {
    await forEachConcurrently(
      existingConfigs,
      MAX_CONCURRENT_TABLES,
      async ({ target: { table }, source }) => {
        problems.push(await validateBackendAccess(doris, database, { table, columns: source.key }));
      },
    );
  }
  findings.add('error', problems);
  if (problems.length > 0 && !problems.some(Boolean)) {
    findings.addSuccess(`Loads into ${database} reach a backend`);
  }

  if (createsTables) {
    const createProbe = formatCreateProbe(doris, scratch, tables !== undefined);
    findings.add('error', [
      await probePrivilege(doris, createProbe, 'The job must create its tables'),
    ]);
  }
  findings.add('warning', [
    await probePrivilege(
      doris,
      ddl.buildModifyComment(doris.capabilities, scratch, ''),
      'A schema change or resync would stall the job',
    ),
    await probePrivilege(doris, ddl.buildDropTable(scratch), 'A resync would stall the job'),
  ]);
}

/** To resolve a cascade, the job queries Doris for the rows that referenced the parent. */
export async function checkCascadeGrant(doris: Doris, name: TableName, findings: Findings) {
  const purpose = 'To follow cascading foreign keys, the job must read its tables';
  if ((await listTables(doris, name.database))?.has(name.table)) {
    const probe = `SELECT 1 FROM ${quoteTableName(name)} LIMIT 0`;
    return findings.add('error', [
      await probePrivilege(doris, probe, 'A cascading foreign key would stall the job'),
    ]);
  }
  warnOfUntestedSelect(doris, name.database, purpose, findings);
}

export async function checkInsertTarget(doris: Doris, name: TableName, findings: Findings) {
  const table = await describeTable(doris, name);
  if (!table) {
    const message = `Doris has no table ${quoteTableName(
      name,
    )}, which spec.sql inserts into. Create it.`;
    return findings.add('error', [{ reason: 'TargetTableMissing', message }]);
  }
  const columns = table.columns.map((column) => column.name);
  const problem = await validateBackendAccess(doris, name.database, { table: name.table, columns });
  findings.add('error', [problem]);
  if (!problem) findings.addSuccess(`Loads into ${quoteTableName(name)} reach a backend`);
}

/** Staging creates, loads, reads and drops tables, by default in the database of `target`. */
export async function checkStagingGrants(
  doris: Doris,
  target: TableName,
  stagingDatabase: string | undefined,
  findings: Findings,
) {
  const database = stagingDatabase ?? target.database;
  const scratch = createScratchTableName(database);
  const tables = await listTables(doris, database);
  const formatRequirement = (verb: string) => `The job must ${verb} its staging tables`;
  findings.add('error', [
    await probePrivilege(
      doris,
      formatCreateProbe(doris, scratch, tables !== undefined),
      formatRequirement('create'),
    ),
    await probeLoad(doris, scratch),
    await probePrivilege(doris, ddl.buildDropTable(scratch), formatRequirement('drop')),
  ]);
  // SELECT_PRIV can be probed only on an existing table.
  const [table] = database === target.database ? [target.table] : tables?.keys() ?? [];
  if (table === undefined)
    return warnOfUntestedSelect(doris, database, formatRequirement('read'), findings);
  const probe = `SELECT 1 FROM ${quoteTableName({ database, table })} LIMIT 0`;
  findings.add('error', [await probePrivilege(doris, probe, formatRequirement('read'))]);
}

/** Returns a statement that needs CREATE_PRIV and creates nothing. */
function formatCreateProbe(doris: Doris, scratch: TableName, databaseExists: boolean): string {
  const key = { name: 'id', type: { kind: 'int' }, nullable: false, isKey: true } as const;
  return databaseExists
    ? ddl.buildCreateDatabase(scratch.database)
    : ddl.buildCreateTable(doris.capabilities, scratch, [key], { model: 'unique' });
}

function warnOfUntestedSelect(doris: Doris, database: string, purpose: string, findings: Findings) {
  const grant = `GRANT SELECT_PRIV ON ${quoteName(database)}.* TO ${quoteText(doris.target.user)}`;
  const message = `${purpose}, which cannot be tested before they exist. If the user does not have the privilege, run: ${grant}`;
  findings.add('warning', [{ reason: 'DorisPrivilegeUntried', message }]);
}

/** A job that runs INSERTs creates its ledger if it is missing, loads into it and reads it. */
export async function checkLedger(doris: Doris, database: string, findings: Findings) {
  const ledger = getLedgerTable(database);
  const exists = (await listTables(doris, database))?.has(ledger.table);
  const probe = exists
    ? `SELECT 1 FROM ${quoteTableName(ledger)} LIMIT 0`
    : ddl.buildCreateDatabase(database);
  const ledgerLoadProblem = await probeLoad(doris, ledger, LEDGER_COLUMNS);
  const effect = `The job must ${exists ? 'read' : 'create'} ${quoteTableName(ledger)}`;
  // If the database does not exist, `probe` would create it.
  if (exists !== undefined)
    findings.add('error', [await probePrivilege(doris, probe, effect), ledgerLoadProblem]);
}

/** Opening the session validates each of `variables`. */
export async function checkInsertSession(doris: Doris, variables?: Record<string, string>) {
  const doNothing = async () => undefined;
  await doris.runFenced(
    doNothing,
    doNothing,
    createInsertSessionOptions(doris.capabilities, undefined, variables),
  );
}

/** A load that fails only because its table is missing had the privilege and reached a backend. */
async function probeLoad(doris: Doris, { database, table }: TableName, columns = ['id']) {
  const problem = await validateBackendAccess(doris, database, { table, columns });
  if (problem?.reason === DENIED_REASON)
    return formatPrivilegeProblem(problem, 'The job cannot load data');
  return problem?.reason === 'TargetTableMissing' ? undefined : problem;
}

async function probePrivilege(doris: Doris, statement: string, effect: string) {
  const problem = await executeStatement(doris, statement).then(() => undefined, toProblem);
  return problem?.reason === DENIED_REASON ? formatPrivilegeProblem(problem, effect) : undefined;
}

/** Omits Doris's error text, which names a scratch table that the user does not know. */
function formatPrivilegeProblem({ reason, message }: Problem, effect: string): Problem {
  const grantHint = message.slice(message.lastIndexOf('Run: GRANT'));
  return { reason, message: `${effect}, but a Doris privilege is missing. ${grantHint}` };
}
