import { describe, expect, test } from 'vitest';
import { GTID_MODE } from '../../mysql/source-fixture';
import { createTargetTable, configureCdcStream } from '../../support/cdc-stream';
import { useDoris, useMirrors } from '../../support/mirror';
import { setCrashCondition, SourceRecorder, waitForCrash } from './recorder';

const doris = useDoris();

const createNotesTable = (name: string) => `
  CREATE TABLE ${name} (id INT PRIMARY KEY, note VARCHAR(20));
  INSERT INTO ${name} VALUES (1, 'a'), (2, 'b'), (3, 'c');`;

const COLUMN_TYPES = `
  CREATE TABLE column_types (
    id INT PRIMARY KEY COMMENT 'The key', c_boolean TINYINT(1), c_tinyint TINYINT,
    c_smallint SMALLINT, c_bigint BIGINT, c_unsigned BIGINT UNSIGNED, c_float FLOAT, c_double DOUBLE,
    c_decimal DECIMAL(9, 2), c_bit BIT(12), c_datetime DATETIME(3), c_timestamp TIMESTAMP(6) NULL,
    c_time TIME(2), c_char CHAR(3) CHARACTER SET latin1, c_varchar VARCHAR(10), c_text MEDIUMTEXT,
    c_enum ENUM('x', 'y'), c_inexact ENUM('?', 'y') CHARACTER SET binary, c_set SET('p', 'q'),
    c_year YEAR, c_date DATE, c_point POINT, c_uuid UUID, c_inet4 INET4, c_inet6 INET6,
    c_inexact_set SET('?', 'q') CHARACTER SET binary, c_unknown YEAR(2));
  INSERT INTO column_types VALUES (1, 1, -2, -3, -4, 18446744073709551615, 1.5, 2.25, 1234567.89,
    b'101', '2022-07-01 01:02:03.456', '2022-07-01 01:02:03.456789', '-01:02:03.45', 'é', 'ü', 'text',
    'y', 'y', 'p,q', 2022, '2022-07-01', POINT(1, 2), '123e4567-e89b-12d3-a456-426614174000',
    '192.0.2.1', '2001:db8::1', 'q', 22);`;

describe('MariaDB', () => {
  const createMirror = useMirrors('mariadb', doris);

  test('v1-mariadb-mid-snapshot', async () => {
    const mirror = await createMirror('', {
      snapshotSplitSize: 1,
      skipSnapshotBackfill: false,
      tables: { orders: { excludeColumns: ['secret'] } },
    });
    const recorder = new SourceRecorder(mirror);
    await recorder.runSql(`${COLUMN_TYPES} ${createNotesTable('authors')}
      CREATE TABLE books (id INT PRIMARY KEY, author INT, editor INT,
        FOREIGN KEY (author) REFERENCES authors (id) ON DELETE CASCADE ON UPDATE CASCADE,
        FOREIGN KEY (editor) REFERENCES authors (id) ON DELETE SET NULL);
      INSERT INTO books VALUES (1, 1, 2), (2, 2, 1), (3, 3, 3);
      CREATE TABLE contracts (id INT PRIMARY KEY, note TEXT, UNIQUE (note),
        valid_from TIMESTAMP(6) AS ROW START, valid_to TIMESTAMP(6) AS ROW END,
        PERIOD FOR SYSTEM_TIME (valid_from, valid_to)) WITH SYSTEM VERSIONING;
      INSERT INTO contracts (id, note) VALUES (1, 'a');
      CREATE TABLE orders (id INT PRIMARY KEY, note VARCHAR(20), secret INT);
      INSERT INTO orders SELECT seq, 'a', seq FROM seq_1_to_200;
      ${createNotesTable('payments')}`);
    setCrashCondition(
      mirror.job,
      ({ progress, pending }, { tables }) =>
        pending &&
        progress.copy.after &&
        tables.find(({ turn }) => turn === progress.copy.turn).target === 'orders',
    );
    await waitForCrash(mirror.job.start());
    await recorder.saveSample(
      'v1-mariadb-mid-snapshot',
      'A mirror with every column type, foreign keys and system versioning, in the snapshot of orders.',
    );
  });

  test('v1-mariadb-mid-resync', async () => {
    const mirror = await createMirror('', { tables: { orders: { excludeColumns: ['note'] } } });
    const { job } = mirror;
    const recorder = new SourceRecorder(mirror);
    const tables = ['customers', 'deselected', 'dropped', 'invoices', 'orders'];
    await recorder.runSql(tables.map(createNotesTable).join(''));
    await createTargetTable(mirror, 'invoices', '(id INT, note VARCHAR(80)) UNIQUE KEY(id)');
    await recorder.startJob();
    await mirror.expectRows('orders', 'SELECT id FROM orders');
    await job.stop();

    mirror.sourceSpec.excludeTables = ['deselected'];
    job.spec.properties.offset = (await job.readState()).observation.currentOffset;
    setCrashCondition(
      job,
      ({ pending }, { tables }) => pending && tables.some(({ shadow }) => shadow),
    );
    await job.startAndWait();
    await recorder.runSql('ALTER TABLE orders DROP note, ADD total INT DEFAULT 7');
    await mirror.expectEqual('orders');
    await recorder.runSql('DROP TABLE dropped');
    await recorder.runSql('CREATE TABLE keyless (id INT)');
    await recorder.runSql('CREATE TABLE added (id INT PRIMARY KEY)');
    await job.waitUntil(async () => expect(await mirror.listTargetTables()).toContain('added'));
    await mirror.target.query(
      `INSERT INTO ${mirror.qualifyTargetTable('customers')} VALUES (1, 'drift')`,
    );
    await job.runCommand('verify', 'job', '--repair', '--state', job.stateFile);
    await recorder.runSql(
      `XA START 'x'; INSERT INTO orders VALUES (4, 4); XA END 'x'; XA PREPARE 'x'`,
    );
    await recorder.runSql(`UPDATE orders SET total = 8 WHERE id = 1`);
    await mirror.expectEqual('orders');
    await job.waitUntil(async () =>
      expect((await job.readState()).tables.map(({ state }) => state)).toContain('Blocked'),
    );
    // The snapshot cannot remove this row from a user-managed table. The key scan must.
    await mirror.target.query(
      `INSERT INTO ${mirror.qualifyTargetTable('invoices')} VALUES (9, 'extra')`,
    );
    await job.runCommand('resync', 'job', 'customers', 'invoices', '--state', job.stateFile);
    await waitForCrash(job);
    await recorder.saveSample(
      'v1-mariadb-mid-resync',
      'A mirror in the resync of a job-managed and a user-managed table, with a dropped, a ' +
        'deselected, a blocked, an added and an altered table, a moved offset and a prepared XA transaction.',
    );
    await mirror.source.query(`XA ROLLBACK 'x'`);
  });

  test('v1-mariadb-stalled', async () => {
    const mirror = await createMirror('', { offset: 'latest' });
    const recorder = new SourceRecorder(mirror);
    await recorder.runSql('CREATE TABLE orders (id INT PRIMARY KEY, note VARCHAR(20), total INT)');
    await createTargetTable(
      mirror,
      'orders',
      '(id INT, note VARCHAR(80), total INT) UNIQUE KEY(id)',
    );
    await recorder.startJob();
    await recorder.runSql(`INSERT INTO orders VALUES (1, 'a', 1), (2, 'b', 2)`);
    await mirror.expectEqual('orders');
    await recorder.runSql('ALTER TABLE orders DROP total');
    await mirror.job.waitForStall();
    await recorder.saveSample(
      'v1-mariadb-stalled',
      'A mirror without a snapshot, stalled until the user drops a column of a user-managed table.',
    );
  });

  test('v1-mariadb-unique-key-stream', async () => {
    const mirror = await configureCdcStream(
      await createMirror(''),
      '(id INT, note VARCHAR(80)) UNIQUE KEY(id)',
      'SELECT id + 100, upper(note) FROM cdc_stream()',
    );
    const { control } = doris();
    const recorder = new SourceRecorder(mirror);
    await recorder.runSql(createNotesTable('orders'));
    await recorder.startJob();
    await mirror.expectRows('t', 'SELECT id + 100 AS id, upper(note) AS note FROM orders');
    await control.inject({ kind: 'holdAfterCommit', on: 'insert' });
    await recorder.runSql(`INSERT INTO orders VALUES (4, 'd')`);
    await mirror.job.waitUntil(async () => expect(await control.listHeldLabels()).toHaveLength(1));
    await mirror.job.kill();
    await control.release();
    await recorder.saveSample(
      'v1-mariadb-unique-key-stream',
      'cdc_stream() into a Unique Key table, after an INSERT whose reply the worker did not get.',
    );
  });
});

describe('MySQL', () => {
  const createMirror = useMirrors('mysql', doris, { settings: GTID_MODE });

  test('v1-mysql-mid-alter', async () => {
    const mirror = await createMirror('');
    const recorder = new SourceRecorder(mirror);
    await recorder.runSql(`${createNotesTable('orders')}
      CREATE TABLE column_types (id INT PRIMARY KEY, c_json JSON);
      INSERT INTO column_types VALUES (1, '{"a": [1, "b"]}')`);
    setCrashCondition(
      mirror.job,
      ({ statementSent }, { tables }) => statementSent && tables.some(({ stale }) => stale),
    );
    await recorder.startJob();
    await mirror.expectEqual('orders');
    await recorder.runSql('ALTER TABLE orders ADD total INT DEFAULT 7');
    await waitForCrash(mirror.job);
    await recorder.saveSample(
      'v1-mysql-mid-alter',
      'A mirror with GTIDs, about to send an ALTER TABLE to Doris.',
    );
  });
});
