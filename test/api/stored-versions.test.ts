import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { parseCatalog, parseCheckpoint, parseStored, Versioning } from '../../src/api/checkpoint';
import { catalogSchema } from '../../src/worker/tables/stored-formats';

const schema = z.object({ version: z.literal(3), tableNames: z.array(z.string()) });
const versioning: Versioning = {
  version: 3,
  migrations: {
    2: ({ tableName }) => ({ tableNames: [tableName] }),
    1: ({ table }) => ({ tableName: (table as string).toLowerCase() }),
  },
};
const parseDocument = (value: unknown) => parseStored('document', schema, value, versioning);

const parseCatalogJson = (json: string) =>
  parseCatalog(catalogSchema, json, { schema: 'shop', database: 'shop' });

function catchError(action: () => unknown) {
  try {
    action();
  } catch (error) {
    return error;
  }
}

describe('migrations', () => {
  test.each([
    { version: 1, table: 'Orders' },
    { version: 2, tableName: 'orders' },
    { version: 3, tableNames: ['orders'] },
  ])('run in order from the stored version, and do not modify their input: %j', (stored) => {
    expect(parseDocument(Object.freeze(stored))).toEqual({ version: 3, tableNames: ['orders'] });
  });

  test.each([
    [{ version: 1 }, 'migration from version 1 failed'],
    [{ version: 2, tableName: 7 }, 'tableNames.0: Expected string'],
  ])('report %j as damaged', (stored, cause) => {
    const error = catchError(() => parseDocument(stored));
    expect(error.reason).toBe('DamagedState');
    expect(error.message).toContain(cause);
  });
});

describe.each([
  ['checkpoint', (fields: object) => parseCheckpoint(fields)],
  [
    'catalog',
    (fields) =>
      parseCatalogJson(
        JSON.stringify({ tables: [], nextTurn: 0, nextSnapshotSequence: 0, ...fields }),
      ),
  ],
])('the version of a %s', (_name, parse) => {
  test.each([1, 2])('is accepted if it is %d', (version) => {
    expect(catchError(() => parse({ version }))).toBeUndefined();
  });

  test('is newer if it is above the current version, whatever the other fields contain', () => {
    const error = catchError(() => parse({ version: 3, pendingBatches: {}, tables: {} }));
    expect(error.reason).toBe('NewerState');
    expect(error.message).toContain('it has version 3');
  });

  test.each([[undefined], [null], [0], [-1], [1.5], ['1'], ['99']])(
    'is damaged if it is %j',
    (version) => {
      const error = catchError(() => parse({ version }));
      expect(error.reason).toBe('DamagedState');
      expect(error.message).toContain('(version: ');
    },
  );
});

test.each(['{"version":1,"tables":[', 'null', '[]'])('the catalog text %s is damaged', (json) => {
  expect(catchError(() => parseCatalogJson(json)).reason).toBe('DamagedState');
});

test('a damaged table schema is reported with the path of its field', () => {
  const detail = { family: 'decimal', precision: 9 };
  const column = { id: 1, name: 'id', sourceType: 'int', type: { kind: 'int' }, nullable: false };
  const source = { name: 'orders', key: ['id'], columns: [{ ...column, detail }], detail: {} };
  const tables = [{ source, target: 'orders', excluded: {} }];
  const error = catchError(() =>
    parseCatalogJson(JSON.stringify({ version: 1, tables, nextTurn: 0 })),
  );
  expect(error.reason).toBe('DamagedState');
  expect(error.message).toContain('tables.0.source.columns.0.detail.scale: Required');
});
