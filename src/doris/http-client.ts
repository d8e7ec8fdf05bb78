import http, { ClientRequest, IncomingMessage } from 'http';
import https from 'https';
import { JobError, StallError } from '../common/errors';
import { RequestInfo, toConnectionError, classifyError } from './failures';

export interface HttpResponse {
  status: number;
  /** May contain the password: never log it. */
  location: string | undefined;
  body: string;
}

const REQUEST_TIMEOUT_MS = 30_000;
/** Shorter than the time after which Doris or a load balancer drops an idle connection. */
const IDLE_SOCKET_TIMEOUT_MS = 15_000;
const MAX_RESPONSE_BYTES = 65_536;
export const MAX_REDIRECTS = 3;

/** Authenticated, kept-alive HTTP to frontends and backends. */
export class HttpClient {
  private readonly httpAgent: http.Agent;
  private readonly httpsAgent: https.Agent;
  private readonly authorization: string;

  constructor(user: string, password: string, ca: string | undefined) {
    const options = { keepAlive: true, timeout: IDLE_SOCKET_TIMEOUT_MS };
    this.httpAgent = new http.Agent(options);
    this.httpsAgent = new https.Agent({ ...options, ca });
    this.authorization = `Basic ${Buffer.from(`${user}:${password}`).toString('base64')}`;
  }

  /** Header values are sent as UTF-8. The caller sets the timeout. */
  openRequest(method: string, url: URL, headers: Record<string, string> = {}): ClientRequest {
    const encoded = Object.entries(headers).map(([name, value]) => [
      name,
      Buffer.from(value).toString('latin1'),
    ]);
    const isSecure = url.protocol === 'https:';
    const request = (isSecure ? https : http).request(url, {
      method,
      agent: isSecure ? this.httpsAgent : this.httpAgent,
      headers: { ...Object.fromEntries(encoded), Authorization: this.authorization },
    });
    // With `Expect`, Node writes the headers in the socket's default encoding.
    request.once('socket', (socket) => socket.setNoDelay().setDefaultEncoding('latin1'));
    return request;
  }

  get(url: URL): Promise<HttpResponse> {
    return this.send('GET', url, {});
  }

  /** Sends a request without a body. Follows redirects, such as a frontend's to its master. */
  async send(
    method: string,
    url: URL,
    headers: Record<string, string>,
    redirectCount = 0,
  ): Promise<HttpResponse> {
    const request = this.openRequest(method, url, headers);
    const timer = setTimeout(
      () => request.destroy(new Error('the request timed out')),
      REQUEST_TIMEOUT_MS,
    );
    let response;
    try {
      response = await readResponse(request.end());
    } catch (error) {
      if (isStaleConnectionError(request, error))
        return this.send(method, url, headers, redirectCount);
      throw toConnectionError(error, `Doris at ${url.origin}`);
    } finally {
      clearTimeout(timer);
    }
    if (response.location === undefined || redirectCount === MAX_REDIRECTS) return response;
    return this.send(method, resolveRedirect(url, response.location), headers, redirectCount + 1);
  }

  close(): void {
    this.httpAgent.destroy();
    this.httpsAgent.destroy();
  }
}

/** Reads the response, truncated after `MAX_RESPONSE_BYTES`, which only an error log exceeds. */
export async function readResponse(request: ClientRequest): Promise<HttpResponse> {
  const response = await new Promise<IncomingMessage>((resolve, reject) => {
    request.on('response', resolve).on('error', reject);
  });
  const status = response.statusCode ?? 0;
  const location = status >= 300 && status < 400 ? response.headers.location : undefined;
  if (location !== undefined) {
    // A frontend of 4.x ends its redirect only after waiting a second for the request's body.
    response.resume();
    return { status, location, body: '' };
  }
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of response) {
    chunks.push(chunk);
    size += chunk.length;
    if (size > MAX_RESPONSE_BYTES) break;
  }
  return { status, location, body: Buffer.concat(chunks).toString() };
}

/** Whether the request failed only because the server had closed a kept-alive connection. */
export function isStaleConnectionError(request: ClientRequest, error: unknown): boolean {
  const { code } = error as NodeJS.ErrnoException;
  return request.reusedSocket && (code === 'ECONNRESET' || code === 'EPIPE');
}

/** Returns the URL `from` with the scheme and host of `location`. */
export function resolveRedirect(from: URL, location: string): URL {
  // Doris includes the password in `location`, where it may break a URL parser.
  const [, scheme, host] = /^(https?):\/\/(?:.*@)?([^/@]+)\/api\//s.exec(location) ?? [];
  if (host === undefined) {
    throw new StallError(
      'NotDoris',
      `${from.origin} redirects to a URL outside Doris's API. Check target.url.`,
    );
  }
  if (from.protocol === 'https:' && scheme !== 'https') {
    throw new StallError(
      'DorisTlsFailed',
      `${from.origin} redirects to http://${host}, which would expose the password and the rows. ` +
        'List the backends in target.backendUrls, with https if they support it or http to accept plaintext.',
    );
  }
  return new URL(`${scheme}://${host}${from.pathname}${from.search}`);
}

/**
 * Parses the JSON body. Doris reports its errors with HTTP 200, so other statuses are a proxy's.
 */
export function parseResponse<T>(
  { status, body }: HttpResponse,
  url: URL,
  requestInfo: RequestInfo,
): T {
  if (status === 401) throw classifyError('Unauthorized', requestInfo, 'stall');
  if (status === 403) throw classifyError('Access denied', requestInfo, 'stall');
  const summary = `${url.origin} responded to ${requestInfo.description} with HTTP ${status}`;
  if (status === 413 || status === 431) {
    throw new StallError(
      'RequestTooLarge',
      `${summary}. Raise the size limits of the proxy or the frontend, or set target.backendUrls.`,
    );
  }
  if (status >= 500 || status === 408 || status === 429) {
    throw new JobError('DorisUnavailable', `${summary}.`);
  }
  try {
    if (status === 200 && body.trimStart().startsWith('{')) return JSON.parse(body);
  } catch {
    // Reported below, like any other response that is not from Doris.
  }
  throw new StallError(
    'NotDoris',
    `${summary}, which is not a Doris response. Check target.url and target.backendUrls.`,
  );
}
