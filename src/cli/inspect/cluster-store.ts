import { z } from 'zod';
import {
  KIND,
  getRequestAnnotationKey,
  StreamingJob,
  parseWorkerRequests,
} from '../../api/resource';
import { report } from '../../api/worker-protocol';
import { KubernetesClient, PatchOperation } from '../../controller/kubernetes/client';
import { ClusterConnection } from '../../controller/kubernetes/kubeconfig/connection';
import { resolveContext } from '../../controller/kubernetes/kubeconfig/context';
import { paths } from '../../controller/kubernetes/paths';
import { readHistory } from '../../controller/state/history';
import type { JobStore, JobSummary, StoreOptions } from './job-store';

/** The parts of a status that come from the worker; parsing drops the rest. */
const workerStatusSchema = report.shape.totals.merge(report.shape.observation).partial();
const specTextSchema = z.object({ comment: z.string(), sql: z.string() }).partial();

export function createClusterStore(name: string, options: StoreOptions): JobStore {
  const context = resolveContext(options);
  const namespace = options.namespace || context.namespace;
  const client = new KubernetesClient(new ClusterConnection(context));
  const path = paths.jobs(namespace, name);
  const fetchJob = async () => {
    const job = await client.find<StreamingJob>(path);
    if (!job) throw new Error(`There is no ${KIND} ${name} in namespace ${namespace}`);
    return job;
  };
  return {
    async read() {
      const job = await fetchJob();
      const { tasks, tables } = await readHistory(client, job.metadata);
      const requests = parseWorkerRequests(job.metadata.annotations);
      return {
        job: { ...summarizeJob(job), tables },
        tasks,
        requests,
        checkpoint: job.status?.checkpoint,
      };
    },
    async request(request, value) {
      const key = getRequestAnnotationKey(request);
      const annotationsPath = '/metadata/annotations';
      const patch: PatchOperation[] = (await fetchJob()).metadata.annotations
        ? [{ op: 'add', path: `${annotationsPath}/${key.replace('/', '~1')}`, value }]
        : [
            { op: 'test', path: annotationsPath, value: null },
            { op: 'add', path: annotationsPath, value: { [key]: value } },
          ];
      await client.patch(path, patch);
    },
  };
}

function summarizeJob({ metadata, spec, status = {} }: StreamingJob): Omit<JobSummary, 'tables'> {
  const findCondition = (type: string) =>
    status.conditions?.find((candidate) => candidate.type === type);
  const ready = findCondition('Ready');
  const { comment, sql } = specTextSchema.parse(spec);
  const notReconciled = {
    reason: 'Unseen',
    message: 'The operator has not reconciled the job yet',
  };
  const { reason, message } = ready ?? notReconciled;
  return {
    id: metadata.uid,
    name: metadata.name,
    namespace: metadata.namespace,
    createTime: metadata.creationTimestamp,
    sourceType: status.fixedFields?.['spec.source'],
    comment,
    executeSql: sql,
    phase: status.phase ?? 'Pending',
    problem: ready?.status === 'True' ? undefined : { reason, message },
    stalled: findCondition('Stalled')?.status === 'True',
    reportTime: status.checkpointTime,
    ...workerStatusSchema.parse(status),
  };
}
