import type { Phase } from '../../api/status';
import type { Observation, Requests, TableProgress, Task, Totals } from '../../api/worker-protocol';
import type { Problem } from '../../common/errors';

/** A row of Doris's `jobs()`, with the progress of each table. */
export interface JobSummary extends Partial<Totals>, Observation {
  id: string;
  name: string;
  namespace: string;
  createTime: string;
  /** `mysql`, `postgres` or `s3`, once the job has started. */
  sourceType?: string;
  comment?: string;
  executeSql?: string;
  phase: Phase;
  /** The reason that the job is not loading, if any. */
  problem?: Problem;
  stalled: boolean;
  /** For a state file: no process runs the job. */
  isIdle?: boolean;
  /** When a worker last reported. */
  reportTime?: string;
  tables: TableProgress[];
}

/** Access to a job's state, in a cluster or in the state file of `run`. */
export interface JobStore {
  /** The oldest task comes first. */
  read(): Promise<{ job: JobSummary; tasks: Task[]; requests: Requests; checkpoint: unknown }>;
  request(request: keyof Requests, value: string): Promise<void>;
}

export interface StoreOptions {
  state?: string;
  namespace?: string;
  context?: string;
  kubeconfig?: string;
}
