import { KubeConfig } from '@kubernetes/client-node';
import { readFileSync } from 'fs';
import { readFile } from 'fs/promises';
import type { OutgoingHttpHeaders } from 'http';
import type { RequestOptions } from 'https';
import type { Cluster, User } from './files';

const AUTH_PROVIDERS = ['azure', 'gcp', 'oidc'];
/** As in kubectl. The kubelet replaces a service account's token long before it expires. */
const TOKEN_CACHE_MS = 60_000;

/** The TLS settings and credentials of requests to an `https` server. */
export class Credentials {
  /** Handles certificates, static tokens, passwords and plugins. */
  private readonly kubeConfig = new KubeConfig();
  private cachedToken: { value: string; expiryTime: number } | undefined;

  constructor(private readonly cluster: Cluster, private readonly user: User) {
    validateCredentials(cluster, user);
    const hasStaticCredentials =
      user.token ??
      user.tokenFile ??
      user.username ??
      user['client-certificate'] ??
      user['client-certificate-data'];
    this.kubeConfig.loadFromClusterAndUser(
      {
        name: 'cluster',
        server: cluster.server ?? '',
        caFile: cluster['certificate-authority'],
        caData: cluster['certificate-authority-data'],
        skipTLSVerify: cluster['insecure-skip-tls-verify'] ?? false,
      },
      {
        name: 'user',
        certFile: user['client-certificate'],
        certData: user['client-certificate-data'],
        keyFile: user['client-key'],
        keyData: user['client-key-data'],
        token: user.token,
        username: user.username,
        password: user.password ?? '',
        authProvider: user['auth-provider'],
        exec: user.exec && !hasStaticCredentials ? configurePlugin(cluster, user.exec) : undefined,
      },
    );
  }

  async applyTo(options: RequestOptions): Promise<void> {
    await this.kubeConfig.applytoHTTPSOptions(options);
    const servername = this.cluster['tls-server-name'];
    if (servername) options.servername = servername;
    const token = await this.readTokenFile();
    if (token) options.headers = { ...options.headers, Authorization: `Bearer ${token}` };
  }

  /** A readable `tokenFile` takes precedence over `token`. */
  private async readTokenFile(): Promise<string | undefined> {
    const { tokenFile, token } = this.user;
    if (tokenFile && Date.now() >= (this.cachedToken?.expiryTime ?? 0)) {
      try {
        const value = (await readFile(tokenFile, 'utf8')).trim();
        this.cachedToken = { value, expiryTime: Date.now() + TOKEN_CACHE_MS };
      } catch (error) {
        if (!token && !this.cachedToken) throw error;
      }
    }
    return this.cachedToken?.value;
  }
}

export function createImpersonationHeaders(user: User): OutgoingHttpHeaders {
  const headers: [string, string[]][] = [
    ['Impersonate-Uid', user['as-uid'] ? [user['as-uid']] : []],
    ['Impersonate-Group', user['as-groups'] ?? []],
    ...Object.entries(user['as-user-extra'] ?? {}).map(([key, values]): [string, string[]] => [
      `Impersonate-Extra-${encodeURIComponent(key).replace(/[()]/g, escape)}`,
      values,
    ]),
  ];
  if (user.as) headers.push(['Impersonate-User', [user.as]]);
  else if (headers.some(([, values]) => values.length > 0)) {
    throw new Error("The kubeconfig's user has as-uid, as-groups or as-user-extra without as");
  }
  // Node.js writes header values as Latin-1, and the API server reads UTF-8.
  const encodeValue = (value: string) => Buffer.from(value).toString('latin1');
  return Object.fromEntries(headers.map(([name, values]) => [name, values.map(encodeValue)]));
}

/** Rejects the combinations that kubectl rejects, and the features that are not supported. */
function validateCredentials(cluster: Cluster, user: User): void {
  const fields = { ...cluster, ...user };
  const conflicts: [keyof typeof fields, keyof typeof fields][] = [
    ['certificate-authority', 'certificate-authority-data'],
    ['certificate-authority', 'insecure-skip-tls-verify'],
    ['certificate-authority-data', 'insecure-skip-tls-verify'],
    ['client-certificate', 'client-certificate-data'],
    ['client-key', 'client-key-data'],
    ['token', 'username'],
    ['tokenFile', 'username'],
    ['exec', 'auth-provider'],
  ];
  const conflict = conflicts.find((names) => names.every((name) => fields[name]));
  if (conflict) throw new Error(`The kubeconfig sets both ${conflict.join(' and ')}; remove one`);
  const provider = user['auth-provider']?.name;
  if (provider !== undefined && !AUTH_PROVIDERS.includes(provider)) {
    throw new Error(`The kubeconfig's auth-provider "${provider}" is not supported; use exec`);
  }
}

/** Adds KUBERNETES_EXEC_INFO, which passes the protocol version and the cluster to the plugin. */
function configurePlugin(cluster: Cluster, exec: NonNullable<User['exec']>) {
  if (exec.interactiveMode === 'Always') {
    throw new Error(
      `The kubeconfig's plugin ${exec.command} has interactiveMode Always, which is not supported`,
    );
  }
  const spec = {
    interactive: false,
    cluster: exec.provideClusterInfo ? describeCluster(cluster) : undefined,
  };
  const value = JSON.stringify({ kind: 'ExecCredential', apiVersion: exec.apiVersion, spec });
  return { ...exec, env: [...(exec.env ?? []), { name: 'KUBERNETES_EXEC_INFO', value }] };
}

function describeCluster({ 'certificate-authority': caFile, extensions, ...fields }: Cluster) {
  return {
    ...fields,
    ...(caFile && { 'certificate-authority-data': readFileSync(caFile, 'base64') }),
    config: extensions?.find(({ name }) => name === 'client.authentication.k8s.io/exec')?.extension,
  };
}
