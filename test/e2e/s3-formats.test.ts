import { deflateSync, gzipSync } from 'zlib';
import { describe, expect, test } from 'vitest';
import { useS3Jobs } from '../support/s3-job';

const BOM = '\ufeff';
/** Longer than the worker's sample, so that only Doris reads the rows after it. */
const BLANK_LINES = '\n'.repeat(40_000);

const getWords = async (rows) => (await rows()).map(({ word }) => word);

describe('on Doris 4, an S3 job', () => {
  const createJob = useS3Jobs();

  test('reads quoted CSV, skips temporary files, and stalls at a row with extra fields', async () => {
    const { job, put, readRows, waitForIds } = await createJob({
      glob: '**',
      select: 'SELECT c1, c2 FROM S3()',
    });
    await put({
      'a.csv': '1,"a, b",x\n"2","say ""a""",x\n3,"a\nb",x\n4,5" disk,x\n',
      'b.csv': `${BOM}5,"c,d",x\r\n6,,"x"\r\n`,
      'c.csv': '7,cr,x\r8,cr,x\r',
      'd.csv.gz': gzipSync(''),
      'e-without-suffix': gzipSync('9,"e,f",x\n'),
      '_temporary/0/a.csv': '1,copy,x\n',
      '.a.csv.crc': 'crc',
    });
    job.start();
    await waitForIds(1, 2, 3, 4, 5, 6, 7, 8, 9);
    expect(await getWords(readRows)).toEqual([
      ...['a, b', 'say "a"', 'a\nb', '5" disk', 'c,d', '', 'cr', 'cr', 'e,f'],
    ]);

    await put({ 'f.csv': `10,a,x\n${BLANK_LINES}11,a, b,x\n` });
    expect(await job.waitForStall()).toMatchObject({
      reason: 'BadRows',
      message: expect.stringMatching(/f\.csv.* 1 of 2 rows have more than the 3 fields/),
    });
    // A non-strict session filters that row, but still rejects an unclosed quote that spans rows.
    job.spec.properties.session = { insert_max_filter_ratio: '0.5' };
    job.start();
    await waitForIds(1, 2, 3, 4, 5, 6, 7, 8, 9, 10);
    await put({ 'g.csv': '12,a,x\n13,a,x\n14,"a,x\n15,a,x\n' });
    expect((await job.waitForStall()).message).toMatch(/g\.csv.* rows have quotes that Doris/);
    expect((await job.readState()).totals.loadStatistic).toMatchObject({ filteredRows: 1 });
  });

  test('reads each file by its own header, also after a restart', async () => {
    const { job, put, readRows, waitForIds } = await createJob({
      glob: '*',
      source: { format: 'csv_with_names' },
    });
    // These names are not the target's, so the first header determines the column order of `*`.
    await put({
      '1.csv': 'n,text\n1,a\n',
      '2.csv': `${BOM}"Text","N"\r\nb,2\r\n`,
      '3.csv': '\ntext, n\nc,3\n',
      '4.csv.deflate': deflateSync('text,n\n"d,e",4\n'),
      '5.csv': 'n,text\n',
    });
    // More layouts than fit in one statement.
    const moreIds = Array.from({ length: 14 }, (_, index) => 10 + index);
    for (const id of moreIds) await put({ [`5-${id}.csv`]: `${'\n'.repeat(id)}n,text\n${id},z\n` });
    job.start();
    await waitForIds(1, 2, 3, 4, ...moreIds);
    await job.stop();
    await put({ '6.csv': 'text,n\n7,6\n', '7.csv': 'n,renamed\n7,g\n' });
    expect((await job.start().waitForStall()).message).toMatch(
      /7\.csv.*no column "text".*"renamed"/,
    );
    expect(await getWords(readRows)).toEqual([
      'a',
      'b',
      'c',
      'd,e',
      '7',
      ...moreIds.map(() => 'z'),
    ]);
  });

  test('reads JSON keys with uppercase letters or escapes, and NULL for absent keys', async () => {
    const { job, put, readRows, waitForIds } = await createJob({
      glob: '*',
      source: { format: 'json' },
      select: 'SELECT id, coalesce(f.username, `名`, lateKey) AS alias FROM S3() f ORDER BY alias',
    });
    await put({ '1.json': `{"id":1}\n${BLANK_LINES}{"id":2,"lateKey":"late"}\n` });
    job.start();
    await waitForIds(1, 2);
    await put({
      '2.json': '{"id":3}\n{"id":4,"userName":"ann"}\n{"id":5,"\\u540d":"li"}\n',
      '3.json': `${BOM}{"USERNAME":"bob","id":6}\r\n`,
    });
    await waitForIds(1, 2, 3, 4, 5, 6);
    expect(await getWords(readRows)).toEqual([null, 'late', null, 'ann', 'li', 'bob']);

    await put({ '4.json': '{"id":7}\n{"id":8,"userNa\n{"id":9}\n' });
    expect((await job.waitForStall()).message).toMatch(/4\.json.* 1 of 3 rows have invalid JSON/);
  });

  test('stalls at JSON rows after the sample that Doris would misread or drop', async () => {
    const { job, put, readRows, waitForIds } = await createJob({
      glob: '*',
      source: { format: 'json' },
      select: 'SELECT coalesce(id, 0), username FROM S3()',
    });
    await put({
      '1.json': `{"id":1}\n${BLANK_LINES}{"id":2,"userName":"ann"}\n{"id":3,"a":{"USERNAME":1}}\n`,
      '2.json': `{"id":4}\n${BLANK_LINES}{"heartbeat":1}\n`,
    });
    expect((await job.start().waitForStall()).message).toMatch(/1\.json.*"username".*letter case/);

    job.spec.sql = job.spec.sql.replace('username', 'userName');
    job.start();
    await waitForIds(1, 2, 3);
    expect((await job.waitForStall()).message).toMatch(
      /2\.json.* 1 of 2 rows have none of the keys/,
    );

    // Now the statement itself omits that row.
    job.spec.sql += ' WHERE id IS NOT NULL';
    job.start();
    await waitForIds(1, 2, 3, 4);
    expect(await getWords(readRows)).toEqual([null, 'ann', null, null]);
  });
});

describe('on Doris 2.1, which keeps enclosing quotes, an S3 job', () => {
  const createJob = useS3Jobs('2.1');

  test('reads quoted CSV with a schema, and stalls where Doris would split a field', async () => {
    const { job, put, readRows, waitForIds } = await createJob({
      source: { options: { csv_schema: 'id:int;word:string' } },
    });
    await put({ '1.csv': '"1","a, b"\n2,"say ""a"""\n', '2.csv': `${BOM}3,"c"\n` });
    job.start();
    await waitForIds(1, 2, 3);
    expect(await getWords(readRows)).toEqual(['a, b', 'say "a"', 'c']);
    await put({ '3.csv': '4,"""a"",b"\n' });
    expect((await job.waitForStall()).message).toMatch(/3\.csv.*all of RFC 4180 from 3\.1/);
  });
});
