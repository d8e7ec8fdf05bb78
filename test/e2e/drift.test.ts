import { describe, expect, test } from 'vitest';
import { useDoris, useMirrors } from '../support/mirror';
import { createMysqlClient } from '../support/sql-client';
import { defineTables, waitForDrift } from '../support/drift';

const doris = useDoris();

describe('MariaDB with binlog-do-db', () => {
  const databaseName = 'shop';
  const createMirror = useMirrors('mariadb', doris, {
    databaseName,
    settings: { binlog_do_db: databaseName },
  });

  test('repairs each kind of change that bypasses the binlog or the job, without false positives', async () => {
    const driftingTables = ['truncated', 'unlogged', 'triggered', 'emptied', 'renamed', 'narrowed'];
    const tables = [...driftingTables, 'logged', 'untouched'];
    const mirror = await createMirror(defineTables(tables));
    mirror.expectsDrift = true;
    const { job, source, target } = mirror;
    await source.query(`CREATE DATABASE other; CREATE TABLE other.events (id int PRIMARY KEY);
      CREATE TRIGGER other.spread AFTER INSERT ON other.events FOR EACH ROW
        UPDATE shop.triggered SET amount = -1 WHERE id = NEW.id`);
    await job.startAndWait();
    await job.waitUntil(async () => {
      expect((await job.readState()).observation.drift?.comparedRows).toBeGreaterThanOrEqual(
        20 * tables.length,
      );
    });

    const otherSession = createMysqlClient({ ...source.server, database: 'other' });
    await otherSession.query(`TRUNCATE shop.truncated;
      SET binlog_format = STATEMENT; INSERT INTO events VALUES (3);
      SET sql_log_bin = 0;
      UPDATE shop.unlogged SET note = NULL WHERE id = 1; DELETE FROM shop.unlogged WHERE id = 2;
      INSERT INTO shop.unlogged VALUES (21, 0, '')`);
    await otherSession.close();
    await target.query('TRUNCATE TABLE shop.emptied');
    await target.query('ALTER TABLE shop.renamed RENAME COLUMN amount total');
    await target.query('ALTER TABLE shop.narrowed DROP COLUMN note');
    await source.query(`UPDATE renamed SET amount = 0 WHERE id = 4;
      TRUNCATE logged; INSERT INTO logged VALUES (1, 1, '')`);

    await mirror.expectEqual(...tables);
    await waitForDrift(mirror, {
      state: 'NoneFound',
      tables: [],
      detectionCount: driftingTables.length,
      repairedRows: 20 + 3 + 1 + 20 + 1 + 20,
    });
    expect(job.output).toContain('triggered (id=3): differs in column amount');
    expect(job.output).toContain('Table truncated equals its source again. Repaired rows: 20.');
  });
});
