// npm run demo: examples/postgres.yaml from `kubectl apply` to `kubectl delete`, on this machine.
import { deepStrictEqual, ok } from 'assert';
import { startDoris, startKubernetes, startPostgres } from '../test/stack';
import { Namespace } from '../test/support/cluster';
import { waitUntil } from '../test/support/wait-until';
import { renderPostgresExample } from '../test/support/example';
import { Kubelet } from '../test/support/kubelet';
import { startOperator } from '../test/support/operator';
import { createDorisClient, createPostgresClient } from '../test/support/sql-client';

const PASSWORD = 'demo-secret';
const SCHEMA = `CREATE TABLE orders (id int PRIMARY KEY, customer text, total numeric(10, 2));
INSERT INTO orders VALUES (1, 'Ada', 12.50), (2, 'Grace', 99.00), (3, 'Edsger', 7.25);`;
const CHANGES = `INSERT INTO orders VALUES (4, '张伟', 1024.00);
UPDATE orders SET total = total + 1 WHERE id = 1;
DELETE FROM orders WHERE id = 2;`;

const cleanupActions: (() => Promise<unknown>)[] = [];

async function runStep<T>(title: string, action: () => Promise<T>): Promise<T> {
  const start = Date.now();
  const getElapsedSeconds = () => Math.round((Date.now() - start) / 1000);
  console.log(`\n== ${title}`);
  const ticker = setInterval(() => console.log(`   … ${getElapsedSeconds()} s`), 5000);
  return action().finally(() => clearInterval(ticker));
}

async function startService<T extends { stop(): Promise<void> }>(
  title: string,
  start: () => Promise<T>,
) {
  const service = await runStep(`Starting ${title}`, start);
  cleanupActions.push(() => service.stop());
  return service;
}

async function main() {
  const { kubeconfig } = await startService('a Kubernetes API server', startKubernetes);
  const server = await startService('PostgreSQL', startPostgres);
  const doris = await startService(
    'the stand-in for Doris (a strict imitation, not Doris)',
    startDoris,
  );
  const namespace = await runStep('Installing the CRD', () => Namespace.create(kubeconfig, 'demo'));
  await startService('the operator', () => startOperator(namespace));
  await startService(
    'a simulated kubelet that runs pods as processes',
    async () => new Kubelet(namespace),
  );

  const admin = createPostgresClient(server);
  const login = { user: 'cdc', password: PASSWORD };
  const source = createPostgresClient({ ...login, port: server.port, database: 'shop' });
  const target = createDorisClient(doris);
  cleanupActions.push(() => Promise.all([admin.close(), source.close(), target.close()]));
  const manifest = renderPostgresExample({ ...login, server, name: 'shop' }, doris);

  const runKubectl = async (command: string, input?: string) => {
    console.log(`$ kubectl ${command}`);
    console.log((await namespace.runKubectl(command.split(' '), input)).trimEnd());
  };
  const runSourceSql = (sql: string) => {
    console.log(sql);
    return source.query(sql);
  };
  const printSourceAndTarget = async () => {
    const expected = await source.query('SELECT * FROM orders ORDER BY id');
    const loaded = await waitUntil(async () => {
      const rows = await target.query('SELECT * FROM ods.orders ORDER BY id');
      deepStrictEqual(JSON.stringify(rows), JSON.stringify(expected));
      return rows;
    });
    console.log('PostgreSQL, shop.public.orders:');
    console.table(expected);
    console.log('The target, ods.orders:');
    console.table(loaded);
  };

  await runStep('Populating the source', async () => {
    await admin.query(`CREATE ROLE cdc LOGIN REPLICATION PASSWORD '${PASSWORD}'`);
    await admin.query('CREATE DATABASE shop OWNER cdc');
    await runSourceSql(SCHEMA);
  });
  await runStep('Applying examples/postgres.yaml, pointed at these servers', async () => {
    await runKubectl('apply -f -', manifest);
    await namespace.waitForReason('shop', 'Running');
    await printSourceAndTarget();
  });
  await runStep('Changing source rows', async () => {
    await runSourceSql(CHANGES);
    await printSourceAndTarget();
  });
  await runStep('Waiting for drift detection to compare Doris with the source', async () => {
    await waitUntil(async () => {
      const { drift } = (await namespace.getJob('shop')).status ?? {};
      ok(drift?.lastCheckTime);
      deepStrictEqual([drift.state, drift.detectionCount], ['NoneFound', 0]);
      console.log(`Compared rows: ${drift.comparedRows}. Drift: ${drift.state}.`);
    });
  });
  await runStep("The job's status", async () => {
    await waitUntil(async () => {
      const { status } = await namespace.getJob('shop');
      deepStrictEqual([status?.lagSeconds, status?.loadStatistic?.scannedRows], [0, 6]);
    });
    await runKubectl('get streamingjobs -o wide');
    await runKubectl('get pods');
  });
  await runStep('Deleting the job, which drops its slot and keeps the data', async () => {
    await runKubectl('delete -f -', manifest);
    const slots = await admin.query('SELECT slot_name FROM pg_replication_slots');
    deepStrictEqual(slots, []);
    const rows = await target.query('SELECT id FROM ods.orders');
    console.log(`Slots in PostgreSQL: ${slots.length}. Rows in the target: ${rows.length}.`);
  });
}

main()
  .catch((error) => {
    console.error(error);
    process.exitCode = 1;
  })
  .then(() =>
    runStep('Cleaning up', async () => {
      for (const cleanUp of cleanupActions.reverse()) await cleanUp();
    }),
  )
  .then(() => process.exit());
