import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { parseCsvSample } from '../../src/s3/csv-sample';
import { parseJsonSample } from '../../src/s3/json-sample';

describe('a CSV sample', () => {
  const dialect = {
    separator: ',',
    lineDelimiter: undefined,
    quote: '"',
    escape: undefined,
    headerLineCount: 1,
    skipLineCount: 0,
  };

  test('has the header and field counts of any RFC 4180 file, also when truncated', () => {
    const field = fc.stringOf(fc.constantFrom('a', ',', '"', '\n', '\r\n', ' ', '名'));
    const header = fc.array(field, { minLength: 2, maxLength: 4 });
    const lineBreak = fc.constantFrom('\n', '\r\n', '\r');
    const property = fc.property(
      header,
      lineBreak,
      fc.nat(),
      (names, delimiter, truncationOffset) => {
        const line = names.map((name) => `"${name.replaceAll('"', '""')}"`).join();
        const text = `\ufeff${(line + delimiter).repeat(4)}`;
        const expected = { header: names, maxFieldCount: names.length, skipLineCount: 1 };
        expect(parseCsvSample(text, true, dialect)).toMatchObject({ ...expected, rowCount: 3 });
        const prefix = text.slice(0, truncationOffset % text.length);
        expect(parseCsvSample(prefix, false, dialect) ?? expected).toMatchObject(expected);
      },
    );
    fc.assert(property, { seed: 12, numRuns: 300 });
  });

  test('uses the most frequent field count, so a malformed first row does not set it', () => {
    const sample = parseCsvSample('1,a, b\n2,a\n3,a', true, { ...dialect, headerLineCount: 0 });
    expect(sample).toMatchObject({ commonFieldCount: 2, maxFieldCount: 3, rowCount: 3 });
  });
});

describe('a JSON sample', () => {
  const byLine = { lineDelimiter: '\n', rootKeys: [] };

  test('has the top-level keys in file order, with their escapes', () => {
    const text = '{"b":{"nested":"}"},"1":["x",{"y":1}],"\\u540d":"\\":"}\n{"trunc';
    expect(parseJsonSample(text, false, byLine)).toMatchObject({
      keyLists: [['b', '1', '\\u540d']],
      hasInvalidDocument: false,
    });
  });

  test('finds the rows under json_root in a truncated document', () => {
    const dialect = { lineDelimiter: undefined, rootKeys: ['data'] };
    const text = '{"meta":{"page":1},"data":[\n{"a":1},{"a":2,"B":3},{"c":"';
    expect(parseJsonSample(text, false, dialect).keyLists).toEqual([['a'], ['a', 'B']]);
    expect(parseJsonSample(text.slice(0, 30), false, dialect)).toBeUndefined();
  });

  test('detects documents without a line break between them', () => {
    expect(parseJsonSample('{"a":1}{"a":2}', true, byLine).hasConcatenatedDocuments).toBe(true);
    expect(parseJsonSample('{"a":"}{"}', true, byLine).hasConcatenatedDocuments).toBe(false);
  });
});
