import { z } from 'zod';
import { createTableSchema, keyRange } from './source-table';
import { createTaggedUnion } from './tagged-union';

/** How a value in the server's text format is converted to JSON. */
export type ValueFormat =
  | { kind: 'text' | 'boolean' | 'integer' | 'float' | 'decimal' | 'date' }
  | { kind: 'bytes' | 'hstore' | 'point' }
  | { kind: 'timestamp'; precision: number; hasTimeZone: boolean }
  | { kind: 'money'; scale: number }
  | { kind: 'bits'; length: number }
  | { kind: 'array'; element: ValueFormat; delimiter: string };

// TypeScript cannot infer a recursive type, so this schema must repeat each field of the type above.
const valueFormat: z.ZodType<ValueFormat> = createTaggedUnion('kind', [
  z.object({ kind: z.enum(['text', 'boolean', 'integer', 'float', 'decimal', 'date']) }),
  z.object({ kind: z.enum(['bytes', 'hstore', 'point']) }),
  z.object({ kind: z.literal('timestamp'), precision: z.number(), hasTimeZone: z.boolean() }),
  z.object({ kind: z.literal('money'), scale: z.number() }),
  z.object({ kind: z.literal('bits'), length: z.number() }),
  z.object({ kind: z.literal('array'), element: z.lazy(() => valueFormat), delimiter: z.string() }),
]);

const typeId = z.object({ oid: z.number(), modifier: z.number() });

const columnDetail = z.object({
  /** The type as the WAL reports it. */
  declared: typeId,
  /** The type with domains resolved, as a query result reports it. */
  base: typeId,
  /** The base type in SQL, without a modifier that could truncate a value. */
  cast: z.string(),
  format: valueFormat,
  generated: z.boolean(),
  /** The transaction that last altered the column. */
  lastAlterXid: z.number(),
  /**
   * The inputs that determine the text format of stored values: the time zone, and each enum label,
   * composite type and virtual column expression as `name@transaction`. The format is unchanged as
   * long as no entry is removed.
   */
  textFormatInputs: z.array(z.string()),
});

const tableDetail = z.object({
  oid: z.number(),
  /** Changes when the table is rewritten or truncated. */
  relfilenode: z.number(),
  /**
   * Set only for a partitioned table. Maps each partition's OID to a string that changes with its
   * relfilenode or parent. The string is empty for a partition that has only appeared in the WAL so far.
   */
  partitions: z.record(z.string()).optional(),
  /** By OID, a range that contains the keys of a partition, where its bounds give one. */
  partitionRanges: z.record(keyRange).optional(),
  /** Whether two rows may share a key until their transaction ends. */
  deferrableKey: z.boolean(),
  /** The schemas of extensions whose operators order the key. */
  operatorSchemas: z.array(z.string()),
  /** Changes when the table is removed from the publication, even if it is added again. */
  membership: z.string().optional(),
});

export const postgresTable = createTableSchema(columnDetail, tableDetail);

export type TypeId = z.infer<typeof typeId>;
export type ColumnDetail = z.infer<typeof columnDetail>;
export type TableDetail = z.infer<typeof tableDetail>;
