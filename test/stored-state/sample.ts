import fs from 'fs';
import path from 'path';
import type { SourceKind } from '../support/source-database';
import type { DorisDump } from './doris-dump';
import type { CatalogIds, SourceStep } from './source-history';

// Every later release must resume from these samples, so never edit one. Record new ones instead.

export const SAMPLE_DIRECTORY = path.join(__dirname, 'samples');

/** Samples keep the field names of their own format version, so `src` cannot provide their types. */
// eslint-disable-next-line @typescript-eslint/no-explicit-any
export type Json = any;

/** All that a job had stored when its worker was killed, and the contents of its source. */
export interface JobSample {
  description: string;
  /** The name of the job's database, in the source and in Doris. */
  database: string;
  spec: Json;
  /** The state file, with its lines merged. */
  state: Json;
  /** The `.requests` file beside the state file. */
  requestsFile?: Json;
  doris: DorisDump;
  source?: { kind: SourceKind; steps: SourceStep[]; catalogIds?: CatalogIds };
  /** For an S3 job: the contents of each object, by key. */
  objects?: Record<string, string>;
}

export const getSamplePath = (name: string) => path.join(SAMPLE_DIRECTORY, `${name}.json`);

export const readSample = <Sample = JobSample>(name: string): Sample =>
  JSON.parse(fs.readFileSync(getSamplePath(name), 'utf8'));

/** The sample of what the controller stores. All others are `JobSample`s. */
export const CLUSTER_SAMPLE = 'v1-cluster';

export const listJobSamples = () =>
  fs
    .readdirSync(SAMPLE_DIRECTORY)
    .map((file) => path.basename(file, '.json'))
    .filter((name) => name !== CLUSTER_SAMPLE);
