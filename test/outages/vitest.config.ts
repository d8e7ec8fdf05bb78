import { defineConfig } from 'vitest/config';

// Not part of `npm test`: one file takes minutes, and the other needs a mount namespace.
export default defineConfig({
  test: {
    include: ['test/outages/*.outage.ts'],
    reporters: 'verbose',
    testTimeout: 1_200_000,
    hookTimeout: 300_000,
  },
});
