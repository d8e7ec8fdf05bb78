import type { V1ConfigMap } from '@kubernetes/client-node';
import { gunzipSync, gzipSync } from 'zlib';
import { z } from 'zod';
import { parseStoredJson, STORED_VERSION, Versioning } from '../../api/checkpoint';
import { keepFields } from '../../api/migrations';
import { report, Report } from '../../api/worker-protocol';
import { describeError } from '../../common/errors';
import { log } from '../../common/log';
import { hasStatusCode } from '../kubernetes/api-error';
import type { KubernetesClient } from '../kubernetes/client';
import { paths } from '../kubernetes/paths';
import { hashValues, JobIdentity, createOwnedMetadata, createOwnedName } from './owned-objects';

const DATA_KEY = 'history.json.gz';
const WRITE_ATTEMPTS = 3;
const CONFLICT_DELAY_MS = 1000;

/** A job's task history and table progress. Informational: not needed to resume the job. */
const historySchema = z.object({
  /** Oldest first. */
  tasks: report.shape.tasks.unwrap(),
  tables: report.shape.tables.unwrap(),
  /** When `tables` was reported, in ISO 8601. */
  tablesTime: z.string().optional(),
});
const historyVersioning: Versioning = { version: STORED_VERSION, migrations: { 1: keepFields } };

export type History = z.infer<typeof historySchema>;

export const getHistoryName = (job: JobIdentity) =>
  createOwnedName(job, `history-${hashValues(job.uid)}`);

/** A job without the ConfigMap has an empty history. */
export function decodeHistory(configMap: V1ConfigMap | undefined): History {
  const stored = configMap?.binaryData?.[DATA_KEY];
  if (stored === undefined) return { tasks: [], tables: [] };
  const json = gunzipSync(Buffer.from(stored, 'base64')).toString();
  return parseStoredJson('task history', historySchema, json, historyVersioning);
}

export async function readHistory(client: KubernetesClient, job: JobIdentity): Promise<History> {
  return decodeHistory(await client.find(paths.configMaps(job.namespace, getHistoryName(job))));
}

/** Buffers the history updates from each job's reports, and writes them after a delay. */
export class HistoryWriter {
  private readonly pending = new Map<string, { job: JobIdentity; update: History }>();

  constructor(private readonly client: KubernetesClient, private readonly maxTaskRecords: number) {}

  add(job: JobIdentity, { tasks = [], tables }: Report, delayMs: number): void {
    if (tasks.length === 0 && !tables) return;
    const tablesTime = tables && new Date().toISOString();
    this.scheduleWrite(job, { tasks, tables: tables ?? [], tablesTime }, delayMs);
  }

  async flush(uid: string): Promise<void> {
    const { job, update } = this.pending.get(uid) ?? {};
    if (!job || !update) return;
    this.pending.delete(uid);
    for (let attempt = 0; attempt < WRITE_ATTEMPTS; attempt++) {
      try {
        await this.writeHistory(job, update);
        return;
      } catch (error) {
        // Every 409 is a race, with another replica or over a ResourceQuota.
        if (hasStatusCode(error, 409)) continue;
        log.warn({ job: job.name, error: describeError(error) }, 'Failed to write task records');
        return;
      }
    }
    this.scheduleWrite(job, update, CONFLICT_DELAY_MS);
  }

  async flushAll(): Promise<void> {
    await Promise.all([...this.pending.keys()].map((uid) => this.flush(uid)));
  }

  private scheduleWrite(job: JobIdentity, update: History, delayMs: number): void {
    const pendingUpdate = this.pending.get(job.uid)?.update;
    this.pending.set(job.uid, {
      job,
      update: pendingUpdate ? this.mergeHistories(pendingUpdate, update) : update,
    });
    if (!pendingUpdate) setTimeout(() => this.flush(job.uid), delayMs).unref();
  }

  /** Reads first, because another replica may have served the job's earlier reports. */
  private async writeHistory(job: JobIdentity, update: History): Promise<V1ConfigMap> {
    const path = paths.configMaps(job.namespace, getHistoryName(job));
    const stored = await this.client.find<V1ConfigMap>(path);
    const history = {
      version: STORED_VERSION,
      ...this.mergeHistories(decodeHistory(stored), update),
    };
    const binaryData = { [DATA_KEY]: gzipSync(JSON.stringify(history)).toString('base64') };
    if (stored) return this.client.replace(path, { ...stored, binaryData });
    const metadata = createOwnedMetadata(job, getHistoryName(job), 'history');
    return this.client.create(paths.configMaps(job.namespace), { metadata, binaryData });
  }

  private mergeHistories(earlier: History, later: History): History {
    const allTasks = [...earlier.tasks, ...later.tasks];
    const tasks = [
      ...new Map(allTasks.map((task) => [task.taskId + task.startTime, task])).values(),
    ]
      .sort((a, b) => Date.parse(a.finishTime) - Date.parse(b.finishTime))
      .slice(-this.maxTaskRecords);
    const { tables, tablesTime } =
      (later.tablesTime ?? '') >= (earlier.tablesTime ?? '') ? later : earlier;
    return { tasks, tables, tablesTime };
  }
}
