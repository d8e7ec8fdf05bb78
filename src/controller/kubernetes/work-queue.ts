import { getBackoffDelay } from '../../common/async';
import { describeError } from '../../common/errors';
import { log } from '../../common/log';

/** Returns the time at which to requeue `key`, or Infinity for no requeue. */
type Handler = (key: string) => Promise<number>;

const MAX_TIMER_MS = 3_600_000;

/** Handles keys in FIFO order, never the same key concurrently, and retries with backoff. */
export class WorkQueue {
  private readonly waiting = new Set<string>();
  private readonly active = new Set<string>();
  private readonly timers = new Map<string, NodeJS.Timeout>();
  private readonly failureCounts = new Map<string, number>();

  constructor(private readonly concurrency: number, private readonly handleKey: Handler) {}

  get depth(): number {
    return this.waiting.size;
  }

  add(key: string): void {
    this.waiting.add(key);
    // Deferred, so that the caller finishes its change first and a burst is handled once.
    setImmediate(() => this.startNext());
  }

  private startNext(): void {
    for (const key of this.waiting) {
      if (this.active.size >= this.concurrency) return;
      if (!this.active.has(key)) void this.processKey(key);
    }
  }

  private async processKey(key: string): Promise<void> {
    this.waiting.delete(key);
    this.active.add(key);
    let delayMs: number;
    try {
      delayMs = (await this.handleKey(key)) - Date.now();
      this.failureCounts.delete(key);
    } catch (error) {
      const failureCount = this.failureCounts.get(key) ?? 0;
      this.failureCounts.set(key, failureCount + 1);
      delayMs = getBackoffDelay(failureCount, 250, 60_000);
      log.warn({ job: key, error: describeError(error) }, 'Reconcile failed');
    }
    this.active.delete(key);
    this.scheduleRequeue(key, delayMs);
    setImmediate(() => this.startNext());
  }

  private scheduleRequeue(key: string, delayMs: number): void {
    clearTimeout(this.timers.get(key));
    this.timers.delete(key);
    if (delayMs === Infinity) return;
    this.timers.set(key, setTimeout(() => this.add(key), Math.min(delayMs, MAX_TIMER_MS)).unref());
  }
}
