import { z } from 'zod';
import { createTableSchema, position } from './source-table';
import { createTaggedUnion } from './tagged-union';

const labelledDetail = z.object({
  family: z.enum(['enum', 'set']),
  labels: z.array(z.string()),
  charset: z.string(),
  /** Set when a `?` in a label may replace a character that the server cannot display. */
  hasLossyLabels: z.literal(true).optional(),
});

/** The column metadata that decoding requires. Equal details mean equal types. */
const columnDetail = createTaggedUnion('family', [
  z.object({ family: z.literal('integer'), bytes: z.number(), unsigned: z.boolean() }),
  z.object({ family: z.literal('float'), bytes: z.union([z.literal(4), z.literal(8)]) }),
  z.object({ family: z.literal('decimal'), precision: z.number(), scale: z.number() }),
  z.object({ family: z.literal('bit'), bits: z.number() }),
  z.object({ family: z.enum(['datetime', 'timestamp', 'time']), precision: z.number() }),
  /** `length` counts characters, or bytes if the character set is `binary`. */
  z.object({ family: z.enum(['char', 'varchar']), length: z.number(), charset: z.string() }),
  /** The TEXT and BLOB types. `lengthBytes` is the size of the length prefix. */
  z.object({ family: z.literal('blob'), lengthBytes: z.number(), charset: z.string() }),
  labelledDetail,
  z.object({
    family: z.enum(['year', 'date', 'json', 'geometry', 'uuid', 'inet4', 'inet6', 'unknown']),
  }),
]);

const tableDetail = z.object({
  /** The structure of the key's index. Optional, because it only optimizes splits. */
  keyIndex: z
    .object({ primary: z.boolean(), prefixed: z.boolean(), descending: z.array(z.boolean()) })
    .optional(),
  /** The number of hidden hash columns that MariaDB appends for long UNIQUE indexes. */
  hashColumnCount: z.number().optional(),
  /** MariaDB's system versioning. Without `rowEnd`, two hidden columns follow the others. */
  versioning: z.object({ rowEnd: z.string().optional() }).optional(),
  /** The ID of the AUTO_INCREMENT column. Absent also in a schema that release 0.1 stored. */
  autoIncrementColumnId: z.number().optional(),
});

/** Adds the metadata that is required to apply DDL from the binlog. */
const binlogTableDetail = tableDetail.extend({
  /** The default character set of new columns. */
  charset: z.string().optional(),
  engine: z.string().optional(),
  /** The highest column ID ever assigned in this table. */
  lastColumnId: z.number().optional(),
  /** The binlog's end position when the schema was read. The schema includes all earlier DDL. */
  schemaReadPosition: position.optional(),
});

export const mysqlTable = createTableSchema(columnDetail, binlogTableDetail);

export type LabelledDetail = z.infer<typeof labelledDetail>;
export type ColumnDetail = z.infer<typeof columnDetail>;
export type TableDetail = z.infer<typeof tableDetail>;
export type BinlogTableDetail = z.infer<typeof binlogTableDetail>;
