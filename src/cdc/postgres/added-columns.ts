// ADD COLUMN leaves existing rows without the attribute, unless it rewrites the table. Such rows
// read as `attmissingval`, or as NULL. Later changes of the column's default do not affect that.
import { groupBy } from '../../common/group-by';
import type { InitialValues } from '../source';
import type { CatalogEntry } from './catalog';
import type { Server } from './server';
import { Column, isSameType, Table } from './table';

interface MissingValueRow {
  oid: number;
  relfilenode: number;
  name: string;
  value: string | null;
}

const MISSING_VALUES = `
  SELECT c.oid, relfilenode, attname AS name,
    CASE WHEN atthasmissing THEN coalesce(array_to_string(attmissingval, ''), '') END AS value
  FROM pg_class c JOIN pg_attribute ON attrelid = c.oid
  WHERE c.oid = ANY($1::oid[]) AND attname::text = ANY($2::text[])`;

const EXCLUSIVE_LOCKS = `
  SELECT relation AS oid FROM pg_locks
  WHERE relation = ANY($1::oid[]) AND mode = 'AccessExclusiveLock' AND granted
    AND database = (SELECT oid FROM pg_database WHERE datname = current_database())`;

const LAST_COLUMN_IDS = `
  SELECT attrelid AS oid, max(attnum) AS id FROM pg_attribute
  WHERE attrelid = ANY($1::oid[]) AND NOT attisdropped GROUP BY attrelid`;

const BOOLEAN_OID = 16;
/** bigint, smallint, integer, text, varchar and numeric: Doris gets their text unchanged. */
const VERBATIM_TYPE_OIDS = [20, 21, 23, 25, 1043, 1700];

/**
 * Returns the initial values of `addedColumns`. `entry` must have the files that the table had
 * before they were added: a rewrite stores arbitrary values, and clears `attmissingval`.
 */
export async function readInitialValues(
  { pool }: Server,
  { table, relations }: CatalogEntry,
  addedColumns: Column[],
): Promise<InitialValues> {
  const leaves = relations.filter(({ kind }) => kind !== 'p');
  const files = new Map(leaves.map(({ oid, relfilenode }) => [oid, relfilenode]));
  const columns = addedColumns.filter(({ id, name, detail }) => {
    const current = table.columns.find((column) => column.id === id);
    return (
      current?.name === name &&
      isSameType(current.detail.declared, detail.declared) &&
      !detail.generated
    );
  });
  const values = new Map<number, string | null>();
  if (columns.length === 0 || leaves.some(({ kind }) => kind !== 'r')) return values;
  const rows = await pool.query<MissingValueRow>(MISSING_VALUES, [
    [...files.keys()],
    columns.map(({ name }) => name),
  ]);
  const rowsByName = groupBy(
    rows.filter(({ oid, relfilenode }) => files.get(oid) === relfilenode),
    (row) => row.name,
  );
  for (const { id, name, detail } of columns) {
    const leafRows = rowsByName.get(name) ?? [];
    const value = leafRows.at(0)?.value ?? null;
    if (leafRows.length < files.size || leafRows.some((row) => row.value !== value)) continue;
    if (value === null || VERBATIM_TYPE_OIDS.includes(detail.base.oid)) values.set(id, value);
    else if (detail.base.oid === BOOLEAN_OID) values.set(id, value === 't' ? '1' : '0');
  }
  return values;
}

/** See `ChangeLog.findExtendedTables`. */
export async function findExtendedTables({ pool }: Server, tables: Table[]): Promise<Table[]> {
  const oids = tables.map(({ detail }) => detail.oid);
  // An ALTER TABLE whose commit is logged but not yet visible still holds its lock.
  const locks = await pool.query<{ oid: number }>(EXCLUSIVE_LOCKS, [oids]);
  const rows = await pool.query<{ oid: number; id: number }>(LAST_COLUMN_IDS, [oids]);
  const lastIds = new Map(rows.map(({ oid, id }) => [oid, id]));
  return tables.filter(
    ({ columns, detail }) =>
      locks.some(({ oid }) => oid === detail.oid) ||
      !columns.some(({ id }) => id === lastIds.get(detail.oid)),
  );
}
