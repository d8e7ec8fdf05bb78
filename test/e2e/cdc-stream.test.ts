import { describe, expect, it } from 'vitest';
import { createTargetTable, configureCdcStream } from '../support/cdc-stream';
import { useDoris, useMirrors } from '../support/mirror';

const doris = useDoris();

const ORDERS = `
  CREATE TABLE orders (id int PRIMARY KEY, region int, total decimal(20, 2), note varchar(20));
  INSERT INTO orders VALUES (1, 1, 123456789012345678.91, 'a'), (2, 2, 5, 'b'), (3, 1, 50, 'c');`;
const CHANGES = `
  INSERT INTO orders VALUES (4, 2, 70, 'd'); UPDATE orders SET total = 1 WHERE id = 3;
  UPDATE orders SET total = 20 WHERE id = 2; UPDATE orders SET id = 9 WHERE id = 1;
  INSERT INTO orders VALUES (5, 3, 99, 'e'), (6, 1, 99, 'f'); DELETE FROM orders WHERE id = 6`;
const SAME_COLUMNS = '(id INT, region INT, total DECIMAL(20, 2), note STRING)';

describe.each(['postgres', 'mariadb'] as const)('cdc_stream() over %s', (kind) => {
  const createMirror = useMirrors(kind, doris);

  it('keeps a Unique Key table equal to a SELECT with expressions, WHERE and a join', async () => {
    const mirror = await configureCdcStream(
      await createMirror(ORDERS),
      '(k BIGINT, label VARCHAR(40) NOT NULL, doubled DECIMAL(22, 2)) UNIQUE KEY(k)',
      `(doubled, k, label) /* FROM cdc_stream() */ select o.total * 2 AS d, o.id + 100 k,
        concat(upper(note), '-', r.name) from CDC_STREAM() o JOIN regions r ON r.id = o.region
        WHERE total >= 10 OR note = ')' -- the end`,
    );
    await createTargetTable(mirror, 'regions', '(id INT, name VARCHAR(9)) UNIQUE KEY(id)');
    await mirror.target.query(
      `INSERT INTO ${mirror.qualifyTargetTable('regions')} VALUES (1, 'r1'), (2, 'r2')`,
    );
    const expected = `SELECT id + 100 AS k, concat(upper(note), '-r', region) AS label,
      total * 2 AS doubled FROM orders WHERE total >= 10 AND region < 3`;
    await mirror.job.startAndWait();
    await mirror.expectRows('t', expected);
    for (const change of [CHANGES, `TRUNCATE orders; INSERT INTO orders VALUES (7, 1, 70, 'g')`]) {
      await mirror.source.query(change);
      await mirror.expectRows('t', expected);
    }
  });

  it('appends the snapshot, then each change with its delete sign, to a Duplicate Key table', async () => {
    const mirror = await configureCdcStream(
      await createMirror(ORDERS),
      '(id INT, note STRING, gone TINYINT) DUPLICATE KEY(id)',
      'SELECT id, note, __DORIS_DELETE_SIGN__ FROM cdc_stream()',
      { includeDeleteSign: true },
    );
    await mirror.job.startAndWait();
    await mirror.expectRows('t', 'SELECT id, note, 0 AS gone FROM orders');
    await mirror.source.query(`BEGIN; UPDATE orders SET note = 'x' WHERE id = 1;
      UPDATE orders SET note = 'y' WHERE id = 1; DELETE FROM orders WHERE id = 2; COMMIT`);
    await mirror.expectRows(
      't',
      `SELECT 1 AS id, 'a' AS note, 0 AS gone UNION SELECT 2, 'b', 0 UNION SELECT 3, 'c', 0
       UNION SELECT 1, 'x', 0 UNION SELECT 1, 'y', 0 UNION SELECT 2, NULL, 1`,
    );
  });

  it('continues after a compatible schema change, and stalls at one that invalidates the statement', async () => {
    const mirror = await configureCdcStream(
      await createMirror(ORDERS),
      '(id INT, note STRING) UNIQUE KEY(id)',
      'SELECT id, upper(note) FROM cdc_stream()',
    );
    const { job, source } = mirror;
    await job.startAndWait();
    await mirror.expectRows('t', 'SELECT id, upper(note) AS note FROM orders');
    await source.query('ALTER TABLE orders ADD extra int, DROP region');
    await source.query(`UPDATE orders SET note = 'z' WHERE id = 1`);
    await mirror.expectRows('t', 'SELECT id, upper(note) AS note FROM orders');
    await source.query('ALTER TABLE orders RENAME COLUMN note TO remark');
    await source.query('DELETE FROM orders WHERE id = 2');
    expect((await job.waitForStall()).message).toContain('spec.sql references column note');

    job.spec.sql = job.spec.sql.replace('note', 'remark');
    job.annotations.resync = 'renamed';
    await job.startAndWait();
    await mirror.expectRows('t', 'SELECT id, upper(remark) AS note FROM orders');
  });
});

describe('cdc_stream()', () => {
  const createMirror = useMirrors('postgres', doris);

  it('loads a plain column list with no staging table', async () => {
    const mirror = await configureCdcStream(
      await createMirror(ORDERS),
      `${SAME_COLUMNS} UNIQUE KEY(id)`,
      'SELECT * FROM cdc_stream()',
    );
    await mirror.job.startAndWait();
    await mirror.source.query(CHANGES);
    await mirror.expectRows('t', 'TABLE orders');
    expect(await mirror.listTargetTables()).toEqual(['streamingjob_ledger', 't']);
  });

  it('accepts the delete sign in both column lists, and preserves the rows of other shards', async () => {
    const mirror = await configureCdcStream(
      await createMirror(ORDERS),
      '(shard VARCHAR(2), id INT, note STRING NOT NULL) UNIQUE KEY(shard, id)',
      `(shard, id, note, __DORIS_DELETE_SIGN__) SELECT 'eu', id, note, __DORIS_DELETE_SIGN__ FROM cdc_stream()`,
      { includeDeleteSign: true },
    );
    await mirror.target.query(
      `INSERT INTO ${mirror.qualifyTargetTable('t')} VALUES ('us', 1, 'other')`,
    );
    await mirror.job.startAndWait();
    for (const change of [CHANGES, 'TRUNCATE orders']) {
      await mirror.source.query(change);
      await mirror.expectRows(
        't',
        `SELECT 'eu' AS shard, id, note FROM orders UNION SELECT 'us', 1, 'other'`,
      );
    }
  });

  it('inserts a snapshot once and finishes, and a job without its checkpoint does not repeat it', async () => {
    const mirror = await configureCdcStream(
      await createMirror(ORDERS),
      `${SAME_COLUMNS} DUPLICATE KEY(id)`,
      'SELECT * FROM cdc_stream()',
      { offset: 'snapshot' },
    );
    expect(await mirror.job.start().waitForExit(), mirror.job.output).toBe(0);
    expect(await mirror.job.start().waitForExit(), mirror.job.output).toBe(0);
    const { job } = await createMirror('');
    Object.assign(job, { spec: mirror.job.spec, logins: mirror.job.logins });
    expect((await job.start().waitForStall()).reason).toBe('CheckpointLost');
    await mirror.expectRows('t', 'TABLE orders');
    expect(await mirror.listTargetTables()).toEqual(['streamingjob_ledger', 't']);
  });

  it('stalls when the expansion of * or the key expression changes', async () => {
    const mirror = await configureCdcStream(
      await createMirror(ORDERS),
      `${SAME_COLUMNS} UNIQUE KEY(id)`,
      'SELECT * FROM cdc_stream()',
    );
    const { job, source } = mirror;
    await job.startAndWait();
    await mirror.expectRows('t', 'TABLE orders');
    await source.query(
      `ALTER TABLE orders DROP region, ADD other int; DELETE FROM orders WHERE id = 1`,
    );
    expect((await job.waitForStall()).message).toContain('The * in spec.sql');
    job.spec.sql = 'INSERT INTO t (id, note) SELECT id + 1, note FROM cdc_stream()';
    expect((await job.start().waitForStall()).message).toContain('different keys');
  });

  it('stalls an append-only job at a change whose TOAST value is not in the WAL', async () => {
    const mirror = await configureCdcStream(
      await createMirror(`CREATE TABLE orders (id int PRIMARY KEY, n int, body text)`),
      '(id INT, n INT, body STRING) DUPLICATE KEY(id)',
      'SELECT * FROM cdc_stream()',
      { offset: 'latest' },
    );
    await mirror.job.startAndWait();
    await mirror.source.query(`INSERT INTO orders
      SELECT 1, 0, string_agg(md5(n::text), '') FROM generate_series(1, 2000) n`);
    await mirror.expectRows('t', 'TABLE orders');
    await mirror.source.query('UPDATE orders SET n = 1');
    expect((await mirror.job.waitForStall()).message).toContain('REPLICA IDENTITY FULL');
  });
});
