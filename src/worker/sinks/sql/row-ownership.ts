import type { Doris } from '../../../doris/doris';
import { quoteTableName } from '../../../doris/names';
import { DorisTable, hasMatchingRows, hasRows } from '../../../doris/tables';
import type { TableOwnership } from '../../ownership/table-ownership';
import { formatScopes, formatTestedValue, getKeyScope, RowScope } from '../../ownership/row-scope';
import type { TableWriters, Writer } from '../../ownership/table-writers';
import type { JobContext } from '../../host/job-context';
import { getDatabaseSpec, isPosition } from '../../tables/database-spec';
import type { JobStatement } from '../../statements/job-statement';
import { getStatementScope } from '../../statements/statement-scope';
import type { LoadCounter } from './load-counter';
import type { LoadRoute } from './load-route';

export type DeletionPlan = 'none' | 'truncate' | { condition: string };

interface OwnershipInfo {
  /** The scopes of the job's current statement and of its earlier statements. */
  ownScopes: RowScope[];
  otherWriters: Writer[];
  isRecorded: boolean;
}

const getScopes = (writers: Writer[]) => writers.flatMap(({ scope }) => (scope ? [scope] : []));

/** Identifies the job's rows in a Unique Key table that other jobs may write to. */
export class RowOwnership {
  private scope: RowScope = [];
  private isRecorded = false;
  private nextAttemptTime = 0;

  constructor(
    private readonly context: JobContext,
    private readonly doris: Doris,
    private readonly statement: JobStatement,
    private readonly tableOwnership: TableOwnership,
    private readonly writers: TableWriters,
    private readonly loadCounter: LoadCounter,
  ) {}

  /** Runs `acquireOwnership` and records the job as a writer. Call before the first load. */
  async register(acquireOwnership: () => Promise<void>): Promise<void> {
    const table = await this.statement.describeTarget(this.doris);
    const scope = (this.scope = await getStatementScope(this.doris, this.statement, table));
    const ownership = await this.readOwnership(table, scope);
    if (ownership && (await this.hasUnattributedRows(table, ownership))) {
      await this.writers.recordUnattributedRows(table.name.table, getKeyScope(table, scope));
    }
    await acquireOwnership();
    this.isRecorded = await this.writers.recordStatement(table.name.table, scope);
    // With CREATE_PRIV and without SELECT_PRIV, the job has created a ledger that it cannot read.
    if (this.isRecorded && (await this.writers.listWriters(table.name.table))) {
      this.loadCounter.stop();
    } else if (!this.loadCounter.isStarted) {
      const ownsExistingRows =
        this.context.reporter.hasLoaded ||
        this.startsAtPosition ||
        !(await hasRows(this.doris, table.name));
      await this.loadCounter.start({ ownsExistingRows });
    }
  }

  /** A job without CREATE_PRIV can register only after another job has created the ledger. */
  async retryRegistration(): Promise<void> {
    if (this.isRecorded || Date.now() < this.nextAttemptTime) return;
    this.nextAttemptTime = Date.now() + this.context.job.spec.properties.maxInterval * 3000;
    if (await this.writers.hasLedger(this.statement.target.table)) {
      await this.register(async () => undefined);
    }
  }

  /** Returns how to delete all of the job's rows. Stalls if that could delete another writer's row. */
  async planDeletion({ table, isDirect }: LoadRoute): Promise<DeletionPlan> {
    const { doris, writers } = this;
    if (!(await hasRows(doris, table.name))) return 'none';
    this.tableOwnership.clearCache();
    const scope = await getStatementScope(doris, this.statement, table);
    const ownership = await this.readOwnership(table, scope);
    if (!ownership || !(ownership.isRecorded || (await writers.canWriteLedger(table.name.table)))) {
      const isSoleWriter =
        isDirect &&
        !(await this.tableOwnership.findOwner(table)) &&
        !(await this.loadCounter.hasOtherLoads());
      if (isSoleWriter && !ownership?.otherWriters.length) return 'truncate';
      throw writers.createSharedTableError(table.name, undefined);
    }

    const { ownScopes, otherWriters } = ownership;
    const conflicts = await this.findUnscopedConflicts(table, ownership);
    if (await this.hasUnattributedRows(table, ownership)) {
      conflicts.push({ job: undefined, scope: undefined, releaseStatements: [] });
    }
    for (const otherWriter of otherWriters) {
      const overlap =
        otherWriter.scope && [ownScopes, [otherWriter.scope]].map((s) => formatScopes(table, s));
      if (overlap && (await hasMatchingRows(doris, table.name, overlap.join(' AND '))))
        conflicts.push(otherWriter);
    }
    if (conflicts.length > 0) throw writers.createSharedTableError(table.name, conflicts);
    const condition = formatDeletableRows(table, ownership);
    return condition === undefined ? 'truncate' : { condition };
  }

  /**
   * Returns a predicate for the rows that a constant outside the key attributes to another job. That
   * job may write a key that this one deletes. Returns `undefined` if there is no such job.
   */
  async formatProtectedRows(table: DorisTable): Promise<string | undefined> {
    const maxAgeMs = this.context.job.spec.properties.maxInterval * 1000;
    const { ownScopes = [], otherWriters = [] } =
      (await this.readOwnership(table, this.scope, maxAgeMs)) ?? {};
    const scopes = getScopes(otherWriters).filter(
      (scope) => getKeyScope(table, scope).length < scope.length,
    );
    if (scopes.length === 0) return undefined;
    return `${formatScopes(table, scopes)} AND NOT ${formatScopes(table, ownScopes)}`;
  }

  /** Returns `undefined` if the user may not read the ledger. */
  private async readOwnership(
    table: DorisTable,
    scope: RowScope,
    maxAgeMs = 0,
  ): Promise<OwnershipInfo | undefined> {
    const recordedWriters = await this.writers.listWriters(table.name.table, maxAgeMs);
    if (recordedWriters === undefined) return undefined;
    const allWriters: Writer[] = recordedWriters.map((writer) => {
      // Key expressions change only with a resync, so a later statement has the same key scope.
      const laterScope = recordedWriters.find(
        ({ job, scope: knownScope }) => job === writer.job && knownScope,
      )?.scope;
      return { ...writer, scope: writer.scope ?? (laterScope && getKeyScope(table, laterScope)) };
    });
    const owner = await this.tableOwnership.findOwner(table);
    if (owner) {
      const releaseStatements = await this.tableOwnership.formatReleaseStatements(
        table.name.table,
        owner.timeZone,
      );
      allWriters.push({ job: owner.job, scope: [], releaseStatements });
    }
    const ownWriters = allWriters.filter(({ job }) => job === this.writers.ownName);
    return {
      ownScopes: [scope, ...getScopes(ownWriters)],
      otherWriters: allWriters.filter((writer) => !ownWriters.includes(writer)),
      isRecorded: ownWriters.length > 0,
    };
  }

  /** With a position as `offset`, the user confirms that the existing rows are from this source. */
  private get startsAtPosition(): boolean {
    return isPosition(getDatabaseSpec(this.context.job.spec).offset);
  }

  private async hasUnattributedRows(table: DorisTable, ownership: OwnershipInfo): Promise<boolean> {
    if (ownership.isRecorded || this.startsAtPosition) return false;
    if (this.loadCounter.isStarted && !(await this.loadCounter.hasOtherLoads())) return false;
    if (ownership.otherWriters.some(({ scope }) => scope === undefined)) return false;
    return this.hasDeletableRows(table, ownership);
  }

  private hasDeletableRows(table: DorisTable, ownership: OwnershipInfo): Promise<boolean> {
    const condition = formatDeletableRows(table, ownership);
    return condition === undefined
      ? hasRows(this.doris, table.name)
      : hasMatchingRows(this.doris, table.name, condition);
  }

  /**
   * Release 0.1.0 recorded no scope, and jobs with different key constants could share a table.
   * Such jobs do not conflict if the table contains a distinct unknown constant for each of them.
   */
  private async findUnscopedConflicts(
    table: DorisTable,
    ownership: OwnershipInfo,
  ): Promise<Writer[]> {
    const unscopedWriters = ownership.otherWriters.filter(({ scope }) => scope === undefined);
    const keyScopes = ownership.ownScopes.map((scope) => getKeyScope(table, scope));
    if (unscopedWriters.length === 0 || keyScopes.some((scope) => scope.length === 0))
      return unscopedWriters;
    const jobCount = new Set(unscopedWriters.map(({ job }) => job)).size;
    const knownRows = formatScopes(table, [...keyScopes, ...getScopes(ownership.otherWriters)]);
    const constants = await this.doris.query(
      `SELECT DISTINCT ${keyScopes[0].map(formatTestedValue).join(', ')} ` +
        `FROM ${quoteTableName(table.name)} WHERE NOT ${knownRows} LIMIT ${jobCount}`,
    );
    return constants.length < jobCount ? unscopedWriters : [];
  }
}

/** Matches rows with the job's key constants in no other scope. `undefined` means all rows. */
function formatDeletableRows(table: DorisTable, { ownScopes, otherWriters }: OwnershipInfo) {
  const keyScopes = ownScopes.map((scope) => getKeyScope(table, scope));
  if (otherWriters.length === 0 && keyScopes.some((scope) => scope.length === 0)) return undefined;
  return `${formatScopes(table, keyScopes)} AND NOT ${formatScopes(
    table,
    getScopes(otherWriters),
  )}`;
}
