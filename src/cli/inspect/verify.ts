import { randomBytes } from 'crypto';
import { stat } from 'fs/promises';
import {
  isResultForRequest,
  isVerificationPending,
  TVF_NOT_VERIFIABLE_MESSAGE,
  Verification,
} from '../../api/verification';
import type { VerifyRequest } from '../../api/verification';
import { sleep } from '../../common/async';
import { describeError } from '../../common/errors';
import { formatVerification, replaceControlCharacters } from '../format';
import type { JobStore, JobSummary, StoreOptions } from './job-store';
import { openStore } from './open-store';
import { ProgressBar } from './progress-bar';
import { checkTableNames } from './table-names';

export interface VerifyOptions extends StoreOptions {
  name?: string;
  repair?: boolean;
  rate?: number;
  output: 'text' | 'json';
}

const EXIT_CODES = { Equal: 0, Repaired: 0, Different: 2, Failed: 1, Running: 1 };
const POLL_MS = { file: 200, cluster: 1000 };
/** The verification continues without this process, so a short API server outage is tolerated. */
const MAX_FAILED_POLLS = 60;

/**
 * Requests a comparison of Doris with the source, waits for the result, and returns the exit code.
 */
export async function runVerifyCommand(
  jobOrManifest: string,
  tables: string[],
  options: VerifyOptions,
) {
  const { state } = options;
  const isManifest =
    jobOrManifest === '-' || (await stat(jobOrManifest).catch(() => undefined))?.isFile();
  if (isManifest && state === undefined && /^-$|\.(ya?ml|json)$/.test(jobOrManifest)) {
    throw new Error(`A manifest requires --state with the job's state file`);
  }
  const temporaryWorker =
    isManifest && state !== undefined
      ? await (
          await import('./temporary-worker')
        ).createTemporaryWorker(jobOrManifest, options.name, state)
      : undefined;
  const store = await openStore(temporaryWorker?.name ?? jobOrManifest, options);
  const { job } = await store.read();
  if (job.executeSql !== undefined || job.sourceType === 's3')
    throw new Error(TVF_NOT_VERIFIABLE_MESSAGE);
  if (!temporaryWorker) assertJobCanVerify(job);
  checkTableNames(job, tables);

  const parameters: VerifyRequest = {
    token: randomBytes(6).toString('hex'),
    tables: tables.length > 0 ? [...new Set(tables)] : undefined,
    repair: options.repair,
    rowsPerSecond: options.rate,
  };
  const request = JSON.stringify(parameters);
  await store.request('verify', request);

  const bar = new ProgressBar();
  const result = await waitForResult(store, request, bar, options, async (currentJob) => {
    if (!temporaryWorker) return assertJobCanVerify(currentJob);
    if (currentJob.isIdle)
      await temporaryWorker.runUntilAnswered(request, currentJob, (progress) =>
        bar.showProgress(progress),
      );
  }).finally(() => bar.clear());
  console.log(options.output === 'json' ? JSON.stringify(result, null, 2) : renderResult(result));
  return EXIT_CODES[result.state];
}

function assertJobCanVerify({ name, isIdle, phase, stalled, problem }: JobSummary): void {
  if (isIdle) {
    throw new Error(`No process runs ${name}; pass its manifest instead of its name`);
  }
  if (phase === 'Paused' && !stalled) throw new Error(`${name} is suspended; resume it first`);
  if (problem?.reason === 'InvalidSpec') throw new Error(`${name} cannot run: ${problem.message}`);
}

async function waitForResult(
  store: JobStore,
  request: string,
  bar: ProgressBar,
  options: StoreOptions,
  ensureWorker: (job: JobSummary) => Promise<void>,
): Promise<Verification> {
  for (
    let failureCount = 0;
    ;
    await sleep(POLL_MS[options.state === undefined ? 'cluster' : 'file'])
  ) {
    let job, requests;
    try {
      ({ job, requests } = await store.read());
      failureCount = 0;
    } catch (error) {
      if (++failureCount === MAX_FAILED_POLLS) throw error;
      bar.showMessage(describeError(error));
      continue;
    }
    const { verification, problem } = job;
    if (verification && !isVerificationPending(request, verification)) return verification;
    if (requests.verify !== request) throw new Error('Another verify request replaced this one');
    if (verification && isResultForRequest(verification, request) && !problem)
      bar.showProgress(verification);
    else bar.showMessage(problem && !job.isIdle ? problem.message : 'Waiting for the job');
    await ensureWorker(job);
  }
}

function renderResult(result: Verification): string {
  const { samples, differentRows, repairedRows = 0, unfitRows = 0, state, message } = result;
  const unlistedCount = differentRows - samples.length;
  const isRepairable = state === 'Different' && repairedRows === 0 && differentRows > unfitRows;
  const lines = [
    ...samples,
    unlistedCount > 0 && `… and ${unlistedCount} more, which the worker has logged`,
    formatVerification(result),
    message,
    isRepairable && 'Run this again with --repair to repair them.',
  ];
  return lines.flatMap((line) => (line ? [replaceControlCharacters(line)] : [])).join('\n');
}
