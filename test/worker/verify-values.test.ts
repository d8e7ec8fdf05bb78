import { expect, test } from 'vitest';
import { detectCapabilities } from '../../src/doris/capabilities';
import { parseType } from '../../src/doris/types';
import { createComparer } from '../../src/worker/replication/verify/values';

// Text formats that the stand-in does not print, each with the nearest value that differs.
test.each([
  ['3.0', 'double', '"0.30000000000000004"', '0.30000000000000004', '0.3'],
  ['4.0', 'double', '"0.30000000000000004"', '0.3', '0.3000000000000001'],
  ['4.0', 'double', '"1234567890123456.5"', '1234567890123456', '1234567890123455'],
  ['4.0', 'double', '"-Infinity"', '-inf', 'inf'],
  ['4.0', 'double', '"NaN"', 'nan', '0'],
  ['3.0', 'float', '"0.1"', '0.1000000014901161', '0.10000001'],
  ['4.0', 'array<float>', '["12345678",null]', '[1.234568e+07, null]', '[1.234569e+07, null]'],
  ['2.0', 'array<int>', '[1,null]', '[1, NULL]', '[1, NULL, 2]'],
  ['2.0', 'array<int>', '[]', '[]', '[null]'],
  ['2.1', 'array<text>', '["a\\", \\"b\\\\",""]', '["a", "b\\", ""]', '["a", "b\\"]'],
  ['2.1', 'array<text>', '["null"]', "['null']", '[null]'],
  ['2.1', 'array<text>', JSON.stringify(`['a\\"\nb',null]`), '["a"\nb", null]', '["a"nb", null]'],
  ['2.1', 'array<date>', '["2022-07-01"]', '[2022-07-01]', '[2022-07-02]'],
  ['2.1', 'json', '"{\\"a\\": [1.50, \\"\\\\u00e9\\"]}"', '{"a":[1.5,"é"]}', '{"a":[1.5,"e"]}'],
  ['2.1', 'json', '"9007199254740993"', '9007199254740993', '9007199254740992'],
  ['2.1', 'json', '"[true, \\"1\\"]"', '[true,"1"]', '[true,1]'],
  ['2.1', 'decimal(9,3)', '"100"', '100.000', '10.000'],
  ['2.1', 'char(8)', '"a\\n"', 'a\n', 'a\n '],
])('Doris %s, %s: %s is %s and not %s', (version, typeText, json, equalText, differentText) => {
  const type = parseType(typeText);
  const compare = createComparer(detectCapabilities(`doris ${version}.0`), type, type);
  expect([compare(json, equalText), compare(json, differentText)]).toEqual([true, false]);
});

test('a wider column of a user-managed table compares as equal for the same value', () => {
  const doris = detectCapabilities('doris 2.1.0');
  const createTypeComparer = (expectedType, storedType) =>
    createComparer(doris, parseType(expectedType), parseType(storedType));
  expect(createTypeComparer('date', 'datetime(3)')('"2022-07-01"', '2022-07-01 00:00:00.000')).toBe(
    true,
  );
  expect(createTypeComparer('date', 'datetime(3)')('"2022-07-01"', '2022-07-01 00:00:00.001')).toBe(
    false,
  );
  expect(createTypeComparer('int', 'decimal(12,2)')('10', '10.00')).toBe(true);
  expect(createTypeComparer('decimal(4,2)', 'string')('"1.50"', '1.5')).toBe(false);
});
