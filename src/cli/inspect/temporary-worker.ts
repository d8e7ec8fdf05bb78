import {
  isResultForRequest,
  isVerificationPending,
  TVF_NOT_VERIFIABLE_MESSAGE,
  Verification,
} from '../../api/verification';
import { log, getLogLevel } from '../../common/log';
import { FileHost } from '../../worker/host/file-host';
import { runWorker } from '../../worker/worker';
import { readManifest } from '../manifest/manifest';
import type { JobSummary } from './job-store';

/** Runs a manifest's job for the duration of a verification, when no other process runs it. */
export async function createTemporaryWorker(
  manifest: string,
  name: string | undefined,
  stateFile: string,
) {
  const { job, credentials } = await readManifest(manifest, name);
  if (job.spec.sql !== undefined) throw new Error(TVF_NOT_VERIFIABLE_MESSAGE);
  if (job.spec.suspend) {
    throw new Error(`Job ${job.name} is suspended; set spec.suspend to false to verify it`);
  }
  async function runUntilVerified(
    request: string,
    { phase }: JobSummary,
    onProgress: (progress: Verification) => void,
  ): Promise<void> {
    log.level = getLogLevel('warn');
    const abortController = new AbortController();
    for (const signal of ['SIGTERM', 'SIGINT']) process.once(signal, () => abortController.abort());
    let isRequestDone = false;
    const host = await FileHost.open({
      file: stateFile,
      job,
      credentials,
      task: 'run',
      signal: abortController.signal,
      onReport({ observation: { verification } = {}, requests }) {
        if (verification && isResultForRequest(verification, request)) onProgress(verification);
        isRequestDone =
          !isVerificationPending(request, verification) || requests.current.verify !== request;
        // A finished job exits without a stop, which keeps its phase Finished.
        if (isRequestDone && phase !== 'Finished') abortController.abort();
      },
    });
    await runWorker(host, abortController.signal).finally(() => host.close());
    if (!isRequestDone)
      throw new Error('Stopped. The verification restarts when the job next runs');
  }
  return { name: job.name, runUntilAnswered: runUntilVerified };
}
