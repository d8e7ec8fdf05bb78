import { StreamingJob, parseWorkerRequests } from '../../api/resource';
import type { JobStatus } from '../../api/status';
import type { NumberedReport } from '../../api/worker-pod';
import {
  Observation,
  ReportResponse,
  Report,
  report as reportSchema,
} from '../../api/worker-protocol';
import type { KubernetesClient } from '../kubernetes/client';
import { paths } from '../kubernetes/paths';
import { EventRecorder } from '../reconcile/events';
import { listUnusedCatalogParts, writeCatalog } from '../state/catalog';
import type { HistoryWriter } from '../state/history';
import { writeStatus } from '../state/status';
import { Caller, readOwnedJob } from './ownership';

const MIN_HISTORY_DELAY_MS = 3000;
/** A history write takes two requests, so it adds at most 20% to the status write rate. */
const REPORTS_PER_HISTORY_WRITE = 10;

/** A worker that is starting or failing cannot report these fields, and they remain valid. */
const RETAINED_FIELDS = ['currentOffset', 'retainedLogBytes', 'sourceObjects', 'verification'];
const CLEARED_OBSERVATION: Observation = Object.fromEntries(
  Object.keys(reportSchema.shape.observation.shape)
    .filter((field) => !RETAINED_FIELDS.includes(field))
    .map((field) => [field, undefined]),
);

/** Persists workers' reports. */
export class ReportHandler {
  private readonly events = new EventRecorder(this.client);

  constructor(
    private readonly client: KubernetesClient,
    private readonly history: HistoryWriter,
    private readonly getPauseMs: () => number,
  ) {}

  async recordReport(caller: Caller, numberedReport: NumberedReport): Promise<ReportResponse> {
    const { task, report } = numberedReport;
    const job =
      task === 'run' && report.catalog !== undefined
        ? await this.storeWithCatalog(caller, numberedReport, report.catalog)
        : (await this.storeReport(caller, numberedReport)).job;
    const pauseMs = this.getPauseMs();
    const { namespace, name, uid, annotations, deletionTimestamp } = job.metadata;
    if (task === 'run' && !deletionTimestamp) {
      const delayMs = Math.max(MIN_HISTORY_DELAY_MS, pauseMs * REPORTS_PER_HISTORY_WRITE);
      this.history.add({ namespace, name, uid }, report, delayMs);
      for (const event of report.events ?? []) void this.events.recordEvent(job, event.type, event);
      if (report.state === 'finished') await this.history.flush(uid);
    }
    return { pauseMs, requests: parseWorkerRequests(annotations) };
  }

  private async storeWithCatalog(
    caller: Caller,
    numberedReport: NumberedReport,
    catalogJson: string,
  ) {
    const { metadata, status } = await readOwnedJob(this.client, caller);
    const reportId = `${caller.pod.uid}/${numberedReport.sequence}`;
    const catalog = await writeCatalog(this.client, metadata, catalogJson, reportId);
    // Listed before the compare-and-swap. If that succeeds, no later report had been sent by then.
    const unusedParts = status.catalog
      ? await listUnusedCatalogParts(this.client, metadata, catalog)
      : [];
    const { job, swapped } = await this.storeReport(caller, numberedReport, { catalog });
    for (const name of swapped ? unusedParts : []) {
      await this.client.delete(paths.configMaps(metadata.namespace, name));
    }
    return job;
  }

  /** Takes one request, unless the report is a duplicate or the pod no longer owns the job. */
  private async storeReport(
    caller: Caller,
    numberedReport: NumberedReport,
    extraStatus: JobStatus = {},
  ): Promise<{ job: StreamingJob; swapped: boolean }> {
    const { sequence, report } = numberedReport;
    const now = new Date().toISOString();
    const compareAndSwap = (expectedSequence: number) =>
      writeStatus(this.client, caller.job, {
        preconditions: {
          '/status/worker/uid': caller.pod.uid,
          '/status/worker/sequence': expectedSequence,
        },
        set: { ...getStatusChanges(numberedReport, now), ...extraStatus },
        setInWorker: { sequence, reportTime: now, state: report.state, problem: report.problem },
      });
    let job = await compareAndSwap(sequence - 1);
    if (job) return { job, swapped: true };
    const current = await readOwnedJob(this.client, caller);
    const storedSequence = current.status.worker.sequence;
    if (storedSequence >= sequence) return { job: current, swapped: false };
    job = await compareAndSwap(storedSequence);
    if (!job) throw new Error('The job was modified while its report was being written');
    return { job, swapped: true };
  }
}

function getStatusChanges({ task, report }: NumberedReport, now: string): JobStatus {
  const isFinished = report.state === 'finished';
  const cleanedStatus: JobStatus = {
    sourceState: 'Cleaned',
    sourceObjects: undefined,
    retainedLogBytes: undefined,
  };
  switch (task) {
    case 'cleanup':
      return isFinished ? { ...cleanedStatus, staging: undefined } : {};
    case 'measure': {
      const { retainedLogBytes, lagBytes, endOffset, predecessorJobs, staging } =
        report.observation;
      return isFinished ? { retainedLogBytes, lagBytes, endOffset, predecessorJobs, staging } : {};
    }
    case 'run':
      return {
        ...getProgressChanges(report, now),
        ...(isFinished && { ...cleanedStatus, finishTime: now }),
      };
  }
}

function getProgressChanges(
  { state, checkpoint, totals, observation }: Report,
  now: string,
): JobStatus {
  // An idle job's checkpoint is current although it does not advance; a failing job's is not.
  const isCurrent = state === 'running' || (checkpoint && !['retrying', 'stalled'].includes(state));
  return {
    ...CLEARED_OBSERVATION,
    ...observation,
    ...totals,
    ...(checkpoint && { checkpoint }),
    ...(isCurrent && { checkpointTime: now }),
    // A worker reports `running` only after it has waited for previous workers to be fenced.
    ...(state === 'running' && { unseenExitTime: undefined }),
  };
}
