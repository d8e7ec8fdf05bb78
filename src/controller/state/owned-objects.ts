import { API_VERSION, KIND, LABELS, StreamingJob } from '../../api/resource';
import { computeDigest } from '../../common/digest';

export type JobIdentity = Pick<StreamingJob['metadata'], 'namespace' | 'name' | 'uid'>;

export const hashValues = (...values: unknown[]) => computeDigest(JSON.stringify(values));

const truncateName = (name: string, length: number) => name.slice(0, length).replace(/[-.]+$/, '');

/** Returns a name that is valid as a pod's host name. `suffix` must make it unique. */
export const createOwnedName = (job: JobIdentity, suffix: string) =>
  `${truncateName(job.name, 36).replaceAll('.', '-')}-${suffix}`;

export function createOwnedMetadata(job: JobIdentity, name: string, component: string) {
  return {
    name,
    namespace: job.namespace,
    labels: {
      'app.kubernetes.io/name': 'doris-streaming-operator',
      'app.kubernetes.io/component': component,
      [LABELS.job]: truncateName(job.name, 63),
      [LABELS.jobUid]: job.uid,
    },
    ownerReferences: [
      { apiVersion: API_VERSION, kind: KIND, name: job.name, uid: job.uid, controller: true },
    ],
  };
}
