// The progress and the file list of an S3 job, as they are stored. See docs/stored-state.md.
import { z } from 'zod';
import { parseStoredJson, STORED_VERSION } from '../../../api/checkpoint';
import { keepFields } from '../../../api/migrations';
import type { S3File } from '../../../s3/bucket';
import { layoutSchema } from './format-planner';

export const progressSchema = z.object({
  /** The ledger scope of the loaded keys. */
  ledgerScope: z.string(),
  /** The expected number of keys in `ledgerScope`. */
  fileCount: z.number(),
  /** Keys up to this one were in a ledger scope that was lost, so they are never loaded again. */
  ledgerStartKey: z.string().optional(),
  /** The greatest loaded key. */
  lastKey: z.string(),
  /** The files in the file list are loaded, but may not be in the ledger yet. */
  ledgerWritePending: z.boolean(),
  /** Files that were deleted or overwritten while their INSERT ran. */
  uncertainFiles: z.object({ count: z.number(), exampleKey: z.string() }).optional(),
  layout: layoutSchema.optional(),
});

export type S3Progress = z.infer<typeof progressSchema>;

/** The files of the latest batch. They are too large for the checkpoint, so they are the catalog. */
export const fileListSchema = z.object({
  files: z.array(z.object({ key: z.string(), size: z.number(), etag: z.string() })),
});

export const serializeFileList = (files: S3File[]): string =>
  JSON.stringify({
    version: STORED_VERSION,
    files: files.map(({ key, size, etag }) => ({ key, size, etag })),
  });

export function parseFileList(json = 'null'): S3File[] {
  // Version 1 was an array without a version.
  const versionedJson = json.startsWith('[') ? `{"version":1,"files":${json}}` : json;
  const versioning = { version: STORED_VERSION, migrations: { 1: keepFields } };
  return parseStoredJson('file list', fileListSchema, versionedJson, versioning).files;
}
