import { NULL_FIELD, Row } from '../row-encoder';
import type { Connection, PacketHandler } from './connection';
import { FieldType } from './field-types';
import { ByteReader, MalformedDataError } from './packets';

/** The column metadata of a result set. */
export interface ResultColumn {
  type: FieldType;
  collation: number;
  /** The maximum display length in bytes. */
  length: number;
  decimals: number;
  flags: number;
}

export interface ResultHandler extends Required<Omit<PacketHandler, 'onPacket'>> {
  onColumns(resultColumns: ResultColumn[]): void;
  /** The `row` object is reused between calls. */
  onRow(resultRow: Row): void;
}

const COM_STMT_PREPARE = 0x16;
const COM_STMT_EXECUTE = 0x17;
const COM_STMT_CLOSE = 0x19;
const EOF_PACKET = 0xfe;
/** No cursor, and one iteration. */
const EXECUTE_OPTIONS = Buffer.of(0, 1, 0, 0, 0);

const FIXED_SIZES = new Map([
  [FieldType.Tiny, 1],
  [FieldType.Short, 2],
  [FieldType.Year, 2],
  [FieldType.Int24, 4],
  [FieldType.Long, 4],
  [FieldType.Float, 4],
  [FieldType.LongLong, 8],
  [FieldType.Double, 8],
]);

/**
 * Runs `sql` as a prepared statement, which is required for rows in the binary protocol. The text
 * protocol rounds FLOAT to six digits and is more expensive for the server.
 */
export async function streamResult(
  connection: Connection,
  sql: string,
  handler: ResultHandler,
): Promise<void> {
  let statementId: Buffer | undefined;
  await connection.runCommand(Buffer.concat([Buffer.of(COM_STMT_PREPARE), Buffer.from(sql)]), {
    onPacket(bytes, start) {
      statementId ??= bytes.subarray(start + 1, start + 5);
      return bytes[start] === EOF_PACKET;
    },
  });
  const buildStatementCommand = (command: number) =>
    Buffer.concat([Buffer.of(command), statementId as Buffer]);
  try {
    const executeCommand = Buffer.concat([
      buildStatementCommand(COM_STMT_EXECUTE),
      EXECUTE_OPTIONS,
    ]);
    await connection.runCommand(executeCommand, new ResultReader(handler));
  } finally {
    connection.sendCommand(buildStatementCommand(COM_STMT_CLOSE));
  }
}

/** Parses a result set: column count, column definitions, EOF packet, rows, EOF packet. */
class ResultReader implements PacketHandler {
  private state: 'count' | 'columns' | 'rows' = 'count';
  private readonly columns: ResultColumn[] = [];
  /** The value size of each column in bytes, or 0 for length-prefixed values. */
  private sizes = new Int32Array();
  private row = new Row(0);

  constructor(private readonly handler: ResultHandler) {}

  onPacket(bytes: Buffer, start: number, end: number): boolean {
    const isEof = bytes[start] === EOF_PACKET;
    if (this.state === 'rows') {
      if (!isEof) this.readRow(bytes, start, end);
      return isEof;
    }
    if (this.state === 'count') this.state = 'columns';
    else if (isEof) this.startRows();
    else this.columns.push(parseColumn(new ByteReader(bytes, start, end)));
    return false;
  }

  onChunkEnd(): void {
    this.handler.onChunkEnd();
  }

  onPayloadSize(size: number): void {
    this.handler.onPayloadSize(size);
  }

  private startRows(): void {
    this.handler.onColumns(this.columns);
    this.sizes = Int32Array.from(this.columns, ({ type }) => FIXED_SIZES.get(type) ?? 0);
    this.row = new Row(this.columns.length);
    this.state = 'rows';
  }

  /** Row layout: a zero byte, a NULL bitmap with two unused leading bits, the non-NULL values. */
  private readRow(bytes: Buffer, start: number, end: number): void {
    const { sizes, row } = this;
    const { starts, ends } = row;
    let offset = start + 1 + ((sizes.length + 9) >> 3);
    for (let i = 0; i < sizes.length; i++) {
      if (bytes[start + 1 + ((i + 2) >> 3)] & (1 << ((i + 2) & 7))) {
        starts[i] = NULL_FIELD;
        continue;
      }
      let size = sizes[i];
      if (size === 0 && (size = bytes[offset++]) >= 0xfc) {
        const reader = new ByteReader(bytes, offset - 1, end);
        size = reader.readPackedUint();
        offset = reader.offset;
      }
      starts[i] = offset;
      ends[i] = offset += size;
    }
    if (offset !== end)
      throw new MalformedDataError('the row length differs from the packet length');
    row.bytes = bytes;
    this.handler.onRow(row);
  }
}

function parseColumn(reader: ByteReader): ResultColumn {
  // Skip six length-prefixed names and the length of the fixed fields.
  for (let i = 0; i < 6; i++) reader.skip(reader.readPackedUint());
  reader.skip(1);
  return {
    collation: reader.readUint(2),
    length: reader.readUint(4),
    type: reader.readUint(1),
    flags: reader.readUint(2),
    decimals: reader.readUint(1),
  };
}
