import { expect, test } from 'vitest';
import { z } from 'zod';
import { Journal } from '../../src/worker/delivery/journal';
import { createEmptyLoadStatistic } from '../../src/worker/host/reporter';

/** A pending batch with one label for each of `labelStates`, which Doris reports for them. */
interface BatchCase {
  labelStates: ('visible' | 'aborted' | 'unknown')[];
  exactlyOnce?: boolean;
  isRejected?: boolean;
}

const COMMITTED: BatchCase = { labelStates: ['visible', 'visible'] };
const PARTIAL: BatchCase = { labelStates: ['visible', 'aborted'] };
const EXPIRED: BatchCase = { labelStates: ['unknown'] };
const REJECTED: BatchCase = { ...COMMITTED, isRejected: true };
const COMMITTED_INSERT: BatchCase = { ...COMMITTED, exactlyOnce: true };
const ABORTED_INSERT: BatchCase = { ...PARTIAL, exactlyOnce: true };

/** The progress is a number. It starts at 0, and the batch at `index` ends at `index + 1`. */
function createJob(batches: BatchCase[]) {
  const pendingBatches = batches.map(({ labelStates, ...flags }, index) => ({
    id: `batch_${index}`,
    labelCount: labelStates.length,
    end: index + 1,
    statistic: createEmptyLoadStatistic(),
    ...flags,
  }));
  const queriedLabels = new Set<string>();
  const completedBatchIds: string[] = [];
  const doris = {
    capabilities: {},
    async getLabelState(_database: string, label: string) {
      queriedLabels.add(label);
      const [, batchIndex, labelIndex] = label.split('_');
      return batches[batchIndex].labelStates[labelIndex];
    },
  };
  const reporter = {
    checkpoint: { version: 2, progress: 0, pendingBatches },
    requests: {},
    pauseMs: 0,
    setCheckpoint: (checkpoint) => (reporter.checkpoint = JSON.parse(JSON.stringify(checkpoint))),
    addTask: ({ taskId }) => completedBatchIds.push(taskId),
    sendWithin: () => undefined,
  };
  const context = {
    reporter,
    host: { confirmOwnership: async () => undefined },
    job: { spec: { properties: { flushInterval: 1 } } },
    signal: new AbortController().signal,
  };
  const openJournal = () =>
    Journal.open(context as never, doris as never, { database: 'shop', progress: z.number() });
  return { openJournal, reporter, queriedLabels, completedBatchIds };
}

test.each<[string, BatchCase[], number, number | undefined]>([
  ['no batch', [], 0, undefined],
  ['only committed batches', [COMMITTED, COMMITTED, COMMITTED_INSERT], 3, undefined],
  ['a partial first batch', [PARTIAL, COMMITTED], 0, 2],
  ['a partial batch between committed ones', [COMMITTED, PARTIAL, COMMITTED], 1, 3],
  ['an expired label', [COMMITTED, COMMITTED, EXPIRED], 2, 3],
  ['a rejected batch', [COMMITTED, REJECTED, COMMITTED], 1, 3],
  ['an aborted INSERT before a committed batch', [COMMITTED, ABORTED_INSERT, COMMITTED], 1, 3],
])('recovers the longest committed prefix of %s', async (_name, batches, progress, end) => {
  const { openJournal, reporter, queriedLabels, completedBatchIds } = createJob(batches);
  const expected = { progress, interruptedBatchEnd: end };
  const recoverJournal = async () => {
    const { progress, interruptedBatchEnd } = await openJournal();
    return { progress, interruptedBatchEnd };
  };

  expect(await recoverJournal()).toEqual(expected);
  expect(queriedLabels.size).toBe(batches.flatMap(({ labelStates }) => labelStates).length);
  expect(reporter.checkpoint.progress).toBe(progress);
  // A crash before the next batch must neither advance the progress nor count a batch twice.
  expect(await recoverJournal()).toEqual(expected);
  expect(completedBatchIds).toEqual(batches.slice(0, progress).map((_, index) => `batch_${index}`));
});

test('removes an aborted INSERT from the checkpoint, because its label will expire', async () => {
  const { openJournal, reporter } = createJob([ABORTED_INSERT]);
  expect((await openJournal()).interruptedBatchEnd).toBe(1);
  expect(reporter.checkpoint).toEqual({ version: 2, progress: 0 });
});

test('stalls instead of repeating an INSERT that committed after an incomplete batch', async () => {
  const { openJournal, reporter } = createJob([COMMITTED, PARTIAL, COMMITTED_INSERT]);
  const { checkpoint } = reporter;
  const error = await openJournal().catch((error) => error);
  expect(error.reason).toBe('DamagedState');
  expect(error.message).toContain('Label batch_2_1 was loaded, but the earlier batch batch_1');
  expect(reporter.checkpoint).toBe(checkpoint);
});
