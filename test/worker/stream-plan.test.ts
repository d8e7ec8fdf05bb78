import { describe, expect, it } from 'vitest';
import { planStream } from '../../src/worker/sinks/sql/stream-plan';
import { JobStatement } from '../../src/worker/statements/job-statement';

const source = {
  name: 'orders',
  key: ['id'],
  columns: ['id', 'note', 'big'].map((name) => ({ name })),
};

function planInsert(insert: string, model = 'unique') {
  const spec = { sql: `INSERT INTO db.t ${insert}`, source: {}, target: {} };
  const columns = [{ name: 'id', isKey: true }, { name: 'note' }];
  const target = { name: { database: 'db', table: 't' }, model, columns };
  return planStream(new JobStatement(spec as never), source as never, target as never, false);
}

describe('a statement into a Unique Key table', () => {
  it.each([
    ['SELECT id, note FROM cdc_stream()', '`id`'],
    ['(note, ID) SELECT note n, s.`Id` AS k FROM cdc_stream() s', '`id`'],
    ['SELECT * EXCEPT (big) FROM cdc_stream()', '`id`'],
    ['SELECT id * 10 k, note FROM cdc_stream() ORDER BY 1', 'id * 10'],
    [
      `SELECT concat('eu-', CAST(id AS STRING)), note FROM cdc_stream()`,
      `concat('eu-', CAST(id AS STRING))`,
    ],
    ['SELECT s.id, d.x FROM cdc_stream() s LEFT JOIN d ON left(d.x, 1) = s.note', '`id`'],
  ])('is accepted: %s', (insert, key) => {
    expect(planInsert(insert).uniqueKeyPlan.keys).toEqual([{ column: 'id', sql: key }]);
  });

  it.each([
    ['SELECT note, id FROM cdc_stream()', 'depends on note'],
    ['SELECT id % 10, note FROM cdc_stream()', 'two source rows could map to the same key'],
    ['SELECT id * 0, note FROM cdc_stream()', 'two source rows could map to the same key'],
    ['SELECT concat(id, now()), note FROM cdc_stream()', 'depends on now'],
    ['SELECT d.id, note FROM cdc_stream() s JOIN d ON d.x = s.id', 'depends on d.id'],
    ['(note) SELECT note FROM cdc_stream()', 'does not set the key column id'],
    ['SELECT id, max(note) FROM cdc_stream() GROUP BY id', 'it uses GROUP'],
    ['SELECT id, note FROM cdc_stream() LIMIT 5', 'it uses LIMIT'],
    ['SELECT id, rank() OVER (ORDER BY note) FROM cdc_stream()', 'it uses OVER'],
    ['SELECT id, note FROM (SELECT * FROM cdc_stream()) x', 'inside a subquery'],
    ['SELECT s.id, note FROM d LEFT JOIN cdc_stream() s ON d.x = s.id', 'optional side'],
    ['SELECT * FROM cdc_stream() s, d', 'write s.*'],
    ['SELECT * FROM cdc_stream()', 'selects 3 columns from table orders, and inserts 2'],
    ['SELECT id, __DORIS_DELETE_SIGN__ FROM cdc_stream()', 'Set includeDeleteSign'],
  ])('is rejected with the reason: %s', (insert, reason) => {
    expect(() => planInsert(insert)).toThrow(reason);
  });

  it('is loaded directly only if each column maps to the target column of the same name', () => {
    expect(planInsert('SELECT id, note FROM cdc_stream()').uniqueKeyPlan.sameNameColumns).toEqual([
      'id',
      'note',
    ]);
    expect(
      planInsert('SELECT id, big FROM cdc_stream()').uniqueKeyPlan.sameNameColumns,
    ).toBeUndefined();
    expect(
      planInsert('SELECT id, note FROM cdc_stream() WHERE id > 1').uniqueKeyPlan.sameNameColumns,
    ).toBeUndefined();
  });
});

it('replicates only the columns that a statement can read', () => {
  expect(
    planInsert('SELECT 2 * 3, count(*) FROM cdc_stream() GROUP BY note', 'duplicate').unreadColumns,
  ).toEqual(['big']);
});

it.each([
  ['SELECT * EXCEPT (big) FROM cdc_stream()', ['big']],
  ['(id, note, hash) SELECT * EXCEPT (big), md5(big) FROM cdc_stream()', []],
  ['SELECT id, upper(note) AS big FROM cdc_stream()', ['big']],
  ['SELECT s.id, d.big FROM cdc_stream() s JOIN d ON d.note = s.id', ['note', 'big']],
  ['SELECT s.note, d.* FROM cdc_stream() s JOIN d ON d.x = s.id', ['big']],
  ['SELECT x.id, x.note FROM (SELECT * FROM cdc_stream()) x', []],
])('stages no column that %s cannot read', (insert, expected) => {
  expect(planInsert(insert, 'duplicate').unreadColumns).toEqual(expected);
});
