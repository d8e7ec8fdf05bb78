import http from 'http';
import https from 'https';
import { BlockList, isIP, Socket } from 'net';
import tls from 'tls';
import { urlToHttpOptions } from 'url';

const CONNECT_TIMEOUT_MS = 20_000;
const LOOPBACK_RANGES = ['127.0.0.0/8', '::1'];

/** The proxy that Go's HTTP client, and so kubectl, takes from `env` for `server`. */
export function findEnvironmentProxy(server: URL, env: NodeJS.ProcessEnv): string | undefined {
  const readVariable = (name: string) => env[name] || env[name.toLowerCase()];
  const proxy = readVariable(server.protocol === 'https:' ? 'HTTPS_PROXY' : 'HTTP_PROXY');
  if (!proxy || server.hostname === 'localhost') return undefined;
  const exclusions = [...LOOPBACK_RANGES, ...(readVariable('NO_PROXY') ?? '').split(',')];
  if (exclusions.some((x) => matchesExclusion(server, x.trim().toLowerCase()))) return undefined;
  return proxy.includes('://') ? proxy : `http://${proxy}`;
}

const getPort = ({ port, protocol }: URL) => port || (protocol === 'https:' ? '443' : '80');
const removeBrackets = (host: string) => host.replace(/^\[(.*)\]$/, '$1');

/** `exclusion` is `*`, a CIDR range, or an IP address or domain with an optional port. */
function matchesExclusion(server: URL, exclusion: string): boolean {
  if (exclusion === '*') return true;
  const [, pattern = exclusion, port] = /^(\[.*\]|[^:]*):(\d+)$/.exec(exclusion) ?? [];
  if (pattern === '' || (port && port !== getPort(server))) return false;
  const host = removeBrackets(server.hostname);
  const family = isIP(host);
  if (family === 0) {
    const isSuffix = /^\*?\./.test(pattern);
    return isSuffix ? host.endsWith(pattern.replace('*', '')) : `.${host}`.endsWith(`.${pattern}`);
  }
  const [type, bitCount] = family === 4 ? (['ipv4', 32] as const) : (['ipv6', 128] as const);
  const [address, prefix = String(bitCount)] = removeBrackets(pattern).split('/');
  if (isIP(address) !== family || !/^\d+$/.test(prefix) || Number(prefix) > bitCount) return false;
  const range = new BlockList();
  range.addSubnet(address, Number(prefix), type);
  return range.check(host, type);
}

/** Error messages omit `text`, which may contain a password. */
export function parseProxyUrl(text: string): URL {
  if (!/^https?:\/\//i.test(text)) {
    throw new Error(
      'The proxy for the API server (proxy-url or HTTPS_PROXY) must start with http:// or https://. ' +
        'For a SOCKS proxy, run "kubectl proxy" and use a kubeconfig with its address',
    );
  }
  try {
    return new URL(text);
  } catch {
    throw new Error('The proxy for the API server (proxy-url or HTTPS_PROXY) is not a valid URL');
  }
}

/** Makes `agent` open each connection to `server` through a CONNECT tunnel. */
export function useTunnel(agent: http.Agent, server: URL, proxy: URL): http.Agent {
  const createConnection = (
    options: tls.ConnectionOptions,
    callback: (error: Error | null, socket?: Socket) => void,
  ) => {
    openTunnel(server, proxy, options.ca)
      .then((socket) =>
        server.protocol === 'https:' ? tls.connect({ ...options, socket }) : socket,
      )
      .then((socket) => callback(null, socket), callback);
  };
  return Object.assign(agent, { createConnection });
}

/** As in kubectl, the cluster's `ca` also verifies an `https` proxy. */
function openTunnel(server: URL, proxy: URL, ca: tls.ConnectionOptions['ca']): Promise<Socket> {
  const authority = `${server.hostname}:${getPort(server)}`;
  const { hostname, port } = urlToHttpOptions(proxy);
  const headers: http.OutgoingHttpHeaders = { host: authority };
  if (proxy.username) {
    const login = [proxy.username, proxy.password].map(decodeURIComponent).join(':');
    headers['proxy-authorization'] = `Basic ${Buffer.from(login).toString('base64')}`;
  }
  const request = (proxy.protocol === 'https:' ? https : http).request({
    hostname,
    port,
    ca,
    headers,
    method: 'CONNECT',
    path: authority,
    agent: false,
    // Otherwise Node.js verifies the proxy's certificate against the Host header.
    servername: hostname && !isIP(hostname) ? hostname : '',
    timeout: CONNECT_TIMEOUT_MS,
  });
  return new Promise((resolve, reject) => {
    const rejectWith = (cause: string) =>
      reject(new Error(`The proxy ${proxy.host} did not connect to ${authority}: ${cause}`));
    request.on('timeout', () => request.destroy(new Error('timeout')));
    request.on('error', ({ message }) => rejectWith(message));
    request.on('connect', ({ statusCode }, socket: Socket) => {
      if (statusCode === 200) return resolve(socket.setTimeout(0));
      socket.destroy();
      rejectWith(`status ${statusCode}`);
    });
    request.end();
  });
}
