import { TokenCursor } from '../../../sql/token-cursor';
import { isToken, scanTokens, SqlError, Token } from '../../../sql/tokenizer';
import { Alteration, createDropIndexAlteration, readAlterations } from './alter-clauses';
import { hasMode, SqlMode, StatementContext } from './context';
import { findSingleWrittenTable, WRITE_MODIFIERS } from './single-table-write';
import { readTableName, skipLockWait, TableName } from './syntax';

export type TransactionControl =
  | { kind: 'begin' | 'commit' | 'rollback' }
  | { kind: 'savepoint' | 'rollbackTo'; name: string }
  | { kind: 'xaStart' | 'xaEnd' | 'xaCommit' | 'xaRollback'; xid: string };

export type TableStatement =
  | { kind: 'alter'; table: TableName; alterations: Alteration[] }
  | { kind: 'create'; table: TableName; ifNotExists: boolean; orReplace: boolean }
  | { kind: 'createTemporary' | 'dropTemporary'; tables: TableName[] }
  | { kind: 'drop' | 'dropView' | 'truncate'; tables: TableName[] }
  | { kind: 'rename'; pairs: [from: TableName, to: TableName][] }
  | { kind: 'dropDatabase' | 'dropTrigger'; database: string }
  /** A write logged as a statement, with the databases of the tables or function that it names. */
  | {
      kind: 'write';
      databases: string[];
      /** Set if the statement names no other table and calls no stored function. */
      singleTable?: TableName;
    }
  /** A statement of unknown effect, with each identifier that could be a table name. */
  | { kind: 'unknown'; tables: TableName[] }
  | { kind: 'irrelevant' };

export type Statement = TransactionControl | TableStatement;

export function isTransactionControl(statement: Statement): statement is TransactionControl {
  return /^(begin|commit|rollback|savepoint|xa)/.test(statement.kind);
}

const IRRELEVANT: Statement = { kind: 'irrelevant' };
const IRRELEVANT_VERBS = ['GRANT', 'REVOKE', 'FLUSH', 'OPTIMIZE', 'SET', 'INSTALL'];
const WRITE_VERBS = ['INSERT', 'REPLACE', 'LOAD', 'UPDATE', 'DELETE', 'WITH', 'SELECT', 'DO'];
const XA_KINDS = { START: 'xaStart', END: 'xaEnd', COMMIT: 'xaCommit', ROLLBACK: 'xaRollback' };

/** Far more than any DDL has. An INSERT may have millions, but only its start is parsed. */
const MAX_TOKENS = 200_000;

/** Never throws: a statement that cannot be parsed has the kind `unknown`. */
export function parseStatement(sql: string, context: StatementContext): Statement {
  const { tokens, complete } = readTokens(sql, context);
  try {
    const statement = readStatement(new TokenCursor(tokens), context);
    if (complete && statement.kind === 'write')
      return { ...statement, singleTable: findSingleWrittenTable(tokens, context.database) };
    if (complete || statement.kind === 'write' || statement.kind === 'irrelevant') return statement;
  } catch (error) {
    if (!(error instanceof SqlError)) throw error;
  }
  return { kind: 'unknown', tables: findCandidateTables(tokens, context.database) };
}

function readTokens(sql: string, context: StatementContext) {
  const tokens: Token[] = [];
  const dialect = {
    executableComments: true,
    ansiQuotes: hasMode(context, SqlMode.AnsiQuotes),
    noBackslashEscapes: hasMode(context, SqlMode.NoBackslashEscapes),
  };
  // MySQL treats MariaDB's executable comments as ordinary comments.
  const text = context.flavor === 'mysql' ? sql.replaceAll('/*M!', '/*M ') : sql;
  try {
    for (const token of scanTokens(text, dialect)) {
      if (tokens.push(token) > MAX_TOKENS) return { tokens, complete: false };
    }
    return { tokens, complete: true };
  } catch (error) {
    if (!(error instanceof SqlError)) throw error;
    return { tokens, complete: false };
  }
}

function readStatement(cursor: TokenCursor, context: StatementContext): Statement {
  const { database } = context;
  while (cursor.accept('SET', 'STATEMENT')) {
    while (!cursor.accept('FOR')) cursor.skip();
  }
  if (cursor.accept('BEGIN')) return { kind: 'begin' };
  if (cursor.accept('COMMIT')) return { kind: 'commit' };
  if (cursor.accept('SAVEPOINT'))
    return { kind: 'savepoint', name: cursor.readName().toLowerCase() };
  if (cursor.accept('ROLLBACK', 'TO')) {
    return { kind: 'rollbackTo', name: cursor.readName().toLowerCase() };
  }
  if (cursor.accept('ROLLBACK')) return { kind: 'rollback' };
  if (cursor.accept('XA')) return readXa(cursor);
  if (cursor.accept('ALTER')) return readAlter(cursor, context);
  if (cursor.accept('CREATE')) return readCreate(cursor, database);
  if (cursor.accept('DROP')) return readDrop(cursor, database);
  if (cursor.accept('RENAME')) return readRename(cursor, database);
  if (cursor.accept('TRUNCATE')) {
    cursor.accept('TABLE');
    return { kind: 'truncate', tables: [readTableName(cursor, database)] };
  }
  // MariaDB's ANALYZE also executes the DML statement that it explains.
  const isAnalyze = cursor.accept('ANALYZE');
  if (isAnalyze && cursor.accept('FORMAT', '=')) cursor.next();
  const verb = cursor.acceptAny(...WRITE_VERBS);
  if (verb !== undefined) return readWrite(verb, cursor, database);
  if (isAnalyze || cursor.isAtEnd || cursor.acceptAny(...IRRELEVANT_VERBS)) return IRRELEVANT;
  throw cursor.createUnexpectedError('a known statement');
}

function readXa(cursor: TokenCursor): Statement {
  const verb = cursor.acceptAny('START', 'END', 'COMMIT', 'ROLLBACK');
  if (verb === undefined) throw cursor.createUnexpectedError('an XA statement');
  const xid = cursor.tokens.slice(cursor.index).map(({ text }) => text);
  return { kind: XA_KINDS[verb] as 'xaStart', xid: xid.join('') };
}

function readAlter(cursor: TokenCursor, context: StatementContext): Statement {
  cursor.accept('ONLINE');
  const ignoresErrors = cursor.accept('IGNORE');
  cursor.accept('ONLINE');
  if (!cursor.accept('TABLE')) return IRRELEVANT;
  cursor.accept('IF', 'EXISTS');
  const table = readTableName(cursor, context.database);
  skipLockWait(cursor);
  const alterations = readAlterations(cursor, table, context);
  if (ignoresErrors) alterations.push({ kind: 'opaque', cause: 'may have removed duplicate rows' });
  return { kind: 'alter', table, alterations };
}

function readCreate(cursor: TokenCursor, database: string): Statement {
  const orReplace = cursor.accept('OR', 'REPLACE');
  if (orReplace && cursor.acceptAny('DATABASE', 'SCHEMA')) {
    return { kind: 'dropDatabase', database: cursor.readName() };
  }
  const isTemporary = cursor.accept('TEMPORARY');
  if (!cursor.accept('TABLE')) return orReplace ? readReplacedObject(cursor, database) : IRRELEVANT;
  const ifNotExists = cursor.accept('IF', 'NOT', 'EXISTS');
  const table = readTableName(cursor, database);
  if (isTemporary) return { kind: 'createTemporary', tables: [table] };
  return { kind: 'create', table, ifNotExists, orReplace };
}

/** MariaDB's CREATE OR REPLACE TRIGGER drops the trigger of that name, on any table. */
function readReplacedObject(cursor: TokenCursor, database: string): Statement {
  if (cursor.accept('DEFINER', '=')) {
    cursor.next();
    if (cursor.accept('@')) cursor.next();
  }
  return cursor.accept('TRIGGER') ? readDroppedTrigger(cursor, database) : IRRELEVANT;
}

function readDroppedTrigger(cursor: TokenCursor, database: string): Statement {
  return { kind: 'dropTrigger', database: readTableName(cursor, database).database };
}

function readDrop(cursor: TokenCursor, database: string): Statement {
  // The server adds this keyword to a DROP TABLE that dropped a temporary table.
  const isTemporary = cursor.accept('TEMPORARY');
  const objectType = cursor.acceptAny(
    'TABLE',
    'TABLES',
    'INDEX',
    'DATABASE',
    'SCHEMA',
    'VIEW',
    'TRIGGER',
  );
  if (objectType === undefined) return IRRELEVANT;
  cursor.accept('IF', 'EXISTS');
  if (objectType === 'DATABASE' || objectType === 'SCHEMA') {
    return { kind: 'dropDatabase', database: cursor.readName() };
  }
  if (objectType === 'TRIGGER') return readDroppedTrigger(cursor, database);
  if (objectType === 'INDEX') {
    const alterations = [createDropIndexAlteration(cursor.readName())];
    cursor.expect('ON');
    return { kind: 'alter', table: readTableName(cursor, database), alterations };
  }
  const tables: TableName[] = [];
  do tables.push(readTableName(cursor, database));
  while (cursor.accept(','));
  if (objectType === 'VIEW') return { kind: 'dropView', tables };
  return { kind: isTemporary ? 'dropTemporary' : 'drop', tables };
}

function readRename(cursor: TokenCursor, database: string): Statement {
  if (!cursor.acceptAny('TABLE', 'TABLES')) return IRRELEVANT;
  // The binlog does not record which of the tables existed.
  if (cursor.isAt('IF', 'EXISTS')) throw cursor.createUnexpectedError('a name');
  const pairs: [TableName, TableName][] = [];
  do {
    const from = readTableName(cursor, database);
    skipLockWait(cursor);
    cursor.expect('TO');
    pairs.push([from, readTableName(cursor, database)]);
  } while (cursor.accept(','));
  return { kind: 'rename', pairs };
}

function readWrite(verb: string, cursor: TokenCursor, database: string): Statement {
  if (verb === 'LOAD') {
    while (!cursor.accept('TABLE')) cursor.next();
  }
  while (cursor.acceptAny(...WRITE_MODIFIERS));
  if (['INSERT', 'REPLACE', 'LOAD'].includes(verb)) {
    return { kind: 'write', databases: [readTableName(cursor, database).database] };
  }
  // Other statements may write to any table that they name before SET or WHERE.
  const databases = verb === 'WITH' ? [database] : [];
  let expectsTableName = !cursor.isAt('FROM');
  while (!cursor.isAtEnd && !cursor.isAt('SET') && (verb === 'WITH' || !cursor.isAt('WHERE'))) {
    const token = cursor.next();
    if (isName(token) && cursor.isAt('.')) databases.push(token.text);
    else if (isName(token) && expectsTableName) databases.push(database);
    expectsTableName = [',', '(', 'FROM', 'JOIN', 'STRAIGHT_JOIN'].some((word) =>
      isToken(token, word),
    );
  }
  return { kind: 'write', databases };
}

const isName = ({ kind }: Token) => kind === 'word' || kind === 'name';

function findCandidateTables(tokens: Token[], database: string): TableName[] {
  return tokens.flatMap((token, index) => {
    if (!isName(token)) return [];
    const qualifier = isToken(tokens[index - 1], '.') ? tokens[index - 2] : undefined;
    return { database: qualifier?.text ?? database, name: token.text };
  });
}
