import { createSeededRandom } from '../support/workload';

/** A fault to inject into subsequent commits. */
export type Fault = {
  /** Defaults to both loads and INSERTs. */
  on?: 'load' | 'insert';
  /** The name of the only table to affect, without its database. */
  table?: string;
  /** The number of matching commits to skip first. */
  skip?: number;
  /** The number of commits to affect. Defaults to 1. */
  count?: number;
} & (
  | { kind: 'dropReply' | 'holdBeforeCommit' | 'holdAfterCommit' }
  | { kind: 'fail'; message: string }
  /** The response reports a failure, although the commit succeeded. */
  | { kind: 'failAfterCommit'; message: string }
  /** The rows become visible after `visibleAfterMs` or, if it is unset, on release. */
  | { kind: 'publishTimeout'; visibleAfterMs?: number }
);

/** A distribution of the time for which a load stays in state PREPARE after its last row. */
export interface CommitDelay {
  minMs: number;
  maxMs: number;
  /** For `percent` of the loads, the upper bound is this `maxMs` instead. */
  tail?: { percent: number; maxMs: number };
}

export class FaultInjector {
  private readonly delayGenerators = new Map<string, () => number>();
  private pending: { fault: Fault; skip: number; count: number }[] = [];
  private waiters: { label: string; release: () => void }[] = [];

  inject(fault: Fault): void {
    this.pending.push({ fault, skip: fault.skip ?? 0, count: fault.count ?? 1 });
  }

  takeFault(on: 'load' | 'insert', table: string): Fault | undefined {
    const entry = this.pending.find(
      ({ fault, count }) =>
        count > 0 && (fault.on ?? on) === on && (fault.table ?? table) === table,
    );
    if (!entry || entry.skip-- > 0) return undefined;
    entry.count--;
    return entry.fault;
  }

  delayCommits(database: string, { minMs, maxMs, tail }: CommitDelay, seed: number): void {
    const random = createSeededRandom(seed);
    this.delayGenerators.set(database, () => {
      const upperBoundMs = tail && random(100) < tail.percent ? tail.maxMs : maxMs;
      return minMs + random(upperBoundMs - minMs + 1);
    });
  }

  takeCommitDelayMs(database: string): number {
    return this.delayGenerators.get(database)?.() ?? 0;
  }

  get remainingCount(): number {
    return this.pending.reduce((sum, { count }) => sum + count, 0);
  }

  waitForRelease(label: string): Promise<void> {
    return new Promise((release) => this.waiters.push({ label, release }));
  }

  get heldLabels(): string[] {
    return this.waiters.map(({ label }) => label);
  }

  release(): void {
    for (const { release } of this.waiters.splice(0)) release();
  }

  clear(): void {
    this.pending = [];
    this.delayGenerators.clear();
    this.release();
  }
}
