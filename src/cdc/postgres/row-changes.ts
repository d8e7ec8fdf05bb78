import { TableKey, toTableKey } from '../../common/table-id';
import { Row, RowEncoder } from '../row-encoder';
import type { RowChanges as RowChangeSink } from '../source';
import {
  DELETE,
  FIRST_TUPLE_OFFSET,
  NEW_TUPLE,
  readTuple,
  UNCHANGED_FIELD,
  UPDATE,
} from './pgoutput';
import type { RelationMessage } from './pgoutput';
import type { Server } from './server';
import { PostgresTableMapping, getLoggedColumns } from './table';
import { createSessionConverter } from './text-encoding';

/** Decodes the inserts, updates and deletes of one version of a table, and emits them to a sink. */
export class RowChangeDecoder {
  readonly tableKey: TableKey;
  private readonly encoder: RowEncoder;
  private readonly before: Row;
  private readonly after: Row;
  private readonly keyFields: number[];
  private readonly capturedFields: number[];
  /** Whether every changed row must be read by key, because its message is never sufficient. */
  private readonly isAlwaysReread: boolean;
  /** With a deferrable key, a row's old key may already belong to another row. */
  private readonly hasDeferrableKey: boolean;

  constructor(readonly table: PostgresTableMapping, relation: RelationMessage, server: Server) {
    this.tableKey = toTableKey(table.source);
    const loggedColumnIds = getLoggedColumns(table.source, relation.columns).map(
      (column) => column.id,
    );
    const fields = table.columns.map((column) => loggedColumnIds.indexOf(column.id));
    this.encoder = new RowEncoder(table, (_, i) => ({
      index: fields[i],
      convert: createSessionConverter(server, table.columns[i]),
    }));
    this.before = new Row(loggedColumnIds.length);
    this.after = new Row(loggedColumnIds.length);
    this.keyFields = fields.filter((_, i) => table.columns[i].isKey);
    this.capturedFields = fields.filter((field) => field >= 0);
    this.hasDeferrableKey = table.source.detail.deferrableKey;
    this.isAlwaysReread = this.hasDeferrableKey || fields.includes(-1);
  }

  /** Returns false, and emits nothing to `sink`, if `message` is missing the row's key. */
  decodeChange(message: Buffer, sink: RowChangeSink): boolean {
    const hasKey = this.emitChange(message, sink);
    this.before.release();
    this.after.release();
    return hasKey;
  }

  private emitChange(message: Buffer, sink: RowChangeSink): boolean {
    const { encoder, before, after } = this;
    const hasBefore = message[FIRST_TUPLE_OFFSET] !== NEW_TUPLE;
    const newTupleOffset = hasBefore
      ? readTuple(message, FIRST_TUPLE_OFFSET, before)
      : FIRST_TUPLE_OFFSET;
    if (hasBefore && !this.hasKey(before)) return false;
    if (message[0] === DELETE) {
      this.emitOldKey(sink);
      return true;
    }
    readTuple(message, newTupleOffset, after);
    const isComplete = message[0] !== UPDATE || this.restoreUnchangedFields(hasBefore);
    if (!isComplete || this.isAlwaysReread) {
      if (!this.hasKey(after)) return false;
      if (hasBefore && !encoder.hasSameKey(before, after)) this.emitOldKey(sink);
      sink.reread(encoder, after);
    } else if (hasBefore) {
      sink.update(encoder, before, after);
    } else {
      sink.upsert(encoder, after);
    }
    return true;
  }

  private emitOldKey(sink: RowChangeSink): void {
    if (this.hasDeferrableKey) sink.reread(this.encoder, this.before);
    else sink.delete(this.encoder, this.before);
  }

  private hasKey({ starts }: Row): boolean {
    for (const field of this.keyFields) if (!(starts[field] >= 0)) return false;
    return true;
  }

  /** Copies unchanged TOAST values from the old tuple. Returns whether the new one is complete. */
  private restoreUnchangedFields(hasBefore: boolean): boolean {
    const { before, after } = this;
    let isComplete = true;
    for (const field of this.capturedFields) {
      if (after.starts[field] !== UNCHANGED_FIELD) continue;
      // An old tuple has NULL for each column outside the replica identity.
      if (hasBefore && before.starts[field] >= 0) {
        after.starts[field] = before.starts[field];
        after.ends[field] = before.ends[field];
      } else {
        isComplete = false;
      }
    }
    return isComplete;
  }
}
