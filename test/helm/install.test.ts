import { beforeAll, expect, test } from 'vitest';
import { runProgram, getSharedKubernetes } from '../stack';
import { CHART, parseObjects, renderChart } from '../support/chart';
import { waitUntil } from '../support/wait-until';

const namespace = 'chart';
const name = 'doris-streaming-operator';
const values = {
  // The API server is shared, and other tests install the CRD.
  crds: { install: false },
  watchNamespaces: ['chart-jobs'],
  networkPolicy: { enabled: true, metricsFrom: [{ namespaceSelector: {} }] },
  podLabels: { team: 'data' },
  tolerations: [{ operator: 'Exists' }],
};

let cluster;
const runKubectl = (args, input?) => runProgram('kubectl', [...cluster, ...args], { input });

/** Returns the resources that the operator's account can access and other accounts cannot. */
async function listPermittedResources(targetNamespace) {
  const reviewRules = async (account) => {
    const request = {
      apiVersion: 'authorization.k8s.io/v1',
      kind: 'SelfSubjectRulesReview',
      spec: { namespace: targetNamespace },
    };
    const user = `--as=system:serviceaccount:${namespace}:${account}`;
    const path = '/apis/authorization.k8s.io/v1/selfsubjectrulesreviews';
    const response = await runKubectl(
      ['create', user, '--raw', path, '-f', '-'],
      JSON.stringify(request),
    );
    return JSON.parse(response).status.resourceRules.flatMap((rule) => rule.resources);
  };
  const [operatorResources, defaultResources] = await Promise.all([
    reviewRules(name),
    reviewRules('other'),
  ]);
  return [
    ...new Set(operatorResources.filter((resource) => !defaultResources.includes(resource))),
  ].sort();
}

beforeAll(async () => {
  cluster = [
    `--kubeconfig=${(await getSharedKubernetes()).kubeconfig}`,
    `--namespace=${namespace}`,
  ];
  const labels = { 'pod-security.kubernetes.io/enforce': 'restricted' };
  const items = [namespace, 'chart-jobs'].map((name) => ({
    apiVersion: 'v1',
    kind: 'Namespace',
    metadata: { name, labels },
  }));
  await runKubectl(
    ['create', '-f', '-'],
    JSON.stringify({ apiVersion: 'v1', kind: 'List', items }),
  );
  await runProgram('helm', [...cluster, 'install', name, CHART, '--values=-'], {
    input: JSON.stringify(values),
  });
});

test('the API server accepts the default output', async () => {
  const output = await renderChart({ crds: { install: false } }, { namespace });
  const response = await runKubectl(['create', '--dry-run=server', '-f', '-'], output);
  expect(response.trim().split('\n')).toHaveLength(parseObjects(output).length);
});

test("the restricted Pod Security level admits the operator's pod", async () => {
  const { spec } = JSON.parse(await runKubectl(['get', 'deployment', name, '-o=json'])).spec
    .template;
  const createPod = (spec) =>
    runKubectl(
      ['create', '--dry-run=server', '-f', '-'],
      JSON.stringify({ apiVersion: 'v1', kind: 'Pod', metadata: { name }, spec }),
    );
  await waitUntil(() =>
    expect(createPod({ ...spec, securityContext: {} })).rejects.toThrow('restricted'),
  );
  expect(await createPod(spec)).toContain('created');
});

test('the operator cannot read Secrets, and accesses jobs only in the watched namespaces', async () => {
  await waitUntil(async () =>
    expect(await listPermittedResources('chart-jobs')).toEqual([
      'configmaps',
      'events',
      'pods',
      'streamingjobs',
      'streamingjobs/status',
      'tokenreviews',
    ]),
  );
  expect(await listPermittedResources(namespace)).toEqual(['events', 'leases', 'tokenreviews']);
  expect(await listPermittedResources('default')).toEqual(['tokenreviews']);
});
