import { gzipSync } from 'zlib';
import { CreateBucketCommand, PutObjectCommand, S3Client } from '@aws-sdk/client-s3';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { Client, openClient } from '../doris-conformance/client';
import { Doris, startDoris, startS3 } from '../stack';

const FILES = {
  'csv/a1.csv': '1,one\n2,\\N\n',
  'csv/a2.csv': '3\n4,four,extra\n',
  'csv/b{1}.csv': '5,five\n',
  'csv/deep/a3.csv': '6,six\n',
  'csv/empty.csv': '',
  'named.csv.gz': gzipSync('ID,Name\n7,"a,b"\n'),
  'quotes.csv': '1,"a ""b"",\nc"\r\n',
  'keys.json': '{"id":1,"userName":"ann"}\n{"other":2}\n{"id":3,"us\n',
  'rows.json': '{"id":8,"tags":[1]}\n{"id":9}\n',
};

let doris: Doris, client: Client, s3: Awaited<ReturnType<typeof startS3>>;

beforeAll(async () => {
  [doris, s3] = await Promise.all([startDoris({ version: '4.x' }), startS3()]);
  client = await openClient(doris);
  const credentials = { accessKeyId: s3.accessKey, secretAccessKey: s3.secretKey };
  const s3Client = new S3Client({
    endpoint: s3.endpoint,
    region: 'us-east-1',
    forcePathStyle: true,
    credentials,
  });
  await s3Client.send(new CreateBucketCommand({ Bucket: 'files' }));
  for (const [Key, Body] of Object.entries(FILES))
    await s3Client.send(new PutObjectCommand({ Bucket: 'files', Key, Body: Buffer.from(Body) }));
  s3Client.destroy();
});

afterAll(async () => {
  await client.close();
  await Promise.all([doris.stop(), s3.stop()]);
});

function buildS3Call(glob: string, extraProperties = {}) {
  const properties = {
    uri: `s3://files/${glob}`,
    's3.endpoint': s3.endpoint,
    's3.region': 'us-east-1',
    's3.access_key': s3.accessKey,
    's3.secret_key': s3.secretKey,
    use_path_style: 'true',
    format: 'csv',
    column_separator: ',',
    ...extraProperties,
  };
  return `S3(${Object.entries(properties).map((pair) =>
    pair.map((text) => JSON.stringify(text)).join(' = '),
  )})`;
}

test.each([
  ['csv/*.csv', '12345'],
  ['csv/**.csv', '123456'],
  ['csv/a?.csv', '1234'],
  ['csv/a[!1].csv', '34'],
  ['csv/a{2..9}.csv', '34'],
  ['{csv/a1.csv,csv/gone.csv,csv/deep/a3.csv}', '126'],
  ['csv/b\\{1\\}.csv', '5'],
])('the pattern %s reads the rows %s', async (glob, keys) => {
  expect((await client.queryRows(`SELECT c1 FROM ${buildS3Call(glob)} ORDER BY c1`)).join('')).toBe(
    keys,
  );
});

test('INSERT casts the fields, pads short lines and truncates long ones', async () => {
  const table = await client.createTable();
  await client.runSql(`INSERT INTO ${table} SELECT * FROM ${buildS3Call('csv/a*')}`);
  expect(await client.queryRows(`SELECT * FROM ${table} ORDER BY k`)).toEqual([
    ['1', 'one'],
    ['2', null],
    ['3', null],
    ['4', 'four'],
  ]);
});

test('column names come from the CSV header, csv_schema or JSON keys', async () => {
  const selectAll = (glob: string, extraProperties = {}) =>
    client.runSql(`SELECT * FROM ${buildS3Call(glob, extraProperties)}`);
  expect(await selectAll('named.csv.gz', { format: 'csv_with_names', enclose: '"' })).toEqual([
    { id: '7', name: 'a,b' },
  ]);
  expect(await selectAll('csv/b*', { csv_schema: 'p:decimal(4,2);n:int' })).toEqual([
    { p: '5.00', n: null },
  ]);
  expect(await selectAll('rows.json', { format: 'json', read_json_by_line: 'true' })).toEqual([
    { id: '8', tags: '[1]' },
    { id: '9', tags: null },
  ]);
});

test('enclose keeps doubled quotes unless escape is set', async () => {
  const readRows = (extraProperties) =>
    client.queryRows(`SELECT c2 FROM ${buildS3Call('quotes.csv', extraProperties)}`);
  expect(await readRows({ enclose: '"' })).toEqual([['a ""b"",\nc']]);
  expect(await readRows({ enclose: '"', escape: '\\' })).toEqual([['a "b",\nc']]);
});

test('a JSON key with upper-case letters needs jsonpaths, which map to unpruned columns only', async () => {
  const readRows = (columns: string, extraProperties = {}) =>
    client.queryRows(
      `SELECT ${columns} FROM ${buildS3Call('keys.json', { format: 'json', ...extraProperties })}`,
    );
  const jsonpaths = '["$.id","$.userName"]';
  expect(await readRows('id, userName')).toEqual([
    ['1', null],
    [null, null],
  ]);
  expect(await readRows('id, userName', { jsonpaths })).toEqual([['1', 'ann']]);
  expect(await readRows('userName', { jsonpaths })).toEqual([['1']]);
});

test('a pattern without matches returns only __dummy_col, and its INSERT records no label', async () => {
  const table = await client.createTable();
  await client.runSql(
    `INSERT INTO ${table} WITH LABEL none (v) SELECT __dummy_col FROM ${buildS3Call('gone.csv')}`,
  );
  expect(await client.getLabelState('none')).toBe('UNKNOWN');
  await expect(client.runSql(`SELECT c1 FROM ${buildS3Call('gone.csv')}`)).rejects.toThrow(
    "Unknown column 'c1'",
  );
});

test('rejects a wrong secret key and a format that is not modelled', async () => {
  await expect(
    client.runSql(`SELECT * FROM ${buildS3Call('csv/*', { 's3.secret_key': 'wrong' })}`),
  ).rejects.toThrow(/signature/i);
  await expect(
    client.runSql(`SELECT * FROM ${buildS3Call('csv/*', { format: 'parquet' })}`),
  ).rejects.toThrow('does not model');
});
