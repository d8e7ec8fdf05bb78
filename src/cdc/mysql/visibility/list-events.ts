import type { BinlogCoordinates } from '../position';
import type { MysqlServer } from '../server';
import { getErrorNumber } from '../server-errors';

const ER_ERROR_WHEN_EXECUTING_COMMAND = 1220;

export interface ListedEvent {
  type: string;
  start: number;
  end: number;
  info: string;
}

/** Returns `undefined` for a purged file, a partial event, or one over `max_allowed_packet`. */
export async function listBinlogEvents(
  server: MysqlServer,
  { file, offset }: BinlogCoordinates,
  limit: number,
): Promise<ListedEvent[] | undefined> {
  try {
    const rows = await server.query<Record<string, string>>(
      'SHOW BINLOG EVENTS IN ? FROM ? LIMIT ?',
      [file, offset, limit],
    );
    return rows.map((row) => {
      const start = Number(row.Pos);
      // End_log_pos has 32 bits and wraps when a large transaction grows the file past 4 GiB.
      const size = (Number(row.End_log_pos) - start) >>> 0;
      return { type: row.Event_type, start, end: start + size, info: row.Info };
    });
  } catch (error) {
    if (getErrorNumber(error) === ER_ERROR_WHEN_EXECUTING_COMMAND) return undefined;
    throw error;
  }
}
