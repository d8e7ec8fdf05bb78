import { existsSync, readFileSync } from 'fs';
import { isIPv6 } from 'net';
import { homedir } from 'os';
import { delimiter, join } from 'path';
import { Cluster, mergeKubeconfigFiles, User } from './files';

const SERVICE_ACCOUNT_DIRECTORY = '/var/run/secrets/kubernetes.io/serviceaccount';

/** kubectl's flags of the same names. */
export interface ContextOptions {
  kubeconfig?: string;
  context?: string;
}

export interface ResolvedContext {
  cluster: Cluster;
  user: User;
  namespace: string;
  /** The cluster and user are those of the pod's service account. */
  isInCluster?: boolean;
}

/** Selects the cluster, user and namespace that kubectl would use. */
export function resolveContext(
  options: ContextOptions = {},
  env = process.env,
  serviceAccountDirectory = SERVICE_ACCOUNT_DIRECTORY,
): ResolvedContext {
  const files = listKubeconfigFiles(options, env);
  const { currentContext, contexts, clusters, users } = mergeKubeconfigFiles(files);
  const podContext = readPodContext(env, serviceAccountDirectory);
  const name = options.context || currentContext;
  if (name === undefined) {
    if (podContext) return podContext;
    throw new Error(
      `Found no kubeconfig with a current-context in "${files.join(delimiter)}"; ` +
        'set KUBECONFIG, or pass --kubeconfig, --context or --state',
    );
  }
  const context = contexts.get(name);
  if (!context) throw new Error(`There is no context named ${name}`);
  const cluster = clusters.get(context.cluster ?? '');
  if (!cluster) {
    throw new Error(
      `Context ${name} names the cluster "${context.cluster ?? ''}", which no kubeconfig defines`,
    );
  }
  const namespace = context.namespace ?? podContext?.namespace ?? 'default';
  return { cluster, user: users.get(context.user ?? '') ?? {}, namespace };
}

function listKubeconfigFiles({ kubeconfig }: ContextOptions, env: NodeJS.ProcessEnv): string[] {
  if (kubeconfig) {
    if (!existsSync(kubeconfig)) throw new Error(`The kubeconfig ${kubeconfig} does not exist`);
    return [kubeconfig];
  }
  if (env.KUBECONFIG) return env.KUBECONFIG.split(delimiter).filter((file) => file !== '');
  return [join(env.HOME || homedir(), '.kube', 'config')];
}

/** Returns `undefined` outside a pod. */
function readPodContext(env: NodeJS.ProcessEnv, directory: string): ResolvedContext | undefined {
  const { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port, POD_NAMESPACE } = env;
  const tokenFile = join(directory, 'token');
  if (!host || !port || !existsSync(tokenFile)) return undefined;
  const namespaceFile = join(directory, 'namespace');
  const mountedNamespace = existsSync(namespaceFile) && readFileSync(namespaceFile, 'utf8').trim();
  return {
    cluster: {
      server: `https://${isIPv6(host) ? `[${host}]` : host}:${port}`,
      'certificate-authority': join(directory, 'ca.crt'),
    },
    user: { tokenFile },
    namespace: POD_NAMESPACE || mountedNamespace || 'default',
    isInCluster: true,
  };
}
