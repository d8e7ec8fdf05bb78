import { defineConfig } from 'vitest/config';

// Not part of `npm test`: it needs the repository's git history, and takes minutes.
export default defineConfig({
  test: {
    include: ['test/upgrade/*.upgrade.ts'],
    reporters: 'verbose',
    testTimeout: 300_000,
    hookTimeout: 300_000,
    env: { AWS_EC2_METADATA_DISABLED: 'true' },
  },
});
