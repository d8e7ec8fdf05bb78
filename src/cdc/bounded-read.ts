import type { RowSink } from './source';

/** A query whose rows are buffered is aborted once they occupy this many bytes. */
export const MAX_READ_BYTES = 16 << 20;

export interface BufferingSink extends RowSink {
  getByteCount(): number;
}

/**
 * Runs `query`, which requests `rowCount` rows, and aborts it when `sink` has grown by
 * `MAX_READ_BYTES`: earlier rows do not predict the size of later ones. A query for one row always
 * completes. Returns `undefined` if the query completed, or else a smaller `rowCount` to retry
 * with.
 */
export async function readWithByteLimit(
  sink: BufferingSink,
  rowCount: number,
  query: (sink: RowSink) => Promise<void>,
): Promise<number | undefined> {
  const maxBytes = rowCount > 1 ? sink.getByteCount() + MAX_READ_BYTES : Infinity;
  let receivedRows = 0;
  let isAborted = false;
  try {
    await query({
      upsert(encoder, row) {
        // A source closes the connection of a query whose sink throws.
        isAborted = sink.getByteCount() >= maxBytes;
        if (isAborted) throw new Error(`The query returned more than ${MAX_READ_BYTES} bytes`);
        receivedRows++;
        sink.upsert(encoder, row);
      },
      checkBackPressure: () => sink.checkBackPressure(),
    });
  } catch (error) {
    if (!isAborted) throw error;
  }
  return isAborted ? Math.ceil(Math.min(receivedRows, rowCount) / 2) : undefined;
}
