import { DorisError, createNotModelledError } from '../errors';
import { alterColumns } from './alter-columns';
import { checkColumnName, checkObjectName } from './definitions';
import { Column, findColumn, Table } from '../data/table';
import type { Session, StatementHandler } from './session';
import type { Tokens } from './tokens';

type Alteration = (tokens: Tokens, table: Table, session: Session) => void;

const renameTable: Alteration = (tokens, table, session) => {
  const name = session.cluster.normalizeTableName(tokens.readName());
  tokens.expectEnd();
  checkObjectName('table', name, session);
  const tables = session.cluster.getDatabase(table.database);
  if (tables.has(name))
    throw new DorisError(
      name === table.name ? 'Same table name' : `Table name[${name}] is already used`,
    );
  tables.delete(table.name);
  table.name = name;
  tables.set(name, table);
};

/** A running load keeps writing to the same table, under its new name. */
const replaceTable: Alteration = (tokens, table, { cluster }) => {
  const other = cluster.getTable(table.database, tokens.readName());
  const swap =
    !tokens.accept('PROPERTIES') || tokens.readProperties().get('swap')?.toLowerCase() !== 'false';
  const isForced = cluster.version.isAtLeast('4.0') && Boolean(tokens.accept('FORCE'));
  tokens.expectEnd();
  if (other === table) throw createNotModelledError('replacing a table with itself');
  other.requireNormalState();
  if (!swap) cluster.recycleBin.recordReplacement('Table', table, isForced);
  const tables = cluster.getDatabase(table.database);
  [table.name, other.name] = [other.name, table.name];
  tables.set(table.name, table).set(other.name, other);
  if (!swap) cluster.dropTable(table);
};

function changeColumn(table: Table, name: string, change: Partial<Column>): void {
  const column = findColumn(table.columns, name);
  if (!column) throw new DorisError(`Column[${name}] does not exists`);
  const columns = table.columns.map((other) =>
    other === column ? { ...column, ...change } : other,
  );
  table.definition = { ...table.definition, columns };
}

const renameColumn: Alteration = (tokens, table, session) => {
  if (!session.cluster.version.isAtLeast('1.2')) throw tokens.createSyntaxError();
  const [from, to] = [tokens.readName(), tokens.readName()];
  tokens.expectEnd();
  checkColumnName(to, session);
  if (table.definition.properties.get('light_schema_change') !== 'true') {
    throw new DorisError(
      `not implemented for table without column unique id, which are created with property 'light_schema_change'.`,
    );
  }
  if (from.toLowerCase() === to.toLowerCase()) throw new DorisError('Same column name');
  if (findColumn(table.columns, to)) throw new DorisError(`Column name[${to}] is already used`);
  changeColumn(table, from, { name: to });
};

function readComment(tokens: Tokens, { cluster }: Session): string {
  return cluster.version.isAtLeast('4.0') ? tokens.readRawString() : tokens.readString();
}

const modifyComment: Alteration = (tokens, table, session) => {
  const comment = readComment(tokens, session);
  tokens.expectEnd();
  table.definition = { ...table.definition, comment };
};

const modifyColumnComment: Alteration = (tokens, table, session) => {
  tokens.expect('MODIFY COLUMN');
  const name = tokens.readName();
  tokens.expect('COMMENT');
  const comment = readComment(tokens, session);
  tokens.expectEnd();
  changeColumn(table, name, { comment });
};

/** Metadata changes, which take effect immediately and cannot be combined with other clauses. */
const METADATA_ALTERATIONS: Record<string, Alteration> = {
  'RENAME COLUMN': renameColumn,
  RENAME: renameTable,
  'REPLACE WITH TABLE': replaceTable,
  'MODIFY COMMENT': modifyComment,
};

export const alterTable: StatementHandler = async (tokens, session) => {
  const name = session.resolveTableName(tokens.readPath());
  if (!session.account.hasPrivilege('ALTER', ...name))
    throw session.account.createCommandDeniedError('ALTER TABLE', ...name);
  const table = session.cluster.getTable(...name);
  table.requireNormalState();
  const keywords = tokens.accept(...Object.keys(METADATA_ALTERATIONS));
  if (keywords) METADATA_ALTERATIONS[keywords](tokens, table, session);
  else if (tokens.isAt('MODIFY COLUMN') && tokens.isAt('COMMENT', 3))
    modifyColumnComment(tokens, table, session);
  else await alterColumns(tokens, table, session);
};
