import { collectDefaultMetrics } from 'prom-client';
import type { StreamingJob } from '../api/resource';
import { sleep } from '../common/async';
import { serveMetrics } from '../common/http-server';
import { log } from '../common/log';
import { AssignmentHandler } from './endpoint/assignments';
import { PodAuthenticator } from './endpoint/pod-identity';
import { ReportHandler } from './endpoint/reports';
import { serveWorkers } from './endpoint/server';
import { KubernetesClient } from './kubernetes/client';
import { Informer, getObjectKey } from './kubernetes/informer';
import { ClusterConnection } from './kubernetes/kubeconfig/connection';
import { resolveContext } from './kubernetes/kubeconfig/context';
import { LeaderElection } from './kubernetes/leader-election';
import { paths } from './kubernetes/paths';
import { WorkQueue } from './kubernetes/work-queue';
import { apiRequestCounter, registerScrapeMetrics, reconcileSeconds, registry } from './metrics';
import type { OperatorOptions } from './options';
import { JobAdmission } from './reconcile/admission';
import { serializeReconcileInputs } from './reconcile/reconcile-context';
import { PodStore } from './reconcile/pod-store';
import { Reconciler } from './reconcile/reconciler';
import { HistoryWriter } from './state/history';

const CONCURRENT_RECONCILES = 8;

/** One replica. Every replica serves workers and runs informers; only the leader reconciles. */
export class Operator {
  private readonly client: KubernetesClient;
  private readonly jobs: Informer<StreamingJob>;
  private readonly pods: PodStore;
  private readonly admission: JobAdmission;
  private readonly reconciler: Reconciler;
  private readonly election: LeaderElection;
  private readonly queue = new WorkQueue(CONCURRENT_RECONCILES, (key) => this.reconcile(key));
  private readonly jobsWithWorker = new Set<string>();

  constructor(private readonly options: OperatorOptions) {
    const connection = new ClusterConnection(resolveContext());
    const createClient = () =>
      new KubernetesClient(connection, (method, code) => apiRequestCounter.inc({ method, code }));
    this.client = createClient();
    const namespaces = options.watchNamespace.length > 0 ? options.watchNamespace : [undefined];
    const enqueueJob = (key: string) => this.queue.add(key);
    this.jobs = new Informer(this.client, {
      paths: namespaces.map((namespace) => paths.jobs(namespace)),
      onChange: (before, after) => this.handleJobChange(before, after),
    });
    this.pods = new PodStore(this.client, namespaces, enqueueJob);
    this.admission = new JobAdmission(options.maxJobs, () => this.jobs.getAll(), enqueueJob);
    this.reconciler = new Reconciler(this.client, this.jobs, this.pods, this.admission, options);
    // A separate connection pool, so that a Lease renewal never queues behind checkpoint writes.
    this.election = new LeaderElection(createClient(), options, () => this.handleElected());
  }

  async run(signal: AbortSignal): Promise<void> {
    const { client, options, election } = this;
    collectDefaultMetrics({ register: registry });
    registerScrapeMetrics({
      listJobs: () => (election.isLeader ? this.jobs.getAll() : []),
      isLeader: () => election.isLeader,
      getQueueDepth: () => this.queue.depth,
    });
    const history = new HistoryWriter(client, options.taskRecords);
    const workerServer = await serveWorkers(options, {
      authenticator: new PodAuthenticator(client),
      assignments: new AssignmentHandler(client, options.maxConcurrentLoads),
      reports: new ReportHandler(client, history, () => this.pauseMs),
    });
    const metricsAddress = { address: options.address, port: options.metricsPort };
    const metricsServer = await serveMetrics(metricsAddress, registry, () => this.isSynced);
    const logFields = {
      pid: process.pid,
      port: workerServer.port,
      metricsPort: metricsServer.port,
    };
    log.info(logFields, 'The operator has started');

    const informers = [this.jobs, this.pods.informer];
    for (const informer of informers) informer.start();
    while (!this.isSynced && !signal.aborted) await sleep(50, signal);
    await election.run(signal);
    for (const informer of informers) informer.stop();
    await workerServer.close();
    await history.flushAll();
    await metricsServer.close();
  }

  private get isSynced(): boolean {
    return this.jobs.isSynced && this.pods.informer.isSynced;
  }

  /** The per-worker delay that enforces the status write rate. Equal on every replica. */
  private get pauseMs(): number {
    return Math.ceil((1000 * this.jobsWithWorker.size) / this.options.statusWritesPerSecond);
  }

  private handleJobChange(before?: StreamingJob, after?: StreamingJob): void {
    const key = getObjectKey(((after ?? before) as StreamingJob).metadata);
    if (after?.status?.worker?.task === 'run') this.jobsWithWorker.add(key);
    else this.jobsWithWorker.delete(key);
    if (before && after && serializeReconcileInputs(before) === serializeReconcileInputs(after))
      return;
    const isEdited = before?.metadata.generation !== after?.metadata.generation;
    if (isEdited || after?.status?.finishTime) this.admission.invalidate();
    this.queue.add(key);
  }

  private handleElected(): void {
    log.info('This replica is now the leader');
    this.reconciler.leaderStartTime = Date.now();
    const keys = [
      ...this.jobs.getAll().map((job) => getObjectKey(job.metadata)),
      ...this.pods.listJobKeys(),
    ];
    for (const key of keys) this.queue.add(key);
  }

  private async reconcile(key: string): Promise<number> {
    if (!this.election.isLeader) return Infinity;
    const stopTimer = reconcileSeconds.startTimer();
    try {
      const requeueTime = await this.reconciler.reconcile(key);
      stopTimer({ result: 'success' });
      return requeueTime;
    } catch (error) {
      stopTimer({ result: 'error' });
      throw error;
    }
  }
}
