// A commit is written to the WAL first and becomes visible to queries afterwards: usually at once,
// but not before a synchronous standby acknowledges it. These functions wait for that visibility.
import { log } from '../../common/log';
import { pollUntil } from '../poll';
import { parseLsn } from './position';
import type { Server } from './server';

export const WARNING_DELAY_MS = 10_000;

/** A transaction holds the lock on its own ID until after it is visible. */
const RUNNING_XIDS = `
  SELECT transactionid::text::int8 AS xid FROM pg_locks x
  WHERE locktype = 'transactionid' AND mode = 'ExclusiveLock' AND granted`;

/** Whether transaction ID `a` was assigned before `b`. IDs wrap around at 2³². */
export function isXidBefore(a: number, b: number): boolean {
  return ((a - b) | 0) < 0;
}

/** Lists the open transactions of this database that have written anything. */
export function listWriterXids(server: Server): Promise<number[]> {
  return queryRunningXids(
    server,
    'NOT EXISTS (SELECT FROM pg_stat_activity WHERE pid = x.pid AND datname <> current_database())',
  );
}

export async function waitForTransactions(server: Server, xids: number[]): Promise<void> {
  if (await pollUntilEnded(server, xids, WARNING_DELAY_MS)) return;
  log.warn(
    { transactions: (await filterRunningXids(server, xids)).join() },
    'Waiting for open transactions in PostgreSQL to end; see backend_xid in pg_stat_activity, and pg_prepared_xacts',
  );
  await pollUntilEnded(server, xids, Infinity);
}

/** Returns those of the committed `xids` that are not visible to a new query yet. */
export async function findInvisibleXids(server: Server, xids: number[]): Promise<number[]> {
  const snapshot = await readSnapshot(server);
  return xids.filter((xid) => !snapshot.isVisible(xid));
}

interface TransactionSnapshot {
  /** Every transaction before this one has ended. */
  horizonXid: number;
  /** `xid` must have committed by the time of the call. */
  isVisible(xid: number): boolean;
}

export async function readSnapshot({ pool }: Server): Promise<TransactionSnapshot> {
  const [{ snapshot }] = await pool.query<{ snapshot: string }>(
    'SELECT pg_current_snapshot()::text AS snapshot',
  );
  const [horizonXid, nextXid, ...runningXids] = (snapshot.match(/\d+/g) ?? []).map((id) =>
    Number(BigInt.asUintN(32, BigInt(id))),
  );
  const runningXidSet = new Set(runningXids);
  return { horizonXid, isVisible: (xid) => isXidBefore(xid, nextXid) && !runningXidSet.has(xid) };
}

/** Returns the LSN up to which the WAL can be read. */
export async function readFlushLsn({ pool, isStandby }: Server): Promise<bigint> {
  const [{ lsn }] = await pool.query<{ lsn: string }>(
    `SELECT ${isStandby ? 'pg_last_wal_replay_lsn' : 'pg_current_wal_flush_lsn'}() AS lsn`,
  );
  return parseLsn(lsn);
}

/** Returns a flushed LSN that follows every commit so far, including asynchronous ones. */
export async function readInsertLsn(server: Server): Promise<bigint> {
  if (server.isStandby) return readFlushLsn(server);
  const [row] = await server.pool.query<{ lsn: string }>(
    'SELECT pg_current_wal_insert_lsn() AS lsn',
  );
  const lsn = parseLsn(row.lsn);
  const isFlushed = async () => (await readFlushLsn(server)) >= lsn;
  if (!(await isFlushed())) {
    // An empty commit makes the WAL writer flush, and adds a record that ends after `lsn`. The
    // reader needs that record because `lsn` may be directly after a page header.
    await server.pool.query('SELECT pg_current_xact_id()');
    await pollUntil(isFlushed);
  }
  return lsn;
}

function pollUntilEnded(server: Server, xids: number[], timeoutMs: number): Promise<boolean> {
  return pollUntil(async () => (await filterRunningXids(server, xids)).length === 0, timeoutMs);
}

async function filterRunningXids(server: Server, xids: number[]): Promise<number[]> {
  return xids.length === 0 ? [] : queryRunningXids(server, 'transactionid::text = ANY($1)', [xids]);
}

async function queryRunningXids({ pool }: Server, condition: string, values?: unknown[]) {
  const rows = await pool.query<{ xid: string }>(`${RUNNING_XIDS} AND ${condition}`, values);
  return rows.map((row) => Number(row.xid));
}
