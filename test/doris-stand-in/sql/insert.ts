import { randomUUID } from 'crypto';
import { Batch, InputRow } from '../data/batch';
import { quoteIdentifier, buildVisibleRowsQuery } from '../data/storage';
import { Column, findColumn, Table } from '../data/table';
import { DorisError, createNotModelledError } from '../errors';
import type { CommitOutcome, Transaction } from '../transactions';
import { QueryTranslator } from './query';
import type { Reply, Session, StatementHandler } from './session';
import type { Tokens } from './tokens';

function parseWritableTable(tokens: Tokens, session: Session): Table {
  const name = session.resolveTableName(tokens.readPath());
  const table = session.getTableForPlanner(name);
  if (!session.account.hasPrivilege('LOAD', ...name))
    throw session.account.createCommandDeniedError('LOAD', ...name);
  return table;
}

function beginTransaction(
  session: Session,
  table: Table,
  label = `label_${randomUUID().replaceAll('-', '_')}`,
): Transaction {
  const { cluster, account, variables } = session;
  const computeGroup = cluster.resolveComputeGroup(account, session.computeGroup);
  cluster.requireBackend();
  const timeout = variables.getNumber(
    cluster.version.isAtLeast('2.0') ? 'insert_timeout' : 'query_timeout',
  );
  return cluster.transactions.begin(table, timeout, { kind: 'insert', label, computeGroup });
}

function createOkReply(
  { record }: Transaction,
  { visible, dropReply }: CommitOutcome,
  warnings = 0,
): Reply {
  const info = `{'label':'${record.label}', 'status':'${
    visible ? 'VISIBLE' : 'COMMITTED'
  }', 'txnId':'${record.id}'}`;
  return { affectedRows: record.rows, warnings, info, dropReply };
}

export const executeInsert: StatementHandler = async (tokens, session) => {
  const { cluster, variables } = session;
  const table = parseWritableTable(tokens, session);
  const label = tokens.accept('WITH LABEL') ? tokens.readName() : undefined;
  const hasColumnList = tokens.isAt('(') && !tokens.isAt('( SELECT');
  const targets = hasColumnList ? resolveTargetColumns(table, tokens.readNames()) : table.columns;
  const translator = new QueryTranslator(tokens, session);
  const values = tokens.accept('VALUES')
    ? tokens.readList(() => parseValueRow(tokens, translator, targets.length))
    : undefined;
  const sql = values ? '' : translator.translateQuery();
  tokens.expectEnd();
  if (variables.getFlag('enable_unique_key_partial_update'))
    throw createNotModelledError('partial updates');
  if (cluster.version.isAtLeast('2.1') && variables.get('group_commit') !== 'off_mode')
    throw createNotModelledError('group commit');

  if (cluster.options.sink) return insertRows(session, table, label, targets, async () => []);
  return translator.runWithPreparation(async () => {
    const readRows = () =>
      values ? evaluateValues(values, translator) : selectRows(sql, translator, targets.length);
    if (translator.isProvablyEmpty && !(await readRows()).length) return {};
    return insertRows(session, table, label, targets, readRows);
  });
};

async function insertRows(
  session: Session,
  table: Table,
  label: string | undefined,
  targets: readonly Column[],
  readRows: () => Promise<InputRow[]>,
): Promise<Reply> {
  const { cluster, variables } = session;
  const batch = new Batch(table.loadableColumns, targets, {
    version: cluster.version,
    timeZone: variables.timeZone,
    failedCast: variables.getFlag('enable_strict_cast') ? 'error' : 'null',
    truncateStrings: variables.getFlag(
      'enable_insert_value_auto_cast',
      cluster.version.isAtLeast('2.1'),
    ),
  });
  const transaction = beginTransaction(session, table, label);
  try {
    for (const row of await readRows()) batch.add(row);
    checkFiltered(batch, session);
  } catch (error) {
    cluster.transactions.abort(transaction, (error as Error).message);
    throw error;
  }
  const outcome = await cluster.transactions.commit(transaction, batch.loaded, () =>
    batch.commitTo(table, cluster.storage),
  );
  return createOkReply(transaction, outcome, batch.filtered);
}

function resolveTargetColumns(table: Table, names: string[]): Column[] {
  const targets = names.map((name) => {
    const column = findColumn(table.loadableColumns, name);
    if (!column)
      throw new DorisError(`Unknown column '${name}' in target table '${table.name}'`, 1054);
    return column;
  });
  const duplicate = targets.find((column, index) => targets.indexOf(column) !== index);
  if (duplicate) throw new DorisError(`Column '${duplicate.name}' specified twice`, 1110);
  const missing = table.columns.find(
    (column) => !targets.includes(column) && !column.nullable && column.default === null,
  );
  if (missing) throw new DorisError(`Column has no default value, column=${missing.name}`);
  return targets;
}

/** An item of VALUES: a literal, the default, or an unevaluated expression. */
type Cell = InputRow[number] | { sql: string };

function parseValueRow(tokens: Tokens, translator: QueryTranslator, columnCount: number): Cell[] {
  const parseCell = (): Cell => {
    if (tokens.accept('DEFAULT')) return undefined;
    const { kind } = tokens.peek();
    const isSingleToken = tokens.isAt(',', 1) || tokens.isAt(')', 1);
    if (isSingleToken && tokens.accept('NULL')) return null;
    return isSingleToken && (kind === 'string' || kind === 'number')
      ? tokens.next().text
      : { sql: translator.translateExpression() };
  };
  const cells = tokens.readParenthesized(() => tokens.readList(parseCell));
  if (cells.length !== columnCount)
    throw new DorisError(`Column count doesn't match value count`, 1136);
  return cells;
}

async function evaluateValues(values: Cell[][], translator: QueryTranslator): Promise<InputRow[]> {
  const expressions = values
    .flat()
    .flatMap((cell) => (cell && typeof cell === 'object' ? [cell.sql] : []));
  const results: InputRow[number][] = [];
  while (expressions.length) {
    results.push(...(await translator.run(`SELECT ${expressions.splice(0, 1000)}`)).rows[0]);
  }
  let resultIndex = 0;
  return values.map((row) =>
    row.map((cell) => (cell && typeof cell === 'object' ? results[resultIndex++] : cell)),
  );
}

async function selectRows(
  sql: string,
  translator: QueryTranslator,
  columnCount: number,
): Promise<InputRow[]> {
  const { fields, rows } = await translator.run(sql);
  if (fields.length !== columnCount)
    throw new DorisError('insert into cols should be corresponding to the query output');
  return rows;
}

function checkFiltered(
  { loaded, filtered, errorLog }: Batch,
  { cluster, variables }: Session,
): void {
  if (!filtered) return;
  const url = `url: ${cluster.publishErrorLog(errorLog)}`;
  if (variables.getFlag('enable_insert_strict'))
    throw new DorisError(`Insert has filtered data in strict mode. ${url}`);
  const ratio = cluster.version.isAtLeast('2.1')
    ? variables.getNumber('insert_max_filter_ratio')
    : 1;
  if (filtered > ratio * (loaded + filtered)) {
    throw new DorisError(
      `Insert has too many filtered data ${filtered}/${
        loaded + filtered
      } insert_max_filter_ratio is ${ratio}. ${url}`,
    );
  }
}

export const executeDelete: StatementHandler = async (tokens, session) => {
  const { cluster } = session;
  const table = parseWritableTable(tokens, session);
  tokens.expect('WHERE');
  const start = tokens.position;
  const condition = new QueryTranslator(tokens, session).translateExpression();
  tokens.expectEnd();
  tokens.position = start;
  const conditionColumns = parseSimpleConditionColumns(tokens, table);
  const { model, properties } = table.definition;
  if (!conditionColumns) {
    // Anything else is planned as an INSERT of delete signs.
    if (model !== 'UNIQUE' || !cluster.version.isAtLeast('2.0')) {
      throw new DorisError(
        'Where clause only supports compound predicate, binary predicate, is_null predicate or in predicate',
      );
    }
    if (!session.account.hasPrivilege('SELECT', table.database, table.name)) {
      throw session.account.createCommandDeniedError('SELECT', table.database, table.name);
    }
  }
  const valueColumn = conditionColumns?.find((column) => !column.key);
  if (
    valueColumn &&
    model === 'UNIQUE' &&
    properties.get('enable_unique_key_merge_on_write') !== 'true' &&
    !cluster.version.isAtLeast('2.1')
  ) {
    throw new DorisError(
      `delete predicate on value column only supports Unique table with merge-on-write enabled and Duplicate table, but Table[${table.name}] is not`,
    );
  }

  const transaction = beginTransaction(session, table);
  const deleteRows = () => {
    const rows = buildVisibleRowsQuery(table, 'k AS __doris_row');
    return cluster.storage.run(
      `DELETE ${table.storage} FROM ${table.storage}
        JOIN (SELECT DISTINCT __doris_row FROM ${rows} AS ${quoteIdentifier(
        table.name,
      )} WHERE ${condition}) AS matching_rows ON k = __doris_row`,
    );
  };
  return createOkReply(transaction, await cluster.transactions.commit(transaction, 0, deleteRows));
};

/** Returns the columns of a conjunction of column-constant comparisons, else `undefined`. */
function parseSimpleConditionColumns(tokens: Tokens, table: Table): Column[] | undefined {
  const parseConstant = () => {
    tokens.accept('-');
    if (!['string', 'number'].includes(tokens.next().kind)) throw tokens.createSyntaxError();
  };
  const parseComparison = () => {
    const column = findColumn(table.columns, tokens.readName());
    if (!column) throw tokens.createSyntaxError();
    const operator = tokens.expect(
      'IS NULL',
      'IS NOT NULL',
      'IN',
      'NOT IN',
      '=',
      '!=',
      '<>',
      '<',
      '<=',
      '>',
      '>=',
    );
    if (operator.endsWith('IN')) tokens.readParenthesized(() => tokens.readList(parseConstant));
    else if (!operator.endsWith('NULL')) parseConstant();
    return column;
  };
  try {
    const columns = tokens.readList(parseComparison, 'AND');
    tokens.expectEnd();
    return columns;
  } catch {
    return undefined;
  }
}
