// A SQL_ASCII database stores any bytes. If the server checked them for UTF-8, one invalid byte would
// fail a whole COPY, or the WAL stream of all tables. So the job requests raw bytes and checks them.
import { TextDecoder } from 'util';
import { Converter, InvalidValueError } from '../values';
import type { Server } from './server';
import type { PostgresColumnMapping } from './table';
import { getSessionZone } from './timestamp-shift';
import { createColumnConverter } from './values';

const TEXT_FORMATS = ['text', 'array', 'hstore'];
const UTF8_DECODER = new TextDecoder('utf-8', { fatal: true });

/** Like `createColumnConverter`, for the time zone and the encoding of `server`'s sessions. */
export function createSessionConverter(server: Server, column: PostgresColumnMapping): Converter {
  const convert = createColumnConverter(column, getSessionZone(server));
  if (!server.isSqlAscii || !TEXT_FORMATS.includes(column.detail.format.kind)) return convert;
  return (out, source, start, end) => {
    if (!isValidUtf8(source, start, end)) {
      throw new InvalidValueError(
        "the text is not valid UTF-8, which the database's encoding SQL_ASCII does not enforce",
      );
    }
    convert(out, source, start, end);
  };
}

function isValidUtf8(bytes: Buffer, start: number, end: number): boolean {
  let index = start;
  while (index < end && bytes[index] < 0x80) index++;
  try {
    if (index < end) UTF8_DECODER.decode(bytes.subarray(index, end));
    return true;
  } catch {
    return false;
  }
}
