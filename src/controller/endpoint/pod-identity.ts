import type { V1TokenReview } from '@kubernetes/client-node';
import { createHash } from 'crypto';
import { GROUP } from '../../api/resource';
import type { KubernetesClient } from '../kubernetes/client';
import { paths } from '../kubernetes/paths';

/** Differs from the API server's audience, so a worker's token grants no API access. */
export const TOKEN_AUDIENCE = GROUP;

/** A token only identifies the pod. Job ownership is checked on every call, without a cache. */
const CACHE_TTL_MS = 10 * 60_000;

export interface PodIdentity {
  namespace: string;
  name: string;
  uid: string;
}

export class PodAuthenticator {
  private readonly cache = new Map<string, PodIdentity>();

  constructor(private readonly client: KubernetesClient) {}

  /** Returns `undefined` unless `token` is valid, has `TOKEN_AUDIENCE` and is bound to a pod. */
  async authenticateToken(token: string): Promise<PodIdentity | undefined> {
    const key = createHash('sha256').update(token).digest('base64');
    const cached = this.cache.get(key);
    if (cached) return cached;
    const pod = await this.reviewToken(token);
    if (!pod) return undefined;
    this.cache.set(key, pod);
    setTimeout(() => this.cache.delete(key), CACHE_TTL_MS).unref();
    return pod;
  }

  private async reviewToken(token: string): Promise<PodIdentity | undefined> {
    const tokenReview: V1TokenReview = { spec: { token, audiences: [TOKEN_AUDIENCE] } };
    const { status } = await this.client.create(paths.tokenReviews(), tokenReview);
    if (!status?.authenticated || !status.audiences?.includes(TOKEN_AUDIENCE)) return undefined;
    const { username = '', extra = {} } = status.user ?? {};
    const namespace = /^system:serviceaccount:([^:]+):/.exec(username)?.[1];
    const name = extra['authentication.kubernetes.io/pod-name']?.[0];
    const uid = extra['authentication.kubernetes.io/pod-uid']?.[0];
    return namespace && name && uid ? { namespace, name, uid } : undefined;
  }
}
