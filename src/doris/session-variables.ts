import { quoteName, quoteText } from './names';

/**
 * A session starts with the global value of each variable, which an administrator may change at any
 * time. Other values than these make statements skip, repeat or alter rows without an error.
 */
const REQUIRED_VALUES: Record<string, string> = {
  // Row limits.
  sql_select_limit: '9223372036854775807',
  default_order_by_limit: '-1',
  dry_run_query: 'false',
  // Syntax and result formats.
  sql_dialect: 'doris',
  serde_dialect: 'doris',
  prefer_udf_over_builtin: 'false',
  enable_strict_cast: 'false',
  show_hidden_columns: 'false',
  describe_extend_variant_column: 'false',
  // Cached or approximate results.
  enable_sql_cache: 'false',
  enable_partition_cache: 'false',
  enable_query_cache: 'false',
  enable_materialized_view_rewrite: 'false',
  query_freshness_tolerance_ms: '-1',
  enable_pushdown_minmax_on_unique: 'false',
  enable_pushdown_string_minmax: 'false',
  enable_mor_value_predicate_pushdown_tables: '',
  // Recovery settings that return deleted rows or omit tablets.
  skip_delete_sign: 'false',
  skip_delete_bitmap: 'false',
  skip_delete_predicate: 'false',
  skip_storage_engine_merge: 'false',
  skip_missing_version: 'false',
  skip_bad_tablet: 'false',
  read_mor_as_dup_tables: '',
  // INSERT. A group commit has no label.
  group_commit: 'off_mode',
  enable_insert_group_commit: 'false',
  enable_insert_strict: 'true',
  enable_unique_key_partial_update: 'false',
  insert_visible_timeout_return_mode: 'committed',
  // S3().
  keep_carriage_return: 'false',
  read_csv_empty_line_as_null: 'false',
  enable_text_validate_utf8: 'true',
  trim_tailing_spaces_for_external_table_query: 'false',
  truncate_char_or_varchar_columns: 'false',
};

/**
 * Builds the statement that each session begins with. `clusterVariables` is the result of
 * SHOW VARIABLES: a variable that is not in it does not exist in this version.
 */
export function buildSessionReset(clusterVariables: ReadonlyMap<string, string | null>): string {
  // Our literals have backslash escapes. The other modes affect only the user's SQL.
  const sqlModes = (clusterVariables.get('sql_mode') ?? '')
    .split(',')
    .filter((mode) => mode !== 'NO_BACKSLASH_ESCAPES');
  const values = Object.entries({ ...REQUIRED_VALUES, sql_mode: sqlModes.join() });
  return buildSetStatement(values.filter(([name]) => clusterVariables.has(name)));
}

export function buildSetStatement(assignments: [name: string, value: string][]): string {
  const clauses = assignments.map(([name, value]) => {
    const isLiteral = /^(-?\d+(\.\d+)?|true|false)$/i.test(value);
    return `${/^\w+$/.test(name) ? name : quoteName(name)} = ${
      isLiteral ? value : quoteText(value)
    }`;
  });
  return `SET ${clauses.join(', ')}`;
}
