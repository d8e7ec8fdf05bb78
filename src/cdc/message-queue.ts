import { setImmediate } from 'timers/promises';
import { sleep } from '../common/async';

/** The kernel buffers the rest. Messages that stay queued for long are garbage-collected late. */
const MAX_QUEUED_BYTES = 256 << 10;
const COALESCE_THRESHOLD_BYTES = 16 << 10;
/** Short enough for the kernel to buffer what the server sends during the delay. */
const COALESCE_DELAY_MS = 20;

export interface Pausable {
  pause(): void;
  resume(): void;
}

/** Queues the change log's wire messages, and pauses the socket while the queue is full. */
export class MessageQueue {
  /** While true, the socket is idle because this queue paused it, so no read timeout applies. */
  isPaused = false;
  private incoming: Buffer[] = [];
  /** In reverse order, so that `pop` returns the oldest. */
  private outgoing: Buffer[] = [];
  private queuedBytes = 0;
  private failure: Error | undefined;
  private notifyWaiter: (() => void) | undefined;

  constructor(private readonly socket: Pausable) {}

  /** `message` must not be modified until it is dequeued. */
  push(message: Buffer): void {
    this.incoming.push(message);
    this.queuedBytes += message.length;
    if (this.queuedBytes > MAX_QUEUED_BYTES && !this.isPaused) {
      this.isPaused = true;
      this.socket.pause();
    }
    this.notifyWaiter?.();
  }

  /** `waitForMessage` throws the first `error`, once the queue is empty. */
  fail(error: Error): void {
    this.failure ??= error;
    this.notifyWaiter?.();
  }

  /** Dequeues the oldest message. Returns `undefined` if the queue is empty. */
  take(): Buffer | undefined {
    if (this.outgoing.length === 0) {
      if (this.incoming.length === 0) return undefined;
      [this.outgoing, this.incoming] = [this.incoming.reverse(), this.outgoing];
    }
    const message = this.outgoing.pop() as Buffer;
    this.queuedBytes -= message.length;
    if (this.isPaused && this.queuedBytes <= MAX_QUEUED_BYTES / 2) {
      this.isPaused = false;
      this.socket.resume();
    }
    return message;
  }

  /**
   * Pauses the socket briefly if little data is arriving, so that messages are coalesced. For a
   * server that writes each message separately: one packet and wake-up each costs more than
   * decoding it.
   */
  async coalesceMessages(): Promise<void> {
    if (!this.isEmpty) return;
    // Between these two calls, the event loop reads the socket's available data.
    await setImmediate();
    await setImmediate();
    if (this.queuedBytes === 0 || this.queuedBytes > COALESCE_THRESHOLD_BYTES) return;
    this.socket.pause();
    await sleep(COALESCE_DELAY_MS);
    this.socket.resume();
  }

  /** Resolves once a message is queued, or after `timeoutMs`. */
  async waitForMessage(timeoutMs: number): Promise<void> {
    if (this.isEmpty && this.failure === undefined) {
      await new Promise<void>((resolve) => {
        const finish = () => {
          clearTimeout(timer);
          this.notifyWaiter = undefined;
          resolve();
        };
        const timer = setTimeout(finish, timeoutMs);
        this.notifyWaiter = finish;
      });
    }
    if (this.isEmpty && this.failure !== undefined) throw this.failure;
  }

  private get isEmpty(): boolean {
    return this.incoming.length === 0 && this.outgoing.length === 0;
  }
}
