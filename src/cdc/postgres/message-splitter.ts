import { MESSAGE_PREFIX_BYTES, MAX_MESSAGE_BYTES } from '../row-limit';
import { createProtocolError } from './pgoutput';

/** A message starts with a type byte and a four-byte length that includes itself. */
export const HEADER_BYTES = 5;

/** Splits socket chunks into protocol messages. Only a message that spans chunks is copied. */
export class MessageSplitter {
  /** Has the size of the header until that is complete, and then the size of the whole message. */
  private partialMessage: Buffer | undefined;
  private bufferedBytes = 0;
  /** The bytes of an oversized message that have not been received yet. */
  private bytesToSkip = 0;

  /** `onOversized` receives only the prefix of a message that exceeds `MAX_MESSAGE_BYTES`. */
  constructor(
    private readonly onMessage: (bytes: Buffer, start: number, end: number) => void,
    private readonly onOversized: (messagePrefix: Buffer) => void,
  ) {}

  push(chunk: Buffer): void {
    let offset = this.skipOversizedBytes(chunk.length);
    while (offset < chunk.length) {
      const end =
        this.partialMessage === undefined && offset + HEADER_BYTES <= chunk.length
          ? offset + readMessageSize(chunk, offset)
          : Infinity;
      if (end <= chunk.length) {
        this.onMessage(chunk, offset, end);
        offset = end;
      } else {
        offset += this.bufferPartialMessage(chunk, offset);
        offset += this.skipOversizedBytes(chunk.length - offset);
      }
    }
  }

  /** Returns the bytes received so far of an incomplete message. */
  getPartialMessage(): Buffer {
    return this.partialMessage?.subarray(0, this.bufferedBytes) ?? Buffer.alloc(0);
  }

  private bufferPartialMessage(chunk: Buffer, offset: number): number {
    let partialMessage = this.partialMessage ?? Buffer.allocUnsafe(HEADER_BYTES);
    const copiedBytes = chunk.copy(partialMessage, this.bufferedBytes, offset);
    this.bufferedBytes += copiedBytes;
    if (this.bufferedBytes === HEADER_BYTES) {
      const size = readMessageSize(partialMessage, 0);
      partialMessage = Buffer.concat(
        [partialMessage],
        size > MAX_MESSAGE_BYTES ? MESSAGE_PREFIX_BYTES : size,
      );
    }
    this.partialMessage = partialMessage;
    if (this.bufferedBytes === partialMessage.length) {
      this.partialMessage = undefined;
      this.bufferedBytes = 0;
      this.bytesToSkip = readMessageSize(partialMessage, 0) - partialMessage.length;
      if (this.bytesToSkip > 0) this.onOversized(partialMessage);
      else this.onMessage(partialMessage, 0, partialMessage.length);
    }
    return copiedBytes;
  }

  private skipOversizedBytes(availableBytes: number): number {
    const count = Math.min(this.bytesToSkip, availableBytes);
    this.bytesToSkip -= count;
    return count;
  }
}

function readMessageSize(bytes: Buffer, offset: number): number {
  const size = 1 + bytes.readInt32BE(offset + 1);
  if (size < HEADER_BYTES) throw createProtocolError();
  return size;
}
