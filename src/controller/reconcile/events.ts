import { API_VERSION, KIND, StreamingJob } from '../../api/resource';
import { describeError, Problem } from '../../common/errors';
import { log } from '../../common/log';
import type { KubernetesClient } from '../kubernetes/client';
import { getObjectKey } from '../kubernetes/informer';
import { paths } from '../kubernetes/paths';
import { createOwnedName } from '../state/owned-objects';

/** A flapping job gets at most one Event per reason and generation in this interval. */
const DEDUPLICATION_WINDOW_MS = 60_000;

/** Writes and logs Events. A failed write is logged and otherwise ignored. */
export class EventRecorder {
  private readonly recentKeys = new Set<string>();

  constructor(private readonly client: KubernetesClient) {}

  /** Pass `namespace` if the job's namespace is terminating, which would delete the Event. */
  async recordEvent(
    job: StreamingJob,
    type: 'Normal' | 'Warning',
    { reason, message }: Problem,
    namespace = job.metadata.namespace,
  ): Promise<void> {
    const { name, uid, generation } = job.metadata;
    const key = `${uid}/${generation}/${reason}`;
    if (this.recentKeys.has(key)) return;
    this.recentKeys.add(key);
    setTimeout(() => this.recentKeys.delete(key), DEDUPLICATION_WINDOW_MS).unref();
    log[type === 'Normal' ? 'info' : 'warn']({ job: getObjectKey(job.metadata), reason }, message);
    const now = new Date().toISOString();
    const event = {
      metadata: { generateName: createOwnedName(job.metadata, '') },
      involvedObject: { apiVersion: API_VERSION, kind: KIND, namespace, name, uid },
      source: { component: 'doris-streaming-operator' },
      type,
      reason,
      message,
      count: 1,
      firstTimestamp: now,
      lastTimestamp: now,
    };
    await this.client.create(paths.events(namespace), event).catch((error: unknown) => {
      log.warn(
        { job: getObjectKey(job.metadata), error: describeError(error) },
        'Failed to write an Event',
      );
    });
  }
}
