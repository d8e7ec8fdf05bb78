import { getBackoffDelay, sleep } from '../common/async';

/** Polls `condition` until it is true. Returns false if `timeoutMs` elapses first. */
export async function pollUntil(
  condition: () => Promise<boolean>,
  timeoutMs = Infinity,
): Promise<boolean> {
  const deadline = Date.now() + timeoutMs;
  for (let attempt = 0; !(await condition()); attempt++) {
    if (Date.now() >= deadline) return false;
    await sleep(Math.min(getBackoffDelay(attempt, 1, 250), deadline - Date.now()));
  }
  return true;
}
