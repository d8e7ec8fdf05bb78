import type { V1Container, V1Pod, V1Toleration, V1VolumeProjection } from '@kubernetes/client-node';
import { LABELS } from '../../api/resource';
import type { JobSpec, KeyRef, WorkerSpec } from '../../api/spec';
import type { WorkerStatus } from '../../api/status';
import {
  getCredentialPath,
  TERMINATION_GRACE_SECONDS,
  TOKEN_FILE,
  WORKER_METRICS_PORT,
} from '../../api/worker-pod';
import { TOKEN_AUDIENCE } from '../endpoint/pod-identity';
import type { OperatorOptions } from '../options';
import { hashValues, JobIdentity, createOwnedMetadata } from '../state/owned-objects';

export const WORKER_CONTAINER_NAME = 'worker';
const MOUNT_PATH = '/var/run/streamingjob';

/** Workers are fenced, so eviction from a lost node need not wait the default five minutes. */
const LOST_NODE_TOLERATIONS = ['not-ready', 'unreachable'].map((state) => ({
  key: `node.kubernetes.io/${state}`,
  operator: 'Exists',
  effect: 'NoExecute',
  tolerationSeconds: 60,
}));

/** Covers every operator setting that a running worker depends on. */
export const getTemplateDigest = (options: OperatorOptions) =>
  hashValues(
    options.workerImage,
    options.workerImagePullPolicy,
    options.workerImagePullSecret,
    options.workerDefaults,
    options.controllerUrl,
    options.maxConcurrentLoads,
  );

export function buildWorkerPod(
  job: JobIdentity,
  spec: JobSpec,
  { pod: name, task }: WorkerStatus,
  options: OperatorOptions,
  hasStagingTable = false,
): V1Pod {
  const defaults = options.workerDefaults;
  const settings = { ...defaults, ...spec.worker };
  const metadata = createOwnedMetadata(job, name, 'worker');
  const tolerations = (settings.tolerations ?? []) as V1Toleration[];
  const token = { audience: TOKEN_AUDIENCE, expirationSeconds: 3600, path: TOKEN_FILE };
  const credentials = buildCredentialSources(spec, task !== 'run' && !hasStagingTable);
  return {
    metadata: {
      ...metadata,
      labels: { ...defaults.labels, ...settings.labels, ...metadata.labels, [LABELS.task]: task },
      // The label contains only a prefix of a long name.
      annotations: { ...defaults.annotations, ...settings.annotations, [LABELS.job]: job.name },
      // A foreground deletion of the job would immediately delete an owned cleanup pod.
      ownerReferences: task === 'cleanup' ? [] : metadata.ownerReferences,
    },
    spec: {
      // Each process runs in a new pod, so the pod's identity fences the process.
      restartPolicy: 'Never',
      terminationGracePeriodSeconds: TERMINATION_GRACE_SECONDS,
      automountServiceAccountToken: false,
      enableServiceLinks: false,
      serviceAccountName: settings.serviceAccountName,
      priorityClassName: settings.priorityClassName,
      nodeSelector: settings.nodeSelector,
      affinity: settings.affinity,
      tolerations: tolerations.concat(
        LOST_NODE_TOLERATIONS.filter(
          ({ key }) => !tolerations.some((toleration) => toleration.key === key),
        ),
      ),
      imagePullSecrets: options.workerImagePullSecret.map((name) => ({ name })),
      securityContext: { runAsNonRoot: true, seccompProfile: { type: 'RuntimeDefault' } },
      containers: [buildContainer(job, settings, options)],
      volumes: [
        {
          name: 'credentials',
          projected: {
            defaultMode: 0o444,
            sources: [{ serviceAccountToken: token }, ...credentials],
          },
        },
      ],
    },
  };
}

function buildContainer(
  job: JobIdentity,
  settings: WorkerSpec,
  options: OperatorOptions,
): V1Container {
  return {
    name: WORKER_CONTAINER_NAME,
    image: options.workerImage,
    imagePullPolicy: options.workerImagePullPolicy,
    args: [
      'worker',
      `--job=${job.name}`,
      `--controller-url=${options.controllerUrl}`,
      `--credentials=${MOUNT_PATH}`,
    ],
    ports: [{ name: 'metrics', containerPort: WORKER_METRICS_PORT }],
    livenessProbe: {
      // The client's types do not support IntOrString.
      httpGet: { path: '/healthz', port: 'metrics' as never },
      periodSeconds: 15,
      timeoutSeconds: 10,
      failureThreshold: 6,
    },
    resources: settings.resources as V1Container['resources'],
    securityContext: {
      allowPrivilegeEscalation: false,
      readOnlyRootFilesystem: true,
      capabilities: { drop: ['ALL'] },
    },
    terminationMessagePolicy: 'FallbackToLogsOnError',
    volumeMounts: [{ name: 'credentials', mountPath: MOUNT_PATH, readOnly: true }],
  };
}

/** Mounts only the referenced keys. None is optional, so a missing key fails the pod's startup. */
function buildCredentialSources(
  { source, target }: JobSpec,
  sourceOnly: boolean,
): V1VolumeProjection[] {
  const database = source.mysql ?? source.postgres;
  const doris = sourceOnly ? undefined : target;
  const certificates = [database?.sslRootcert, doris?.tls?.ca];
  const secrets = [
    database?.passwordSecretRef,
    doris?.passwordSecretRef,
    source.s3?.accessKeySecretRef,
    source.s3?.secretKeySecretRef,
    source.s3?.sessionTokenSecretRef,
    ...certificates.map((ref) => ref?.secretKeyRef),
  ];
  const configMaps = certificates.map((ref) => ref?.configMapKeyRef);
  return [
    ...buildProjections('secret', secrets).map((secret) => ({ secret })),
    ...buildProjections('configmap', configMaps).map((configMap) => ({ configMap })),
  ];
}

function buildProjections(kind: 'secret' | 'configmap', refs: (KeyRef | undefined)[]) {
  const byPath = new Map(refs.flatMap((ref) => (ref ? [[getCredentialPath(kind, ref), ref]] : [])));
  return [...byPath].map(([path, { name, key }]) => ({ name, items: [{ key, path }] }));
}
