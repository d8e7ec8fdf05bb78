import { parseInsert } from '../sql/insert-statement';
import { EMPTY_CHECKPOINT } from './checkpoint';
import { SOURCE_KINDS, SpecProblem } from './rules';
import type { JobSpec } from './spec';

/** The spec values that a checkpoint depends on, by field path. Unset fields are omitted. */
export type FixedFields = Record<string, string>;

const FIXED_SOURCE_FIELDS = ['database', 'schema', 'table', 'uri', 'slotName', 'publicationName'];

/** The fields that cleanup uses to locate a job's slot and publication. */
const CLEANUP_FIELD_PATTERN = /^spec\.source(\.postgres\.(database|slotName|publicationName))?$/;

/** The job state that a host has stored. */
export interface StoredJob {
  fixedFields?: FixedFields;
  checkpoint?: unknown;
  catalog?: unknown;
  loadStatistic?: { scannedRows: number };
}

/** `spec` must be valid. */
export function getFixedFields(spec: JobSpec): FixedFields {
  const fields: FixedFields = {};
  for (const kind of SOURCE_KINDS) {
    const source: Record<string, unknown> | undefined = spec.source[kind];
    if (!source) continue;
    fields['spec.source'] = kind;
    for (const field of FIXED_SOURCE_FIELDS) {
      const value = source[field];
      if (typeof value === 'string') fields[`spec.source.${kind}.${field}`] = value;
    }
  }
  if (spec.target.database !== undefined) fields['spec.target.database'] = spec.target.database;
  if (spec.sql !== undefined) fields['spec.sql'] = `INSERT INTO ${getInsertTargetName(spec.sql)}`;
  return fields;
}

/** Returns a problem for each edited field that has become immutable. `spec` must be valid. */
export function validateFixedFields(job: StoredJob, spec: JobSpec): SpecProblem[] {
  const { fixedFields: stored = {}, catalog, loadStatistic } = job;
  // The catalog is stored before the first load. Until then, only source objects restrict edits.
  const hasStarted = catalog !== undefined || !!loadStatistic?.scannedRows;
  const mayHaveObjects = stored['spec.source'] === 'postgres';
  const edited = listEditedFields(job, spec).filter(
    (field) => hasStarted || (mayHaveObjects && CLEANUP_FIELD_PATTERN.test(field)),
  );
  return (edited.includes('spec.source') ? ['spec.source'] : edited).map((field) => {
    const originalValue = field in stored ? JSON.stringify(stored[field]) : 'unset';
    return {
      field,
      message: `cannot be edited once the job has started (it was ${originalValue}): restore it, or create a new job`,
    };
  });
}

/**
 * Returns the state to store before a worker runs the valid `spec`. A change of target or source
 * kind resets the checkpoint, which would otherwise make the worker skip validating the new target.
 */
export function createFixedFieldsUpdate(job: StoredJob, spec: JobSpec) {
  const resetsCheckpoint = listEditedFields(job, spec).some(
    (field) => !field.startsWith('spec.source.'),
  );
  return {
    fixedFields: getFixedFields(spec),
    ...(resetsCheckpoint && { checkpoint: EMPTY_CHECKPOINT }),
  };
}

function listEditedFields({ fixedFields: stored, checkpoint }: StoredJob, spec: JobSpec): string[] {
  if (!stored || !checkpoint) return [];
  const current = getFixedFields(spec);
  return Object.keys({ ...stored, ...current }).filter((field) => stored[field] !== current[field]);
}

/** Returns `spec` with the `stored` source fields, or `undefined` if the source kind changed. */
export function restoreOriginalSource(
  stored: FixedFields | undefined,
  spec: JobSpec,
): JobSpec | undefined {
  if (!stored) return spec;
  const kind = SOURCE_KINDS.find((kind) => kind === stored['spec.source'] && spec.source[kind]);
  if (!kind) return undefined;
  const original = FIXED_SOURCE_FIELDS.map((key) => [key, stored[`spec.source.${kind}.${key}`]]);
  return { ...spec, source: { [kind]: { ...spec.source[kind], ...Object.fromEntries(original) } } };
}

function getInsertTargetName(sql: string): string {
  const { catalog, database, table } = parseInsert(sql).target;
  return [catalog, database, table].filter((part) => part !== undefined).join('.');
}
