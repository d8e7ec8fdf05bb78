import fs from 'fs';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { getSharedKubernetes, startDoris, startPostgres } from '../stack';
import { parseObjects, renderChart } from '../support/chart';
import { Namespace } from '../support/cluster';
import { waitUntil } from '../support/wait-until';
import { renderPostgresExample } from '../support/example';
import { Kubelet } from '../support/kubelet';
import { startOperator } from '../support/operator';
import { createSourceDatabase } from '../support/source-database';
import { repeatUntilStopped } from '../support/workload';
import { startPrometheus } from './prometheus';

// The tests share one job, and run in order.

let doris, postgres, source, operator, prometheus, objects, writes;
let ns: Namespace;
let kubelet: Kubelet;

const filterByKind = (kind: string) => objects.filter((object) => object.kind === kind);

beforeAll(async () => {
  const monitoring = {
    podMonitor: { enabled: true, interval: '1s' },
    prometheusRule: { enabled: true },
    dashboard: { enabled: true },
  };
  objects = parseObjects(await renderChart({ monitoring }));
  [doris, postgres] = await Promise.all([startDoris(), startPostgres()]);
  source = await createSourceDatabase('postgres', postgres);
  ns = await Namespace.create((await getSharedKubernetes()).kubeconfig);
  operator = await startOperator(ns, { 'measure-interval': 1 });
  kubelet = new Kubelet(ns);
  await source.query(`CREATE TABLE orders (id serial PRIMARY KEY, total int);
    INSERT INTO orders (total) SELECT n FROM generate_series(1, 100000) n`);
  await ns.runKubectl(['apply', '-f-'], renderPostgresExample(source, doris));
  // The snapshot must still be running when the tests end.
  await ns.editJob('shop', { '/spec/source/postgres/snapshotSplitSize': 1 });
  writes = repeatUntilStopped(() => source.query('INSERT INTO orders (total) VALUES (0)'), 200);

  const { pod: name } = (await ns.waitForReason('shop', 'Running')).worker;
  const [{ metadata, spec }] = filterByKind('Deployment');
  const operatorPod = { ...spec.template, metadata: { ...metadata, ...spec.template.metadata } };
  prometheus = await startPrometheus(filterByKind('PodMonitor'), [
    { pod: operatorPod, url: operator.metricsUrl },
    { pod: await ns.client.get(ns.getPath('pods', name)), url: kubelet.pods.get(name).metricsUrl },
  ]);
});

afterAll(async () => {
  await writes?.stop();
  await Promise.all([prometheus?.stop(), operator?.stop(), kubelet?.stop(), source?.close()]);
  await Promise.all([doris?.stop(), postgres?.stop()]);
});

const queryValues = async (expr: string) =>
  (await prometheus.query(expr)).map(({ value }) => Number(value[1])).filter(Number.isFinite);
const waitForData = (expr: string) =>
  waitUntil(async () => expect(await queryValues(expr), expr).not.toEqual([]));

test('every query of the dashboard has data for a running job', async () => {
  const [{ metadata, data }] = filterByKind('ConfigMap');
  expect(metadata.labels.grafana_dashboard).toBe('1');
  const { panels, templating } = JSON.parse(Object.values<string>(data)[0]);
  const variables = { namespace: ns.name, name: 'shop', __rate_interval: '1m' };
  const queries = [
    ...panels.flatMap(({ targets = [] }) => targets.map(({ expr }) => expr)),
    ...templating.list
      .filter(({ type }) => type === 'query')
      .map(({ query }) => query.replace(/^label_values\((.*), \w+\)$/, '$1')),
  ];
  expect(queries.length).toBeGreaterThan(20);
  for (const query of queries) await waitForData(query.replace(/\$(\w+)/g, (_, v) => variables[v]));
});

test('the alerts select series that exist', async () => {
  const [{ spec }] = filterByKind('PrometheusRule');
  const selectors = spec.groups[0].rules.flatMap(({ expr }) => expr.match(/\w+\{.*?\}/g));
  const names = await prometheus.listMetricNames();
  for (const selector of new Set<string>(selectors)) {
    // Only a job that was verified has these.
    if (selector.includes('_verification_')) expect(names).toContain(selector.split('{')[0]);
    else await waitForData(selector);
  }
});

test('docs/monitoring.md lists exactly the exported metrics', async () => {
  const rows = fs.readFileSync('docs/monitoring.md', 'utf8').matchAll(/^\| `(streamingjob_\w+)`/gm);
  const names = (await prometheus.listMetricNames()).filter((name) =>
    name.startsWith('streamingjob_'),
  );
  expect([...rows].map(([, name]) => name).sort()).toEqual(names.sort());
});

test('the retained WAL metric of a suspended job increases', async () => {
  await ns.editJob('shop', { '/spec/suspend': true });
  await waitForData('streamingjob_phase{job_name="shop", phase="Paused"} == 1');
  const retained = 'streamingjob_retained_log_bytes{job_name="shop"}';
  const [before] = await queryValues(retained);
  await source.query('UPDATE orders SET total = 1 WHERE id < 20000');
  await waitForData(`${retained} > ${before + 1e6}`);
});
