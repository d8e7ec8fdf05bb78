import { listValidTableNames, validateTableNames } from '../../cdc/selection';
import type { Source } from '../../cdc/source';
import { readUrlTimeZone } from '../../cdc/url-time-zone';
import { toProblem } from '../../common/errors';
import { groupBy } from '../../common/group-by';
import { normalizeTableName } from '../../doris/names';
import { describeTable } from '../../doris/tables';
import type { StartMode } from '../ownership/table-ownership';
import { MirrorSink } from '../sinks/mirror/mirror-sink';
import { openSource } from '../replication/open-source';
import { getDatabaseSpec, getStartOffset } from '../tables/database-spec';
import type { TableConfig } from '../tables/stored-formats';
import { getInstantColumns, TableTimeZones } from '../sinks/time-zones';
import { TargetDatabase } from '../sinks/target-database';
import {
  PREMATURE_OFFSET_PROBLEM,
  createNoTablesProblem,
  validateStartOffset,
  listSelectedTables,
  getStartMode,
  ValidationInput,
  validateTables,
} from '../replication/schema/table-validation';
import { resolveLoadRoute, formatRestartOptions } from '../sinks/sql/load-route';
import { checkCascadeGrant, checkLedger, checkStagingGrants } from './check-doris';
import type { CheckContext } from './check-context';
import { checkTableOwnership, isCheckpointLost, warnUnlessRunning } from './check-start';
import type { TableMapping } from '../../cdc/table';
import { toTableKey } from '../../common/table-id';
import { createTableMapping, resolveTarget, TableRules } from '../tables/table-mapping';

/** Validates the source and each table as a job's first start does. Returns the valid tables. */
export async function checkDatabase(check: CheckContext): Promise<TableConfig[]> {
  const source = await openSource(check.job, check.credentials);
  return validateSource(check, source).finally(() => source.close());
}

async function validateSource(check: CheckContext, source: Source): Promise<TableConfig[]> {
  const { job, findings } = check;
  const spec = getDatabaseSpec(job.spec);
  findings.addSuccess(`Connected to the source's database ${spec.database} as ${spec.user}`);
  const needsLog = getStartOffset(spec) !== 'snapshot';
  const { catalog } = source;
  const tables = await listSelectedTables(spec, catalog);
  const rules = createTableRules(check);
  const sink = createTargetValidator(check);
  const timeZones = createTimeZones(check);
  const startMode = getStartMode(spec, job.requests, false);
  const { accepted, missing, sourceFailures, targetFailures } = await validateTables(
    { rules, catalog, sink, timeZones, records: [], needsLog },
    tables,
    startMode,
  );

  // Includes the tables with a problem, so that one run reports all of their problems.
  const schemas = await catalog.describeTables(tables);
  findings.add('error', await catalog.validateServer(schemas, needsLog));
  findings.add('error', validateStartOffset(job.spec, startMode));
  findings.add('error', validateTableNames(spec, await listValidTableNames(catalog)));
  findings.add(
    'error',
    [...missing, ...sourceFailures].map(({ problem }) => problem),
  );
  const allTargetProblems = targetFailures.map(({ problem }) => problem);
  findings.add(
    'error',
    allTargetProblems.filter((problem) => !isCheckpointLost(problem)),
  );
  const checkpointLostProblems = allTargetProblems.filter(isCheckpointLost);
  warnUnlessRunning(findings, checkpointLostProblems);
  if (job.spec.properties.offset !== undefined)
    warnUnlessRunning(findings, [PREMATURE_OFFSET_PROBLEM]);
  if (needsLog) findings.add('warning', await catalog.getWarnings());

  const { doris } = check;
  const childTable = schemas.find((table) => table.cascades?.length);
  if (doris && needsLog && childTable && job.spec.sql === undefined) {
    const target = resolveTarget(rules, childTable);
    await findings.runStep(() => checkCascadeGrant(doris, target, findings));
  }

  if (tables.length === 0) findings.add('error', [createNoTablesProblem(spec)]);
  const validTableCount = accepted.length + checkpointLostProblems.length;
  if (validTableCount > 0)
    findings.addSuccess(
      `${validTableCount} of ${tables.length} tables have a usable key and target`,
    );
  const tablesWithTimestamps = accepted
    .map(createTableMapping)
    .filter((mapping) => mapping.timeZone && getInstantColumns(mapping).length > 0);
  for (const [timeZone, { length }] of groupBy(tablesWithTimestamps, (table) => table.timeZone)) {
    findings.addSuccess(
      `The timestamps of ${length} tables are stored in the time zone ${timeZone}`,
    );
  }
  return accepted;
}

const rejectWrite = () => Promise.reject(new Error('The check command must not write to Doris'));

function createTimeZones(check: CheckContext): ValidationInput['timeZones'] {
  const { job, doris, statement, findings } = check;
  const database = statement?.target.database ?? job.spec.target.database;
  // Reports an invalid zone also if Doris is unreachable.
  readUrlTimeZone(job.spec.source);
  if (!doris || database === undefined) return undefined;
  const tables = new TargetDatabase(check, doris, database, rejectWrite);
  const timeZones = new TableTimeZones(check, doris, tables);
  return {
    chooseTimeZones: async (mappings, startMode) =>
      (await findings.runStep(() => timeZones.chooseTimeZones(mappings, startMode))) ?? {
        timeZones: new Map(),
        problems: new Map(),
      },
  };
}

function createTableRules({ job, doris, statement }: CheckContext): TableRules {
  return {
    spec: getDatabaseSpec(job.spec),
    targetDatabase: statement?.target.database ?? (job.spec.target.database as string),
    statementTable: statement?.target.table,
    normalizeTableName: (name) => (doris ? normalizeTableName(doris.capabilities, name) : name),
  };
}

/** If Doris is unreachable, the source side of each table is still validated. */
function createTargetValidator(check: CheckContext): ValidationInput['sink'] {
  const validateTargets =
    check.job.spec.sql === undefined ? validateMirrorTargets : validateStatementTarget;
  return {
    validateTargets: async (mappings, startMode) =>
      (await check.findings.runStep(() => validateTargets(check, mappings, startMode))) ??
      new Map(),
  };
}

async function validateMirrorTargets(
  check: CheckContext,
  mappings: TableMapping[],
  startMode: StartMode,
) {
  const { job, doris } = check;
  if (!doris) return undefined;
  const tables = new TargetDatabase(check, doris, job.spec.target.database as string, rejectWrite);
  return new MirrorSink(check, doris, tables).validateTargets(mappings, startMode);
}

/** A missing target table is reported by `checkInsertTarget`. */
async function validateStatementTarget(
  check: CheckContext,
  [mapping]: TableMapping[],
  startMode: StartMode,
) {
  const { job, doris, statement, findings } = check;
  const table = doris && statement && (await describeTable(doris, statement.target));
  if (!table) return undefined;
  let route;
  try {
    route = resolveLoadRoute(job.spec, statement, mapping, table);
  } catch (error) {
    return new Map([[toTableKey(mapping.source), toProblem(error)]]);
  }
  if (!route.isDirect) {
    await checkLedger(doris, table.name.database, findings);
    await checkStagingGrants(doris, table.name, job.spec.target.stagingDatabase, findings);
  }
  await checkTableOwnership(check, doris, table, startMode, formatRestartOptions(table));
  return undefined;
}
