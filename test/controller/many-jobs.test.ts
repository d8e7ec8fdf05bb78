import { describe, expect, test } from 'vitest';
import { jobSpec } from '../../src/api/spec';
import { listExclusiveResources } from '../../src/controller/reconcile/exclusive-resources';
import { createMysqlSpec, createPostgresSpec } from '../api/specs';
import { waitUntil } from '../support/wait-until';
import { startOperator } from '../support/operator';
import { createHealthyReport } from '../support/simulated-worker';
import { getConditions, simulateGracefulShutdown, useOperator } from './support';

const orphan = { deletionPolicy: 'Orphan' };

describe('exclusive resources', () => {
  const fixture = useOperator();

  test.each([
    [
      'slot',
      createPostgresSpec({ slotName: 'mine' }),
      createPostgresSpec({ slotName: 'mine' }),
      'slot mine',
    ],
    [
      'id',
      createMysqlSpec({ serverId: '10-19' }),
      createMysqlSpec({ serverId: 19 }),
      'server ID 19',
    ],
    [
      'table',
      createPostgresSpec({ includeTables: ['orders'] }),
      createMysqlSpec({ tables: { sales: { targetTable: 'orders' } } }),
      'Doris table ods.orders',
    ],
  ])(
    'the newer job stalls until the older job releases its %s',
    async (kind, older, newer, resource) => {
      const owner = await fixture.startJob(`z-${kind}`, { ...older, ...orphan });
      await fixture.ns.createJob(`a-${kind}`, newer);
      const status = await fixture.ns.waitForReason(`a-${kind}`, 'DuplicateClaim');
      expect(status.errorMsg).toContain(
        `${resource}, which the older job ${fixture.ns.name}/z-${kind}`,
      );
      expect([status.worker, await owner.isTerminating()]).toEqual([undefined, false]);
      await fixture.ns.deleteJob(`z-${kind}`);
      await fixture.waitForNextPod(`a-${kind}`);
    },
  );

  test('an unqualified Service name identifies a different server in each namespace', () => {
    const getResourceKey = (host, namespace) => {
      const spec = createPostgresSpec({
        jdbcUrl: `jdbc:postgresql://${host}/shop`,
        slotName: 'mine',
      });
      return listExclusiveResources(jobSpec.parse(spec), namespace)[0].key;
    };
    expect(getResourceKey('db', 'a')).not.toBe(getResourceKey('db', 'b'));
    expect(getResourceKey('db', 'a')).toBe(getResourceKey('DB.a.svc.cluster.local:5432', 'b'));
  });
});

describe('the job limit', () => {
  const fixture = useOperator({ 'max-jobs': 1 });

  test('a job above the limit waits with a reason until another job finishes', async () => {
    const worker = await fixture.startJob('first');
    await fixture.ns.createJob('another', createPostgresSpec());
    const status = await fixture.ns.waitForReason('another', 'JobLimitReached');
    expect(getConditions(status)).toEqual({ Ready: 'False', Reconciling: 'True' });
    expect([status.phase, status.worker]).toEqual(['Pending', undefined]);
    await worker.host.report(createHealthyReport(2, { state: 'finished' }));
    await fixture.waitForNextPod('another');
  });
});

describe('an upgrade', () => {
  const fixture = useOperator({ 'max-rolling-workers': 1 });

  test('replaces one worker at a time, and waits until each is running', async () => {
    const oldWorkers = [];
    for (const name of ['a', 'b', 'c']) oldWorkers.push(await fixture.startJob(name));
    await fixture.operator.restart({ 'worker-image': 'streamingjob:new' });
    const listTerminatingWorkers = async () => {
      const flags = await Promise.all(oldWorkers.map((worker) => worker.isTerminating()));
      return oldWorkers.filter((_, index) => flags[index]);
    };
    while (oldWorkers.length > 0) {
      await waitUntil(async () => expect(await listTerminatingWorkers()).not.toEqual([]));
      const [worker, ...others] = await listTerminatingWorkers();
      expect(others).toEqual([]);
      oldWorkers.splice(oldWorkers.indexOf(worker), 1);
      await simulateGracefulShutdown(worker);
      const next = await (await fixture.waitForNextPod(worker.job, worker)).start();
      expect(next.pod.spec?.containers[0].image).toBe('streamingjob:new');
      expect(await listTerminatingWorkers()).toEqual([]);
      await next.host.report(createHealthyReport(2));
      expect((await fixture.ns.waitForReason(worker.job, 'Running')).restarts).toBeUndefined();
    }
  });
});

describe('two replicas', () => {
  const fixture = useOperator({ 'lease-duration': 6 });

  test('both accept checkpoints, only the leader exports job metrics, and the standby takes over', async () => {
    await fixture.ns.createJob('shared', createPostgresSpec());
    const worker = await (await fixture.waitForNextPod('shared')).start();
    const standby = await startOperator(fixture.ns, { 'controller-url': fixture.operator.url });
    try {
      await worker.createHost('shared', standby.url).report(createHealthyReport(4));
      expect((await fixture.ns.waitForReason('shared', 'Running')).checkpoint).toMatchObject({
        rows: 4,
      });
      const running = { job_name: 'shared', phase: 'Running' };
      expect(await standby.readMetric('streamingjob_phase', running)).toBeUndefined();
      await fixture.operator.stop();
      await fixture.ns.createJob('later', createPostgresSpec());
      await fixture.waitForNextPod('later');
      expect(await standby.readMetric('streamingjob_phase', running)).toBe(1);
      expect(await worker.isTerminating()).toBe(false);
    } finally {
      await standby.stop();
    }
  });
});

describe('a job without a worker', () => {
  const fixture = useOperator({ 'measure-interval': 1 });

  test('still exports metrics, and its retained WAL is measured periodically', async () => {
    let pod = await fixture.startJob('idle');
    await fixture.ns.editJob('idle', { '/spec/suspend': true });
    await simulateGracefulShutdown(pod);
    const getMetric = (name, labels = {}) =>
      fixture.operator.readMetric(`streamingjob_${name}`, {
        job_namespace: fixture.ns.name,
        ...labels,
      });
    for (const retainedLogBytes of [1000, 2000]) {
      pod = await (await fixture.waitForNextPod('idle', pod, 'measure')).start();
      const predecessorJobs = [{ uid: 'old', objects: ['replication slot s0'], retainedLogBytes }];
      const observation = { retainedLogBytes, predecessorJobs };
      await pod.host.report(createHealthyReport(0, { state: 'finished', observation }));
      await pod.exit();
      await waitUntil(async () =>
        expect(await getMetric('retained_log_bytes')).toBe(retainedLogBytes),
      );
      expect(await getMetric('predecessor_retained_log_bytes')).toBe(retainedLogBytes);
    }
    expect(await fixture.ns.waitForReason('idle', 'Suspended')).toMatchObject({
      phase: 'Paused',
      checkpoint: { rows: 1 },
      ...createHealthyReport(1).totals,
    });
    expect(await getMetric('phase', { phase: 'Paused' })).toBe(1);
    expect(await getMetric('condition', { type: 'Stalled' })).toBe(0);
    expect(await getMetric('checkpoint_age_seconds')).toBeGreaterThan(1);
    expect(await getMetric('worker_restarts_total')).toBe(0);
  });
});
