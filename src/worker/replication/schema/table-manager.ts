import { isDeepStrictEqual } from 'util';
import { isSelected, listValidTableNames, validateTableNames } from '../../../cdc/selection';
import type { Position, Source } from '../../../cdc/source';
import { Problem, StallError, throwIfProblems } from '../../../common/errors';
import { groupBy } from '../../../common/group-by';
import { log } from '../../../common/log';
import { isSameTarget, SourceTableId, toTableKey } from '../../../common/table-id';
import type { JobContext } from '../../host/job-context';
import type { StartMode } from '../../ownership/table-ownership';
import type { TargetProvisioner } from '../../sinks/sink';
import type { TableTimeZones } from '../../sinks/time-zones';
import { getStartOffset } from '../../tables/database-spec';
import type { ReplicationProgress, TableConfig, TableRecord } from '../../tables/stored-formats';
import { createTableMapping, TableRules } from '../../tables/table-mapping';
import type { TableFailure, TableRegistry } from '../../tables/table-registry';
import { isReplicated, QueuedSnapshot, RemovalReason } from '../../tables/table-state';
import type { BatchBoundary } from '../batch-boundary';
import type { SnapshotQueue } from './snapshot-queue';
import { resolveStartProblems } from './start-problems';
import type { TableActivator } from './table-activator';
import {
  createNoTablesProblem,
  deferBusyTables,
  getStartMode,
  listSelectedTables,
  PREMATURE_OFFSET_PROBLEM,
  validateNewTables,
  validateStartOffset,
  validateTables,
  ValidationResult,
} from './table-validation';

export interface AddTablesOptions {
  /** Why the tables need a snapshot. Shown in logs and status. */
  reason: string;
  /** Saved together with the tables. */
  progress?: Partial<ReplicationProgress>;
  /** The change log is intact, so a table with an unchanged schema continues to stream. */
  keepStreaming?: boolean;
  /** Replaces the position, which may be lost, with a new one. All tables must be added. */
  restartLog?: boolean;
}

interface TableManagerDependencies {
  context: Pick<JobContext, 'job' | 'reporter'>;
  rules: TableRules;
  source: Pick<Source, 'catalog' | 'changeLog'>;
  sink: TargetProvisioner;
  timeZones: TableTimeZones;
  registry: TableRegistry;
  activator: TableActivator;
  snapshotQueue: SnapshotQueue;
}

type NewRecord = Omit<TableRecord, 'state'>;

/** Adds and removes the job's tables. */
export class TableManager {
  constructor(private readonly dependencies: TableManagerDependencies) {}

  /** Runs the job's first start. Creates nothing until it is certain that the job can start. */
  async initializeTables(boundary: BatchBoundary): Promise<void> {
    const { context, rules, source, sink, registry, snapshotQueue } = this.dependencies;
    const { spec } = rules;
    const { journal } = boundary.scheduler;
    if (context.job.spec.properties.offset !== undefined)
      throwIfProblems([PREMATURE_OFFSET_PROBLEM]);
    const offset = getStartOffset(spec);
    const needsLog = offset !== 'snapshot';
    const request = context.reporter.requests.resync;
    const resync = request === boundary.progress.lastHandledResync ? undefined : request;
    const startMode = getStartMode(spec, { resync }, journal.progress !== undefined);

    const tables = await this.listSelectedTables();
    const { validation, problems } = await resolveStartProblems(
      spec,
      source.catalog,
      await this.validateTables(tables, needsLog, startMode),
      needsLog,
    );
    const { accepted } = validation;
    const schemas = getSourceSchemas(accepted);
    throwIfProblems([
      ...problems,
      ...validateStartOffset(context.job.spec, startMode),
      ...validateTableNames(spec, await listValidTableNames(source.catalog)),
    ]);
    if (tables.length === 0) throwIfProblems([createNoTablesProblem(spec)]);

    // After this checkpoint, a table that names this job as its owner was created by this job.
    await journal.save(boundary.progress);
    const needsSnapshot = resync !== undefined || offset === 'initial' || offset === 'snapshot';
    // Each failed attempt of a resync may have left shadow tables.
    if (resync !== undefined) await sink.dropOrphanedShadowTables([]);
    const records = await this.prepareTargets(accepted, startMode, needsSnapshot);
    if (needsLog) await source.changeLog.setCapturedTables(schemas);
    const position = needsLog
      ? await source.changeLog.resolveStartPosition(needsSnapshot ? 'initial' : offset, schemas)
      : undefined;
    const snapshots = needsSnapshot ? await snapshotQueue.createSnapshots(schemas) : [];
    await this.registerTables(records, snapshots);
    this.markFailed(validation);
    await boundary.saveCheckpoint({ position, lastHandledResync: request });
    registry.isInitialized = true;
    await this.claimTargets(schemas);
  }

  /** Queues snapshots of `tables` with their current schemas. An invalid new table fails alone. */
  async addTables(
    boundary: BatchBoundary,
    tables: SourceTableId[],
    options: AddTablesOptions,
  ): Promise<void> {
    const { source, sink, registry, snapshotQueue } = this.dependencies;
    const { reason, progress, restartLog = false } = options;
    await boundary.waitForLoads();
    const needsLog = boundary.position !== undefined || restartLog;
    let validation = await validateNewTables(
      source.catalog,
      await this.validateTables(tables, needsLog, 'resync'),
      (table) => !this.isReplicated(table),
      needsLog,
    );
    await this.throwIfFatalFailures(boundary, validation, reason);
    // A new position waits for all writers anyway, and a SQL job has no other table to serve.
    if (needsLog && !restartLog && this.dependencies.rules.spec.table === undefined)
      validation = await deferBusyTables(source.changeLog, validation);
    const hasRemovedTables = this.markFailed(validation);
    const { accepted } = validation;
    if (accepted.length === 0 && !hasRemovedTables && !progress) return;

    // Otherwise each retry of a stall between here and the next checkpoint adds shadow tables.
    await sink.dropOrphanedShadowTables(registry.listReplicated());
    let records: NewRecord[] = [];
    for (const [startMode, group] of groupBy(accepted, (config) => this.getStartMode(config))) {
      records.push(...(await this.prepareTargets(group, startMode, true)));
    }
    const schemas = getSourceSchemas(records);
    let restartProgress: Partial<ReplicationProgress> | undefined;
    if (needsLog) {
      const keys = new Set(schemas.map(toTableKey));
      const replicated = getSourceSchemas(registry.listReplicated());
      const others = replicated.filter((table) => !keys.has(toTableKey(table)));
      await source.changeLog.setCapturedTables([...others, ...schemas]);
    }
    if (restartLog) {
      restartProgress = createRestartProgress(
        await source.changeLog.resolveStartPosition('initial'),
      );
    } else if (needsLog) {
      const position = await source.changeLog.getCurrentPosition();
      records = records.map((record) => this.setStreamStart(record, position, options));
    }
    for (const { name } of schemas) log.info({ table: name, cause: reason }, 'Copying a table');
    await this.registerTables(records, await snapshotQueue.createSnapshots(schemas, reason));
    await boundary.saveCheckpoint({ ...progress, ...restartProgress });
    await this.claimTargets(schemas);
  }

  /** Stops replicating `tables`. Their Doris tables are kept. */
  async removeTables(
    boundary: BatchBoundary,
    tables: SourceTableId[],
    reason: RemovalReason,
  ): Promise<void> {
    const { rules, source, sink, registry, activator } = this.dependencies;
    if (tables.length === 0) return;
    if (rules.spec.table !== undefined) {
      throw new StallError(
        'SchemaChanged',
        `Table ${rules.spec.table} was dropped or renamed. Restore it, and resync the job.`,
        tables[0],
      );
    }
    await boundary.waitForLoads();
    for (const table of tables) {
      log.info({ table: table.name }, `The table was ${reason}; its Doris table is kept`);
      activator.deactivateTable(table);
      registry.applyEvent(table, { kind: 'removed', reason });
    }
    await boundary.saveCheckpoint();
    const remaining = registry.listReplicated();
    if (boundary.position) await source.changeLog.setCapturedTables(getSourceSchemas(remaining));
    await sink.dropOrphanedShadowTables(remaining);
  }

  listSelectedTables(): Promise<SourceTableId[]> {
    return listSelectedTables(this.dependencies.rules.spec, this.dependencies.source.catalog);
  }

  /** Returns the selected tables that are not active, and clears the failures of all others. */
  async findNewTables(): Promise<SourceTableId[]> {
    const { rules, registry, activator } = this.dependencies;
    const tables = (await this.listSelectedTables()).filter((table) => !activator.isActive(table));
    const keys = new Set(tables.map(toTableKey));
    for (const { table } of registry.listFailures()) {
      if (keys.has(toTableKey(table))) continue;
      const reason = isSelected(rules.spec, table.name) ? 'dropped' : 'deselected';
      registry.applyEvent(table, { kind: 'removed', reason });
    }
    return tables;
  }

  private validateTables(tables: SourceTableId[], needsLog: boolean, startMode: StartMode) {
    const { rules, source, sink, timeZones, registry } = this.dependencies;
    const input = { rules, catalog: source.catalog, sink, timeZones, needsLog };
    return validateTables({ ...input, records: registry.listRecords() }, tables, startMode);
  }

  private isReplicated(table: SourceTableId): boolean {
    const record = this.dependencies.registry.getRecord(table);
    return record !== undefined && isReplicated(record);
  }

  private getStartMode({ source, target }: TableConfig): StartMode {
    const previous = this.dependencies.registry.getRecord(source);
    return isSameTarget(previous?.target, target) ? 'resync' : 'addedTable';
  }

  private async prepareTargets(
    configs: TableConfig[],
    startMode: StartMode,
    needsSnapshot: boolean,
  ): Promise<NewRecord[]> {
    const mappings = configs.map(createTableMapping);
    const prepared = await this.dependencies.sink.prepareTargets(
      mappings,
      startMode,
      needsSnapshot,
    );
    return configs.map((config) => ({ ...config, ...prepared.get(toTableKey(config.source)) }));
  }

  /** The table skips its changes before `position`, unless it can continue to stream. */
  private setStreamStart(
    record: NewRecord,
    position: Position,
    { keepStreaming }: AddTablesOptions,
  ): NewRecord {
    const { activeTables } = this.dependencies.activator;
    const previous = keepStreaming && activeTables.get(toTableKey(record.source))?.record;
    if (!previous || !isDeepStrictEqual(getRowFormat(previous), getRowFormat(record)))
      return { ...record, streamStartPosition: position };
    const { streamStartPosition, lastDdlPosition } = previous;
    return { ...record, streamStartPosition, lastDdlPosition };
  }

  /** Call after the stream start is chosen. `snapshots` has one element for each record, or none. */
  private async registerTables(records: NewRecord[], snapshots: QueuedSnapshot[]): Promise<void> {
    const { source, registry, activator } = this.dependencies;
    const extendedTables = new Set(
      await source.changeLog.findExtendedTables?.(getSourceSchemas(records)),
    );
    for (const [index, newRecord] of records.entries()) {
      const record = extendedTables.has(newRecord.source)
        ? { ...newRecord, mayLackColumns: true }
        : newRecord;
      activator.deactivateTable(record.source);
      registry.applyEvent(record.source, { kind: 'added', record, snapshot: snapshots[index] });
    }
    await activator.activateTables(getSourceSchemas(records));
  }

  /** Records the time zone first: other jobs attribute a claim without one to release 0.1. */
  private async claimTargets(tables: SourceTableId[]): Promise<void> {
    const { sink, timeZones, registry } = this.dependencies;
    const records = tables.map((table) => registry.getRecord(table) as TableRecord);
    await timeZones.recordTimeZones(records);
    await sink.claimTargets(records);
    await sink.dropOrphanedShadowTables(registry.listReplicated());
  }

  /**
   * Stalls if an already replicated table has a problem with its Doris table, or if a SQL job's table
   * has any problem. The table becomes outdated, since the user's fix may not match the stored schema.
   */
  private async throwIfFatalFailures(
    boundary: BatchBoundary,
    { missing, sourceFailures, targetFailures }: ValidationResult,
    reason: string,
  ): Promise<void> {
    const isSqlJob = this.dependencies.rules.spec.table !== undefined;
    const failures = (
      isSqlJob
        ? [...missing, ...sourceFailures, ...targetFailures]
        : targetFailures.filter(({ problem }) => problem.reason !== 'UnusableName')
    ).filter(({ table }) => this.isReplicated(table));
    if (failures.length === 0) return;
    await boundary.commitTableEvents(
      failures.map(({ table }) => [table, { kind: 'invalidated', reason }]),
    );
    throwIfProblems(
      failures.map(({ problem }) => problem),
      failures[0].table,
    );
  }

  /** Records the tables that failed validation. Returns whether any was being replicated. */
  private markFailed({ missing, sourceFailures, targetFailures }: ValidationResult): boolean {
    const { registry, activator } = this.dependencies;
    const failures: TableFailure[] = [...missing, ...sourceFailures, ...targetFailures];
    const hasRemovedTables = failures.some(({ table }) => this.isReplicated(table));
    for (const [index, { table, problem }] of failures.entries()) {
      activator.deactivateTable(table);
      const state = registry.getRecord(table)?.state;
      if (index >= missing.length || state === undefined) this.failTable(table, problem);
      else if (state.kind !== 'removed')
        registry.applyEvent(table, { kind: 'removed', reason: 'dropped' });
    }
    return hasRemovedTables;
  }

  private failTable(table: SourceTableId, problem: Problem): void {
    const { registry } = this.dependencies;
    if (registry.getFailure(table)?.message !== problem.message) log.warn(problem.message);
    registry.applyEvent(table, { kind: 'failed', problem });
  }
}

/** Returns the progress of a job that continues at `position`, which may be in another log. */
export const createRestartProgress = (position: Position): Partial<ReplicationProgress> => ({
  position,
  transactionOffset: undefined,
  highWatermark: undefined,
  lastReadPosition: undefined,
});

/** The schema parts that row decoding uses. Column ids and table details can change without DDL. */
const getRowFormat = ({ source }: TableConfig) => [
  source.key,
  source.columns.map(({ name, detail }) => [name, detail]),
];

export const getSourceSchemas = (tables: TableConfig[]) => tables.map(({ source }) => source);
