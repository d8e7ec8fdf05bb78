import { describe, expect, test, vi } from 'vitest';
import { BatchBoundary } from '../../src/worker/replication/batch-boundary';
import { SchemaChangeHandler } from '../../src/worker/replication/schema/schema-change-handler';
import { TableActivator } from '../../src/worker/replication/schema/table-activator';
import { TableRegistry } from '../../src/worker/tables/table-registry';

const createSchema = (kind: string) => ({
  schema: 'shop',
  name: 'orders',
  key: ['id'],
  columns: [
    { id: 1, name: 'id', type: { kind: 'int' } },
    { id: 2, name: 'amount', type: { kind } },
  ],
});

/** Returns a handler for one table whose snapshot is being loaded into a shadow table. */
async function createHandler() {
  const source = createSchema('int');
  const target = { database: 'ods', table: 'orders' };
  const registry = new TableRegistry(undefined, { schema: 'shop', database: 'ods' });
  const record = { source, target, excludedColumns: {}, shadowTable: 'orders_shadow' };
  registry.applyEvent(source, { kind: 'added', record, snapshot: { sequence: 0 } });
  const sink = {
    openWriter: vi.fn().mockResolvedValue({ writer: { destinations: [] } }),
    planAlteration: async () => ({ statements: [], backfill: false }),
  };
  const activator = new TableActivator(registry, sink);
  await activator.activateTables([source]);
  const tableManager = { addTables: vi.fn() };
  const scheduler = { submittedProgress: {}, drain: vi.fn(), saveCheckpoint: vi.fn() };
  const boundary = new BatchBoundary(scheduler, registry);
  const rules = { spec: {} };
  const handler = new SchemaChangeHandler({ rules, sink, registry, activator, tableManager });
  const alterColumn = (kind: string) =>
    handler.applyEvent(boundary, {
      kind: 'altered',
      table: source,
      definition: createSchema(kind),
    });
  return {
    alterColumn,
    sink,
    scheduler,
    tableManager,
    getRecord: () => registry.getRecord(source),
  };
}

describe.each([
  ['a wider column', 'bigint'],
  ['unchanged columns', 'int'],
])('a schema change with %s', (_name, kind) => {
  test('keeps the snapshot if the shadow table is usable', async () => {
    const { alterColumn, scheduler, tableManager, getRecord } = await createHandler();
    await alterColumn(kind);
    expect(getRecord()).toMatchObject({ source: createSchema(kind), state: { kind: 'pending' } });
    expect(scheduler.saveCheckpoint).toHaveBeenCalledTimes(1);
    expect(tableManager.addTables).not.toHaveBeenCalled();
  });

  test('resyncs the table if the shadow table is unusable', async () => {
    const { alterColumn, sink, tableManager, getRecord } = await createHandler();
    sink.openWriter.mockResolvedValue(undefined);
    await alterColumn(kind);
    expect(getRecord()).toMatchObject({ source: createSchema(kind), state: { kind: 'outdated' } });
    expect(tableManager.addTables).toHaveBeenCalledTimes(1);
  });
});
