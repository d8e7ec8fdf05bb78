import { expect, test } from 'vitest';
import { BufferPool } from '../../src/cdc/buffer-pool';
import { ChangeSet } from '../../src/cdc/change-set';
import { Row, RowEncoder } from '../../src/cdc/row-encoder';
import { createTextConverter } from '../../src/cdc/values';
import { toTableKey } from '../../src/common/table-id';
import { BatchBoundary } from '../../src/worker/replication/batch-boundary';
import { ChangeBatcher } from '../../src/worker/replication/stream/change-batcher';

function createTable(name: string) {
  const source = { schema: 's', name };
  const columns = [{ name: 'id', isKey: true, maxBytes: 10, type: { kind: 'string' } }];
  const captured = { source, columns };
  const createField = (column, index) => ({ index, convert: createTextConverter(column) });
  const encoder = new RowEncoder(captured, createField);
  return { key: toTableKey(source), writer: { captured }, encoder };
}

/** Positions are numbers. `readChanges` reads one transaction, and then submits what it can. */
async function createBatcher() {
  const tables = { a: createTable('a'), b: createTable('b') };
  const batches = [];
  const state = { loadingTables: [], writeError: undefined, pendingTables: [] };
  const reader = {
    position: 0,
    waitUntilVisible: async () => undefined,
    async read() {
      const row = Object.assign(new Row(1), { bytes: Buffer.from('1') });
      [row.starts[0], row.ends[0]] = [0, 1];
      for (const name of state.pendingTables.splice(0)) batcher.upsert(tables[name].encoder, row);
      reader.position++;
      return [];
    },
  };
  const scheduler = {
    submittedProgress: { position: 0 },
    bytesInFlight: 0,
    averageLoadMs: 0,
    throwIfFailed: () => undefined,
    drain: async () => undefined,
    hasWaitingLoads: () => false,
    isLoadingChanges: ({ captured }) => state.loadingTables.includes(captured.source.name),
  };
  const writer = {
    createChangeSet: () => new ChangeSet(new BufferPool(0)),
    rereadKeys: async () => batches.push('reread'),
    async writeChanges({ buffers }, { position }) {
      if (state.writeError) throw state.writeError;
      const names = [...buffers.keys()].map(({ source }) => source.name);
      batches.push(`${names.join('')} up to ${position}`);
      scheduler.submittedProgress = { position };
    },
  };
  const batcher = await ChangeBatcher.open({
    context: {
      job: { spec: { properties: { flushInterval: 1 } } },
      maxConcurrentLoads: 10,
      reporter: { pauseMs: 0 },
      signal: new AbortController().signal,
    },
    source: {
      changeLog: { openReader: async () => reader },
      positions: { isAtOrAfter: (position, other) => position >= other },
    },
    activeTables: new Map(Object.values(tables).map((table) => [table.key, table])),
    cascadeHandler: {
      collector: {},
      refreshGraph: async () => undefined,
      takeParentChanges: () => undefined,
    },
    scheduler,
    writer,
  });
  const boundary = new BatchBoundary(scheduler, undefined, writer);
  boundary.bufferedChanges = batcher;
  const readChanges = (names: string, loadingTables = '') => {
    Object.assign(state, { pendingTables: [...names], loadingTables });
    return batcher.readBatch(boundary, reader.position + 1);
  };
  return { tables, batches, state, boundary, readChanges };
}

test('a batch ends before the oldest change that stays buffered', async () => {
  const { batches, readChanges } = await createBatcher();
  await readChanges('ab');
  await readChanges('ab', 'a');
  await readChanges('b', 'a');
  await readChanges('b', 'b');
  await readChanges('');
  expect(batches).toEqual(['ab up to 1', 'b up to 1', 'b up to 1', 'a up to 3', 'b up to 5']);
});

test("a table's buffered changes are submitted before its keys are reread", async () => {
  const { tables, batches, boundary, readChanges } = await createBatcher();
  await readChanges('ab', 'ab');
  await boundary.rereadKeys(tables.b, [['1']]);
  expect(batches).toEqual(['b up to 0', 'reread']);
});

test('a failed flush ends the attempt, even if a task catches its error', async () => {
  const { state, boundary, readChanges } = await createBatcher();
  await readChanges('a', 'a');
  state.writeError = new Error('Connection reset');
  await expect(boundary.waitForLoads()).rejects.toThrow('Connection reset');
  state.writeError = undefined;
  await expect(boundary.waitForLoads()).rejects.toThrow('Connection reset');
  await expect(readChanges('b')).rejects.toThrow('Connection reset');
});
