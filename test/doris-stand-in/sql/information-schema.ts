import type { Cluster } from '../cluster';
import { encodeField, formatLiteral, Value } from '../data/storage';
import type { Column, Table } from '../data/table';
import { formatType, Type } from '../data/types';
import { createNotModelledError } from '../errors';
import { CLUSTER_TIME_ZONE, formatLocalTime } from '../time-zone';
import type { Version } from '../version';
import type { Session } from './session';

const NAME = 'VARCHAR(256)';
const VIEWS: Record<string, Record<string, string>> = {
  tables: {
    ...{
      TABLE_CATALOG: NAME,
      TABLE_SCHEMA: NAME,
      TABLE_NAME: NAME,
      TABLE_TYPE: NAME,
      ENGINE: NAME,
    },
    ...{ CREATE_TIME: 'DATETIME', TABLE_COMMENT: 'TEXT' },
  },
  columns: {
    ...{ TABLE_CATALOG: NAME, TABLE_SCHEMA: NAME, TABLE_NAME: NAME, COLUMN_NAME: NAME },
    ...{ ORDINAL_POSITION: 'BIGINT', COLUMN_DEFAULT: 'TEXT', IS_NULLABLE: NAME, DATA_TYPE: NAME },
    ...{ CHARACTER_MAXIMUM_LENGTH: 'BIGINT', CHARACTER_OCTET_LENGTH: 'BIGINT' },
    ...{ NUMERIC_PRECISION: 'BIGINT', NUMERIC_SCALE: 'BIGINT', DATETIME_PRECISION: 'BIGINT' },
    ...{ COLUMN_TYPE: NAME, COLUMN_KEY: NAME, EXTRA: NAME, COLUMN_COMMENT: 'TEXT' },
  },
};
const PRECISIONS: Record<string, number> = {
  boolean: 1,
  tinyint: 3,
  smallint: 5,
  int: 10,
  bigint: 19,
  largeint: 39,
  float: 7,
  double: 15,
};

/** The stored metadata of each table, by table ID. Only changed tables are rewritten. */
const storedTables = new Map<number, Pick<Table, 'name' | 'definition'>>();
let lastRefresh: Promise<void> | undefined;

/** Returns a relation for `information_schema.<view>`, filtered by the user's privileges. */
export function translateInformationSchemaView(
  { cluster, account }: Session,
  view: string,
): { sql: string; prepare: () => Promise<void> } {
  const prepare = () =>
    (lastRefresh = (lastRefresh ?? createViews(cluster)).then(() => refreshViews(cluster)));
  if (view === 'schemata') {
    const names = [
      'information_schema',
      ...[...cluster.databases.keys()].filter((name) => account.canSee(name)),
    ];
    const rows = names.map(
      (name) => `SELECT 'internal' AS CATALOG_NAME, ${formatLiteral(name)} AS SCHEMA_NAME`,
    );
    return { sql: `(${rows.join(' UNION ALL ')})`, prepare };
  }
  if (!VIEWS[view]) throw createNotModelledError(`information_schema.${view}`);
  // Backends scan these views.
  cluster.requireBackend();
  const hidden = listTables(cluster).filter((table) => !account.canSee(table.database, table.name));
  const ids = [0, ...hidden.map((table) => table.id)];
  return {
    sql: `(SELECT ${Object.keys(VIEWS[view])} FROM store.${view} WHERE id NOT IN (${ids}))`,
    prepare,
  };
}

function listTables(cluster: Cluster): Table[] {
  return [...cluster.databases.values()].flatMap((tables) => [...tables.values()]);
}

async function createViews({ storage }: Cluster): Promise<void> {
  for (const [view, columns] of Object.entries(VIEWS)) {
    const lines = Object.entries(columns).map((column) => column.join(' '));
    await storage.run(`CREATE TABLE store.${view} (id INT, ${lines}, KEY (id), KEY (TABLE_NAME))`);
  }
}

async function refreshViews(cluster: Cluster): Promise<void> {
  const { storage, version } = cluster;
  const tables = listTables(cluster);
  const changed = tables.filter(
    ({ id, name, definition }) =>
      storedTables.get(id)?.name !== name || storedTables.get(id)?.definition !== definition,
  );
  const current = new Set(tables.map(({ id }) => id));
  const stale = [
    ...[...storedTables.keys()].filter((id) => !current.has(id)),
    ...changed.map(({ id }) => id),
  ];
  if (!stale.length) return;
  for (const id of stale) storedTables.delete(id);
  for (const { id, name, definition } of changed) storedTables.set(id, { name, definition });

  const encodeLine = (table: Table, values: (Value | number)[]) =>
    `${[table.id, 'internal', table.database, table.name, ...values]
      .map((value) => encodeField(value === null ? null : String(value)))
      .join('\t')}\n`;
  const lines = {
    tables: changed.map((table) =>
      encodeLine(table, [
        'BASE TABLE',
        'Doris',
        formatLocalTime(CLUSTER_TIME_ZONE, table.createdAt),
        table.definition.comment,
      ]),
    ),
    columns: changed.flatMap((table) =>
      table.columns.map((column, index) =>
        encodeLine(table, createColumnRow(table, column, index + 1, version)),
      ),
    ),
  };
  for (const [view, rows] of Object.entries(lines)) {
    await storage.run(`DELETE FROM store.${view} WHERE id IN (${stale})`);
    await storage.load(
      `store.${view}`,
      ['id', ...Object.keys(VIEWS[view])],
      [Buffer.from(rows.join(''))],
    );
  }
}

function createColumnRow(
  table: Table,
  column: Column,
  position: number,
  version: Version,
): (Value | number)[] {
  const { type } = column;
  const length = 'length' in type ? type.length : type.name === 'string' ? 2147483643 : null;
  const precision = type.name === 'decimal' ? type.precision : PRECISIONS[type.name] ?? null;
  return [
    column.name,
    position,
    version.isAtLeast('2.1') ? column.default : null,
    column.nullable ? 'YES' : 'NO',
    getDataTypeName(type, version),
    length,
    length && length * 4,
    precision,
    type.name === 'decimal' ? type.scale : precision && 0,
    type.name === 'datetime' && version.isAtLeast('2.1') ? type.scale : null,
    formatType(type, version, 'schema'),
    column.key ? table.definition.model.slice(0, 3) : '',
    '',
    column.comment,
  ];
}

function getDataTypeName(type: Type, version: Version): string {
  if ('legacy' in type && !type.legacy && !version.isAtLeast('2.0')) return 'unknown';
  const renamed: Record<string, string> = {
    boolean: 'tinyint',
    largeint: 'bigint unsigned',
    string: 'varchar',
  };
  return renamed[type.name] ?? type.name;
}
