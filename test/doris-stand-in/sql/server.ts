import { createHash, randomBytes } from 'crypto';
import { createServer, Server, Socket } from 'net';
import { createSecureContext, TLSSocket } from 'tls';
import type { Cluster } from '../cluster';
import type { Field } from '../data/storage';
import { allocateId } from '../data/table';
import { DorisError } from '../errors';
import { Reply, Session } from './session';
import { executeStatement } from './statements';

const MAX_PAYLOAD = 0xffffff;
const UTF8 = 33;
const CLIENT = { database: 0x8, protocol41: 0x200, tls: 0x800, secure: 0x8000, plugins: 0x80000 };
const COMMAND = { quit: 1, useDatabase: 2, query: 3, ping: 14 };
const AUTOCOMMIT = [2, 0];
const END_OF_ROWS = Buffer.from([0xfe, 0, 0, ...AUTOCOMMIT]);
const SQL_STATES: Record<number, string> = { 1045: '28000', 1049: '42000', 1051: '42S02' };

/** Serves MySQL's text protocol. Rejects prepared statements, which some versions mishandle. */
export function createSqlServer(cluster: Cluster): Server {
  return createServer((socket) => {
    const stream = new PacketStream(socket.setNoDelay(true));
    serveConnection(cluster, stream)
      .catch((error) => error instanceof ConnectionClosedError || console.error(error))
      .finally(() => stream.socket.end());
  });
}

async function serveConnection(cluster: Cluster, stream: PacketStream): Promise<void> {
  const session = await performHandshake(cluster, stream);
  if (!session) return;
  // Idle time counts from the start of the last command, and is checked once a second.
  let commandStartTime = Date.now();
  for (;;) {
    const idleTimer = setInterval(() => {
      if (Date.now() - commandStartTime > session.variables.getNumber('wait_timeout') * 1000)
        stream.socket.destroy();
    }, 1000);
    const packet = await stream.read().finally(() => clearInterval(idleTimer));
    commandStartTime = Date.now();
    if (packet[0] === COMMAND.quit) return;
    try {
      const text = packet.toString('utf8', 1);
      let reply: Reply = {};
      if (packet[0] === COMMAND.query) reply = await executeStatement(session, text);
      else if (packet[0] === COMMAND.useDatabase) session.useDatabase(text);
      else if (packet[0] !== COMMAND.ping)
        throw new DorisError(`Unsupported command(${packet[0]})`, 1047);
      if ('dropReply' in reply && reply.dropReply) stream.socket.destroy();
      else stream.write(encodeReply(reply));
    } catch (error) {
      if (!(error instanceof DorisError)) console.error(error);
      stream.write([
        encodeErrorPacket(
          error instanceof DorisError ? error.code : 1105,
          (error as Error).message,
        ),
      ]);
    }
  }
}

async function performHandshake(
  cluster: Cluster,
  stream: PacketStream,
): Promise<Session | undefined> {
  const { certificate } = cluster.options;
  const id = allocateId();
  const salt = Buffer.from(randomBytes(10).toString('hex'));
  const capabilities =
    CLIENT.database |
    CLIENT.protocol41 |
    CLIENT.secure |
    CLIENT.plugins |
    (certificate ? CLIENT.tls : 0);
  stream.write([
    Buffer.concat([
      Buffer.from('\x0a5.7.99\0'),
      encodeInteger(id, 4),
      salt.subarray(0, 8),
      Buffer.from([
        0,
        ...encodeInteger(capabilities & 0xffff, 2),
        UTF8,
        ...AUTOCOMMIT,
        ...encodeInteger(capabilities >> 16, 2),
        21,
      ]),
      Buffer.alloc(10),
      salt.subarray(8),
      Buffer.from('\0mysql_native_password\0'),
    ]),
  ]);
  let packet = await stream.read();
  if (certificate && packet.readUInt32LE() & CLIENT.tls) {
    stream.startTls(certificate);
    packet = await stream.read();
  }
  const userEnd = packet.indexOf(0, 32);
  const user = packet.toString('utf8', 32, userEnd);
  const authResponseEnd = userEnd + 2 + packet[userEnd + 1];
  const authResponse = packet.subarray(userEnd + 2, authResponseEnd);
  const database =
    packet.readUInt32LE() & CLIENT.database
      ? packet.toString('utf8', authResponseEnd, packet.indexOf(0, authResponseEnd))
      : '';

  const account = cluster.accounts.get(user);
  if (!account || !authResponse.equals(scramblePassword(account.password, salt))) {
    const usingPassword = authResponse.length ? 'YES' : 'NO';
    stream.write([
      encodeErrorPacket(
        1045,
        `Access denied for user '${user}@127.0.0.1' (using password: ${usingPassword})`,
      ),
    ]);
    return undefined;
  }
  const session = new Session(cluster, account, id);
  try {
    if (database) session.useDatabase(database);
  } catch (error) {
    stream.write([encodeErrorPacket((error as DorisError).code, (error as DorisError).detail)]);
    return undefined;
  }
  stream.write(encodeReply({}));
  return session;
}

function scramblePassword(password: string, salt: Buffer): Uint8Array {
  if (!password) return Buffer.alloc(0);
  const computeSha1 = (data: Buffer | string) => createHash('sha1').update(data).digest();
  const mask = computeSha1(Buffer.concat([salt, computeSha1(computeSha1(password))]));
  return computeSha1(password).map((byte, index) => byte ^ mask[index]);
}

function encodeInteger(value: number, bytes: number): Buffer {
  const buffer = Buffer.alloc(bytes);
  buffer.writeUIntLE(value, 0, Math.min(bytes, 6));
  return buffer;
}

function encodeLength(value: number): Buffer {
  if (value < 251) return Buffer.from([value]);
  const [marker, bytes] = value < 1 << 16 ? [0xfc, 2] : value < 1 << 24 ? [0xfd, 3] : [0xfe, 8];
  return Buffer.from([marker, ...encodeInteger(value, bytes)]);
}

function encodeStrings(values: (string | null)[]): Buffer {
  return Buffer.concat(
    values.flatMap((value) =>
      value === null
        ? [Buffer.from([0xfb])]
        : [encodeLength(Buffer.byteLength(value)), Buffer.from(value)],
    ),
  );
}

function encodeErrorPacket(code: number, message: string): Buffer {
  return Buffer.concat([
    Buffer.from([0xff]),
    encodeInteger(code, 2),
    Buffer.from(`#${SQL_STATES[code] ?? 'HY000'}${message}`),
  ]);
}

function encodeFieldPacket({ name, type }: Field): Buffer {
  const details = [12, UTF8, 0, ...encodeInteger(255, 4), type, 0, 0, 0, 0, 0];
  return Buffer.concat([encodeStrings(['def', '', '', '', name, name]), Buffer.from(details)]);
}

function encodeReply(reply: Reply): Buffer[] {
  if ('fields' in reply) {
    const { fields, rows } = reply;
    return [
      encodeLength(fields.length),
      ...fields.map(encodeFieldPacket),
      END_OF_ROWS,
      ...rows.map(encodeStrings),
      END_OF_ROWS,
    ];
  }
  const { affectedRows = 0, warnings = 0, info } = reply;
  const head = [
    0,
    ...encodeLength(affectedRows),
    0,
    ...AUTOCOMMIT,
    ...encodeInteger(Math.min(warnings, 0xffff), 2),
  ];
  // Contrary to MySQL's documentation, Doris length-prefixes the `info` field.
  return [Buffer.concat([Buffer.from(head), encodeStrings(info ? [info] : [])])];
}

class ConnectionClosedError extends Error {}

/** Packet framing. */
class PacketStream {
  private sequence = 0;
  private resolveRead?: () => void;
  private readonly onSocketEvent = () => this.resolveRead?.();

  constructor(public socket: Socket) {
    this.addSocketListeners();
  }

  startTls(certificate: { key: string; cert: string }): void {
    this.socket.off('readable', this.onSocketEvent);
    this.socket = new TLSSocket(this.socket, {
      isServer: true,
      secureContext: createSecureContext(certificate),
    });
    this.addSocketListeners();
  }

  async read(): Promise<Buffer> {
    const header = await this.readBytes(4);
    const size = header.readUIntLE(0, 3);
    this.sequence = header[3] + 1;
    const payload = size ? await this.readBytes(size) : Buffer.alloc(0);
    return size === MAX_PAYLOAD ? Buffer.concat([payload, await this.read()]) : payload;
  }

  write(payloads: Buffer[]): void {
    const frames: Buffer[] = [];
    for (const payload of payloads) {
      for (let index = 0; index <= payload.length; index += MAX_PAYLOAD) {
        const part = payload.subarray(index, index + MAX_PAYLOAD);
        frames.push(encodeInteger(part.length + (this.sequence++ % 256) * 2 ** 24, 4), part);
      }
    }
    this.socket.write(Buffer.concat(frames));
  }

  private addSocketListeners(): void {
    for (const event of ['readable', 'close', 'error']) this.socket.on(event, this.onSocketEvent);
  }

  private async readBytes(count: number): Promise<Buffer> {
    while (!this.socket.destroyed) {
      const chunk: Buffer | null = this.socket.read(count);
      if (chunk?.length === count) return chunk;
      if (chunk) break;
      await new Promise<void>((resolve) => (this.resolveRead = resolve));
    }
    throw new ConnectionClosedError();
  }
}
