import { SourceTableId, TableKey, toTableKey } from '../../../common/table-id';
import type { SchemaReader } from '../schema-reader';
import { readTableId, TableMap, TableMapCache } from '../table-map';
import { HEADER_BYTES } from './events';

/** A table of the job's database, as described by a TABLE_MAP event. */
export interface MappedTable {
  id: SourceTableId;
  key: TableKey;
  map: TableMap;
}

/** Resolves the table ID of a rows event to its table. */
export class TableMapResolver {
  private readonly maps = new TableMapCache();
  /** The value is `null` for a table of another database. */
  private readonly tables = new WeakMap<TableMap, MappedTable | null>();

  constructor(private readonly schemaReader: Pick<SchemaReader, 'resolveTableName'>) {}

  registerTableMap(event: Buffer): void {
    this.maps.read(event, HEADER_BYTES);
  }

  resolveTable(rowsEvent: Buffer): MappedTable | null {
    const map = this.maps.get(readTableId(rowsEvent, HEADER_BYTES));
    if (map === undefined) throw new Error('The binlog has a rows event without a TABLE_MAP event');
    let table = this.tables.get(map);
    if (table === undefined) {
      const id = this.schemaReader.resolveTableName({ database: map.database, name: map.table });
      table = id === undefined ? null : { id, key: toTableKey(id), map };
      this.tables.set(map, table);
    }
    return table;
  }
}
