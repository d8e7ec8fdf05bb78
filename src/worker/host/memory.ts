import { setFlagsFromString } from 'v8';
import { runInNewContext } from 'vm';

// A worker's garbage is mostly socket buffers. They are allocated outside the heap, and rows create
// so few objects that V8 would accumulate 32 MiB of them before it collects.

const GC_INTERVAL_BYTES = 4 << 20;

let collectGarbage: ((options: { type: 'minor' }) => void) | undefined;
let uncollectedBytes = 0;

/** Call this before loading the worker's modules, whose objects would make the heap grow. */
export function configureGarbageCollector(): void {
  setFlagsFromString('--semi-space-growth-factor=1');
  setFlagsFromString('--heap-growing-percent=50');
  // Buffers that another thread frees are counted too late, which triggers full collections.
  setFlagsFromString('--no-concurrent-array-buffer-sweeping');
  // So few objects survive a scavenge that waking more threads costs more than it saves.
  setFlagsFromString('--no-parallel-scavenge');
  setFlagsFromString('--expose-gc');
  collectGarbage = runInNewContext('gc');
}

/** Counts `bytes` of rows as garbage, and runs a minor collection every `GC_INTERVAL_BYTES`. */
export function recordBytesRead(bytes: number): void {
  uncollectedBytes += bytes;
  if (uncollectedBytes < GC_INTERVAL_BYTES) return;
  uncollectedBytes = 0;
  collectGarbage?.({ type: 'minor' });
}
