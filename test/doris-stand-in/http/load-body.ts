import { gunzipSync } from 'zlib';
import type { Cluster } from '../cluster';
import { readArrayText } from '../data/array-text';
import { Batch } from '../data/batch';
import { decodeField, splitRecords } from '../data/csv';
import {
  createJsonReader,
  parseJsonPathKeys,
  LineSplitter,
  parseSeparator,
  RowReceiver,
} from '../data/formats';
import { Column, findColumn, Table } from '../data/table';
import { DorisError, createNotModelledError } from '../errors';
import { Tokens } from '../sql/tokens';
import { CLUSTER_TIME_ZONE, getOffsetMinutes } from '../time-zone';
import type { Version } from '../version';

type Headers = Record<string, string | undefined>;

interface Reader {
  write(chunk: Buffer): void;
  end(): void;
}

/** Consumes the request body of one Stream Load. */
export interface LoadBody {
  write(chunk: Buffer): void;
  end(): Promise<void>;
  getCounts(): { loaded: number; filtered: number; unselected?: number; errorLog?: string[] };
  store(): Promise<void>;
}

const MAX_JSON_DOCUMENT_BYTES = 100 << 20;
const NEWLINE = 10;

/** Headers that change a load's semantics, each with the value (if any) that has no effect. */
const UNMODELLED_HEADERS = {
  partial_columns: 'false',
  unique_key_update_mode: 'upsert',
  two_phase_commit: 'false',
  group_commit: 'off_mode',
  merge_type: 'append',
  fuzzy_parse: 'false',
  json_root: '',
  delete: '',
  where: '',
  partitions: '',
  skip_lines: '0',
};

const isTrue = (value?: string) => value?.toLowerCase() === 'true';

/** For the sink: validates the headers like any load, then only counts lines. */
export function createCountingBody(cluster: Cluster, table: Table, headers: Headers): LoadBody {
  createTableBody(cluster, table, headers);
  if (headers.compress_type) throw createNotModelledError('compressed loads into the sink');
  let lines = 0;
  let hasPartialLine = false;
  return {
    write(chunk) {
      for (
        let index = chunk.indexOf(NEWLINE);
        index >= 0;
        index = chunk.indexOf(NEWLINE, index + 1)
      )
        lines++;
      hasPartialLine = chunk[chunk.length - 1] !== NEWLINE;
    },
    end: async () => undefined,
    getCounts: () => ({ loaded: lines + Number(hasPartialLine), filtered: 0 }),
    store: async () => undefined,
  };
}

export function createTableBody(cluster: Cluster, table: Table, headers: Headers): LoadBody {
  const { version } = cluster;
  for (const [name, neutralValue] of Object.entries(UNMODELLED_HEADERS)) {
    if ((headers[name]?.toLowerCase() ?? neutralValue) !== neutralValue)
      throw createNotModelledError(`the header ${name}`);
  }
  if (headers['function_column.sequence_col']) {
    throw new DorisError(`There is no sequence column in the table ${table.name}`);
  }
  const timeZone = headers.timezone ?? CLUSTER_TIME_ZONE;
  getOffsetMinutes(timeZone);
  const ratio = Number(headers.max_filter_ratio ?? 0);
  if (!(ratio >= 0 && ratio <= 1)) throw new DorisError('Invalid max_filter_ratio');

  const { names, constants } = parseInputNames(table, headers, version);
  const inputs = [...constants.keys(), ...names].map((name) =>
    findColumn(table.loadableColumns, name),
  );
  const unknown = [...constants.keys()].find((_, index) => inputs[index] === undefined);
  if (unknown) throw new DorisError(`Unknown column '${unknown}' in the columns header`);
  requireValues(table.columns, inputs);
  const strict = isTrue(headers.strict_mode);
  const batch = new Batch(table.loadableColumns, inputs, {
    version,
    timeZone,
    failedCast: strict ? 'filter' : 'null',
    truncateStrings: !strict && version.isAtLeast('4.0'),
  });
  const values = [...constants.values()];
  const arrayIndexes = inputs.flatMap((column, index) =>
    column?.type.name === 'array' ? [index] : [],
  );
  const receiver: RowReceiver = {
    add(fields) {
      const row = values.length > 0 || arrayIndexes.length > 0 ? [...values, ...fields] : fields;
      for (const index of arrayIndexes) row[index] &&= readArrayText(row[index] as string, version);
      batch.add(row);
    },
    reject: (reason, source) => batch.reject(reason, source),
  };
  const reader = withDecompression(
    createFormatReader(names, headers, version, receiver),
    headers,
    version,
  );
  return {
    write: (chunk) => reader.write(chunk),
    end: async () => reader.end(),
    getCounts: () => batch,
    store: () => batch.commitTo(table, cluster.storage),
  };
}

function parseInputNames(table: Table, headers: Headers, version: Version) {
  const constants = new Map<string, string>();
  if (!headers.columns) {
    const hidden = version.isAtLeast('1.2') ? headers.hidden_columns?.split(',') ?? [] : [];
    const names = [...table.columns.map(({ name }) => name), ...hidden.map((name) => name.trim())];
    return { names, constants };
  }
  const tokens = new Tokens(headers.columns);
  const names = tokens.readList(() => {
    const parsedName = tokens.readName();
    // The planner of 4.0 keeps the quotes of a name with a dot, which then matches no column.
    const name =
      version.isAtLeast('4.0') && parsedName.includes('.') ? `\`${parsedName}\`` : parsedName;
    if (!tokens.accept('=')) return name;
    if (tokens.peek().kind !== 'string')
      throw createNotModelledError('expressions in the columns header');
    constants.set(name, tokens.readString());
    return name;
  });
  tokens.expectEnd();
  const lowerCaseNames = names.map((name) => name.toLowerCase());
  const duplicate = names.find(
    (_, index) => lowerCaseNames.indexOf(lowerCaseNames[index]) !== index,
  );
  if (duplicate) throw new DorisError(`Duplicate column: ${duplicate}`);
  return { names: names.filter((name) => !constants.has(name)), constants };
}

function requireValues(columns: readonly Column[], inputs: (Column | undefined)[]): void {
  const missing = columns.find(
    (column) => !inputs.includes(column) && !column.nullable && column.default === null,
  );
  if (missing) throw new DorisError(`Column has no default value. column: ${missing.name}`);
}

function createFormatReader(
  names: string[],
  headers: Headers,
  version: Version,
  receiver: RowReceiver,
): Reader {
  const format = headers.format?.toLowerCase() ?? 'csv';
  const delimiter = parseSeparator(headers.line_delimiter ?? '\n');
  if (format === 'json') {
    const keys = headers.jsonpaths ? parseJsonPathKeys(headers.jsonpaths) : names;
    if (!keys) throw createNotModelledError('nested jsonpaths');
    const stripOuterArray = isTrue(headers.strip_outer_array);
    const read = createJsonReader(
      { version, keys, stripOuterArray, numbersAsStrings: isTrue(headers.num_as_string) },
      receiver,
    );
    const readsByLineByDefault = version.isAtLeast('4.0') && !headers.strip_outer_array;
    if (headers.read_json_by_line ? isTrue(headers.read_json_by_line) : readsByLineByDefault) {
      return new LineSplitter(delimiter, version, read, receiver);
    }
    if (Number(headers['content-length']) > MAX_JSON_DOCUMENT_BYTES) {
      throw new DorisError(
        `The size of this batch exceed the max size [${MAX_JSON_DOCUMENT_BYTES}] of json type data`,
      );
    }
    return createBufferingReader((bytes) => bytes.length && read(bytes.toString()));
  }

  let skipHeader = format === 'csv_with_names' && version.isAtLeast('1.2');
  if (format !== 'csv' && !skipHeader) {
    const isDorisFormat =
      version.isAtLeast('1.2') && /^(parquet|orc|arrow|csv_with_names_and_types)$/.test(format);
    throw isDorisFormat
      ? createNotModelledError(`the format ${format}`)
      : new DorisError(`unknown data format, format=${format}`);
  }
  const dialect = {
    version,
    lineDelimiter: delimiter,
    separator: parseSeparator(headers.column_separator ?? '\t'),
    trimDoubleQuotes: version.isAtLeast('1.2') && isTrue(headers.trim_double_quotes),
    ...(version.isAtLeast('2.0') && { enclose: headers.enclose, escape: headers.escape }),
  };
  const read = (line: string) => {
    const fields = splitRecords(line, dialect)[0].map((field) => decodeField(field, dialect));
    if (skipHeader) skipHeader = false;
    else if (fields.length === names.length) receiver.add(fields);
    else {
      const relation = fields.length < names.length ? 'less' : 'more';
      receiver.reject(
        `actual column number in csv file is ${relation} than schema column number. actual number: ${fields.length}, schema column number: ${names.length}`,
        line,
      );
    }
  };
  return new LineSplitter(delimiter, version, read, receiver);
}

function withDecompression(reader: Reader, headers: Headers, version: Version): Reader {
  const type = headers.compress_type?.toLowerCase();
  if (!type) return reader;
  if (headers.format?.toLowerCase() === 'json' && !version.isAtLeast('3.0')) {
    throw new DorisError('compress data of JSON format is not supported.');
  }
  if (type !== 'gz') throw createNotModelledError(`the compression ${type}`);
  return createBufferingReader((bytes) => {
    reader.write(gunzipSync(bytes));
    reader.end();
  });
}

function createBufferingReader(read: (bytes: Buffer) => void): Reader {
  const chunks: Buffer[] = [];
  return { write: (chunk) => chunks.push(chunk), end: () => read(Buffer.concat(chunks)) };
}
