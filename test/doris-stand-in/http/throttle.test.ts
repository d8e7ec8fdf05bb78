import { performance } from 'perf_hooks';
import { PassThrough } from 'stream';
import { setImmediate } from 'timers/promises';
import { afterEach, expect, test, vi } from 'vitest';
import { throttleBody } from './throttle';

const MIB = 1 << 20;

afterEach(() => {
  vi.useRealTimers();
  vi.restoreAllMocks();
});

test('a throttled body is read at its rate once the 4 MiB buffer is full', async () => {
  vi.useFakeTimers({ toFake: ['setTimeout', 'Date'] });
  vi.spyOn(performance, 'now').mockImplementation(() => Date.now());
  const body = new PassThrough({ objectMode: true });
  let chunkCount = 0;
  throttleBody(body, MIB);
  body.on('data', () => chunkCount++);
  const countChunksAfter = async (seconds: number) => {
    vi.advanceTimersByTime(seconds * 1000);
    await setImmediate();
    return chunkCount;
  };

  // An idle minute does not increase the initial burst.
  expect(await countChunksAfter(60)).toBe(0);
  for (let index = 0; index < 10; index++) body.write(Buffer.alloc(MIB));
  expect(await countChunksAfter(0)).toBe(4);
  expect(await countChunksAfter(1)).toBe(4);
  expect(await countChunksAfter(1)).toBe(6);
  // This timer fires one second late, and the reader catches up.
  expect(await countChunksAfter(3)).toBe(9);
});
