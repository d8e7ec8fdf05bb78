import fc from 'fast-check';
import { expect, test } from 'vitest';
import { TokenCursor } from '../../src/sql/token-cursor';
import { DORIS_DIALECT, splitStatements, SqlError, tokenize } from '../../src/sql/tokenizer';

const formatTokens = (sql, dialect?) =>
  tokenize(sql, dialect).map(({ kind, text }) => `${kind}:${text}`);

test.each([
  ['a_1 $b 表 1st', ['word:a_1', 'word:$b', 'word:表', 'word:1st']],
  ['1 1.5 .5 1e-3', ['number:1', 'number:1.5', 'number:.5', 'number:1e-3']],
  ['db.2024', ['word:db', 'symbol:.', 'word:2024']],
  [String.raw`'it''s\n\'\%' "a""b"`, ["string:it's\n'\\%", 'string:a"b']],
  ['`a``b\\`', ['name:a`b\\']],
  ["a -- '\r\n# '\n/* ' */ b", ['word:a', 'word:b']],
  ['1--1', ['number:1', 'symbol:-', 'symbol:-', 'number:1']],
  ['\ufeffa\u00a0b\u3000c', ['word:a', 'word:b', 'word:c']],
  ['/*!50100 a */', []],
])('tokenizes %j', (sql, expected) => expect(formatTokens(sql)).toEqual(expected));

test('applies the dialect options', () => {
  expect(formatTokens('/*!50100 a */ /*M!100100 b*/', { executableComments: true })).toEqual([
    'word:a',
    'word:b',
  ]);
  expect(formatTokens('"a"', { ansiQuotes: true })).toEqual(['name:a']);
  expect(formatTokens("'a\\'", { noBackslashEscapes: true })).toEqual(['string:a\\']);
  expect(formatTokens('a --b', DORIS_DIALECT)).toEqual(['word:a']);
});

test('counts lines with any line terminator', () => {
  expect(tokenize("a\r\n'b\nc' /*\n*/ d\re").map(({ line }) => line)).toEqual([1, 2, 4, 5]);
});

test('reports the line of an unterminated quote or comment', () => {
  expect(() => tokenize("a\n'b\n\\")).toThrow("line 2: a ' quote is never closed");
  expect(() => tokenize('\n\n/* a')).toThrow('line 3: a /* comment is never closed');
});

test('splits statements only at semicolons outside strings and comments', () => {
  expect(splitStatements(tokenize("a ';';; b -- ;\n c;")).map(({ length }) => length)).toEqual([
    2, 2,
  ]);
});

test('any text produces ordered tokens or a SqlError', () => {
  const pieces = fc.constantFrom(...'\'"`\\/*!-#.1e \n;a('.split(''));
  const property = fc.property(fc.stringOf(pieces, { maxLength: 40 }), (sql) => {
    let tokens;
    try {
      tokens = tokenize(sql, { executableComments: true });
    } catch (error) {
      return error instanceof SqlError;
    }
    return tokens.every(({ start, end }, i) => start >= (tokens[i - 1]?.end ?? 0) && end > start);
  });
  fc.assert(property, { seed: 1, numRuns: 2000 });
});

test('reads tokens of many megabytes', () => {
  const repeatText = (text) => text.repeat(5_000_000);
  expect(tokenize(`${repeatText('1')}x '${repeatText('a')}' ${repeatText(' ')}`)).toHaveLength(2);
});

test('the cursor reads names, lists and groups, and omits string contents from errors', () => {
  const cursor = new TokenCursor(tokenize("alter Table `d`.t (a, b) (1, (2)) 'hunter2'"));
  expect(cursor.accept('ALTER', 'VIEW')).toBe(false);
  cursor.expect('ALTER', 'TABLE');
  expect(cursor.readQualifiedName()).toEqual(['d', 't']);
  expect(cursor.readList(() => cursor.readName())).toEqual(['a', 'b']);
  cursor.skip();
  expect(() => cursor.expect('ADD')).toThrow('line 1: expected ADD, found a string');
});
