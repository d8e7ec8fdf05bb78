import { once } from 'events';
import fs from 'fs';
import http from 'http';
import https from 'https';
import { AddressInfo, connect, Server } from 'net';
import type { TLSSocket } from 'tls';

const DISCOVERY = {
  '/api': { kind: 'APIVersions', versions: ['v1'] },
  '/apis': { kind: 'APIGroupList', groups: [] },
  '/api/v1': {
    kind: 'APIResourceList',
    groupVersion: 'v1',
    resources: [{ name: 'configmaps', kind: 'ConfigMap', namespaced: true, verbs: ['get'] }],
  },
};

/** The properties that determine the destination and the identity of a request. */
export interface ObservedRequest {
  server: string;
  namespace: string;
  /** Authorization and impersonation headers, as sorted `name: value` lines. */
  headers: string[];
  serverName?: string;
  clientName?: string;
  /** The Proxy-Authorization header, if the request came through a proxy. */
  proxyLogin?: string;
}

/** API servers and proxies on loopback that record each request for a namespaced object. */
export class RequestRecorder {
  readonly requests: ObservedRequest[] = [];
  private readonly servers: Server[] = [];
  private readonly proxyLoginsByPort = new Map<number, string>();
  private readonly apiPorts = new Set<number>();
  private readonly tlsOptions: https.ServerOptions;

  constructor(files: { certificate: string; key: string }) {
    const [cert, key] = [files.certificate, files.key].map((file) => fs.readFileSync(file));
    this.tlsOptions = { cert, key, requestCert: true, rejectUnauthorized: false };
  }

  /** Starts an API server without objects, and returns its URL. */
  async startApiServer(name: string, protocol: 'http' | 'https' = 'https'): Promise<string> {
    const server = this.createServer(protocol);
    server.on('request', (request, response) => {
      const [, namespace] = /\/namespaces\/([^/]+)/.exec(request.url) ?? [];
      if (namespace)
        this.requests.push({ server: name, namespace, ...this.describeCaller(request) });
      const document = DISCOVERY[request.url.split('?')[0]];
      response.writeHead(document ? 200 : 404, {
        'content-type': 'application/json',
        connection: 'close',
      });
      const notFound = {
        kind: 'Status',
        apiVersion: 'v1',
        status: 'Failure',
        reason: 'NotFound',
        code: 404,
      };
      response.end(JSON.stringify(document ?? notFound));
    });
    const port = await this.listen(server);
    this.apiPorts.add(port);
    return `${protocol}://127.0.0.1:${port}`;
  }

  /** Returns `host:port`. The proxy requires a login, and connects only to this recorder's servers. */
  async startProxy(protocol: 'http' | 'https'): Promise<string> {
    const server = this.createServer(protocol).on('connect', ({ url, headers }, socket) => {
      const port = Number(url.split(':')[1]);
      const login = headers['proxy-authorization'];
      if (!login || !this.apiPorts.has(port)) return socket.end('HTTP/1.1 407 Denied\r\n\r\n');
      const upstream = connect(port, '127.0.0.1', () => {
        const { localPort } = upstream;
        this.proxyLoginsByPort.set(localPort, login);
        upstream.on('close', () => this.proxyLoginsByPort.delete(localPort));
        socket.write('HTTP/1.1 200 OK\r\n\r\n');
        socket.pipe(upstream).pipe(socket);
      });
      upstream.on('error', () => socket.destroy());
      socket.on('error', () => upstream.destroy());
    });
    return `127.0.0.1:${await this.listen(server)}`;
  }

  close(): void {
    for (const server of this.servers) server.close();
  }

  private createServer(protocol: 'http' | 'https'): http.Server {
    return protocol === 'https' ? https.createServer(this.tlsOptions) : http.createServer();
  }

  private async listen(server: Server): Promise<number> {
    this.servers.push(server);
    await once(server.listen(0, '127.0.0.1'), 'listening');
    return (server.address() as AddressInfo).port;
  }

  private describeCaller({ rawHeaders, socket }: http.IncomingMessage) {
    const lines = rawHeaders.flatMap((name, index) =>
      index % 2 === 0 && /^(authorization|impersonate-)/i.test(name)
        ? `${name.toLowerCase()}: ${Buffer.from(rawHeaders[index + 1], 'latin1')}`
        : [],
    );
    return {
      headers: lines.sort(),
      serverName: (socket as TLSSocket & { servername?: string }).servername || undefined,
      clientName: (socket as TLSSocket).getPeerCertificate?.().subject?.CN,
      proxyLogin: this.proxyLoginsByPort.get(socket.remotePort),
    };
  }
}
