import { loadYaml } from '@kubernetes/client-node';
import { readFileSync } from 'fs';
import { dirname, resolve, sep } from 'path';
import { z } from 'zod';

// The client library's loader lets the last file win, and drops fields such as `as` and `proxy-url`.

/** kubectl treats null and the empty string as an absent field. */
const makeOptional = <T extends z.ZodTypeAny>(schema: T) =>
  z.preprocess((value) => (value === null || value === '' ? undefined : value), schema.optional());
const text = makeOptional(z.string());

const cluster = z.object({
  server: text,
  'certificate-authority': text,
  'certificate-authority-data': text,
  'insecure-skip-tls-verify': makeOptional(z.boolean()),
  'tls-server-name': text,
  'proxy-url': text,
  extensions: makeOptional(z.array(z.object({ name: text, extension: z.unknown() }))),
});

const user = z.object({
  'client-certificate': text,
  'client-certificate-data': text,
  'client-key': text,
  'client-key-data': text,
  token: text,
  tokenFile: text,
  username: text,
  password: text,
  as: text,
  'as-uid': text,
  'as-groups': makeOptional(z.array(z.string())),
  'as-user-extra': makeOptional(z.record(z.array(z.string()))),
  'auth-provider': makeOptional(z.object({ name: z.string(), config: z.unknown() })),
  exec: makeOptional(
    z.object({
      apiVersion: text,
      command: z.string(),
      args: makeOptional(z.array(z.string())),
      env: makeOptional(z.array(z.object({ name: z.string(), value: z.string() }))),
      provideClusterInfo: makeOptional(z.boolean()),
      interactiveMode: text,
    }),
  ),
});

const context = z.object({ cluster: text, user: text, namespace: text });

const name = z.string().default('');
const kubeconfigFile = z.object({
  'current-context': text,
  clusters: makeOptional(z.array(z.object({ name, cluster: makeOptional(cluster) }))),
  users: makeOptional(z.array(z.object({ name, user: makeOptional(user) }))),
  contexts: makeOptional(z.array(z.object({ name, context: makeOptional(context) }))),
});

export type Cluster = z.infer<typeof cluster>;
export type User = z.infer<typeof user>;

export interface Kubeconfig {
  currentContext?: string;
  clusters: Map<string, Cluster>;
  users: Map<string, User>;
  contexts: Map<string, z.infer<typeof context>>;
}

/**
 * The first file that sets `current-context` or defines a name wins, and entries of the same name
 * are not combined. Missing files are skipped. Paths in the result are absolute.
 */
export function mergeKubeconfigFiles(files: string[]): Kubeconfig {
  const merged: Kubeconfig = { clusters: new Map(), users: new Map(), contexts: new Map() };
  for (const file of files) {
    const { clusters = [], users = [], contexts = [], ...fields } = readKubeconfigFile(file);
    const addEntries = <T>(target: Map<string, T>, entries: [string, T][]) => {
      const names = new Set<string>();
      for (const [name, entry] of entries) {
        if (names.has(name)) throw createFileError(file, `the name "${name}" is defined twice`);
        names.add(name);
        if (!target.has(name)) target.set(name, entry);
      }
    };
    merged.currentContext ??= fields['current-context'];
    addEntries(
      merged.clusters,
      clusters.map((x) => [x.name, resolveClusterPaths(file, x.cluster)]),
    );
    addEntries(
      merged.users,
      users.map((x) => [x.name, resolveUserPaths(file, x.user)]),
    );
    addEntries(
      merged.contexts,
      contexts.map((x) => [x.name, x.context ?? {}]),
    );
  }
  return merged;
}

function readKubeconfigFile(file: string): z.infer<typeof kubeconfigFile> {
  let document: unknown;
  try {
    document = loadYaml(readFileSync(file, 'utf8'));
  } catch (error) {
    const { code, message, mark } = error as NodeJS.ErrnoException & { mark?: { line: number } };
    if (code === 'ENOENT') return {};
    // The parser's message quotes the file, which contains credentials.
    throw createFileError(file, mark ? `invalid YAML in line ${mark.line + 1}` : message);
  }
  const result = kubeconfigFile.safeParse(document ?? {});
  if (result.success) return result.data;
  const [{ path, message }] = result.error.issues;
  throw createFileError(file, `${path.join('.') || 'document'}: ${message}`);
}

const createFileError = (file: string, cause: string) =>
  new Error(`Cannot read the kubeconfig ${file}: ${cause}`);

const resolvePath = (file: string, path: string | undefined) =>
  path && resolve(dirname(file), path);

function resolveClusterPaths(file: string, cluster: Cluster = {}): Cluster {
  return {
    ...cluster,
    'certificate-authority': resolvePath(file, cluster['certificate-authority']),
  };
}

function resolveUserPaths(file: string, user: User = {}): User {
  const { exec } = user;
  return {
    ...user,
    'client-certificate': resolvePath(file, user['client-certificate']),
    'client-key': resolvePath(file, user['client-key']),
    tokenFile: resolvePath(file, user.tokenFile),
    // A command without a separator is looked up in PATH.
    exec: exec?.command.includes(sep)
      ? { ...exec, command: resolve(dirname(file), exec.command) }
      : exec,
  };
}
