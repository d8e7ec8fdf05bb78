import { expect, test } from 'vitest';
import { createPostgresSpec, createS3Spec } from '../api/specs';
import { waitUntil } from '../support/wait-until';
import { createHealthyReport } from '../support/simulated-worker';
import {
  getConditions,
  waitUntilTerminating,
  simulateGracefulShutdown,
  useOperator,
} from './support';

const defaults = { labels: { team: 'data' }, nodeSelector: { pool: 'default' } };
const fixture = useOperator({
  'worker-defaults': JSON.stringify(defaults),
  'worker-image-pull-secret': 'registry',
});
const problem = { reason: 'SlotMissing', message: 'The slot is gone' };
const listPods = async (job) =>
  (await fixture.ns.list('pods')).filter(
    (x) => x.metadata.labels['doris-streaming.dev/job'] === job,
  );

test("phase, conditions and Events follow the worker's reports", async () => {
  await fixture.ns.createJob('phases', createPostgresSpec());
  const expectStatus = async (reason, phase, conditions) => {
    const status = await fixture.ns.waitForReason('phases', reason);
    expect([status.phase, getConditions(status)]).toEqual([phase, conditions]);
    return status;
  };
  await expectStatus('Starting', 'Pending', { Ready: 'False', Reconciling: 'True' });
  const worker = await (await fixture.waitForNextPod('phases')).start();
  await worker.host.report(createHealthyReport(1));
  await expectStatus('Running', 'Running', { Ready: 'True' });

  const outage = { reason: 'TransientFailure', message: 'Doris is away' };
  await worker.host.report(createHealthyReport(1, { state: 'retrying', problem: outage }));
  await expectStatus('TransientFailure', 'Running', { Ready: 'False', Reconciling: 'True' });
  await worker.host.report(createHealthyReport(1, { state: 'stalled', problem }));
  const stalled = await expectStatus('SlotMissing', 'Paused', { Ready: 'False', Stalled: 'True' });
  expect(stalled.errorMsg).toBe(problem.message);
  const blockedTables = { reason: 'NoPrimaryKey', message: 'Table log has none', count: 1 };
  await worker.host.report(createHealthyReport(2, { observation: { blockedTables } }));
  await expectStatus('NoPrimaryKey', 'Running', { Ready: 'False', Stalled: 'True' });

  await worker.host.report(createHealthyReport(3, { state: 'finished' }));
  await simulateGracefulShutdown(worker);
  const finished = await expectStatus('Finished', 'Finished', { Ready: 'True' });
  expect(finished).not.toHaveProperty('errorMsg');
  expect(finished).not.toHaveProperty('restarts');
  await waitUntil(async () => {
    const events = (await fixture.listEvents('phases')).map(
      ({ type, reason }) => `${type} ${reason}`,
    );
    expect(events.sort()).toEqual([
      'Normal Finished',
      'Normal Running',
      'Warning NoPrimaryKey',
      'Warning SlotMissing',
      'Warning TransientFailure',
    ]);
    expect(await listPods('phases')).toEqual([]);
  });
  // The worker has already cleaned up, so the deletion needs no pod.
  await fixture.ns.deleteJob('phases');
  await fixture.ns.waitForDeletion('phases');
});

test('a pod has no API token, and spec.worker overrides the defaults but not operator labels', async () => {
  const labels = { own: 'x', 'app.kubernetes.io/component': 'operator' };
  const worker = { labels, nodeSelector: { pool: 'big' }, resources: { limits: { cpu: 0.5 } } };
  const name = `${'long.'.repeat(20)}name`;
  await fixture.ns.createJob(name, createPostgresSpec({}, { worker }));
  const { pod } = await (await fixture.waitForNextPod(name)).start();
  expect(pod.metadata?.labels).toMatchObject({
    team: 'data',
    own: 'x',
    'app.kubernetes.io/component': 'worker',
  });
  expect(pod.spec).toMatchObject({
    automountServiceAccountToken: false,
    nodeSelector: { pool: 'big' },
    imagePullSecrets: [{ name: 'registry' }],
    containers: [{ image: 'streamingjob:test', resources: { limits: { cpu: '500m' } } }],
  });
  expect(pod.spec?.volumes).toHaveLength(1);
});

test('suspend stops the worker, is Ready for GitOps tools, and resumes from the checkpoint', async () => {
  const first = await fixture.startJob('paused');
  await fixture.ns.editJob('paused', { '/spec/suspend': true });
  await waitUntilTerminating(first);
  await fixture.ns.waitForReason('paused', 'Suspending');
  await first.host.report(createHealthyReport(2));
  await simulateGracefulShutdown(first);
  const status = await fixture.ns.waitForReason('paused', 'Suspended');
  expect([status.phase, getConditions(status)]).toEqual(['Paused', { Ready: 'True' }]);
  await fixture.ns.editJob('paused', { '/spec/suspend': false });
  const { assignment } = await (await fixture.waitForNextPod('paused', first)).start();
  expect(assignment).toMatchObject({ checkpoint: { rows: 2 }, predecessorMayLive: false });
});

test('an edit starts a new worker only after the old pod is deleted', async () => {
  const first = await fixture.startJob('edited');
  await fixture.ns.editJob('edited', { '/spec/properties/maxInterval': 3 });
  await fixture.ns.waitForReason('edited', 'Restarting');
  expect(await listPods('edited')).toHaveLength(1);
  await simulateGracefulShutdown(first);
  const { assignment } = await (await fixture.waitForNextPod('edited', first)).start();
  expect(assignment.job.spec.properties.maxInterval).toBe(3);
  expect(assignment.checkpoint).toEqual({ version: 1, rows: 1 });
  expect((await fixture.ns.getJob('edited')).status?.restarts).toBeUndefined();
});

test('editing a fixed field is allowed before the first checkpoint, and stalls the job after it', async () => {
  await fixture.ns.createJob('fixed', createPostgresSpec({ schema: 'pubilc' }));
  const first = await (await fixture.waitForNextPod('fixed')).start();
  await fixture.ns.editJob('fixed', { '/spec/source/postgres/schema': 'public' });
  await simulateGracefulShutdown(first);
  const second = await (await fixture.waitForNextPod('fixed', first)).start();
  await second.host.report(createHealthyReport(1));
  await fixture.ns.editJob('fixed', { '/spec/source/postgres/slotName': 'theirs' });
  const { errorMsg } = await fixture.ns.waitForReason('fixed', 'InvalidSpec');
  expect(errorMsg).toContain('spec.source.postgres.slotName cannot be edited');
  await simulateGracefulShutdown(second);
  await fixture.ns.deleteJob('fixed');
  const { assignment } = await (await fixture.waitForNextPod('fixed', second, 'cleanup')).start();
  expect(assignment.job.spec.source.postgres).not.toHaveProperty('slotName');
});

test('the target can be corrected before the first load, which resets the checkpoint', async () => {
  await fixture.ns.createJob('mistyped', createPostgresSpec());
  const first = await (await fixture.waitForNextPod('mistyped')).start();
  await first.host.report(createHealthyReport(0, { state: 'stalled', problem }));
  await fixture.ns.editJob('mistyped', { '/spec/target/database': 'corrected' });
  await simulateGracefulShutdown(first);
  const second = await (await fixture.waitForNextPod('mistyped', first)).start();
  expect(second.assignment.checkpoint).toEqual({ version: 1 });
  await second.host.report(createHealthyReport(0, { catalog: 'tables' }));
  await fixture.ns.editJob('mistyped', { '/spec/target/database': 'again' });
  const { errorMsg } = await fixture.ns.waitForReason('mistyped', 'InvalidSpec');
  expect(errorMsg).toContain('spec.target.database cannot be edited');
});

test('a stalled worker is replaced once for each new value of the retry annotation', async () => {
  const first = await fixture.startJob('retried');
  await first.host.report(createHealthyReport(1, { state: 'stalled', problem }));
  await fixture.ns.waitForReason('retried', 'SlotMissing');
  const annotations = { 'doris-streaming.dev/retry': 'now' };
  await fixture.ns.editJob('retried', { '/metadata/annotations': annotations });
  await simulateGracefulShutdown(first);
  const second = await (await fixture.waitForNextPod('retried', first)).start();
  await second.host.report(createHealthyReport(2));
  expect((await fixture.ns.waitForReason('retried', 'Running')).lastHandledRetry).toBe('now');
  expect(await second.isTerminating()).toBe(false);
});

test('a failing worker is replaced with increasing backoff, and the cause is reported', async () => {
  let worker = await fixture.startJob('crashing');
  const delaysMs: number[] = [];
  for (const count of [1, 2, 3]) {
    const before = Date.now();
    await worker.exit(137, 'OOMKilled');
    const next = await fixture.waitForNextPod('crashing', worker);
    const {
      failure,
      restarts,
      worker: workerStatus,
    } = await fixture.ns.waitForReason('crashing', 'OutOfMemory');
    expect([failure?.count, restarts]).toEqual([count, count]);
    delaysMs.push(Date.parse(workerStatus?.startTime ?? '') - before);
    worker = await next.start();
  }
  expect(delaysMs[2]).toBeGreaterThanOrEqual(3000);
  expect(worker.assignment.predecessorMayLive).toBe(false);
  await worker.host.report(createHealthyReport(2));
  await fixture.ns.waitForReason('crashing', 'Running');
  await waitUntil(async () => expect(await listPods('crashing')).toHaveLength(1));
});

test('the status reports why a pod cannot start, and the job then recovers', async () => {
  const passwordSecretRef = { name: 'late', key: 'password' };
  const overrides = { worker: { serviceAccountName: 'absent' } };
  await fixture.ns.createJob('stuck', createPostgresSpec({ passwordSecretRef }, overrides));
  const expectReason = async (reason, text) =>
    expect((await fixture.ns.waitForReason('stuck', reason)).errorMsg).toContain(text);
  await expectReason('PodRejected', 'absent');
  await fixture.ns.client.create(fixture.ns.getPath('serviceaccounts'), {
    metadata: { name: 'absent' },
  });
  const worker = await fixture.waitForNextPod('stuck');
  const unschedulable = { type: 'PodScheduled', status: 'False', message: 'Insufficient cpu' };
  await worker.setStatus({ conditions: [unschedulable] });
  await expectReason('Unschedulable', 'Insufficient cpu');
  await worker.bind();
  await worker.setState({ waiting: { reason: 'ContainerCreating' } });
  await worker.mount(worker.directory).catch(({ message }) => worker.recordFailedMount(message));
  await expectReason('SecretMissing', 'secret "late" not found');
  await fixture.ns.setSecret('late', { password: 'now' });
  await worker.mount(worker.directory);
  await worker.setState({ waiting: { reason: 'ImagePullBackOff', message: 'no such image' } });
  await expectReason('ImageUnavailable', 'no such image');
  await worker.setState({ running: {} });
  await worker.host.getAssignment();
  await worker.host.report(createHealthyReport(1));
  await fixture.ns.waitForReason('stuck', 'Running');
});

test('a pod on a lost node is reported, and replaced once its eviction is overdue', async () => {
  const first = await fixture.startJob('stranded');
  const conditions = [
    { type: 'Ready', status: 'False' },
    { type: 'ContainersReady', status: 'True' },
  ];
  await first.setStatus({ conditions });
  expect((await fixture.ns.waitForReason('stranded', 'NodeLost')).errorMsg).toContain('test-node');
  await first.delete(1);
  const second = await (await fixture.waitForNextPod('stranded', first)).start();
  expect(second.assignment.predecessorMayLive).toBe(true);
  expect(await listPods('stranded')).toHaveLength(1);
});

test('deleting a job that created no source objects needs no cleanup', async () => {
  await fixture.ns.createJob('files', createS3Spec());
  const worker = await (await fixture.waitForNextPod('files')).start();
  await worker.host.report(createHealthyReport(1, { observation: {} }));
  await fixture.ns.deleteJob('files');
  await fixture.ns.waitForDeletion('files');
  expect(await worker.isTerminating()).toBe(true);
});
