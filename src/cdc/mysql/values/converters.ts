import { StallError } from '../../../common/errors';
import type { SourceTableId } from '../../../common/table-id';
import { createBase64Converter, Converter, createTextConverter } from '../../values';
import type { CapturedMysqlColumn } from '../column-types';
import { FieldType } from '../field-types';
import { createBinaryJsonFormatter, JsonStyle } from './binary-json';
import { DATE_ONLY, DateWriter, packTime, packDate, formatTime } from './calendar';
import type { CharsetRegistry } from './charsets';
import { createFloatConverter } from './floats';
import { formatGeometry } from './geometry';
import { createLabelConverter } from './labels';
import { createDecompressingConverter, writeInet4, writeInet6, writeUuid } from './mariadb';
import {
  createIntegerConverter,
  createPackedDecimalConverter,
  writeBoolean,
  writeDecimalText,
} from './numbers';
import * as stored from './stored-times';
import {
  createCharsetConverter,
  createDocumentConverter,
  createStringConverter,
  createZeroPaddingConverter,
} from './strings';

export interface ValueContext {
  /** The column's table, for errors. */
  table: SourceTableId;
  charsets: CharsetRegistry;
  /** Required for a JSON column in the binlog. */
  jsonStyle?: JsonStyle;
}

/** Creates a converter for rows events. `type`, from the table map, selects the storage format. */
export function createBinlogConverter(
  column: CapturedMysqlColumn,
  type: FieldType,
  context: ValueContext,
): Converter {
  const { detail } = column;
  const createDateWriter = (precision: number) => new DateWriter(column, precision);
  switch (detail.family) {
    case 'decimal':
      return createPackedDecimalConverter(detail.precision, detail.scale);
    case 'year':
      return stored.writeStoredYear;
    case 'date':
      return stored.createDateConverter(createDateWriter(DATE_ONLY));
    case 'datetime':
      return type === FieldType.DateTime2
        ? stored.createDateTimeConverter(createDateWriter(detail.precision))
        : stored.createLegacyDateTimeConverter(
            createDateWriter(detail.precision),
            detail.precision,
          );
    case 'timestamp':
      return type === FieldType.Timestamp2
        ? stored.createTimestampConverter(createDateWriter(detail.precision))
        : stored.createLegacyTimestampConverter(
            createDateWriter(detail.precision),
            detail.precision,
          );
    case 'time':
      return (
        type === FieldType.Time2 ? stored.createTimeConverter : stored.createLegacyTimeConverter
      )(detail.precision);
    case 'enum':
    case 'set':
      return createLabelConverter(column, detail);
    case 'json':
      return createDocumentConverter(
        column,
        createBinaryJsonFormatter(context.jsonStyle as JsonStyle),
      );
    case 'uuid':
      return createZeroPaddingConverter(16, writeUuid);
    case 'inet4':
      return createZeroPaddingConverter(4, writeInet4);
    case 'inet6':
      return createZeroPaddingConverter(16, writeInet6);
    default: {
      const convert = createCommonConverter(column, context);
      if (detail.family === 'char' && detail.charset === 'binary') {
        return createZeroPaddingConverter(detail.length, convert);
      }
      const isCompressed =
        type === FieldType.CompressedBlob || type === FieldType.CompressedVarchar;
      return isCompressed ? createDecompressingConverter(convert) : convert;
    }
  }
}

/** Creates a converter for prepared statement results. The session's time zone must be UTC. */
export function createQueryConverter(
  column: CapturedMysqlColumn,
  context: ValueContext,
): Converter {
  const { detail } = column;
  const createDateWriter = (precision: number) => new DateWriter(column, precision);
  switch (detail.family) {
    case 'decimal':
      return writeDecimalText;
    case 'year':
      return createIntegerConverter(2, true);
    case 'date':
      return createQueryDateTimeConverter(createDateWriter(DATE_ONLY));
    case 'datetime':
      return createQueryDateTimeConverter(createDateWriter(detail.precision));
    case 'timestamp': {
      const writer = createDateWriter(detail.precision);
      return (writer.zone.isUtc ? createQueryDateTimeConverter : createQueryInstantConverter)(
        writer,
      );
    }
    case 'time':
      return createQueryTimeConverter(detail.precision);
    case 'enum':
    case 'set':
      return createCharsetConverter(column, context.charsets.get(detail.charset));
    case 'json':
    case 'uuid':
    case 'inet4':
    case 'inet6':
      return createTextConverter(column);
    default:
      return createCommonConverter(column, context);
  }
}

/** Handles the types that have the same encoding in the binlog and in a query result. */
function createCommonConverter(
  column: CapturedMysqlColumn,
  { charsets, table }: ValueContext,
): Converter {
  const { detail } = column;
  switch (detail.family) {
    case 'integer':
      if (column.type.kind === 'boolean') return writeBoolean;
      return createIntegerConverter(detail.bytes, detail.unsigned);
    case 'float':
      return createFloatConverter(detail.bytes);
    case 'bit':
      return detail.bits === 1 ? writeBoolean : createBase64Converter(column);
    case 'char':
    case 'varchar':
    case 'blob':
      return createStringConverter(column, detail.charset, charsets.get(detail.charset));
    case 'geometry':
      return createDocumentConverter(column, formatGeometry);
    default:
      // For an unknown type, a query returns text, and a binlog row is read again by key.
      if (!column.isKey) return createTextConverter(column);
      throw new StallError(
        'UnsupportedType',
        `Key column ${column.name} has the type ${column.sourceType}, which the job cannot compare. Change its type, or exclude its table.`,
        table,
      );
  }
}

// A query result omits trailing zero parts: first the fraction, then the time, then the date.

const readTime = (bytes: Buffer, offset: number, end: number) =>
  offset < end ? packTime(bytes[offset], bytes[offset + 1], bytes[offset + 2]) : 0;

const readMicros = (bytes: Buffer, offset: number, end: number) =>
  offset < end ? bytes[offset] | (bytes[offset + 1] << 8) | (bytes[offset + 2] << 16) : 0;

function createQueryDateTimeConverter(writer: DateWriter): Converter {
  return (out, bytes, offset, end) => {
    const date =
      offset < end
        ? packDate(bytes[offset] | (bytes[offset + 1] << 8), bytes[offset + 2], bytes[offset + 3])
        : 0;
    writer.writeDateTime(
      out,
      date,
      readTime(bytes, offset + 4, end),
      readMicros(bytes, offset + 7, end),
    );
  };
}

function createQueryInstantConverter(writer: DateWriter): Converter {
  return (out, bytes, offset, end) => {
    if (offset === end) return writer.writeInstant(out, 0, 0);
    const midnight =
      Date.UTC(bytes.readUInt16LE(offset), bytes[offset + 2] - 1, bytes[offset + 3]) / 1000;
    const seconds =
      offset + 4 < end ? bytes[offset + 4] * 3600 + bytes[offset + 5] * 60 + bytes[offset + 6] : 0;
    writer.writeInstant(out, midnight + seconds, readMicros(bytes, offset + 7, end));
  };
}

/** Layout: sign, four bytes of days, time, fraction. */
function createQueryTimeConverter(precision: number): Converter {
  return (out, bytes, offset, end) => {
    if (offset === end) return formatTime(out, false, 0, 0, precision);
    const time = packTime(bytes[offset + 1] * 24, 0, 0) + readTime(bytes, offset + 5, end);
    formatTime(out, bytes[offset] === 1, time, readMicros(bytes, offset + 8, end), precision);
  };
}
