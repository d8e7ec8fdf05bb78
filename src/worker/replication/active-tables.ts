import type { Position } from '../../cdc/source';
import type { CapturedTable, TableMapping } from '../../cdc/table';
import { isSameTarget, TableKey, toTableKey } from '../../common/table-id';
import type { TableWriter } from '../delivery/table-writer';
import type { TableRecord } from '../tables/stored-formats';
import { createTableMapping } from '../tables/table-mapping';
import type { TableRegistry } from '../tables/table-registry';
import { isRebuilding } from '../tables/table-state';

/** One schema version of a replicated table, with its writer. */
export class ActiveTable {
  readonly key: TableKey;
  readonly mapping: TableMapping;
  /** During a rebuild: writes the changes before `streamStartPosition` to the live table. */
  readonly liveWriter: TableWriter | undefined;
  /** The record's `streamStartPosition`, until the reader reaches it. */
  streamStartPosition: Position | undefined;
  /** The number of times that the job has truncated the Doris table. */
  truncationCount = 0;

  constructor(
    private readonly registry: Pick<TableRegistry, 'getRecordByKey'>,
    private readonly initialRecord: TableRecord,
    readonly writer: TableWriter,
  ) {
    const { source, target, streamStartPosition } = initialRecord;
    this.key = toTableKey(source);
    this.mapping = createTableMapping(initialRecord);
    this.streamStartPosition = streamStartPosition;
    const isLive = writer.destinations.some((destination) => isSameTarget(destination, target));
    if (streamStartPosition !== undefined && isRebuilding(initialRecord) && isLive) {
      this.liveWriter = { captured: { ...writer.captured }, destinations: [target] };
    }
  }

  /** The table's current record. Its state changes while this version stays active. */
  get record(): TableRecord {
    return this.registry.getRecordByKey(this.key) ?? this.initialRecord;
  }
}

/** The active version of each replicated table. Only `TableActivator` changes them. */
export type ActiveTables = ReadonlyMap<TableKey, ActiveTable>;

export const isCurrentVersion = (tables: ActiveTables, table: ActiveTable | undefined): boolean =>
  table !== undefined && tables.get(table.key) === table;

/** Returns the writer of the rows that were encoded for `captured`. */
export function getWriter(tables: ActiveTables, captured: CapturedTable): TableWriter {
  const table = tables.get(toTableKey(captured.source));
  const writer = [table?.writer, table?.liveWriter].find((x) => x?.captured === captured);
  if (writer) return writer;
  throw new Error(
    `The batch contains rows of table ${captured.source.name} that were encoded with an ` +
      'outdated schema',
  );
}
