import type { JobSpec } from '../../api/spec';
import { StallError } from '../../common/errors';
import { isSameName } from '../../common/same-name';
import { Doris, TableMissingError } from '../../doris/doris';
import { quoteTableName, quoteName, TableName } from '../../doris/names';
import { describeTable, DorisTable } from '../../doris/tables';
import { InsertStatement, parseInsert } from '../../sql/insert-statement';
import { isName } from '../../sql/select-shape';
import { SqlError, Token } from '../../sql/tokenizer';

const FUNCTION_CALLS = { s3: 'S3()', cdc_stream: 'cdc_stream()' };

const createInvalidSqlError = (problem: string) =>
  new StallError('InvalidSpec', `spec.sql, ${problem}.`);

/** The statement in `spec.sql`, which runs once for each batch. */
export class JobStatement {
  readonly target: TableName;
  /** The database in which unqualified table names are resolved. */
  readonly defaultDatabase: string;
  readonly parsed: InsertStatement;
  private readonly sql: string;

  constructor({ sql = '', source, target }: JobSpec) {
    const kind = source.s3 ? 's3' : 'cdc_stream';
    this.sql = sql;
    try {
      this.parsed = parseInsert(sql);
    } catch (error) {
      throw error instanceof SqlError ? createInvalidSqlError(error.message) : error;
    }
    const { call } = this.parsed;
    const { catalog = 'internal', database = target.database, table } = this.parsed.target;
    if (call.kind !== kind) {
      throw createInvalidSqlError(
        `line ${call.line}: this source type must be read with ${FUNCTION_CALLS[kind]}`,
      );
    }
    if (call.properties.length > 0) {
      throw createInvalidSqlError(
        `line ${call.line}: move the properties of ${FUNCTION_CALLS[kind]} to spec.source`,
      );
    }
    if (catalog !== 'internal')
      throw createInvalidSqlError('the target must be in the internal catalog');
    if (database === undefined) {
      throw createInvalidSqlError(
        'the target needs a database: write INSERT INTO db.table, or set target.database',
      );
    }
    this.target = { database, table };
    this.defaultDatabase = target.database ?? database;
  }

  async describeTarget(doris: Doris): Promise<DorisTable> {
    const table = await describeTable(doris, this.target);
    if (table) return table;
    throw new TableMissingError(
      `${quoteTableName(
        this.target,
      )} does not exist. Create it: a job with spec.sql does not create its target table.`,
    );
  }

  /** Returns whether the query has an identifier that may refer to the column `name`. */
  hasIdentifier(name: string): boolean {
    return this.parsed.query.some((token) => isName(token) && isSameName(token.text, name));
  }

  /** Returns the SQL text of `tokens`. If set, `relation` replaces the function call in them. */
  getText(tokens: Token[], relation?: string): string {
    const [start, end] = [tokens[0].start, tokens[tokens.length - 1].end];
    if (relation === undefined) return this.sql.slice(start, end);
    const { call } = this.parsed;
    return this.sql.slice(start, call.start) + relation + this.sql.slice(call.end, end);
  }

  /** Returns the statement with `label` added and the function call replaced by `relation`. */
  render(label: string, relation: string): string {
    const { start, labelOffset, call, end } = this.parsed;
    return [
      this.sql.slice(start, labelOffset),
      ` WITH LABEL ${quoteName(label)} `,
      this.sql.slice(labelOffset, call.start),
      relation,
      this.sql.slice(call.end, end),
    ].join('');
  }
}
