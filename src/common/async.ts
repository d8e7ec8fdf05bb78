import { setTimeout } from 'timers/promises';

/** Waits, and returns early without an error once `signal` aborts. */
export async function sleep(milliseconds: number, signal?: AbortSignal): Promise<void> {
  await setTimeout(milliseconds, undefined, { signal }).catch(() => undefined);
}

/** Returns the capped exponential delay, with jitter, before retry `attempt` (zero-based). */
export function getBackoffDelay(attempt: number, initialMs: number, maxMs: number): number {
  return Math.min(initialMs * 2 ** attempt, maxMs) * (0.75 + Math.random() / 4);
}

/** Runs at most `limit` calls at a time. After a failure, it only awaits the running calls. */
export async function forEachConcurrently<T>(
  items: Iterable<T>,
  limit: number,
  action: (item: T) => Promise<void>,
): Promise<void> {
  const queue = [...items].reverse();
  const failures: unknown[] = [];
  const drainQueue = async () => {
    while (queue.length > 0 && failures.length === 0) {
      await action(queue.pop() as T).catch((error: unknown) => failures.push(error));
    }
  };
  await Promise.all(Array.from({ length: Math.min(limit, queue.length) }, drainQueue));
  if (failures.length > 0) throw failures[0];
}

/** Like `forEachConcurrently`, but returns the results in completion order. */
export async function mapConcurrently<T, R>(
  items: Iterable<T>,
  limit: number,
  action: (item: T) => Promise<R>,
): Promise<R[]> {
  const results: R[] = [];
  await forEachConcurrently(items, limit, async (item) => void results.push(await action(item)));
  return results;
}

/** For a promise that is awaited later: an earlier rejection does not terminate the process. */
export function suppressUnhandledRejection<T>(promise: Promise<T>): Promise<T> {
  promise.catch(() => undefined);
  return promise;
}
