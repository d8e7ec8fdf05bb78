import type { JobStatus } from './status';
import { Requests, WORKER_REQUESTS } from './worker-protocol';

export const GROUP = 'doris-streaming.dev';
export const VERSION = 'v1alpha1';
export const API_VERSION = `${GROUP}/${VERSION}`;
export const KIND = 'StreamingJob';
export const PLURAL = 'streamingjobs';
export const SHORT_NAME = 'sjob';

export const FINALIZER = `${GROUP}/cleanup`;

/** Each new value of a request annotation triggers its action once. */
export const getRequestAnnotationKey = (request: keyof Requests | 'retry') => `${GROUP}/${request}`;

/** Labels of a job's pods and ConfigMaps. */
export const LABELS = {
  /** The job's name, truncated to the maximum length of a label value. */
  job: `${GROUP}/job`,
  jobUid: `${GROUP}/job-uid`,
  task: `${GROUP}/task`,
};

export interface StreamingJob {
  apiVersion: string;
  kind: string;
  metadata: {
    name: string;
    namespace: string;
    uid: string;
    resourceVersion: string;
    generation: number;
    creationTimestamp: string;
    deletionTimestamp?: string;
    annotations?: Record<string, string>;
    finalizers?: string[];
  };
  /** Unvalidated user input. Read it through `parseSpec`. */
  spec: unknown;
  status?: JobStatus;
}

export function parseWorkerRequests(annotations: Record<string, string> = {}): Requests {
  const requests: Requests = {};
  for (const request of WORKER_REQUESTS) {
    const value = annotations[getRequestAnnotationKey(request)];
    if (value !== undefined) requests[request] = value;
  }
  return requests;
}
