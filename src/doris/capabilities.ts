import { StallError } from '../common/errors';

/** The first version that has each feature. No other code compares versions. */
const FEATURE_VERSIONS = {
  /** DECIMAL with 38 digits, and DATETIME with a fraction. */
  preciseTypes: '1.2',
  json: '1.2',
  mergeOnWrite: '1.2',
  /** Adding, dropping and renaming a column change only metadata. */
  lightSchemaChange: '1.2',
  s3Function: '1.2',
  /** Column names that start with `mv_` are reserved for materialized views, before 4.0. */
  reservesViewPrefix: '1.2',
  /** DECIMAL, DATE, DATETIME and JSON are the DECIMALV3, DATEV2, DATETIMEV2 and JSONB of 1.2. */
  plainTypeNames: '2.0',
  /** ARRAY in a table of any model. */
  arrays: '2.0',
  autoBuckets: '2.0',
  unicodeNames: '2.0',
  longColumnNames: '2.0',
  /** S3() accepts `s3.endpoint` and other prefixed properties. */
  s3Properties: '2.0',
  /** S3() accepts `csv_schema` and `skip_lines`. */
  s3CsvSchema: '2.0',
  /** A path in `jsonpaths` matches a key's raw text in the file, including its escapes. */
  s3RawJsonKeys: '2.0',
  /** A load preserves the text after a zero byte. */
  preservesZeroBytes: '2.0',
  punctuatedNames: '2.0.2',
  /** The `uri` of S3() may list files in braces. */
  s3Lists: '2.1',
  /** `_stream_load_2pc` aborts a running transaction by its label. */
  abortsByLabel: '2.1',
  /** CREATE TABLE removes each backslash from a column's comment, and unescapes no default. */
  rawCreateLiterals: '2.1',
  /** In the text of an ARRAY, a backslash escapes the next character. */
  arrayEscapes: '2.1.6',
  /** S3() accepts CR LF as the default line delimiter. */
  s3Crlf: '2.1.6',
  /** S3() accepts `enclose`. 3.0.0 to 3.0.3 ignore it. */
  s3Enclose: '2.1.8',
  /** Without `jsonpaths`, S3() keeps a JSON row that has none of the columns. */
  s3KeepsUnmatchedRows: '3.0.4',
  /** S3() removes the `enclose` character from a field, and accepts `escape`. */
  s3TrimsQuotes: '3.1',
  /** With `enclose`, a BOM no longer shifts the fields of the first row. */
  s3EnclosesAfterBom: '4.0.6',
  /** `string_type_length_soft_limit_bytes` defaults to 10 MiB instead of 1 MiB. */
  longStrings: '3.0.6',
  /** The name of a table or a column may contain any character, and start with `mv_`. */
  unrestrictedNames: '4.0',
  /** ALTER TABLE has the parser of `rawCreateLiterals`, and MODIFY … COMMENT unescapes nothing. */
  rawAlterLiterals: '4.0',
  /** A load misresolves a column name that contains a dot, and leaves that column NULL. */
  dropsDottedColumns: '4.0',
  /** TRUNCATE and REPLACE move the old rows to the recycle bin, and accept FORCE to prevent it. */
  recyclesReplacedRows: '4.0',
  /** FLOAT and DOUBLE store NaN and the infinities. */
  supportsNonFinite: '4.0',
  /** A FLOAT is printed with 7 digits and a DOUBLE with 16, too few to distinguish all values. */
  roundsFloatOutput: '4.0',
  /** An escaped quote is ignored when finding the end of an ARRAY element. */
  skipsEscapedQuotes: '4.1.3',
} as const;

const MIN_VERSION = '1.1';

export type Capabilities = Record<keyof typeof FEATURE_VERSIONS, boolean> & {
  /** Such as `2.1.8`. */
  version: string;
  /** Compute and storage are separate, so there are compute groups. */
  cloud: boolean;
  maxColumnName: number;
  /** Table names that differ only in letter case are the same. */
  foldsTableNames: boolean;
  /**
   * The session variable names. Patch releases add some, so the version does not determine them.
   */
  variables: ReadonlySet<string>;
};

/** Derives a cluster's capabilities from its `@@version_comment` and its `variables`. */
export function detectCapabilities(
  versionComment: string,
  variables: ReadonlyMap<string, string | null> = new Map(),
): Capabilities {
  // Late builds of 1.1 report the version 1.1-lts.
  const serverVersion = /\d+\.\d+(\.\d+|(?=-lts))/.exec(versionComment)?.[0];
  if (serverVersion === undefined || !/doris|selectdb|velodb/i.test(versionComment)) {
    throw new StallError(
      'UnsupportedDoris',
      `The target reports the version "${versionComment}", which is not a release of Doris. ` +
        'Point target.url and target.queryPort at a Doris frontend.',
    );
  }
  // A build of the development branch reports the version 0.0.0.
  const isAtLeast = (version: string) =>
    serverVersion === '0.0.0' || serverVersion.localeCompare(version, 'en', { numeric: true }) >= 0;
  if (!isAtLeast(MIN_VERSION)) {
    throw new StallError(
      'UnsupportedDoris',
      `Doris ${serverVersion} is too old. Upgrade it to ${MIN_VERSION}.`,
    );
  }
  const features = Object.fromEntries(
    Object.entries(FEATURE_VERSIONS).map(([feature, minVersion]) => [
      feature,
      isAtLeast(minVersion),
    ]),
  ) as Record<keyof typeof FEATURE_VERSIONS, boolean>;
  return {
    ...features,
    version: serverVersion,
    cloud: /cloud mode/i.test(versionComment),
    maxColumnName: features.longColumnNames ? 256 : 64,
    foldsTableNames: Number(variables.get('lower_case_table_names')) > 0,
    variables: new Set(variables.keys()),
  };
}
