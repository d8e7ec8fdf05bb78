import http from 'http';
import https from 'https';
import type { ResolvedContext } from './context';
import { createImpersonationHeaders, Credentials } from './credentials';
import { findEnvironmentProxy, parseProxyUrl, useTunnel } from './proxy';

/** The address, proxy and credentials of a context's API server. */
export class ClusterConnection {
  /** Without a trailing slash. */
  readonly server: string;
  readonly transport: typeof http | typeof https;
  private readonly proxy: URL | undefined;
  private readonly credentials: Credentials | undefined;
  private readonly impersonationHeaders: http.OutgoingHttpHeaders;

  constructor({ cluster, user, isInCluster }: ResolvedContext, env = process.env) {
    this.server = cluster.server?.replace(/\/$/, '') ?? '';
    if (!/^https?:\/\/./.test(this.server)) {
      throw new Error(
        `The kubeconfig's server "${this.server}" must start with https:// or http://`,
      );
    }
    const isSecure = this.server.startsWith('https:');
    this.transport = isSecure ? https : http;
    // kubectl sends no credentials in plain text.
    this.credentials = isSecure ? new Credentials(cluster, user) : undefined;
    this.impersonationHeaders = createImpersonationHeaders(user);
    // Variables that are injected into every pod are meant for traffic that leaves the cluster.
    const proxy =
      cluster['proxy-url'] ?? findEnvironmentProxy(new URL(this.server), isInCluster ? {} : env);
    this.proxy = proxy === undefined ? undefined : parseProxyUrl(proxy);
  }

  createAgent(options?: http.AgentOptions): http.Agent {
    const agent = new this.transport.Agent(options);
    return this.proxy ? useTunnel(agent, new URL(this.server), this.proxy) : agent;
  }

  async authenticateRequest(options: https.RequestOptions): Promise<void> {
    options.headers = { ...options.headers, ...this.impersonationHeaders };
    await this.credentials?.applyTo(options);
  }
}
