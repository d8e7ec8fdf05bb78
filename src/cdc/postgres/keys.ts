import type { Problem } from '../../common/errors';
import { quoteName } from './sql';
import type { Table } from './table';

/** A valid, unconditional unique index over NOT NULL columns. */
interface UniqueIndex {
  name: string;
  primary: boolean;
  /** False if it is deferrable. */
  immediate: boolean;
  identity: boolean;
  columns: string[];
  operatorSchemas: string[];
}

/** A table or one of its partitions. */
export interface Relation {
  root: number;
  oid: number;
  /** The xid that attached it as a partition. */
  attachXid: string;
  name: string;
  sqlName: string;
  /** Ordinary, partitioned or foreign. */
  kind: 'r' | 'p' | 'f';
  logged: boolean;
  /** The replica identity: default, full, index or nothing. */
  identity: 'd' | 'f' | 'i' | 'n';
  relfilenode: number;
  comment: string | null;
  hasVirtualColumn: boolean;
  indexes: UniqueIndex[];
}

/** Returns the primary key, unless the replica identity is another index or there is none. */
export function chooseKey(relation: Relation): UniqueIndex | undefined {
  const primary = relation.indexes.find((index) => index.primary);
  const identity = findIdentityIndex(relation);
  if (identity && !(primary && hasAllColumns(identity, primary.columns))) return identity;
  return primary ?? relation.indexes.find((index) => index.immediate) ?? relation.indexes[0];
}

/** Returns a problem if the WAL would omit a row's key, or publishing would fail updates. */
export function validateTableReplication(table: Table, relations: Relation[]): Problem | undefined {
  const unlogged = relations.find(({ kind, logged }) => kind === 'f' || !logged);
  if (unlogged) {
    const fix =
      unlogged.kind === 'f' ? 'Detach it' : `Run ALTER TABLE ${unlogged.sqlName} SET LOGGED`;
    return {
      reason: 'TableNotLogged',
      message: `PostgreSQL does not write changes to ${unlogged.sqlName} to the WAL. ${fix}, or exclude table ${table.name}.`,
    };
  }
  const generated = table.columns.find((c) => c.detail.generated && table.key.includes(c.name));
  if (generated) {
    return {
      reason: 'KeyNotLogged',
      message: `The key of table ${table.name} has the generated column ${generated.name}, which logical replication omits. Set its replica identity to a unique index on other NOT NULL columns, or exclude the table.`,
    };
  }
  return table.key.length > 0 ? validateReplicaIdentities(table, relations) : undefined;
}

/** Whether the replica identity of `relation` includes a generated column of `table`. */
export function hasGeneratedIdentityColumn(table: Table, relation: Relation): boolean {
  const index = findIdentityIndex(relation);
  return table.columns.some(
    ({ name, detail }) =>
      detail.generated && (relation.identity === 'f' || index?.columns.includes(name)),
  );
}

function validateReplicaIdentities(table: Table, relations: Relation[]): Problem | undefined {
  const unusable = relations.filter((r) => r.kind === 'r' && !hasUsableIdentity(r, table.key));
  if (unusable.length === 0) return undefined;
  const reason = 'ReplicaIdentityUnusable';
  const findKeyIndex = ({ indexes }: Relation) =>
    indexes.find((index) => index.immediate && hasAllColumns(index, table.key));
  const cause = unusable.some(({ identity }) => identity === 'f')
    ? `Table ${table.name} has REPLICA IDENTITY FULL and a virtual generated column, so publishing it would make its UPDATE and DELETE statements fail.`
    : `The replica identity of table ${table.name} does not log the key of updated and deleted rows.`;
  if (unusable.some((relation) => relation.hasVirtualColumn && !findKeyIndex(relation))) {
    const message = `${cause} Exclude the table, or make its key NOT DEFERRABLE, or replace its virtual generated columns with STORED ones.`;
    return { reason, message };
  }
  const statements = unusable.map((relation) => {
    const index = findKeyIndex(relation);
    const identity = index ? `USING INDEX ${quoteName(index.name)}` : 'FULL';
    return `ALTER TABLE ${relation.sqlName} REPLICA IDENTITY ${identity};`;
  });
  const suffix = statements.length > 3 ? ` and the same for ${statements.length - 3} more` : '';
  const sql = statements.slice(0, 3).join(' ') + suffix;
  return { reason, message: `${cause} Exclude the table, or run: ${sql}` };
}

function hasUsableIdentity(relation: Relation, key: string[]): boolean {
  // FULL includes virtual generated columns, which no publication can publish.
  if (relation.identity === 'f') return !relation.hasVirtualColumn;
  const index = findIdentityIndex(relation);
  return index !== undefined && hasAllColumns(index, key);
}

function findIdentityIndex({ identity, indexes }: Relation): UniqueIndex | undefined {
  return indexes.find((index) =>
    identity === 'd' ? index.primary && index.immediate : identity === 'i' && index.identity,
  );
}

function hasAllColumns(index: UniqueIndex, columns: string[]): boolean {
  return columns.every((column) => index.columns.includes(column));
}
