import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { InvalidRowError } from '../../src/cdc/row-encoder';
import { replacementCounts } from '../../src/cdc/values';
import {
  captureTable,
  CaptureOptions,
  Change,
  getKey,
  readKeys,
  readTable,
} from '../support/source-harness';
import { describeTables, usePostgres } from './support';
import {
  createArrayCase,
  toKeyCase,
  buildNullableSql,
  SCALARS,
  TypeCase,
  USER_TYPES,
} from './type-cases';

// Server defaults that would change or break the text output of each kind of value.
const pg = usePostgres({
  settings: {
    DateStyle: 'German',
    IntervalStyle: 'sql_standard',
    TimeZone: 'Pacific/Chatham',
    extra_float_digits: -5,
    bytea_output: 'escape',
    array_nulls: 'off',
    standard_conforming_strings: 'off',
    escape_string_warning: 'off',
  },
});
const STANDARD_SETTINGS = `SET DateStyle = ISO; SET IntervalStyle = iso_8601; SET TimeZone = UTC;
  SET extra_float_digits = 1; SET bytea_output = hex; SET array_nulls = on; SET jit = off`;

const SEED = Number(process.env.SEED ?? 20220701);
const ALL = [...SCALARS, ...SCALARS.map(createArrayCase)];
const sortByRowNumber = (lines) => [...lines].sort((a, b) => a.n - b.n);
const formatType = (type) =>
  Object.values(type)
    .map((part) => (typeof part === 'object' ? formatType(part) : part))
    .join(' ');

interface Shape {
  key: TypeCase[];
  others: TypeCase[];
}

/** Creates and populates the tables, and compares snapshot, WAL and re-read with a SQL query. */
async function expectExactCopies(shapes: Shape[], rowCount: number) {
  await pg.sql(`${STANDARD_SETTINGS}; ${USER_TYPES}`);
  const tables = shapes.map(({ key, others }, t) => ({
    name: `t${t}`,
    keySize: key.length,
    columns: [...key.map(toKeyCase), ...others].map((typeCase, i) => ({
      ...typeCase,
      name: `c${i}`,
    })),
  }));
  for (const { name, keySize, columns } of tables) {
    const key = columns.slice(0, keySize).map((column) => column.name);
    const definitions = columns.map((column) => `${column.name} ${column.type}`).reverse();
    await pg.sql(`CREATE TABLE ${name} (n serial, ${definitions}, PRIMARY KEY (${key}))`);
  }
  const job = await pg.startJob({ supportsNonFinite: true });
  for (const [t, { name, keySize, columns }] of tables.entries()) {
    const row = fc.tuple(
      ...columns.map(({ values }, i) => (i < keySize ? values : fc.option(values))),
    );
    const rows = fc.sample(row, { seed: SEED + t, numRuns: rowCount });
    const tuples = rows.map(
      (values, r) => `(${values.map((_, i) => `$${r * values.length + i + 1}`)})`,
    );
    await pg.sql(
      `INSERT INTO ${name} (${columns.map((c) => c.name)}) VALUES ${tuples} ON CONFLICT DO NOTHING`,
      rows.flat(),
    );
  }
  const changes = (await job.readChanges()) as Change[];

  for (const { name, columns } of tables) {
    const table = job.tables.find(({ source }) => source.name === name) ?? job.tables[0];
    const typeList = columns
      .map(({ type }) => type)
      .slice(0, 3)
      .join();
    expect(table.source.columns.slice(1).map(({ type }) => formatType(type))).toEqual(
      columns.map(({ doris }) => doris).reverse(),
    );
    const list = columns.map((c) => `${buildNullableSql(c.name, c.expected(c.name))} AS ${c.name}`);
    const expected = await pg.sql(`SELECT n, ${list} FROM ${name} ORDER BY n`);
    const logged = changes.filter((change) => change.table === name).map(({ line }) => line);
    const keys = expected.map((line) => getKey(table, line));
    expect(
      sortByRowNumber(await readTable(job.source, table, 4)),
      `snapshot of ${typeList}`,
    ).toEqual(expected);
    expect(logged, `log of ${typeList}`).toEqual(expected);
    expect(sortByRowNumber(await readKeys(job.source, table, keys)), `keys of ${typeList}`).toEqual(
      expected,
    );
  }
}

describe("snapshot, WAL and re-read return the source's values", () => {
  it('for every type and its array', () =>
    expectExactCopies([{ key: [SCALARS[3]], others: ALL }], 150));

  it('with each type as the key', () =>
    expectExactCopies(
      ALL.filter(({ isOrdered }) => isOrdered).map((key) => ({ key: [key], others: [] })),
      14,
    ));

  it('for generated tables with composite keys', () => {
    const shape = fc.record({
      key: fc.array(fc.constantFrom(...SCALARS.filter(({ isOrdered }) => isOrdered)), {
        minLength: 2,
        maxLength: 3,
      }),
      others: fc.array(fc.constantFrom(...ALL), { maxLength: 5 }),
    });
    return expectExactCopies(fc.sample(shape, { seed: SEED, numRuns: 30 }), 40);
  });
});

async function copyValue(
  type: string,
  value: string,
  options: CaptureOptions & { url?: string; isKey?: boolean } = {},
) {
  await pg.sql(`${STANDARD_SETTINGS}; DROP TABLE IF EXISTS t;
    CREATE TABLE t (id int DEFAULT 7, v ${type}, PRIMARY KEY (${options.isKey ? 'v' : 'id'}))`);
  await pg.sql('INSERT INTO t (v) VALUES ($1)', [value]);
  const source = await pg.open({
    jdbcUrl: `jdbc:postgresql://127.0.0.1:${pg.server.port}/${options.url ?? ''}`,
  });
  const [line] = await readTable(
    source,
    captureTable((await describeTables(source, ['t']))[0], options),
  );
  return line.v;
}

describe('values that Doris cannot represent', () => {
  it('clamps infinite dates to the nearest bound, and counts them', async () => {
    const before = replacementCounts.infinite_date;
    expect(await copyValue('date[]', '{-infinity,infinity}')).toEqual(['0000-01-01', '9999-12-31']);
    expect(await copyValue('timestamptz(2)', 'infinity')).toBe('9999-12-31 23:59:59.99');
    expect(await copyValue('timestamp', '-infinity')).toBe('0000-01-01 00:00:00');
    expect(replacementCounts.infinite_date - before).toBe(4);
    await expect(copyValue('date', 'infinity', { isKey: true })).rejects.toBeInstanceOf(
      InvalidRowError,
    );
  });

  it.each([
    ['', undefined],
    ['?timezone=Asia/Shanghai', 'Asia/Shanghai'],
    ['', 'Asia/Shanghai'],
  ])('clamps and counts the ends of the range with the URL "%s" in %s', async (url, timeZone) => {
    await pg.sql(
      'CREATE TABLE t (id int PRIMARY KEY, low timestamptz, high timestamptz(3), rounded timestamp(0))',
    );
    const jdbcUrl = `jdbc:postgresql://127.0.0.1:${pg.server.port}/${url}`;
    const job = await pg.startJob({ source: await pg.open({ jdbcUrl }), timeZone });
    const before = replacementCounts.infinite_date;
    const [low, high] = timeZone ? ['+15', '+00'] : ['+08', '-08'];
    await pg.sql(`INSERT INTO t VALUES
      (1, '0001-01-01${low}', '9999-12-31 23:59:59${high}', '9999-12-31 23:59:59.999999')`);
    const expected = {
      id: 1,
      low: '0000-01-01 00:00:00',
      high: '9999-12-31 23:59:59.999',
      rounded: '9999-12-31 23:59:59',
    };
    expect(await job.readChanges()).toMatchObject([{ line: expected }]);
    expect(await readTable(job.source, job.tables[0])).toEqual([expected]);
    expect(replacementCounts.infinite_date - before).toBe(6);
  });

  it('keeps the elements of an array whose lower bound is not 1', async () => {
    await pg.sql('CREATE TABLE t (id int PRIMARY KEY, numbers int[], texts text[])');
    const job = await pg.startJob();
    await pg.sql(`${STANDARD_SETTINGS};
      INSERT INTO t VALUES (1, '[0:2]={1,NULL,3}', '[-5:-4]={"[0:1]={a}",b}')`);
    const [expected] = await pg.sql(
      'SELECT id, to_json(numbers) numbers, to_json(texts) texts FROM t',
    );
    expect(await job.readChanges()).toMatchObject([{ line: expected }]);
    expect(await readTable(job.source, job.tables[0])).toEqual([expected]);
  });

  it.each([
    ['date', '0001-12-31 BC'],
    ['date', '10000-01-01'],
    ['timestamptz', '10000-01-03 00:00Z'],
    ['timestamptz', '0001-12-29 23:59Z BC'],
    ['numeric(5,2)', 'NaN'],
    ['float8', 'Infinity'],
    ['float4[]', '{1,NaN}'],
    ['int[]', '{{1,2},{3,4}}'],
    ['int[]', '[0:1][1:1]={{1},{2}}'],
  ])('produces an error row for the %s %s, or NULL outside strict mode', async (type, value) => {
    await expect(copyValue(type, value)).rejects.toThrow(/^Table t, key \(id=7\), column v: /);
    expect(await copyValue(type, value, { strict: false })).toBeNull();
  });

  it.each([
    ['text', 'ééééé', 10],
    ['text[]', '{a,"é\\"\\"é"}', 6],
    ['bytea', '\\x00010203', 8],
    ['bit(25)', '1'.repeat(25), 8],
  ])(
    "rejects the %s %s only if it exceeds the column's byte limit",
    async (type, value, maxBytes) => {
      expect(await copyValue(type, value, { maxBytes })).not.toBeNull();
      await expect(
        copyValue(type, value, { maxBytes: maxBytes - 1, strict: false }),
      ).rejects.toBeInstanceOf(InvalidRowError);
    },
  );

  it('continues past NaN and infinities in the WAL, and counts each that becomes NULL', async () => {
    await pg.sql('CREATE TABLE t (id int PRIMARY KEY, n numeric(5,2), f float8, d date)');
    const job = await pg.startJob({ strict: false });
    const { out_of_range, infinite_date } = replacementCounts;
    await pg.sql(`INSERT INTO t VALUES (1, 'NaN', '-Infinity', 'infinity'), (2, 1, 'NaN', NULL)`);
    const lines = ((await job.readChanges()) as Change[]).map(({ line }) => line);
    expect(lines).toEqual([
      { id: 1, n: null, f: null, d: '9999-12-31' },
      { id: 2, n: '1.00', f: null, d: null },
    ]);
    expect(replacementCounts).toMatchObject({
      out_of_range: out_of_range + 3,
      infinite_date: infinite_date + 1,
    });
    expect(await readTable(job.source, job.tables[0])).toEqual(lines);
  });

  it('keeps an array that is declared with two dimensions as its text', async () => {
    expect(await copyValue('int[][]', '[0:1][1:1]={{1},{2}}')).toBe('[0:1][1:1]={{1},{2}}');
  });

  it('encodes non-finite coordinates as strings', async () => {
    expect(JSON.parse(String(await copyValue('point', '(NaN,-Infinity)'))).coordinates).toEqual([
      'NaN',
      '-Infinity',
    ]);
  });
});

it.each([
  ['', undefined, '2022-07-01 12:00:00.5'],
  ['?TimeZone=Asia/Kolkata', 'Asia/Kolkata', '2022-07-01 17:30:00.5'],
  ['?timezone=America%2FNew_York', 'UTC', '2022-07-01 12:00:00.5'],
  ['?timezone=GMT+8', 'GMT+8', '2022-07-01 20:00:00.5'],
  ['?timezone=-03:30', '+01:00', '2022-07-01 13:00:00.5'],
  ['?timezone=XYZ-2', 'XYZ-2', '2022-07-01 14:00:00.5'],
])('with the URL "%s" shifts only timestamptz to the zone %s', async (url, timeZone, local) => {
  expect(await copyValue('timestamptz', '2022-07-01 12:00:00.5Z', { url, timeZone })).toBe(local);
  expect(await copyValue('timestamp', '2022-07-01 12:00', { url, timeZone })).toBe(
    '2022-07-01 12:00:00',
  );
});

it.each(['Asia/Shanghai', 'America/New_York', 'Australia/Lord_Howe'])(
  'converts timestamptz to %s like the server, in the snapshot, the WAL and reads by key',
  async (timeZone) => {
    await pg.sql('CREATE TABLE t (k timestamptz PRIMARY KEY, list timestamptz[])');
    const job = await pg.startJob({ timeZone });
    await pg.sql(`${STANDARD_SETTINGS}; SET TimeZone = '${timeZone}';
      INSERT INTO t SELECT k, ARRAY[k, NULL] FROM (
        SELECT generate_series(timestamp '2020-01-01 07:00', '2022-01-01', '5 days 0.25 s')
        UNION ALL VALUES (timestamp '0001-01-01'), ('0099-03-01'), ('1900-02-28 23:59:59'),
          ('1969-12-31 23:59:59.999999'), ('2400-07-01'), ('9999-12-31 23:59:59')) AS times (k)`);
    const rows = await pg.sql('SELECT k::timestamp::text FROM t ORDER BY t.k');
    const expected = rows.map(({ k }) => ({ k, list: [k, null] }));
    const sortLines = (lines) => lines.sort((a, b) => (a.k < b.k ? -1 : 1));
    const [table] = job.tables;
    const keys = rows.map(({ k }) => [k]);
    expect(sortLines(await readTable(job.source, table, 50))).toEqual(expected);
    expect(sortLines(await readKeys(job.source, table, keys))).toEqual(expected);
    expect(sortLines((await job.readChanges()).map(({ line }: Change) => line))).toEqual(expected);
  },
);

it('rejects a timestamptz key in a repeated hour, and finds no row in a skipped hour', async () => {
  const options = { timeZone: 'Europe/Berlin', isKey: true };
  await expect(copyValue('timestamptz', '2021-10-31 01:30Z', options)).rejects.toThrow('twice');
  expect(await copyValue('timestamptz', '2021-10-31 00:30Z', options)).toBe('2021-10-31 02:30:00');
  const source = await pg.open();
  const table = captureTable((await describeTables(source, ['t']))[0], options);
  const keys = [['2021-03-28 02:30:00'], ['2021-10-31 02:30:00']];
  expect(await readKeys(source, table, keys)).toEqual([{ v: '2021-10-31 02:30:00', id: 7 }]);
});

it('copies a multi-megabyte value identically in the snapshot and the WAL', async () => {
  await pg.sql('CREATE TABLE t (id int PRIMARY KEY, v text, a text[], b bytea)');
  const job = await pg.startJob();
  const bytes = Buffer.alloc(3_000_001, 'é\\"\n');
  const text = 'é\\"\n'.repeat(100_000) + 'x'.repeat(5_000_000);
  await pg.sql('INSERT INTO t VALUES (1, $1, ARRAY[$1], $2)', [text, bytes]);
  const expected = JSON.stringify({ id: 1, v: text, a: [text], b: bytes.toString('base64') });
  const [{ line }] = (await job.readChanges()) as Change[];
  const copies = [line, ...(await readTable(job.source, job.tables[0]))];
  expect(copies.map((copy) => JSON.stringify(copy) === expected)).toEqual([true, true]);
});
