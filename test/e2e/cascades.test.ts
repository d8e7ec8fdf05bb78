import { describe, expect, it } from 'vitest';
import { Mirror, useDoris, useMirrors } from '../support/mirror';
import { createSeededRandom } from '../support/workload';

const doris = useDoris();

const CASCADE_ACTIONS = 'ON DELETE CASCADE ON UPDATE CASCADE';
const KEY_SCAN_MESSAGE = 'Reading a table again';

const buildShopSql = ({ generateSeries }) => `
  CREATE TABLE users (id int PRIMARY KEY, note int);
  CREATE TABLE orders (id int PRIMARY KEY, user_id int, seller_id int,
    FOREIGN KEY (user_id) REFERENCES users (id) ${CASCADE_ACTIONS},
    FOREIGN KEY (seller_id) REFERENCES users (id) ON DELETE SET NULL ON UPDATE SET NULL);
  CREATE TABLE items (id int PRIMARY KEY, order_id int,
    FOREIGN KEY (order_id) REFERENCES orders (id) ${CASCADE_ACTIONS});
  CREATE TABLE roles (user_id int, n int, PRIMARY KEY (n, user_id),
    FOREIGN KEY (user_id) REFERENCES users (id) ${CASCADE_ACTIONS});
  CREATE TABLE rights (id int PRIMARY KEY, user_id int, n int,
    FOREIGN KEY (n, user_id) REFERENCES roles (n, user_id) ${CASCADE_ACTIONS});
  CREATE TABLE posts (id int PRIMARY KEY, user_id int, reply_to int,
    FOREIGN KEY (user_id) REFERENCES users (id) ${CASCADE_ACTIONS},
    FOREIGN KEY (reply_to) REFERENCES posts (id) ON DELETE CASCADE);
  INSERT INTO users SELECT n, 0 FROM ${generateSeries(20)};
  INSERT INTO orders SELECT n, n % 20 + 1, n % 7 + 1 FROM ${generateSeries(60)};
  INSERT INTO items SELECT n, n % 60 + 1 FROM ${generateSeries(200)};
  INSERT INTO roles SELECT n % 20 + 1, n FROM ${generateSeries(40)};
  INSERT INTO rights SELECT n, user_id, n FROM roles;
  INSERT INTO posts SELECT n, n % 20 + 1, NULLIF(n DIV 2, 0) FROM ${generateSeries(99)} ORDER BY n`;
const SHOP_TABLES = ['users', 'orders', 'items', 'roles', 'rights', 'posts'];

/** Starts the job, and waits until these tables are equal. */
async function startAndExpectEqual(mirror: Mirror, ...tables: string[]): Promise<void> {
  await mirror.job.startAndWait();
  await mirror.expectEqual(...tables);
}

/** Executes `sql` on the source, and waits until `tables` are equal again. */
async function executeAndExpectEqual(
  mirror: Mirror,
  sql: string,
  ...tables: string[]
): Promise<void> {
  await mirror.source.query(sql);
  await mirror.expectEqual(...tables);
}

describe.each(['mariadb', 'mysql'] as const)('cascades in %s', (kind) => {
  const createMirror = useMirrors(kind, doris);

  it('replicates cascaded deletes, updates and SET NULL through chains, keys and trees without a key scan', async () => {
    const mirror = await createMirror(buildShopSql);
    await startAndExpectEqual(mirror, ...SHOP_TABLES);
    for (const sql of [
      'DELETE FROM users WHERE id IN (5, 12)',
      'UPDATE users SET id = 100 WHERE id = 4; UPDATE users SET id = 4 WHERE id = 6',
      `BEGIN; UPDATE users SET id = 101 WHERE id = 9; UPDATE users SET id = 102 WHERE id = 101;
       UPDATE users SET id = 9 WHERE id = 10; COMMIT`,
      // Order 7 is reinserted for another user, without its items.
      `BEGIN; REPLACE INTO users VALUES (8, 1); INSERT INTO orders VALUES (7, 1, NULL); COMMIT`,
      'UPDATE posts SET reply_to = 33 WHERE id IN (16, 33); DELETE FROM users WHERE id = 14',
    ]) {
      await executeAndExpectEqual(mirror, sql, ...SHOP_TABLES);
    }
    expect((await mirror.readTargetRows('items')).length).toBeLessThan(170);
    expect(mirror.job.output).not.toContain(KEY_SCAN_MESSAGE);
  });

  it('finds child rows that match their parent only by collation, through an excluded column', async () => {
    const mirror = await createMirror(
      `CREATE TABLE lands (id int PRIMARY KEY, code varchar(9) COLLATE utf8mb4_unicode_ci UNIQUE);
       CREATE TABLE towns (code varchar(12) COLLATE utf8mb4_unicode_ci, n int, PRIMARY KEY (code, n),
         FOREIGN KEY (code) REFERENCES lands (code) ${CASCADE_ACTIONS});
       CREATE TABLE tags (id binary(2), name varchar(9) CHARSET latin1, PRIMARY KEY (id, name));
       CREATE TABLE uses (id int PRIMARY KEY, tag binary(2), name varchar(9) CHARSET latin1,
         FOREIGN KEY (tag, name) REFERENCES tags (id, name) ON DELETE CASCADE);
       INSERT INTO lands VALUES (1, 'strasse'), (2, 'Côte'), (3, 'null'), (4, 'o''k\\\\'), (5, NULL);
       INSERT INTO towns VALUES ('STRASSE  ', 1), ('straße', 2), ('cote', 3), ('CÔTE', 4),
         ('Null', 5), ('O''K\\\\', 6);
       INSERT INTO tags VALUES (x'00ff', 'é'), (x'00ff', 'b');
       INSERT INTO uses VALUES (1, x'00ff', 'É'), (2, x'00ff', 'B')`,
      { tables: { lands: { excludeColumns: ['code'] } } },
    );
    await startAndExpectEqual(mirror, 'towns');
    await executeAndExpectEqual(mirror, 'DELETE FROM lands WHERE id IN (1, 5)', 'towns');
    await executeAndExpectEqual(mirror, "UPDATE lands SET code = '海' WHERE id = 2", 'towns');
    await executeAndExpectEqual(mirror, 'DELETE FROM lands WHERE id IN (3, 4)', 'towns');
    expect(await mirror.readTargetRows('towns')).toHaveLength(2);
    await mirror.source.query("DELETE FROM tags WHERE name = 'é'");
    await mirror.expectRows('uses', 'SELECT 2 AS id', 'id');
    expect(mirror.job.output).not.toContain(KEY_SCAN_MESSAGE);
  });
});

describe('cascades', () => {
  const createMirror = useMirrors('mariadb', doris);

  it('tracks parent tables that are not replicated, also across their schema changes', async () => {
    const tables = ['items', 'rights'];
    const mirror = await createMirror(buildShopSql, { includeTables: tables });
    await startAndExpectEqual(mirror, ...tables);
    await executeAndExpectEqual(mirror, 'UPDATE users SET id = 50 WHERE id = 1', ...tables);
    await executeAndExpectEqual(mirror, 'DELETE FROM orders WHERE id = 3', ...tables);
    await mirror.source.query('ALTER TABLE orders MODIFY id int AFTER seller_id');
    await executeAndExpectEqual(mirror, 'DELETE FROM orders WHERE id = 4', ...tables);
    expect(mirror.job.output).not.toContain(KEY_SCAN_MESSAGE);
    // Only `orders`, which is not in Doris, links the items to this user.
    await executeAndExpectEqual(mirror, 'DELETE FROM users WHERE id = 2', ...tables);
    expect(mirror.job.output).toContain(KEY_SCAN_MESSAGE);

    await mirror.job.stop();
    await mirror.source
      .query(`DELETE FROM orders WHERE id = 9; UPDATE users SET id = 51 WHERE id = 3;
      ALTER TABLE orders MODIFY id int FIRST; ALTER TABLE users ADD more int FIRST`);
    await startAndExpectEqual(mirror, ...tables);
    expect(await mirror.listTargetTables()).toEqual([...tables, 'streamingjob_ledger'].sort());
  });

  it('handles added foreign keys, and keeps orphaned rows that the source keeps', async () => {
    const mirror = await createMirror(`
      CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (id int PRIMARY KEY, a int);
      INSERT INTO a VALUES (1), (2), (3), (4); INSERT INTO b SELECT id, id FROM a`);
    await startAndExpectEqual(mirror, 'a', 'b');
    for (const sql of [
      'ALTER TABLE b ADD CONSTRAINT fk FOREIGN KEY (a) REFERENCES a (id) ON DELETE CASCADE',
      'DELETE FROM a WHERE id = 1',
      'SET foreign_key_checks = 0; DELETE FROM a WHERE id = 2; SET foreign_key_checks = 1',
      'RENAME TABLE a TO c; DELETE FROM c WHERE id = 3',
      'ALTER TABLE b DROP FOREIGN KEY fk; DELETE FROM c',
    ]) {
      await executeAndExpectEqual(mirror, sql, 'b');
    }
    await mirror.expectEqual('c');
    expect(await mirror.readTargetRows('b')).toHaveLength(2);
  });

  it("runs a key scan on a child whose foreign key is excluded, or whose parent's existing rows are not in Doris", async () => {
    const mirror = await createMirror(buildShopSql, {
      offset: 'latest',
      tables: { posts: { excludeColumns: ['user_id'] } },
    });
    await mirror.job.startAndWait();
    await mirror.source.query(`INSERT INTO items VALUES (901, 2), (902, 3);
      INSERT INTO posts VALUES (901, 3, NULL), (902, 4, NULL)`);
    await mirror.expectRows('items', 'SELECT * FROM items WHERE id > 900');
    await mirror.source.query('DELETE FROM users WHERE id = 3');
    for (const table of ['items', 'posts'])
      await mirror.expectRows(table, 'SELECT 902 AS id', 'id');
  });

  it('does not checkpoint past the delete of a parent until its many child rows are deleted', async () => {
    const mirror = await createMirror(
      (source) => `${buildShopSql(source)};
        INSERT INTO orders SELECT n + 100, 1, NULL FROM ${source.generateSeries(21_000)};
        INSERT INTO items SELECT n + 1000, n * 21 + 100 FROM ${source.generateSeries(1000)}`,
    );
    const { job } = mirror;
    const countOrders = async () =>
      Number((await mirror.readTargetRows('orders', 'COUNT(*) AS n'))[0].n);
    await startAndExpectEqual(mirror, ...SHOP_TABLES);
    await mirror.source.query('DELETE FROM users WHERE id = 1');
    await job.waitUntil(async () => expect(await countOrders()).toBeLessThan(21_000));
    await job.kill();
    await startAndExpectEqual(mirror, ...SHOP_TABLES);
    expect(await countOrders()).toBe(57);
  });

  it('converges after random writes, backlogs, kills and a resync', async () => {
    const mirror = await createMirror(buildShopSql, { snapshotSplitSize: 10 });
    const random = createSeededRandom(1);
    const [pickUserId, pickOrderId, pickPostId] = [25, 70, 110].map(
      (maxId) => () => 1 + random(maxId),
    );
    const buildSampleSubquery = (table, maxOffset) =>
      `(SELECT * FROM ${table} LIMIT ${random(maxOffset)}, 3) AS t`;
    const statements = [
      () => `DELETE FROM users WHERE id = ${pickUserId()}`,
      () => `REPLACE INTO users VALUES (${pickUserId()}, 1)`,
      () => `INSERT IGNORE INTO users VALUES (${pickUserId()}, 2), (${pickUserId()}, 2)`,
      () => `UPDATE IGNORE users SET id = ${pickUserId()} WHERE id = ${pickUserId()}`,
      () =>
        `UPDATE IGNORE orders SET id = ${pickOrderId()}, user_id = ${pickUserId()} WHERE id = ${pickOrderId()}`,
      () =>
        `INSERT IGNORE INTO orders SELECT ${pickOrderId()} + id, id, id FROM ${buildSampleSubquery(
          'users',
          15,
        )}`,
      () =>
        `INSERT IGNORE INTO items SELECT ${random(900)} + id, id FROM ${buildSampleSubquery(
          'orders',
          20,
        )}`,
      () =>
        `INSERT IGNORE INTO roles SELECT id, ${random(5)} FROM ${buildSampleSubquery('users', 15)}`,
      () =>
        `INSERT IGNORE INTO rights SELECT ${random(900)}, user_id, n FROM ${buildSampleSubquery(
          'roles',
          15,
        )}`,
      () => `INSERT IGNORE INTO posts VALUES (${pickPostId()}, ${pickUserId()}, NULL)`,
      () => `UPDATE IGNORE posts SET reply_to = ${pickPostId()} WHERE id = ${pickPostId()}`,
    ];
    const writeRandomChanges = async (count: number) => {
      for (let index = 0; index < count; index++) {
        const sql = `${statements[random(statements.length)]()}; DO SLEEP(0.003)`;
        await mirror.source.query(sql).catch((error) => {
          // IGNORE does not suppress a duplicate key that a cascade causes.
          if (!error.code.startsWith('ER_FOREIGN_DUPLICATE_KEY')) throw error;
        });
      }
    };
    const { job } = mirror;
    job.start();
    for (let round = 0; round < 3; round++) {
      await writeRandomChanges(60);
      await mirror.expectEqual(...SHOP_TABLES);
      // A key scan after a restart would mask rows that the lookups miss.
      await job.waitUntil(async () =>
        expect((await job.readState()).catalog).not.toContain('"needsKeyScan"'),
      );
      await writeRandomChanges(100);
      job.process.kill('SIGSTOP');
      await writeRandomChanges(40);
      job.process.kill('SIGCONT');
      await writeRandomChanges(20);
      await mirror.expectEqual(...SHOP_TABLES);
      await writeRandomChanges(10 + random(30));
      await job.kill();
      await writeRandomChanges(20);
      if (round === 1) job.annotations.resync = 'with-shadows';
      job.start();
    }
    await mirror.expectEqual(...SHOP_TABLES);
    expect((await mirror.readTargetRows('items')).length).toBeGreaterThan(0);
  });

  it('names the missing Doris grant in the stall message and in the output of check', async () => {
    const mirror = await createMirror(buildShopSql);
    const { name } = mirror.source;
    await mirror.target.query(`CREATE USER ${name} IDENTIFIED BY 'loads-only'`);
    await mirror.target.query(`CREATE DATABASE ${name}`);
    await mirror.target.query(`GRANT LOAD_PRIV, CREATE_PRIV ON ${name}.* TO ${name}`);
    mirror.job.spec.target.user = name;
    mirror.job.logins.doris = 'loads-only';
    const grant = `GRANT SELECT_PRIV ON \`${name}\`.* TO '${name}'`;
    const runCheck = async () =>
      (await mirror.job.runCommand('check', mirror.job.manifestFile)).output;

    expect(await runCheck()).toContain(grant);
    await startAndExpectEqual(mirror, ...SHOP_TABLES);
    await mirror.source.query('DELETE FROM users WHERE id = 1');
    expect((await mirror.job.waitForStall()).message).toContain(grant);
    expect(await runCheck()).toContain(grant);
    await mirror.target.query(grant);
    expect(await runCheck()).not.toContain(grant);
    await startAndExpectEqual(mirror, ...SHOP_TABLES);
  });

  it('rejects a child table whose parent it cannot track', async () => {
    const mirror = await createMirror(buildShopSql, { includeTables: ['items'] });
    const { name, user } = mirror.source;
    await mirror.source.query(`REVOKE SELECT ON ${name}.* FROM ${user};
      GRANT SELECT ON items TO ${user}; GRANT SELECT ON orders TO ${user}`);
    const { message } = await mirror.job.start().waitForStall();
    expect(message).toContain(`GRANT SELECT ON \`${name}\`.\`users\``);

    const other = await createMirror(`CREATE TABLE notes (id int PRIMARY KEY,
      FOREIGN KEY (id) REFERENCES ${name}.users (id) ON DELETE CASCADE)`);
    expect((await other.job.start().waitForStall()).reason).toBe('CascadeFromOtherDatabase');
  });

  it.each([
    ['replicates cascades with a plain column list', 'id, order_id', undefined],
    ['stalls at a cascade with a computed column', 'id, order_id + 0', 'CascadeNotLogged'],
  ])('a cdc_stream() job %s', async (_, columns, reason) => {
    const mirror = await createMirror(buildShopSql, { table: 'items' });
    const { job, source, target } = mirror;
    await target.query(`CREATE DATABASE ${source.name}`);
    await target.query(`CREATE TABLE ${mirror.qualifyTargetTable('items')} (id int, order_id int)
      UNIQUE KEY (id) DISTRIBUTED BY HASH (id) BUCKETS 1 PROPERTIES ("replication_num" = "1")`);
    delete job.spec.target.database;
    job.spec.sql = `INSERT INTO ${mirror.qualifyTargetTable(
      'items',
    )} SELECT ${columns} FROM cdc_stream()`;
    await startAndExpectEqual(mirror, 'items');
    await executeAndExpectEqual(
      mirror,
      'UPDATE users SET note = 1; DELETE FROM items WHERE id = 1',
      'items',
    );
    await source.query('DELETE FROM orders WHERE id = 3');
    if (reason) expect((await job.waitForStall()).reason).toBe(reason);
    else await mirror.expectEqual('items');
  });
});
