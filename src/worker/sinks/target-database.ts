import { randomBytes } from 'crypto';
import * as ddl from '../../doris/ddl';
import { Doris, TableMissingError } from '../../doris/doris';
import { ignoreAccessDenied } from '../../doris/failures';
import { normalizeTableName, quoteTableName, TableName } from '../../doris/names';
import { describeTable, DorisColumn, DorisTable } from '../../doris/tables';
import { getShadowTableName, OwnershipContext, TableOwnership } from '../ownership/table-ownership';
import { getRequiredColumns } from './target-columns';
import type { TableMapping } from '../../cdc/table';

/** The Doris database that a job writes to. Each table that it creates is job-managed. */
export class TargetDatabase {
  readonly ownership: TableOwnership;

  constructor(
    private readonly context: OwnershipContext,
    private readonly doris: Doris,
    readonly database: string,
    private readonly runStatement: (statement: string) => Promise<unknown>,
    private readonly defaultProperties?: Record<string, string>,
  ) {
    this.ownership = new TableOwnership(context, doris, database);
  }

  /** Runs one write statement, after all earlier loads are visible. */
  readonly execute = (statement: string): Promise<unknown> =>
    this.runStatement(statement).finally(() => this.ownership.clearListing());

  withDatabase(database: string): TargetDatabase {
    const { context, doris, runStatement, defaultProperties } = this;
    return new TargetDatabase(context, doris, database, runStatement, defaultProperties);
  }

  getTableName(table: string): TableName {
    return { database: this.database, table };
  }

  findTable(table: string): Promise<DorisTable | undefined> {
    return describeTable(this.doris, this.getTableName(table));
  }

  async describeTable(table: string): Promise<DorisTable> {
    const found = await this.findTable(table);
    if (found) return found;
    throw new TableMissingError(
      `${quoteTableName(
        this.getTableName(table),
      )} no longer exists in Doris. Resync the table to recreate and load it.`,
    );
  }

  private async createTable(
    table: string,
    columns: DorisColumn[],
    model: ddl.TableOptions['model'],
    comment: string,
  ) {
    await this.execute(
      ddl.buildCreateTable(this.doris.capabilities, this.getTableName(table), columns, {
        model,
        comment,
        properties: this.context.job.spec.target.tableCreateProperties ?? this.defaultProperties,
      }),
    );
  }

  /** Creates a Unique Key table. Value columns are nullable because a delete has only its key. */
  async createMirrorTable(
    mapping: TableMapping,
    table = mapping.target.table,
    shadowId?: string,
  ): Promise<void> {
    const requiredColumns = getRequiredColumns(this.doris.capabilities, mapping);
    const columns = requiredColumns.map((column) => ({ ...column, nullable: !column.isKey }));
    const comment = this.ownership.formatNewComment(
      mapping.source.comment,
      shadowId,
      mapping.timeZone,
    );
    await this.createTable(table, columns, 'unique', comment);
    const { capabilities } = this.doris;
    // Backslashes in a column comment must not make ALTER_PRIV a requirement.
    for (const statement of ddl.buildRestoreComments(
      capabilities,
      this.getTableName(table),
      columns,
      'create',
    ))
      await ignoreAccessDenied(this.execute(statement));
  }

  async createShadowTable(mapping: TableMapping): Promise<string> {
    const shadowId = createShadowId();
    const shadow = getShadowTableName(mapping.target.table, shadowId);
    await this.createMirrorTable(mapping, shadow, shadowId);
    return shadow;
  }

  /** Creates a Duplicate Key table with a new name, and returns that name. */
  async createStagingTable(target: string, columns: DorisColumn[]): Promise<string> {
    const shadowId = createShadowId();
    const comment = this.ownership.formatNewComment('', shadowId);
    await this.createTable(getShadowTableName(target, shadowId), columns, 'duplicate', comment);
    return getShadowTableName(target, shadowId);
  }

  /** Bypasses the recycle bin: a shadow table is redundant and may have columns now excluded. */
  async dropShadowTablesExcept(inUse: (string | undefined)[]): Promise<void> {
    const kept = new Set(
      inUse.map((name) => name && normalizeTableName(this.doris.capabilities, name)),
    );
    for (const [table] of await this.ownership.listShadowTables()) {
      if (!kept.has(table)) await this.execute(ddl.buildForceDropTable(this.getTableName(table)));
    }
  }
}

const createShadowId = () => randomBytes(4).toString('hex');
