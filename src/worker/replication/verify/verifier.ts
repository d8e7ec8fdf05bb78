import { markVerificationFailed, isVerificationPending } from '../../../api/verification';
import type { ChangeSet } from '../../../cdc/change-set';
import type { TableEvent } from '../../../cdc/source';
import { sleep } from '../../../common/async';
import type { BatchListener } from '../stream/change-writer';
import { runVerification } from './comparison';
import type { ComparisonInputs, RunningJob, WriteListener } from './running-job';
import { isSameTable } from '../../../common/table-id';
import type { BatchBoundary, ReplicationTask } from '../batch-boundary';

const IDLE_STEP_MS = 100;

/** Starts requested verifications, which run concurrently with the loop, and runs their actions. */
export class Verifier implements ReplicationTask, BatchListener {
  private readonly listeners = new Set<WriteListener>();
  private readonly queuedActions: ((boundary: BatchBoundary) => Promise<void>)[] = [];
  private current: { request: string; stop: AbortController } | undefined;

  constructor(private readonly inputs: ComparisonInputs) {}

  /** Returns a comparison's interface to the loop, which is valid until `signal` aborts. */
  createRunningJob(signal: AbortSignal): RunningJob {
    const runAtBoundary: RunningJob['runAtBoundary'] = (action) =>
      new Promise((resolve, reject) =>
        this.queuedActions.push((boundary) => action(boundary).then(resolve, reject)),
      );
    return { ...this.inputs, listeners: this.listeners, runAtBoundary, signal };
  }

  async runStep(boundary: BatchBoundary): Promise<void> {
    const { reporter } = this.inputs.context;
    const { requests, verification } = reporter;
    if (requests.verify !== this.current?.request) this.stop();
    if (requests.verify === undefined && verification?.state === 'Running') {
      reporter.verification = markVerificationFailed(
        verification,
        'The verify annotation was removed.',
      );
    }
    if (!this.current && this.isPending(requests.verify)) this.start(requests.verify);
    for (const action of this.queuedActions.splice(0)) await action(boundary);
  }

  /**
   * For an otherwise finished job: returns whether a verification is pending, after a short wait.
   */
  async waitIfPending(): Promise<boolean> {
    const { reporter, signal } = this.inputs.context;
    if (!this.isPending(reporter.requests.verify)) return false;
    await sleep(IDLE_STEP_MS, signal);
    return true;
  }

  onSubmit({ buffers }: ChangeSet): void {
    for (const listener of this.listeners) {
      const buffer = buffers.get(listener.table);
      if (buffer) listener.onWrite(buffer.getKeys());
    }
  }

  recordEvents(events: TableEvent[]): void {
    for (const listener of this.listeners) {
      if (events.some(({ table }) => isSameTable(table, listener.table.source))) listener.onWrite();
    }
  }

  /** The request stays pending, so the next attempt restarts it. */
  stop(): void {
    this.current?.stop.abort();
    this.current = undefined;
  }

  private isPending(request: string | undefined): request is string {
    const { reporter, job } = this.inputs.context;
    return job.spec.sql === undefined && isVerificationPending(request, reporter.verification);
  }

  private start(request: string): void {
    const abortController = new AbortController();
    this.current = { request, stop: abortController };
    void runVerification(this.createRunningJob(abortController.signal), request);
  }
}
