import fs from 'fs';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { version } from '../../package.json';
import { jobSpec } from '../../src/api/spec';
import { runProgram } from '../stack';
import { CHART, parseObjects, renderChart } from '../support/chart';

const readExample = (file) => parseObjects(fs.readFileSync(`examples/gitops/${file}`, 'utf8'));
const IMAGE = `REGISTRY/doris-streaming-operator:${version}`;

test('the Argo CD Application installs this version of the chart', async () => {
  const { source } = readExample('argocd/applications.yaml')[0].spec;
  expect(source).toMatchObject({ path: CHART, targetRevision: `v${version}` });
  expect(await renderChart(parse(source.helm.values))).toContain(IMAGE);
});

test('the Flux HelmRelease installs this version of the chart', async () => {
  const [repository, release] = readExample('flux/operator.yaml');
  expect(repository.spec.ref.tag).toBe(`v${version}`);
  expect(release.spec.chart.spec.chart).toBe(CHART);
  expect(await renderChart(release.spec.values)).toContain(IMAGE);
});

test('the jobs directory builds into a valid job', async () => {
  const [job] = parseObjects(await runProgram('kubectl', ['kustomize', 'examples/gitops/jobs']));
  expect(job.metadata.namespace).toBe('shop');
  expect(jobSpec.parse(job.spec)).toMatchObject(job.spec);
});
