import fc from 'fast-check';
import { expect, it } from 'vitest';
import { JsonWriter } from '../../src/cdc/json-writer';
import { splitCopyLine } from '../../src/cdc/postgres/copy';
import { MessageSplitter } from '../../src/cdc/postgres/message-splitter';
import { parseRelation, readTuple, readTruncatedOids } from '../../src/cdc/postgres/pgoutput';
import type { PostgresColumnMapping, ValueFormat } from '../../src/cdc/postgres/table';
import { createColumnConverter, formatKeyLiteral } from '../../src/cdc/postgres/values';
import { Row } from '../../src/cdc/row-encoder';
import { generateByteMutations } from '../support/mutations';

const createColumn = (format: ValueFormat) =>
  ({ detail: { format }, maxBytes: 1000 } as PostgresColumnMapping);

/** Creates a parser for `format` that returns the length of its output. */
const createParser = (format: ValueFormat) => (bytes: Buffer) => {
  const out = new JsonWriter();
  createColumnConverter(createColumn(format))(out, bytes, 0, bytes.length);
  return out.length;
};
const createArrayParser = (element: ValueFormat) =>
  createParser({ kind: 'array', element, delimiter: ',' });

const PARSERS: [string, string, (bytes: Buffer) => number][] = [
  [
    'relation',
    'R\0\0\0\x01public\0t\0d\0\x01\x01id\0\0\0\0\x17\xff\xff\xff\xff',
    (bytes) => parseRelation(bytes).columns.length,
  ],
  ['truncate', 'T\0\0\0\x02\0\0\0\0\x01\0\0\0\x02', (bytes) => readTruncatedOids(bytes).length],
  ['tuple', 'N\0\x03t\0\0\0\x02abnu', (bytes) => readTuple(bytes, 0, new Row(3))],
  [
    'COPY line',
    'a\\tb\t\\N\t\\\\\n',
    (bytes) => {
      const row = new Row(3);
      splitCopyLine(bytes, 0, bytes.length - 1, row);
      return Math.max(...row.ends);
    },
  ],
  ['text array', '{a,"b\\"\\\\",NULL,""}', createArrayParser({ kind: 'text' })],
  ['bytea array', '{"\\\\x00ff10",NULL}', createArrayParser({ kind: 'bytes' })],
  [
    'timestamptz',
    '2022-07-01 12:00:00+05:30',
    createParser({ kind: 'timestamp', precision: 6, hasTimeZone: true }),
  ],
  ['hstore', '"a"=>"\\"", "b"=>NULL', createParser({ kind: 'hstore' })],
  ['money', '-$1,234.50', createParser({ kind: 'money', scale: 2 })],
  ['bit string', '101000111', createParser({ kind: 'bits', length: 9 })],
];

it.each(PARSERS)(
  'terminates on a corrupt %s, with an error or bounded output',
  (_, sample, parse) => {
    expect(parse(Buffer.from(sample, 'latin1'))).toBeGreaterThan(0);
    const violatesBounds = (bytes: Buffer) => {
      try {
        return parse(bytes) > bytes.length * 8 + 8;
      } catch (error) {
        return !(error instanceof Error);
      }
    };
    expect(
      generateByteMutations(Buffer.from(sample, 'latin1'), 1000).filter(violatesBounds),
    ).toEqual([]);
  },
);

it.each([
  [0, '-1234'],
  [3, '-1.234'],
])(
  'formats money with the %i fraction digits of its currency, and converts it back',
  (scale, amount) => {
    const money = createColumn({ kind: 'money', scale });
    const out = new JsonWriter();
    createColumnConverter(money)(out, Buffer.from('-$12.34'), 0, 7);
    expect(JSON.parse(out.bytes.toString('utf8', 0, out.length))).toBe(amount);
    expect(formatKeyLiteral(money, amount)).toBe('-12.34');
  },
);

it('returns the same messages for any chunk boundaries', () => {
  const bodies = fc.array(fc.uint8Array({ maxLength: 20 }));
  const property = fc.property(bodies, fc.array(fc.nat(30), { maxLength: 40 }), (all, sizes) => {
    const sent = all.map((body) => Buffer.from([0x64, 0, 0, 0, body.length + 4, ...body]));
    const found: Buffer[] = [];
    const splitter = new MessageSplitter(
      (bytes, start, end) => found.push(bytes.subarray(start, end)),
      () => undefined,
    );
    let stream = Buffer.concat([...sent, Buffer.from('Z\0')]);
    for (const size of [...sizes, Infinity]) {
      splitter.push(stream.subarray(0, size));
      stream = stream.subarray(size);
    }
    expect([found, String(splitter.getPartialMessage())]).toEqual([sent, 'Z\0']);
  });
  fc.assert(property, { seed: 20220701, numRuns: 300 });
  expect(() => new MessageSplitter(() => undefined).push(Buffer.from('d\0\0\0\0'))).toThrow(
    'protocol',
  );
});

it('splits a COPY line into fields of any length and with any escapes', () => {
  const fragment = fc.oneof(
    fc.constantFrom('\t', '\n', '\\', 'N', 'é', '[', ']'),
    fc.constantFrom(1, 2, 3, 254, 255, 256, 259, 260, 263, 600).map((length) => 'x'.repeat(length)),
  );
  const field = fc.option(fc.array(fragment, { maxLength: 4 }).map((pieces) => pieces.join('')));
  const property = fc.property(fc.array(field, { minLength: 1 }), (fields) => {
    const escaped = fields.map((text) =>
      text === null ? '\\N' : JSON.stringify(text).slice(1, -1),
    );
    const bytes = Buffer.from(`${escaped.join('\t')}\n`);
    const row = new Row(fields.length);
    splitCopyLine(bytes, 0, bytes.length - 1, row);
    const found = [...row.starts].map((at, i) =>
      at < 0 ? null : bytes.toString('utf8', at, row.ends[i]),
    );
    expect(found).toEqual(fields);
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});
