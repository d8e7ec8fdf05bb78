import type { ChangeBuffer } from '../../../cdc/change-buffer';
import type { CapturedTable } from '../../../cdc/table';

/** This many bytes are flushed as soon as their tables have no load in flight. */
export const FULL_BATCH_BYTES = 8 << 20;
/** On average, a job with many busy tables starts one load in each slot in this time. */
const MS_PER_SLOT = 500;
/** A flush takes the tables that Doris can load in about this time, or since the last flush. */
const MIN_HORIZON_MS = 500;
const MAX_HORIZON_MS = 4000;

/** The buffered changes of each table, oldest first. */
export type PendingBuffers = ReadonlyMap<CapturedTable, Pick<ChangeBuffer, 'byteCount'>>;

export interface FlushInput {
  buffers: PendingBuffers;
  /** Whether earlier changes of `table` are still being loaded. */
  isLoading(table: CapturedTable): boolean;
  /** Starts a round now. */
  isForced: boolean;
  /** Whether the change log has no more changes at the moment. */
  isIdle: boolean;
  averageLoadMs: number;
  now: number;
}

export interface FlushPlan {
  tables: CapturedTable[];
  startsRound: boolean;
  /** Whether the tables that can be loaded have at least FULL_BATCH_BYTES. */
  isFull: boolean;
}

export const NO_FLUSH: FlushPlan = { tables: [], startsRound: false, isFull: false };

/**
 * Chooses which tables to flush. A round makes all buffered tables due, and they are then flushed
 * oldest first, as fast as Doris takes them. A table keeps collecting changes until its own flush,
 * so its loads grow with the backlog, and a slow table delays no other.
 */
export class FlushPolicy {
  /** When the next round starts, unless a backlog starts it earlier. */
  nextRoundTime = 0;
  /** The last round was full, so the next has the rest of a backlog and starts when idle. */
  isBacklogTail = false;
  private dueTables = new Set<CapturedTable>();
  private lastFlushTime = 0;
  private pauseMs = 0;

  constructor(private readonly flushIntervalMs: number, private readonly slotCount: number) {}

  get hasDueTables(): boolean {
    return this.dueTables.size > 0;
  }

  /** Has no side effects. Pass the result to `recordFlush` when it is carried out. */
  planFlush({ buffers, isLoading, isForced, isIdle, averageLoadMs, now }: FlushInput): FlushPlan {
    const ready = [...buffers].filter(([table]) => !isLoading(table));
    const isFull = ready.reduce((sum, [, { byteCount }]) => sum + byteCount, 0) >= FULL_BATCH_BYTES;
    const isUrgent = isForced || isFull || (isIdle && this.isBacklogTail);
    if (!isUrgent && now < this.lastFlushTime + this.pauseMs) return NO_FLUSH;
    const startsRound = isUrgent || now >= this.nextRoundTime;
    const due = startsRound ? ready : ready.filter(([table]) => this.dueTables.has(table));
    const stepMs = isForced ? Math.min(now - this.lastFlushTime, MAX_HORIZON_MS) : 0;
    const horizonMs = Math.max(stepMs, MIN_HORIZON_MS, this.pauseMs);
    const loadsPerSlot = Math.max(horizonMs / Math.max(averageLoadMs, 1), 1);
    // The oldest buffer limits the checkpoint, and large ones have the memory that the reader needs.
    const [oldest, others] = [due.slice(0, 1), due.slice(1)];
    const tables = [
      ...oldest,
      ...others.filter(([, { byteCount }]) => byteCount >= FULL_BATCH_BYTES),
      ...others.filter(([, { byteCount }]) => byteCount < FULL_BATCH_BYTES),
    ]
      .slice(0, Math.round(this.slotCount * loadsPerSlot))
      .map(([table]) => table);
    return { tables, startsRound, isFull };
  }

  /**
   * `buffers` still include `plan.tables`. Each flush writes the status, so the host may ask for
   * `pauseMs` between flushes that are not urgent.
   */
  recordFlush(plan: FlushPlan, buffers: PendingBuffers, now: number, pauseMs: number): void {
    this.lastFlushTime = now;
    this.pauseMs = pauseMs;
    if (plan.startsRound) {
      const pacedMs = (buffers.size * MS_PER_SLOT) / this.slotCount;
      this.nextRoundTime = now + Math.max(this.flushIntervalMs, pacedMs, pauseMs);
      this.isBacklogTail = plan.isFull;
      this.dueTables = new Set(buffers.keys());
    }
    for (const table of plan.tables) this.dueTables.delete(table);
  }
}
