import type { SourceTable } from '../../../cdc/table';
import { DELETE_SIGN } from '../../../common/column-type';
import { quoteTableName, quoteName, quoteText, TableName } from '../../../doris/names';
import type { DorisTable } from '../../../doris/tables';
import { getPlaceholderJson } from '../target-columns';
import type { JobStatement } from '../../statements/job-statement';
import type { UniqueKeyPlan, StreamPlan } from './stream-plan';

/** The columns that a staging table has in addition to the source columns. */
export const BATCH_COLUMN = 'sjob_batch';
export const DELETED_COLUMN = 'sjob_deleted';

/** One batch in a staging table or, without `batchId`, all rows of a snapshot table. */
export interface StagedRows {
  table: TableName;
  batchId?: string;
}

/** Returns the SQL text of a statement that uses `label`. */
export type LabelledSqlFactory = (label: string) => string;

/** Builds the statements that apply staged rows to the target table. */
export class StagedSqlBuilder {
  constructor(
    private readonly statement: JobStatement,
    private readonly plan: StreamPlan,
    private readonly source: SourceTable,
    private readonly target: DorisTable,
    private readonly includeDeleteSign: boolean,
  ) {}

  /** Builds the user's INSERT over the rows in `staged`. */
  buildInsert(staged: StagedRows): LabelledSqlFactory {
    return (label) => this.statement.render(label, this.buildRelation(staged));
  }

  /**
   * Builds a statement that deletes each key in the batch for which the user's statement selects no
   * row. Target rows that match the SQL predicate `protectedRows` are not deleted.
   */
  buildDeleteUnselected(
    { keys, filter }: UniqueKeyPlan,
    staged: StagedRows,
    protectedRows?: string,
  ): LabelledSqlFactory {
    const alias = quoteName(this.plan.alias);
    const keyColumns = this.source.key.map(quoteName);
    const formatKeyColumns = (qualifier: string) =>
      keyColumns.map((name) => `${qualifier}.${name}`).join(', ');
    let rowsSql = `${quoteTableName(staged.table)} s WHERE s.${DELETED_COLUMN} = 1`;
    if (filter) {
      const selectedKeysSql = `SELECT ${formatKeyColumns(alias)} ${this.statement.getText(
        filter,
        this.buildRelation(staged),
      )}`;
      const joinCondition = keyColumns.map((name) => `m.${name} = s.${name}`).join(' AND ');
      rowsSql = `${quoteTableName(
        staged.table,
      )} s LEFT JOIN (${selectedKeysSql}) m ON ${joinCondition} WHERE m.${keyColumns[0]} IS NULL`;
    }
    const batchCondition = `s.${BATCH_COLUMN} = ${quoteText(staged.batchId as string)}`;
    return this.buildDeleteKeys(
      keys.map(({ column, sql }) => [column, sql]),
      `(SELECT ${formatKeyColumns('s')} FROM ${rowsSql} AND ${batchCondition}) ${alias}` +
        (protectedRows ? this.formatAntiJoin(keys, protectedRows) : ''),
    );
  }

  /** Builds a statement that deletes the target rows matching the SQL predicate `condition`. */
  buildDeleteRows({ keys }: UniqueKeyPlan, condition: string): LabelledSqlFactory {
    return this.buildDeleteKeys(
      keys.map(({ column }) => [column, quoteName(column)]),
      `${quoteTableName(this.target.name)} WHERE ${condition}`,
    );
  }

  private formatAntiJoin(keys: UniqueKeyPlan['keys'], condition: string): string {
    const columns = keys.map(({ column }, index) => `${quoteName(column)} AS sjob_key_${index}`);
    const joinCondition = keys
      .map(({ sql }, index) => `sjob_key_${index} = (${sql})`)
      .join(' AND ');
    return (
      ` LEFT JOIN (SELECT ${columns.join(', ')} FROM ${quoteTableName(this.target.name)} ` +
      `WHERE ${condition}) sjob_other ON ${joinCondition} WHERE sjob_key_0 IS NULL`
    );
  }

  private buildDeleteKeys(keys: [column: string, sql: string][], from: string): LabelledSqlFactory {
    const requiredColumns = this.target.columns
      .filter((column) => !column.isKey && !column.nullable && !column.hasDefault)
      .map(({ name, type = { kind: 'string' } }) => [
        name,
        quoteText(getPlaceholderJson(type).replaceAll('"', '')),
      ]);
    const pairs = [...keys, ...requiredColumns, [DELETE_SIGN, '1']];
    return (label) =>
      `INSERT INTO ${quoteTableName(this.target.name)} WITH LABEL ${quoteName(label)} ` +
      `(${pairs.map(([column]) => quoteName(column)).join(', ')}) ` +
      `SELECT ${pairs.map(([, sql]) => sql).join(', ')} FROM ${from}`;
  }

  /** Builds the subquery that replaces `cdc_stream()`. */
  private buildRelation({ table, batchId }: StagedRows): string {
    const { unreadColumns, hasSourceStar, readsDeletes, alias } = this.plan;
    const columns = this.source.columns.flatMap(({ name }) => {
      if (!unreadColumns.includes(name)) return quoteName(name);
      // `* EXCEPT (name)` needs the column to exist.
      return hasSourceStar ? `NULL AS ${quoteName(name)}` : [];
    });
    const deleteSign = batchId === undefined ? 'CAST(0 AS TINYINT)' : DELETED_COLUMN;
    if (this.includeDeleteSign) columns.push(`${deleteSign} AS ${quoteName(DELETE_SIGN)}`);
    const notDeletedCondition = readsDeletes ? '' : ` AND ${DELETED_COLUMN} = 0`;
    const where =
      batchId === undefined
        ? ''
        : ` WHERE ${BATCH_COLUMN} = ${quoteText(batchId)}${notDeletedCondition}`;
    const aliasSuffix =
      this.statement.parsed.call.alias === undefined ? ` ${quoteName(alias)}` : '';
    return `(SELECT ${columns.join(', ')} FROM ${quoteTableName(table)}${where})${aliasSuffix}`;
  }
}
