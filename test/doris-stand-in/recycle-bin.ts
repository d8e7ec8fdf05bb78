import type { Storage } from './data/storage';
import type { Table } from './data/table';
import type { Version } from './version';

/** The interval of the frontend's `CatalogRecycleBin` daemon. */
const ERASE_INTERVAL_MS = 30_000;

export interface RecycledObject {
  type: 'Table' | 'Partition';
  database: string;
  table: string;
  rowCount: number;
}

/** The objects that `RECOVER` could restore. Only row counts are stored. */
export class RecycleBin {
  private readonly entries: { object: Promise<RecycledObject>; eraseTime: number }[] = [];

  constructor(private readonly version: Version, private readonly storage: Storage) {}

  /** From 2.1, a table that is dropped with FORCE stays until the daemon's next run. */
  recordDrop(table: Table, isForced: boolean): void {
    if (!isForced) this.add('Table', table);
    else if (this.version.isAtLeast('2.1'))
      this.add('Table', table, Date.now() + ERASE_INTERVAL_MS);
  }

  /** For TRUNCATE and REPLACE, which erase the old rows immediately before 4.0. */
  recordReplacement(type: RecycledObject['type'], table: Table, isForced: boolean): void {
    if (!isForced && this.version.isAtLeast('4.0')) this.add(type, table);
  }

  listObjects(): Promise<RecycledObject[]> {
    const retained = this.entries.filter(({ eraseTime }) => eraseTime > Date.now());
    return Promise.all(retained.map(({ object }) => object));
  }

  private add(type: RecycledObject['type'], table: Table, eraseTime = Infinity): void {
    const { database, name } = table;
    const object = table.enqueueWrite(async () => {
      const { rows } = await this.storage.select(`SELECT COUNT(*) FROM ${table.storage}`);
      return { type, database, table: name, rowCount: Number(rows[0][0]) };
    });
    this.entries.push({ object, eraseTime });
  }
}
