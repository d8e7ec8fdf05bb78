import { defineConfig } from 'vitest/config';

// Not part of `npm test`: this writes the samples that the tests read.
export default defineConfig({
  test: {
    include: ['test/stored-state/record/*.record.ts'],
    globalSetup: ['test/stack/shared-kubernetes.ts'],
    testTimeout: 180_000,
    hookTimeout: 300_000,
    env: { AWS_EC2_METADATA_DISABLED: 'true' },
  },
});
