import { isDeepStrictEqual } from 'util';
import { Problem, StallError, throwIfProblems, toProblem } from '../../../common/errors';
import * as ddl from '../../../doris/ddl';
import type { Doris } from '../../../doris/doris';
import { quoteTableName } from '../../../doris/names';
import { validateTargetTable } from '../../../doris/table-validation';
import { TableOwnership, StartMode } from '../../ownership/table-ownership';
import { TableWriters } from '../../ownership/table-writers';
import type { JobContext } from '../../host/job-context';
import { Batch } from '../../delivery/batch';
import type { LoadScheduler } from '../../delivery/load-scheduler';
import type { ReplicationProgress, TableRecord } from '../../tables/stored-formats';
import { isKeepRowsResync } from '../../tables/resync-request';
import type { TargetDatabase } from '../target-database';
import type { Inserter } from '../../statements/inserter';
import type { JobStatement } from '../../statements/job-statement';
import { LoadCounter } from './load-counter';
import { RowOwnership } from './row-ownership';
import {
  resolveLoadRoute,
  formatRestartOptions,
  formatResyncOption,
  LoadRoute,
} from './load-route';
import { BATCH_COLUMN, DELETED_COLUMN, LabelledSqlFactory } from './staged-sql-builder';
import { StagingTable } from './staging-table';
import { dropStagedBatches, dropStagingTables, prepareStagingDatabase } from './staging-cleanup';
import type { UniqueKeyPlan } from './stream-plan';
import type { TableMapping } from '../../../cdc/table';
import { TableKey, TargetTableId, toTableKey } from '../../../common/table-id';
import type { LoadedRows, TableWriter } from '../../delivery/table-writer';
import { createTableMapping } from '../../tables/table-mapping';
import { getSnapshot } from '../../tables/table-state';
import type { AlterationPlan, OpenedWriter, PreparedTarget, Sink } from '../sink';
import { createCapturedTable, getRequiredColumns } from '../target-columns';

/**
 * The sink of a `cdc_stream()` job: stages each batch and runs the statement over it. A Duplicate
 * Key table does not deduplicate rows, so its snapshot first converges in a shadow table.
 */
export class SqlSink implements Sink {
  readonly ownership: TableOwnership;
  private readonly writers: TableWriters;
  private readonly loadCounter: LoadCounter;
  private readonly rowOwnership: RowOwnership;
  private readonly stagingTables: TargetDatabase;
  private staging: StagingTable | undefined;

  constructor(
    private readonly context: JobContext,
    private readonly doris: Doris,
    private readonly tables: TargetDatabase,
    private readonly statement: JobStatement,
    private readonly inserter: Inserter<ReplicationProgress>,
    private readonly scheduler: LoadScheduler,
    readonly isAppendOnly: boolean,
  ) {
    this.ownership = new TableOwnership(context, doris, tables.database, isAppendOnly);
    this.stagingTables = tables.withDatabase(
      context.job.spec.target.stagingDatabase ?? tables.database,
    );
    this.writers = new TableWriters(context, doris, tables.database);
    this.loadCounter = new LoadCounter(doris, scheduler.journal, statement.target);
    this.rowOwnership = new RowOwnership(
      context,
      doris,
      statement,
      tables.ownership,
      this.writers,
      this.loadCounter,
    );
  }

  async validateTargets([mapping]: TableMapping[], startMode: StartMode) {
    if (startMode === 'resync') this.tables.ownership.clearCache();
    const problems = new Map<TableKey, Problem>();
    try {
      await this.assertCanLoad(await this.resolveRoute(mapping), startMode);
    } catch (error) {
      if (!(error instanceof StallError)) throw error;
      problems.set(toTableKey(mapping.source), toProblem(error));
    }
    return problems;
  }

  async prepareTargets([mapping]: TableMapping[], startMode: StartMode, needsSnapshot: boolean) {
    const prepared = new Map<TableKey, PreparedTarget>();
    const route = await this.resolveRoute(mapping);
    if (route.plan.uniqueKeyPlan) {
      if (startMode !== 'resync' && startMode !== 'addedTable') return prepared;
      const { requests } = this.context.reporter;
      if (!isKeepRowsResync(requests, this.scheduler.submittedProgress))
        await this.deleteOwnRows(route);
      await this.writers.markPreviousStatementsRemoved(mapping.target.table);
    } else if (needsSnapshot) {
      await prepareStagingDatabase(this.context, this.doris, this.stagingTables, 'Snapshot');
      const shadowTable = await this.stagingTables.createShadowTable(route.projection);
      prepared.set(toTableKey(mapping.source), { shadowTable });
    }
    return prepared;
  }

  claimTargets(records: TableRecord[]): Promise<void> {
    return this.registerWriter(() => this.ownership.claimTables(getTargetNames(records)));
  }

  renewClaims(records: TableRecord[]): Promise<void> {
    return this.registerWriter(() => this.ownership.renewClaims(getTargetNames(records)));
  }

  async assertSoleWriter(target: TargetTableId): Promise<void> {
    await this.writers.assertSoleWriter(target.table);
    if (await this.loadCounter.hasOtherLoads())
      throw this.writers.createSharedTableError(this.statement.target, undefined);
  }

  async openWriter(record: TableRecord): Promise<OpenedWriter | undefined> {
    const route = await this.resolveRoute(createTableMapping(record));
    const { plan, projection, table, isDirect } = route;
    const targetKeySql = plan.uniqueKeyPlan?.keys.map(({ sql }) => sql.replace(/\s/g, '')).join();
    if ((record.targetKeySql ?? targetKeySql) !== targetKeySql) {
      throw new StallError(
        'StatementRefused',
        `spec.sql now computes different keys for ${quoteTableName(table.name)}, so changes ` +
          'would not match its existing rows. Revert the edit of the key expressions, or resync ' +
          'the job.',
      );
    }
    await this.dropStagingTable();
    const { shadowTable } = record;
    const { insertedShadowTable } = this.scheduler.submittedProgress;
    const isShadowSwapped = shadowTable !== undefined && shadowTable === insertedShadowTable;
    let writer: TableWriter | undefined;
    if (isDirect) {
      const captured = createCapturedTable(projection, table, this.context.job.spec.target.load);
      writer = { captured, destinations: [record.target] };
    } else if (shadowTable !== undefined && !isShadowSwapped) {
      writer = await this.openShadowWriter(projection, shadowTable);
    } else {
      writer = await this.openStagingWriter(route);
    }
    return writer && { writer, isShadowSwapped, targetKeySql };
  }

  /** A Duplicate Key target is append-only, so a TRUNCATE of the source keeps its rows. */
  async truncateTable(record: TableRecord): Promise<void> {
    const route = await this.resolveRoute(createTableMapping(record));
    if (route.plan.uniqueKeyPlan) await this.deleteOwnRows(route);
    else if (record.shadowTable)
      await this.tables.execute(
        ddl.buildForceTruncateTable(
          this.doris.capabilities,
          this.stagingTables.getTableName(record.shadowTable),
        ),
      );
  }

  async planAlteration(before: TableRecord, after: TableMapping): Promise<AlterationPlan> {
    const { projection, plan } = await this.resolveRoute(after);
    const requiredColumns = getRequiredColumns(this.doris.capabilities, projection);
    const previousColumns = new Map(
      before.source.columns.map((column) => [column.id, column.name]),
    );
    const missingColumn = before.source.columns.find(
      ({ id, name }) =>
        this.statement.hasIdentifier(name) &&
        !after.source.columns.some((c) => c.id === id && c.name === name),
    );
    if (missingColumn) {
      throw new StallError(
        'SchemaChanged',
        `spec.sql references column ${missingColumn.name}, which table ${after.source.name} no longer ` +
          'has. Edit the statement, and resync the job if it needs the column under a new name.',
      );
    }
    const getColumnIds = ({ source }: Pick<TableMapping, 'source'>) =>
      source.columns.map((column) => column.id);
    if (plan.hasSourceStar && !isDeepStrictEqual(getColumnIds(before), getColumnIds(after))) {
      throw new StallError(
        'SchemaChanged',
        `The * in spec.sql now expands to different columns of table ${after.source.name}. ` +
          'List the columns explicitly, or resync the job.',
      );
    }
    if (!isDeepStrictEqual(before.source.key, after.source.key)) return 'rebuild';
    const hasNewColumns = requiredColumns.some((column) => !previousColumns.has(column.id));
    return {
      statements: [],
      backfill: hasNewColumns && !!plan.uniqueKeyPlan && getSnapshot(before) !== undefined,
    };
  }

  /** Does nothing, because a new staging table is created for each source schema. */
  async alterTable(): Promise<void> {
    return undefined;
  }

  async renameTable(): Promise<boolean> {
    return false;
  }

  /** Inserts the snapshot, which is consistent with the checkpoint's position, into the target. */
  async swapShadowTable(record: TableRecord): Promise<void> {
    const { scheduler } = this;
    const { sql } = await this.resolveRoute(createTableMapping(record));
    const shadow = record.shadowTable as string;
    const batch = new Batch<ReplicationProgress>();
    batch.offset = `snapshot of ${record.source.name}`;
    await scheduler.journal.waitUntilPublished();
    await scheduler.submitBatch({
      batch,
      end: { ...scheduler.submittedProgress, insertedShadowTable: shadow },
      loads: [],
      finish: () =>
        this.runStatement(
          batch,
          sql.buildInsert({ table: this.stagingTables.getTableName(shadow) }),
        ),
    });
    await scheduler.drain();
  }

  async dropOrphanedShadowTables(records: TableRecord[]): Promise<void> {
    const staging = this.staging?.table.name.table;
    const tablesInUse = records.map(({ shadowTable }) => shadowTable ?? staging);
    await dropStagingTables(this.context, this.doris, { tablesInUse, includePredecessors: true });
  }

  async runMaintenance(records: TableRecord[]): Promise<void> {
    await this.ownership.verifyClaims(getTargetNames(records));
    if (!this.isAppendOnly) await this.rowOwnership.retryRegistration();
    if (!this.staging?.needsPurge) return;
    await this.scheduler.drain();
    await this.staging.purge();
  }

  async dropStagingTables(): Promise<void> {
    this.staging?.cancelDelete();
    await dropStagedBatches(this.context, this.doris);
  }

  private async openShadowWriter(projection: TableMapping, shadowTable: string) {
    const shadow = await this.stagingTables.findTable(shadowTable);
    const requiredColumns = getRequiredColumns(this.doris.capabilities, projection);
    if (!shadow || validateTargetTable(shadow, requiredColumns).length > 0) return undefined;
    const { job, reporter } = this.context;
    reporter.staging = { database: this.stagingTables.database, contents: 'Snapshot' };
    const captured = createCapturedTable(projection, shadow, job.spec.target.load);
    return { captured, destinations: [this.stagingTables.getTableName(shadowTable)] };
  }

  private async openStagingWriter(route: LoadRoute): Promise<TableWriter> {
    const { plan, projection } = route;
    const { target, properties } = this.context.job.spec;
    await prepareStagingDatabase(this.context, this.doris, this.stagingTables, 'Batches');
    const staging = await StagingTable.create(
      this.doris,
      this.stagingTables,
      projection.target.table,
      getRequiredColumns(this.doris.capabilities, projection),
      properties.maxInterval,
    );
    this.staging = staging;
    return {
      captured: {
        ...createCapturedTable(projection, staging.table, target.load),
        signColumn: DELETED_COLUMN,
        writeMode: plan.uniqueKeyPlan ? 'upsert' : 'append',
      },
      destinations: [staging.table.name],
      staging: {
        batchColumn: BATCH_COLUMN,
        applyBatch: (batch, rows) => this.applyBatch(route, staging, batch, rows),
      },
    };
  }

  /** Drops the staging table of the previous source schema. */
  private async dropStagingTable(): Promise<void> {
    if (this.staging === undefined) return;
    await this.scheduler.drain();
    await this.staging.purge();
    await this.tables.execute(ddl.buildForceDropTable(this.staging.table.name));
    this.staging = this.context.reporter.staging = undefined;
  }

  private registerWriter(acquireOwnership: () => Promise<void>): Promise<void> {
    return this.isAppendOnly ? acquireOwnership() : this.rowOwnership.register(acquireOwnership);
  }

  private async resolveRoute(mapping: TableMapping): Promise<LoadRoute> {
    const { statement, doris, context } = this;
    const table = await statement.describeTarget(doris);
    return resolveLoadRoute(context.job.spec, statement, mapping, table);
  }

  /** Reloading a user-managed table deletes or duplicates rows, so it requires a resync request. */
  private async assertCanLoad({ table }: LoadRoute, startMode: StartMode): Promise<void> {
    const { resync } = this.context.reporter.requests;
    const isResyncRequested =
      resync !== undefined && resync !== this.scheduler.submittedProgress.lastHandledResync;
    if (startMode === 'resync' && !isResyncRequested) {
      const name = quoteTableName(table.name);
      throw new StallError(
        'SchemaChanged',
        `The source table changed in a way that cannot be applied to ${name} from the change ` +
          `log. ${formatResyncOption(table)}.`,
      );
    }
    const problems = await this.ownership.validateTables(
      [table.name.table],
      startMode,
      formatRestartOptions(table),
    );
    throwIfProblems([...problems.values()]);
  }

  private async applyBatch(
    { plan: { uniqueKeyPlan }, sql, table }: LoadRoute,
    staging: StagingTable,
    batch: Batch<ReplicationProgress>,
    rows: LoadedRows,
  ): Promise<void> {
    const staged = { table: staging.table.name, batchId: batch.id };
    if (uniqueKeyPlan && (rows.hasDeletes || (uniqueKeyPlan.filter && !rows.isSnapshot))) {
      const protectedRows = await this.rowOwnership.formatProtectedRows(table);
      await this.runIdempotentStatement(
        sql.buildDeleteUnselected(uniqueKeyPlan, staged, protectedRows),
      );
    }
    await this.runStatement(batch, sql.buildInsert(staged));
    staging.recordInsert(batch.id, batch.statistic.scannedRows);
  }

  private async deleteOwnRows(route: LoadRoute): Promise<void> {
    const { plan, sql, table } = route;
    await this.scheduler.journal.waitUntilPublished();
    const deletion = await this.rowOwnership.planDeletion(route);
    if (deletion === 'truncate') await this.tables.execute(ddl.buildTruncateTable(table.name));
    else if (deletion !== 'none') {
      await this.runIdempotentStatement(
        sql.buildDeleteRows(plan.uniqueKeyPlan as UniqueKeyPlan, deletion.condition),
      );
    }
    // A TRUNCATE resets the versions of the table's partitions.
    if (this.loadCounter.isStarted) await this.loadCounter.start({ ownsExistingRows: true });
  }

  private async runStatement(
    batch: Batch<ReplicationProgress>,
    statement: LabelledSqlFactory,
  ): Promise<void> {
    batch.statistic.filteredRows += (await this.inserter.run(batch, statement)).warnings;
  }

  /** Runs an idempotent statement in its own batch, without advancing the job's progress. */
  private async runIdempotentStatement(statement: LabelledSqlFactory): Promise<void> {
    const { journal } = this.scheduler;
    const batch = Object.assign(new Batch<ReplicationProgress>(), { end: journal.progress });
    await this.runStatement(batch, statement);
    journal.completeBatch(batch);
  }
}

const getTargetNames = (records: TableRecord[]) => records.map(({ target }) => target.table);
