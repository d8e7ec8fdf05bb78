import { z } from 'zod';
import type { Credentials } from '../../api/credentials';
import { findClosestName } from '../../api/parse-spec';
import { API_VERSION, KIND, parseWorkerRequests } from '../../api/resource';
import { SpecProblem, validateSpec } from '../../api/rules';
import { jobSpec } from '../../api/spec';
import type { LocalJob } from '../../worker/host/file-host';
import { InputError, MAX_PROBLEMS, readInput } from '../input';
import { ManifestDocument, parseDocuments } from './documents';
import { ManifestCredentials } from './manifest-credentials';
import { parseFields } from './typed-fields';

const streamingJobSchema = z
  .object({
    apiVersion: z.enum([API_VERSION]),
    kind: z.string(),
    metadata: z.object({
      name: z.string().min(1),
      namespace: z.string().optional(),
      annotations: z.record(z.string()).optional(),
    }),
    spec: jobSpec,
    status: z.unknown(),
  })
  .strict();

export interface Manifest {
  job: LocalJob;
  credentials: Credentials;
}

/** Reads one job, with its Secrets and ConfigMaps, from a file. Other objects are ignored. */
export async function readManifest(file: string, name?: string): Promise<Manifest> {
  return parseManifest(file, await readInput(file), name);
}

export function parseManifest(file: string, text: string, name?: string): Manifest {
  const documents = parseDocuments(file, text);
  const document = selectJob(file, documents, name);
  const toInputProblem = ({ field, message }: SpecProblem) => {
    return { line: document.getFieldLine(field), message: `${field} ${message}` };
  };
  const { value, problems } = parseFields(streamingJobSchema, document.value);
  if (!value) throw new InputError(file, problems.slice(0, MAX_PROBLEMS).map(toInputProblem));

  const { metadata, spec } = value;
  const credentials = new ManifestCredentials(documents, metadata.namespace);
  const ruleProblems = [
    ...validateSpec(spec),
    ...credentials.findUnresolvedReferences(spec, 'spec'),
  ].map(toInputProblem);
  if (ruleProblems.length + credentials.problems.length > 0) {
    throw new InputError(file, [...ruleProblems, ...credentials.problems]);
  }
  const { namespace = 'default', annotations } = metadata;
  const job = { namespace, name: metadata.name, spec, requests: parseWorkerRequests(annotations) };
  return { job, credentials };
}

function selectJob(file: string, documents: ManifestDocument[], name?: string): ManifestDocument {
  const jobs = documents.filter(({ kind }) => kind === KIND.toLowerCase());
  const matches = jobs.filter((job) => name === undefined || job.name === name);
  if (matches.length === 1) return matches[0];

  const createError = (message: string, line?: number) => new InputError(file, [{ line, message }]);
  if (jobs.length === 0) {
    const similarDocument = documents.find(({ kind }) => findClosestName(kind, [KIND]));
    throw createError(`contains no object of kind ${KIND}`, similarDocument?.getFieldLine('kind'));
  }
  const names = jobs.map((job) => job.name).join(', ');
  if (matches.length === 0) throw createError(`contains no job named ${name}, only ${names}`);
  if (name === undefined)
    throw createError(`contains several jobs (${names}); choose one with --name`);
  throw createError(
    `contains a second job named ${name}`,
    matches[1].getFieldLine('metadata.name'),
  );
}
