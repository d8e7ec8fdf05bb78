import { expect, test } from 'vitest';
import { detectCapabilities } from '../../src/doris/capabilities';
import { validateDocument } from '../../src/doris/json-document';
import { parseType } from '../../src/doris/types';
import { createComparer } from '../../src/worker/replication/verify/values';

test.each([
  '{"a": [1, -0.0, 1.50, 1e2, {}, [], null, true], "b": {"a": "\\ud83d\\ude00"}}',
  '[9223372036854775807, -9223372036854775808]',
  '[0.30000000000000004, 0.10000000000000001, 1.000000000000000000000, 5e-324]',
  'null',
])('JSON and VARIANT accept %s', (text) => {
  expect(validateDocument('json', text)).toBeUndefined();
  expect(validateDocument('variant', text)).toBeUndefined();
});

test.each([
  ['', 'not valid JSON'],
  ['{a: 1}', 'not valid JSON'],
  ['[9223372036854775808]', 'number'],
  ['{"price": 12345678901234567.89}', 'number'],
  ['[1e999]', 'number'],
  ['[1e-999]', 'number'],
  ['["\\ud83d"]', 'surrogate'],
  [`{"${'é'.repeat(128)}": 1}`, '255 bytes'],
  [`${'['.repeat(101)}1${']'.repeat(101)}`, '100 levels'],
])('JSON and VARIANT reject document %#', (text, expected) => {
  expect(validateDocument('json', text)).toContain(expected);
  expect(validateDocument('variant', text)).toContain(expected);
});

test.each(['"4"', '{"": 1}', '{"a": 1, "a": 2}', '{"a.b": 1, "a": {"b": 2}}'])(
  'only VARIANT rejects %s',
  (text) => {
    expect(validateDocument('json', text)).toBeUndefined();
    expect(validateDocument('variant', text)).toBeDefined();
  },
);

test.each([
  ['{"b": true, "a.c": 1.50, "n": null, "e": {}}', '{"a":{"c":1.5},"b":1}', true],
  ['{"b": true, "a.c": 1.50}', '{"a.c":1.5,"b":true}', true],
  ['{"a": [{"y": 1, "x": null}, 2]}', '{"a":[{"y":1}, 2]}', true],
  ['{"a": []}', '{}', true],
  ['{"a": [1, 2]}', '{"a":[2,1]}', false],
  ['{"a": [null, 2]}', '{"a":[2]}', false],
  ['{"a": [1]}', '{"a":{"0":1}}', false],
  ['{"a": "1"}', '{"a":1}', false],
  ['{"a": 1}', '{"a":1,"b":2}', false],
  ['{"a": 1}', '{}', false],
  ['{"a": 9007199254740993}', '{"a":9007199254740992}', false],
  ['{}', 'plain text', false],
])('verify compares %s with the VARIANT %s', (source, printed, expected) => {
  const capabilities = detectCapabilities('doris version doris-4.1.3');
  const isSame = createComparer(capabilities, { kind: 'string' }, { kind: 'variant' });
  expect(isSame(JSON.stringify(source), printed)).toBe(expected);
});

test.each([
  ['variant', { kind: 'variant' }],
  ['variant<PROPERTIES ("variant_max_subcolumns_count" = "2048")>', { kind: 'variant' }],
  [`variant<'a':int,PROPERTIES ("variant_max_subcolumns_count" = "2048")>`, undefined],
  ['array<json>', undefined],
  ['array<character(255)>', { kind: 'array', element: { kind: 'char', bytes: 255 } }],
])('parses the type %s', (text, expected) => {
  expect(parseType(text)).toEqual(expected);
});
