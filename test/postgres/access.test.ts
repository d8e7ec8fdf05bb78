import fs from 'fs';
import { describe, expect, it } from 'vitest';
import { toTableKey } from '../../src/common/table-id';
import { reservePort } from '../stack/ports';
import { waitUntil } from '../support/wait-until';
import { POSTGRES_VERSION } from '../stack/versions';
import { captureTable, readTable } from '../support/source-harness';
import { createUpsert, describeTables, getTableId, runSuggestedSql, usePostgres } from './support';

const pg = usePostgres({ tls: true });
const TABLE = 'CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1)';
const buildUrl = (parameters = '', host = 'localhost') =>
  `jdbc:postgresql://${host}:${pg.server.port}/postgres${parameters}`;

async function createUser() {
  const user = `User ${pg.jobUid}`;
  await pg.sql(`CREATE ROLE "${user}" LOGIN PASSWORD 'pa ss'`);
  return { user, password: 'pa ss' };
}

async function prependHbaRule(rule: string) {
  const [{ hba_file: file }] = await pg.sql('SHOW hba_file');
  fs.writeFileSync(file, `${rule}\n${fs.readFileSync(file, 'utf8')}`);
  await pg.sql('SELECT pg_reload_conf()');
}

describe('connecting', () => {
  it('stalls on errors that require user action, and retries the others', async () => {
    for (const [options, reason] of [
      [{ password: 'wrong' }, 'SourceAuthenticationFailed'],
      [{ password: '' }, 'SourceAuthenticationFailed'],
      [{ database: 'absent' }, 'SourceDatabaseMissing'],
      [{ jdbcUrl: buildUrl('?sslmode=yes') }, 'InvalidSpec'],
      [{ jdbcUrl: buildUrl('?sslcert=/client.pem') }, 'InvalidSpec'],
      [{ jdbcUrl: buildUrl('?timezone=Mars/Olympus') }, 'InvalidSpec'],
      [{ jdbcUrl: `jdbc:postgresql://127.0.0.1:${await reservePort()}/postgres` }, undefined],
    ] as const) {
      const failure = await pg
        .open(options)
        .then((source) => source.catalog.listTables())
        .catch((error) => error);
      expect([failure instanceof Error, failure.reason]).toEqual([true, reason]);
    }
  });

  it.each([
    ['scram-sha-256', '密码！abc'],
    ['scram-sha-256', 'a\u00a0b\u00adc\u200b'],
    // SASLprep fails on these, so the server hashes them unchanged.
    ['scram-sha-256', '密码！😀'],
    ['scram-sha-256', 'a！א'],
    ['scram-sha-256', '\u00ad'],
    ['md5', '密码！abc'],
  ])('authenticates queries and replication by %s with %s', async (method, password) => {
    const user = `user ${pg.jobUid}`;
    await pg.sql(`${TABLE}; SET password_encryption = '${method}';
      CREATE ROLE "${user}" LOGIN SUPERUSER PASSWORD '${password}'`);
    // The server reloads pg_hba.conf asynchronously.
    const openSource = () =>
      waitUntil(() => pg.open({ user, password }), method === 'md5' ? undefined : 0);
    if (method === 'md5') await prependHbaRule(`host all "${user}" 127.0.0.1/32 md5`);
    const job = await pg.startJob({ source: await openSource() });
    await pg.sql('INSERT INTO t VALUES (2)');
    expect(await job.readChanges()).toEqual([createUpsert({ id: 2, v: null })]);
    await expect(pg.open({ user, password: `${password}！` })).rejects.toHaveProperty(
      'reason',
      'SourceAuthenticationFailed',
    );
  });

  it('tries the hosts of the URL in order', async () => {
    await pg.sql(TABLE);
    const source = await pg.open({
      jdbcUrl: buildUrl('', `127.0.0.1:${await reservePort()},127.0.0.1`),
    });
    expect(await source.catalog.listTables()).toEqual([getTableId('t')]);
  });

  it('ignores PG* environment variables', async () => {
    const variables = {
      PGPASSWORD: pg.server.password,
      PGOPTIONS: '-c absent=1',
      PGSSLMODE: 'verify-full',
      PGREPLICATION: 'true',
    };
    Object.assign(process.env, variables);
    try {
      await expect(pg.open({ password: '' })).rejects.toHaveProperty(
        'reason',
        'SourceAuthenticationFailed',
      );
      expect(await (await pg.open()).catalog.listTables()).toEqual([]);
    } finally {
      for (const name of Object.keys(variables)) delete process.env[name];
    }
  });

  it.each([
    [undefined, '', 'localhost', false, 'plain'],
    ['disable', '?sslmode=require', 'localhost', false, 'plain'],
    ['require', '', '127.0.0.1', false, 'tls'],
    ['verify-ca', '', '127.0.0.1', true, 'tls'],
    ['verify-ca', '', 'localhost', false, 'SourceTlsFailed'],
    ['verify-full', '', 'localhost', true, 'tls'],
    ['verify-full', '', '127.0.0.1', true, 'SourceTlsFailed'],
    [undefined, '', '127.0.0.1', true, 'tls'],
    [undefined, '?ssl=false', '127.0.0.1', true, 'plain'],
    [undefined, '?sslMode=prefer', 'localhost', false, 'tls'],
    [undefined, '?requiressl=1', 'localhost', false, 'tls'],
    [undefined, '?sslrootcert=/ca.pem', 'localhost', true, 'tls'],
    [undefined, '?ssl=1', 'localhost', false, 'SourceTlsFailed'],
    [undefined, '?ssl=true', '127.0.0.1', true, 'SourceTlsFailed'],
    [
      undefined,
      '?ssl=true&sslfactory=org.postgresql.ssl.NonValidatingFactory',
      'localhost',
      false,
      'tls',
    ],
  ] as const)(
    'sslMode %s with "%s" to %s, CA %s: %s',
    async (sslMode, parameters, host, hasCa, outcome) => {
      await pg.sql(TABLE);
      const opening = pg.open({
        sslMode,
        jdbcUrl: buildUrl(parameters, host),
        ...(hasCa && { ca: pg.server.ca, sslRootcert: { secretKeyRef: { name: 's', key: 'ca' } } }),
      });
      if (outcome === 'SourceTlsFailed')
        return expect(opening).rejects.toHaveProperty('reason', outcome);
      const job = await pg.startJob({ source: await opening });
      await pg.sql('INSERT INTO t VALUES (2)');
      expect(await job.readChanges()).toEqual([createUpsert({ id: 2, v: null })]);
      expect(await readTable(job.source, job.tables[0])).toHaveLength(2);
      const sessions = await pg.sql(
        `SELECT DISTINCT ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE application_name = $1`,
        [`doris-streaming ${pg.jobUid}`],
      );
      expect(sessions).toEqual([{ ssl: outcome === 'tls' }]);
    },
  );

  it('reads a database in another encoding', async () => {
    await pg.sql(`CREATE DATABASE latin ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0`);
    const sql = await pg.openSession('latin');
    await sql('CREATE TABLE t (é text PRIMARY KEY)');
    const job = await pg.startJob({ source: await pg.open({ database: 'latin' }) });
    await sql(`INSERT INTO t VALUES ('ÿ')`);
    expect(await job.readChanges()).toEqual([createUpsert({ é: 'ÿ' })]);
    expect(await readTable(job.source, job.tables[0], 1)).toEqual([{ é: 'ÿ' }]);
  });
});

describe('validateServer', () => {
  it('lists every missing grant, and the suggested SQL lets a non-superuser run a job', async () => {
    const login = await createUser();
    await pg.sql(`${TABLE}; CREATE ROLE app; ALTER TABLE t OWNER TO app;
      ALTER TABLE t ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
      ALTER ROLE "${login.user}" SET default_transaction_read_only = on`);
    const initial = await pg.open(login);
    const tables = await describeTables(initial, ['t']);
    const problems = await initial.catalog.validateServer(tables, true);
    expect(problems.map(({ reason }) => reason)).toEqual(Array(6).fill('SourcePrivilegeMissing'));
    await runSuggestedSql(pg.sql, problems);
    const source = await pg.open({ ...login, publicationName: 'doris' });
    expect(await source.catalog.validateServer(tables, true)).toEqual([]);
    expect(await pg.sql(`SELECT pg_has_role($1, 'app', 'MEMBER')`, [login.user])).toEqual([
      { pg_has_role: false },
    ]);

    const job = await pg.startJob({ source });
    await pg.sql('INSERT INTO t VALUES (2)');
    expect(await job.readChanges()).toEqual([createUpsert({ id: 2, v: null })]);
    expect(await readTable(source, job.tables[0])).toHaveLength(2);
    expect(await job.detectUnloggedChanges()).toEqual([]);
    expect(await source.changeLog.measureLag(job.start)).toHaveProperty('retainedBytes');
    await source.cleanUp();
  });

  it("suggests adding a table of another owner to the job's existing publication", async () => {
    const login = await createUser();
    await pg.sql(`${TABLE}; ALTER TABLE t OWNER TO "${login.user}"; ALTER ROLE "${login.user}" REPLICATION;
      GRANT USAGE ON SCHEMA public TO PUBLIC; GRANT CREATE ON DATABASE postgres TO "${login.user}"`);
    const { source } = await pg.startJob({ source: await pg.open(login) });
    await pg.sql('CREATE TABLE u (id int PRIMARY KEY); GRANT SELECT ON u TO PUBLIC');
    const added = await describeTables(source, ['u']);
    const problems = await source.catalog.validateServer(added, true);
    expect(problems).toMatchObject([{ message: expect.stringContaining('ALTER PUBLICATION') }]);
    await runSuggestedSql(pg.sql, problems);
    expect(await source.catalog.validateServer(added, true)).toEqual([]);
  });

  it('requires only SELECT on the copied columns when the job does not read the WAL', async () => {
    const login = await createUser();
    await pg.sql(
      `${TABLE}; GRANT USAGE ON SCHEMA public TO PUBLIC; GRANT SELECT (id) ON t TO PUBLIC`,
    );
    const source = await pg.open({
      ...login,
      offset: 'snapshot',
      tables: { t: { excludeColumns: ['v'] } },
    });
    const tables = await describeTables(source, ['t']);
    expect(await source.catalog.validateServer(tables, false)).toEqual([]);
    expect(await readTable(source, captureTable(tables[0], { exclude: ['v'] }))).toEqual([
      { id: 1 },
    ]);
    expect(await source.changeLog.detectUnloggedChanges(tables)).toEqual([]);
    await source.cleanUp();

    const expectedError = { reason: 'SourcePrivilegeMissing' };
    await expect(readTable(source, captureTable(tables[0]))).rejects.toMatchObject(expectedError);
    await pg.sql('ALTER TABLE t ENABLE ROW LEVEL SECURITY');
    await expect(
      readTable(source, captureTable(tables[0], { exclude: ['v'] })),
    ).rejects.toMatchObject(expectedError);
  });

  it('reports a missing schema, and a missing user-managed slot and publication', async () => {
    const source = await pg.open({
      schema: 'Public',
      slotName: 'absent',
      publicationName: 'absent',
    });
    expect((await source.catalog.validateServer([], true)).map(({ reason }) => reason)).toEqual([
      'SlotUnusable',
      'PublicationMissing',
      'SourceSchemaMissing',
    ]);
    await expect(source.changeLog.resolveStartPosition('initial')).rejects.toHaveProperty(
      'reason',
      'SlotUnusable',
    );
    expect(await source.catalog.getWarnings()).toMatchObject([{ reason: 'SlotSizeUnlimited' }]);
  });

  it('rejects a timestamptz key only in a zone whose UTC offset changes', async () => {
    await pg.sql('CREATE TABLE t (at timestamptz PRIMARY KEY)');
    const getProblemReasons = async (zone: string) => {
      const source = await pg.open({ jdbcUrl: buildUrl(`?timezone=${zone}`) });
      return (await source.catalog.validateServer(await describeTables(source, ['t']), true)).map(
        ({ reason }) => reason,
      );
    };
    expect([
      await getProblemReasons('Europe/Berlin'),
      await getProblemReasons('Asia/Shanghai'),
    ]).toEqual([['AmbiguousKey'], []]);
  });
});

it('replicates with exactly the documented grants, which permit no write', async () => {
  const manual = fs.readFileSync('docs/postgresql.md', 'utf8').split('## Grants')[1];
  const [administratorSql, ownerSql] = manual.match(/(?<=```sql\n)[^`]+/g);
  await pg.sql('CREATE ROLE shop_app');
  await pg.sql('CREATE DATABASE shop OWNER shop_app');
  const [administrator, owner] = [await pg.openSession('shop'), await pg.openSession('shop')];
  await owner(`SET ROLE shop_app; CREATE TABLE orders (id int PRIMARY KEY);
    CREATE TABLE customers (id int PRIMARY KEY); INSERT INTO orders VALUES (1)`);
  await administrator(administratorSql.replace('…', 'secret').replace(/\bapp\b/, 'shop_app'));
  await owner(ownerSql);

  const login = { user: 'cdc', password: 'secret', database: 'shop' };
  const source = await pg.open({ ...login, publicationName: 'doris' });
  const job = await pg.startJob({ source });
  await owner('CREATE TABLE added (id int PRIMARY KEY); ALTER PUBLICATION doris ADD TABLE added');
  const tables = await describeTables(source, ['orders', 'customers', 'added']);
  expect(await source.catalog.validateServer(tables, true)).toEqual([]);
  expect([...(await source.catalog.validateTables(tables))]).toEqual([]);
  await source.changeLog.setCapturedTables(tables);
  await source.changeLog.unblockWrites?.();
  expect(await readTable(source, captureTable(tables[0]))).toEqual([{ id: 1 }]);
  await owner('INSERT INTO customers VALUES (2)');
  expect(await job.readChanges()).toEqual([createUpsert({ id: 2 }, 'customers')]);
  expect(await job.detectUnloggedChanges()).toEqual([]);
  await source.cleanUp();

  await administrator('SET ROLE cdc');
  for (const sql of ['DROP TABLE orders', 'DELETE FROM orders', 'DROP PUBLICATION doris']) {
    await expect(administrator(sql)).rejects.toMatchObject({ code: '42501' });
  }
});

describe('validateTables', () => {
  const PARTITIONED =
    'CREATE TABLE t (id int PRIMARY KEY) PARTITION BY HASH (id); CREATE TABLE p PARTITION OF t FOR VALUES WITH (MODULUS 1, REMAINDER 0)';

  it.each([
    [`${TABLE}; ALTER TABLE t REPLICA IDENTITY NOTHING`, '', 'ReplicaIdentityUnusable'],
    ['CREATE TABLE t (id int NOT NULL UNIQUE)', '', 'ReplicaIdentityUnusable'],
    ['CREATE TABLE t (id int PRIMARY KEY DEFERRABLE)', '', 'ReplicaIdentityUnusable'],
    [`${PARTITIONED}; ALTER TABLE p REPLICA IDENTITY NOTHING`, '', 'ReplicaIdentityUnusable'],
    ['CREATE UNLOGGED TABLE t (id int PRIMARY KEY)', '', 'TableNotLogged'],
    [TABLE, 'WITH (publish_via_partition_root = false)', 'PublicationIncomplete'],
    [TABLE, `FOR TABLE t WITH (publish = 'insert, update, delete')`, 'PublicationIncomplete'],
    ...(POSTGRES_VERSION >= 15 ? ['FOR TABLE t WHERE (id > 0)', 'FOR TABLE t (id)'] : []).map(
      (publication) => [TABLE, publication, 'PublicationIncomplete'],
    ),
    [PARTITIONED, 'FOR ALL TABLES', 'PublicationIncomplete'],
  ])('suggests a working fix for %s %s', async (sql, publication, reason) => {
    await pg.sql(`${sql}; DROP PUBLICATION IF EXISTS users`);
    if (publication) await pg.sql(`CREATE PUBLICATION users ${publication}`);
    const source = await pg.open({ publicationName: publication ? 'users' : undefined });
    const problems = await source.catalog.validateTables(await describeTables(source, ['t']));
    expect([...problems]).toMatchObject([[toTableKey(getTableId('t')), { reason }]]);
    await runSuggestedSql(pg.sql, problems.values());
    const job = await pg.startJob({ source });
    expect([...(await source.catalog.validateTables([job.tables[0].source]))]).toEqual([]);
    await pg.sql('INSERT INTO t VALUES (5); DELETE FROM t WHERE id = 5');
    expect((await job.readChanges()).at(-1)).toMatchObject({ line: { id: 5 } });
  });

  it('rejects nullable, partial and expression indexes and generated columns as keys', async () => {
    await pg.sql(`CREATE TABLE t (a int UNIQUE, b int NOT NULL); CREATE UNIQUE INDEX ON t (b) WHERE b > 0;
      CREATE UNIQUE INDEX ON t (b, abs(b)); CREATE VIEW v AS SELECT 1;
      CREATE TABLE g (a int, id int PRIMARY KEY GENERATED ALWAYS AS (a) STORED)`);
    const source = await pg.open();
    const tables = await describeTables(source, ['t', 'v', 'g', 'G']);
    expect(tables.map(({ key }) => key)).toEqual([[], ['id']]);
    expect([...(await source.catalog.validateTables(tables))]).toMatchObject([
      [toTableKey(getTableId('g')), { reason: 'KeyNotLogged' }],
    ]);
  });
});

it('reports each server setting that prevents replication', async () => {
  await pg.sql(`ALTER SYSTEM SET synchronous_standby_names = 'FIRST 1 (*)'`);
  await pg.sql('ALTER SYSTEM SET max_wal_senders = 0');
  await pg.server.restart();
  const source = await pg.open();
  expect((await source.catalog.validateServer([], true)).map(({ message }) => message)).toEqual([
    expect.stringContaining('max_wal_senders'),
    expect.stringContaining('synchronous_standby_names'),
  ]);
});
