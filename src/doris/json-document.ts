export const JSON_STRING = String.raw`"[^"\\]*(?:\\.[^"\\]*)*"`;
const JSON_TOKEN = new RegExp(String.raw`${JSON_STRING}|[-+.\w]+|\S`, 'gs');

const MAX_KEY_BYTES = 255;
const MAX_DEPTH = 100;
const INT64_LIMIT = 2n ** 63n;
/** A double preserves every decimal number with this many digits. */
const DOUBLE_DIGITS = 15;
/** The limit of `toExponential`. */
const MAX_FORMATTED_DIGITS = 100;

/** Object keys and array indexes, from the root. */
type JsonPath = (string | number)[];

/** Unlike `JSON.parse`, this preserves every digit of a number. */
export function tokenizeJson(text: string): string[] {
  return text.match(JSON_TOKEN) ?? [];
}

export function isValidJson(text: string): boolean {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

/** Yields each scalar's token in valid JSON `text`. The next iteration modifies the path. */
function* iterateScalars(text: string): Generator<[path: JsonPath, token: string]> {
  const path: JsonPath = [];
  let expectsKey = false;
  for (const token of tokenizeJson(text)) {
    const last = path.length - 1;
    if (token === '{' || token === '[') {
      expectsKey = token === '{';
      path.push(expectsKey ? '' : 0);
    } else if (token === '}' || token === ']') {
      expectsKey = false;
      path.pop();
    } else if (token === ',') {
      expectsKey = typeof path[last] === 'string';
      if (!expectsKey) path[last] = Number(path[last]) + 1;
    } else if (token === ':') {
      expectsKey = false;
    } else if (expectsKey) {
      path[last] = JSON.parse(token) as string;
    } else {
      yield [path, token];
    }
  }
}

/** For a VARIANT, the key `a.b` is the key `b` within `a`. */
function formatVariantPath(path: JsonPath): string {
  return JSON.stringify(path.flatMap<string | number>((segment) => splitKey(segment)));
}

const splitKey = (segment: string | number) =>
  typeof segment === 'string' ? segment.split('.') : segment;

/**
 * Returns what a VARIANT stores of valid JSON `text`: each scalar's token by its path. It has no
 * key order, no nulls and no empty containers, and some versions store a boolean as 1 or 0.
 */
export function flattenVariant(text: string): Map<string, string> {
  const scalars = new Map<string, string>();
  for (const [path, token] of iterateScalars(text)) {
    if (token === 'null') continue;
    scalars.set(formatVariantPath(path), token === 'true' ? '1' : token === 'false' ? '0' : token);
  }
  return scalars;
}

/** Returns why a column of `kind` would reject or alter `text`, if it would. */
export function validateDocument(kind: 'json' | 'variant', text: string): string | undefined {
  if (!isValidJson(text)) return 'the value is not valid JSON';
  const variantPaths = new Set<string>();
  for (const [path, token] of iterateScalars(text)) {
    const problem = validatePath(path) ?? validateScalar(token);
    if (problem) return problem;
    if (kind === 'json') continue;
    if (path.length === 0 && token[0] === '"')
      return 'the value is a string outside an object or array';
    if (path.includes('')) return 'the document has an empty key';
    const variantPath = formatVariantPath(path);
    if (variantPaths.has(variantPath)) return 'the document has two values with the same path';
    variantPaths.add(variantPath);
  }
  return undefined;
}

function validatePath(path: JsonPath): string | undefined {
  if (path.length > MAX_DEPTH) return `the document is nested more than ${MAX_DEPTH} levels deep`;
  return path.some((segment) => Buffer.byteLength(String(segment)) > MAX_KEY_BYTES)
    ? `the document has a key of more than ${MAX_KEY_BYTES} bytes`
    : undefined;
}

function validateScalar(token: string): string | undefined {
  if (token[0] === '"') {
    const hasLoneSurrogate = token.includes('\\u') && /\p{Cs}/u.test(JSON.parse(token) as string);
    return hasLoneSurrogate ? 'the document has an unpaired surrogate' : undefined;
  }
  if (/^[tfn]/.test(token) || isExactNumber(token)) return undefined;
  return 'the document has a number that fits neither a 64-bit integer nor a double';
}

function isExactNumber(token: string): boolean {
  if (/^-?\d+$/.test(token)) return BigInt(token) >= -INT64_LIMIT && BigInt(token) < INT64_LIMIT;
  const digits = getSignificantDigits(token);
  if (digits === '') return true;
  const value = Number(token);
  if (value === 0 || !Number.isFinite(value) || digits.length > MAX_FORMATTED_DIGITS) return false;
  if (digits.length <= DOUBLE_DIGITS) return true;
  // Programs print a double either in its shortest form or rounded to a fixed precision.
  const formats = [String(value), value.toExponential(digits.length - 1)];
  return formats.map(getSignificantDigits).includes(digits);
}

function getSignificantDigits(number: string): string {
  return number.replace(/e.*|\D/gi, '').replace(/^0+|0+$/g, '');
}
