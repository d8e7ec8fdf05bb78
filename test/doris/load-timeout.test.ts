import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { LoadTimeout } from '../../src/doris/load-timeout';

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

test('the timeout doubles for each load that exceeds it, up to 16 minutes', () => {
  const timeout = new LoadTimeout();
  for (const expectedSeconds of [120, 240, 480, 960, 960]) {
    timeout.recordLoad(timeout.seconds, timeout.seconds, new Error('write EPIPE'));
    expect(timeout.seconds).toBe(expectedSeconds);
  }
});

test('concurrent loads double it once, and other failures do not change it', () => {
  const timeout = new LoadTimeout();
  timeout.recordLoad(60, 1, new Error('[E-235] too many versions'));
  expect(timeout.seconds).toBe(60);
  timeout.recordLoad(60, 59, new Error('timeout by txn manager'));
  timeout.recordLoad(60, 59, new Error('timeout by txn manager'));
  expect(timeout.seconds).toBe(120);
});

test('it is reset an hour after the last load that needed it', () => {
  const timeout = new LoadTimeout();
  timeout.recordLoad(60, 60, new Error('txn is expired'));
  vi.advanceTimersByTime(3_000_000);
  timeout.recordLoad(120, 90);
  vi.advanceTimersByTime(3_000_000);
  timeout.recordLoad(120, 1);
  expect(timeout.seconds).toBe(120);
  vi.advanceTimersByTime(600_000);
  expect(timeout.seconds).toBe(60);
});
