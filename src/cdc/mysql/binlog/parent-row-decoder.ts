import type { TableKey } from '../../../common/table-id';
import type { ParentSink } from '../../source';
import type { Pool } from '../pool';
import { isInsertEvent, RowDecoder } from '../row-decoder';
import { HEADER_BYTES, isOversized, getEventType } from './events';
import type { MappedTable } from './table-map-resolver';

/** Decodes the rows of foreign key parent tables a second time, for the referenced columns only. */
export class ParentRowDecoder {
  private readonly decoder: RowDecoder | undefined;

  constructor(pool: Pool, private readonly sink: ParentSink | undefined) {
    this.decoder = sink && new RowDecoder(pool, sink);
  }

  hasTable(key: TableKey): boolean {
    return this.sink?.getTable(key) !== undefined;
  }

  /** See `RowDecoder.prepare`. */
  prepareTable(key: TableKey): Promise<void> | undefined {
    const table = this.sink?.getTable(key);
    return table ? this.decoder?.prepare(table) : undefined;
  }

  emitRows({ key, map }: MappedTable, event: Buffer): void {
    const { sink, decoder } = this;
    const type = getEventType(event);
    if (!sink || !decoder || (isInsertEvent(type) && !sink.needsInserts(key))) return;
    const table = sink.getTable(key);
    if (!table || isOversized(event) || decoder.decode(type, map, table, event, HEADER_BYTES)) {
      sink.invalidateRows(key);
    }
  }
}
