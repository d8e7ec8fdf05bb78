import type { Account } from '../accounts';
import type { Cluster } from '../cluster';
import type { ResultSet, Value } from '../data/storage';
import type { Table } from '../data/table';
import { DorisError } from '../errors';
import type { Tokens } from './tokens';
import type { Variables } from './variables';

export type Reply =
  | ResultSet
  | { affectedRows?: number; warnings?: number; info?: string; dropReply?: boolean };

/** Runs a statement whose leading keywords have been read. */
export type StatementHandler = (
  tokens: Tokens,
  session: Session,
) => Promise<Reply | void> | Reply | void;

export type TableName = [database: string, table: string];

const VAR_STRING = 253;

export function createTextResult(names: string[], rows: Value[][]): ResultSet {
  return { fields: names.map((name) => ({ name, type: VAR_STRING })), rows };
}

export class Session {
  readonly variables: Variables;
  database?: string;
  computeGroup?: string;

  constructor(readonly cluster: Cluster, readonly account: Account, readonly id: number) {
    this.variables = cluster.globalVariables.createSessionCopy(cluster.version);
  }

  useDatabase(database: string): void {
    if (database !== 'information_schema') {
      if (!this.account.canSee(database)) throw this.account.createDatabaseDeniedError(database);
      this.cluster.getDatabase(database);
    }
    this.database = database;
  }

  getCurrentDatabase(): string {
    if (!this.database) throw new DorisError('No database selected', 1046);
    return this.database;
  }

  resolveTableName(path: string[]): TableName {
    const supportsCatalogs = this.cluster.version.isAtLeast('1.2');
    if (path.length > 3 || (path.length === 3 && !(supportsCatalogs && path[0] === 'internal'))) {
      throw new DorisError(`Catalog [${path[0]}] does not exist.`);
    }
    return [
      path.at(-2) ?? this.getCurrentDatabase(),
      this.cluster.normalizeTableName(path[path.length - 1]),
    ];
  }

  /** Looks up the table of a query or an INSERT. The newer planner has different error messages. */
  getTableForPlanner([database, name]: TableName): Table {
    const { databases, version } = this.cluster;
    if (version.isAtLeast('2.1') && !databases.get(database)?.has(name)) {
      throw new DorisError(
        databases.has(database)
          ? `Table [${name}] does not exist in database [${database}].`
          : `Database [${database}] does not exist.`,
      );
    }
    return this.cluster.getTable(database, name);
  }
}
