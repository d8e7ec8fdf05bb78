import { performance } from 'perf_hooks';
import { compareCoordinates, BinlogCoordinates } from '../position';
import type { MysqlServer } from '../server';
import { waitForCommit, COMMIT_GRACE_MS } from './wait-for-commit';
import { CheckpointEvents } from './checkpoint-events';

const STATUS_VARIABLES = [
  'Binlog_group_commits',
  'Binlog_snapshot_file',
  'Binlog_snapshot_position',
  'Rpl_semi_sync_master_wait_sessions',
] as const;

/**
 * MariaDB commits in groups, in binlog order. Reading the binlog end acquires the binlog lock, so
 * only the last group before that end can still be uncommitted.
 */
export class MariadbCommitWaiter {
  private checkpoints: CheckpointEvents | undefined;

  constructor(private readonly server: MysqlServer) {}

  /** Waits until the transactions before `end`, a binlog end that was just read, are committed. */
  async waitForCommits(end: BinlogCoordinates): Promise<void> {
    const { server } = this;
    let initialGroupCount: string | undefined;
    let unblockedSince: number | undefined;
    await waitForCommit(async () => {
      const queryTime = performance.now();
      const status = await server.readStatusVariables(STATUS_VARIABLES);
      initialGroupCount ??= status.Binlog_group_commits;
      // Any group that committed since the first poll is that last group or a later one.
      if (status.Binlog_group_commits !== initialGroupCount) return true;
      if (
        Number(status.Rpl_semi_sync_master_wait_sessions) > 0 &&
        (await this.isWaitPointAfterSync())
      ) {
        unblockedSince = undefined;
        return false;
      }
      unblockedSince ??= performance.now();
      if (queryTime - unblockedSince >= COMMIT_GRACE_MS) return true;
      const published = {
        file: status.Binlog_snapshot_file ?? '',
        offset: Number(status.Binlog_snapshot_position),
      };
      return compareCoordinates(published, end) >= 0 && this.isPublishedByCommit(published);
    });
  }

  private async isWaitPointAfterSync(): Promise<boolean> {
    return (
      (await this.server.readGlobalVariable('rpl_semi_sync_master_wait_point')) === 'AFTER_SYNC'
    );
  }

  /**
   * A group publishes its end offset on commit. But a rotation can publish the old file's offset
   * with the new file's name, and checkpoint events publish their ends before prior commits.
   */
  private async isPublishedByCommit(published: BinlogCoordinates): Promise<boolean> {
    if (compareCoordinates(published, await this.server.readBinlogStatus()) !== 0) return false;
    if (this.checkpoints?.file !== published.file) {
      this.checkpoints = new CheckpointEvents(this.server, published.file);
    }
    return !(await this.checkpoints.canEndAt(published.offset));
  }
}
