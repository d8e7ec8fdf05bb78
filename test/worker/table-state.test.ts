import { describe, expect, test } from 'vitest';
import { TableRegistry } from '../../src/worker/tables/table-registry';
import { applyTableEvent, getDisplayState } from '../../src/worker/tables/table-state';

const snapshot = { sequence: 3 };
const problem = { reason: 'NoUsableKey', message: 'No key' };
const config = {
  source: { schema: 'shop', name: 'orders' },
  target: { database: 'ods', table: 'orders' },
  excludedColumns: { email: 'email' },
};
const streaming = { kind: 'streaming', snapshot };
const STATES = {
  pending: { kind: 'pending', snapshot },
  snapshotting: { kind: 'snapshotting', snapshot },
  catchingUp: { kind: 'catchingUp', snapshot },
  streaming,
  altering: { kind: 'altering', reason: 'DDL', previous: streaming },
  outdated: { kind: 'outdated', reason: 'DDL', previous: streaming },
  failed: { kind: 'failed', problem },
  removed: { kind: 'removed', reason: 'dropped' },
};
const EVENTS = {
  added: { record: config, snapshot },
  snapshotQueued: { snapshot },
  snapshotStarted: {},
  snapshotCompleted: {},
  shadowSwapped: {},
  keyScanRequested: {},
  keyScanCompleted: {},
  alterStarted: { reason: 'DDL' },
  alterEnded: {},
  invalidated: { reason: 'DDL' },
  failed: { problem },
  removed: { reason: 'dropped' },
  updated: { changes: { timeZone: 'UTC' } },
};

// The next state. `=` is unchanged, and `-` is an invalid transition.
const TRANSITIONS = `
  event              pending       snapshotting  catchingUp  streaming  altering   outdated  failed   removed
  added              pending       pending       pending     pending    pending    pending   pending  pending
  snapshotQueued     pending       pending       pending     pending    -          -         -        -
  snapshotStarted    snapshotting  -             -           -          -          -         -        -
  snapshotCompleted  streaming     streaming     -           -          -          -         -        -
  shadowSwapped      =             =             streaming   -          -          -         -        -
  keyScanRequested   =             =             =           =          -          -         -        -
  keyScanCompleted   =             =             =           =          -          -         -        -
  alterStarted       altering      altering      altering    altering   -          -         -        -
  alterEnded         -             -             -           -          streaming  -         -        -
  invalidated        outdated      outdated      outdated    outdated   outdated   outdated  -        -
  failed             failed        failed        failed      failed     failed     failed    failed   failed
  removed            removed       removed       removed     removed    removed    removed   removed  removed
  updated            =             =             =           =          =          =         =        =
`;
const [[, ...stateKinds], ...rows] = TRANSITIONS.trim()
  .split('\n')
  .map((line) => line.trim().split(/ +/));

const createRecord = (state, fields = {}) => Object.freeze({ ...config, ...fields, state });
const createEvent = (kind) => ({ kind, ...EVENTS[kind] });
const applyEvents = (record, ...kinds) => kinds.map(createEvent).reduce(applyTableEvent, record);

describe('applyTableEvent', () => {
  test.each(rows)('%s', (event, ...expectedKinds) => {
    const actualKinds = stateKinds.map((kind) => {
      try {
        const { state } = applyEvents(createRecord(STATES[kind]), event);
        return state === STATES[kind] ? '=' : state.kind;
      } catch (error) {
        expect(error.message).toBe(`Table orders is ${kind}, so the event ${event} is invalid`);
        return '-';
      }
    });
    expect(actualKinds).toEqual(expectedKinds);
  });

  test('a table without a snapshot streams at once', () => {
    const { state } = applyTableEvent(undefined, { kind: 'added', record: config });
    expect(state).toEqual({ kind: 'streaming' });
  });

  test('a shadow table catches up before it is swapped in', () => {
    const record = createRecord(STATES.pending, { shadowTable: 'orders__copy_1' });
    expect(applyEvents(record, 'snapshotCompleted').state).toEqual(STATES.catchingUp);
    expect(applyEvents(record, 'snapshotCompleted', 'shadowSwapped')).toEqual({
      ...config,
      state: streaming,
    });
  });

  test('an ALTER returns to the state that it interrupted', () => {
    const record = createRecord(STATES.snapshotting, { needsKeyScan: true });
    expect(applyEvents(record, 'alterStarted', 'alterEnded')).toEqual(record);
  });

  test.each(['failed', 'removed'])(
    'a %s table keeps its exclusions but no pending work',
    (kind) => {
      const record = createRecord(STATES.pending, { shadowTable: 'x', needsKeyScan: true });
      expect(applyEvents(record, kind)).toEqual({ ...config, state: STATES[kind] });
    },
  );
});

test.each([
  [STATES.pending, {}, 2, 'Waiting'],
  [STATES.snapshotting, {}, 3, 'Copying'],
  [STATES.streaming, {}, 3, 'Copying'],
  [STATES.streaming, {}, 4, 'Streaming'],
  [STATES.streaming, { needsKeyScan: true }, 4, 'Copying'],
  [STATES.catchingUp, { shadowTable: 'x' }, 4, 'Copying'],
  [STATES.altering, {}, 4, 'Streaming'],
  [STATES.failed, {}, 4, 'Blocked'],
  [STATES.removed, {}, 4, 'Dropped'],
  [{ kind: 'removed', reason: 'deselected' }, {}, 4, undefined],
])(
  'status shows %j with %j at the committed sequence %d as %s',
  (state, fields, sequence, expected) => {
    const job = { cursor: { sequence, rowCount: 0 }, nextSequence: sequence, hasChangeLog: true };
    expect(getDisplayState(createRecord(state, fields), job)).toBe(expected);
  },
);

describe('TableRegistry', () => {
  const createRegistry = () => new TableRegistry(undefined, { schema: 'shop', database: 'ods' });

  test('derives the snapshot transitions from the cursor', () => {
    const registry = createRegistry();
    for (const [sequence, name] of ['a', 'b', 'c'].entries()) {
      const record = { ...config, source: { schema: 'shop', name } };
      registry.applyEvent(record.source, { kind: 'added', record, snapshot: { sequence } });
    }
    registry.applySnapshotCursor({ sequence: 1, lastKey: ['7'], rowCount: 7 });
    const kinds = registry.listRecords().map(({ state }) => state.kind);
    expect(kinds).toEqual(['streaming', 'snapshotting', 'pending']);
  });

  test('distinguishes tables whose qualified names are the same text', () => {
    const registry = createRegistry();
    const source = { schema: 'a.b', name: 'c' };
    registry.applyEvent(source, { kind: 'added', record: { ...config, source } });
    expect(registry.getRecord({ schema: 'a', name: 'b.c' })).toBeUndefined();
    expect(registry.getRecord({ ...source })).toBeDefined();
  });

  test('lists a table that was never valid as a failure, and does not store it', () => {
    const registry = createRegistry();
    registry.applyEvent(config.source, createEvent('failed'));
    expect(registry.listFailures()).toEqual([{ table: config.source, problem }]);
    expect(JSON.parse(registry.toJson()).tables).toEqual([]);
    registry.applyEvent(config.source, createEvent('added'));
    expect(registry.listFailures()).toEqual([]);
  });
});
