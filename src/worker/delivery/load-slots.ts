/** Snapshots and changes wait in separate queues, so that neither starves the other. */
export type LoadKind = 'snapshot' | 'changes';

/** Bounds the number of open loads. A free slot goes to the two kinds alternately. */
export class LoadSlots {
  private readonly waiters: Record<LoadKind, (() => void)[]> = { snapshot: [], changes: [] };
  private lastKind: LoadKind = 'changes';

  constructor(private freeCount: number) {}

  hasWaiters(kind: LoadKind): boolean {
    return this.waiters[kind].length > 0;
  }

  /** With `isUrgent`, the caller precedes the other waiters of its kind. */
  async acquire(kind: LoadKind, isUrgent = false): Promise<void> {
    if (this.freeCount > 0) return void this.freeCount--;
    await new Promise<void>((resolve) =>
      this.waiters[kind][isUrgent ? 'unshift' : 'push'](resolve),
    );
  }

  release(): void {
    const otherKind = this.lastKind === 'changes' ? 'snapshot' : 'changes';
    if (this.hasWaiters(otherKind)) this.lastKind = otherKind;
    const resolve = this.waiters[this.lastKind].shift();
    if (resolve) resolve();
    else this.freeCount++;
  }
}
