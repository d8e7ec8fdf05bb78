import type { DatabaseSourceSpec, JobSpec } from '../../api/spec';
import type { SourceTableId } from '../../common/table-id';

export function getDatabaseSpec({ source }: JobSpec): DatabaseSourceSpec {
  const spec = source.postgres ?? source.mysql;
  if (spec === undefined) throw new Error('spec.source has neither mysql nor postgres');
  return spec;
}

/** Returns the MySQL database or PostgreSQL schema to which a bare table name refers. */
export const getDefaultSchema = (spec: DatabaseSourceSpec & { schema?: string }): string =>
  spec.schema ?? spec.database;

/** Returns the id of the table that `name` means in the spec, an annotation or the status. */
export const resolveTableName = (spec: DatabaseSourceSpec, name: string): SourceTableId => ({
  schema: getDefaultSchema(spec),
  name,
});

/** Any other offset is a keyword. */
export const isPosition = (offset: string): boolean => offset.includes('{');

/** Returns `offset` as a lower-case keyword, or unchanged if it is a JSON position. */
export function getStartOffset({ offset }: DatabaseSourceSpec): string {
  return isPosition(offset) ? offset : offset.trim().toLowerCase();
}
