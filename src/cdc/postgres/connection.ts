import type { Socket } from 'net';
import { Client, ClientConfig } from 'pg';
import { classifyPostgresError, getSqlState } from './failures';

const LOCK_NOT_AVAILABLE = '55P03';

/** The members of pg's connection that COPY and replication need and its typings omit. */
export interface DriverConnection {
  stream: Socket;
  query(text: string): void;
  sendCopyFromChunk(chunk: Buffer): void;
}

export function getDriverConnection(client: Client): DriverConnection {
  return (client as unknown as { connection: DriverConnection }).connection;
}

export type Query = <Result>(sql: string, values?: unknown[]) => Promise<Result[]>;

/** Opens connections on demand. Unlike with pg's own pool, `close` rejects the calls in flight. */
export class Pool {
  private readonly clients = new Set<Client>();
  private readonly idleClients = new Set<Client>();
  private isClosed = false;

  constructor(readonly config: ClientConfig) {}

  readonly query: Query = (sql, values) =>
    this.withClient((client) => createQueryFunction(client)(sql, values));

  /** Runs the queries of `action` in one transaction. */
  runTransaction<T>(isolation: string, action: (query: Query) => Promise<T>): Promise<T> {
    return this.withClient(async (client) => {
      await client.query(`BEGIN ISOLATION LEVEL ${isolation}`);
      const result = await action(createQueryFunction(client));
      await client.query('COMMIT');
      return result;
    });
  }

  /** Like `runTransaction`. Rolls back and returns `undefined` if a lock takes over `timeoutMs`. */
  async tryWithLockTimeout<T>(
    timeoutMs: number,
    action: (query: Query) => Promise<T>,
  ): Promise<T | undefined> {
    try {
      return await this.runTransaction('READ COMMITTED', async (query) => {
        await query(`SET LOCAL lock_timeout = ${timeoutMs}`);
        return action(query);
      });
    } catch (error) {
      if (getSqlState(error) === LOCK_NOT_AVAILABLE) return undefined;
      throw error;
    }
  }

  /** Runs `action` with a pooled client. The client is discarded if `action` throws. */
  async withClient<T>(action: (client: Client) => Promise<T>): Promise<T> {
    if (this.isClosed) throw new Error('The connection to PostgreSQL is closed');
    const [idleClient] = this.idleClients;
    const client = idleClient ?? this.createClient();
    try {
      if (!this.idleClients.delete(client)) await client.connect();
      const result = await action(client);
      if (this.clients.has(client)) this.idleClients.add(client);
      return result;
    } catch (error) {
      this.discardClient(client);
      throw classifyPostgresError(error);
    }
  }

  close(): void {
    this.isClosed = true;
    for (const client of this.clients) this.discardClient(client);
  }

  private createClient(): Client {
    const client = new Client(this.config);
    client.on('error', () => this.discardClient(client));
    this.clients.add(client);
    return client;
  }

  private discardClient(client: Client): void {
    if (!this.clients.delete(client)) return;
    // A Terminate message avoids an error in the server's log. Do not wait: the peer may be dead.
    if (this.idleClients.delete(client)) void client.end();
    getDriverConnection(client).stream.destroy();
  }
}

function createQueryFunction(client: Client): Query {
  return async (sql, values) => (await client.query(sql, values)).rows;
}
