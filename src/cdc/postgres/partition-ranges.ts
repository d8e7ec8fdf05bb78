import type { KeyRange } from '../table';
import { DAY_SECONDS } from '../time-zone';
import type { Query } from './connection';
import type { Relation } from './keys';
import type { Column } from './table';

/** By type OID. Doris orders these types as PostgreSQL does. */
const RANGE_KINDS: Record<number, KeyRange['kind'] | undefined> = {
  20: 'integer',
  21: 'integer',
  23: 'integer',
  1082: 'date',
  1114: 'timestamp',
  1184: 'instant',
};

/** `columnName` is null unless the parent is partitioned by the range of one plain column. */
const PARTITION_BOUNDS = `
  SELECT c.oid, inhparent AS "parentOid", pg_get_expr(relpartbound, 0) AS bound,
    (SELECT attname FROM pg_partitioned_table JOIN pg_opclass o ON o.oid = partclass[0]
       JOIN pg_attribute ON attrelid = partrelid AND attnum = partattrs[0]
     WHERE partrelid = inhparent AND partstrat = 'r' AND partnatts = 1 AND opcdefault
    ) AS "columnName"
  FROM pg_class c JOIN pg_inherits ON inhrelid = c.oid WHERE c.oid = ANY($1) AND relispartition`;

export interface PartitionBound {
  oid: number;
  parentOid: number;
  bound: string;
  columnName: string | null;
}

export async function readPartitionBounds(
  query: Query,
  relations: Relation[],
): Promise<Map<number, PartitionBound>> {
  const oids = relations.filter(({ oid, root }) => oid !== root).map(({ oid }) => oid);
  const rows = oids.length === 0 ? [] : await query<PartitionBound>(PARTITION_BOUNDS, [oids]);
  return new Map(rows.map((row) => [row.oid, row]));
}

/** Returns, by OID, the range of each leaf in `partitions`, or else of its nearest ancestor. */
export function getPartitionRanges(
  partitions: Relation[],
  columns: Column[],
  bounds: Map<number, PartitionBound>,
): Record<string, KeyRange> {
  const findRange = (oid: number): KeyRange | undefined => {
    const bound = bounds.get(oid);
    return bound && (parseRange(bound, columns) ?? findRange(bound.parentOid));
  };
  return Object.fromEntries(
    partitions.flatMap(({ oid, kind }) => {
      const range = kind === 'p' ? undefined : findRange(oid);
      return range ? [[oid, range]] : [];
    }),
  );
}

function parseRange(
  { bound, columnName }: PartitionBound,
  columns: Column[],
): KeyRange | undefined {
  const column = columns.find(({ name }) => name === columnName);
  const kind = column && RANGE_KINDS[column.detail.base.oid];
  const match = /^FOR VALUES FROM \('?([^']*)'?\) TO \('?([^']*)'?\)$/.exec(bound);
  if (!column || !kind || !match) return undefined;
  const [from, to] = match.slice(1).map((text) => parseBound(kind, text));
  // TO is exclusive. A timestamp's fraction is truncated, so it is rounded up instead.
  const step = { integer: -1, date: -DAY_SECONDS, timestamp: 0, instant: 0 }[kind];
  const adjustment = BigInt(match[2].includes('.') ? 1 : step);
  return {
    columnId: column.id,
    kind,
    ...(from !== undefined && { min: String(from) }),
    ...(to !== undefined && { max: String(to + adjustment) }),
  };
}

/** Returns `undefined`, for no bound, also for MINVALUE, infinity and an unusual year or offset. */
function parseBound(kind: KeyRange['kind'], text: string): bigint | undefined {
  if (kind === 'integer') return /^-?\d+$/.test(text) ? BigInt(text) : undefined;
  const match = /^([1-8]\d{3}-\d\d-\d\d)(?: ([\d:]{8})(?:\.\d+)?(?:([+-]\d\d)(:\d\d)?)?)?$/.exec(
    text,
  );
  if (!match) return undefined;
  const [, date, time = '00:00:00', offsetHours = '+00', offsetMinutes = ':00'] = match;
  return BigInt(Date.parse(`${date}T${time}${offsetHours}${offsetMinutes}`) / 1000);
}
