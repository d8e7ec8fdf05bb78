import { createServer, request } from 'http';
import { createServer as createTcpServer } from 'net';
import { json } from 'stream/consumers';
import { afterAll, afterEach, beforeAll, describe, expect, test, vi } from 'vitest';
import { sleep } from '../../src/common/async';
import { StallError, OwnershipLostError } from '../../src/common/errors';
import { validateBackendAccess } from '../../src/doris/backend-check';
import { buildAddColumn, buildCreateTable, buildDropTable } from '../../src/doris/ddl';
import { FENCE_SECONDS, TableMissingError } from '../../src/doris/doris';
import { resolveRedirect } from '../../src/doris/http-client';
import { quoteTableName } from '../../src/doris/names';
import { validateTargetTable } from '../../src/doris/table-validation';
import { describeTable, listTables } from '../../src/doris/tables';
import { startDoris } from '../stack';
import { waitUntil } from '../support/wait-until';
import {
  connectToDoris,
  executeStatements,
  catchRejection,
  createKeyColumn,
  encodeJsonLines,
  listenOnLoopback,
  loadRows,
  createLabel,
  createTestTable,
  openLoad,
  confirmOwnership,
  createValueColumn,
} from './support';

let server;
let doris;
const clients = [];
const connectClient = async (fields, to = server) =>
  clients[clients.push(await connectToDoris(to, fields)) - 1];
const queryIds = async (name) =>
  (await doris.query(`SELECT id FROM ${quoteTableName(name)} ORDER BY id`)).map(({ id }) => id);

beforeAll(async () => {
  server = await startDoris({ version: '4.x' });
  doris = await connectClient();
});
afterEach(() => void vi.restoreAllMocks());
afterAll(async () => {
  await Promise.all(clients.map((client) => client.close()));
  await server.stop();
});

describe('a load', () => {
  test('is running once accepted, keeps the order of its writes, and commits only when finished', async () => {
    const name = await createTestTable(doris, [createKeyColumn('id')]);
    const label = createLabel();
    expect(await doris.getLabelState(name.database, label)).toBe('unknown');
    const activeLoad = openLoad(doris, name, { label });
    const writes = ['{"id"', ':1}\n{"i', 'd":2}\n'].map((text) =>
      activeLoad.write(Buffer.from(text)),
    );
    await Promise.all([activeLoad.accepted, ...writes]);
    expect(await doris.getLabelState(name.database, label)).toBe('running');
    expect(await activeLoad.finish()).toEqual({
      loadedRows: 2,
      filteredRows: 0,
      totalRows: 2,
      visible: true,
    });
    expect(await queryIds(name)).toEqual(['1', '2']);
    expect(await catchRejection(loadRows(doris, name, [{ id: 3 }], { label }))).toMatchObject({
      reason: 'DuplicateLabel',
    });
  });

  test('commits no rows if its client is closed first', async () => {
    const name = await createTestTable(doris, [createKeyColumn('id')]);
    const [other, label] = [await connectToDoris(server), createLabel()];
    const activeLoad = openLoad(other, name, { label });
    await activeLoad.write(encodeJsonLines([{ id: 1 }]));
    await other.close();
    await expect(activeLoad.write(encodeJsonLines([{ id: 2 }]))).rejects.toThrow('The job aborted');
    await expect(activeLoad.finish()).rejects.toThrow('The job aborted');
    await waitUntil(async () =>
      expect(await doris.getLabelState(name.database, label)).toBe('aborted'),
    );
    expect(await queryIds(name)).toEqual([]);
  });

  test('stalls on a bad row with the error detail, unless bad rows are tolerated', async () => {
    const name = await createTestTable(doris, [createKeyColumn('id'), createValueColumn('n')]);
    const rows = [
      { id: 1, n: 1 },
      { id: 2, n: 'seven' },
    ];
    const failure = await catchRejection(loadRows(doris, name, rows));
    expect(failure).toBeInstanceOf(StallError);
    expect(failure.message).toMatch(/seven.*maxFilterRatio/);
    const result = await loadRows(doris, name, rows, { tolerateBadRows: true });
    expect(result).toMatchObject({
      loadedRows: 1,
      filteredRows: 1,
      errorDetail: expect.stringContaining('seven'),
    });
    const lenient = await connectClient({ load: { strictMode: false } });
    expect(await loadRows(lenient, name, rows)).toMatchObject({ loadedRows: 2 });
  });

  test.each([
    [
      { kind: 'fail', message: '[E-235]failed to init rowset builder. version count: 2001' },
      'DorisBusy',
      'aborted',
    ],
    [
      { kind: 'failAfterCommit', message: 'failed to call frontend service' },
      'DorisUnavailable',
      'visible',
    ],
    [{ kind: 'dropReply' }, 'DorisUnreachable', 'visible'],
  ])(
    'that fails with %j is transient, and its label state indicates the outcome',
    async (fault, reason, state) => {
      const [name, label] = [await createTestTable(doris, [createKeyColumn('id')]), createLabel()];
      await server.control.inject(fault);
      const failure = await catchRejection(loadRows(doris, name, [{ id: 1 }], { label }));
      expect(failure).not.toBeInstanceOf(StallError);
      expect(failure.reason).toBe(reason);
      expect(failure.message).not.toContain(server.password);
      expect(await doris.getLabelState(name.database, label)).toBe(state);
    },
  );

  test('that is not published in time has still committed', async () => {
    const [name, label] = [await createTestTable(doris, [createKeyColumn('id')]), createLabel()];
    await server.control.inject({ kind: 'publishTimeout' });
    expect(await loadRows(doris, name, [{ id: 1 }], { label })).toMatchObject({ visible: false });
    expect(await doris.getLabelState(name.database, label)).toBe('committed');
    await server.control.release();
  });

  test('into a dropped table throws TableMissingError', async () => {
    const name = await createTestTable(doris, [createKeyColumn('id')]);
    await executeStatements(doris, buildDropTable(name));
    expect(await catchRejection(loadRows(doris, name, [{ id: 1 }]))).toBeInstanceOf(
      TableMissingError,
    );
  });
});

describe('routing to a backend', () => {
  /** Like a service mesh, sends "100 Continue" before the upstream server receives the request. */
  function createEagerProxy(port) {
    return createServer((incoming, response) => {
      const { method, url: path, headers } = incoming;
      const outgoing = request(
        { host: '127.0.0.1', port, method, path, headers },
        (upstreamResponse) =>
          upstreamResponse.pipe(
            response.writeHead(upstreamResponse.statusCode, upstreamResponse.headers),
          ),
      );
      incoming.pipe(outgoing.on('error', () => response.destroy()));
    });
  }

  test("a proxy's own 100 Continue is not treated as acceptance", async () => {
    const name = await createTestTable(doris, [createKeyColumn('id')]);
    const proxied = await connectClient({
      url: `http://127.0.0.1:${await listenOnLoopback(createEagerProxy(server.httpPort))}`,
    });
    const label = createLabel();
    const activeLoad = openLoad(proxied, name, { label });
    await activeLoad.accepted;
    expect(await doris.getLabelState(name.database, label)).toBe('running');
    activeLoad.write(encodeJsonLines([{ id: 1 }]));
    expect(await activeLoad.finish()).toMatchObject({ loadedRows: 1 });
  });

  test('a redirect is followed before its response has ended', async () => {
    const name = await createTestTable(doris, [createKeyColumn('id')]);
    const unendedRedirectServer = createServer().on('checkContinue', ({ url }, response) => {
      const Location = `http://127.0.0.1:${server.backendPort}${url}`;
      response.writeHead(307, { Location }).flushHeaders();
    });
    const direct = await connectClient({
      backendUrls: [`http://127.0.0.1:${await listenOnLoopback(unendedRedirectServer)}`],
    });
    expect(await loadRows(direct, name, [{ id: 1 }])).toMatchObject({ loadedRows: 1 });
  });

  test('no row is sent to a frontend, however late it redirects', async () => {
    const name = await createTestTable(doris, [createKeyColumn('id')]);
    let received = 0;
    const slow = createServer().on('checkContinue', async (incoming, response) => {
      incoming.on('data', (chunk) => (received += chunk.length));
      await sleep(300);
      const Location = `http://127.0.0.1:${server.backendPort}${incoming.url}`;
      response.writeHead(307, { Location, Connection: 'close' }).end();
    });
    const direct = await connectClient({
      backendUrls: [`http://127.0.0.1:${await listenOnLoopback(slow)}`],
    });
    const rows = Array.from({ length: 2000 }, (_, id) => ({ id }));
    expect(await loadRows(direct, name, rows)).toMatchObject({ loadedRows: 2000 });
    expect(received).toBe(0);
  });

  test.each([
    { NumberLoadedRows: 1 },
    { NumberFilteredRows: 1, NumberLoadedRows: 1 },
    { LoadBytes: 9 },
  ])('a reply of Success with %j for two rows stalls', async (counts) => {
    const name = await createTestTable(doris, [createKeyColumn('id')]);
    const miscounting = createServer().on('checkContinue', (incoming, response) => {
      const { method, url: path, headers } = incoming;
      const to = { host: '127.0.0.1', port: server.backendPort, method, path, headers };
      const outgoing = request(to, async (upstreamResponse) =>
        response.end(JSON.stringify({ ...((await json(upstreamResponse)) as object), ...counts })),
      );
      incoming.pipe(outgoing.on('continue', () => response.writeContinue()));
    });
    const direct = await connectClient({
      backendUrls: [`http://127.0.0.1:${await listenOnLoopback(miscounting)}`],
    });
    const failure = await catchRejection(loadRows(direct, name, [{ id: 1 }, { id: 2 }]));
    expect(failure).toBeInstanceOf(StallError);
    expect(failure.reason).toBe('LoadMiscounted');
  });

  test('backendUrls are used round-robin, and validation tries each', async () => {
    const name = await createTestTable(doris, [createKeyColumn('id')]);
    const resettingPort = await listenOnLoopback(createTcpServer((socket) => socket.destroy()));
    const backendUrls = [server.backendPort, resettingPort].map(
      (port) => `http://127.0.0.1:${port}`,
    );
    const direct = await connectClient({ backendUrls });
    expect(await validateBackendAccess(doris, name.database)).toBeUndefined();
    expect((await validateBackendAccess(direct, name.database)).message).toContain(backendUrls[1]);
    expect(await loadRows(direct, name, [{ id: 1 }])).toMatchObject({ loadedRows: 1 });
  });

  test('a request to a server that never responds times out', async () => {
    const unresponsivePort = await listenOnLoopback(createTcpServer());
    const direct = await connectClient({ backendUrls: [`http://127.0.0.1:${unresponsivePort}`] });
    const realSetTimeout = setTimeout;
    vi.spyOn(globalThis, 'setTimeout').mockImplementation((action, ms) =>
      realSetTimeout(action, ms / 100),
    );
    const attempts = [
      openLoad(direct, { database: 'd', table: 't' }).accepted,
      connectToDoris(server, { queryPort: unresponsivePort }),
    ].map(catchRejection);
    for (const failure of await Promise.all(attempts))
      expect(failure.reason).toBe('DorisUnreachable');
  });

  test('a redirect URL is stripped of credentials, and cannot downgrade from TLS', () => {
    const createLoadUrl = (scheme) => new URL(`${scheme}://fe/api/d/t/_stream_load`);
    const location = 'http://root:p@/ss#?@be:8040/api/d/t/_stream_load?';
    expect(resolveRedirect(createLoadUrl('http'), location).href).toBe(
      'http://be:8040/api/d/t/_stream_load',
    );
    expect(() => resolveRedirect(createLoadUrl('https'), location)).toThrow(
      /^https:\/\/fe redirects to http:\/\/be:8040,.*backendUrls/,
    );
  });

  test('TLS applies to both ports, and verifies the CA and the host name', async () => {
    const secure = await startDoris({ tls: true });
    try {
      const tls = { ca: { secretKeyRef: { name: 'doris', key: 'ca' } } };
      const trusted = await connectClient({ tls }, secure);
      expect(
        await loadRows(trusted, await createTestTable(trusted, [createKeyColumn('id')]), [
          { id: 1 },
        ]),
      ).toMatchObject({
        loadedRows: 1,
      });
      for (const attempt of [
        () => connectToDoris(secure),
        () => connectToDoris(secure, { tls, url: `https://127.0.0.1:${secure.httpPort}` }),
        () => connectToDoris(server, { tls }),
      ]) {
        expect(await catchRejection(attempt())).toMatchObject({ reason: 'DorisTlsFailed' });
      }
    } finally {
      await secure.stop();
    }
  });
});

test('SYNC precedes each query on the same connection', async () => {
  for (const sql of ['SELECT 1', 'SELECT 2']) await doris.query(sql);
  const last = (await server.control.statements()).slice(-4);
  expect(last.map(({ sql }) => sql)).toEqual(['SYNC', 'SELECT 1', 'SYNC', 'SELECT 2']);
  expect(new Set(last.map(({ connection }) => connection)).size).toBe(1);
});

describe('fenced SQL', () => {
  test('confirms ownership before each statement', async () => {
    const name = await createTestTable(doris, [createKeyColumn('id')]);
    const confirm = vi
      .fn()
      .mockResolvedValueOnce(undefined)
      .mockRejectedValue(new OwnershipLostError());
    const results = [];
    const attempt = doris.runFenced(confirm, async (session) => {
      for (const id of [1, 2])
        results.push(await session.execute(`INSERT INTO ${quoteTableName(name)} VALUES (${id})`));
    });
    expect(await catchRejection(attempt)).toBeInstanceOf(OwnershipLostError);
    expect(results).toEqual([{ affectedRows: 1, warnings: 0, visible: true }]);
    expect(await queryIds(name)).toEqual(['1']);
  });

  test('reports an INSERT that has committed but is not published', async () => {
    const name = await createTestTable(doris, [createKeyColumn('id')]);
    await server.control.inject({ kind: 'publishTimeout', on: 'insert' });
    const insertRow = (session) =>
      session.execute(`INSERT INTO ${quoteTableName(name)} VALUES (1)`);
    expect(await doris.runFenced(confirmOwnership, insertRow)).toMatchObject({
      affectedRows: 1,
      visible: false,
    });
    await server.control.release();
  });

  test('cannot start a statement after the worker was suspended for FENCE_SECONDS', async () => {
    const name = await createTestTable(doris, [createKeyColumn('id')]);
    const attempt = doris.runFenced(confirmOwnership, async (session) => {
      await sleep(FENCE_SECONDS * 1000);
      await session.execute(buildDropTable(name));
    });
    expect(await catchRejection(attempt)).toMatchObject({ reason: 'DorisUnreachable' });
    expect(await describeTable(doris, name)).toBeDefined();
  });
});

describe('a rejected request stalls with a suggested fix', () => {
  test('a wrong password', async () => {
    const failure = await catchRejection(connectToDoris(server, { password: 'not-this-one' }));
    expect(failure).toMatchObject({ reason: 'DorisLoginFailed' });
  });

  test('too few backends for the default of three replicas', async () => {
    const name = { ...(await createTestTable(doris, [createKeyColumn('id')])), table: 'u' };
    const create = buildCreateTable(doris.capabilities, name, [createKeyColumn('id')], {
      model: 'unique',
    });
    await expect(executeStatements(doris, create)).rejects.toThrow('target.tableCreateProperties');
  });

  test('a missing privilege, whose GRANT then works', async () => {
    const name = await createTestTable(doris, [createKeyColumn('id')]);
    await executeStatements(doris, "CREATE USER 'etl' IDENTIFIED BY 'etl-secret'");
    const limited = await connectClient({ user: 'etl', password: 'etl-secret' });
    const options = { model: 'unique', properties: { replication_num: '1' } };
    const actions = {
      LOAD_PRIV: () => loadRows(limited, name, [{ id: 1 }]),
      CREATE_PRIV: () =>
        executeStatements(
          limited,
          buildCreateTable(
            doris.capabilities,
            { ...name, table: 'u' },
            [createKeyColumn('id')],
            options,
          ),
        ),
      ALTER_PRIV: () =>
        executeStatements(
          limited,
          buildAddColumn(doris.capabilities, name, createValueColumn('n')),
        ),
      SELECT_PRIV: () => limited.query(`SELECT \`id\` FROM ${quoteTableName(name)}`),
      DROP_PRIV: () => executeStatements(limited, buildDropTable({ ...name, table: 'u' })),
    };
    for (const [privilege, action] of Object.entries(actions)) {
      const failure = await catchRejection(action());
      expect(failure).toBeInstanceOf(StallError);
      const grant = failure.message.split('Run: ')[1];
      expect(grant).toBe(`GRANT ${privilege} ON \`${name.database}\`.* TO 'etl'`);
      await executeStatements(doris, grant);
      await action();
      // LOAD_PRIV, which is granted first, is sufficient to describe an existing table.
      expect(await describeTable(limited, name)).toMatchObject({ model: 'unique' });
      expect((await listTables(limited, name.database)).has('t')).toBe(true);
    }
  });
});

describe('a user-managed table', () => {
  async function createUserTable(definition, expectedColumns) {
    const name = { ...(await createTestTable(doris, [createKeyColumn('id')])), table: 'theirs' };
    const tableOptions = `DISTRIBUTED BY HASH(id) BUCKETS 1 PROPERTIES ('replication_num' = '1')`;
    await executeStatements(
      doris,
      `CREATE TABLE ${quoteTableName(name)} ${definition} ${tableOptions}`,
    );
    return {
      name,
      listProblems: async () =>
        validateTargetTable(await describeTable(doris, name), expectedColumns),
    };
  }

  test('may have wider types, other letter case and extra columns', async () => {
    const { listProblems } = await createUserTable(
      `(ID BIGINT NOT NULL, n DECIMAL(12, 2), day VARCHAR(20), note STRING, seen INT NOT NULL DEFAULT '0') UNIQUE KEY(ID)`,
      [createKeyColumn('id'), createValueColumn('N'), createValueColumn('day', { kind: 'date' })],
    );
    expect(await listProblems()).toEqual([]);
  });

  test('is fixed by the SQL in its problem messages', async () => {
    const { name, listProblems } = await createUserTable(
      '(id INT NOT NULL, narrow SMALLINT, at DATETIME, strict INT NOT NULL, extra INT NOT NULL) UNIQUE KEY(id)',
      [
        createKeyColumn('id'),
        createValueColumn('narrow'),
        createValueColumn('at', { kind: 'datetime', precision: 3 }),
        createValueColumn('strict'),
        createValueColumn('absent'),
      ],
    );
    const initialProblems = await listProblems();
    expect(initialProblems).toHaveLength(5);
    for (const problem of initialProblems)
      await waitUntil(() => executeStatements(doris, problem.split(/run: /i)[1]));
    await waitUntil(async () => expect(await listProblems()).toEqual([]));
    expect((await describeTable(doris, name)).columns).toHaveLength(5);
  });

  test.each([
    ['(id INT, n INT) DUPLICATE KEY(id)', 'duplicate model'],
    ['(id INT, n INT) UNIQUE KEY(id, n)', 'but needs (`id`)'],
    ['(id INT, n FLOAT) UNIQUE KEY(id)', 'cannot store every value of INT'],
  ])('%s is rejected', async (definition, cause) => {
    const { listProblems } = await createUserTable(definition, [
      createKeyColumn('id'),
      createValueColumn('n'),
    ]);
    expect(await listProblems()).toEqual([expect.stringContaining(cause)]);
  });
});
