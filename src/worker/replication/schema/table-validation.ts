import { DatabaseSourceSpec, JobSpec, MAX_TABLES } from '../../../api/spec';
import type { Requests } from '../../../api/worker-protocol';
import { formatExclusionHint, isSelected, getIncludedTableNames } from '../../../cdc/selection';
import type { ChangeLog, SourceCatalog } from '../../../cdc/source';
import { Problem, StallError, throwIfProblems } from '../../../common/errors';
import type { StartMode } from '../../ownership/table-ownership';
import type { TableTimeZones } from '../../sinks/time-zones';
import { SourceTableId, TableKey, toTableKey, toTargetKey } from '../../../common/table-id';
import type { TargetValidator } from '../../sinks/sink';
import { isPosition, resolveTableName } from '../../tables/database-spec';
import { detectSimilarTable } from '../../tables/exclusions';
import type { TableConfig, TableRecord } from '../../tables/stored-formats';
import { createTableConfig, createTableMapping, TableRules } from '../../tables/table-mapping';
import type { TableFailure } from '../../tables/table-registry';
import { isReplicated } from '../../tables/table-state';

export interface ValidationResult {
  /** The valid tables, with their current schemas. */
  accepted: TableConfig[];
  missing: TableFailure[];
  sourceFailures: TableFailure[];
  targetFailures: TableFailure[];
}

export interface ValidationInput {
  rules: TableRules;
  catalog: SourceCatalog;
  sink: TargetValidator;
  /** Absent in a check that cannot reach Doris. */
  timeZones?: Pick<TableTimeZones, 'chooseTimeZones'>;
  /** The job's existing table records. */
  records: TableRecord[];
  needsLog: boolean;
}

/** Returns the tables that `spec` currently selects. */
export async function listSelectedTables(
  spec: DatabaseSourceSpec,
  catalog: SourceCatalog,
): Promise<SourceTableId[]> {
  return (
    getIncludedTableNames(spec)?.map((name) => resolveTableName(spec, name)) ??
    (await catalog.listTables()).filter(({ name }) => isSelected(spec, name))
  );
}

/** Returns the start mode of a job that has not stored its tables yet. */
export function getStartMode(
  { offset }: DatabaseSourceSpec,
  { resync }: Requests,
  hasCheckpoint: boolean,
): StartMode {
  if (resync !== undefined) return 'resync';
  if (isPosition(offset)) return 'userOffset';
  return hasCheckpoint ? 'notStarted' : 'noCheckpoint';
}

/** Partitions `tables` into valid and invalid ones. Has no side effects. */
export async function validateTables(
  input: ValidationInput,
  tables: SourceTableId[],
  startMode: StartMode,
): Promise<ValidationResult> {
  const { candidates, missing, sourceFailures } = await validateSourceTables(input, tables);
  const targetFailures: TableFailure[] = [];
  const removeFailed = (configs: TableConfig[], problems?: Map<TableKey, Problem>) =>
    configs.filter(({ source }) => {
      const problem = problems?.get(toTableKey(source));
      if (problem) targetFailures.push({ table: source, problem });
      return !problem;
    });
  const mappings = candidates.map(createTableMapping);
  const targetProblems =
    mappings.length > 0 ? await input.sink.validateTargets(mappings, startMode) : undefined;
  const writable = removeFailed(candidates, targetProblems);
  const zones = await input.timeZones?.chooseTimeZones(writable.map(createTableMapping), startMode);
  const accepted = removeFailed(writable, zones?.problems).map((config) => ({
    ...config,
    timeZone: zones?.timeZones.get(toTableKey(config.source)),
  }));
  return { accepted, missing, sourceFailures, targetFailures };
}

async function validateSourceTables(
  { rules, catalog, records, needsLog }: ValidationInput,
  tables: SourceTableId[],
) {
  const { spec } = rules;
  const keys = new Set(tables.map(toTableKey));
  const others = records.filter((x) => isReplicated(x) && !keys.has(toTableKey(x.source)));
  if (others.length + tables.length > MAX_TABLES) {
    throw new StallError(
      'TooManyTables',
      `The job selects ${others.length + tables.length} tables, and the limit is ${MAX_TABLES}. ` +
        'Divide them among several jobs with includeTables.',
    );
  }
  const schemas = await catalog.describeTables(tables);
  const foundKeys = new Set(schemas.map(toTableKey));
  const missing = tables
    .filter((table) => !foundKeys.has(toTableKey(table)))
    .map((table) => ({ table, problem: createNotFoundProblem(spec, table.name) }));

  const keyedSchemas = schemas.filter((schema) => schema.key.length > 0);
  const captureProblems = needsLog ? await catalog.validateTables(keyedSchemas) : undefined;
  const recordsByKey = new Map(records.map((record) => [toTableKey(record.source), record]));
  const owners = new Map(others.map((record) => [toTargetKey(record.target), record.source]));
  const candidates: TableConfig[] = [];
  const sourceFailures: TableFailure[] = [];
  for (const table of schemas) {
    const previous = recordsByKey.get(toTableKey(table));
    const config = createTableConfig(rules, table, previous);
    if ('reason' in config) {
      sourceFailures.push({ table, problem: config });
      continue;
    }
    const problem =
      (previous ? undefined : detectSimilarTable(spec, table, records)) ??
      captureProblems?.get(toTableKey(table)) ??
      findTargetCollision(config, owners.get(toTargetKey(config.target)));
    if (problem) {
      sourceFailures.push({ table, problem });
    } else {
      owners.set(toTargetKey(config.target), table);
      candidates.push(config);
    }
  }
  return { candidates, missing, sourceFailures };
}

/** Checks the grants on the accepted tables that are new. A missing one fails only its table. */
export async function validateNewTables(
  catalog: SourceCatalog,
  validation: ValidationResult,
  isNew: (table: SourceTableId) => boolean,
  needsLog: boolean,
): Promise<ValidationResult> {
  const newTables = validation.accepted.map(({ source }) => source).filter(isNew);
  if (newTables.length === 0 || (await catalog.validateServer(newTables, needsLog)).length === 0)
    return validation;
  throwIfProblems(await catalog.validateServer([], needsLog));
  const failures: TableFailure[] = [];
  for (const table of newTables) {
    const [problem] = await catalog.validateServer([table], needsLog);
    if (problem) failures.push({ table, problem });
  }
  return addSourceFailures(validation, failures);
}

/** Fails the accepted tables that must wait for a transaction in the source. Each poll retries. */
export async function deferBusyTables(
  changeLog: ChangeLog,
  validation: ValidationResult,
): Promise<ValidationResult> {
  const tables = validation.accepted.map(({ source }) => source);
  const problems = await changeLog.prepareTables?.(tables);
  const failures = tables.flatMap((table) => {
    const problem = problems?.get(toTableKey(table));
    return problem ? { table, problem } : [];
  });
  return addSourceFailures(validation, failures);
}

function addSourceFailures(
  validation: ValidationResult,
  failures: TableFailure[],
): ValidationResult {
  const failedTables = new Set(failures.map(({ table }) => table));
  return {
    ...validation,
    accepted: validation.accepted.filter(({ source }) => !failedTables.has(source)),
    sourceFailures: [...validation.sourceFailures, ...failures],
  };
}

/** Must run before the first checkpoint, after which the fields to fix are immutable. */
export function validateStartOffset(
  { source: { postgres } }: JobSpec,
  startMode: StartMode,
): Problem[] {
  if (startMode !== 'userOffset' || !postgres || (postgres.slotName && postgres.publicationName)) {
    return [];
  }
  const message =
    'An offset that is a position requires a slot and a publication created before that ' +
    'position. Set slotName and publicationName, or set offset to initial or latest.';
  return [{ reason: 'InvalidOffset', message }];
}

export const PREMATURE_OFFSET_PROBLEM: Problem = {
  reason: 'InvalidSpec',
  message:
    'spec.properties.offset applies only to a job that has already started. Remove it, and ' +
    "set the source's offset instead.",
};

export function createNoTablesProblem({ user }: DatabaseSourceSpec): Problem {
  return {
    reason: 'NoTables',
    message:
      `The source has no table to replicate that ${user} can see. Check the source's database, ` +
      "schema and excludeTables, and the user's grants.",
  };
}

function createNotFoundProblem(spec: DatabaseSourceSpec, name: string): Problem {
  return {
    reason: 'TableNotFound',
    message:
      `The source has no table "${name}" that ${spec.user} can see. Names are case-sensitive. ` +
      `Correct the name, grant SELECT on the table, or ${formatExclusionHint(spec, name)}.`,
  };
}

function findTargetCollision(
  { source, target }: TableConfig,
  owner: SourceTableId | undefined,
): Problem | undefined {
  if (owner === undefined) return undefined;
  return {
    reason: 'TargetCollision',
    message:
      `Source tables "${owner.name}" and "${source.name}" both map to target table "${target.table}". ` +
      `Set tables.${source.name}.targetTable to another name.`,
  };
}
