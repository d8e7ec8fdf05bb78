import type { Version } from '../version';
import type { Value } from './storage';

export interface CsvDialect {
  version: Version;
  separator: string;
  lineDelimiter: string;
  enclose?: string;
  escape?: string;
  trimDoubleQuotes: boolean;
}

const BOM = '\ufeff';

/** Splits `text` into records of raw fields. An empty line is a record with one empty field. */
export function splitRecords(text: string, dialect: CsvDialect): string[][] {
  const { version, separator, lineDelimiter, enclose } = dialect;
  const acceptsCrlf = lineDelimiter === '\n' && version.isAtLeast('2.1');
  const records: string[][] = [];
  let fields: string[] = [];
  for (let start = 0; start < text.length || fields.length > 0; ) {
    let end = enclose && text[start] === enclose ? findClosingQuote(text, start, dialect) : start;
    while (
      end < text.length &&
      !text.startsWith(separator, end) &&
      !text.startsWith(lineDelimiter, end)
    ) {
      end++;
    }
    const isLastField = !text.startsWith(separator, end);
    const endsWithCr = isLastField && acceptsCrlf && end < text.length && text[end - 1] === '\r';
    fields.push(text.slice(start, endsWithCr ? end - 1 : end));
    start = end + (isLastField ? lineDelimiter : separator).length;
    if (isLastField) {
      records.push(fields);
      fields = [];
    }
  }
  if (text.startsWith(BOM) && version.isAtLeast('2.0')) records[0] = removeBom(records[0], dialect);
  return records;
}

/** Before 3.0.7, the first quote of a doubled pair closes the field. */
function findClosingQuote(text: string, start: number, { version, enclose, escape }: CsvDialect) {
  for (let index = start + 1; index < text.length; index++) {
    if (text[index] === escape && escape !== enclose) index++;
    else if (text[index] !== enclose) continue;
    else if (text[index + 1] === enclose && version.isAtLeast('3.0')) index++;
    else return index;
  }
  return text.length;
}

/** With `enclose`, releases before 4.0.6 keep the separator offsets that included the BOM. */
function removeBom(fields: string[], { version, enclose, separator }: CsvDialect): string[] {
  if (!enclose || version.isAtLeast('4.0'))
    return [fields[0].slice(BOM.length), ...fields.slice(1)];
  const line = Buffer.from(fields.join(separator).slice(BOM.length));
  let offset = 0;
  return fields.map((field) => {
    const start = offset;
    offset += Buffer.byteLength(field + separator);
    return line.toString('utf8', start, start + Buffer.byteLength(field));
  });
}

const trimQuotes = (field: string, quote: string) =>
  field.length > 1 && field[0] === quote && field.endsWith(quote) ? field.slice(1, -1) : field;

/** Converts a raw field. Doubled quotes stay doubled unless the dialect has an `escape`. */
export function decodeField(field: string, dialect: CsvDialect): Value {
  const { version, enclose, escape, trimDoubleQuotes } = dialect;
  const trimsEnclose = version.isAtLeast('3.1') || trimDoubleQuotes || enclose !== '"';
  const unenclosed = enclose && trimsEnclose ? trimQuotes(field, enclose) : field;
  const text = trimDoubleQuotes ? trimQuotes(unenclosed, '"') : unenclosed;
  if (text === '\\N' && text === unenclosed) return null;
  if (!escape) return text;
  let result = '';
  for (let index = 0; index < text.length; index++) {
    const isDoubled =
      version.isAtLeast('3.0') && text[index] === enclose && text[index + 1] === enclose;
    if (isDoubled || text[index] === escape) index++;
    result += text[index] ?? '';
  }
  return result;
}
