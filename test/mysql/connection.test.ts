import { once } from 'events';
import { AddressInfo, connect, createServer } from 'net';
import fc from 'fast-check';
import { afterAll, beforeAll, describe, expect, test, vi } from 'vitest';
import { getConnectionOptions } from '../../src/cdc/mysql/connection-options';
import { framePackets, PacketSplitter } from '../../src/cdc/mysql/packets';
import { StallError } from '../../src/common/errors';
import { startMariadb, startMysql } from '../stack';
import { reservePort } from '../stack/ports';
import { MYSQL_VERSION } from '../stack/versions';
import { waitUntil } from '../support/wait-until';
import { TcpProxy } from '../support/tcp-proxy';
import { openPool, openShopDatabase } from './table-reader';

const parseOptions = (jdbcUrl, fields = {}) =>
  getConnectionOptions({ jdbcUrl, ...fields } as never);

test.each([
  ['jdbc:mysql://db', 'disable'],
  ['jdbc:mysql://db?useSSL=false&requireSSL=true&characterEncoding=utf8', 'disable'],
  ['jdbc:mysql://db?useSSL=true', 'prefer'],
  ['jdbc:mysql://db?useSSL=true&amp;requireSSL=true', 'require'],
  ['jdbc:mysql://db?useSSL=true&verifyServerCertificate=true', 'verify-ca'],
  ['jdbc:mysql://db?useSSL=false&sslMode=VERIFY_IDENTITY', 'verify-full'],
  ['jdbc:mariadb://db?useSsl=true', 'verify-full'],
  ['jdbc:mariadb://db?sslMode=trust', 'require'],
])('%s selects TLS mode %s, unless the spec sets sslMode', (jdbcUrl, mode) => {
  expect(parseOptions(jdbcUrl).sslMode).toBe(mode);
  expect(parseOptions(jdbcUrl, { sslMode: 'verify-ca' }).sslMode).toBe('verify-ca');
});

test.each(['sslMode=ON', 'useSSL=maybe', 'socketTimeout=1m'])(
  '%s is rejected with an error that contains the value',
  (query) => {
    expect(() => parseOptions(`jdbc:mysql://db?${query}`)).toThrow(query.split('=')[1]);
  },
);

test('packets are reassembled for any chunk boundaries', () => {
  const payloads = fc.array(fc.uint8Array({ maxLength: 300 }).map((bytes) => Buffer.from(bytes)));
  const property = fc.property(
    payloads,
    fc.array(fc.integer({ min: 1, max: 9 })),
    (sent, chunkSizes) => {
      const received = [];
      const splitter = new PacketSplitter((bytes, from, to) =>
        received.push(bytes.slice(from, to)),
      );
      let rest = Buffer.concat(sent.map(framePackets));
      for (const chunkSize of [...chunkSizes, Infinity]) {
        splitter.push(rest.subarray(0, chunkSize));
        rest = rest.subarray(chunkSize);
      }
      expect(received).toEqual(sent);
    },
  );
  fc.assert(property, { seed: 1 });
});

describe.each([
  ['MySQL', startMysql],
  ['MariaDB', startMariadb],
])('%s', (flavour, start) => {
  let server, shop;
  const version = flavour === 'MySQL' ? MYSQL_VERSION : undefined;
  // conda-forge's build of 5.7 cannot read the stack's TLS key.
  const hasTls = version !== 5.7;

  beforeAll(async () => {
    server = await start({ tls: true });
    shop = await openShopDatabase(server);
  });

  afterAll(async () => {
    shop?.close();
    await server?.stop();
  });

  const buildUrl = (host = 'localhost') => `jdbc:mysql://${host}:${server.port}`;

  async function runWithPool(fields, secrets, action) {
    const pool = openPool({ jdbcUrl: buildUrl(), ...fields }, secrets);
    try {
      return await action(pool);
    } finally {
      pool.close();
    }
  }

  /** Returns `encrypted`, `plain`, or the `reason` of the StallError. */
  const tryConnect = (fields, secrets = {}) =>
    runWithPool(fields, secrets, (pool) => pool.query("SHOW STATUS LIKE 'Ssl_cipher'")).then(
      ([{ Value }]) => (Value ? 'encrypted' : 'plain'),
      (error) => (error instanceof StallError ? error.reason : error),
    );

  if (hasTls) {
    test('each sslMode performs its documented verification', async () => {
      const { ca } = server;
      const byAddress = { jdbcUrl: buildUrl('127.0.0.1') };
      expect(await tryConnect({ sslMode: 'disable' })).toBe('plain');
      expect(await tryConnect({ jdbcUrl: `${buildUrl()}?useSSL=true` })).toBe('encrypted');
      expect(await tryConnect({ sslMode: 'require', ...byAddress })).toBe('encrypted');
      expect(await tryConnect({ sslMode: 'verify-ca', ...byAddress }, { ca })).toBe('encrypted');
      expect(await tryConnect({ sslMode: 'verify-ca' })).toBe('SourceTlsFailed');
      expect(await tryConnect({ sslMode: 'verify-full' }, { ca })).toBe('encrypted');
      expect(await tryConnect({ sslMode: 'verify-full', ...byAddress }, { ca })).toBe(
        'SourceTlsFailed',
      );
    });

    test('TLS parameters in the URL are honoured', async () => {
      const getTlsVersion = (query: string) =>
        runWithPool({ jdbcUrl: `${buildUrl()}?${query}` }, {}, async (pool) => {
          return (await pool.query("SHOW STATUS LIKE 'Ssl_version'"))[0].Value;
        });
      expect(await getTlsVersion('ssl-mode=REQUIRED')).toBe('TLSv1.3');
      expect(await getTlsVersion('ssl-mode=REQUIRED&tls-version=TLSv1.2')).toBe('TLSv1.2');
      expect(await tryConnect({ jdbcUrl: `${buildUrl()}?ssl-mode=VERIFY_CA` })).toBe(
        'SourceTlsFailed',
      );
    });

    test('the password is not sent to a server that fails hostname verification', async () => {
      const queryLoginCounters = () =>
        flavour === 'MySQL'
          ? shop.sql("SELECT * FROM performance_schema.accounts WHERE USER = 'reader'")
          : shop.sql("SHOW GLOBAL STATUS LIKE 'Access_denied_errors'");
      const countLogins = async () =>
        (await queryLoginCounters()).map((it) => it.Value ?? it.TOTAL_CONNECTIONS);
      const before = await countLogins();
      const fields = { sslMode: 'verify-full', jdbcUrl: buildUrl('127.0.0.1') };
      const invalidCredentials = flavour === 'MySQL' ? {} : { password: 'wrong' };
      expect(await tryConnect(fields, { ca: server.ca, ...invalidCredentials })).toBe(
        'SourceTlsFailed',
      );
      expect(await countLogins()).toEqual(before);
    });
  }

  const plugins = [
    ...(version >= 8 ? ['caching_sha2_password'] : []),
    ...(version >= 9 ? [] : ['mysql_native_password']),
  ];
  const outcomes = { disable: 'plain', ...(hasTls && { require: 'encrypted' }) };
  // CREATE USER in 5.7 hashes a four-byte character differently than a client does.
  const symbol = version === 5.7 ? '€' : '😀';
  test.each(plugins)('%s logs in, with and without TLS', async (plugin) => {
    for (const [sslMode, outcome] of Object.entries(outcomes)) {
      for (const password of [
        '',
        `pässwörd ${symbol} that is longer than the twenty bytes of a nonce`,
      ]) {
        const identity = flavour === 'MySQL' ? `BY '${password}'` : `USING PASSWORD('${password}')`;
        await shop.sql(`DROP USER IF EXISTS u; CREATE USER u IDENTIFIED WITH ${plugin} ${identity};
          GRANT SELECT ON shop.* TO u`);
        // The second login uses the server's authentication cache.
        expect(await tryConnect({ user: 'u', sslMode }, { password })).toBe(outcome);
        expect(await tryConnect({ user: 'u', sslMode }, { password })).toBe(outcome);
      }
    }
  });

  test('errors that require user action throw StallError', async () => {
    await shop.sql(`CREATE USER locked ACCOUNT LOCK; CREATE USER expired PASSWORD EXPIRE;
      CREATE USER secure REQUIRE SSL; CREATE USER narrow; GRANT SELECT ON shop.* TO locked, expired, secure, narrow`);
    expect(await tryConnect({}, { password: 'wrong' })).toBe('SourceAuthenticationFailed');
    for (const user of ['locked', 'expired', 'secure']) {
      expect(await tryConnect({ user }, { password: '' })).toBe('SourceAuthenticationFailed');
    }
    expect(await tryConnect({ database: 'mysql' })).toBe('SourcePrivilegeMissing');
    const { user, password } = server;
    expect(await tryConnect({ user, database: 'shpo' }, { password })).toBe(
      'SourceDatabaseMissing',
    );
    await expect(
      runWithPool({ user: 'narrow' }, { password: '' }, (pool) => pool.query('SHOW BINARY LOGS')),
    ).rejects.toThrow('Grant REPLICATION SLAVE and REPLICATION CLIENT');
  });

  test('an unsupported authentication plugin is reported with the supported ones', async () => {
    await shop.sql(
      flavour === 'MySQL'
        ? "CREATE USER other IDENTIFIED WITH sha256_password BY 'p'"
        : "INSTALL SONAME 'auth_ed25519'; CREATE USER other IDENTIFIED VIA ed25519 USING PASSWORD('p')",
    );
    await expect(
      runWithPool({ user: 'other' }, { password: 'p' }, (pool) => pool.query('SELECT 1')),
    ).rejects.toThrow(/(sha256_password|ed25519).*identify it with caching_sha2_password/);
  });

  test('an unreachable host is skipped, and does not throw StallError', async () => {
    const unreachableHost = `127.0.0.1:${await reservePort()}`;
    expect(await tryConnect({ jdbcUrl: buildUrl(`${unreachableHost},127.0.0.1`) })).toBe('plain');
    expect((await tryConnect({ jdbcUrl: `jdbc:mysql://${unreachableHost}` })).message).toContain(
      'ECONNREFUSED',
    );
  });

  test('the pool reuses a connection, replaces a lost one, and fails calls when closed', () =>
    runWithPool({}, {}, async (pool) => {
      const getSessionId = async () => (await pool.query('SELECT CONNECTION_ID() AS id'))[0].id;
      const first = await getSessionId();
      await expect(pool.query('SELECT nothing')).rejects.toThrow('Unknown column');
      expect(await getSessionId()).toBe(first);
      await shop.sql(`KILL ${first}`);
      await waitUntil(async () => expect(await getSessionId()).not.toBe(first));
      const connection = await pool.connect();
      const sleeping = connection.query('SELECT SLEEP(600)');
      pool.close();
      await expect(sleeping).rejects.toThrow('closed');
      await expect(getSessionId()).rejects.toThrow('closed');
    }));

  test('a server-side disconnect logs nothing, even when it races with a query', async () => {
    const proxy = await TcpProxy.create(server.port);
    const consoleErrorSpy = vi.spyOn(console, 'error');
    await runWithPool(
      { jdbcUrl: `jdbc:mysql://127.0.0.1:${proxy.port}?sslMode=DISABLED` },
      {},
      async (pool) => {
        const connection = await pool.connect();
        const [{ id }] = await connection.query('SELECT CONNECTION_ID() AS id');
        const expectSessionEnded = async () =>
          expect(
            await shop.sql(`SELECT 1 FROM information_schema.PROCESSLIST WHERE ID = ${id}`),
          ).toEqual([]);
        await connection.query('SET wait_timeout = 1');
        void proxy.intercept({ pattern: /DO 0/ }, () => waitUntil(expectSessionEnded));
        await expect(connection.query('DO 0')).rejects.toThrow(/inactivity|closed|ECONNRESET/);
      },
    ).finally(() => proxy.stop());
    expect(consoleErrorSpy).not.toHaveBeenCalled();
    consoleErrorSpy.mockRestore();
  });

  test('an unresponsive connection times out and is closed', async () => {
    const sockets = [];
    const relay = createServer((client) => {
      const upstream = connect(server.port, '127.0.0.1');
      client.pipe(upstream).pipe(client);
      sockets.push(...[client, upstream].map((socket) => socket.on('error', () => undefined)));
    }).listen(0, '127.0.0.1');
    await once(relay, 'listening');
    const jdbcUrl = `jdbc:mysql://127.0.0.1:${(relay.address() as AddressInfo).port}`;
    await runWithPool({ jdbcUrl }, {}, async (pool) => {
      const connection = await pool.connect();
      for (const socket of sockets) socket.unpipe();
      const ping = connection.runCommand(Buffer.of(0x0e), { onPacket: () => true }, 100);
      await expect(ping).rejects.toThrow('did not respond');
      expect(connection.isOpen).toBe(false);
    });
    for (const socket of sockets) socket.destroy();
    relay.close();
  });
});

test('a server without TLS is used only where the mode allows it', async () => {
  const server = await startMariadb();
  const shop = await openShopDatabase(server);
  const jdbcUrl = `jdbc:mysql://127.0.0.1:${server.port}?useSSL=true`;
  const [preferTlsPool, requireTlsPool] = [{}, { sslMode: 'require' }].map((it) =>
    openPool({ jdbcUrl, ...it }),
  );
  try {
    expect(await preferTlsPool.query('SELECT 1 AS one')).toEqual([{ one: '1' }]);
    await expect(requireTlsPool.query('SELECT 1')).rejects.toThrow('Enable TLS on the server');
  } finally {
    preferTlsPool.close();
    shop.close();
    await server.stop();
  }
});
