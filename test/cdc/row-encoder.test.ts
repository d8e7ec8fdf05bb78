import { expect, test } from 'vitest';
import { JsonWriter } from '../../src/cdc/json-writer';
import { Row, RowEncoder } from '../../src/cdc/row-encoder';

test('a row of more than 64 MiB is rejected until its largest column is excluded', () => {
  const names = ['id', 'small', 'large'];
  const row = new Row(3);
  row.bytes = Buffer.alloc(65 << 20);
  row.starts.set([0, 1, 30 << 20]);
  row.ends.set([1, 30 << 20, 65 << 20]);
  const encodeColumns = (copied: string[]) => {
    const columns = copied.map((name) => ({ name, isKey: name === 'id' }));
    const encoder = new RowEncoder({ source: { name: 't' }, columns } as never, ({ name }) => ({
      index: names.indexOf(name),
      convert: (out) => out.writeAscii('1'),
    }));
    const out = new JsonWriter();
    encoder.finishUpsert(out, row);
    return out.bytes.toString('utf8', 0, out.length);
  };
  expect(() => encodeColumns(names)).toThrow(/Table t, key \(id=1\), column large: .*64 MiB/);
  expect(encodeColumns(['id', 'small'])).toContain('"small":1');
});
