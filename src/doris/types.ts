import { ColumnType, MAX_DECIMAL_PRECISION, MAX_VARCHAR_BYTES } from '../common/column-type';
import type { Capabilities } from './capabilities';

/** The integer types from narrow to wide, with the digits of their largest value. */
const INTEGER_DIGITS: Partial<Record<ColumnType['kind'], number>> = {
  boolean: 1,
  tinyint: 3,
  smallint: 5,
  int: 10,
  bigint: 19,
  largeint: 39,
};

const LEGACY_DECIMAL = { integerDigits: 18, scale: 9 };
/** Longer than the text of any number or time. */
const SHORT_TEXT: ColumnType = { kind: 'varchar', bytes: 64 };

export const isText = ({ kind }: ColumnType): boolean =>
  kind === 'char' || kind === 'varchar' || kind === 'string';

export const isDocument = ({ kind }: ColumnType): boolean => kind === 'json' || kind === 'variant';

/** Returns the type in which this version stores `sourceType` exactly, or else a text type. */
export function resolveStoredType(
  capabilities: Capabilities,
  sourceType: ColumnType,
  isKey: boolean,
): ColumnType {
  const longText: ColumnType = isKey
    ? { kind: 'varchar', bytes: MAX_VARCHAR_BYTES }
    : { kind: 'string' };
  switch (sourceType.kind) {
    case 'string':
      return longText;
    case 'json':
      return capabilities.json && !isKey ? sourceType : longText;
    case 'float':
    case 'double':
      return isKey ? SHORT_TEXT : sourceType;
    case 'datetime':
      return capabilities.preciseTypes || sourceType.precision === 0 ? sourceType : SHORT_TEXT;
    case 'decimal': {
      const { precision, scale } = sourceType;
      if (precision > MAX_DECIMAL_PRECISION) return longText;
      const fitsLegacyDecimal =
        scale <= LEGACY_DECIMAL.scale && precision - scale <= LEGACY_DECIMAL.integerDigits;
      return capabilities.preciseTypes || fitsLegacyDecimal ? sourceType : SHORT_TEXT;
    }
    case 'array': {
      if (!capabilities.arrays || isKey) return longText;
      const element = sourceType.element.kind === 'json' ? longText : sourceType.element;
      return { kind: 'array', element: resolveStoredType(capabilities, element, false) };
    }
    default:
      return sourceType;
  }
}

/** Returns `type` in this version's DDL syntax. */
export function formatType(capabilities: Capabilities, type: ColumnType): string {
  const hasVersionSuffix = capabilities.preciseTypes && !capabilities.plainTypeNames;
  switch (type.kind) {
    case 'decimal':
      return `${hasVersionSuffix ? 'DECIMALV3' : 'DECIMAL'}(${type.precision}, ${type.scale})`;
    case 'datetime':
      if (!capabilities.preciseTypes) return 'DATETIME';
      return `${hasVersionSuffix ? 'DATETIMEV2' : 'DATETIME'}(${type.precision})`;
    case 'date':
      return hasVersionSuffix ? 'DATEV2' : 'DATE';
    case 'json':
      return hasVersionSuffix ? 'JSONB' : 'JSON';
    case 'char':
    case 'varchar':
      return `${type.kind.toUpperCase()}(${type.bytes})`;
    case 'array':
      return `ARRAY<${formatType(capabilities, type.element)}>`;
    default:
      return type.kind.toUpperCase();
  }
}

/** Parses a type from any version's DESC. Returns `undefined` for MAP, BITMAP and similar types. */
export function parseType(text: string): ColumnType | undefined {
  const normalized = text.toLowerCase().replace(/\s/g, '').replace('character(', 'char(');
  // A schema template, which precedes the properties, would cast the values at its paths.
  if (/^variant($|<properties\()/.test(normalized)) return { kind: 'variant' };
  const elementText = /^array<(.+)>$/.exec(normalized)?.[1];
  if (elementText !== undefined) {
    const element = parseType(elementText);
    return element && !isDocument(element) ? { kind: 'array', element } : undefined;
  }
  const [, kind, first, second] =
    /^([a-z]+?)(?:v\d)?(?:\((?:\*|(\d+)(?:,(\d+))?)\))?$/.exec(normalized) ?? [];
  switch (kind) {
    case 'boolean':
    case 'tinyint':
    case 'smallint':
    case 'int':
    case 'bigint':
    case 'largeint':
    case 'float':
    case 'double':
    case 'date':
    case 'uuid':
      return { kind };
    case 'text':
    case 'string':
      return { kind: 'string' };
    case 'json':
    case 'jsonb':
      return { kind: 'json' };
    case 'decimal':
      return { kind, precision: Number(first ?? 9), scale: Number(second ?? 0) };
    case 'datetime':
      return { kind, precision: Number(first ?? 0) };
    case 'char':
    case 'varchar':
      return { kind, bytes: Number(first ?? MAX_VARCHAR_BYTES) };
    default:
      return undefined;
  }
}

/**
 * Whether `target` stores all of `sourceType` exactly. Text length and format are checked per
 * value.
 */
export function canStore(target: ColumnType, sourceType: ColumnType): boolean {
  if (isText(target)) return true;
  const digits = INTEGER_DIGITS[sourceType.kind];
  switch (target.kind) {
    case 'decimal': {
      const integerDigits = target.precision - target.scale;
      if (sourceType.kind !== 'decimal') return digits !== undefined && digits <= integerDigits;
      return (
        sourceType.scale <= target.scale && sourceType.precision - sourceType.scale <= integerDigits
      );
    }
    case 'float':
      return sourceType.kind === 'float' || (digits !== undefined && digits <= 7);
    case 'double':
      return (
        ['float', 'double'].includes(sourceType.kind) || (digits !== undefined && digits <= 15)
      );
    case 'datetime':
      return sourceType.kind === 'datetime'
        ? sourceType.precision <= target.precision
        : sourceType.kind === 'date';
    case 'array':
      return sourceType.kind === 'array' && canStore(target.element, sourceType.element);
    case 'date':
      return sourceType.kind === target.kind;
    case 'json':
    case 'variant':
      return isText(sourceType) || sourceType.kind === 'json';
    case 'uuid':
      return isText(sourceType);
    default: {
      const targetDigits = INTEGER_DIGITS[target.kind] ?? 0;
      if (sourceType.kind === 'decimal')
        return sourceType.scale === 0 && sourceType.precision < targetDigits;
      return digits !== undefined && digits <= targetDigits;
    }
  }
}

/** Whether Doris can change a column's type in place, and preserve every value. */
export function canModify(capabilities: Capabilities, from: ColumnType, to: ColumnType): boolean {
  if (formatType(capabilities, from) === formatType(capabilities, to)) return true;
  switch (from.kind) {
    case 'char':
    case 'varchar':
      if (to.kind === 'string') return true;
      return (to.kind === 'varchar' || to.kind === from.kind) && to.bytes >= from.bytes;
    case 'tinyint':
    case 'smallint':
    case 'int':
    case 'bigint':
      return to.kind !== 'decimal' && (isText(to) ? to.kind === 'string' : canStore(to, from));
    case 'decimal':
      return to.kind === 'decimal' && canStore(to, from);
    case 'date':
    case 'datetime':
      return to.kind === 'datetime' && canStore(to, from);
    // FLOAT to DOUBLE is allowed, but produces different digits than a new snapshot would.
    default:
      return false;
  }
}
