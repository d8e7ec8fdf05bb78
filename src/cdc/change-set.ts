import { BufferingSink, readWithByteLimit } from './bounded-read';
import type { BufferPool } from './buffer-pool';
import { ChangeBuffer, LineState, LoadChunk } from './change-buffer';
import { ErrorRowCounter } from './error-row-counter';
import { createDeleteSuffix, Row, RowEncoder } from './row-encoder';
import { formatKey, getKeyColumns, toCanonicalKey, parseKey } from './row-key';
import type { RowKey, SnapshotReader } from './source';
import type { CapturedTable } from './table';

/** A short line counts as this long, which bounds the key index and the keys to reread. */
const MIN_LINE_BYTES = 200;

export const enum ChangeKind {
  Upsert,
  Delete,
  Reread,
}

export interface KeyReadResult {
  /** The keys that have no row in the source. */
  missingKeys: RowKey[];
  /** If the query was aborted for its size: the keys to read again, `retryCount` at a time. */
  unreadKeys: RowKey[];
  retryCount?: number;
}

/** The final lines of a `ChangeSet`. */
export interface SealedChanges {
  chunks: Map<CapturedTable, LoadChunk[]>;
  /** Call it once the chunks are loaded. */
  release(): void;
}

/** Buffered rows by table, with one line for each key. */
export class ChangeSet {
  /** Oldest first. */
  readonly buffers = new Map<CapturedTable, ChangeBuffer>();
  /** The error rows among the `readRowCount` changes that were added since the last `take`. */
  errors = new ErrorRowCounter();
  readRowCount = 0;
  byteCount = 0;
  hasDeletes = false;
  private lastTable: CapturedTable | undefined;
  private lastBuffer!: ChangeBuffer;

  constructor(private readonly pool: BufferPool) {}

  add(change: ChangeKind, encoder: RowEncoder, row: Row): void {
    this.readRowCount++;
    this.writeLine(change, encoder, row);
    this.lastBuffer.rowCount++;
  }

  /** Counts `keyCount` rows of `table` that are about to be read by key. */
  addKeyCount(table: CapturedTable, keyCount: number): void {
    this.readRowCount += keyCount;
    this.getBuffer(table).rowCount += keyCount;
  }

  /** Moves the buffers of `tables` into a new set, together with the count of error rows. */
  take(tables: CapturedTable[]): ChangeSet {
    const taken = new ChangeSet(this.pool);
    for (const table of tables) {
      const buffer = this.buffers.get(table) as ChangeBuffer;
      this.buffers.delete(table);
      taken.buffers.set(table, buffer);
      taken.byteCount += buffer.byteCount;
    }
    this.byteCount -= taken.byteCount;
    [taken.errors, this.errors] = [this.errors, taken.errors];
    [taken.readRowCount, this.readRowCount] = [this.readRowCount, 0];
    taken.hasDeletes = this.hasDeletes;
    this.hasDeletes &&= this.buffers.size > 0;
    this.lastTable = undefined;
    return taken;
  }

  /**
   * Adds the current source row for each of `keys`, or a delete if it has none. The set must not
   * contain a live line for any of them. `onRow` receives the size of each line.
   */
  async addFromSource(
    snapshot: SnapshotReader,
    table: CapturedTable,
    keys: RowKey[],
    onRow: (byteCount: number) => void,
  ): Promise<KeyReadResult> {
    const columns = getKeyColumns(table);
    const missingKeys = new Map(keys.map((key) => [toCanonicalKey(columns, key), key]));
    const buffer = this.getBuffer(table);
    const sink: BufferingSink = {
      upsert: (encoder, row) => {
        const out = buffer.beginLine();
        const start = out.length;
        const keyEnd = this.writeLine(ChangeKind.Upsert, encoder, row);
        missingKeys.delete(toCanonicalKey(columns, parseKey(out.bytes, start, keyEnd)));
        onRow(out.length - start);
      },
      checkBackPressure: () => undefined,
      getByteCount: () => this.byteCount,
    };
    const retryCount = await readWithByteLimit(sink, keys.length, (boundedSink) =>
      snapshot.readKeys(table, keys, boundedSink),
    );
    if (retryCount) return { missingKeys: [], unreadKeys: [...missingKeys.values()], retryCount };
    const deleteSuffix = createDeleteSuffix(table);
    for (const key of missingKeys.values()) {
      const out = buffer.beginLine();
      const start = out.length;
      out.writeJson(formatKey(columns, key));
      const keyEnd = out.length;
      out.writeLiteral(deleteSuffix);
      buffer.addLine(start, keyEnd, LineState.Live);
      this.hasDeletes = true;
      this.addBytes(buffer, out.length - start);
    }
    return { missingKeys: [...missingKeys.values()], unreadKeys: [] };
  }

  /** Ends the set. No row may be added afterwards. */
  seal(): SealedChanges {
    const { pool } = this;
    const chunks = new Map<CapturedTable, LoadChunk[]>();
    const pages = [...this.buffers].flatMap(([table, buffer]) => {
      chunks.set(table, buffer.compact());
      const tablePages = buffer.reset();
      pool.release(table, buffer);
      return tablePages;
    });
    this.buffers.clear();
    return { chunks, release: () => pool.pages.release(pages) };
  }

  private addBytes(buffer: ChangeBuffer, lineBytes: number): void {
    const byteCount = Math.max(lineBytes, MIN_LINE_BYTES);
    buffer.byteCount += byteCount;
    this.byteCount += byteCount;
  }

  /** Returns the end offset of the line's key, whose bytes stay readable even for an error row. */
  private writeLine(change: ChangeKind, encoder: RowEncoder, row: Row): number {
    const buffer = this.getBuffer(encoder.table);
    const out = buffer.beginLine();
    const start = out.length;
    let keyEnd = start;
    try {
      encoder.writeKey(out, row);
      keyEnd = out.length;
      if (change === ChangeKind.Upsert) encoder.finishUpsert(out, row);
      else if (change === ChangeKind.Delete) encoder.finishDelete(out);
    } catch (error) {
      out.length = start;
      this.errors.recordError(error);
      return keyEnd;
    }
    const state = change === ChangeKind.Reread ? LineState.Reread : LineState.Live;
    buffer.addLine(start, keyEnd, state, encoder.table.writeMode !== 'append');
    if (change === ChangeKind.Delete) this.hasDeletes = true;

    this.addBytes(buffer, out.length - start);
    return keyEnd;
  }

  private getBuffer(table: CapturedTable): ChangeBuffer {
    if (table !== this.lastTable) {
      const buffer = this.buffers.get(table) ?? this.pool.acquire(table);
      this.buffers.set(table, buffer);
      this.lastTable = table;
      this.lastBuffer = buffer;
    }
    return this.lastBuffer;
  }
}
