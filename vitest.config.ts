import { defineConfig } from 'vitest/config';

/** These would take CI past its 15 minutes. `npm run test:long` runs them. */
const LONG_TESTS = [
  'test/e2e/{cascades,crashes,drift-cases,limits,lost-status,names,random-changes}.test.ts',
  'test/e2e/{added-columns,blocked-tables,postgres-maintenance}.test.ts',
  'test/e2e/{load-order,shared-tables,table-comments,time-zones}.test.ts',
  'test/faults/{databases,s3}.test.ts',
  'test/mysql/routine-work.test.ts',
];
const { TEST_SET = 'quick' } = process.env;

export default defineConfig({
  test: {
    include: TEST_SET === 'long' ? LONG_TESTS : ['test/**/*.test.ts'],
    exclude: TEST_SET === 'quick' ? LONG_TESTS : [],
    globalSetup: ['test/stack/shared-kubernetes.ts'],
    // Tests mostly wait for their servers. The pool stays at its minimum, so both are set.
    minThreads: 3,
    maxThreads: 3,
    testTimeout: 180_000,
    hookTimeout: 300_000,
    env: { AWS_EC2_METADATA_DISABLED: 'true' },
  },
});
