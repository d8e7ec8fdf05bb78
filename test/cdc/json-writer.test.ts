import fc from 'fast-check';
import { expect, it } from 'vitest';
import { JsonWriter } from '../../src/cdc/json-writer';

it('writes any text as the JSON string that parses back to it', () => {
  const piece = fc.oneof(
    fc.constantFrom('"', '\\', '\n', '\0', '\x1f', ' ', '!', '#', '[', ']', '\x7f'),
    fc.fullUnicodeString(),
    fc.oneof(fc.nat(60), fc.nat(600)).map((length) => 'a'.repeat(length)),
  );
  const property = fc.property(fc.array(fc.array(piece)), (lists) => {
    const texts = lists.map((pieces) => pieces.join(''));
    const out = new JsonWriter(1);
    for (const text of texts) {
      const bytes = Buffer.from(`"${text}"`);
      out.writeUtf8String(bytes, 1, bytes.length - 1);
      out.writeAscii(',');
    }
    expect(JSON.parse(`[${out.bytes.toString('utf8', 0, out.length)}0]`)).toEqual([...texts, 0]);
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});

it('copies byte ranges of every length exactly, even at the end of their buffer', () => {
  const out = new JsonWriter(1);
  let expected = '';
  for (let length = 0; length < 120; length++) {
    const text = '0123456789'.repeat(12).slice(0, length);
    const bytes = Buffer.alloc(length + 3, `...${text}`).subarray(1);
    out.writeRaw(bytes, 2, bytes.length);
    out.writeQuoted(bytes, 2, bytes.length);
    expected += `${text}"${text}"`;
  }
  expect(out.bytes.toString('utf8', 0, out.length)).toBe(expected);
});

it('reports a surrogate code point at any offset', () => {
  const out = new JsonWriter();
  const writeText = (bytes: Buffer) => out.writeUtf8String(bytes, 0, bytes.length);
  const surrogate = Buffer.of(0xed, 0xa0, 0x80);
  for (let offset = 0; offset < 300; offset++) {
    for (const suffix of ['', '"', 'z'.repeat(40)]) {
      const bytes = Buffer.concat([Buffer.alloc(offset, 'a'), surrogate, Buffer.from(suffix)]);
      expect(writeText(bytes)).toBe(true);
    }
  }
  expect(writeText(Buffer.from('ASCII, Заказ, 订单, 😀'))).toBe(false);
});
