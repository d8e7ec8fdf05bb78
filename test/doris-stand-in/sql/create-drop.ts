import { Column, TableDefinition, findColumn, allocateId, Table } from '../data/table';
import { DorisError, createNotModelledError } from '../errors';
import {
  canBeKey,
  checkColumns,
  checkObjectName,
  resolveProperties,
  parseColumn,
} from './definitions';
import type { Session, StatementHandler } from './session';
import type { Tokens } from './tokens';

export const createDatabase: StatementHandler = (tokens, session) => {
  const { account, cluster } = session;
  const ifNotExists = tokens.accept('IF NOT EXISTS');
  const name = tokens.readName();
  tokens.expectEnd();
  checkObjectName('database', name, session);
  if (!account.hasPrivilege('CREATE', name)) throw account.createDatabaseDeniedError(name);
  if (!cluster.databases.has(name)) cluster.databases.set(name, new Map());
  else if (!ifNotExists)
    throw new DorisError(`Can't create database '${name}'; database exists`, 1007);
};

export const dropDatabase: StatementHandler = (tokens, { account, cluster }) => {
  const ifExists = tokens.accept('IF EXISTS');
  const name = tokens.readName();
  tokens.accept('FORCE');
  tokens.expectEnd();
  if (!account.hasPrivilege('DROP', name)) throw account.createDatabaseDeniedError(name);
  const tables = cluster.databases.get(name);
  if (!tables && !ifExists)
    throw new DorisError(`Can't drop database '${name}'; database doesn't exist`, 1008);
  tables?.forEach((table) => cluster.dropTable(table));
  cluster.databases.delete(name);
  cluster.transactions.deleteLabels(name);
};

export const createTable: StatementHandler = async (tokens, session) => {
  const { account, cluster } = session;
  const ifNotExists = tokens.accept('IF NOT EXISTS');
  const [database, name] = session.resolveTableName(tokens.readPath());
  const like = tokens.accept('LIKE') ? session.resolveTableName(tokens.readPath()) : undefined;
  const definition = like ? cluster.getTable(...like).definition : parseDefinition(tokens, session);
  tokens.expectEnd();
  checkObjectName('table', name, session);
  if (like) account.requirePrivilege('SELECT', ...like);
  account.requirePrivilege('CREATE', database, name);

  const checkExists = () => {
    if (!cluster.getDatabase(database).has(name)) return false;
    if (ifNotExists) return true;
    throw new DorisError(`Table '${name}' already exists`, 1050);
  };
  if (checkExists()) return;
  const properties = resolveProperties(definition.properties, definition.model, session);
  const storage = await cluster.storage.createTable(
    definition.columns,
    definition.model === 'UNIQUE',
  );
  if (checkExists()) return;
  cluster
    .getDatabase(database)
    .set(name, new Table(database, name, { ...definition, properties }, storage));
};

function parseDefinition(tokens: Tokens, session: Session): TableDefinition {
  const { version } = session.cluster;
  const declared = tokens.readParenthesized(() =>
    tokens.readList(() => parseColumn(tokens, session)),
  );
  tokens.accept('ENGINE = OLAP');
  if (tokens.isAt('AGGREGATE KEY')) throw createNotModelledError('Aggregate Key tables');
  const clause = tokens.accept('UNIQUE KEY', 'DUPLICATE KEY');
  const model = clause === 'UNIQUE KEY' ? 'UNIQUE' : 'DUPLICATE';
  const keys = clause ? tokens.readNames() : getDefaultKeys(declared);
  keys.forEach((key, index) => {
    if (!findColumn(declared, key)) throw new DorisError(`Key column[${key}] doesn't exist.`);
    if (findColumn(declared, key) === declared[index]) return;
    throw new DorisError(
      `Key columns should be a ordered prefix of the schema. KeyColumns[${index}] (starts from zero) is ${key}, but corresponding column is ${declared[index]?.name} in the previous columns declaration.`,
    );
  });
  const columns = declared.map((column, index) => ({ ...column, key: index < keys.length }));
  checkColumns({ columns, model }, session);
  const comment = tokens.accept('COMMENT')
    ? tokens.readString()
    : version.isAtLeast('2.1')
    ? ''
    : 'OLAP';
  if (tokens.isAt('PARTITION BY') || tokens.isAt('AUTO PARTITION'))
    throw createNotModelledError('partitions');

  let bucketColumns: number[] = [];
  let buckets: TableDefinition['buckets'] = 10;
  if (tokens.accept('DISTRIBUTED BY')) {
    if (tokens.expect('HASH', 'RANDOM') === 'HASH') {
      bucketColumns = tokens.readNames().map((name) => getBucketColumn(columns, name, model).id);
    }
    if (tokens.accept('BUCKETS'))
      buckets = version.isAtLeast('1.2') && tokens.accept('AUTO') ? 'AUTO' : tokens.readInteger();
    if (buckets === 0)
      throw new DorisError('Number of hash distribution should be larger than zero.');
  } else if (!version.isAtLeast('2.1')) {
    throw new DorisError('Create olap table should contain distribution desc');
  }
  if (model === 'UNIQUE' && !bucketColumns.length) {
    throw new DorisError('Create unique keys table should not contain random distribution desc');
  }
  const properties = tokens.accept('PROPERTIES') ? tokens.readProperties() : new Map();
  return { model, columns, comment, bucketColumns, buckets, properties };
}

/** Without a key clause, the sort key is up to three leading columns. */
function getDefaultKeys(columns: Column[]): string[] {
  const keys: string[] = [];
  for (const column of columns.slice(0, 3)) {
    if (!canBeKey(column)) break;
    keys.push(column.name);
    if (column.type.name === 'varchar') break;
  }
  if (keys.length) return keys;
  throw new DorisError(
    'The olap table first column could not be float, double, string or array, struct, map, please use decimal or varchar instead.',
  );
}

function getBucketColumn(columns: Column[], name: string, model: TableDefinition['model']): Column {
  const column = findColumn(columns, name);
  if (!column) throw new DorisError(`Distribution column(${name}) doesn't exist.`);
  if (model === 'UNIQUE' && !column.key)
    throw new DorisError(`Distribution column[${name}] is not key column`);
  if (!canBeKey(column))
    throw new DorisError(
      `${column.type.name} Type should not be used in distribution column[${name}].`,
    );
  return column;
}

export const dropTable: StatementHandler = (tokens, session) => {
  const { account, cluster } = session;
  const ifExists = tokens.accept('IF EXISTS');
  const [database, name] = session.resolveTableName(tokens.readPath());
  const isForced = Boolean(tokens.accept('FORCE'));
  tokens.expectEnd();
  account.requirePrivilege('DROP', database, name);
  if (ifExists && !cluster.getDatabase(database).has(name)) return;
  const table = cluster.getTable(database, name);
  cluster.recycleBin.recordDrop(table, isForced);
  cluster.dropTable(table);
};

export const truncateTable: StatementHandler = async (tokens, session) => {
  const { account, cluster } = session;
  const name = session.resolveTableName(tokens.readPath());
  const isForced = cluster.version.isAtLeast('4.0') && Boolean(tokens.accept('FORCE'));
  tokens.expectEnd();
  account.requirePrivilege('LOAD', ...name);
  const table = cluster.getTable(...name);
  table.requireNormalState();
  cluster.requireBackend();
  table.truncationCount++;
  cluster.recycleBin.recordReplacement('Partition', table, isForced);
  await table.enqueueWrite(async () => {
    const empty = await cluster.storage.createTable(
      table.columns,
      table.definition.model === 'UNIQUE',
    );
    cluster.storage.scheduleDrop(table.storage);
    table.storage = empty;
    table.partitionId = allocateId();
    table.visibleVersion = 1;
  });
};
