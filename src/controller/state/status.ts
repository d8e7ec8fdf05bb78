import type { StreamingJob } from '../../api/resource';
import type { JobStatus, WorkerStatus } from '../../api/status';
import type { KubernetesClient, PatchOperation } from '../kubernetes/client';
import { paths } from '../kubernetes/paths';

export interface StatusWrite {
  /** Expected values by JSON pointer, which must all match. `undefined` means absent. */
  preconditions: Record<string, unknown>;
  /** `undefined` removes a field. Omitted fields are unchanged. */
  set?: JobStatus;
  setInWorker?: Partial<WorkerStatus>;
}

/**
 * A compare-and-swap on `preconditions` only, so the reconciler and a busy worker never conflict
 * over a resourceVersion. Returns `undefined` if a precondition fails or the job does not exist.
 */
export function writeStatus(
  client: KubernetesClient,
  { namespace, name }: { namespace: string; name: string },
  { preconditions, set = {}, setInWorker = {} }: StatusWrite,
): Promise<StreamingJob | undefined> {
  // The API server drops a field that is set to null.
  const createOperations = (op: PatchOperation['op'], prefix: string, values: object) =>
    Object.entries(values).map(([key, value]) => ({
      op,
      path: prefix + key,
      value: value ?? null,
    }));
  return client.tryPatch<StreamingJob>(`${paths.jobs(namespace, name)}/status`, [
    ...createOperations('test', '', preconditions),
    ...createOperations('add', '/status/', set),
    ...createOperations('add', '/status/worker/', setInWorker),
  ]);
}

/** Requires the job's UID and its worker's pod name and UID to be unchanged. */
export function createWorkerPreconditions({
  metadata,
  status,
}: StreamingJob): StatusWrite['preconditions'] {
  const worker = status?.worker;
  return {
    '/metadata/uid': metadata.uid,
    ...(worker
      ? { '/status/worker/pod': worker.pod, '/status/worker/uid': worker.uid }
      : { '/status/worker': undefined }),
  };
}
