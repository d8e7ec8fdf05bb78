import { afterAll, afterEach, beforeAll, expect, test, vi } from 'vitest';
import { forEachConcurrently } from '../../src/common/async';
import { Bucket, getGreaterKey } from '../../src/s3/bucket';
import { FileFinder } from '../../src/s3/file-finder';
import { parseLocation } from '../../src/s3/location';
import { startS3 } from '../stack';
import { createS3Bucket } from '../support/s3-files';

let s3;
let files;
beforeAll(async () => {
  s3 = await startS3();
  files = await createS3Bucket(s3);
});
afterAll(() => s3.stop());
afterEach(() => void vi.restoreAllMocks());

function openBucket(pattern, secret = s3.secretKey, bucket = files.bucket) {
  const createKeyRef = (key) => ({ name: 's3', key });
  const source = {
    uri: `s3://${bucket}/${pattern}`,
    endpoint: s3.endpoint,
    usePathStyle: true,
    format: 'csv',
    accessKeySecretRef: createKeyRef(s3.accessKey),
    secretKeySecretRef: createKeyRef(secret),
  };
  const credentials = {
    getSecret: async (ref) => ref?.key ?? '',
    getCertificate: async () => undefined,
  };
  return new Bucket(parseLocation(source), source, credentials);
}

/** Creates a finder with a mocked clock, and records the files that it returns as loaded. */
function createLoader(pattern, options = {}) {
  const bucket = openBucket(pattern);
  const list = vi.spyOn(bucket, 'list');
  let now = Date.now();
  vi.spyOn(Date, 'now').mockImplementation(() => now);
  const loaded = new Map();
  const getEtags = async (keys) => new Map([...loaded].filter(([key]) => keys.includes(key)));
  const limits = { maxBatchFiles: 256, maxBatchBytes: 1e9, startAfterKey: '', intervalMs: 1000 };
  const finder = new FileFinder(bucket, { getEtags }, { ...limits, ...options });
  /** Advances the clock by `intervals` poll intervals, and returns the batches found. */
  const advanceAndPoll = async (intervals) => {
    now += intervals * 1000;
    list.mockClear();
    const batches = [];
    while (finder.idleMs === 0) {
      const batch = await finder.findNextBatch([...loaded.keys()].reduce(getGreaterKey, ''));
      batch.forEach(({ key, etag }) => loaded.set(key, etag));
      if (batch.length > 0) batches.push(batch.map(({ key }) => key));
    }
    return batches;
  };
  return { finder, advanceAndPoll, list };
}

test('a multi-page backlog is returned without delay, and then a poll is one request', async () => {
  const keys = Array.from({ length: 1100 }, (_, i) => `many/${String(i).padStart(4, '0')}.csv`);
  await forEachConcurrently(keys, 16, (key) => files.put(key, '1'));
  const { advanceAndPoll, list } = createLoader('many/*.csv');
  const batches = await advanceAndPoll(0);
  expect(batches.flat()).toEqual(keys);
  expect(batches).toHaveLength(5);
  expect(await advanceAndPoll(1)).toEqual([]);
  expect(list.mock.calls.map(([start]) => start)).toEqual(['many/1099.csv']);

  await files.put('many/2000.json', '1');
  // A greater key outside the glob produces no batch, and does not mask matching keys.
  expect([await advanceAndPoll(1), await advanceAndPoll(1)]).toEqual([[], []]);
  await files.put('many/1100.csv', '1');
  expect(await advanceAndPoll(1)).toEqual([['many/1100.csv']]);
  expect(await createLoader('many/*.json', { maxBatchFiles: 1 }).advanceAndPoll(0)).toEqual([
    ['many/2000.json'],
  ]);
});

test('returns late and newly non-empty files once, and skips overwritten files and keys up to startAfterKey', async () => {
  await files.putAll({
    'late/1': 'x',
    'late/3': '',
    'late/5': 'x',
    'late/9/': '',
    'late/9/x': 'x',
  });
  const { advanceAndPoll, finder } = createLoader('late/*', { startAfterKey: 'late/1' });
  expect(await advanceAndPoll(0)).toEqual([['late/5']]);
  await files.putAll({ 'late/0': 'x', 'late/2': 'x', 'late/3': 'x', 'late/5': 'y', 'late/6': 'x' });
  expect(await advanceAndPoll(1)).toEqual([['late/6']]);
  expect(await advanceAndPoll(6)).toEqual([['late/2', 'late/3']]);
  expect(await advanceAndPoll(6)).toEqual([]);
  expect(finder.overwritten).toEqual({ count: 1, exampleKey: 'late/5' });
});

test('keys are listed unchanged, in byte order', async () => {
  const keys = ['odd/ a', 'odd/007', 'odd/a&amp;<b>', 'odd/a+b%20c', 'odd/\uFB01', 'odd/😀'];
  await forEachConcurrently(keys, 4, (key) => files.put(key, 'x'));
  expect((await createLoader('odd/*', { maxBatchFiles: 1 }).advanceAndPoll(0)).flat()).toEqual(
    keys,
  );
});

test('detects the deleted and overwritten files of a batch', async () => {
  await files.putAll({ 'c/1': 'x', 'c/2': 'x', 'c/3': 'x', 'c/4': 'x' });
  const bucket = openBucket('c/*');
  const { objects } = await bucket.list('');
  await Promise.all([files.put('c/2', 'y'), files.delete('c/4')]);
  expect((await bucket.findChangedFiles(objects)).map(({ key }) => key)).toEqual(['c/2', 'c/4']);
});

test('an invalid secret key or bucket stalls with a suggested fix', async () => {
  await expect(openBucket('*', 'wrong-secret').list('')).rejects.toMatchObject({
    reason: 'S3AccessDenied',
  });
  await expect(openBucket('*', s3.secretKey, 'absent').list('')).rejects.toThrow(
    /NoSuchBucket.*Check uri/,
  );
});
