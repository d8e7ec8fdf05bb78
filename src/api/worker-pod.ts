import { z } from 'zod';
import { report } from './worker-protocol';

// The contract between the controller and a worker pod, other than the protocol's messages.

export const WORKER_METRICS_PORT = 9090;
export const TERMINATION_GRACE_SECONDS = 30;

export const TOKEN_FILE = 'token';

/** Returns the path of a mounted key, relative to the credentials directory. */
export const getCredentialPath = (
  kind: 'secret' | 'configmap',
  ref: { name: string; key: string },
) => `${kind}/${ref.name}/${ref.key}`;

/**
 * Each is a POST to `/v1/jobs/<name>/<call>` with the pod's token. 401 and 409 mean that the pod
 * does not own the job, and 400 that the request is invalid. Any other failure is retryable.
 * A worker calls `last-task` during shutdown. The response is a cleanup assignment or null.
 */
export const WORKER_CALLS = ['assignment', 'report', 'ownership', 'last-task'] as const;
export type WorkerCall = typeof WORKER_CALLS[number];

export const workerTask = z.enum(['run', 'cleanup', 'measure']);
export type WorkerTask = z.infer<typeof workerTask>;

export const numberedReport = z.object({
  /** Numbers a pod's reports from 1, so that a delayed duplicate cannot overwrite a later one. */
  sequence: z.number().int().min(1),
  task: workerTask,
  report,
});
export type NumberedReport = z.infer<typeof numberedReport>;
