import type { RequestInfo } from './failures';

const IDENTIFIER = '(`(?:[^`]|``)+`|\\w+)';
/** The first table or database that a statement names. */
const OBJECT_NAME = new RegExp(
  `\\b(?:INTO|FROM|DESC|USE|EXISTS|TABLE)\\s+(?!IF\\b|COLUMN\\b)${IDENTIFIER}(?:\\.${IDENTIFIER})?`,
  'i',
);

/** By statement type. */
const REQUIRED_PRIVILEGES: Record<string, string | undefined> = {
  'CREATE DATABASE': 'CREATE_PRIV',
  'CREATE TABLE': 'CREATE_PRIV',
  'ALTER TABLE': 'ALTER_PRIV',
  'DROP TABLE': 'DROP_PRIV',
  'TRUNCATE TABLE': 'LOAD_PRIV',
  INSERT: 'SELECT_PRIV, LOAD_PRIV',
  DELETE: 'SELECT_PRIV, LOAD_PRIV',
  SHOW: 'LOAD_PRIV',
  DESC: 'LOAD_PRIV',
  USE: 'LOAD_PRIV',
};

/** Describes `sql` for error messages. `currentDatabase` is the session's database, quoted. */
export function describeStatement(
  sql: string,
  user: string,
  currentDatabase: string | undefined,
): RequestInfo {
  const verb = /^\s*([A-Z]+(?: TABLE| DATABASE)?)/i.exec(sql)?.[1].toUpperCase() ?? 'a statement';
  const [, first, second] = OBJECT_NAME.exec(sql) ?? [];
  const hasDatabaseName = second !== undefined || verb !== 'INSERT';
  const database = (hasDatabaseName ? first : currentDatabase) ?? '*';
  return {
    user,
    description: [verb, [first, second].filter(Boolean).join('.')].join(' ').trim(),
    // Tables are created and dropped over time, so the grant is for the whole database.
    requiredPrivilege: `${REQUIRED_PRIVILEGES[verb] ?? 'SELECT_PRIV'} ON ${database}.*`,
  };
}
