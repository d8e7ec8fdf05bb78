import { SchemaChangedError } from '../../cdc/source';
import { OwnershipLostError, StallError } from '../../common/errors';
import type { SourceTableId } from '../../common/table-id';

export type ErrorClassification =
  /** A newer worker owns the job, so this one must write nothing more. */
  | { action: 'exit' }
  | { action: 'retry' }
  /** The next attempt takes a new snapshot of `table`. */
  | { action: 'resyncTable'; table: SourceTableId }
  /** The job needs a user's fix. `stall.table` is set if the cause is in one table. */
  | { action: 'stallJob'; stall: StallError };

/** Chooses how the worker responds to `error`. `RetryPolicy` also considers earlier failures. */
export function classifyError(error: unknown): ErrorClassification {
  if (error instanceof OwnershipLostError) return { action: 'exit' };
  if (error instanceof SchemaChangedError) return { action: 'resyncTable', table: error.table };
  if (error instanceof StallError) return { action: 'stallJob', stall: error };
  return { action: 'retry' };
}
