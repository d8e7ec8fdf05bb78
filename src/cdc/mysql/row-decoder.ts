import { NULL_FIELD, Row, RowEncoder } from '../row-encoder';
import type { RowChanges } from '../source';
import type { CapturedTable } from '../table';
import type { CapturedMysqlColumn, CapturedMysqlTable } from './column-types';
import { FieldType } from './field-types';
import { ByteReader, MalformedDataError } from './packets';
import type { Pool } from './pool';
import { RowImage } from './row-image';
import { StoredColumn, resolveStoredColumns, TableMap } from './table-map';
import { readJsonStyle } from './values/binary-json';
import { CharsetRegistry } from './values/charsets';
import { createBinlogConverter, ValueContext } from './values/converters';
import { createKnownLabelPredicate, ValuePredicate } from './values/labels';
import { inflateBytes } from './values/mariadb';

interface RowsFormat {
  change: 'write' | 'update' | 'delete';
  /** Version 2 has a variable-length header. */
  version: number;
  /** MariaDB's `log_bin_compress`. */
  compressed: boolean;
  /** MySQL's `binlog_row_value_options = PARTIAL_JSON`. */
  partialJson: boolean;
}

const createFormatEntries = (firstType: number, version: number, compressed: boolean) =>
  (['write', 'update', 'delete'] as const).map((change, i): [number, RowsFormat] => [
    firstType + i,
    { change, version, compressed, partialJson: false },
  ]);

/** By event type. */
const ROWS_FORMATS = new Map<number, RowsFormat>([
  ...createFormatEntries(23, 1, false),
  ...createFormatEntries(30, 2, false),
  ...createFormatEntries(166, 1, true),
  ...createFormatEntries(169, 2, true),
  [39, { change: 'update', version: 2, compressed: false, partialJson: true }],
]);

export const isRowsEvent = (eventType: number): boolean => ROWS_FORMATS.has(eventType);
export const isInsertEvent = (eventType: number): boolean =>
  ROWS_FORMATS.get(eventType)?.change === 'write';

/** Decodes rows events and emits their changes to `sink`. */
export class RowDecoder {
  private readonly context: Omit<ValueContext, 'table'>;
  private readonly decoders = new WeakMap<CapturedTable, TableDecoder>();

  constructor(private readonly pool: Pool, private readonly sink: RowChanges) {
    this.context = { charsets: CharsetRegistry.getInstance(pool) };
  }

  /**
   * Must be called for `table` before `decode`. Returns a promise, which the caller must await,
   * only on first use of JSON or of a character set whose mapping is queried from the server.
   */
  prepare(table: CapturedTable): Promise<void> | undefined {
    if (this.decoders.has(table)) return undefined;
    const { context } = this;
    const captured = table as CapturedMysqlTable;
    if (context.jsonStyle || captured.columns.every(({ detail }) => detail.family !== 'json')) {
      return context.charsets.prepareTable(captured);
    }
    return readJsonStyle(this.pool).then((style) => {
      context.jsonStyle = style;
      return this.prepare(table);
    });
  }

  /**
   * Decodes the body of a rows event: the bytes between the 19-byte header and the checksum.
   * Returns the cause if the event cannot be applied and `table` needs a resync.
   */
  decode(
    eventType: number,
    map: TableMap,
    table: CapturedTable,
    bytes: Buffer,
    start = 0,
    end = bytes.length,
  ): string | undefined {
    const format = ROWS_FORMATS.get(eventType);
    if (format === undefined) throw new Error(`Event type ${eventType} is not a rows event`);
    const tableDecoder = this.getTableDecoder(map, table);
    return typeof tableDecoder === 'string'
      ? tableDecoder
      : tableDecoder.decode(format, bytes, start, end);
  }

  private getTableDecoder(map: TableMap, table: CapturedTable): TableDecoder | string {
    const cached = this.decoders.get(table);
    if (cached !== undefined && (cached.map === map || cached.map.columns.equals(map.columns))) {
      cached.map = map;
      return cached;
    }
    const captured = table as CapturedMysqlTable;
    const columns = resolveStoredColumns(map, captured.source);
    if (typeof columns === 'string') return columns;
    const context = { ...this.context, table: table.source };
    const tableDecoder = new TableDecoder(map, captured, columns, context, this.sink);
    this.decoders.set(table, tableDecoder);
    return tableDecoder;
  }
}

const TABLE_ID_AND_FLAGS_BYTES = 8;
export const CHANGE_TOO_LARGE_CAUSE = 'a change was too large to buffer';
const MISSING_KEY_CAUSE =
  'a change was logged without its key, because binlog_row_image was not FULL';

/** Decodes the rows of one version of a table. */
class TableDecoder {
  private readonly encoder: RowEncoder;
  private readonly before: RowImage;
  private readonly after: RowImage;
  /** The row field index of each captured column, and of each key column. */
  private readonly fieldIndexes: number[];
  private readonly keyFieldIndexes: number[];
  private readonly labelledFields: { index: number; isKnown: ValuePredicate }[] = [];
  /** False if a column has an unknown type, whose values only a query can format. */
  private readonly hasOnlyKnownTypes: boolean;
  /** The index of the row end column of a system-versioned table. */
  private readonly rowEndIndex: number | undefined;

  constructor(
    public map: TableMap,
    table: CapturedMysqlTable,
    private readonly columns: StoredColumn[],
    context: ValueContext,
    private readonly sink: RowChanges,
  ) {
    const indexesByName = new Map(table.source.columns.map(({ name }, index) => [name, index]));
    this.fieldIndexes = table.columns.map(({ name }) => indexesByName.get(name) as number);
    this.keyFieldIndexes = this.fieldIndexes.filter((_, ordinal) => table.columns[ordinal].isKey);
    this.encoder = new RowEncoder(table, (column, ordinal) => {
      const index = this.fieldIndexes[ordinal];
      const { type } = columns[index];
      return {
        index,
        convert: createBinlogConverter(column as CapturedMysqlColumn, type, context),
      };
    });
    for (const [ordinal, { detail }] of table.columns.entries()) {
      if (detail.family !== 'enum' && detail.family !== 'set') continue;
      this.labelledFields.push({
        index: this.fieldIndexes[ordinal],
        isKnown: createKnownLabelPredicate(detail),
      });
    }
    this.hasOnlyKnownTypes = table.columns.every(({ detail }) => detail.family !== 'unknown');
    this.before = new RowImage(columns);
    this.after = new RowImage(columns);
    const { versioning } = table.source.detail;
    this.rowEndIndex =
      versioning &&
      (versioning.rowEnd ? indexesByName.get(versioning.rowEnd) : indexesByName.size + 1);
  }

  decode(format: RowsFormat, bytes: Buffer, start: number, end: number): string | undefined {
    const { before, after, columns } = this;
    const { change } = format;
    const reader = new ByteReader(bytes, start, end);
    reader.skip(TABLE_ID_AND_FLAGS_BYTES);
    if (format.version === 2) reader.skip(reader.readUint(2) - 2);
    if (reader.readPackedUint() !== columns.length) {
      throw new MalformedDataError('the column count of a rows event differs from its table map');
    }
    const bitmapBytes = (columns.length + 7) >> 3;
    if (change !== 'write') before.readColumnBitmap(bytes, reader.skip(bitmapBytes));
    if (change !== 'delete') after.readColumnBitmap(bytes, reader.skip(bitmapBytes));
    if (!hasAllFields(change === 'write' ? after : before, this.keyFieldIndexes))
      return MISSING_KEY_CAUSE;

    let rows = reader;
    if (format.compressed) {
      const decompressed = inflateBytes(bytes, reader.offset, end);
      if (decompressed === undefined) return CHANGE_TOO_LARGE_CAUSE;
      rows = new ByteReader(decompressed);
    }
    if (change === 'write') this.decodeInserts(rows);
    else if (change === 'update') this.decodeUpdates(rows, format.partialJson);
    else this.decodeDeletes(rows);
    before.row.release();
    after.row.release();
    return undefined;
  }

  private decodeInserts({ bytes, offset, end }: ByteReader): void {
    const { after, sink, encoder } = this;
    const isComplete = this.hasOnlyKnownTypes && hasAllFields(after, this.fieldIndexes);
    while (offset < end) {
      offset = after.readRow(bytes, offset, end);
      if (this.isHistoricalRow(after.row)) continue;
      if (isComplete && this.hasKnownLabels(after.row)) sink.upsert(encoder, after.row);
      else sink.reread(encoder, after.row);
    }
  }

  private decodeDeletes({ bytes, offset, end }: ByteReader): void {
    const { before } = this;
    while (offset < end) {
      offset = before.readRow(bytes, offset, end);
      if (!this.isHistoricalRow(before.row)) this.sink.delete(this.encoder, before.row);
    }
  }

  private decodeUpdates(rows: ByteReader, partialJson: boolean): void {
    const { before, after, sink, encoder } = this;
    const isComplete = this.hasOnlyKnownTypes && hasAllFields(after, this.fieldIndexes);
    while (rows.offset < rows.end) {
      rows.offset = before.readRow(rows.bytes, rows.offset, rows.end);
      const hasJsonDiff = partialJson && this.readJsonOptions(rows);
      rows.offset = after.readRow(rows.bytes, rows.offset, rows.end);
      if (this.isHistoricalRow(before.row)) continue;
      if (this.isHistoricalRow(after.row)) sink.delete(encoder, before.row);
      else if (isComplete && !hasJsonDiff && this.hasKnownLabels(after.row)) {
        sink.update(encoder, before.row, after.row);
      } else this.rereadUpdatedRow();
    }
  }

  private rereadUpdatedRow(): void {
    const { before, after, sink, encoder } = this;
    // A key column that the after image omits is unchanged.
    for (const index of this.keyFieldIndexes) {
      if (after.hasColumn(index)) continue;
      after.row.starts[index] = before.row.starts[index];
      after.row.ends[index] = before.row.ends[index];
    }
    if (
      this.fieldIndexes.length === this.keyFieldIndexes.length &&
      this.hasKnownLabels(after.row)
    ) {
      return sink.update(encoder, before.row, after.row);
    }
    if (!encoder.hasSameKey(before.row, after.row)) sink.delete(encoder, before.row);
    sink.reread(encoder, after.row);
  }

  /** Returns true if the next row image has a partial update (diff) for any JSON column. */
  private readJsonOptions(rows: ByteReader): boolean {
    if ((rows.readPackedUint() & 1) === 0) return false;
    const jsonColumnCount = this.columns.filter(({ type }) => type === FieldType.Json).length;
    return rows.readBytes((jsonColumnCount + 7) >> 3).some((bits) => bits !== 0);
  }

  private hasKnownLabels({ bytes, starts, ends }: Row): boolean {
    for (const { index, isKnown } of this.labelledFields) {
      if (starts[index] !== NULL_FIELD && !isKnown(bytes, starts[index], ends[index])) return false;
    }
    return true;
  }

  /** A current row ends at the maximum TIMESTAMP: in 2038 or, from MariaDB 11.5, in 2106. */
  private isHistoricalRow({ bytes, starts }: Row): boolean {
    if (this.rowEndIndex === undefined) return false;
    const start = starts[this.rowEndIndex];
    return start !== NULL_FIELD && (bytes.readInt32BE(start) & 0x7fff_ffff) !== 0x7fff_ffff;
  }
}

function hasAllFields(image: RowImage, fieldIndexes: number[]): boolean {
  return image.isFull || fieldIndexes.every((index) => image.hasColumn(index));
}
