// The Doris side of a database job, split by caller. A sink returns results and never changes a
// table's record.
import type { InitialValues } from '../../cdc/source';
import type { TableMapping } from '../../cdc/table';
import type { Problem, StallError } from '../../common/errors';
import type { TableKey, TargetTableId } from '../../common/table-id';
import type { TableWriter } from '../delivery/table-writer';
import type { StartMode, TableOwnership } from '../ownership/table-ownership';
import type { TableRecord } from '../tables/stored-formats';

export interface TargetValidator {
  /** Returns the problems that prevent writing `mappings`, by source table. Read-only. */
  validateTargets(mappings: TableMapping[], startMode: StartMode): Promise<Map<TableKey, Problem>>;
}

/** How a target's outdated rows are replaced. */
export type PreparedTarget = Pick<TableRecord, 'shadowTable' | 'needsKeyScan' | 'hasOnlyJobRows'>;

export interface OpenedWriter {
  writer: TableWriter;
  /** An earlier attempt has swapped the record's shadow table in. */
  isShadowSwapped: boolean;
  /** The value that the record must store. */
  targetKeySql?: string;
}

/** Creates, claims and opens target tables. */
export interface TargetProvisioner extends TargetValidator {
  readonly ownership: TableOwnership;
  /** Creates the Doris tables that `mappings` need. The result is by source table. */
  prepareTargets(
    mappings: TableMapping[],
    startMode: StartMode,
    needsSnapshot: boolean,
  ): Promise<Map<TableKey, PreparedTarget>>;
  /**
   * Records the job as the owner of the targets. Call it after `records` are saved and before any
   * load, so that a failed attempt leaves nothing that could be attributed to an earlier job.
   */
  claimTargets(records: TableRecord[]): Promise<void>;
  /** Called at a restart. Stalls if another job has claimed one of the targets. */
  renewClaims(records: TableRecord[]): Promise<void>;
  /** Returns `undefined` if the shadow table is missing or incompatible: the table needs a resync. */
  openWriter(record: TableRecord): Promise<OpenedWriter | undefined>;
  /** Drops the shadow tables that none of `records` uses. */
  dropOrphanedShadowTables(records: TableRecord[]): Promise<void>;
}

export type AlterationPlan =
  | 'rebuild'
  | { statements: string[]; backfill: boolean }
  /** The user must alter the table. */
  | { error: StallError; droppedColumns: string[] };

/** Applies the source's DDL to target tables. */
export interface SchemaChangeSink {
  truncateTable(record: TableRecord, writer: TableWriter): Promise<void>;
  /** Plans the migration from the mapping of `record` to `after`. */
  planAlteration(
    record: TableRecord,
    after: TableMapping,
    initialValues?: InitialValues,
  ): Promise<AlterationPlan>;
  alterTable(record: TableRecord, statements: string[]): Promise<void>;
  /** Renames the target table `from` to `to` if that is allowed. Returns whether it is. */
  renameTable(from: TargetTableId, to: TargetTableId): Promise<boolean>;
}

/** What the replication loop needs while the job runs. */
export interface RunningSink {
  /** Whether each change is appended as a row, exactly once. Rows read by key are never written. */
  readonly isAppendOnly?: boolean;
  /** Stalls if other jobs write to `target`, which may then contain their keys. */
  assertSoleWriter(target: TargetTableId): Promise<void>;
  /** Replaces the target with its caught-up shadow table. */
  swapShadowTable(record: TableRecord): Promise<void>;
  /** Called in each step of the loop. `records` are all the replicated tables. */
  runMaintenance(records: TableRecord[]): Promise<void>;
  /** Called when the job stops or stalls. Drops the tables that only a running job needs. */
  dropStagingTables?(): Promise<void>;
}

export interface Sink extends TargetProvisioner, SchemaChangeSink, RunningSink {}
