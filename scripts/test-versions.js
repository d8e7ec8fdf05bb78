// Usage: npm run test:versions -- [VERSION...] [VITEST_ARGUMENT...]
// Runs the source tests against other server versions; by default, against all of them.
const { spawnSync } = require('child_process');
const { installParts } = require('./setup/install');
const { versionParts } = require('./setup/packages');

const args = process.argv.slice(2);
const isVersion = (argument) => /^(postgres|mysql)-[\d.]+$/.test(argument);
const versions = args.some(isVersion) ? args.filter(isVersion) : Object.keys(versionParts);
const vitestArgs = args.filter((argument) => !isVersion(argument));

function runTests(version) {
  console.error(`Testing ${version}`);
  const command = ['vitest', 'run', '--config', 'test/versions/vitest.config.ts', ...vitestArgs];
  const env = { ...process.env, STACK_VERSION: version };
  return spawnSync('npx', command, { env, stdio: 'inherit' }).status;
}

installParts(versions);
const failedVersions = versions.filter((version) => runTests(version) !== 0);
if (failedVersions.length > 0) {
  console.error(`Tests failed on ${failedVersions.join(', ')}`);
  process.exit(1);
}
