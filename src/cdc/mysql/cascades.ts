import { forEachConcurrently } from '../../common/async';
import type { Cascade } from '../table';
import { quoteName } from './connection';
import { groupBy } from '../../common/group-by';
import type { Pool } from './pool';
import { getErrorNumber } from './server-errors';

interface KeyColumnUsageRow {
  TABLE_NAME: string;
  CONSTRAINT_NAME: string;
  COLUMN_NAME: string;
  TABLE_SCHEMA: string;
  REFERENCED_TABLE_SCHEMA: string;
  REFERENCED_TABLE_NAME: string;
  REFERENCED_COLUMN_NAME: string;
}

interface TableVersionRow {
  TABLE_NAME: string;
  createTime: string | null;
}

const ER_NO_SUCH_TABLE = 1146;
const CONCURRENT_QUERIES = 4;

/** `CREATE_TIME` has whole seconds, so it identifies a definition only once that second has ended. */
const TABLE_VERSIONS = `
  SELECT TABLE_NAME, IF(CREATE_TIME < NOW() - INTERVAL 1 SECOND, CREATE_TIME, NULL) AS createTime
  FROM information_schema.TABLES WHERE TABLE_SCHEMA = ? AND TABLE_NAME IN (?)`;

const KEY_COLUMNS = `
  SELECT TABLE_NAME, CONSTRAINT_NAME, COLUMN_NAME, TABLE_SCHEMA,
         REFERENCED_TABLE_SCHEMA, REFERENCED_TABLE_NAME, REFERENCED_COLUMN_NAME
  FROM information_schema.KEY_COLUMN_USAGE
  WHERE TABLE_SCHEMA = ? AND TABLE_NAME IN (?) AND REFERENCED_TABLE_NAME IS NOT NULL
  ORDER BY CONSTRAINT_NAME, ORDINAL_POSITION`;

const RULES = `
  SELECT TABLE_NAME, CONSTRAINT_NAME, UPDATE_RULE, DELETE_RULE
  FROM information_schema.REFERENTIAL_CONSTRAINTS
  WHERE CONSTRAINT_SCHEMA = ? AND TABLE_NAME IN (?) ORDER BY CONSTRAINT_NAME`;

/**
 * Reads the foreign keys that have a referential action. Actions are parsed from SHOW CREATE TABLE,
 * because information_schema may hide them from a user who has only SELECT. That statement is
 * repeated only for a table whose fingerprint has changed. The fingerprint has the actions on MySQL
 * 8. On the other servers, each ALTER TABLE changes its `CREATE_TIME`.
 */
export class CascadeReader {
  private readonly cache = new Map<string, { fingerprint: string; cascades: Cascade[] }>();

  constructor(private readonly pool: Pool) {}

  /** Returns the cascades by child table name. A table that has none is omitted. */
  async readCascades(tableNames: string[]): Promise<Map<string, Cascade[]>> {
    const { pool, cache } = this;
    const partsByTable = await this.selectRowsByTable<KeyColumnUsageRow>(KEY_COLUMNS, tableNames);
    const childNames = [...partsByTable.keys()];
    const rules = await this.selectRowsByTable(RULES, childNames);
    const versions = await this.selectRowsByTable<TableVersionRow>(TABLE_VERSIONS, childNames);
    const cascadesByTable = new Map<string, Cascade[]>();
    await forEachConcurrently(partsByTable, CONCURRENT_QUERIES, async ([table, parts]) => {
      const createTime = versions.get(table)?.[0].createTime;
      const fingerprint = JSON.stringify([createTime, parts, rules.get(table)]);
      let entry = cache.get(table);
      if (entry?.fingerprint !== fingerprint) {
        const lines = (await showCreateTable(pool, table)).split('\n');
        const cascades = [...groupBy(parts, (part) => part.CONSTRAINT_NAME).values()]
          .map((foreignKey) => parseCascade(foreignKey, lines, pool.options.database))
          .filter(({ onDelete, onUpdate }) => onDelete || onUpdate);
        entry = { fingerprint, cascades };
        if (createTime) cache.set(table, entry);
      }
      if (entry.cascades.length > 0) cascadesByTable.set(table, entry.cascades);
    });
    return cascadesByTable;
  }

  private async selectRowsByTable<Row extends { TABLE_NAME: string }>(
    sql: string,
    names: string[],
  ) {
    const { pool } = this;
    const rows = names.length > 0 ? await pool.query<Row>(sql, [pool.options.database, names]) : [];
    return groupBy(rows, (row) => row.TABLE_NAME);
  }
}

async function showCreateTable(pool: Pool, table: string): Promise<string> {
  try {
    const [row] = await pool.query(`SHOW CREATE TABLE ${quoteName(table)}`);
    return row['Create Table'] ?? '';
  } catch (error) {
    if (getErrorNumber(error) === ER_NO_SUCH_TABLE) return '';
    throw error;
  }
}

function parseCascade(
  parts: KeyColumnUsageRow[],
  createTableLines: string[],
  database: string,
): Cascade {
  const [{ CONSTRAINT_NAME, TABLE_SCHEMA, REFERENCED_TABLE_SCHEMA, REFERENCED_TABLE_NAME }] = parts;
  const linePrefix = `  CONSTRAINT ${quoteName(CONSTRAINT_NAME)} FOREIGN KEY `;
  const line = createTableLines.find((candidate) => candidate.startsWith(linePrefix)) ?? '';
  const actions = line.slice(line.lastIndexOf(')'));
  // The server may spell the job's database in another case than the spec.
  const schema = REFERENCED_TABLE_SCHEMA === TABLE_SCHEMA ? database : REFERENCED_TABLE_SCHEMA;
  return {
    columns: parts.map((part) => part.COLUMN_NAME),
    parentTable: { schema, name: REFERENCED_TABLE_NAME },
    parentColumns: parts.map((part) => part.REFERENCED_COLUMN_NAME),
    onDelete: /ON DELETE (CASCADE|SET)/.test(actions),
    onUpdate: /ON UPDATE (CASCADE|SET)/.test(actions),
    ...(/ON DELETE SET/.test(actions) && { setsNullOnDelete: true }),
  };
}
