import type { LoadChunk } from '../../cdc/change-buffer';
import { getSignColumn } from '../../cdc/row-encoder';
import { isSameTimeZone } from '../../cdc/time-zone';
import { getBackoffDelay, sleep } from '../../common/async';
import { StallError } from '../../common/errors';
import type { TargetTableId } from '../../common/table-id';
import type { Doris, LoadResult, StreamLoad } from '../../doris/doris';
import { classifyError } from '../host/classify-error';
import type { JobContext } from '../host/job-context';
import type { ReplicationProgress } from '../tables/stored-formats';
import type { Batch } from './batch';
import type { Journal } from './journal';
import type { LoadedRows, TableWriter } from './table-writer';

export interface LoadPlan extends LoadedRows {
  writer: TableWriter;
  destination: TargetTableId;
  label: string;
}

/** A load whose rows are in memory, so that it can be repeated. */
export interface BufferedLoad {
  plan: LoadPlan;
  chunks: LoadChunk[];
}

/** A load whose rows were sent as they were read. Only its body remains to be ended. */
export interface StreamedLoad {
  plan: LoadPlan;
  stream: StreamLoad;
  rowCount: number;
}

export type LoadOutcome = Pick<LoadResult, 'filteredRows' | 'errorDetail'>;

type ReplicationBatch = Batch<ReplicationProgress>;

/** After this many aborts of one load the batch is read again, which bounds its recorded labels. */
const MAX_ABORT_COUNT = 20;

/** Runs single loads behind the journal's fence. `LoadScheduler` decides when. */
export class LoadRunner {
  /** `signal` cancels retries. */
  constructor(
    private readonly context: JobContext,
    private readonly doris: Doris,
    private readonly journal: Journal<ReplicationProgress>,
    private readonly signal: AbortSignal,
  ) {}

  openStream(batch: ReplicationBatch, { writer, destination, label }: LoadPlan): StreamLoad {
    const { captured, staging } = writer;
    const { loadTimeout } = this.context;
    batch.expiryTime = Date.now() + loadTimeout.seconds * 1000;
    return this.doris.openLoad({
      timeout: loadTimeout,
      name: destination,
      label,
      columns: [...captured.columns.map((column) => column.name), getSignColumn(captured)],
      constants: staging && { [staging.batchColumn]: batch.id },
      usesClusterZone: isSameTimeZone(captured.timeZone, this.doris.timeZone),
      tolerateBadRows: batch.isRepair || this.context.job.spec.target.load.maxFilterRatio > 0,
    });
  }

  /** Commits `load` after the fencing check. */
  async commitStream(batch: ReplicationBatch, load: StreamedLoad): Promise<LoadOutcome> {
    const { plan, stream, rowCount } = load;
    await stream.accepted;
    // Staged rows take effect only through a statement, which is fenced separately.
    if (!plan.writer.staging) await this.journal.authorizeCommit(batch);
    const result = await stream.finish();
    if (!result.visible) this.journal.recordUnpublishedLabel(plan.label);
    if (result.totalRows === rowCount) return result;
    throw new StallError(
      'LoadMiscounted',
      `Doris read ${result.totalRows} of the ${rowCount} rows sent to ${plan.destination.table}. ` +
        'Check the proxies between the worker and Doris, then retry the job.',
    );
  }

  /** Sends `chunks` until Doris commits them. */
  async loadChunks(batch: ReplicationBatch, { plan, chunks }: BufferedLoad): Promise<LoadOutcome> {
    const { signal } = this;
    const { reporter } = this.context;
    const rowCount = chunks.reduce((sum, chunk) => sum + chunk.rowCount, 0);
    for (let attempt = 0, abortCount = 0; ; attempt++) {
      let stream;
      try {
        const outcome =
          attempt > 0
            ? await this.journal.waitForLabelOutcome(plan.label, batch.expiryTime)
            : 'unknown';
        if (outcome === 'aborted') {
          // Cloud mode limits how often a label may be aborted.
          plan = { ...plan, label: batch.allocateLabel() };
          abortCount++;
        }
        let result: LoadOutcome = { filteredRows: 0 };
        if (outcome !== 'committed') {
          stream = this.openStream(batch, plan);
          for (const { bytes } of chunks) void stream.write(bytes);
          result = await this.commitStream(batch, { plan, stream, rowCount });
        }
        if (attempt > 0) reporter.setState('running');
        return result;
      } catch (error) {
        stream?.abort();
        if (classifyError(error).action !== 'retry' || signal.aborted) throw error;
        // If the label had expired, a retry would stage the rows twice, and both would be inserted.
        if (plan.writer.staging) throw error;
        if (abortCount >= MAX_ABORT_COUNT) throw error;
        reporter.recordRetry(error);
        await sleep(getBackoffDelay(attempt, 200, 30_000), signal);
        if (signal.aborted || this.context.signal.aborted) throw error;
      }
    }
  }
}
