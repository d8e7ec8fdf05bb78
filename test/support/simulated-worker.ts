import type { V1Pod } from '@kubernetes/client-node';
import type { Assignment, Report } from '../../src/api/worker-protocol';
import { ControllerHost } from '../../src/worker/host/controller-host';
import type { Namespace } from './cluster';
import { PodLifecycle } from './pod-lifecycle';

/** Returns the report of a healthy job that has loaded `rows` rows. */
export function createHealthyReport(rows: number, overrides: Partial<Report> = {}): Report {
  const loadStatistic = {
    scannedRows: rows,
    loadBytes: 0,
    filteredRows: 0,
    fileNumber: 0,
    fileSize: 0,
  };
  return {
    state: 'running',
    checkpoint: { version: 1, rows },
    totals: { loadStatistic, succeedTaskCount: rows, failedTaskCount: 0, canceledTaskCount: 0 },
    observation: { lagSeconds: 0, currentOffset: `{"lsn":"${rows}"}`, sourceObjects: ['slot s1'] },
    ...overrides,
  };
}

/** A pod whose worker the test simulates, using the real `ControllerHost` and a real bound token. */
export class SimulatedWorker extends PodLifecycle {
  readonly host: ControllerHost;
  readonly job: string;
  assignment!: Assignment;

  /** The pod's volume is mounted at `directory`. */
  constructor(namespace: Namespace, pod: V1Pod, readonly directory: string) {
    super(namespace, pod);
    const args = pod.spec?.containers[0].args ?? [];
    const getFlag = (name: string) =>
      args.find((x) => x.startsWith(`--${name}=`))?.split('=')[1] ?? '';
    this.job = getFlag('job');
    this.host = this.createHost(this.job, getFlag('controller-url'));
  }

  createHost(job: string, controllerUrl: string): ControllerHost {
    return new ControllerHost({ job, controllerUrl, credentials: this.directory });
  }

  async start(): Promise<this> {
    await this.bind();
    await this.mount(this.directory);
    await this.setState({ running: {} });
    this.assignment = await this.host.getAssignment();
    return this;
  }

  exit(exitCode = 0, reason = exitCode === 0 ? 'Completed' : 'Error'): Promise<void> {
    return this.setState({ terminated: { exitCode, reason } });
  }
}
