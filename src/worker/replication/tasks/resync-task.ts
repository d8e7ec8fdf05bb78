import type { DatabaseSourceSpec } from '../../../api/spec';
import type { Reporter } from '../../host/reporter';
import { getPendingResync, RESYNC_REASON } from '../../tables/resync-request';
import type { BatchBoundary, ReplicationTask } from '../batch-boundary';
import type { TableManager } from '../schema/table-manager';

/** Handles a resync request that arrives while the job runs. */
export class ResyncTask implements ReplicationTask {
  constructor(
    private readonly spec: DatabaseSourceSpec,
    private readonly reporter: Pick<Reporter, 'requests'>,
    private readonly tableManager: Pick<TableManager, 'listSelectedTables' | 'addTables'>,
  ) {}

  async runStep(boundary: BatchBoundary): Promise<void> {
    const resync = getPendingResync(this.spec, this.reporter.requests, boundary.progress);
    if (resync === undefined) return;
    const tables = resync.tables ?? (await this.tableManager.listSelectedTables());
    await this.tableManager.addTables(boundary, tables, {
      reason: RESYNC_REASON,
      progress: { lastHandledResync: resync.request },
      keepStreaming: true,
    });
  }
}
