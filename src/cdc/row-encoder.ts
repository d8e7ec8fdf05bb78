import { DELETE_SIGN } from '../common/column-type';
import { JsonWriter, Literal } from './json-writer';
import { MAX_ROW_BYTES, MAX_ROW_MIB } from './row-limit';
import type { CapturedColumn, CapturedTable } from './table';
import {
  Converter,
  countReplacement,
  TruncatedValueError,
  InvalidValueError,
  addTargetConstraints,
} from './values';

/** The start offset of a NULL field. */
export const NULL_FIELD = -1;

const EMPTY_BUFFER = Buffer.alloc(0);

/** The offsets of one row's fields in the wire bytes. A source reuses one instance for all rows. */
export class Row {
  bytes = EMPTY_BUFFER;
  readonly starts: Int32Array;
  readonly ends: Int32Array;

  constructor(fieldCount: number) {
    this.starts = new Int32Array(fieldCount);
    this.ends = new Int32Array(fieldCount);
  }

  /** Without this, each table would retain a socket chunk in memory until its next change. */
  release(): void {
    this.bytes = EMPTY_BUFFER;
  }
}

export interface FieldReader {
  /** The index of the column's field in a `Row`. */
  index: number;
  convert: Converter;
  /** Whether `convert` writes a fixed value that already suits the target. */
  isConstant?: boolean;
}

interface Field extends FieldReader {
  column: CapturedColumn;
  prefix: Literal;
}

/** Thrown for a row that Doris cannot store. */
export class InvalidRowError extends Error {
  constructor(
    readonly table: string,
    readonly key: string,
    readonly column: string,
    readonly detail: string,
  ) {
    super(`Table ${table}, key ${key}, column ${column}: ${detail}`);
  }
}

const NULL = new Literal('null');
const scratchWriter = new JsonWriter();

/**
 * Encodes rows of one schema version as JSON lines. A line starts with its key, so equal keys are
 * equal prefixes. After an `InvalidRowError`, the caller must discard the partial line.
 */
export class RowEncoder {
  private readonly keyFields: Field[];
  private readonly valueFields: Field[];
  private readonly upsertSuffix: Literal;
  private readonly deleteSuffix: Literal;

  constructor(
    readonly table: CapturedTable,
    createFieldReader: (column: CapturedColumn, ordinal: number) => FieldReader,
  ) {
    const fields = table.columns.map((column, ordinal): Field => {
      const { index, convert, isConstant } = createFieldReader(column, ordinal);
      const prefix = new Literal(`${ordinal === 0 ? '{' : ','}${JSON.stringify(column.name)}:`);
      return {
        index,
        convert: isConstant ? convert : addTargetConstraints(column, convert),
        column,
        prefix,
      };
    });
    this.keyFields = fields.filter(({ column }) => column.isKey);
    this.valueFields = fields.filter(({ column }) => !column.isKey);
    this.upsertSuffix = new Literal(`,"${getSignColumn(table)}":0}\n`);
    this.deleteSuffix = createDeleteSuffix(table);
  }

  writeKey(out: JsonWriter, row: Row): void {
    this.writeFields(out, row, this.keyFields);
  }

  /** Call after `writeKey`. */
  finishUpsert(out: JsonWriter, row: Row): void {
    if (row.bytes.length > MAX_ROW_BYTES) this.checkRowSize(row);
    this.writeFields(out, row, this.valueFields);
    out.writeLiteral(this.upsertSuffix);
  }

  /** Call after `writeKey`. */
  finishDelete(out: JsonWriter): void {
    out.writeLiteral(this.deleteSuffix);
  }

  /** Returns values as in a `RowKey`, with null for NULL and `undefined` for an invalid value. */
  getKeyValues({ bytes, starts, ends }: Row): (string | null | undefined)[] {
    return this.keyFields.map(({ index, convert }) => {
      if (starts[index] === NULL_FIELD) return null;
      scratchWriter.length = 0;
      try {
        convert(scratchWriter, bytes, starts[index], ends[index]);
      } catch (error) {
        if (error instanceof InvalidValueError) return undefined;
        throw error;
      }
      const json = scratchWriter.bytes.toString('utf8', 0, scratchWriter.length);
      if (json === 'null') return undefined;
      return json.startsWith('"') ? (JSON.parse(json) as string) : json;
    });
  }

  hasSameKey(a: Row, b: Row): boolean {
    for (const { index } of this.keyFields) {
      const startA = a.starts[index];
      const startB = b.starts[index];
      const length = a.ends[index] - startA;
      if (length !== b.ends[index] - startB) return false;
      for (let i = 0; i < length; i++) {
        if (a.bytes[startA + i] !== b.bytes[startB + i]) return false;
      }
    }
    return true;
  }

  private writeFields(out: JsonWriter, row: Row, fields: Field[]): void {
    const { bytes, starts, ends } = row;
    for (let i = 0; i < fields.length; i++) {
      const field = fields[i];
      out.writeLiteral(field.prefix);
      const start = starts[field.index];
      if (start === NULL_FIELD) {
        out.writeLiteral(NULL);
        continue;
      }
      const valueStart = out.length;
      try {
        field.convert(out, bytes, start, ends[field.index]);
      } catch (error) {
        out.length = valueStart;
        this.handleInvalidValue(out, row, field.column, error);
      }
    }
  }

  /** Counts only included columns, so that excluding one lets a job pass an oversized change. */
  private checkRowSize(row: Row): void {
    const { starts, ends } = row;
    const sizes = this.valueFields.map(({ index }) =>
      starts[index] === NULL_FIELD ? 0 : ends[index] - starts[index],
    );
    if (sizes.reduce((sum, size) => sum + size, 0) <= MAX_ROW_BYTES) return;
    const { name } = this.valueFields[sizes.indexOf(Math.max(...sizes))].column;
    const cause = `the value is the largest in a row of more than ${MAX_ROW_MIB} MiB`;
    throw new InvalidRowError(this.table.source.name, this.describeKey(row), name, cause);
  }

  private handleInvalidValue(out: JsonWriter, row: Row, column: CapturedColumn, error: unknown) {
    if (!(error instanceof InvalidValueError)) throw error;
    if (this.table.strict || column.isKey || error instanceof TruncatedValueError) {
      throw new InvalidRowError(
        this.table.source.name,
        this.describeKey(row),
        column.name,
        error.message,
      );
    }
    countReplacement('out_of_range');
    out.writeLiteral(NULL);
  }

  private describeKey({ bytes, starts, ends }: Row): string {
    const values = this.keyFields.map(({ column, index, convert }) => {
      const out = new JsonWriter();
      try {
        convert(out, bytes, starts[index], ends[index]);
      } catch {
        out.length = 0;
        out.writeUtf8String(bytes, starts[index], ends[index]);
      }
      return `${column.name}=${out.bytes.toString('utf8', 0, Math.min(out.length, 200))}`;
    });
    return `(${values.join(', ')})`;
  }
}

export const getSignColumn = (table: CapturedTable): string => table.signColumn ?? DELETE_SIGN;

/** Returns the text that follows the key in a delete line. */
export function createDeleteSuffix(table: CapturedTable): Literal {
  const values = table.columns
    .filter((column) => !column.isKey)
    .map((column) => `,${JSON.stringify(column.name)}:${column.placeholder ?? 'null'}`);
  return new Literal(`${values.join('')},"${getSignColumn(table)}":1}\n`);
}
