import { afterEach, expect, test } from 'vitest';
import { Ledger } from '../../src/worker/ownership/ledger';
import {
  connectToDoris,
  catchRejection,
  createKeyColumn,
  createTestTable,
  confirmOwnership,
} from '../doris/support';
import { Mirror, useDoris, useMirrors } from '../support/mirror';

// In cloud mode a timed-out transaction keeps its label for up to an hour.

const doris = useDoris({ version: '3.0', computeGroups: ['main'] });
const createMirror = useMirrors('mariadb', doris);
afterEach(() => doris().control.clearFaults());

const ORDERS =
  'CREATE TABLE orders (id int PRIMARY KEY, n int); INSERT INTO orders VALUES (1, 0), (2, 0);';

async function listLoads({ source }: Mirror) {
  const transactions = await doris().control.listTransactions();
  return transactions.filter(
    ({ database, label }) => database === source.name && !label.startsWith('sjob_ledger_'),
  );
}

/** Makes the job log in to Doris as a new user that has only `grants`. */
async function useNewAccount({ job, source, target }: Mirror, ...grants: string[]): Promise<void> {
  await target.query(`CREATE USER '${source.name}' IDENTIFIED BY '${doris().password}'`);
  for (const grant of [...grants, 'USAGE_PRIV ON COMPUTE GROUP main']) {
    await target.query(`GRANT ${grant} TO '${source.name}'`);
  }
  job.spec.target.user = source.name;
}

/** Kills the worker while its load of an UPDATE waits to commit. Returns that load's label. */
async function killBeforeCommit({ job, source }: Mirror): Promise<string> {
  const { control } = doris();
  await control.inject({ kind: 'holdBeforeCommit', on: 'load' });
  await source.query('UPDATE orders SET n = 1');
  await job.waitUntil(async () => expect(await control.listHeldLabels()).toHaveLength(1));
  await job.kill();
  return (await control.listHeldLabels())[0];
}

test('a retry gets a new label, which a successor finds and aborts', async () => {
  const mirror = await createMirror(ORDERS);
  const { job, source } = mirror;
  const { control } = doris();
  await job.startAndWait();
  await mirror.expectEqual('orders');
  await control.inject({
    kind: 'fail',
    on: 'load',
    message: '[E-235] too many versions',
    count: 2,
  });
  await killBeforeCommit(mirror);
  const labels = (await listLoads(mirror)).map(({ label }) => label);
  expect(labels).toEqual([...new Set(labels)]);

  await source.query('UPDATE orders SET n = 2');
  job.start();
  await mirror.expectEqual('orders');
  await control.release();
  expect((await listLoads(mirror))[labels.length - 1]).toMatchObject({
    state: 'ABORTED',
    abortReason: 'User Abort',
  });
  await mirror.expectEqual('orders');
});

test('a load that times out is retried with twice the timeout', async () => {
  const mirror = await createMirror(ORDERS);
  const { control } = doris();
  await control.inject({ kind: 'holdBeforeCommit', on: 'load', table: 'orders', count: 2 });
  mirror.job.start();
  for (let count = 0; count < 2; count++) {
    await mirror.job.waitUntil(async () => expect(await control.listHeldLabels()).toHaveLength(1));
    await control.applyTimeouts();
    await control.release();
  }
  await mirror.expectEqual('orders');
  const timeouts = (await listLoads(mirror)).map(({ headers }) => headers.timeout);
  expect(timeouts).toEqual(['60', '120', '240']);
});

test('a successor that cannot abort a load reports WaitingForLoad, and resumes after the GRANT', async () => {
  const mirror = await createMirror(ORDERS);
  const { job, source, target } = mirror;
  await useNewAccount(
    mirror,
    `SELECT_PRIV, CREATE_PRIV, ALTER_PRIV ON ${source.name}.*`,
    `LOAD_PRIV ON ${source.name}.orders`,
  );
  await job.startAndWait();
  await mirror.expectEqual('orders');
  const label = await killBeforeCommit(mirror);
  await doris().control.applyTimeouts();

  job.start();
  const { problem } = await job.waitUntil(async () => {
    const state = await job.readState();
    expect(state).toMatchObject({ state: 'retrying', problem: { reason: 'WaitingForLoad' } });
    return state;
  });
  expect(problem.message).toContain(label);
  await target.query(/GRANT .*/.exec(problem.message)[0]);
  await mirror.expectEqual('orders');
  await job.waitUntil(async () =>
    expect(await job.readState()).toMatchObject({ state: 'running' }),
  );
});

test('the ledger skips a claim label that Doris rejects after 100 aborts', async () => {
  const client = await connectToDoris(doris());
  const context = {
    job: { namespace: 'default', name: 'job', spec: { target: {} } },
    signal: new AbortController().signal,
    host: { confirmOwnership },
  };
  const ledger = new Ledger(
    context,
    client,
    await createTestTable(client, [createKeyColumn('id')]),
  );
  const rows = [{ scope: 'b', key: 'e', value: '' }];
  const label = await ledger.findNextLabel('e');
  await doris().control.inject({ kind: 'fail', on: 'load', message: 'injected', count: 100 });
  for (let count = 0; count < 100; count++) await catchRejection(ledger.write(rows, label));
  expect(await catchRejection(ledger.write(rows, label))).toMatchObject({
    reason: 'LabelExhausted',
  });
  // No INSERT can use that label either, so it counts as revoked.
  await ledger.revokeLabel(label);
  await ledger.write(rows, await ledger.findNextLabel('e'));
  expect(await ledger.countEntries('b')).toBe(1);
  await client.close();
});
