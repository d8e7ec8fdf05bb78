import type { Problem } from '../../common/errors';
import type { Query } from './connection';
import { hasGeneratedIdentityColumn, Relation } from './keys';
import type { Server } from './server';
import { formatQualifiedName, quoteName } from './sql';
import { getLoggedColumns, Table } from './table';

interface PublicationMember {
  oid: number;
  membership: string;
  filtered: boolean;
  /** Null before PostgreSQL 15. */
  columns: string[] | null;
}

export interface Publication {
  allActions: boolean;
  viaRoot: boolean;
  /** Null before PostgreSQL 18, which has no such option. */
  publishesGenerated: boolean | null;
  /** The tables of the job's schema under whose name changes are published, by OID. */
  members: Map<number, PublicationMember>;
}

export const ALL_ACTIONS = `publish = 'insert, update, delete, truncate'`;
const VIA_ROOT = 'publish_via_partition_root = true';
/** Without it, PostgreSQL 18 rejects updates if the replica identity has a generated column. */
const GENERATED_COLUMNS = 'publish_generated_columns = stored';

/** SQL for `Publication.publishesGenerated`, over `pg_publication p`. */
export const PUBLISHES_GENERATED = `(to_jsonb(p) ->> 'pubgencols' = 's')`;

/** The options that differ from the defaults of CREATE PUBLICATION. */
export function getPublicationOptions({ version }: Server): string {
  return version >= 18 ? `${VIA_ROOT}, ${GENERATED_COLUMNS}` : VIA_ROOT;
}

export async function readPublication(
  { spec, publicationName }: Server,
  query: Query,
): Promise<Publication | undefined> {
  const [publication] = await query<Omit<Publication, 'members'> & { oid: number }>(
    `SELECT oid, pubinsert AND pubupdate AND pubdelete AND pubtruncate AS "allActions",
       pubviaroot AS "viaRoot", ${PUBLISHES_GENERATED} AS "publishesGenerated"
     FROM pg_publication p WHERE pubname = $1`,
    [publicationName],
  );
  if (publication === undefined) return undefined;
  const members = await query<PublicationMember>(
    `SELECT c.oid, coalesce(r.oid, $3)::text AS membership,
       to_jsonb(t) ->> 'rowfilter' IS NOT NULL AS filtered, to_jsonb(t) -> 'attnames' AS columns
     FROM pg_publication_tables t JOIN pg_namespace n ON nspname = schemaname
       JOIN pg_class c ON relnamespace = n.oid AND relname = tablename
       LEFT JOIN pg_publication_rel r ON prrelid = c.oid AND prpubid = $3
     WHERE pubname = $1 AND schemaname = $2`,
    [publicationName, spec.schema, publication.oid],
  );
  return { ...publication, members: new Map(members.map((member) => [member.oid, member])) };
}

/**
 * Returns the names of those `tables` that may have been added to the existing publication after the
 * slot's confirmed LSN. The server maps no xid to its commit LSN, so only an xid before the slot's
 * `catalog_xmin` proves the opposite. The WAL sender itself reports a publication created later.
 */
export async function findRecentlyPublishedTables(
  { pool, publicationName, slotName }: Server,
  tables: Table[],
): Promise<string[]> {
  // Each member, a table or a schema, depends on both the publication and that object.
  const rows = await pool.query<{ name: string }>(
    `SELECT relname AS name
     FROM pg_publication p
       JOIN pg_depend member ON refclassid = p.tableoid AND refobjid = p.oid
       JOIN pg_depend target USING (classid, objid)
       JOIN pg_class c ON (target.refclassid, target.refobjid)
         IN ((c.tableoid, c.oid), ('pg_namespace'::regclass, relnamespace))
       JOIN pg_replication_slots ON slot_name = $2
     WHERE pubname = $1 AND c.oid = ANY($3) AND member.xmin <> p.xmin
       AND age(member.xmin) BETWEEN 0 AND age(catalog_xmin)
     ORDER BY relname`,
    [publicationName, slotName, tables.map(({ detail }) => detail.oid)],
  );
  return rows.map(({ name }) => name);
}

export function createMissingPublicationProblem(server: Server): Problem {
  const { publicationName } = server;
  const options = getPublicationOptions(server);
  const create = `CREATE PUBLICATION ${quoteName(publicationName)} FOR TABLE … WITH (${options})`;
  return {
    reason: 'PublicationMissing',
    message: `Publication ${publicationName} does not exist. Run ${create}, listing the job's tables.`,
  };
}

/** Returns a problem if the user-managed publication does not publish every change to `table`. */
export function validatePublication(
  server: Server,
  publication: Publication | undefined,
  table: Table,
  relations: Relation[],
): Problem | undefined {
  if (server.spec.publicationName === undefined) return undefined;
  if (publication === undefined) return createMissingPublicationProblem(server);
  const alter = `ALTER PUBLICATION ${quoteName(server.publicationName)}`;
  const target = `TABLE ONLY ${formatQualifiedName(server.spec.schema, table.name)}`;
  const createProblem = (cause: string, sql: string) => ({
    reason: 'PublicationIncomplete',
    message: `Publication ${server.publicationName} ${cause}. Run: ${sql};`,
  });
  if (!publication.allActions) {
    return createProblem('does not publish all operations', `${alter} SET (${ALL_ACTIONS})`);
  }
  if (table.detail.partitions && !publication.viaRoot) {
    return createProblem(
      `does not publish ${table.name} as one table`,
      `${alter} SET (${VIA_ROOT})`,
    );
  }
  if (
    publication.publishesGenerated === false &&
    relations.some((relation) => hasGeneratedIdentityColumn(table, relation))
  ) {
    return createProblem(
      `omits generated columns that the replica identity of table ${table.name} includes, so UPDATE and DELETE fail while that table is published`,
      `${alter} SET (${GENERATED_COLUMNS})`,
    );
  }
  const member = publication.members.get(table.detail.oid);
  if (member === undefined)
    return createProblem(`does not include table ${table.name}`, `${alter} ADD ${target}`);
  const { filtered, columns } = member;
  if (
    filtered ||
    (columns && getLoggedColumns(table).some(({ name }) => !columns.includes(name)))
  ) {
    return createProblem(
      `omits ${filtered ? 'rows' : 'columns'} of table ${table.name}`,
      `${alter} DROP ${target}; ${alter} ADD ${target}`,
    );
  }
  return undefined;
}
