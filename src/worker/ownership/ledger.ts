import { randomBytes } from 'crypto';
import { splitIntoChunks } from '../../common/chunks';
import { computeDigest } from '../../common/digest';
import { StallError, toProblem } from '../../common/errors';
import { validateBackendAccess } from '../../doris/backend-check';
import { buildCreateDatabase, buildCreateTable } from '../../doris/ddl';
import type { Doris } from '../../doris/doris';
import { DENIED_REASON, LABEL_EXHAUSTED_REASON, ignoreAccessDenied } from '../../doris/failures';
import { getMaxTupleCount } from '../../doris/keys';
import { BASE_LOAD_TIMEOUT_SECONDS } from '../../doris/load-timeout';
import { quoteTableName, quoteText, TableName } from '../../doris/names';
import { describeTable, DorisColumn, listTables } from '../../doris/tables';
import { waitForLabel, LabelWaitContext } from '../delivery/wait-for-label';
import type { Host } from '../host/host';
import type { JobContext } from '../host/job-context';
import { formatJobName } from './owner-comment';

export type LedgerContext = Pick<JobContext, 'job'> &
  LabelWaitContext & {
    host: Pick<Host, 'confirmOwnership'>;
  };

export interface LedgerRow {
  /** Private to the job name, unless it starts with a slash. */
  scope: string;
  key: string;
  value: string;
}

/** Returns the ledger of the database that contains `table`. */
export type LedgerFactory = (table: string) => Ledger;

/** The scope of labels that were consumed so that no INSERT can use them. */
const REVOKED_SCOPE = 'revoked';

/** Labels that Doris rejects for every transaction. Module-level to persist across retries. */
const exhaustedLabels = new Set<string>();

const createColumn = (name: string, bytes: number, isKey: boolean): DorisColumn => ({
  name,
  type: { kind: 'varchar', bytes },
  nullable: !isKey,
  isKey,
});

/** The columns for `scope`, `key` and `value`. */
const COLUMNS = [
  createColumn('book', 400, true),
  createColumn('entry', 1024, true),
  createColumn('note', 255, false),
];

export const LEDGER_COLUMNS = COLUMNS.map(({ name }) => name);

export const getLedgerTable = (database: string): TableName => ({
  database,
  table: 'streamingjob_ledger',
});

/**
 * Stores state that is too large for a job's status or must outlive it, such as the keys of loaded
 * files, in a Unique Key table in the target database. Loads are fenced, as some overwrite entries.
 */
export class Ledger {
  readonly name: TableName;
  /** The label and time of the latest write. */
  lastWrite: { label: string; at: number } | undefined;

  private isKnownToExist = false;

  /**
   * The first write creates the ledger table in the database of `target`. `isListed` returns
   * whether that table exists, for a caller that has listed the database already.
   */
  constructor(
    private readonly context: LedgerContext,
    private readonly doris: Doris,
    private readonly target: TableName,
    private readonly isListed = async (table: string) =>
      (await listTables(doris, target.database))?.has(table) ?? false,
  ) {
    this.name = getLedgerTable(target.database);
  }

  /** Resolves once `rows` are visible to queries. */
  async write(
    rows: LedgerRow[],
    label = `sjob_ledger_${randomBytes(10).toString('hex')}`,
  ): Promise<void> {
    await this.ensureTable();
    const columns = LEDGER_COLUMNS;
    const load = this.doris.openLoad({ name: this.name, label, columns, tolerateBadRows: false });
    const lines = rows.map(({ scope, key, value }) =>
      JSON.stringify({ book: this.qualifyScope(scope), entry: key, note: value }),
    );
    try {
      await load.write(Buffer.from(`${lines.join('\n')}\n`));
      await load.accepted;
      await this.context.host.confirmOwnership();
    } catch (error) {
      load.abort();
      if (toProblem(error).reason === LABEL_EXHAUSTED_REASON) exhaustedLabels.add(label);
      throw error;
    }
    const { loadedRows, visible } = await load.finish();
    if (loadedRows !== rows.length) {
      throw new StallError(
        'LoadMiscounted',
        `Doris stored ${loadedRows} of ${rows.length} rows in ${quoteTableName(this.name)}.`,
      );
    }
    if (!visible) await this.waitUntilVisible(label);
    this.lastWrite = { label, at: Date.now() };
  }

  /**
   * Returns the label for the next write of a `key` that several jobs may contend for. Doris
   * accepts a label once, so that write fails if another job wrote the key after this call.
   */
  async findNextLabel(key: string): Promise<string> {
    for (let sequence = 0; ; sequence++) {
      const label = `sjob_claim_${computeDigest(key)}_${sequence}`;
      if (!exhaustedLabels.has(label) && !(await this.waitForLabelOutcome(label))) return label;
    }
  }

  /**
   * Waits for the load or INSERT with `label` in the ledger's database, and returns whether it
   * committed. It may belong to another job, so it is aborted only after `timeoutSeconds`.
   */
  async waitForLabelOutcome(
    label: string,
    timeoutSeconds = BASE_LOAD_TIMEOUT_SECONDS,
  ): Promise<boolean> {
    const { doris, name, context } = this;
    const abortTime = Date.now() + timeoutSeconds * 1000;
    const state = await waitForLabel(doris, name.database, label, 'running', context, abortTime);
    if (state === 'committed') await this.waitUntilVisible(label);
    return state === 'committed' || state === 'visible';
  }

  /** Returns the value of each of `keys` that exists in `scope`. */
  async read(scope: string, keys: string[]): Promise<Map<string, string>> {
    if (keys.length === 0 || !(await this.exists())) return new Map();
    const values = new Map<string, string>();
    for (const chunk of splitIntoChunks(keys, getMaxTupleCount(1))) {
      const rows = await this.doris.query(
        `SELECT entry, note ${this.formatFromClause(scope)} AND entry IN (${chunk
          .map(quoteText)
          .join(', ')})`,
      );
      for (const { entry, note } of rows) values.set(entry ?? '', note ?? '');
    }
    return values;
  }

  /** Returns the value of every key in `scope`. */
  async readScope(scope: string): Promise<Map<string, string>> {
    if (!(await this.exists())) return new Map();
    const rows = await this.doris.query(`SELECT entry, note ${this.formatFromClause(scope)}`);
    return new Map(rows.map(({ entry, note }) => [entry ?? '', note ?? '']));
  }

  async countEntries(scope: string): Promise<number> {
    if (!(await this.exists())) return 0;
    const [{ entries }] = await this.doris.query(
      `SELECT COUNT(*) AS entries ${this.formatFromClause(scope)}`,
    );
    return Number(entries);
  }

  /** Consumes `label` with a load that records the revocation. Fails if an INSERT has used it. */
  async revokeLabel(label: string): Promise<void> {
    await this.write([{ scope: REVOKED_SCOPE, key: label, value: '' }], label).catch(
      (error: unknown) => {
        if (!exhaustedLabels.has(label)) throw error;
      },
    );
  }

  /** `label` must be committed. */
  async isRevoked(label: string): Promise<boolean> {
    await this.waitUntilVisible(label);
    return (await this.read(REVOKED_SCOPE, [label])).size > 0;
  }

  /** Probes the user's privileges without side effects. */
  async isWritable(): Promise<boolean> {
    const { doris } = this;
    const { database, table } = this.name;
    if (await this.exists()) {
      const problem = await validateBackendAccess(doris, database, {
        table,
        columns: LEDGER_COLUMNS,
      });
      return problem?.reason !== DENIED_REASON;
    }
    // The database exists, so this only tests the privilege that CREATE TABLE needs.
    return (await ignoreAccessDenied(this.execute(buildCreateDatabase(database)))) !== undefined;
  }

  /** Returns SQL for the user to run, as does `formatDeleteStatement`. */
  formatInsertStatement({ scope, key, value }: LedgerRow): string {
    const values = [this.qualifyScope(scope), key, value].map(quoteText).join(', ');
    return `INSERT INTO ${quoteTableName(this.name)} VALUES (${values})`;
  }

  formatDeleteStatement(scope: string, key: string): string {
    return `DELETE ${this.formatFromClause(scope)} AND entry = ${quoteText(key)}`;
  }

  /** Waits while `label` is committed but not yet visible. */
  private async waitUntilVisible(label: string): Promise<void> {
    await waitForLabel(this.doris, this.name.database, label, 'committed', this.context);
  }

  async exists(): Promise<boolean> {
    return (this.isKnownToExist ||= await this.isListed(this.name.table));
  }

  private async ensureTable(): Promise<void> {
    if (await this.exists()) return;
    const { context, doris, name } = this;
    const { sql, target } = context.job.spec;
    // A mirror's properties apply to its target tables and may reference their columns.
    const configuredProperties = sql === undefined ? undefined : target.tableCreateProperties;
    // In cloud mode without a default storage vault, Doris creates no table that names none.
    const vaultProperties = Object.entries(target.tableCreateProperties ?? {}).filter(([key]) =>
      key.startsWith('storage_vault_'),
    );
    await this.execute(
      buildCreateTable(doris.capabilities, name, COLUMNS, {
        model: 'unique',
        comment: 'What StreamingJobs have loaded. Do not change it while they exist.',
        // The target's replication settings are equally durable and valid on this cluster.
        properties: configuredProperties ?? {
          ...(await describeTable(doris, this.target))?.replication,
          ...Object.fromEntries(vaultProperties),
        },
      }),
    );
    this.isKnownToExist = true;
  }

  private execute(statement: string) {
    return this.doris.runFenced(
      () => this.context.host.confirmOwnership(),
      (session) => session.execute(statement),
    );
  }

  private qualifyScope(scope: string): string {
    return scope.startsWith('/') ? scope : `${formatJobName(this.context.job)}/${scope}`;
  }

  private formatFromClause(scope: string): string {
    return `FROM ${quoteTableName(this.name)} WHERE book = ${quoteText(this.qualifyScope(scope))}`;
  }
}
