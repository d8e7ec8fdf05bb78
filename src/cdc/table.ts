import type { CommonColumn, CommonTable } from '../api/stored-tables/source-table';
import type { TargetTableId } from '../common/table-id';

export type { Cascade, KeyRange } from '../api/stored-tables/source-table';

/** A source column. Declare new fields in `api/stored-tables`, since the catalog stores it. */
export interface SourceColumn<Detail = unknown> extends CommonColumn {
  /** What the source needs to decode the column. */
  detail: Detail;
}

/** A source table's schema at one change log position. Stored like `SourceColumn`. */
export interface SourceTable<Detail = unknown, TableDetail = unknown> extends CommonTable {
  /** All columns, including excluded ones, in source order. */
  columns: SourceColumn<Detail>[];
  detail: TableDetail;
}

/**
 * Throws `InvalidValueError` if the target cannot store the JSON value in this range of `bytes`.
 */
export type ValueValidator = (bytes: Buffer, start: number, end: number) => void;

/** A source column that is loaded into Doris. */
export interface ColumnMapping<Detail = unknown> extends SourceColumn<Detail> {
  isKey: boolean;
  /** The target table's time zone, in which an instant is written. UTC by default. */
  timeZone?: string;
}

/** All that the spec says about one schema version of one table. `createTableMapping` returns it. */
export interface TableMapping<Detail = unknown, TableDetail = unknown> {
  source: SourceTable<Detail, TableDetail>;
  target: TargetTableId;
  /** In `append`, each change is a separate target row, so none supersedes another. */
  writeMode: 'upsert' | 'append';
  /** The time zone of the target's timestamps, once it is chosen. */
  timeZone?: string;
  /** Key columns first, in key order; excluded columns are absent. */
  columns: ColumnMapping<Detail>[];
}

/** A `ColumnMapping` with the limits of the Doris column that receives it. */
export interface CapturedColumn<Detail = unknown> extends ColumnMapping<Detail> {
  /** The target column's maximum text length in bytes. */
  maxBytes: number;
  /** Whether the target stores NaN and infinities in a floating-point column. */
  supportsNonFinite: boolean;
  /** Whether the target would truncate text at a zero byte, which the source allows. */
  truncatesAtZeroByte?: boolean;
  /** Formats a text array in the target's non-JSON syntax. Returns `undefined` if it cannot. */
  formatArray?: (elements: (string | null)[]) => string | undefined;
  /** For a target whose length or format is stricter than the source's converter checks. */
  validate?: ValueValidator;
  /** For a NOT NULL target column, the JSON value to write in a delete row. */
  placeholder?: string;
}

/** A `TableMapping` with the limits of its Doris table. Each schema version is a new object. */
export interface CapturedTable<Detail = unknown, TableDetail = unknown>
  extends Omit<TableMapping<Detail, TableDetail>, 'target'> {
  columns: CapturedColumn<Detail>[];
  /** When false, an out-of-range value becomes NULL instead of causing an error row. */
  strict: boolean;
  /** The field that marks a deleted row. Defaults to Doris's delete sign. */
  signColumn?: string;
}
