import { FIRST_EVENT_OFFSET } from '../position';
import type { MysqlServer } from '../server';
import { listBinlogEvents } from './list-events';

/** Small, because each listed event includes its full statement text. */
const EVENTS_PER_QUERY = 8;
const MAX_QUERIES_PER_SCAN = 500;

/**
 * The `Binlog_checkpoint` events of one MariaDB binlog file. The last of them names the file
 * itself, and is usually near the start of the file.
 */
export class CheckpointEvents {
  private readonly endOffsets = new Set<number>();
  private scanOffset = FIRST_EVENT_OFFSET;
  private isComplete = false;

  constructor(private readonly server: MysqlServer, readonly file: string) {}

  /** Whether a checkpoint event may end at `offset`, which must not be past the end of the file. */
  async canEndAt(offset: number): Promise<boolean> {
    return !(await this.scanEvents()) || this.endOffsets.has(offset);
  }

  /** Resumes at `scanOffset`. Returns true if all checkpoint events written so far were found. */
  private async scanEvents(): Promise<boolean> {
    const { server, file } = this;
    for (let queryCount = 0; queryCount < MAX_QUERIES_PER_SCAN && !this.isComplete; queryCount++) {
      const events = await listBinlogEvents(
        server,
        { file, offset: this.scanOffset },
        EVENTS_PER_QUERY,
      );
      if (events === undefined) return false;
      for (const event of events) {
        this.scanOffset = event.start;
        if (event.type !== 'Binlog_checkpoint') continue;
        this.endOffsets.add(event.end);
        this.isComplete ||= event.info === file;
      }
      if (events.length < EVENTS_PER_QUERY) return true;
    }
    return this.isComplete;
  }
}
