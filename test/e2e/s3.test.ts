import { gzipSync } from 'zlib';
import { describe, expect, test } from 'vitest';
import { quoteText } from '../../src/doris/names';
import {
  cloneJob,
  deleteInsertCount,
  restoreState,
  expectStall,
  omitStatus,
} from '../support/lost-status';
import { useS3Jobs } from '../support/s3-job';

describe('an S3 job', () => {
  const createJob = useS3Jobs();

  test('loads a backlog in consecutive batches, only files after the offset that match the glob', async () => {
    const { job, put, waitForIds, formatOffset } = await createJob({
      properties: { maxInterval: 3600, s3: { maxBatchFiles: 2 } },
    });
    job.spec.properties.offset = formatOffset('1.csv');
    await put(Object.fromEntries([0, 1, 2, 3, 4, 5, 6].map((id) => [`${id}.csv`, `${id},a\n`])));
    await put({ '7.csv': '', '8.csv/': '', '9.csv.tmp': '9,a\n', 'below/9.csv': '9,a\n' });
    job.start();
    await waitForIds(2, 3, 4, 5, 6);
    await job.stop();
    expect(await job.readState()).toMatchObject({
      totals: {
        succeedTaskCount: 3,
        loadStatistic: { scannedRows: 5, fileNumber: 5, fileSize: 20 },
      },
      observation: { currentOffset: formatOffset('6.csv'), endOffset: formatOffset('6.csv') },
    });
  });

  test('reports the age of a pending file as lag, and zero once caught up', async () => {
    const { job, put, waitForIds } = await createJob();
    const readLagSeconds = async () => (await job.readState()).observation.lagSeconds;
    await put({ '1.csv': 'no number,a\n' });
    await job.start().waitForStall();
    expect(await readLagSeconds()).toBeGreaterThan(0);
    await put({ '1.csv': '1,a\n' });
    job.start();
    await waitForIds(1);
    await job.waitUntil(async () => expect(await readLagSeconds()).toBe(0));
  });

  test('starts on an empty prefix, loads late files once, and reports an overwritten one', async () => {
    const { job, put, waitForIds, readIds } = await createJob();
    await job.startAndWait();
    await put({ 'm.csv': '2,a\n' });
    await waitForIds(2);
    await put({ 'a.csv': '1,a\n', 'm.csv': '9,a\n', 'z.csv': '3,a\n' });
    await waitForIds(1, 2, 3);
    await job.stop();
    job.start();
    await job.waitUntil(async () =>
      expect((await job.readState()).observation.jobRuntimeMsg).toMatch(/^Overwritten.*m\.csv/),
    );
    expect(await readIds()).toEqual([1, 2, 3]);
  });

  test('loads keys with special characters, and no similar key twice', async () => {
    const { job, put, waitForIds } = await createJob({ glob: '**.csv' });
    const names = [
      'a b',
      'a,b',
      'a',
      'b',
      '{a,b}',
      "it's",
      'say "a"',
      '*',
      '[a]',
      'a\\b',
      'a+b%20',
      '订单/1',
      '订单/2',
      '😀',
      'a?b#c',
      'a`b',
      'a\nb',
      '$&_',
    ];
    await put(Object.fromEntries(names.map((name, id) => [`${name}.csv`, `${id},a\n`])));
    job.start();
    await waitForIds(...names.keys());
  });

  test("passes the format, the options and the user's SQL to Doris unchanged", async () => {
    const { job, name, put, readRows, waitForIds } = await createJob({
      glob: '*.gz',
      source: { format: 'csv_with_names', options: { column_separator: '|' } },
    });
    job.spec.target.database = name;
    job.spec.sql = `-- from S3()\ninsert into t(word, id) select concat('s3()', f.w), n from s3 ( ) f where n > 1;`;
    await put({ '1.gz': gzipSync('n|w\n1|a\n2|b,c\n') });
    job.start();
    await waitForIds(2);
    expect(await readRows()).toEqual([{ id: '2', word: 's3()b,c' }]);
  });

  test('escapes quotes in options and session variables', async () => {
    const { job, put, readRows, waitForIds } = await createJob({
      source: { options: { column_separator: `'`, enclose: '"', escape: '\\' } },
      properties: { session: { time_zone: `+01:00', query_timeout = '1` } },
    });
    await put({ '1.csv': `1'a,b\n` });
    expect((await job.start().waitForStall()).message).toContain(`+01:00', query_timeout`);
    job.spec.properties.session.time_zone = '+01:00';
    job.start();
    await waitForIds(1);
    expect(await readRows()).toEqual([{ id: '1', word: 'a,b' }]);
  });

  test.each([
    ['an over-long string', '2,far too long\n'],
    ['a failed cast', 'two,a\n'],
  ])(
    'stalls at the file with %s, and resumes once the file is replaced',
    async (_, invalidContent) => {
      const { job, put, waitForIds, readIds } = await createJob();
      await put({ '1.csv': '1,a\n', '2.csv': invalidContent, '3.csv': '3,a\n' });
      expect((await job.start().waitForStall()).message).toMatch(
        /^File "case\d+\/2\.csv" cannot be loaded/,
      );
      expect(await readIds()).toEqual([1]);
      await put({ '2.csv': '2,a\n' });
      job.start();
      await waitForIds(1, 2, 3);
    },
  );

  test('tolerates bad rows up to session.insert_max_filter_ratio, and counts them', async () => {
    const { job, put, waitForIds } = await createJob({
      properties: { session: { insert_max_filter_ratio: '0.5' } },
    });
    await put({ '1.csv': '1,a\ntwo,a\n3,far too long\n4,a\n5,a\n' });
    job.start();
    await waitForIds(1, 4, 5);
    await put({ '2.csv': 'six,a\nseven,a\n8,a\n' });
    expect(await job.waitForStall()).toMatchObject({ reason: 'BadRows' });
    expect((await job.readState()).totals.loadStatistic).toMatchObject({
      scannedRows: 5,
      filteredRows: 2,
    });
  });

  test('redacts the access key and secret key, even in an error from Doris', async () => {
    const { job, put, control } = await createJob();
    const { accessKey, secretKey } = job.logins;
    const message = `Syntax error by ${accessKey} near 's3.secret_key' = ${quoteText(
      secretKey,
    ).slice(0, -3)}`;
    await control.inject({ kind: 'fail', on: 'insert', message });
    await put({ '1.csv': '1,a\n' });
    expect((await job.start().waitForStall()).message).toContain('Syntax error by ***');
    const allOutput = job.output + JSON.stringify(await job.readState());
    expect(allOutput).not.toContain(accessKey);
    expect(allOutput).not.toContain('hidden');
  });

  test('loads no file twice after its status is lost or outdated, or under a second job name', async () => {
    const { job, put, waitForIds, formatOffset } = await createJob();
    job.spec.properties.offset = formatOffset('0.csv');
    await put({ '1.csv': '1,a\n' });
    job.start();
    await waitForIds(1);
    const olderState = await job.readState();
    await put({ '2.csv': '2,a\n' });
    await waitForIds(1, 2);
    await job.stop();
    await put({ '3.csv': '3,a\n' });
    const latestState = await job.readState();

    const second = cloneJob(job, 'second');
    await expectStall(second, 'TableClaimed').finally(() => second.dispose());
    await expectStall(restoreState(job, olderState), 'CheckpointOutdated');
    await expectStall(restoreState(job, omitStatus(latestState)), 'CheckpointLost');
    expect(await expectStall(restoreState(job), 'CheckpointLost')).toContain(formatOffset('2.csv'));
    job.spec.properties.offset = latestState.observation.currentOffset;
    job.start();
    await waitForIds(1, 2, 3);
    await job.stop();

    // A restore gives the job a new uid.
    await put({ '4.csv': '4,a\n' });
    restoreState(job, { ...(await job.readState()), uid: 'restored' }).start();
    await waitForIds(1, 2, 3, 4);
  });

  test('counts its earlier INSERTs at startup, and can skip late files after a restore', async () => {
    const { job, name, sql, put, waitForIds, formatOffset } = await createJob();
    await put({ '2.csv': '2,a\n' });
    job.start();
    await waitForIds(2);
    await job.stop();
    await (await deleteInsertCount(job, sql, name)).startAndWait();
    await job.stop();
    const olderState = await job.readState();
    expect(await expectStall(restoreState(job), 'CheckpointLost')).toContain(formatOffset('2.csv'));

    await put({ '1.csv': '1,a\n' });
    restoreState(job, olderState).start();
    await waitForIds(1, 2);
    await job.stop();
    await put({ '3.csv': '3,a\n' });
    job.spec.properties.offset = formatOffset('2.csv');
    restoreState(job, olderState).start();
    await waitForIds(1, 2, 3);
  });

  test('check lists every problem at once', async () => {
    const { job, name, put } = await createJob();
    await put({ '1.csv': '1,a\n' });
    expect(await job.runCommand('check', job.manifestFile)).toMatchObject({ code: 0 });
    job.spec.sql = `INSERT INTO ${name}.absent SELECT * FROM S3()`;
    job.spec.properties.session = { no_such_variable: '1' };
    job.logins.secretKey = 'wrong-secret';
    const { code, output } = await job.runCommand('check', job.manifestFile);
    expect(code).not.toBe(0);
    for (const cause of ['.`absent`', 'no_such_variable', 's3:ListBucket']) {
      expect(output).toContain(cause);
    }
  });
});

describe('on the profile of Doris 1.2, an S3 job', () => {
  const createJob = useS3Jobs('1.2');

  test("loads JSON lines with credentials from the SDK's default providers", async () => {
    const source = { format: 'json', accessKeySecretRef: undefined, secretKeySecretRef: undefined };
    const { job, put, waitForIds } = await createJob({ glob: '*.json', source });
    await put({
      '1.json': '{"id":1,"word":"a"}\n{"id":2,"word":"b"}\n',
      '2.json': '{"id":3,"word":"c"}',
    });
    job.env = {
      AWS_ACCESS_KEY_ID: job.logins.accessKey,
      AWS_SECRET_ACCESS_KEY: job.logins.secretKey,
    };
    job.start();
    await waitForIds(1, 2, 3);
  });
});
