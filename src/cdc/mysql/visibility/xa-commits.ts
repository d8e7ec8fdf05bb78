import { sleep } from '../../../common/async';
import { pollUntil } from '../../poll';
import type { MysqlServer } from '../server';
import { getErrorNumber } from '../server-errors';
import { createDrainCheck } from './wait-for-commit';

/** MySQL 8 returns this error for XA RECOVER without the XA_RECOVER_ADMIN privilege. */
const ER_XA_RMERR = 1401;

/**
 * MariaDB, and MySQL before 8.0.30, complete an XA COMMIT in the binlog before InnoDB. Until then
 * XA RECOVER lists it. Unrelated transactions can stay prepared indefinitely, hence `timeoutMs`.
 */
export async function waitForXaCommits(server: MysqlServer, timeoutMs: number): Promise<void> {
  if (timeoutMs <= 0) return;
  const listPreparedTransactions = async () =>
    (await server.query('XA RECOVER')).map((row) => JSON.stringify(row));
  try {
    await pollUntil(createDrainCheck(listPreparedTransactions), timeoutMs);
  } catch (error) {
    if (getErrorNumber(error) !== ER_XA_RMERR) throw error;
    await sleep(timeoutMs);
  }
}
