import { appendFile } from 'fs/promises';
import { describe, expect, it } from 'vitest';
import { createTargetTable } from '../support/cdc-stream';
import { waitUntil } from '../support/wait-until';
import { restoreState } from '../support/lost-status';
import { useDoris, useMirrors } from '../support/mirror';

const doris = useDoris();
const standIn = useDoris({ version: '4.x' });

it("denies the stand-in's controls to a test that also runs against DORIS_URL", async () => {
  expect(() => doris().control.listHeldLabels()).toThrow('DORIS_URL');
  expect(await standIn().control.listHeldLabels()).toEqual([]);
});

const ORDERS = `
  CREATE TABLE orders (id int PRIMARY KEY, note varchar(20), total decimal(10, 2));
  INSERT INTO orders VALUES (1, 'one', 1.5), (2, 'zwei "2" \u{1f600}', NULL), (3, NULL, -3);`;
const CUSTOMERS = `
  CREATE TABLE customers (name varchar(20), region int, secret text, PRIMARY KEY (region, name));
  INSERT INTO customers VALUES ('a', 1, 'x'), ('b', 1, 'y');`;

describe.each(['postgres', 'mariadb'] as const)('a mirror of %s', (kind) => {
  const createMirror = useMirrors(kind, doris);

  it('snapshots the rows, then replicates inserts, updates, key changes, deletes and TRUNCATE', async () => {
    const mirror = await createMirror(ORDERS + CUSTOMERS);
    await mirror.job.startAndWait();
    await mirror.expectEqual('orders', 'customers');
    await mirror.source.query(`
      INSERT INTO orders VALUES (4, 'four', 4); UPDATE orders SET note = 'x' WHERE id = 4;
      UPDATE orders SET note = 'y' WHERE id = 4; UPDATE orders SET id = 10 WHERE id = 1;
      DELETE FROM orders WHERE id = 2; UPDATE customers SET name = 'c' WHERE name = 'a'`);
    await mirror.expectEqual('orders', 'customers');
    await mirror.source.query(`
      INSERT INTO orders VALUES (5, 'gone', 5); TRUNCATE orders; INSERT INTO orders VALUES (6, '', 6)`);
    await mirror.expectEqual('orders');
    await mirror.job.waitUntil(async () => {
      expect((await mirror.job.readState()).observation).toMatchObject({
        lagSeconds: 0,
        lagBytes: 0,
      });
    });
    await mirror.job.stop();
    expect(mirror.job.output).not.toContain(mirror.source.password);
  });

  it('stores four-byte characters at full length, and every digit of a long decimal', async () => {
    const buildInsert = (key: string) => `
      INSERT INTO wide VALUES (repeat('${key}', 3), repeat('${key}', 2), repeat('${key}', 16000),
        '-${'9'.repeat(28)}.${'9'.repeat(10)}', '${'8'.repeat(35)}.${'7'.repeat(30)}')`;
    const mirror = await createMirror(`
      CREATE TABLE wide (k varchar(3) PRIMARY KEY, c char(2), v varchar(16000),
        most decimal(38, 10), more decimal(65, 30)); ${buildInsert('\u{1f600}')}`);
    await mirror.job.startAndWait();
    await mirror.expectEqual('wide');
    await mirror.source.query(`DELETE FROM wide; ${buildInsert('\u{20000}')}`);
    await mirror.expectEqual('wide');
  });

  it('advances its position past changes to other tables while its own are idle', async () => {
    const mirror = await createMirror(`${ORDERS} CREATE TABLE other (n int)`, {
      includeTables: ['orders'],
    });
    const { job, source } = mirror;
    await job.startAndWait();
    await mirror.expectEqual('orders');
    await source.query(`INSERT INTO other SELECT n FROM ${source.generateSeries(5000)}`);
    if (kind === 'postgres') {
      const [{ lsn }] = await source.query('SELECT pg_current_wal_lsn() AS lsn');
      const slotAdvancedSql = `SELECT 1 FROM pg_replication_slots
        WHERE database = current_database() AND confirmed_flush_lsn >= '${lsn}'`;
      await job.waitUntil(async () => expect(await source.query(slotAdvancedSql)).toHaveLength(1));
      await job.kill();
    } else {
      await source.query('FLUSH BINARY LOGS');
      const [{ File }] = await source.query('SHOW MASTER STATUS');
      await job.waitUntil(async () =>
        expect((await job.readState()).checkpoint.progress).toMatchObject({
          position: { file: File },
        }),
      );
      await job.kill();
      await waitUntil(async () => {
        await source.query(`PURGE BINARY LOGS TO '${File}'`);
        expect(await source.query('SHOW BINARY LOGS')).toHaveLength(1);
      });
    }
    await source.query('DELETE FROM orders WHERE id = 1');
    await job.startAndWait();
    await mirror.expectEqual('orders');
  });

  it('reconnects when the source closes its replication connection, and reports a backlog as lag', async () => {
    const mirror = await createMirror(ORDERS, {}, standIn());
    const { job, source } = mirror;
    const readObservation = async () => (await job.readState()).observation;
    await job.startAndWait();
    await mirror.expectEqual('orders');
    if (kind === 'postgres') {
      await source.query(`SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots
        WHERE database = current_database()`);
    } else await source.query(`KILL USER ${source.user}`);
    await job.waitUntil(() =>
      expect(job.output).toMatch(/The job is running[^]*The job is running/),
    );

    await standIn().control.inject({ kind: 'holdBeforeCommit', on: 'load' });
    await source.query('DELETE FROM orders WHERE id = 1');
    try {
      await job.waitUntil(async () => {
        const { lagSeconds, lagBytes } = await readObservation();
        expect(Math.min(lagSeconds, lagBytes)).toBeGreaterThan(0);
      });
    } finally {
      await standIn().control.release();
    }
    await mirror.expectEqual('orders');
    await job.waitUntil(async () =>
      expect(await readObservation()).toMatchObject({ lagSeconds: 0 }),
    );
  });

  if (kind === 'mariadb') {
    it('stores the zero date of a NOT NULL column as NULL, and adds a table with an unknown type', async () => {
      const mirror = await createMirror(`
        CREATE TABLE days (id int PRIMARY KEY, d date NOT NULL); INSERT INTO days VALUES (1, 0)`);
      await mirror.job.startAndWait();
      await mirror.expectRows('days', 'SELECT id, NULL AS d FROM days');
      await mirror.source.query(`INSERT INTO days VALUES (2, 0);
        CREATE TABLE years (id int PRIMARY KEY, y year(2)); INSERT INTO years VALUES (1, 2005)`);
      await mirror.expectRows('days', 'SELECT id, NULL AS d FROM days');
      await mirror.expectEqual('years');
      await mirror.source.query('UPDATE years SET y = 1999; INSERT INTO years VALUES (2, NULL)');
      await mirror.expectEqual('years');
    });
  }

  it('ends Finished after a snapshot', async () => {
    const mirror = await createMirror(
      ({ generateSeries }) =>
        `${ORDERS} INSERT INTO orders SELECT n + 3, 'n', n FROM ${generateSeries(2000)}`,
      { offset: 'snapshot', snapshotSplitSize: 7, snapshotParallelism: 3 },
    );
    expect(await mirror.job.start().waitForExit(), mirror.job.output).toBe(0);
    await mirror.expectEqual('orders');
    expect(await mirror.job.readState()).toMatchObject({
      state: 'finished',
      totals: { loadStatistic: { scannedRows: 2003 } },
    });
  });

  it('with offset latest, replicates only changes, including those made while it is stopped', async () => {
    const mirror = await createMirror(ORDERS, { offset: 'latest' });
    await mirror.job.startAndWait();
    await mirror.job.kill();
    await mirror.source.query(`INSERT INTO orders VALUES (4, 'new', 4)`);
    await mirror.job.startAndWait();
    await mirror.expectRows('orders', 'SELECT * FROM orders WHERE id = 4');
    expect((await mirror.job.readState()).observation.jobRuntimeMsg).toContain('Changes only');
  });

  it('renames targets, excludes columns, and prefers includeTables to excludeTables', async () => {
    const mirror = await createMirror(`${ORDERS + CUSTOMERS} CREATE TABLE other (id int)`, {
      includeTables: ['orders', 'customers'],
      excludeTables: ['orders'],
      tables: { customers: { targetTable: 'ods_customers', excludeColumns: ['secret'] } },
    });
    await mirror.job.startAndWait();
    await mirror.source.query(`INSERT INTO customers VALUES ('c', 2, 'z')`);
    await mirror.expectRows('ods_customers', 'SELECT name, region FROM customers');
    expect(await mirror.listTargetTables()).toEqual([
      'ods_customers',
      'orders',
      'streamingjob_ledger',
    ]);
  });

  it('reports every error in the table selection before it creates anything', async () => {
    const mirror = await createMirror(`${ORDERS + CUSTOMERS} CREATE TABLE events (at int)`, {
      excludeTables: ['Orders'],
      tables: { customers: { excludeColumns: ['region'] }, orders: { excludeColumns: ['nope'] } },
    });
    const { message } = await mirror.job.start().waitForStall();
    expect(message).toContain('add "events" to excludeTables');
    expect(message).toContain('Write "orders"');
    expect(message).toContain('"region", which is part of the key');
    expect(message).toContain('"nope", which the table does not have');
    const databases = await mirror.target.query('SHOW DATABASES');
    expect(databases.map((row) => row.Database)).not.toContain(mirror.source.name);
    if (kind === 'postgres') expect(await mirror.source.query('TABLE pg_publication')).toEqual([]);
  });

  it('seeks once for each new value of properties.offset, and rejects one at creation', async () => {
    const mirror = await createMirror(ORDERS, { offset: 'latest' });
    const { job, source } = mirror;
    const readEndOffset = async () => {
      if (kind === 'postgres') {
        return JSON.stringify((await source.query(`SELECT pg_current_wal_insert_lsn() lsn`))[0]);
      }
      const [{ File: file, Position: pos }] = await source.query('SHOW MASTER STATUS');
      return JSON.stringify({ file, pos });
    };
    job.spec.properties.offset = await readEndOffset();
    expect((await job.start().waitForStall()).message).toContain('properties.offset');
    delete job.spec.properties.offset;
    await (await job.startAndWait()).stop();

    await source.query(`INSERT INTO orders VALUES (4, 'skipped', 4)`);
    job.spec.properties.offset = await readEndOffset();
    await source.query(`INSERT INTO orders VALUES (5, 'kept', 5)`);
    await job.startAndWait();
    await mirror.expectRows('orders', 'SELECT * FROM orders WHERE id = 5');
    await job.stop();
    await source.query(`INSERT INTO orders VALUES (6, 'kept', 6)`);
    await job.startAndWait();
    await mirror.expectRows('orders', 'SELECT * FROM orders WHERE id >= 5');
    await job.stop();
    expect((await job.readState()).totals.loadStatistic.scannedRows).toBe(2);
  });

  it('stalls a job that lost its checkpoint until a resync is requested', async () => {
    const first = await createMirror(ORDERS);
    await first.job.startAndWait();
    await first.expectEqual('orders');
    await first.job.stop();
    await first.source.query('DELETE FROM orders WHERE id = 1');

    const { job } = await createMirror('');
    Object.assign(job, { spec: first.job.spec, logins: first.job.logins });
    expect((await job.start().waitForStall()).reason).toBe('CheckpointLost');
    job.annotations.resync = 'again';
    await job.startAndWait();
    await job.waitUntil(() => first.expectEqual('orders'));
    expect((await first.job.start().waitForStall()).reason).toBe('TableClaimed');
  });
});

describe('the Doris side of a mirror', () => {
  const createMirror = useMirrors('postgres', doris);

  it('resyncs a table whose stream start position was lost in a failover', async () => {
    const mirror = await createMirror(ORDERS);
    const { job, source } = mirror;
    await job.startAndWait();
    await mirror.expectEqual('orders');
    await job.stop();
    const { catalog, checkpoint } = await job.readState();
    const stored = JSON.parse(catalog);
    stored.tables[0].streamStartPosition = {
      ...checkpoint.progress.position,
      lsn: String(2 ** 50),
    };
    await appendFile(job.stateFile, `${JSON.stringify({ catalog: JSON.stringify(stored) })}\n`);
    await source.query('DELETE FROM orders WHERE id = 2');
    await job.startAndWait();
    await mirror.expectEqual('orders');
  });

  const createOrders = (mirror, columns: string, model = 'UNIQUE') =>
    createTargetTable(mirror, 'orders', `(${columns}) ${model} KEY(id)`);

  it('writes to a user-managed table with only LOAD_PRIV, including deletes', async () => {
    const mirror = await createMirror(`
      CREATE TABLE orders (id int PRIMARY KEY, note text NOT NULL, day date NOT NULL);
      INSERT INTO orders VALUES (1, 'a', '2020-01-01'), (2, 'b', '2020-01-02')`);
    const { name } = mirror.source;
    await createOrders(mirror, 'ID BIGINT, Note VARCHAR(9) NOT NULL, day DATE NOT NULL, more INT');
    await mirror.target.query(`CREATE USER 'l_${name}' IDENTIFIED BY 'loader-secret'`);
    await mirror.target.query(`GRANT LOAD_PRIV ON ${name}.* TO 'l_${name}'`);
    mirror.job.spec.target.user = `l_${name}`;
    mirror.job.logins.doris = 'loader-secret';
    await mirror.job.startAndWait();
    await mirror.expectRows('orders', 'TABLE orders', 'ID AS id, Note AS note, day');
    await mirror.source.query('DELETE FROM orders WHERE id = 1');
    await mirror.expectRows('orders', 'TABLE orders', 'ID AS id, Note AS note, day');
    await mirror.job.stop();

    await mirror.source.query('CREATE TABLE second (id int PRIMARY KEY)');
    expect((await mirror.job.start().waitForStall()).message).toMatch(/GRANT CREATE_PRIV/);
  });

  it('rejects a table with the wrong model, type or nullability', async () => {
    const mirror = await createMirror(ORDERS);
    await createOrders(mirror, 'id INT, note STRING, total DECIMAL(10, 2)', 'DUPLICATE');
    expect((await mirror.job.start().waitForStall()).message).toContain('UNIQUE KEY');
    await createOrders(mirror, 'id INT, note STRING NOT NULL, total DECIMAL(10, 1)');
    const { message } = await mirror.job.start().waitForStall();
    expect(message).toMatch(/`note` is NOT NULL.*`total` is decimal.*cannot store/is);
  });

  it.each(['excludeColumns', 'maxFilterRatio'])(
    'stalls at an 11 MiB jsonb value, names its table, key and column, and resumes with %s',
    async (setting) => {
      const mirror = await createMirror(`
        CREATE TABLE docs (id int PRIMARY KEY, title text, body jsonb);
        INSERT INTO docs VALUES (1, 'small', '{}')`);
      const { job, source } = mirror;
      await job.startAndWait();
      await mirror.expectEqual('docs');
      await source.query(`INSERT INTO docs VALUES
        (2, 'fine', '[]'), (77, 'big', to_jsonb(repeat('x', 11 * 1024 * 1024))), (3, 'fine', '1')`);
      expect((await job.waitForStall()).message).toMatch(
        /Table docs, key \(id=.?77.?\), column body/,
      );
      expect((await job.start().waitForStall()).reason).toBe('ErrorRows');

      if (setting === 'maxFilterRatio') job.spec.target.load = { maxFilterRatio: 0.5 };
      else mirror.sourceSpec.tables = { docs: { excludeColumns: ['body'] } };
      await job.startAndWait();
      const rowFilter = setting === 'maxFilterRatio' ? 'id <> 77' : 'true';
      await mirror.expectRows('docs', `SELECT id, title FROM docs WHERE ${rowFilter}`, 'id, title');
    },
  );

  it('keeps unchanged large values and generated columns', async () => {
    const largeValueSql = `(SELECT string_agg(md5(n::text), '') FROM generate_series(1, 2000) n)`;
    const mirror = await createMirror(`
      CREATE TABLE docs (id int PRIMARY KEY, n int, body text);
      CREATE TABLE sums (id int PRIMARY KEY, a int, twice int GENERATED ALWAYS AS (a * 2) STORED);
      INSERT INTO docs VALUES (1, 0, ${largeValueSql}), (2, 0, ${largeValueSql})`);
    await mirror.job.startAndWait();
    await mirror.expectEqual('docs');
    await mirror.source.query(`
      UPDATE docs SET n = 1; INSERT INTO docs VALUES (3, 0, ${largeValueSql}); UPDATE docs SET n = 2;
      UPDATE docs SET id = 9 WHERE id = 1; DELETE FROM docs WHERE id = 2;
      INSERT INTO sums (id, a) VALUES (1, 1), (2, 2); UPDATE sums SET a = 7 WHERE id = 2`);
    await mirror.expectEqual('docs', 'sums');
  });

  it('stalls when its slot or its target table is dropped, and a resync fixes both', async () => {
    const mirror = await createMirror(ORDERS);
    const { job, source } = mirror;
    await job.startAndWait();
    await mirror.expectEqual('orders');
    await job.stop();
    await job.waitUntil(() =>
      source.query(`SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots
        WHERE database = current_database()`),
    );
    await source.query('DELETE FROM orders WHERE id = 1');
    expect((await job.start().waitForStall()).message).toMatch(/slot.*resync/is);
    job.annotations.resync = '1';
    await job.startAndWait();
    await mirror.expectEqual('orders');

    await mirror.target.query(`DROP TABLE ${mirror.qualifyTargetTable('orders')}`);
    await source.query('DELETE FROM orders WHERE id = 2');
    expect((await job.waitForStall()).reason).toBe('TargetTableMissing');
    job.annotations.resync = '2:orders';
    await job.startAndWait();
    await mirror.expectEqual('orders');
  });
});

describe('a Doris that ignores the letter case of table names', () => {
  const createMirror = useMirrors('postgres', useDoris({ lowerCaseNames: true }));

  it('accepts one source table per target name, and a resync replaces its rows', async () => {
    const mirror = await createMirror(`
      CREATE TABLE "Orders" (id int PRIMARY KEY); INSERT INTO "Orders" VALUES (1);
      CREATE TABLE "ORDERS" (id int PRIMARY KEY)`);
    const { job, source, target } = mirror;
    expect((await job.start().waitForStall()).reason).toBe('TargetCollision');
    await source.query('DROP TABLE "ORDERS"');
    await job.startAndWait();
    await mirror.expectRows('Orders', 'TABLE "Orders"');
    await job.stop();
    await target.query(`INSERT INTO ${mirror.qualifyTargetTable('Orders')} VALUES (2)`);
    job.annotations.resync = '1';
    await job.startAndWait();
    await mirror.expectRows('Orders', 'TABLE "Orders"');
  });

  it('treats a stored target name in mixed case as the same table', async () => {
    const mirror = await createMirror('CREATE TABLE "Orders" (id int PRIMARY KEY)');
    const { job, source } = mirror;
    await job.startAndWait();
    await job.stop();
    const state = await job.readState();
    const catalog = JSON.parse(state.catalog);
    catalog.tables[0].target.table = 'Orders';
    await restoreState(job, { ...state, catalog: JSON.stringify(catalog) }).startAndWait();
    await source.query('INSERT INTO "Orders" VALUES (1)');
    await mirror.expectRows('Orders', 'TABLE "Orders"');
    expect(job.output).not.toContain('its target changed');
  });
});
