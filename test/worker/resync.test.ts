import { expect, it } from 'vitest';
import { parseResyncTables } from '../../src/worker/tables/resync-request';

it.each([
  ['1', undefined],
  ['2027-01-05T10:30:00Z', undefined],
  ['Tue Jan  5 10:30:00 UTC 2027', undefined],
  ['2027-01-05T10:30:00.5+01:00:orders', ['orders']],
  ['2027-01-05 10:30', undefined],
  ['7:15', ['15']],
  ['7:15-a,b', ['15-a', 'b']],
  ['again:orders, customers', ['orders', 'customers']],
  ['7:["a,b","c:d"]', ['a,b', 'c:d']],
])('parses the tables of the resync request %s', (request, tables) => {
  expect(parseResyncTables(request)).toEqual(tables);
});
