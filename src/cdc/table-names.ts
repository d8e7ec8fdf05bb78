import type { SourceTableId } from '../common/table-id';

/** Returns the names of those of `tables` that are in `schema`, the only one that a source reads. */
export const getNamesInSchema = (tables: SourceTableId[], schema: string): string[] =>
  tables.filter((table) => table.schema === schema).map(({ name }) => name);
