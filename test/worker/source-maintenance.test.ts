import { expect, it } from 'vitest';
import { SourceMaintenance } from '../../src/worker/replication/tasks/source-maintenance';

const PERIOD_COUNT = 30;

/** Runs the maintenance loop twice, as across a restart, and returns the uids that it dropped. */
async function runMaintenance(
  isOwner: (period: number) => boolean,
  hasReader: (period: number) => boolean,
  getSlotPosition: (period: number) => string,
) {
  let stop: AbortController;
  const droppedUids: string[] = [];
  let period = 0;
  const source = {
    changeLog: {
      async unblockWrites() {
        if (++period % PERIOD_COUNT === 0) stop.abort();
      },
    },
    predecessors: {
      describeObjects: async (uid: string) => ({
        objects: droppedUids.includes(uid) ? [] : ['replication slot old'],
        hasReader: hasReader(period),
        slotPosition: getSlotPosition(period),
      }),
      dropObjects: async (uid: string) => void droppedUids.push(uid),
    },
  };
  const context = {
    job: {
      uid: 'new',
      spec: { source: { postgres: { offset: 'initial' } }, properties: { maxInterval: 0.001 } },
    },
    host: { confirmOwnership: async () => undefined },
    reporter: { send: async () => undefined, addEvent: () => undefined },
  };
  const listOwnerUids = async () => new Set(period === 0 || isOwner(period) ? ['new', 'old'] : []);
  for (let runCount = 0; runCount < 2; runCount++) {
    stop = new AbortController();
    const maintenance = new SourceMaintenance(context as never, source as never, listOwnerUids);
    await maintenance.recordPredecessors();
    await maintenance.run(stop.signal);
  }
  return droppedUids;
}

const returnFalse = () => false;
const isInFirstPeriods = (period: number) => period < 5;
const getFixedPosition = () => '0/1';
const getPositionUntilSuspended = (period: number) => `0/${Math.min(period, 5)}`;

it.each([
  ['is idle and owns no table', returnFalse, returnFalse, getFixedPosition, ['old']],
  ['still owns a table', () => true, returnFalse, getFixedPosition, []],
  ['has a reader', returnFalse, () => true, getFixedPosition, []],
  ['has a reader at times', returnFalse, (period) => period % 5 === 0, getFixedPosition, []],
  ['has a stale connection at first', returnFalse, isInFirstPeriods, getFixedPosition, ['old']],
  [
    'advances between checks',
    returnFalse,
    returnFalse,
    (period) => `0/${Math.floor(period / 5)}`,
    [],
  ],
  [
    'advances until the takeover',
    isInFirstPeriods,
    returnFalse,
    getPositionUntilSuspended,
    ['old'],
  ],
  [
    'advances after the takeover, then is suspended',
    returnFalse,
    returnFalse,
    getPositionUntilSuspended,
    [],
  ],
])('a predecessor that %s', async (_, isOwner, hasReader, getSlotPosition, expectedUids) => {
  expect(await runMaintenance(isOwner, hasReader, getSlotPosition)).toEqual(expectedUids);
});
