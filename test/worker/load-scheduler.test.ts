import { setImmediate as yieldToEventLoop } from 'timers/promises';
import { expect, test } from 'vitest';
import { z } from 'zod';
import { StallError } from '../../src/common/errors';
import { Batch } from '../../src/worker/delivery/batch';
import { Journal } from '../../src/worker/delivery/journal';
import { LoadScheduler } from '../../src/worker/delivery/load-scheduler';

/** A load is named by its table and a number, such as `a1`. It ends when the test ends it. */
async function createScheduler(maxConcurrentLoads = 10) {
  const openLoads = new Map();
  const loadNames = new Map();
  const reporter = {
    requests: {},
    pauseMs: 0,
    checkpoint: undefined,
    setCheckpoint: (checkpoint) => (reporter.checkpoint = checkpoint),
    send: async () => undefined,
    sendWithin: () => undefined,
    addTask: () => undefined,
  };
  const context = {
    job: { spec: { properties: { maxInterval: 10 }, target: { load: { maxFilterRatio: 0 } } } },
    maxConcurrentLoads,
    host: { confirmOwnership: async () => undefined },
    loadTimeout: { seconds: 60 },
    signal: new AbortController().signal,
    reporter,
  };
  const doris = {
    openLoad: ({ label }) => ({
      write: async () => undefined,
      abort: () => undefined,
      finish: () =>
        new Promise((resolve, reject) => openLoads.set(loadNames.get(label), { resolve, reject })),
    }),
  };
  const journal = await Journal.open(context, doris, { database: 'd', progress: z.any() });
  journal.advance(0);
  const scheduler = new LoadScheduler(context, doris, journal, () => '', false);

  async function submitBatch(end: number, names: string[], isSnapshot = false) {
    const batch = new Batch();
    const loads = names.map((name) => {
      const destination = { database: 'd', table: name[0] };
      const captured = { source: { schema: 's', name: name[0] }, columns: [] };
      const label = batch.allocateLabel();
      loadNames.set(label, name);
      const plan = { writer: { captured }, destination, label, isSnapshot };
      return { plan, chunks: [{ bytes: Buffer.alloc(0), rowCount: 1 }] };
    });
    await scheduler.submitBatch({ batch, end, loads });
    await yieldToEventLoop();
  }
  async function endLoad(name: string, error?: Error) {
    const { resolve, reject } = openLoads.get(name);
    openLoads.delete(name);
    if (error) reject(error);
    else resolve({ visible: true, totalRows: 1, filteredRows: 0 });
    await yieldToEventLoop();
  }
  const listOpenLoads = () => [...openLoads.keys()].join(' ');
  const readCheckpoint = () => {
    const { progress, pendingBatches = [] } = reporter.checkpoint;
    return { progress, pendingEnds: pendingBatches.map(({ end }) => end) };
  };
  return { scheduler, reporter, submitBatch, endLoad, listOpenLoads, readCheckpoint };
}

test('loads into one table commit in order, and other tables do not wait for them', async () => {
  const { submitBatch, endLoad, listOpenLoads } = await createScheduler();
  await submitBatch(1, ['a1']);
  await submitBatch(2, ['a2', 'b2']);
  expect(listOpenLoads()).toBe('a1 b2');
  await endLoad('a1');
  expect(listOpenLoads()).toBe('b2 a2');
});

test('snapshot loads run concurrently, and a later change waits for all of them', async () => {
  const { submitBatch, endLoad, listOpenLoads } = await createScheduler();
  await submitBatch(1, ['a1'], true);
  await submitBatch(2, ['a2'], true);
  await submitBatch(3, ['a3']);
  expect(listOpenLoads()).toBe('a1 a2');
  await endLoad('a2');
  expect(listOpenLoads()).toBe('a1');
  await endLoad('a1');
  expect(listOpenLoads()).toBe('a3');
});

test('the checkpoint passes a batch only when all earlier batches have committed', async () => {
  const { submitBatch, endLoad, readCheckpoint } = await createScheduler();
  for (const [index, name] of ['a1', 'b2', 'c3', 'd4'].entries())
    await submitBatch(index + 1, [name]);
  expect(readCheckpoint()).toEqual({ progress: 0, pendingEnds: [1, 2, 3, 4] });
  await endLoad('b2');
  await endLoad('d4');
  expect(readCheckpoint()).toEqual({ progress: 0, pendingEnds: [2, 4] });
  await endLoad('a1');
  expect(readCheckpoint()).toEqual({ progress: 2, pendingEnds: [4] });
  await endLoad('c3');
  expect(readCheckpoint()).toEqual({ progress: 4, pendingEnds: [] });
});

test('snapshots and changes get a free slot alternately', async () => {
  const { submitBatch, endLoad, listOpenLoads } = await createScheduler(1);
  await submitBatch(1, ['a1', 'b1', 'c1']);
  await submitBatch(2, ['x2', 'y2'], true);
  const order = [];
  for (let name; (name = listOpenLoads()); await endLoad(name)) order.push(name);
  expect(order).toEqual(['a1', 'x2', 'b1', 'y2', 'c1']);
});

test('after a failure, no queued load starts and the checkpoint stays before it', async () => {
  const { scheduler, reporter, submitBatch, endLoad, listOpenLoads, readCheckpoint } =
    await createScheduler();
  await submitBatch(1, ['a1']);
  await submitBatch(2, ['b2']);
  await submitBatch(3, ['a3']);
  await endLoad('a1', new StallError('ErrorRows', 'Rejected'));
  await endLoad('b2');
  expect(listOpenLoads()).toBe('');
  expect(readCheckpoint()).toEqual({ progress: 0, pendingEnds: [2, 3] });
  expect(reporter.checkpoint.pendingBatches[0].isRejected).toBe(true);
  await expect(scheduler.drain()).rejects.toMatchObject({ table: { name: 'a' } });
});
