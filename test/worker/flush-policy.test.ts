import { expect, test } from 'vitest';
import { FlushPolicy, FULL_BATCH_BYTES } from '../../src/worker/replication/stream/flush-policy';

const SLOT_COUNT = 2;

/** Simulates a batcher whose tables are strings. Doris takes 500 ms for a load. */
function createBatcher(tables: string, pauseMs = 0) {
  const policy = new FlushPolicy(1000, SLOT_COUNT);
  const buffers = new Map();
  const addChanges = (names: string, byteCount = 100) => {
    for (const name of names) buffers.set(name, { byteCount });
  };
  const flush = (now: number, { loading = '', ...input } = {}) => {
    const isLoading = (table) => loading.includes(table);
    const defaults = { isForced: false, isIdle: false, averageLoadMs: 500 };
    const plan = policy.planFlush({ ...defaults, buffers, isLoading, now, ...input });
    if (plan.tables.length > 0) policy.recordFlush(plan, buffers, now, pauseMs);
    for (const table of plan.tables) buffers.delete(table);
    return plan.tables.join('');
  };
  addChanges(tables);
  return { addChanges, flush };
}

test('flushes a table once in each flushInterval', () => {
  const { addChanges, flush } = createBatcher('a');
  expect(flush(0)).toBe('a');
  addChanges('a');
  expect([flush(999), flush(1000)]).toEqual(['', 'a']);
});

test('flushes the oldest tables first, and only as many as Doris can take', () => {
  const { addChanges, flush } = createBatcher('abcde');
  expect(flush(0)).toBe('ab');
  addChanges('ab');
  expect([flush(500), flush(1000), flush(1100), flush(1250)]).toEqual(['cd', 'e', '', 'ab']);
});

test('flushes all tables at once into a fast Doris, and then paces the next round', () => {
  const { addChanges, flush } = createBatcher('abcdefgh');
  expect(flush(0, { averageLoadMs: 20 })).toBe('abcdefgh');
  addChanges('a');
  expect([flush(1999), flush(2000)]).toEqual(['', 'a']);
});

test('a table that is still loading delays no other, and is flushed when it is free', () => {
  const { addChanges, flush } = createBatcher('ab');
  expect(flush(0, { loading: 'a' })).toBe('b');
  addChanges('b');
  expect(flush(1000, { loading: 'a' })).toBe('b');
  expect(flush(1001)).toBe('a');
});

test('a full buffer is flushed early, after only the oldest, and the rest of its backlog when idle', () => {
  const { addChanges, flush } = createBatcher('a');
  flush(0);
  addChanges('bc');
  addChanges('a', FULL_BATCH_BYTES);
  expect([flush(1), flush(2)]).toEqual(['ba', 'c']);
  addChanges('a');
  expect([flush(3), flush(4, { isIdle: true })]).toEqual(['', 'a']);
});

test('the full buffer of a table that is still loading starts no round', () => {
  const { addChanges, flush } = createBatcher('a');
  flush(0);
  addChanges('a', FULL_BATCH_BYTES);
  addChanges('b');
  expect(flush(1, { loading: 'a' })).toBe('');
});

test('a job that must write its status less often flushes more tables at once', () => {
  const { flush } = createBatcher('abcdefgh', 1000);
  expect([flush(0), flush(500), flush(1000)]).toEqual(['ab', '', 'cdef']);
});
