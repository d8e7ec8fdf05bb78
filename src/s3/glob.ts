import { createWorkingFileMatcher } from './working-files';

/** A pattern for whole keys, in the grammar of Doris's `S3()`. */
export interface Glob {
  /** What every matching key starts with. */
  prefix: string;
  /** Whether a matching key can contain a slash after the prefix. */
  isRecursive: boolean;
  matches(key: string): boolean;
  /** Whether `key` is a writer's working file, of a kind that the pattern does not specify. */
  isWorkingFile(key: string): boolean;
}

const MAX_RANGE_SIZE = 100_000;

/** An escape, a wildcard, a class, a group, or any one character. */
const PART_PATTERN = /\\.|\*\*+|\[[^\]]*\]?|\{(?:\\.|[^\\{}])*\}|./gsu;
const SPECIAL_PART_PATTERN = /^[*?[{]/;

/**
 * Maps the indexes in `key` at which a part may start to those at which it may end, both ascending.
 * All are tracked together, because a regular expression for `*_*_*_*_*.csv` would backtrack.
 */
type Matcher = (key: string, starts: number[]) => number[];

/** Throws a `SyntaxError` if `pattern` is invalid. */
export function parseGlob(pattern: string): Glob {
  const parts = splitPattern(pattern);
  const firstSpecialIndex = parts.findIndex((part) => SPECIAL_PART_PATTERN.test(part));
  const literalParts = firstSpecialIndex < 0 ? parts : parts.slice(0, firstSpecialIndex);
  const matchPattern = createSequenceMatcher(parts);
  return {
    prefix: literalParts.map(unescapePart).join(''),
    isRecursive: /\/|\*\*/.test(parts.slice(literalParts.length).join('')),
    matches: (key) => matchPattern(key, [0]).includes(key.length),
    isWorkingFile: createWorkingFileMatcher(pattern),
  };
}

const splitPattern = (pattern: string): string[] => pattern.match(PART_PATTERN) ?? [];
const unescapePart = (part: string) => (part.startsWith('\\') ? part.slice(1) : part);
const sortUniqueIndexes = (indexes: number[]) => [...new Set(indexes)].sort((a, b) => a - b);
const getNextCharacterIndex = (key: string, index: number) =>
  index + ((key.codePointAt(index) ?? 0) > 0xffff ? 2 : 1);

function createSequenceMatcher(parts: string[]): Matcher {
  const matchers = parts.map(createPartMatcher);
  return (key, indexes) => {
    for (let i = 0; i < matchers.length && indexes.length > 0; i++)
      indexes = matchers[i](key, indexes);
    return indexes;
  };
}

function createPartMatcher(part: string): Matcher {
  if (part === '\\') throw new SyntaxError('it ends in a backslash');
  if (part === '{' || (part.startsWith('[') && !/^\[.+\]$/s.test(part))) {
    throw new SyntaxError(`a ${part[0]} is empty, nested or unclosed`);
  }
  if (part.startsWith('*')) return createWildcardMatcher(part !== '*');
  if (part.startsWith('{')) return createGroupMatcher(part.slice(1, -1));
  if (part === '?') return createCharacterMatcher(() => true);
  if (part.startsWith('[')) {
    const isNegated = part[1] === '!';
    const members = part.slice(isNegated ? 2 : 1, -1).replace(/[\\^[]/g, '\\$&');
    const classPattern = new RegExp(`[${members}]`, 'u');
    return createCharacterMatcher((character) => classPattern.test(character) !== isNegated);
  }
  const text = unescapePart(part);
  return (key, starts) =>
    starts.filter((index) => key.startsWith(text, index)).map((index) => index + text.length);
}

function createCharacterMatcher(isMatch: (character: string) => boolean): Matcher {
  return (key, starts) =>
    starts
      .filter(
        (index) =>
          index < key.length &&
          key[index] !== '/' &&
          isMatch(key.slice(index, getNextCharacterIndex(key, index))),
      )
      .map((index) => getNextCharacterIndex(key, index));
}

function createWildcardMatcher(matchesSlash: boolean): Matcher {
  return (key, starts) => {
    const ends: number[] = [];
    let index = -1;
    for (const start of starts) {
      if (start <= index) continue;
      ends.push((index = start));
      while (index < key.length && (matchesSlash || key[index] !== '/'))
        ends.push((index = getNextCharacterIndex(key, index)));
    }
    return ends;
  };
}

function createGroupMatcher(groupBody: string): Matcher {
  const alternatives: string[][] = [[]];
  for (const part of splitPattern(groupBody)) {
    if (part === ',') alternatives.push([]);
    else alternatives[alternatives.length - 1].push(part);
  }
  const texts = alternatives.map((parts) => parts.join('').trim());
  const isNumeric = texts.some((text) => /^-?\d+\.\.-?\d+$/.test(text));
  const matchers = isNumeric
    ? texts.map(createRangeMatcher)
    : alternatives.map(createSequenceMatcher);
  return (key, starts) => sortUniqueIndexes(matchers.flatMap((matcher) => matcher(key, starts)));
}

/** As in Doris, a range runs in either direction and its numbers have no leading zeros. */
function createRangeMatcher(alternative: string): Matcher {
  const [, first, last] = /^(\d+)(?:\.\.(\d+))?$/.exec(alternative) ?? [];
  // Doris silently ignores such an alternative, and so skips the files that it should match.
  if (first === undefined)
    throw new SyntaxError(`"${alternative}" is not a number or a range from 0 up`);
  const [low, high] = [Number(first), Number(last ?? first)].sort((a, b) => a - b);
  if (high - low >= MAX_RANGE_SIZE)
    throw new SyntaxError(`a range has over ${MAX_RANGE_SIZE} numbers`);
  const isInRange = (digits: string) =>
    /^(0|[1-9]\d*)$/.test(digits) && Number(digits) >= low && Number(digits) <= high;
  const [minLength, maxLength] = [low, high].map((number) => String(number).length);
  const lengths = Array.from(
    { length: maxLength - minLength + 1 },
    (_, extraLength) => minLength + extraLength,
  );
  return (key, starts) =>
    starts.flatMap((index) =>
      lengths
        .map((length) => index + length)
        .filter((end) => end <= key.length && isInRange(key.slice(index, end))),
    );
}
