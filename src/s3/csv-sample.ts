export interface CsvDialect {
  separator: string;
  /** Detected in each file if undefined. */
  lineDelimiter: string | undefined;
  /** Empty if fields are never quoted. */
  quote: string;
  escape: string | undefined;
  /** The number of header lines. The first contains the column names. */
  headerLineCount: number;
  /** Lines to skip in a file without a header. */
  skipLineCount: number;
}

/** The result of parsing a prefix of a CSV file. */
export interface CsvSample {
  /** Empty without a header. */
  header: string[];
  /** The first line split at every separator, with its quotes and BOM. */
  rawFirstLine: string[];
  /** The lines before the first row, including blank lines before the header. */
  skipLineCount: number;
  lineDelimiter: string;
  hasBom: boolean;
  /** Whether the quote character occurs in a row. */
  hasQuotes: boolean;
  rowCount: number;
  maxFieldCount: number;
  /** The most frequent field count. Of equally frequent counts, the lowest. */
  commonFieldCount: number;
}

export const BOM = '\ufeff';

/** Returns undefined if `text` is a prefix that ends before the end of the first row. */
export function parseCsvSample(
  text: string,
  isComplete: boolean,
  dialect: CsvDialect,
): CsvSample | undefined {
  const lineDelimiter = dialect.lineDelimiter ?? detectLineDelimiter(text, dialect);
  const hasBom = text.startsWith(BOM);
  const records = splitRecords(text.slice(hasBom ? 1 : 0), dialect, lineDelimiter);
  if (!isComplete) records.pop();

  const isBlank = (fields: string[]) => fields.length === 1 && fields[0] === '';
  const { headerLineCount, quote } = dialect;
  const headerIndex = headerLineCount > 0 ? records.findIndex((fields) => !isBlank(fields)) : -1;
  const skipLineCount = headerIndex < 0 ? dialect.skipLineCount : headerIndex + headerLineCount;
  const rows = records.slice(skipLineCount).filter((fields) => !isBlank(fields));
  if (rows.length === 0 && !isComplete) return undefined;

  const frequencies = new Map<number, number>();
  for (const { length } of rows) frequencies.set(length, (frequencies.get(length) ?? 0) + 1);
  const [[commonFieldCount] = [0]] = [...frequencies].sort((a, b) => b[1] - a[1] || a[0] - b[0]);
  return {
    header: (records[headerIndex] ?? []).map((field) => unquoteField(field, quote)),
    rawFirstLine: text.split(lineDelimiter, 1)[0].split(dialect.separator),
    skipLineCount,
    lineDelimiter,
    hasBom,
    hasQuotes: quote !== '' && rows.some((row) => row.some((field) => field.includes(quote))),
    rowCount: rows.length,
    maxFieldCount: Math.max(0, ...frequencies.keys()),
    commonFieldCount,
  };
}

/** Returns the first line break outside quotes. */
function detectLineDelimiter(text: string, dialect: CsvDialect): string {
  const { quote, separator } = dialect;
  const start = text.startsWith(BOM) ? 1 : 0;
  for (let index = start; index < text.length; index++) {
    if (text[index] === quote && (index === start || text.endsWith(separator, index))) {
      index = findClosingQuote(text, index, dialect);
    } else if (text[index] === '\n' || text[index] === '\r') {
      return text.startsWith('\r\n', index) ? '\r\n' : text[index];
    }
  }
  return '\n';
}

/** Fields keep their quotes. The last record is whatever follows the last line delimiter. */
function splitRecords(text: string, dialect: CsvDialect, lineDelimiter: string): string[][] {
  const { separator, quote } = dialect;
  const acceptsBothEndings = dialect.lineDelimiter === undefined && lineDelimiter !== '\r';
  const delimiter = acceptsBothEndings ? '\n' : lineDelimiter;
  const findNextIndex = (search: string, start: number) => {
    const index = text.indexOf(search, start);
    return index < 0 ? text.length : index;
  };
  const records: string[][] = [[]];
  // Both indexes are kept until they are passed, so that the text is searched once.
  let [separatorIndex, delimiterIndex] = [-1, -1];
  for (let start = 0; ; ) {
    const from = text[start] === quote ? findClosingQuote(text, start, dialect) : start;
    if (separatorIndex < from) separatorIndex = findNextIndex(separator, from);
    if (delimiterIndex < from) delimiterIndex = findNextIndex(delimiter, from);
    const fields = records[records.length - 1];
    if (separatorIndex < delimiterIndex) {
      fields.push(text.slice(start, separatorIndex));
      start = separatorIndex + separator.length;
      continue;
    }
    const field = text.slice(start, delimiterIndex);
    fields.push(acceptsBothEndings && field.endsWith('\r') ? field.slice(0, -1) : field);
    if (delimiterIndex === text.length) return records;
    records.push([]);
    start = delimiterIndex + delimiter.length;
  }
}

function findClosingQuote(text: string, start: number, { quote, escape }: CsvDialect): number {
  for (let index = start + 1; index < text.length; index++) {
    if (text[index] === quote && text[index + 1] !== quote) return index;
    if (text[index] === quote || text[index] === escape) index++;
  }
  return text.length;
}

function unquoteField(field: string, quote: string): string {
  const isQuoted = field.length > 1 && field[0] === quote && field.endsWith(quote);
  return isQuoted ? field.slice(1, -1).replaceAll(quote + quote, quote) : field;
}
