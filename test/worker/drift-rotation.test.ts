import { expect, test } from 'vitest';
import { DriftTracker } from '../../src/worker/replication/drift/drift-tracker';
import { Rotation } from '../../src/worker/replication/drift/rotation';

test.each(['', '{"table":', '{"table":"users","source":7}'])(
  'the invalid cursor %j restarts the rotation',
  (cursor) => {
    const tracker = new DriftTracker({ drift: undefined, addEvent: () => undefined }, true);
    tracker.cursor = cursor;
    const rotation = new Rotation(() => undefined, tracker);
    rotation.tables.add('orders').add('users');
    expect(rotation.takeStep()).toEqual({ table: 'orders' });
    expect(rotation.takeStep()).toEqual({ table: 'users' });
  },
);
