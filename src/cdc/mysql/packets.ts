import { MESSAGE_PREFIX_BYTES, MAX_MESSAGE_BYTES } from '../row-limit';

/** A packet of this size is continued by the next one. */
const MAX_PAYLOAD_BYTES = 0xff_ffff;
const PACKET_HEADER_BYTES = 4;

/** Splits a command's `payload` into packets, each with a length and sequence header. */
export function framePackets(payload: Buffer): Buffer {
  const parts: Buffer[] = [];
  for (
    let offset = 0, sequence = 0;
    offset <= payload.length;
    offset += MAX_PAYLOAD_BYTES, sequence++
  ) {
    const part = payload.subarray(offset, offset + MAX_PAYLOAD_BYTES);
    const header = Buffer.of(0, 0, 0, sequence);
    header.writeUIntLE(part.length, 0, 3);
    parts.push(header, part);
  }
  return Buffer.concat(parts);
}

/**
 * Splits socket chunks into payloads. Only a payload that spans chunks is copied. A payload larger
 * than MAX_MESSAGE_BYTES is truncated to HEAD_BYTES.
 */
export class PacketSplitter {
  /** A partial packet header from the end of the previous chunk. */
  private header: Buffer | undefined;
  /** The fragments of the incomplete payload. */
  private fragments: Buffer[] = [];
  private remainingBytes = 0;
  /** The size of the incomplete payload, according to the headers read so far. */
  private size = 0;
  private hasContinuation = false;

  constructor(
    private readonly onPayload: (bytes: Buffer, start: number, end: number) => void,
    private readonly onPayloadSize?: (size: number) => void,
  ) {}

  push(chunk: Buffer): void {
    const bytes = this.header === undefined ? chunk : Buffer.concat([this.header, chunk]);
    this.header = undefined;
    let offset = this.remainingBytes > 0 ? this.appendFragment(bytes, 0) : 0;
    while (offset + PACKET_HEADER_BYTES <= bytes.length) {
      const length = bytes[offset] | (bytes[offset + 1] << 8) | (bytes[offset + 2] << 16);
      offset += PACKET_HEADER_BYTES;
      if (offset + length <= bytes.length && !this.hasContinuation && length < MAX_PAYLOAD_BYTES) {
        this.onPayload(bytes, offset, offset + length);
        offset += length;
      } else {
        this.remainingBytes = length;
        this.size += length;
        this.onPayloadSize?.(this.size);
        this.hasContinuation = length === MAX_PAYLOAD_BYTES;
        offset = this.appendFragment(bytes, offset);
      }
    }
    if (offset < bytes.length) this.header = bytes.subarray(offset);
  }

  private appendFragment(bytes: Buffer, start: number): number {
    const end = Math.min(start + this.remainingBytes, bytes.length);
    const isWithinLimit = this.size <= MAX_MESSAGE_BYTES;
    if (isWithinLimit) this.fragments.push(bytes.subarray(start, end));
    this.remainingBytes -= end - start;
    if (this.remainingBytes === 0 && !this.hasContinuation) {
      const payload = Buffer.concat(
        this.fragments,
        isWithinLimit ? this.size : MESSAGE_PREFIX_BYTES,
      );
      this.fragments = [];
      this.size = 0;
      this.onPayload(payload, 0, payload.length);
    }
    return end;
  }
}

/** Data from the server that violates the protocol or binlog format. */
export class MalformedDataError extends Error {
  constructor(detail: string) {
    super(`The source sent malformed data: ${detail}`);
  }
}

/** Reads the fields of a packet or event sequentially, with bounds checks. */
export class ByteReader {
  constructor(readonly bytes: Buffer, public offset = 0, readonly end = bytes.length) {}

  /** Returns the offset of the first skipped byte. */
  skip(byteCount: number): number {
    const { offset } = this;
    if (!(byteCount >= 0 && offset + byteCount <= this.end))
      throw new MalformedDataError('a field is truncated');
    this.offset = offset + byteCount;
    return offset;
  }

  /** Reads a little-endian unsigned integer. `size` is at most 6 bytes. */
  readUint(size: number): number {
    return this.bytes.readUIntLE(this.skip(size), size);
  }

  /** Reads a length-encoded integer. */
  readPackedUint(): number {
    const firstByte = this.readUint(1);
    if (firstByte < 0xfc) return firstByte;
    return firstByte === 0xfe
      ? this.readUint(4) + this.readUint(4) * 2 ** 32
      : this.readUint(firstByte - 0xfa);
  }

  readBytes(byteCount: number): Buffer {
    return this.bytes.subarray(this.skip(byteCount), this.offset);
  }

  readString(byteCount: number): string {
    return this.bytes.toString('utf8', this.skip(byteCount), this.offset);
  }
}
