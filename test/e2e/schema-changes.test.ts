import { describe, expect, it } from 'vitest';
import { Mirror, useDoris, useMirrors } from '../support/mirror';
import { createPostgresClient } from '../support/sql-client';
import { repeatUntilStopped } from '../support/workload';

const doris = useDoris();

const ITEMS = `
  CREATE TABLE items (id int PRIMARY KEY, name varchar(5), qty smallint, old int);
  INSERT INTO items VALUES (1, 'a', 1, 1), (2, 'b', 2, 2);`;

const listColumns = async (mirror: Mirror, table: string) =>
  (await mirror.target.query(`DESC ${mirror.qualifyTargetTable(table)}`)).map((row) => row.Field);

const readTableState = async ({ job }: Mirror, name: string) =>
  (await job.readState()).tables?.find((table) => table.name === name);

describe.each(['postgres', 'mariadb'] as const)('when tables of %s change', (kind) => {
  const createMirror = useMirrors(kind, doris);
  const buildTypeChange = (table: string, column: string, type: string) =>
    `ALTER TABLE ${table} ${
      kind === 'postgres' ? `ALTER ${column} TYPE` : `MODIFY ${column}`
    } ${type}`;
  const startMirror = async (sql = ITEMS, fields = {}) => {
    const mirror = await createMirror(sql, fields);
    await mirror.job.startAndWait();
    await mirror.expectEqual('items');
    return mirror;
  };

  it('retries a denied ALTER TABLE after the GRANT, without a resync', async () => {
    const mirror = await createMirror(ITEMS);
    const { job, source, target } = mirror;
    job.spec.target.user = source.name;
    job.logins.doris = 'loader-secret';
    await target.query(`CREATE USER ${source.name} IDENTIFIED BY 'loader-secret'`);
    try {
      await target.query(
        `GRANT SELECT_PRIV, CREATE_PRIV, LOAD_PRIV ON ${source.name}.* TO ${source.name}`,
      );
      await job.startAndWait();
      await mirror.expectEqual('items');
      await source.query('ALTER TABLE items RENAME COLUMN qty TO n; UPDATE items SET n = 3');
      const { reason, message } = await job.waitForStall();
      expect(reason).toBe('MissingDorisPrivilege');
      await target.query(/GRANT .*/.exec(message)[0]);
      job.start();
      await mirror.expectEqual('items');
      expect(job.output).not.toContain('Copying a table');
    } finally {
      await target.query(`DROP USER ${source.name}`);
    }
  });

  it('adds, drops, renames and widens columns in place', async () => {
    const mirror = await startMirror();
    for (const change of [
      `ALTER TABLE items ADD state varchar(9) DEFAULT 'new'`,
      `ALTER TABLE items DROP old; INSERT INTO items VALUES (3, 'c', 3, 'x')`,
      `ALTER TABLE items RENAME COLUMN name TO title; UPDATE items SET qty = 9 WHERE id = 1`,
      `${buildTypeChange(
        'items',
        'title',
        'varchar(90)',
      )}; UPDATE items SET title = repeat('x', 90) WHERE id = 2`,
    ]) {
      await mirror.source.query(change);
      await mirror.expectEqual('items');
    }
    expect(mirror.job.output).not.toContain('Swapped');
    await mirror.source.query(
      `${buildTypeChange('items', 'qty', 'bigint')}; UPDATE items SET qty = qty << 40`,
    );
    await mirror.expectEqual('items');
  });

  it('rebuilds a table for a new key or a type that Doris cannot change to', async () => {
    const mirror = await startMirror();
    const dropKey = kind === 'postgres' ? 'CONSTRAINT items_pkey' : 'PRIMARY KEY';
    await mirror.source.query(`ALTER TABLE items DROP ${dropKey}, ADD PRIMARY KEY (name, id)`);
    await mirror.source.query(`INSERT INTO items VALUES (1, 'z', 5, 5)`);
    await mirror.expectEqual('items');
    await mirror.source.query(buildTypeChange('items', 'old', 'decimal(9, 2)'));
    await mirror.source.query('UPDATE items SET old = 1.25 WHERE id = 2');
    await mirror.expectEqual('items');
    await mirror.job.waitUntil(async () =>
      expect(await mirror.listTargetTables()).toEqual(['items', 'streamingjob_ledger']),
    );
  });

  it('converges when it is several schema changes behind', async () => {
    const mirror = await startMirror();
    await mirror.job.kill();
    await mirror.source.query(`INSERT INTO items VALUES (3, 'c', 3, 3)`);
    for (const change of [
      'ALTER TABLE items DROP old',
      `INSERT INTO items VALUES (4, 'd', 4)`,
      'ALTER TABLE items ADD old int DEFAULT 7',
      'ALTER TABLE items RENAME COLUMN qty TO swap',
      `UPDATE items SET swap = 40 WHERE id = 4`,
      'ALTER TABLE items RENAME COLUMN old TO qty',
      'ALTER TABLE items RENAME COLUMN swap TO old',
    ]) {
      await mirror.source.query(change);
    }
    await mirror.job.startAndWait();
    await mirror.expectEqual('items');
  });

  it('follows a renamed table, adds a new one, and keeps the rows of a dropped one', async () => {
    const mirror = await startMirror();
    await mirror.source.query('ALTER TABLE items RENAME TO goods');
    await mirror.source.query(`INSERT INTO goods VALUES (3, 'c', 3, 3)`);
    await mirror.expectEqual('goods');
    await mirror.source.query(
      `CREATE TABLE fresh (id int PRIMARY KEY); INSERT INTO fresh VALUES (1)`,
    );
    await mirror.expectEqual('fresh');
    await mirror.source.query('DROP TABLE fresh');
    await mirror.job.waitUntil(async () =>
      expect((await readTableState(mirror, 'fresh')).state).toBe('Dropped'),
    );
    expect(await mirror.listTargetTables()).toEqual(['fresh', 'goods', 'streamingjob_ledger']);
    expect(await mirror.readTargetRows('fresh')).toEqual([{ id: '1' }]);
    await mirror.source.query(
      `CREATE TABLE fresh (k int PRIMARY KEY); INSERT INTO fresh VALUES (2)`,
    );
    await mirror.expectEqual('fresh');
  });

  it('blocks a new table without a key, and continues to replicate the others', async () => {
    const mirror = await startMirror();
    await mirror.source.query(`CREATE TABLE log (id int NOT NULL); INSERT INTO log VALUES (1)`);
    await mirror.job.waitUntil(async () => {
      expect((await mirror.job.readState()).observation.blockedTables).toMatchObject({
        reason: 'NoUsableKey',
      });
    });
    await mirror.source.query('DELETE FROM items WHERE id = 1; UPDATE log SET id = 2');
    await mirror.expectEqual('items');
    await mirror.source.query('ALTER TABLE log ADD PRIMARY KEY (id)');
    await mirror.expectEqual('log');
    await mirror.job.waitUntil(async () => {
      expect((await mirror.job.readState()).observation.blockedTables).toBeUndefined();
    });
  });

  it('adds and removes tables when the list is edited', async () => {
    const mirror = await startMirror(
      `${ITEMS} CREATE TABLE more (id int PRIMARY KEY); INSERT INTO more VALUES (1), (2)`,
      { includeTables: ['items'] },
    );
    const setIncludeTables = async (includeTables: string[]) => {
      await mirror.job.stop();
      mirror.sourceSpec.includeTables = includeTables;
      await mirror.job.startAndWait();
    };
    await setIncludeTables(['more']);
    await mirror.source.query('DELETE FROM items WHERE id = 1; INSERT INTO more VALUES (3)');
    await mirror.expectEqual('more');
    expect(await mirror.readTargetRows('items')).toHaveLength(2);
    await setIncludeTables(['more', 'items']);
    await mirror.expectEqual('items', 'more');
  });

  it('keeps a renamed column excluded, and backfills it once it is included', async () => {
    const mirror = await createMirror(ITEMS, { tables: { items: { excludeColumns: ['old'] } } });
    await mirror.job.startAndWait();
    await mirror.source.query('ALTER TABLE items RENAME COLUMN old TO secret');
    await mirror.source.query(`INSERT INTO items VALUES (3, 'c', 3, 3)`);
    await mirror.expectRows('items', 'SELECT id, name, qty FROM items');
    await mirror.job.stop();
    await mirror.job.startAndWait();
    await mirror.job.stop();
    expect(await listColumns(mirror, 'items')).toEqual(['id', 'name', 'qty']);
    delete mirror.sourceSpec.tables;
    await mirror.job.startAndWait();
    await mirror.expectEqual('items');
  });

  it('does not replicate an excluded column through a new table name or a typo in the spec', async () => {
    const mirror = await createMirror(ITEMS, { tables: { items: { excludeColumns: ['old'] } } });
    const { job, source } = mirror;
    await job.startAndWait();
    await source.query('CREATE TABLE backup AS SELECT * FROM items');
    await source.query('ALTER TABLE backup ADD PRIMARY KEY (id)');
    await job.waitUntil(async () =>
      expect((await readTableState(mirror, 'backup')).message).toContain('resembles table items'),
    );
    await job.stop();
    expect(await mirror.listTargetTables()).toEqual(['items', 'streamingjob_ledger']);
    mirror.sourceSpec.tables = { Items: { excludeColumns: ['old'] } };
    expect((await job.start().waitForStall()).message).toContain('Write "items"');
    mirror.sourceSpec.tables = {
      items: { excludeColumns: ['old', 'qty'] },
      backup: { excludeColumns: [] },
    };
    await mirror.target.query(`ALTER TABLE ${mirror.qualifyTargetTable('items')} DROP COLUMN qty`);
    await job.startAndWait();
    await mirror.expectEqual('backup');
    await mirror.expectRows('items', 'SELECT id, name FROM items');
  });

  it('with schemaChangeBehavior stop, stalls before it loads any row with the new schema', async () => {
    const mirror = await startMirror(ITEMS, { schemaChangeBehavior: 'stop' });
    await mirror.source.query('ALTER TABLE items ADD extra int');
    await mirror.source.query(`INSERT INTO items VALUES (3, 'c', 3, 3, 3)`);
    expect((await mirror.job.waitForStall()).reason).toBe('SchemaChanged');
    expect(await mirror.readTargetRows('items')).toHaveLength(2);
    mirror.sourceSpec.schemaChangeBehavior = 'evolve';
    await mirror.job.startAndWait();
    await mirror.expectEqual('items');
  });

  it('never drops a column of a user-managed table, and resyncs that table in place', async () => {
    const mirror = await startMirror();
    const { job, source, target } = mirror;
    await target.query(
      `ALTER TABLE ${mirror.qualifyTargetTable('items')} MODIFY COMMENT 'mine now'`,
    );
    await target.query(`DELETE FROM ${source.name}.streamingjob_ledger WHERE book = '/tables'`);
    await source.query('ALTER TABLE items DROP old');
    await source.query(`INSERT INTO items VALUES (3, 'c', 3)`);
    const { message } = await job.waitForStall();
    expect(await listColumns(mirror, 'items')).toContain('old');
    await target.query(/run: (.*)$/.exec(message)[1]);
    await job.startAndWait();
    await mirror.expectEqual('items');

    mirror.expectsDrift = true;
    await target.query(
      `INSERT INTO ${mirror.qualifyTargetTable('items')} VALUES (1, 'wrong', 0), (8, 'extra', 0)`,
    );
    expect((await job.runCommand('resync', 'job', '--state', job.stateFile)).code).toBe(0);
    await mirror.expectEqual('items');
    expect(job.output).not.toContain('Swapped');
  });
});

describe('migrations that frameworks and tools generate', () => {
  const createPostgresMirror = useMirrors('postgres', doris);
  const createMariadbMirror = useMirrors('mariadb', doris);
  const runMigrations = async (mirror: Mirror, steps: string[]) => {
    await mirror.job.startAndWait();
    for (const step of steps) {
      await mirror.source.query(step);
      await mirror.expectEqual('items');
    }
  };

  it('on PostgreSQL, each in one transaction', async () => {
    await runMigrations(await createPostgresMirror(ITEMS), [
      // Django's AddField, AlterField to NOT NULL and RemoveField.
      `ALTER TABLE "items" ADD COLUMN "active" boolean DEFAULT true NOT NULL;
       ALTER TABLE "items" ALTER COLUMN "active" DROP DEFAULT`,
      `INSERT INTO items VALUES (3, 'c', NULL, 3, false);
       ALTER TABLE "items" ALTER COLUMN "qty" SET DEFAULT 0;
       UPDATE "items" SET "qty" = 0 WHERE "qty" IS NULL; SET CONSTRAINTS ALL IMMEDIATE;
       ALTER TABLE "items" ALTER COLUMN "qty" SET NOT NULL`,
      `UPDATE items SET qty = 4; ALTER TABLE "items" DROP COLUMN "old" CASCADE; UPDATE items SET qty = id`,
      // Rails's change_column with using, and an enum that gains a member.
      `ALTER TABLE "items" ALTER COLUMN "qty" TYPE smallint USING qty * 100`,
      `ALTER TABLE "items" ALTER COLUMN "id" TYPE bigint USING "id"::bigint; INSERT INTO items VALUES (1e12, 'd', 1, true)`,
      `CREATE TYPE mood AS ENUM ('sad'); ALTER TABLE "items" ADD "mood" mood DEFAULT 'sad'`,
      `ALTER TYPE mood ADD VALUE 'exceedingly glad'`,
      `UPDATE items SET mood = 'exceedingly glad' WHERE id = 1`,
      `ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'`,
    ]);
  });

  it('on MariaDB, with the swap of gh-ost', async () => {
    const mirror = await createMariadbMirror(ITEMS);
    await runMigrations(mirror, [
      'ALTER TABLE `items` ADD COLUMN `active` bool DEFAULT 1 NOT NULL; ALTER TABLE `items` ALTER COLUMN `active` DROP DEFAULT',
      "ALTER TABLE `items` ADD `size` enum('s','m') DEFAULT 'm' AFTER `id`",
      "ALTER TABLE `items` CHANGE `size` `size` enum('s','m','extra large') DEFAULT NULL; UPDATE items SET size = 'extra large' WHERE id = 1",
      'ALTER TABLE `items` CHANGE `old` `older` int DEFAULT NULL AFTER `id`; UPDATE items SET older = 5',
      'CREATE INDEX `index_items_on_name` ON `items` (`name`); DELETE FROM items WHERE id = 2',
    ]);
    await mirror.job.waitUntil(async () => {
      expect(await listColumns(mirror, 'items')).toEqual([
        'id',
        'older',
        'size',
        'name',
        'qty',
        'active',
      ]);
    });
    await mirror.source.query(`
      CREATE /* gh-ost */ TABLE _items_gho LIKE items; ALTER /* gh-ost */ TABLE _items_gho ADD z int DEFAULT 3;
      INSERT INTO _items_gho SELECT *, 4 FROM items;
      RENAME /* gh-ost */ TABLE items TO _items_del, _items_gho TO items; UPDATE items SET qty = 77`);
    await mirror.expectEqual('items');
    await mirror.job.waitUntil(async () =>
      expect(await mirror.listTargetTables()).toEqual(['items', 'streamingjob_ledger']),
    );
  });

  it('with a new table of another owner, which blocks no other table', async () => {
    const mirror = await createPostgresMirror(ITEMS);
    await mirror.job.startAndWait();
    const admin = createPostgresClient({ ...mirror.source.server, database: mirror.source.name });
    await admin.query('CREATE TABLE theirs (id int PRIMARY KEY)').finally(admin.close);
    await mirror.job.waitUntil(async () =>
      expect((await readTableState(mirror, 'theirs')).state).toBe('Blocked'),
    );
    await mirror.source.query('DELETE FROM items WHERE id = 1');
    await mirror.expectEqual('items');
  });

  it('with partitions that are attached, truncated and detached', async () => {
    await runMigrations(
      await createPostgresMirror(`
        CREATE TABLE items (id int PRIMARY KEY, v int) PARTITION BY RANGE (id);
        CREATE TABLE low PARTITION OF items FOR VALUES FROM (0) TO (10);
        CREATE TABLE mid PARTITION OF items FOR VALUES FROM (10) TO (20);
        CREATE SCHEMA staging; CREATE TABLE staging.high (LIKE items INCLUDING ALL);
        INSERT INTO items VALUES (1, 1), (2, 2), (11, 11); INSERT INTO staging.high VALUES (21, 21)`),
      [
        'UPDATE items SET id = 12 WHERE id = 2',
        'ALTER TABLE items ATTACH PARTITION staging.high FOR VALUES FROM (20) TO (30)',
        'TRUNCATE low',
        'ALTER TABLE items DETACH PARTITION staging.high',
      ],
    );
  });
});

describe('a resync', () => {
  const createMirror = useMirrors('postgres', doris);
  const rowCount = Number(process.env.RESYNC_ROWS ?? 50_000);

  it('keeps the table complete for readers throughout, while the other tables keep streaming', async () => {
    const mirror = await createMirror(
      ({ generateSeries }) => `${ITEMS} CREATE TABLE big (id int PRIMARY KEY, v int);
        INSERT INTO big SELECT n, n FROM ${generateSeries(rowCount)}`,
      { snapshotSplitSize: Math.ceil(rowCount / 1000) },
    );
    const { job, source, target } = mirror.disableDriftDetection();
    const countRows = async () =>
      Number((await mirror.readTargetRows('big', 'count(*) AS n'))[0].n);
    await job.startAndWait();
    await job.waitUntil(async () => expect(await countRows()).toBe(rowCount), 170_000);
    await target.query(`INSERT INTO ${mirror.qualifyTargetTable('big')} VALUES (1, -1)`);

    const valuesDuringResync = new Set();
    const writes = repeatUntilStopped(() =>
      source.query('UPDATE items SET old = old + 1; UPDATE big SET v = v + 1 WHERE id = 9'),
    );
    const reads = repeatUntilStopped(async () => {
      expect(await countRows()).toBe(rowCount);
      const [{ old }] = await mirror.readTargetRows('items');
      if ((await mirror.listTargetTables()).length > 3) valuesDuringResync.add(old);
    });
    await job.runCommand('resync', 'job', 'big', '--state', job.stateFile);
    await job
      .waitUntil(() => expect(job.output).toContain('Swapped'), 170_000)
      .finally(writes.stop)
      .finally(reads.stop);
    expect(valuesDuringResync.size).toBeGreaterThan(1);
    await mirror.expectEqual('big', 'items');
  });
});
