import type { Credentials } from '../api/credentials';
import type { TargetSpec } from '../api/spec';
import { StallError } from '../common/errors';
import { registerSecret } from '../common/redact';
import { Capabilities, detectCapabilities } from './capabilities';
import { RequestInfo, classifyError } from './failures';
import { HttpClient, parseResponse } from './http-client';
import { LoadRoutes } from './load-routes';
import { LoadTimeout } from './load-timeout';
import { quoteTableName, quoteName, quoteText, TableName } from './names';
import { buildSessionReset, buildSetStatement } from './session-variables';
import { RawRow, ResultSet, Row, SqlAddress, SqlConnection, SqlResult } from './sql-connection';
import { StreamLoad } from './stream-load';

export { TableMissingError } from './failures';
export type { LoadResult } from './load-response';
export type { Row, SqlResult } from './sql-connection';
export { StreamLoad } from './stream-load';

/** Doris drops a connection this long after its last statement began. It checks every second. */
const WAIT_TIMEOUT_SECONDS = 5;
/** A worker that lost ownership of the job this long ago can start no more statements. */
export const FENCE_SECONDS = WAIT_TIMEOUT_SECONDS + 2;

const QUERY_TIMEOUT_SECONDS = 300;
const SET_UP_TIMEOUT_SECONDS = 30;
const MAX_IDLE_CONNECTIONS = 4;

export type LabelState = 'unknown' | 'running' | 'committed' | 'visible' | 'aborted';

const LABEL_STATES: Record<string, LabelState | undefined> = {
  UNKNOWN: 'unknown',
  PREPARE: 'running',
  PRECOMMITTED: 'running',
  COMMITTED: 'committed',
  VISIBLE: 'visible',
  ABORTED: 'aborted',
};

export interface LoadRequest {
  name: TableName;
  label: string;
  /** The keys of each JSON line, including the delete sign if it is used. */
  columns: string[];
  /** Additional columns, each with the same value in every row. */
  constants?: Record<string, string>;
  /** Evaluates defaults such as CURRENT_TIMESTAMP in the cluster's time zone instead of UTC. */
  usesClusterZone?: boolean;
  tolerateBadRows: boolean;
  /** Supplies the load's timeout, and records its result. Without it, the base timeout applies. */
  timeout?: LoadTimeout;
}

export interface SqlSession {
  execute(sql: string): Promise<SqlResult>;
}

export interface SessionOptions {
  /** The database of unqualified table names. */
  database?: string;
  variables?: Record<string, string>;
  /** The timeout for each statement's response. */
  timeoutSeconds?: number;
}

/** A Doris cluster: Stream Load over HTTP, and SQL over its query port. */
export class Doris {
  private readonly loads = new Set<StreamLoad>();
  private readonly connections = new Set<SqlConnection>();
  private readonly idleConnections: SqlConnection[] = [];
  private readonly routes = new LoadRoutes(this.target);
  private isClosed = false;

  private constructor(
    readonly capabilities: Capabilities,
    /** The cluster's `time_zone`. */
    readonly timeZone: string,
    readonly target: TargetSpec,
    private readonly computeGroup: string | undefined,
    /** The statements that initialize each connection. */
    private readonly initStatements: string[],
    private readonly address: SqlAddress,
    private readonly client: HttpClient,
  ) {}

  static async connect(
    target: TargetSpec,
    computeGroup: string | undefined,
    credentials: Credentials,
  ): Promise<Doris> {
    const { user, queryPort: port } = target;
    const url = new URL(target.url);
    const password = await credentials.getSecret(target.passwordSecretRef);
    registerSecret(password);
    const ca = await credentials.getCertificate(target.tls?.ca);
    const host = url.hostname.replace(/^\[|\]$/g, '');
    const tls = target.tls || url.protocol === 'https:' ? { ca } : undefined;
    const address = { host, port, user, password, tls };

    const connection = new SqlConnection(address);
    const { rows } = await connection
      .query('SHOW VARIABLES', SET_UP_TIMEOUT_SECONDS)
      .finally(() => connection.close());
    const variables = new Map(rows.map((row) => [row.Variable_name ?? '', row.Value]));
    const capabilities = detectCapabilities(variables.get('version_comment') ?? '', variables);
    if (computeGroup !== undefined && !capabilities.cloud) {
      throw new StallError(
        'ComputeGroupUnusable',
        'This Doris does not separate compute from storage. Remove properties.computeGroup.',
      );
    }
    const client = new HttpClient(user, password, ca);
    const initStatements = [
      ...(computeGroup === undefined ? [] : [`USE @${quoteName(computeGroup)}`]),
      buildSessionReset(variables),
    ];
    // In Doris, CST and PRC are aliases of Asia/Shanghai.
    const timeZone = (variables.get('time_zone') ?? 'UTC').replace(/^(CST|PRC)$/i, 'Asia/Shanghai');
    return new Doris(capabilities, timeZone, target, computeGroup, initStatements, address, client);
  }

  openLoad(request: LoadRequest): StreamLoad {
    const { name, label, columns, constants = {}, usesClusterZone, tolerateBadRows } = request;
    const constantMappings = Object.entries(constants).map(
      ([key, text]) => `${quoteName(key)}=${quoteText(text)}`,
    );
    const route = this.routes.selectRoute();
    const load = new StreamLoad(this.client, {
      url: buildApiUrl(route.server, name.database, name.table, '_stream_load'),
      headers: {
        label,
        format: 'json',
        read_json_by_line: 'true',
        // Without it, the JSON parser of older versions rounds numbers through a double.
        num_as_string: 'true',
        columns: [...columns.map(quoteName), ...constantMappings].join(','),
        strict_mode: String(this.target.load.strictMode),
        max_filter_ratio: tolerateBadRows ? '1' : '0',
        timezone: usesClusterZone ? this.timeZone : '+00:00',
        // Without it, 4.1 ignores the label of a chunked load, and may use the table's own mode.
        group_commit: 'off_mode',
        ...this.computeGroupHeader,
      },
      timeout: request.timeout ?? new LoadTimeout(),
      requestInfo: this.createRequestInfo(`the load into ${quoteTableName(name)}`, name.database),
      tolerateBadRows,
      isRunning: async () => (await this.getLabelState(name.database, label)) === 'running',
      onSuccess: (backend) => this.routes.recordSuccess(route, backend),
    });
    this.loads.add(load);
    void load.closed.then(() => this.loads.delete(load));
    if (this.isClosed) load.abort();
    return load;
  }

  /** Returns `unknown` for a label that was never used or has expired. */
  async getLabelState(database: string, label: string): Promise<LabelState> {
    const url = buildApiUrl(this.target.url, database, 'get_load_state');
    url.searchParams.set('label', label);
    const requestInfo = this.createRequestInfo(
      `to look up a label in ${quoteName(database)}`,
      database,
    );
    const reply = await this.client.get(url);
    const { msg, data } = parseResponse<{ msg?: string; data?: string }>(reply, url, requestInfo);
    // With separated storage, an unknown label is an error.
    if (data?.endsWith(`Label [${label}] has not found`)) return 'unknown';
    const state = LABEL_STATES[data ?? ''];
    if (state === undefined) throw classifyError(`${msg}: ${data}`, requestInfo, 'retry');
    return state;
  }

  /**
   * Requests an abort of the running transaction with `label`. Only `getLabelState` confirms it.
   */
  async abortTransaction(database: string, label: string): Promise<void> {
    const url = buildApiUrl(this.routes.selectRoute().server, database, '_stream_load_2pc');
    const headers = { label, txn_operation: 'abort', ...this.computeGroupHeader };
    const requestInfo = this.createRequestInfo(`to abort label ${label}`, database);
    const reply = await this.client.send('PUT', url, headers);
    const { status, msg } = parseResponse<{ status?: string; msg?: string }>(
      reply,
      url,
      requestInfo,
    );
    if (status !== 'Success') throw classifyError(msg ?? '', requestInfo, 'retry');
  }

  /** For read-only statements. Each value is the text that Doris sent. */
  async query(sql: string): Promise<Row[]> {
    return (await this.queryResultSet(sql)).rows;
  }

  /** Like `query`, but also returns the column names. */
  queryResultSet(sql: string): Promise<ResultSet> {
    return this.withPooledConnection((connection) => connection.query(sql, QUERY_TIMEOUT_SECONDS));
  }

  /** Like `query`, on a dedicated connection with `options`. */
  async queryInSession(sql: string, options: SessionOptions): Promise<Row[]> {
    const { database, variables, timeoutSeconds = QUERY_TIMEOUT_SECONDS } = options;
    const connection = await this.openConnection([this.buildSessionSetUp(variables)], database);
    const result = connection
      .query(sql, timeoutSeconds)
      .finally(() => this.closeConnection(connection));
    return (await result).rows;
  }

  /** Streams rows to `onRow` without buffering. After a reconnect, the first rows may repeat. */
  scan(sql: string, onRow: (row: RawRow) => void): Promise<number> {
    return this.withPooledConnection((connection) =>
      connection.scan(sql, QUERY_TIMEOUT_SECONDS, onRow),
    );
  }

  /**
   * Runs statements that write. Each gets a connection that was opened before `confirmOwnership`
   * was last called, and that Doris soon closes if idle. So a worker that is suspended after the
   * confirmation cannot start its statement later than FENCE_SECONDS after losing ownership.
   */
  async runFenced<T>(
    confirmOwnership: () => Promise<void>,
    action: (session: SqlSession) => Promise<T>,
    { database, variables, timeoutSeconds = QUERY_TIMEOUT_SECONDS }: SessionOptions = {},
  ): Promise<T> {
    const setUpStatements = [
      this.buildSessionSetUp({ ...variables, wait_timeout: String(WAIT_TIMEOUT_SECONDS) }),
    ];
    const openedConnections: SqlConnection[] = [];
    const openConfirmedConnection = async () => {
      const connection = await this.openConnection(setUpStatements, database);
      openedConnections.push(connection);
      await confirmOwnership();
      return connection;
    };
    try {
      const unusedConnections = [await openConfirmedConnection()];
      return await action({
        execute: async (sql) => {
          const connection = unusedConnections.pop() ?? (await openConfirmedConnection());
          return connection
            .execute(sql, timeoutSeconds)
            .finally(() => this.closeConnection(connection));
        },
      });
    } finally {
      openedConnections.forEach((connection) => this.closeConnection(connection));
    }
  }

  /** Aborts open loads, and fails statements that are waiting for a response. */
  async close(): Promise<void> {
    this.isClosed = true;
    this.idleConnections.length = 0;
    this.connections.forEach((connection) => this.closeConnection(connection));
    this.loads.forEach((load) => load.abort());
    this.client.close();
    await Promise.all([...this.loads].map((load) => load.closed));
  }

  private buildSessionSetUp(variables: Record<string, string> = {}): string {
    const unicode = this.capabilities.unicodeNames && { enable_unicode_name_support: 'true' };
    return buildSetStatement(Object.entries({ ...unicode, ...variables }));
  }

  private async withPooledConnection<T>(
    query: (connection: SqlConnection) => Promise<T>,
  ): Promise<T> {
    const reusedConnection = this.idleConnections.pop();
    const connection = reusedConnection ?? (await this.openConnection([]));
    try {
      // A frontend other than the master may not have replayed the latest loads and DDL yet.
      await connection.execute('SYNC', SET_UP_TIMEOUT_SECONDS);
      return await query(connection);
    } catch (error) {
      // Doris or the network may have dropped the connection while it was idle.
      if (reusedConnection && !reusedConnection.isUsable) return this.withPooledConnection(query);
      throw error;
    } finally {
      if (connection.isUsable && this.idleConnections.length < MAX_IDLE_CONNECTIONS)
        this.idleConnections.push(connection);
      else this.closeConnection(connection);
    }
  }

  private async openConnection(
    setUpStatements: string[],
    database?: string,
  ): Promise<SqlConnection> {
    if (this.isClosed) throw new Error('The connection to Doris is closed');
    const connection = new SqlConnection(this.address);
    this.connections.add(connection);

    try {
      if (database !== undefined) await connection.useDatabase(database, SET_UP_TIMEOUT_SECONDS);
      for (const sql of [...this.initStatements, ...setUpStatements])
        await connection.execute(sql, SET_UP_TIMEOUT_SECONDS);
      return connection;
    } catch (error) {
      this.closeConnection(connection);
      throw error;
    }
  }

  private closeConnection(connection: SqlConnection): void {
    connection.close();
    this.connections.delete(connection);
  }

  private get computeGroupHeader(): Record<string, string> {
    return this.computeGroup === undefined ? {} : { cloud_cluster: this.computeGroup };
  }

  private createRequestInfo(description: string, database: string): RequestInfo {
    return {
      user: this.target.user,
      description,
      requiredPrivilege: `LOAD_PRIV ON ${quoteName(database)}.*`,
    };
  }
}

function buildApiUrl(server: string, ...path: string[]): URL {
  return new URL(`/api/${path.map(encodeURIComponent).join('/')}`, new URL(server).origin);
}
