import { expect, test } from 'vitest';
import { reservePort } from './ports';

test('no port is returned twice, even before a server binds it', async () => {
  const ports = new Set();
  // Without reservations, 500 random ports would almost certainly contain a duplicate.
  for (let count = 0; count < 500; count++) ports.add(await reservePort());
  expect(ports.size).toBe(500);
});
