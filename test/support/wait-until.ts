import { setTimeout } from 'timers/promises';

/** Retries `attempt` until it stops throwing. After `timeoutMs`, throws its last error. */
export async function waitUntil<T>(attempt: () => T | Promise<T>, timeoutMs = 60_000): Promise<T> {
  const deadline = Date.now() + timeoutMs;
  for (let delayMs = 20; ; delayMs = Math.min(delayMs * 1.5, 500)) {
    try {
      return await attempt();
    } catch (error) {
      if (Date.now() >= deadline) throw error;
    }
    await setTimeout(delayMs);
  }
}
