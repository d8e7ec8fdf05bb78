import { randomBytes } from 'crypto';
import fs from 'fs';
import { parse } from 'yaml';
import { API_VERSION, KIND, StreamingJob } from '../../src/api/resource';
import { ignoreReasons } from '../../src/controller/kubernetes/api-error';
import { KubernetesClient } from '../../src/controller/kubernetes/client';
import { ClusterConnection } from '../../src/controller/kubernetes/kubeconfig/connection';
import { resolveContext } from '../../src/controller/kubernetes/kubeconfig/context';
import { paths } from '../../src/controller/kubernetes/paths';
import { runProgram } from '../stack';
import { waitUntil } from './wait-until';

const CRDS = '/apis/apiextensions.k8s.io/v1/customresourcedefinitions';

function createClient(kubeconfig: string): KubernetesClient {
  return new KubernetesClient(new ClusterConnection(resolveContext({ kubeconfig })));
}

/** A new namespace at the restricted Pod Security level, with an administrator's client. */
export class Namespace {
  readonly client: KubernetesClient;

  private constructor(readonly kubeconfig: string, readonly name: string) {
    this.client = createClient(kubeconfig);
  }

  /** Also installs the CRD if it is missing. */
  static async create(kubeconfig: string, name = `test-${randomBytes(4).toString('hex')}`) {
    const namespace = new Namespace(kubeconfig, name);
    const { client } = namespace;
    const crd = parse(fs.readFileSync('crds/streamingjobs.yaml', 'utf8'));
    await client.create(CRDS, crd).catch(ignoreReasons('AlreadyExists'));
    const labels = { 'pod-security.kubernetes.io/enforce': 'restricted' };
    await client.create('/api/v1/namespaces', { metadata: { name, labels } });
    await client.create(namespace.getPath('serviceaccounts'), { metadata: { name: 'default' } });
    await waitUntil(() => client.get(paths.jobs(name)));
    return namespace;
  }

  /** Returns the API path of a core resource, such as `pods`. */
  getPath(plural: string, ...rest: string[]): string {
    return [`/api/v1/namespaces/${this.name}/${plural}`, ...rest].join('/');
  }

  async list(plural: string) {
    // eslint-disable-next-line @typescript-eslint/no-explicit-any
    return (await this.client.get<{ items: any[] }>(this.getPath(plural))).items;
  }

  runKubectl(args: string[], input?: string): Promise<string> {
    const cache = `--cache-dir=${this.kubeconfig}.cache`;
    const connection = [`--kubeconfig=${this.kubeconfig}`, cache, `--namespace=${this.name}`];
    return runProgram('kubectl', [...connection, ...args], { input });
  }

  createJob(name: string, spec: unknown) {
    const getJob = { apiVersion: API_VERSION, kind: KIND, metadata: { name }, spec };
    return this.client.create(paths.jobs(this.name), getJob as StreamingJob);
  }

  getJob(name: string): Promise<StreamingJob> {
    return this.client.get(paths.jobs(this.name, name));
  }

  /** Sets values by JSON pointer, such as `{'/spec/suspend': true}`. */
  editJob(name: string, values: Record<string, unknown>): Promise<StreamingJob> {
    const edits = Object.entries(values).map(([getPath, value]) => ({
      op: 'add',
      path: getPath,
      value,
    }));
    return this.client.patch(paths.jobs(this.name, name), edits as never);
  }

  async deleteJob(name: string): Promise<void> {
    await this.client.delete(paths.jobs(this.name, name));
  }

  /** Waits until the Ready condition has `reason` for the job's latest generation. */
  waitForReason(name: string, reason: string) {
    return waitUntil(async () => {
      const { metadata, status } = await this.getJob(name);
      const ready = status?.conditions?.[0];
      if (status?.observedGeneration === metadata.generation && ready?.reason === reason) {
        return status;
      }
      throw new Error(`Job ${name} is not ${reason}: ${JSON.stringify(status)}`);
    });
  }

  waitForDeletion(name: string): Promise<void> {
    return waitUntil(async () => {
      const getJob = await this.client.find<StreamingJob>(paths.jobs(this.name, name));
      if (getJob) throw new Error(`Job ${name} still exists: ${JSON.stringify(getJob.status)}`);
    });
  }

  async setSecret(name: string, stringData: Record<string, string>): Promise<void> {
    const secret = { metadata: { name }, stringData };
    const replaced = this.client
      .replace(this.getPath('secrets', name), secret)
      .catch(ignoreReasons('NotFound'));
    if (!(await replaced)) await this.client.create(this.getPath('secrets'), secret);
  }
}
