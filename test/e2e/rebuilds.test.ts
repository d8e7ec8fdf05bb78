import { describe, expect, it } from 'vitest';
import { useDoris, useMirrors } from '../support/mirror';

const doris = useDoris({ version: '4.x' });

describe.each(['postgres', 'mariadb'] as const)('a mirror of %s', (kind) => {
  const createMirror = useMirrors(kind, doris);

  it('keeps the live table current during a rebuild that skips part of the change log', async () => {
    const isPostgres = kind === 'postgres';
    const partitions =
      'PARTITION BY RANGE (id) (PARTITION a VALUES LESS THAN (2), PARTITION b VALUES LESS THAN (99))';
    const mirror = await createMirror(
      `CREATE TABLE t (id int PRIMARY KEY, v bigint) ${isPostgres ? '' : partitions};
       INSERT INTO t VALUES (1, 1), (2, 2), (3, 3), (4, 4)`,
    );
    const { job, source } = mirror;
    const { control } = doris();
    await job.startAndWait();
    await mirror.expectEqual('t');
    await job.stop();
    await source.query(
      `ALTER TABLE t ${isPostgres ? 'ALTER v TYPE int USING -v' : 'DROP PARTITION a'}`,
    );
    await source.query(
      `BEGIN; INSERT INTO t VALUES (5, 5); UPDATE t SET v = 20 WHERE id = 2;
       UPDATE t SET id = 30, v = 3 WHERE id = 3; DELETE FROM t WHERE id = 4; COMMIT`,
    );
    // The swap waits for this load. Row 1 shows that the table is still the old one.
    await control.inject({ kind: 'holdAfterCommit', table: 't' });
    try {
      await job.startAndWait();
      await mirror.expectRows('t', 'SELECT id, v FROM t WHERE id > 1 UNION SELECT 1, 1');
    } finally {
      await control.clearFaults();
    }
    await mirror.expectEqual('t');
  });

  it('rebuilds despite an invalid key, or a dropped column that preceded an excluded one', async () => {
    const mirror = await createMirror(
      `CREATE TABLE days (day date PRIMARY KEY); INSERT INTO days VALUES ('2022-07-01');
       CREATE TABLE t (id int PRIMARY KEY, unused int, hidden int, v bigint);
       INSERT INTO t VALUES (1, 2, 3, 4)`,
      { tables: { t: { excludeColumns: ['hidden'] } } },
    );
    const { job, source } = mirror;
    const isPostgres = kind === 'postgres';
    await job.startAndWait();
    await mirror.expectEqual('days');
    await mirror.expectRows('t', 'SELECT id, unused, v FROM t');
    await source.query(
      `ALTER TABLE t DROP unused, ${isPostgres ? 'ALTER v TYPE int' : 'MODIFY v int'}`,
    );
    await mirror.expectRows('t', 'SELECT id, v FROM t');

    await job.stop();
    await source.query(
      isPostgres
        ? "INSERT INTO days VALUES ('infinity')"
        : "SET sql_mode = ''; INSERT INTO days VALUES ('0000-00-00')",
    );
    await source.query("UPDATE days SET day = '2022-07-02' WHERE day <> '2022-07-01'");
    job.annotations.resync = '1:days';
    await job.startAndWait();
    await source.query('INSERT INTO t VALUES (2, 3, 4)');
    await mirror.expectRows('t', 'SELECT id, v FROM t');
    await mirror.expectEqual('days');
  });

  it('blocks a table whose replicated column is renamed to an excluded name, also after a restart', async () => {
    const mirror = await createMirror(
      `CREATE TABLE other (id int PRIMARY KEY);
       CREATE TABLE followed (id int PRIMARY KEY, hidden int, amount int);
       CREATE TABLE missed (id int PRIMARY KEY, hidden int, amount int);
       INSERT INTO followed VALUES (1, 666, 10); INSERT INTO missed VALUES (1, 666, 10)`,
      {
        tables: {
          followed: { excludeColumns: ['hidden'] },
          missed: { excludeColumns: ['hidden'] },
        },
      },
    );
    const { job, source } = mirror;
    const buildRename = (table: string) =>
      `ALTER TABLE ${table} DROP hidden; ALTER TABLE ${table} RENAME COLUMN amount TO hidden;
       UPDATE ${table} SET hidden = 11; INSERT INTO ${table} VALUES (2, 20)`;
    const expectBlocked = async (...tables: string[]) => {
      await job.waitUntil(async () => {
        expect((await job.readState()).observation.blockedTables).toMatchObject({
          count: tables.length,
          message: expect.stringContaining('renamed to hidden'),
        });
      });
      for (const table of tables) {
        expect(await mirror.readTargetRows(table)).toEqual([{ id: '1', amount: '10' }]);
      }
    };
    await job.startAndWait();
    await mirror.expectRows('missed', 'SELECT id, amount FROM missed');
    await mirror.expectRows('followed', 'SELECT id, amount FROM followed');
    await source.query(buildRename('followed'));
    await expectBlocked('followed');

    await job.kill();
    await source.query(`${buildRename('missed')}; INSERT INTO other VALUES (1)`);
    await job.startAndWait();
    await mirror.expectEqual('other');
    await expectBlocked('followed', 'missed');

    await job.stop();
    mirror.sourceSpec.tables = {
      followed: { excludeColumns: [] },
      missed: { excludeColumns: ['hidden', 'amount'] },
    };
    await job.startAndWait();
    await mirror.expectEqual('followed');
    await mirror.expectRows('missed', 'SELECT id FROM missed');
  });
});
