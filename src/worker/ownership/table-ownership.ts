import { isSameTimeZone } from '../../cdc/time-zone';
import { forEachConcurrently } from '../../common/async';
import type { Problem } from '../../common/errors';
import { buildModifyComment } from '../../doris/ddl';
import type { Doris } from '../../doris/doris';
import { ignoreAccessDenied } from '../../doris/failures';
import { normalizeTableName } from '../../doris/names';
import { DorisTable, ListedTable, listTables, MAX_CONCURRENT_TABLES } from '../../doris/tables';
import { getLedgerTable, Ledger } from './ledger';
import {
  escapeSourceComment,
  formatJobName,
  hasShadowTableName,
  isShadowTable,
  parseOwnerComment,
  parseTimeZoneComment,
  setOwnerComment,
  setTimeZoneComment,
  TableOwner,
} from './owner-comment';
import { NamedTable, OwnerLedger } from './owner-ledger';
import { OwnershipContext, StartMode, TableClaims } from './table-claims';
import { TimeZoneLedger } from './time-zone-ledger';

export { formatJobName, getShadowTableName, isShadowTable } from './owner-comment';
export type { TableOwner } from './owner-comment';
export { createCheckpointLostProblem, isMissingFromCheckpoint } from './table-claims';
export type { OwnershipContext, StartMode } from './table-claims';

/** Runs one write statement. */
type Execute = (statement: string) => Promise<unknown>;

/** The existing tables by name, each with its owner, or `undefined` if it is user-managed. */
export type TableOwners = Map<string, TableOwner | undefined>;

/**
 * Answers who owns each table of one database, and in which time zone its rows are.
 *
 * A job-managed table names its owner twice: in its comment, which CREATE TABLE writes atomically
 * and every job can read, and in the ledger, which survives an edit of the comment. Either one is
 * sufficient, and `recordTables` restores the other. A user-managed table has claims instead.
 */
export class TableOwnership {
  private readonly claims: TableClaims;
  private readonly owners: OwnerLedger;
  private readonly timeZones: TimeZoneLedger;
  private listing: Promise<Map<string, ListedTable> | undefined> | undefined;
  private hasLedger = false;
  /** Whether a claim must be visible even if another job created the ledger after the listing. */
  private needsCurrentClaims = this.context.job.spec.sql !== undefined;

  /** `canDuplicateRows` is set if loading the same source twice duplicates rows. */
  constructor(
    private readonly context: OwnershipContext,
    private readonly doris: Doris,
    private readonly database: string,
    canDuplicateRows = false,
  ) {
    const openLedger = (table: string) => this.openLedger(table, () => this.needsCurrentClaims);
    this.claims = new TableClaims(context, doris, database, openLedger, canDuplicateRows);
    this.timeZones = new TimeZoneLedger(context, doris, database, openLedger);
    this.owners = new OwnerLedger(doris, database, (table) => this.openLedger(table, () => false));
  }

  /** Call before an operation on tables that a user may have changed meanwhile. */
  clearCache(): void {
    this.clearListing();
    this.owners.clearCache();
  }

  /** Call after DDL, which changes no ledger record. */
  clearListing(): void {
    this.listing = undefined;
  }

  async hasDatabase(): Promise<boolean> {
    return (await this.getListing()) !== undefined;
  }

  /** Returns the owners of those of `tables` that exist, as of the cached listing. */
  async findOwners(tables: string[]): Promise<TableOwners> {
    const owners: TableOwners = new Map();
    await forEachConcurrently(
      await this.getTables(tables),
      MAX_CONCURRENT_TABLES,
      async (table) => {
        owners.set(table.name, await this.resolveOwner(table));
      },
    );
    return owners;
  }

  /** Returns the current owner of a table that was just described, or none if user-managed. */
  async findOwner({ name, comment }: DorisTable): Promise<TableOwner | undefined> {
    const commentOwner = parseOwnerComment(comment);
    // Otherwise a resync would list the database again after the swap of each table.
    if (!(await this.owners.mayOverrideOwner(name.table, commentOwner))) return commentOwner;
    const [table] = await this.getTables([name.table]);
    return table ? this.resolveOwner({ ...table, comment }) : commentOwner;
  }

  /** Returns the shadow and staging tables of this job and its predecessors. */
  async listShadowTables(): Promise<[table: string, owner: TableOwner][]> {
    const owners = await this.findOwners((await this.listNames()).filter(hasShadowTableName));
    return [...owners].filter(
      (item): item is [string, TableOwner] =>
        item[1]?.job === formatJobName(this.context.job) && isShadowTable(item[1], item[0]),
    );
  }

  /** Returns the uids under which this job name currently owns or has claimed a table. */
  async listOwnerUids(): Promise<Set<string>> {
    this.clearCache();
    const owners = await this.findOwners(await this.listNames());
    const job = formatJobName(this.context.job);
    return new Set([
      ...[...owners.values()].flatMap((owner) => (owner?.job === job ? owner.uid : [])),
      ...(await this.claims.listOwnerUids(getUserManagedTables(owners))),
    ]);
  }

  /** Returns the comment for CREATE TABLE, which makes the new table job-managed. */
  formatNewComment(sourceComment = '', shadowId?: string, timeZone?: string): string {
    return setOwnerComment(
      escapeSourceComment(sourceComment),
      this.getOwnRecord(shadowId, timeZone),
    );
  }

  /** Makes this job the owner of its predecessor's `tables`, given with their time zones. */
  async takeOverTables(tables: Map<string, string | undefined>, execute: Execute): Promise<void> {
    const listedTables = await this.getTables([...tables.keys()]);
    await forEachConcurrently(listedTables, MAX_CONCURRENT_TABLES, async (table) => {
      await this.writeComment(table, this.getOwnRecord(undefined, tables.get(table.name)), execute);
    });
  }

  /**
   * Completes both records of those of `tables` that this job owns, as far as grants allow. A zone
   * in `tables` replaces the recorded one. Needs at most one load.
   */
  async recordTables(tables: Map<string, string | undefined>, execute: Execute): Promise<void> {
    const ownTables = (await this.listOwnTables([...tables.keys()])).map(
      ([table, owner]): [NamedTable, TableOwner] => [
        table,
        { ...owner, timeZone: tables.get(table.name) ?? owner.timeZone },
      ],
    );
    await this.writeOwners(ownTables);
    await this.restoreComments(ownTables, execute);
  }

  /** Records `table` again after another client has changed its identity, if its comment allows. */
  async renewRecord(table: string): Promise<void> {
    this.clearCache();
    await this.writeOwners(await this.listOwnTables([table]));
  }

  /** Runs `truncate`, which changes the identity of `tables`, and keeps their ownership. */
  async runTruncation(tables: string[], execute: Execute, truncate: () => Promise<void>) {
    this.clearCache();
    const ownTables = await this.listOwnTables(tables);
    await this.restoreComments(ownTables, execute);
    await truncate();
    await this.writeOwners(ownTables);
  }

  /** Returns the SQL with which the user makes `table` user-managed and keeps its `timeZone`. */
  async formatReleaseStatements(table: string, timeZone: string | undefined): Promise<string[]> {
    const [listedTable] = await this.getTables([table]);
    return [
      this.buildModifyComment(table, setTimeZoneComment('', timeZone)),
      ...(listedTable ? await this.owners.formatDeleteStatements(listedTable) : []),
    ];
  }

  /** Returns the zone that each of `tables` got as a job-managed table, even if since released. */
  async readCreatedTimeZones(tables: string[]): Promise<Map<string, string | undefined>> {
    const owners = await this.findOwners(tables);
    return new Map(
      (await this.getTables(tables)).map(({ name, comment }) => [
        name,
        owners.get(name)?.timeZone ?? parseTimeZoneComment(comment),
      ]),
    );
  }

  /** Returns the zones of user-managed `tables`. Release 0.1 loaded a table in `unrecordedZone`. */
  async readUserTimeZones(tables: string[], unrecordedZone: string) {
    const releasedZones = await this.readCreatedTimeZones(tables);
    return new Map([...releasedZones, ...(await this.timeZones.read(tables, unrecordedZone))]);
  }

  /** Records the `zones` of user-managed tables, if the user's grants allow it. */
  recordUserTimeZones(zones: Map<string, string>): Promise<void> {
    return this.timeZones.write(zones);
  }

  canRecordUserTimeZone(table: string): Promise<boolean> {
    return this.timeZones.isAccessible(table);
  }

  // The next five methods are for tables that the job did not create. See `TableClaims`.

  validateTables(
    tables: string[],
    startMode: StartMode,
    recoveryHint: string,
  ): Promise<Map<string, Problem>> {
    return this.claims.validateTables(tables, startMode, recoveryHint);
  }

  findPreviouslyClaimed(tables: string[]): Promise<Set<string>> {
    return this.claims.findPreviouslyClaimed(tables);
  }

  claimTables(tables: string[]): Promise<void> {
    return this.claims.claimTables(tables);
  }

  renewClaims(tables: string[]): Promise<void> {
    return this.claims.renewClaims(tables);
  }

  verifyClaims(activeTables: string[]): Promise<void> {
    this.needsCurrentClaims = true;
    return this.claims.verifyClaims(activeTables);
  }

  private resolveOwner(table: NamedTable): Promise<TableOwner | undefined> {
    return this.owners.resolveOwner(table, parseOwnerComment(table.comment));
  }

  private async listOwnTables(tables: string[]): Promise<[NamedTable, TableOwner][]> {
    const owners = await this.findOwners(tables);
    return (await this.getTables(tables)).flatMap((table): [NamedTable, TableOwner][] => {
      const owner = owners.get(table.name);
      return owner?.uid === this.context.job.uid ? [[table, owner]] : [];
    });
  }

  private getOwnRecord(shadowId: string | undefined, timeZone: string | undefined): TableOwner {
    const { job } = this.context;
    return { job: formatJobName(job), uid: job.uid, shadowId, timeZone };
  }

  private async writeOwners(tables: [NamedTable, TableOwner][]): Promise<void> {
    if (await this.owners.writeOwners(tables)) this.hasLedger = true;
  }

  private async restoreComments(tables: [NamedTable, TableOwner][], execute: Execute) {
    for (const [table, owner] of tables) {
      const commentOwner = parseOwnerComment(table.comment);
      if (commentOwner && isSameTimeZone(commentOwner.timeZone, owner.timeZone)) continue;
      await ignoreAccessDenied(this.writeComment(table, owner, execute));
    }
  }

  private writeComment({ name, comment }: NamedTable, owner: TableOwner, execute: Execute) {
    // Older versions report the table type in place of an empty comment.
    const text = comment === 'OLAP' ? '' : comment;
    return execute(this.buildModifyComment(name, setOwnerComment(text, owner)));
  }

  private buildModifyComment(table: string, comment: string): string {
    return buildModifyComment(this.doris.capabilities, { database: this.database, table }, comment);
  }

  private async listNames(): Promise<string[]> {
    return [...((await this.getListing())?.keys() ?? [])];
  }

  private async getTables(names: string[]): Promise<NamedTable[]> {
    if (names.length === 0) return [];
    const listing = await this.getListing();
    return names.flatMap((name) => {
      const table = listing?.get(normalizeTableName(this.doris.capabilities, name));
      return table ? { ...table, name } : [];
    });
  }

  private getListing(): Promise<Map<string, ListedTable> | undefined> {
    return (this.listing ??= this.readListing().catch((error: unknown) => {
      this.clearCache();
      throw error;
    }));
  }

  private async readListing(): Promise<Map<string, ListedTable> | undefined> {
    const listing = await listTables(this.doris, this.database);
    this.hasLedger = listing?.has(getLedgerTable(this.database).table) ?? false;
    return listing;
  }

  private openLedger(table: string, mustListAgain: () => boolean): Ledger {
    const { context, doris, database } = this;
    return new Ledger(context, doris, { database, table }, async () => {
      if (!this.hasLedger) await (mustListAgain() ? this.readListing() : this.getListing());
      return this.hasLedger;
    });
  }
}

export const getUserManagedTables = (owners: TableOwners): string[] =>
  [...owners].flatMap(([table, owner]) => (owner ? [] : table));
