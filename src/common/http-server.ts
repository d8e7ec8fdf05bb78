import { once } from 'events';
import http from 'http';
import type { AddressInfo } from 'net';
import type { Registry } from 'prom-client';
import { describeError } from './errors';

export interface HttpResponse {
  status: number;
  body: string;
  contentType?: string;
}

export interface HttpServer {
  port: number;
  /** Stops listening, and waits for the responses to in-flight requests. */
  close(): Promise<void>;
}

export interface ListenAddress {
  port: number;
  /** Defaults to all interfaces. */
  address?: string;
}

export async function startHttpServer(
  { port, address }: ListenAddress,
  handleRequest: (request: http.IncomingMessage) => Promise<HttpResponse>,
): Promise<HttpServer> {
  const pendingResponses = new Set<Promise<void>>();
  const server = http.createServer((request, response) => {
    const pendingResponse: Promise<void> = handleRequest(request)
      .catch((error: unknown): HttpResponse => ({ status: 500, body: describeError(error) }))
      .then(({ status, body, contentType = 'text/plain; charset=utf-8' }) => {
        const connection = server.listening ? {} : { connection: 'close' };
        response.writeHead(status, { 'content-type': contentType, ...connection }).end(body);
        pendingResponses.delete(pendingResponse);
      });
    pendingResponses.add(pendingResponse);
  });
  // Longer than the usual interval between reports or scrapes, so that connections are reused.
  server.keepAliveTimeout = 55_000;
  server.on('connection', (socket) => socket.setNoDelay().unref());
  await once(server.listen(port, address), 'listening');
  return {
    port: (server.address() as AddressInfo).port,
    async close() {
      server.close();
      await Promise.all(pendingResponses);
    },
  };
}

/** Serves `/metrics`, `/healthz` and `/readyz`. */
export function serveMetrics(
  listenAddress: ListenAddress,
  registry: Registry,
  isReady = () => true,
): Promise<HttpServer> {
  return startHttpServer(listenAddress, async ({ url = '' }) => {
    switch (url.split('?')[0]) {
      case '/metrics':
        return { status: 200, body: await registry.metrics(), contentType: registry.contentType };
      case '/healthz':
        return { status: 200, body: 'ok' };
      case '/readyz':
        return isReady() ? { status: 200, body: 'ok' } : { status: 503, body: 'not ready' };
      default:
        return { status: 404, body: 'not found' };
    }
  });
}
