import { parseCatalog, STORED_VERSION } from '../../api/checkpoint';
import type { Problem } from '../../common/errors';
import { SourceTableId, TableKey, toTableId, toTableKey } from '../../common/table-id';
import { catalogSchema, SnapshotCursor, StoredCatalog, TableRecord } from './stored-formats';
import {
  applyTableEvent,
  getSnapshot,
  isReplicated,
  isSnapshotPending,
  TableLifecycleEvent,
} from './table-state';

/** A selected table that the job cannot replicate. */
export interface TableFailure {
  table: SourceTableId;
  problem: Problem;
}

export interface QueuedTable {
  record: TableRecord;
  sequence: number;
}

/** The registry for code that may run at any time, and so must not change it. */
export type TableRegistryView = Pick<
  TableRegistry,
  'getRecord' | 'listRecords' | 'listReplicated' | 'listFailures' | 'getNextQueuedTable'
> & { readonly snapshotRun: StoredCatalog['snapshotRun'] };

/** The records of the job's tables. They are stored as the catalog. */
export class TableRegistry {
  /** False until the job has chosen its tables and its first position. */
  isInitialized: boolean;
  snapshotRun: StoredCatalog['snapshotRun'];
  private readonly records: Map<TableKey, TableRecord>;
  /** Tables that were never valid. They have no record, and each start finds them again. */
  private readonly rejections = new Map<TableKey, TableFailure>();
  private nextSnapshotSequence: number;
  /** Cached from the last search, to avoid a scan of the whole queue for each table. */
  private readonly keysBySequence = new Map<number, TableKey>();

  /** `scope` completes the bare table names of a version 1 catalog. */
  constructor(json: string | undefined, scope: { schema: string; database: string }) {
    const stored = json ? parseCatalog(catalogSchema, json, scope) : undefined;
    this.records = new Map(stored?.tables.map((record) => [toTableKey(record.source), record]));
    this.isInitialized = json !== undefined;
    this.nextSnapshotSequence = stored?.nextSnapshotSequence ?? 0;
    this.snapshotRun = stored?.snapshotRun;
  }

  toJson(): string {
    const { nextSnapshotSequence, snapshotRun } = this;
    const stored: StoredCatalog = { tables: this.listRecords(), nextSnapshotSequence, snapshotRun };
    return JSON.stringify({ version: STORED_VERSION, ...stored });
  }

  getRecord(table: SourceTableId): TableRecord | undefined {
    return this.getRecordByKey(toTableKey(table));
  }

  getRecordByKey(key: TableKey): TableRecord | undefined {
    return this.records.get(key);
  }

  listRecords(): TableRecord[] {
    return [...this.records.values()];
  }

  listReplicated(): TableRecord[] {
    return this.listRecords().filter(isReplicated);
  }

  listFailures(): TableFailure[] {
    const failures = this.listRecords().flatMap(({ source, state }) =>
      state.kind === 'failed' ? { table: source, problem: state.problem } : [],
    );
    return [...failures, ...this.rejections.values()];
  }

  getFailure(table: SourceTableId): Problem | undefined {
    const state = this.getRecord(table)?.state;
    if (state?.kind === 'failed') return state.problem;
    return this.rejections.get(toTableKey(table))?.problem;
  }

  /** If `event` renames the source table, the record moves to the new id. */
  applyEvent(table: SourceTableId, event: TableLifecycleEvent): void {
    const key = toTableKey(table);
    const previous = this.records.get(key);
    if (!previous && event.kind === 'failed') {
      return void this.rejections.set(key, { table: toTableId(table), problem: event.problem });
    }
    if (!previous && event.kind === 'removed') return void this.rejections.delete(key);
    const record = applyTableEvent(previous, event);
    const newKey = toTableKey(record.source);
    if (newKey !== key) this.records.delete(key);
    this.records.set(newKey, record);
    this.rejections.delete(newKey);
  }

  /** Reserves indexes for `tables` at the end of the snapshot queue, and returns the first. */
  allocateSnapshotSequences(tables: SourceTableId[]): number {
    const firstSequence = this.nextSnapshotSequence;
    const keys = new Set(tables.map(toTableKey));
    const isQueueEmpty = [...this.records].every(
      ([key, record]) => keys.has(key) || !isSnapshotPending(record),
    );
    if (tables.length > 0 && isQueueEmpty) {
      this.snapshotRun = { firstSequence, startTime: new Date().toISOString() };
    }
    this.nextSnapshotSequence += tables.length;
    return firstSequence;
  }

  /** These transitions follow from the checkpoint, so they cost no write of the catalog. */
  applySnapshotCursor(cursor: SnapshotCursor): void {
    for (const record of this.listRecords().filter(isSnapshotPending)) {
      const sequence = getSnapshot(record)?.sequence as number;
      if (sequence < cursor.sequence) {
        this.applyEvent(record.source, { kind: 'snapshotCompleted' });
      } else if (
        sequence === cursor.sequence &&
        cursor.lastKey &&
        record.state.kind === 'pending'
      ) {
        this.applyEvent(record.source, { kind: 'snapshotStarted' });
      }
    }
  }

  /** Returns the first queued table at or after `sequence`, or `undefined` if there is none. */
  getNextQueuedTable(sequence: number): QueuedTable | undefined {
    if (sequence >= this.nextSnapshotSequence) return undefined;
    const cachedKey = this.keysBySequence.get(sequence);
    const cached = cachedKey && this.records.get(cachedKey);
    if (cached && getSnapshot(cached)?.sequence === sequence) return { record: cached, sequence };
    this.keysBySequence.clear();
    let next: QueuedTable | undefined;
    for (const [key, record] of this.records) {
      const tableSequence = getSnapshot(record)?.sequence ?? -1;
      this.keysBySequence.set(tableSequence, key);
      if (tableSequence >= sequence && (next === undefined || tableSequence < next.sequence))
        next = { record, sequence: tableSequence };
    }
    return next;
  }
}
