import assert from 'assert/strict';
import fs from 'fs';
import path from 'path';
import { resolveCommand, formatFlags, runProgram, Sandbox, startKubernetes } from '../stack';
import { httpGet } from '../support/http';
import { PAUSE_IMAGE } from './images';
import { API_SERVICE_IP, createPodNetwork, NODE_IP, POD_NETWORK } from './network';

const NODE_NAME = 'node';
const API_PORT = 6443;

/**
 * A cluster of one real node: control plane, containerd, kubelet, kube-proxy and CoreDNS.
 * It needs the namespaces of isolate.sh, where the default ports and paths are free.
 */
export async function startNode(imageArchives: string) {
  const sandbox = new Sandbox('node');
  const cni = await createPodNetwork(sandbox, `127.0.0.1:${API_PORT}`);
  const [{ kubeconfig, caFile, serviceAccountKeyFile }] = await Promise.all([
    startKubernetes({ port: API_PORT, certificateNames: [`IP:${API_SERVICE_IP}`] }),
    startContainerd(sandbox, cni, imageArchives),
  ]);
  const getResources = (...args: string[]) =>
    runProgram('kubectl', ['get', `--kubeconfig=${kubeconfig}`, ...args]);
  const startComponent = (
    program: string,
    settings: Parameters<typeof formatFlags>[0],
    ready: () => Promise<unknown>,
  ) => sandbox.start(program, [...resolveCommand(program), ...formatFlags(settings)], { ready });
  const standaloneSettings = { kubeconfig, 'leader-elect': false, 'secure-port': 0 };

  await startComponent(
    'kube-controller-manager',
    {
      ...standaloneSettings,
      'root-ca-file': caFile,
      'service-account-private-key-file': serviceAccountKeyFile,
    },
    () => getResources('serviceaccount/default', 'configmap/kube-root-ca.crt'),
  );
  // The scheduler has no port to probe. The first scheduled pod verifies it.
  await startComponent('kube-scheduler', standaloneSettings, () => Promise.resolve());
  await startComponent(
    'kubelet',
    {
      kubeconfig,
      config: sandbox.writeFile('kubelet.json', JSON.stringify(kubeletConfiguration)),
      'container-runtime-endpoint': 'unix:///run/containerd/containerd.sock',
      'hostname-override': NODE_NAME,
      'node-ip': NODE_IP,
    },
    async () => assert.match(await getResources('node', NODE_NAME), /\bReady\b/),
  );
  await startComponent(
    'kube-proxy',
    {
      kubeconfig,
      'hostname-override': NODE_NAME,
      'cluster-cidr': POD_NETWORK,
      'proxy-mode': 'iptables',
      'healthz-bind-address': '127.0.0.1:10256',
      'oom-score-adj': fs.readFileSync('/proc/self/oom_score_adj', 'utf8').trim(),
      // Zero keeps the host's setting.
      'conntrack-max-per-core': 0,
    },
    () => httpGet('http://127.0.0.1:10256/healthz'),
  );
  await startComponent(
    'coredns',
    { conf: sandbox.writeFile('Corefile', renderCorefile(kubeconfig)) },
    () => httpGet('http://127.0.0.1:8181/ready'),
  );
  return { kubeconfig };
}

async function startContainerd(sandbox: Sandbox, cni: string, imageArchives: string) {
  const configuration = sandbox.writeFile(
    'containerd.toml',
    `version = 2
     disabled_plugins = ["io.containerd.internal.v1.opt"]
     [plugins."io.containerd.grpc.v1.cri"]
     sandbox_image = "${PAUSE_IMAGE}"
     # Containers inherit the resource limits of the test process.
     disable_cgroup = true
     disable_apparmor = true
     disable_hugetlb_controller = true
     restrict_oom_score_adj = true
     cni = { bin_dir = "${cni}", conf_dir = "${cni}" }`,
  );
  await sandbox.start('containerd', [...resolveCommand('containerd'), '--config', configuration], {
    ready: () => runCtr('version'),
  });
  for (const archive of fs.readdirSync(imageArchives)) {
    await runCtr('images', 'import', path.join(imageArchives, archive));
  }
}

export const runCtr = (...args: string[]) => runProgram('ctr', ['--namespace=k8s.io', ...args]);

const kubeletConfiguration = {
  apiVersion: 'kubelet.config.k8s.io/v1beta1',
  kind: 'KubeletConfiguration',
  enableServer: false,
  authentication: { webhook: { enabled: false } },
  authorization: { mode: 'AlwaysAllow' },
  clusterDNS: [NODE_IP],
  clusterDomain: 'cluster.local',
  resolvConf: '/dev/null',
  cgroupsPerQOS: false,
  enforceNodeAllocatable: [],
  makeIPTablesUtilChains: false,
  failSwapOn: false,
  oomScoreAdj: 0,
  volumePluginDir: '/var/lib/kubelet/volume-plugins',
  imageGCHighThresholdPercent: 100,
  evictionHard: { 'nodefs.available': '0%', 'imagefs.available': '0%' },
  // A changed Secret reaches a pod at the next sync.
  syncFrequency: '5s',
};

/** Resolves only cluster names, and forwards no query. */
const renderCorefile = (kubeconfig: string) => `cluster.local {
  bind 127.0.0.1
  ready 127.0.0.1:8181
  kubernetes {
    kubeconfig ${kubeconfig} stack
  }
}
`;
