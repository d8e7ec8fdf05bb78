/**
 * Path segments that writers use for uncommitted data and for metadata. The rows of such a file
 * appear again under a final key, or are not rows at all. A blanket rule for a leading `_` or `.`
 * would also skip users' data.
 */
const WORKING_SEGMENT_PATTERNS = [
  // Hadoop's committers, which Spark uses.
  /^_temporary$/,
  /^__magic/,
  /^\.spark-staging/,
  /^_SUCCESS$/,
  /\.crc$/,
  /\._COPYING_$/,
  /^\.distcp\.tmp/,
  // Hive, Impala and Beam.
  /^\.hive-staging/,
  /^_(task_)?tmp\./,
  /^_impala_insert_staging$/,
  /^(\.temp-beam|beam-temp-)/,
  // Flink and Flume.
  /\.in-?progress(\.|$)/,
  /\.tmp$/,
  // Commit logs and summaries.
  /^_spark_metadata$/,
  /^_delta_log$/,
  /^\.hoodie$/,
  /^_(started|committed)_(vacuum)?\d*$/,
  /^_(common_)?metadata$/,
];

/** Returns a predicate for the keys of working files, except the kinds that `pattern` specifies. */
export function createWorkingFileMatcher(pattern: string): (key: string) => boolean {
  const literals = getLiteralSegments(pattern);
  const activeRules = WORKING_SEGMENT_PATTERNS.filter(
    (rule) => !literals.some((text) => rule.test(text)),
  );
  return (key) => key.split('/').some((segment) => activeRules.some((rule) => rule.test(segment)));
}

/** Returns the segments of `pattern` without wildcards, once per alternative of a `{…}` group. */
function getLiteralSegments(pattern: string): string[] {
  const variants = [...pattern.matchAll(/\{([^{}]*)\}/g)].flatMap(
    ({ 0: group, 1: alternatives, index = 0 }) =>
      alternatives
        .split(',')
        .map(
          (alternative) =>
            pattern.slice(0, index) + alternative + pattern.slice(index + group.length),
        ),
  );
  return [pattern, ...variants].flatMap((variant) =>
    variant.replace(/\{[^{}]*\}|[*?\\]/g, '').split('/'),
  );
}
