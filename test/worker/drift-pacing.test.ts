import { expect, test } from 'vitest';
import { getPauseMs } from '../../src/worker/replication/drift/pacing';

test.each([1, 40, 2500])('queries of %d ms take 1% of the time on a large source', (queryMs) => {
  expect(queryMs / (queryMs + getPauseMs(queryMs, 1000, false))).toBeCloseTo(0.01);
});

test('twenty small tables are checked within ten intervals of pauses, however slow the queries', () => {
  expect(20 * getPauseMs(900, 3000, true)).toBe(10 * 3000);
});

test('a query that waited a day for a lock suspends detection for one hour', () => {
  expect(getPauseMs(86_400_000, 1000, false)).toBe(3_600_000);
});
