import { expect, test } from 'vitest';
import { SchemaChangedError } from '../../src/cdc/source';
import { JobError, OwnershipLostError, runForTable, StallError } from '../../src/common/errors';
import { classifyError } from '../../src/worker/host/classify-error';

const orders = { schema: 'shop', name: 'orders' };
const stall = new StallError('NoUsableKey', 'No key', orders);

test.each([
  [new Error('Connection reset'), { action: 'retry' }],
  [new JobError('DorisUnavailable', 'No backend'), { action: 'retry' }],
  [new OwnershipLostError(), { action: 'exit' }],
  [new SchemaChangedError(orders), { action: 'resyncTable', table: orders }],
  [stall, { action: 'stallJob', stall }],
])('classifies %s', (error, expected) => {
  expect(classifyError(error)).toEqual(expected);
});

test('an error names the innermost table for which it was thrown', async () => {
  const rejectWithStall = () => Promise.reject(new StallError('TargetTableMissing', 'Missing'));
  const result = runForTable({ schema: 'shop', name: 'users' }, () =>
    runForTable(orders, rejectWithStall),
  );
  await expect(result).rejects.toHaveProperty('table', orders);
});
