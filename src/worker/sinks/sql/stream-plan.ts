import type { SourceTable } from '../../../cdc/table';
import { DELETE_SIGN } from '../../../common/column-type';
import { StallError } from '../../../common/errors';
import { isSameName } from '../../../common/same-name';
import { quoteTableName, quoteName } from '../../../doris/names';
import type { DorisTable } from '../../../doris/tables';
import { readRowWiseSelect, RowWiseSelect } from '../../../sql/select-shape';
import { isToken, Token, tokenize } from '../../../sql/tokenizer';
import type { JobStatement } from '../../statements/job-statement';
import { analyzeColumnUsage } from './column-usage';
import { analyzeKeyExpression } from '../../statements/key-expression';

/** The result of analyzing the statement against one schema of the source table. */
export interface StreamPlan {
  /** Source columns that the statement cannot read, and that are therefore not replicated. */
  unreadColumns: string[];
  /** Whether a `*` may expand to source columns. */
  hasSourceStar: boolean;
  /** The alias of `cdc_stream()` in the statement. */
  alias: string;
  /** Whether the statement also reads deleted rows, instead of the job deleting them itself. */
  readsDeletes: boolean;
  /** Set only for a Unique Key target. */
  uniqueKeyPlan?: UniqueKeyPlan;
}

export interface UniqueKeyPlan {
  /** The target's key columns, each with its SQL expression over the source key. */
  keys: { column: string; sql: string }[];
  /** The FROM and WHERE clauses, if they can filter out a row. */
  filter?: Token[];
  /** The selected source columns, if each is inserted unchanged into a column of the same name. */
  sameNameColumns?: string[];
}

/** Throws a `StallError` if `target` cannot be kept equal to the result of `statement`. */
export function planStream(
  statement: JobStatement,
  source: SourceTable,
  target: DorisTable,
  includeDeleteSign: boolean,
): StreamPlan {
  const { query, call, columns: insertColumns } = statement.parsed;

  if (!includeDeleteSign && statement.hasIdentifier(DELETE_SIGN)) {
    throw new StallError(
      'InvalidSpec',
      `spec.sql reads ${DELETE_SIGN}. Set includeDeleteSign to true.`,
    );
  }
  const alias = call.alias ?? 'cdc_stream';
  const valueColumns = source.columns
    .map(({ name }) => name)
    .filter((name) => !source.key.includes(name));
  const { unreadColumns, hasStar: hasSourceStar } = analyzeColumnUsage(query, alias, valueColumns);
  const writesDeleteSign = insertColumns?.some((name) => isSameName(name, DELETE_SIGN)) ?? false;
  const plan = {
    unreadColumns,
    hasSourceStar,
    alias,
    readsDeletes: includeDeleteSign && !writesDeleteSign,
  };

  const select = readRowWiseSelect(query);
  const outputs =
    typeof select === 'string'
      ? undefined
      : expandSelectItems(select, source, plan, includeDeleteSign);
  const columns = insertColumns ?? target.columns.map((column) => column.name);
  if (outputs && outputs.length !== columns.length) {
    throw new StallError(
      'StatementRefused',
      `spec.sql selects ${outputs.length} columns from table ${source.name}, and inserts ` +
        `${columns.length} into ${quoteTableName(
          target.name,
        )}. List the columns explicitly, or alter that table and resync the job.`,
    );
  }
  if (target.model !== 'unique') return plan;
  if (typeof select === 'string')
    throw createUnsupportedStatementError(target, `it uses ${select}`);
  if (outputs === undefined)
    throw createUnsupportedStatementError(
      target,
      `the columns of * cannot be determined: write ${alias}.*`,
    );
  return {
    ...plan,
    uniqueKeyPlan: planKeys(statement, select, source, target, plan, columns, outputs),
  };
}

/** Returns each selected expression, or `undefined` if a `*` may include another table. */
function expandSelectItems(
  { items, outerTokens }: RowWiseSelect,
  source: SourceTable,
  { alias }: StreamPlan,
  includeDeleteSign: boolean,
): Token[][] | undefined {
  const [, firstRelationToken] = outerTokens;
  const isOnlyRelation =
    isToken(firstRelationToken, 'CDC_STREAM') && !outerTokens.some(isJoinToken);
  const names = [
    ...source.columns.map(({ name }) => name),
    ...(includeDeleteSign ? [DELETE_SIGN] : []),
  ];
  const outputs = [];
  for (const item of items) {
    if (item.kind === 'expression') outputs.push(item.tokens);
    else if (item.qualifier === undefined ? !isOnlyRelation : !isSameName(item.qualifier, alias))
      return undefined;
    else {
      const includedNames = names.filter(
        (name) => !item.except.some((excludedName) => isSameName(excludedName, name)),
      );
      outputs.push(...includedNames.map((name) => tokenize(quoteName(name))));
    }
  }
  return outputs;
}

const isJoinToken = (token: Token) => ['JOIN', ',', 'LATERAL'].some((word) => isToken(token, word));

function planKeys(
  statement: JobStatement,
  { from, outerTokens }: RowWiseSelect,
  source: SourceTable,
  target: DorisTable,
  { alias, readsDeletes }: StreamPlan,
  columns: string[],
  outputs: Token[][],
): UniqueKeyPlan {
  const callIndex = outerTokens.findIndex((token) => token.start === statement.parsed.call.start);
  if (callIndex < 0)
    throw createUnsupportedStatementError(target, 'cdc_stream() is inside a subquery');
  // Such an outer join produces rows that correspond to no source row.
  const outerJoin = outerTokens.find(
    (token, index) =>
      !isToken(outerTokens[index + 1], '(') &&
      (index < callIndex ? ['LEFT', 'FULL'] : ['RIGHT', 'FULL']).some((word) =>
        isToken(token, word),
      ),
  );
  if (outerJoin)
    throw createUnsupportedStatementError(
      target,
      `cdc_stream() is the optional side of a ${outerJoin.text} JOIN`,
    );
  if (target.hasSequenceColumn)
    throw createUnsupportedStatementError(target, 'its sequence column discards some changes');

  const resolveColumn = (qualifier: string | undefined, name: string) =>
    qualifier === undefined || isSameName(qualifier, alias)
      ? source.columns.find((column) => isSameName(column.name, name))?.name
      : undefined;
  const expressions = outputs.map((tokens) => analyzeKeyExpression(tokens, resolveColumn));
  const preservedKeyColumns = new Set<string>();
  const keys = target.columns
    .filter((column) => column.isKey)
    .map(({ name: column }) => {
      const index = columns.findIndex((name) => isSameName(name, column));
      if (index < 0)
        throw createUnsupportedStatementError(target, `it does not set the key column ${column}`);
      const {
        columns: readColumns,
        externalReference,
        isOneToOne,
        isColumnReference,
      } = expressions[index];
      const nonKeyReference =
        externalReference ?? readColumns.find((name) => !source.key.includes(name));
      if (nonKeyReference !== undefined) {
        const cause = `key column ${column} depends on ${nonKeyReference}, which is not in the source key`;
        throw createUnsupportedStatementError(target, cause);
      }
      if (isOneToOne) preservedKeyColumns.add(readColumns[0]);
      const sql = isColumnReference ? quoteName(readColumns[0]) : statement.getText(outputs[index]);
      return { column, sql };
    });
  const missingKeyColumn = source.key.find((name) => !preservedKeyColumns.has(name));
  if (missingKeyColumn !== undefined) {
    throw createUnsupportedStatementError(
      target,
      `two source rows could map to the same key: no key column is ${missingKeyColumn} itself, ` +
        `${missingKeyColumn} plus, minus or times a number, a CAST of it to BIGINT or STRING, ` +
        'or a CONCAT of it with constants',
    );
  }

  const hasFilter = outerTokens.some((token) => isJoinToken(token) || isToken(token, 'WHERE'));
  const isIdentityMapping = columns.every(
    (name, index) =>
      expressions[index].isColumnReference && isSameName(name, expressions[index].columns[0]),
  );
  const sameNameColumns =
    isIdentityMapping && !hasFilter && !readsDeletes
      ? expressions.map((e) => e.columns[0])
      : undefined;
  return { keys, filter: hasFilter ? from : undefined, sameNameColumns };
}

function createUnsupportedStatementError(target: DorisTable, cause: string): StallError {
  return new StallError(
    'StatementRefused',
    `The job cannot keep ${quoteTableName(
      target.name,
    )} equal to spec.sql under updates and deletes, ` +
      `because ${cause}. Change the statement, or insert into a Duplicate Key table.`,
  );
}
