import { NULL_FIELD, Row } from '../row-encoder';
import { MalformedDataError } from './packets';
import type { StoredColumn } from './table-map';

/** Reads the before images or the after images of a rows event, one row at a time. */
export class RowImage {
  readonly row: Row;
  /** Whether the event has every column of the table, as it does by default. */
  isFull = true;
  /** The indexes of the columns in the event, in ascending order. */
  private presentColumns: Int32Array;
  private readonly allColumns: Int32Array;
  private readonly sizes: Int32Array;

  constructor(columns: StoredColumn[]) {
    this.row = new Row(columns.length);
    this.sizes = Int32Array.from(columns, ({ size }) => size);
    this.allColumns = this.presentColumns = Int32Array.from(columns.keys());
  }

  /** Reads the bitmap of columns that are present in the event. */
  readColumnBitmap(bytes: Buffer, offset: number): void {
    const { allColumns, row } = this;
    let count = 0;
    while (count < allColumns.length && hasBit(bytes, offset, count)) count++;
    this.isFull = count === allColumns.length;
    this.presentColumns = this.isFull
      ? allColumns
      : allColumns.filter((column) => hasBit(bytes, offset, column));
    if (!this.isFull) row.starts.fill(NULL_FIELD);
  }

  hasColumn(column: number): boolean {
    return this.isFull || this.presentColumns.includes(column);
  }

  /** Sets the field offsets of the row at `start`, and returns its end offset. */
  readRow(bytes: Buffer, start: number, end: number): number {
    const { presentColumns, sizes, row } = this;
    const { starts, ends } = row;
    row.bytes = bytes;
    let offset = start + ((presentColumns.length + 7) >> 3);
    for (let i = 0; i < presentColumns.length; i++) {
      const column = presentColumns[i];
      if (hasBit(bytes, start, i)) {
        starts[column] = ends[column] = NULL_FIELD;
        continue;
      }
      let size = sizes[column];
      if (size === -1) {
        size = bytes[offset++] | 0;
      } else if (size < 0) {
        const lengthStart = offset;
        offset -= size;
        size = 0;
        for (let byte = offset - 1; byte >= lengthStart; byte--) size = (size << 8) | bytes[byte];
      }
      if (size < 0 || size > end - offset) throw createTruncatedRowError();
      starts[column] = offset;
      ends[column] = offset += size;
    }
    if (offset > end) throw createTruncatedRowError();
    return offset;
  }
}

const hasBit = (bytes: Buffer, start: number, bit: number) =>
  (bytes[start + (bit >> 3)] & (1 << (bit & 7))) !== 0;

const createTruncatedRowError = () =>
  new MalformedDataError('a row extends past the end of its event');
