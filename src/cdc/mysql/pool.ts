import type { Credentials } from '../../api/credentials';
import type { MysqlSpec } from '../../api/spec';
import { StallError } from '../../common/errors';
import { Connection, Secrets, TextRow } from './connection';
import { Address, getConnectionOptions, ConnectionOptions } from './connection-options';

/** Below the idle timeouts of common load balancers, which drop connections silently. */
const IDLE_TIMEOUT_MS = 45_000;

/** The job's connections to its source. Grows to the number of connections in concurrent use. */
export class Pool {
  readonly options: ConnectionOptions;
  private readonly connections = new Set<Connection>();
  private readonly idle: { connection: Connection; idleTimer: NodeJS.Timeout }[] = [];
  /** The first host that connected. Pinned so that binlog and snapshot come from one server. */
  private address: Address | undefined;
  private closed = false;

  constructor(private readonly spec: MysqlSpec, private readonly credentials: Credentials) {
    this.options = getConnectionOptions(spec);
  }

  /** Binds `values` to the `?` placeholders. */
  query<T = TextRow>(sql: string, values?: unknown[]): Promise<T[]> {
    return this.withConnection((connection) => connection.query<T>(sql, values));
  }

  /** Runs `action` with a pooled connection. `action` must not change session settings. */
  async withConnection<T>(action: (connection: Connection) => Promise<T>): Promise<T> {
    const connection = this.takeIdleConnection() ?? (await this.connect());
    try {
      return await action(connection);
    } finally {
      this.idle.push({
        connection,
        idleTimer: setTimeout(() => connection.close(), IDLE_TIMEOUT_MS).unref(),
      });
    }
  }

  /** Opens a dedicated connection. `close()` on the pool also closes it. */
  async connect(): Promise<Connection> {
    const secrets = {
      password: await this.credentials.getSecret(this.spec.passwordSecretRef),
      ca: await this.credentials.getCertificate(this.spec.sslRootcert),
    };
    const failures: unknown[] = [];
    for (const address of this.address ? [this.address] : this.options.addresses) {
      try {
        const connection = await this.openConnection(this.options, address, secrets);
        this.address ??= address;
        if (this.address === address) return connection;
        connection.close();
        return this.connect();
      } catch (error) {
        failures.push(error);
      }
    }
    // Prefer a retryable error: while one host is unavailable, another's rejection is not final.
    throw failures.find((error) => !(error instanceof StallError)) ?? failures[0];
  }

  /** Also rejects pending requests. */
  close(): void {
    this.closed = true;
    for (const connection of this.connections) connection.close();
  }

  private takeIdleConnection(): Connection | undefined {
    for (let entry = this.idle.pop(); entry !== undefined; entry = this.idle.pop()) {
      clearTimeout(entry.idleTimer);
      if (entry.connection.isOpen) return entry.connection;
    }
    return undefined;
  }

  private async openConnection(
    options: ConnectionOptions,
    address: Address,
    secrets: Secrets,
  ): Promise<Connection> {
    if (this.closed) throw new Error('The connections to MySQL were closed');
    for (const existing of this.connections)
      if (!existing.isOpen) this.connections.delete(existing);
    const connection = new Connection(options, address, secrets);
    this.connections.add(connection);
    try {
      await connection.open();
      return connection;
    } catch (error) {
      connection.close();
      const isTlsFailure = error instanceof StallError && error.reason === 'SourceTlsFailed';
      if (options.sslMode !== 'prefer' || !isTlsFailure) throw error;
      return this.openConnection({ ...options, sslMode: 'disable' }, address, secrets);
    }
  }
}
