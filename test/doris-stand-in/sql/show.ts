import { formatLiteral, ResultSet, Value } from '../data/storage';
import { Column, isCurrentTimestamp, Table } from '../data/table';
import { formatType } from '../data/types';
import { CLUSTER_TIME_ZONE, formatLocalTime } from '../time-zone';
import { Session, StatementHandler, createTextResult } from './session';
import type { Tokens } from './tokens';

function getVisibleTable(command: string, path: string[], session: Session): Table {
  const name = session.resolveTableName(path);
  if (!session.account.canSee(...name))
    throw session.account.createCommandDeniedError(command, ...name);
  return session.cluster.getTable(...name);
}

function parseDatabaseClause(tokens: Tokens, session: Session): string {
  const database = tokens.accept('FROM', 'IN') ? tokens.readName() : session.getCurrentDatabase();
  session.cluster.getDatabase(database);
  return database;
}

/** Applies a trailing `LIKE` clause to the first column. */
async function applyLikeFilter(
  tokens: Tokens,
  { cluster }: Session,
  result: ResultSet,
): Promise<ResultSet> {
  const pattern = tokens.accept('LIKE') ? formatLiteral(tokens.readString()) : undefined;
  tokens.expectEnd();
  if (!pattern || !result.rows.length) return result;
  const tests = result.rows.map(([name]) => `SELECT ${formatLiteral(name)} LIKE ${pattern}`);
  const { rows } = await cluster.storage.select(tests.join(' UNION ALL '));
  return { ...result, rows: result.rows.filter((_, index) => rows[index][0] === '1') };
}

function describeColumns(
  table: Table,
  { cluster: { version }, variables }: Session,
  [yes, no]: string[],
  keys: string[],
): ResultSet {
  const { model, properties } = table.definition;
  const replaces =
    model === 'UNIQUE' && properties.get('enable_unique_key_merge_on_write') !== 'true';
  const rows = (
    variables.getFlag('show_hidden_columns') ? table.loadableColumns : table.columns
  ).map((column) => [
    column.name,
    formatType(column.type, version, 'desc'),
    column.nullable ? yes : no,
    keys[Number(column.key)],
    column.default,
    column.key ? '' : replaces ? 'REPLACE' : 'NONE',
  ]);
  return createTextResult(['Field', 'Type', 'Null', 'Key', 'Default', 'Extra'], rows);
}

export const describeTable: StatementHandler = (tokens, session) => {
  const path = tokens.readPath();
  const all = tokens.accept('ALL');
  tokens.expectEnd();
  const table = getVisibleTable('DESCRIBE', path, session);
  const { fields, rows } = describeColumns(table, session, ['Yes', 'No'], ['false', 'true']);
  if (!all) return { fields, rows };
  const { version } = session.cluster;
  const includeIfSupported = (value: Value) => (version.isAtLeast('1.2') ? [value] : []);
  const [field, type, ...rest] = fields.map(({ name }) => name);
  return createTextResult(
    [
      'IndexName',
      'IndexKeysType',
      field,
      type,
      ...includeIfSupported('InternalType'),
      ...rest,
    ] as string[],
    rows.map(([name, displayType, ...otherFields], index) => [
      ...(index === 0 ? [table.name, `${table.definition.model}_KEYS`] : ['', '']),
      name,
      displayType,
      ...includeIfSupported(formatType(table.loadableColumns[index].type, version, 'internal')),
      ...otherFields,
    ]),
  );
};

export const showColumns: StatementHandler = (tokens, session) => {
  tokens.expect('FROM', 'IN');
  const path = tokens.readPath();
  if (tokens.accept('FROM', 'IN')) path.unshift(tokens.readName());
  const table = getVisibleTable('SHOW COLUMNS', path, session);
  return applyLikeFilter(
    tokens,
    session,
    describeColumns(table, session, ['YES', 'NO'], ['NO', 'YES']),
  );
};

export const showCreateTable: StatementHandler = (tokens, session) => {
  const path = tokens.readPath();
  tokens.expectEnd();
  const table = getVisibleTable('SHOW CREATE TABLE', path, session);
  const { version } = session.cluster;
  const { model, columns, comment, bucketColumns, buckets, properties } = table.definition;
  const quoteText = (text: string, quote: string) => quote + text.replaceAll('"', '\\"') + quote;
  const formatColumnNames = (selectedColumns: Column[]) =>
    selectedColumns.map(({ name }) => `\`${name}\``).join(', ');
  const formatColumn = (column: Column) =>
    [
      `  ${formatColumnNames([column])} ${formatType(column.type, version, 'create')}`,
      column.nullable ? 'NULL' : 'NOT NULL',
      column.default !== null &&
        `DEFAULT ${isCurrentTimestamp(column.default) ? column.default : `"${column.default}"`}`,
      column.hasOnUpdate && `ON UPDATE ${column.default}`,
      column.comment &&
        `COMMENT ${quoteText(column.comment, version.release === '1.2' ? "'" : '"')}`,
    ]
      .filter(Boolean)
      .join(' ');
  const hashColumns = bucketColumns.flatMap((id) => columns.filter((column) => column.id === id));
  const lines = [
    `CREATE TABLE \`${table.name}\` (`,
    columns.map(formatColumn).join(',\n'),
    ') ENGINE=OLAP',
    `${model} KEY(${formatColumnNames(columns.filter((column) => column.key))})`,
    comment && `COMMENT ${quoteText(comment, version.isAtLeast('1.2') ? "'" : '"')}`,
    `DISTRIBUTED BY ${
      hashColumns.length ? `HASH(${formatColumnNames(hashColumns)})` : 'RANDOM'
    } BUCKETS ${buckets}`,
    'PROPERTIES (',
    [...properties].map(([key, value]) => `"${key}" = "${value}"`).join(',\n'),
    ');',
  ];
  return createTextResult(
    ['Table', 'Create Table'],
    [[table.name, lines.filter(Boolean).join('\n')]],
  );
};

/** Returns only the first three of the columns that Doris returns. */
export const showPartitions: StatementHandler = (tokens, session) => {
  const path = tokens.readPath();
  tokens.expectEnd();
  const { partitionId, name, visibleVersion } = getVisibleTable('SHOW PARTITIONS', path, session);
  return createTextResult(
    ['PartitionId', 'PartitionName', 'VisibleVersion'],
    [[String(partitionId), name, String(visibleVersion)]],
  );
};

export const showDatabases: StatementHandler = (tokens, session) => {
  const names = [...session.cluster.databases.keys()].filter((name) =>
    session.account.canSee(name),
  );
  const rows = ['information_schema', ...names].sort().map((name) => [name]);
  return applyLikeFilter(tokens, session, createTextResult(['Database'], rows));
};

export const showTables: StatementHandler = (tokens, session) => {
  const database = parseDatabaseClause(tokens, session);
  const names = [...session.cluster.getDatabase(database).keys()].filter((name) =>
    session.account.canSee(database, name),
  );
  return applyLikeFilter(
    tokens,
    session,
    createTextResult(
      [`Tables_in_${database}`],
      names.sort().map((name) => [name]),
    ),
  );
};

export const showVariables: StatementHandler = (tokens, session) => {
  const { variables } = session;
  const rows = variables.names.map((name) => [name, String(variables.get(name))]);
  return applyLikeFilter(tokens, session, createTextResult(['Variable_name', 'Value'], rows));
};

const JOB_FIELDS =
  'JobId TableName CreateTime FinishTime IndexName IndexId OriginIndexId SchemaVersion TransactionId State Msg Progress Timeout'.split(
    ' ',
  );

export const showSchemaChanges: StatementHandler = (tokens, session) => {
  const database = parseDatabaseClause(tokens, session);
  const formatTime = (instant?: number) =>
    instant ? `${formatLocalTime(CLUSTER_TIME_ZONE, instant)}.${String(instant).slice(-3)}` : null;
  let rows = session.cluster.schemaChanges
    .filter(
      ({ table }) =>
        table.database === database && session.account.hasPrivilege('ALTER', database, table.name),
    )
    .map(({ id, table, state, message, createdAt, finishedAt }): Value[] => [
      ...[
        String(id),
        table.name,
        formatTime(createdAt),
        formatTime(finishedAt),
        table.name,
        String(id),
        String(table.id),
      ],
      ...['1:0', String(id), state, message, null, '2592000'],
    ]);
  const parseFieldIndex = (...allowed: string[]) => {
    const token = tokens.next();
    const name = allowed.find((candidate) => candidate.toLowerCase() === token.text.toLowerCase());
    if (!name) throw tokens.createSyntaxError(token);
    return JOB_FIELDS.indexOf(name);
  };
  const applyCondition = () => {
    const index = parseFieldIndex('TableName', 'State');
    tokens.expect('=');
    const expected = tokens.readString();
    rows = rows.filter((row) => row[index] === expected);
  };
  if (tokens.accept('WHERE')) tokens.readList(applyCondition, 'AND');
  if (tokens.accept('ORDER BY')) {
    // Jobs are stored in ascending order of both fields.
    parseFieldIndex('JobId', 'CreateTime');
    if (tokens.accept('ASC', 'DESC') === 'DESC') rows.reverse();
  }
  if (tokens.accept('LIMIT')) rows = rows.slice(0, tokens.readInteger());
  tokens.expectEnd();
  return createTextResult(JOB_FIELDS, rows);
};
