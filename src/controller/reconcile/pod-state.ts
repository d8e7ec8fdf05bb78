import type { CoreV1EventList, V1PodStatus } from '@kubernetes/client-node';
import type { Problem } from '../../common/errors';
import type { KubernetesClient } from '../kubernetes/client';
import type { KubernetesObject } from '../kubernetes/informer';
import { paths, appendQuery } from '../kubernetes/paths';
import { WORKER_CONTAINER_NAME } from './pod-template';

export interface Pod extends KubernetesObject {
  metadata: KubernetesObject['metadata'] & {
    annotations?: Record<string, string>;
    /** When its grace period ends. */
    deletionTimestamp?: string;
  };
  spec?: { nodeName?: string };
  status?: V1PodStatus;
}

const NORMAL_WAITING_REASONS = ['ContainerCreating', 'PodInitializing'];

/** Not the pod's phase, which an injected sidecar would keep at Running. */
const getContainerState = ({ status }: Pod) =>
  status?.containerStatuses?.find(({ name }) => name === WORKER_CONTAINER_NAME)?.state;

const findCondition = ({ status }: Pod, type: string) =>
  status?.conditions?.find((condition) => condition.type === type);

/** Returns Unix milliseconds, or `undefined` if the worker container is not running. */
export function getContainerStartTime(pod: Pod): number | undefined {
  const running = getContainerState(pod)?.running;
  return running && new Date(running.startedAt ?? 0).getTime();
}

export const isPodTerminated = (pod: Pod) =>
  !!getContainerState(pod)?.terminated || ['Succeeded', 'Failed'].includes(pod.status?.phase ?? '');

/** Whether the kubelet observed the process exit. A pod can be marked terminated without that. */
export function isExitConfirmed(pod: Pod): boolean {
  const terminated = getContainerState(pod)?.terminated;
  return !!terminated && terminated.reason !== 'ContainerStatusUnknown';
}

/** `pod` must be terminated. */
export function getTerminationCause(pod: Pod): Problem {
  const { name } = pod.metadata;
  const { reason, exitCode, message = '' } = getContainerState(pod)?.terminated ?? {};
  if (reason === 'OOMKilled') {
    const hint = 'Raise spec.worker.resources.limits.memory';
    return { reason: 'OutOfMemory', message: `Pod ${name} ran out of memory. ${hint}` };
  }
  const lastLine = message.trim().split('\n').pop()?.slice(0, 500);
  const messageParts = pod.status?.reason
    ? [`Pod ${name} ended (${pod.status.reason})`, pod.status.message]
    : [`Pod ${name} exited with code ${exitCode}`, lastLine];
  return { reason: 'WorkerFailed', message: messageParts.filter(Boolean).join(': ') };
}

/** Returns the problem that the status of a non-terminated `pod` shows, if any. */
export function findPodProblem(pod: Pod): Problem | undefined {
  const { name } = pod.metadata;
  const scheduled = findCondition(pod, 'PodScheduled');
  if (scheduled?.status === 'False') {
    return {
      reason: 'Unschedulable',
      message: `Pod ${name} cannot be scheduled: ${scheduled.message}`,
    };
  }
  const { reason, message } = getContainerState(pod)?.waiting ?? {};
  if (reason && !NORMAL_WAITING_REASONS.includes(reason)) {
    return {
      reason: reason.includes('Image') ? 'ImageUnavailable' : 'PodCannotStart',
      message: `Pod ${name} cannot start: ${message ?? reason}`,
    };
  }
  // The node controller sets only Ready to False; a running kubelet sets both conditions.
  const containersReady = findCondition(pod, 'ContainersReady')?.status === 'True';
  if (containersReady && findCondition(pod, 'Ready')?.status === 'False') {
    const message = `Node ${pod.spec?.nodeName} is unreachable. Pod ${name} will be replaced`;
    return { reason: 'NodeLost', message };
  }
  return undefined;
}

/** The kubelet reports a missing Secret or a network failure only in Events. */
export async function findStartupProblem(
  client: KubernetesClient,
  { metadata }: Pod,
): Promise<Problem | undefined> {
  const fieldSelector = `involvedObject.uid=${metadata.uid},type=Warning`;
  const path = appendQuery(paths.events(metadata.namespace), { fieldSelector });
  const { items } = await client.get<CoreV1EventList>(path);
  const notFoundEvent = items.find(({ message = '' }) => /not found|non-existent/.test(message));
  const event = notFoundEvent ?? items.filter(({ reason }) => reason !== 'FailedScheduling').pop();
  if (!event) return undefined;
  return {
    reason: notFoundEvent?.reason === 'FailedMount' ? 'SecretMissing' : 'PodCannotStart',
    message: `Pod ${metadata.name} cannot start: ${event.message}`,
  };
}
