import { performance } from 'perf_hooks';
import { compareCoordinates, BinlogCoordinates, MysqlPosition } from '../position';
import type { MysqlServer } from '../server';
import { COMMIT_GRACE_MS } from './wait-for-commit';
import { MariadbCommitWaiter } from './mariadb-commits';
import { waitForMysqlCommits } from './mysql-commits';
import { waitForXaCommits } from './xa-commits';

/**
 * A server writes a transaction to the binlog, sends it to replicas, and only then commits it in
 * InnoDB. Semi-synchronous replication can make that delay long. This class verifies, without
 * locks, that logged transactions are visible to queries.
 */
export class CommitVisibility {
  private visibleEnd: BinlogCoordinates | undefined;
  private visibleEndTime = 0;
  private readonly mariadbWaiter: MariadbCommitWaiter | undefined;

  constructor(private readonly server: MysqlServer) {
    if (server.flavor === 'mariadb') this.mariadbWaiter = new MariadbCommitWaiter(server);
  }

  /** Returns the binlog end once the transactions before it, by offset and GTID, are visible. */
  async getCurrentPosition(): Promise<MysqlPosition> {
    const { server } = this;
    const end = await server.readBinlogStatus();
    if (server.flavor === 'mysql') {
      await this.waitUntilVisible(end);
      return server.readPositionAt(end);
    }
    const position = await server.readPositionAt(end);
    await this.waitUntilVisible(await server.readBinlogStatus());
    return position;
  }

  /** Resolves once every transaction that starts before `coordinates` is visible to new queries. */
  async waitUntilVisible(coordinates: BinlogCoordinates): Promise<void> {
    if (this.visibleEnd !== undefined && compareCoordinates(this.visibleEnd, coordinates) >= 0)
      return;
    const end = await this.server.readBinlogStatus();
    await (this.mariadbWaiter
      ? this.mariadbWaiter.waitForCommits(end)
      : waitForMysqlCommits(this.server, end));
    this.visibleEnd = end;
    this.visibleEndTime = performance.now();
  }

  /** Call after `waitUntilVisible` if an XA COMMIT precedes its `coordinates`. */
  waitForXaCommits(): Promise<void> {
    return waitForXaCommits(this.server, this.visibleEndTime + COMMIT_GRACE_MS - performance.now());
  }
}
