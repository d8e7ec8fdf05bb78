import type { Random } from './source-fixtures';
import type { ChaosJob } from './job';

export interface Fault<Target = ChaosJob> {
  /** Relative probability of selection: a multiple of 0.5, and 1 by default. */
  weight?: number;
  appliesTo?(target: Target): boolean;
  /** Resolves when the fault is cleared, with `false` if it was not triggered. */
  inject(target: Target, random: Random): Promise<unknown>;
}

export const isMirror = (job: ChaosJob) => job.fixture.mode === 'mirror';
export const runsInserts = (job: ChaosJob) => !isMirror(job);
export const readsDatabase = (job: ChaosJob) => job.fixture.database !== undefined;
