// Bundles the project's own code. Each command is imported lazily, so a worker never loads the
// Kubernetes client or a driver that its job does not use.
const path = require('path');
const { buildSync } = require('esbuild');
const { dependencies } = require('../package.json');

buildSync({
  absWorkingDir: path.join(__dirname, '..'),
  entryPoints: ['src/cli/main.ts'],
  outfile: 'dist/streamingjob.js',
  bundle: true,
  platform: 'node',
  target: 'node16.14',
  external: Object.keys(dependencies),
  sourcemap: true,
  logLevel: 'warning',
});
