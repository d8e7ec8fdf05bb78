import { randomUUID } from 'crypto';
import { httpGet } from '../support/http';
import { issueCertificate } from './certificates';
import { Settings } from './database';
import { reservePort, LOOPBACK } from './ports';
import { resolveCommand, formatFlags } from './programs';
import { Sandbox } from './sandbox';

export interface KubernetesOptions {
  /** kube-apiserver flags, without their dashes. */
  settings?: Settings;
  /** By default, a free port. */
  port?: number;
  /** More names for the API server's certificate, such as `IP:10.96.0.1`. */
  certificateNames?: string[];
}

/**
 * etcd and kube-apiserver, with RBAC and service account tokens. No controller runs, so nothing
 * collects garbage, finishes deleting a namespace, or creates its `default` ServiceAccount.
 */
export function startKubernetes(options: KubernetesOptions = {}) {
  return Sandbox.build('kubernetes', async (sandbox) => {
    const etcd = await startEtcd(sandbox);
    const names = ['DNS:localhost', `IP:${LOOPBACK}`, ...(options.certificateNames ?? [])];
    const { ca, caFile, certificate, key } = await issueCertificate(sandbox, names);
    const token = randomUUID();
    const port = options.port ?? (await reservePort());
    const server = `https://${LOOPBACK}:${port}`;
    const settings = formatFlags({
      'etcd-servers': etcd,
      'bind-address': LOOPBACK,
      'secure-port': port,
      'advertise-address': LOOPBACK,
      'endpoint-reconciler-type': 'none',
      'service-cluster-ip-range': '10.96.0.0/16',
      'tls-cert-file': certificate,
      'tls-private-key-file': key,
      'authorization-mode': 'RBAC',
      'token-auth-file': sandbox.writeFile('tokens.csv', `${token},admin,admin,system:masters\n`),
      'service-account-issuer': 'https://kubernetes.default.svc',
      'service-account-key-file': key,
      'service-account-signing-key-file': key,
      ...options.settings,
    });
    const requestPath = (path: string) =>
      httpGet(server + path, { ca, headers: { authorization: `Bearer ${token}` } });
    const launchApiServer = () =>
      sandbox.start('kube-apiserver', [...resolveCommand('kube-apiserver'), ...settings], {
        ready: () =>
          Promise.all([requestPath('/readyz'), requestPath('/api/v1/namespaces/default')]),
      });
    let apiServer = await launchApiServer();
    return {
      kubeconfig: sandbox.writeFile('kubeconfig', renderAdminKubeconfig(server, ca, token)),
      caFile,
      serviceAccountKeyFile: key,
      /** Kills the API server and restarts it with the same address and data. */
      async restart({ whileDown }: { whileDown?(): Promise<unknown> } = {}) {
        await apiServer.stop();
        await whileDown?.();
        apiServer = await launchApiServer();
      },
      stop: () => sandbox.stop(),
    };
  });
}

async function startEtcd(sandbox: Sandbox): Promise<string> {
  const [client, peer] = [await reservePort(), await reservePort()].map(
    (port) => `http://${LOOPBACK}:${port}`,
  );
  const settings = formatFlags({
    'data-dir': sandbox.resolvePath('etcd'),
    'listen-client-urls': client,
    'advertise-client-urls': client,
    'listen-peer-urls': peer,
    'initial-advertise-peer-urls': peer,
    'initial-cluster': `default=${peer}`,
  });
  await sandbox.start('etcd', [...resolveCommand('etcd'), ...settings], {
    env: process.arch === 'arm64' ? { ETCD_UNSUPPORTED_ARCH: 'arm64' } : {},
    ready: () => httpGet(`${client}/health`),
  });
  return client;
}

function renderAdminKubeconfig(server: string, ca: string, token: string): string {
  const authority = Buffer.from(ca).toString('base64');
  return JSON.stringify({
    apiVersion: 'v1',
    kind: 'Config',
    clusters: [{ name: 'stack', cluster: { server, 'certificate-authority-data': authority } }],
    users: [{ name: 'admin', user: { token } }],
    contexts: [{ name: 'stack', context: { cluster: 'stack', user: 'admin' } }],
    'current-context': 'stack',
  });
}
