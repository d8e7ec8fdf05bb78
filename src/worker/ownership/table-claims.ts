import type { JobSpec } from '../../api/spec';
import { forEachConcurrently } from '../../common/async';
import { computeDigest } from '../../common/digest';
import { Problem, StallError } from '../../common/errors';
import type { Doris } from '../../doris/doris';
import { ignoreAccessDenied } from '../../doris/failures';
import { normalizeTableName, quoteTableName, quoteName, TableName } from '../../doris/names';
import { MAX_CONCURRENT_TABLES, hasRows } from '../../doris/tables';
import type { Reporter } from '../host/reporter';
import { Ledger, LedgerContext, LedgerFactory, getLedgerTable } from './ledger';
import { Owner, formatJobName } from './owner-comment';

/** Determines which rows a target table may already contain when the job adds it. */
export type StartMode =
  /** The job has no checkpoint, so it cannot have written to the table. */
  | 'noCheckpoint'
  /** The user asserts that the table is up to date as of the job's offset. */
  | 'userOffset'
  /** No rows from this job, which has a checkpoint but has not started loading. */
  | 'notStarted'
  /** No rows from this job, which has started loading other tables. */
  | 'addedTable'
  /** Rows from this job or its predecessor, which may be out of date. */
  | 'resync';

/** Whether the job is starting on a table whose earlier loads its checkpoint does not record. */
export function isMissingFromCheckpoint(
  owner: Owner,
  { uid }: { uid: string },
  startMode: StartMode,
): boolean {
  return startMode === 'noCheckpoint' || (startMode === 'notStarted' && owner.uid !== uid);
}

export function createCheckpointLostProblem(table: TableName, recoveryHint: string): Problem {
  return {
    reason: 'CheckpointLost',
    message:
      `${quoteTableName(
        table,
      )} was loaded by an earlier job with the same name, and this job does not ` +
      `have its checkpoint. ${recoveryHint}.`,
  };
}

export type OwnershipContext = LedgerContext & { reporter: Pick<Reporter, 'requests'> };

interface Claim extends Owner {
  /** True if the claim was made for a different statement or source than the job's current one. */
  wasEdited: boolean;
}

/** Shared by all jobs. A mirror claims a table; a SQL job claims (table, source, statement). */
export const CLAIMS_SCOPE = '/claims';
/** The tables that any version of a statement has written to under this job name. */
const BEGUN_SCOPE = 'begun';
/** Keeps the uid and name within the size of a ledger value. */
const MAX_NAME_LENGTH = 200;
const INTERVALS_BETWEEN_CHECKS = 3;

/** Returns the job's name as stored in a ledger value. */
export const getOwnerName = (job: LedgerContext['job']): string =>
  formatJobName(job).slice(0, MAX_NAME_LENGTH);

/** Returns the ledger key of a claim. SQL jobs conflict only if source and statement are equal. */
export function getClaimKey({ sql, source }: JobSpec, normalizedTable: string): string {
  if (sql === undefined) return normalizedTable;
  const { s3, mysql, postgres } = source;
  const database = mysql ?? postgres;
  const origin = database
    ? [database.jdbcUrl.split('?')[0], database.database, postgres?.schema, database.table]
    : [s3?.endpoint, s3?.uri];
  return `${normalizedTable}/${computeDigest(
    JSON.stringify([origin, sql.replace(/\s+/g, ' ').trim()]),
  )}`;
}

/**
 * Records in the ledger which job writes to each table that it did not create.
 * Another job may take over the claim on an empty table, which the previous owner detects in
 * `verifyClaims`. That is too late if `canDuplicateRows` is set, so the first claim then wins.
 */
export class TableClaims {
  private readonly name: string;
  private readonly claimedTables = new Set<string>();
  private ledger: Ledger | undefined;
  private nextCheckTime = 0;

  constructor(
    private readonly context: OwnershipContext,
    private readonly doris: Doris,
    private readonly database: string,
    private readonly openLedger: LedgerFactory,
    private readonly canDuplicateRows: boolean,
  ) {
    this.name = getOwnerName(context.job);
  }

  /** Returns the problems that block the job, by table. `recoveryHint` is for `CheckpointLost`. */
  async validateTables(
    tables: string[],
    startMode: StartMode,
    recoveryHint: string,
  ): Promise<Map<string, Problem>> {
    const { job, reporter } = this.context;
    const problems = new Map<string, Problem>();
    if (tables.length === 0) return problems;
    const owners = await this.readOwners(tables);
    const requiresKnownOrigin =
      ['noCheckpoint', 'notStarted'].includes(startMode) &&
      reporter.requests['existing-rows'] !== 'keep';
    const isOriginUnknown =
      requiresKnownOrigin && !(owners && (await this.getLedger(tables).isWritable()));

    await forEachConcurrently(tables, MAX_CONCURRENT_TABLES, async (table) => {
      const name = { database: this.database, table };
      const owner = owners?.get(table);
      const isOtherOwner = owner !== undefined && owner.job !== this.name;
      let problem: Problem | undefined;
      if (isOtherOwner) problem = this.createTableClaimedProblem(table, owner);
      else if (owner && isMissingFromCheckpoint(owner, job, startMode))
        problem = createCheckpointLostProblem(name, recoveryHint);
      else if (isOriginUnknown) problem = this.createUnknownOriginProblem(table, recoveryHint);
      if (
        problem &&
        ((isOtherOwner && this.canDuplicateRows) || (await hasRows(this.doris, name)))
      ) {
        problems.set(table, problem);
      }
    });
    return problems;
  }

  /** Returns those of `tables` that a job with this name has claimed. */
  async findPreviouslyClaimed(tables: string[]): Promise<Set<string>> {
    const owners = await this.readOwners(tables);
    return new Set(tables.filter((table) => owners?.get(table)?.job === this.name));
  }

  /** Returns the uids under which a job with this name has claimed any of `tables`. */
  async listOwnerUids(tables: string[]): Promise<string[]> {
    const owners = [...((await this.readOwners(tables))?.values() ?? [])];
    return owners.filter(({ job }) => job === this.name).map(({ uid }) => uid);
  }

  /** Claims `tables`, which passed `validateTables`, if the user's grants allow a ledger. */
  claimTables(tables: string[]): Promise<void> {
    return this.writeClaims(tables, this.canDuplicateRows);
  }

  /** Claims `tables` for a job that resumes from its checkpoint, possibly under a new uid. */
  renewClaims(tables: string[]): Promise<void> {
    return this.writeClaims(tables, true);
  }

  /** Throws a `StallError` if another job has claimed any of `activeTables`. Rate-limited. */
  async verifyClaims(activeTables: string[]): Promise<void> {
    const { spec, uid } = this.context.job;
    if (Date.now() < this.nextCheckTime) return;
    this.nextCheckTime = Date.now() + spec.properties.maxInterval * INTERVALS_BETWEEN_CHECKS * 1000;
    const owners = await this.readOwners(
      activeTables.filter((table) => this.claimedTables.has(table)),
    );
    this.throwIfOtherOwner(owners, (owner) => owner.uid !== uid);
  }

  private async writeClaims(tables: string[], failIfClaimed: boolean): Promise<void> {
    if (tables.length === 0) return;
    const { job } = this.context;
    const ledger = this.getLedger(tables);
    // A SQL job has one table. The label lets only one of two concurrent jobs claim it.
    const label = this.canDuplicateRows
      ? await ledger.findNextLabel(this.getKey(tables[0]))
      : undefined;
    const owners = await this.readOwners(tables);
    if (owners === undefined) return;
    if (failIfClaimed) this.throwIfOtherOwner(owners, (owner) => owner.job !== this.name);
    const tablesToClaim = tables.filter((table) => {
      const owner = owners.get(table);
      return owner?.uid !== job.uid || owner.wasEdited;
    });
    const value = `${job.uid} ${this.name}`;
    const rows = tablesToClaim.flatMap((table) => [
      { scope: CLAIMS_SCOPE, key: this.getKey(table), value },
      ...(job.spec.sql === undefined
        ? []
        : [{ scope: BEGUN_SCOPE, key: this.normalizeTableName(table), value }]),
    ]);
    if (rows.length > 0) await ignoreAccessDenied(ledger.write(rows, label));
    for (const table of tables) this.claimedTables.add(table);
  }

  private throwIfOtherOwner(
    owners: Map<string, Owner> | undefined,
    isOtherOwner: (owner: Owner) => boolean,
  ) {
    for (const [table, owner] of owners ?? []) {
      if (!isOtherOwner(owner)) continue;
      const { reason, message } = this.createTableClaimedProblem(table, owner);
      throw new StallError(reason, message);
    }
  }

  /** Returns `undefined` if `tables` is empty or the user cannot read the ledger. */
  private async readOwners(tables: string[]): Promise<Map<string, Claim> | undefined> {
    if (tables.length === 0) return undefined;
    const ledger = this.getLedger(tables);
    const keys = tables.map((table) => this.getKey(table));
    const claims = await ignoreAccessDenied(ledger.read(CLAIMS_SCOPE, keys));
    if (claims === undefined) return undefined;
    const unclaimed = tables
      .filter((_, index) => !claims.has(keys[index]))
      .map(this.normalizeTableName);
    const begunValues = await ledger.read(BEGUN_SCOPE, this.context.job.spec.sql ? unclaimed : []);
    const owners = new Map<string, Claim>();
    tables.forEach((table, index) => {
      const value = claims.get(keys[index]) ?? begunValues.get(this.normalizeTableName(table));
      if (value === undefined) return;
      const [uid, job = this.name] = value.split(' ');
      owners.set(table, { uid, job, wasEdited: !claims.has(keys[index]) });
    });
    return owners;
  }

  private getKey(table: string): string {
    return getClaimKey(this.context.job.spec, this.normalizeTableName(table));
  }

  private readonly normalizeTableName = (table: string) =>
    normalizeTableName(this.doris.capabilities, table);

  private getLedger([table]: string[]): Ledger {
    return (this.ledger ??= this.openLedger(table));
  }

  private createTableClaimedProblem(table: string, { job, uid }: Owner): Problem {
    const name = quoteTableName({ database: this.database, table });
    const qualifier =
      this.context.job.spec.sql === undefined ? '' : ', with the same statement and source';
    return {
      reason: 'TableClaimed',
      message:
        `${name} is owned by job ${job} (uid ${uid})${qualifier}. Delete one of the two jobs, or change ` +
        "its target table. If that job was deleted, resync this job or set that job's offset on it, and " +
        `release the table with: ${this.getLedger([table]).formatDeleteStatement(
          CLAIMS_SCOPE,
          this.getKey(table),
        )}`,
    };
  }

  private createUnknownOriginProblem(table: string, recoveryHint: string): Problem {
    const name = quoteTableName({ database: this.database, table });
    const ledger = quoteTableName(getLedgerTable(this.database));
    return {
      reason: 'CheckpointLost',
      message:
        `Target table ${name} was loaded before, and the job has no checkpoint. User ` +
        `"${this.doris.target.user}" cannot use ${ledger} (it needs SELECT_PRIV, CREATE_PRIV and ` +
        `LOAD_PRIV on ${quoteName(
          this.database,
        )} from the job's first start), so the origin of the ` +
        'rows is unknown. If no StreamingJob wrote them, set the annotation ' +
        `doris-streaming.dev/existing-rows=keep. Otherwise: ${recoveryHint}.`,
    };
  }
}
