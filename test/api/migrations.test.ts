import { describe, expect, test } from 'vitest';
import { parseCatalog, parseCheckpoint } from '../../src/api/checkpoint';
import { parseFileList, serializeFileList } from '../../src/worker/statements/s3/stored-formats';
import { catalogSchema } from '../../src/worker/tables/stored-formats';

// test/stored-state/parsing.test.ts covers the renames of the fields that the samples contain.

const SCOPE = { schema: 'shop', database: 'warehouse' };
const SOURCE_TABLE = { name: 'orders', key: [], columns: [], detail: {} };

const migrateRecords = (...records: object[]) => {
  const defaults = { source: SOURCE_TABLE, target: 'sales', excluded: {} };
  const tables = records.map((fields) => ({ ...defaults, ...fields }));
  const json = JSON.stringify({ version: 1, nextTurn: 9, tables });
  return parseCatalog(catalogSchema, json, SCOPE).tables;
};

describe('a version 1 table record', () => {
  const pending = { kind: 'pending', snapshot: { sequence: 0 } };

  test.each([
    [{}, { kind: 'streaming' }],
    [{ shadow: 'shadow' }, { kind: 'catchingUp' }],
    [{ turn: 0 }, pending],
    [{ turn: 0, shadow: 'shadow' }, pending],
    [{ stale: 'DDL' }, { kind: 'outdated', reason: 'DDL', previous: { kind: 'streaming' } }],
    [
      { stale: 'DDL', turn: 0 },
      { kind: 'outdated', reason: 'DDL', previous: pending },
    ],
    [{ gone: 'dropped' }, { kind: 'removed', reason: 'dropped' }],
    [{ gone: 'removed' }, { kind: 'removed', reason: 'deselected' }],
  ])('with %j gets the state %j', (flags, state) => {
    expect(migrateRecords(flags)[0].state).toEqual(state);
  });

  test('gets qualified names, and keeps the fields that no sample has', () => {
    const fields = {
      exclusionConflict: { oldName: 'a', newName: 'b', wasExcluded: true },
      timeZone: 'Europe/Paris',
      hasOnlyJobRows: true,
    };
    const until = { file: 'binlog.000001', pos: '4' };
    const source = { ...SOURCE_TABLE, schema: 'shop' };
    expect(migrateRecords({ ...fields, earlier: [{ until, source: SOURCE_TABLE }] })).toEqual([
      {
        ...fields,
        source,
        target: { database: 'warehouse', table: 'sales' },
        excludedColumns: {},
        previousSchemas: [{ until, source }],
        state: { kind: 'streaming' },
      },
    ]);
  });

  test('keeps column names and position keys that equal a renamed field', () => {
    const names = { turn: 'shadow', file: 'version', constructor: 'target' };
    const source = { ...SOURCE_TABLE, detail: { describedAt: names } };
    const [record] = migrateRecords({ source, excluded: names, since: names });
    expect(record.excludedColumns).toEqual(names);
    expect(record.streamStartPosition).toEqual(names);
    expect(record.source.detail).toEqual({ schemaReadPosition: names });
  });

  test.each([
    ['customers', { schema: 'shop', name: 'customers' }],
    ['crm.customers', { schema: 'crm', name: 'customers' }],
    ['orders.2022', { schema: 'shop', name: 'orders.2022' }],
  ])('with the parent table %s refers to %j', (parentTable, expected) => {
    const cascade = { columns: [], parentTable, parentColumns: [], onDelete: true, onUpdate: true };
    const [child] = migrateRecords(
      { source: { ...SOURCE_TABLE, cascades: [cascade] } },
      { source: { ...SOURCE_TABLE, name: 'orders.2022' } },
    );
    expect(child.source.cascades[0].parentTable).toEqual(expected);
  });

  test('keeps the time zone flag of an array of timestamps', () => {
    const typeId = { oid: 1185, modifier: -1 };
    const element = { kind: 'timestamp', precision: 6 };
    const format = { kind: 'array', delimiter: ',', element: { ...element, zoned: true } };
    const detail = { declared: typeId, base: typeId, cast: '', generated: false, format };
    const column = { id: 1, name: 'times', sourceType: '', type: { kind: 'json' }, nullable: true };
    const source = {
      ...SOURCE_TABLE,
      columns: [{ ...column, detail: { ...detail, version: 1, spelling: [] } }],
      detail: { oid: 1, file: 1, deferrableKey: false, operatorSchemas: [] },
    };
    expect(migrateRecords({ source })[0].source.columns[0].detail).toMatchObject({
      format: { element: { ...element, hasTimeZone: true } },
    });
  });
});

test('a version 2 catalog keeps its own names, and the states that version 1 lacks', () => {
  const previous = { kind: 'snapshotting', snapshot: { sequence: 1 } };
  const tables = [
    { kind: 'altering', reason: 'DDL', previous },
    { kind: 'failed', problem: { reason: 'NoKey', message: 'The table has no key' } },
  ].map((state) => ({
    source: { ...SOURCE_TABLE, schema: 'other', comment: 'All orders' },
    target: { database: 'other', table: 'sales' },
    excludedColumns: {},
    state,
  }));
  const catalog = { tables, nextSnapshotSequence: 2 };
  const json = JSON.stringify({ version: 2, ...catalog });
  expect(parseCatalog(catalogSchema, json, SCOPE)).toEqual(catalog);
});

test('a version 1 checkpoint keeps the fields that no sample has', () => {
  const progress = { layout: { fieldCount: 2, header: ['book'], jsonKeys: ['files'] } };
  const fields = { progress, loadCount: 3 };
  expect(parseCheckpoint({ version: 1, ...fields })).toEqual({ version: 2, ...fields });
});

test('the file list of an S3 job has a version', () => {
  const files = [{ key: 'a.csv', size: 1, etag: 'etag' }];
  const json = serializeFileList([{ ...files[0], modifiedTime: 1 }]);
  expect(JSON.parse(json)).toEqual({ version: 2, files });
  expect(parseFileList(json)).toEqual(files);
  expect(() => parseFileList('{"version":3}')).toThrow('written by a newer release');
  expect(() => parseFileList(undefined)).toThrow('file list cannot be read');
});
