import { Command } from 'commander';
import fs from 'fs';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { version } from '../../package.json';
import { workerSpec } from '../../src/api/spec';
import { operatorOptions } from '../../src/controller/options';
import { runProgram } from '../stack';
import { CHART, parseObjects, renderChart } from '../support/chart';

const readYaml = (file) => parse(fs.readFileSync(file, 'utf8'));
const renderObjects = async (values?, options?) => parseObjects(await renderChart(values, options));
const findByKind = (objects, kind) => objects.find((object) => object.kind === kind);

function parseFlags(args) {
  const command = new Command().exitOverride();
  operatorOptions.forEach((option) => command.addOption(option));
  return command.parse(args, { from: 'user' }).opts();
}

/** Parses the operator's arguments, after unescaping them as Kubernetes does. */
function parseOperatorOptions(objects) {
  const [name, ...args] = findByKind(objects, 'Deployment').spec.template.spec.containers[0].args;
  expect(name).toBe('operator');
  return parseFlags(args.map((arg) => arg.replaceAll('$$', () => '$')));
}

test('the chart passes lint and has the version of the package', async () => {
  await runProgram('helm', ['lint', '--strict', CHART]);
  expect(readYaml(`${CHART}/Chart.yaml`)).toMatchObject({ version, appVersion: version });
});

test('the output is deterministic', async () => {
  expect(await renderChart()).toBe(await renderChart());
});

test('the chart contains the CRD of crds/ (npm run generate), and never deletes it', async () => {
  const crd = findByKind(await renderObjects(), 'CustomResourceDefinition');
  const { spec, metadata } = readYaml('crds/streamingjobs.yaml');
  expect(crd.spec).toEqual(spec);
  expect(crd.metadata).toMatchObject(metadata);
  expect(crd.metadata.annotations['helm.sh/resource-policy']).toBe('keep');
});

test("default values are the operator's defaults, and workers connect to the Service", async () => {
  const objects = await renderObjects();
  const { metadata, spec } = findByKind(objects, 'Service');
  const defaults = parseFlags([
    `--worker-image=doris-streaming-operator:${version}`,
    `--controller-url=http://${metadata.name}.operators.svc:${spec.ports[0].port}`,
    `--lease-name=${metadata.name}`,
  ]);
  const workerDefaults = readYaml(`${CHART}/values.yaml`).worker;
  expect(parseOperatorOptions(objects)).toEqual({ ...defaults, workerDefaults });
});

test('workers inherit the image, its pull Secrets, the limits and the defaults', async () => {
  const digest = `sha256:${'0'.repeat(64)}`;
  const worker = { annotations: { note: 'a "$(POD_NAMESPACE)" $$ b: #c' } };
  const objects = await renderObjects({
    image: { registry: 'localhost:5000/team', digest, pullPolicy: 'Always' },
    imagePullSecrets: [{ name: 'one' }, { name: 'two' }],
    watchNamespaces: ['a', 'b'],
    jobs: { max: 2_000_000, maxConcurrentLoads: 3, taskRecords: 4, statusWritesPerSecond: 5 },
    worker,
  });
  const image = `localhost:5000/team/doris-streaming-operator@${digest}`;
  const pod = findByKind(objects, 'Deployment').spec.template.spec;
  expect(pod).toMatchObject({
    containers: [{ image }],
    imagePullSecrets: [{ name: 'one' }, { name: 'two' }],
  });
  expect(pod.containers[0].args.join()).toContain('$$(POD_NAMESPACE)');
  expect(parseOperatorOptions(objects)).toMatchObject({
    workerImage: image,
    workerImagePullPolicy: 'Always',
    workerImagePullSecret: ['one', 'two'],
    workerDefaults: worker,
    watchNamespace: ['a', 'b'],
    maxJobs: 2_000_000,
    maxConcurrentLoads: 3,
    taskRecords: 4,
    statusWritesPerSecond: 5,
  });
});

test('worker defaults have the fields of spec.worker', () => {
  const { properties } = readYaml(`${CHART}/values.schema.json`).properties.worker;
  expect(Object.keys(properties).sort()).toEqual(Object.keys(workerSpec.shape).sort());
});

test.each([
  [{ replicaCount: 3 }, 'replicaCount'],
  [{ jobs: { max: 0 } }, 'jobs.max'],
  [{ worker: { securityContext: { privileged: true } } }, 'securityContext'],
  [{ image: { registry: 'https://localhost' } }, 'image.registry'],
])('the values %j are rejected with the name of the invalid key', async (values, name) => {
  await expect(renderChart(values)).rejects.toThrow(name);
});

test('releases of one name in two namespaces share no object', async () => {
  const values = { crds: { install: false }, watchNamespaces: ['jobs'] };
  const releases = await Promise.all(
    ['a', 'b'].map((namespace) => renderObjects(values, { namespace })),
  );
  const keys = releases
    .flat()
    .map(({ kind, metadata }) => [kind, metadata.namespace, metadata.name].join());
  expect(new Set(keys).size).toBe(keys.length);
});
