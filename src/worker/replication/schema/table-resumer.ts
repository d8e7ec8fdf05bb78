import { isDeepStrictEqual } from 'util';
import { isSelected, validateTableNames } from '../../../cdc/selection';
import type { Position, Source } from '../../../cdc/source';
import type { SourceTable } from '../../../cdc/table';
import { runForTable, throwIfProblems } from '../../../common/errors';
import { isSameTable, isSameTarget, SourceTableId, toTableKey } from '../../../common/table-id';
import type { JobContext } from '../../host/job-context';
import type { TargetProvisioner } from '../../sinks/sink';
import type { TableTimeZones } from '../../sinks/time-zones';
import { getStartOffset } from '../../tables/database-spec';
import { getExclusions, validateSelection } from '../../tables/exclusions';
import { getPendingResync, RESYNC_REASON } from '../../tables/resync-request';
import type { TableRecord } from '../../tables/stored-formats';
import { resolveTarget, TableRules } from '../../tables/table-mapping';
import type { TableRegistry } from '../../tables/table-registry';
import { getResyncReason, TableAttributes } from '../../tables/table-state';
import type { BatchBoundary } from '../batch-boundary';
import type { SchemaChangeHandler } from './schema-change-handler';
import type { TableActivator } from './table-activator';
import { createRestartProgress, getSourceSchemas, TableManager } from './table-manager';

interface TableResumerDependencies {
  context: Pick<JobContext, 'job' | 'reporter'>;
  rules: TableRules;
  source: Pick<Source, 'catalog' | 'changeLog' | 'positions'>;
  sink: Pick<TargetProvisioner, 'renewClaims' | 'dropOrphanedShadowTables'>;
  timeZones: TableTimeZones;
  registry: TableRegistry;
  activator: TableActivator;
  tableManager: TableManager;
  schemaChangeHandler: SchemaChangeHandler;
  /** Whether readers must never see a row revert to an older version. */
  requiresMonotonicRows: boolean;
}

/** Reconciles the stored tables with the spec, pending requests and interrupted operations. */
export class TableResumer {
  constructor(private readonly dependencies: TableResumerDependencies) {}

  async resumeTables(boundary: BatchBoundary): Promise<void> {
    const { context, rules, source, sink, timeZones, registry, tableManager } = this.dependencies;
    const hasChangeLog = boundary.position !== undefined;
    const needsLog = hasChangeLog || getStartOffset(rules.spec) !== 'snapshot';
    const missingZones = await timeZones.findMissingTimeZones(registry.listRecords());
    for (const [record, timeZone] of missingZones) this.updateRecord(record, { timeZone });
    const currentSchemas = await this.removeDeselectedTables(boundary, needsLog);
    const editedZones = timeZones.findEditedTimeZones(registry.listReplicated());
    for (const [record, timeZone] of editedZones) this.updateRecord(record, { timeZone });
    await timeZones.recordTimeZones(registry.listReplicated().filter(this.hasSameTarget));

    const resync = getPendingResync(rules.spec, context.reporter.requests, boundary.progress);
    const progress = resync && { lastHandledResync: resync.request };
    const replicated = getSourceSchemas(registry.listReplicated());
    if ((resync && !resync.tables) || (needsLog && !hasChangeLog)) {
      const tables = [...replicated, ...(await tableManager.listSelectedTables())];
      const distinctTables = new Map(tables.map((table) => [toTableKey(table), table]));
      return tableManager.addTables(boundary, [...distinctTables.values()], {
        reason: RESYNC_REASON,
        progress: { ...progress, lastHandledOffset: context.job.spec.properties.offset },
        restartLog: needsLog,
      });
    }
    if (needsLog) await source.changeLog.setCapturedTables(replicated);
    await this.applyOffsetRequest(boundary);
    if (boundary.position) this.rewindRecords(boundary.position);
    this.restoreWatermarks(boundary);
    await this.invalidateUnreachableTables();

    if (resync?.tables)
      await tableManager.addTables(boundary, resync.tables, { reason: RESYNC_REASON, progress });
    await this.resyncOutdatedTables(boundary);
    await this.activateRemainingTables(boundary, currentSchemas);
    if (missingZones.length + editedZones.length > 0) await boundary.saveCheckpoint();
    await sink.dropOrphanedShadowTables(registry.listReplicated());
  }

  /** Removes the tables that the spec no longer selects. Returns the current schemas of the rest. */
  private async removeDeselectedTables(boundary: BatchBoundary, needsLog: boolean) {
    const { rules, source, sink, registry, tableManager } = this.dependencies;
    const isKept = ({ name }: SourceTableId) => isSelected(rules.spec, name);
    const kept = registry.listReplicated().filter((record) => isKept(record.source));
    const currentSchemas = await source.catalog.describeTables(getSourceSchemas(kept));
    const knownNames = [
      ...(await source.catalog.listTables()),
      ...getSourceSchemas(registry.listRecords()),
    ].map(({ name }) => name);
    throwIfProblems([
      ...(await source.catalog.validateServer(currentSchemas, needsLog)),
      ...validateTableNames(rules.spec, knownNames, true),
    ]);
    await sink.renewClaims(kept.filter(this.hasSameTarget));
    for (const { table } of registry.listFailures()) {
      if (!isKept(table)) registry.applyEvent(table, { kind: 'removed', reason: 'deselected' });
    }
    const removed = getSourceSchemas(registry.listReplicated()).filter((table) => !isKept(table));
    await tableManager.removeTables(boundary, removed, 'deselected');
    return currentSchemas;
  }

  private async applyOffsetRequest(boundary: BatchBoundary): Promise<void> {
    const { context, source, registry } = this.dependencies;
    const { offset } = context.job.spec.properties;
    const { position, lastHandledOffset } = boundary.progress;
    if (offset === undefined || offset === lastHandledOffset || position === undefined) return;
    const newPosition = await source.changeLog.resolveStartPosition(offset);
    // The new position may be in another server's change log, where these are unreachable.
    const changes = {
      streamStartPosition: undefined,
      lastDdlPosition: undefined,
      previousSchemas: undefined,
    };
    await boundary.commitTableEvents(
      registry.listReplicated().map((record) => [record.source, { kind: 'updated', changes }]),
      {
        ...createRestartProgress(newPosition),
        lastHandledOffset: offset,
        lastReadPosition: await source.changeLog.getCurrentPosition(),
      },
    );
  }

  /** Resets each record to its schema at `position`, and clears the positions that it has passed. */
  private rewindRecords(position: Position): void {
    const { source, registry } = this.dependencies;
    const { positions } = source;
    for (const record of registry.listReplicated()) {
      const { previousSchemas, streamStartPosition } = record;
      const replayed = previousSchemas?.find(({ until }) => positions.isAtOrAfter(until, position));
      const hasStarted =
        streamStartPosition && positions.isAtOrAfter(position, streamStartPosition);
      this.updateRecord(record, {
        source: replayed?.source ?? record.source,
        previousSchemas: undefined,
        streamStartPosition: hasStarted ? undefined : streamStartPosition,
      });
    }
  }

  /** An interrupted batch may have loaded rows that are newer than the checkpoint. */
  private restoreWatermarks({ scheduler, progress }: BatchBoundary): void {
    const end = scheduler.journal.interruptedBatchEnd;
    if (end === undefined || end.lastHandledOffset !== progress.lastHandledOffset) return;
    const { lastReadPosition, highWatermark = end.position } = end;
    if (lastReadPosition) scheduler.advanceProgress({ lastReadPosition });
    if (highWatermark && this.dependencies.requiresMonotonicRows)
      scheduler.advanceProgress({ highWatermark });
  }

  /** After a failover, the source may never reach a table's `streamStartPosition`. */
  private async invalidateUnreachableTables(): Promise<void> {
    const { source, registry } = this.dependencies;
    let currentPosition: Position | undefined;
    for (const record of registry.listReplicated()) {
      if (!record.streamStartPosition || getResyncReason(record) !== undefined) continue;
      currentPosition ??= await source.changeLog.getCurrentPosition();
      if (source.positions.isAtOrAfter(currentPosition, record.streamStartPosition)) continue;
      const reason = 'the source lost part of its change log';
      registry.applyEvent(record.source, { kind: 'invalidated', reason });
    }
  }

  /** Resyncs each table whose target was changed in the spec, or may not match its schema. */
  private async resyncOutdatedTables(boundary: BatchBoundary): Promise<void> {
    const { source, timeZones, tableManager, schemaChangeHandler } = this.dependencies;
    const moved = this.listInactiveRecords().filter((record) => !this.hasSameTarget(record));
    if (moved.length > 0) {
      const reason = 'its target changed';
      await tableManager.addTables(boundary, getSourceSchemas(moved), { reason });
    }
    const timeZoneConflicts = this.listInactiveRecords().filter(({ timeZone }) =>
      timeZones.conflictsWithUrl(timeZone),
    );
    await schemaChangeHandler.rebuildTables(
      boundary,
      getSourceSchemas(timeZoneConflicts),
      'jdbcUrl names another time zone',
    );
    const { position } = boundary;
    for (const record of this.listInactiveRecords()) {
      const { lastDdlPosition } = record;
      const isDdlReplayed =
        lastDdlPosition && position && source.positions.isAtOrAfter(lastDdlPosition, position);
      const reason =
        getResyncReason(record) ?? (isDdlReplayed && 'the job stopped during a schema change');
      if (reason) await schemaChangeHandler.rebuildTables(boundary, [record.source], reason);
    }
  }

  /** Activates the remaining tables, and applies edits of their `excludeColumns`. */
  private async activateRemainingTables(boundary: BatchBoundary, currentSchemas: SourceTable[]) {
    const { registry, activator, tableManager, schemaChangeHandler } = this.dependencies;
    const records = this.listInactiveRecords();
    const edits = records.flatMap((record) => {
      const excludedColumns = this.getEditedExclusions(record, currentSchemas);
      if (excludedColumns === undefined) return [];
      // A newly excluded column no longer has to exist in Doris.
      this.updateRecord(record, {
        excludedColumns: { ...record.excludedColumns, ...excludedColumns },
      });
      return { table: record.source, excludedColumns };
    });
    const inactiveTables = await activator.tryActivateTables(getSourceSchemas(records));
    if (inactiveTables.length > 0) {
      const reason = 'its shadow table no longer exists';
      await tableManager.addTables(boundary, inactiveTables, { reason });
    }
    for (const { table, excludedColumns } of edits) {
      if (inactiveTables.includes(table)) continue;
      const record = registry.getRecord(table) as TableRecord;
      await runForTable(table, () =>
        schemaChangeHandler.alterTable(boundary, record, { excludedColumns }),
      );
    }
  }

  private getEditedExclusions(record: TableRecord, currentSchemas: SourceTable[]) {
    const { spec } = this.dependencies.rules;
    const { source } = record;
    const excludedColumns = getExclusions(spec, source, record.excludedColumns);
    if (isDeepStrictEqual(excludedColumns, record.excludedColumns)) return undefined;
    // An excluded name may refer to a column that is added later in the change log.
    const current = currentSchemas.find((table) => isSameTable(table, source));
    const problem = validateSelection(spec, source, excludedColumns);
    if (problem && (!current || validateSelection(spec, current, excludedColumns)))
      throwIfProblems([problem], source);
    return excludedColumns;
  }

  private listInactiveRecords(): TableRecord[] {
    const { registry, activator } = this.dependencies;
    return registry.listReplicated().filter((record) => !activator.isActive(record.source));
  }

  private readonly hasSameTarget = ({ source, target }: TableRecord): boolean =>
    isSameTarget(target, resolveTarget(this.dependencies.rules, source));

  private updateRecord({ source }: TableRecord, changes: Partial<TableAttributes>): void {
    this.dependencies.registry.applyEvent(source, { kind: 'updated', changes });
  }
}
