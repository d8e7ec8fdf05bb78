import { expect, test } from 'vitest';
import type { SourceTable } from '../../src/cdc/table';
import {
  findExclusionConflict,
  resolveExclusions,
} from '../../src/worker/tables/exclusion-conflicts';
import { getIncludedColumns, remapExclusions } from '../../src/worker/tables/exclusions';

/** Each of `columns` is `[name, id, sourceType?]`. The key column `id` is prepended. */
const createTable = (...columns: [string, number, string?][]) =>
  ({
    schema: 'shop',
    name: 't',
    key: ['id'],
    columns: [['id', 0], ...columns].map(([name, id, sourceType = 'int']) => ({
      name,
      id,
      sourceType,
    })),
  } as SourceTable);

const START = {
  source: createTable(['amount', 1], ['hidden', 2]),
  excludedColumns: { hidden: 'hidden' },
};

/** Applies `schemas` as changes from the change log, up to the first conflict. */
function applyChanges(...schemas: SourceTable[]) {
  let version: Parameters<typeof findExclusionConflict>[0] = START;
  for (const source of schemas) {
    const next = {
      source,
      excludedColumns: remapExclusions(version.excludedColumns, version.source, source),
    };
    version = { ...next, exclusionConflict: findExclusionConflict(version, next) };
    if (version.exclusionConflict) break;
  }
  return version;
}

/** Returns the problem's message, or else the names of the copied columns. */
function resolveColumns(stored, table: SourceTable, ...excludeColumns: string[]) {
  const result = resolveExclusions({ tables: { t: { excludeColumns } } }, table, stored);
  const names = getIncludedColumns(table, result.excludedColumns).map(({ name }) => name);
  return result.conflictProblem?.message ?? names;
}

test('a rename to a dropped excluded name blocks the table until either fix is applied', () => {
  const renamed = createTable(['hidden', 1]);
  const stored = applyChanges(createTable(['amount', 1]), renamed);
  expect(resolveColumns(stored, renamed, 'hidden')).toMatch(/remove "hidden".*add "amount"/);
  expect(resolveColumns(stored, renamed)).toEqual(['id', 'hidden']);
  expect(resolveColumns(stored, renamed, 'hidden', 'amount')).toEqual(['id']);
  expect(resolveColumns(stored, createTable(['total', 1]), 'hidden')).toEqual(['id', 'total']);
});

test('the fix for swapped names still excludes the same values', () => {
  const swapped = createTable(['hidden', 1], ['amount', 2]);
  for (const stored of [applyChanges(swapped), START]) {
    expect(resolveColumns(stored, swapped, 'hidden')).toContain('replace "hidden" with "amount"');
    expect(resolveColumns(stored, swapped, 'amount')).toEqual(['id', 'hidden']);
    expect(resolveColumns(stored, swapped, 'hidden', 'amount')).toEqual(['id']);
  }
});

test('reordered columns do not conflict when the server reports new ordinals', () => {
  const stored = applyChanges(createTable(['hidden', 2], ['amount', 1]));
  const current = createTable(['hidden', 1], ['amount', 2]);
  expect(resolveColumns(stored, current, 'hidden')).toEqual(['id', 'amount']);
});

test('a column that is added under an excluded name is not copied after a rename', () => {
  const renamed = createTable(['amount', 1], ['shown', 3]);
  const added = createTable(['amount', 1], ['hidden', 3]);
  const tracked = applyChanges(createTable(['amount', 1]), added, renamed);
  expect(resolveColumns(tracked, renamed, 'hidden')).toEqual(['id', 'amount']);

  const buildWithOld = (name: string) => createTable(['amount', 1], ['old', 2], [name, 3]);
  const second = applyChanges(buildWithOld('hidden'), buildWithOld('shown'));
  expect(resolveColumns(second, second.source, 'hidden')).toContain('add "shown"');
  expect(resolveColumns(second, second.source, 'hidden', 'shown')).toEqual(['id', 'amount']);
});

test('a schema from the server has a conflict only if a copied column may have the name', () => {
  const stored = { ...START, source: createTable(['hidden', 1, 'text'], ['amount', 2]) };
  expect(resolveColumns(stored, createTable(['hidden', 1]), 'hidden')).toContain('renamed');
  expect(resolveColumns(stored, createTable(['hidden', 1, 'text']), 'hidden')).toEqual(['id']);
  const widened = createTable(['first', 1], ['amount', 2], ['hidden', 3]);
  expect(resolveColumns(START, widened, 'hidden')).toEqual(['id', 'first', 'amount']);
});
