import type { Capabilities } from './capabilities';
import { formatColumnAttributes, quoteAlterLiteral } from './column-attributes';
import { quoteTableName, quoteName, quoteText, TableName } from './names';
import type { DorisColumn } from './tables';
import { formatType } from './types';

/** The initial bucket count of BUCKETS AUTO, for versions that do not support it. */
const FIXED_BUCKETS = 10;

export interface TableOptions {
  model: 'unique' | 'duplicate';
  comment?: string;
  /** These override the default properties. */
  properties?: Record<string, string>;
}

export function buildCreateDatabase(database: string): string {
  return `CREATE DATABASE IF NOT EXISTS ${quoteName(database)}`;
}

/** Key columns come first, in the order of `columns`, which must be from `resolveStoredColumns`. */
export function buildCreateTable(
  capabilities: Capabilities,
  name: TableName,
  columns: DorisColumn[],
  { model, comment, properties }: TableOptions,
): string {
  const keys = columns.filter((column) => column.isKey);
  const definitions = [...keys, ...columns.filter((column) => !column.isKey)].map((column) =>
    formatColumnDefinition(capabilities, column),
  );
  const keyList = keys.map((column) => quoteName(column.name)).join(', ');
  const settings = Object.entries({
    ...(model === 'unique' &&
      capabilities.mergeOnWrite && { enable_unique_key_merge_on_write: 'true' }),
    ...(capabilities.lightSchemaChange && { light_schema_change: 'true' }),
    ...properties,
  }).map(([key, value]) => `${quoteText(key)} = ${quoteText(value)}`);
  return [
    `CREATE TABLE IF NOT EXISTS ${quoteTableName(name)} (${definitions.join(', ')})`,
    `${model.toUpperCase()} KEY(${keyList})`,
    comment && `COMMENT ${quoteText(comment)}`,
    `DISTRIBUTED BY HASH(${keyList}) BUCKETS ${capabilities.autoBuckets ? 'AUTO' : FIXED_BUCKETS}`,
    settings.length > 0 && `PROPERTIES (${settings.join(', ')})`,
  ]
    .filter(Boolean)
    .join(' ');
}

export function buildTruncateTable(name: TableName): string {
  return `TRUNCATE TABLE ${quoteTableName(name)}`;
}

export function buildDropTable(name: TableName): string {
  return `DROP TABLE IF EXISTS ${quoteTableName(name)}`;
}

/** Like `buildTruncateTable`, but no version retains the rows in its recycle bin. */
export function buildForceTruncateTable(capabilities: Capabilities, name: TableName): string {
  return appendForce(capabilities, buildTruncateTable(name));
}

/** Like `buildDropTable`, but from 2.1 the recycle bin retains the table for at most 30 seconds. */
export function buildForceDropTable(name: TableName): string {
  return `${buildDropTable(name)} FORCE`;
}

/** Makes a TRUNCATE or REPLACE `statement` bypass the recycle bin, as both do before 4.0. */
export function appendForce({ recyclesReplacedRows }: Capabilities, statement: string): string {
  return recyclesReplacedRows ? `${statement} FORCE` : statement;
}

const buildAlterTable = (name: TableName, clause: string) =>
  `ALTER TABLE ${quoteTableName(name)} ${clause}`;

export function buildRenameTable(name: TableName, newName: string): string {
  return buildAlterTable(name, `RENAME ${quoteName(newName)}`);
}

/** Atomically renames `replacementTable`, in the same database, to `name`. Drops the old table. */
export function buildReplaceTable(name: TableName, replacementTable: string): string {
  return buildAlterTable(
    name,
    `REPLACE WITH TABLE ${quoteName(replacementTable)} PROPERTIES ('swap' = 'false')`,
  );
}

export function buildModifyComment(
  capabilities: Capabilities,
  name: TableName,
  comment: string,
): string {
  const literal = quoteAlterLiteral(capabilities, comment) ?? quoteText(comment);
  return buildAlterTable(name, `MODIFY COMMENT ${literal}`);
}

/** Adds `column` after the column `after`, or last by default. */
export function buildAddColumn(
  capabilities: Capabilities,
  name: TableName,
  column: DorisColumn,
  after?: string,
): string {
  const position = after === undefined ? '' : ` AFTER ${quoteName(after)}`;
  return buildAlterTable(
    name,
    `ADD COLUMN ${formatColumnDefinition(capabilities, column)}${position}`,
  );
}

export function buildDropColumn(name: TableName, column: string): string {
  return buildAlterTable(name, `DROP COLUMN ${quoteName(column)}`);
}

/** Needs `capabilities.lightSchemaChange`. */
export function buildRenameColumn(name: TableName, oldName: string, newName: string): string {
  return buildAlterTable(name, `RENAME COLUMN ${quoteName(oldName)} ${quoteName(newName)}`);
}

/**
 * `column` must have the existing column's attributes. Doris rejects this for a bucket column,
 * which includes every key column of a job-managed table.
 */
export function buildModifyColumn(
  capabilities: Capabilities,
  name: TableName,
  column: DorisColumn,
): string {
  return buildAlterTable(
    name,
    `MODIFY COLUMN ${formatColumnDefinition(capabilities, column, column.isKey)}`,
  );
}

/**
 * Returns the statements that restore the backslashes which the newer parser removes from comments.
 */
export function buildRestoreComments(
  capabilities: Capabilities,
  name: TableName,
  columns: DorisColumn[],
  after: 'create' | 'alter',
): string[] {
  const { rawCreateLiterals, rawAlterLiterals } = capabilities;
  if (!(after === 'create' ? rawCreateLiterals : rawAlterLiterals)) return [];
  return columns.flatMap(({ name: column, comment }) => {
    const literal = comment?.includes('\\') && quoteAlterLiteral(capabilities, comment);
    return literal
      ? buildAlterTable(name, `MODIFY COLUMN ${quoteName(column)} COMMENT ${literal}`)
      : [];
  });
}

/** `columns` must list every column, keys first. */
export function buildReorderColumns(name: TableName, columns: string[]): string {
  return buildAlterTable(name, `ORDER BY (${columns.map(quoteName).join(', ')})`);
}

function formatColumnDefinition(
  capabilities: Capabilities,
  { name, type, nullable, ...attributes }: DorisColumn,
  markAsKey = false,
): string {
  return [
    quoteName(name),
    formatType(capabilities, type),
    markAsKey && 'KEY',
    nullable ? 'NULL' : 'NOT NULL',
    ...formatColumnAttributes(capabilities, type, attributes),
  ]
    .filter(Boolean)
    .join(' ');
}
