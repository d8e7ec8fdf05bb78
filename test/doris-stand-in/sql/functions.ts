import { INTEGER_BITS, isInteger, Type } from '../data/types';
import { getStorageType } from '../data/storage';
import { createNotModelledError } from '../errors';

/** Functions with the same semantics in Doris and MariaDB. */
const PASS_THROUGH_FUNCTIONS = new Set(
  `abs ascii avg bin ceil ceiling char_length character_length coalesce concat concat_ws conv count
  crc32 curdate date date_add date_format date_sub datediff day dayofmonth dayofweek dayofyear dense_rank
  exp first_value floor from_base64 from_unixtime greatest hex hour if ifnull instr json_array
  json_extract json_length json_object json_unquote json_valid lag last_day last_value lcase lead least
  left length ln locate log10 log2 lower lpad ltrim max md5 min minute mod month now nullif pow power
  quarter rand rank regexp_replace repeat replace reverse right round row_number rpad rtrim second sha1
  sha2 sign sqrt str_to_date substr substring substring_index sum to_days trim truncate ucase unhex
  unix_timestamp upper utc_timestamp uuid week weekday year`.split(/\s+/),
);

const translateJsonValue = ([json, path]: string[]) => `JSON_VALUE(${json}, ${path})`;

const FUNCTION_REWRITERS: Record<string, (args: string[]) => string> = {
  avg: ([value]) => `CAST(AVG(${value}) AS DOUBLE)`,
  current_timestamp: (args) => `NOW(${args})`,
  ends_with: ([text, end]) => `(RIGHT(${text}, CHAR_LENGTH(${end})) = ${end})`,
  get_json_string: translateJsonValue,
  group_bit_xor: (args) => `BIT_XOR(${args})`,
  json_extract_string: translateJsonValue,
  jsonb_exists_path: (args) => `JSON_EXISTS(${args})`,
  jsonb_extract_string: translateJsonValue,
  jsonb_parse_error_to_null: ([text]) => `IF(JSON_VALID(${text}), ${text}, NULL)`,
  nvl: (args) => `IFNULL(${args})`,
  split_part: ([text, separator, part]) =>
    `IF(SUBSTRING_INDEX(${text}, ${separator}, ${part} - 1) = ${text}, NULL,
      SUBSTRING_INDEX(SUBSTRING_INDEX(${text}, ${separator}, ${part}), ${separator}, -1))`,
  starts_with: ([text, start]) => `(LEFT(${text}, CHAR_LENGTH(${start})) = ${start})`,
  to_base64: (args) => `REPLACE(TO_BASE64(${args}), '\\n', '')`,
  to_date: (args) => `DATE(${args})`,
  version: () => `'5.7.99'`,
};

export function translateCall(name: string, args: string[]): string {
  if (Object.keys(FUNCTION_REWRITERS).includes(name)) return FUNCTION_REWRITERS[name](args);
  if (PASS_THROUGH_FUNCTIONS.has(name)) return `${name}(${args})`;
  throw createNotModelledError(`the function '${name}'. Can not found function '${name}'`);
}

const INTEGER = `'^ *[+-]?[0-9]+([.][0-9]*)? *$'`;
const NUMBER = `'^ *[+-]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][+-]?[0-9]+)? *$'`;

/** Where MariaDB would coerce an invalid value, Doris returns NULL or, if `strict`, an error. */
export function translateCast(value: string, type: Type, strict: boolean): string {
  const failureValue = strict ? `store.failed_cast(${value})` : 'NULL';
  const buildGuardedCast = (valid: string, result: string) =>
    `IF(${valid}, ${result}, ${failureValue})`;
  if (isInteger(type.name)) {
    const limit = 2n ** BigInt(INTEGER_BITS[type.name] - 1);
    const integerPart = `TRUNCATE(CAST(${value} AS DECIMAL(65,20)), 0)`;
    const result = type.name === 'largeint' ? integerPart : `CAST(${integerPart} AS SIGNED)`;
    return buildGuardedCast(
      `${value} REGEXP ${INTEGER} AND ${integerPart} BETWEEN ${-limit} AND ${limit - 1n}`,
      result,
    );
  }
  const nativeCast = `CAST(${value} AS ${getStorageType(type)})`;
  switch (type.name) {
    case 'boolean':
      return `CASE WHEN ${value} REGEXP ${NUMBER} THEN ${value} <> 0
        WHEN LOWER(${value}) IN ('true', 'false') THEN LOWER(${value}) = 'true' ELSE ${failureValue} END`;
    case 'float':
    case 'double':
      return buildGuardedCast(`${value} REGEXP ${NUMBER}`, nativeCast);
    case 'decimal': {
      const rangeCondition = `ABS(CAST(${value} AS DECIMAL(65,${type.scale}))) < ${
        10n ** BigInt(type.precision - type.scale)
      }`;
      return buildGuardedCast(`${value} REGEXP ${NUMBER} AND ${rangeCondition}`, nativeCast);
    }
    case 'date':
    case 'datetime':
      return `IF(${nativeCast} IS NULL AND ${failureValue} IS NULL, NULL, ${nativeCast})`;
    case 'json':
      return buildGuardedCast(`JSON_VALID(${value})`, `JSON_COMPACT(${value})`);
    case 'varchar':
      return `LEFT(${value}, ${type.length})`;
    default:
      return `CAST(${value} AS CHAR)`;
  }
}
