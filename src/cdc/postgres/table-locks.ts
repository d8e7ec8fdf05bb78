import type { Problem } from '../../common/errors';
import type { Server } from './server';
import type { Table } from './table';

/** A transaction with a lock on a table, or on one of its partitions. */
export interface LockHolder {
  tableOid: number;
  /** Null for a prepared transaction. */
  pid: number | null;
}

/** `pg_locks` is read once, so that all its rows are consistent. */
const TABLE_LOCKS = `
  WITH locks AS MATERIALIZED (SELECT * FROM pg_locks WHERE granted),
  table_locks AS (
    SELECT *, coalesce(pg_partition_root(relation)::oid, relation) AS root FROM locks
    WHERE locktype = 'relation'
      AND database = (SELECT oid FROM pg_database WHERE datname = current_database()))`;

/** Lists the open transactions that have written to any of `tableOids`. */
export function listTableWriters({ pool }: Server, tableOids: number[]) {
  return pool.query<LockHolder & { xid: number }>(
    `${TABLE_LOCKS}
     SELECT DISTINCT t.root AS "tableOid", t.pid, x.transactionid::text::oid AS xid
     FROM table_locks t JOIN locks x USING (virtualtransaction)
     WHERE t.root = ANY($1) AND t.mode = 'RowExclusiveLock'
       AND x.locktype = 'transactionid' AND x.mode = 'ExclusiveLock'`,
    [tableOids],
  );
}

/** Lists the transactions whose lock on any of `tableOids` conflicts with ALTER PUBLICATION. */
export function listPublicationBlockers({ pool }: Server, tableOids: number[]) {
  // An autovacuum worker has no user.
  return pool.query<LockHolder & { isAutovacuum: boolean }>(
    `${TABLE_LOCKS}
     SELECT DISTINCT relation AS "tableOid", pid, EXISTS (
       SELECT FROM pg_stat_activity a WHERE a.pid = t.pid AND usesysid IS NULL) AS "isAutovacuum"
     FROM table_locks t WHERE relation = ANY($1) AND mode IN ('ShareUpdateExclusiveLock',
       'ShareLock', 'ShareRowExclusiveLock', 'ExclusiveLock', 'AccessExclusiveLock')`,
    [tableOids],
  );
}

export function createTableBusyProblem({ name }: Table, holders: LockHolder[]): Problem {
  const descriptions = holders.map(({ pid }) =>
    pid === null ? 'a transaction in pg_prepared_xacts' : `the transaction of process ${pid}`,
  );
  return {
    reason: 'TableBusy',
    message: `Table ${name} is waiting for ${[...new Set(descriptions)]
      .sort()
      .join(' and ')} in PostgreSQL to end. Its copy then starts by itself.`,
  };
}
