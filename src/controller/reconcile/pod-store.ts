import { LABELS } from '../../api/resource';
import type { KubernetesClient } from '../kubernetes/client';
import { Informer, getObjectKey } from '../kubernetes/informer';
import { paths } from '../kubernetes/paths';
import { Pod, isExitConfirmed } from './pod-state';

/** Long enough for the reconcile that follows a pod's deletion, also behind a full queue. */
const EXIT_RECORD_TTL_MS = 10 * 60_000;

/** The pods of all jobs, indexed by job key. */
export class PodStore {
  readonly informer: Informer<Pod>;
  private readonly podsByJob = new Map<string, Map<string, Pod>>();
  private readonly exitedUids = new Set<string>();

  constructor(
    private readonly client: KubernetesClient,
    namespaces: (string | undefined)[],
    onChange: (jobKey: string) => void,
  ) {
    this.informer = new Informer<Pod>(client, {
      paths: namespaces.map((namespace) => paths.pods(namespace)),
      labelSelector: LABELS.jobUid,
      onChange: (before, after) => {
        if (before) onChange(this.removeFromIndex(before));
        if (after) onChange(this.addToIndex(after));
      },
    });
  }

  listJobKeys(): string[] {
    return [...this.podsByJob.keys()];
  }

  listJobPods(jobKey: string): Pod[] {
    return [...(this.podsByJob.get(jobKey)?.values() ?? [])];
  }

  /** Queries the API server on a cache miss, since the watch may lag. */
  async find(namespace: string, name: string): Promise<Pod | undefined> {
    const cached = this.informer.get(getObjectKey({ namespace, name }));
    return cached ?? this.client.find<Pod>(paths.pods(namespace, name));
  }

  /** Whether the deleted pod with `uid` had a confirmed exit. */
  hasObservedExit(uid: string): boolean {
    return this.exitedUids.has(uid);
  }

  /** With `force`, it does not wait for the kubelet. */
  async delete({ metadata }: Pod, force = false): Promise<void> {
    if (metadata.deletionTimestamp && !force) return;
    const pod = await this.client.delete<Pod>(paths.pods(metadata.namespace, metadata.name), {
      preconditions: { uid: metadata.uid },
      gracePeriodSeconds: force ? 0 : undefined,
    });
    if (pod) this.informer.update(pod);
  }

  private addToIndex(pod: Pod): string {
    pod.spec = { nodeName: pod.spec?.nodeName };
    const key = getJobKey(pod);
    this.podsByJob.set(key, (this.podsByJob.get(key) ?? new Map()).set(pod.metadata.name, pod));
    return key;
  }

  private removeFromIndex(pod: Pod): string {
    const key = getJobKey(pod);
    const jobPods = this.podsByJob.get(key);
    jobPods?.delete(pod.metadata.name);
    if (jobPods?.size === 0) this.podsByJob.delete(key);
    if (isExitConfirmed(pod)) {
      const { uid } = pod.metadata;
      this.exitedUids.add(uid);
      setTimeout(() => this.exitedUids.delete(uid), EXIT_RECORD_TTL_MS).unref();
    }
    return key;
  }
}

const getJobKey = ({ metadata }: Pod) =>
  getObjectKey({ namespace: metadata.namespace, name: metadata.annotations?.[LABELS.job] ?? '' });
