import { z } from 'zod';
import type { ColumnType } from '../../common/column-type';
import { createTaggedUnion } from './tagged-union';

// Table schemas as the job's catalog stores them. The types in `src/cdc` derive from these zod
// schemas, because parsing drops any field that a zod schema does not declare.

/** A position in a source's change log. Each source defines its own keys. */
export const position = z.record(z.string());

const columnType: z.ZodType<ColumnType> = createTaggedUnion('kind', [
  z.object({ kind: z.enum(['boolean', 'tinyint', 'smallint', 'int', 'bigint', 'largeint']) }),
  z.object({ kind: z.enum(['float', 'double', 'date', 'string', 'json']) }),
  z.object({ kind: z.literal('decimal'), precision: z.number(), scale: z.number() }),
  z.object({ kind: z.literal('datetime'), precision: z.number() }),
  z.object({ kind: z.enum(['char', 'varchar']), bytes: z.number() }),
  z.object({ kind: z.literal('array'), element: z.lazy(() => columnType) }),
]);

/** The fields of a column that every source has. */
const commonColumn = z.object({
  /** Stable across renames, and never reused for another column of the table. */
  id: z.number(),
  name: z.string(),
  /** In the source's syntax, for messages. */
  sourceType: z.string(),
  /** The Doris type that stores every value without loss. */
  type: columnType,
  nullable: z.boolean(),
  comment: z.string().optional(),
});

const tableId = z.object({ schema: z.string(), name: z.string() });

const cascade = z.object({
  columns: z.array(z.string()),
  parentTable: tableId,
  parentColumns: z.array(z.string()),
  onDelete: z.boolean(),
  onUpdate: z.boolean(),
  /** ON DELETE SET NULL: the child rows are not deleted. */
  setsNullOnDelete: z.literal(true).optional(),
});

/** The fields of a table that every source has. */
const commonTable = tableId.extend({
  comment: z.string().optional(),
  /** The primary key, or else a NOT NULL unique index that is in the change log. Empty if none. */
  key: z.array(z.string()),
  /** Foreign keys whose actions change this table's rows without logging them. */
  cascades: z.array(cascade).optional(),
});

export function createTableSchema<Column extends z.ZodTypeAny, Table extends z.ZodTypeAny>(
  columnDetail: Column,
  tableDetail: Table,
) {
  const columns = z.array(commonColumn.extend({ detail: columnDetail }));
  return commonTable.extend({ columns, detail: tableDetail });
}

export type CommonColumn = z.infer<typeof commonColumn>;
export type Cascade = z.infer<typeof cascade>;
export type CommonTable = z.infer<typeof commonTable>;

/** An inclusive range of one key column. An absent bound is unlimited. */
export const keyRange = z.object({
  columnId: z.number(),
  /** The bounds are decimal integers: seconds from 1970, unless the kind is `integer`. */
  kind: z.enum(['integer', 'date', 'timestamp', 'instant']),
  min: z.string().optional(),
  max: z.string().optional(),
});

export type KeyRange = z.infer<typeof keyRange>;
