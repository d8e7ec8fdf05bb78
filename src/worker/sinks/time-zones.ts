import { isInstantColumn } from '../../cdc/instant-columns';
import { isSameTimeZone, TimeZone } from '../../cdc/time-zone';
import { readUrlTimeZone, UrlTimeZone } from '../../cdc/url-time-zone';
import { forEachConcurrently } from '../../common/async';
import type { Problem } from '../../common/errors';
import type { Doris } from '../../doris/doris';
import { quoteTableName } from '../../doris/names';
import { MAX_CONCURRENT_TABLES, hasRows } from '../../doris/tables';
import {
  getUserManagedTables,
  OwnershipContext,
  StartMode,
  TableOwners,
  TableOwnership,
} from '../ownership/table-ownership';
import type { TableRecord } from '../tables/stored-formats';
import type { TargetDatabase } from './target-database';
import type { TableMapping } from '../../cdc/table';
import { TableKey, toTableKey } from '../../common/table-id';
import { createTableMapping } from '../tables/table-mapping';

/** Returns the replicated columns whose values in Doris depend on the time zone. */
export const getInstantColumns = ({ columns }: TableMapping) => columns.filter(isInstantColumn);

/** Both maps are by source table. */
export interface ChosenTimeZones {
  timeZones: Map<TableKey, string>;
  problems: Map<TableKey, Problem>;
}

/** Chooses the time zone of each target table. `TableOwnership` records it in Doris. */
export class TableTimeZones {
  private readonly url: UrlTimeZone;
  private readonly ownership: TableOwnership;

  constructor(
    private readonly context: OwnershipContext,
    private readonly doris: Doris,
    private readonly targetDatabase: TargetDatabase,
  ) {
    this.url = readUrlTimeZone(context.job.spec.source);
    this.ownership = targetDatabase.ownership;
  }

  /** Returns the time zones of those `records` that store none. */
  async findMissingTimeZones(records: TableRecord[]): Promise<[TableRecord, string][]> {
    const incomplete = records.filter((record) => record.timeZone === undefined);
    const zones = await this.ownership.readCreatedTimeZones(incomplete.map(getLoadedTable));
    return incomplete.map((record) => [
      record,
      zones.get(getLoadedTable(record)) ?? this.url.forUnrecordedTables,
    ]);
  }

  /**
   * Returns the zone of an edited `jdbcUrl` for those `records` that have no timestamp column. The
   * other tables need a resync.
   */
  findEditedTimeZones(records: TableRecord[]): [TableRecord, string][] {
    return records
      .filter(({ timeZone }) => this.conflictsWithUrl(timeZone))
      .filter((record) => getInstantColumns(createTableMapping(record)).length === 0)
      .map((record) => [record, this.url.forAllTables as string]);
  }

  /**
   * Chooses the zones of tables that are being added or resynced. `timeZone` in `mappings` is the
   * zone from the catalog, if any. Writes nothing to Doris.
   */
  async chooseTimeZones(mappings: TableMapping[], startMode: StartMode): Promise<ChosenTimeZones> {
    const result: ChosenTimeZones = { timeZones: new Map(), problems: new Map() };
    if (mappings.length === 0) return result;
    const owners = await this.ownership.findOwners(mappings.map(({ target }) => target.table));
    const userManagedTables = new Set(getUserManagedTables(owners));
    const userZones = await this.ownership.readUserTimeZones(
      mappings
        .filter(({ timeZone }) => timeZone === undefined)
        .map(({ target }) => target.table)
        .filter((table) => userManagedTables.has(table)),
      this.url.forUnrecordedTables,
    );
    await forEachConcurrently(mappings, MAX_CONCURRENT_TABLES, async (stored) => {
      const { table } = stored.target;
      const existingZone = this.findExistingZone(stored, owners, userZones.get(table));
      const timeZone =
        this.url.forAllTables ?? existingZone ?? this.url.forNewTables ?? this.doris.timeZone;
      const mapping = { ...stored, timeZone };
      result.timeZones.set(toTableKey(mapping.source), timeZone);
      if (getInstantColumns(mapping).length === 0) return;
      const problem =
        existingZone === undefined
          ? (await this.validateUnrecordedRows(mapping, startMode, owners.has(table))) ??
            this.validateNewZone(mapping)
          : this.validateExistingZone(mapping, existingZone, startMode);
      if (problem) result.problems.set(toTableKey(mapping.source), problem);
    });
    return result;
  }

  /** Records the time zones of `records`, and with them the owner of each job-managed table. */
  async recordTimeZones(records: TableRecord[]): Promise<void> {
    const owners = await this.ownership.findOwners(records.map(({ target }) => target.table));
    const userManagedTables = new Set(getUserManagedTables(owners));
    const userZones = new Map<string, string>();
    const zones = new Map<string, string | undefined>();
    for (const record of records) {
      const { target, timeZone = this.url.forUnrecordedTables } = record;
      if (userManagedTables.has(target.table)) userZones.set(target.table, timeZone);
      // Until a shadow table replaces it, the target keeps its own zone.
      zones.set(target.table, undefined).set(getLoadedTable(record), timeZone);
    }
    await this.ownership.recordTables(zones, this.targetDatabase.execute);
    await this.ownership.recordUserTimeZones(userZones);
  }

  conflictsWithUrl(timeZone: string | undefined): boolean {
    const { forAllTables } = this.url;
    return forAllTables !== undefined && !isSameTimeZone(forAllTables, timeZone);
  }

  /** Returns `undefined` if no job has loaded `target`. */
  private findExistingZone(
    { target, timeZone }: TableMapping,
    owners: TableOwners,
    userZone?: string,
  ) {
    if (!owners.has(target.table)) return undefined;
    const owner = owners.get(target.table);
    if (owner) return owner.timeZone ?? timeZone ?? this.url.forUnrecordedTables;
    return timeZone ?? userZone;
  }

  private validateExistingZone(mapping: TableMapping, existingZone: string, startMode: StartMode) {
    if (startMode !== 'userOffset' || !this.conflictsWithUrl(existingZone)) return undefined;
    return {
      reason: 'TimeZoneMismatch',
      message:
        `The timestamps in ${quoteTableName(mapping.target)} are in the time zone ` +
        `${existingZone}, but jdbcUrl has ${this.url.parameter}=${mapping.timeZone}. ` +
        'Remove that parameter, or resync the job.',
    };
  }

  /**
   * The rows of a user-managed table may be an earlier job's, in any zone, if the ledger is
   * inaccessible, or if this job continues from an offset: the earlier job's claim may be deleted.
   */
  private async validateUnrecordedRows(
    { target, timeZone }: TableMapping,
    startMode: StartMode,
    tableExists: boolean,
  ) {
    const hasUserOffset = startMode === 'userOffset';
    const mayDiffer =
      tableExists &&
      !isSameTimeZone(timeZone, this.url.forUnrecordedTables) &&
      (hasUserOffset || this.context.reporter.requests['existing-rows'] !== 'keep');
    if (!mayDiffer || !(await hasRows(this.doris, target))) return undefined;
    if (!hasUserOffset && (await this.ownership.canRecordUserTimeZone(target.table)))
      return undefined;
    return {
      reason: 'UnknownTimeZone',
      message:
        `${quoteTableName(target)} has rows, and user "${
          this.doris.target.user
        }" can read no record of ` +
        `their time zone in the ledger. Add ${this.url.parameter}=ZONE to jdbcUrl. ZONE is UTC if ` +
        `version 0.1 loaded the rows, and otherwise ${timeZone}.`,
    };
  }

  private validateNewZone(mapping: TableMapping): Problem | undefined {
    if (this.url.forAllTables !== undefined) return undefined;
    const zone = TimeZone.find(mapping.timeZone as string);
    const fixHint = `Add ${this.url.parameter}=UTC, or a fixed offset such as GMT+1, to jdbcUrl.`;
    if (zone === undefined) {
      const message = `The worker has no rules for Doris's time_zone "${mapping.timeZone}". ${fixHint}`;
      return { reason: 'UnknownTimeZone', message };
    }
    const key = getInstantColumns(mapping).find((column) => column.isKey);
    if (key === undefined || !zone.hasOffsetChanges()) return undefined;
    return {
      reason: 'AmbiguousKey',
      message:
        `The key of table ${mapping.source.name} has the ${key.sourceType} column ${key.name}, and ` +
        `the UTC offset of ${zone.name} changes, so two keys could collide. ${fixHint}`,
    };
  }
}

const getLoadedTable = ({ shadowTable, target }: TableRecord) => shadowTable ?? target.table;
