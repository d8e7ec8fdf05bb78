import { BufferPool } from '../../../cdc/buffer-pool';
import type { LoadChunk } from '../../../cdc/change-buffer';
import { ChangeSet } from '../../../cdc/change-set';
import type { Position, RowKey, Source } from '../../../cdc/source';
import type { CapturedTable } from '../../../cdc/table';
import { Batch } from '../../delivery/batch';
import { recordBytesRead } from '../../host/memory';
import type { ReplicationProgress } from '../../tables/stored-formats';
import type { LoadScheduler } from '../../delivery/load-scheduler';
import { runForTable } from '../../../common/errors';
import type { RunningSink } from '../../sinks/sink';
import { ActiveTable, ActiveTables, getWriter } from '../active-tables';
import type { BufferedLoad } from '../../delivery/load-runner';
import { FULL_BATCH_BYTES } from './flush-policy';
import { splitIntoChunks } from '../../../common/chunks';

/** The limit of the changes in memory: those that are buffered and those that are in flight. */
export const MAX_BUFFERED_BYTES = 96 << 20;
/** The limit of a batch of rows that are read by key, and of any batch in a serial job. */
export const MAX_BATCH_BYTES = 16 << 20;
/** Doris parses each load in one thread, so a larger table is divided among concurrent loads. */
const MAX_LOAD_BYTES = 12 << 20;

/** The first read is small, and is used to estimate the row size. */
export const FIRST_KEYS_PER_READ = 16;
export const MAX_KEYS_PER_READ = 1000;

/** A location in the change log: `transactionOffset` changes after `position`. */
export interface LogCursor {
  position: Position;
  transactionOffset: number | undefined;
}

export interface BatchListener {
  /** Called with each batch before any of it is sent to Doris. */
  onSubmit?(changes: ChangeSet): void;
  /** Called with reread `keys` that the source did not have at `readPosition`. */
  onKeysMissing?(table: CapturedTable, keys: RowKey[], readPosition: Position | undefined): void;
}

interface ChangeWriterDependencies {
  source: Pick<Source, 'snapshot' | 'changeLog' | 'positions'>;
  sink: Pick<RunningSink, 'assertSoleWriter'>;
  scheduler: LoadScheduler;
  activeTables: ActiveTables;
  /** Whether readers must never see a row revert to an older version. */
  requiresMonotonicRows: boolean;
  listeners: BatchListener[];
}

/** Builds and submits batches from changes and from keys to reread. */
export class ChangeWriter {
  private readonly pool = new BufferPool(MAX_BUFFERED_BYTES);

  constructor(private readonly dependencies: ChangeWriterDependencies) {}

  createChangeSet(): ChangeSet {
    return new ChangeSet(this.pool);
  }

  /** Releases the pooled buffers of an idle job. */
  releaseBuffers(): void {
    this.pool.clear();
  }

  /**
   * Submits the changes up to `position`, whose transactions must be visible to queries. With
   * `deferCheckpoint`, the checkpoint stays before them.
   */
  async writeChanges(
    changes: ChangeSet,
    { position, transactionOffset }: LogCursor,
    deferCheckpoint = false,
  ): Promise<void> {
    const { scheduler, source } = this.dependencies;
    const { highWatermark } = scheduler.submittedProgress;
    // Doris may have newer rows than these, and a read by key never returns an older version.
    const isBehind =
      highWatermark !== undefined && !source.positions.isAtOrAfter(position, highWatermark);
    const keys = [...changes.buffers].map(
      ([table, buffer]) => [table, buffer.takeKeys(isBehind)] as const,
    );
    const end = {
      position,
      transactionOffset,
      highWatermark: isBehind ? highWatermark : undefined,
    };
    await this.rereadAndSubmit(changes, keys, deferCheckpoint ? await this.readWatermarks() : end);
  }

  /** Implements `BatchBoundary.rereadKeys`. */
  async rereadKeys(
    { mapping, writer }: ActiveTable,
    keys: RowKey[],
    isRepair: boolean,
  ): Promise<RowKey[]> {
    // The keys come from Doris, so they may belong to another job's rows.
    await this.dependencies.sink.assertSoleWriter(mapping.target);
    const table = writer.captured;
    const changes = this.createChangeSet();
    changes.addKeyCount(table, keys.length);
    return (await this.rereadAndSubmit(changes, [[table, keys]], {}, isRepair)).get(table) ?? [];
  }

  /** Returns the progress fields to set after rows were read by query instead of the change log. */
  async readWatermarks(): Promise<Partial<ReplicationProgress>> {
    const { source, scheduler, activeTables, requiresMonotonicRows } = this.dependencies;
    const hasCascades = [...activeTables.values()].some(
      ({ mapping }) => mapping.source.cascades?.length,
    );
    const hasChangeLog = scheduler.submittedProgress.position !== undefined;
    if (!hasChangeLog || !(requiresMonotonicRows || hasCascades)) return {};
    const currentPosition = await source.changeLog.getCurrentPosition();
    return {
      ...(requiresMonotonicRows && { highWatermark: currentPosition }),
      ...(hasCascades && { lastReadPosition: currentPosition }),
    };
  }

  private async rereadAndSubmit(
    changes: ChangeSet,
    rereads: (readonly [CapturedTable, RowKey[]])[],
    end: Partial<ReplicationProgress>,
    isRepair = false,
  ): Promise<Map<CapturedTable, RowKey[]>> {
    const { source, scheduler, listeners } = this.dependencies;
    const missing = new Map<CapturedTable, RowKey[]>();
    for (const [table, keys] of rereads) {
      const missingTableKeys: RowKey[] = [];
      const pendingKeys = [...keys];
      for (let keyCount = FIRST_KEYS_PER_READ; pendingKeys.length > 0; ) {
        if (changes.byteCount >= MAX_BATCH_BYTES) {
          await this.submitBatch(changes, await this.readWatermarks(), isRepair);
          changes = this.createChangeSet();
          await scheduler.waitUntil(() => scheduler.bytesInFlight <= MAX_BUFFERED_BYTES / 2);
        }
        const { byteCount } = changes;
        const { missingKeys, unreadKeys, retryCount } = await runForTable(table.source, () =>
          changes.addFromSource(
            source.snapshot,
            table,
            pendingKeys.splice(0, keyCount),
            recordBytesRead,
          ),
        );
        missingTableKeys.push(...missingKeys);
        pendingKeys.unshift(...unreadKeys);
        const estimatedKeyCount = Math.ceil(
          (keyCount * FULL_BATCH_BYTES) / (changes.byteCount - byteCount + 1),
        );
        keyCount = retryCount ?? Math.min(estimatedKeyCount, MAX_KEYS_PER_READ);
      }
      if (missingTableKeys.length > 0) missing.set(table, missingTableKeys);
    }
    const hasReadAhead = rereads.some(([, keys]) => keys.length > 0);
    await this.submitBatch(
      changes,
      { ...end, ...(hasReadAhead && (await this.readWatermarks())) },
      isRepair,
    );
    const { lastReadPosition } = scheduler.submittedProgress;
    for (const [table, keys] of missing) {
      for (const listener of listeners) listener.onKeysMissing?.(table, keys, lastReadPosition);
    }
    return missing;
  }

  private async submitBatch(
    changes: ChangeSet,
    change: Partial<ReplicationProgress>,
    isRepair: boolean,
  ): Promise<void> {
    const { source, scheduler, activeTables, listeners } = this.dependencies;
    for (const listener of listeners) listener.onSubmit?.(changes);
    const { hasDeletes, byteCount, errors, readRowCount } = changes;
    const batch = new Batch<ReplicationProgress>();
    batch.isRepair = isRepair;
    for (const { rowCount } of changes.buffers.values()) batch.statistic.scannedRows += rowCount;
    const { chunks, release } = changes.seal();
    const loads = [...chunks].flatMap(([captured, tableChunks]) => {
      const writer = getWriter(activeTables, captured);
      batch.statistic.loadBytes += countBytes(tableChunks);

      const parts = splitChunks(tableChunks, scheduler.isSerial ? Infinity : MAX_LOAD_BYTES);
      return writer.destinations.flatMap((destination) =>
        parts.map((part): BufferedLoad => {
          const label = batch.allocateLabel();
          return {
            plan: { writer, destination, label, isSnapshot: false, hasDeletes },
            chunks: part,
          };
        }),
      );
    });
    // Rows that are read by key must not pile up behind a slow table.
    await scheduler.waitUntil(
      () => !loads.some(({ plan }) => scheduler.isLoadingChanges(plan.writer)),
    );
    const end = { ...scheduler.submittedProgress, ...change };
    batch.offset = end.position && source.positions.formatOffset(end.position);
    const readRows = { rowCount: readRowCount, errors };
    await scheduler.submitBatch({ batch, end, loads, readRows, byteCount, finish: release });
  }
}

const countBytes = (chunks: LoadChunk[]) =>
  chunks.reduce((sum, { bytes }) => sum + bytes.length, 0);

/** Divides `chunks` into the fewest parts of similar size that have about `maxBytes` or less. */
function splitChunks(chunks: LoadChunk[], maxBytes: number): LoadChunk[][] {
  const partCount = Math.max(Math.ceil(countBytes(chunks) / maxBytes), 1);
  return splitIntoChunks(chunks, Math.max(Math.ceil(chunks.length / partCount), 1));
}
