import { isDeepStrictEqual } from 'util';
import { isSameName } from '../../../common/same-name';
import * as ddl from '../../../doris/ddl';
import { quoteTableName } from '../../../doris/names';
import { validateTargetTable } from '../../../doris/table-validation';
import { describeTable, DorisTable, readPartitionVersions } from '../../../doris/tables';
import { TableWriters } from '../../ownership/table-writers';
import type { ActiveTable } from '../active-tables';
import { getRequiredColumns } from '../../sinks/target-columns';
import { TableChangedError, TableVersion } from '../verify/table-version';
import type { TableMapping } from '../../../cdc/table';
import type { Sink } from '../../sinks/sink';
import type { BatchBoundary } from '../batch-boundary';
import type { RunningJob } from '../verify/running-job';

/** The Doris table is incompatible, so the job must end its attempt with `originalError`. */
export class TargetUnusableError extends Error {
  constructor(readonly originalError: unknown) {
    super('The target table is no longer compatible with its source table');
  }
}

export type RepairSink = Pick<Sink, 'alterTable' | 'openWriter' | 'ownership'>;

export interface TargetState {
  table: DorisTable;
  isJobManaged: boolean;
  /** The ALTER statements that restored columns. Rows loaded before them may hold NULL. */
  columnRepairs: string[];
  /** Which partitions another client has truncated, replaced or restored since the last check. */
  replacedPartitions: 'none' | 'some' | 'all';
}

interface TargetIdentity {
  truncationCount: number;
  partitionVersions: Map<string, number>;
}

/** Checks that a Doris table is still the one that the job has been loading, with its columns. */
export class TargetCheck {
  private readonly identities = new WeakMap<ActiveTable, TargetIdentity>();
  private readonly writers: TableWriters;
  /** The tables that another job wrote to at their last check. */
  private readonly sharedTables = new WeakSet<ActiveTable>();

  constructor(
    { context, doris }: RunningJob,
    private readonly sink: RepairSink,
    private readonly isRepairEnabled: boolean,
  ) {
    this.writers = new TableWriters(context, doris, context.job.spec.target.database as string);
  }

  async inspectTarget(version: TableVersion): Promise<TargetState> {
    const readTable = () => version.runTimedQuery(() => this.describeTarget(version));
    let { table, owner } = await readTable();
    let columnRepairs: string[] = [];
    const hasOtherOwner = owner !== undefined && owner.uid !== version.job.context.job.uid;
    if (!table || hasOtherOwner || !isCompatible(table, version.table.mapping)) {
      columnRepairs = await version.job.runAtBoundary((boundary) =>
        this.restoreColumns(boundary, version),
      );
      ({ table, owner } = await readTable());
    }
    if (!table) throw new TableChangedError();
    if (this.sharedTables.has(version.table)) await this.assertNotShared(version);
    const isJobManaged = owner !== undefined;
    const replacedPartitions = await this.findReplacedPartitions(version);
    return { table, isJobManaged, columnRepairs, replacedPartitions };
  }

  /** Throws if another job writes to the table, because its rows would be reported as drift. */
  async assertNotShared(version: TableVersion): Promise<void> {
    const { writers } = this;
    const recordedWriters = await version.runTimedQuery(() =>
      writers.listWriters(version.target.table),
    );
    const other = recordedWriters?.find(({ job }) => job !== undefined && job !== writers.ownName);
    if (other === undefined) return void this.sharedTables.delete(version.table);
    this.sharedTables.add(version.table);
    throw new Error(
      `job ${other.job} also writes to ${quoteTableName(
        version.target,
      )}. If that job is deleted and ` +
        `this job may delete its rows, release the table with: ${other.releaseStatements.join(
          '; ',
        )}`,
    );
  }

  private async describeTarget({ job, target }: TableVersion) {
    const table = await describeTable(job.doris, target);
    return { table, owner: table && (await this.sink.ownership.findOwner(table)) };
  }

  /** Runs in the job's loop, so that the job's own schema change is not treated as drift. */
  private async restoreColumns(boundary: BatchBoundary, version: TableVersion): Promise<string[]> {
    const { context } = version.job;
    const { record, mapping } = version.table;
    version.assertCurrent();
    try {
      // A load in flight may still write NULL, so the comparison after the ALTER must see its rows.
      await boundary.waitForLoads();
      const { table, owner } = await this.describeTarget(version);
      const canAlter = this.isRepairEnabled && table && owner?.uid === context.job.uid;
      const statements = canAlter ? planColumnRepairs(table, mapping) : [];
      await this.sink.alterTable(record, statements);
      await this.sink.openWriter(record);
      return statements;
    } catch (error) {
      throw new TargetUnusableError(error);
    }
  }

  /** TRUNCATE and REPLACE change a partition's id, and RESTORE lowers its version. */
  private async findReplacedPartitions(
    version: TableVersion,
  ): Promise<TargetState['replacedPartitions']> {
    const { job, table, target } = version;
    const previous = this.identities.get(table);
    const { truncationCount } = table;
    const current = await version.runTimedQuery(() => readPartitionVersions(job.doris, target));
    this.identities.set(table, { truncationCount, partitionVersions: current });
    if (previous === undefined) return 'none';
    const replaced = [...previous.partitionVersions].filter(
      ([id, visibleVersion]) => (current.get(id) ?? 0) < visibleVersion,
    );
    if (replaced.length === 0) return 'none';
    // The job's own TRUNCATE may be in progress.
    const isTruncatedByJob = await job.runAtBoundary(async () => {
      version.assertCurrent();
      if (table.truncationCount !== previous.truncationCount) return true;
      await this.sink.ownership.renewRecord(target.table);
      return false;
    });
    if (isTruncatedByJob) return 'none';
    return replaced.length === previous.partitionVersions.size ? 'all' : 'some';
  }
}

function isCompatible(table: DorisTable, mapping: TableMapping): boolean {
  return validateTargetTable(table, getRequiredColumns(table.capabilities, mapping)).length === 0;
}

/** Renames a missing column back if its position and type identify it, and otherwise adds it. */
function planColumnRepairs({ capabilities, name, columns }: DorisTable, mapping: TableMapping) {
  const required = getRequiredColumns(capabilities, mapping);
  const canRename = capabilities.lightSchemaChange && columns.length === required.length;
  return required.flatMap((column, index) => {
    if (columns.some((existing) => isSameName(existing.name, column.name))) return [];
    const candidate = columns[index];
    const isRenamed =
      canRename &&
      isDeepStrictEqual(candidate.type, column.type) &&
      !required.some((other) => isSameName(other.name, candidate.name));
    if (isRenamed) return ddl.buildRenameColumn(name, candidate.name, column.name);
    return column.isKey
      ? []
      : ddl.buildAddColumn(capabilities, name, { ...column, nullable: true });
  });
}

export const describeReplacement = ({ target }: TableVersion): string =>
  `${quoteTableName(target)} was truncated, replaced or restored in Doris`;
