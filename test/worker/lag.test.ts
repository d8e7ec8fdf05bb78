import { expect, test } from 'vitest';
import { LagMeter } from '../../src/worker/replication/stream/lag-meter';

/** Returns a meter with one sample, in which the change log's end is ahead of the loaded position. */
async function createMeter(): Promise<LagMeter> {
  const stop = new AbortController();
  const source = {
    changeLog: {
      async measureLag() {
        stop.abort();
        return { end: 2 };
      },
    },
    positions: {
      isAtOrAfter: (position: number, targetPosition: number) => position >= targetPosition,
      formatOffset: String,
    },
  };
  const meter = new LagMeter(source as never, { committedProgress: { position: 1 } } as never, 10);
  await meter.run(stop.signal);
  return meter;
}

test.each([
  { isBatchFull: true, ageSeconds: 1, expected: false },
  { isBatchFull: true, ageSeconds: 3600, expected: true },
  { isBatchFull: false, ageSeconds: 3600, expected: false },
])('a backlog needs full batches and old changes: %j', async (row) => {
  const meter = await createMeter();
  meter.recordBatch(Date.now() - row.ageSeconds * 1000, row.isBatchFull);
  expect(meter.hasBacklogOlderThan(600)).toBe(row.expected);
});
