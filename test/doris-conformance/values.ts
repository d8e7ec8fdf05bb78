import { expect, test } from 'vitest';
import type { Client } from './client';

export function defineValueTests(doris: Client) {
  /** Loads `values` into a column of `type` and reads them back. A rejected row is FILTERED. */
  async function loadAndReadValues(type: string, values: unknown[], headers = {}) {
    const table = await doris.createTable(`v ${type}`);
    const rows = values.map((v, k) => ({ k, v }));
    await doris.load(table, rows, { max_filter_ratio: '1', num_as_string: 'true', ...headers });
    const valuesByKey = new Map(await doris.queryRows(`SELECT k, v FROM ${table}`));
    return rows.map(({ k }) =>
      valuesByKey.has(String(k)) ? valuesByKey.get(String(k)) : FILTERED,
    );
  }
  const FILTERED = Symbol('filtered');
  const strict = { strict_mode: 'true' };

  test('a failed cast is NULL, or a filtered row in strict mode', async () => {
    for (const [type, valid, invalid] of [
      ['TINYINT', '-128', '128'],
      ['BIGINT', '9223372036854775807', '9223372036854775808'],
      ['INT', '1', 'one'],
      ['DATE', '2024-02-29', '2023-02-29'],
      ['DATETIME', '9999-12-31 23:59:59', '2023-01-01 25:00:00'],
    ]) {
      expect(await loadAndReadValues(type, [valid, invalid])).toEqual([valid, null]);
      expect(await loadAndReadValues(type, [valid, invalid], strict)).toEqual([valid, FILTERED]);
    }
  });

  test('NULL for a NOT NULL column filters the row in either mode', async () => {
    expect(await loadAndReadValues('INT NOT NULL', [1, null, 'one'])).toEqual([
      '1',
      FILTERED,
      FILTERED,
    ]);
  });

  test('VARCHAR lengths are measured in bytes', async () => {
    expect(await loadAndReadValues('VARCHAR(4)', ['abcd', '😀', 'ééé', 'abcde'], strict)).toEqual([
      'abcd',
      '😀',
      FILTERED,
      FILTERED,
    ]);
    expect(await loadAndReadValues('VARCHAR(4)', ['abcde', 'ééé'])).toEqual([
      doris.isAtLeast(4) ? 'abcd' : FILTERED,
      FILTERED,
    ]);
  });

  test('a STRING stores up to 1 MiB, and 10 MiB from 3.0.6', async () => {
    const maxLengthText = 'x'.repeat((doris.isAtLeast(3) ? 10 : 1) << 20);
    const [atLimit, overLimit] = await loadAndReadValues(
      'STRING',
      [maxLengthText, `${maxLengthText}x`],
      strict,
    );
    expect([atLimit === maxLengthText, overLimit]).toEqual([true, FILTERED]);
  });

  test('from 4.0 on, a load that is not strict truncates a number in a VARCHAR', async () => {
    expect(await loadAndReadValues('VARCHAR(5)', [1234567])).toEqual([
      doris.isAtLeast(4) ? '12345' : FILTERED,
    ]);
  });

  test('from 2.1 on, a VARIANT sorts keys and omits nulls', async () => {
    if (!doris.isAtLeast(2.1)) return expect(doris.createTable('v VARIANT')).rejects.toThrow();
    const documents = ['{"b": {"c": 1.50}, "n": null, "a": "x"}'];
    expect(await loadAndReadValues('VARIANT', documents, strict)).toEqual([
      '{"a":"x","b":{"c":1.5}}',
    ]);
  });

  test('text is stored unchanged', async () => {
    const texts = ['', ' a ', '\\N', 'a\tb\nc\r', '"\'`', '\\', 'null', '{"a": [1, 2]}', '日本😀'];
    expect(await loadAndReadValues('STRING', texts, strict)).toEqual(texts);
  });

  test('LARGEINT, FLOAT and DOUBLE are exact', async () => {
    const largeIntegers = [
      '170141183460469231731687303715884105727',
      '-170141183460469231731687303715884105727',
    ];
    expect(await loadAndReadValues('LARGEINT', largeIntegers, strict)).toEqual(largeIntegers);
    const doubles = [0.1 + 0.2, 1e300, -2.5e-300];
    expect((await loadAndReadValues('DOUBLE', doubles.map(String), strict)).map(Number)).toEqual(
      doubles,
    );
    const [float] = await loadAndReadValues('FLOAT', ['16777217'], strict);
    expect(Math.fround(Number(float))).toBe(16777216);
  });

  test('a JSON boolean is 1 or 0', async () => {
    expect(await loadAndReadValues('BOOLEAN', [true, false, 'true', '0'])).toEqual([
      '1',
      '0',
      '1',
      '0',
    ]);
  });

  test('from 1.2 on, decimals have 38 digits and times have microseconds', async () => {
    if (!doris.isAtLeast(1.2))
      return expect(doris.createTable('v DECIMAL(38, 10)')).rejects.toThrow(/precision/i);
    const [decimal, datetime] = doris.isAtLeast(2)
      ? ['DECIMAL', 'DATETIME']
      : ['DECIMALV3', 'DATETIMEV2'];
    const maxPrecisionValue = `-${'9'.repeat(28)}.${'1'.repeat(10)}`;
    expect(
      await loadAndReadValues(`${decimal}(38, 10)`, [maxPrecisionValue, '.5'], strict),
    ).toEqual([maxPrecisionValue, '0.5000000000']);
    const time = '2022-07-01 12:00:00.000001';
    expect(await loadAndReadValues(`${datetime}(6)`, [time], strict)).toEqual([time]);
  });

  test('from 2.0 on, JSON text and arrays are parsed', async () => {
    if (!doris.isAtLeast(2)) return expect(doris.createTable('v JSON')).rejects.toThrow();
    expect(await loadAndReadValues('JSON', ['{"a": [1, "x y"]}', '{'], strict)).toEqual([
      '{"a":[1,"x y"]}',
      FILTERED,
    ]);
    const arrays = await loadAndReadValues('ARRAY<INT>', [[1, null, 3], []], strict);
    expect(arrays.map((text) => JSON.parse(String(text).toLowerCase()))).toEqual([
      [1, null, 3],
      [],
    ]);
  });

  test('array parsing does not decode JSON escapes, and strips two pairs of quotes', async () => {
    if (!doris.isAtLeast(2)) return expect(doris.createTable('v ARRAY<STRING>')).rejects.toThrow();
    const [quoted, withNewline] = await loadAndReadValues(
      'ARRAY<STRING>',
      [["'a'"], ['a\nb']],
      strict,
    );
    expect(quoted).toBe('["a"]');
    expect(withNewline).toMatch(/^\["a\\*nb"\]$/);
    if (doris.isAtLeast(3)) expect(withNewline).toBe('["anb"]');
  });

  test('before 2.0, text is truncated at a NUL byte', async () => {
    expect(await loadAndReadValues('STRING', ['a\0b'], strict)).toEqual([
      doris.isAtLeast(2) ? 'a\0b' : 'a',
    ]);
  });

  test('from 4.0 on, the columns header does not match a column with a dot in its name', async () => {
    if (!doris.isAtLeast(2))
      return expect(doris.createTable('`a.b` INT')).rejects.toThrow(/column name/);
    const table = await doris.createTable('`a.b` INT');
    await doris.load(table, [{ k: 1, 'a.b': 2 }], { columns: 'k,`a.b`' });
    expect(await doris.queryRows(`SELECT * FROM ${table}`)).toEqual([
      ['1', doris.isAtLeast(4) ? null : '2'],
    ]);
  });

  test('NaN and infinity are stored from 4.0 on', async () => {
    const nonFiniteValues = ['NaN', 'Infinity', '-Infinity'];
    expect(await loadAndReadValues('DOUBLE', nonFiniteValues)).toEqual(
      doris.isAtLeast(4) ? nonFiniteValues : [null, null, null],
    );
  });
}
