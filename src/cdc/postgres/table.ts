import type { ColumnDetail, TableDetail, TypeId } from '../../api/stored-tables/postgres-table';
import type { CapturedColumn, CapturedTable, SourceColumn, SourceTable } from '../table';

export type { ValueFormat } from '../../api/stored-tables/postgres-table';
export type { ColumnDetail, TableDetail, TypeId };

export type Column = SourceColumn<ColumnDetail>;
export type Table = SourceTable<ColumnDetail, TableDetail>;
export type PostgresColumnMapping = CapturedColumn<ColumnDetail>;
export type PostgresTableMapping = CapturedTable<ColumnDetail, TableDetail>;

export function isSameType(a: TypeId, b: TypeId): boolean {
  return a.oid === b.oid && a.modifier === b.modifier;
}

/**
 * Returns the columns that the WAL stream includes, in its order. From PostgreSQL 18 a publication
 * can include stored generated columns, so those are returned if they are in `publishedColumns`.
 */
export function getLoggedColumns(
  table: Table,
  publishedColumns: { name: string }[] = [],
): Column[] {
  return table.columns.filter(
    ({ name, detail }) => !detail.generated || publishedColumns.some((c) => c.name === name),
  );
}
