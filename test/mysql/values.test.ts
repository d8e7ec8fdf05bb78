import { isDeepStrictEqual } from 'util';
import fc from 'fast-check';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { SchemaChangedError } from '../../src/cdc/source';
import { replacementCounts } from '../../src/cdc/values';
import { toTableKey } from '../../src/common/table-id';
import { startMariadb, startMysql } from '../stack';
import { MYSQL_VERSION } from '../stack/versions';
import {
  TEXT_COMPARISON,
  ColumnSample,
  createColumnSamples,
  createTemporalSamples,
} from './column-samples';
import {
  ChangeRecorder,
  getTableId,
  openShopDatabase,
  TABLE_MAP_EVENT,
  TableReader,
} from './table-reader';

const SEED = Number(process.env.SEED ?? 20_220_701);

/** Server defaults that would each change or lose values unless the session overrides them. */
const settings = {
  default_time_zone: '+05:30',
  sql_mode: 'ANSI,PAD_CHAR_TO_FULL_LENGTH,NO_BACKSLASH_ESCAPES,NO_ZERO_DATE',
  max_allowed_packet: '128M',
  max_join_size: 5,
};

const getRows = (changes) => changes.map(([, row]) => row);
const sortAsJson = (items) => items.map((item) => JSON.stringify(item)).sort();

describe.each([
  ['MySQL', startMysql],
  ['MariaDB', startMariadb],
])('%s', (flavour, start) => {
  const isMariadb = flavour === 'MariaDB';
  const samples = createColumnSamples(isMariadb);
  let server, shop, sql, reader: TableReader;
  let seed = SEED;
  const sampleValues = <T>(values: fc.Arbitrary<T>, numRuns: number) =>
    fc.sample(values, { seed: seed++, numRuns, unbiased: true });

  beforeAll(async () => {
    server = await start({ settings });
    ({ sql } = shop = await openShopDatabase(server));
    await sql('SET sql_big_selects = 1, max_join_size = 1000000000');
    reader = new TableReader(server.port);
  });

  afterAll(async () => {
    reader?.pool.close();
    shop?.close();
    await server?.stop();
  });

  async function createTable(definition, options = {}) {
    await sql(`DROP TABLE IF EXISTS t; CREATE TABLE t ${definition}`);
    return reader.capture('t', options);
  }

  const readChanges = (table, statements) => reader.readChanges(table, () => sql(statements));

  /** Returns the rows that `statements` log, and asserts that a snapshot returns the same. */
  async function readSnapshotAndStream(table, statements, tableReader = reader) {
    const streamed = await tableReader.readChanges(table, () => sql(statements));
    const stripKeyText = ([change, it]) => [
      change,
      change === 'error' ? it.replace(/key .*column/s, '') : it,
    ];
    expect((await tableReader.read(table)).map(stripKeyText)).toEqual(streamed.map(stripKeyText));
    return getRows(streamed);
  }

  async function expectServerValues(columns: ColumnSample[], rows) {
    for (const [
      i,
      { type, serverTextSql = '$', parseActual = String, parseExpected = String },
    ] of columns.entries()) {
      const stored = await sql(
        `SELECT ${serverTextSql.replaceAll('$', `c${i}`)} AS v FROM t ORDER BY id`,
      );
      const normalizeValue = (value, parse) => [type, value === null ? null : parse(value)];
      expect(rows).toHaveLength(stored.length);
      const pairs = rows.map((row, n) => [
        normalizeValue(row[`c${i}`], parseActual),
        normalizeValue(stored[n].v, parseExpected),
      ]);
      const [actual, expected] = pairs.find(([a, b]) => !isDeepStrictEqual(a, b)) ?? [];
      expect(JSON.stringify(actual)?.split(', ')).toEqual(JSON.stringify(expected)?.split(', '));
    }
  }

  async function createWithRows(columns: ColumnSample[], count) {
    const definitions = columns.map(({ type }, i) => `c${i} ${type} NULL`);
    const table = await createTable(`(${definitions}, id INT PRIMARY KEY)`);
    const values = columns.map((it) => sampleValues(fc.option(it.values, { freq: 10 }), count));
    const rows = values[0].map((_, id) => `(${values.map((it) => it[id] ?? 'NULL')}, ${id})`);
    return { table, insert: `INSERT INTO t VALUES ${rows}` };
  }

  async function checkValues(all: ColumnSample[]) {
    const [shuffled] = sampleValues(fc.shuffledSubarray(all, { minLength: all.length }), 1);
    for (let width = 5; shuffled.length > 0; width += 3) {
      const columns = shuffled.splice(0, width);
      const { table, insert } = await createWithRows(columns, 120);
      const streamed = getRows(await readChanges(table, insert));
      expect(streamed.filter((row) => typeof row === 'string')).toEqual([]);
      await expectServerValues(columns, streamed);
      expect(getRows(await reader.read(table))).toEqual(streamed);
      const moved = streamed.flatMap((row) => [{ id: row.id }, { ...row, id: row.id + 1000 }]);
      expect(getRows(await readChanges(table, 'UPDATE t SET id = id + 1000'))).toEqual(moved);
    }
  }

  test('every type has the same value in the snapshot, in the stream and in the source', () =>
    checkValues(samples));

  test('any key splits a table without lost or duplicate rows, and supports reads by key', async () => {
    const keyable = samples.filter(({ keyPart }) => keyPart !== undefined);
    const others = sampleValues(
      fc.array(fc.constantFrom(...keyable), { maxLength: 2 }),
      keyable.length,
    );
    for (const [n, first] of keyable.entries()) {
      const parts = [first, ...others[n]];
      const directions = sampleValues(fc.constantFrom('', '', 'DESC'), parts.length);
      const columns = parts.map(({ type }, i) => `k${i} ${type} NOT NULL`);
      const key = parts.map(({ keyPart }, i) => `k${i}${keyPart} ${directions[i]}`);
      const definition = `(${columns}, ${n % 5 ? 'PRIMARY' : 'UNIQUE'} KEY (${key}))`;
      const table = await createTable(definition);
      // Each composite key part has few distinct values, so that splits end inside a group.
      const pools = parts.map(({ values }) => sampleValues(values, parts.length === 1 ? 30 : 6));
      const keys = sampleValues(fc.tuple(...pools.map((pool) => fc.constantFrom(...pool))), 30);
      const insert = `INSERT IGNORE INTO t VALUES ${keys.map((values) => `(${values})`)}`;
      const streamed = await readChanges(table, insert);

      const copied = [];
      let after;
      do {
        const upTo = await reader.snapshot.findSplitEnd(table, after, 3);
        const split = await reader.read(table, after, upTo);
        if (upTo && !table.source.detail.keyIndex.prefixed) {
          expect(split.length, `${definition} up to ${upTo}`).toBe(3);
        }
        copied.push(...split);
        after = upTo;
      } while (after !== undefined && copied.length <= streamed.length);
      expect(sortAsJson(copied), definition).toEqual(sortAsJson(streamed));

      const expectedRows = streamed.filter((_, i) => i % 2 === 0);
      const texts = getRows(expectedRows).map((row) => Object.values(row).map(String));
      const found = await reader.readKeys(table, texts);
      expect(sortAsJson(found), definition).toEqual(sortAsJson(expectedRows));
    }
  });

  test('a split reads only its own range of the index', async () => {
    const keys = ['a, b', 'a DESC, b', 'a DESC, b DESC', 'e, b, a', 'b(4), a', 'ts, a', 'f, a'];
    for (const key of keys) {
      const table = await createTable(`(a INT NOT NULL, b VARCHAR(9) CHARSET latin1 NOT NULL,
        e ENUM('z', 'y', 'x') NOT NULL, ts TIMESTAMP NOT NULL, f FLOAT NOT NULL, PRIMARY KEY (${key}))`);
      const rows = Array.from({ length: 3000 }, (_, n) => {
        return `(${n % 2}, '${n}', ${(n % 3) + 1}, FROM_UNIXTIME(${n + 1}), ${n / 7})`;
      });
      await sql(`INSERT INTO t VALUES ${rows}; ANALYZE TABLE t`);
      const after = await reader.snapshot.findSplitEnd(table, undefined, 1200);
      const countHandlerReads = async () => {
        const counters = await sql("SHOW GLOBAL STATUS LIKE 'Handler_read_%'");
        return counters.reduce((sum, { Value }) => sum + Number(Value), 0);
      };
      await reader.read(table, after, after);
      // Reading the counters increments them.
      const start = await countHandlerReads();
      const before = 2 * (await countHandlerReads()) - start;
      const split = await reader.read(
        table,
        after,
        await reader.snapshot.findSplitEnd(table, after, 9),
      );
      const found = await reader.readKeys(
        table,
        getRows(split).map((row) => table.source.key.map((name) => String(row[name]))),
      );
      expect(found).toHaveLength(9);
      expect((await countHandlerReads()) - before, key).toBeLessThan(150);
    }
  });

  test("text in every character set equals the server's own conversion", async () => {
    const charsets = await sql(`SELECT CHARACTER_SET_NAME AS name FROM
      information_schema.CHARACTER_SETS WHERE CHARACTER_SET_NAME != 'binary'`);
    const columns = charsets.map(({ name }) => ({
      type: `TEXT CHARSET ${name}`,
      ...TEXT_COMPARISON,
    }));
    const table = await createTable(
      `(id INT PRIMARY KEY, ${columns.map((it, i) => `c${i} ${it.type}`)})`,
    );
    // The Basic Multilingual Plane up to the surrogates, and some ranges above them.
    const startCodePoints = [...Array(54).keys(), 56, 62, 63, 64, 125, 1087].map((n) => n * 1024);
    const rows = startCodePoints.map((first) => {
      const text = String.fromCodePoint(...Array.from({ length: 1024 }, (_, i) => first + i));
      const values = charsets.map(({ name }) => `CONVERT(@text USING ${name})`);
      return `SET @text = _utf8mb4 x'${Buffer.from(text).toString('hex')}';
        INSERT INTO t VALUES (${first}, ${values})`;
    });
    await expectServerValues(columns, await readSnapshotAndStream(table, rows.join(';')));
  });

  test('an unsupported character set stalls the job', async () => {
    const table = await createTable('(id INT PRIMARY KEY, v VARCHAR(9) CHARSET latin1)');
    // No current server has an unsupported character set.
    Object.assign(table.columns[1].detail, { charset: 'future' });
    const stall = {
      reason: 'UnsupportedType',
      message: expect.stringContaining('t.v'),
      table: getTableId('t'),
    };
    await expect(reader.read(table)).rejects.toMatchObject(stall);
    await expect(readChanges(table, "INSERT INTO t VALUES (1, 'é')")).rejects.toMatchObject(stall);
  });

  test('bytes that have no Unicode character produce an error row', async () => {
    const table = await createTable('(id INT PRIMARY KEY, v VARCHAR(9) CHARSET cp1250)');
    expect(await readSnapshotAndStream(table, "INSERT INTO t VALUES (1, x'6181')")).toEqual([
      'Table t, key (id=1), column v: its character set has no Unicode character for 0x81',
    ]);
  });

  if (isMariadb) {
    test.each([
      'VARCHAR(300) CHARSET utf8mb4',
      'TEXT CHARSET utf8mb3',
      'TEXT COMPRESSED CHARSET utf8mb4',
    ])('a surrogate code point in %s produces an error row', async (type) => {
      const table = await createTable(`(id INT PRIMARY KEY, v ${type})`);
      const texts = [0, 1, 2, 3, 4, 5, 200, 290].flatMap((length) =>
        ['', 'z'].map(
          (suffix) => `CONCAT(REPEAT('a', ${length}), _utf8mb4 x'edb080', '${suffix}')`,
        ),
      );
      // U+D7FF and Hangul start with the same byte as a surrogate.
      const values = [...texts, "'\ud7ff한'"].map((text, id) => `(${id}, ${text})`);
      const rows = await readSnapshotAndStream(table, `INSERT INTO t VALUES ${values}`);
      expect(rows.pop()).toEqual({ id: texts.length, v: '\ud7ff한' });
      expect(rows).toEqual(texts.map(() => expect.stringContaining('0xedb080 is a surrogate')));
    });

    test('a surrogate code point in a key or an ENUM label produces an error row', async () => {
      const table = await createTable(
        "(k VARCHAR(9) PRIMARY KEY, v ENUM('a', x'eda080')) CHARSET utf8mb4",
      );
      const logged = await readChanges(table, "INSERT INTO t VALUES ('a', 2), (x'eda080', 1)");
      const badKey = ['error', expect.stringContaining('column k: 0xeda080 is a surrogate')];
      expect(logged).toEqual([['reread', { k: 'a' }], badKey]);
      expect(await reader.read(table)).toEqual([
        ['error', expect.stringContaining('column v: 0xeda080 is a surrogate')],
        badKey,
      ]);
    });
  }

  test('two encodings of one character are accepted in a value, and never merge two keys', async () => {
    const table = await createTable('(k VARCHAR(2) PRIMARY KEY, v VARCHAR(2)) CHARSET cp932');
    expect(
      await readSnapshotAndStream(table, "INSERT INTO t VALUES (x'81e0', x'8790'), (x'8790', '')"),
    ).toEqual([{ k: '≒', v: '≒' }, expect.stringContaining('0x8790 shares its Unicode character')]);
  });

  test('zero dates become NULL and are counted, and invalid dates produce error rows', async () => {
    const table = await createTable(
      '(id INT PRIMARY KEY, d DATE, dt DATETIME(3), ts TIMESTAMP NULL)',
    );
    const initialCount = replacementCounts.zero_date;
    const rows = await readSnapshotAndStream(
      table,
      `INSERT INTO t VALUES (1, 0, 0, 0), (2, '2023-02-29', NULL, NULL),
        (3, NULL, '2020-00-15 01:02:03', NULL), (4, '0000-01-01', NULL, NULL)`,
    );
    expect(rows).toEqual([
      { id: 1, d: null, dt: null, ts: null },
      'Table t, key (id=2), column d: "2023-02-29" is not a valid date',
      'Table t, key (id=3), column dt: "2020-00-15 01:02:03.000" is not a valid date',
      { id: 4, d: '0000-01-01', dt: null, ts: null },
    ]);
    expect(replacementCounts.zero_date - initialCount).toBe(6);
  });

  test('a split can end at a date that Doris cannot store', async () => {
    const table = await createTable('(d DATE, ts TIMESTAMP, PRIMARY KEY (d, ts))');
    await sql(`INSERT INTO t VALUES (0, 0), (0, 20200101), ('2020-00-00', 0), ('2020-02-31', 0),
      ('2020-03-01', 0), ('2020-03-01', 20200101)`);
    let after;
    for (let row = 0; row < 6; row++) {
      const upTo = await reader.snapshot.findSplitEnd(table, after, 1);
      const kinds = (await reader.read(table, after, upTo)).map(([kind]) => kind);
      expect([upTo, kinds]).toEqual([upTo, [row < 5 ? 'error' : 'upsert']]);
      after = upTo;
    }
  });

  test("TIMESTAMP is written in the table's zone, DATETIME is not, and keys stay distinct", async () => {
    const table = await createTable(
      '(k TIMESTAMP(2) PRIMARY KEY, ts TIMESTAMP NULL, dt DATETIME)',
      {
        timeZone: 'Europe/Berlin',
      },
    );
    const utc = ['2021-03-28 00:59:59', '2021-03-28 01:00:00', '2021-10-31 00:30:00'];
    const values = [...utc, '2021-10-31 01:30:00'].map((it) => `('${it}.25', '${it}', '${it}')`);
    const rows = await readSnapshotAndStream(table, `INSERT INTO t VALUES ${values}`);
    const local = ['2021-03-28 01:59:59', '2021-03-28 03:00:00', '2021-10-31 02:30:00'];
    expect(rows).toEqual([
      ...local.map((ts, i) => ({ k: `${ts}.25`, ts, dt: utc[i] })),
      expect.stringContaining('2021-10-31T01:30:00.000Z occurs twice'),
    ]);
    const keys = local.map((it) => [`${it}.250000`]);
    expect(getRows(await reader.readKeys(table, keys))).toEqual(rows.slice(0, 3));
  });

  test('tinyInt1isBit maps to BOOLEAN, and never converts 2 to true', async () => {
    const booleanReader = new TableReader(server.port, 'tinyInt1isBit=true');
    await createTable('(id INT PRIMARY KEY, v BOOLEAN)');
    const table = await booleanReader.capture('t');
    expect(table.columns[1].type).toEqual({ kind: 'boolean' });
    expect(
      await readSnapshotAndStream(table, 'INSERT INTO t VALUES (1, 1), (2, 2)', booleanReader),
    ).toEqual([{ id: 1, v: 1 }, expect.stringContaining('2 is not a BOOLEAN')]);
    booleanReader.pool.close();
  });

  test("a value that exceeds its target column's length produces an error row", async () => {
    const types = ['TEXT', 'TEXT CHARSET latin1', 'BLOB', 'JSON', `ENUM('"éé"', '"ééééé"')`];
    for (const type of types) {
      const table = await createTable(`(id INT PRIMARY KEY, v ${type})`, {
        maxBytes: 8,
        strict: false,
      });
      const rows = await readSnapshotAndStream(
        table,
        `INSERT INTO t VALUES (1, '"éé"'), (2, '"ééééé"')`,
      );
      expect(rows).toEqual([
        expect.objectContaining({ id: 1 }),
        expect.stringMatching(/has 1[26] bytes, and the Doris column's limit is 8/),
      ]);
    }
  });

  test('a value can span packets', async () => {
    const table = await createTable('(id INT PRIMARY KEY, v LONGTEXT)');
    // The second row fills a snapshot's packet to its last byte, so that an empty one follows.
    const lengths = [17 << 20, 0xff_ffff - 10, 5];
    const values = lengths.map((length, id) => `(${id}, REPEAT('v', ${length}))`);
    const streamed = await readChanges(table, `INSERT INTO t VALUES ${values}`);
    for (const rows of [getRows(streamed), getRows(await reader.read(table))]) {
      expect(rows.map(({ v }) => !/[^v]/.test(v) && v.length)).toEqual(lengths);
    }
  });

  test('a snapshot rejects a row of more than 64 MiB', async () => {
    const table = await createTable('(id INT PRIMARY KEY, v LONGBLOB) ENGINE MyISAM');
    await sql(
      `SET sql_log_bin = 0; INSERT INTO t VALUES (1, REPEAT('v', ${
        65 << 20
      })); SET sql_log_bin = 1`,
    );
    await expect(reader.read(table)).rejects.toMatchObject({
      reason: 'RowTooLarge',
      table: getTableId('t'),
    });
  });

  test('a snapshot pauses under back-pressure, and propagates a sink error', async () => {
    const table = await createTable('(id INT PRIMARY KEY, v TEXT)');
    const values = Array.from({ length: 200 }, (_, id) => `(${id}, REPEAT('v', 20000))`);
    await sql(`INSERT INTO t VALUES ${values}`);
    const sink = new ChangeRecorder();
    const arrivedWhilePaused = [];
    sink.checkBackPressure = async () => {
      const seen = sink.changes.length;
      await sql('DO 0');
      arrivedWhilePaused.push(sink.changes.length - seen);
    };
    await reader.snapshot.readSplit(table, undefined, undefined, sink);
    expect([sink.changes.length, Math.max(...arrivedWhilePaused)]).toEqual([200, 0]);
    sink.checkBackPressure = () => Promise.reject(new Error('Doris is unavailable'));
    const failing = reader.snapshot.readSplit(table, undefined, undefined, sink);
    await expect(failing).rejects.toThrow('Doris is unavailable');
    expect(await reader.read(table)).toHaveLength(200);
  });

  test('a paused snapshot and an open write transaction do not block each other', async () => {
    const table = await createTable('(id INT PRIMARY KEY, v LONGTEXT)');
    const values = Array.from({ length: 200 }, (_, id) => `(${id}, REPEAT('v', 100000))`);
    await sql(`SET sql_log_bin = 0; INSERT INTO t VALUES ${values}; SET sql_log_bin = 1`);
    await sql("BEGIN; UPDATE t SET v = 'open' WHERE id = 0");
    const sink = new ChangeRecorder();
    let writes;
    sink.checkBackPressure = () =>
      writes || sink.changes.length === 0
        ? undefined
        : (writes = sql("UPDATE t SET v = 'new' WHERE id IN (1, 199); COMMIT"));
    await reader.snapshot.readSplit(table, undefined, undefined, sink);
    expect(await sql('SELECT id FROM t WHERE LENGTH(v) < 9')).toHaveLength(3);
    expect(getRows(sink.changes).filter(({ v }) => v.length === 100_000)).toHaveLength(200);
  });

  test('generated, invisible and hidden columns keep their indexes', async () => {
    // MySQL 5.7 has neither hidden nor invisible columns.
    const isMysql57 = !isMariadb && MYSQL_VERSION < 8;
    const hiddenColumn = isMariadb ? 'UNIQUE (note)' : `INDEX (${isMysql57 ? 'n' : '(id + 1)'})`;
    const invisible = isMysql57 ? '' : 'INVISIBLE';
    const table =
      await createTable(`(virt INT AS (n * 2) VIRTUAL, n INT, secret INT ${invisible} DEFAULT 7,
      id INT PRIMARY KEY, kept INT AS (n + 1) STORED, note TEXT, ${hiddenColumn},
      shout TEXT AS (UPPER(note)) VIRTUAL)`);
    const row = { id: 1, virt: 10, n: 5, secret: 7, kept: 6, note: 'x', shout: 'X' };
    const insert = "INSERT INTO t (id, n, note) VALUES (1, 5, 'x')";
    expect(await readSnapshotAndStream(table, insert)).toEqual([row]);
    expect(await readSnapshotAndStream(table, 'UPDATE t SET n = 6')).toEqual([
      { ...row, n: 6, virt: 12, kept: 7 },
    ]);
  });

  test('a partial row image is re-read by key, and never loaded as NULL', async () => {
    const table = await createTable('(a INT, b INT DEFAULT 0, n INT, v TEXT, PRIMARY KEY (a, b))');
    const readWithRowImage = (image, statements, captured = table) =>
      readChanges(
        captured,
        `SET binlog_row_image = ${image}; ${statements}; SET binlog_row_image = FULL`,
      );
    const statements = `INSERT INTO t (a, b) VALUES (1, 1); UPDATE t SET n = 1; UPDATE t SET b = 2;
      DELETE FROM t; INSERT INTO t VALUES (3, 3, 3, 'v')`;
    expect(await readWithRowImage('MINIMAL', statements)).toEqual([
      ['reread', { a: 1, b: 1 }],
      ['reread', { a: 1, b: 1 }],
      ['delete', { a: 1, b: 1 }],
      ['reread', { a: 1, b: 2 }],
      ['delete', { a: 1, b: 2 }],
      ['upsert', { a: 3, b: 3, n: 3, v: 'v' }],
    ]);
    expect(await readWithRowImage('NOBLOB', 'UPDATE t SET n = 4')).toEqual([
      ['reread', { a: 3, b: 3 }],
    ]);
    const withoutText = await reader.capture('t', { exclude: ['v'] });
    expect(await readWithRowImage('NOBLOB', 'UPDATE t SET n = 5', withoutText)).toEqual([
      ['upsert', { a: 3, b: 3, n: 5 }],
    ]);
    expect(await readWithRowImage('MINIMAL', 'INSERT INTO t (a) VALUES (9)')).toEqual([
      ['invalidated', expect.stringContaining('without its key')],
    ]);
  });

  test("a label that the server's catalog cannot represent is re-read by key", async () => {
    const table = await createTable("(id INT PRIMARY KEY, e ENUM('😀', 'a'), s SET('🎉', 'a'))");
    const insert = "INSERT INTO t VALUES (1, '😀', 'a'), (2, 'a', '🎉,a'), (3, 'a', 'a')";
    const rows = [
      { id: 1, e: '😀', s: 'a' },
      { id: 2, e: 'a', s: '🎉,a' },
      { id: 3, e: 'a', s: 'a' },
    ];
    expect(getRows(await readChanges(table, insert))).toEqual(
      isMariadb ? rows : [{ id: 1 }, { id: 2 }, rows[2]],
    );
    expect(getRows(await reader.read(table))).toEqual(rows);
  });

  test('a label that is missing from the schema is re-read by key', async () => {
    const table = await createTable("(id INT PRIMARY KEY, e ENUM('a'), s SET('a'))");
    await sql("ALTER TABLE t MODIFY e ENUM('a', 'b'), MODIFY s SET('a', 'b')");
    expect(await readChanges(table, "INSERT INTO t VALUES (1, 'b', ''), (2, 'a', 'a,b')")).toEqual([
      ['reread', { id: 1 }],
      ['reread', { id: 2 }],
    ]);
  });

  test.each([
    ['INT', 'BIGINT'],
    ['VARCHAR(8)', 'VARCHAR(9)'],
    ['VARCHAR(8) CHARSET latin1', 'VARCHAR(8) CHARSET utf8mb4'],
    ['DECIMAL(9,2)', 'DECIMAL(10,2)'],
    ['DATETIME', 'DATETIME(3)'],
    ['DATETIME', 'TIMESTAMP NULL'],
    ['INT', 'INT, DROP v2'],
  ])('a change from %s to %s is detected in the snapshot and the stream', async (from, to) => {
    const table = await createTable(`(id INT PRIMARY KEY, v ${from}, v2 INT)`);
    await sql(`ALTER TABLE t MODIFY v ${to}`);
    expect(await readChanges(table, 'INSERT INTO t (id) VALUES (1)')).toEqual([
      ['invalidated', expect.stringMatching(/column 2 \(v\) is not|has 2 columns/)],
    ]);
    await expect(reader.read(table)).rejects.toBeInstanceOf(SchemaChangedError);
  });

  test('a snapshot detects changed signedness, a changed character set or a dropped table', async () => {
    const alter = 'ALTER TABLE t MODIFY';
    for (const ddl of [
      `${alter} n INT UNSIGNED`,
      `${alter} v TEXT CHARSET koi8r`,
      'DROP TABLE t',
    ]) {
      const table = await createTable('(id INT PRIMARY KEY, n INT, v TEXT CHARSET latin1)');
      await sql(ddl);
      await expect(reader.read(table)).rejects.toBeInstanceOf(SchemaChangedError);
    }
  });

  test('the catalog returns keys and cascades to a user with only SELECT', async () => {
    await sql(`DROP TABLE IF EXISTS t;
      CREATE TABLE parent (a INT, b INT COMMENT 'the é', PRIMARY KEY (b, a));
      CREATE TABLE Parent (n INT, z INT NOT NULL, UNIQUE (n), UNIQUE (z));
      CREATE TABLE keyless (n INT, UNIQUE (n));
      CREATE VIEW a_view AS SELECT 1 AS one;
      CREATE TABLE \`chi.l\`\`d?\` (id INT PRIMARY KEY, x INT, y INT, z INT,
        CONSTRAINT \`f\`\`k\` FOREIGN KEY (y, x) REFERENCES parent (b, a) ON DELETE SET NULL,
        FOREIGN KEY (z) REFERENCES Parent (z));
      INSERT INTO parent VALUES (1, 1), (2, 2); INSERT INTO \`chi.l\`\`d?\` (id) VALUES (1);
      ANALYZE TABLE parent`);
    const ids = await reader.catalog.listTables();
    expect(ids).toEqual(['Parent', 'chi.l`d?', 'keyless', 'parent'].map(getTableId));
    const tables = await reader.catalog.describeTables([
      ...ids,
      ...['a_view', 'missing'].map(getTableId),
    ]);
    expect(tables.map(({ key }) => key)).toEqual([['z'], ['id'], [], ['b', 'a']]);
    const foreignKey = {
      columns: ['y', 'x'],
      parentTable: getTableId('parent'),
      parentColumns: ['b', 'a'],
    };
    expect(tables.flatMap(({ cascades = [] }) => cascades)).toEqual([
      { ...foreignKey, onDelete: true, onUpdate: false, setsNullOnDelete: true },
    ]);
    expect(tables[3].columns[1]).toMatchObject({ comment: 'the é', nullable: false });
    expect([...(await reader.catalog.estimateRowCounts([getTableId('parent')]))]).toEqual([
      [toTableKey(getTableId('parent')), 2],
    ]);
    expect(await reader.read(await reader.capture(ids[1].name))).toHaveLength(1);
  });

  test('decoding corrupt events returns rows or throws, and never hangs', async () => {
    const columns = samples.filter(({ type }, i) => i % 6 === 0 || /JSON|GEOM|COMPRESS/.test(type));
    const { table, insert } = await createWithRows(columns, 4);
    const events = await reader.captureEvents(() => sql(`${insert}; UPDATE t SET id = id + 9`));
    const [map] = events;
    const edit = fc.tuple(fc.oneof(fc.nat(60), fc.nat(1500), fc.nat()), fc.nat(255));
    const corruptions = fc.tuple(
      fc.constantFrom(...events),
      fc.array(edit),
      fc.option(fc.nat(900)),
    );
    const outcomes = new Set();
    for (const [event, edits, length] of sampleValues(corruptions, 1500)) {
      const body = Buffer.from(event.body.subarray(0, length ?? undefined));
      for (const [index, byte] of edits) body[index % body.length] = byte;
      const corruptEvent = { type: event.type, body };
      const pair = event.type === TABLE_MAP_EVENT ? [corruptEvent, events[1]] : [map, corruptEvent];
      outcomes.add(await reader.decode(table, pair).then(Array.isArray, (error) => error.name));
    }
    expect([...outcomes]).toEqual(expect.arrayContaining([true, 'Error']));
    expect([...outcomes]).not.toContain('TypeError');
  });

  if (isMariadb) {
    test('old temporal formats keep their values', async () => {
      await sql('SET GLOBAL mysql56_temporal_format = OFF');
      await checkValues(createTemporalSamples());
      await sql('SET GLOBAL mysql56_temporal_format = ON');
    });

    test('a type that cannot be decoded from the binlog is re-read as text, and cannot be a key', async () => {
      const table = await createTable('(id INT PRIMARY KEY, y YEAR(2), n INT)');
      const statements = `INSERT INTO t VALUES (1, 2005, 1), (2, NULL, 2), (3, 0, 3);
        UPDATE t SET id = 4 WHERE id = 2; DELETE FROM t WHERE id = 3`;
      expect(
        (await readChanges(table, statements)).map(([change, { id }]) => `${change} ${id}`),
      ).toEqual(['reread 1', 'reread 2', 'reread 3', 'delete 2', 'reread 4', 'delete 3']);
      const rows = [
        { id: 1, y: '05', n: 1 },
        { id: 4, y: null, n: 2 },
      ];
      expect(getRows(await reader.read(table))).toEqual(rows);
      expect(getRows(await reader.readKeys(table, [['1'], ['4']]))).toEqual(rows);
      expect((await createTable('(y YEAR(2) PRIMARY KEY)')).source.key).toEqual([]);
    });

    test('compressed rows events are decompressed', async () => {
      const table = await createTable('(id INT PRIMARY KEY, v TEXT)');
      await sql('SET GLOBAL log_bin_compress = ON');
      const events = await reader.captureEvents(() =>
        sql("INSERT INTO t VALUES (1, REPEAT('v', 999)); UPDATE t SET v = 'w'; DELETE FROM t"),
      );
      await sql('SET GLOBAL log_bin_compress = OFF');
      expect(events.map(({ type }) => type)).toEqual(expect.arrayContaining([166, 167]));
      expect(getRows(await reader.decode(table, events))).toEqual([
        { id: 1, v: 'v'.repeat(999) },
        { id: 1, v: 'w' },
        { id: 1 },
      ]);
    });

    test.each([
      ['hidden', ''],
      [
        'declared',
        `, since TIMESTAMP(6) AS ROW START, till TIMESTAMP(6) AS ROW END,
         PERIOD FOR SYSTEM_TIME (since, till)`,
      ],
    ])('a versioned table with %s period columns returns only current rows', async (_, period) => {
      await createTable(
        `(id INT PRIMARY KEY, v TEXT, UNIQUE (v) ${period}) WITH SYSTEM VERSIONING`,
      );
      await sql('SET system_versioning_alter_history = KEEP; ALTER TABLE t ADD n INT');
      const table = await reader.capture('t', { exclude: ['since', 'till'] });
      const statements = `INSERT INTO t (id, n) VALUES (1, 1), (2, 1); UPDATE t SET n = 2 WHERE id = 1;
        DELETE FROM t WHERE id = 2; DELETE HISTORY FROM t`;
      expect(await readChanges(table, statements)).toEqual([
        ['upsert', { id: 1, v: null, n: 1 }],
        ['upsert', { id: 2, v: null, n: 1 }],
        ['upsert', { id: 1, v: null, n: 2 }],
        ['delete', { id: 2 }],
      ]);
      expect(await reader.read(table)).toEqual([['upsert', { id: 1, v: null, n: 2 }]]);
    });
  } else if (MYSQL_VERSION >= 8) {
    test('a partial JSON update is re-read by key', async () => {
      const table = await createTable('(id INT PRIMARY KEY, n INT, a JSON, b JSON)');
      await sql("INSERT INTO t VALUES (1, 0, '1', JSON_ARRAY('a long first element', 'a second'))");
      const statements = `SET binlog_row_value_options = PARTIAL_JSON;
        UPDATE t SET b = JSON_SET(b, '$[0]', 'x'); SET binlog_row_value_options = ''`;
      expect(await readChanges(table, statements)).toEqual([['reread', { id: 1 }]]);
      // The partial update left unused bytes in the stored document.
      expect(await readSnapshotAndStream(table, 'UPDATE t SET n = 1')).toEqual([
        { id: 1, n: 1, a: '1', b: '["x", "a second"]' },
      ]);
    });
  }
});
