import type { Credentials } from '../../api/credentials';
import type { Assignment, ReportResponse, Report } from '../../api/worker-protocol';

/**
 * Stores a job's checkpoint: the controller, or a state file. Calls retry during an outage of the
 * host, and reject with `OwnershipLostError` once this worker no longer owns the job.
 */
export interface Host {
  readonly credentials: Credentials;
  /** Whether a stalled worker keeps running, to retry and to measure the source's retained WAL. */
  readonly keepsRunningOnStall: boolean;
  /** Returns the job with its latest stored state. */
  getAssignment(): Promise<Assignment>;
  /** Resolves once the report is durable, which also proves ownership. One call at a time. */
  report(report: Report): Promise<ReportResponse>;
  /** Proves that this worker owned the job at some moment after the call began. */
  confirmOwnership(): Promise<void>;
}
