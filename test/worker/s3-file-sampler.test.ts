import { gzipSync } from 'zlib';
import { expect, test, vi } from 'vitest';
import { StallError } from '../../src/common/errors';
import { FileSampler } from '../../src/worker/statements/s3/file-sampler';

/** Needs one whole line. */
const format = { parseSample: (text: string) => (text.includes('\n') ? text : undefined) };

function createSampler(content: Buffer) {
  const bucket = { readPrefix: vi.fn(async (_file, size) => content.subarray(0, size)) };
  const doris = { capabilities: { variables: new Set() }, query: async () => [{ c1: 'id,word' }] };
  const sampler = new FileSampler(doris, bucket, { options: {}, buildCall: async () => 'S3()' });
  const sampleFile = () => sampler.sampleFile({ key: 'a.csv', size: content.length }, format);
  return { bucket, sampleFile };
}

test('reads a longer prefix only while the first row is incomplete', async () => {
  const { bucket, sampleFile } = createSampler(Buffer.from(`${'a'.repeat(40_000)}\n`.repeat(50)));
  expect(await sampleFile()).toMatchObject({ isComplete: false });
  expect(bucket.readPrefix.mock.calls.map(([, size]) => size)).toEqual([2 ** 15, 2 ** 18]);
});

test('decompresses only a prefix of a small gzip file with large content', async () => {
  const { sampleFile } = createSampler(gzipSync('1,a\n'.repeat(1_000_000)));
  const { sample, isComplete, properties } = await sampleFile();
  expect(sample.length).toBeLessThan(2 ** 16);
  expect({ isComplete, properties }).toEqual({
    isComplete: false,
    properties: { compress_type: 'gz' },
  });
});

test('gets the lines from Doris once s3:GetObject is denied', async () => {
  const { bucket, sampleFile } = createSampler(Buffer.from('unreadable\n'));
  bucket.readPrefix.mockImplementation(() =>
    Promise.reject(new StallError('S3AccessDenied', '403')),
  );
  for (let count = 0; count < 2; count++) expect((await sampleFile()).sample).toBe('id,word\n');
  expect(bucket.readPrefix).toHaveBeenCalledTimes(1);
});

test('rejects UTF-16, with or without a BOM', async () => {
  for (const text of ['\ufeffid\n', 'id\n']) {
    const { sampleFile } = createSampler(Buffer.from(text, 'utf16le'));
    await expect(sampleFile()).rejects.toThrow('UTF-16');
  }
});
