import type { V1Status } from '@kubernetes/client-node';
import { getBackoffDelay, sleep } from '../../common/async';
import { describeError } from '../../common/errors';
import { log } from '../../common/log';
import { ApiError, hasStatusCode } from './api-error';
import type { KubernetesClient } from './client';
import { appendQuery } from './paths';

const PAGE_SIZE = 200;
const MIN_WATCH_MS = 500;
const RELIST_INTERVAL_MS = 15 * 60_000;

export interface KubernetesObject {
  metadata: { name: string; namespace: string; uid: string; resourceVersion: string };
}

interface Page<T> {
  items: T[];
  metadata: { resourceVersion: string; continue?: string };
}

export interface InformerOptions<T> {
  /** One collection for each watched namespace. */
  paths: string[];
  labelSelector?: string;
  /** The server-side watch timeout. The client aborts a watch after 1.5 times this duration. */
  watchSeconds?: number;
  /** For a deletion, `before` is the object's last state and `after` is undefined. */
  onChange(before: T | undefined, after: T | undefined): void;
}

export const getObjectKey = ({ namespace, name }: { namespace: string; name: string }) =>
  `${namespace}/${name}`;

/** A cache of the objects of one kind, kept current by list and watch requests. */
export class Informer<T extends KubernetesObject> {
  private readonly objects = new Map<string, { object: T; path: string }>();
  private readonly listedPaths = new Set<string>();
  private readonly connections = new Set<AbortController>();
  private isStopped = false;

  constructor(
    private readonly client: KubernetesClient,
    private readonly options: InformerOptions<T>,
  ) {}

  get isSynced(): boolean {
    return this.options.paths.every((path) => this.listedPaths.has(path));
  }

  get(key: string): T | undefined {
    return this.objects.get(key)?.object;
  }

  getAll(): T[] {
    return Array.from(this.objects.values(), ({ object }) => object);
  }

  /** Updates a cached object ahead of the watch, for example from the response to a write. */
  update(object: T): void {
    const cached = this.objects.get(getObjectKey(object.metadata));
    if (cached?.object.metadata.uid === object.metadata.uid) this.put(object, cached.path);
  }

  start(): void {
    for (const path of this.options.paths) void this.listAndWatch(path);
  }

  stop(): void {
    this.isStopped = true;
    for (const connection of this.connections) connection.abort();
  }

  private async listAndWatch(path: string): Promise<void> {
    for (let failureCount = 0; !this.isStopped; ) {
      try {
        let version = await this.list(path);
        for (const end = Date.now() + RELIST_INTERVAL_MS; Date.now() < end && !this.isStopped; ) {
          // A proxy that closes each watch immediately must not cause a busy loop.
          [version] = await Promise.all([this.watch(path, version), sleep(MIN_WATCH_MS)]);
          failureCount = 0;
        }
      } catch (error) {
        if (this.isStopped) return;
        if (!hasStatusCode(error, 410))
          log.warn({ path, error: describeError(error) }, 'Watch failed');
        await sleep(getBackoffDelay(failureCount++, 200, 10_000));
      }
    }
  }

  private async list(path: string): Promise<string> {
    const listedKeys = new Set<string>();
    let page: Page<T> | undefined;
    do {
      const query = { limit: `${PAGE_SIZE}`, continue: page?.metadata.continue ?? '' };
      page = await this.client.get<Page<T>>(this.buildUrl(path, query));
      for (const object of page.items) {
        listedKeys.add(getObjectKey(object.metadata));
        this.put(object, path);
      }
    } while (page.metadata.continue);
    for (const [key, cached] of this.objects) {
      if (cached.path === path && !listedKeys.has(key)) this.remove(cached.object);
    }
    this.listedPaths.add(path);
    return page.metadata.resourceVersion;
  }

  /** Returns the resource version to resume from. */
  private async watch(path: string, version: string): Promise<string> {
    const { watchSeconds = 40 } = this.options;
    const url = this.buildUrl(path, {
      watch: 'true',
      allowWatchBookmarks: 'true',
      resourceVersion: version,
      timeoutSeconds: `${watchSeconds}`,
    });
    const connection = new AbortController();
    void sleep(watchSeconds * 1500, connection.signal).then(() => connection.abort());
    this.connections.add(connection);
    try {
      let partialLine = '';
      for await (const chunk of (
        await this.client.openWatchStream(url, connection.signal)
      ).setEncoding('utf8')) {
        const lines = (partialLine + chunk).split('\n');
        partialLine = lines.pop() ?? '';
        for (const line of lines) version = this.applyEvent(JSON.parse(line), path);
      }
      return version;
    } finally {
      this.connections.delete(connection);
      connection.abort();
    }
  }

  private applyEvent(
    { type, object }: { type: string; object: T & V1Status },
    path: string,
  ): string {
    if (type === 'ERROR') throw new ApiError(object.code ?? 500, object);
    if (type === 'DELETED') this.remove(object);
    else if (type !== 'BOOKMARK') this.put(object, path);
    return object.metadata.resourceVersion;
  }

  private put(object: T, path: string): void {
    const key = getObjectKey(object.metadata);
    let before = this.get(key);
    if (before && before.metadata.uid !== object.metadata.uid) {
      this.remove(before);
      before = undefined;
    }
    if (before && getResourceVersion(before) >= getResourceVersion(object)) return;
    // Unused, and often larger than the rest.
    Reflect.deleteProperty(object.metadata, 'managedFields');
    this.objects.set(key, { object, path });
    this.options.onChange(before, object);
  }

  private remove(object: T): void {
    this.objects.delete(getObjectKey(object.metadata));
    this.options.onChange(object, undefined);
  }

  private buildUrl(path: string, query: Record<string, string>): string {
    return appendQuery(path, { labelSelector: this.options.labelSelector ?? '', ...query });
  }
}

const getResourceVersion = (object: KubernetesObject) => BigInt(object.metadata.resourceVersion);
