import { once } from 'events';
import { AddressInfo, connect, createServer, Socket } from 'net';
import { expect, test } from 'vitest';
import { sleep } from '../../src/common/async';
import { TestServer } from './source-fixture';

test('tolerates an idle server and a paused reader, but times out on an unresponsive connection', async () => {
  const server = await TestServer.start('mariadb', { net_write_timeout: 1 });
  const upstreams: Socket[] = [];
  const proxy = createServer((client) => {
    const upstream = connect(server.database.port, '127.0.0.1');
    upstreams.push(upstream);
    client.on('error', () => undefined).pipe(upstream);
    upstream.on('error', () => undefined).pipe(client);
  });
  try {
    await once(proxy.listen(0, '127.0.0.1'), 'listening');
    const { port } = proxy.address() as AddressInfo;
    const job = await server.createJob('CREATE TABLE t (id int PRIMARY KEY, v longtext)', {
      jdbcUrl: `jdbc:mysql://127.0.0.1:${port}?socketTimeout=4000`,
    });
    await sleep(4500);
    await job.run("INSERT INTO t SELECT seq, REPEAT('x', 100000) FROM seq_1_to_300");
    await sleep(4500);
    expect(await job.readChanges()).toHaveLength(300);

    for (const upstream of upstreams) upstream.unpipe();
    const readUntilError = async () => {
      while (true) await job.reader.read(1000);
    };
    await expect(readUntilError()).rejects.toThrow('did not respond within 4 s');
  } finally {
    for (const upstream of upstreams) upstream.destroy();
    proxy.close();
    await server.stop();
  }
});
