import { parseCheckpoint, parseStored } from '../../api/checkpoint';
import { KEEP_ROWS_PREFIX, parseResyncTables } from '../../worker/tables/resync-request';
import { progressSchema } from '../../worker/tables/stored-formats';
import type { StoreOptions } from './job-store';
import { openStore } from './open-store';
import { checkTableNames } from './table-names';

/** Requests a resync of `tables`, or of all tables if it is empty. */
export async function runResyncCommand(
  name: string,
  tables: string[],
  options: StoreOptions & { keepRows?: boolean },
): Promise<void> {
  const store = await openStore(name, options);
  const { job, requests, checkpoint } = await store.read();
  if (job.sourceType === 's3') {
    throw new Error(`Job ${job.name} loads each file once, and has no table to resync`);
  }
  const knownTables = checkTableNames(job, tables);

  // A job sees only the newest request, so it must include the tables of a pending one.
  const pendingTables = getPendingTables(requests.resync, checkpoint);
  const retainedTables = pendingTables?.filter(
    (table) => knownTables.length === 0 || knownTables.includes(table),
  );
  const resyncTables =
    tables.length > 0 && retainedTables ? [...new Set([...retainedTables, ...tables])] : [];
  await store.request('resync', formatResyncRequest(resyncTables, options.keepRows));
  const description = resyncTables.length > 0 ? resyncTables.join(', ') : 'all its tables';
  console.log(`Requested that ${job.name} resync ${description}. Monitor it with status --watch.`);
}

const resyncProgressSchema = progressSchema.pick({ lastHandledResync: true }).optional();

/** Returns the tables of `request` if the job has not handled it yet. `undefined` means all. */
function getPendingTables(request: string | undefined, checkpoint: unknown): string[] | undefined {
  if (request === undefined) return [];
  const progress = checkpoint === undefined ? undefined : parseCheckpoint(checkpoint).progress;
  if (request === parseStored('checkpoint', resyncProgressSchema, progress)?.lastHandledResync)
    return [];
  try {
    return parseResyncTables(request);
  } catch {
    // An invalid request is replaced.
    return [];
  }
}

function formatResyncRequest(tables: string[], keepRows = false): string {
  const token = keepRows ? `${KEEP_ROWS_PREFIX}-${Date.now()}` : String(Date.now());
  if (tables.length === 0) return token;
  const arePlain = tables.every((table) => /^[\p{L}_][\p{L}\p{N}_$-]*$/u.test(table));
  return `${token}:${arePlain ? tables.join(',') : JSON.stringify(tables)}`;
}
