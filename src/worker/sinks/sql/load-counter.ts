import type { Doris } from '../../../doris/doris';
import type { TableName } from '../../../doris/names';
import { readPartitionVersions } from '../../../doris/tables';
import type { Journal } from '../../delivery/journal';

/**
 * Detects other writers for a job that cannot use the ledger. Any privilege on the table suffices.
 * A load increments a partition's version by at most 1, so a version above the job's load count
 * indicates another writer. Aborted loads, and loads into other partitions, cause false negatives.
 */
export class LoadCounter {
  constructor(
    private readonly doris: Doris,
    private readonly journal: Pick<Journal<unknown>, 'loadCount' | 'waitUntilPublished'>,
    private readonly table: TableName,
  ) {}

  get isStarted(): boolean {
    return this.journal.loadCount !== undefined;
  }

  /** If `ownsExistingRows` is true, the table's earlier loads are attributed to the job. */
  async start({ ownsExistingRows }: { ownsExistingRows: boolean }): Promise<void> {
    await this.journal.waitUntilPublished();
    this.journal.loadCount = ownsExistingRows ? await this.readTableLoadCount() : 0;
  }

  stop(): void {
    this.journal.loadCount = undefined;
  }

  /** Returns false before `start`. */
  async hasOtherLoads(): Promise<boolean> {
    if (!this.isStarted) return false;
    const tableLoadCount = await this.readTableLoadCount();
    // Read after the query, because a batch in flight may commit during it.
    return tableLoadCount > (this.journal.loadCount as number);
  }

  /** A new partition has version 1. */
  private async readTableLoadCount(): Promise<number> {
    const versions = await readPartitionVersions(this.doris, this.table);
    return Math.max(1, ...versions.values()) - 1;
  }
}
