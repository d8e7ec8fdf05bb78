import { Connection, createConnection, ResultSetHeader } from 'mysql2';
import { connect as connectTcp, isIP, Socket } from 'net';
import { disableSequenceIdCheck } from '../common/mysql-sequence';
import { replaceTlsUpgrade } from '../common/mysql-tls';
import { toConnectionError, classifyError } from './failures';
import { quoteName } from './names';
import { describeStatement } from './statement-info';

export type Row = Record<string, string | null>;

export interface ResultSet {
  columns: string[];
  rows: Row[];
}

/** The offsets of each value's text in the wire bytes. One instance is reused for all rows. */
export interface RawRow {
  bytes: Buffer;
  /** Negative for NULL. */
  starts: number[];
  ends: number[];
}

export interface SqlResult {
  affectedRows: number;
  warnings: number;
  /** False if an INSERT has committed but cannot be read yet. */
  visible: boolean;
}

export interface SqlAddress {
  host: string;
  port: number;
  user: string;
  password: string;
  tls: { ca: string | undefined } | undefined;
}

const CONNECT_TIMEOUT_MS = 20_000;
const KEEP_ALIVE_MS = 15_000;

/** One connection to a frontend's query port. */
export class SqlConnection {
  /** False once the connection has failed or was closed. */
  isUsable = true;
  private readonly socket: Socket;
  private readonly connection: Connection;
  private readonly peer: string;
  private database: string | undefined;

  constructor(private readonly address: SqlAddress) {
    const { host, port, user, password, tls } = address;
    this.peer = `Doris's query port at ${host}:${port}`;
    this.socket = connectTcp(port, host).setNoDelay().setKeepAlive(true, KEEP_ALIVE_MS);
    this.socket.once('close', () => (this.isUsable = false));
    this.connection = createConnection({
      stream: this.socket,
      user,
      password,
      ssl: tls,
      connectTimeout: CONNECT_TIMEOUT_MS,
      charset: 'UTF8MB4_GENERAL_CI',
      flags: ['-LOCAL_FILES'],
      typeCast: (field: { buffer(): Buffer | null }) => field.buffer()?.toString() ?? null,
    });
    disableSequenceIdCheck(this.connection);
    this.connection.on('error', () => this.close());
    if (tls) verifyHostName(this.connection, this.socket, host, tls.ca);
  }

  async query(sql: string, timeoutSeconds: number): Promise<ResultSet> {
    const { result, columns } = await this.send(sql, timeoutSeconds);
    return { columns, rows: Array.isArray(result) ? result : [] };
  }

  /**
   * Passes each row to `onRow` on arrival, bypassing the driver's parser. Returns the row count.
   */
  async scan(sql: string, timeoutSeconds: number, onRow: (row: RawRow) => void): Promise<number> {
    const row: RawRow = { bytes: Buffer.alloc(0), starts: [], ends: [] };
    let rowCount = 0;
    await this.send(sql, timeoutSeconds, (packet) => {
      rowCount++;
      try {
        onRow(parseRawRow(packet, row));
      } catch (error) {
        this.close((error as Error).message);
      }
    });
    return rowCount;
  }

  async execute(sql: string, timeoutSeconds: number): Promise<SqlResult> {
    const result = (await this.send(sql, timeoutSeconds)).result as ResultSetHeader;
    return {
      affectedRows: Number(result.affectedRows ?? 0),
      warnings: result.warningStatus ?? 0,
      visible: !/'status':'COMMITTED'/i.test(result.info ?? ''),
    };
  }

  async useDatabase(database: string, timeoutSeconds: number): Promise<void> {
    this.database = quoteName(database);
    await this.send(`USE ${this.database}`, timeoutSeconds);
  }

  /** Fails a statement that is waiting for its response. */
  close(reason = 'it was closed'): void {
    this.isUsable = false;
    this.socket.destroy(new Error(reason));
  }

  private send(
    sql: string,
    timeoutSeconds: number,
    onRow?: (packet: Packet) => void,
  ): Promise<{ result: unknown; columns: string[] }> {
    return new Promise((resolve, reject) => {
      const timer = setTimeout(
        () => this.close(`no response within ${timeoutSeconds} seconds`),
        timeoutSeconds * 1000,
      );
      const query = this.connection.query(sql, (error, result, fields = []) => {
        clearTimeout(timer);
        if (error === null) resolve({ result, columns: fields.map(({ name }) => name) });
        else reject(this.toQueryError(error, sql));
      });
      if (onRow) interceptRows(query as unknown as QueryInternals, onRow);
    });
  }

  private toQueryError(error: Error, sql: string): Error {
    const isFromServer = 'sqlMessage' in error;
    if (!isFromServer) return toConnectionError(error, this.peer);
    return classifyError(
      error.message,
      describeStatement(sql, this.address.user, this.database),
      'classify',
    );
  }
}

interface Packet {
  buffer: Buffer;
  offset: number;
  end: number;
  isEOF(): boolean;
  readLengthCodedNumber(): number | null;
}

interface QueryInternals {
  /** Handles a result packet, and returns the handler for the next. */
  row(packet: Packet): unknown;
}

function interceptRows(query: QueryInternals, onRow: (packet: Packet) => void): void {
  const parse = query.row.bind(query);
  query.row = (packet) => {
    if (packet.isEOF()) return parse(packet);
    onRow(packet);
    return query.row;
  };
}

function parseRawRow(packet: Packet, row: RawRow): RawRow {
  row.bytes = packet.buffer;
  for (let i = 0; packet.offset < packet.end; i++) {
    const length = packet.readLengthCodedNumber();
    row.starts[i] = length === null ? -1 : packet.offset;
    row.ends[i] = packet.offset += length ?? 0;
  }
  return row;
}

function verifyHostName(connection: Connection, socket: Socket, host: string, ca?: string): void {
  const driver = connection as Connection & { _handleNetworkError(error: Error): void };
  const servername = isIP(host) ? undefined : host;
  replaceTlsUpgrade(connection, { socket, host, servername, ca }, (tlsSocket) =>
    tlsSocket.on('error', (error) => driver._handleNetworkError(error)),
  );
}
