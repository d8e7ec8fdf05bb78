import { expect, test } from 'vitest';
import { isLoadable } from '../../src/s3/file-finder';
import { parseGlob } from '../../src/s3/glob';

const canLoad = (pattern: string, key: string) =>
  isLoadable(parseGlob(pattern), { key, size: 1, etag: '' });

test.each([
  'out/_temporary/0/_temporary/attempt_1/part-0.csv',
  'out/.spark-staging-4f2a/day=1/part-0.csv',
  'out/__magic_job-1/tasks/part-0.csv.pending',
  'out/.hive-staging_hive_2022/-ext-10000/000000_0',
  'out/_SUCCESS',
  'out/.part-0.csv.crc',
  'out/.part-0-0.inprogress.4f2a',
  'out/part-0.csv._COPYING_',
  'out/events.1656633600.tmp',
  'out/_spark_metadata/0',
  'out/_delta_log/00000.json',
  'out/_committed_123',
])('skips the working file %s', (key) => expect(canLoad('out/**', key)).toBe(false));

test.each([
  'out/part-0.csv',
  'out/_orders.csv',
  'out/_day=1/part-0.csv',
  'out/.hidden/part-0.csv',
  'out/not_temporary/part-0.csv',
  'out/tmp/a.tmpl.csv',
])('loads the data file %s', (key) => expect(canLoad('out/**', key)).toBe(true));

test.each([
  ['_temporary/**.csv', '_temporary/0/a.csv', true],
  ['**/_temporary/**', 'out/_temporary/a.csv', true],
  ['{final,_temporary}/*.csv', '_temporary/a.csv', true],
  ['*.{csv,tmp}', 'a.tmp', true],
  ['.spark-staging-*/*', '.spark-staging-1/a.csv', true],
  ['_temporary/**', '_temporary/.a.csv.crc', false],
  ['my_temporary/**', 'my_temporary/_temporary/a.csv', false],
])('the glob %s loads %s: %s', (pattern, key, expected) => {
  expect(canLoad(pattern, key)).toBe(expected);
});
