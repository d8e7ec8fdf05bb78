import * as http from 'http';
import * as https from 'https';
import type { Account } from '../accounts';
import type { Cluster } from '../cluster';

export type Handler = (
  request: http.IncomingMessage,
  response: http.ServerResponse,
) => Promise<void>;

/** `handler` decides whether and when to send `100 Continue`. */
export function createHttpServer(cluster: Cluster, handler: Handler): http.Server {
  const { certificate } = cluster.options;
  const options = { maxHeaderSize: 1 << 20, ...certificate };
  const server = certificate ? https.createServer(options) : http.createServer(options);
  const handleRequest: http.RequestListener = (request, response) =>
    handler(request, response).catch((error) => {
      console.error(error);
      response.destroy();
    });
  server.keepAliveTimeout = 50_000;
  return server.on('request', handleRequest).on('checkContinue', handleRequest);
}

export function replyJson(response: http.ServerResponse, body: object, status = 200): void {
  const text = JSON.stringify(body, null, 4);
  response.writeHead(status, {
    'Content-Type': 'application/json',
    'Content-Length': Buffer.byteLength(text),
  });
  response.end(text);
}

export function parseRequestUrl(request: http.IncomingMessage): URL {
  return new URL(request.url ?? '/', 'http://doris');
}

export function getStreamLoadTarget(
  request: http.IncomingMessage,
): [database: string, table: string] | undefined {
  const match = /^\/api\/([^/]+)\/([^/]+)\/_stream_load$/.exec(parseRequestUrl(request).pathname);
  if (!match || request.method !== 'PUT') return undefined;
  return [decodeURIComponent(match[1]), decodeURIComponent(match[2])];
}

/** Returns the database of a request to `_stream_load_2pc`, or undefined for another request. */
export function getTwoPhaseDatabase(request: http.IncomingMessage): string | undefined {
  const match = /^\/api\/([^/]+)\/_stream_load_2pc$/.exec(parseRequestUrl(request).pathname);
  return match && request.method === 'PUT' ? decodeURIComponent(match[1]) : undefined;
}

export function expectsContinue(request: http.IncomingMessage): boolean {
  return request.headers.expect?.toLowerCase() === '100-continue';
}

/** Decodes header values as UTF-8, and omits empty ones and `authorization`. */
export function decodeHeaders(request: http.IncomingMessage): Record<string, string> {
  const entries = Object.entries(request.headers).filter(
    ([name, value]) => value && name !== 'authorization',
  );
  return Object.fromEntries(
    entries.map(([name, value]) => [name, Buffer.from(String(value), 'latin1').toString()]),
  );
}

/** Returns the request's account, or an error message if authentication fails. */
export function authenticate(cluster: Cluster, request: http.IncomingMessage): Account | string {
  const encoded = /^Basic (\S+)$/.exec(request.headers.authorization ?? '')?.[1];
  if (!encoded) return 'Need auth information.';
  const [user, ...password] = Buffer.from(encoded, 'base64').toString().split(':');
  const account = cluster.accounts.get(user);
  return account?.password === password.join(':') ? account : `Access denied for ${user}@127.0.0.1`;
}

export function getRequestedComputeGroup(
  cluster: Cluster,
  headers: Record<string, string>,
): string | undefined {
  return (
    (cluster.version.isAtLeast('4.0') ? headers.compute_group : undefined) ?? headers.cloud_cluster
  );
}
