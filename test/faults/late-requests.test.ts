import { once } from 'events';
import fs from 'fs';
import { setTimeout as sleep } from 'timers/promises';
import { expect, test } from 'vitest';
import { configureCdcStream } from '../support/cdc-stream';
import { waitUntil } from '../support/wait-until';
import { useDoris, useMirrors } from '../support/mirror';
import { expectSameRows } from '../support/same-rows';
import { TcpProxy } from '../support/tcp-proxy';

// A worker's request can arrive after the worker was killed, and after its successor has started.

const doris = useDoris({ version: '4.x' });
const createMirror = useMirrors('mariadb', doris);

const ORDERS = 'CREATE TABLE orders (id int PRIMARY KEY); INSERT INTO orders VALUES (1);';
/** Just below the timeout after which Doris closes a connection that the job uses for writes. */
const MAX_DELAY_MS = 4000;
const EXIT_OWNERSHIP_LOST = 3;

test("a killed worker's late TRUNCATE does not delete rows that its successor has loaded", async () => {
  const mirror = await createMirror(ORDERS);
  const { job, source } = mirror;
  const proxy = await TcpProxy.create(doris().queryPort);
  job.spec.target.queryPort = proxy.port;
  await job.startAndWait();
  await mirror.expectEqual('orders');
  const delivered = proxy.intercept({ pattern: /TRUNCATE TABLE/ }, async () => {
    await job.kill();
    job.start();
    const expectSuccessorLoaded = async () =>
      expect(await mirror.readTargetRows('orders')).toEqual([{ id: '2' }]);
    await waitUntil(expectSuccessorLoaded, MAX_DELAY_MS).catch(() => undefined);
  });
  await source.query('TRUNCATE orders; INSERT INTO orders VALUES (2)');
  expect(await delivered).toBe(true);
  await source.query('INSERT INTO orders VALUES (3)');
  await mirror.expectEqual('orders');
  expect(job.output).toContain('Waiting for in-flight statements to expire');
  proxy.stop();
});

test("a killed worker's late request for the binlog does not stall its successor", async () => {
  const mirror = await createMirror(ORDERS);
  const { job, source } = mirror;
  const proxy = await TcpProxy.create(source.server.port);
  mirror.sourceSpec.jdbcUrl = `jdbc:mysql://127.0.0.1:${proxy.port}`;
  // COM_BINLOG_DUMP, without the flag that ends the dump at the end of the binlog.
  // eslint-disable-next-line no-control-regex
  const pattern = /^.\0\0\0\x12.{4}\0\0/s;
  const delivered = proxy.intercept({ pattern }, () => job.kill().then(() => job.startAndWait()));
  job.start();
  expect(await delivered).toBe(true);
  await job.waitUntil(() => expect(job.output).toContain('ServerIdInUse'));
  await source.query('INSERT INTO orders VALUES (2)');
  await mirror.expectEqual('orders');
  proxy.stop();
});

test("a replaced worker's late load does not restore a row that its successor has deleted", async () => {
  const mirror = await createMirror(ORDERS);
  const { job, source } = mirror;
  const [dorisProxy, sourceProxy] = await Promise.all(
    [doris().backendPort, source.server.port].map(TcpProxy.create),
  );
  job.spec.target.backendUrls = [dorisProxy.url];
  mirror.sourceSpec.jdbcUrl = `jdbc:mysql://127.0.0.1:${sourceProxy.port}`;
  // Only the fence detects the replacement: the worker gets no heartbeat and no source error.
  job.spec.properties.maxInterval = 60;
  await job.startAndWait();
  await mirror.expectEqual('orders');
  const staleWorker = job.process;
  const exit = once(staleWorker, 'exit');
  const delivered = dorisProxy.intercept({ pattern: /^PUT / }, async () => {
    // Allows a worker that does not wait for its label enough time to record the batch.
    await sleep(1000);
    staleWorker.kill('SIGSTOP');
    sourceProxy.stallOpenConnections(exit);
    const [lockFile] = fs.readdirSync(`${job.stateFile}.lock`);
    const otherHostLockFile = lockFile.replace(/^\w+/, 'elsewhere');
    fs.renameSync(
      `${job.stateFile}.lock/${lockFile}`,
      `${job.stateFile}.lock/${otherHostLockFile}`,
    );
    await source.query('DELETE FROM orders WHERE id = 2; INSERT INTO orders VALUES (3)');
    job.start();
    await mirror.expectEqual('orders');
    staleWorker.kill('SIGCONT');
  });
  await source.query('INSERT INTO orders VALUES (2)');
  expect(await delivered).toBe(true);
  const [code] = await exit;
  expectSameRows(await mirror.readTargetRows('orders'), [{ id: '1' }, { id: '3' }]);
  expect(code).toBe(EXIT_OWNERSHIP_LOST);
  dorisProxy.stop();
  sourceProxy.stop();
});

test('rows that were staged under a label that has since expired are inserted once', async () => {
  const mirror = await createMirror(ORDERS);
  const { job, source } = mirror;
  const { control } = doris();
  await configureCdcStream(mirror, '(id INT) DUPLICATE KEY(id)', 'SELECT * FROM cdc_stream()');
  const proxy = await TcpProxy.create(doris().backendPort);
  job.spec.target.backendUrls = [proxy.url];
  await job.startAndWait();
  await mirror.expectRows('t', 'SELECT * FROM orders');
  await control.inject({ kind: 'holdAfterCommit', on: 'load' });
  await source.query('INSERT INTO orders VALUES (2)');
  await job.waitUntil(async () => expect(await control.listHeldLabels()).toHaveLength(1));
  await control.expireLabels(0);
  proxy.closeConnections();
  await control.release();
  await source.query('INSERT INTO orders VALUES (3)');
  await mirror.expectRows('t', 'SELECT * FROM orders');
  proxy.stop();
});
