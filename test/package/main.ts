// npm run test:package: installs the package outside the checkout, as users do, and loads a table.
import assert from 'assert/strict';
import fs from 'fs';
import path from 'path';
import { stringify } from 'yaml';
import { version } from '../../package.json';
import { API_VERSION, KIND } from '../../src/api/resource';
import { executeCommand, Sandbox, startDoris, startPostgres } from '../stack';
import { createDorisClient, createPostgresClient } from '../support/sql-client';

const buildSelect = (schema: string) => `SELECT id, note FROM ${schema}.items ORDER BY id`;

async function main() {
  const sandbox = new Sandbox('package');
  const [postgres, doris] = await Promise.all([startPostgres(), startDoris()]);
  const [source, target] = [createPostgresClient(postgres), createDorisClient(doris)];
  await source.query(`CREATE TABLE items (id int PRIMARY KEY, note text);
    INSERT INTO items SELECT id, md5(id::text) FROM generate_series(1, 1000) id`);

  // Uses a clone, because npm cannot bundle a library if node_modules is a symlink.
  console.log('Packing the last commit');
  const clone = sandbox.resolvePath('clone');
  await executeCommand(['git', 'clone', '--quiet', '.', clone]);
  await executeCommand(['npm', 'ci'], { cwd: clone });
  const tarball = (await executeCommand(['npm', 'pack', '--silent'], { cwd: clone })).trim();

  // Resolves libraries as of the project's `before` date, regardless of the user's npm settings.
  const before = (await executeCommand(['npm', 'config', 'get', 'before'])).trim();
  const env = { npm_config_before: new Date(before).toISOString(), npm_config_loglevel: 'error' };
  const origins = { tarball: path.join(clone, tarball), git: `git+file://${clone}` };
  for (const [database, origin] of Object.entries(origins)) {
    console.log(`Installing ${origin}`);
    const cwd = sandbox.resolvePath(database);
    fs.mkdirSync(cwd);
    await executeCommand(['npm', 'install', `--prefix=${cwd}`, origin], { cwd, env });
    const getBinaryPath = (name: string) => path.join(cwd, 'node_modules/.bin', name);
    assert.equal(
      (await executeCommand([getBinaryPath('kubectl-streamingjob'), '--version'])).trim(),
      version,
    );

    const file = sandbox.writeFile(`${database}.yaml`, renderManifest(postgres, doris, database));
    await executeCommand([getBinaryPath('streamingjob'), 'run', file, '--state', 'state.json'], {
      cwd,
      timeout: 120_000,
    });
    assert.deepEqual(
      await target.query(buildSelect(database)),
      await source.query(buildSelect('public')),
    );
    console.log('  streamingjob run loaded the table');
  }
}

function renderManifest(postgres, doris, database: string): string {
  const metadata = { name: database };
  const source = {
    jdbcUrl: `jdbc:postgresql://127.0.0.1:${postgres.port}/postgres`,
    user: postgres.user,
    passwordSecretRef: { ...metadata, key: 'postgres' },
    database: 'postgres',
    schema: 'public',
    offset: 'snapshot',
  };
  const target = {
    url: `http://127.0.0.1:${doris.httpPort}`,
    queryPort: doris.queryPort,
    user: doris.user,
    passwordSecretRef: { ...metadata, key: 'doris' },
    database,
    tableCreateProperties: { replication_num: '1' },
  };
  const stringData = { postgres: postgres.password, doris: doris.password };
  return [
    {
      apiVersion: API_VERSION,
      kind: KIND,
      metadata,
      spec: { source: { postgres: source }, target },
    },
    { apiVersion: 'v1', kind: 'Secret', metadata, stringData },
  ]
    .map((document) => stringify(document))
    .join('---\n');
}

// The servers and the sandbox are cleaned up when this process exits.
main().then(
  () => process.exit(0),
  (error) => {
    console.error(error);
    process.exit(1);
  },
);
