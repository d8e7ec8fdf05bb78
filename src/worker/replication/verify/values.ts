import { normalizeValue } from '../../../cdc/row-key';
import type { ColumnType } from '../../../common/column-type';
import { parseArrayText } from '../../../doris/array-text';
import type { Capabilities } from '../../../doris/capabilities';
import {
  flattenVariant,
  isValidJson,
  JSON_STRING,
  tokenizeJson,
} from '../../../doris/json-document';
import { isText } from '../../../doris/types';

/** Returns whether Doris's `printed` value equals the encoder's `json` value. Neither is NULL. */
export type Comparer = (json: string, printed: string) => boolean;

const ELEMENT = new RegExp(String.raw`${JSON_STRING}|[^\s,[\]]+`, 'gs');
const PRINTED_ELEMENT = new RegExp(String.raw`^(?:${JSON_STRING}|'[^']*'|[^,\]]+)`, 's');
const EXACT_INTEGER = /^-?\d{1,38}$/;
const JSON_DOUBLE_DIGITS = [15, 16];

export const unquoteJson = (json: string): string => {
  if (json[0] !== '"') return json;
  return json.includes('\\') ? (JSON.parse(json) as string) : json.slice(1, -1);
};

/** Normalizes scalars of `sourceType`. A user-managed table may have a wider `storedType`. */
export function createNormalizer(
  sourceType: ColumnType,
  storedType: ColumnType,
): (text: string) => string {
  if (sourceType.kind === 'date' && storedType.kind === 'datetime') {
    return (text) => text.replace(/ 00:00:00(\.0*)?$/, '');
  }
  return (text) => normalizeValue(storedType, text);
}

export function createComparer(
  capabilities: Capabilities,
  sourceType: ColumnType,
  storedType: ColumnType,
): Comparer {
  if (sourceType.kind === 'array') {
    const element = storedType.kind === 'array' ? storedType.element : storedType;
    const isEqual = createComparer(capabilities, sourceType.element, element);
    return (written, printed) => {
      const isArrayLiteral = storedType.kind === 'array' && written[0] === '"';
      const json = isArrayLiteral ? JSON.stringify(parseArrayText(unquoteJson(written))) : written;
      return unquoteJson(json) === printed || isSameArray(json, printed, isEqual, isText(element));
    };
  }
  if (storedType.kind === 'json') return (json, printed) => isSameJson(unquoteJson(json), printed);
  if (storedType.kind === 'variant')
    return (json, printed) => isSameVariant(unquoteJson(json), printed);
  if (storedType.kind === 'float' || storedType.kind === 'double') {
    const [round, digits] = storedType.kind === 'float' ? [Math.fround, 7] : [Number, 16];
    return (json, printed) => {
      const [expected, actual] = [round(toNumber(unquoteJson(json))), toNumber(printed)];
      if (expected === round(actual)) return true;
      if (Number.isNaN(expected)) return /nan/i.test(printed);
      return capabilities.roundsFloatOutput && isRoundedTo(expected, digits, actual);
    };
  }
  const normalize = createNormalizer(sourceType, storedType);
  return (json, printed) => normalize(unquoteJson(json)) === normalize(printed);
}

const toNumber = (text: string) => Number(text.replace(/inf$/i, 'Infinity'));

/** C rounds a tie to even and JavaScript rounds it up, so both results are accepted. */
function isRoundedTo(value: number, digits: number, printed: number): boolean {
  if (Number(value.toExponential(digits - 1)) === printed) return true;
  const withExtraDigit = value.toExponential(digits);
  return withExtraDigit.includes('5e') && Number(withExtraDigit.replace('5e', 'e')) === printed;
}

/** Doris preserves a document's key order, but not its whitespace, escapes or number format. */
function isSameJson(expected: string, actual: string): boolean {
  const [left, right] = [expected, actual].map(tokenizeJson);
  return left.length === right.length && left.every((token, i) => isSameToken(token, right[i]));
}

function isSameVariant(source: string, printed: string): boolean {
  if (!isValidJson(printed)) return false;
  const [expected, actual] = [source, printed].map(flattenVariant);
  return (
    expected.size === actual.size &&
    [...actual].every(([path, token]) => {
      const expectedToken = expected.get(path);
      return expectedToken !== undefined && isSameToken(expectedToken, token);
    })
  );
}

function isSameToken(expected: string, actual: string): boolean {
  if (expected === actual) return true;
  if (expected[0] === '"') return tryParseJson(actual) === unquoteJson(expected);
  const [value, printed] = [Number(expected), Number(actual)];
  if (EXACT_INTEGER.test(expected) && EXACT_INTEGER.test(actual))
    return value === 0 && printed === 0;
  return (
    value === printed || JSON_DOUBLE_DIGITS.some((digits) => isRoundedTo(value, digits, printed))
  );
}

function tryParseJson(token: string): unknown {
  try {
    return JSON.parse(token);
  } catch {
    return undefined;
  }
}

/** Doris may print a text element unescaped, so the expected element determines where it ends. */
function isSameArray(
  json: string,
  printed: string,
  isEqual: Comparer,
  hasTextElements: boolean,
): boolean {
  let rest = printed.slice(1);
  for (const element of json.match(ELEMENT) ?? []) {
    const [token = ''] = PRINTED_ELEMENT.exec(rest) ?? [];
    const isNull = /^null$/i.test(token);
    let representations: string[];
    if (element === 'null') {
      representations = isNull ? [token] : [];
    } else if (hasTextElements && element[0] === '"') {
      const text = unquoteJson(element);
      representations = tryParseJson(token) === text ? [token] : [`"${text}"`, `'${text}'`];
    } else {
      representations = !isNull && isEqual(element, token.replace(/["']/g, '')) ? [token] : [];
    }
    const found = representations.find(
      (representation) =>
        rest.startsWith(representation) && ',]'.includes(rest[representation.length]),
    );
    if (found === undefined) return false;
    rest = rest.slice(found.length).replace(/^, ?/, '');
  }
  return rest === ']';
}
