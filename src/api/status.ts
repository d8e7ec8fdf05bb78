import { z } from 'zod';
import { workerTask } from './worker-pod';
import { report } from './worker-protocol';

export const PHASES = ['Pending', 'Running', 'Paused', 'Finished'] as const;
export const CONDITION_TYPES = ['Ready', 'Reconciling', 'Stalled'] as const;

const time = z.string();
const count = z.number().int();

const condition = z.object({
  type: z.enum(CONDITION_TYPES),
  status: z.enum(['True', 'False']),
  reason: z.string(),
  message: z.string(),
  observedGeneration: count,
  lastTransitionTime: time,
});

/** The only pod that may write the job's state. Its name is recorded before it is created. */
const worker = z.object({
  pod: z.string().describe("The pod's name."),
  task: workerTask.describe("The pod's task."),
  configuration: z
    .string()
    .describe('A digest of the generation and retry request that the pod was created for.'),
  template: z.string().describe("A digest of the operator's image and defaults that the pod uses."),
  startTime: time.describe('When the pod was assigned.'),
  uid: z.string().describe("The pod's UID. Empty until the pod requests its assignment."),
  sequence: count.describe('The sequence number of its last report.'),
  reportTime: time.optional().describe('When its last report was received.'),
  state: report.shape.state.optional().describe('Its last reported state.'),
  problem: report.shape.problem.describe('Its last reported problem.'),
});

const { totals, observation } = report.shape;
const reportedFields = { ...totals.shape, ...observation.shape };
const REPORTED_FIELD_DESCRIPTIONS: Record<keyof typeof reportedFields, string> = {
  loadStatistic: 'Rows, bytes and files over the life of the job.',
  succeedTaskCount: 'Batches that were loaded.',
  failedTaskCount: 'Batches that failed.',
  canceledTaskCount: 'Batches that were canceled.',
  lastTaskSuccessTime: 'When the last batch was loaded.',
  currentOffset: 'The position up to which all data is loaded, as JSON text.',
  endOffset: "The source's newest position, as JSON text.",
  lagSeconds: 'The age of the oldest change that is not in Doris; 0 when caught up.',
  lagBytes: 'Bytes of binlog or WAL between `currentOffset` and `endOffset`.',
  retainedLogBytes: "Bytes of WAL that the job's slot retains.",
  lastSourceEventTimestamp: 'The commit time of the last change that was read, in Unix seconds.',
  jobRuntimeMsg: "The job's current activity, such as that it replicates changes only.",
  snapshot: 'The progress of the snapshot.',
  blockedTables: 'Tables that cannot be replicated. The other tables continue.',
  sourceObjects: 'Objects that the job created in its source.',
  predecessorJobs: 'Slots and publications left by jobs with the same name and another UID.',
  verification: 'The result of the last comparison of Doris with the source.',
  staging: 'The table in which `cdc_stream()` stages source rows, while it exists.',
  drift: 'What the background comparison of Doris with the source has found.',
};
const describedReportedFields = Object.fromEntries(
  Object.entries(reportedFields).map(([name, field]) => [
    name,
    field.describe(REPORTED_FIELD_DESCRIPTIONS[name as keyof typeof reportedFields]),
  ]),
) as typeof reportedFields;

const failure = z.object({
  reason: z.string(),
  message: z.string(),
  count: count.describe('Consecutive failures.'),
  configuration: z.string().describe('As in `worker`.'),
  retryTime: time.describe('When the next pod starts.'),
});

export const jobStatus = z
  .object({
    observedGeneration: count.describe('The generation that `phase` and `conditions` describe.'),
    phase: z.enum(PHASES).describe("Doris's job status."),
    conditions: z.array(condition).describe('Ready, plus Reconciling or Stalled while True.'),
    errorMsg: z.string().describe('The error that prevents the job from loading.'),
    ...describedReportedFields,
    checkpoint: z.record(z.unknown()).describe('Where the job resumes. Versioned.'),
    checkpointTime: time.describe('When the worker last confirmed that the checkpoint is current.'),
    catalog: z
      .object({ name: z.string(), parts: count })
      .describe("The ConfigMaps `<name>-<part>` that store the checkpoint's table schemas."),
    fixedFields: z.record(z.string()).describe('Spec values that the checkpoint depends on.'),
    worker: worker.describe('The only pod that can advance the checkpoint.'),
    unseenExitTime: time.describe('When a worker was last unassigned without a confirmed exit.'),
    failure: failure.describe('Why the last pod failed.'),
    restarts: count.describe('Pods that failed, over the life of the job.'),
    measureTime: time.describe('When a pod was last started to measure retained WAL.'),
    finishTime: time.describe('When the job finished.'),
    sourceState: z
      .enum(['Used', 'Cleaned'])
      .describe('Whether a worker may have left objects in the source.'),
    lastHandledRetry: z.string().describe('The last handled value of the retry annotation.'),
  })
  .partial();

export type JobStatus = z.infer<typeof jobStatus>;
export type Phase = typeof PHASES[number];
export type Condition = z.infer<typeof condition>;
export type WorkerStatus = z.infer<typeof worker>;
export type Failure = z.infer<typeof failure>;
