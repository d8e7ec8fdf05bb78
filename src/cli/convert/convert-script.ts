import { createHash } from 'crypto';
import { parseJdbcUrl } from '../../api/jdbc-url';
import { API_VERSION, KIND } from '../../api/resource';
import type { KeyRef } from '../../api/spec';
import { CreateJob, isCreateJob, MirrorClause } from '../../sql/create-job';
import { readCreateJob, splitScript } from '../../sql/create-job';
import type { InsertStatement } from '../../sql/insert-statement';
import { SqlError } from '../../sql/tokenizer';
import { InputError, InputProblem, MAX_PROBLEMS } from '../input';
import { listBehaviorDifferences } from './differences';
import { JobDraft } from './job-draft';
import {
  createCdcStreamRules,
  JOB_RULES,
  createMirrorRules,
  S3_RULES,
  TARGET_RULES,
} from './property-rules';

/** The settings that a statement does not specify, because Doris itself runs it. */
export interface Destination {
  dorisUrl: string;
  dorisQueryPort?: number;
  dorisUser: string;
  dorisPassword?: string;
  dorisPasswordSecret?: KeyRef;
  /** As if the script began with USE. */
  database?: string;
  namespace?: string;
}

/** Leaves room for a suffix within the 63 characters of a label. */
const MAX_NAME_LENGTH = 50;
const MAX_JOBS = 1024;

/**
 * Returns the Kubernetes objects for the jobs in `sql`. Throws an `InputError` with every problem.
 */
export function convertScript(file: string, sql: string, destination: Destination) {
  const objects: object[] = [];
  const notes: InputProblem[] = [];
  const problems: InputProblem[] = [];
  const names = new Set<string>();
  let { database } = destination;

  const collectSqlError = <Result>(action: () => Result) => {
    try {
      return action();
    } catch (error) {
      if (!(error instanceof SqlError)) throw error;
      problems.push({ line: error.line, message: error.problem });
    }
  };

  for (const statement of collectSqlError(() => splitScript(sql)) ?? []) {
    if (problems.length >= MAX_PROBLEMS) break;
    collectSqlError(() => {
      if (isCreateJob(statement)) {
        if (names.size === MAX_JOBS) {
          throw new InputError(file, [
            { message: `contains more than the limit of ${MAX_JOBS} jobs` },
          ]);
        }
        const job = readCreateJob(statement);
        const draft = new JobDraft(allocateObjectName(job.name, names), job.line);
        objects.push(...convertJob(draft, job, sql, { ...destination, database }));
        for (const note of draft.notes) notes.push(note);
        for (const problem of draft.problems) problems.push(problem);
      } else if (statement.accept('USE')) {
        [database] = statement.readQualifiedName('a database').reverse();
      } else {
        const message = 'note: this statement is not a CREATE JOB, and is skipped';
        notes.push({ line: statement.next().line, message });
      }
    });
  }
  if (problems.length + objects.length === 0) {
    problems.push({ message: 'contains no CREATE JOB … ON STREAMING statement' });
  }
  if (problems.length > 0) throw new InputError(file, problems);
  return { objects, notes };
}

function convertJob(
  draft: JobDraft,
  job: CreateJob,
  sql: string,
  destination: Destination,
): object[] {
  if (draft.name !== job.name) draft.addNote(`Kubernetes cannot use the name "${job.name}" here`);
  draft.set(['comment'], job.comment);
  draft.applyRules('a job', JOB_RULES, job.properties);
  if ('call' in job.body) convertInsert(draft, job.body, sql, destination);
  else convertMirror(draft, job.body, destination);

  const { fields, spec } = draft.build();
  if (!spec) return [];
  if (spec.properties.offset !== undefined && !spec.source.s3) {
    const message =
      'a new CDC job takes "offset" among its source\'s properties, not in PROPERTIES';
    draft.problems.push({ line: job.line, message });
  }
  const setsStrictMode = draft.get(['target', 'load', 'strictMode']) !== undefined;
  for (const difference of listBehaviorDifferences(spec, setsStrictMode)) draft.addNote(difference);

  const createMetadata = (name: string) => ({ name, namespace: destination.namespace });
  const { secretName, secrets: stringData } = draft;
  const secret = {
    apiVersion: 'v1',
    kind: 'Secret',
    metadata: createMetadata(secretName),
    stringData,
  };
  return [
    ...(Object.keys(stringData).length > 0 ? [secret] : []),
    { apiVersion: API_VERSION, kind: KIND, metadata: createMetadata(draft.name), spec: fields },
  ];
}

function convertMirror(draft: JobDraft, mirror: MirrorClause, destination: Destination): void {
  const kind = mirror.sourceType === 'MYSQL' ? 'mysql' : 'postgres';
  draft.applyRules(`FROM ${mirror.sourceType}`, createMirrorRules(kind), mirror.source);
  setDorisTarget(draft, { ...destination, database: mirror.database });
  draft.applyRules('TO DATABASE', TARGET_RULES, mirror.target);
}

function convertInsert(
  draft: JobDraft,
  insert: InsertStatement,
  sql: string,
  destination: Destination,
): void {
  const { call, start, end, target } = insert;
  if (call.kind === 's3') {
    draft.applyRules('S3()', S3_RULES, call.properties);
  } else {
    const type = call.properties.find(({ key }) => key.trim().toLowerCase() === 'type');
    const kind = type?.value.trim().toLowerCase();
    if (kind !== 'mysql' && kind !== 'postgres') {
      const line = type?.line ?? call.line;
      throw new SqlError(line, 'cdc_stream() needs "type" = "mysql" or "postgres"');
    }
    draft.applyRules('cdc_stream()', createCdcStreamRules(kind), call.properties);
    const getSourcePath = (field: string) => ['source', kind, field];
    const url = parseJdbcUrl(String(draft.get(getSourcePath('jdbcUrl'))));
    if (draft.get(getSourcePath('database')) === undefined)
      draft.set(getSourcePath('database'), url?.database);
  }
  const bareCall = call.kind === 's3' ? 'S3()' : 'cdc_stream()';
  draft.set(['sql'], sql.slice(start, call.start) + bareCall + sql.slice(call.end, end));
  if (target.database === undefined && destination.database === undefined) {
    const message = `table ${target.table} has no database; add USE, or pass --database`;
    draft.problems.push({ line: draft.line, message });
  }
  setDorisTarget(draft, destination);
}

function setDorisTarget(draft: JobDraft, destination: Destination): void {
  draft.set(['target', 'url'], destination.dorisUrl);
  draft.set(['target', 'queryPort'], destination.dorisQueryPort);
  draft.set(['target', 'user'], destination.dorisUser);
  const passwordPath = ['target', 'passwordSecretRef'];
  if (destination.dorisPasswordSecret) draft.set(passwordPath, destination.dorisPasswordSecret);
  else draft.setSecret(passwordPath, 'doris-password', destination.dorisPassword);
  draft.set(['target', 'database'], destination.database);
}

/** Returns a Kubernetes name for `jobName` that is not in `usedNames`, and adds it to that set. */
function allocateObjectName(jobName: string, usedNames: Set<string>): string {
  const words = jobName.toLowerCase().match(/[a-z0-9]+/g) ?? ['job'];
  let base = words.join('-');
  // A digest replaces dropped characters, so that the name does not depend on statement order.
  if (/[^\w .-]/.test(jobName) || base.length > MAX_NAME_LENGTH) {
    const digest = createHash('sha256').update(jobName).digest('hex').slice(0, 6);
    base = `${base.slice(0, MAX_NAME_LENGTH - 7).replace(/-$/, '')}-${digest}`;
  }
  let name = base;
  for (let suffix = 2; usedNames.has(name); suffix++) name = `${base}-${suffix}`;
  usedNames.add(name);
  return name;
}
