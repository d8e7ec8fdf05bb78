import { once } from 'events';
import type http from 'http';
import type https from 'https';
import { addAbortSignal } from 'stream';
import { text } from 'stream/consumers';
import { getBackoffDelay, sleep } from '../../common/async';
import { ApiError, ignoreReasons, isPatchTestFailure, isQuotaConflict } from './api-error';
import type { ClusterConnection } from './kubeconfig/connection';

const REQUEST_TIMEOUT_MS = 20_000;
const MAX_CONCURRENT_REQUESTS = 64;
const MAX_QUOTA_RETRIES = 4;

export interface PatchOperation {
  op: 'test' | 'add';
  path: string;
  value: unknown;
}

interface Request {
  method: string;
  path: string;
  body?: unknown;
  headers?: Record<string, string>;
}

/**
 * JSON requests to the API server. The client library's own calls open a connection for each
 * request and have no timeout, which is unsuitable for one write per batch.
 */
export class KubernetesClient {
  private readonly agent: http.Agent;

  constructor(
    private readonly connection: ClusterConnection,
    private readonly onResponse?: (method: string, code: number) => void,
  ) {
    this.agent = connection.createAgent({ keepAlive: true, maxSockets: MAX_CONCURRENT_REQUESTS });
  }

  get<T>(path: string, headers?: Record<string, string>): Promise<T> {
    return this.sendWithRetry({ method: 'GET', path, headers });
  }

  /** Returns `undefined` if the object does not exist. */
  find<T>(path: string): Promise<T | undefined> {
    return this.get<T>(path).catch(ignoreReasons('NotFound'));
  }

  create<T>(path: string, body: T): Promise<T> {
    return this.sendWithRetry({ method: 'POST', path, body });
  }

  replace<T>(path: string, body: T): Promise<T> {
    return this.sendWithRetry({ method: 'PUT', path, body });
  }

  /** Applies the operations atomically. A failed `test` results in status 422. */
  patch<T>(path: string, body: PatchOperation[]): Promise<T> {
    const headers = { 'content-type': 'application/json-patch+json' };
    return this.sendWithRetry({ method: 'PATCH', path, body, headers });
  }

  /** Returns `undefined` if a `test` operation fails or the object does not exist. */
  tryPatch<T>(path: string, body: PatchOperation[]): Promise<T | undefined> {
    return this.patch<T>(path, body).catch((error: unknown) =>
      isPatchTestFailure(error) ? undefined : ignoreReasons('NotFound')(error),
    );
  }

  /** Returns `undefined` if the object does not exist or a precondition fails. */
  delete<T>(path: string, body?: object): Promise<T | undefined> {
    return this.sendWithRetry<T>({ method: 'DELETE', path, body }).catch(
      ignoreReasons('NotFound', 'Conflict'),
    );
  }

  /** Returns the response stream of a watch, which uses a dedicated connection. */
  openWatchStream(path: string, signal: AbortSignal): Promise<http.IncomingMessage> {
    return this.openRequest({ method: 'GET', path }, this.connection.createAgent(), signal);
  }

  private async sendWithRetry<T>(request: Request): Promise<T> {
    for (let retry = 0; ; retry++) {
      try {
        return await this.sendRequest<T>(request);
      } catch (error) {
        if (!isQuotaConflict(error) || retry === MAX_QUOTA_RETRIES) throw error;
        await sleep(getBackoffDelay(retry, 25, 200));
      }
    }
  }

  private async sendRequest<T>(request: Request): Promise<T> {
    const abortController = new AbortController();
    const timer = setTimeout(() => abortController.abort(), REQUEST_TIMEOUT_MS);
    try {
      const response = await this.openRequest(request, this.agent, abortController.signal);
      return JSON.parse(await text(response));
    } catch (error) {
      if (!abortController.signal.aborted) throw error;
      throw new Error(`The API server request timed out after ${REQUEST_TIMEOUT_MS} ms`);
    } finally {
      clearTimeout(timer);
    }
  }

  private async openRequest(
    { method, path, body, headers }: Request,
    agent: http.Agent,
    signal: AbortSignal,
  ): Promise<http.IncomingMessage> {
    const payload = body === undefined ? '' : JSON.stringify(body);
    const options: https.RequestOptions = {
      agent,
      method,
      headers: {
        'user-agent': 'streamingjob',
        'content-type': 'application/json',
        'content-length': Buffer.byteLength(payload),
        ...headers,
      },
    };
    await this.connection.authenticateRequest(options);
    const { transport, server } = this.connection;
    const response = await new Promise<http.IncomingMessage>((resolve, reject) => {
      const request = transport.request(server + path, options, resolve);
      request.setNoDelay();
      request.on('error', reject).end(payload);
      // Node.js 16 ignores a request's `signal` option once the request is sent.
      void once(signal as never, 'abort').then(() => {
        reject(new Error('The request was aborted'));
        request.destroy();
      });
    });
    addAbortSignal(signal, response);
    const code = response.statusCode ?? 0;
    this.onResponse?.(method, code);
    if (code < 300) return response;
    const responseBody = await text(response);
    const isJson = response.headers['content-type']?.startsWith('application/json');
    const message = `${method} ${path} failed with status ${code}: ${responseBody.trim()}`;
    throw new ApiError(code, isJson ? JSON.parse(responseBody) : { message });
  }
}
