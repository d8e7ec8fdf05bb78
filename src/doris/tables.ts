import type { ColumnType } from '../common/column-type';
import { StallError } from '../common/errors';
import type { Capabilities } from './capabilities';
import { ColumnAttributes, parseColumnAttributes } from './column-attributes';
import type { Doris, Row } from './doris';
import { TableMissingError, ignoreAccessDenied } from './failures';
import { normalizeTableName, quoteTableName, quoteText, TableName } from './names';
import { parseType, resolveStoredType } from './types';

/** How many tables a job describes or alters concurrently. */
export const MAX_CONCURRENT_TABLES = 4;

export interface DorisColumn extends ColumnAttributes {
  name: string;
  type: ColumnType;
  nullable: boolean;
  isKey: boolean;
}

export interface ExistingColumn extends Omit<DorisColumn, 'type'> {
  /** Undefined for a type that no source column maps to. */
  type: ColumnType | undefined;
  typeText: string;
  hasDefault: boolean;
}

export interface DorisTable {
  name: TableName;
  /** The capabilities of the table's cluster. */
  capabilities: Capabilities;
  model: 'unique' | 'duplicate' | 'aggregate';
  columns: ExistingColumn[];
  comment: string;
  hasSequenceColumn: boolean;
  /** The properties that create a new table with the same replica count. */
  replication: Record<string, string>;
}

export interface ListedTable {
  comment: string;
  /** As `2022-07-01T12:00:00`. In the session's time zone from 3.1, and at +08:00 before. */
  createTime: string;
  /** False for a view or an external table. */
  isOlap: boolean;
}

/** Of a comment's characters, SHOW CREATE TABLE escapes only the double quote. */
const COMMENT = /^COMMENT (['"])([^]*?)\1\s*\n(?:AUTO )?(?:PARTITION|DISTRIBUTED) BY/m;
const REPLICATION = /^"(replication_(?:num|allocation))" = "(.*)"/gm;

/**
 * Returns the visible tables by `normalizeTableName`, or `undefined` if `database` is not visible.
 */
export async function listTables(
  doris: Doris,
  database: string,
): Promise<Map<string, ListedTable> | undefined> {
  const databases = await doris.query('SHOW DATABASES');
  if (!databases.some((row) => row.Database === database)) return undefined;
  const rows = await doris.query(
    'SELECT TABLE_NAME, TABLE_COMMENT, CREATE_TIME, ENGINE FROM information_schema.tables ' +
      `WHERE TABLE_SCHEMA = ${quoteText(database)}`,
  );
  return new Map(
    rows.map((row) => [
      normalizeTableName(doris.capabilities, row.TABLE_NAME ?? ''),
      {
        comment: row.TABLE_COMMENT ?? '',
        createTime: (row.CREATE_TIME ?? '').replace(' ', 'T'),
        isOlap: row.ENGINE === 'Doris',
      },
    ]),
  );
}

/** Returns `undefined` if the table does not exist. Needs any one privilege on it. */
export async function describeTable(
  doris: Doris,
  name: TableName,
): Promise<DorisTable | undefined> {
  let createTableRow, descRows;
  try {
    [createTableRow] = await doris.query(`SHOW CREATE TABLE ${quoteTableName(name)}`);
    descRows = await doris.query(`DESC ${quoteTableName(name)}`);
  } catch (error) {
    if (error instanceof TableMissingError) return undefined;
    throw error;
  }
  const createStatement = createTableRow['Create Table'] ?? '';
  // The last match, because a column's comment may contain any text.
  const [, columnList, clauses] =
    /^([^]*)\n\) ?ENGINE ?= ?OLAP\b([^]*)/i.exec(createStatement) ?? [];
  if (clauses === undefined) {
    throw new StallError(
      'TargetTableMismatch',
      `${quoteTableName(name)} is a view or an external table. Use an OLAP table as the target.`,
    );
  }
  const model = /^\s*(UNIQUE|AGGREGATE) KEY/.exec(clauses)?.[1].toLowerCase() ?? 'duplicate';
  const typeTexts = await readExactTypes(doris, name, descRows);
  const attributes = parseColumnAttributes(columnList, descRows);
  return {
    name,
    capabilities: doris.capabilities,
    model: model as DorisTable['model'],
    columns: descRows.map((row, index) => ({
      ...attributes[index],
      name: row.Field ?? '',
      type: parseType(typeTexts[index]),
      typeText: typeTexts[index],
      nullable: row.Null?.toLowerCase() === 'yes',
      isKey: row.Key === 'true',
      hasDefault: row.Default !== null || /AUTO_INCREMENT|GENERATED/.test(row.Extra ?? ''),
    })),
    comment: COMMENT.exec(clauses)?.[2].replaceAll('\\"', '"') ?? '',
    hasSequenceColumn: /^"(function_column\.sequence_|sequence_mapping\.)/m.test(clauses),
    replication: Object.fromEntries(
      [...clauses.matchAll(REPLICATION)].map(([, key, value]) => [key, value]),
    ),
  };
}

/** Without SELECT_PRIV, returns whether any load has committed since the last TRUNCATE. */
export async function hasRows(doris: Doris, name: TableName): Promise<boolean> {
  const rows = await ignoreAccessDenied(
    doris.query(`SELECT 1 FROM ${quoteTableName(name)} LIMIT 1`),
  );
  if (rows) return rows.length > 0;
  return [...(await readPartitionVersions(doris, name)).values()].some((version) => version > 1);
}

/** Returns versions by partition id. Each load increments one. Needs any one table privilege. */
export async function readPartitionVersions(
  doris: Doris,
  name: TableName,
): Promise<Map<string, number>> {
  const rows = await doris.query(`SHOW PARTITIONS FROM ${quoteTableName(name)}`);
  return new Map(rows.map((row) => [row.PartitionId ?? '', Number(row.VisibleVersion)]));
}

/** `condition` is a SQL predicate. Needs SELECT_PRIV. */
export async function hasMatchingRows(doris: Doris, name: TableName, condition: string) {
  const rows = await doris.query(
    `SELECT 1 FROM ${quoteTableName(name)} WHERE ${condition} LIMIT 1`,
  );
  return rows.length > 0;
}

/** DESC omits the precision of a DATETIME on 1.2, and of some DECIMALs on 2.0. */
async function readExactTypes(doris: Doris, name: TableName, descRows: Row[]): Promise<string[]> {
  const impreciseType = doris.capabilities.plainTypeNames ? /^decimal$/i : /^datetime$/i;
  const hasImpreciseType = descRows.some(({ Type }) => impreciseType.test(Type ?? ''));
  const descAllRows = hasImpreciseType ? await doris.query(`DESC ${quoteTableName(name)} ALL`) : [];
  return descRows.map(
    ({ Field, Type }) => descAllRows.find((row) => row.Field === Field)?.InternalType ?? Type ?? '',
  );
}

/** Returns `columns`, each with the type in which this version stores all its values exactly. */
export function resolveStoredColumns(
  capabilities: Capabilities,
  columns: DorisColumn[],
): DorisColumn[] {
  return columns.map((column) => ({
    ...column,
    type: resolveStoredType(capabilities, column.type, column.isKey),
  }));
}
