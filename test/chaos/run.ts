import { setTimeout as sleep } from 'timers/promises';
import { SOURCE_KINDS } from '../support/source-database';
import { createSeededRandom } from '../support/workload';
import type { Fault } from './fault';
import {
  createMirrorFixture,
  Random,
  createS3Fixture,
  createStreamFixture,
  createWideMirrorFixture,
  SourceFixture,
} from './source-fixtures';
import { freezeFaults } from './freezes';
import { ChaosJob } from './job';
import { killFaults } from './kills';
import { findLeaks } from './leaks';
import { serviceFaults, sharedFaults } from './service-faults';
import { ChaosEnvironment, Kubernetes, startEnvironment } from './environment';

const jobFaults = { ...killFaults, ...freezeFaults, ...serviceFaults };
export const FAULT_KINDS = Object.keys({ ...jobFaults, ...sharedFaults });

const fixtureFactories: Record<string, (seed: number) => Promise<SourceFixture>> = {
  pg: () => createMirrorFixture('postgres'),
  my: (seed) => createMirrorFixture(seed % 2 === 0 ? 'mariadb' : 'mysql'),
  stream: (seed) => createStreamFixture(SOURCE_KINDS[seed % SOURCE_KINDS.length]),
  files: createS3Fixture,
  wide: createWideMirrorFixture,
};
export const JOB_NAMES = Object.keys(fixtureFactories);

/** After this many faults a job is deleted and recreated, to repeat the initial snapshot. */
const FAULTS_PER_JOB_INSTANCE = 20;
const MAX_FAULTS_BEFORE_COMPARING = 5;
/** A shared fault is injected after this many job faults, or after `SHARED_FAULT_INTERVAL_MS`. */
const FAULTS_BETWEEN_SHARED = 10;
const SHARED_FAULT_INTERVAL_MS = 90_000;

export interface ChaosOptions {
  seed: number;
  faults: number;
  /** No fault is injected after this duration. */
  seconds?: number;
  /** By default, all. */
  kinds?: string[];
  /** A subset of `JOB_NAMES`. By default, all. */
  jobs?: string[];
  log?(line: string): void;
}

export interface ChaosResult {
  /** The number of triggered faults, by kind. */
  totals: Record<string, number>;
  /** The number of faults that ended during a job's initial snapshot. */
  inFirstSnapshot: number;
  comparisons: number;
  /** The number of loads that committed after a later load into the same database. */
  reorderedCommits: number;
  /** The row count of the last comparison, by job. */
  rows: Record<string, number>;
  failures: string[];
}

async function countReorderedCommits({ doris }: ChaosEnvironment): Promise<number> {
  const newestFirst = (await doris.control.listTransactions()).reverse();
  const earliestCommitTimes = new Map<string, number>();
  let reorderedCount = 0;
  for (const { kind, state, database, finishedAt } of newestFirst) {
    if (kind !== 'load' || state !== 'VISIBLE') continue;
    if (finishedAt > (earliestCommitTimes.get(database) ?? Infinity)) reorderedCount++;
    else earliestCommitTimes.set(database, finishedAt);
  }
  return reorderedCount;
}

/** Injects a seeded sequence of faults into each job, and periodically compares it with its source. */
export async function runChaos(
  kubernetes: Kubernetes,
  options: ChaosOptions,
): Promise<ChaosResult> {
  const { seed, kinds = FAULT_KINDS, seconds = Infinity, log } = options;
  const result: ChaosResult = {
    totals: {},
    inFirstSnapshot: 0,
    comparisons: 0,
    reorderedCommits: 0,
    rows: {},
    failures: [],
  };
  const seeds = createSeededRandom(seed);
  const forkRandom = (random: Random) => createSeededRandom(random(2 ** 31));
  const jobNames = JOB_NAMES.filter((name) => options.jobs?.includes(name) ?? true);
  const [environment, fixtures] = await Promise.all([
    startEnvironment(kubernetes),
    Promise.all(jobNames.map((name) => fixtureFactories[name](seed))),
  ]);
  const jobs = jobNames.map(
    (name, index) => new ChaosJob(environment, name, fixtures[index], forkRandom(seeds)),
  );
  let remainingFaults = options.faults;
  const deadline = Date.now() + seconds * 1000;
  const shouldContinue = () =>
    remainingFaults > 0 && Date.now() < deadline && result.failures.length === 0;

  /** Returns false if no fault applies to `target`, or if the selected fault was not triggered. */
  async function injectRandomFault<V>(
    name: string,
    target: V,
    faults: Record<string, Fault<V>>,
    random: Random,
  ) {
    const weightedKinds = Object.entries(faults)
      .filter(([kind, { appliesTo }]) => kinds.includes(kind) && (appliesTo?.(target) ?? true))
      .flatMap(([kind, { weight = 1 }]) => Array<string>(weight * 2).fill(kind));
    if (weightedKinds.length === 0) return false;
    const kind = weightedKinds[random(weightedKinds.length)];
    remainingFaults--;
    log?.(`${name}: ${kind}`);
    if ((await faults[kind].inject(target, forkRandom(random))) === false) {
      remainingFaults++;
      log?.(`${name}: ${kind} was not triggered`);
      return false;
    }
    result.totals[kind] = (result.totals[kind] ?? 0) + 1;
    return true;
  }

  async function compareRows(job: ChaosJob) {
    result.rows[job.name] = await job.compareRows();
    result.comparisons++;
  }

  async function runJobFaults(job: ChaosJob, random: Random) {
    await job.prepare();
    await runJobInstance(job, random);
    while (shouldContinue()) {
      await compareRows(job);
      log?.(`${job.name}: recreating the job`);
      await job.delete();
      await runJobInstance(job, random);
    }
  }

  async function runJobInstance(job: ChaosJob, random: Random) {
    await job.create();
    const firstComparison = 1 + random(MAX_FAULTS_BEFORE_COMPARING);
    for (let count = 1; count <= FAULTS_PER_JOB_INSTANCE && shouldContinue(); count++) {
      job.startWrites();
      await sleep(300 + random(500));
      const wasTriggered =
        shouldContinue() && (await injectRandomFault(job.name, job, jobFaults, random));
      if (wasTriggered && (await job.isInFirstSnapshot())) result.inFirstSnapshot++;
      // Always compare after a fault that stopped the writes. Otherwise the next may overlap recovery.
      if ((random(3) === 0 && count >= firstComparison) || !job.hasActiveWrites)
        await compareRows(job);
    }
  }

  async function runSharedFaults(random: Random) {
    while (shouldContinue()) {
      const dueTime = Date.now() + SHARED_FAULT_INTERVAL_MS;
      const remainingThreshold = remainingFaults - FAULTS_BETWEEN_SHARED;
      while (shouldContinue() && remainingFaults > remainingThreshold && Date.now() < dueTime)
        await sleep(200);
      await sleep(random(2000));
      if (shouldContinue()) await injectRandomFault('all', environment, sharedFaults, random);
    }
  }

  const reportFailure = (job: ChaosJob) => async (error: Error) => {
    const logs = job
      .listPods()
      .slice(-3)
      .map(([pod]) => `${pod}:\n${environment.kubelet.readLog(pod).slice(-3000)}`);
    const status = JSON.stringify(await job.getStatus().catch(String));
    result.failures.push([`${job.name}: ${error.message}`, status, ...logs].join('\n'));
  };
  const forEachJob = (action: (job: ChaosJob) => Promise<unknown>) =>
    Promise.all(jobs.map((job) => action(job).catch(reportFailure(job))));

  try {
    await Promise.all([
      runSharedFaults(forkRandom(seeds)),
      forEachJob((job) => runJobFaults(job, forkRandom(seeds))),
    ]);
    result.reorderedCommits = await countReorderedCommits(environment);
    if (result.failures.length > 0) return result;
    await forEachJob(async (job) => {
      await compareRows(job);
      // New rows verify that the job still replicates.
      job.startWrites();
      await job.waitForReason('Running');
      await sleep(1000);
      await compareRows(job);
    });
    result.failures.push(...(await findLeaks(environment, jobs)));
    return result;
  } finally {
    await environment.stop();
    await Promise.all(jobs.map((job) => job.stop()));
  }
}
