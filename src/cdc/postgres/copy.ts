import type { Client, FieldDef, Submittable } from 'pg';
import { Ascii } from '../ascii';
import { NULL_FIELD, Row } from '../row-encoder';
import { getFirstMatchIndex, findEqualBytes, getDataView } from '../swar';
import { getDriverConnection } from './connection';
import { HEADER_BYTES, MessageSplitter } from './message-splitter';

const [UPPER_N, COPY_DATA] = Buffer.from('Nd');

/** Maps the byte after a backslash to the byte that the escape sequence represents. */
const UNESCAPED = Uint8Array.from({ length: 256 }, (_, byte) => byte);
for (const [letter, character] of Object.entries({ b: 8, t: 9, n: 10, v: 11, f: 12, r: 13 })) {
  UNESCAPED[letter.charCodeAt(0)] = character;
}

/** Above this length, a native `indexOf` outweighs its call overhead. */
const LONG_FIELD_BYTES = 256;

/** Returns the index of the first tab or backslash, or `end` if there is none. */
function findTabOrBackslash(bytes: Buffer, start: number, end: number): number {
  const words = getDataView(bytes);
  const byteOffset = bytes.byteOffset;
  let index = start;
  for (
    const lastWordIndex = Math.min(start + LONG_FIELD_BYTES, end - 4);
    index <= lastWordIndex;
    index += 4
  ) {
    const word = words.getInt32(byteOffset + index, true);
    const matchMask = findEqualBytes(word, Ascii.Tab) | findEqualBytes(word, Ascii.Backslash);
    if (matchMask !== 0) return index + getFirstMatchIndex(matchMask);
  }
  if (end - index >= 4)
    return findByte(bytes, index, findByte(bytes, index, end, Ascii.Tab), Ascii.Backslash);
  while (index < end && bytes[index] !== Ascii.Tab && bytes[index] !== Ascii.Backslash) index++;
  return index;
}

function findByte(bytes: Buffer, start: number, end: number, byte: number): number {
  const matchIndex = bytes.subarray(start, end).indexOf(byte);
  return matchIndex < 0 ? end : start + matchIndex;
}

/** Sets the field offsets of `row` from a line in COPY's text format. Unescapes in place. */
export function splitCopyLine(bytes: Buffer, start: number, newlineIndex: number, row: Row): void {
  const { starts, ends } = row;
  row.bytes = bytes;
  let index = start;
  for (let field = 0; field < starts.length; field++, index++) {
    if (index > newlineIndex) throw new Error('PostgreSQL sent a row with too few fields');
    starts[field] = index;
    index = findTabOrBackslash(bytes, index, newlineIndex);
    let byte = bytes[index];
    let writeIndex = index;
    if (byte === Ascii.Backslash && bytes[index + 1] === UPPER_N) {
      starts[field] = NULL_FIELD;
      index += 2;
    } else if (byte === Ascii.Backslash) {
      for (; index < newlineIndex && (byte = bytes[index]) !== Ascii.Tab; index++) {
        bytes[writeIndex++] = byte === Ascii.Backslash ? UNESCAPED[bytes[++index]] : byte;
      }
    }
    ends[field] = writeIndex;
  }
}

export interface CopyHandler {
  /** Receives the columns of a SELECT that precedes the COPY. */
  onColumns(fields: FieldDef[]): void;
  /** Overwritten before each call of `onRow`. */
  row: Row;
  onRow(): void;
  /** Called instead of `onRow` for a row that exceeds `MAX_MESSAGE_BYTES`. */
  onOversized(): never;
  getBackPressure?(): Promise<void> | undefined;
}

/**
 * Runs statements that end in `COPY … TO STDOUT`. Destroys the connection if `handler` throws.
 * pg would allocate several objects per row, so this reads the socket directly and forwards only
 * the messages other than CopyData to pg.
 */
export function runCopyOut(client: Client, sql: string, handler: CopyHandler): Promise<void> {
  const connection = getDriverConnection(client);
  const socket = connection.stream;
  const [forwardToDriver] = socket.listeners('data') as ((bytes: Buffer) => void)[];
  return new Promise((resolve, reject) => {
    let isDone = false;
    const restoreDriverListener = () => {
      if (!isDone) socket.off('data', onChunk).on('data', forwardToDriver).resume();
      isDone = true;
    };
    const abortCopy = (error: unknown) => {
      if (!isDone) socket.off('data', onChunk).destroy();
      isDone = true;
      reject(error);
    };
    const splitter = new MessageSplitter((bytes, start, end) => {
      if (bytes[start] !== COPY_DATA) return forwardToDriver(bytes.subarray(start, end));
      // The server sends each row as one message.
      splitCopyLine(bytes, start + HEADER_BYTES, end - 1, handler.row);
      handler.onRow();
    }, handler.onOversized);
    const onChunk = (chunk: Buffer) => {
      try {
        splitter.push(chunk);
        if (isDone) return forwardToDriver(splitter.getPartialMessage());
        const backPressure = handler.getBackPressure?.();
        if (backPressure === undefined) return;
        socket.pause();
        backPressure.then(() => isDone || socket.resume(), abortCopy);
      } catch (error) {
        abortCopy(error);
      }
    };
    const query = {
      submit() {
        socket.off('data', forwardToDriver).on('data', onChunk);
        connection.query(sql);
      },
      handleRowDescription: ({ fields }: { fields: FieldDef[] }) => handler.onColumns(fields),
      handleCommandComplete: () => undefined,
      handleError(error: Error) {
        restoreDriverListener();
        reject(error);
      },
      handleReadyForQuery() {
        restoreDriverListener();
        resolve(handler.getBackPressure?.());
      },
    };
    client.query(query as Submittable);
  });
}
