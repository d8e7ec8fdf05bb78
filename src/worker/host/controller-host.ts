import { readFile } from 'fs/promises';
import http from 'http';
import path from 'path';
import { text } from 'stream/consumers';
import type { Credentials } from '../../api/credentials';
import { NumberedReport, TOKEN_FILE, WorkerCall, WorkerTask } from '../../api/worker-pod';
import type { Assignment, ReportResponse, Report } from '../../api/worker-protocol';
import { getBackoffDelay, sleep } from '../../common/async';
import { describeError, JobError, OwnershipLostError } from '../../common/errors';
import { log } from '../../common/log';
import type { Host } from './host';
import { MountedCredentials } from './mounted-credentials';

/** Longer than the controller's timeout for API server requests. */
const SOCKET_TIMEOUT_MS = 45_000;
const MAX_TEXT_LENGTH = 4096;

export interface ControllerHostOptions {
  job: string;
  controllerUrl: string;
  /** The directory with the pod's token and the job's Secrets. */
  credentials: string;
}

/** Stores the checkpoint in the job's status, through any replica of the controller. */
export class ControllerHost implements Host {
  readonly keepsRunningOnStall = true;
  readonly credentials: Credentials;
  private readonly agent = new http.Agent({ keepAlive: true, timeout: SOCKET_TIMEOUT_MS });
  private task: WorkerTask = 'run';
  private finalAssignment: Assignment | undefined;
  private sequence = 0;
  private lastReport: Promise<unknown> = Promise.resolve();

  constructor(private readonly options: ControllerHostOptions) {
    this.credentials = new MountedCredentials(options.credentials);
  }

  async getAssignment(): Promise<Assignment> {
    const assignment = this.finalAssignment ?? (await this.call<Assignment>('assignment'));
    this.task = assignment.task;
    return assignment;
  }

  report(report: Report): Promise<ReportResponse> {
    const { checkpoint, catalog, ...statusFields } = report;
    const numberedReport: NumberedReport = {
      sequence: ++this.sequence,
      task: this.task,
      report: { ...JSON.parse(JSON.stringify(statusFields, clampValue)), checkpoint, catalog },
    };
    const body = JSON.stringify(numberedReport);
    // Serialized: a cleanup can begin while a stopped run still waits for its last response.
    const response = this.lastReport.then(() => this.call<ReportResponse>('report', body));
    this.lastReport = response.catch(() => undefined);
    return response;
  }

  async confirmOwnership(): Promise<void> {
    await this.call('ownership');
  }

  /**
   * Called after a stop. Returns whether the job is being deleted; if so, cleanup is assigned next.
   */
  async fetchFinalAssignment(): Promise<boolean> {
    if (this.task !== 'run') return false;
    const response = await this.post('last-task', '').catch(() => undefined);
    this.finalAssignment = (response?.status === 200 && JSON.parse(response.body)) || undefined;
    return this.finalAssignment !== undefined;
  }

  private async call<T>(call: WorkerCall, payload = ''): Promise<T> {
    for (let attempt = 0; ; attempt++) {
      const { status, body } = await this.post(call, payload).catch((error: unknown) => ({
        status: 0,
        body: describeError(error),
      }));
      if (status === 200) return JSON.parse(body);
      if (status === 401) log.warn(body);
      if (status === 401 || status === 409) throw new OwnershipLostError();
      if (status === 400)
        throw new JobError('ReportRefused', `The controller rejected the request: ${body}`);
      // The first failure is usually a connection that a restarted replica has closed.
      if (attempt > 0) log.warn({ call, error: body }, 'Waiting for the controller');
      await sleep(getBackoffDelay(attempt, 100, 5000));
    }
  }

  private async post(call: WorkerCall, payload: string): Promise<{ status: number; body: string }> {
    const { job, controllerUrl, credentials } = this.options;
    // The kubelet renews the token in place.
    const token = await readFile(path.join(credentials, TOKEN_FILE), 'utf8');
    const headers = { authorization: `Bearer ${token}`, 'content-type': 'application/json' };
    const url = new URL(`/v1/jobs/${job}/${call}`, controllerUrl);
    const response = await new Promise<http.IncomingMessage>((resolve, reject) => {
      const request = http.request(url, { method: 'POST', agent: this.agent, headers }, resolve);
      request.setNoDelay();
      request.setTimeout(SOCKET_TIMEOUT_MS, () =>
        request.destroy(new Error('The request timed out')),
      );
      request.on('error', reject).end(payload);
    });
    return { status: response.statusCode ?? 0, body: await text(response) };
  }
}

/** Keeps a long message, or a lag made negative by clock skew, from invalidating the report. */
function clampValue(_key: string, value: unknown): unknown {
  if (typeof value === 'string') return value.slice(0, MAX_TEXT_LENGTH);
  if (typeof value === 'number') return Number.isFinite(value) ? Math.max(value, 0) : 0;
  return value;
}
