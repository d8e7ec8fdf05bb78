import { Problem, StallError } from '../../common/errors';
import { pollUntil } from '../poll';
import { createPositionLostError } from '../position-lost';
import { getSqlState } from './failures';
import { formatLsn, parseLsn, parseOffset } from './position';
import { findRecentlyPublishedTables } from './publication';
import type { Server } from './server';
import { quoteText } from './sql';
import type { Table } from './table';
import { waitForTransactions, readFlushLsn, readInsertLsn, listWriterXids } from './visibility';

/** How long the server may take to detect that a connection has closed. */
const RELEASE_TIMEOUT_MS = 5000;
const OBJECT_IN_USE = '55006';

export interface Slot {
  /** Whether it decodes this database with pgoutput. */
  isCompatible: boolean;
  lost: boolean;
  /** Both are null while the slot is being created. */
  confirmed: string | null;
  restart: string | null;
  activePid: number | null;
  applicationName: string | null;
}

export async function readSlot({ pool, slotName }: Server): Promise<Slot | undefined> {
  const [slot] = await pool.query<Slot>(
    `SELECT (plugin = 'pgoutput' AND database = current_database()) IS TRUE AS "isCompatible",
       (wal_status = 'lost' OR restart_lsn IS NULL AND NOT active) IS TRUE AS lost,
       confirmed_flush_lsn AS confirmed, restart_lsn AS restart, active_pid AS "activePid",
       (SELECT application_name FROM pg_stat_activity WHERE pid = active_pid) AS "applicationName"
     FROM pg_replication_slots WHERE slot_name = $1`,
    [slotName],
  );
  return slot;
}

/** Returns a problem if the job cannot start on `slot`, which `spec.slotName` names. */
export function validateUserManagedSlot(
  { slotName, spec }: Server,
  slot: Slot | undefined,
): Problem | undefined {
  if (slot?.isCompatible && !slot.lost) return undefined;
  const name = quoteText(slotName);
  const cause = !slot
    ? 'does not exist'
    : slot.lost
    ? 'is invalid'
    : "is not a pgoutput slot of the job's database";
  const drop = slot ? `SELECT pg_drop_replication_slot(${name}); ` : '';
  return {
    reason: 'SlotUnusable',
    message: `Replication slot ${slotName} ${cause}. In database ${spec.database}, run: ${drop}SELECT pg_create_logical_replication_slot(${name}, 'pgoutput'); If the job has run before, resync it afterwards.`,
  };
}

/** Returns the LSN at which a job starts. Reuses a valid slot, and otherwise creates one. */
export async function resolveStartLsn(
  server: Server,
  offset: string,
  newTables: Table[],
): Promise<bigint> {
  const offsetLsn = ['initial', 'latest'].includes(offset) ? undefined : parseOffset(offset);
  const slot = await readSlot(server);
  const problem = server.spec.slotName && validateUserManagedSlot(server, slot);
  if (problem) throw new StallError(problem.reason, problem.message);
  if (offsetLsn !== undefined) return validateOffset(server, slot, offsetLsn, newTables);

  if (slot === undefined || slot.lost) {
    await dropSlot(server);
    await server.pool.query(`SELECT pg_create_logical_replication_slot($1, 'pgoutput')`, [
      server.slotName,
    ]);
  } else {
    if (slot.confirmed === null) throw new Error(`Slot ${server.slotName} is still being created`);
    // The server cannot decode a transaction that is older than the publication.
    await waitForTransactions(server, await listWriterXids(server));
  }
  const lsn = await readInsertLsn(server);
  await waitForTransactions(server, await listWriterXids(server));
  return lsn;
}

async function validateOffset(
  server: Server,
  slot: Slot | undefined,
  lsn: bigint,
  newTables: Table[],
): Promise<bigint> {
  const createOffsetError = (cause: string) =>
    new StallError(
      'InvalidOffset',
      `The offset ${formatLsn(lsn)} ${cause}. Set offset to another LSN, initial or latest.`,
    );
  if (!slot?.confirmed || slot.lost) {
    throw createOffsetError(
      'requires slotName to name a slot that has retained the WAL since that LSN',
    );
  }
  if (lsn < parseLsn(slot.confirmed)) {
    throw createOffsetError(
      `precedes ${slot.confirmed}, the confirmed LSN of slot ${server.slotName}`,
    );
  }
  if (lsn > (await readInsertLsn(server)))
    throw createOffsetError("is beyond the end of the server's WAL");
  const [table] = await findRecentlyPublishedTables(server, newTables);
  if (table !== undefined) {
    throw createOffsetError(
      `may precede the addition of table ${table} to publication ${server.publicationName}, which slot ${server.slotName} has not provably consumed. PostgreSQL would skip that table's earlier changes`,
    );
  }
  return lsn;
}

/**
 * Stalls unless the slot retains all WAL after `lsn`; the server would silently skip ahead. Returns
 * the slot's confirmed LSN.
 */
export async function assertSlotRetainsLsn(server: Server, lsn: bigint): Promise<bigint> {
  const slot = await readSlot(server);
  const name = `Replication slot ${server.slotName}`;
  if (!slot?.isCompatible) throw createPositionLostError(`${name} no longer exists`);
  if (slot.lost)
    throw createPositionLostError(`${name} is invalid, as when max_slot_wal_keep_size is exceeded`);
  if (slot.confirmed === null || parseLsn(slot.confirmed) > lsn) {
    throw createPositionLostError(`${name} has moved past the job's position ${formatLsn(lsn)}`);
  }
  if (lsn > (await readFlushLsn(server))) {
    throw createPositionLostError(
      `The server's WAL ends before the job's position ${formatLsn(lsn)}`,
    );
  }
  return parseLsn(slot.confirmed);
}

/**
 * Terminates the WAL sender of an earlier worker of this job, which may be frozen or unreachable. A
 * stale worker that terminates its successor's sender causes only a retry. Stalls if any other
 * client uses the slot.
 */
export async function ensureSlotInactive(server: Server): Promise<void> {
  const tryReleaseSlot = async () => {
    // Repeated on each poll, because a sender that is blocked on its socket needs a second signal.
    await server.pool.query(
      `SELECT pg_terminate_backend(pid) FROM pg_replication_slots JOIN pg_stat_activity ON pid = active_pid
       WHERE slot_name = $1 AND usename = current_user
         AND application_name = current_setting('application_name')`,
      [server.slotName],
    );
    return !(await readSlot(server))?.activePid;
  };
  if (await pollUntil(tryReleaseSlot, RELEASE_TIMEOUT_MS)) return;
  const { activePid, applicationName } = (await readSlot(server)) ?? {};
  if (!activePid) return;
  const inUseMessage = `Replication slot ${server.slotName} is in use by process ${activePid}`;
  // A worker that logged in as another user releases the slot after `wal_sender_timeout`.
  if (applicationName === server.pool.config.application_name) {
    throw new Error(`${inUseMessage}, an earlier worker of this job`);
  }
  throw new StallError(
    'SlotInUse',
    `${inUseMessage} (${applicationName}). Stop that reader, or use a separate slot for each job.`,
  );
}

export async function dropSlot({ pool, slotName }: Server): Promise<void> {
  const callSlotFunction = (call: string) =>
    pool.query(`SELECT ${call} FROM pg_replication_slots WHERE slot_name = $1`, [slotName]);
  const tryDropSlot = async () => {
    await callSlotFunction('pg_terminate_backend(active_pid)');
    try {
      await callSlotFunction('pg_drop_replication_slot(slot_name)');
      return true;
    } catch (error) {
      if (getSqlState(error) === OBJECT_IN_USE) return false;
      throw error;
    }
  };
  if (!(await pollUntil(tryDropSlot, RELEASE_TIMEOUT_MS)))
    throw new Error(`Slot ${slotName} is still in use`);
}
