import { isAtOrAfter, MysqlPosition } from '../position';
import type { MysqlServer } from '../server';
import { readTriggerStatus, TriggerStatus } from '../triggers';
import type { BinlogPositionTracker } from './position-tracker';

interface UnconfirmedWrites {
  /** The tables whose statement-format writes were ignored. */
  tables: string[];
  /** The binlog's end after the last catalog query about one of `tables`. */
  until: MysqlPosition;
}

/**
 * Decides whether a statement-format write to an uncaptured table can be ignored. The catalog is
 * ahead of the reader, so its answer applies to the write only if no DDL between them has removed a
 * trigger or replaced the table. The position stores that range, so a restart still checks it.
 */
export class IgnoredWriteTracker {
  private unconfirmed: UnconfirmedWrites | undefined;
  /** The results of catalog queries, each valid until its position. */
  private readonly statuses = new Map<string, { status: TriggerStatus; until: MysqlPosition }>();

  constructor(
    private readonly server: MysqlServer,
    private readonly positionTracker: BinlogPositionTracker,
    { ignoredWrites }: MysqlPosition,
  ) {
    this.unconfirmed = ignoredWrites === undefined ? undefined : JSON.parse(ignoredWrites);
  }

  get positionFields(): Pick<MysqlPosition, 'ignoredWrites'> {
    const unconfirmed = this.getUnconfirmedWrites();
    return unconfirmed ? { ignoredWrites: JSON.stringify(unconfirmed) } : {};
  }

  /** If the result is `absent`, the caller must ignore the write to `table`. */
  async checkTriggers(table: string): Promise<TriggerStatus> {
    const { server } = this;
    const cached = this.statuses.get(table);
    if (cached && !this.hasReached(cached.until)) return cached.status;
    const status = await readTriggerStatus(server, table);
    const until = await server.readPositionAt(await server.readBinlogStatus());
    this.statuses.set(table, { status, until });
    if (status === 'absent') {
      const tables = new Set(this.getUnconfirmedWrites()?.tables).add(table);
      this.unconfirmed = { tables: [...tables], until };
    }
    return status;
  }

  /** Returns whether an ignored write may have had a trigger, given DDL at the reader's position. */
  isRefutedByDdl(redefinedTables: string[], dropsTrigger: boolean): boolean {
    const isRedefined = (table: string) =>
      redefinedTables.some((name) => this.server.isSameName(name, table));
    const isRefuted = this.getUnconfirmedWrites()?.tables.some(
      (table) => dropsTrigger || isRedefined(table),
    );
    return isRefuted === true;
  }

  private getUnconfirmedWrites(): UnconfirmedWrites | undefined {
    if (this.unconfirmed && this.hasReached(this.unconfirmed.until)) this.unconfirmed = undefined;
    return this.unconfirmed;
  }

  private hasReached(target: MysqlPosition): boolean {
    return isAtOrAfter(this.server.flavor, this.positionTracker.position, target);
  }
}
