import type { Observation, TableProgress } from '../../api/worker-protocol';
import type { PositionCodec } from '../../cdc/source';
import { TableKey, toTableKey } from '../../common/table-id';
import type { LoadProgress } from '../delivery/load-scheduler';
import { truncateText } from '../host/reporter';
import type { TableRecord } from '../tables/stored-formats';
import { resolveTarget, TableRules } from '../tables/table-mapping';
import type { TableRegistryView } from '../tables/table-registry';
import { getDisplayState, getSnapshot, isRebuilding } from '../tables/table-state';

interface StatusBuilderDependencies {
  rules: TableRules;
  positions: PositionCodec;
  registry: TableRegistryView;
  loads: LoadProgress;
  /** The row counts of the snapshots that this attempt completed. */
  copiedRows: ReadonlyMap<TableKey, number>;
}

/** Builds the reported status of the job and of each table. It shows only committed batches. */
export class StatusBuilder {
  constructor(private readonly dependencies: StatusBuilderDependencies) {}

  buildObservation(): Observation {
    const { positions, registry, loads } = this.dependencies;
    const { position } = loads.committedProgress;
    const records = registry.listReplicated();
    const changesOnlyCount = records.filter((record) => !getSnapshot(record)).length;
    const snapshotStatus = this.buildSnapshotStatus(records);
    const failures = registry.listFailures();
    const problem = failures.at(0)?.problem;
    const activities = [
      snapshotStatus &&
        `Copying: ${snapshotStatus.copiedTables} of ${snapshotStatus.tables} tables done`,
      changesOnlyCount > 0 &&
        `Changes only for ${changesOnlyCount} of ${records.length} tables; a resync adds their earlier rows`,
    ];
    return {
      currentOffset: position && positions.formatOffset(position),
      jobRuntimeMsg: activities.filter(Boolean).join('. ') || undefined,
      snapshot: snapshotStatus,
      blockedTables: problem && {
        reason: problem.reason,
        message: truncateText(problem.message, 800),
        count: failures.length,
      },
    };
  }

  buildTableStatuses(): TableProgress[] {
    const { rules, registry, loads } = this.dependencies;
    const { snapshot: cursor, position } = loads.committedProgress;
    const nextSequence = registry.getNextQueuedTable(cursor.sequence)?.sequence;
    const job = { cursor, nextSequence, hasChangeLog: position !== undefined };
    const statuses = registry.listRecords().flatMap((record) => {
      const state = getDisplayState(record, job);
      return state && state !== 'Blocked' ? this.buildTableStatus(record, state) : [];
    });
    const blocked = registry.listFailures().map(
      ({ table, problem }): TableProgress => ({
        name: table.name,
        target: resolveTarget(rules, table).table,
        state: 'Blocked',
        message: truncateText(problem.message, 300),
      }),
    );
    return [...statuses, ...blocked];
  }

  private buildTableStatus(record: TableRecord, state: TableProgress['state']): TableProgress {
    const { loads, copiedRows } = this.dependencies;
    const cursor = loads.committedProgress.snapshot;
    const status: TableProgress = { name: record.source.name, target: record.target.table, state };
    const snapshot = getSnapshot(record);
    if (!snapshot) return state === 'Dropped' ? status : { ...status, message: 'changes only' };
    const { sequence, estimatedRowCount, reason } = snapshot;
    const readRowCount = sequence === cursor.sequence ? cursor.rowCount : 0;
    const isLoading = state === 'Copying' || state === 'Waiting';
    return {
      ...status,
      copiedRows:
        sequence < cursor.sequence ? copiedRows.get(toTableKey(record.source)) : readRowCount,
      estimatedRows: estimatedRowCount,
      message: isLoading ? reason && truncateText(reason, 300) : undefined,
    };
  }

  private buildSnapshotStatus(records: TableRecord[]): Observation['snapshot'] {
    const { registry, loads, copiedRows } = this.dependencies;
    const { snapshotRun } = registry;
    if (snapshotRun === undefined) return undefined;
    const cursor = loads.committedProgress.snapshot;
    const totals = { tables: 0, copiedTables: 0, copiedRows: cursor.rowCount, estimatedRows: 0 };
    for (const record of records) {
      const snapshot = getSnapshot(record);
      if (snapshot === undefined || snapshot.sequence < snapshotRun.firstSequence) continue;
      const { estimatedRowCount = 0 } = snapshot;
      const rowCount = copiedRows.get(toTableKey(record.source)) ?? estimatedRowCount;
      const isSnapshotLoaded = snapshot.sequence < cursor.sequence;
      totals.tables++;
      if (isSnapshotLoaded && !isRebuilding(record)) totals.copiedTables++;
      if (isSnapshotLoaded) totals.copiedRows += rowCount;
      totals.estimatedRows += isSnapshotLoaded ? rowCount : estimatedRowCount;
    }
    if (totals.copiedTables === totals.tables) return undefined;
    const estimatedRows = Math.max(totals.estimatedRows, totals.copiedRows);
    return { ...totals, estimatedRows, startTime: snapshotRun.startTime };
  }
}
