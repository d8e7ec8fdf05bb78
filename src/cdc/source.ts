import type { Credentials } from '../api/credentials';
import type { Problem } from '../common/errors';
import type { SourceTableId, TableKey } from '../common/table-id';
import type { Row, RowEncoder } from './row-encoder';
import type { CapturedColumn, CapturedTable, KeyRange, SourceColumn, SourceTable } from './table';

/** A change log position between two transactions, with the server's identity. Stored verbatim. */
export type Position = Readonly<Record<string, string>>;

/** A key in the source's own format, which only the source can order. Stored verbatim. */
export type SplitBound = readonly string[];

/** A key as `RowEncoder` wrote it: each value's JSON, unquoted. Doris may pad a fraction. */
export type RowKey = readonly string[];

export interface SourceContext {
  jobUid: string;
  credentials: Credentials;
}

/** Receives the rows of a query. A row's bytes are valid only during the call. */
export interface RowSink {
  upsert(encoder: RowEncoder, row: Row): void;
  /**
   * Called after each socket chunk. If it returns a promise, the source stops reading until that
   * resolves, and fails the query if it rejects.
   */
  checkBackPressure(): Promise<void> | undefined;
}

/** Receives committed changes in log order. A row's bytes are valid only during the call. */
export interface ChangeSink {
  /** When true, `LogReader.read` returns after the current event, also inside a transaction. */
  readonly isFull: boolean;
  /** Returns the table as of the reader's position, or `undefined` to skip its rows. */
  getTable(key: TableKey): CapturedTable | undefined;
  upsert(encoder: RowEncoder, row: Row): void;
  /** Needs only the row's key. */
  delete(encoder: RowEncoder, row: Row): void;
  /** Deletes the old key too, if the key changed. Needs only the key of `before`. */
  update(encoder: RowEncoder, before: Row, after: Row): void;
  /** For a change with an incomplete row image: the row is read by key, or deleted if missing. */
  reread(encoder: RowEncoder, row: Row): void;
  readonly parents?: ParentSink;
  readonly skipped?: SkippedChangeSink;
}

export type RowChanges = Pick<ChangeSink, 'upsert' | 'delete' | 'update' | 'reread'>;

/**
 * Receives rows that `ChangeSink.getTable` skips. Rows that do not match the schema are dropped.
 */
export interface SkippedChangeSink extends RowChanges {
  /** Call it only if `ChangeSink.getTable` returns `undefined` for `key`. */
  getTable(key: TableKey): CapturedTable | undefined;
}

/**
 * Receives the changes of tables that cascading foreign keys reference, whether captured or not.
 * The key of each such table is its referenced columns.
 */
export interface ParentSink extends RowChanges {
  /** Whether inserts into the table are needed at the reader's position. */
  needsInserts(key: TableKey): boolean;
  /** Returns null if the table's schema is unknown. */
  getTable(key: TableKey): CapturedTable | null | undefined;
  /**
   * Reports that rows may have been deleted or updated, and the change log does not identify them.
   */
  invalidateRows(key: TableKey): void;
  /** Reports that the table's schema may differ from this position on. */
  invalidateSchema(key: TableKey): void;
}

/** Operations for replicating foreign key actions that the change log omits. */
export interface ForeignKeys {
  /**
   * Returns the current schemas of other tables whose changes cascade into `tables`, directly or
   * not. `problems` maps the key of one of `tables` to the reason why its cascades cannot be
   * replicated.
   */
  findAncestors(
    tables: SourceTable[],
  ): Promise<{ ancestors: SourceTable[]; problems: Map<TableKey, Problem> }>;
  /**
   * Returns how `RowKey` values of `child` and `parent` compare. `collated` values may be equal
   * although their text differs. Returns `undefined` if their text cannot be compared.
   */
  getComparisonMode(child: SourceColumn, parent: SourceColumn): 'exact' | 'collated' | undefined;
  /**
   * Returns those of at most 1,000 `texts` that equal one of `values` in the column's collation.
   */
  findEqualTexts(
    table: CapturedTable,
    column: CapturedColumn,
    texts: string[],
    values: string[],
  ): Promise<string[]>;
  /** Reads the rows whose `columns` equal one of `values`, with one lock-free query. */
  readMatchingRows(
    table: CapturedTable,
    columns: SourceColumn[],
    values: RowKey[],
    sink: RowSink,
  ): Promise<void>;
}

/**
 * By column ID, the value that an added column has in every existing row, where that is certain.
 * A number is a decimal literal, a boolean is `0` or `1`, and text is verbatim.
 */
export type InitialValues = ReadonlyMap<number, string | null>;

/**
 * A table-level event. The worker handles it, and may replace `CapturedTable`s, before it continues
 * reading. After a restart an event can be delivered again, against the then-current schemas.
 */
export type TableEvent =
  | { kind: 'truncated'; table: SourceTableId }
  /** The change log provides the exact new schema, and later rows conform to it. */
  | {
      kind: 'altered';
      table: SourceTableId;
      /** Its name differs after a rename. */
      definition: SourceTable;
      /** Whether values may have changed in the remaining columns. */
      rewritten: boolean;
      /** Rows were removed without changes in the log. All were in `ranges`, if that is known. */
      removedRows?: { cause: string; ranges: KeyRange[] | undefined };
      initialValues?: InitialValues;
    }
  /**
   * The rows or schema changed in a way that the change log does not describe: resync the table.
   */
  | {
      kind: 'invalidated';
      table: SourceTableId;
      cause: string;
      /**
       * Only from `detectUnloggedChanges`, if the change log may still explain the change. Call it
       * once the reader has reached a later `getCurrentPosition()`. Returns the event to apply
       * instead, or `undefined` if a later poll must decide.
       */
      resolve?(): TableEvent | undefined;
    }
  | { kind: 'dropped'; table: SourceTableId }
  /** An uncaptured table appeared in the job's schema, by CREATE or RENAME. */
  | { kind: 'created'; table: SourceTableId };

/** Reads the change log on demand. It buffers little, and keeps an idle connection alive. */
export interface LogReader {
  /**
   * The position after the last complete transaction emitted to the sink. It also advances while
   * tables are idle. Inside a transaction, it has reached every position before that one's commit.
   */
  readonly position: Position;
  /** Whether the sink has received part of a transaction that follows `position`. */
  readonly inTransaction: boolean;
  /** The commit time of the last transaction emitted to the sink, in Unix milliseconds. */
  readonly commitTime: number | undefined;
  /**
   * Emits the received changes to the sink, waiting up to `timeoutMs` if there are none. Returns
   * early when the sink is full, or with the table events of one statement, which follow the
   * emitted rows.
   */
  read(timeoutMs: number): Promise<TableEvent[]>;
  /** Resolves once new queries see every transaction read so far, even in part or skipped. */
  waitUntilVisible(): Promise<void>;
  /** Allows the source to discard its change log up to `position`. */
  confirmPosition(position: Position): void;
  close(): Promise<void>;
}

export interface LagMeasurement {
  /** The end of the change log, which a reader reaches without any further write to the source. */
  end: Position;
  /** The distance from the measured position to `end`. */
  lagBytes: number;
  /** The size of the change log that the source retains only for this job. */
  retainedBytes?: number;
}

export interface PredecessorObjects {
  /** Display names. Empty if the job has no objects in the source. */
  objects: string[];
  retainedLogBytes?: number;
  hasReader: boolean;
  /** The confirmed position of the job's slot, if one is found. */
  slotPosition: string | undefined;
}

/** What jobs with other uids created in the source, except the objects that this job uses. */
export interface Predecessors {
  describeObjects(uid: string): Promise<PredecessorObjects>;
  /** Fails if a reader is connected. */
  dropObjects(uid: string): Promise<void>;
}

/** Describes the server and its tables. */
export interface SourceCatalog {
  /**
   * Returns every problem in the server's settings and the user's grants, with its fix. Read-only.
   */
  validateServer(tables: SourceTable[], needsLog: boolean): Promise<Problem[]>;
  /** Returns warnings about settings that work but put the job or the source at risk. */
  getWarnings(): Promise<Problem[]>;
  /** Lists ordinary tables and the roots of partitioned tables. */
  listTables(): Promise<SourceTableId[]>;
  /** Lists their inheritance children, in the name format of `excludeTables`. */
  listChildTables?(): Promise<string[]>;
  /** Returns the current schemas, using few queries. A missing table is omitted. */
  describeTables(tables: SourceTableId[]): Promise<SourceTable[]>;
  estimateRowCounts(tables: SourceTableId[]): Promise<Map<TableKey, number>>;
  /**
   * Returns, by table, why a table's changes cannot be captured (its replica identity, a
   * user-managed publication), with the fix. The worker reports a missing key itself.
   */
  validateTables(tables: SourceTable[]): Promise<Map<TableKey, Problem>>;
}

/** Reads the current rows of a table. */
export interface SnapshotReader {
  /** Returns the key of the `rowCount`-th row after `after`, or `undefined` if there are fewer. */
  findSplitEnd(
    table: CapturedTable,
    after: SplitBound | undefined,
    rowCount: number,
  ): Promise<SplitBound | undefined>;
  /** Returns the key before the last `rowCount` rows, or `undefined` if no index can find it. */
  findLastSplitStart(table: CapturedTable, rowCount: number): Promise<SplitBound | undefined>;
  /** Reads the rows with `after < key <= upTo`, with one lock-free query. */
  readSplit(
    table: CapturedTable,
    after: SplitBound | undefined,
    upTo: SplitBound | undefined,
    sink: RowSink,
  ): Promise<void>;
  /**
   * Reads the rows that exist for at most 1,000 `keys`. Unless `requiresAllColumns`, a column that
   * the source has dropped, and that the job will drop too, may have an arbitrary value.
   */
  readKeys(
    table: CapturedTable,
    keys: RowKey[],
    sink: RowSink,
    options?: { requiresAllColumns?: boolean },
  ): Promise<void>;
}

/** The binlog or the WAL. */
export interface ChangeLog {
  /**
   * Makes the change log include exactly `tables`. Idempotent. Once it resolves, every change to
   * them is either visible to new queries or logged after `getCurrentPosition()`. The first call
   * passes the stored schemas, or else `resolveStartPosition` follows it. It may add fields to
   * `detail`.
   */
  setCapturedTables(tables: SourceTable[]): Promise<void>;
  /**
   * Does the part of `setCapturedTables` that waits for other transactions, with short timeouts.
   * Returns, by table, why one of `tables` is not ready. A later call resumes the wait.
   */
  prepareTables?(tables: SourceTable[]): Promise<Map<TableKey, Problem>>;
  /** Stops publishing each table whose schema change has made the application's writes fail. */
  unblockWrites?(): Promise<void>;
  /**
   * Returns the start position of a job without a usable one, and creates (or recreates) the
   * objects that retain the change log. For `initial` and `latest`, new queries see all commits
   * before it. `offset` is a lower-case keyword or the user's JSON text. The change log must have
   * every later change to `newTables`, because the job starts on those without a snapshot.
   */
  resolveStartPosition(offset: string, newTables?: SourceTable[]): Promise<Position>;
  /**
   * Returns a position at or after every commit that a finished query saw. A reader reaches it
   * without further writes to the source. Only `waitUntilVisible` proves that queries see all
   * before it.
   */
  getCurrentPosition(): Promise<Position>;
  /**
   * Stalls if the change log no longer contains `from`, or belongs to another server.
   * `streamStartPositions` are the positions up to which the sink skips tables that were added
   * later.
   */
  openReader(
    from: Position,
    sink: ChangeSink,
    streamStartPositions?: Position[],
  ): Promise<LogReader>;
  measureLag(position: Position): Promise<LagMeasurement>;
  /**
   * Returns events for changes that the change log reports late or never, such as an attached
   * partition. Called every `maxInterval`, and before a table's snapshot counts as complete.
   */
  detectUnloggedChanges(tables: SourceTable[]): Promise<TableEvent[]>;
  /**
   * Returns those of `tables` that may have gained a column since they were described. Only for a
   * change log without DDL, which would later report that column as if it had just been added.
   */
  findExtendedTables?(tables: SourceTable[]): Promise<SourceTable[]>;
}

/** Compares and formats positions, without I/O. */
export interface PositionCodec {
  isAtOrAfter(position: Position, targetPosition: Position): boolean;
  /** Returns `position` as JSON text that the spec's `offset` accepts. */
  formatOffset(position: Position): string;
  /** Compares two results of `formatOffset`. Returns true if they are not comparable. */
  canOffsetPrecede(offset: string, other: string): boolean;
}

/**
 * A database with a change log. Calls may overlap; each query uses a pooled connection. A failure
 * that needs user action is a `StallError`. After any other, the worker closes the source and
 * restarts.
 */
export interface Source {
  readonly catalog: SourceCatalog;
  readonly snapshot: SnapshotReader;
  readonly changeLog: ChangeLog;
  readonly positions: PositionCodec;
  /** Only in a source whose tables can have `cascades`. */
  readonly foreignKeys?: ForeignKeys;
  /** Only in a source in which jobs create objects. */
  readonly predecessors?: Predecessors;
  /** Returns the display names of the objects that `cleanUp` drops. */
  listCreatedObjects(): string[];
  /** Drops the objects that the job created in the source, never user-managed ones. Idempotent. */
  cleanUp(): Promise<void>;
  /** Also fails the calls in flight. */
  close(): Promise<void>;
}

/** A query failed or returned other columns, because the schema of `table` has changed. */
export class SchemaChangedError extends Error {
  constructor(readonly table: SourceTableId) {
    super(`The schema of table ${table.name} changed while it was read`);
  }
}
