import { describe, expect, it } from 'vitest';
import { Mirror, useDoris, useMirrors } from '../support/mirror';
import { createPostgresClient } from '../support/sql-client';

const doris = useDoris();

const TABLES = `CREATE TABLE usable (id int PRIMARY KEY); INSERT INTO usable VALUES (1);
  CREATE TABLE keyless (id int, secret int); INSERT INTO keyless VALUES (1, 2)`;
const RESERVED_NAME = '__DORIS_reserved';

async function expectBlockedTables({ job }: Mirror, expected: string[]): Promise<void> {
  await job.waitUntil(async () => {
    const { tables, observation } = await job.readState();
    const blocked = tables.filter(({ state }) => state === 'Blocked').map(({ name }) => name);
    expect(blocked.sort()).toEqual(expected);
    expect(observation.blockedTables?.count ?? 0).toBe(expected.length);
  });
}

describe.each(['postgres', 'mariadb'] as const)('an unusable table in %s', (kind) => {
  const createMirror = useMirrors(kind, doris);
  const isPostgres = kind === 'postgres';
  const quoteName = (name: string) => (isPostgres ? `"${name}"` : `\`${name}\``);

  it('is blocked at the first start and after a restart, and is copied once it is fixed', async () => {
    const mirror = await createMirror(`${TABLES};
      CREATE TABLE misnamed (id int PRIMARY KEY, ${quoteName(RESERVED_NAME)} int)`);
    const { job, source } = mirror;
    await job.startAndWait();
    await mirror.expectEqual('usable');
    await expectBlockedTables(mirror, ['keyless', 'misnamed']);
    expect(await mirror.listTargetTables()).toEqual(['streamingjob_ledger', 'usable']);
    // PostgreSQL rejects this for a published table without a replica identity.
    await source.query('UPDATE keyless SET secret = 3');
    await job.stop();
    await job.startAndWait();
    await source.query('ALTER TABLE keyless ADD PRIMARY KEY (id)');
    await mirror.expectEqual('keyless');
    await expectBlockedTables(mirror, ['misnamed']);
  });

  it('is blocked once it gains a column that Doris cannot name', async () => {
    const names = isPostgres ? ['reserved', 'twins', 'user_managed'] : ['reserved'];
    const mirror = await createMirror(
      ['usable', ...names]
        .map((name) => `CREATE TABLE ${name} (id int PRIMARY KEY, name int)`)
        .join(';'),
    );
    const { job, source, target } = mirror;
    await target.query(`CREATE DATABASE ${source.name}`);
    await target.query(`CREATE TABLE ${mirror.qualifyTargetTable('user_managed')}
      (id int, name int) UNIQUE KEY (id) DISTRIBUTED BY HASH (id) BUCKETS 1
      PROPERTIES ("replication_num" = "1")`);
    await job.startAndWait();
    const getColumn = (table: string) => (table === 'reserved' ? RESERVED_NAME : 'Name');
    for (const name of names) {
      await source.query(`ALTER TABLE ${name} ADD ${quoteName(getColumn(name))} int;
        INSERT INTO ${name} VALUES (1, 2, 3)`);
    }
    await source.query('INSERT INTO usable VALUES (1, 2)');
    await mirror.expectEqual('usable');
    await expectBlockedTables(mirror, names);
    for (const name of names) {
      await source.query(`ALTER TABLE ${name} DROP ${quoteName(getColumn(name))}`);
      await mirror.expectEqual(name);
    }
  });

  if (!isPostgres) return;

  it('is blocked if only that table lacks a privilege', async () => {
    const mirror = await createMirror(TABLES, { excludeTables: ['keyless'] });
    const admin = createPostgresClient({ ...mirror.source.server, database: mirror.source.name });
    await admin.query('CREATE TABLE unowned (id int PRIMARY KEY)').finally(() => admin.close());
    await mirror.job.startAndWait();
    await mirror.expectEqual('usable');
    await expectBlockedTables(mirror, ['unowned']);
  });

  it.each([
    [{ includeTables: ['usable', 'missing'] }, 'TableNotFound'],
    [{ excludeTables: ['missing'] }, 'TableNotFound'],
    [{ includeTables: ['keyless'] }, 'NoUsableKey'],
    [{ offset: 'snapshot' }, 'NoUsableKey'],
    [{ tables: { keyless: { excludeColumns: ['secret'] } } }, 'NoUsableKey'],
  ])('stalls the first start with %j', async (fields, reason) => {
    const { job } = await createMirror(TABLES, fields);
    expect((await job.start().waitForStall()).reason).toBe(reason);
  });
});
