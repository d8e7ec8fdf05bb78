import { runForTable } from '../../../common/errors';
import { log } from '../../../common/log';
import type { Sink } from '../../sinks/sink';
import type { TableRegistry } from '../../tables/table-registry';
import type { ActiveTable } from '../active-tables';
import type { BatchBoundary } from '../batch-boundary';
import type { TableActivator } from './table-activator';

/** Replaces targets with their shadow tables. */
export class ShadowSwapper {
  constructor(
    private readonly sink: Pick<Sink, 'swapShadowTable' | 'dropOrphanedShadowTables'>,
    private readonly registry: TableRegistry,
    private readonly activator: TableActivator,
  ) {}

  /** `tables` must have caught up with the source. */
  async swapTables(boundary: BatchBoundary, tables: ActiveTable[]): Promise<void> {
    const { sink, registry } = this;
    if (tables.length === 0) return;
    // Once readers see the shadow table, a successor must not treat its snapshot as incomplete.
    await boundary.saveCheckpoint();
    for (const { record } of tables) {
      await runForTable(record.source, () => sink.swapShadowTable(record));
      registry.applyEvent(record.source, { kind: 'shadowSwapped' });
      log.info({ table: record.source.name }, 'Swapped in the shadow table');
    }
    await this.activator.activateTables(tables.map(({ mapping }) => mapping.source));
    await boundary.saveCheckpoint();
    await sink.dropOrphanedShadowTables(registry.listReplicated());
  }
}
