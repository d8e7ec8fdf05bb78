import type { RowKey } from '../../../cdc/source';
import { runForTable } from '../../../common/errors';
import { log } from '../../../common/log';
import type { Doris } from '../../../doris/doris';
import { readKeyPage } from '../../../doris/keys';
import { getRequiredColumns } from '../../sinks/target-columns';
import { isSnapshotPending } from '../../tables/table-state';
import type { ActiveTable, ActiveTables } from '../active-tables';
import type { BatchBoundary, TableChange, TableReadTask } from '../batch-boundary';
import type { RescanRequest } from '../cascades/cascade-handler';
import type { SnapshotQueue } from '../schema/snapshot-queue';
import { buildRangeCondition } from './key-range-sql';

const KEYS_PER_STEP = 20_000;

/** Rereads every key of a Doris table from the source, deleting the rows that are missing there. */
export class KeyScanTask implements TableReadTask {
  private cursor: { table: ActiveTable; after: RowKey } | undefined;
  /** Whether another scan must follow the current one, for the keys before the cursor. */
  private needsRescan = false;

  constructor(
    private readonly doris: Doris,
    private readonly activeTables: ActiveTables,
    private readonly snapshotQueue: SnapshotQueue,
  ) {}

  hasWork(): boolean {
    return this.getNextTable() !== undefined;
  }

  /** Stores `requests`. A running scan is not restarted, so every scan terminates. */
  async requestScans(boundary: BatchBoundary, requests: RescanRequest[]): Promise<void> {
    const events = await this.snapshotQueue.createSnapshotEvents(
      requests
        .filter(({ needsSnapshot }) => needsSnapshot)
        .map(({ table }) => table.mapping.source),
      'a cascade changed rows that could not be found',
    );
    const scanEvents = requests.flatMap(({ table, parentTable }): TableChange[] => {
      const { source, needsKeyScan } = table.record;
      this.needsRescan ||= this.cursor?.table === table;
      if (needsKeyScan) return [];
      const fields = { table: source.name, parentTable: parentTable.name };
      log.info(fields, 'Reading a table again, for a cascade');
      return [[source, { kind: 'keyScanRequested' }]];
    });
    events.push(...scanEvents);
    if (events.length > 0) await boundary.commitTableEvents(events);
  }

  async runStep(boundary: BatchBoundary): Promise<void> {
    const table = this.getNextTable();
    if (table) await runForTable(table.mapping.source, () => this.scanPage(boundary, table));
  }

  private getNextTable(): ActiveTable | undefined {
    for (const table of this.activeTables.values()) {
      const { record } = table;
      if (record.needsKeyScan && !isSnapshotPending(record)) return table;
    }
    return undefined;
  }

  private async scanPage(boundary: BatchBoundary, table: ActiveTable): Promise<void> {
    const { doris } = this;
    const { mapping, writer } = table;
    const after = this.cursor?.table === table ? this.cursor.after : undefined;
    if (after === undefined) {
      this.cursor = undefined;
      this.needsRescan = false;
      await boundary.waitUntilPublished();
    }
    const columns = getRequiredColumns(doris.capabilities, mapping).filter(({ isKey }) => isKey);
    const condition = buildRangeCondition(mapping, table.record.keyScanRanges);
    const keys = await readKeyPage(
      doris,
      writer.destinations[0],
      columns,
      after,
      KEYS_PER_STEP,
      condition,
    );
    if (keys.length > 0) await boundary.rereadKeys(table, keys);
    if (keys.length === KEYS_PER_STEP) {
      this.cursor = { table, after: keys[keys.length - 1] };
      return;
    }
    this.cursor = undefined;
    if (this.needsRescan) return;
    await boundary.commitTableEvents([[mapping.source, { kind: 'keyScanCompleted' }]]);
  }
}
