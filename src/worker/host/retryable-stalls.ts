import type { JobSpec } from '../../api/spec';
import { isLenientSession } from '../../doris/insert-session';

/**
 * Stalls in which nothing was skipped, so a retry fails again, resumes exactly at the checkpoint,
 * or rebuilds the table. A reason that is not listed waits for the user: a lost position can look
 * valid later, a recreated table is empty, changes that the source did not log stay missing,
 * repeated loads can hide another writer from `LoadCounter`, and two jobs would alternately take a
 * table or a server ID from each other. An edit of the spec or a resync starts an attempt for any
 * reason.
 */
const RETRYABLE_REASONS = new Set([
  // A server rejected a request.
  'ComputeGroupUnusable',
  'DorisLoginFailed',
  'DorisTlsFailed',
  'FileUnreadable',
  'MissingCredentials',
  'MissingDorisPrivilege',
  'NotDoris',
  'RequestTooLarge',
  'S3AccessDenied',
  'S3Refused',
  'SlotInUse',
  'SourceAuthenticationFailed',
  'SourcePrivilegeMissing',
  'SourceTlsFailed',
  'StatementRefused',
  'TooFewBackends',
  'UnsupportedDoris',
  // Each attempt checks these in Doris before it writes.
  'LedgerDamaged',
  'SchemaChangeFailed',
  'SchemaChangeNeedsUser',
  'TargetTableMismatch',
  // The reader handles what was logged under these settings, or finds that the position is lost.
  'BinlogFormat',
  'BinlogRowImage',
  'PublicationMissing',
  'ServerIdMissing',
  'SlotUnusable',
  'SourceDatabaseMissing',
  'SourceMisconfigured',
  'SourceSchemaMissing',
  'SourceUnsupported',
  // A source table cannot be replicated. If changes may be missing, it is marked stale first.
  'ChildTablesNotCopied',
  'KeyNotLogged',
  'NoTables',
  'NoUsableKey',
  'PublicationIncomplete',
  'ReplicaIdentityUnusable',
  'RowTooLarge',
  'TableNotFound',
  'TableNotLogged',
  'TooManyTables',
  'UnsupportedType',
  'UnusableName',
]);

/** Under an error ratio, a retry with a larger backlog would pass, and drop the same rows. */
const ERROR_ROW_REASONS = new Set(['BadRows', 'ErrorRows']);

/** These guard the rows of another job, or an offset that the binlog or WAL can reach later. */
const START_GUARD_REASONS = new Set([
  'CheckpointLost',
  'InvalidOffset',
  'PositionLost',
  'TableClaimed',
]);

/** Returns whether a stall with `reason` can be retried without losing or duplicating rows. */
export function isStallRetryable(reason: string, spec: JobSpec, hasCheckpoint: boolean): boolean {
  if (ERROR_ROW_REASONS.has(reason)) {
    return spec.target.load.maxFilterRatio === 0 && !isLenientSession(spec.properties.session);
  }
  return hasCheckpoint ? RETRYABLE_REASONS.has(reason) : !START_GUARD_REASONS.has(reason);
}
