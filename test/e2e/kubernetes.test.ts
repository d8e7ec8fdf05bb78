import { afterAll, beforeAll, expect, test } from 'vitest';
import { readHistory } from '../../src/controller/state/history';
import { getSharedKubernetes, startDoris, startPostgres } from '../stack';
import { Namespace } from '../support/cluster';
import { waitUntil } from '../support/wait-until';
import { renderPostgresExample } from '../support/example';
import { httpGet } from '../support/http';
import { Kubelet } from '../support/kubelet';
import { LocalJob, createTargetSpec } from '../support/local-job';
import { expectSameRows } from '../support/same-rows';
import { startOperator } from '../support/operator';
import { createSourceDatabase } from '../support/source-database';
import { createDorisClient, createPostgresClient } from '../support/sql-client';
import { repeatUntilStopped } from '../support/workload';

// The tests follow one job from `kubectl apply` to `kubectl delete`, and run in order.

// `admin` is a superuser in the source database; the job's user is not.
let doris, postgres, admin, source, target, operator, manifest;
let ns: Namespace;
let kubelet: Kubelet;

beforeAll(async () => {
  [doris, postgres] = await Promise.all([startDoris(), startPostgres()]);
  source = await createSourceDatabase('postgres', postgres);
  admin = createPostgresClient({ ...postgres, database: source.name });
  target = createDorisClient(doris);
  ns = await Namespace.create((await getSharedKubernetes()).kubeconfig);
  operator = await startOperator(ns, { 'measure-interval': 1 });
  kubelet = new Kubelet(ns);
  manifest = renderPostgresExample(source, doris);
  await source.query(`CREATE TABLE orders (id serial PRIMARY KEY, total int);
    INSERT INTO orders (total) SELECT n FROM generate_series(1, 500) n`);
});

afterAll(async () => {
  await Promise.all([operator?.stop(), kubelet?.stop()]);
  await Promise.all([admin, source, target].map((client) => client?.close()));
  await Promise.all([doris?.stop(), postgres?.stop()]);
});

const writeChanges = () =>
  admin.query(`INSERT INTO orders (total) VALUES (0);
    UPDATE orders SET total = total + 1 WHERE id % 100 = 0;
    DELETE FROM orders WHERE id = (SELECT min(id) FROM orders)`);
const readTargetRows = () => target.query('SELECT * FROM ods.orders');
const waitUntilEqual = () =>
  waitUntil(async () => expectSameRows(await readTargetRows(), await admin.query('TABLE orders')));
const listReplicationObjects = () =>
  admin.query(`SELECT slot_name FROM pg_replication_slots UNION ALL
    SELECT pubname FROM pg_publication`);

/** Waits for a running worker whose pod is not `previousPod`, and returns the pod's name. */
const waitForRunningPod = (previousPod?: string) =>
  waitUntil(async () => {
    const { pod = '', state } = (await ns.waitForReason('shop', 'Running')).worker ?? {};
    expect(state).toBe('running');
    expect(pod).not.toBe(previousPod);
    return pod;
  });

test('an applied job snapshots its tables and replicates changes', async () => {
  await ns.runKubectl(['apply', '-f-'], manifest);
  const pod = await waitForRunningPod();
  await writeChanges();
  await waitUntilEqual();
  expect(await listReplicationObjects()).toHaveLength(2);
  const { metricsUrl } = kubelet.pods.get(pod) ?? {};
  expect(await httpGet(`${metricsUrl}/healthz`)).toBe('ok');
  await waitUntil(async () => {
    expect(await httpGet(`${metricsUrl}/metrics`)).toMatch(/streamingjob_worker_rows_total 5\d\d/);
    const { metadata, status } = await ns.getJob('shop');
    expect(status).toMatchObject({ phase: 'Running', lagSeconds: 0 });
    expect(JSON.stringify(status).length).toBeLessThan(8192);
    const { tables, tasks } = await readHistory(ns.client, metadata);
    expect(tables).toMatchObject([{ name: 'orders', state: 'Streaming' }]);
    expect(tasks).not.toEqual([]);
  });
});

async function runVerify(...args: string[]) {
  const clusterFlags = ['--kubeconfig', ns.kubeconfig, '-n', ns.name];
  const commandRunner = new LocalJob({}, {});
  return commandRunner
    .runCommand('verify', ...args, ...clusterFlags)
    .finally(() => commandRunner.dispose());
}

test('verify finds an injected row and repairs it, with the result in status and metrics', async () => {
  const pod = await waitForRunningPod();
  await ns.editJob('shop', {
    '/spec/properties/maxInterval': 1,
    '/spec/properties/driftDetection': 'disabled',
  });
  await waitForRunningPod(pod);
  await target.query('INSERT INTO ods.orders VALUES (-1, 0)');
  expect(await runVerify('shop', 'orders')).toMatchObject({
    code: 2,
    output: expect.stringContaining('orders (id=-1): extra in Doris'),
  });
  expect((await ns.getJob('shop')).status?.verification).toMatchObject({ state: 'Different' });
  const readDifferentRowsMetric = () =>
    operator.readMetric('streamingjob_verification_different_rows');
  await waitUntil(async () => expect(await readDifferentRowsMetric()).toBe(1));
  expect(await runVerify('shop', '--repair')).toMatchObject({ code: 0 });
  await waitUntilEqual();
  await waitUntil(async () => expect(await readDifferentRowsMetric()).toBe(0));
});

test('a finished job gets a worker for a verification, and stays finished', async () => {
  await ns.setSecret('logins', { source: source.password, doris: doris.password });
  await ns.createJob('once', {
    source: source.createSpec({ offset: 'snapshot' }),
    target: createTargetSpec(doris, { database: 'once' }),
  });
  await ns.waitForReason('once', 'Finished');
  expect(await runVerify('once')).toMatchObject({
    code: 0,
    output: expect.stringContaining('Equal: 0 of 500 rows differ'),
  });
  await waitUntil(async () =>
    expect((await ns.waitForReason('once', 'Finished')).worker).toBeUndefined(),
  );
  await ns.deleteJob('once');
  await ns.waitForDeletion('once');
});

test('a suspended job loads nothing, shows its retained WAL, and catches up on resuming', async () => {
  await ns.editJob('shop', { '/spec/suspend': true });
  const { retainedLogBytes = 0 } = await ns.waitForReason('shop', 'Suspended');
  const rowsBefore = await readTargetRows();
  await admin.query('INSERT INTO orders (total) SELECT n FROM generate_series(1, 1000) n');
  await waitUntil(async () => {
    const retained = await operator.readMetric('streamingjob_retained_log_bytes');
    expect(retained).toBeGreaterThan(retainedLogBytes + 50_000);
  });
  expectSameRows(await readTargetRows(), rowsBefore);
  await ns.editJob('shop', { '/spec/suspend': false });
  await waitUntilEqual();
});

test('an edit, a killed worker and an operator restart lose no data under concurrent writes', async () => {
  const writes = repeatUntilStopped(writeChanges, 50);
  const first = await waitForRunningPod();
  await ns.editJob('shop', { '/spec/properties/flushInterval': 0.1 });
  const second = await waitForRunningPod(first);
  kubelet.signal(second, 'SIGKILL');
  const third = await waitForRunningPod(second);
  await operator.restart({}, writeChanges);
  await writes.stop();
  await waitUntilEqual();
  expect(await ns.waitForReason('shop', 'Running')).toMatchObject({
    restarts: 1,
    worker: { pod: third },
  });
});

test('a job that stalled on a changed password resumes when its Secret is updated', async () => {
  const pod = await waitForRunningPod();
  await admin.query(`ALTER ROLE ${source.user} PASSWORD 'rotated-planted'`);
  await admin.query('SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots');
  await waitUntil(async () =>
    expect((await ns.getJob('shop')).status?.errorMsg).toMatch(/password/),
  );
  await ns.setSecret('shop', { postgres: 'rotated-planted\n', doris: doris.password });
  expect(await waitForRunningPod()).toBe(pod);
  await writeChanges();
  await waitUntilEqual();
});

test('a stalled job retries without flapping, and resumes after a GRANT', async () => {
  await target.query(`CREATE USER ${source.user} IDENTIFIED BY 'loader-secret'`);
  await target.query(`GRANT SELECT_PRIV, CREATE_PRIV, ALTER_PRIV ON granted.* TO ${source.user}`);
  await ns.setSecret('logins', { source: 'rotated-planted', doris: 'loader-secret' });
  await ns.createJob('granted', {
    source: source.createSpec({ offset: 'initial' }),
    target: createTargetSpec(doris, { database: 'granted', user: source.user }),
  });
  const { conditions, worker } = await ns.waitForReason('granted', 'MissingDorisPrivilege');
  await waitUntil(async () => {
    const { status } = await ns.getJob('granted');
    expect(status.failedTaskCount).toBeGreaterThanOrEqual(3);
  });
  // An unchanged lastTransitionTime shows that the job was Stalled throughout.
  expect((await ns.getJob('granted')).status.conditions).toEqual(conditions);

  await target.query(`GRANT LOAD_PRIV ON granted.* TO ${source.user}`);
  expect(await ns.waitForReason('granted', 'Running')).toMatchObject({
    worker: { pod: worker.pod },
  });
  expectSameRows(
    await target.query('SELECT * FROM granted.orders'),
    await admin.query('TABLE orders'),
  );
  await ns.deleteJob('granted');
  await ns.waitForDeletion('granted');
  await target.query(`DROP USER ${source.user}`);
});

test('no password appears in status, pods, Events, logs or metrics', async () => {
  const objects = [await ns.getJob('shop'), await ns.list('pods'), await ns.list('events')];
  const metrics = await httpGet(`${operator.metricsUrl}/metrics`);
  const allOutput = JSON.stringify(objects) + kubelet.readLog() + operator.log() + metrics;
  for (const secret of [source.password, 'rotated-planted', doris.password]) {
    expect(allOutput).not.toContain(secret);
  }
});

test('deleting the job with its Secret drops its slot and publication, and keeps the data', async () => {
  await ns.runKubectl(['delete', '--wait=false', '-f-'], manifest);
  await ns.waitForDeletion('shop');
  expect(await listReplicationObjects()).toEqual([]);
  await waitUntilEqual();
});

test("a job without a worker is cleaned up by a pod, which keeps the user's publication", async () => {
  await admin.query('CREATE PUBLICATION theirs FOR TABLE orders');
  await ns.setSecret('logins', { source: 'rotated-planted', doris: doris.password });
  await ns.createJob('paused', {
    source: source.createSpec({ publicationName: 'theirs' }),
    target: createTargetSpec(doris, { database: 'second' }),
  });
  await ns.waitForReason('paused', 'Running');
  await ns.editJob('paused', { '/spec/suspend': true });
  await ns.waitForReason('paused', 'Suspended');
  expect(await listReplicationObjects()).toHaveLength(2);
  await ns.deleteJob('paused');
  await ns.waitForDeletion('paused');
  expect(await listReplicationObjects()).toEqual([{ slot_name: 'theirs' }]);
});
