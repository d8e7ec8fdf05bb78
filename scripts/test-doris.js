// Runs the conformance and end-to-end tests against a live Doris.
const { spawnSync } = require('child_process');

if (!process.env.DORIS_URL) {
  console.error(
    'Set DORIS_URL to a Doris in which the tests may create and drop databases and users, such as\n' +
      "  DORIS_URL='http://root:password@localhost:8030?queryPort=9030' npm run test:doris",
  );
  process.exit(2);
}
const args = ['test', '--', 'test/doris-conformance/', 'test/e2e/'];
const env = { ...process.env, TEST_SET: 'all' };
process.exit(spawnSync('npm', args, { stdio: 'inherit', env }).status ?? 1);
