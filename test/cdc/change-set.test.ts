import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { BufferPool } from '../../src/cdc/buffer-pool';
import { ChangeKind, ChangeSet } from '../../src/cdc/change-set';
import { NULL_FIELD, Row, RowEncoder } from '../../src/cdc/row-encoder';
import { createTextConverter } from '../../src/cdc/values';

const createColumn = (name, isKey) => ({ name, isKey, maxBytes: 40, type: { kind: 'string' } });
const table = {
  source: { name: 't' },
  columns: [createColumn('k "1"', true), createColumn('k2', true), createColumn('v', false)],
  strict: true,
} as never;
const encoder = new RowEncoder(table, (c, index) => ({ index, convert: createTextConverter(c) }));

function createRow(values: (string | null)[]): Row {
  const row = new Row(values.length);
  row.bytes = Buffer.from(values.join(''));
  let offset = 0;
  values.forEach((value, i) => {
    row.starts[i] = value === null ? NULL_FIELD : offset;
    row.ends[i] = offset += Buffer.byteLength(value ?? '');
  });
  return row;
}

const sortAsJson = (list) => list.map((values) => JSON.stringify(values)).sort();
const splitLines = (chunks) =>
  Buffer.concat(chunks.map(({ bytes }) => bytes))
    .toString()
    .split('\n')
    .slice(0, -1);

describe('a change set', () => {
  const pool = new BufferPool(1 << 20);
  const key = fc.stringOf(fc.constantFrom('a', ',', '"', '\\', '\n', '\0', 'é'), { maxLength: 2 });
  const change = fc.tuple(
    fc.constantFrom(ChangeKind.Upsert, ChangeKind.Delete, ChangeKind.Reread),
    key,
    key,
    fc.option(fc.fullUnicodeString({ maxLength: 10 })),
  );

  it('retains only the last change of each key, even in a reused buffer', () => {
    const property = fc.property(
      fc.array(change, { minLength: 1, maxLength: 400, size: 'max' }),
      (all) => {
        const changes = new ChangeSet(pool);
        for (const [kind, ...values] of all) changes.add(kind, encoder, createRow(values));
        const last = [...new Map(all.map((c) => [JSON.stringify(c.slice(1, 3)), c])).values()];
        const buffer = changes.buffers.get(table);

        const rereads = last
          .filter(([kind]) => kind === ChangeKind.Reread)
          .map(([, a, b]) => [a, b]);
        expect(sortAsJson(buffer.takeKeys(false))).toEqual(sortAsJson(rereads));
        const expected = last
          .filter(([kind]) => kind !== ChangeKind.Reread)
          .map(([kind, a, b, v]) => (kind === ChangeKind.Delete ? [a, b, null, 1] : [a, b, v, 0]));
        const sealed = changes.seal();
        const chunks = sealed.chunks.get(table);
        const rowCount = chunks.reduce((sum, chunk) => sum + chunk.rowCount, 0);
        const found = splitLines(chunks).map((line) => Object.values(JSON.parse(line)));
        expect(sortAsJson(found)).toEqual(sortAsJson(expected));
        expect(rowCount).toBe(expected.length);
        sealed.release();
      },
    );
    fc.assert(property, { seed: 1, numRuns: 100 });
  });

  it('skips a row that a CHAR column would truncate', () => {
    const charTable = {
      source: { name: 't' },
      columns: [{ ...createColumn('k', true), truncatesAtZeroByte: true }],
    };
    const charEncoder = new RowEncoder(charTable as never, (c, index) => ({
      index,
      convert: createTextConverter(c),
    }));
    const changes = new ChangeSet(pool);
    for (const key of ['a\0b', 'a\\u0000b'])
      changes.add(ChangeKind.Upsert, charEncoder, createRow([key]));
    expect(changes.errors).toMatchObject({
      count: 1,
      firstMessage: expect.stringContaining('zero byte'),
    });
  });

  it('skips a row that is too long, and reports its table, key and column', () => {
    const changes = new ChangeSet(pool);
    changes.add(ChangeKind.Upsert, encoder, createRow(['a', 'b', 'x'.repeat(41)]));
    changes.add(ChangeKind.Upsert, encoder, createRow(['c', 'd', 'x'.repeat(40)]));
    expect(changes.errors).toMatchObject({
      count: 1,
      firstMessage:
        'Table t, key (k "1"="a", k2="b"), column v: the value has 41 bytes, and the Doris column\'s limit is 40',
    });
    expect(splitLines(changes.buffers.get(table).compact()).map((l) => JSON.parse(l).k2)).toEqual([
      'd',
    ]);
  });
});
