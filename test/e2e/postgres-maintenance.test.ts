// Routine work in PostgreSQL must neither copy a table again nor stop the other tables.
import fs from 'fs';
import { Client } from 'pg';
import { expect, it } from 'vitest';
import { Mirror, useDoris, useMirrors } from '../support/mirror';
import { createPostgresClient } from '../support/sql-client';

const createMirror = useMirrors('postgres', useDoris());

const listTableNames = (count: number) => Array.from({ length: count }, (_, i) => `t${i}`);

/** Each line of a state file has the fields that one report changed. */
function countCatalogWrites({ job }: Mirror): number {
  const lines = fs.readFileSync(job.stateFile, 'utf8').split('\n');
  return lines.filter((line) => line.includes('"catalog":')).length;
}

it('stores the catalog once for all tables that one poll finds rewritten or dropped', async () => {
  const names = listTableNames(8);
  const mirror = await createMirror(
    names.map((name) => `CREATE TABLE ${name} (id int PRIMARY KEY)`).join(';'),
    { offset: 'latest' },
  );
  const { job, source } = mirror;
  await job.startAndWait();
  const initialCount = countCatalogWrites(mirror);
  // Unlike VACUUM FULL, CLUSTER runs in a transaction, so one poll finds all tables rewritten.
  await source.query(names.map((name) => `CLUSTER ${name} USING ${name}_pkey`).join(';'));
  const files = await source.query(`SELECT relfilenode FROM pg_class WHERE relname ~ '^t\\d$'`);
  await job.waitUntil(async () => {
    const { catalog } = await job.readState();
    for (const { relfilenode } of files) expect(catalog).toContain(`"relfilenode":${relfilenode}`);
  });
  expect(countCatalogWrites(mirror) - initialCount).toBe(1);

  await source.query(`DROP TABLE ${names.slice(1).join()}`);
  await job.waitUntil(async () =>
    expect((await job.readState()).catalog.match(/"dropped"/g)).toHaveLength(names.length - 1),
  );
  expect(countCatalogWrites(mirror) - initialCount).toBe(2);
});

const listCopiedTables = ({ job }: Mirror) =>
  job.output.split('\n').filter((line) => line.includes('Copying a table'));

/** Waits until the stored catalog has the current relfilenode of each partition. */
async function waitForPartitionFiles({ job, source }: Mirror): Promise<void> {
  const files = await source.query(
    `SELECT relfilenode FROM pg_class WHERE relispartition AND relkind = 'r'`,
  );
  await job.waitUntil(async () => {
    const { catalog } = await job.readState();
    for (const { relfilenode } of files) expect(catalog).toContain(`"${relfilenode}@`);
  });
}

it('does not copy a partitioned table again after VACUUM FULL, or TRUNCATE and reload', async () => {
  const mirror = await createMirror(`
    CREATE TABLE events (id int PRIMARY KEY, v int) PARTITION BY RANGE (id);
    CREATE TABLE p1 PARTITION OF events FOR VALUES FROM (0) TO (10);
    CREATE TABLE p2 PARTITION OF events FOR VALUES FROM (10) TO (20);
    CREATE TABLE unused PARTITION OF events DEFAULT;
    INSERT INTO events VALUES (1, 1), (11, 1)`);
  const { job, source } = mirror;
  const countCopies = () => listCopiedTables(mirror).filter((x) => x.includes('events')).length;
  await job.startAndWait();
  await mirror.expectEqual('events');
  for (const sql of [
    'VACUUM FULL events',
    'TRUNCATE events; INSERT INTO events VALUES (2, 2), (12, 2)',
    'TRUNCATE events',
  ]) {
    await source.query(sql);
    await waitForPartitionFiles(mirror);
    await mirror.expectEqual('events');
    expect(countCopies(), sql).toBe(0);
  }
  await source.query('INSERT INTO events VALUES (3, 3), (13, 3)');
  await mirror.expectEqual('events');
  await source.query('TRUNCATE p1');
  await mirror.expectEqual('events');
  expect(countCopies()).toBe(1);
});

it('does not copy a table again for a TOAST update just before DROP COLUMN', async () => {
  const mirror = await createMirror(`
    CREATE TABLE docs (id int PRIMARY KEY, body text, v int, a int NOT NULL, b text[]);
    ALTER TABLE docs ALTER body SET STORAGE EXTERNAL;
    INSERT INTO docs VALUES (1, repeat('x', 10000), 1, 1, '{b}')`);
  await mirror.job.startAndWait();
  await mirror.expectRows('docs', 'SELECT id, v FROM docs', 'id, v');
  await mirror.source.query('UPDATE docs SET v = 2; ALTER TABLE docs DROP a, DROP b');
  await mirror.expectEqual('docs');
  expect(listCopiedTables(mirror)).toEqual([]);
});

it('reports invalid text in a SQL_ASCII database as an error row, which a resync of its table clears', async () => {
  const mirror = await createMirror('');
  const { job, source } = mirror;
  const admin = createPostgresClient(source.server);
  await admin.query(`DROP DATABASE ${source.name}`);
  await admin.query(
    `CREATE DATABASE ${source.name} OWNER ${source.user} TEMPLATE template0 ENCODING SQL_ASCII LOCALE 'C'`,
  );
  await admin.close();
  await source.query(`CREATE TABLE notes (id int PRIMARY KEY, body text);
    CREATE TABLE other (id int PRIMARY KEY); INSERT INTO notes VALUES (1, 'é𝄞')`);
  await job.startAndWait();
  await mirror.expectEqual('notes');
  await source.query(`INSERT INTO notes VALUES (2, E'caf\\xe9'); INSERT INTO other VALUES (1)`);
  const expectedProblem = {
    reason: 'ErrorRows',
    message: expect.stringMatching(/^Table notes, key \(id=2\), column body: .*not valid UTF-8/),
  };
  expect(await job.waitForStall()).toMatchObject(expectedProblem);

  job.annotations.resync = '1:notes';
  expect(await job.start().waitForStall()).toMatchObject(expectedProblem);
  await source.query(`UPDATE notes SET body = convert_from(convert(convert_to(body, 'SQL_ASCII'),
    'LATIN1', 'UTF8'), 'SQL_ASCII') WHERE id = 2`);
  job.annotations.resync = '2:notes';
  await job.startAndWait();
  await mirror.expectEqual('notes', 'other');
  expect(await mirror.readTargetRows('notes', 'body')).toContainEqual({ body: 'café' });
  expect(listCopiedTables(mirror).join()).not.toContain('other');
});

it.each(['INSERT INTO added VALUES (1)', 'CREATE INDEX ON added (id)'])(
  'streams the other tables while a transaction on a new one is open: %s',
  async (statement) => {
    const mirror = await createMirror('CREATE TABLE other (id int PRIMARY KEY)');
    const { job, source } = mirror;
    await job.startAndWait();
    await job.stop();
    await source.query('CREATE TABLE added (id int PRIMARY KEY)');
    const { user, password, name: database } = source;
    const session = new Client({
      host: '127.0.0.1',
      port: source.server.port,
      user,
      password,
      database,
    });
    await session.connect();
    try {
      const [{ pid }] = (await session.query('SELECT pg_backend_pid() AS pid')).rows;
      await session.query(`BEGIN; ${statement}`);
      // The second start finds the table already published, but not yet in its catalog.
      for (const id of [1, 2]) {
        await job.kill();
        await job.startAndWait();
        await source.query(`CREATE TABLE later${id} (id int PRIMARY KEY);
          INSERT INTO later${id} VALUES (1); INSERT INTO other VALUES (${id})`);
        await mirror.expectEqual('other', `later${id}`);
        await job.waitUntil(async () =>
          expect((await job.readState()).observation.blockedTables).toMatchObject({
            reason: 'TableBusy',
            message: expect.stringMatching(`^Table added .* process ${pid}\\b`),
            count: 1,
          }),
        );
      }
      await session.query('INSERT INTO added VALUES (2); COMMIT');
    } finally {
      await session.end();
    }
    await mirror.expectEqual('added');
    await source.query('INSERT INTO added VALUES (3)');
    await mirror.expectEqual('added');
  },
);

it('reads only the keys of a dropped partition again', async () => {
  const mirror = await createMirror(`
    CREATE TABLE events (id int, day date, PRIMARY KEY (id, day)) PARTITION BY RANGE (day);
    CREATE TABLE p1 PARTITION OF events FOR VALUES FROM ('2024-01-01') TO ('2024-01-03');
    CREATE TABLE p2 PARTITION OF events DEFAULT;
    INSERT INTO events SELECT n, date '2024-01-01' + n % 10 FROM generate_series(1, 100) n`);
  const { job, source } = mirror;
  await job.startAndWait();
  await mirror.expectEqual('events');
  await source.query(`DROP TABLE p1; INSERT INTO events VALUES (10, '2024-01-01')`);
  await mirror.expectEqual('events');
  await job.stop();
  expect(listCopiedTables(mirror)).toEqual([]);
  // The snapshot, the insert, and the 20 keys of p1.
  expect((await job.readState()).totals.loadStatistic.scannedRows).toBe(100 + 1 + 20);
});

it('does not restart a running copy when a partition is detached', async () => {
  const mirror = await createMirror(
    `CREATE TABLE events (id int PRIMARY KEY) PARTITION BY HASH (id);
     CREATE TABLE p1 PARTITION OF events FOR VALUES WITH (MODULUS 2, REMAINDER 0);
     CREATE TABLE p2 PARTITION OF events FOR VALUES WITH (MODULUS 2, REMAINDER 1);
     INSERT INTO events SELECT generate_series(1, 2000)`,
    { snapshotSplitSize: 1 },
  );
  const { job, source } = mirror;
  await job.startAndWait();
  await job.waitUntil(async () => expect(await mirror.readTargetRows('events')).not.toEqual([]));
  await job.kill();
  expect((await mirror.readTargetRows('events')).length).toBeLessThan(2000);
  await source.query('ALTER TABLE events DETACH PARTITION p1');
  await job.startAndWait();
  await mirror.expectEqual('events');
  // The detached partition is a new table.
  expect(listCopiedTables(mirror).filter((line) => !line.includes('"p1"'))).toEqual([]);
});
