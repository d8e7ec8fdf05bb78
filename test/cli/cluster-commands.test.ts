import { readFileSync } from 'fs';
import { gzipSync } from 'zlib';
import { beforeAll, expect, test } from 'vitest';
import { parse, stringify } from 'yaml';
import { getHistoryName } from '../../src/controller/state/history';
import { parseResyncTables } from '../../src/worker/tables/resync-request';
import { runProgram, getSharedKubernetes } from '../stack';
import { waitUntil } from '../support/wait-until';
import { MANIFEST, createTempFile, startStreamingjob, runStreamingjob } from './support';

const NAMESPACE = 'cli-commands';
let kubeconfig: string;

const runKubectl = (command: string, input?: string) =>
  runProgram('kubectl', ['--kubeconfig', kubeconfig, '-n', NAMESPACE, ...command.split(' ')], {
    input,
  });
const runCli = (...args: string[]) =>
  runStreamingjob([...args, '-n', NAMESPACE], { env: { KUBECONFIG: kubeconfig } });
const setStatus = (status: object) =>
  runKubectl(
    'patch sjob shop --subresource=status --type=merge --patch-file=' +
      createTempFile(JSON.stringify({ status })),
  );

const loadStatistic = {
  scannedRows: 2500,
  loadBytes: 2048,
  filteredRows: 0,
  fileNumber: 0,
  fileSize: 0,
};
const task = {
  taskId: '7',
  label: 'sjob_a_0',
  status: 'FAILED',
  errorMsg: 'Doris \x1b[2Jsaid\nno',
  startTime: '2022-07-01T10:00:00.000Z',
  finishTime: '2022-07-01T10:00:01.500Z',
  loadStatistic,
};
const tables = [
  {
    name: 'orders',
    target: 'ods_orders',
    state: 'Copying',
    copiedRows: 2500,
    estimatedRows: 10_000,
  },
  { name: '15', target: 't15', state: 'Streaming' },
  { name: 'a,b', target: 'ab', state: 'Streaming' },
];

beforeAll(async () => {
  ({ kubeconfig } = await getSharedKubernetes());
  await runKubectl(`create namespace ${NAMESPACE}`);
  await waitUntil(() => runKubectl('apply --server-side -f crds'));
  const job = MANIFEST.split('---')[0].replace(/ {2}annotations.*\n/, '');
  const { metadata } = JSON.parse(await waitUntil(() => runKubectl('create -o json -f -', job)));
  const history = gzipSync(JSON.stringify({ version: 1, tasks: [task], tables }));
  const configMap = {
    apiVersion: 'v1',
    kind: 'ConfigMap',
    metadata: { name: getHistoryName(metadata) },
    binaryData: { 'history.json.gz': history.toString('base64') },
  };
  await runKubectl('create -f -', JSON.stringify(configMap));
  const startTime = new Date(Date.now() - 3_600_000).toISOString();
  await setStatus({
    phase: 'Running',
    loadStatistic,
    lagSeconds: 90,
    checkpoint: { version: 1 },
    snapshot: { tables: 3, copiedTables: 2, copiedRows: 2500, estimatedRows: 10_000, startTime },
  });
});

test('the API server accepts all six converted examples of the specification', async () => {
  const { stdout } = await runStreamingjob(['convert', 'test/cli/fixtures/examples.sql']);
  const applied = await runKubectl('apply --dry-run=server --validate=strict -f -', stdout);
  expect(applied.match(/^streamingjob\S+ created/gm)).toHaveLength(6);
  expect(applied.match(/^secret\S+ created/gm)).toHaveLength(4);
});

test('status shows each table with an estimate, and its JSON omits internal fields', async () => {
  const { stdout } = await runCli('status', 'sjob/shop');
  expect(stdout).toMatch(
    /^Snapshot: +2 of 3 tables copied, 25% of ~10,000 rows, about 3h\d+m left$/m,
  );
  expect(stdout).toMatch(/^Lag: +1m30s$/m);
  expect(stdout).toMatch(/^orders +ods_orders +Copying +2,500 +25% of ~10,000 +~3h\d+m$/m);
  const json = JSON.parse((await runCli('status', 'shop', '-o', 'json')).stdout);
  expect(json).toMatchObject({ name: 'shop', phase: 'Running', loadStatistic, tables });
  expect(json).not.toHaveProperty('checkpoint');
});

test('tasks shows each record on one line', async () => {
  expect((await runCli('tasks', 'shop')).stdout).toMatch(
    /^7 +FAILED +2022-07-01T10:00:00Z +1.50s +2,500 rows, 2.0 KiB +sjob_a_0 +- +Doris {2}\[2Jsaid no$/m,
  );
});

test('a watch prints each change', async () => {
  const args = ['status', 'shop', '-w', '-o', 'json', '-n', NAMESPACE, '--kubeconfig', kubeconfig];
  const watch = startStreamingjob(args);
  const getLagValues = () =>
    watch
      .stdout()
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line).lagSeconds);
  await waitUntil(() => expect(getLagValues()).toEqual([90]));
  await setStatus({ lagSeconds: 0 });
  await waitUntil(() => expect(getLagValues()).toEqual([90, 0]));
  await watch.stop();
});

async function requestResync(...names: string[]) {
  expect((await runCli('resync', 'shop', ...names)).code).toBe(0);
  const { annotations } = JSON.parse(await runKubectl('get sjob shop -o json')).metadata;
  const request = annotations['doris-streaming.dev/resync'];
  // Version 1, as a worker of the previous release stores it.
  const markHandled = () =>
    setStatus({ checkpoint: { version: 1, progress: { resynced: request } } });
  return { tables: parseResyncTables(request), markHandled };
}

test('resync sets an annotation from which the worker parses the same tables', async () => {
  for (const names of [[], ['15'], ['a,b', 'orders']]) {
    const { tables, markHandled } = await requestResync(...names);
    expect(tables ?? []).toEqual(names);
    await markHandled();
  }
  expect((await runCli('resync', 'shop', 'ods_orders')).stderr).toContain('did you mean orders?');
});

test('resync preserves the tables of an earlier request that is still pending', async () => {
  expect((await requestResync('orders')).tables).toEqual(['orders']);
  expect((await requestResync('15')).tables).toEqual(['orders', '15']);
});

test('the namespace comes from the selected context, and a missing job is reported', async () => {
  const config = parse(readFileSync(kubeconfig, 'utf8'));
  const [{ context }] = config.contexts;
  config.contexts.push({ name: 'ours', context: { ...context, namespace: NAMESPACE } });
  const flags = ['--kubeconfig', createTempFile(stringify(config)), '--context', 'ours'];
  expect(await runStreamingjob(['status', 'shpo', ...flags])).toMatchObject({
    code: 1,
    stderr: `error: There is no StreamingJob shpo in namespace ${NAMESPACE}\n`,
  });
});
