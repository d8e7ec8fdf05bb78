import { DorisError, createNotModelledError } from '../errors';
import type { Tokens } from '../sql/tokens';
import type { Version } from '../version';

export const INTEGER_BITS = { tinyint: 8, smallint: 16, int: 32, bigint: 64, largeint: 128 };
export type IntegerName = keyof typeof INTEGER_BITS;

/** `legacy` marks the first implementations of DECIMAL, DATE and DATETIME. */
export type Type =
  | { name: IntegerName | 'boolean' | 'float' | 'double' | 'string' | 'json' | 'variant' | 'uuid' }
  | { name: 'char' | 'varchar'; length: number }
  | { name: 'decimal'; precision: number; scale: number; legacy: boolean }
  | { name: 'date' | 'datetime'; scale: number; legacy: boolean }
  | { name: 'array'; element: Type };

export const MAX_VARCHAR_BYTES = 65_533;

/** The default of the backend's `string_type_length_soft_limit_bytes`. */
export function getMaxStringBytes(version: Version): number {
  return version.isAtLeast('3.0') ? 10_485_760 : 1_048_576;
}

export function isInteger(name: string): name is IntegerName {
  return name in INTEGER_BITS;
}

export function isText({ name }: Type): boolean {
  return name === 'char' || name === 'varchar' || name === 'string';
}

export function parseType(tokens: Tokens, version: Version): Type {
  const token = tokens.next();
  const word = token.kind === 'word' ? token.text.toLowerCase() : '';
  const createSyntaxError = () => tokens.createSyntaxError(token);
  if (/^(decimalv3|datev2|datetimev2|jsonb|array)$/.test(word) && !version.isAtLeast('1.2'))
    throw createSyntaxError();
  if (word === 'json' && !version.isAtLeast('2.0')) throw createSyntaxError();
  if (word === 'variant' && !version.isAtLeast('2.1')) throw createSyntaxError();
  if (word === 'uuid' && !version.isAtLeast('4.2')) throw createSyntaxError();
  if (word === 'array') {
    tokens.expect('<');
    const element = parseType(tokens, version);
    tokens.expect('>');
    if (element.name === 'json' || (element.name === 'array' && !version.isAtLeast('2.0'))) {
      throw new DorisError(`ARRAY unsupported sub-type: ${element.name}`);
    }
    return { name: 'array', element };
  }
  const sizes = tokens.isAt('(')
    ? tokens.readParenthesized(() => tokens.readList(() => tokens.readInteger()))
    : [];
  const legacy = !version.isAtLeast('2.0') && !/v\d$/.test(word);
  if (isInteger(word)) return { name: word };
  switch (word) {
    case 'integer':
      return { name: 'int' };
    case 'boolean':
    case 'float':
    case 'double':
    case 'string':
    case 'json':
    case 'variant':
    case 'uuid':
      return { name: word };
    case 'text':
      return { name: 'string' };
    case 'jsonb':
      return { name: 'json' };
    case 'char':
      return createTextType('char', sizes[0] ?? 1, 255);
    case 'varchar':
      return createTextType(
        'varchar',
        sizes[0] ?? (version.isAtLeast('2.0') ? MAX_VARCHAR_BYTES : 1),
        MAX_VARCHAR_BYTES,
      );
    case 'decimal':
    case 'decimalv3':
      return createDecimalType(
        sizes.length ? sizes : version.isAtLeast('2.1') ? [38, 9] : [9],
        legacy,
      );
    case 'date':
    case 'datev2':
      return { name: 'date', scale: 0, legacy };
    case 'datetime':
    case 'datetimev2':
      if (legacy && sizes.length) throw createSyntaxError();
      if (sizes[0] > 6) {
        throw new DorisError(
          `Scale of Datetime/Time must between 0 and 6. Scale was set to: ${sizes[0]}.`,
        );
      }
      return { name: 'datetime', scale: sizes[0] ?? 0, legacy };
    case 'time':
      throw new DorisError('Time type is not supported for olap table');
    default:
      throw /^(bitmap|hll|ipv4|ipv6)$/.test(word)
        ? createNotModelledError(`the type ${word}`)
        : createSyntaxError();
  }
}

function createTextType(name: 'char' | 'varchar', length: number, limit: number): Type {
  if (length < 1) throw new DorisError(`${name.toUpperCase()} size must be > 0: ${length}`);
  if (length > limit)
    throw new DorisError(`${name.toUpperCase()} size must be <= ${limit}: ${length}`);
  return { name, length };
}

function createDecimalType([precision, scale = 0]: number[], legacy: boolean): Type {
  const limit = legacy ? 27 : 38;
  if (precision < 1 || precision > limit) {
    throw new DorisError(
      `Precision of decimal must between 1 and ${limit}. Precision was set to: ${precision}.`,
    );
  }
  if (scale > precision) {
    throw new DorisError(
      `Scale of decimal must be smaller than precision. Scale is ${scale} and precision is ${precision}`,
    );
  }
  if (legacy && scale > 9) {
    throw new DorisError(`Scale of decimal must between 0 and 9. Scale was set to: ${scale}.`);
  }
  if (legacy && precision - scale > 18) {
    throw new DorisError(`Invalid decimal type with precision = ${precision}, scale = ${scale}`);
  }
  return { name: 'decimal', precision, scale, legacy };
}

const VARIANT_PROPERTIES =
  'PROPERTIES ("variant_max_subcolumns_count" = "2048","variant_enable_typed_paths_to_sparse" = "false")';

const DISPLAY_WIDTHS = { tinyint: 4, smallint: 6, int: 11, bigint: 20, largeint: 40 };

/** Formats `type` as `version` does in DESC, `InternalType`, SHOW CREATE TABLE or `COLUMN_TYPE`. */
export function formatType(
  type: Type,
  version: Version,
  context: 'desc' | 'internal' | 'create' | 'schema',
): string {
  const usesModernFormat = version.isAtLeast('2.1') && (context === 'desc' || context === 'create');
  const formatName = (): string => {
    switch (type.name) {
      case 'boolean':
        return context === 'schema' ? 'tinyint(1)' : 'boolean';
      case 'string':
        return context === 'schema' ? 'string' : 'text';
      case 'json':
        return version.isAtLeast('2.0') ? 'json' : 'jsonb';
      case 'variant':
        return usesModernFormat && version.isAtLeast('4.0')
          ? `variant<${VARIANT_PROPERTIES}>`
          : 'variant';
      case 'char':
        return usesModernFormat && type.length === 255 ? 'character(255)' : `char(${type.length})`;
      case 'varchar':
        return `varchar(${type.length})`;
      case 'decimal':
        if (usesModernFormat) return `decimal(${type.precision},${type.scale})`;
        if (version.release === '2.0' && context === 'desc') {
          const showsPrecision = type.scale > 0 && type.precision !== 9;
          return showsPrecision ? `decimal(${type.precision}, ${type.scale})` : 'decimal';
        }
        return `decimal${type.legacy ? '' : 'v3'}(${type.precision}, ${type.scale})`;
      case 'date':
      case 'datetime': {
        if (!version.isAtLeast('2.0') && (context === 'desc' || context === 'create'))
          return type.name;
        const isPlain = type.legacy || (version.isAtLeast('2.0') && context !== 'internal');
        const name = isPlain ? type.name : `${type.name}v2`;
        return type.scale || name === 'datetimev2' ? `${name}(${type.scale})` : name;
      }
      case 'array':
        return `array<${formatType(
          type.element,
          version,
          usesModernFormat || context !== 'desc' ? context : 'internal',
        )}>`;
      default: {
        const omitsDisplayWidth =
          usesModernFormat ||
          context === 'desc' ||
          context === 'internal' ||
          (context === 'schema' && type.name === 'largeint');
        return isInteger(type.name) && !omitsDisplayWidth
          ? `${type.name}(${DISPLAY_WIDTHS[type.name]})`
          : type.name;
      }
    }
  };
  return (context === 'desc' && !usesModernFormat) || context === 'internal'
    ? formatName().toUpperCase()
    : formatName();
}
