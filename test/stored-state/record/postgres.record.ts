import { test } from 'vitest';
import { configureCdcStream } from '../../support/cdc-stream';
import { useDoris, useMirrors } from '../../support/mirror';
import { setCrashCondition, SourceRecorder, waitForCrash } from './recorder';

const doris = useDoris();
const createMirror = useMirrors('postgres', doris, { settings: { autovacuum: 'off' } });

const ORDERS = `
  CREATE TABLE orders (id int PRIMARY KEY, note text);
  INSERT INTO orders VALUES (1, 'a'), (2, 'b'), (3, 'c');`;

/** The DDL ends a batch, so the checkpoint is inside the transaction. */
const TRANSACTION = `
  INSERT INTO orders VALUES (4, 'd'), (5, 'e');
  ALTER TABLE orders ADD total int;
  INSERT INTO orders VALUES (6, 'f', 6)`;

const COLUMN_TYPES = `
  CREATE EXTENSION citext; CREATE EXTENSION hstore;
  CREATE TYPE mood AS ENUM ('x', 'y'); CREATE DOMAIN price AS numeric(9, 2);
  CREATE TABLE column_types (
    id int PRIMARY KEY, c_boolean boolean, c_smallint smallint, c_bigint bigint, c_real real,
    c_double float8, c_domain price, c_date date, c_bytea bytea, c_hstore hstore, c_point point,
    c_timestamptz timestamptz(3), c_money money, c_bits bit(12), c_char char(3), c_enum mood,
    c_array int[]);
  COMMENT ON COLUMN column_types.id IS 'The key';
  INSERT INTO column_types VALUES (1, true, -2, -3, 1.5, 2.25, 1234567.89, '2022-07-01', 'ab',
    'a=>b', '(1,2)', '2022-07-01 01:02:03.456+08', 12.34, B'000000000101', 'é', 'y', '{1,2}');`;

test('v1-postgres-mid-transaction', async () => {
  const mirror = await createMirror('');
  const recorder = new SourceRecorder(mirror);
  await recorder.runSql(`${COLUMN_TYPES} ${ORDERS}
    CREATE TABLE accounts (name citext PRIMARY KEY DEFERRABLE, note text,
      note_length int GENERATED ALWAYS AS (length(note)) STORED);
    ALTER TABLE accounts REPLICA IDENTITY FULL;
    INSERT INTO accounts VALUES ('Ann', 'a');
    CREATE TABLE events (id int PRIMARY KEY, note text) PARTITION BY RANGE (id);
    CREATE TABLE events_low PARTITION OF events FOR VALUES FROM (0) TO (10);
    CREATE TABLE events_high PARTITION OF events FOR VALUES FROM (10) TO (20);
    INSERT INTO events VALUES (1, 'a'), (11, 'b')`);
  setCrashCondition(
    mirror.job,
    ({ progress, pending }, { tables }) =>
      pending && progress.skip && tables.some(({ alteredAt }) => alteredAt),
  );
  await recorder.startJob();
  await mirror.expectEqual('orders');
  await recorder.runSql(TRANSACTION);
  await waitForCrash(mirror.job);
  await recorder.saveSample(
    'v1-postgres-mid-transaction',
    'A mirror with every value format and a partitioned table, inside a transaction that alters orders.',
  );
});

test('v1-postgres-append-only-stream', async () => {
  const mirror = await configureCdcStream(
    await createMirror(''),
    '(id INT, note STRING) DUPLICATE KEY(id)',
    'SELECT id, note FROM cdc_stream()',
  );
  const recorder = new SourceRecorder(mirror);
  await recorder.runSql(ORDERS);
  setCrashCondition(mirror.job, ({ progress, pending }) => progress.skip && pending?.once);
  await recorder.startJob();
  await mirror.expectRows('t', 'SELECT id, note FROM orders');
  await recorder.runSql(TRANSACTION);
  await waitForCrash(mirror.job);
  await recorder.saveSample(
    'v1-postgres-append-only-stream',
    'cdc_stream() into a Duplicate Key table, inside a transaction, before a recorded INSERT is sent.',
  );
});

test('v1-postgres-rejected-batch', async () => {
  const mirror = await createMirror('');
  const recorder = new SourceRecorder(mirror);
  await recorder.runSql(ORDERS);
  await recorder.startJob();
  await mirror.expectEqual('orders');
  await doris().control.inject({ kind: 'fail', message: 'too many filtered rows' });
  await recorder.runSql(`INSERT INTO orders VALUES (4, 'd')`);
  await mirror.job.waitForStall();
  await recorder.saveSample(
    'v1-postgres-rejected-batch',
    'A mirror that stalled because Doris rejected a recorded batch.',
  );
});

test('v1-postgres-snapshot-only', async () => {
  const mirror = await createMirror('', { offset: 'snapshot', snapshotSplitSize: 1 });
  const recorder = new SourceRecorder(mirror);
  await recorder.runSql(`${ORDERS} INSERT INTO orders SELECT generate_series(4, 200), 'a'`);
  setCrashCondition(mirror.job, ({ progress }) => progress.copy.after);
  await waitForCrash(mirror.job.start());
  await recorder.saveSample(
    'v1-postgres-snapshot-only',
    'A mirror that takes only a snapshot, in the middle of its table.',
  );
});
