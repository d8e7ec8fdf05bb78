import { setTimeout } from 'timers/promises';

/** Repeats `action` until `stop` is called. `stop` rejects if an iteration did. */
export function repeatUntilStopped(action: () => Promise<unknown>, intervalMs = 10) {
  let stopped = false;
  const done = (async () => {
    while (!stopped) {
      await action();
      await setTimeout(intervalMs);
    }
  })();
  done.catch(() => undefined);
  return {
    stop() {
      stopped = true;
      return done;
    },
  };
}

/** Returns a deterministic generator of integers in [0, `bound`). */
export function createSeededRandom(seed: number): (bound: number) => number {
  let state = BigInt(seed);
  return (bound) => {
    state = BigInt.asUintN(64, state * 6364136223846793005n + 1442695040888963407n);
    return Number(state >> 33n) % bound;
  };
}
