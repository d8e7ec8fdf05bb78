import type { PredecessorJob, TableProgress, Task } from '../../api/worker-protocol';
import { formatBytes, formatCount, formatDuration, formatLag, formatPercentage } from '../format';
import {
  formatDrift,
  formatLoad,
  formatSnapshot,
  formatTable,
  formatVerification,
} from '../format';
import type { JobSummary } from './job-store';

const getSecondsSince = (time: string, now: number) => (now - Date.parse(time)) / 1000;

export function renderStatus(job: JobSummary, now: number): string {
  const formatAge = (time?: string) => time && `${formatDuration(getSecondsSince(time, now))} ago`;
  const { problem, retainedLogBytes, verification, succeedTaskCount } = job;
  const isRunning = job.phase === 'Running';
  const fields = Object.entries({
    Name: job.name,
    Namespace: job.namespace,
    Comment: job.comment,
    Created: formatAge(job.createTime),
    Phase: job.stalled ? `${job.phase} (Stalled)` : job.phase,
    Reason: problem && `${problem.reason}: ${problem.message}`,
    Activity: job.jobRuntimeMsg,
    Snapshot: formatSnapshot(job.snapshot, isRunning ? now : undefined),
    Blocked: job.blockedTables?.message,
    Loaded: job.loadStatistic && formatLoad(job.loadStatistic),
    Tasks:
      succeedTaskCount !== undefined &&
      `${succeedTaskCount} succeeded, ${job.failedTaskCount} failed, ${job.canceledTaskCount} canceled`,
    'Last load': formatAge(job.lastTaskSuccessTime),
    'Last report': formatAge(job.reportTime),
    Lag: formatLag(job),
    'Retained log': retainedLogBytes !== undefined && formatBytes(retainedLogBytes),
    Predecessors: job.predecessorJobs?.map(formatPredecessor).join('; '),
    'Current offset': job.currentOffset,
    'End offset': job.endOffset,
    Drift: job.drift && formatDrift(job.drift),
    Verification:
      verification && [formatVerification(verification), verification.message].join(' ').trim(),
  });
  const summary = formatTable(fields.flatMap(([name, text]) => (text ? [[`${name}:`, text]] : [])));
  if (job.tables.length === 0) return summary;

  const { snapshot } = job;
  const rate =
    isRunning && snapshot ? snapshot.copiedRows / getSecondsSince(snapshot.startTime, now) : 0;
  const header = ['TABLE', 'TARGET', 'STATE', 'COPIED', 'PROGRESS', 'LEFT', 'MESSAGE'];
  return `${summary}\n\n${formatTable([
    header,
    ...job.tables.map((table) => formatTableRow(table, rate)),
  ])}`;
}

function formatPredecessor({ objects, retainedLogBytes }: PredecessorJob): string {
  const retained =
    retainedLogBytes === undefined ? '' : `, retaining ${formatBytes(retainedLogBytes)}`;
  return objects.join(' and ') + retained;
}

function formatTableRow(table: TableProgress, rowsPerSecond: number): string[] {
  const { name, target, state, copiedRows, estimatedRows = 0, message = '' } = table;
  const isEstimated = (state === 'Waiting' || state === 'Copying') && estimatedRows > 0;
  const remainingRows = estimatedRows - (copiedRows ?? 0);
  const hasEta = isEstimated && rowsPerSecond > 0 && remainingRows > 0;
  return [
    name,
    target,
    state,
    copiedRows === undefined ? '-' : formatCount(copiedRows),
    isEstimated
      ? `${formatPercentage(copiedRows ?? 0, estimatedRows)} of ~${formatCount(estimatedRows)}`
      : '-',
    hasEta ? `~${formatDuration(remainingRows / rowsPerSecond)}` : '-',
    message,
  ];
}

/** Lists the newest task last, so that it stays visible in a terminal. */
export function renderTasks(tasks: Task[]): string {
  if (tasks.length === 0) return 'The job has no task records yet.';
  const header = ['TASK', 'STATUS', 'STARTED', 'TOOK', 'LOADED', 'LABEL', 'OFFSET', 'ERROR'];
  const rows = tasks.map((task) => [
    task.taskId,
    task.status,
    task.startTime.replace(/\.\d+/, ''),
    `${getSecondsSince(task.startTime, Date.parse(task.finishTime)).toFixed(2)}s`,
    formatLoad(task.loadStatistic),
    task.label,
    task.runningOffset ?? '-',
    task.errorMsg ?? '',
  ]);
  return formatTable([header, ...rows]);
}
