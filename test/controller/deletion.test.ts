import { describe, expect, test } from 'vitest';
import { createMysqlSpec, createPostgresSpec } from '../api/specs';
import { waitUntil } from '../support/wait-until';
import { createHealthyReport } from '../support/simulated-worker';
import { waitUntilTerminating, simulateGracefulShutdown, useOperator } from './support';

const finishedReport = createHealthyReport(0, { state: 'finished', checkpoint: undefined });
const problem = { reason: 'AuthenticationFailed', message: 'The password is wrong' };
const stalledReport = createHealthyReport(0, { state: 'stalled', problem });

describe('deleting a job', () => {
  const fixture = useOperator();
  const getRemainingObjectsMessage = async (job) =>
    (await fixture.listEvents(job)).find(({ reason }) => reason === 'SourceObjectsLeft')?.message;

  test('the terminating worker cleans up, so the Secret can be deleted with the job', async () => {
    const worker = await fixture.startJob('together');
    expect(await worker.host.fetchFinalAssignment()).toBe(false);
    await fixture.ns.deleteJob('together');
    await waitUntilTerminating(worker);
    expect(await worker.host.fetchFinalAssignment()).toBe(true);
    expect((await worker.host.getAssignment()).task).toBe('cleanup');
    await worker.host.report(finishedReport);
    await fixture.ns.waitForDeletion('together');
    expect(await getRemainingObjectsMessage('together')).toBeUndefined();
  });

  test("an Event names a predecessor's slot that remains", async () => {
    const worker = await fixture.startJob('successor');
    const predecessorJobs = [{ uid: 'old', objects: ['replication slot s0'] }];
    await worker.host.report(createHealthyReport(2, { observation: { predecessorJobs } }));
    await fixture.ns.deleteJob('successor');
    await waitUntilTerminating(worker);
    await worker.host.fetchFinalAssignment();
    expect(await worker.host.getAssignment()).toMatchObject({ predecessorJobs });
    await worker.host.report(finishedReport);
    await fixture.ns.waitForDeletion('successor');
    expect(await getRemainingObjectsMessage('successor')).toContain('replication slot s0');
  });

  test('a failed cleanup pod is reported and retried, and does not change the checkpoint', async () => {
    const worker = await fixture.startJob('repeated');
    await fixture.ns.deleteJob('repeated');
    await simulateGracefulShutdown(worker);
    const first = await (await fixture.waitForNextPod('repeated', worker, 'cleanup')).start();
    await first.host.report(stalledReport);
    await first.exit();
    const status = await fixture.ns.waitForReason('repeated', 'CleanupFailed');
    expect(status.errorMsg).toMatch(/slot s1: The password is wrong.*Orphan/);
    expect(status).toMatchObject({ checkpoint: { rows: 1 }, ...createHealthyReport(1).totals });
    const second = await (await fixture.waitForNextPod('repeated', first, 'cleanup')).start();
    await second.host.report(finishedReport);
    await simulateGracefulShutdown(second);
    await fixture.ns.waitForDeletion('repeated');
    await waitUntil(async () => {
      const names = (await fixture.ns.list('pods')).map(({ metadata }) => metadata.name);
      expect(names.filter((name) => name.startsWith('repeated'))).toEqual([]);
    });
  });

  test("pods with Doris's Secret drop the staging table of a killed worker", async () => {
    const spec = createMysqlSpec(
      { table: 't' },
      { sql: 'INSERT INTO t SELECT id FROM cdc_stream()' },
    );
    const target = {
      ...spec.target,
      passwordSecretRef: { name: 'staging-login', key: 'password' },
    };
    const createReport = (contents: 'Batches' | 'Snapshot', state: 'running' | 'finished') =>
      createHealthyReport(2, { state, observation: { staging: { database: 'ods', contents } } });
    await fixture.ns.setSecret('staging-login', { password: 'planted' });
    const worker = await fixture.startJob('staged', { ...spec, target });
    await worker.host.report(createReport('Batches', 'running'));
    await fixture.ns.editJob('staged', { '/spec/suspend': true });
    await simulateGracefulShutdown(worker);

    const afterSuspension = await (
      await fixture.waitForNextPod('staged', worker, 'measure')
    ).start();
    expect(afterSuspension.assignment.staging.contents).toBe('Batches');
    expect(await afterSuspension.host.credentials.getSecret(target.passwordSecretRef)).toBe(
      'planted',
    );
    await afterSuspension.host.report(createReport('Snapshot', 'finished'));
    await simulateGracefulShutdown(afterSuspension);

    await fixture.ns.deleteJob('staged');
    const afterDeletion = await (
      await fixture.waitForNextPod('staged', afterSuspension, 'cleanup')
    ).start();
    expect(afterDeletion.assignment.staging.contents).toBe('Snapshot');
    expect(await afterDeletion.host.credentials.getSecret(target.passwordSecretRef)).toBe(
      'planted',
    );
    await afterDeletion.host.report(finishedReport);
    await simulateGracefulShutdown(afterDeletion);
    await fixture.ns.waitForDeletion('staged');
  });

  test("a cleanup pod does not need Doris's Secret", async () => {
    const spec = createPostgresSpec();
    const target = { ...spec.target, passwordSecretRef: { name: 'doris-login', key: 'password' } };
    await fixture.ns.setSecret('doris-login', { password: 'planted' });
    const worker = await fixture.startJob('unmounted', { ...spec, target });
    await fixture.ns.deleteJob('unmounted');
    await simulateGracefulShutdown(worker);
    await fixture.waitForNextPod('unmounted', worker, 'cleanup');
    const pods = await fixture.ns.list('pods');
    const cleanupPod = pods.find(({ metadata }) => metadata.name.startsWith('unmounted-cleanup'));
    expect(JSON.stringify(cleanupPod.spec.volumes)).not.toContain('doris-login');
  });

  test('Orphan ends a cleanup that hangs, and reports the remaining objects', async () => {
    const worker = await fixture.startJob('orphan');
    await fixture.ns.deleteJob('orphan');
    await simulateGracefulShutdown(worker);
    await fixture.waitForNextPod('orphan', worker, 'cleanup');
    await fixture.ns.editJob('orphan', { '/spec/deletionPolicy': 'Orphan' });
    await fixture.ns.waitForDeletion('orphan');
    expect(await getRemainingObjectsMessage('orphan')).toContain('slot s1');
  });

  test('deletion of a job that never connected to its source does not block on the same error', async () => {
    await fixture.ns.createJob('unborn', createPostgresSpec());
    const worker = await (await fixture.waitForNextPod('unborn')).start();
    await fixture.ns.deleteJob('unborn');
    await simulateGracefulShutdown(worker);
    const cleanupPod = await (await fixture.waitForNextPod('unborn', worker, 'cleanup')).start();
    await cleanupPod.host.report(stalledReport);
    await fixture.ns.waitForDeletion('unborn');
    expect(await getRemainingObjectsMessage('unborn')).toContain('never started');
  });

  test('a job whose pod never ran is deleted immediately', async () => {
    await fixture.ns.createJob('idle', createPostgresSpec());
    await fixture.waitForNextPod('idle');
    await fixture.ns.deleteJob('idle');
    await fixture.ns.waitForDeletion('idle');
    expect(await getRemainingObjectsMessage('idle')).toBeUndefined();
  });
});

describe('deleting a namespace', () => {
  const fixture = useOperator({
    namespace: 'default',
    'lease-name': `lease-${process.hrtime()[1]}`,
  });

  test('a terminating worker cleans up, no job hangs, and a remaining slot is reported', async () => {
    const [quick, slow] = [await fixture.startJob('quick'), await fixture.startJob('slow')];
    const { client, name } = fixture.ns;
    await client.delete(`/api/v1/namespaces/${name}`);
    await waitUntil(async () => expect(await quick.host.fetchFinalAssignment()).toBe(true));
    await quick.host.getAssignment();
    await quick.host.report(finishedReport);
    // Simulates the namespace controller.
    for (const worker of [quick, slow]) await worker.delete();
    for (const job of ['quick', 'slow']) await fixture.ns.deleteJob(job);
    for (const job of ['quick', 'slow']) await fixture.ns.waitForDeletion(job);
    const { items } = await client.get<{ items }>('/api/v1/namespaces/default/events');
    expect(items.map(({ message }) => message).filter((x) => x.includes(name))).toEqual([
      expect.stringContaining(`${name}/slow leaves slot s1`),
    ]);
  });
});
