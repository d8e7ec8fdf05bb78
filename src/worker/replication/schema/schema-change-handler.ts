import { isDeepStrictEqual } from 'util';
import { isSelected } from '../../../cdc/selection';
import type { InitialValues, Position, PositionCodec, TableEvent } from '../../../cdc/source';
import type { KeyRange, SourceTable, TableMapping } from '../../../cdc/table';
import { runForTable, StallError } from '../../../common/errors';
import { groupBy } from '../../../common/group-by';
import { log } from '../../../common/log';
import { isSameTable, SourceTableId, toTableId, toTableKey } from '../../../common/table-id';
import { isAccessDenied } from '../../../doris/failures';
import type { SchemaChangeSink } from '../../sinks/sink';
import { findExclusionConflict } from '../../tables/exclusion-conflicts';
import { getExclusions, remapExclusions } from '../../tables/exclusions';
import type { TableRecord } from '../../tables/stored-formats';
import { createTableMapping, resolveTarget, TableRules } from '../../tables/table-mapping';
import type { TableRegistry } from '../../tables/table-registry';
import { getSnapshot, TableAttributes } from '../../tables/table-state';
import type { ActiveTable } from '../active-tables';
import type { BatchBoundary, TableChange } from '../batch-boundary';
import type { SnapshotQueue } from './snapshot-queue';
import type { TableActivator } from './table-activator';
import type { TableManager } from './table-manager';

interface SchemaChangeDependencies {
  rules: TableRules;
  positions: PositionCodec;
  sink: SchemaChangeSink;
  registry: TableRegistry;
  activator: TableActivator;
  snapshotQueue: SnapshotQueue;
  tableManager: Pick<TableManager, 'addTables' | 'removeTables'>;
}

interface AlterOptions {
  isRenamed?: boolean;
  /** An added column that is not in it is backfilled. */
  initialValues?: InitialValues;
}

type AlteredEvent = Extract<TableEvent, { kind: 'altered' }>;
type RecordChanges = Partial<TableAttributes>;
type TableUpdate = RecordChanges & Pick<TableAttributes, 'source'>;

/** Applies the source's schema changes and TRUNCATEs. */
export class SchemaChangeHandler {
  constructor(private readonly dependencies: SchemaChangeDependencies) {}

  /** `replayedFrom` is the last position from which a restart would replay `event`. */
  async applyEvent(
    boundary: BatchBoundary,
    event: TableEvent,
    replayedFrom?: Position,
  ): Promise<void> {
    const table = this.dependencies.activator.activeTables.get(toTableKey(event.table));
    if (table === undefined) return;
    await boundary.waitForLoads();
    await runForTable(event.table, () => this.dispatchEvent(boundary, table, event, replayedFrom));
  }

  /**
   * Applies those of a poll's `events` that can share a write of the catalog: one for all changes
   * that Doris does not see, one for all drops, and one for each cause of a rebuild. Returns the
   * other events. Each event must be for another active table.
   */
  async applyBatchableEvents(
    boundary: BatchBoundary,
    events: TableEvent[],
  ): Promise<Set<TableEvent>> {
    const { activator, tableManager } = this.dependencies;
    const updates: TableUpdate[] = [];
    const droppedTables: SourceTableId[] = [];
    const invalidations: Extract<TableEvent, { kind: 'invalidated' }>[] = [];
    const otherEvents = new Set<TableEvent>();
    for (const event of events) {
      const table = activator.activeTables.get(toTableKey(event.table)) as ActiveTable;
      const comparison =
        event.kind === 'altered' && !event.removedRows
          ? this.compareSchemas(table, event)
          : undefined;
      if (comparison?.isCatalogOnly) updates.push(comparison.changes);
      else if (event.kind === 'dropped') droppedTables.push(event.table);
      else if (event.kind === 'invalidated') invalidations.push(event);
      else otherEvents.add(event);
    }
    if (updates.length > 0) await this.updateRecords(boundary, updates);
    if (droppedTables.length > 0)
      this.throwIfStopOnSchemaChange(droppedTables[0], 'it was dropped');
    await tableManager.removeTables(boundary, droppedTables, 'dropped');
    for (const [cause, group] of groupBy(invalidations, (event) => event.cause)) {
      const tables = group.map((event) => event.table);
      const rebuild = () => this.rebuildTables(boundary, tables, cause);
      await (tables.length === 1 ? runForTable(tables[0], rebuild) : rebuild());
    }
    return otherEvents;
  }

  async rebuildTables(
    boundary: BatchBoundary,
    tables: SourceTableId[],
    reason: string,
  ): Promise<void> {
    if (tables.length === 0) return;
    this.throwIfStopOnSchemaChange(tables[0], reason);
    await this.dependencies.tableManager.addTables(boundary, tables, { reason });
  }

  /** Applies `changes` in place if that yields correct rows, and otherwise rebuilds the table. */
  async alterTable(
    boundary: BatchBoundary,
    record: TableRecord,
    changes: RecordChanges,
    { isRenamed = false, initialValues }: AlterOptions = {},
  ): Promise<void> {
    const { sink, registry, snapshotQueue } = this.dependencies;
    const table = record.source;
    const after = createTableMapping({ ...record, ...changes });
    const plan = await sink.planAlteration(
      record,
      after,
      record.mayLackColumns ? undefined : initialValues,
    );
    if (plan === 'rebuild') {
      const reason = 'Doris cannot apply its schema change in place';
      return this.rebuildTable(boundary, table, changes, reason);
    }
    if ('error' in plan) {
      await boundary.commitTableEvents([
        [table, { kind: 'updated', changes: { pendingDropColumns: plan.droppedColumns } }],
      ]);
      throw plan.error;
    }
    const events: TableChange[] = [
      [table, { kind: 'updated', changes: { ...changes, pendingDropColumns: undefined } }],
    ];
    if (plan.statements.length > 0) {
      const reason = 'a schema change of its Doris table was interrupted';
      await boundary.commitTableEvents([[table, { kind: 'alterStarted', reason }]]);
      log.info({ table: table.name, statements: plan.statements.join('; ') }, 'Altering a table');
      const [first, ...rest] = plan.statements;
      const firstChange = sink.alterTable(record, [first]);
      // A replay would not find the table under its old name.
      await (isRenamed ? firstChange : this.restoreIfDenied(boundary, table, firstChange));
      await sink.alterTable(record, rest);
      events.unshift([table, { kind: 'alterEnded' }]);
    }
    if (plan.backfill && getSnapshot(record)) {
      events.push(...(await snapshotQueue.createSnapshotEvents([table], 'a column was added')));
    } else if (plan.backfill) {
      events.push([table, { kind: 'keyScanRequested' }]);
    }
    for (const event of events) registry.applyEvent(...event);
    await this.reactivateTables(boundary, [table]);
  }

  private async dispatchEvent(
    boundary: BatchBoundary,
    table: ActiveTable,
    event: TableEvent,
    replayedFrom: Position | undefined,
  ): Promise<void> {
    const { sink, tableManager } = this.dependencies;
    switch (event.kind) {
      case 'truncated':
        log.info({ table: event.table.name }, 'Truncating a table');
        await sink.truncateTable(table.record, table.writer);
        return void table.truncationCount++;
      case 'dropped':
        this.throwIfStopOnSchemaChange(event.table, 'it was dropped');
        return tableManager.removeTables(boundary, [event.table], 'dropped');
      case 'created': {
        const reason = 'it was replaced by another table with the same name';
        return this.rebuildTables(boundary, [event.table], reason);
      }
      case 'invalidated':
        return this.rebuildTables(boundary, [event.table], event.cause);
      case 'altered': {
        const { removedRows } = event;
        if (removedRows && !this.tryRequestKeyScan(table.record, removedRows.ranges))
          return this.rebuildTables(boundary, [event.table], removedRows.cause);
        const replayFields = this.getReplayFields(boundary, table.record, replayedFrom);
        return this.applySchemaChange(boundary, table, event, replayFields);
      }
    }
  }

  /**
   * A scan of all keys is slower than a rebuild, so it is used only to let a running copy finish.
   * The request is stored together with the schema change, whose new table version restarts a scan.
   */
  private tryRequestKeyScan(record: TableRecord, ranges: KeyRange[] | undefined): boolean {
    const { rules, registry } = this.dependencies;
    const { table, schemaChangeBehavior } = rules.spec;
    const canScan =
      table === undefined && schemaChangeBehavior === 'evolve' && record.hasOnlyJobRows !== false;
    if (!canScan || (ranges === undefined && record.state.kind === 'streaming')) return false;
    registry.applyEvent(record.source, { kind: 'keyScanRequested', ranges });
    return true;
  }

  /** `isCatalogOnly` means that the Doris table needs no change. */
  private compareSchemas(
    { record, mapping }: ActiveTable,
    { definition: source, rewritten }: AlteredEvent,
    replayFields: RecordChanges = {},
  ) {
    const { rules } = this.dependencies;
    const trackedExclusions = remapExclusions(record.excludedColumns, record.source, source);
    const isRenamed = !isSameTable(source, record.source);
    // The spec lists the exclusions under the old table name until the user updates it.
    const excludedColumns = isRenamed
      ? { ...trackedExclusions, ...getExclusions(rules.spec, source) }
      : trackedExclusions;
    const changes = { source, excludedColumns, ...replayFields };
    const exclusionConflict = findExclusionConflict(record, {
      source,
      excludedColumns: trackedExclusions,
    });
    const newMapping = createTableMapping({ ...record, ...changes });
    const isSameShape = isDeepStrictEqual(getTargetShape(mapping), getTargetShape(newMapping));
    const isCatalogOnly = !rewritten && !exclusionConflict && isSameShape;
    return { changes, isRenamed, exclusionConflict, isCatalogOnly };
  }

  private async updateRecords(boundary: BatchBoundary, updates: TableUpdate[]): Promise<void> {
    const { registry } = this.dependencies;
    await boundary.waitForLoads();
    for (const changes of updates)
      registry.applyEvent(changes.source, { kind: 'updated', changes });
    await this.reactivateTables(
      boundary,
      updates.map(({ source }) => source),
    );
  }

  private async applySchemaChange(
    boundary: BatchBoundary,
    table: ActiveTable,
    event: AlteredEvent,
    replayFields: RecordChanges,
  ): Promise<void> {
    const { record } = table;
    const { definition: source, rewritten, initialValues } = event;
    const { changes, isRenamed, exclusionConflict, isCatalogOnly } = this.compareSchemas(
      table,
      event,
      replayFields,
    );
    if (isCatalogOnly) return this.updateRecords(boundary, [changes]);
    this.throwIfStopOnSchemaChange(record.source, 'its schema changed');
    const before = isRenamed ? await this.renameTable(boundary, record, toTableId(source)) : record;
    if (before === undefined) return;
    if (exclusionConflict) {
      const reason = 'a rename changed which columns are excluded';
      return this.rebuildTable(boundary, source, { ...changes, exclusionConflict }, reason);
    }
    if (rewritten)
      return this.rebuildTable(boundary, source, changes, 'a schema change rewrote its values');
    await this.alterTable(boundary, before, changes, { isRenamed, initialValues });
  }

  /** Opens writers for the new schemas of `tables`, and stores their records. */
  private async reactivateTables(boundary: BatchBoundary, tables: SourceTableId[]): Promise<void> {
    const { registry, activator, tableManager } = this.dependencies;
    const inactiveTables = await activator.tryActivateTables(tables);
    if (inactiveTables.length === 0) return boundary.saveCheckpoint();
    // A SQL job never alters its shadow table, so a retry would fail at the same DDL.
    const reason = 'its shadow table cannot store its new schema';
    for (const table of inactiveTables) registry.applyEvent(table, { kind: 'invalidated', reason });
    await tableManager.addTables(boundary, inactiveTables, { reason });
  }

  /** The record gets the new schema, so that a dropped column is not mistaken for a renamed one. */
  private rebuildTable(
    boundary: BatchBoundary,
    table: SourceTableId,
    changes: RecordChanges,
    reason: string,
  ): Promise<void> {
    const { registry, tableManager } = this.dependencies;
    registry.applyEvent(table, { kind: 'updated', changes });
    registry.applyEvent(table, { kind: 'invalidated', reason });
    return tableManager.addTables(boundary, [table], { reason });
  }

  /** A SQL job's target is never altered, so a restart can revert to the previous schema. */
  private getReplayFields(
    { position }: BatchBoundary,
    record: TableRecord,
    until: Position | undefined,
  ): RecordChanges {
    const { rules, positions } = this.dependencies;
    if (until === undefined) return {};
    if (rules.spec.table === undefined) return { lastDdlPosition: until };
    const replayableVersions = (record.previousSchemas ?? []).filter((version) =>
      positions.isAtOrAfter(version.until, position as Position),
    );
    return { previousSchemas: [...replayableVersions, { until, source: record.source }] };
  }

  /** Returns `record` with the id `newId`, or `undefined` if the table was removed or resynced. */
  private async renameTable(
    boundary: BatchBoundary,
    record: TableRecord,
    newId: SourceTableId,
  ): Promise<TableRecord | undefined> {
    const { rules, sink, registry, activator, tableManager } = this.dependencies;
    const { name } = newId;
    const table = record.source;
    const source: SourceTable = { ...table, ...newId };
    const isStillSelected = isSelected(rules.spec, name);
    const hasAllExclusions = Object.keys(record.excludedColumns).every((column) =>
      Object.hasOwn(getExclusions(rules.spec, source), column),
    );
    if (isStillSelected && !hasAllExclusions) {
      throw new StallError(
        'InvalidExclusion',
        `Table ${table.name} was renamed to ${name}, and its excluded columns would be replicated. ` +
          `List them in tables.${name}.excludeColumns too, or exclude the table.`,
      );
    }
    if (isStillSelected && !activator.isActive(newId)) {
      const reason = 'the rename of its Doris table was interrupted';
      await boundary.commitTableEvents([[table, { kind: 'alterStarted', reason }]]);
      const target = resolveTarget(rules, newId);
      if (await this.restoreIfDenied(boundary, table, sink.renameTable(record.target, target))) {
        activator.deactivateTable(table);
        registry.applyEvent(table, { kind: 'alterEnded' });
        registry.applyEvent(table, { kind: 'updated', changes: { source, target } });
        return registry.getRecord(newId);
      }
    }
    await tableManager.removeTables(boundary, [table], 'dropped');
    if (isStillSelected)
      await tableManager.addTables(boundary, [newId], { reason: 'it was renamed' });
    return undefined;
  }

  /** A denied `change` has altered nothing, so `table` needs no resync and a retry can repeat it. */
  private async restoreIfDenied<T>(
    boundary: BatchBoundary,
    table: SourceTableId,
    change: Promise<T>,
  ): Promise<T> {
    try {
      return await change;
    } catch (error) {
      if (isAccessDenied(error))
        await boundary.commitTableEvents([[table, { kind: 'alterEnded' }]]);
      throw error;
    }
  }

  private throwIfStopOnSchemaChange(table: SourceTableId, cause: string): void {
    if (this.dependencies.rules.spec.schemaChangeBehavior !== 'stop') return;
    throw new StallError(
      'SchemaChanged',
      `The job stopped at a change to table ${table.name}: ${cause}. Set schemaChangeBehavior ` +
        'to evolve to apply it, or resync the table to load it with its current schema.',
      table,
    );
  }
}

/** Returns the parts of a mapping that are visible in Doris. */
const getTargetShape = ({ source, columns }: TableMapping): unknown => [
  toTableKey(source),
  columns.map((column) => [column.id, column.name, column.type, column.isKey]),
];
