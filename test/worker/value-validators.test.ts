import { expect, test } from 'vitest';
import { detectCapabilities } from '../../src/doris/capabilities';
import { createValueValidator, getMaxStringBytes } from '../../src/worker/sinks/value-validators';

const MIB = 2 ** 20;

test.each([
  ['3.0.5', undefined, MIB],
  ['3.0.6', undefined, 10 * MIB],
  ['2.1.11', MIB, MIB],
  ['4.1.3', MIB, 10 * MIB],
  ['4.1.3', MIB - 1, MIB - 1],
  ['2.1.11', 20 * MIB, 20 * MIB],
])('on Doris %s, maxStringBytes %s allows %d bytes', (version, configured, expected) => {
  const capabilities = detectCapabilities(`doris version doris-${version}`);
  expect(getMaxStringBytes(capabilities, configured)).toBe(expected);
});

test('the columns of a job-managed table need no validator', () => {
  const varchar = { kind: 'varchar', bytes: 40 };
  expect([
    createValueValidator({ kind: 'int' }, { kind: 'int' }, MIB),
    createValueValidator({ kind: 'string' }, { kind: 'string' }, MIB),
    createValueValidator({ kind: 'string' }, { kind: 'varchar', bytes: 65_533 }, 65_533),
    createValueValidator(varchar, varchar, 40),
  ]).toEqual([undefined, undefined, undefined, undefined]);
});

test('a UUID column rejects text that Doris would not print unchanged', () => {
  const validate = createValueValidator({ kind: 'string' }, { kind: 'uuid' }, MIB);
  const validateText = (text: string) => validate(Buffer.from(`"${text}"`), 0, text.length + 2);
  const uuid = '0a000000-0000-0000-0000-000000000000';
  expect(() => validateText(uuid)).not.toThrow();
  for (const text of [uuid.toUpperCase(), uuid.replaceAll('-', ''), ''])
    expect(() => validateText(text)).toThrow('UUID column');
});
