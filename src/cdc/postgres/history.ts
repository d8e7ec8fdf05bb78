// A server restored from a file-level backup keeps its system identifier and timeline, and writes
// different transactions at the same LSNs. Only comparing the transactions detects that.
import { createPositionLostError } from '../position-lost';
import type { Position } from '../source';
import {
  BEGIN,
  readBeginCommitLsn,
  readBeginCommitTime,
  readBeginXid,
  KEEPALIVE,
  listChangedRelations,
} from './pgoutput';
import { formatLsn, getLsn, ServerIdentity } from './position';
import { ReplicationStream } from './replication-stream';
import type { Server } from './server';
import { assertSlotRetainsLsn, ensureSlotInactive } from './slot';

const MESSAGE_WAIT_MS = 1000;

/** The fields of a reader's `Position` that describe the WAL before it. */
export type WalHistory = {
  /** The commit LSN of the last transaction received, or else the LSN at which reading began. */
  historyLsn: string;
  /** The xid and commit time of that transaction. */
  historyCommit?: string;
  /** The LSN of a later reconnect. The sender before it may have omitted a new table. */
  historyReconnectLsn?: string;
};

/** A position that no reader has returned starts a new history. */
export function getHistory({
  lsn,
  historyLsn = lsn,
  historyCommit,
  historyReconnectLsn,
}: Position): WalHistory {
  return {
    historyLsn,
    ...(historyCommit !== undefined && { historyCommit }),
    ...(historyReconnectLsn !== undefined && { historyReconnectLsn }),
  };
}

/** Creates the history that ends with the transaction of the BEGIN `message`. */
export function createHistory(message: Buffer): WalHistory {
  return {
    historyLsn: String(readBeginCommitLsn(message)),
    historyCommit: `${readBeginXid(message)}@${readBeginCommitTime(message)}`,
  };
}

/**
 * Stalls unless the server sends the same transactions before `from` as it did to the job. The slot
 * is restored with the files, so only WAL from its confirmed LSN on can differ. The slot must be
 * inactive. On many releases a sender omits a table that was written while it was added to the
 * publication, so an additional transaction counts only if it changes a relation that `isRequired`.
 */
export async function verifyHistory(
  server: Server,
  from: Position,
  identity: ServerIdentity,
  isRequired: (oid: number) => boolean,
): Promise<void> {
  const { historyLsn, historyCommit, historyReconnectLsn = 0 } = getHistory(from);
  const [startLsn, lsn] = [BigInt(historyLsn), getLsn(from)];
  // Inside a transaction, `lsn` is that transaction's commit LSN.
  const endLsn = historyCommit !== undefined && startLsn === lsn ? lsn + 1n : lsn;
  if (startLsn === endLsn || (await assertSlotRetainsLsn(server, lsn)) === endLsn) return;

  const stream = new ReplicationStream(server);
  try {
    await stream.start(from, identity, startLsn);
    // The server starts at the confirmed LSN if that is later. It is stable while we use the slot.
    const isResent = (await assertSlotRetainsLsn(server, lsn)) <= startLsn;
    const isSame = await matchesHistory(
      readMessages(stream, endLsn),
      isResent ? historyCommit : undefined,
      (oid, commitLsn) => commitLsn >= BigInt(historyReconnectLsn) && isRequired(oid),
    );
    if (!isSame) {
      throw createPositionLostError(
        `The server's WAL before the job's position ${formatLsn(
          lsn,
        )} has different transactions than the job read, as after a restore of its files`,
      );
    }
  } finally {
    stream.close();
  }
  await ensureSlotInactive(server);
}

/** Whether `messages` start with `expectedCommit`, if set, and have no other required change. */
async function matchesHistory(
  messages: AsyncIterable<Buffer>,
  expectedCommit: string | undefined,
  isRequired: (oid: number, commitLsn: bigint) => boolean,
): Promise<boolean> {
  let isMissing = expectedCommit !== undefined;
  /** Undefined inside the expected transaction. */
  let commitLsn: bigint | undefined;
  for await (const message of messages) {
    if (message[0] === BEGIN) {
      if (isMissing && createHistory(message).historyCommit !== expectedCommit) return false;
      commitLsn = isMissing ? undefined : readBeginCommitLsn(message);
      isMissing = false;
    } else if (commitLsn !== undefined) {
      for (const oid of listChangedRelations(message)) if (isRequired(oid, commitLsn)) return false;
    }
  }
  return !isMissing;
}

/** Yields the messages of the transactions that commit before `endLsn`. */
async function* readMessages(stream: ReplicationStream, endLsn: bigint) {
  for (;;) {
    const message = stream.queue.take();
    if (message === undefined) await stream.queue.waitForMessage(MESSAGE_WAIT_MS);
    else if (message[0] === KEEPALIVE) {
      if (stream.takeKeepalive(message) >= endLsn) return;
    } else if (message[0] === BEGIN && readBeginCommitLsn(message) >= endLsn) return;
    else yield message;
  }
}
