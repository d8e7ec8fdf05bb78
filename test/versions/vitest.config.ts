import { defineConfig } from 'vitest/config';
import defaultConfig from '../../vitest.config';

// scripts/test-versions.js sets STACK_VERSION, such as `postgres-18`.
const version = process.env.STACK_VERSION;
const [kind] = version.split('-');

export default defineConfig({
  test: {
    ...defaultConfig.test,
    include: [`test/${kind}/*.test.ts`, `test/versions/${version}.version.ts`],
    globalSetup: [],
  },
});
