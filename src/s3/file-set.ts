import type { S3File } from './bucket';

export interface BatchLimits {
  maxBatchFiles: number;
  maxBatchBytes: number;
}

/** Limits the size of a batch's statement and stored file list, regardless of `maxBatchFiles`. */
const MAX_KEY_BYTES = 200_000;

/** A directory with at least this many files does not share a batch with other directories. */
const LARGE_DIRECTORY_FILE_COUNT = 32;

/**
 * Matches text that every Doris version treats literally inside braces. Doris may parse a bare
 * number or `..` as part of a range.
 */
const LITERAL_SUFFIX_PATTERN = /^(?![-\d]*$)(?!.*\.\.)[\w.=/-]+$/;

/**
 * Returns the leading `files` that form one batch. As in Doris, the batch includes the file that
 * reaches `maxBatchBytes`.
 */
export function selectFirstBatch(files: S3File[], limits: BatchLimits): S3File[] {
  let [count, bytes, keyBytes] = [0, 0, 0];
  const keys = files.map(({ key }) => key);
  const maxCount = Math.min(countKeysBeforeLargeDirectory(keys), limits.maxBatchFiles);
  while (count < maxCount && bytes < limits.maxBatchBytes && keyBytes < MAX_KEY_BYTES) {
    bytes += files[count].size;
    keyBytes += Buffer.byteLength(files[count++].key);
  }
  // Binary search for the most keys that one pattern can match exactly. One key is always valid.
  let [validCount, invalidCount] = [Math.min(count, 1), count + 1];
  for (
    let candidateCount = count;
    invalidCount - validCount > 1;
    candidateCount = Math.floor((validCount + invalidCount) / 2)
  ) {
    if (splitCommonPrefix(keys.slice(0, candidateCount))) validCount = candidateCount;
    else invalidCount = candidateCount;
  }
  return files.slice(0, validCount);
}

/**
 * Returns the number of `keys` before the first boundary of a large directory. For a batch that
 * spans directories, Doris lists their common prefix, which may include every key of the job.
 */
function countKeysBeforeLargeDirectory(keys: string[]): number {
  const directories = keys.map((key) => key.slice(0, key.lastIndexOf('/') + 1));
  const isSameDirectory = (index: number, otherIndex: number) =>
    directories[index] === directories[otherIndex];
  const boundaryIndex = directories.findIndex(
    (_, index) =>
      index > 0 &&
      !isSameDirectory(index, index - 1) &&
      (isSameDirectory(index - 1, index - LARGE_DIRECTORY_FILE_COUNT) ||
        isSameDirectory(index, index + LARGE_DIRECTORY_FILE_COUNT - 1)),
  );
  return boundaryIndex < 0 ? keys.length : boundaryIndex;
}

/**
 * Returns a pattern that matches exactly `keys`. Special characters occur only in their common
 * prefix, so Doris finds either all the files or none.
 */
export function buildKeyPattern(keys: string[]): { pattern: string; isPlain: boolean } {
  const { prefix, suffixes } = splitCommonPrefix(keys) ?? { prefix: keys[0], suffixes: [] };
  return {
    pattern:
      prefix.replace(/[\\*?[\]{}]/g, '\\$&') + (suffixes.length ? `{${suffixes.join()}}` : ''),
    isPlain: /^[\w.=/-]*$/.test(prefix) && !/(^|\/)\.{0,2}\//.test(keys[0]),
  };
}

/** Returns the longest usable common prefix, because Doris lists every key that starts with it. */
function splitCommonPrefix(keys: string[]): { prefix: string; suffixes: string[] } | undefined {
  if (keys.length === 1) return { prefix: keys[0], suffixes: [] };
  const [first, last] = [keys[0], keys[keys.length - 1]];
  let length = 0;
  while (length < first.length && first[length] === last[length]) length++;
  while (length > 0 && keys.some((key) => /^[-\d]*$/.test(key.slice(length)))) length--;
  const suffixes = keys.map((key) => key.slice(length));
  // Doris normalizes `//` and `/./`, and would silently skip such a key in a list of several.
  const isValidAlternative = (suffix: string, index: number) =>
    LITERAL_SUFFIX_PATTERN.test(suffix) && !/\/\.?\//.test(keys[index]);
  return suffixes.every(isValidAlternative)
    ? { prefix: first.slice(0, length), suffixes }
    : undefined;
}
