import { randomBytes } from 'crypto';
import fs from 'fs';
import path from 'path';
import { expect, test } from 'vitest';
import { OwnershipLostError } from '../../src/common/errors';
import { readHistory } from '../../src/controller/state/history';
import { createPostgresSpec } from '../api/specs';
import { Namespace } from '../support/cluster';
import { waitUntil } from '../support/wait-until';
import { createHealthyReport, SimulatedWorker } from '../support/simulated-worker';
import { useOperator } from './support';

const fixture = useOperator({ 'task-records': 3, 'status-writes-per-second': 1 });
const getCheckpoint = async (job) => (await fixture.ns.getJob(job)).status?.checkpoint;

async function replaceWorker(job, worker) {
  await worker.exit(1);
  return (await fixture.waitForNextPod(job, worker)).start();
}

test('an ordinary report is one API request and causes no reconcile', async () => {
  const { host } = await fixture.startJob('cheap');
  await waitUntil(async () => expect(await fixture.listEvents('cheap')).toHaveLength(1));
  const { readMetric } = fixture.operator;
  const readCounts = () =>
    Promise.all([
      readMetric('streamingjob_controller_api_requests_total', { method: 'PATCH' }),
      readMetric('streamingjob_controller_reconcile_duration_seconds_count'),
      readMetric('streamingjob_controller_api_requests_total', { method: 'POST' }),
    ]);
  // Reconciles caused by the job's start may still be running during the first attempt.
  let rows = 1;
  await waitUntil(async () => {
    const [patches = 0, ...others] = await readCounts();
    for (let sent = 0; sent < 20; sent++) await host.report(createHealthyReport(++rows));
    expect(await readCounts()).toEqual([patches + 20, ...others]);
  });
  expect(await getCheckpoint('cheap')).toEqual({ version: 1, rows });
});

test('drift reaches status, Events and metrics, and the next worker', async () => {
  const worker = await fixture.startJob('drifting');
  const counts = { tableCount: 1, detectionCount: 3, comparedRows: 50, repairedRows: 2 };
  const drift = { state: 'Repairing' as const, tables: ['orders'], ...counts };
  const event = { type: 'Warning' as const, reason: 'DriftDetected', message: 'orders differs' };
  await worker.host.report(createHealthyReport(2, { observation: { drift }, events: [event] }));
  await waitUntil(async () => {
    expect(await fixture.listEvents('drifting')).toContainEqual(expect.objectContaining(event));
    const labels = { job_name: 'drifting' };
    expect(await fixture.operator.readMetric('streamingjob_drift_detections_total', labels)).toBe(
      3,
    );
  });
  expect((await replaceWorker('drifting', worker)).assignment.drift).toEqual(drift);
});

test('a report response contains the share of the write budget and the current requests', async () => {
  const worker = await fixture.startJob('paced');
  const { pauseMs } = await worker.host.report(createHealthyReport(2));
  await fixture.startJob('neighbour');
  const annotations = { 'doris-streaming.dev/resync': 'orders', unrelated: 'x' };
  await fixture.ns.editJob('paced', { '/metadata/annotations': annotations });
  const response = await worker.host.report(createHealthyReport(3));
  expect(response).toEqual({ pauseMs: pauseMs + 1000, requests: { resync: 'orders' } });
  expect(await worker.isTerminating()).toBe(false);
});

test('a successor gets the checkpoint, and its predecessor can no longer write or confirm', async () => {
  const first = await fixture.startJob('fenced');
  expect(first.assignment).toMatchObject({ task: 'run', predecessorMayLive: false });
  await first.host.report(createHealthyReport(7, { catalog: '{"a":1}' }));
  await first.host.report(createHealthyReport(7, { checkpoint: undefined }));
  await first.host.confirmOwnership();
  await first.delete();
  const second = await (await fixture.waitForNextPod('fenced', first)).start();
  expect(second.assignment).toMatchObject({
    checkpoint: { rows: 7 },
    catalog: '{"a":1}',
    totals: createHealthyReport(7).totals,
    predecessorMayLive: true,
  });
  await expect(first.host.confirmOwnership()).rejects.toThrow(OwnershipLostError);
  await expect(first.host.report(createHealthyReport(99))).rejects.toThrow(OwnershipLostError);
  await expect(first.host.report(createHealthyReport(99, { catalog: '{}' }))).rejects.toThrow(
    OwnershipLostError,
  );
  await expect(first.host.getAssignment()).rejects.toThrow(OwnershipLostError);
  expect(await getCheckpoint('fenced')).toEqual({ version: 1, rows: 7 });
  // The first worker may be running, however the second exits, until a worker waits out the fence.
  const third = await replaceWorker('fenced', second);
  expect(third.assignment.predecessorMayLive).toBe(true);
  await third.host.report(createHealthyReport(8));
  expect((await replaceWorker('fenced', third)).assignment.predecessorMayLive).toBe(false);
});

test("a pod cannot write another job's checkpoint", async () => {
  const owner = await fixture.startJob('victim');
  const other = await fixture.startJob('other');
  const expectRejected = async (worker: SimulatedWorker) => {
    const host = worker.createHost('victim', fixture.operator.url);
    await expect(host.getAssignment()).rejects.toThrow(OwnershipLostError);
    await expect(host.report(createHealthyReport(99))).rejects.toThrow(OwnershipLostError);
    await expect(host.report(createHealthyReport(99))).rejects.toThrow(OwnershipLostError);
  };
  await expectRejected(other);

  const otherNamespace = await Namespace.create(fixture.ns.kubeconfig);
  const copy = { metadata: { name: owner.name }, spec: owner.pod.spec };
  const pod = await otherNamespace.client.create(otherNamespace.getPath('pods'), copy);
  const sameNameWorker = new SimulatedWorker(otherNamespace, pod, `${owner.directory}-namesake`);
  await sameNameWorker.mount(sameNameWorker.directory);
  await expectRejected(sameNameWorker);

  // The correct pod's token is also rejected if its audience is the API server.
  for (const token of [await owner.requestToken(), 'nonsense']) {
    fs.writeFileSync(path.join(sameNameWorker.directory, 'token'), token);
    await expectRejected(sameNameWorker);
  }
  expect(await getCheckpoint('victim')).toEqual({ version: 1, rows: 1 });
});

test('a delayed duplicate of a report cannot overwrite a later report', async () => {
  const worker = await fixture.startJob('ordered');
  await worker.host.report(createHealthyReport(2));
  await worker.host.report(createHealthyReport(3));
  // A second host of the same pod restarts the report sequence numbers.
  const delayed = worker.createHost('ordered', fixture.operator.url);
  await delayed.report(createHealthyReport(1));
  await delayed.report(createHealthyReport(2));
  expect(await getCheckpoint('ordered')).toEqual({ version: 1, rows: 3 });
});

test('a malformed report is rejected, but one with an overlong message is checkpointed', async () => {
  const { host } = await fixture.startJob('sloppy');
  await expect(host.report(createHealthyReport(2, { state: 'odd' as never }))).rejects.toThrow(
    'report.state',
  );
  const problem = { reason: 'Long', message: 'x'.repeat(10_000) };
  await host.report(
    createHealthyReport(3, { state: 'retrying', problem, observation: { lagSeconds: -2 } }),
  );
  expect(await getCheckpoint('sloppy')).toEqual({ version: 1, rows: 3 });
});

test('a large catalog is split over owned ConfigMaps, and obsolete ones are deleted', async () => {
  const worker = await fixture.startJob('bulky');
  const { uid } = (await fixture.ns.getJob('bulky')).metadata;
  const listCatalogParts = async () =>
    (await fixture.ns.list('configmaps')).filter(({ metadata }) => {
      return metadata.ownerReferences?.[0].uid === uid && metadata.name.includes('catalog');
    });
  const large = JSON.stringify(randomBytes(1_500_000).toString('base64'));
  for (const catalog of [large, '"small"', large])
    await worker.host.report(createHealthyReport(2, { catalog }));
  expect(await listCatalogParts()).toHaveLength(2);
  const successor = await replaceWorker('bulky', worker);
  expect(successor.assignment.catalog === large).toBe(true);

  const [{ metadata, binaryData }] = await listCatalogParts();
  await fixture.ns.client.delete(fixture.ns.getPath('configmaps', metadata.name));
  const waiting = replaceWorker('bulky', successor);
  await fixture.ns.waitForReason('bulky', 'CatalogMissing');
  const restored = { metadata: { name: metadata.name }, binaryData };
  await fixture.ns.client.create(fixture.ns.getPath('configmaps'), restored);
  expect((await waiting).assignment.catalog === large).toBe(true);
});

test('the last task records and the tables can be read back', async () => {
  const { host } = await fixture.startJob('history');
  const createTask = (id) => {
    const time = new Date(id * 1000).toISOString();
    const { loadStatistic } = createHealthyReport(id).totals;
    const status = 'SUCCESS' as const;
    return {
      taskId: `${id}`,
      label: 'l',
      status,
      startTime: time,
      finishTime: time,
      loadStatistic,
    };
  };
  const tables = [{ name: 'orders', target: 'orders', state: 'Streaming' as const }];
  const { metadata } = await fixture.ns.getJob('history');
  await host.report(createHealthyReport(2, { tasks: [createTask(1), createTask(2)], tables }));
  // Shutdown flushes the pending records.
  await fixture.operator.restart();
  await host.report(
    createHealthyReport(3, { tasks: [createTask(2), createTask(3), createTask(4)] }),
  );
  await fixture.operator.restart();
  expect(await readHistory(fixture.ns.client, metadata)).toMatchObject({
    tasks: [createTask(2), createTask(3), createTask(4)],
    tables,
  });
});

test('a worker retries its report while the operator is unavailable, and loses no checkpoint', async () => {
  const worker = await fixture.startJob('patient');
  let report;
  await fixture.operator.restart(
    {},
    async () => void (report = worker.host.report(createHealthyReport(5))),
  );
  await report;
  expect(await getCheckpoint('patient')).toEqual({ version: 1, rows: 5 });
  expect(await worker.isTerminating()).toBe(false);
});

test('credentials are reread, lose a trailing newline, and never appear in the pod spec', async () => {
  const ref = { name: 'login', key: 'password' };
  await fixture.ns.setSecret('login', { password: 'first-planted\r\n', unrelated: 'x' });
  const worker = await fixture.startJob('rotated', createPostgresSpec({ passwordSecretRef: ref }));
  expect(await worker.host.credentials.getSecret(ref)).toBe('first-planted');
  await fixture.ns.setSecret('login', { password: ' second-planted ', unrelated: 'x' });
  await worker.mount(worker.directory);
  expect(await worker.host.credentials.getSecret(ref)).toBe(' second-planted ');
  await expect(worker.host.credentials.getSecret({ ...ref, key: 'unrelated' })).rejects.toThrow(
    'not mounted',
  );
  expect(JSON.stringify(worker.pod)).not.toContain('planted');
});
