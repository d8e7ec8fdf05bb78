import { createHash } from 'crypto';
import { DorisError } from '../errors';
import { formatLocalTime } from '../time-zone';
import type { Version } from '../version';
import { createCast } from './casts';
import { decodeField, encodeField, Storage, Value } from './storage';
import { Column, DELETE_SIGN, isCurrentTimestamp, Table } from './table';
import { getMaxStringBytes, isText, formatType } from './types';

/** How a load or an INSERT handles invalid and overlong values. */
export interface ConversionPolicy {
  version: Version;
  timeZone: string;
  failedCast: 'null' | 'filter' | 'error';
  truncateStrings: boolean;
}

/** Values in input order. `undefined` selects the column's default. */
export type InputRow = readonly (Value | undefined)[];

class Rejection {
  constructor(readonly reason: string) {}
}

const CHUNK_CHARACTERS = 1 << 18;
const MAX_LOGGED_ROWS = 50;

/** Uncommitted rows that have been cast and validated for a table. */
export class Batch {
  loaded = 0;
  filtered = 0;
  readonly errorLog: string[] = [];
  private readonly converters: ((row: InputRow) => string | Rejection)[];
  private readonly keyCount: number;
  private readonly keys?: Set<string>;
  private readonly chunks: Buffer[] = [];
  private pending = '';

  /** `inputs` maps each input value to its column, or to `undefined` if it has none. */
  constructor(
    private readonly columns: readonly Column[],
    inputs: readonly (Column | undefined)[],
    private readonly policy: ConversionPolicy,
  ) {
    this.converters = columns.map((column) =>
      createConverter(
        column,
        inputs.findIndex((inputColumn) => inputColumn?.id === column.id),
        policy,
      ),
    );
    this.keyCount = columns.filter((column) => column.key).length;
    if (columns.includes(DELETE_SIGN)) this.keys = new Set();
  }

  add(row: InputRow): void {
    const fields: string[] = [];
    for (const convert of this.converters) {
      const field = convert(row);
      if (field instanceof Rejection) return this.reject(field.reason, row.join(' '));
      fields.push(field);
    }
    this.loaded++;
    if (this.keys) {
      const key = computeRowKey(fields.slice(0, this.keyCount));
      // Doris guarantees no order within a load. Keeping the first exposes clients that assume one.
      if (this.keys.has(key)) return;
      this.keys.add(key);
      fields.push(encodeField(key));
    }
    this.pending += `${fields.join('\t')}\n`;
    if (this.pending.length > CHUNK_CHARACTERS) this.flush();
  }

  reject(reason: string, source: string): void {
    if (this.filtered++ >= MAX_LOGGED_ROWS) return;
    this.errorLog.push(`Reason: ${reason}. src line [${source.slice(0, 1024)}]; `);
  }

  /** Stores the rows in a table, whose schema may have changed since the batch began. */
  async commitTo(table: Table, storage: Storage): Promise<void> {
    const current = table.loadableColumns;
    const unchanged =
      current.length === this.columns.length &&
      current.every((column, index) => column === this.columns[index]);
    await (unchanged ? this : this.convertTo(current)).writeTo(table.storage, storage);
  }

  async writeTo(name: string, storage: Storage): Promise<void> {
    this.flush();
    if (!this.chunks.length) return;
    const names = this.columns.map((column) => `c${column.id}`);
    await storage.load(name, this.keys ? [...names, 'k'] : names, this.chunks);
  }

  private convertTo(columns: readonly Column[]): Batch {
    this.flush();
    const batch = new Batch(columns, this.columns, this.policy);
    for (const chunk of this.chunks) {
      for (const line of chunk.toString().split('\n').slice(0, -1)) {
        const fields = line.split('\t');
        batch.add(this.columns.map((column, index) => decodeField(fields[index], column.type)));
      }
    }
    if (batch.filtered) throw new DorisError(batch.errorLog[0]);
    return batch;
  }

  private flush(): void {
    if (this.pending) this.chunks.push(Buffer.from(this.pending));
    this.pending = '';
  }
}

function computeRowKey(fields: string[]): string {
  const key = fields.join('\t');
  return key.length <= 80 ? key : `\n${createHash('sha256').update(key).digest('base64')}`;
}

function createConverter(
  column: Column,
  inputIndex: number,
  policy: ConversionPolicy,
): (row: InputRow) => string | Rejection {
  const { name, type } = column;
  const cast = createCast(type, policy.version, policy.timeZone);
  const defaultsToNow = isCurrentTimestamp(column.default) && type.name === 'datetime';
  const fallback = defaultsToNow ? formatLocalTime(policy.timeZone) : column.default;
  const limit =
    'length' in type
      ? type.length
      : isText(type) || type.name === 'json'
      ? getMaxStringBytes(policy.version)
      : Infinity;
  const truncates = policy.truncateStrings && isText(type);

  return (row) => {
    const inputValue = row[inputIndex];
    const text = inputValue === undefined ? fallback : inputValue;
    let value = text === null ? null : cast(text);
    if (value === null) {
      if (text !== null && policy.failedCast === 'error') {
        const target = formatType(type, policy.version, 'desc');
        throw new DorisError(
          `[INVALID_ARGUMENT]parse ${target} fail, string: '${text.slice(0, 100)}'`,
        );
      }
      if (text !== null && policy.failedCast === 'filter') {
        return new Rejection(
          `column(${name}) value is incorrect while strict mode is true, src value is ${text.slice(
            0,
            1024,
          )}`,
        );
      }
      if (!column.nullable)
        return new Rejection(`column(${name}) values is null while columns is not nullable`);
    } else if (value.length * 3 > limit && Buffer.byteLength(value) > limit) {
      if (truncates) value = [...value.slice(0, limit * 2)].slice(0, limit).join('');
      const bytes = Buffer.byteLength(value);
      if (bytes > limit) {
        const excerpt = `first 32 bytes of input str: [${Buffer.from(value.slice(0, 32)).toString(
          'utf8',
          0,
          32,
        )}]`;
        return new Rejection(
          'length' in type
            ? `column_name[${name}], the length of input is too long than schema. ${excerpt} schema length: ${limit}; actual length: ${bytes}; `
            : `column_name[${name}], the length of input string is too long than vec schema. ${excerpt} schema length: 2147483643; limit length: ${limit}; actual length: ${bytes}; `,
        );
      }
    }
    return encodeField(value, type);
  };
}
