import { afterAll, beforeAll, expect } from 'vitest';
import { createPostgresSpec } from '../api/specs';
import { Sandbox, getSharedKubernetes } from '../stack';
import { Namespace } from '../support/cluster';
import { waitUntil } from '../support/wait-until';
import { Operator, startOperator } from '../support/operator';
import { createHealthyReport, SimulatedWorker } from '../support/simulated-worker';

/** Creates a namespace with an operator for the tests of the enclosing file or suite. */
export function useOperator(settings = {}) {
  let volumes: Sandbox;
  const fixture = {
    ns: undefined as unknown as Namespace,
    operator: undefined as unknown as Operator,

    /** Waits until the job has a pod for `task` other than `previous`, and returns its worker. */
    waitForNextPod(job: string, previous?: SimulatedWorker, task = 'run') {
      return waitUntil(async () => {
        const { pod: name = '', task: actualTask } =
          (await fixture.ns.getJob(job)).status?.worker ?? {};
        expect(actualTask).toBe(task);
        expect(name).not.toBe(previous?.name);
        const pod = await fixture.ns.client.get<object>(fixture.ns.getPath('pods', name));
        return new SimulatedWorker(fixture.ns, pod, volumes.resolvePath(name));
      });
    },

    /** Creates a job, and returns its worker after it has checkpointed one row. */
    async startJob(name: string, spec: object = createPostgresSpec()) {
      await fixture.ns.createJob(name, spec);
      const worker = await (await fixture.waitForNextPod(name)).start();
      await worker.host.report(createHealthyReport(1));
      await fixture.ns.waitForReason(name, 'Running');
      return worker;
    },

    async listEvents(job: string) {
      const all = await fixture.ns.list('events');
      return all.filter(({ involvedObject }) => involvedObject.name === job);
    },
  };
  beforeAll(async () => {
    volumes = new Sandbox('volumes');
    fixture.ns = await Namespace.create((await getSharedKubernetes()).kubeconfig);
    fixture.operator = await startOperator(fixture.ns, settings);
  });
  afterAll(async () => {
    await fixture.operator?.stop();
    await volumes.stop();
  });
  return fixture;
}

export const waitUntilTerminating = (worker: SimulatedWorker) =>
  waitUntil(async () => expect(await worker.isTerminating()).toBe(true));

/** Waits for the pod's deletion request, and then exits as a worker does on SIGTERM. */
export async function simulateGracefulShutdown(worker: SimulatedWorker) {
  await waitUntilTerminating(worker);
  await worker.exit();
  await worker.delete();
}

/** Returns the condition statuses by type, such as `{Ready: 'False', Stalled: 'True'}`. */
export const getConditions = ({ conditions = [] }) =>
  Object.fromEntries(conditions.map(({ type, status }) => [type, status]));
