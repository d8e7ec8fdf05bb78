import { Decompress, decompress } from 'fzstd';
import { MESSAGE_PREFIX_BYTES } from '../../row-limit';
import { ByteReader, MalformedDataError } from '../packets';
import { HEADER_BYTES, isOversized, getEventSize } from './events';

enum PayloadField {
  End = 0,
  Compression = 2,
  UncompressedSize = 3,
}
const ZSTD = 0;
const UNCOMPRESSED = 255;

/** A larger transaction is decompressed in chunks, which is slower but bounds memory. */
const MAX_ONE_SHOT_BYTES = 8 << 20;
const CHUNK_BYTES = 4 << 10;

/** Yields the events of a compressed MySQL transaction. Oversized events are truncated. */
export function* decompressTransaction(event: Buffer): Generator<Buffer, void, undefined> {
  let pendingChunks: Buffer[] = [];
  let pendingBytes = 0;
  let requiredBytes = HEADER_BYTES;
  let bytesToSkip = 0;
  for (const chunk of readPayloadChunks(event)) {
    const skippedBytes = Math.min(bytesToSkip, chunk.length);
    bytesToSkip -= skippedBytes;
    if (skippedBytes === chunk.length) continue;
    pendingChunks.push(
      Buffer.from(chunk.buffer, chunk.byteOffset + skippedBytes, chunk.length - skippedBytes),
    );
    pendingBytes += chunk.length - skippedBytes;
    if (pendingBytes < requiredBytes) continue;
    const bytes = pendingChunks.length === 1 ? pendingChunks[0] : Buffer.concat(pendingChunks);
    let offset = 0;
    while (true) {
      requiredBytes = HEADER_BYTES;
      if (offset + requiredBytes > bytes.length) break;
      const size = getEventSize(bytes, offset);
      if (size < HEADER_BYTES) throw new MalformedDataError('an event is shorter than its header');
      requiredBytes = isOversized(bytes, offset) ? MESSAGE_PREFIX_BYTES : size;
      if (offset + requiredBytes > bytes.length) break;
      yield bytes.subarray(offset, offset + requiredBytes);
      bytesToSkip = Math.max(offset + size - bytes.length, 0);
      offset += size - bytesToSkip;
    }
    pendingChunks = [bytes.subarray(offset)];
    pendingBytes = bytes.length - offset;
  }
  if (pendingBytes + bytesToSkip > 0) {
    throw new MalformedDataError('a compressed transaction ends inside an event');
  }
}

function* readPayloadChunks(event: Buffer): Generator<Uint8Array, void, undefined> {
  const fields = new Map<number, number>();
  const reader = new ByteReader(event, HEADER_BYTES);
  for (let field; (field = reader.readPackedUint()) !== PayloadField.End; ) {
    fields.set(field, new ByteReader(reader.readBytes(reader.readPackedUint())).readPackedUint());
  }
  const payload = event.subarray(reader.offset);
  const compression = fields.get(PayloadField.Compression);
  const size = fields.get(PayloadField.UncompressedSize) ?? Infinity;
  if (compression === UNCOMPRESSED) yield payload;
  else if (compression !== ZSTD)
    throw new MalformedDataError(`compression ${compression} is unknown`);
  else {
    try {
      if (size <= MAX_ONE_SHOT_BYTES) yield decompress(payload, new Uint8Array(size));
      else yield* decompressZstdChunks(payload);
    } catch {
      throw new MalformedDataError('a compressed transaction cannot be decompressed');
    }
  }
}

function* decompressZstdChunks(payload: Buffer): Generator<Uint8Array, void, undefined> {
  const chunks: Uint8Array[] = [];
  const stream = new Decompress((chunk) => chunks.push(chunk));
  for (let offset = 0; offset < payload.length; offset += CHUNK_BYTES) {
    stream.push(
      payload.subarray(offset, offset + CHUNK_BYTES),
      offset + CHUNK_BYTES >= payload.length,
    );
    yield* chunks.splice(0);
  }
}
