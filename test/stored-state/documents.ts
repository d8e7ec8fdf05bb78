// Splits version 1 state into its documents, and checks that parsing keeps each of their values.
import { expect } from 'vitest';
import { parseCatalog, parseCheckpoint } from '../../src/api/checkpoint';
import * as s3 from '../../src/worker/statements/s3/stored-formats';
import { catalogSchema, progressSchema } from '../../src/worker/tables/stored-formats';
import { VERSION_2_PATHS } from './renames-v2';
import type { Json } from './sample';

const SCOPE = { schema: 'source_schema', database: 'target_database' };

/** `pathPattern` captures the path of a nested document, and the path inside it. */
const NESTED_DOCUMENTS: Record<string, { pathPattern: RegExp; kinds: string[] }> = {
  checkpoint: { pathPattern: /^(progress|pending\.end)\.(.+)/, kinds: ['progress', 's3Progress'] },
  catalog: {
    pathPattern: /^(tables\.\d+(?:\.earlier\.\d+)?\.source)\.(.+)/,
    kinds: ['tableDefinition'],
  },
};

const migrateProgress = (progress: Json) => parseCheckpoint({ version: 1, progress }).progress;
const parseCatalogDocument = (catalog: Json) =>
  parseCatalog(catalogSchema, JSON.stringify(catalog), SCOPE);

/** The worker's parser for each kind of document. */
export const DOCUMENT_PARSERS: Record<string, (document: Json) => unknown> = {
  checkpoint: parseCheckpoint,
  progress: (progress) => progressSchema.parse(migrateProgress(progress)),
  catalog: parseCatalogDocument,
  tableDefinition: (source) => {
    const tables = [{ source, target: 't', excluded: {} }];
    return parseCatalogDocument({ version: 1, nextTurn: 0, tables }).tables[0].source;
  },
  s3Progress: (progress) => s3.progressSchema.parse(migrateProgress(progress)),
  s3Files: (files) => s3.parseFileList(JSON.stringify(files)),
};

/** Returns the instances of each kind of document in a job's state. */
export function listDocuments({ checkpoint, catalog }: Json): Record<string, Json[]> {
  const { progress, pending } = checkpoint;
  const progresses = pending ? [progress, pending.end] : [progress];
  const document = JSON.parse(catalog);
  if (Array.isArray(document)) {
    // Release 0.1.0 also wrote `modified`, but never read it back.
    const files = document.map(({ modified, ...file }) => file);
    return { checkpoint: [checkpoint], s3Progress: progresses, s3Files: [files] };
  }
  const tableDefinition = document.tables
    .flatMap((record) => [record, ...(record.earlier ?? [])])
    .map(({ source }) => source);
  return { checkpoint: [checkpoint], progress: progresses, catalog: [document], tableDefinition };
}

/** Returns the path and value of each scalar, empty array and empty object in `value`. */
function listLeaves(value: Json, path = ''): [string, unknown][] {
  if (value === undefined) return [];
  const entries = typeof value === 'object' && value !== null ? Object.entries(value) : [];
  if (entries.length === 0) return [[path, value]];
  return entries.flatMap(([key, child]) => listLeaves(child, path ? `${path}.${key}` : key));
}

/** Applies the longest entry of `VERSION_2_PATHS[kind]` that is a prefix of `path`. */
function getExpectedPath(kind: string, path: string): string {
  const segments = path.split('.');
  const isIndex = (segment: string) => /^\d+$/.test(segment);
  const indexes = segments.filter(isIndex);
  for (let length = segments.length; length > 0; length--) {
    const prefix = segments.slice(0, length).map((segment) => (isIndex(segment) ? '*' : segment));
    const newPrefix = VERSION_2_PATHS[kind][prefix.join('.')];
    if (newPrefix)
      return [newPrefix.replace(/\*/g, () => indexes.shift()), ...segments.slice(length)].join('.');
  }
  return path;
}

/**
 * Returns the version 2 leaves that the version 1 `document` must have. The leaves of a nested
 * document follow the rules of its own kind.
 */
function listExpectedLeaves(kind: string, document: Json): [string, unknown][] {
  return listLeaves(document).map(([path, value]) => {
    const [, prefix, suffix] = NESTED_DOCUMENTS[kind]?.pathPattern.exec(path) ?? [];
    if (prefix === undefined) return [getExpectedPath(kind, path), value];
    const nestedPath = NESTED_DOCUMENTS[kind].kinds.reduce(
      (x, nested) => getExpectedPath(nested, x),
      suffix,
    );
    return [`${getExpectedPath(kind, prefix)}.${nestedPath}`, value];
  });
}

/** Expects `parsed` to have exactly the values of the version 1 `document`, at their new paths. */
export function expectLosslessMigration(kind: string, document: Json, parsed: Json): void {
  // test/api/migrations.test.ts checks the fields that version 2 adds, and the nesting of states.
  const isCompared = ([path]: [string, unknown]) =>
    !/^version$|(^|source\.|parentTable\.)schema$|target\.database$|state\.kind$/.test(path);
  const actualLeaves = listLeaves(parsed).map(([path, value]): [string, unknown] => [
    path.replace('state.previous.', 'state.'),
    value === 'deselected' && path.endsWith('state.reason') ? 'removed' : value,
  ]);
  expect(Object.fromEntries(actualLeaves.filter(isCompared))).toEqual(
    Object.fromEntries(listExpectedLeaves(kind, document).filter(isCompared)),
  );
}
