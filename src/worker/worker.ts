import { EventEmitter, once } from 'events';
import type { JobSpec } from '../api/spec';
import type { Assignment } from '../api/worker-protocol';
import { sleep } from '../common/async';
import { describeError, Problem, toProblem } from '../common/errors';
import { log } from '../common/log';
import { LoadTimeout } from '../doris/load-timeout';
import type { Host } from './host/host';
import { runCleanup, runMeasurement } from './jobs/idle-tasks';
import type { JobRunner, JobContext } from './host/job-context';
import { setObservationSource } from './host/metrics';
import { measureSource } from './jobs/source-tasks';
import { Reporter } from './host/reporter';
import { RetryPolicy } from './host/retry-policy';
import { WatchedCredentials } from './host/watched-credentials';
import { classifyError } from './host/classify-error';

export type WorkerResult =
  | { outcome: 'finished' | 'stopped' | 'superseded' }
  | { outcome: 'stalled'; problem: Problem };

/** Shorter than the pod's termination grace period of 30 seconds. */
const STOP_GRACE_MS = 20_000;
const STALLED_POLL_MS = 1000;
const STALLED_MEASURE_INTERVAL_MS = 60_000;
/** In parentheses, because a message may end with an SQL statement. */
const MANUAL_RETRY_NOTE =
  ' (This stall is not retried automatically. If the fix changes neither the spec nor an annotation, ' +
  'give the annotation doris-streaming.dev/retry a new value.)';

/** Runs the host's job until it finishes, stalls, is stopped or is taken over by another worker. */
export async function runWorker(host: Host, signal: AbortSignal): Promise<WorkerResult> {
  const completion = new AbortController();
  let reporter: Reporter | undefined;
  const runAssignment = async () => {
    const assignment = await host.getAssignment();
    const activeReporter = (reporter = new Reporter(host, assignment));
    setObservationSource(() => activeReporter.getObservation());
    return Promise.race([
      superviseJob(host, assignment, activeReporter, signal),
      activeReporter.reportFailure,
    ]);
  };
  const waitForStopTimeout = async (): Promise<WorkerResult> => {
    if (!signal.aborted) await once(signal as unknown as EventEmitter, 'abort');
    await sleep(STOP_GRACE_MS, completion.signal);
    return { outcome: 'stopped' };
  };
  try {
    return await Promise.race([runAssignment(), waitForStopTimeout()]);
  } catch (error) {
    if (classifyError(error).action !== 'exit') throw error;
    log.warn(describeError(error));
    return { outcome: 'superseded' };
  } finally {
    reporter?.close();
    completion.abort();
  }
}

async function loadJobRunner(task: Assignment['task'], spec: JobSpec): Promise<JobRunner> {
  if (task === 'cleanup') return runCleanup;
  if (task === 'measure') return runMeasurement;
  if (spec.source.s3) return (await import('./jobs/s3')).runS3Job;
  if (spec.sql === undefined) return (await import('./jobs/mirror')).runMirror;
  return (await import('./jobs/cdc-stream')).runCdcStream;
}

async function superviseJob(
  host: Host,
  assignment: Assignment,
  reporter: Reporter,
  signal: AbortSignal,
): Promise<WorkerResult> {
  const { job, task, maxConcurrentLoads, predecessorMayLive } = assignment;
  const credentials = new WatchedCredentials(host.credentials);
  const inDoubtStatementTime = predecessorMayLive ? Date.now() : undefined;
  const retryPolicy = new RetryPolicy(job.spec, reporter);
  const context: JobContext = {
    job,
    maxConcurrentLoads,
    host,
    credentials,
    reporter,
    retryPolicy,
    loadTimeout: new LoadTimeout(),
    signal,
    inDoubtStatementTime,
  };
  const sendFinalReport = async (result: WorkerResult) => {
    reporter.close();
    await reporter.send();
    return result;
  };

  await reporter.send();
  while (!signal.aborted) {
    retryPolicy.beginAttempt();
    const requests = JSON.stringify(reporter.requests);
    credentials.reset();
    try {
      const outcome = await (await loadJobRunner(task, job.spec))(context);
      if (outcome === 'finished') reporter.setState('finished');
      return await sendFinalReport({ outcome });
    } catch (error) {
      if (classifyError(error).action === 'exit') throw error;
      const stall = retryPolicy.recordFailure(error);
      if (stall && !(await credentials.hasChanged())) {
        const shouldWait = host.keepsRunningOnStall && task === 'run';
        const retryTime = Date.now() + retryPolicy.scheduleStallRetry(stall);
        const problem = toProblem(stall);
        if (shouldWait && retryTime === Infinity) problem.message += MANUAL_RETRY_NOTE;
        reporter.setState('stalled', problem, stall.table);
        reporter.rejectVerification(`The job is stalled: ${problem.message}`);
        if (!shouldWait) return sendFinalReport({ outcome: 'stalled', problem });
        await waitWhileStalled(
          context,
          async () =>
            Date.now() >= retryTime ||
            JSON.stringify(reporter.requests) !== requests ||
            credentials.hasChanged(),
        );
      } else if (!signal.aborted) {
        log.debug({ stack: (error as Error).stack }, 'The attempt failed');
        reporter.recordRetry(error);
        await sleep(retryPolicy.scheduleRetry(), signal);
      }
    }
  }
  return sendFinalReport({ outcome: 'stopped' });
}

/** Waits until `canResume`. A stalled job's slot still retains WAL, so measuring continues. */
async function waitWhileStalled(
  context: JobContext,
  canResume: () => Promise<boolean>,
): Promise<void> {
  const unwatchedContext = { ...context, credentials: context.host.credentials };
  for (let lastMeasureTime = 0; !context.signal.aborted && !(await canResume()); ) {
    if (Date.now() - lastMeasureTime > STALLED_MEASURE_INTERVAL_MS) {
      lastMeasureTime = Date.now();
      await measureSource(unwatchedContext).catch((error: unknown) =>
        log.debug(describeError(error)),
      );
    }
    await sleep(STALLED_POLL_MS, context.signal);
  }
}
