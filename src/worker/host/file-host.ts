import { randomUUID } from 'crypto';
import { STORED_VERSION } from '../../api/checkpoint';
import type { Credentials } from '../../api/credentials';
import { validateFixedFields, createFixedFieldsUpdate } from '../../api/fixed-fields';
import { formatSpecProblems } from '../../api/rules';
import type { Assignment, ReportResponse, Report } from '../../api/worker-protocol';
import { getBackoffDelay, sleep } from '../../common/async';
import { describeError, StallError } from '../../common/errors';
import { log } from '../../common/log';
import { readLatestRequests, mergeRequests } from './file-requests';
import type { Host } from './host';
import { JobState, readState, StateWriter, resolveSymlinks } from './state-file';
import { StateLock } from './state-lock';

const MAX_CONCURRENT_LOADS = 10;

/** A job as defined in its manifest. The state file supplies the uid. */
export type LocalJob = Omit<Assignment['job'], 'uid'>;

export interface FileHostOptions {
  file: string;
  job: LocalJob;
  credentials: Credentials;
  task: Assignment['task'];
  /** Aborts the retries of a failing write to `file`. */
  signal: AbortSignal;
  /** Called with the state after each report. */
  onReport?: (state: JobState) => void;
}

/** Stores the checkpoint of a job that runs without a cluster in a state file. */
export class FileHost implements Host {
  readonly keepsRunningOnStall = false;
  readonly credentials: Credentials;

  private constructor(
    private readonly options: FileHostOptions,
    private readonly lock: StateLock,
    private readonly writer: StateWriter,
  ) {
    this.credentials = options.credentials;
  }

  /** Locks the state file, and creates it if it does not exist. */
  static async open(unresolvedOptions: FileHostOptions): Promise<FileHost> {
    // Validate before locking: a process that rejects the file must not fence its owner.
    await loadOrCreateState(unresolvedOptions);
    const options = { ...unresolvedOptions, file: await resolveSymlinks(unresolvedOptions.file) };
    const lock = await StateLock.acquire(options.file);
    try {
      const writer = new StateWriter(options.file, lock, await loadOrCreateState(options));
      const { requests } = writer.state;
      await writer.write({
        ...createFixedFieldsUpdate(writer.state, options.job.spec),
        requests: mergeRequests(requests, 'manifest', options.job.requests),
      });
      return new FileHost(options, lock, writer);
    } catch (error) {
      await lock.release();
      throw error;
    }
  }

  async getAssignment(): Promise<Assignment> {
    await this.confirmOwnership();
    const { uid, checkpoint, catalog, totals, observation } = this.writer.state;
    const requests = (await this.readRequests()).current;
    return {
      task: this.options.task,
      job: { ...this.options.job, uid, requests },
      checkpoint,
      catalog,
      totals,
      verification: observation?.verification,
      drift: observation?.drift,
      staging: observation?.staging,
      predecessorJobs: observation?.predecessorJobs,
      predecessorMayLive: this.lock.previousWorkerMayBeRunning,
      maxConcurrentLoads: MAX_CONCURRENT_LOADS,
    };
  }

  async report(report: Report): Promise<ReportResponse> {
    const requests = await this.readRequests();
    await this.writeState({
      // Deep copy: the worker may mutate its objects, and the stored state is rewritten later.
      ...JSON.parse(JSON.stringify(report)),
      problem: report.problem ?? null,
      events: undefined,
      reportTime: new Date().toISOString(),
      requests,
    });
    this.options.onReport?.(this.writer.state);
    return { pauseMs: 0, requests: requests.current };
  }

  confirmOwnership(): Promise<void> {
    return this.lock.confirmOwnership();
  }

  async close(): Promise<void> {
    await this.writer.close();
    await this.lock.release();
  }

  /** Retries until the write succeeds, for example after a full disk, or `signal` aborts. */
  private async writeState(change: Partial<JobState>): Promise<void> {
    const { signal } = this.options;
    for (let attempt = 0; ; attempt++) {
      const failure = await this.writer.write(change).then(() => undefined, describeError);
      await this.confirmOwnership();
      if (failure === undefined) return;
      if (signal.aborted) throw new Error(failure);
      log.warn(`${failure}. The job retries the write; no data is lost`);
      await sleep(getBackoffDelay(attempt, 500, 10_000), signal);
    }
  }

  private readRequests(): Promise<JobState['requests']> {
    return readLatestRequests(this.options.file, this.writer.state);
  }
}

async function loadOrCreateState({ file, job, task }: FileHostOptions): Promise<JobState> {
  const { namespace, name, spec } = job;
  const state = await readState(file);
  if (!state) {
    if (task !== 'run') throw new Error(`${file} contains no state; pass the job's state file`);
    const requests = { current: {}, manifest: {}, command: {} };
    const createTime = new Date().toISOString();
    return { version: STORED_VERSION, namespace, name, uid: randomUUID(), createTime, requests };
  }
  if (state.name !== name || state.namespace !== namespace) {
    throw new Error(
      `${file} contains the state of job ${state.namespace}/${state.name}, not of ` +
        `${namespace}/${name}; use a separate state file for each job`,
    );
  }
  const problems = validateFixedFields({ ...state, ...state.totals }, spec);
  if (problems.length > 0) throw new StallError('InvalidSpec', formatSpecProblems(problems));
  return state;
}
