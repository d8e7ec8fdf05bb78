import type { V1ContainerState, V1Pod, V1VolumeProjection } from '@kubernetes/client-node';
import fs from 'fs';
import path from 'path';
import { ignoreReasons } from '../../src/controller/kubernetes/api-error';
import type { Namespace } from './cluster';

/** The scheduler's and kubelet's operations on one pod, against the real API server. */
export class PodLifecycle {
  readonly name: string;
  readonly uid: string;
  private token: string | undefined;

  constructor(private readonly namespace: Namespace, readonly pod: V1Pod) {
    ({ name: this.name, uid: this.uid } = pod.metadata as { name: string; uid: string });
  }

  async bind(): Promise<void> {
    const binding = { metadata: { name: this.name }, target: { name: 'test-node' } };
    await this.namespace.client.create(this.getPath('binding'), binding);
  }

  /** Writes or updates the projected volume. Throws the same error messages as a kubelet. */
  async mount(directory: string): Promise<void> {
    for (const source of this.pod.spec?.volumes?.[0].projected?.sources ?? []) {
      for (const [name, content] of await this.readProjection(source)) {
        const file = path.join(directory, name);
        fs.mkdirSync(path.dirname(file), { recursive: true });
        fs.writeFileSync(`${file}.new`, content);
        fs.renameSync(`${file}.new`, file);
      }
    }
  }

  async recordFailedMount(cause: string): Promise<void> {
    const { name, uid, namespace } = this;
    await namespace.client.create(namespace.getPath('events'), {
      metadata: { generateName: `${name}-` },
      involvedObject: { kind: 'Pod', namespace: namespace.name, name, uid },
      type: 'Warning',
      reason: 'FailedMount',
      message: `MountVolume.SetUp failed for volume "credentials" : ${cause}`,
    });
  }

  setState(state: V1ContainerState): Promise<void> {
    const { running, terminated } = state;
    const [{ name, image }] = this.pod.spec?.containers ?? [];
    const finalPhase = terminated?.exitCode === 0 ? 'Succeeded' : 'Failed';
    const status = running ? 'True' : 'False';
    return this.setStatus({
      phase: terminated ? finalPhase : running ? 'Running' : 'Pending',
      conditions: ['Ready', 'ContainersReady'].map((type) => ({ type, status })),
      containerStatuses: [{ name, image, imageID: '', ready: !!running, restartCount: 0, state }],
    });
  }

  async setStatus(status: object): Promise<void> {
    const edits = Object.entries(status).map(([key, value]) => {
      return { op: 'add' as const, path: `/status/${key}`, value };
    });
    await this.namespace.client
      .patch(this.getPath('status'), edits)
      .catch(ignoreReasons('NotFound'));
  }

  async isTerminating(): Promise<boolean> {
    return !!(await this.namespace.client.get<V1Pod>(this.getPath())).metadata?.deletionTimestamp;
  }

  /** A zero `gracePeriodSeconds` completes a deletion as a kubelet does, or force-deletes the pod. */
  async delete(gracePeriodSeconds = 0): Promise<void> {
    await this.namespace.client.delete(this.getPath(), { gracePeriodSeconds });
  }

  private async readProjection(source: V1VolumeProjection): Promise<[string, string | Buffer][]> {
    const { serviceAccountToken: token, secret, configMap } = source;
    if (token) return [[token.path, (this.token ??= await this.requestToken(token.audience))]];
    const kind = secret ? 'secret' : 'configmap';
    const { name = '', items = [] } = secret ?? configMap ?? {};
    const object = await this.namespace.client.find<{ data?: Record<string, string> }>(
      this.namespace.getPath(`${kind}s`, name),
    );
    if (!object) throw new Error(`${kind} "${name}" not found`);
    return items.map(({ key, path: getPath }) => {
      const value = object.data?.[key];
      if (value === undefined) throw new Error(`references non-existent ${kind} key: ${key}`);
      return [getPath, secret ? Buffer.from(value, 'base64') : value];
    });
  }

  async requestToken(audience?: string): Promise<string> {
    const { name, uid, namespace } = this;
    const account = this.pod.spec?.serviceAccountName ?? 'default';
    const boundObjectRef = { apiVersion: 'v1', kind: 'Pod', name, uid };
    const spec = { audiences: audience ? [audience] : [], boundObjectRef };
    const request = { spec, status: undefined as unknown as { token: string } };
    const getPath = namespace.getPath('serviceaccounts', account, 'token');
    return (await namespace.client.create(getPath, request)).status.token;
  }

  private getPath(...subresource: string[]): string {
    return this.namespace.getPath('pods', this.name, ...subresource);
  }
}
