import type { SourceCatalog } from '../../../cdc/source';
import { SourceTableId, toTableKey } from '../../../common/table-id';
import type { TableRegistry } from '../../tables/table-registry';
import type { QueuedSnapshot } from '../../tables/table-state';
import type { TableChange } from '../batch-boundary';

/** Appends tables to the snapshot queue. The caller applies the results as table events. */
export class SnapshotQueue {
  constructor(
    private readonly registry: Pick<TableRegistry, 'allocateSnapshotSequences'>,
    private readonly catalog: Pick<SourceCatalog, 'estimateRowCounts'>,
  ) {}

  /** Returns one snapshot for each of `tables`. `reason` is shown in status. */
  async createSnapshots(tables: SourceTableId[], reason?: string): Promise<QueuedSnapshot[]> {
    if (tables.length === 0) return [];
    const estimates = await this.catalog.estimateRowCounts(tables);
    const firstSequence = this.registry.allocateSnapshotSequences(tables);
    return tables.map((table, index) => ({
      sequence: firstSequence + index,
      estimatedRowCount: estimates.get(toTableKey(table)),
      reason,
    }));
  }

  /** Returns the events that read active `tables` again, into their current destinations. */
  async createSnapshotEvents(tables: SourceTableId[], reason: string): Promise<TableChange[]> {
    const snapshots = await this.createSnapshots(tables, reason);
    return snapshots.map((snapshot, index) => [
      tables[index],
      { kind: 'snapshotQueued', snapshot },
    ]);
  }
}
