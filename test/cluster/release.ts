import assert from 'assert/strict';
import { runProgram } from '../stack';
import { CHART } from '../support/chart';
import { IMAGE } from './images';

export const JOB_NAMESPACE = 'jobs';
export const OPERATOR_NAMESPACE = 'operator';
const NAME = 'doris-streaming-operator';

/** A Helm release of the chart, managed with kubectl and Helm. */
export class Release {
  constructor(private readonly kubeconfig: string) {}

  runKubectl(namespace: string, args: string[], input?: string) {
    return runProgram(
      'kubectl',
      [`--kubeconfig=${this.kubeconfig}`, `--namespace=${namespace}`, ...args],
      { input },
    );
  }

  async list(namespace: string, kinds: string) {
    return JSON.parse(await this.runKubectl(namespace, ['get', kinds, '--output=json'])).items;
  }

  apply(items: object[]) {
    const list = JSON.stringify({ apiVersion: 'v1', kind: 'List', items });
    return this.runKubectl(JOB_NAMESPACE, ['apply', '--server-side', '--filename=-'], list);
  }

  async install(tag: string) {
    const labels = { 'pod-security.kubernetes.io/enforce': 'restricted' };
    const namespaces = [OPERATOR_NAMESPACE, JOB_NAMESPACE];
    await this.apply(
      namespaces.map((name) => ({
        apiVersion: 'v1',
        kind: 'Namespace',
        metadata: { name, labels },
      })),
    );
    await this.deploy('install', tag);
  }

  upgrade(tag: string) {
    return this.deploy('upgrade', tag);
  }

  uninstall() {
    return this.runHelm('uninstall', NAME);
  }

  /** Returns the pod that holds the Lease. */
  async getLeader() {
    const [lease] = await this.list(OPERATOR_NAMESPACE, 'leases');
    const pods = await this.list(OPERATOR_NAMESPACE, 'pods');
    const pod = pods.find(({ metadata }) => lease.spec.holderIdentity.startsWith(metadata.name));
    assert.ok(pod, `No pod matches the Lease holder ${lease.spec.holderIdentity}`);
    return { pod, identity: lease.spec.holderIdentity };
  }

  private deploy(action: string, tag: string) {
    const image = `--set=image.registry=${IMAGE.registry},image.tag=${tag},image.pullPolicy=Never`;
    return this.runHelm(action, NAME, CHART, image, '--set=jobs.maxRollingWorkers=1');
  }

  private runHelm(...args: string[]) {
    return runProgram('helm', [
      `--kubeconfig=${this.kubeconfig}`,
      `--namespace=${OPERATOR_NAMESPACE}`,
      ...args,
      '--wait',
    ]);
  }
}
