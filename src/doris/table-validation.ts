import type { ColumnType } from '../common/column-type';
import { buildAddColumn, buildDropColumn, buildModifyColumn } from './ddl';
import { quoteTableName, quoteName, validateLoadColumn } from './names';
import type { DorisColumn, DorisTable, ExistingColumn } from './tables';
import { canModify, canStore, formatType } from './types';

const RECREATE_HINT = 'Recreate the table, or drop it so that the job creates it.';

/** Returns why `existing` cannot store `expected` (from `resolveStoredColumns`), with each fix. */
export function validateTargetTable(existing: DorisTable, expected: DorisColumn[]): string[] {
  const table = quoteTableName(existing.name);
  if (existing.model !== 'unique') {
    return [
      `${table} has the ${existing.model} model, but updates and deletes need UNIQUE KEY. ${RECREATE_HINT}`,
    ];
  }
  const problems = [];
  if (
    formatKeyColumns(existing.columns).toLowerCase() !== formatKeyColumns(expected).toLowerCase()
  ) {
    problems.push(
      `${table} has the key (${formatKeyColumns(existing.columns)}), but needs (${formatKeyColumns(
        expected,
      )}). ${RECREATE_HINT}`,
    );
  }
  if (existing.hasSequenceColumn) {
    problems.push(
      `${table} has a sequence column, which would discard some changes. ${RECREATE_HINT}`,
    );
  }
  const unmatchedColumns = new Map(
    existing.columns.map((column) => [column.name.toLowerCase(), column]),
  );
  for (const column of expected) {
    problems.push(
      validateColumn(existing, unmatchedColumns.get(column.name.toLowerCase()), column),
    );
    unmatchedColumns.delete(column.name.toLowerCase());
  }
  for (const { name, nullable, hasDefault, isKey } of unmatchedColumns.values()) {
    if (nullable || hasDefault || isKey) continue;
    problems.push(
      `${table}.${quoteName(
        name,
      )} is NOT NULL without a default, and the job has no value for it. ` +
        `Make it nullable, or run: ${buildDropColumn(existing.name, name)}`,
    );
  }
  return problems.filter((problem): problem is string => problem !== undefined);
}

function formatKeyColumns(columns: { name: string; isKey: boolean }[]): string {
  return columns
    .filter((column) => column.isKey)
    .map((column) => quoteName(column.name))
    .sort((a, b) => a.localeCompare(b, 'en'))
    .join(', ');
}

function validateColumn(
  { name, capabilities }: DorisTable,
  actual: ExistingColumn | undefined,
  expected: DorisColumn,
): string | undefined {
  const column = `${quoteTableName(name)}.${quoteName(expected.name)}`;
  const loadProblem = validateLoadColumn(capabilities, expected.name);
  if (loadProblem) return `${column} cannot be loaded: ${loadProblem}. Rename or exclude it.`;
  if (actual === undefined) {
    if (expected.isKey) return undefined;
    const statement = buildAddColumn(capabilities, name, { ...expected, nullable: true });
    return `${column} is missing. Run: ${statement}`;
  }
  const formatModifyHint = (type: ColumnType) => {
    const nullable = actual.nullable || expected.nullable;
    return `Run: ${buildModifyColumn(capabilities, name, { ...actual, type, nullable })}`;
  };
  if (actual.type === undefined || !canStore(actual.type, expected.type)) {
    const canModifyInPlace =
      actual.type && !actual.isKey && canModify(capabilities, actual.type, expected.type);
    return (
      `${column} is ${actual.typeText}, which cannot store every value of ` +
      `${formatType(capabilities, expected.type)}. ${
        canModifyInPlace ? formatModifyHint(expected.type) : RECREATE_HINT
      }`
    );
  }
  if (expected.nullable && !actual.nullable) {
    return `${column} is NOT NULL, but deletes and source rows may leave it NULL. ${formatModifyHint(
      actual.type,
    )}`;
  }
  return undefined;
}
