import assert from 'assert';
import { setTimeout as sleep } from 'timers/promises';
import { waitUntil } from '../support/wait-until';
import { Fault, isMirror, readsDatabase, runsInserts } from './fault';
import { hasExited, ChaosJob } from './job';
import * as steps from './steps';

/** Labels retained per database when labels expire. Other jobs need their most recent ones. */
const RETAINED_LABEL_COUNT = 10;
/** How long a worker keeps running after it has sent a request that the proxy delays. */
const FREEZE_DELAY_MS = 1500;
/** After a much longer freeze, the resumed worker aborts a load that it was opening. */
const MAX_FREEZE_MS = 22_000;
/** How long a resumed worker is isolated from the operator and its source, which would fence it. */
const ISOLATION_MS = 3000;

type Worker = ReturnType<ChaosJob['findWorker']>;

/** Sends SIGSTOP if the worker reaches the step. An in-flight request may wait for `replaced`. */
type Freeze = (job: ChaosJob, replaced: Promise<void>) => Promise<Worker>;

function freezeWorker(job: ChaosJob): Worker {
  const worker = job.findWorker();
  worker?.running.process.kill('SIGSTOP');
  return worker;
}

/** The step completes, and the worker reads the response when it resumes. */
const freezeAfter =
  (step: steps.Step): Freeze =>
  async (job) => {
    let frozen: Worker;
    await step(job, () => (frozen = freezeWorker(job)), true);
    return frozen;
  };

/** The step's request is delivered only when the worker resumes. */
const freezeDuring =
  (step: steps.Step): Freeze =>
  (job, replaced) =>
    new Promise((resolve) => {
      const delayRequest = async () => {
        await sleep(FREEZE_DELAY_MS);
        resolve(freezeWorker(job));
        await replaced;
      };
      void step(job, delayRequest, false).then(() => resolve(undefined));
    });

/** Simulates a partitioned node: the pod is force-deleted, and its process receives no signal. */
async function replacePod(
  job: ChaosJob,
  { pod, running }: Worker,
  shouldExpireLabels: boolean,
): Promise<void> {
  const { ns, doris } = job.environment;
  running.isPartitioned = true;
  await waitUntil(() => ns.client.delete(ns.getPath('pods', pod), { gracePeriodSeconds: 0 }));
  const initialTaskCount = (await job.getStatus()).succeedTaskCount ?? 0;
  const assertProgress = async () => {
    const { succeedTaskCount = 0 } = await job.getStatus();
    assert(
      succeedTaskCount > initialTaskCount + (shouldExpireLabels ? RETAINED_LABEL_COUNT : 1),
      'No successor has made progress',
    );
  };
  if (shouldExpireLabels) {
    await job.waitUntil(assertProgress);
    await doris.control.expireLabels(RETAINED_LABEL_COUNT);
  } else {
    // A successor may block on the frozen worker's load, which then completes after the resume.
    await waitUntil(assertProgress, MAX_FREEZE_MS).catch(() => undefined);
  }
  // A later write could overwrite, and so hide, a row that the stale worker corrupts.
  await job.stopWrites();
}

const freezeAndResume = (freeze: Freeze, shouldExpireLabels: boolean) => async (job: ChaosJob) => {
  let release: () => void;
  const replaced = new Promise<void>((resolve) => (release = resolve));
  const frozen = await freeze(job, replaced);
  if (frozen) {
    job.proxies.source.stallOpenConnections(replaced.then(() => sleep(ISOLATION_MS)));
    await replacePod(job, frozen, shouldExpireLabels);
  }
  release();
  if (!frozen) return false;
  const { process } = frozen.running;
  void job.environment.controller.stall(ISOLATION_MS);
  process.kill('SIGCONT');
  await job.waitUntil(() =>
    assert(hasExited(process), `The stale pod ${frozen.pod} is still running`),
  );
  return true;
};

const freezePoints: Record<string, { freeze: Freeze; appliesTo?: Fault['appliesTo'] }> = {
  'opening-log': { freeze: freezeAfter(steps.interceptChangeLogOpen), appliesTo: readsDatabase },
  'opening-load': { freeze: freezeDuring(steps.interceptHotTableLoadStart), appliesTo: isMirror },
  'before-recording': { freeze: freezeAfter(steps.interceptLabelCheck) },
  'before-load': { freeze: freezeAfter(steps.interceptBatchRecord), appliesTo: isMirror },
  'before-insert': { freeze: freezeAfter(steps.interceptInsertRecord), appliesTo: runsInserts },
  'before-truncate': { freeze: freezeAfter(steps.interceptTruncateRecord), appliesTo: isMirror },
};

export const freezeFaults: Record<string, Fault> = Object.fromEntries(
  Object.entries(freezePoints).flatMap(([freezePoint, { freeze, appliesTo }]) => [
    [`freeze-${freezePoint}`, { weight: 0.5, appliesTo, inject: freezeAndResume(freeze, false) }],
    [
      `freeze-${freezePoint}-past-labels`,
      { weight: 0.5, appliesTo, inject: freezeAndResume(freeze, true) },
    ],
  ]),
);
