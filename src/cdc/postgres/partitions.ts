import { toTableId } from '../../common/table-id';
import type { TableEvent } from '../source';
import type { CatalogEntry } from './catalog';
import type { Relation } from './keys';
import type { Server } from './server';
import type { Table } from './table';

/**
 * ATTACH updates the `pg_attribute` row of every user column. So a user column with the same `xmin`
 * and `cmin` as the system columns proves that the table was created as a partition.
 */
const NEW_PARTITIONS = `
  SELECT
    bool_and(EXISTS (
      SELECT FROM pg_attribute own JOIN pg_attribute system USING (attrelid)
      WHERE attrelid = c.oid AND own.attnum > 0 AND NOT own.attisdropped AND system.attnum = -1
        AND own.xmin = system.xmin AND own.cmin = system.cmin)) AS "createdInPlace",
    bool_and(pg_relation_size(c.oid) = 0) AS empty
  FROM pg_class c WHERE oid = ANY($1)`;

/** A partition that is itself partitioned has relfilenode 0. */
const PARTITIONED_STATE_PREFIX = '0@';

/** Records a partition first seen in the WAL, so that a drop before the next poll is detected. */
export function recordNewPartition(table: Table, oid: number): TableEvent | undefined {
  const { partitions } = table.detail;
  if (partitions === undefined || oid in partitions) return undefined;
  const detail = { ...table.detail, partitions: { ...partitions, [oid]: '' } };
  return {
    kind: 'altered',
    table: toTableId(table),
    definition: { ...table, detail },
    rewritten: false,
  };
}

/** Returns the partitions whose file may have been replaced since `stored` was read. */
export function listRewrittenPartitions(stored: Table, { relations }: CatalogEntry): Relation[] {
  return relations.slice(1).filter(({ kind, oid, relfilenode }) => {
    const state = stored.detail.partitions?.[oid];
    // A table's initial relfilenode equals its OID.
    return kind === 'r' && relfilenode !== (state ? parsePartitionState(state).relfilenode : oid);
  });
}

/** Returns the OIDs of the leaf partitions that were detached or dropped since `stored`. */
export function listRemovedPartitions(stored: Table, current: Table): number[] {
  return Object.entries(stored.detail.partitions ?? {})
    .filter(([oid]) => current.detail.partitions?.[oid] === undefined)
    .filter(([, state]) => !state.startsWith(PARTITIONED_STATE_PREFIX))
    .map(([oid]) => Number(oid));
}

function parsePartitionState(state: string): Pick<Relation, 'relfilenode' | 'attachXid'> {
  const [relfilenode, attachXid] = state.split('@');
  return { relfilenode: Number(relfilenode), attachXid };
}

/** Describes an ATTACH that may have added rows without changes in the WAL. */
export async function detectPartitionChange(
  { pool }: Server,
  stored: Table,
  { table, relations }: CatalogEntry,
): Promise<string | undefined> {
  const { partitions: before = {} } = stored.detail;
  const { partitions: after = {} } = table.detail;
  for (const [oid, state] of Object.entries(before)) {
    if (after[oid] === undefined) continue;
    const [oldState, newState] = [state, after[oid]].map(parsePartitionState);
    if (state !== '' && oldState.attachXid !== newState.attachXid)
      return 'a partition was attached again';
  }
  const added = relations.slice(1).filter(({ oid }) => !before[oid]);
  if (added.length === 0) return undefined;
  const [{ createdInPlace, empty }] = await pool.query<{ createdInPlace: boolean; empty: boolean }>(
    NEW_PARTITIONS,
    [added.map(({ oid }) => oid)],
  );
  return createdInPlace || empty ? undefined : 'a partition with rows was attached';
}
