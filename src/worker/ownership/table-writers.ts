import { StallError } from '../../common/errors';
import type { Doris } from '../../doris/doris';
import { ignoreAccessDenied } from '../../doris/failures';
import {
  normalizeTableName,
  quoteTableName,
  quoteName,
  quoteText,
  TableName,
} from '../../doris/names';
import { hasRows } from '../../doris/tables';
import { CLAIMS_SCOPE, getClaimKey, getOwnerName } from './table-claims';
import { Ledger, LedgerContext, getLedgerTable } from './ledger';
import { RowScope, rowScopeSchema } from './row-scope';

/** The ledger scope for each claim's `RowScope`. A key is `<claim key> <RowScope as JSON>`. */
const WRITERS_SCOPE = '/writers';
const MAX_KEY_BYTES = 1024;
const CACHE_TTL_MS = 1000;
/** Replaces a statement's digest in the key for rows that no recorded job wrote. */
const UNATTRIBUTED = '0';
const WRITER_KEY_PATTERN = /^(.*?\/[0-9a-f]+) (\[.*\])$/s;
const STATEMENT_CLAIM_PATTERN = /^(.*)\/[0-9a-f]+$/s;

/** A mirror, or one version of a job's statement, whose rows a table may contain. */
export interface Writer {
  /** `namespace/name`, or `undefined` for rows that the table had before a job started on it. */
  job: string | undefined;
  /** `undefined` for a claim from a release that recorded no scope. */
  scope: RowScope | undefined;
  /** The statements with which the user deletes the record. */
  releaseStatements: string[];
}

export interface RecordedWriter extends Writer {
  table: string;
  claimKey: string;
  writerKey: string | undefined;
}

/** The jobs that write to the tables of one database, as the ledger records them. */
export class TableWriters {
  readonly ownName = getOwnerName(this.context.job);
  private ledger: Ledger | undefined;
  private cache: { writers: Promise<RecordedWriter[] | undefined>; readTime: number } | undefined;

  constructor(
    private readonly context: LedgerContext,
    private readonly doris: Doris,
    private readonly database: string,
  ) {}

  /** Returns `undefined` if the user may not read the ledger. The result is at most `maxAgeMs` old. */
  async listWriters(table: string, maxAgeMs = 0): Promise<RecordedWriter[] | undefined> {
    if (!this.cache || Date.now() - this.cache.readTime >= maxAgeMs) {
      this.cache = { writers: ignoreAccessDenied(this.readWriters(table)), readTime: Date.now() };
    }
    const name = normalizeTableName(this.doris.capabilities, table);
    return (await this.cache.writers)?.filter((writer) => writer.table === name);
  }

  /**
   * Returns why this job must not delete arbitrary rows of `table`, or `undefined` if it may. By
   * default, the checks of many tables or pages share one read of the ledger. A job that may not
   * read the ledger finds no conflict, because a mirror needs only LOAD_PRIV.
   */
  async findConflict(table: string, maxAgeMs = CACHE_TTL_MS): Promise<StallError | undefined> {
    const name = { database: this.database, table };
    const writers = (await this.listWriters(table, maxAgeMs)) ?? [];
    const otherWriters = writers.filter(({ job }) => job !== undefined && job !== this.ownName);
    if (otherWriters.length === 0 || !(await hasRows(this.doris, name))) return undefined;
    return this.createSharedTableError(name, otherWriters);
  }

  async assertSoleWriter(table: string, maxAgeMs?: number): Promise<void> {
    const conflict = await this.findConflict(table, maxAgeMs);
    if (conflict) throw conflict;
  }

  /** Records that the job's statement writes rows in `scope`. Returns false if a grant is missing. */
  async recordStatement(table: string, scope: RowScope): Promise<boolean> {
    const key = formatWriterKey(this.getOwnClaimKey(table), scope);
    const writers = await this.listWriters(table);
    if (writers?.some(({ job, writerKey }) => job === this.ownName && writerKey === key)) {
      return true;
    }
    return this.writeKeys(table, [key], `${this.context.job.uid} ${this.ownName}`);
  }

  /** Records that `table` has rows in `scope` that no recorded job wrote. */
  async recordUnattributedRows(table: string, scope: RowScope): Promise<void> {
    const claimKey = `${normalizeTableName(this.doris.capabilities, table)}/${UNATTRIBUTED}`;
    await this.writeKeys(table, [formatWriterKey(claimKey, scope)], this.context.job.uid);
  }

  /** Records that `table` no longer has rows of the job's earlier statements. */
  async markPreviousStatementsRemoved(table: string): Promise<void> {
    const current = this.getOwnClaimKey(table);
    const keys = ((await this.listWriters(table)) ?? [])
      .filter(({ job, claimKey }) => job === this.ownName && claimKey !== current)
      .map(({ claimKey, writerKey }) => writerKey ?? formatWriterKey(claimKey, []));
    if (keys.length > 0) await this.writeKeys(table, keys, '');
  }

  canWriteLedger(table: string): Promise<boolean> {
    return this.getLedger(table).isWritable();
  }

  hasLedger(table: string): Promise<boolean> {
    return this.getLedger(table).exists();
  }

  /** `others` is `undefined` if the job cannot use the ledger. */
  createSharedTableError(table: TableName, otherWriters: Writer[] | undefined): StallError {
    const { job } = this.context;
    const problem = `The job must delete its rows from ${quoteTableName(table)}, but cannot`;
    const resync =
      `Delete this job's outdated rows yourself, then run "streamingjob resync ${job.name} ` +
      '--keep-rows", which deletes no rows.';
    if (otherWriters === undefined) {
      const user = quoteText(this.doris.target.user);
      const ledger = quoteTableName(getLedgerTable(this.database));
      const grant = `GRANT SELECT_PRIV, CREATE_PRIV, LOAD_PRIV ON ${quoteName(this.database)}.*`;
      return new StallError(
        'TableShared',
        `${problem} distinguish them from the rows of other writers, because user ${user} cannot ` +
          `use ${ledger}. ${resync} To let the job use the ledger, run: ${grant} TO ${user}`,
      );
    }
    const owners = otherWriters.map(({ job: name }) =>
      name === undefined ? 'the rows that the table had before' : `the rows of job ${name}`,
    );
    const statements = otherWriters
      .flatMap(({ releaseStatements }) => releaseStatements)
      .join('; ');
    return new StallError(
      'TableShared',
      `${problem} distinguish them from ${[...new Set(owners)].join(' and ')}. ${resync} ` +
        'Jobs with spec.sql can distinguish their rows if each writes a different constant into one column.' +
        (statements &&
          ` If this job may delete those rows too, release the table with: ${statements}`),
    );
  }

  private async readWriters(table: string): Promise<RecordedWriter[]> {
    const ledger = this.getLedger(table);
    // Each read of a missing ledger would list the database's tables again.
    if (!(await ledger.exists())) return [];
    const claims = await ledger.readScope(CLAIMS_SCOPE);
    const createWriter = (
      claimKey: string,
      value: string,
      writerKey?: string,
      scope?: RowScope,
    ) => ({
      table: STATEMENT_CLAIM_PATTERN.exec(claimKey)?.[1] ?? claimKey,
      job: value.split(' ')[1],
      claimKey,
      writerKey,
      scope,
      releaseStatements: [
        ...(claims.has(claimKey) ? [ledger.formatDeleteStatement(CLAIMS_SCOPE, claimKey)] : []),
        ...(writerKey === undefined
          ? []
          : [ledger.formatDeleteStatement(WRITERS_SCOPE, writerKey)]),
      ],
    });

    const writers: RecordedWriter[] = [];
    const scopedClaims = new Set<string>();
    for (const [key, value] of await ledger.readScope(WRITERS_SCOPE)) {
      const [, claimKey, json] = WRITER_KEY_PATTERN.exec(key) ?? [];
      if (claimKey === undefined) continue;
      scopedClaims.add(claimKey);
      if (value !== '') writers.push(createWriter(claimKey, value, key, parseScope(json)));
    }
    for (const [key, value] of claims) {
      if (scopedClaims.has(key)) continue;
      // A mirror's claim is the table's name alone, and covers any row.
      const scope = STATEMENT_CLAIM_PATTERN.test(key) ? undefined : [];
      writers.push(createWriter(key, value, undefined, scope));
    }
    return writers;
  }

  private async writeKeys(table: string, keys: string[], value: string): Promise<boolean> {
    const rows = keys.map((key) => ({ scope: WRITERS_SCOPE, key, value }));
    const write = this.getLedger(table).write(rows);
    return (await ignoreAccessDenied(write.then(() => true))) ?? false;
  }

  private getOwnClaimKey(table: string): string {
    return getClaimKey(this.context.job.spec, normalizeTableName(this.doris.capabilities, table));
  }

  private getLedger(table: string): Ledger {
    const { context, doris, database } = this;
    return (this.ledger ??= new Ledger(context, doris, { database, table }));
  }
}

/** Omits trailing conditions that exceed MAX_KEY_BYTES. A wider scope protects more rows. */
function formatWriterKey(claimKey: string, scope: RowScope): string {
  const key = `${claimKey} ${JSON.stringify(scope)}`;
  const isWithinLimit = Buffer.byteLength(key) <= MAX_KEY_BYTES || scope.length === 0;
  return isWithinLimit ? key : formatWriterKey(claimKey, scope.slice(0, -1));
}

/** A scope that this release cannot parse matches any row. */
function parseScope(json: string): RowScope {
  try {
    return rowScopeSchema.parse(JSON.parse(json));
  } catch {
    return [];
  }
}
