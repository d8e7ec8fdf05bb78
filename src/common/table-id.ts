/** Identifies a source table. `schema` is a MySQL database or a PostgreSQL schema. */
export interface SourceTableId {
  schema: string;
  name: string;
}

/** Identifies a Doris table. */
export interface TargetTableId {
  database: string;
  table: string;
}

/** A map key that `toTableKey` returns. It is never parsed, stored or shown. */
export type TableKey = string & { readonly brand: 'TableKey' };

/** Names may contain dots, but neither MySQL nor PostgreSQL allows a zero byte in one. */
export const toTableKey = ({ schema, name }: SourceTableId): TableKey =>
  `${schema}\0${name}` as TableKey;

/** Returns the id of `table` without its other fields. */
export const toTableId = ({ schema, name }: SourceTableId): SourceTableId => ({ schema, name });

export const isSameTable = (a: SourceTableId, b: SourceTableId): boolean =>
  a.schema === b.schema && a.name === b.name;

/** Returns a map key for a Doris table. */
export const toTargetKey = ({ database, table }: TargetTableId): string => `${database}\0${table}`;

export const isSameTarget = (a: TargetTableId | undefined, b: TargetTableId): boolean =>
  a?.database === b.database && a.table === b.table;
