import { validateFixedFields, restoreOriginalSource } from '../api/fixed-fields';
import { parseSpec } from '../api/parse-spec';
import { getRequestAnnotationKey, StreamingJob } from '../api/resource';
import type { SpecProblem } from '../api/rules';
import type { JobSpec } from '../api/spec';
import { isVerificationPending } from '../api/verification';
import { hashValues } from './state/owned-objects';

// Values derived from a job, on which the reconciler and the worker endpoint must agree.

export const getRetryRequest = ({ metadata }: StreamingJob) =>
  metadata.annotations?.[getRequestAnnotationKey('retry')];

/** A worker is replaced when this digest changes. */
export const getConfigurationDigest = (job: StreamingJob) =>
  hashValues(job.metadata.generation, getRetryRequest(job));

/** The job can run only if `spec` is set and `problems` is empty. */
export function validateJobSpec(job: StreamingJob): { spec?: JobSpec; problems: SpecProblem[] } {
  const { spec, problems } = parseSpec(job.spec);
  if (!spec || problems.length > 0) return { spec, problems };
  return { spec, problems: validateFixedFields(job.status ?? {}, spec) };
}

/** For cleanup and measurement: the current hosts and credentials, with the original source. */
export function getOriginalSourceSpec(job: StreamingJob): JobSpec | undefined {
  const { spec } = parseSpec(job.spec);
  return spec && restoreOriginalSource(job.status?.fixedFields, spec);
}

export const hasPendingVerification = ({ metadata, status }: StreamingJob) =>
  isVerificationPending(
    metadata.annotations?.[getRequestAnnotationKey('verify')],
    status?.verification,
  );

/** For verifying a finished job. Forces `offset`, so that editing it cannot start streaming. */
export function getFinishedJobSpec(job: StreamingJob): JobSpec | undefined {
  const spec = getOriginalSourceSpec(job);
  const database = spec?.source.postgres ?? spec?.source.mysql;
  if (database) database.offset = 'snapshot';
  return spec;
}

export const hasPostgresSource = ({ status }: StreamingJob) =>
  status?.fixedFields?.['spec.source'] === 'postgres';

/** Returns descriptions of the objects that the job may have created in its source. */
export function listSourceObjects(job: StreamingJob): string[] {
  if (job.status?.sourceState !== 'Used') return [];
  const unreported = hasPostgresSource(job)
    ? ['any slot and publication that the job created']
    : [];
  return job.status.sourceObjects ?? unreported;
}

/** Returns descriptions of the objects to drop when the job is deleted. */
export function listCleanupObjects(job: StreamingJob): string[] {
  const { staging } = job.status ?? {};
  const tables = staging ? [`a staging table in Doris's database ${staging.database}`] : [];
  return [...listSourceObjects(job), ...tables];
}

export function isCleanupRequired(job: StreamingJob): boolean {
  // Read from the raw spec, so that Orphan works even if the rest of the spec is invalid.
  const { deletionPolicy } = job.spec as Partial<JobSpec>;
  return deletionPolicy !== 'Orphan' && listCleanupObjects(job).length > 0;
}
