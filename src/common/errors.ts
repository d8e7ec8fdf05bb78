import { redactSecrets } from './redact';
import { SourceTableId, toTableId } from './table-id';

/** A failure with a stable CamelCase `reason`. Its message states the cause, then the fix. */
export class JobError extends Error {
  /** The source table that the failure concerns, or `undefined` if it concerns the whole job. */
  table: SourceTableId | undefined;

  constructor(readonly reason: string, message: string, table?: SourceTableId) {
    super(message);
    this.table = table && toTableId(table);
  }
}

/** Runs `action`, and attributes a `JobError` that names no table to `table`. */
export async function runForTable<T>(table: SourceTableId, action: () => Promise<T>): Promise<T> {
  try {
    return await action();
  } catch (error) {
    if (error instanceof JobError) error.table ??= toTableId(table);
    throw error;
  }
}

/** Needs user action: the job reports Stalled and keeps its checkpoint. Others are transient. */
export class StallError extends JobError {}

/** Another client evicted the job's connection. A stale worker can, so only a repeat stalls. */
export class ConnectionEvictedError extends StallError {}

/** A newer worker owns the job. This worker must exit without further writes. */
export class OwnershipLostError extends Error {
  constructor() {
    super('Another worker has taken this job over');
  }
}

export interface Problem {
  reason: string;
  message: string;
}

/** Returns the error's message with secrets redacted, for status, Events and logs. */
export function describeError(error: unknown): string {
  return redactSecrets(error instanceof Error ? error.message : String(error));
}

export function toProblem(error: unknown): Problem {
  const reason = error instanceof JobError ? error.reason : 'TransientFailure';
  return { reason, message: describeError(error) };
}

/** Throws one `StallError` that summarizes `problems`, unless the array is empty. */
export function throwIfProblems(problems: Problem[], table?: SourceTableId): void {
  if (problems.length === 0) return;
  const messages = problems.slice(0, 5).map((problem) => problem.message);
  const omittedCount = problems.length - messages.length;
  const suffix =
    omittedCount > 0 ? ` There are ${omittedCount} more; "streamingjob check" lists them all.` : '';
  throw new StallError(problems[0].reason, messages.join(' ') + suffix, table);
}
