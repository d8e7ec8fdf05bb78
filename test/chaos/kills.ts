import assert from 'assert';
import { setTimeout as sleep } from 'timers/promises';
import { Fault, isMirror, runsInserts } from './fault';
import type { Random } from './source-fixtures';
import type { ChaosJob } from './job';
import * as steps from './steps';

/** The worker's in-flight request is delivered either immediately or after its successor starts. */
const killAt = (step: steps.Step) => (job: ChaosJob, random: Random) => {
  const delayMs = random(2) * random(5000);
  return step(job, () => job.killWorker().then(() => sleep(delayMs)), random(3) === 0);
};

/** Kills the worker while its commit is blocked. Serialized: `release` unblocks all commits. */
let commitFaultQueue: Promise<unknown> = Promise.resolve();
const killInCommit =
  (kind: 'holdBeforeCommit' | 'holdAfterCommit') => (job: ChaosJob, random: Random) =>
    (commitFaultQueue = commitFaultQueue
      .catch(() => undefined)
      .then(async () => {
        const { control } = job.environment.doris;
        await control.inject({ kind, table: job.fixture.table });
        await job.waitUntil(async () =>
          assert((await control.listHeldLabels()).length > 0, 'No commit is held'),
        );
        await job.killWorker();
        await sleep(random(4000));
        await control.release();
      }));

export const killFaults: Record<string, Fault> = {
  'kill-at-random': {
    weight: 6,
    inject: async (job, random) => {
      await job.waitUntil(() => assert(job.findWorker(), 'No worker is running'));
      await sleep(random(1500));
      await job.killWorker();
    },
  },
  'kill-reading': { weight: 2, inject: killAt(steps.interceptSourceRead) },
  'kill-opening-load': { weight: 2, inject: killAt(steps.interceptLoadStart) },
  'kill-recording': { weight: 4, inject: killAt(steps.interceptBatchRecord) },
  'kill-ending-load': { weight: 4, inject: killAt(steps.interceptLoadEnd) },
  'kill-sending-insert': {
    weight: 4,
    appliesTo: runsInserts,
    inject: killAt(steps.interceptInsert),
  },
  'kill-sending-truncate': {
    weight: 2,
    appliesTo: isMirror,
    inject: killAt(steps.interceptTruncate),
  },
  'kill-confirming': {
    weight: 2,
    appliesTo: ({ fixture }) => fixture.database?.kind === 'postgres',
    inject: killAt(steps.interceptPositionConfirmation),
  },
  'kill-before-commit': { weight: 2, inject: killInCommit('holdBeforeCommit') },
  'kill-after-commit': { weight: 2, inject: killInCommit('holdAfterCommit') },
};
