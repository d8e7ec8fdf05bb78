import { readFile, rename, writeFile } from 'fs/promises';
import type { Requests } from '../../api/worker-protocol';
import { JobState, resolveSymlinks } from './state-file';

// Without a cluster, a request such as a resync comes from the manifest or from a command.

/**
 * Returns the stored requests, merged with those that commands made since the state was written.
 */
export async function readLatestRequests(file: string, { requests, uid }: JobState) {
  return mergeRequests(requests, 'command', await readRequests(file, uid));
}

/** The equivalent of annotating a job. The worker reads `FILE.requests`, now or when it starts. */
export async function writeFileRequest(file: string, uid: string, request: Requests) {
  const realPath = await resolveSymlinks(file);
  const requests = { ...(await readRequests(realPath, uid)), ...request };
  const temporaryPath = `${realPath}.requests.${process.pid}`;
  await writeFile(temporaryPath, JSON.stringify({ uid, requests }));
  await rename(temporaryPath, `${realPath}.requests`);
}

async function readRequests(file: string, uid: string): Promise<Requests> {
  const stored = await readFile(`${file}.requests`, 'utf8')
    .then(JSON.parse)
    .catch(() => undefined);
  return stored?.uid === uid ? stored.requests : {};
}

/**
 * Applies the `values` that changed in `origin`, so one origin never reverts the other's request.
 */
export function mergeRequests(
  requests: JobState['requests'],
  origin: 'manifest' | 'command',
  values: Requests,
): JobState['requests'] {
  const changedEntries = Object.entries(values).filter(
    ([key, value]) => value !== requests[origin][key],
  );
  const changedRequests = Object.fromEntries(changedEntries);
  return {
    ...requests,
    current: { ...requests.current, ...changedRequests },
    [origin]: { ...requests[origin], ...changedRequests },
  };
}
