import { performance } from 'perf_hooks';
import type { ErrorRowCounter } from '../../../cdc/error-row-counter';
import { JsonWriter } from '../../../cdc/json-writer';
import type { Row, RowEncoder } from '../../../cdc/row-encoder';
import type { MeteredSink } from '../../../cdc/snapshot';
import { suppressUnhandledRejection } from '../../../common/async';
import type { StreamedLoad } from '../../delivery/load-runner';
import { recordBytesRead } from '../../host/memory';
import type { LoadChunk } from '../../../cdc/change-buffer';

/** Below this size rows are buffered in memory, so that small tables keep no load open. */
const STREAMING_THRESHOLD_BYTES = 768 << 10;
const CHUNK_BYTES = 256 << 10;
const CHUNK_CAPACITY = 1 << 20;
const MAX_CHUNKS_IN_FLIGHT = 4;

/** A load that blocks the reader for this share of the time is the limit, so another is opened. */
const MIN_BLOCKED_SHARE = 0.15;

interface Lane {
  load: Promise<StreamedLoad>;
  pendingCount: number;
}

/** Streams rows to one or more loads as they arrive, in reusable chunks. */
export class StreamedRows implements MeteredSink {
  rowCount = 0;
  private sentRowCount = 0;
  private sentBytes = 0;
  private readonly startTime = performance.now();
  private blockedMs = 0;
  private chunk: JsonWriter;
  private readonly lanes: Lane[] = [];
  private readonly pendingWrites = new Set<Promise<unknown>>();

  constructor(
    private readonly chunkPool: JsonWriter[],
    private readonly errors: ErrorRowCounter,
    private readonly openLoad: () => Promise<StreamedLoad>,
    private readonly maxLoadCount: number,
  ) {
    this.chunk = this.takeChunk();
  }

  get byteCount(): number {
    return this.sentBytes + this.chunk.length;
  }

  /** Whether Doris took the rows more slowly than the source provided them. */
  get isLimitedByDoris(): boolean {
    return this.blockedMs > (performance.now() - this.startTime) * MIN_BLOCKED_SHARE;
  }

  upsert(encoder: RowEncoder, row: Row): void {
    const { chunk } = this;
    const start = chunk.length;
    try {
      encoder.writeKey(chunk, row);
      encoder.finishUpsert(chunk, row);
      this.rowCount++;
    } catch (error) {
      chunk.length = start;
      this.errors.recordError(error);
    }
  }

  checkBackPressure(): Promise<void> | undefined {
    if (this.chunk.length >= (this.lanes.length > 0 ? CHUNK_BYTES : STREAMING_THRESHOLD_BYTES)) {
      this.flush();
      this.chunk = this.takeChunk();
    }
    const isBlocked = this.pendingWrites.size > MAX_CHUNKS_IN_FLIGHT * this.lanes.length;
    return isBlocked ? this.waitForWrite() : undefined;
  }

  /** Flushes the remaining rows. If no load was opened, returns all rows instead. */
  async end(): Promise<LoadChunk | undefined> {
    const { chunk, lanes, rowCount } = this;
    if (lanes.length > 0 && chunk.length > 0) this.flush();
    else this.chunkPool.push(chunk);
    await Promise.all(lanes.map(({ load }) => load));
    if (lanes.length > 0 || chunk.length === 0) return undefined;
    const bytes = Buffer.from(chunk.bytes.subarray(0, chunk.length));
    chunk.length = 0;
    return { bytes, rowCount };
  }

  private async waitForWrite(): Promise<void> {
    const startTime = performance.now();
    await Promise.race(this.pendingWrites);
    this.blockedMs += performance.now() - startTime;
  }

  /** Sends the current chunk. A failed write stays in `pendingWrites`, where it aborts the read. */
  private flush(): void {
    const { chunk } = this;
    const lane = this.selectLane();
    const rowCount = this.rowCount - this.sentRowCount;
    this.sentRowCount = this.rowCount;
    this.sentBytes += chunk.length;
    recordBytesRead(chunk.length);
    const bytes = chunk.bytes.subarray(0, chunk.length);
    chunk.length = 0;
    lane.pendingCount++;
    const written: Promise<void> = lane.load.then(async (load) => {
      load.rowCount += rowCount;
      await load.stream.write(bytes);
      lane.pendingCount--;
      this.pendingWrites.delete(written);
      this.chunkPool.push(chunk);
    });
    this.pendingWrites.add(suppressUnhandledRejection(written));
  }

  /** Splits have disjoint keys, so any load can take a chunk. */
  private selectLane(): Lane {
    const { lanes } = this;
    const [idlest] = [...lanes].sort((a, b) => a.pendingCount - b.pendingCount);
    if (idlest && (idlest.pendingCount === 0 || lanes.length >= this.maxLoadCount)) return idlest;
    const lane = { load: suppressUnhandledRejection(this.openLoad()), pendingCount: 0 };
    lanes.push(lane);
    return lane;
  }

  private takeChunk(): JsonWriter {
    return this.chunkPool.pop() ?? new JsonWriter(CHUNK_CAPACITY);
  }
}
