import type { Problem } from '../../common/errors';
import { groupBy } from '../../common/group-by';
import { SourceTableId, TableKey, toTableKey } from '../../common/table-id';
import { getNamesInSchema } from '../table-names';
import { ColumnTypes } from './column-types';
import type { Query } from './connection';
import { validateChildTables } from './inheritance';
import { chooseKey, validateTableReplication, Relation } from './keys';
import { getPartitionRanges, readPartitionBounds } from './partition-ranges';
import { validatePublication, readPublication } from './publication';
import type { Server } from './server';
import type { Column, Table } from './table';

/** A table's current state in the system catalog. */
export interface CatalogEntry {
  table: Table;
  /** The table itself, then its partitions at every level. */
  relations: Relation[];
  /** Why logical replication cannot capture the table. */
  problem?: Problem;
}

interface ColumnRow {
  tableOid: number;
  id: number;
  name: string;
  sourceType: string;
  oid: number;
  modifier: number;
  dimensions: number;
  nullable: boolean;
  generated: boolean;
  lastAlterXid: string;
  /** For a virtual generated column, the xid that last set its expression. */
  expressionVersion: string | null;
  comment: string | null;
}

/** `$1` is the job's schema. */
const TABLES = `
  SELECT c.* FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
  WHERE nspname = $1 AND relkind IN ('r', 'p') AND NOT relispartition`;

/** Takes no locks, unlike `pg_partition_tree`. `$2` are names and `$3` OIDs. */
const TREE = `
  WITH RECURSIVE tree AS (
    SELECT oid AS root, oid, '' AS "attachXid" FROM (${TABLES}) t
    WHERE relname::text = ANY($2::text[]) OR oid = ANY($3::oid[])
    UNION ALL
    SELECT root, inhrelid, i.xmin::text
    FROM tree JOIN pg_inherits i ON inhparent = tree.oid
      JOIN pg_class c ON c.oid = inhrelid AND relispartition)`;

const HAS_VIRTUAL_COLUMN = `
  EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND attgenerated = 'v' AND NOT attisdropped)`;

const RELATIONS = `${TREE}
  SELECT root, c.oid, "attachXid", relname AS name, c.oid::regclass::text AS "sqlName", relkind AS kind,
    relpersistence = 'p' AS logged, relreplident AS identity, relfilenode,
    (SELECT description FROM pg_description
     WHERE objoid = c.oid AND classoid = 'pg_class'::regclass AND objsubid = 0) AS comment,
    ${HAS_VIRTUAL_COLUMN} AS "hasVirtualColumn",
    ARRAY(
      SELECT json_build_object('name', (SELECT relname FROM pg_class WHERE oid = indexrelid),
        'primary', indisprimary, 'immediate', indimmediate, 'identity', indisreplident,
        'columns', json_agg(attname ORDER BY n),
        'operatorSchemas', json_agg(DISTINCT nspname))
      FROM pg_index, unnest(indkey::int2[], indclass::oid[]) WITH ORDINALITY k(number, class, n),
        pg_attribute, pg_opclass o, pg_namespace s
      WHERE indrelid = c.oid AND indisunique AND indisvalid AND indpred IS NULL
        AND indexprs IS NULL AND attrelid = c.oid AND attnum = number AND o.oid = class
        AND s.oid = opcnamespace
      GROUP BY indexrelid, indisprimary, indimmediate, indisreplident
      HAVING bool_and(attnotnull) ORDER BY indexrelid) AS indexes
  FROM tree JOIN pg_class c USING (oid) ORDER BY root <> c.oid, c.oid`;

const COLUMNS = `
  SELECT attrelid AS "tableOid", attnum AS id, attname AS name,
    format_type(atttypid, atttypmod) AS "sourceType", atttypid AS oid, atttypmod AS modifier,
    attndims AS dimensions, NOT attnotnull AS nullable, attgenerated <> '' AS generated,
    a.xmin::text AS "lastAlterXid", description AS comment,
    (SELECT xmin::text FROM pg_attrdef
     WHERE attgenerated = 'v' AND adrelid = attrelid AND adnum = attnum) AS "expressionVersion"
  FROM pg_attribute a LEFT JOIN pg_description
    ON objoid = attrelid AND objsubid = attnum AND classoid = 'pg_class'::regclass
  WHERE attrelid = ANY($1) AND attnum > 0 AND NOT attisdropped ORDER BY attrelid, attnum`;

/** PostgreSQL rejects UPDATE and DELETE on these tables while they are published. */
const UNPUBLISHABLE = `${TREE}
  SELECT DISTINCT root AS oid FROM tree JOIN pg_class c USING (oid)
  WHERE relkind = 'r' AND CASE relreplident WHEN 'f' THEN ${HAS_VIRTUAL_COLUMN} ELSE NOT EXISTS (
    SELECT FROM pg_index WHERE indrelid = c.oid AND indisvalid AND indimmediate
      AND (relreplident = 'd' AND indisprimary OR relreplident = 'i' AND indisreplident)) END`;

/** Every update of a catalog row changes its `xmin`. `$4` is the publication name. */
const FINGERPRINTS = `${TREE}
  SELECT root AS oid, md5(concat(
    string_agg(concat_ws(' ', c.oid, c.xmin, "attachXid",
      ARRAY(SELECT xmin FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 ORDER BY attnum),
      ARRAY(SELECT xmin FROM pg_index WHERE indrelid = c.oid ORDER BY indexrelid),
      ARRAY(SELECT child.xmin || ' ' || child.oid FROM pg_inherits JOIN pg_class child
            ON child.oid = inhrelid WHERE inhparent = c.oid AND c.relkind = 'r' ORDER BY inhrelid),
      ARRAY(SELECT xmin FROM pg_publication_rel WHERE prrelid = c.oid ORDER BY oid)
    ), ',' ORDER BY c.oid),
    (SELECT md5(string_agg(xmin::text, ',' ORDER BY oid)) FROM pg_enum),
    (SELECT md5(string_agg(a.xmin::text, ',' ORDER BY attrelid, attnum))
     FROM pg_class t JOIN pg_attribute a ON attrelid = t.oid WHERE relkind = 'c'),
    (SELECT concat(p.xmin, ARRAY(SELECT objid FROM pg_depend WHERE refobjid = p.oid
       AND classid <> 'pg_publication_rel'::regclass ORDER BY objid))
     FROM pg_publication p WHERE pubname = $4))) AS fingerprint
  FROM tree JOIN pg_class c USING (oid) GROUP BY root`;

export async function listTables({ pool, spec }: Server): Promise<SourceTableId[]> {
  const rows = await pool.query<{ relname: string }>(
    `SELECT relname FROM (${TABLES}) t ORDER BY relname`,
    [spec.schema],
  );
  return rows.map((row) => ({ schema: spec.schema, name: row.relname }));
}

export async function estimateRowCounts(
  { pool, spec }: Server,
  tables: SourceTableId[],
): Promise<Map<TableKey, number>> {
  const rows = await pool.query<{ name: string; count: number }>(
    `${TREE} SELECT r.relname AS name, coalesce(sum(
         CASE WHEN c.reltuples > 0 THEN c.reltuples ELSE pg_stat_get_live_tuples(c.oid) END::float8
       ) FILTER (WHERE c.relkind = 'r'), 0) AS count
     FROM tree JOIN pg_class c USING (oid) JOIN pg_class r ON r.oid = root GROUP BY r.relname`,
    [spec.schema, getNamesInSchema(tables, spec.schema), []],
  );
  return new Map(
    rows.map(({ name, count }) => [toTableKey({ schema: spec.schema, name }), Math.round(count)]),
  );
}

export async function listDroppedColumnIds({ pool }: Server, table: Table): Promise<number[]> {
  const rows = await pool.query<{ id: number }>(
    'SELECT attnum AS id FROM pg_attribute WHERE attrelid = $1 AND attisdropped',
    [table.detail.oid],
  );
  return rows.map(({ id }) => id);
}

/** Returns those of `oids` whose UPDATE and DELETE statements fail while they are published. */
export async function findUnpublishableTables(
  { pool, spec }: Server,
  oids: number[],
): Promise<number[]> {
  const rows = await pool.query<{ oid: number }>(UNPUBLISHABLE, [spec.schema, [], oids]);
  return rows.map(({ oid }) => oid);
}

/** Returns a hash for each of `oids` that changes whenever its `CatalogEntry` may have changed. */
export async function readFingerprints(
  { pool, spec, publicationName }: Server,
  oids: number[],
): Promise<Map<number, string>> {
  const rows = await pool.query<{ oid: number; fingerprint: string }>(FINGERPRINTS, [
    spec.schema,
    [],
    oids,
    publicationName,
  ]);
  return new Map(rows.map(({ oid, fingerprint }) => [oid, fingerprint]));
}

/** Reads the tables of the job's schema that match `tables` or `oids`, in one snapshot. */
export function readCatalog(
  server: Server,
  tables: SourceTableId[],
  oids: number[] = [],
): Promise<CatalogEntry[]> {
  const names = getNamesInSchema(tables, server.spec.schema);
  return server.pool.runTransaction('REPEATABLE READ', async (query) => {
    const relations = await query<Relation>(RELATIONS, [server.spec.schema, names, oids]);
    const trees = groupBy(relations, (relation) => relation.root);
    const columns = await readColumns(server, query, [...trees.keys()]);
    const bounds = await readPartitionBounds(query, relations);
    const publication = await readPublication(server, query);
    const childProblems = await validateChildTables(server, query, [...trees.keys()]);
    return [...trees].map(([oid, tree]) => {
      const [root, ...partitions] = tree;
      const key = chooseKey(root);
      const membership = publication?.members.get(oid)?.membership;
      const table: Table = {
        schema: server.spec.schema,
        name: root.name,
        ...(root.comment !== null && { comment: root.comment }),
        columns: columns.get(oid) ?? [],
        key: key?.columns ?? [],
        detail: {
          oid,
          relfilenode: root.relfilenode,
          deferrableKey: key?.immediate === false,
          operatorSchemas: key?.operatorSchemas.filter((name) => name !== 'pg_catalog') ?? [],
          ...(membership !== undefined && { membership }),
          ...(root.kind === 'p' && {
            partitions: Object.fromEntries(
              partitions.map((p) => [p.oid, `${p.relfilenode}@${p.attachXid}`]),
            ),
            partitionRanges: getPartitionRanges(partitions, columns.get(oid) ?? [], bounds),
          }),
        },
      };
      const problem =
        childProblems.get(oid) ??
        validateTableReplication(table, tree) ??
        validatePublication(server, publication, table, tree);
      return { table, relations: tree, problem };
    });
  });
}

async function readColumns(
  server: Server,
  query: Query,
  tableOids: number[],
): Promise<Map<number, Column[]>> {
  const rows = await query<ColumnRow>(COLUMNS, [tableOids]);
  const types = new ColumnTypes(server);
  await types.loadTypes(
    query,
    rows.map((row) => row.oid),
  );
  const createColumn = (row: ColumnRow): Column => {
    const { id, name, sourceType, nullable, comment, oid, modifier, generated } = row;
    const declared = { oid, modifier };
    const { type, ...detail } = types.describeType(declared, row.dimensions);
    // SET EXPRESSION changes every value of a virtual column without rewriting the table.
    if (row.expressionVersion !== null) {
      detail.textFormatInputs = [...detail.textFormatInputs, `expression@${row.expressionVersion}`];
    }
    return {
      id,
      name,
      sourceType,
      type,
      nullable,
      ...(comment !== null && { comment }),
      detail: { ...detail, declared, generated, lastAlterXid: Number(row.lastAlterXid) },
    };
  };
  const byTable = groupBy(rows, (row) => row.tableOid);
  return new Map([...byTable].map(([oid, columns]) => [oid, columns.map(createColumn)]));
}
