import { Socket, SocketConstructorOpts } from 'net';

const MIN_READ_BYTES = 64 << 10;
const PAYLOADS_PER_READ = 8;

/** The read buffer of all sockets. Each read is copied out synchronously. */
const SCRATCH_BUFFER = Buffer.allocUnsafeSlow(1 << 20);

/**
 * Node.js reads 64 KiB at a time, so a large payload spans chunks and must be concatenated. This
 * socket sizes its reads to fit several payloads. Small payloads keep 64 KiB reads to save memory.
 */
export class AdaptiveReadSocket {
  private readBytes = MIN_READ_BYTES;

  readonly socket: Socket = new Socket({
    onread: {
      buffer: () => SCRATCH_BUFFER.subarray(0, this.readBytes),
      callback: (size: number) => this.socket.push(Buffer.from(SCRATCH_BUFFER.subarray(0, size))),
    },
  } as SocketConstructorOpts);

  setExpectedPayloadSize(payloadBytes: number): void {
    this.readBytes = Math.max(payloadBytes * PAYLOADS_PER_READ, MIN_READ_BYTES);
  }
}
