// The catalog and the progress of a database job, as they are stored. See docs/stored-state.md.
import { z } from 'zod';
import { mysqlTable } from '../../api/stored-tables/mysql-table';
import { postgresTable } from '../../api/stored-tables/postgres-table';
import { keyRange, position } from '../../api/stored-tables/source-table';
import type { SourceTable } from '../../cdc/table';
import { tableStateSchema } from './table-state';

/** Rewritten by every batch, so its size does not depend on the number of tables. */
export const progressSchema = z.object({
  /** Absent in a snapshot-only job. */
  position: position.optional(),
  /** The number of loaded changes after `position`, if a batch ended inside a transaction. */
  transactionOffset: z.number().optional(),
  /** Snapshots with a lower sequence are complete. The one with `sequence` is up to `lastKey`. */
  snapshot: z.object({
    sequence: z.number(),
    lastKey: z.array(z.string()).optional(),
    rowCount: z.number(),
  }),
  /** Doris may contain rows as new as this position, which the stream has not reached. */
  highWatermark: position.optional(),
  /** In a job with cascades: no row in Doris is newer than both this and `position`. */
  lastReadPosition: position.optional(),
  /** The shadow table whose rows were inserted into a Duplicate Key table. */
  insertedShadowTable: z.string().optional(),
  /** The last `properties.offset` that was applied. */
  lastHandledOffset: z.string().optional(),
  /** The last resync request that was applied. */
  lastHandledResync: z.string().optional(),
});

/** Only a PostgreSQL table has an OID. `z.union` would first collect issues for each MySQL column. */
const sourceTableSchema = z.any().transform((value, context): SourceTable => {
  const result = (value?.detail?.oid === undefined ? mysqlTable : postgresTable).safeParse(value);
  if (result.success) return result.data;
  context.addIssue(result.error.issues[0]);
  return value;
});

/** The input of `createTableMapping`: the result of applying the spec to one schema version. */
const tableConfigSchema = z.object({
  /** The schema at the checkpoint's position. */
  source: sourceTableSchema,
  target: z.object({ database: z.string(), table: z.string() }),
  /** The current name of each column in `excludeColumns`, or null if it was dropped. */
  excludedColumns: z.record(z.string().nullable()),
  /** A column rename that blocks the table until the user edits `excludeColumns`. */
  exclusionConflict: z
    .object({ oldName: z.string(), newName: z.string(), wasExcluded: z.boolean() })
    .optional(),
  /** The time zone of the timestamps in the target. Release 0.1 stored none. */
  timeZone: z.string().optional(),
});

const tableRecordSchema = tableConfigSchema.extend({
  state: tableStateSchema,
  /** The Doris table that is being loaded to replace the target. */
  shadowTable: z.string().optional(),
  /** Every key in the target must be read again, which deletes those missing in the source. */
  needsKeyScan: z.boolean().optional(),
  /** Limits that scan to these ranges. */
  keyScanRanges: z.array(keyRange).optional(),
  /** The user-managed target was empty or key-scanned when it was added, so no row is the user's. */
  hasOnlyJobRows: z.boolean().optional(),
  /** The snapshot covers the changes up to this position, which may have another schema. */
  streamStartPosition: position.optional(),
  /** A column may have been added and written before the stream start, so each new one is backfilled. */
  mayLackColumns: z.boolean().optional(),
  /** A restart at or before this position would replay rows of an older schema. */
  lastDdlPosition: position.optional(),
  /** Replaces `lastDdlPosition` in a SQL job: the schema until each DDL position, oldest first. */
  previousSchemas: z.array(z.object({ until: position, source: sourceTableSchema })).optional(),
  /** Columns that the user was asked to drop from the target, which may therefore be missing. */
  pendingDropColumns: z.array(z.string()).optional(),
  /** In a SQL job: the expressions that produced the keys of the target's rows. */
  targetKeySql: z.string().optional(),
});

/** Changes only with the set of tables, their schemas or their states. */
export const catalogSchema = z.object({
  tables: z.array(tableRecordSchema),
  nextSnapshotSequence: z.number(),
  /** The snapshots since the queue was last empty, for showing progress. */
  snapshotRun: z.object({ firstSequence: z.number(), startTime: z.string() }).optional(),
});

export type ReplicationProgress = z.infer<typeof progressSchema>;
export type SnapshotCursor = ReplicationProgress['snapshot'];
export type TableConfig = Readonly<z.infer<typeof tableConfigSchema>>;
/** Immutable: `applyTableEvent` returns a new record. */
export type TableRecord = Readonly<z.infer<typeof tableRecordSchema>>;
export type StoredCatalog = z.infer<typeof catalogSchema>;
