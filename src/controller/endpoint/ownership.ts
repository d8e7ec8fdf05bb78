import type { StreamingJob } from '../../api/resource';
import type { JobStatus, WorkerStatus } from '../../api/status';
import { OwnershipLostError } from '../../common/errors';
import type { KubernetesClient } from '../kubernetes/client';
import { paths } from '../kubernetes/paths';
import type { PodIdentity } from './pod-identity';

/** An authenticated pod, and the job that its request names, in the pod's namespace. */
export interface Caller {
  pod: PodIdentity;
  job: { namespace: string; name: string };
}

export type OwnedJob = StreamingJob & { status: JobStatus & { worker: WorkerStatus } };

/**
 * Reads the job from the API server, and throws `OwnershipLostError` unless the caller is its
 * worker. `allowUnregisteredPod` also accepts the assigned pod before its UID is recorded.
 */
export async function readOwnedJob(
  client: KubernetesClient,
  { pod, job: { namespace, name } }: Caller,
  allowUnregisteredPod = false,
): Promise<OwnedJob> {
  const job = await client.find<StreamingJob>(paths.jobs(namespace, name));
  const worker = job?.status?.worker;
  if (
    worker?.pod === pod.name &&
    (worker.uid === pod.uid || (allowUnregisteredPod && worker.uid === ''))
  ) {
    return job as OwnedJob;
  }
  throw new OwnershipLostError();
}
