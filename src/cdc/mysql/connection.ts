import type { Socket } from 'net';
import type { ConnectionOptions as TlsOptions, TLSSocket } from 'tls';
import { Connection as Driver, createConnection, escape } from 'mysql2';
import { disableSequenceIdCheck } from '../../common/mysql-sequence';
import { DriverTransport, replaceTlsUpgrade } from '../../common/mysql-tls';
import { createTlsOptions } from '../tls';
import type { Address, ConnectionOptions } from './connection-options';
import { framePackets, PacketSplitter } from './packets';
import { classifyError, parseErrorPacket } from './server-errors';
import { AdaptiveReadSocket } from './adaptive-read-socket';

/** Values are the server's text representation, so none is rounded. */
export type TextRow = Record<string, string | null>;

export interface Secrets {
  password: string;
  ca: string | undefined;
}

/** Handles the response to a raw command. If a method throws, the connection closes. */
export interface PacketHandler {
  /** Receives each non-error payload and returns true for the last. `bytes` is never reused. */
  onPacket(bytes: Buffer, start: number, end: number): boolean;
  /** Called after each socket chunk that does not complete the response. */
  onChunkEnd?(): void;
  /** Receives the minimum size of a payload that spans chunks, before the payload is buffered. */
  onPayloadSize?(size: number): void;
}

const COM_QUIT = 0x01;
const ERROR_PACKET = 0xff;
const KEEP_ALIVE_MS = 15_000;

/** Makes query results independent of the server's defaults. */
const SESSION_SETTINGS = [
  'NAMES utf8mb4',
  // Return text in the column's character set, as in the binlog.
  'character_set_results = NULL',
  "time_zone = '+00:00'",
  // Allow a literal for every date that a table can store.
  "sql_mode = 'ALLOW_INVALID_DATES'",
  'autocommit = 1',
  'sql_select_limit = 18446744073709551615',
  'sql_big_selects = 1',
  'sql_auto_is_null = 0',
  'sql_quote_show_create = 1',
  'lock_wait_timeout = 60',
  'wait_timeout = 3600',
  // The worker pauses reads under backpressure from Doris.
  'net_write_timeout = 3600',
];

/** The binlog has a generated invisible primary key even if the catalog hides it. MySQL 8.0.30+. */
const SHOW_GENERATED_KEYS = '/*!80030 , show_gipk_in_create_table_and_information_schema = ON */';

/** Quotes an identifier. Unlike mysql2's `escapeId`, it does not split `name` at dots. */
export const quoteName = (name: string): string => `\`${name.replaceAll('`', '``')}\``;

/** Quotes a string literal, or an array as a comma-separated list of literals. */
export const quoteText = (text: string | readonly string[]): string => escape(text);

/** mysql2 implements this deprecated plugin incorrectly, and fails like a wrong password. */
function rejectSha256Password(): never {
  throw new Error('The server requests sha256_password, which is not supported');
}

/** One session, which runs one query or command at a time. */
export class Connection {
  /** The result of `VERSION()`, such as 8.0.29 or 10.11.6-MariaDB-log. */
  version = '';
  private readonly adaptiveSocket = new AdaptiveReadSocket();
  private socket: Socket;
  private readonly driver: Driver & DriverTransport;
  private failure: Error | undefined;
  private pendingRequest: { reject(error: Error): void; timeoutTimer: NodeJS.Timeout } | undefined;

  constructor(
    private readonly options: ConnectionOptions,
    private readonly address: Address,
    { password, ca }: Secrets,
  ) {
    const { user, database } = options;
    const tls = createTlsOptions(options, address.host, ca);
    this.socket = this.adaptiveSocket.socket
      .connect(address)
      .setNoDelay()
      .setKeepAlive(true, KEEP_ALIVE_MS);
    this.addSocketListeners();
    this.driver = createConnection({
      stream: this.socket,
      user,
      password,
      database,
      ssl: tls && {},
      connectTimeout: 0,
      flags: ['-LOCAL_FILES'],
      authPlugins: { sha256_password: rejectSha256Password },
      typeCast: (field: { buffer(): Buffer | null }) => field.buffer()?.toString() ?? null,
    }) as Driver & DriverTransport;
    disableSequenceIdCheck(this.driver);
    this.driver.on('error', (error: Error) => this.fail(error));
    if (tls) {
      replaceTlsUpgrade(this.driver, { ...tls, socket: this.socket }, (tlsSocket) =>
        this.useTlsSocket(tlsSocket, tls),
      );
    }
  }

  get isMariadb(): boolean {
    return this.version.includes('MariaDB');
  }

  get isOpen(): boolean {
    return this.failure === undefined;
  }

  /** Authenticates and applies the session settings. */
  async open(): Promise<void> {
    await this.runRequest<void>(this.options.connectTimeoutMs, (resolve) => {
      this.driver.once('connect', () => resolve());
    });
    [{ version: this.version }] = await this.query<{ version: string }>(
      'SELECT VERSION() AS version',
    );
    const noTimeLimit = this.isMariadb ? 'max_statement_time = 0' : 'max_execution_time = 0';
    await this.query(`SET ${[...SESSION_SETTINGS, noTimeLimit].join(', ')} ${SHOW_GENERATED_KEYS}`);
    await this.query('SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED');
  }

  /** Binds `values` to the `?` placeholders. Returns [] for a statement without a result set. */
  query<T = TextRow>(sql: string, values: unknown[] = []): Promise<T[]> {
    return this.runRequest(this.options.readTimeoutMs, (resolve, reject) => {
      this.driver.query(sql, values, (error, rows) => {
        if (error === null) resolve(Array.isArray(rows) ? (rows as unknown as T[]) : []);
        else if (error.fatal) this.fail(error);
        else reject(error);
      });
    });
  }

  /**
   * Sends the command `payload` and passes the response to `handler`, bypassing mysql2's parser.
   * Rejects with the server's error, or if no data arrives for `timeoutMs` while not paused.
   */
  runCommand(
    payload: Buffer,
    handler: PacketHandler,
    timeoutMs = this.options.readTimeoutMs,
  ): Promise<void> {
    return this.runRequest(timeoutMs, (resolve, reject) => {
      const { driver } = this;
      const driverParser = driver.packetParser;
      let isComplete = false;
      const splitter = new PacketSplitter(
        (bytes, start, end) => {
          const isError = bytes[start] === ERROR_PACKET;
          if (isComplete || !(isError || handler.onPacket(bytes, start, end))) return;
          isComplete = true;
          driver.packetParser = driverParser;
          if (isError) reject(parseErrorPacket(bytes, start, end));
          else resolve();
        },
        (size) => {
          this.adaptiveSocket.setExpectedPayloadSize(size);
          handler.onPayloadSize?.(size);
        },
      );
      driver.packetParser = {
        execute: (chunk) => {
          if (!this.isOpen) return;
          try {
            splitter.push(chunk);
            if (!isComplete) handler.onChunkEnd?.();
          } catch (error) {
            this.fail(error as Error);
          }
        },
      };
      this.sendCommand(payload);
    });
  }

  /** Sends a command without waiting for a response. */
  sendCommand(payload: Buffer): void {
    if (this.isOpen) this.driver.write(framePackets(payload));
  }

  pause(): void {
    this.socket.pause();
  }

  resume(): void {
    this.pendingRequest?.timeoutTimer.refresh();
    this.socket.resume();
  }

  /** Rejects the pending request, if any, with `cause`. */
  close(cause = new Error('The connection to MySQL was closed')): void {
    // Without COM_QUIT, the server logs an aborted connection warning.
    if (this.pendingRequest === undefined) this.sendCommand(Buffer.of(COM_QUIT));
    this.fail(cause);
  }

  private async runRequest<T>(
    timeoutMs: number,
    start: (resolve: (result: T) => void, reject: (error: Error) => void) => void,
  ): Promise<T> {
    if (this.pendingRequest !== undefined) throw new Error('The connection to MySQL is in use');
    const timeoutTimer = setTimeout(() => {
      if (this.socket.isPaused()) return;
      this.fail(new Error(`${this.serverName} did not respond within ${timeoutMs / 1000} s`));
    }, timeoutMs);
    try {
      return await new Promise<T>((resolve, reject) => {
        this.pendingRequest = { reject, timeoutTimer };
        if (this.failure === undefined) start(resolve, reject);
        else reject(this.failure);
      });
    } catch (error) {
      throw classifyError(error as Error, this.options);
    } finally {
      clearTimeout(timeoutTimer);
      this.pendingRequest = undefined;
    }
  }

  private useTlsSocket(tlsSocket: TLSSocket, options: TlsOptions): void {
    tlsSocket.on('error', (error: Error) => {
      if (!options.rejectUnauthorized || !tlsSocket.authorizationError) return;
      const message = `The server's certificate was rejected: ${error.message}`;
      this.fail(Object.assign(new Error(message), { code: 'CERTIFICATE_REJECTED' }));
    });
    this.socket = tlsSocket;
    this.addSocketListeners();
  }

  private addSocketListeners(): void {
    this.socket
      .on('data', () => this.pendingRequest?.timeoutTimer.refresh())
      .on('error', ({ message }) => this.fail(new Error(`${this.serverName}: ${message}`)))
      .on('close', () => this.fail(new Error(`${this.serverName} closed the connection`)));
  }

  private fail(error: Error): void {
    this.failure ??= error;
    this.pendingRequest?.reject(this.failure);
    this.socket.destroy();
  }

  private get serverName(): string {
    return `MySQL at ${this.address.host}:${this.address.port}`;
  }
}
