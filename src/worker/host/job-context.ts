import type { Credentials } from '../../api/credentials';
import type { Assignment } from '../../api/worker-protocol';
import type { LoadTimeout } from '../../doris/load-timeout';
import type { Host } from './host';
import type { Reporter } from './reporter';
import type { RetryPolicy } from './retry-policy';

/** The dependencies of every kind of job, shared by all attempts of one worker. */
export interface JobContext {
  job: Assignment['job'];
  maxConcurrentLoads: number;
  host: Host;
  credentials: Credentials;
  reporter: Reporter;
  retryPolicy: RetryPolicy;
  loadTimeout: LoadTimeout;
  /** The batches that this worker recorded last. */
  recordedBatches?: { id: string; expiryTime: number }[];
  /** When aborted, the job finishes its current batch and returns. */
  signal: AbortSignal;
  /** The latest time at which an earlier worker or attempt may have had a statement in flight. */
  inDoubtStatementTime: number | undefined;
}

/**
 * Runs one attempt: connects, recovers the pending batch, and loads until finished or stopped.
 * It closes its resources before it rejects, and the next attempt resumes from the checkpoint.
 */
export type JobRunner = (context: JobContext) => Promise<'finished' | 'stopped'>;
