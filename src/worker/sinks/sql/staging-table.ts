import { splitIntoChunks } from '../../../common/chunks';
import { describeError } from '../../../common/errors';
import { log } from '../../../common/log';
import * as ddl from '../../../doris/ddl';
import type { Doris } from '../../../doris/doris';
import { quoteTableName, quoteText } from '../../../doris/names';
import type { DorisColumn, DorisTable } from '../../../doris/tables';
import type { TargetDatabase } from '../target-database';
import { BATCH_COLUMN, DELETED_COLUMN } from './staged-sql-builder';

const MAX_PURGE_DELAY_SECONDS = 10;
/** Each batch adds a version to the table's tablets, and each statement scans the table. */
const MAX_SIZE = { rowCount: 2_000_000, batchCount: 600 };
/** Doris's default `max_allowed_in_element_num_of_delete` is 1024. */
const MAX_DELETE_VALUES = 1000;

/**
 * Stores each batch until the statement has run over it. A restart does not need its rows.
 * The table name is unique to one attempt, so its TRUNCATE and DELETE need no fence.
 */
export class StagingTable {
  /** The batches that were inserted since the last purge. */
  private insertStats: { startTime: number; rowCount: number; batchCount: number } | undefined;
  private undeletedBatchIds: string[] = [];
  private deleteTimer: NodeJS.Timeout | undefined;

  private constructor(
    private readonly doris: Doris,
    readonly table: DorisTable,
    private readonly purgeDelayMs: number,
  ) {}

  static async create(
    doris: Doris,
    tables: TargetDatabase,
    target: string,
    sourceColumns: DorisColumn[],
    maxIntervalSeconds: number,
  ): Promise<StagingTable> {
    const columns: DorisColumn[] = [
      { name: BATCH_COLUMN, type: { kind: 'varchar', bytes: 32 }, nullable: false, isKey: true },
      { name: DELETED_COLUMN, type: { kind: 'tinyint' }, nullable: false, isKey: false },
      ...sourceColumns.map(({ name, type }) => ({ name, type, nullable: true, isKey: false })),
    ];
    const table = await tables.describeTable(await tables.createStagingTable(target, columns));
    return new StagingTable(
      doris,
      table,
      Math.min(maxIntervalSeconds, MAX_PURGE_DELAY_SECONDS) * 1000,
    );
  }

  get needsPurge(): boolean {
    if (this.insertStats === undefined) return false;
    const { startTime, rowCount, batchCount } = this.insertStats;
    const isFull = rowCount >= MAX_SIZE.rowCount || batchCount >= MAX_SIZE.batchCount;
    return isFull || Date.now() - startTime >= this.purgeDelayMs;
  }

  /** Call after the statement has run over the batch `batchId`. */
  recordInsert(batchId: string, rowCount: number): void {
    this.insertStats ??= { startTime: Date.now(), rowCount: 0, batchCount: 0 };
    this.insertStats.rowCount += rowCount;
    this.insertStats.batchCount++;
    this.undeletedBatchIds.push(batchId);
    this.deleteTimer ??= setTimeout(
      () => void this.deleteInsertedBatches(),
      2 * this.purgeDelayMs,
    ).unref();
  }

  /** Removes all rows, so no load into the table and no INSERT may be in flight. */
  async purge(): Promise<void> {
    this.cancelDelete();
    await this.execute(ddl.buildForceTruncateTable(this.doris.capabilities, this.table.name));
    this.insertStats = undefined;
  }

  cancelDelete(): void {
    if (this.deleteTimer) clearTimeout(this.deleteTimer);
    this.deleteTimer = undefined;
    this.undeletedBatchIds = [];
  }

  /** Runs if a slow INSERT or source delays `purge`. A DELETE is safe with a batch in flight. */
  private async deleteInsertedBatches(): Promise<void> {
    const { undeletedBatchIds } = this;
    const name = quoteTableName(this.table.name);
    this.cancelDelete();
    try {
      for (const ids of splitIntoChunks(undeletedBatchIds, MAX_DELETE_VALUES)) {
        await this.execute(
          `DELETE FROM ${name} WHERE ${BATCH_COLUMN} IN (${ids.map(quoteText).join(', ')})`,
        );
      }
    } catch (error) {
      log.debug({ table: name }, `Could not delete staged rows: ${describeError(error)}`);
    }
  }

  private execute(statement: string): Promise<unknown> {
    return this.doris.runFenced(
      async () => undefined,
      (session) => session.execute(statement),
    );
  }
}
