import type { InitialValues } from '../../../cdc/source';
import { isSameTimeZone } from '../../../cdc/time-zone';
import { readUrlTimeZone } from '../../../cdc/url-time-zone';
import { forEachConcurrently } from '../../../common/async';
import { Problem, runForTable, StallError } from '../../../common/errors';
import { isSameName } from '../../../common/same-name';
import * as ddl from '../../../doris/ddl';
import type { Doris } from '../../../doris/doris';
import { validateName, quoteTableName } from '../../../doris/names';
import { waitForSchemaChange } from '../../../doris/schema-change';
import { validateTargetTable } from '../../../doris/table-validation';
import { MAX_CONCURRENT_TABLES, DorisTable, hasRows } from '../../../doris/tables';
import {
  createCheckpointLostProblem,
  TableOwnership,
  OwnershipContext,
  StartMode,
  isMissingFromCheckpoint,
  formatJobName,
  getUserManagedTables,
  isShadowTable,
  TableOwner,
} from '../../ownership/table-ownership';
import { TableWriters } from '../../ownership/table-writers';
import { canStoreAllValues, planAlteration } from './alteration';
import { validateNames } from './name-validation';
import type { TableRecord } from '../../tables/stored-formats';
import { getInstantColumns } from '../time-zones';
import type { TargetDatabase } from '../target-database';
import type { TableMapping } from '../../../cdc/table';
import { isSameTarget, TableKey, TargetTableId, toTableKey } from '../../../common/table-id';
import type { TableWriter } from '../../delivery/table-writer';
import { getDatabaseSpec } from '../../tables/database-spec';
import { createTableMapping, omitColumns } from '../../tables/table-mapping';
import type { AlterationPlan, OpenedWriter, PreparedTarget, Sink } from '../sink';
import { createCapturedTable, getRequiredColumns } from '../target-columns';

const formatRestartOptions = (resetAction: 'drop' | 'truncate') =>
  "Resync the job to reload all tables, or set the source's offset to the earlier job's " +
  `status.currentOffset to resume from there, or ${resetAction} the table`;

/** Writes each source table to a Unique Key table. Drops or swaps only job-managed tables. */
export class MirrorSink implements Sink {
  readonly ownership: TableOwnership;
  private readonly writers: TableWriters;

  constructor(
    private readonly context: OwnershipContext,
    private readonly doris: Doris,
    private readonly targetDatabase: TargetDatabase,
    /** Whether the pending resync must delete no row of a table that other jobs write to. */
    private readonly isKeepRowsResync = () => false,
  ) {
    this.ownership = targetDatabase.ownership;
    this.writers = new TableWriters(context, doris, targetDatabase.database);
  }

  async validateTargets(mappings: TableMapping[], startMode: StartMode) {
    // In any other mode, the job is starting, and the listing is current.
    if (startMode === 'resync') this.ownership.clearCache();
    const owners = await this.findOwners(mappings);
    const problems = new Map<TableKey, Problem>();
    const ownershipProblems = await this.ownership.validateTables(
      getUserManagedTables(owners),
      startMode,
      formatRestartOptions('truncate'),
    );
    await forEachConcurrently(mappings, MAX_CONCURRENT_TABLES, async (mapping) => {
      const { table } = mapping.target;
      const owner = owners.get(table);
      const isUserManaged = owner === undefined && owners.has(table);
      const problem =
        (owner && (await this.validateOwnership(mapping, owner, startMode))) ??
        (isUserManaged
          ? this.validateUserManagedTarget(
              mapping,
              await this.targetDatabase.describeTable(table),
            ) ?? ownershipProblems.get(table)
          : this.validateNames(mapping));
      if (problem) problems.set(toTableKey(mapping.source), problem);
    });
    return problems;
  }

  async prepareTargets(mappings: TableMapping[], startMode: StartMode) {
    const { targetDatabase } = this;
    const owners = await this.findOwners(mappings);
    if (!(await this.ownership.hasDatabase()))
      await targetDatabase.execute(ddl.buildCreateDatabase(targetDatabase.database));
    // Rows that were not written by a job of this name belong to the user.
    const addedTargets = startMode === 'addedTable' ? getUserManagedTables(owners) : [];
    const outdated = await this.ownership.findPreviouslyClaimed(addedTargets);
    if (startMode === 'userOffset') {
      const zones = mappings.map(({ target, timeZone }) => [target.table, timeZone] as const);
      const jobManaged = new Map(zones.filter(([table]) => owners.get(table)));
      await this.ownership.takeOverTables(jobManaged, targetDatabase.execute);
    }
    const prepareTarget = async (mapping: TableMapping): Promise<PreparedTarget> => {
      const { table } = mapping.target;
      const owner = owners.get(table);
      if (owner) return this.prepareJobManagedTarget(mapping, owner, startMode);
      if (owners.has(table))
        return this.prepareUserManagedTarget(
          mapping,
          startMode === 'resync' || outdated.has(table),
        );
      await targetDatabase.createMirrorTable(mapping);
      return {};
    };
    const prepared = new Map<TableKey, PreparedTarget>();
    await forEachConcurrently(mappings, MAX_CONCURRENT_TABLES, async (mapping) => {
      const { source } = mapping;
      prepared.set(toTableKey(source), await runForTable(source, () => prepareTarget(mapping)));
    });
    return prepared;
  }

  async claimTargets(records: TableRecord[]): Promise<void> {
    await this.ownership.claimTables(getUserManagedTables(await this.findOwners(records)));
  }

  async renewClaims(records: TableRecord[]): Promise<void> {
    await this.ownership.renewClaims(getUserManagedTables(await this.findOwners(records)));
  }

  assertSoleWriter(target: TargetTableId): Promise<void> {
    return this.writers.assertSoleWriter(target.table);
  }

  async openWriter(record: TableRecord): Promise<OpenedWriter | undefined> {
    const { job } = this.context;
    const { target, shadowTable, pendingDropColumns = [] } = record;
    const mapping = createTableMapping(record);
    const liveTable = await this.targetDatabase.describeTable(target.table);
    const owner = await this.ownership.findOwner(liveTable);
    const isShadowSwapped = shadowTable !== undefined && isShadowTable(owner, shadowTable);
    const liveMapping = omitColumns(
      mapping,
      pendingDropColumns.filter((name) => !liveTable.columns.some((c) => isSameName(c.name, name))),
    );
    const mismatchProblem = this.findMismatch(liveMapping, liveTable);
    if (shadowTable === undefined || isShadowSwapped) {
      const problem =
        owner && owner.uid !== job.uid
          ? await this.createClaimedProblem(mapping, owner)
          : mismatchProblem;
      if (problem) throw new StallError(problem.reason, problem.message, record.source);
      const captured = createCapturedTable(liveMapping, liveTable, job.spec.target.load);
      return { writer: { captured, destinations: [target] }, isShadowSwapped };
    }
    const shadow = await this.targetDatabase.findTable(shadowTable);
    if (shadow === undefined || owner === undefined) return undefined;
    await this.assertOwnJobName(mapping, owner);
    // Until the swap, the live table receives changes too, if it can store all the shadow's values.
    const isInSameZone =
      isSameTimeZone(owner.timeZone, record.timeZone) || getInstantColumns(mapping).length === 0;
    const canWriteLiveTable =
      mismatchProblem === undefined && isInSameZone && canStoreShadowValues(liveTable, shadow);
    const captured = createCapturedTable(mapping, shadow, job.spec.target.load);
    const destinations = [
      { ...target, table: shadowTable },
      ...(canWriteLiveTable ? [target] : []),
    ];
    return { writer: { captured, destinations }, isShadowSwapped };
  }

  async truncateTable(record: TableRecord, { destinations }: TableWriter): Promise<void> {
    await this.writers.assertSoleWriter(record.target.table, 0);
    const { execute } = this.targetDatabase;
    const tables = destinations.map(({ table }) => table);
    await this.ownership.runTruncation(tables, execute, async () => {
      for (const destination of destinations) {
        await execute(
          destination.table === record.shadowTable
            ? ddl.buildForceTruncateTable(this.doris.capabilities, destination)
            : ddl.buildTruncateTable(destination),
        );
      }
    });
  }

  async planAlteration(
    record: TableRecord,
    after: TableMapping,
    initialValues?: InitialValues,
  ): Promise<AlterationPlan> {
    const existing = await this.targetDatabase.describeTable(
      record.shadowTable ?? record.target.table,
    );
    const isJobManaged = (await this.ownership.findOwner(existing)) !== undefined;
    return planAlteration(existing, isJobManaged, createTableMapping(record), after, initialValues);
  }

  async alterTable({ target, shadowTable }: TableRecord, statements: string[]): Promise<void> {
    const name = { ...target, table: shadowTable ?? target.table };
    for (const statement of statements) {
      await this.targetDatabase.execute(statement);
      await waitForSchemaChange(this.doris, name, this.context.signal);
    }
  }

  async renameTable(from: TargetTableId, to: TargetTableId): Promise<boolean> {
    if (isSameTarget(from, to)) return true;
    this.ownership.clearCache();
    const owners = await this.ownership.findOwners([from.table, to.table]);
    if (owners.get(from.table)?.uid !== this.context.job.uid || owners.has(to.table)) return false;
    if (validateName(this.doris.capabilities, 'table', to.table)) return false;
    await this.targetDatabase.execute(ddl.buildRenameTable(from, to.table));
    return true;
  }

  /** The old table stays recoverable, unless it has a column that is no longer replicated. */
  async swapShadowTable(record: TableRecord): Promise<void> {
    await this.writers.assertSoleWriter(record.target.table, 0);
    const { capabilities } = this.doris;
    const liveTable = await this.targetDatabase.describeTable(record.target.table);
    const owner = await this.ownership.findOwner(liveTable);
    // The next attempt finds the table user-managed, and resyncs it in place.
    if (!owner)
      throw new Error(`${quoteTableName(record.target)} became user-managed during its resync`);
    const mapping = createTableMapping(record);
    await this.assertOwnJobName(mapping, owner);
    const { columns } = mapping;
    const dropsColumn = liveTable.columns.some(
      ({ name }) => !columns.some((c) => isSameName(c.name, name)),
    );
    const statement = ddl.buildReplaceTable(liveTable.name, record.shadowTable as string);
    await this.targetDatabase.execute(
      dropsColumn ? ddl.appendForce(capabilities, statement) : statement,
    );
  }

  dropOrphanedShadowTables(records: TableRecord[]): Promise<void> {
    return this.targetDatabase.dropShadowTablesExcept(records.map((record) => record.shadowTable));
  }

  runMaintenance(records: TableRecord[]): Promise<void> {
    return this.ownership.verifyClaims(records.map((record) => record.target.table));
  }

  private findOwners(tables: { target: TargetTableId }[]) {
    return this.ownership.findOwners(tables.map(({ target }) => target.table));
  }

  private async prepareUserManagedTarget(
    { target }: TableMapping,
    isOutdated: boolean,
  ): Promise<PreparedTarget> {
    if (isOutdated && (await this.canReplaceRows(target)))
      return { needsKeyScan: true, hasOnlyJobRows: true };
    return { hasOnlyJobRows: !(await hasRows(this.doris, target)) };
  }

  private async prepareJobManagedTarget(
    mapping: TableMapping,
    owner: TableOwner,
    startMode: StartMode,
  ): Promise<PreparedTarget> {
    const { targetDatabase } = this;
    const { job } = this.context;
    const { target } = mapping;
    if (startMode === 'userOffset') return {};
    if (startMode === 'resync' || startMode === 'addedTable' || owner.uid !== job.uid) {
      if (await this.canReplaceRows(target))
        return { shadowTable: await targetDatabase.createShadowTable(mapping) };
    } else if (this.findMismatch(mapping, await targetDatabase.describeTable(target.table))) {
      // The table is empty: the attempt that created it failed before its first load.
      await this.writers.assertSoleWriter(target.table);
      await targetDatabase.execute(ddl.buildDropTable(target));
      await targetDatabase.createMirrorTable(mapping);
    }
    return {};
  }

  /** If other jobs write to `target`, returns false in a keep-rows resync and otherwise stalls. */
  private async canReplaceRows(target: TargetTableId): Promise<boolean> {
    const conflict = await this.writers.findConflict(target.table);
    if (conflict && !this.isKeepRowsResync()) throw conflict;
    return conflict === undefined;
  }

  private findMismatch(mapping: TableMapping, existing: DorisTable): Problem | undefined {
    const problems = validateTargetTable(
      existing,
      getRequiredColumns(this.doris.capabilities, mapping),
    );
    if (problems.length === 0) return undefined;
    return { reason: 'TargetTableMismatch', message: problems.join('; ') };
  }

  /** A missing column that Doris cannot name is not a mismatch that the user could fix in Doris. */
  private validateUserManagedTarget(mapping: TableMapping, existing: DorisTable) {
    const mismatch = this.findMismatch(mapping, existing);
    return mismatch && (this.validateNames(mapping, existing) ?? mismatch);
  }

  private validateNames(mapping: TableMapping, existing?: DorisTable): Problem | undefined {
    const spec = getDatabaseSpec(this.context.job.spec);
    return validateNames(this.doris.capabilities, spec, mapping, existing);
  }

  private async validateOwnership(
    mapping: TableMapping,
    owner: TableOwner,
    startMode: StartMode,
  ): Promise<Problem | undefined> {
    const { job } = this.context;
    if (owner.job !== formatJobName(job)) return this.createClaimedProblem(mapping, owner);
    if (!isMissingFromCheckpoint(owner, job, startMode)) return undefined;
    return createCheckpointLostProblem(mapping.target, formatRestartOptions('drop'));
  }

  /** A resync may replace a predecessor's table, which has another uid, but not another job's. */
  private async assertOwnJobName(mapping: TableMapping, owner: TableOwner): Promise<void> {
    const problem = await this.validateOwnership(mapping, owner, 'resync');
    if (problem) throw new StallError(problem.reason, problem.message, mapping.source);
  }

  private async createClaimedProblem(mapping: TableMapping, owner: TableOwner): Promise<Problem> {
    const name = mapping.target;
    const timeZone =
      owner.timeZone ?? readUrlTimeZone(this.context.job.spec.source).forUnrecordedTables;
    const fixHint =
      owner.job === formatJobName(this.context.job)
        ? 'This job has the same name but another uid. If that job was deleted, resync this one'
        : `Set tables.${mapping.source.name}.targetTable to another name. If that job was deleted, drop ` +
          `the table, or resync this job or set its offset, and release the table with: ` +
          (await this.ownership.formatReleaseStatements(name.table, timeZone)).join('; ');
    return {
      reason: 'TableClaimed',
      message: `${quoteTableName(name)} belongs to the job ${owner.job} (uid ${
        owner.uid
      }). ${fixHint}`,
    };
  }
}

function canStoreShadowValues(liveTable: DorisTable, shadow: DorisTable): boolean {
  return shadow.columns.every(({ name, type }) => {
    const liveColumn = liveTable.columns.find((column) => isSameName(column.name, name));
    return type !== undefined && canStoreAllValues(liveColumn?.type, type);
  });
}
