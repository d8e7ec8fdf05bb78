import { createCast } from '../data/casts';
import { Column, TableDefinition, findColumn, allocateId } from '../data/table';
import { isText, parseType } from '../data/types';
import { DorisError, createNotModelledError } from '../errors';
import type { Release } from '../version';
import type { Session } from './session';
import type { Tokens } from './tokens';

/** The rules for names, columns and table properties that CREATE and ALTER share. */

function getUnicodeLetterPattern({ cluster, variables }: Session): string {
  const enabled = cluster.options.unicodeNames || variables.getFlag('enable_unicode_name_support');
  return enabled && cluster.version.isAtLeast('2.0') ? '\\p{L}' : '';
}

export function checkObjectName(kind: 'database' | 'table', name: string, session: Session): void {
  const letters = `a-zA-Z${getUnicodeLetterPattern(session)}`;
  const { version } = session.cluster;
  const otherCharacters = `${letters}0-9_${version.isAtLeast('2.0') ? '\\-' : ''}`;
  let pattern = `^[${letters}][${otherCharacters}]{0,63}$`;
  if (kind === 'table' && version.isAtLeast('4.0')) {
    pattern = getUnicodeLetterPattern(session)
      ? '^(?![^]*_#TEMP#_)[^]{0,63}\\S$'
      : `^[${otherCharacters}$]{1,64}$`;
  }
  if (new RegExp(pattern, 'u').test(name)) return;
  throw new DorisError(
    `Incorrect ${kind} name '${name}'. Name regex is '${pattern}'`,
    kind === 'table' ? 1103 : 1102,
  );
}

export function checkColumnName(name: string, session: Session): void {
  const { version } = session.cluster;
  const letters = `_a-zA-Z${getUnicodeLetterPattern(session)}`;
  let pattern = `^[${letters}][${letters}0-9]{0,63}$`;
  if (version.isAtLeast('2.0'))
    pattern = `^[${letters}@0-9\\s/][.${letters}0-9+\\-/?@#$%^&*"\\s,:]{0,255}$`;
  if (version.isAtLeast('2.1')) pattern = `^[.${letters}0-9+\\-/?@#$%^&*"\\s,:]{1,256}$`;
  if (version.isAtLeast('4.0') && getUnicodeLetterPattern(session)) pattern = '^[^]{0,255}\\S$';
  if (!new RegExp(pattern, 'u').test(name)) {
    throw new DorisError(
      `Incorrect column name '${name}'. Column name regex is '${pattern}'`,
      1166,
    );
  }
  const reserved = /^(__doris_|mva?_)/i.exec(name)?.[0];
  if (
    reserved &&
    (reserved[0] === '_' || (version.isAtLeast('1.2') && !version.isAtLeast('4.0')))
  ) {
    throw new DorisError(
      `Incorrect column name '${name}'. Column name can't start with '${reserved}'`,
      1166,
    );
  }
}

/** From release `rawSince`, the newer parser applies, which unescapes no default or comment. */
export function parseColumn(tokens: Tokens, session: Session, rawSince: Release = '2.1'): Column {
  const { version } = session.cluster;
  const isRaw = version.isAtLeast(rawSince);
  const name = tokens.readName();
  checkColumnName(name, session);
  const type = parseType(tokens, version);
  const key = Boolean(tokens.accept('KEY'));
  const nullable = tokens.accept('NOT NULL', 'NULL') !== 'NOT NULL';
  const column: Column = {
    id: allocateId(),
    name,
    type,
    key,
    nullable,
    default: null,
    comment: '',
  };
  if (tokens.accept('DEFAULT')) column.default = parseDefault(tokens, column, session, isRaw);
  if (version.isAtLeast('2.1') && tokens.accept('ON UPDATE')) {
    column.hasOnUpdate = true;
    if (parseCurrentTimestamp(tokens) !== column.default) {
      throw new DorisError(
        `You must set the default value of the column[${name}] to CURRENT_TIMESTAMP when using 'ON UPDATE CURRENT_TIMESTAMP'.`,
      );
    }
  }
  if (tokens.accept('COMMENT'))
    column.comment = isRaw ? tokens.readRawString().replaceAll('\\', '') : tokens.readString();
  return column;
}

function parseCurrentTimestamp(tokens: Tokens): string {
  const keyword = tokens.expect('CURRENT_TIMESTAMP');
  const precision = tokens.isAt('(') ? tokens.readParenthesized(() => tokens.readInteger()) : 0;
  return precision > 0 ? `${keyword}(${precision})` : keyword;
}

function parseDefault(
  tokens: Tokens,
  { name, type, nullable }: Column,
  { cluster }: Session,
  isRaw: boolean,
): string | null {
  if (tokens.accept('NULL')) {
    if (!nullable)
      throw new DorisError(`Can not set null default value to non nullable column: ${name}`);
    return null;
  }
  if (tokens.isAt('CURRENT_TIMESTAMP')) {
    if (type.name === 'datetime') return parseCurrentTimestamp(tokens);
    throw new DorisError(
      'Types other than DATETIME and DATETIMEV2 cannot use current_timestamp as the default value',
    );
  }
  const text =
    tokens.peek().kind === 'number' && cluster.version.isAtLeast('2.1')
      ? tokens.next().text
      : isRaw
      ? tokens.readRawString()
      : tokens.readString();
  if (type.name === 'json' || type.name === 'variant' || (type.name === 'array' && text !== '[]')) {
    throw new DorisError(`${type.name} type column default value just support null`);
  }
  const tooLong = 'length' in type && Buffer.byteLength(text) > type.length;
  if (tooLong || createCast(type, cluster.version, 'Z')(text) === null) {
    throw new DorisError(`Invalid default value for '${name}': ${text}`, 1067);
  }
  return text;
}

export function checkColumns(
  { columns, model }: Pick<TableDefinition, 'columns' | 'model'>,
  { cluster }: Session,
): void {
  columns.forEach((column, index) => {
    const { name, type, key } = column;
    if (findColumn(columns, name) !== column)
      throw new DorisError(`Duplicate column name '${name}'`, 1060);
    if (key && index > 0 && !columns[index - 1].key) {
      throw new DorisError(`Invalid column order. value should be after key. column[${name}]`);
    }
    if (key && !canBeKey(column)) {
      const family =
        type.name === 'float' || type.name === 'double'
          ? 'Float or double'
          : isText(type)
          ? 'String'
          : type.name;
      throw new DorisError(`${family} Type should not be used in key column[${name}].`);
    }
    if (type.name === 'array' && model === 'UNIQUE' && !cluster.version.isAtLeast('2.0')) {
      throw new DorisError('Array column can only be used in the duplicate table');
    }
  });
}

export function canBeKey({ type }: Column): boolean {
  return !['float', 'double', 'string', 'json', 'variant', 'array'].includes(type.name);
}

/** Properties that are accepted, by the release that adds them. */
const PROPERTIES: Record<string, Release> = {
  bloom_filter_columns: '1.1',
  colocate_with: '1.1',
  compression: '1.1',
  in_memory: '1.1',
  replication_allocation: '1.1',
  replication_num: '1.1',
  storage_format: '1.1',
  storage_medium: '1.1',
  disable_auto_compaction: '1.2',
  enable_unique_key_merge_on_write: '1.2',
  estimate_partition_size: '1.2',
  light_schema_change: '1.2',
  compaction_policy: '2.0',
  enable_single_replica_compaction: '2.0',
  store_row_column: '2.0',
  enable_unique_key_skip_bitmap_column: '3.1',
};

/** Validates a table's properties, and returns them as SHOW CREATE TABLE lists them. */
export function resolveProperties(
  specified: Map<string, string>,
  model: TableDefinition['model'],
  { cluster }: Session,
): Map<string, string> {
  const { version, options } = cluster;
  for (const [key, value] of specified) {
    if (/^(function_column|dynamic_partition)\./.test(key))
      throw createNotModelledError(`the property ${key}`);
    if (!PROPERTIES[key] || !version.isAtLeast(PROPERTIES[key]))
      throw new DorisError(`Unknown properties: {${key}=${value}}`);
  }
  const properties = new Map(specified);
  const allocation = /^tag\.location\.default: ?(\d+)$/.exec(
    specified.get('replication_allocation') ?? '',
  );
  const replicas = Number(specified.get('replication_num') ?? allocation?.[1] ?? 3);
  properties.delete('replication_num');
  properties.delete('replication_allocation');
  if (!version.cloud) {
    const backends = cluster.backend.up ? options.backends ?? 1 : 0;
    if (!Number.isInteger(replicas) || replicas < 1)
      throw new DorisError('Replication num should larger than 0');
    if (replicas > backends) {
      throw new DorisError(
        version.isAtLeast('2.0')
          ? `replication num should be less than the number of available backends. replication num is ${replicas}, available backend num is ${backends}`
          : `Failed to find ${replicas} backends for policy: cluster|query|load|schedule|tags|medium: default_cluster|false|false|true|[{"location" : "default"}]|HDD`,
      );
    }
    properties.set('replication_allocation', `tag.location.default: ${replicas}`);
  }
  const setDefault = (key: string, value: boolean) =>
    properties.set(key, specified.get(key)?.toLowerCase() ?? String(value));
  if (version.isAtLeast('1.2')) setDefault('light_schema_change', version.isAtLeast('2.0'));
  if (model === 'UNIQUE' && version.isAtLeast('1.2'))
    setDefault('enable_unique_key_merge_on_write', version.isAtLeast('2.1'));
  else if (specified.get('enable_unique_key_merge_on_write') === 'true') {
    throw new DorisError('enable_unique_key_merge_on_write property only support unique key table');
  }
  return properties;
}
