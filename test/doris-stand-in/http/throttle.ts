import { performance } from 'perf_hooks';
import type { Readable } from 'stream';
import { setTimeout as sleep } from 'timers/promises';

/** The backend's `kMaxPipeBufferedBytes`: how much of a body it buffers ahead of its parser. */
const MAX_BUFFERED_BYTES = 4 << 20;

/**
 * Models a parser that consumes `body` at `bytesPerSecond`, by pausing `body` while the buffer is
 * full. Returns a function that waits until all received bytes are consumed.
 */
export function throttleBody(body: Readable, bytesPerSecond: number): () => Promise<void> {
  const bytesPerMs = bytesPerSecond / 1000;
  const bufferMs = MAX_BUFFERED_BYTES / bytesPerMs;
  let drainTime = 0;
  body.on('data', (chunk: Buffer) => {
    const now = performance.now();
    // Idle time earns no credit for later bursts.
    drainTime = Math.max(drainTime, now) + chunk.length / bytesPerMs;
    if (drainTime - now < bufferMs) return;
    body.pause();
    // Resuming with a half-full buffer keeps a late timer from lowering the rate.
    setTimeout(() => body.resume(), drainTime - now - bufferMs / 2);
  });
  return () => sleep(Math.max(drainTime - performance.now(), 0));
}
