import { z } from 'zod';
import { describeError, StallError } from '../common/errors';
import { CatalogScope, migrateCatalogV1, migrateCheckpointV1, StoredDocument } from './migrations';
import { loadStatistic } from './worker-protocol';

/** The version in which this release writes every stored format. See docs/stored-state.md. */
export const STORED_VERSION = 2;

/** The controller writes this for workers of any release, so it has the oldest version. */
export const EMPTY_CHECKPOINT = { version: 1 };

/** A batch that may have committed. Its labels are `<id>_0` up to `<id>_<labelCount - 1>`. */
const pendingBatchSchema = z.object({
  id: z.string(),
  labelCount: z.number(),
  end: z.unknown(),
  statistic: loadStatistic,
  /** The batch takes effect through its last label, and must be applied exactly once. */
  exactlyOnce: z.boolean().optional(),
  /** The batch is incomplete even if it committed: it stalled the job, or an earlier one failed. */
  isRejected: z.boolean().optional(),
});

export const checkpointSchema = z.object({
  version: z.literal(STORED_VERSION),
  /** The committed progress. Its format depends on the kind of job. */
  progress: z.unknown(),
  /** In log order. Each batch starts at the end of the previous one, and the first at `progress`. */
  pendingBatches: z.array(pendingBatchSchema).optional(),
  /** A label that finished before `pendingBatches` began. If Doris retains it, none of them expired. */
  sentinelLabel: z.string().optional(),
  /** The count of recorded INSERTs. A higher count in the ledger reveals an outdated status. */
  insertCount: z.number().optional(),
  /** For a `cdc_stream()` job that cannot use the ledger: an upper bound of its loads in the target. */
  loadCount: z.number().optional(),
  /** A statement without a label, such as a TRUNCATE, may be in flight to Doris. */
  statementInFlight: z.boolean().optional(),
});

export type Checkpoint = z.infer<typeof checkpointSchema>;
export type PendingBatch = z.infer<typeof pendingBatchSchema>;

type StoredSchema<T> = z.ZodType<T, z.ZodTypeDef, unknown>;

/** For a stored document that has a `version` field. */
export interface Versioning {
  /** The version that this release writes. The first version is 1. */
  version: number;
  /** `migrations[n]` returns a document of version `n` in the format of version `n + 1`. */
  migrations: Record<number, (document: StoredDocument) => StoredDocument>;
}

const versioned = z.object({ version: z.number().int().min(1) }).passthrough();

/**
 * Parses state that an earlier worker stored. With `versioning`, it first migrates `value` to the
 * current version, and rejects a later one. `description` names the state in error messages.
 */
export function parseStored<T>(
  description: string,
  schema: StoredSchema<T>,
  value: unknown,
  versioning?: Versioning,
): T {
  const result = schema.safeParse(
    versioning ? migrateStored(description, value, versioning) : value,
  );
  if (result.success) return result.data;
  const [{ path, message }] = result.error.issues;
  throw createDamagedStateError(
    description,
    path.length > 0 ? `${path.join('.')}: ${message}` : message,
  );
}

/** `parseStored` for state that is stored as JSON text. */
export function parseStoredJson<T>(
  description: string,
  schema: StoredSchema<T>,
  json: string,
  versioning?: Versioning,
): T {
  let value: unknown;
  try {
    value = JSON.parse(json);
  } catch (error) {
    throw createDamagedStateError(description, describeError(error));
  }
  return parseStored(description, schema, value, versioning);
}

export const parseCheckpoint = (value: unknown): Checkpoint =>
  parseStored('checkpoint', checkpointSchema, value, {
    version: STORED_VERSION,
    migrations: { 1: migrateCheckpointV1 },
  });

/** Parses the catalog of a database job. Its version may be older than the checkpoint's. */
export const parseCatalog = <T>(schema: StoredSchema<T>, json: string, scope: CatalogScope): T =>
  parseStoredJson('table catalog', schema, json, {
    version: STORED_VERSION,
    migrations: { 1: (catalog) => migrateCatalogV1(catalog, scope) },
  });

function migrateStored(description: string, value: unknown, versioning: Versioning) {
  let document = parseStored(description, versioned, value);
  if (document.version > versioning.version) {
    throw new StallError(
      'NewerState',
      `The job's ${description} was written by a newer release: it has version ${document.version}, ` +
        `and this release reads up to version ${versioning.version}. Run that release again; nothing was changed.`,
    );
  }
  for (let { version } = document; version < versioning.version; version++) {
    try {
      document = { ...versioning.migrations[version](document), version: version + 1 };
    } catch (error) {
      const cause = `migration from version ${version} failed: ${describeError(error)}`;
      throw createDamagedStateError(description, cause);
    }
  }
  return document;
}

const createDamagedStateError = (description: string, cause: string) =>
  new StallError(
    'DamagedState',
    `The job's ${description} cannot be read (${cause}). Restore it from a backup, or create the job again.`,
  );
