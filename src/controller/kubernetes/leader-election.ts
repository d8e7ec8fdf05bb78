import { randomUUID } from 'crypto';
import { hostname } from 'os';
import { performance } from 'perf_hooks';
import { sleep } from '../../common/async';
import { describeError } from '../../common/errors';
import { log } from '../../common/log';
import { ignoreReasons } from './api-error';
import type { KubernetesClient } from './client';
import { paths } from './paths';

interface Lease {
  metadata: { name: string; resourceVersion?: string };
  spec: { holderIdentity?: string; leaseDurationSeconds?: number; renewTime?: string };
}

export interface LeaseOptions {
  namespace: string;
  leaseName: string;
  leaseDuration: number;
}

/** A Lease expires once it is observed unchanged for its duration, so clock skew is harmless. */
export class LeaderElection {
  private readonly identity = `${hostname()}_${randomUUID()}`;
  private observed = { version: '', time: 0 };
  private leadershipExpiryTime = 0;

  constructor(
    private readonly client: KubernetesClient,
    private readonly options: LeaseOptions,
    private readonly onElected: () => void,
  ) {}

  get isLeader(): boolean {
    return performance.now() < this.leadershipExpiryTime;
  }

  /** Releases the Lease when `signal` aborts, so that another replica takes over immediately. */
  async run(signal: AbortSignal): Promise<void> {
    const logWriteError = (error: unknown) =>
      log.warn({ error: describeError(error) }, 'Failed to write the Lease');
    while (!signal.aborted) {
      await this.tryAcquireOrRenew().catch(logWriteError);
      await sleep((this.options.leaseDuration * 1000) / 7, signal);
    }
    this.leadershipExpiryTime = 0;
    await this.releaseLease().catch(logWriteError);
  }

  private async tryAcquireOrRenew(): Promise<void> {
    const { namespace, leaseName, leaseDuration } = this.options;
    const start = performance.now();
    const lease = await this.client.find<Lease>(this.path);
    if (lease && this.isHeldByAnother(lease)) {
      this.leadershipExpiryTime = 0;
      return;
    }
    const spec = {
      holderIdentity: this.identity,
      leaseDurationSeconds: leaseDuration,
      renewTime: new Date().toISOString().replace('Z', '000Z'),
    };
    const write = lease
      ? this.client.replace(this.path, { ...lease, spec })
      : this.client.create(paths.leases(namespace), { metadata: { name: leaseName }, spec });
    if (!(await write.catch(ignoreReasons('AlreadyExists', 'Conflict')))) return;
    const wasLeader = this.isLeader;
    this.leadershipExpiryTime = start + (leaseDuration * 1000 * 2) / 3;
    if (!wasLeader && this.isLeader) this.onElected();
  }

  private isHeldByAnother({ metadata, spec }: Lease): boolean {
    const { resourceVersion: version = '' } = metadata;
    if (version !== this.observed.version) this.observed = { version, time: performance.now() };
    const expiry = this.observed.time + (spec.leaseDurationSeconds ?? 0) * 1000;
    const holder = spec.holderIdentity;
    return !!holder && holder !== this.identity && performance.now() < expiry;
  }

  private async releaseLease(): Promise<void> {
    const lease = await this.client.find<Lease>(this.path);
    if (lease?.spec.holderIdentity !== this.identity) return;
    await this.client.replace(this.path, { ...lease, spec: {} });
  }

  private get path(): string {
    return paths.leases(this.options.namespace, this.options.leaseName);
  }
}
