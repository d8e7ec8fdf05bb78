import { z } from 'zod';
import { DriftStatus, driftStatus } from './drift';
import type { JobSpec } from './spec';
import { Verification, verification } from './verification';

/** Annotations under `doris-streaming.dev/` that a worker handles once per new value. */
export const WORKER_REQUESTS = ['resync', 'verify', 'batch-outcome', 'existing-rows'] as const;
export type Requests = Partial<Record<typeof WORKER_REQUESTS[number], string>>;

/** The input that a worker receives at startup. */
export interface Assignment {
  /**
   * `cleanup` drops the job's source objects and staging tables. `measure` reports the size of the
   * retained WAL, drops the staged batches of a worker that was killed, and exits.
   */
  task: 'run' | 'cleanup' | 'measure';
  job: { namespace: string; name: string; uid: string; spec: JobSpec; requests: Requests };
  /** As last reported. `checkpoint` and `catalog` are opaque to the controller. */
  checkpoint?: unknown;
  catalog?: string;
  totals?: Totals;
  verification?: Verification;
  drift?: DriftStatus;
  staging?: StagingStatus;
  predecessorJobs?: PredecessorJob[];
  /** False once every earlier worker is known to have exited. */
  predecessorMayLive: boolean;
  maxConcurrentLoads: number;
}

const nonNegative = z.number().min(0);
const text = z.string().max(4096);

export const loadStatistic = z.object({
  scannedRows: nonNegative,
  loadBytes: nonNegative,
  filteredRows: nonNegative,
  fileNumber: nonNegative,
  fileSize: nonNegative,
});

/** Cumulative over the job's lifetime. */
const totals = z.object({
  loadStatistic,
  succeedTaskCount: nonNegative,
  failedTaskCount: nonNegative,
  canceledTaskCount: nonNegative,
  lastTaskSuccessTime: text.optional(),
});

/** One batch, as a row of Doris's `tasks()`. Times are ISO 8601. */
const task = z.object({
  taskId: text,
  label: text,
  status: z.enum(['SUCCESS', 'FAILED', 'CANCELED']),
  errorMsg: text.optional(),
  startTime: text,
  finishTime: text,
  loadStatistic,
  runningOffset: text.optional(),
});

const problem = z.object({ reason: z.string().regex(/^[A-Z][A-Za-z0-9]*$/), message: text });

const jobEvent = problem.extend({ type: z.enum(['Normal', 'Warning']) });

const tableProgress = z.object({
  name: text,
  target: text,
  state: z.enum(['Waiting', 'Copying', 'Streaming', 'Copied', 'Blocked', 'Dropped']),
  copiedRows: nonNegative.optional(),
  estimatedRows: nonNegative.optional(),
  message: text.optional(),
});

export const MAX_PREDECESSOR_JOBS = 20;

/** A job with the same name and another UID, whose objects still exist in the source. */
const predecessorJob = z.object({
  uid: text,
  objects: z.array(text).max(4),
  retainedLogBytes: nonNegative.optional(),
  hasOtherTarget: z
    .boolean()
    .optional()
    .describe('Its slot advanced while it owned no table here, so its objects are never dropped.'),
});

const stagingStatus = z.object({
  database: text.describe('The Doris database of the table.'),
  contents: z
    .enum(['Batches', 'Snapshot'])
    .describe('Recent batches, or a snapshot that is kept until its INSERT.'),
});

/** The job's reported state other than its totals. */
const observation = z.object({
  currentOffset: text.optional(),
  endOffset: text.optional(),
  lagSeconds: nonNegative.optional(),
  lagBytes: nonNegative.optional(),
  retainedLogBytes: nonNegative.optional(),
  /** Unix seconds. */
  lastSourceEventTimestamp: nonNegative.optional(),
  /** One line on the job's current activity, such as that it replicates changes only. */
  jobRuntimeMsg: text.optional(),
  snapshot: z
    .object({
      tables: nonNegative,
      copiedTables: nonNegative,
      copiedRows: nonNegative,
      estimatedRows: nonNegative,
      startTime: text,
    })
    .optional(),
  /** Tables that cannot be replicated. The other tables continue. */
  blockedTables: problem.extend({ count: nonNegative }).optional(),
  /** The objects that would remain in the source if the job were deleted without cleanup. */
  sourceObjects: z.array(text).max(4).optional(),
  predecessorJobs: z.array(predecessorJob).max(MAX_PREDECESSOR_JOBS).optional(),
  verification: verification.optional(),
  drift: driftStatus.optional(),
  staging: stagingStatus.optional(),
});

export const report = z.object({
  /** `starting` lasts until the first position is checkpointed and the target is usable. */
  state: z.enum(['starting', 'running', 'retrying', 'stalled', 'finished']),
  problem: problem.optional(),
  /** When absent, the stored checkpoint is kept. */
  checkpoint: z.record(z.unknown()).optional(),
  /** Large state as JSON text, sent only on change and stored atomically with the checkpoint. */
  catalog: z.string().optional(),
  totals,
  observation,
  /** The tasks that ended since the last report. */
  tasks: z.array(task).optional(),
  /** Kubernetes Events to record for the job. Not needed to resume. */
  events: z.array(jobEvent).optional(),
  /** Every table; sent when changed, at most every few seconds. Not needed to resume. */
  tables: z.array(tableProgress).optional(),
});

export interface ReportResponse {
  /** The minimum delay before the next partial batch, which rate-limits the job's status writes. */
  pauseMs: number;
  /** The current values of the job's request annotations. */
  requests: Requests;
}

export type LoadStatistic = z.infer<typeof loadStatistic>;
export type StagingStatus = z.infer<typeof stagingStatus>;
export type Totals = z.infer<typeof totals>;
export type Task = z.infer<typeof task>;
export type JobEvent = z.infer<typeof jobEvent>;
export type PredecessorJob = z.infer<typeof predecessorJob>;
export type TableProgress = z.infer<typeof tableProgress>;
export type Observation = z.infer<typeof observation>;
export type Report = z.infer<typeof report>;
