// Drives a `Source` as the worker does, and collects the lines that it would load.
import { MAX_VARCHAR_BYTES, DELETE_SIGN } from '../../src/common/column-type';
import { JsonWriter } from '../../src/cdc/json-writer';
import type { Row, RowEncoder } from '../../src/cdc/row-encoder';
import type { ChangeSink, LogReader, RowSink, Source, TableEvent } from '../../src/cdc/source';
import type { CapturedTable, SourceColumn, SourceTable } from '../../src/cdc/table';
import { TableKey, toTableKey } from '../../src/common/table-id';

/** A line without its delete sign. An integer that a double cannot hold is a string. */
export type Line = Record<string, unknown>;

export interface CaptureOptions {
  exclude?: string[];
  maxBytes?: number;
  supportsNonFinite?: boolean;
  strict?: boolean;
  timeZone?: string;
}

export function createSourceContext(
  password: string,
  { jobUid = 'test', ca = undefined as string | undefined } = {},
) {
  return {
    jobUid,
    credentials: { getSecret: async () => password, getCertificate: async () => ca },
  };
}

export function captureTable(source: SourceTable, options: CaptureOptions = {}): CapturedTable {
  const { exclude = [], maxBytes = 64 << 20, supportsNonFinite = false, strict = true } = options;
  const valueColumns = source.columns
    .map(({ name }) => name)
    .filter((name) => !source.key.includes(name) && !exclude.includes(name));
  const columns = [...source.key, ...valueColumns].map((name) => {
    const column = source.columns.find((candidate) => candidate.name === name) as SourceColumn;
    const isKey = source.key.includes(name);
    const limit = 'bytes' in column.type ? column.type.bytes : isKey ? MAX_VARCHAR_BYTES : maxBytes;
    return { ...column, isKey, maxBytes: limit, supportsNonFinite, timeZone: options.timeZone };
  });
  return { source, columns, strict, writeMode: 'upsert' };
}

/** Returns the key of `line`, in the format that `readKeys` takes. */
export function getKey(table: CapturedTable, line: Line): string[] {
  return table.source.key.map((name) => String(line[name]));
}

function encodeRow(encoder: RowEncoder, row: Row, keyOnly = false): Line {
  const out = new JsonWriter();
  encoder.writeKey(out, row);
  if (keyOnly) out.writeAscii('}');
  else encoder.finishUpsert(out, row);
  const exact = out.bytes
    .toString('utf8', 0, out.length)
    .replace(/"[^"\\]*(?:\\.[^"\\]*)*"|-?\d+/g, (token) =>
      token.startsWith('"') || Number.isSafeInteger(Number(token)) ? token : `"${token}"`,
    );
  const line = JSON.parse(exact);
  delete line[DELETE_SIGN];
  return line;
}

export class RowCollector implements RowSink {
  readonly lines: Line[] = [];

  upsert(encoder: RowEncoder, row: Row) {
    this.lines.push(encodeRow(encoder, row));
  }

  checkBackPressure(): Promise<void> | undefined {
    return undefined;
  }
}

/** Reads every row of `table`, one split at a time. */
export async function readTable(source: Source, table: CapturedTable, splitSize = 1000) {
  const sink = new RowCollector();
  let after;
  do {
    const upTo = await source.snapshot.findSplitEnd(table, after, splitSize);
    await source.snapshot.readSplit(table, after, upTo, sink);
    after = upTo;
  } while (after !== undefined);
  return sink.lines;
}

export async function readKeys(source: Source, table: CapturedTable, keys: string[][]) {
  const sink = new RowCollector();
  await source.snapshot.readKeys(table, keys, sink, { requiresAllColumns: true });
  return sink.lines;
}

/** The line of a delete or a re-read has only the key. */
export interface Change {
  action: 'upsert' | 'delete' | 'reread';
  table: string;
  line: Line;
}

/** A `TableEvent` that identifies its table by name, like a `Change`. */
type WithTableName<Event> = Event extends unknown
  ? Omit<Event, 'table'> & { table: string }
  : never;

export class ChangeCollector implements ChangeSink {
  isFull = false;
  /** By name, since a source reads one schema. */
  readonly tables: Map<string, CapturedTable>;
  /** Row changes and table events, in change log order. */
  readonly entries: (Change | WithTableName<TableEvent>)[] = [];

  constructor(tables: CapturedTable[]) {
    this.tables = new Map(tables.map((table) => [table.source.name, table]));
  }

  getTable(key: TableKey) {
    return [...this.tables.values()].find(({ source }) => toTableKey(source) === key);
  }

  upsert(encoder: RowEncoder, row: Row) {
    this.add('upsert', encoder, row);
  }

  delete(encoder: RowEncoder, row: Row) {
    this.add('delete', encoder, row);
  }

  update(encoder: RowEncoder, before: Row, after: Row) {
    if (!encoder.hasSameKey(before, after)) this.delete(encoder, before);
    this.upsert(encoder, after);
  }

  reread(encoder: RowEncoder, row: Row) {
    this.add('reread', encoder, row);
  }

  /** Stores the new schema of an altered table, and removes a dropped or invalidated table. */
  applyEvent(event: TableEvent) {
    this.entries.push({ ...event, table: event.table.name });
    if (event.kind === 'truncated' || event.kind === 'created') return;
    this.tables.delete(event.table.name);
    if (event.kind === 'altered')
      this.tables.set(event.definition.name, captureTable(event.definition));
  }

  private add(action: Change['action'], encoder: RowEncoder, row: Row) {
    const line = encodeRow(encoder, row, action !== 'upsert');
    this.entries.push({ action, table: encoder.table.source.name, line });
  }
}

/** Reads the change log to its current end, and returns the changes since the last call. */
export async function catchUp(source: Source, reader: LogReader, sink: ChangeCollector) {
  const targetPosition = await source.changeLog.getCurrentPosition();
  const deadline = Date.now() + 120_000;
  while (!source.positions.isAtOrAfter(reader.position, targetPosition)) {
    if (Date.now() > deadline)
      throw new Error(`The reader did not reach position ${JSON.stringify(targetPosition)}`);
    for (const event of await reader.read(100)) sink.applyEvent(event);
  }
  return sink.entries.splice(0);
}
