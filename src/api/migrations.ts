// Pure functions that convert stored documents from version 1 to version 2. They do not validate:
// a value of an unexpected type passes through unchanged, and the schema then rejects it.
// Only the listed paths are renamed, so positions and maps with user-defined keys stay as they are.

export type StoredDocument = Record<string, unknown>;

/** Qualifies the unqualified table names of a version 1 catalog. */
export interface CatalogScope {
  /** The source schema, which in MySQL is the database. */
  schema: string;
  /** The Doris database. */
  database: string;
}

type Converter = (value: unknown) => unknown;
/** By version 1 key: the version 2 key, a converter for the value, or both. */
type FieldRules = Record<string, string | Converter | [string, Converter]>;

const isDocument = (value: unknown): value is StoredDocument =>
  typeof value === 'object' && value !== null && !Array.isArray(value);

/** Returns a converter for an object. It copies the fields that `rules` does not list. */
function createObjectConverter(rules: FieldRules): Converter {
  const rulesByKey = new Map(Object.entries(rules));
  return (document) => {
    if (!isDocument(document)) return document;
    const fields = Object.entries(document).map(([key, value]) => {
      const rule = rulesByKey.get(key) ?? key;
      if (typeof rule === 'string') return [rule, value];
      return typeof rule === 'function' ? [key, rule(value)] : [rule[0], rule[1](value)];
    });
    return Object.fromEntries(fields);
  };
}

const createArrayConverter =
  (convertElement: Converter): Converter =>
  (value) =>
    Array.isArray(value) ? value.map(convertElement) : value;

const convertProgress = createObjectConverter({
  // Database jobs. They share no key with S3 jobs, so the kind of job need not be known.
  skip: 'transactionOffset',
  copy: [
    'snapshot',
    createObjectConverter({ turn: 'sequence', after: 'lastKey', rows: 'rowCount' }),
  ],
  horizon: 'highWatermark',
  readAt: 'lastReadPosition',
  inserted: 'insertedShadowTable',
  movedTo: 'lastHandledOffset',
  resynced: 'lastHandledResync',
  // S3 jobs.
  book: 'ledgerScope',
  files: 'fileCount',
  bookAfter: 'ledgerStartKey',
  unbooked: 'ledgerWritePending',
  unsure: ['uncertainFiles', createObjectConverter({ example: 'exampleKey' })],
});

const convertBatch = createObjectConverter({
  labels: 'labelCount',
  end: convertProgress,
  once: 'exactlyOnce',
  rejected: 'isRejected',
});

const convertCheckpoint = createObjectConverter({
  progress: convertProgress,
  pending: ['pendingBatches', (batch) => (batch === undefined ? batch : [convertBatch(batch)])],
  olderLabel: 'sentinelLabel',
  inserts: 'insertCount',
  statementSent: 'statementInFlight',
});

export const migrateCheckpointV1 = (checkpoint: StoredDocument) =>
  convertCheckpoint(checkpoint) as StoredDocument;

const convertValueFormat: Converter = createObjectConverter({
  zoned: 'hasTimeZone',
  element: (format) => convertValueFormat(format),
});

const convertColumn = createObjectConverter({
  detail: createObjectConverter({
    // MySQL.
    inexact: 'hasLossyLabels',
    // PostgreSQL.
    spelling: 'textFormatInputs',
    version: 'lastAlterXid',
    format: convertValueFormat,
  }),
});

const convertTableDetail = createObjectConverter({
  // MySQL.
  describedAt: 'schemaReadPosition',
  hashColumns: 'hashColumnCount',
  // PostgreSQL.
  file: 'relfilenode',
});

/**
 * Version 1 named a parent table in another database `database.table`. A name that `tableNames`
 * contains is unqualified even if it has a dot. If another one is split wrongly, the worker finds
 * a changed foreign key and resyncs the child table.
 */
function parseParentTable(name: unknown, schema: string, tableNames: Set<unknown>) {
  const match = typeof name === 'string' && !tableNames.has(name) && /^([^.]+)\.(.+)$/s.exec(name);
  return match ? { schema: match[1], name: match[2] } : { schema, name };
}

function createSourceTableConverter(schema: string, tableNames: Set<unknown>): Converter {
  const convertFields = createObjectConverter({
    columns: createArrayConverter(convertColumn),
    detail: convertTableDetail,
    cascades: createArrayConverter(
      createObjectConverter({
        parentTable: (name) => parseParentTable(name, schema, tableNames),
        keepsRows: 'setsNullOnDelete',
      }),
    ),
  });
  return (table) => convertFields(isDocument(table) ? { ...table, schema } : table);
}

/** Replaces the version 1 flags of a table's record by its `state`. */
function convertStateFlags(record: StoredDocument): StoredDocument {
  const { turn, estimatedRows, cause, stale, gone, ...fields } = record;
  if (gone !== undefined) {
    const reason = gone === 'removed' ? 'deselected' : gone;
    return { ...fields, state: { kind: 'removed', reason } };
  }
  // Only the checkpoint's cursor shows how far a snapshot is, so the registry advances `pending`.
  const snapshot = { sequence: turn, estimatedRowCount: estimatedRows, reason: cause };
  const loadedKind = fields.shadow === undefined ? 'streaming' : 'catchingUp';
  const state = turn === undefined ? { kind: loadedKind } : { kind: 'pending', snapshot };
  return {
    ...fields,
    state: stale === undefined ? state : { kind: 'outdated', reason: stale, previous: state },
  };
}

export function migrateCatalogV1(catalog: StoredDocument, scope: CatalogScope): StoredDocument {
  const records = Array.isArray(catalog.tables) ? catalog.tables : [];
  const tableNames = new Set(records.map((record) => record?.source?.name));
  const convertSourceTable = createSourceTableConverter(scope.schema, tableNames);
  const convertRecord = createObjectConverter({
    source: convertSourceTable,
    target: (table) => ({ database: scope.database, table }),
    excluded: 'excludedColumns',
    since: 'streamStartPosition',
    shadow: 'shadowTable',
    sweep: 'needsKeyScan',
    dropping: 'pendingDropColumns',
    alteredAt: 'lastDdlPosition',
    earlier: [
      'previousSchemas',
      createArrayConverter(createObjectConverter({ source: convertSourceTable })),
    ],
    targetKey: 'targetKeySql',
  });
  const convertCatalog = createObjectConverter({
    tables: createArrayConverter((record) =>
      isDocument(record) ? convertRecord(convertStateFlags(record)) : record,
    ),
    nextTurn: 'nextSnapshotSequence',
    round: ['snapshotRun', createObjectConverter({ firstTurn: 'firstSequence' })],
  });
  return convertCatalog(catalog) as StoredDocument;
}

/** For a format whose fields did not change between two versions. */
export const keepFields = (document: StoredDocument): StoredDocument => document;
