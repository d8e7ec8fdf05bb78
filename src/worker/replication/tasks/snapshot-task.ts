import { ErrorRowCounter } from '../../../cdc/error-row-counter';
import type { JsonWriter } from '../../../cdc/json-writer';
import { readSplits, estimateRowsPerSplit } from '../../../cdc/snapshot';
import { Batch } from '../../delivery/batch';
import { FULL_BATCH_BYTES } from '../stream/flush-policy';
import type { BufferedLoad, LoadPlan, StreamedLoad } from '../../delivery/load-runner';
import type { ReplicationProgress, SnapshotCursor } from '../../tables/stored-formats';
import { StreamedRows } from './streamed-rows';
import type { DatabaseSourceSpec } from '../../../api/spec';
import type { Position, Source } from '../../../cdc/source';
import { runForTable } from '../../../common/errors';
import { TableKey, toTableKey } from '../../../common/table-id';
import type { JobContext } from '../../host/job-context';
import type { TableRegistry } from '../../tables/table-registry';
import type { ActiveTables } from '../active-tables';
import type { BatchBoundary, TableReadTask } from '../batch-boundary';

/** Streaming pauses during a step. The first steps are shorter, so that rows arrive early. */
const FIRST_STEP_MS = 400;
const MAX_STEP_MS = 3200;
const MAX_LOADS_PER_TABLE = 3;
const MAX_SPLITS_PER_STEP = 128;
/** With far fewer rows, a second split's queries would cost a small table as much as its rows. */
const FIRST_SPLIT_ROWS = 1024;
/** For an attempt's first step: the previous attempt may have failed on a split of huge rows. */
const MIN_SPLIT_ROWS = 16;

const SNAPSHOT_LOAD_FLAGS = { isSnapshot: true, hasDeletes: false };

interface SnapshotTaskDependencies {
  context: Pick<JobContext, 'job' | 'maxConcurrentLoads' | 'signal'>;
  spec: DatabaseSourceSpec;
  source: Pick<Source, 'snapshot' | 'positions'>;
  registry: Pick<TableRegistry, 'getNextQueuedTable' | 'applySnapshotCursor'>;
  activeTables: ActiveTables;
}

/** Snapshots the queued tables, one batch of splits at a time. */
export class SnapshotTask implements TableReadTask {
  /** The row counts of the snapshots that this attempt completed. */
  readonly copiedRows = new Map<TableKey, number>();
  private readonly chunkPool: JsonWriter[] = [];
  private stepDurationMs = FIRST_STEP_MS;
  /** The number of concurrent loads for one table. It grows while Doris is the limit. */
  private loadsPerTable = 1;
  /** The rows per split for the table that the last step did not complete. */
  private splitRowCount: number | undefined;

  constructor(private readonly dependencies: SnapshotTaskDependencies) {}

  hasWork({ snapshot }: ReplicationProgress): boolean {
    return this.dependencies.registry.getNextQueuedTable(snapshot.sequence) !== undefined;
  }

  async runStep(boundary: BatchBoundary): Promise<void> {
    const { context, spec, source, registry } = this.dependencies;
    const { scheduler, position } = boundary;
    let cursor = boundary.progress.snapshot;
    if (!this.getNextReadyTable(cursor.sequence, position)) {
      // The position may be behind a slow load, and each step queries the source.
      return scheduler.waitUntil(() => !scheduler.hasBatchInFlight, FIRST_STEP_MS);
    }
    // Changes are read between steps, and need slots too.
    await scheduler.waitUntil(() => !scheduler.hasWaitingLoads('snapshot'), FIRST_STEP_MS);
    if (scheduler.hasWaitingLoads('snapshot')) return;
    // Use half of the limit, so that the next step can stream while these loads commit.
    const maxLoads = Math.max(Math.floor(context.maxConcurrentLoads / 2), 1);
    const flushIntervalMs = position ? context.job.spec.properties.flushInterval * 1000 : Infinity;
    const deadline =
      Date.now() + Math.min(this.stepDurationMs, Math.max(flushIntervalMs, FIRST_STEP_MS));
    const firstSplitRowCount =
      this.stepDurationMs === FIRST_STEP_MS ? MIN_SPLIT_ROWS : FIRST_SPLIT_ROWS;
    this.stepDurationMs = Math.min(this.stepDurationMs * 2, MAX_STEP_MS);
    const isStepOver = () => Date.now() >= deadline || context.signal.aborted;

    const batch = new Batch<ReplicationProgress>();
    const errors = new ErrorRowCounter();
    const openLoads: StreamedLoad[] = [];
    const bufferedLoads: BufferedLoad[] = [];
    let bufferedBytes = 0;

    for (let queued; (queued = this.getNextReadyTable(cursor.sequence, position)); ) {
      const { table, sequence } = queued;
      const { writer, mapping } = table;
      const startCursor: SnapshotCursor =
        sequence === cursor.sequence ? cursor : { sequence, rowCount: 0 };
      const createPlan = (): LoadPlan => ({
        ...SNAPSHOT_LOAD_FLAGS,
        writer,
        destination: writer.destinations[0],
        label: batch.allocateLabel(),
      });
      const openLoad = async () => {
        const plan = createPlan();
        const load = { plan, stream: await scheduler.openStream(batch, plan), rowCount: 0 };
        openLoads.push(load);
        return load;
      };
      // A staged table's statement runs once for each load.
      const maxTableLoads = writer.staging
        ? 1
        : Math.min(this.loadsPerTable, maxLoads - openLoads.length);
      const sink = new StreamedRows(this.chunkPool, errors, openLoad, maxTableLoads);
      const lastKey = await runForTable(mapping.source, () =>
        readSplits(
          source.snapshot,
          writer.captured,
          startCursor.lastKey,
          spec,
          (startCursor.lastKey && this.splitRowCount) ?? firstSplitRowCount,
          sink,
          (splits) => splits >= MAX_SPLITS_PER_STEP || isStepOver(),
        ),
      );
      this.splitRowCount = estimateRowsPerSplit(sink);
      if (lastKey && sink.isLimitedByDoris)
        this.loadsPerTable = Math.min(this.loadsPerTable + 1, MAX_LOADS_PER_TABLE);
      batch.statistic.scannedRows += sink.rowCount;
      batch.statistic.loadBytes += sink.byteCount;
      const chunk = await sink.end();
      if (chunk) bufferedLoads.push({ plan: createPlan(), chunks: [chunk] });
      bufferedBytes += chunk?.bytes.length ?? 0;
      const rowCount = startCursor.rowCount + sink.rowCount;
      if (lastKey === undefined) this.copiedRows.set(table.key, rowCount);
      cursor = lastKey
        ? { sequence, lastKey: [...lastKey], rowCount }
        : { sequence: sequence + 1, rowCount: 0 };
      batch.offset = `snapshot of ${mapping.source.name}, ${rowCount} rows`;
      const isFull = openLoads.length >= maxLoads || bufferedBytes >= FULL_BATCH_BYTES;
      if (lastKey || isFull || isStepOver()) break;
    }
    batch.statistic.scannedRows += errors.count;

    const end = {
      ...boundary.progress,
      snapshot: cursor,
      ...(await boundary.readWatermarks()),
    };
    const readRows = { rowCount: batch.statistic.scannedRows, errors };
    await scheduler.submitBatch({ batch, end, loads: [...openLoads, ...bufferedLoads], readRows });
    registry.applySnapshotCursor(cursor);
    if (!this.hasWork(end)) this.chunkPool.length = 0;
  }

  /**
   * Returns the first pending table at or after `sequence`, or `undefined` until the job reaches
   * its `streamStartPosition`. Earlier changes are skipped, so the snapshot's queries must see them.
   */
  private getNextReadyTable(sequence: number, position: Position | undefined) {
    const { source, registry, activeTables } = this.dependencies;
    const queued = registry.getNextQueuedTable(sequence);
    const table = queued && activeTables.get(toTableKey(queued.record.source));
    if (!table) return undefined;
    const { streamStartPosition } = queued.record;
    const isReady =
      !streamStartPosition ||
      !position ||
      source.positions.isAtOrAfter(position, streamStartPosition);
    return isReady ? { table, sequence: queued.sequence } : undefined;
  }
}
