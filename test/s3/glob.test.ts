import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { compareKeys } from '../../src/s3/bucket';
import { selectFirstBatch, buildKeyPattern } from '../../src/s3/file-set';
import { parseGlob } from '../../src/s3/glob';
import { parseStartAfterKey, parseLocation } from '../../src/s3/location';

describe("the glob follows Doris's grammar", () => {
  test.each([
    [
      'd/*.csv',
      'd/',
      ['d/a.csv', 'd/.csv', 'd/订单 1.csv'],
      ['d/e/a.csv', 'd/a.csv.tmp', 'd/aXcsv'],
    ],
    ['d/**.csv', 'd/', ['d/a.csv', 'd/e/f/a.csv', 'd/a\nb.csv'], ['e/a.csv']],
    ['f?.csv', 'f', ['f1.csv', 'f😀.csv'], ['f.csv', 'f10.csv', 'f/.csv']],
    ['f[a-c^].csv', 'f', ['fb.csv', 'f^.csv'], ['fd.csv']],
    ['f[!0-9]x', 'f', ['fax'], ['f1x', 'f/x']],
    ['{a,b*,c/d}.csv', '', ['a.csv', 'bcd.csv', 'c/d.csv'], ['ab.csv', 'a,b.csv']],
    ['p_{1..3,5,9..7}', 'p_', ['p_2', 'p_5', 'p_8'], ['p_4', 'p_12']],
    ['p_{08..10}', 'p_', ['p_8', 'p_10'], ['p_08']],
    ['a\\*\\{b\\}/(c)+$*', 'a*{b}/(c)+$', ['a*{b}/(c)+$1'], ['aX{b}/(c)+$1']],
    ['one.csv', 'one.csv', ['one.csv'], ['one.csv2']],
  ])('%s', (pattern, prefix, matching, others) => {
    const glob = parseGlob(pattern);
    expect(glob.prefix).toBe(prefix);
    expect([...matching, ...others].filter(glob.matches)).toEqual(matching);
  });

  test('many wildcards do not cause exponential backtracking', () => {
    const { matches } = parseGlob(`${'*_'.repeat(30)}${'{a,a}'.repeat(60)}.csv`);
    const key = `${'_'.repeat(900)}${'a'.repeat(60)}`;
    expect([`${key}.csv`, `${key}.tmp`].map(matches)).toEqual([true, false]);
  });

  test.each(['a{b', 'a[b', 'a\\', '{a,{b,c}}', '{1..3,x}', '{-1..2}', '{0..999999999}', '[z-a]'])(
    '%s is rejected',
    (pattern) => expect(() => parseGlob(pattern)).toThrow(SyntaxError),
  );
});

describe('the location', () => {
  const parseFields = (fields) => parseLocation({ format: 'csv', usePathStyle: false, ...fields });

  test.each([
    [{ uri: 's3://b/d/*', region: 'eu-west-1' }, 'https://s3.eu-west-1.amazonaws.com', 'eu-west-1'],
    [
      { uri: 'https://b.s3.us-west-1.amazonaws.com/d/*' },
      'https://s3.us-west-1.amazonaws.com',
      'us-west-1',
    ],
    [{ uri: 'http://minio:9000/b/d/*', usePathStyle: true, region: 'r' }, 'http://minio:9000', 'r'],
    [{ uri: 'oss://b/d/*', endpoint: 'store.example/', region: 'r' }, 'https://store.example', 'r'],
  ])('is read from %j', (fields, endpoint, region) => {
    expect(parseFields(fields)).toMatchObject({
      endpoint,
      region,
      bucket: 'b',
      glob: { prefix: 'd/' },
    });
  });

  test('a uri that could never match a file is rejected', () => {
    expect(() => parseFields({ uri: 's3://b/d/' })).toThrow('is a prefix without a file pattern');
    expect(() => parseFields({ uri: 'b/d/*.csv' })).toThrow('must have the form');
    expect(() => parseFields({ uri: 's3://b/{a' })).toThrow('spec.source.s3.uri cannot be parsed');
  });

  test('an offset that is not a plain object key is rejected', () => {
    const location = parseFields({ uri: 's3://b/d/*' });
    expect(parseStartAfterKey('{"fileName":"d/1.csv"}', location)).toBe('d/1.csv');
    for (const offset of ['{"file":"d/1.csv"}', '{"fileName":"s3://b/d/1.csv"}']) {
      expect(() => parseStartAfterKey(offset, location)).toThrow('properties.offset');
    }
  });
});

describe('a batch', () => {
  const limits = { maxBatchFiles: 256, maxBatchBytes: 100 };
  const createFiles = (keys, size = 1) => keys.map((key) => ({ key, size, etag: '' }));
  const getBatchKeys = (files, batchLimits = limits) =>
    selectFirstBatch(files, batchLimits).map(({ key }) => key);

  test('ends at maxBatchFiles, or with the file that exceeds maxBatchBytes', () => {
    const keys = ['a', 'b', 'c', 'd'];
    expect(getBatchKeys(createFiles(keys), { ...limits, maxBatchFiles: 2 })).toEqual(['a', 'b']);
    expect(getBatchKeys(createFiles(keys, 40))).toEqual(['a', 'b', 'c']);
    expect(getBatchKeys(createFiles(keys, 500))).toEqual(['a']);
  });

  test('spans small directories, but not the boundary of a large one', () => {
    const createDirectoryKeys = (name, count) =>
      Array.from({ length: count }, (_, i) => `${name}/${i}.csv`);
    const getBatchSize = (...directories) => getBatchKeys(createFiles(directories.flat())).length;
    expect(
      getBatchSize(
        createDirectoryKeys('a', 3),
        createDirectoryKeys('b', 31),
        createDirectoryKeys('c', 3),
      ),
    ).toBe(37);
    expect(getBatchSize(createDirectoryKeys('a', 3), createDirectoryKeys('b', 32))).toBe(3);
    expect(getBatchSize(createDirectoryKeys('a', 32), createDirectoryKeys('b', 3))).toBe(32);
  });

  test('allows special characters in a shared directory, but not in a file name', () => {
    expect(getBatchKeys(createFiles(['订 单/1.csv', '订 单/2.csv', '订 单/a,b.csv']))).toHaveLength(
      2,
    );
    expect(buildKeyPattern(['订 单/1.csv', '订 单/2.csv'])).toEqual({
      pattern: '订 单/{1.csv,2.csv}',
      isPlain: false,
    });
  });

  test('has no glob alternative that Doris would parse as a number', () => {
    expect(buildKeyPattern(['d/001', 'd/002']).pattern).toBe('d{/001,/002}');
  });

  test('has a pattern that matches its files and no other', () => {
    const key = fc.stringOf(fc.constantFrom(...'aab01./-,{}*?[]\\ é😀'), {
      minLength: 1,
      maxLength: 5,
    });
    const property = fc.property(fc.uniqueArray(key, { minLength: 1 }), key, (suffixes, prefix) => {
      const keys = suffixes.map((suffix) => prefix + suffix).sort(compareKeys);
      const batch = getBatchKeys(createFiles(keys));
      expect(batch).not.toHaveLength(0);
      expect(keys.filter(parseGlob(buildKeyPattern(batch).pattern).matches)).toEqual(batch);
    });
    fc.assert(property, { seed: 7, numRuns: 2000 });
  });
});
