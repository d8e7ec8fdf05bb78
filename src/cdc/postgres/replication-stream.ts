import type { Client } from 'pg';
import { LogicalReplicationService } from 'pg-logical-replication';
import { MessageQueue } from '../message-queue';
import { createPositionLostError } from '../position-lost';
import type { Position } from '../source';
import { DriverConnection, getDriverConnection } from './connection';
import { classifyPostgresError, getSqlState } from './failures';
import { HEADER_BYTES, MessageSplitter } from './message-splitter';
import { EPOCH_MS, KEEPALIVE, OVERSIZED } from './pgoutput';
import { isInTimelineHistory, formatLsn, getLsn, parseLsn, ServerIdentity } from './position';
import type { Server } from './server';
import { readSlot } from './slot';
import { quoteName, quoteText } from './sql';

const STATUS_INTERVAL_MS = 2000;
/** After this many status intervals without data, check the sender. After twice as many, fail. */
const SENDER_CHECK_INTERVALS = 15;
const STATUS_UPDATE = 0x72;
const [COPY_DATA, XLOG_DATA] = Buffer.from('dw');
/** The bytes before a pgoutput message: the header, a type byte, two LSNs and a timestamp. */
const ENVELOPE_BYTES = HEADER_BYTES + 25;

/**
 * The SQLSTATEs of sender errors that recur on every retry from the same position. 55000 is not
 * listed: it can mean an invalid slot, which the retry detects, but also that a standby is down.
 */
const UNDECODABLE_SQL_STATES = ['42704', '58P01'];
/**
 * The server function that, from PostgreSQL 18, only warns if the publication does not exist at a
 * change's LSN. Its SQLSTATE is 55000 too, and its message is localized.
 */
const PUBLICATION_WARNING_ROUTINE = 'LoadPublications';

const createUndecodableError = (cause: string) =>
  createPositionLostError(`PostgreSQL cannot decode its WAL from the job's position (${cause})`);

/** The replication connection. Queues the server's messages and reports the confirmed LSN. */
export class ReplicationStream {
  readonly queue = new MessageQueue({
    pause: () => this.connection?.stream.pause(),
    resume: () => this.connection?.stream.resume(),
  });
  private connection: DriverConnection | undefined;
  private senderPid: number | undefined;
  private timer: NodeJS.Timeout | undefined;
  private confirmedLsn = 0n;
  private idleIntervalCount = 0;
  /** The newest message, if it is a keepalive that is still in the queue. */
  private queuedKeepalive: Buffer | undefined;
  private failure: Error | undefined;
  private rejectStart: ((error: Error) => void) | undefined;

  constructor(private readonly server: Server) {}

  /** `startLsn` may precede `from`, which must be on the server's timeline in any case. */
  start(from: Position, identity: ServerIdentity, startLsn = getLsn(from)): Promise<void> {
    // By default, the library acknowledges messages as soon as it receives them.
    const service = new LogicalReplicationService(this.server.pool.config, {
      acknowledge: { auto: false, timeoutSeconds: 0 },
    });
    service.on('error', (error) => this.fail(error));
    service.on('heartbeat', (lsn: string) => this.enqueueKeepalive(parseLsn(lsn)));
    const plugin = {
      name: 'pgoutput',
      options: {},
      start: (client: Client) => this.startReplication(client, from, identity, startLsn),
      parse: () => undefined,
    };
    this.timer = setInterval(() => this.runHeartbeat(), STATUS_INTERVAL_MS);
    return new Promise<void>((resolve, reject) => {
      this.rejectStart = reject;
      service.on('start', () => resolve());
      service.subscribe(plugin, this.server.slotName).then(
        () => this.fail(new Error('PostgreSQL ended replication')),
        (error: Error) => this.fail(error),
      );
    }).then(() => (this.rejectStart = undefined));
  }

  /** Returns the LSN of the keepalive `message`, which the caller has taken from the queue. */
  takeKeepalive(message: Buffer): bigint {
    if (message === this.queuedKeepalive) this.queuedKeepalive = undefined;
    return message.readBigUInt64BE(1);
  }

  confirmLsn(lsn: bigint): void {
    if (lsn <= this.confirmedLsn) return;
    this.confirmedLsn = lsn;
    this.sendStatus(false);
  }

  close(): void {
    this.fail(new Error('The replication connection is closed'));
  }

  private async startReplication(
    client: Client,
    from: Position,
    identity: ServerIdentity,
    startLsn: bigint,
  ) {
    this.connection = getDriverConnection(client);
    this.senderPid = (client as Client & { processID: number }).processID;
    if (this.failure) throw this.failure;
    if (from.timeline !== identity.timeline) {
      const isLater = Number(identity.timeline) > Number(from.timeline);
      const history = isLater && (await client.query(`TIMELINE_HISTORY ${identity.timeline}`));
      if (!history || !isInTimelineHistory(String(history.rows[0].content), from)) {
        throw createPositionLostError(
          "The server was promoted or restored from before the job's position",
        );
      }
    }
    client.on('notice', ({ routine, message = '' }) => {
      if (routine === PUBLICATION_WARNING_ROUTINE) this.fail(createUndecodableError(message));
    });
    // `createSessionConverter` checks each value instead of the server.
    if (this.server.isSqlAscii) await client.query('SET client_encoding = SQL_ASCII');
    this.interceptXLogData(this.connection);
    const { slotName, publicationName } = this.server;
    await client.query(
      `START_REPLICATION SLOT ${quoteName(slotName)} LOGICAL ${formatLsn(startLsn)}
       (proto_version '1', publication_names ${quoteText(quoteName(publicationName))})`,
    );
  }

  /** The driver would buffer a message of any size, so XLogData messages bypass it. */
  private interceptXLogData({ stream }: DriverConnection): void {
    const [forwardToDriver] = stream.listeners('data') as ((bytes: Buffer) => void)[];
    const splitter = new MessageSplitter(
      (bytes, start, end) => {
        // The rest of the chunk would advance the position past changes that the server skipped.
        if (this.failure) return;
        const isXLogData = bytes[start] === COPY_DATA && bytes[start + HEADER_BYTES] === XLOG_DATA;
        if (isXLogData) this.enqueueMessage(bytes.subarray(start + ENVELOPE_BYTES, end));
        else forwardToDriver(bytes.subarray(start, end));
      },
      (messagePrefix) =>
        this.enqueueMessage(Buffer.of(OVERSIZED, ...messagePrefix.subarray(ENVELOPE_BYTES))),
    );
    stream.off('data', forwardToDriver).on('data', (chunk: Buffer) => {
      this.idleIntervalCount = 0;
      try {
        splitter.push(chunk);
      } catch (error) {
        this.fail(error as Error);
      }
    });
  }

  private enqueueMessage(message: Buffer): void {
    this.queuedKeepalive = undefined;
    this.queue.push(message);
  }

  /** Writes to other tables cause many keepalives. Consecutive ones are merged into the last. */
  private enqueueKeepalive(lsn: bigint): void {
    const queued = this.queuedKeepalive;
    this.queuedKeepalive ??= Buffer.alloc(9, KEEPALIVE);
    this.queuedKeepalive.writeBigUInt64BE(lsn, 1);
    if (queued === undefined) this.queue.push(this.queuedKeepalive);
  }

  private runHeartbeat(): void {
    this.sendStatus(!this.queue.isPaused);
    this.idleIntervalCount = this.queue.isPaused ? 0 : this.idleIntervalCount + 1;
    if (this.idleIntervalCount === SENDER_CHECK_INTERVALS) void this.checkSenderAlive();
    if (this.idleIntervalCount === SENDER_CHECK_INTERVALS * 2) {
      this.fail(new Error('The replication connection timed out: no response from PostgreSQL'));
    }
  }

  /** A live sender also sends nothing while it decodes a large transaction on other tables. */
  private async checkSenderAlive(): Promise<void> {
    const slot = await readSlot(this.server).catch(() => undefined);
    if (slot && slot.activePid === this.senderPid) this.idleIntervalCount = 0;
  }

  /** The library's own status update confirms one byte too many, and cannot request a reply. */
  private sendStatus(isReplyRequested: boolean): void {
    if (this.rejectStart || this.failure) return;
    const status = Buffer.alloc(34);
    status[0] = STATUS_UPDATE;
    for (const offset of [1, 9, 17]) status.writeBigUInt64BE(this.confirmedLsn, offset);
    status.writeBigInt64BE(BigInt(Date.now() - EPOCH_MS) * 1000n, 25);
    status[33] = Number(isReplyRequested);
    this.connection?.sendCopyFromChunk(status);
  }

  /** The library's `stop` would wait for a dead peer, and leave its errors unhandled. */
  private fail(error: Error): void {
    this.failure ??= UNDECODABLE_SQL_STATES.includes(getSqlState(error) ?? '')
      ? createUndecodableError(error.message)
      : (classifyPostgresError(error) as Error);
    clearInterval(this.timer as NodeJS.Timeout);
    this.connection?.stream.destroy();
    this.rejectStart?.(this.failure);
    this.queue.fail(this.failure);
  }
}
