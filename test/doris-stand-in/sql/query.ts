import { quoteIdentifier, ResultSet, buildVisibleRowsQuery } from '../data/storage';
import { allocateId } from '../data/table';
import { DorisError, createNotModelledError } from '../errors';
import { ExpressionTranslator } from './expression';
import { translateInformationSchemaView } from './information-schema';
import { readS3 } from './s3';
import type { StatementHandler, TableName } from './session';
import { Tokens } from './tokens';

const JOINS = [
  'JOIN',
  'INNER JOIN',
  'CROSS JOIN',
  'LEFT JOIN',
  'LEFT OUTER JOIN',
  'RIGHT JOIN',
  'RIGHT OUTER JOIN',
];

export const executeSelect: StatementHandler = (tokens, session) => {
  const translator = new QueryTranslator(tokens, session);
  const sql = translator.translateQuery({ isTopLevel: true });
  tokens.expectEnd();
  // An empty result would make a mirror's drift detection reload every row.
  if (translator.readsDroppedRows && sql.includes(' ORDER BY ')) {
    throw new DorisError('Permission denied: the sink drops loaded rows, so it cannot list them');
  }
  return translator.runWithPreparation(() => translator.run(sql));
};

/** Analyzes the query. The result is not Doris's plan. */
export const executeExplain: StatementHandler = (tokens, session) => {
  const translator = new QueryTranslator(tokens, session);
  const sql = translator.translateQuery();
  tokens.expectEnd();
  return translator.runWithPreparation(() => translator.run(`EXPLAIN ${sql}`));
};

/** Translates a Doris query to a MariaDB query over the storage tables. */
export class QueryTranslator extends ExpressionTranslator {
  /** Callbacks that populate the `information_schema` and `S3()` tables that the query reads. */
  private readonly preparations: (() => Promise<void>)[] = [];
  private readonly temporaryTables: string[] = [];
  private readonly commonTables = new Set<string>();
  private hasGroupBy = false;
  /** Doris's planner can determine that the query returns no rows. */
  isProvablyEmpty = false;
  /** The query reads a table, other than the ledger, whose rows the sink has dropped. */
  readsDroppedRows = false;

  /** Performs Doris's planning-time work, such as listing files, and then runs `action`. */
  async runWithPreparation<T>(action: () => Promise<T>): Promise<T> {
    const { storage } = this.session.cluster;
    try {
      for (const prepare of this.preparations) await prepare();
      return await action();
    } catch (error) {
      // Doris reports an unknown column without its qualifier.
      const [, column] = /Unknown column '(?:[^'.]*\.)?([^']*)'/.exec(String(error)) ?? [];
      throw column ? new DorisError(`Unknown column '${column}' in 'table list'`) : error;
    } finally {
      for (const name of this.temporaryTables) await storage.run(`DROP TABLE IF EXISTS ${name}`);
    }
  }

  async run(sql: string): Promise<ResultSet> {
    const { cluster, variables } = this.session;
    if (this.hasGroupBy) await cluster.storage.checkGrouping(sql);
    return cluster.storage.select(sql, variables.timeZone);
  }

  translateQuery({ isTopLevel = false } = {}): string {
    const { tokens } = this;
    let sql = tokens.accept('WITH')
      ? `WITH ${tokens.readList(() => this.translateCommonTable())} `
      : '';
    sql += this.translateSetOperand();
    for (
      let operator;
      (operator = tokens.accept('UNION ALL', 'UNION DISTINCT', 'UNION', 'EXCEPT', 'INTERSECT'));

    ) {
      sql += ` ${operator} ${this.translateSetOperand()}`;
    }
    const orderBy = this.translateOrderBy();
    sql += orderBy;
    if (tokens.accept('LIMIT')) {
      const count = tokens.readInteger();
      this.isProvablyEmpty ||= count === 0;
      const offsetKeyword = tokens.accept(',', 'OFFSET');
      sql += ` LIMIT ${count} ${offsetKeyword ? `${offsetKeyword} ${tokens.readInteger()}` : ''}`;
    } else if (isTopLevel) {
      const limit = this.session.variables.getDefaultLimit(orderBy.trim() !== '');
      if (limit !== undefined) sql += ` LIMIT ${limit}`;
    }
    return sql;
  }

  private translateCommonTable(): string {
    const name = this.tokens.readName();
    const sql = `${quoteIdentifier(name)} ${this.tokens.expect('AS')} ${this.translateSubquery()}`;
    this.commonTables.add(name);
    return sql;
  }

  private translateSetOperand(): string {
    const { tokens } = this;
    if (tokens.isAt('(')) return this.translateSubquery();
    let sql = `${tokens.expect('SELECT')} ${
      tokens.accept('DISTINCT', 'ALL') ?? ''
    } ${tokens.readList(() => this.translateSelectItem())}`;
    sql += ` FROM ${tokens.accept('FROM') ? tokens.readList(() => this.translateJoins()) : 'DUAL'}`;
    if (tokens.accept('WHERE')) {
      const condition = this.translateExpression();
      this.isProvablyEmpty ||= /^(FALSE|1 = 0|0 = 1)$/.test(condition);
      sql += ` WHERE ${condition}`;
    }
    if (tokens.accept('GROUP BY')) {
      this.hasGroupBy = true;
      sql += ` GROUP BY ${this.translateExpressionList()}`;
    }
    if (tokens.accept('HAVING')) sql += ` HAVING ${this.translateExpression()}`;
    return sql;
  }

  private translateSelectItem(): string {
    const { tokens } = this;
    if (tokens.accept('*')) return '*';
    if (tokens.isAt('. *', 1))
      return `${quoteIdentifier(tokens.readName())}${tokens.expect('. *').replace(' ', '')}`;
    const firstToken = tokens.peek();
    const value = this.translateExpression();
    if (tokens.accept('AS') || tokens.isAtName())
      return `${value} AS ${quoteIdentifier(tokens.readNameOrString())}`;
    const isColumn = /^(`[^`]*`|n[\da-f]{40}|\.)+$/.test(value);
    return isColumn ? value : `${value} AS ${quoteIdentifier(tokens.getTextSince(firstToken))}`;
  }

  private translateJoins(): string {
    const { tokens } = this;
    let sql = this.translateRelation();
    for (let join; (join = tokens.accept(...JOINS)); ) {
      sql += ` ${join} ${this.translateRelation()}`;
      if (tokens.accept('ON')) sql += ` ON ${this.translateExpression()}`;
      else if (tokens.accept('USING')) sql += ` USING (${tokens.readNames().map(quoteIdentifier)})`;
    }
    return sql;
  }

  private translateRelation(): string {
    const { tokens } = this;
    const appendAlias = (sql: string, name?: string) => {
      const alias = tokens.accept('AS') || tokens.isAtName() ? tokens.readName() : name;
      if (!alias) throw new DorisError('Every derived table must have its own alias', 1248);
      return `${sql} AS ${quoteIdentifier(alias)}`;
    };
    if (tokens.isAt('(')) return appendAlias(this.translateSubquery());
    const path = tokens.readPath();
    const name = path[path.length - 1];
    if (tokens.isAt('(')) return appendAlias(this.translateTableFunction(name), `_tvf_${name}`);
    if (path.length === 1 && this.commonTables.has(name))
      return appendAlias(quoteIdentifier(name), name);
    return appendAlias(this.translateTable(this.session.resolveTableName(path)), name);
  }

  private translateTable([database, name]: TableName): string {
    const { account, cluster, computeGroup } = this.session;
    if (database.toLowerCase() === 'information_schema') {
      const { sql, prepare } = translateInformationSchemaView(this.session, name.toLowerCase());
      this.preparations.push(prepare);
      return sql;
    }
    const resolvedTable = this.session.getTableForPlanner([database, name]);
    if (!account.hasPrivilege('SELECT', database, name)) {
      if (!cluster.version.isAtLeast('2.1'))
        throw account.createCommandDeniedError('SELECT', database, name);
      throw new DorisError(
        `Permission denied: user [${account.identity}] does not have privilege for [Admin_priv,Select_priv] command on [internal].[${database}].[${name}]`,
      );
    }
    cluster.resolveComputeGroup(account, computeGroup);
    cluster.requireBackend();
    this.readsDroppedRows ||=
      !!cluster.options.sink && resolvedTable.visibleVersion > 1 && name !== 'streamingjob_ledger';
    return buildVisibleRowsQuery(resolvedTable);
  }

  /** Approximates column pruning: a column is used if the statement contains its name or `*`. */
  private isColumnUsed(column: string): boolean {
    for (const tokens = new Tokens(this.tokens.sql); tokens.peek().kind !== 'end'; ) {
      if (tokens.isAt('SELECT *') || tokens.isAt('. *') || tokens.isAt(', *')) return true;
      const { kind, text } = tokens.next();
      if (kind !== 'string' && text.toLowerCase() === column.toLowerCase()) return true;
    }
    return false;
  }

  private translateTableFunction(name: string): string {
    const { cluster } = this.session;
    if (!cluster.version.isAtLeast('1.2')) throw this.tokens.createSyntaxError();
    if (name.toLowerCase() !== 's3') throw createNotModelledError(`the table function ${name}`);
    const properties = this.tokens.readProperties();
    const temporaryTable = `store.s${allocateId()}`;
    this.temporaryTables.push(temporaryTable);
    this.preparations.push(async () => {
      const { columns, rows, files } = await readS3(properties, this.session, (column) =>
        this.isColumnUsed(column),
      );
      this.isProvablyEmpty ||= files === 0;
      await cluster.storage.createTemporaryTable(temporaryTable, columns, rows);
    });
    return temporaryTable;
  }
}
