import { expect, test } from 'vitest';
import { isSameTimeZone, TimeZone } from '../../src/cdc/time-zone';
import { readUrlTimeZone } from '../../src/cdc/url-time-zone';
import {
  setOwnerComment,
  parseOwnerComment,
  parseTimeZoneComment,
  setTimeZoneComment,
} from '../../src/worker/ownership/owner-comment';

const readZone = (query: string, kind = 'mysql') =>
  readUrlTimeZone({ [kind]: { jdbcUrl: `jdbc:${kind}://db?${query}` } });

test.each([
  ['serverTimezone=GMT+8', 8],
  ['serverTimezone=GMT%2B08:00', 8],
  ['serverTimezone=Asia%2FShanghai', 8],
  ['serverTimezone=PRC', 8],
  ['connectionTimeZone=LOCAL', 0],
  ['connectionTimeZone=-03:30&serverTimezone=UTC&timezone=+01:00', -3.5],
  ['timezone=+05:45', 5.75],
])('"%s" specifies a zone %d hours from UTC', (query, hours) => {
  expect(TimeZone.get(readZone(query).forNewTables).toWallClock(0)).toBe(hours * 3600);
});

test.each(['', 'timezone=auto', 'timezone=disable'])('"%s" specifies no zone', (query) => {
  expect(readZone(query)).toMatchObject({ forNewTables: undefined, forUnrecordedTables: 'UTC' });
});

test("MariaDB's timezone parameter does not apply to existing tables, but PostgreSQL's does", () => {
  expect(readZone('timezone=+08:00').forAllTables).toBeUndefined();
  expect(readZone('timezone=+08:00', 'postgres').forAllTables).toBe('+08:00');
});

test.each([
  ['serverTimezone=CST', 'ambiguous'],
  ['connectionTimeZone=ist', 'ambiguous'],
  ['timezone=BST', 'ambiguous'],
  ['serverTimezone=Mars/Olympus', 'unknown'],
  ['serverTimezone=+19:00', 'unknown'],
])('%s is rejected as %s', (query, cause) => {
  expect(() => readZone(query)).toThrow(`${query}, which is an ${cause}`);
});

test('zones are compared by their rules, not by their names', () => {
  expect(isSameTimeZone('GMT+8', '+08:00')).toBe(true);
  expect(isSameTimeZone('PRC', 'asia/shanghai')).toBe(true);
  expect(isSameTimeZone(undefined, 'Etc/UTC')).toBe(true);
  expect(isSameTimeZone('Etc/GMT', 'UTC')).toBe(true);
  expect(isSameTimeZone('Asia/Shanghai', '+08:00')).toBe(false);
});

test('a table comment parses with and without a time zone', () => {
  const ownerComment = { job: 'ns/job', uid: 'u1', shadowId: 'ab12', timeZone: undefined };
  const comment = setOwnerComment('', ownerComment);
  expect(parseOwnerComment(comment)).toEqual(ownerComment);
  const zoned = setTimeZoneComment(setTimeZoneComment(comment, 'UTC'), 'GMT+8');
  expect(parseOwnerComment(zoned)).toEqual({ ...ownerComment, timeZone: 'GMT+8' });
  expect(parseTimeZoneComment(setTimeZoneComment('', 'Asia/Shanghai'))).toBe('Asia/Shanghai');
});
