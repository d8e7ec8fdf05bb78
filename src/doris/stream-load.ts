import type { ClientRequest } from 'http';
import { suppressUnhandledRejection, getBackoffDelay, sleep } from '../common/async';
import { JobError, StallError } from '../common/errors';
import { RequestInfo, toConnectionError } from './failures';
import {
  HttpClient,
  MAX_REDIRECTS,
  parseResponse,
  resolveRedirect,
  HttpResponse,
  readResponse,
  isStaleConnectionError,
} from './http-client';
import { LoadResponse, LoadResult, toLoadError, toLoadResult } from './load-response';
import type { LoadTimeout } from './load-timeout';

const ACCEPT_TIMEOUT_MS = 30_000;
/** After a load's timeout, Doris may wait another 90 seconds for the publish before responding. */
const RESPONSE_MARGIN_SECONDS = 100;

export interface StreamLoadOptions {
  url: URL;
  headers: Record<string, string>;
  requestInfo: RequestInfo;
  tolerateBadRows: boolean;
  timeout: LoadTimeout;
  /** Whether the frontend shows the label's transaction as open. */
  isRunning(): Promise<boolean>;
  /** Receives the origin of the server that committed the load. */
  onSuccess(backend: string): void;
}

interface Exchange {
  url: URL;
  request: ClientRequest;
  response: Promise<HttpResponse>;
}

/** One chunked Stream Load of line JSON. It cannot commit before `finish` ends its body. */
export class StreamLoad {
  /** Resolves once Doris has begun the label's transaction. */
  readonly accepted: Promise<void>;
  /** Resolves once the load has succeeded or failed. Never rejects. */
  readonly closed: Promise<void>;

  private readonly timeoutSeconds: number;
  private readonly exchange: Promise<Exchange>;
  private readonly result: Promise<LoadResult>;
  private readonly pendingWrites = new Set<(error: unknown) => void>();
  private request: ClientRequest | undefined;
  private abortReason: Error | undefined;
  private sentBytes = 0;
  private isBodyEnded = false;

  constructor(private readonly client: HttpClient, private readonly options: StreamLoadOptions) {
    const startTime = Date.now();
    this.timeoutSeconds = options.timeout.seconds;
    const recordLoad = (error?: Error) =>
      options.timeout.recordLoad(this.timeoutSeconds, (Date.now() - startTime) / 1000, error);
    const timer = this.scheduleAbort((this.timeoutSeconds + RESPONSE_MARGIN_SECONDS) * 1000);
    this.exchange = this.openExchange(options.url, 0);
    this.accepted = suppressUnhandledRejection(this.exchange.then(() => undefined));
    this.result = this.exchange.then((exchange) => this.waitForResult(exchange));
    this.closed = this.result
      .then(() => recordLoad())
      .catch((error: Error) => {
        recordLoad(error);
        this.request?.destroy();
        this.pendingWrites.forEach((reject) => reject(error));
      })
      .then(() => clearTimeout(timer));
  }

  /** Sends whole lines, in the order of the calls. Resolves when `bytes` may be reused. */
  write(bytes: Buffer): Promise<void> {
    this.sentBytes += bytes.length;
    return suppressUnhandledRejection(
      this.exchange.then(({ request }) => this.sendChunk(request, bytes)),
    );
  }

  /**
   * Ends the body. After an error other than `StallError`, only the label's state is conclusive.
   */
  async finish(): Promise<LoadResult> {
    const { request } = await this.exchange;
    this.isBodyEnded = true;
    if (!request.destroyed) request.end();
    return this.result;
  }

  /** Before `finish`, this makes Doris discard the load. */
  abort(): void {
    this.abortWithError(
      new JobError('LoadAborted', `The job aborted ${this.options.requestInfo.description}.`),
    );
  }

  private abortWithError(reason: Error): void {
    this.abortReason ??= reason;
    this.request?.destroy(reason);
  }

  private scheduleAbort(timeoutMs: number, hint = ''): NodeJS.Timeout {
    const reason = `no response within ${timeoutMs / 1000} seconds${hint}`;
    return setTimeout(() => this.abortWithError(new Error(reason)), timeoutMs);
  }

  private async sendChunk(request: ClientRequest, bytes: Buffer): Promise<void> {
    if (request.destroyed) return void (await this.result);
    await new Promise<void>((resolve, reject) => {
      this.pendingWrites.add(reject);
      request.write(bytes, (error) => {
        // On an error, `result` rejects this write with a more specific one.
        if (error) return;
        this.pendingWrites.delete(reject);
        resolve();
      });
    });
  }

  /** Sends the headers and follows redirects, until a backend has accepted the load. */
  private async openExchange(url: URL, redirectCount: number): Promise<Exchange> {
    if (this.abortReason) throw this.toLoadConnectionError(this.abortReason, url);
    const request = this.client.openRequest('PUT', url, {
      ...this.options.headers,
      timeout: String(this.timeoutSeconds),
      Expect: '100-continue',
      'Transfer-Encoding': 'chunked',
    });
    this.request = request;
    const response = readResponse(request);
    const timer = this.scheduleAbort(ACCEPT_TIMEOUT_MS, ' (a proxy must not buffer requests)');
    let earlyResponse;
    try {
      earlyResponse = await Promise.race([response, this.waitForTransactionStart(request)]);
      if (earlyResponse === undefined) return { url, request, response };
    } catch (error) {
      request.destroy();
      if (isStaleConnectionError(request, error)) return this.openExchange(url, redirectCount);
      throw this.toLoadConnectionError(error, url);
    } finally {
      clearTimeout(timer);
    }
    request.destroy();
    if (earlyResponse.location !== undefined && redirectCount < MAX_REDIRECTS) {
      return this.openExchange(resolveRedirect(url, earlyResponse.location), redirectCount + 1);
    }
    throw await toLoadError(
      this.client,
      url,
      this.parseLoadResponse(earlyResponse, url),
      this.options.requestInfo,
    );
  }

  /**
   * A backend sends "100 Continue" only after it has begun the transaction. But a proxy or a
   * service mesh sends its own, so this also checks the label's state at the frontend.
   */
  private async waitForTransactionStart(request: ClientRequest): Promise<undefined> {
    await new Promise((resolve) => request.once('continue', resolve));
    for (let attempt = 0; !(await this.options.isRunning()); attempt++) {
      await sleep(getBackoffDelay(attempt, 5, 500));
      if (request.destroyed) throw this.abortReason ?? new Error('it was closed');
    }
    return undefined;
  }

  private async waitForResult({ url, response }: Exchange): Promise<LoadResult> {
    const httpResponse = await response.catch((error: unknown) =>
      Promise.reject(this.toLoadConnectionError(error, url)),
    );
    const loadResponse = this.parseLoadResponse(httpResponse, url);
    if (loadResponse.Status !== 'Success' && loadResponse.Status !== 'Publish Timeout') {
      throw await toLoadError(this.client, url, loadResponse, this.options.requestInfo);
    }
    if (!this.isBodyEnded) {
      throw new StallError(
        'LoadMiscounted',
        `Doris committed ${this.options.requestInfo.description} before the request body ended. Check any proxies in front of Doris.`,
      );
    }
    this.options.onSuccess(url.origin);
    return toLoadResult(this.client, url, loadResponse, {
      ...this.options,
      sentBytes: this.sentBytes,
    });
  }

  private parseLoadResponse(response: HttpResponse, url: URL): LoadResponse {
    return parseResponse(response, url, this.options.requestInfo);
  }

  private toLoadConnectionError(error: unknown, url: URL): JobError {
    if (url === this.options.url) return toConnectionError(error, `Doris at ${url.origin}`);
    return toConnectionError(
      error,
      `the Doris backend at ${url.origin}`,
      ' If the worker cannot reach that address, set target.backendUrls.',
    );
  }
}
