import { Account } from './accounts';
import type { MariadbAddress, Storage } from './data/storage';
import { allocateId, Table } from './data/table';
import { DorisError } from './errors';
import { FaultInjector } from './faults';
import { Variables } from './sql/variables';
import { RecycleBin } from './recycle-bin';
import { TransactionManager } from './transactions';
import { Version } from './version';

export interface ClusterOptions {
  /** `1.1`, `1.2`, `2.0`, `2.1`, `3.0`, `3.1`, `4.0`, `4.1`, or `4.x` for the newest. */
  version?: string;
  /** Enables cloud mode. The first is the default group. */
  computeGroups?: string[];
  /** The backend count, which limits a table's `replication_num`. Defaults to 1. */
  backends?: number;
  /** FE's `enable_unicode_name_support`. */
  unicodeNames?: boolean;
  /** FE's `lower_case_table_names = 1`. */
  lowerCaseNames?: boolean;
  /** The global `sql_mode`. It is only reported, and affects no statement. */
  sqlMode?: string;
  /** The duration of a schema change that rewrites a table. Defaults to 300. */
  schemaChangeMs?: number;
  /** Counts loaded rows and discards them. */
  sink?: {
    /** The duration of each load's commit. Loads commit concurrently, also into one table. */
    latencyMs?: number;
    /** The rate at which each load's body is read. Unlimited by default. */
    bytesPerSecond?: number;
  };
  /** PEM text. If set, TLS is required for HTTP and optional on the SQL port. */
  certificate?: { key: string; cert: string };
  password: string;
  ports: Record<'httpPort' | 'backendPort' | 'queryPort' | 'controlPort', number>;
  mariadb: MariadbAddress;
}

export interface SchemaChangeJob {
  id: number;
  table: Table;
  state: 'PENDING' | 'WAITING_TXN' | 'RUNNING' | 'FINISHED' | 'CANCELLED';
  message: string;
  createdAt: number;
  finishedAt?: number;
}

export interface StatementRecord {
  user: string;
  connection: number;
  sql: string;
  error?: string;
}

/** The state that the frontend, the backend and the SQL port share. */
export class Cluster {
  readonly version: Version;
  readonly globalVariables: Variables;
  readonly faults = new FaultInjector();
  readonly transactions: TransactionManager;
  readonly recycleBin: RecycleBin;
  readonly databases = new Map<string, Map<string, Table>>();
  readonly accounts = new Map<string, Account>();
  readonly schemaChanges: SchemaChangeJob[] = [];
  readonly statements: StatementRecord[] = [];
  readonly errorLogs = new Map<string, string>();
  readonly backend = { up: true };

  constructor(readonly options: ClusterOptions, readonly storage: Storage) {
    this.version = new Version(options.version, options.computeGroups !== undefined);
    this.globalVariables = new Variables(this.version, options);
    this.transactions = new TransactionManager(this.version, this.faults);
    this.recycleBin = new RecycleBin(this.version, storage);
    const root = new Account('root', options.password);
    root.grants.push({ privilege: 'ADMIN', database: '*', table: '*' });
    this.accounts.set(root.name, root);
  }

  getDatabase(name: string): Map<string, Table> {
    const tables = this.databases.get(name);
    if (!tables) throw new DorisError(`Unknown database '${name}'`, 1049);
    return tables;
  }

  normalizeTableName(tableName: string): string {
    return this.options.lowerCaseNames ? tableName.toLowerCase() : tableName;
  }

  getTable(databaseName: string, name: string): Table {
    const found = this.getDatabase(databaseName).get(this.normalizeTableName(name));
    if (!found) throw new DorisError(`Unknown table '${name}'`, 1051);
    return found;
  }

  dropTable(droppedTable: Table): void {
    this.getDatabase(droppedTable.database).delete(droppedTable.name);
    droppedTable.state = 'DROPPED';
    void droppedTable.enqueueWrite(async () => this.storage.scheduleDrop(droppedTable.storage));
  }

  /** Returns the compute group that runs the account's work, or `undefined` outside cloud mode. */
  resolveComputeGroup(account: Account, requestedGroup?: string): string | undefined {
    const groups = this.options.computeGroups;
    if (!groups) return undefined;
    const group =
      requestedGroup ?? groups.find((name) => account.canUseComputeGroup(name)) ?? groups[0];
    if (!groups.includes(group)) throw new DorisError(`Compute Group ${group} not exist`);
    if (!account.canUseComputeGroup(group)) {
      throw new DorisError(`USAGE denied to user ${account.identity} for cloud cluster '${group}'`);
    }
    return group;
  }

  requireBackend(): void {
    if (!this.backend.up)
      throw new DorisError(
        'No backend available for load, please check the status of your backends.',
      );
  }

  /** Returns the URL of `path` on the backend. */
  getBackendUrl(path: string, userInfo = ''): string {
    const [scheme, host] = this.options.certificate
      ? ['https', 'localhost']
      : ['http', '127.0.0.1'];
    return `${scheme}://${userInfo}${host}:${this.options.ports.backendPort}${path}`;
  }

  /** Stores the error log of rejected rows, and returns its URL. */
  publishErrorLog(lines: string[]): string {
    const file = `__shard_0/error_log_insert_stmt_${allocateId()}`;
    this.errorLogs.set(file, `${lines.join('\n')}\n`);
    return this.getBackendUrl(`/api/_load_error_log?file=${file}`);
  }
}
