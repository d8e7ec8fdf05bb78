import { StallError } from '../../common/errors';
import type { Connection } from './connection';
import type { Flavor } from './gtid';
import type { Pool } from './pool';
import { BinlogCoordinates, MysqlPosition, toPositionFields } from './position';

const VARIABLE_NAMES = [
  'basedir',
  'binlog_expire_logs_seconds',
  'binlog_format',
  'binlog_order_commits',
  'binlog_row_image',
  'binlog_row_value_options',
  'expire_logs_days',
  'gtid_mode',
  'log_bin',
  'log_replica_updates',
  'log_slave_updates',
  'lower_case_table_names',
  'partial_revokes',
  'read_only',
  'server_id',
  'server_uuid',
  'sync_binlog',
  'version',
] as const;

/** The available variables depend on the server's flavor and version. */
export type ServerVariables = Partial<Record<typeof VARIABLE_NAMES[number], string>>;

export interface BinlogFile {
  name: string;
  bytes: number;
}

export interface BinlogStatus extends BinlogCoordinates {
  /** The server's `binlog-do-db` and `binlog-ignore-db`. */
  onlyDatabases: string[];
  ignoredDatabases: string[];
}

export type Queryable = Pick<Connection, 'query'>;

async function runShowStatement<Name extends string>(
  session: Queryable,
  category: 'GLOBAL VARIABLES' | 'STATUS',
  names: readonly Name[],
): Promise<Partial<Record<Name, string>>> {
  const rows = await session.query<{ Variable_name: Name; Value: string }>(
    `SHOW ${category} WHERE Variable_name IN (?)`,
    [names],
  );
  const values: Partial<Record<Name, string>> = {};
  for (const row of rows) values[row.Variable_name] = row.Value;
  return values;
}

export const readVariables = (session: Queryable): Promise<ServerVariables> =>
  runShowStatement(session, 'GLOBAL VARIABLES', VARIABLE_NAMES);

/** The server that the source first connected to, with queries for its variables and binlog. */
export class MysqlServer {
  readonly flavor: Flavor;
  /** `server_uuid`, or `server_id` on MariaDB, where it is unique within a replication topology. */
  readonly identity: string;
  readonly usesGtids: boolean;
  private readonly identityVariable: 'server_id' | 'server_uuid';
  private readonly verifiedConnections = new WeakSet<Connection>();

  static async inspect(pool: Pool): Promise<MysqlServer> {
    return new MysqlServer(pool, await readVariables(pool));
  }

  private constructor(readonly pool: Pool, readonly variables: ServerVariables) {
    this.flavor = variables.version?.includes('MariaDB') ? 'mariadb' : 'mysql';
    this.identityVariable = this.flavor === 'mysql' ? 'server_uuid' : 'server_id';
    this.identity = variables[this.identityVariable] ?? '';
    this.usesGtids = this.flavor === 'mariadb' || variables.gtid_mode === 'ON';
  }

  isVersionAtLeast(major: number, minor: number): boolean {
    const [serverMajor, serverMinor] = (this.variables.version ?? '').split('.').map(Number);
    return serverMajor > major || (serverMajor === major && serverMinor >= minor);
  }

  /** MySQL 8.4 removed the statements with the MASTER and SLAVE keywords. */
  get hasReplicaSyntax(): boolean {
    return this.flavor === 'mysql' && this.isVersionAtLeast(8, 2);
  }

  /** Normalizes a database or table name for comparison, following `lower_case_table_names`. */
  normalizeName(name: string): string {
    return this.variables.lower_case_table_names === '0' ? name : name.toLowerCase();
  }

  isSameName(a: string, b: string): boolean {
    return this.normalizeName(a) === this.normalizeName(b);
  }

  /** Throws if the address now resolves to another server, where binlog offsets would differ. */
  query<T>(sql: string, values?: unknown[]): Promise<T[]> {
    return this.pool.withConnection(async (connection) => {
      await this.verifyIdentity(connection);
      return connection.query<T>(sql, values);
    });
  }

  async verifyIdentity(connection: Connection): Promise<void> {
    if (this.verifiedConnections.has(connection)) return;
    const [{ identity }] = await connection.query(`SELECT @@${this.identityVariable} AS identity`);
    if (identity !== this.identity) {
      throw new Error(
        `The server at the source's address changed from ${this.identity} to ${identity}`,
      );
    }
    this.verifiedConnections.add(connection);
  }

  async readGlobalVariable(variable: string): Promise<string> {
    const [{ value }] = await this.query<{ value: string }>(`SELECT @@global.${variable} AS value`);
    return value.replaceAll('\n', '');
  }

  readStatusVariables<Name extends string>(
    names: readonly Name[],
  ): Promise<Partial<Record<Name, string>>> {
    return runShowStatement(this, 'STATUS', names);
  }

  /** Returns committed GTIDs on MySQL. On MariaDB they are logged but possibly uncommitted. */
  readGtids(): Promise<string> {
    return this.readGlobalVariable(this.flavor === 'mysql' ? 'gtid_executed' : 'gtid_binlog_pos');
  }

  /** Returns the binlog end and filters. The last transactions may not be committed yet. */
  async readBinlogStatus(): Promise<BinlogStatus> {
    const [row] = await this.query<Record<string, string>>(
      this.hasReplicaSyntax ? 'SHOW BINARY LOG STATUS' : 'SHOW MASTER STATUS',
    );
    if (row === undefined) {
      throw new StallError('BinlogOff', 'The binlog is off. Start the server with log_bin.');
    }
    const splitList = (text: string) => text.split(',').filter(Boolean);
    return {
      file: row.File,
      offset: Number(row.Position),
      onlyDatabases: splitList(row.Binlog_Do_DB),
      ignoredDatabases: splitList(row.Binlog_Ignore_DB),
    };
  }

  /** Returns the files oldest first. */
  async listBinlogFiles(): Promise<BinlogFile[]> {
    const rows = await this.query<{ Log_name: string; File_size: string }>('SHOW BINARY LOGS');
    return rows.map((row) => ({ name: row.Log_name, bytes: Number(row.File_size) }));
  }

  /** Returns the position for `end`, which must be a binlog end that was just read. */
  async readPositionAt(end: BinlogCoordinates): Promise<MysqlPosition> {
    const gtidFields = this.usesGtids && { gtids: await this.readGtids() };
    return { server: this.identity, ...toPositionFields(end), ...gtidFields };
  }
}
