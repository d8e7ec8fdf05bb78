// A query of a parent also returns its children's rows, but the job reads and publishes ONLY the
// parent. TimescaleDB keeps all rows of a hypertable in children in another schema.
import type { Problem } from '../../common/errors';
import { groupBy } from '../../common/group-by';
import { isSelected } from '../selection';
import type { Query } from './connection';
import type { Server } from './server';

const MAX_LISTED_CHILDREN = 10;

interface ChildTable {
  parentOid: number;
  parentName: string;
  /** In the syntax of `excludeTables`: `schema.table` outside the job's schema. */
  name: string;
  /** Whether it is an ordinary table of the job's schema. */
  isCopyable: boolean;
}

/** `$1` is the job's schema. Other sessions cannot read a temporary child. */
const CHILDREN = `
  SELECT p.oid AS "parentOid", p.relname AS "parentName",
    CASE WHEN n.nspname = $1 THEN '' ELSE n.nspname || '.' END || c.relname AS name,
    n.nspname = $1 AND c.relkind = 'r' AS "isCopyable"
  FROM pg_inherits JOIN pg_class p ON p.oid = inhparent JOIN pg_class c ON c.oid = inhrelid
    JOIN pg_namespace n ON n.oid = c.relnamespace
  WHERE p.relkind = 'r' AND c.relpersistence <> 't'
    AND p.relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = $1)`;

/** Lists the direct children of all tables in the job's schema. */
export async function listChildTables({ pool, spec }: Server): Promise<string[]> {
  const children = await pool.query<ChildTable>(CHILDREN, [spec.schema]);
  return children.map(({ name }) => name);
}

/**
 * Returns a problem for each of `oids` that has a child that is neither selected nor excluded by
 * name. Direct children suffice: a selected child is validated itself, and excluding a child also
 * excludes its descendants.
 */
export async function validateChildTables(
  { spec }: Server,
  query: Query,
  oids: number[],
): Promise<Map<number, Problem>> {
  const sql = `${CHILDREN} AND p.oid = ANY($2) ORDER BY name`;
  const excluded = new Set(spec.excludeTables);
  const omitted = (await query<ChildTable>(sql, [spec.schema, oids])).filter(
    ({ name, isCopyable }) => !excluded.has(name) && !(isCopyable && isSelected(spec, name)),
  );
  const byParent = groupBy(omitted, ({ parentOid }) => parentOid);
  return new Map([...byParent].map(([oid, children]) => [oid, createChildTablesProblem(children)]));
}

function createChildTablesProblem(children: ChildTable[]): Problem {
  const names = children.slice(0, MAX_LISTED_CHILDREN).map(({ name }) => `"${name}"`);
  const unlistedCount = children.length - names.length;
  return {
    reason: 'ChildTablesNotCopied',
    message:
      `Table ${children[0].parentName} has inheritance children that the job does not copy, so ` +
      `their rows would be missing: ${names.join(', ')}${
        unlistedCount > 0 ? ` and ${unlistedCount} more` : ''
      }. ` +
      "To copy only the parent's own rows, add those names to excludeTables. A mirror job for a " +
      "child's schema can copy the child as a separate table.",
  };
}
