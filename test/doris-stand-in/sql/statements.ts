import type { StatementRecord } from '../cluster';
import { DorisError, createNotModelledError } from '../errors';
import { alterTable } from './alter-table';
import { createDatabase, createTable, dropDatabase, dropTable, truncateTable } from './create-drop';
import { executeDelete, executeInsert } from './insert';
import { executeExplain, executeSelect } from './query';
import type { Reply, Session, StatementHandler } from './session';
import * as show from './show';
import { Tokens } from './tokens';
import * as users from './users';

const MAX_HISTORY = 100_000;

const executeUse: StatementHandler = (tokens, session) => {
  const { cluster, account } = session;
  const database = tokens.isAt('@') ? undefined : tokens.readName();
  const group = cluster.version.cloud && tokens.accept('@') ? tokens.readName() : undefined;
  tokens.expectEnd();
  if (group) session.computeGroup = cluster.resolveComputeGroup(account, group);
  if (database) session.useDatabase(database);
};

const executeSet: StatementHandler = (tokens, { variables, cluster }) => {
  const isGlobal = tokens.accept('GLOBAL') !== undefined;
  const parseAssignment = (): [string, string | undefined] => {
    if (tokens.accept('NAMES')) return ['character_set_client', tokens.readNameOrString()];
    if (tokens.isAt('GLOBAL')) throw createNotModelledError('GLOBAL after the first assignment');
    tokens.accept('SESSION', '@@ SESSION .', '@@');
    const name = tokens.readName().toLowerCase();
    tokens.expect('=');
    if (tokens.accept('DEFAULT')) return [name, undefined];
    const sign = tokens.accept('-') ?? '';
    const value = tokens.next();
    if (value.kind === 'symbol' || value.kind === 'end') throw tokens.createSyntaxError(value);
    return [name, sign + value.text];
  };
  const assignments = tokens.readList(parseAssignment);
  tokens.expectEnd();
  if (isGlobal) cluster.globalVariables.set(...assignments[0]);
  for (const [name, value] of assignments) variables.set(name, value);
};

/** Every statement that is accepted, by its leading keywords. */
const STATEMENTS: Record<string, StatementHandler> = {
  'ALTER TABLE': alterTable,
  'ALTER USER': users.alterUser,
  'CREATE DATABASE': createDatabase,
  'CREATE TABLE': createTable,
  'CREATE USER': users.createUser,
  'DELETE FROM': executeDelete,
  DESC: show.describeTable,
  DESCRIBE: show.describeTable,
  'DROP DATABASE': dropDatabase,
  'DROP TABLE': dropTable,
  'DROP USER': users.dropUser,
  EXPLAIN: executeExplain,
  GRANT: users.grantPrivileges,
  'INSERT INTO': executeInsert,
  REVOKE: users.revokePrivileges,
  'SET PASSWORD': users.setPassword,
  SET: executeSet,
  'SHOW ALTER TABLE COLUMN': show.showSchemaChanges,
  'SHOW COLUMNS': show.showColumns,
  'SHOW CREATE TABLE': show.showCreateTable,
  'SHOW DATABASES': show.showDatabases,
  'SHOW PARTITIONS FROM': show.showPartitions,
  'SHOW TABLES': show.showTables,
  'SHOW VARIABLES': show.showVariables,
  SYNC: (tokens) => tokens.expectEnd(),
  'TRUNCATE TABLE': truncateTable,
  USE: executeUse,
};

export async function executeStatement(session: Session, sql: string): Promise<Reply> {
  const { statements } = session.cluster;
  const record: StatementRecord = { user: session.account.name, connection: session.id, sql };
  if (statements.push(record) > MAX_HISTORY) statements.shift();
  try {
    const tokens = new Tokens(sql);
    const keywords = tokens.accept(...Object.keys(STATEMENTS));
    return (await (keywords ? STATEMENTS[keywords] : executeSelect)(tokens, session)) ?? {};
  } catch (error) {
    record.error = error instanceof DorisError ? error.detail : String(error);
    throw error;
  }
}
