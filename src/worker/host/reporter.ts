import type { Checkpoint } from '../../api/checkpoint';
import type { DriftStatus } from '../../api/drift';
import {
  markVerificationFailed,
  isVerificationPending,
  createVerification,
} from '../../api/verification';
import { TVF_NOT_VERIFIABLE_MESSAGE, Verification } from '../../api/verification';
import type {
  Assignment,
  JobEvent,
  LoadStatistic,
  Observation,
  PredecessorJob,
  Report,
  Requests,
  StagingStatus,
  TableProgress,
  Task,
  Totals,
} from '../../api/worker-protocol';
import { suppressUnhandledRejection } from '../../common/async';
import { Problem, toProblem } from '../../common/errors';
import { log } from '../../common/log';
import type { Host } from './host';
import { metrics } from './metrics';
import type { SourceTableId } from '../../common/table-id';

const MAX_MESSAGE_LENGTH = 1500;
const MAX_UNSENT_TASKS = 100;
const TABLES_INTERVAL_MS = 3000;

export const createEmptyLoadStatistic = (): LoadStatistic => ({
  scannedRows: 0,
  loadBytes: 0,
  filteredRows: 0,
  fileNumber: 0,
  fileSize: 0,
});

export const truncateText = (text: string, length = MAX_MESSAGE_LENGTH): string =>
  text.length > length ? `${text.slice(0, length - 1)}…` : text;

/** Provides the status of a running job. It is queried before each report. */
export interface Observer {
  getObservation(): Observation;
  getTableProgress?(): TableProgress[];
  /** Called with each checkpoint once it is durable. */
  onCheckpointStored?(checkpoint: Checkpoint): void;
}

/** Collects the worker's state and sends it to the host, on demand and as a heartbeat. */
export class Reporter {
  /** The latest checkpoint, which is either stored already or sent with the next report. */
  checkpoint: unknown;
  catalog: string | undefined;
  requests: Requests;
  verification: Verification | undefined;
  drift: DriftStatus | undefined;
  predecessorJobs: PredecessorJob[] | undefined;
  staging: StagingStatus | undefined;
  pauseMs = 0;
  /** Rejects when a report fails, as it does once this worker has lost ownership. */
  readonly reportFailure: Promise<never>;

  private rejectReportFailure!: (error: unknown) => void;
  private readonly totals: Totals;
  private readonly heartbeatMs: number;
  private readonly isTvf: boolean;
  private state: Report['state'] = 'starting';
  private problem: Problem | undefined;
  /** Reported in place of `state` during retries, so that the Stalled condition does not flap. */
  private stall: Problem | undefined;
  /** By label, a message for each transaction in Doris that the job is waiting for. */
  private readonly waitMessages = new Map<string, string>();
  private observer: Observer | undefined;
  private lastObservation: Observation = {};
  private tasks: Task[] = [];
  private events: JobEvent[] = [];
  private unsentCheckpoint: Checkpoint | undefined;
  private sentCatalog: string | undefined;
  private sentTables = { json: '', at: 0 };
  private lastSend: Promise<void> = Promise.resolve();
  private timer: { handle: NodeJS.Timeout; time: number } | undefined;
  private isClosed = false;

  constructor(private readonly host: Host, assignment: Assignment) {
    this.checkpoint = assignment.checkpoint;
    this.catalog = this.sentCatalog = assignment.catalog;
    this.requests = assignment.job.requests;
    this.verification = assignment.verification;
    this.drift = assignment.drift;
    this.predecessorJobs = assignment.predecessorJobs;
    this.staging = assignment.staging;
    this.isTvf = assignment.job.spec.sql !== undefined;
    this.heartbeatMs = Math.min(assignment.job.spec.properties.maxInterval, 60) * 1000;
    this.totals = assignment.totals ?? {
      loadStatistic: createEmptyLoadStatistic(),
      succeedTaskCount: 0,
      failedTaskCount: 0,
      canceledTaskCount: 0,
    };
    this.reportFailure = suppressUnhandledRejection(
      new Promise((_resolve, reject) => (this.rejectReportFailure = reject)),
    );
  }

  get hasLoaded(): boolean {
    return this.totals.succeedTaskCount > 0;
  }

  /** Whether the job has ever skipped a row that Doris cannot store. */
  get hasFilteredRows(): boolean {
    return this.totals.loadStatistic.filteredRows > 0;
  }

  /** The previous observer's values stay in the reports until `observer` overrides them. */
  setObserver(observer: Observer): void {
    this.setObservation({});
    this.observer = observer;
  }

  /** Replaces the observer with fixed `fields`, for a job that is not running. */
  setObservation(fields: Observation): void {
    this.lastObservation = { ...this.getObservation(), ...fields };
    this.observer = undefined;
  }

  getObservation(): Observation {
    const { verification, drift, predecessorJobs, staging } = this;
    return {
      ...this.lastObservation,
      ...this.observer?.getObservation(),
      verification,
      drift,
      predecessorJobs,
      staging,
    };
  }

  /** Fails the pending verification request, if there is one, with `cause`. */
  rejectVerification(cause: string): void {
    const { verify } = this.requests;
    if (!isVerificationPending(verify, this.verification)) return;
    this.verification = markVerificationFailed(createVerification(verify), truncateText(cause));
  }

  /** `table` is the source table that `problem` concerns. */
  setState(state: Report['state'], problem?: Problem, table?: SourceTableId): void {
    if (state === this.state && problem?.message === this.problem?.message) return;
    this.state = state;
    this.problem = problem && { reason: problem.reason, message: truncateText(problem.message) };
    if (state === 'stalled' || state === 'finished') this.stall = this.problem;
    const level = state === 'stalled' ? 'error' : problem ? 'warn' : 'info';
    const fields = { state, reason: problem?.reason, table: table?.name };
    log[level](fields, problem?.message ?? `The job is ${state}`);
    this.sendWithin(0);
  }

  clearStall(): void {
    if (this.stall === undefined) return;
    log.info({ reason: this.stall.reason }, 'The job has recovered from its stall');
    this.stall = undefined;
    this.sendWithin(0);
  }

  /** Reports that the job is waiting for `label`. An undefined `message` ends that wait. */
  setWait(label: string, message: string | undefined): void {
    if (message === this.waitMessages.get(label)) return;
    if (message === undefined) this.waitMessages.delete(label);
    else this.waitMessages.set(label, message);
    this.sendWithin(this.pauseMs);
  }

  recordRetry(error: unknown): void {
    metrics.retries.inc();
    this.setState('retrying', toProblem(error));
  }

  setCheckpoint(checkpoint: Checkpoint, catalog = this.catalog): void {
    this.checkpoint = this.unsentCheckpoint = checkpoint;
    this.catalog = catalog;
  }

  /** Logs the event, and reports it together with the status that it explains. */
  addEvent(type: JobEvent['type'], { reason, message }: Problem): void {
    log[type === 'Normal' ? 'info' : 'warn']({ reason }, message);
    const otherEvents = this.events.filter((event) => event.reason !== reason);
    this.events = [...otherEvents, { type, reason, message: truncateText(message) }];
    this.sendWithin(this.pauseMs);
  }

  addTask(task: Task): void {
    this.tasks = [...this.tasks.slice(1 - MAX_UNSENT_TASKS), task];
    if (task.status === 'FAILED') this.totals.failedTaskCount++;
    if (task.status === 'CANCELED') this.totals.canceledTaskCount++;
    if (task.status !== 'SUCCESS') return;
    this.totals.succeedTaskCount++;
    this.totals.lastTaskSuccessTime = task.finishTime;
    const statistic = task.loadStatistic;
    for (const name of Object.keys(statistic) as (keyof LoadStatistic)[]) {
      this.totals.loadStatistic[name] += statistic[name];
    }
    metrics.batches.inc();
    metrics.rows.inc(statistic.scannedRows);
    metrics.bytes.inc(statistic.loadBytes);
    metrics.errorRows.inc(statistic.filteredRows);
    metrics.files.inc(statistic.fileNumber);
  }

  /** Resolves once all state that was set before the call is durable. */
  send(): Promise<void> {
    this.lastSend = this.lastSend.then(() => this.sendNow());
    this.lastSend.catch(this.rejectReportFailure);
    return this.lastSend;
  }

  /** Schedules a report within `milliseconds`. An earlier report cancels it. */
  sendWithin(milliseconds: number): void {
    const time = Date.now() + milliseconds;
    if (this.isClosed || (this.timer && this.timer.time <= time)) return;
    this.clearTimer();
    this.timer = { time, handle: setTimeout(() => void this.send(), milliseconds) };
  }

  /** Stops the heartbeat. A final `send` may follow. */
  close(): void {
    this.isClosed = true;
    this.clearTimer();
  }

  private async sendNow(): Promise<void> {
    this.clearTimer();
    if (this.isTvf) this.rejectVerification(TVF_NOT_VERIFIABLE_MESSAGE);
    const { unsentCheckpoint: checkpoint, catalog, tasks, events, observer } = this;
    this.unsentCheckpoint = undefined;
    this.tasks = [];
    this.events = [];
    const response = await this.host.report({
      ...this.getReportedState(),
      checkpoint,
      catalog: catalog === this.sentCatalog ? undefined : catalog,
      // Copied, since a batch may end while the host retries: totals must match the checkpoint.
      totals: { ...this.totals, loadStatistic: { ...this.totals.loadStatistic } },
      observation: this.getObservation(),
      tasks,
      events,
      tables: this.takeChangedTables(),
    });
    this.sentCatalog = catalog;
    this.requests = response.requests;
    this.pauseMs = response.pauseMs;
    if (checkpoint) observer?.onCheckpointStored?.(checkpoint);
    this.sendWithin(Math.max(this.heartbeatMs, this.pauseMs));
  }

  private getReportedState(): Pick<Report, 'state' | 'problem'> {
    const { stall } = this;
    const [waitMessage] = this.state === 'finished' ? [] : this.waitMessages.values();
    const state = waitMessage ? 'retrying' : this.state;
    const problem = waitMessage
      ? { reason: 'WaitingForLoad', message: truncateText(waitMessage) }
      : this.problem;
    if (stall === undefined || state === 'stalled') return { state, problem };
    const retrySuffix = problem ? ` The current retry: ${problem.message}` : '';
    return { state: 'stalled', problem: { ...stall, message: stall.message + retrySuffix } };
  }

  private takeChangedTables(): TableProgress[] | undefined {
    const remainingMs = this.sentTables.at + TABLES_INTERVAL_MS - Date.now();
    if (remainingMs > 0 && !this.isClosed) return undefined;
    const tables = this.observer?.getTableProgress?.();
    const json = JSON.stringify(tables);
    if (tables === undefined || json === this.sentTables.json) return undefined;
    this.sentTables = { json, at: Date.now() };
    return tables;
  }

  private clearTimer(): void {
    if (this.timer) clearTimeout(this.timer.handle);
    this.timer = undefined;
  }
}
