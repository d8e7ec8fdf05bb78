import type { Rule, Rules } from './job-draft';

export type DatabaseKind = 'mysql' | 'postgres';

const toCamelCase = (key: string) => key.replace(/_(.)/g, (_, letter) => letter.toUpperCase());
const keepValue = (value: string) => value;
const parseNameList = (value: string) => value.split(',').flatMap((name) => name.trim() || []);
const normalizeKeyword = (value: string) =>
  /^\s*\w+\s*$/.test(value) ? value.trim().toLowerCase() : value;

/** A `*` in `path` is replaced by the text that matched the `*` in the key. */
function createFieldRule(path: string[], convert: (value: string) => unknown = keepValue): Rule {
  return (draft, property, name) => {
    const segments = path.map((segment) => (segment === '*' ? name : segment));
    draft.set(segments, convert(property.value), property);
  };
}

/** Maps each of `keys` to the field of `parent` with the same name in camelCase. */
function createFieldRules(parent: string[], keys: string, prefix = ''): Rules {
  const rules = keys
    .split(/\s+/)
    .map((key) => [prefix + key, createFieldRule([...parent, toCamelCase(key)])]);
  return Object.fromEntries(rules);
}

function createSecretRule(path: string[], key: string): Rule {
  return (draft, property) => draft.setSecret(path, key, property.value, property);
}

function createIgnoreRule(explanation: string): Rule {
  return (draft, { key, line }) => draft.addNote(`"${key}" is omitted: ${explanation}`, line);
}

/** Accepts only `value`, for a property of which only Doris's default is supported. */
function createFixedValueRule(value: string, explanation: string): Rule {
  return (draft, property) => {
    if (normalizeKeyword(property.value) !== value)
      draft.rejectProperty(property, `has no counterpart: ${explanation}`);
  };
}

const LISTING_EXPLANATION = 'the job lists the bucket, and loads each new or late file once';

export const JOB_RULES: Rules = {
  ...createFieldRules(['properties'], 'max_interval compute_group offset'),
  ...createFieldRules(['properties', 's3'], 'max_batch_files max_batch_bytes', 's3.'),
  'session.*': createFieldRule(['properties', 'session', '*']),
  's3.ingestion_mode': createFixedValueRule('ordered_list', LISTING_EXPLANATION),
  's3.event.source': createFixedValueRule('', LISTING_EXPLANATION),
  's3.sqs.queue_url': createFixedValueRule('', LISTING_EXPLANATION),
};

export const TARGET_RULES: Rules = {
  'table.create.properties.*': createFieldRule(['target', 'tableCreateProperties', '*']),
  ...createFieldRules(['target', 'load'], 'strict_mode max_filter_ratio', 'load.'),
};

function createDatabaseRules(kind: DatabaseKind): Rules {
  const sourcePath = ['source', kind];
  const createKindSpecificRule = (supportedKind: DatabaseKind, key: string) => ({
    [key]:
      supportedKind === kind
        ? createFieldRule([...sourcePath, toCamelCase(key)])
        : createIgnoreRule(`it applies only to ${supportedKind}`),
  });
  return {
    ...createFieldRules(
      sourcePath,
      `jdbc_url driver_url driver_class user database ssl_mode
       snapshot_split_size snapshot_parallelism skip_snapshot_backfill`,
    ),
    password: createSecretRule([...sourcePath, 'passwordSecretRef'], 'source-password'),
    offset: createFieldRule([...sourcePath, 'offset'], normalizeKeyword),
    ssl_rootcert: (draft, property) => {
      const configMapKeyRef = { name: `${draft.name}-ca`, key: 'ca.crt' };
      draft.set([...sourcePath, 'sslRootcert'], { configMapKeyRef }, property);
      const command = `kubectl create configmap ${configMapKeyRef.name} --from-file=ca.crt=FILE`;
      draft.addNote(
        `the CA certificate is a file inside Doris; supply it with ${command}`,
        property.line,
      );
    },
    snapshot_split_key: createIgnoreRule('snapshots are split by the whole primary key'),
    ...createKindSpecificRule('mysql', 'server_id'),
    ...createKindSpecificRule('postgres', 'schema'),
    ...createKindSpecificRule('postgres', 'slot_name'),
    ...createKindSpecificRule('postgres', 'publication_name'),
  };
}

export function createMirrorRules(kind: DatabaseKind): Rules {
  const sourcePath = ['source', kind];
  return {
    ...createDatabaseRules(kind),
    include_tables: createFieldRule([...sourcePath, 'includeTables'], parseNameList),
    exclude_tables: createFieldRule([...sourcePath, 'excludeTables'], parseNameList),
    'table.*.target_table': createFieldRule([...sourcePath, 'tables', '*', 'targetTable']),
    'table.*.exclude_columns': createFieldRule(
      [...sourcePath, 'tables', '*', 'excludeColumns'],
      parseNameList,
    ),
    schema_change_behavior: createFixedValueRule(
      'evolve',
      'an ignored change makes the target table incorrect; remove it, and set schemaChangeBehavior ' +
        'to stop in the manifest if schema changes should stall the job',
    ),
  };
}

export function createCdcStreamRules(kind: DatabaseKind): Rules {
  return {
    ...createDatabaseRules(kind),
    ...createFieldRules(['source', kind], 'table include_delete_sign'),
    // The caller has already used it to select `kind`.
    type: () => undefined,
  };
}

const S3_PATH = ['source', 's3'];
const S3_CONNECTION_RULES: Rules = {
  ...createFieldRules(S3_PATH, 'endpoint region'),
  access_key: createSecretRule([...S3_PATH, 'accessKeySecretRef'], 'access-key'),
  secret_key: createSecretRule([...S3_PATH, 'secretKeySecretRef'], 'secret-key'),
  session_token: createSecretRule([...S3_PATH, 'sessionTokenSecretRef'], 'session-token'),
};
/** Doris accepts the connection properties with any of these prefixes. */
const S3_PREFIXES = ['s3.', '', 'aws_', 'cos.', 'gs.', 'minio.', 'obs.', 'oss.'];
const S3_OPTIONS = `column_separator compress compress_type csv_schema empty_field_as_null enclose
  escape force_parsing_by_standard_uri fuzzy_parse json_root jsonpaths line_delimiter num_as_string
  path_partition_keys provider read_json_by_line resource s3.connection.maximum
  s3.connection.request.timeout s3.connection.timeout s3.credentials_provider_type s3.external_id
  s3.role_arn skip_lines strip_outer_array trim_double_quotes`.split(/\s+/);

export const S3_RULES: Rules = {
  ...createFieldRules(S3_PATH, 'uri use_path_style'),
  format: createFieldRule([...S3_PATH, 'format'], normalizeKeyword),
  ...Object.fromEntries(
    S3_PREFIXES.flatMap((prefix) =>
      Object.entries(S3_CONNECTION_RULES).map(([key, rule]) => [prefix + key, rule]),
    ),
  ),
  aws_token: S3_CONNECTION_RULES.session_token,
  ...Object.fromEntries(
    S3_OPTIONS.map((key) => [key, createFieldRule([...S3_PATH, 'options', key])]),
  ),
};
