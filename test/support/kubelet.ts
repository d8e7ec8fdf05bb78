import type { V1Pod } from '@kubernetes/client-node';
import { ChildProcess, spawn } from 'child_process';
import { once } from 'events';
import fs from 'fs';
import os from 'os';
import { sleep } from '../../src/common/async';
import { Informer, KubernetesObject } from '../../src/controller/kubernetes/informer';
import { reservePort, Sandbox } from '../stack';
import { LOOPBACK } from '../stack/ports';
import type { Namespace } from './cluster';
import { PROGRAM } from './operator';
import { PodLifecycle } from './pod-lifecycle';

const SYNC_INTERVAL_MS = 500;

interface RunningPod {
  process?: ChildProcess;
  metricsUrl?: string;
  deleted: AbortController;
  /** Simulates a partitioned node: the process is not signalled when its pod is deleted. */
  isPartitioned?: boolean;
  done?: Promise<void>;
}

/** Simulates the scheduler and kubelet for a namespace: each pod runs as a local process. */
export class Kubelet {
  /** By pod name, including deleted pods. */
  readonly pods = new Map<string, RunningPod>();
  private readonly sandbox = new Sandbox('kubelet');
  private readonly informer: Informer<V1Pod & KubernetesObject>;

  /** `env` is added to each worker's environment. */
  constructor(private readonly namespace: Namespace, private readonly env = {}) {
    this.informer = new Informer(namespace.client, {
      paths: [namespace.getPath('pods')],
      onChange: (before, after) => {
        const pod = (after ?? before) as V1Pod & KubernetesObject;
        const running = this.pods.get(pod.metadata.name) ?? this.admitPod(pod);
        if (!after || pod.metadata.deletionTimestamp) running.deleted.abort();
      },
    });
    this.informer.start();
  }

  /** Sends a signal to the pod's process. */
  signal(pod: string, signal: NodeJS.Signals): void {
    if (!this.pods.get(pod)?.process?.kill(signal)) throw new Error(`Pod ${pod} is not running`);
  }

  /** Returns the log of `pod`, or by default of all pods, including deleted ones. */
  readLog(pod?: string): string {
    const files = (pod ? [pod] : [...this.pods.keys()]).map((x) =>
      this.sandbox.resolvePath(`${x}.log`),
    );
    return files.map((file) => (fs.existsSync(file) ? fs.readFileSync(file, 'utf8') : '')).join('');
  }

  async stop(): Promise<void> {
    this.informer.stop();
    for (const { process, deleted } of this.pods.values()) {
      deleted.abort();
      process?.kill('SIGKILL');
    }
    await Promise.all([...this.pods.values()].map(({ done }) => done));
    await this.sandbox.stop();
  }

  private admitPod(pod: V1Pod): RunningPod {
    const lifecycle = new PodLifecycle(this.namespace, pod);
    const running: RunningPod = { deleted: new AbortController() };
    this.pods.set(lifecycle.name, running);
    running.done = this.runPod(lifecycle, running);
    return running;
  }

  private async runPod(lifecycle: PodLifecycle, running: RunningPod): Promise<void> {
    const { signal: deleted } = running.deleted;
    const volume = this.sandbox.resolvePath(lifecycle.name);
    // The API server may be unavailable temporarily, or permanently at the end of a test.
    const retryUntilDeleted = async (step: () => Promise<void>) => {
      do {
        if (
          await step().then(
            () => true,
            () => false,
          )
        )
          return;
        await sleep(SYNC_INTERVAL_MS, deleted);
      } while (!deleted.aborted);
    };
    await retryUntilDeleted(() => lifecycle.bind());
    await retryUntilDeleted(() => lifecycle.setState({ waiting: { reason: 'ContainerCreating' } }));
    await retryUntilDeleted(() =>
      lifecycle.mount(volume).catch(async (error: Error) => {
        await lifecycle.recordFailedMount(error.message);
        throw error;
      }),
    );
    if (!deleted.aborted) {
      const exit = await this.launchProcess(lifecycle, running, volume);
      await retryUntilDeleted(() => lifecycle.setState({ running: {} }));
      const terminated = await this.superviseProcess(lifecycle, running, volume, exit);
      await retryUntilDeleted(() => lifecycle.setState({ terminated }));
    }
    if (!deleted.aborted) await once(deleted, 'abort');
    await retryUntilDeleted(() => lifecycle.delete());
  }

  private async launchProcess({ pod, name }: PodLifecycle, running: RunningPod, volume: string) {
    const [{ args = [], volumeMounts = [] }] = pod.spec?.containers ?? [];
    const port = await reservePort();
    const localArgs = args.map((arg) => arg.replace(volumeMounts[0].mountPath, volume));
    const worker = [PROGRAM, ...localArgs, `--address=${LOOPBACK}`, `--metrics-port=${port}`];
    const readLog = fs.openSync(this.sandbox.resolvePath(`${name}.log`), 'a');
    // So that no worker outlives a test run that is killed.
    const child = spawn('setpriv', ['--pdeathsig=KILL', process.execPath, ...worker], {
      env: { PATH: process.env.PATH, AWS_EC2_METADATA_DISABLED: 'true', ...this.env },
      stdio: ['ignore', readLog, readLog],
    });
    fs.closeSync(readLog);
    Object.assign(running, { process: child, metricsUrl: `http://${LOOPBACK}:${port}` });
    const exited = new AbortController();
    child.on('exit', () => exited.abort());
    return exited.signal;
  }

  /** Syncs the volume until the process exits, and terminates the process on pod deletion. */
  private async superviseProcess(
    lifecycle: PodLifecycle,
    running: RunningPod,
    volume: string,
    exited: AbortSignal,
  ) {
    const child = running.process as ChildProcess;
    const { signal: deleted } = running.deleted;
    while (!exited.aborted && (!deleted.aborted || running.isPartitioned)) {
      await lifecycle.mount(volume).catch(() => undefined);
      await sleep(SYNC_INTERVAL_MS, exited);
    }
    child.kill('SIGTERM');
    await sleep((lifecycle.pod.spec?.terminationGracePeriodSeconds ?? 30) * 1000, exited);
    child.kill('SIGKILL');
    if (!exited.aborted) await once(exited, 'abort');
    const exitCode = child.exitCode ?? 128 + os.constants.signals[child.signalCode ?? 'SIGKILL'];
    return exitCode === 0
      ? { exitCode, reason: 'Completed' }
      : { exitCode, reason: 'Error', message: this.readLog(lifecycle.name).slice(-2048) };
  }
}
