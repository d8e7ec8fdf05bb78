import { FIRST_EVENT_OFFSET, BinlogCoordinates } from '../position';
import type { MysqlServer } from '../server';
import { createDrainCheck, waitForCommit } from './wait-for-commit';
import { listBinlogEvents } from './list-events';

const EVENTS_PER_QUERY = 200;

/**
 * Waits until the transactions before `end`, a binlog end that was just read, are committed. From
 * logging until commit, a MySQL transaction owns its GTID or is counted as anonymous.
 */
export async function waitForMysqlCommits(
  server: MysqlServer,
  end: BinlogCoordinates,
): Promise<void> {
  const mode = await server.readGlobalVariable('gtid_mode');
  if (mode !== 'OFF') await waitForCommit(createDrainCheck(() => readOwnedGtids(server)));
  if (mode !== 'ON') await waitForAnonymousCommits(server, end);
}

/**
 * On a busy server the ongoing count may never reach zero. But commits follow binlog order, so if
 * the count is at most the number of transactions after `end`, all before `end` are committed.
 */
async function waitForAnonymousCommits(server: MysqlServer, end: BinlogCoordinates): Promise<void> {
  const variable = 'Ongoing_anonymous_transaction_count';
  let laterTransactionCount = 0;
  let cursor = end;
  await waitForCommit(async () => {
    if (Number((await server.readStatusVariables([variable]))[variable]) <= laterTransactionCount)
      return true;
    if ((await server.readGlobalVariable('binlog_order_commits')) === '0') return false;
    for (const event of (await listBinlogEvents(server, cursor, EVENTS_PER_QUERY)) ?? []) {
      if (event.type === 'Anonymous_Gtid') laterTransactionCount++;
      cursor =
        event.type === 'Rotate'
          ? { file: event.info.replace(/;pos=\d+$/, ''), offset: FIRST_EVENT_OFFSET }
          : { file: cursor.file, offset: event.end };
    }
    return false;
  });
}

/** Parses `uuid:5#10:6#11uuid:7#12`: `#` precedes the owner thread, and UUIDs have no separator. */
async function readOwnedGtids(server: MysqlServer): Promise<string[]> {
  const text = await server.readGlobalVariable('gtid_owned');
  return text.split(/(?=[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12})/).flatMap((item) => {
    const [uuid, ...numbers] = item.split(':');
    return numbers.filter((number) => number.includes('#')).map((number) => `${uuid}:${number}`);
  });
}
