import { afterAll, beforeAll, expect, test } from 'vitest';
import { OwnershipLostError } from '../../src/common/errors';
import { TableOwnership } from '../../src/worker/ownership/table-ownership';
import { Ledger } from '../../src/worker/ownership/ledger';
import {
  connectToDoris,
  executeStatements,
  catchRejection,
  createKeyColumn,
  loadRows,
  createTestTable,
  confirmOwnership,
} from '../doris/support';
import { startDoris } from '../stack';

let server, doris;
beforeAll(async () => {
  server = await startDoris();
  doris = await connectToDoris(server);
});
afterAll(() => doris.close().then(() => server.stop()));

function createContext(name: string) {
  const spec = { target: {}, properties: { maxInterval: 0 } };
  return {
    job: { namespace: 'default', name, uid: name, spec, requests: {} },
    signal: new AbortController().signal,
    host: { confirmOwnership },
    reporter: { requests: {} },
  };
}

test('a worker that has lost ownership of its job overwrites nothing in the ledger', async () => {
  const context = createContext('job');
  const ledger = new Ledger(context, doris, await createTestTable(doris, [createKeyColumn('id')]));
  await ledger.write([{ scope: 'b', key: 'e', value: 'kept' }]);
  context.host.confirmOwnership = () =>
    Promise.reject(new OwnershipLostError('It has a successor'));
  const failure = await catchRejection(
    ledger.write([{ scope: 'b', key: 'e', value: 'old' }], 'stale'),
  );
  expect(failure).toBeInstanceOf(OwnershipLostError);
  expect(await ledger.waitForLabelOutcome('stale')).toBe(false);
  expect([...(await ledger.read('b', ['e']))]).toEqual([['e', 'kept']]);
});

test('existing-rows takes effect when it is set while the worker runs', async () => {
  const name = await createTestTable(doris, [createKeyColumn('id')]);
  await loadRows(doris, name, [{ id: 1 }]);
  await executeStatements(
    doris,
    `CREATE USER 'loader' IDENTIFIED BY 'loader-secret'`,
    `GRANT LOAD_PRIV ON ${name.database}.* TO 'loader'`,
  );
  const loader = await connectToDoris(server, { user: 'loader', password: 'loader-secret' });
  const context = createContext('job');
  const validateTables = () =>
    new TableOwnership(context, loader, name.database).validateTables(['t'], 'noCheckpoint', '');
  expect((await validateTables()).get('t')).toMatchObject({ reason: 'CheckpointLost' });
  context.reporter.requests = { 'existing-rows': 'keep' };
  expect((await validateTables()).size).toBe(0);
  await loader.close();
});

test('a table that one job has removed can be claimed by another', async () => {
  const { database } = await createTestTable(doris, [createKeyColumn('id')]);
  const [first, second] = ['a', 'b'].map(
    (name) => new TableOwnership(createContext(name), doris, database),
  );
  await first.claimTables(['t']);
  await second.claimTables(['t']);
  await first.verifyClaims([]);
  expect(await catchRejection(first.verifyClaims(['t']))).toMatchObject({ reason: 'TableClaimed' });
});
