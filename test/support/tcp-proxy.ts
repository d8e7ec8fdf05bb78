import { once } from 'events';
import { AddressInfo, connect, createServer, Socket } from 'net';
import { setTimeout as sleep } from 'timers/promises';
import { LOOPBACK } from '../stack/ports';

/** Approximate time until TCP keep-alive detects a dead peer. */
const KEEP_ALIVE_MS = 15_000;
const INTERCEPT_TIMEOUT_MS = 20_000;

type Side = 'client' | 'server';

interface Connection extends Record<Side, Socket> {
  /** The side that remains open in a half-open connection. */
  openSide?: Side;
  beforeReply?: () => unknown;
  stalled?: Promise<unknown>;
}

export interface InterceptRule {
  /** Matched against the bytes that a client sends. */
  pattern: RegExp;
  /** Blocks the response instead of the request. */
  atReply?: boolean;
}

/** A TCP proxy on loopback that injects network faults and intercepts a worker's requests. */
export class TcpProxy {
  port = 0;
  /** The delay added to each chunk that a client sends. */
  latencyMs = 0;
  private readonly connections = new Set<Connection>();
  private readonly interceptors = new Map<InterceptRule, () => unknown>();
  private readonly server = createServer({ allowHalfOpen: true }, (client) => this.accept(client));
  private stalled: Promise<unknown> = Promise.resolve();

  private constructor(public targetPort: number) {}

  static async create(targetPort: number): Promise<TcpProxy> {
    const proxy = new TcpProxy(targetPort);
    await once(proxy.server.listen(0, LOOPBACK), 'listening');
    proxy.port = (proxy.server.address() as AddressInfo).port;
    return proxy;
  }

  get url(): string {
    return `http://${LOOPBACK}:${this.port}`;
  }

  /** Blocks the next matching chunk until `action` completes. Returns false on timeout. */
  intercept(rule: InterceptRule, action: () => unknown): Promise<boolean> {
    return new Promise((resolve) => {
      const timer = setTimeout(() => {
        this.interceptors.delete(rule);
        resolve(false);
      }, INTERCEPT_TIMEOUT_MS);
      this.interceptors.set(rule, async () => {
        clearTimeout(timer);
        await action();
        resolve(true);
      });
    });
  }

  closeConnections(): void {
    for (const connection of this.connections) this.close(connection);
  }

  /** Delays all traffic for `milliseconds`, without dropping any. */
  stall(milliseconds: number): Promise<unknown> {
    return (this.stalled = sleep(milliseconds));
  }

  /** Like `stall`, but only for the currently open connections. */
  stallOpenConnections(resumed: Promise<unknown>): void {
    for (const connection of this.connections) connection.stalled = resumed;
  }

  /** Closes the peer of `openSide`, which detects that on its next send, or by keep-alive. */
  leaveHalfOpen(openSide: Side): void {
    for (const connection of this.connections) {
      connection.openSide ??= openSide;
      connection[openSide === 'client' ? 'server' : 'client'].destroy();
      setTimeout(() => this.close(connection), KEEP_ALIVE_MS).unref();
    }
  }

  stop(): void {
    this.server.close();
    this.closeConnections();
  }

  private close(connection: Connection): void {
    connection.client.destroy();
    connection.server.destroy();
    this.connections.delete(connection);
  }

  private accept(client: Socket): void {
    const server = connect({ port: this.targetPort, host: LOOPBACK, allowHalfOpen: true });
    const connection: Connection = { client, server };
    this.connections.add(connection);
    this.forward(connection, client, server, async (bytes) => {
      if (this.latencyMs > 0) await sleep(this.latencyMs);
      return this.matchInterceptors(connection, bytes);
    });
    this.forward(connection, server, client, () => {
      const { beforeReply } = connection;
      connection.beforeReply = undefined;
      return beforeReply?.();
    });
  }

  /** In-flight bytes are delivered even if their sender has disconnected. */
  private forward(
    connection: Connection,
    source: Socket,
    destination: Socket,
    beforeWrite: (bytes: Buffer) => unknown,
  ): void {
    let queue: Promise<unknown> = Promise.resolve();
    const enqueueStep = (step: () => unknown) =>
      (queue = queue.then(() => Promise.all([this.stalled, connection.stalled])).then(step));
    const end = () =>
      enqueueStep(() => connection.openSide ?? destination.end(() => this.close(connection)));
    source.setNoDelay().on('error', end).on('end', end);
    source.on('data', (bytes: Buffer) =>
      enqueueStep(async () => {
        if (connection.openSide === 'client') return this.close(connection);
        await beforeWrite(bytes);
        if (destination.writable) destination.write(bytes);
      }),
    );
  }

  private matchInterceptors(connection: Connection, bytes: Buffer): unknown {
    for (const [rule, action] of this.interceptors) {
      if (!rule.pattern.test(bytes.toString('latin1'))) continue;
      this.interceptors.delete(rule);
      if (!rule.atReply) return action();
      connection.beforeReply = action;
      // The connection may close before the response.
      connection.client.once('close', () => connection.beforeReply?.());
    }
    return undefined;
  }
}
