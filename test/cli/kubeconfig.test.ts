import fs from 'fs';
import path from 'path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { stringify } from 'yaml';
import { KubernetesClient } from '../../src/controller/kubernetes/client';
import { ClusterConnection } from '../../src/controller/kubernetes/kubeconfig/connection';
import { ContextOptions, resolveContext } from '../../src/controller/kubernetes/kubeconfig/context';
import { findEnvironmentProxy } from '../../src/controller/kubernetes/kubeconfig/proxy';
import { paths } from '../../src/controller/kubernetes/paths';
import { formatFlags, issueCertificate, runProgram, Sandbox } from '../stack';
import { ObservedRequest, RequestRecorder } from './kubeconfig-support';
import { runStreamingjob } from './support';

let sandbox: Sandbox;
let recorder: RequestRecorder;
let proxyAddress: string;
let tlsProxyAddress: string;
const urls: Record<string, string> = {};
let fileCount = 0;

/** An exec plugin that prints a token built from its arguments and environment. */
const PLUGIN = `#!${process.execPath}
const { apiVersion, spec: { cluster } } = JSON.parse(process.env.KUBERNETES_EXEC_INFO);
const parts = [process.argv[2], process.env.PLUGIN_ROLE, cluster?.config.audience];
const token = [...parts, cluster?.['certificate-authority-data'].startsWith('LS0t')].join('-');
console.log(JSON.stringify({ kind: 'ExecCredential', apiVersion, status: { token } }));`;
const EXEC = {
  apiVersion: 'client.authentication.k8s.io/v1beta1',
  command: './plugin',
  args: ['argument'],
  env: [{ name: 'PLUGIN_ROLE', value: 'role' }],
};

beforeAll(async () => {
  sandbox = new Sandbox('kubeconfig');
  const names = ['IP:127.0.0.1', 'DNS:api.test'];
  recorder = new RequestRecorder(await issueCertificate(sandbox, names));
  for (const name of ['staging', 'production']) urls[name] = await recorder.startApiServer(name);
  urls.plain = await recorder.startApiServer('plain', 'http');
  proxyAddress = await recorder.startProxy('http');
  tlsProxyAddress = await recorder.startProxy('https');
  sandbox.writeFile('token', 'file-token\n');
  fs.chmodSync(sandbox.writeFile('plugin', PLUGIN), 0o700);
  fs.mkdirSync(sandbox.resolvePath('.kube'));
});

afterAll(async () => {
  recorder?.close();
  await sandbox.stop();
});

/** A kubeconfig for one of `urls`, in which the cluster, user and context are all called `name`. */
function createConfig(server: string, { name = server, cluster = {}, user = undefined } = {}) {
  return {
    'current-context': name,
    clusters: [
      { name, cluster: { server: urls[server], 'certificate-authority': 'ca.crt', ...cluster } },
    ],
    users: [{ name, user: user ?? { token: `${server}-token` } }],
    contexts: [{ name, context: { cluster: name, user: name, namespace: `${server}-namespace` } }],
  };
}

const writeConfig = (config: object | string, file = `config-${++fileCount}`) =>
  sandbox.writeFile(file, typeof config === 'string' ? config : stringify(config));
const joinConfigs = (...configs: (object | string)[]) =>
  configs.map((x) => writeConfig(x)).join(':');
const writeStaging = (fields: Parameters<typeof createConfig>[1]) =>
  writeConfig(createConfig('staging', fields));

interface Invocation extends ContextOptions {
  KUBECONFIG?: string;
}

const createEnv = (KUBECONFIG = '') => ({ KUBECONFIG, HOME: sandbox.directory });

async function sendWithClient({ KUBECONFIG, ...options }: Invocation): Promise<ObservedRequest> {
  const env = createEnv(KUBECONFIG);
  const context = resolveContext(options, env);
  const client = new KubernetesClient(new ClusterConnection(context, env));
  await client.find(paths.jobs(context.namespace, 'shop'));
  return recorder.requests.splice(0)[0];
}

/** Always pass a usable context: without one, kubectl contacts localhost:8080. */
async function sendWithKubectl({ KUBECONFIG, ...options }: Invocation) {
  const args = ['get', 'configmap', 'shop', '--ignore-not-found', ...formatFlags({ ...options })];
  await runProgram('kubectl', args, { env: createEnv(KUBECONFIG) });
  return recorder.requests.splice(0)[0];
}

const STAGING = {
  server: 'staging',
  namespace: 'staging-namespace',
  headers: ['authorization: Bearer staging-token'],
};

const sharedCases: Record<string, [() => Invocation, Partial<ObservedRequest>]> = {
  'the first current-context wins': [
    () => ({ KUBECONFIG: joinConfigs(createConfig('staging'), createConfig('production')) }),
    STAGING,
  ],
  'the first entry of a name wins, and later ones add no field to it': [
    () => ({
      KUBECONFIG: joinConfigs(
        createConfig('staging', { name: 'same' }),
        createConfig('production', { name: 'same', user: { as: 'admin' } }),
      ),
    }),
    STAGING,
  ],
  'missing files, empty files, empty entries and an empty current-context are skipped': [
    () => {
      const first = { ...createConfig('production'), 'current-context': '' };
      const files = joinConfigs('', first, { clusters: null }, createConfig('staging'));
      return { KUBECONFIG: `:${sandbox.resolvePath('missing')}::${files}:` };
    },
    STAGING,
  ],
  'a context uses entries of other files, whose paths are relative to those files': [
    () => {
      const { contexts, ...rest } = createConfig('staging');
      return { KUBECONFIG: `${writeConfig({ contexts }, '.kube/contexts')}:${writeConfig(rest)}` };
    },
    STAGING,
  ],
  '--context overrides current-context': [
    () => ({
      KUBECONFIG: joinConfigs(createConfig('production'), createConfig('staging')),
      context: 'staging',
    }),
    STAGING,
  ],
  '--kubeconfig overrides KUBECONFIG, and may be a relative path': [
    () => ({
      KUBECONFIG: joinConfigs(createConfig('production')),
      kubeconfig: path.relative('.', writeStaging({})),
    }),
    STAGING,
  ],
  'an empty KUBECONFIG means ~/.kube/config': [
    () => {
      const cluster = { 'certificate-authority': '../ca.crt' };
      writeConfig(createConfig('staging', { cluster }), '.kube/config');
      return {};
    },
    STAGING,
  ],
  impersonation: [
    () => ({
      kubeconfig: writeStaging({
        user: {
          token: 't',
          as: '张三',
          'as-uid': '7',
          'as-groups': ['a,b', 'c'],
          'as-user-extra': { 'example.org/scope(1)': ['x', 'z'] },
        },
      }),
    }),
    {
      headers: [
        'authorization: Bearer t',
        'impersonate-extra-example.org%2fscope%281%29: x',
        'impersonate-extra-example.org%2fscope%281%29: z',
        'impersonate-group: a,b',
        'impersonate-group: c',
        'impersonate-uid: 7',
        'impersonate-user: 张三',
      ],
    },
  ],
  'tokenFile, which overrides token': [
    () => ({ kubeconfig: writeStaging({ user: { token: 't', tokenFile: 'token' } }) }),
    { headers: ['authorization: Bearer file-token'] },
  ],
  'token, if tokenFile is missing': [
    () => ({ kubeconfig: writeStaging({ user: { token: 't', tokenFile: 'missing' } }) }),
    { headers: ['authorization: Bearer t'] },
  ],
  'a password': [
    () => ({ kubeconfig: writeStaging({ user: { username: 'a', password: 'b' } }) }),
    { headers: ['authorization: Basic YTpi'] },
  ],
  'a client certificate, which overrides a plugin': [
    () => {
      const user = { 'client-certificate': 'server.crt', 'client-key': 'server.key', exec: EXEC };
      return { kubeconfig: writeStaging({ user }) };
    },
    { clientName: 'localhost', headers: [] },
  ],
  'a plugin with a relative path and cluster information': [
    () => {
      const extension = { audience: 'audience' };
      const cluster = { extensions: [{ name: 'client.authentication.k8s.io/exec', extension }] };
      const user = { exec: { ...EXEC, provideClusterInfo: true } };
      return { kubeconfig: writeStaging({ cluster, user }) };
    },
    { headers: ['authorization: Bearer argument-role-audience-true'] },
  ],
  'tls-server-name': [
    () => ({ kubeconfig: writeStaging({ cluster: { 'tls-server-name': 'api.test' } }) }),
    { serverName: 'api.test' },
  ],
  'insecure-skip-tls-verify': [
    () => {
      const cluster = { 'certificate-authority': null, 'insecure-skip-tls-verify': true };
      return { kubeconfig: writeStaging({ cluster }) };
    },
    STAGING,
  ],
  'proxy-url with a login': [
    () => ({
      kubeconfig: writeStaging({ cluster: { 'proxy-url': `http://a:b%40@${proxyAddress}` } }),
    }),
    { ...STAGING, proxyLogin: 'Basic YTpiQA==' },
  ],
  "proxy-url with TLS, verified by the cluster's authority": [
    () => ({
      kubeconfig: writeStaging({ cluster: { 'proxy-url': `https://a:b@${tlsProxyAddress}` } }),
    }),
    { ...STAGING, proxyLogin: 'Basic YTpi' },
  ],
  'no credentials without TLS': [
    () => ({ kubeconfig: writeConfig(createConfig('plain')) }),
    { server: 'plain', headers: [] },
  ],
};

describe('the client sends the same request as kubectl', () => {
  for (const [name, [createInvocation, expected]] of Object.entries(sharedCases)) {
    test(name, async () => {
      const invocation = createInvocation();
      const kubectlRequest = await sendWithKubectl(invocation);
      expect(kubectlRequest).toMatchObject(expected);
      expect(await sendWithClient(invocation)).toEqual(kubectlRequest);
    });
  }
});

test('resync with KUBECONFIG=staging:production goes to staging', async () => {
  const env = createEnv(joinConfigs(createConfig('staging'), createConfig('production')));
  const { stderr } = await runStreamingjob(['resync', 'shop'], { env });
  expect(recorder.requests.splice(0)).toMatchObject([STAGING]);
  expect(stderr).toContain('no StreamingJob shop in namespace staging-namespace');
});

/** The expected error message, and the kubeconfig file that causes it. */
type RejectionCases = Record<string, () => string>;

async function expectRejection(kubeconfig: string, message: string) {
  const error = await sendWithClient({ kubeconfig }).catch((error) => error);
  expect(error.message).toContain(message);
  expect(error.message).not.toContain('secret');
  expect(recorder.requests).toEqual([]);
}

describe('the client and kubectl both reject', () => {
  const cases: RejectionCases = {
    'does not exist': () => sandbox.resolvePath('missing'),
    'invalid YAML in line 2': () => writeConfig('users:\n- user: {token: secret}}\n'),
    'the name "staging" is defined twice': () => {
      const config = createConfig('staging');
      return writeConfig({ ...config, users: [...config.users, { name: 'staging', user: {} }] });
    },
    'users.0.user.as-groups: Expected array': () => writeStaging({ user: { 'as-groups': 'a' } }),
    'without as': () => writeStaging({ user: { token: 't', 'as-groups': ['a'] } }),
    'both token and username': () => writeStaging({ user: { token: 'secret', username: 'a' } }),
    'both certificate-authority and insecure-skip-tls-verify': () =>
      writeStaging({ cluster: { 'insecure-skip-tls-verify': true } }),
    'no such file': () => writeStaging({ user: { tokenFile: 'missing' } }),
    'auth-provider "unknown"': () =>
      writeStaging({ user: { 'auth-provider': { name: 'unknown' } } }),
    'status 407': () => writeStaging({ cluster: { 'proxy-url': `http://${proxyAddress}` } }),
    "does not match certificate's altnames": () =>
      writeStaging({
        cluster: {
          'tls-server-name': 'other.test',
          'proxy-url': `http://a:secret@${proxyAddress}`,
        },
      }),
  };
  for (const [message, writeFile] of Object.entries(cases)) {
    test(message, async () => {
      const kubeconfig = writeFile();
      await expect(sendWithKubectl({ kubeconfig })).rejects.toThrow();
      await expectRejection(kubeconfig, message);
    });
  }
});

describe('only the client rejects', () => {
  const cases: RejectionCases = {
    'Found no kubeconfig with a current-context': () => writeConfig(''),
    'names the cluster "staging"': () => writeConfig({ ...createConfig('staging'), clusters: [] }),
    'must start with https://': () => writeStaging({ cluster: { server: urls.staging.slice(8) } }),
    'For a SOCKS proxy': () =>
      writeStaging({ cluster: { 'proxy-url': `socks5://a:secret@${proxyAddress}` } }),
    'interactiveMode Always': () =>
      writeStaging({ user: { exec: { ...EXEC, interactiveMode: 'Always' } } }),
  };
  for (const [message, writeFile] of Object.entries(cases)) {
    test(message, () => expectRejection(writeFile(), message));
  }
});

test('in a pod, the service account is used unless a kubeconfig selects a context', async () => {
  sandbox.writeFile('namespace', 'pod-namespace\n');
  const { hostname, port } = new URL(urls.production);
  const podEnv = { KUBERNETES_SERVICE_HOST: hostname, KUBERNETES_SERVICE_PORT: port };
  const sendFromPod = async (KUBECONFIG: string) => {
    const context = resolveContext({}, { ...podEnv, KUBECONFIG }, sandbox.directory);
    await new KubernetesClient(new ClusterConnection(context, {})).find(
      paths.pods(context.namespace),
    );
    return recorder.requests.splice(0)[0];
  };
  expect(await sendFromPod(sandbox.resolvePath('missing'))).toEqual({
    server: 'production',
    namespace: 'pod-namespace',
    headers: ['authorization: Bearer file-token'],
  });
  const config = createConfig('staging');
  delete config.contexts[0].context.namespace;
  expect(await sendFromPod(writeConfig(config))).toEqual({
    ...STAGING,
    namespace: 'pod-namespace',
  });
});

// These URLs are only compared with the variables. Nothing connects to them.
test.each([
  ['https://api.corp.test', '', true],
  ['http://api.corp.test', '', false],
  ['https://localhost:6443', '', false],
  ['https://127.0.0.2', '', false],
  ['https://[::1]', '', false],
  ['https://api.corp.test', '*', false],
  ['https://api.corp.test', 'other.test, CORP.test', false],
  ['https://apicorp.test', 'corp.test', true],
  ['https://corp.test', '.corp.test', true],
  ['https://api.corp.test', '*.corp.test', false],
  ['https://api.corp.test', 'corp.test:443', false],
  ['https://api.corp.test:6443', 'corp.test:443', true],
  ['https://192.0.2.7:6443', '192.0.2.0/24', false],
  ['https://192.0.2.7', '192.0.2.8,192.0.2.0/99,2.7', true],
  ['https://[2001:db8::1]:6443', '[2001:db8::1]:6443', false],
  ['https://[2001:db8::1]', '2001:db8::/32', false],
])('HTTPS_PROXY applies to %s with NO_PROXY="%s": %s', (server, no_proxy, isProxied) => {
  const proxy = findEnvironmentProxy(new URL(server), { HTTPS_PROXY: 'proxy.test:3128', no_proxy });
  expect(proxy).toBe(isProxied ? 'http://proxy.test:3128' : undefined);
});
