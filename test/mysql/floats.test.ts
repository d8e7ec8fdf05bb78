import fc from 'fast-check';
import { expect, test } from 'vitest';
import { JsonWriter } from '../../src/cdc/json-writer';
import { createFloatConverter } from '../../src/cdc/mysql/values/floats';

function formatFloat(value: number, size: 4 | 8): string {
  const bytes = Buffer.from((size === 4 ? Float32Array : Float64Array).of(value).buffer);
  const out = new JsonWriter(32);
  createFloatConverter(size)(out, bytes, 0, size);
  return JSON.parse(out.bytes.toString('latin1', 0, out.length));
}

const exponents = fc.integer({ min: -24, max: 17 });
const mantissas = fc.tuple(fc.nat(), fc.nat(), fc.nat(17)).map(([a, b, length]) => {
  return Number(`${a}${b}`.slice(0, length + 1));
});
const values = fc
  .sample(fc.tuple(mantissas, exponents), { seed: 1, numRuns: 30_000 })
  .map(([mantissa, exponent]) => Number(`${mantissa}e${exponent}`));

const powers = Array.from({ length: 60 }, (_, i) => [10 ** (i - 30), 2 ** (i - 10)]).flat();
const nearPowers = powers.flatMap((power) =>
  [-(2 ** -24), -(2 ** -52), -(2 ** -53), 0, 2 ** -52, 2 ** -23].map((step) => power * (1 + step)),
);

test('every DOUBLE and FLOAT round-trips through its text', () => {
  const all = [...values, ...nearPowers].flatMap((value) => [value, -value / 7 + 0]);
  expect(all.filter((value) => !Object.is(Number(formatFloat(value, 8)), value))).toEqual([]);
  const floats = all.map((value) => Math.fround(value) + 0).filter(Number.isFinite);
  expect(floats.filter((it) => !Object.is(Math.fround(Number(formatFloat(it, 4))), it))).toEqual(
    [],
  );
});

test('a short number keeps its decimal representation', () => {
  const short = values.filter((value) => String(value).length <= 15);
  expect(short.filter((value) => formatFloat(value, 8) !== String(value))).toEqual([]);
  expect([0.1, 19.99, 1200, 3.14159].map((it) => formatFloat(it, 4)).join()).toBe(
    '0.1,19.99,1200,3.14159',
  );
});
