import type { Row, RowEncoder } from '../../../cdc/row-encoder';
import type { SkippedChangeSink } from '../../../cdc/source';
import type { CapturedTable } from '../../../cdc/table';
import type { TableKey } from '../../../common/table-id';
import type { ActiveTables } from '../active-tables';

/**
 * Keeps the live table current in the part of the change log that a rebuild skips. Rows there may
 * have another schema, so only their keys are used, and each is read again from the source.
 */
export class SkippedChanges implements SkippedChangeSink {
  constructor(
    private readonly activeTables: ActiveTables,
    private readonly queueKey: (encoder: RowEncoder, row: Row) => void,
  ) {}

  getTable(key: TableKey): CapturedTable | undefined {
    return this.activeTables.get(key)?.liveWriter?.captured;
  }

  /** A key that Doris cannot store is not in the live table, and must not stall the rebuild. */
  reread(encoder: RowEncoder, row: Row): void {
    if (!encoder.getKeyValues(row).includes(undefined)) this.queueKey(encoder, row);
  }

  upsert(encoder: RowEncoder, row: Row): void {
    this.reread(encoder, row);
  }

  delete(encoder: RowEncoder, row: Row): void {
    this.reread(encoder, row);
  }

  update(encoder: RowEncoder, before: Row, after: Row): void {
    if (!encoder.hasSameKey(before, after)) this.reread(encoder, before);
    this.reread(encoder, after);
  }
}
