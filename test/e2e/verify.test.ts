import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { createColumnSamples } from '../mysql/column-samples';
import { createArrayCase, SCALARS, USER_TYPES } from '../postgres/type-cases';
import { Mirror, useDoris, useMirrors } from '../support/mirror';
import { createPostgresClient } from '../support/sql-client';
import { repeatUntilStopped, createSeededRandom } from '../support/workload';

const ROW_COUNT = Number(process.env.VERIFY_ROWS ?? 5000);
const TIMEOUT_MS = Math.max(180_000, ROW_COUNT * 2);
const SEED = Number(process.env.SEED ?? 20_220_701);

const doris = useDoris();

/** Drift detection would repair the differences that these tests inject. */
function useUncheckedMirrors(
  ...args: Parameters<typeof useMirrors>
): ReturnType<typeof useMirrors> {
  const createMirror = useMirrors(...args);
  return async (sql, fields) => (await createMirror(sql, fields)).disableDriftDetection();
}

const runVerifyCommand = ({ job }: Mirror, ...args: string[]) =>
  job.runCommand('verify', job.manifestFile, '--state', job.stateFile, ...args);

async function runVerify(mirror: Mirror, ...args: string[]) {
  const { code, output } = await runVerifyCommand(mirror, '-o', 'json', ...args);
  expect(output).toMatch(/^\{$/m);
  const result = JSON.parse(output.slice(output.search(/^\{$/m)));
  return { code, ...result, samples: result.samples.sort() };
}

const waitForSnapshot = ({ job }: Mirror) =>
  job.waitUntil(async () => {
    const { state, observation } = await job.readState();
    expect([state, observation.snapshot]).toEqual(['running', undefined]);
  }, TIMEOUT_MS);

/** Executes `statements` directly in Doris, bypassing the job. `$` is replaced with `table`. */
async function modifyTarget(mirror: Mirror, table: string, ...statements: string[]) {
  for (const sql of statements) {
    await mirror.target.query(sql.replace('$', mirror.qualifyTargetTable(table)));
  }
}

const createOrdersSqlBuilder = (count: number) => (source) =>
  `CREATE TABLE orders (id bigint PRIMARY KEY, amount decimal(20, 2), flag int);
   INSERT INTO orders SELECT n, 12345678901234567.25, 0 FROM ${source.generateSeries(count)}`;

function defineCommonTests(
  createMirror: ReturnType<typeof useMirrors>,
  caseInsensitiveType: string,
) {
  test(
    'finds injected differences under concurrent writes without false positives, and repairs them',
    async () => {
      const mirror = await createMirror(createOrdersSqlBuilder(ROW_COUNT), {
        snapshotSplitSize: 1000,
      });
      await mirror.job.startAndWait();
      await waitForSnapshot(mirror);
      const [missing, changed, extra] = [ROW_COUNT / 2 + 1, ROW_COUNT - 1, -7];
      await modifyTarget(
        mirror,
        'orders',
        `DELETE FROM $ WHERE id = ${missing}`,
        `INSERT INTO $ VALUES (${changed}, 12345678901234567.26, 0), (${extra}, 1, 0)`,
      );
      const random = createSeededRandom(SEED);
      let lastId = ROW_COUNT;
      const pickEvenId = () => 2 * random(ROW_COUNT / 2);
      // The first rows alternate between two states, so two equal reads do not prove a row stable.
      const writes = repeatUntilStopped(() =>
        mirror.source.query(`UPDATE orders SET flag = 1 - flag WHERE id <= 20;
          UPDATE orders SET amount = amount + 1 WHERE id IN (${pickEvenId()}, ${pickEvenId()});
          DELETE FROM orders WHERE id = ${pickEvenId()};
          INSERT INTO orders VALUES (${++lastId}, 0, 0)`),
      );
      const samples = [
        `orders (id=${extra}): extra in Doris`,
        `orders (id=${missing}): missing in Doris`,
        `orders (id=${changed}): differs in column amount`,
      ].sort();
      const verifyResult = await runVerify(mirror);
      expect(verifyResult).toMatchObject({
        code: 2,
        state: 'Different',
        differentRows: 3,
        samples,
      });
      expect(verifyResult.comparedRows).toBeGreaterThan(ROW_COUNT * 0.9);
      const repairResult = await runVerify(mirror, '--repair');
      expect(repairResult).toMatchObject({ code: 0, state: 'Repaired', repairedRows: 3, samples });
      await writes.stop();
      const modifiedRowsClause = `WHERE id IN (${missing}, ${changed}, ${extra}) ORDER BY id`;
      expect(
        await mirror.target.query(
          `SELECT * FROM ${mirror.qualifyTargetTable('orders')} ${modifiedRowsClause}`,
        ),
      ).toEqual(await mirror.source.query(`SELECT * FROM orders ${modifiedRowsClause}`));
    },
    TIMEOUT_MS,
  );

  test('compares each row once where the two sides order a key differently', async () => {
    const mirror = await createMirror(
      (
        source,
      ) => `CREATE TABLE people (name ${caseInsensitiveType}, n int, age int, PRIMARY KEY (name, n));
        INSERT INTO people SELECT concat(substr('aBcDé''_😀', n % 8 + 1, 1), n % 5), n, 1
        FROM ${source.generateSeries(300)}`,
      { snapshotSplitSize: 25 },
    );
    await mirror.job.startAndWait();
    await waitForSnapshot(mirror);
    await modifyTarget(
      mirror,
      'people',
      "DELETE FROM $ WHERE name = 'B1' AND n = 1",
      "INSERT INTO $ VALUES ('b1', 1, 1), ('D3', 3, NULL), ('é4', 4, 2)",
    );
    expect(await runVerify(mirror, '--repair')).toMatchObject({
      comparedRows: 301,
      repairedRows: 4,
      samples: [
        'people (name="B1", n=1): missing in Doris',
        'people (name="D3", n=3): differs in column age',
        'people (name="b1", n=1): extra in Doris',
        'people (name="é4", n=4): differs in column age',
      ],
    });
    await mirror.expectEqual('people');
  });
}

/** Loads `types` into tables of up to 40 columns, and expects `verify` to find no difference. */
async function expectTypesEqual(
  mirror: Mirror,
  executeSql: (sql: string) => Promise<unknown>,
  types: { type: string; values: fc.Arbitrary<string> }[],
) {
  const [columnsPerTable, rowCount] = [40, 8];
  let tableCount = 0;
  for (; tableCount * columnsPerTable < types.length; tableCount++) {
    const columns = types.slice(tableCount * columnsPerTable, (tableCount + 1) * columnsPerTable);
    const row = fc.tuple(...columns.map(({ values }) => fc.option(values, { nil: 'NULL' })));
    const tuples = fc.sample(row, { seed: SEED + tableCount, numRuns: rowCount, unbiased: true });
    await executeSql(`CREATE TABLE t${tableCount} (id int PRIMARY KEY, ${columns.map(
      (c, i) => `c${i} ${c.type}`,
    )});
      INSERT INTO t${tableCount} VALUES ${tuples.map((values, id) => `(${id}, ${values})`)}`);
  }
  mirror.job.start();
  expect(await mirror.job.waitForExit(), mirror.job.output).toBe(0);
  const comparedRows = tableCount * rowCount;
  expect(await runVerify(mirror)).toMatchObject({ code: 0, samples: [], comparedRows });
  expect(await mirror.job.readState()).toMatchObject({ state: 'finished' });
}

describe('MariaDB', () => {
  const createMirror = useUncheckedMirrors('mariadb', doris, {
    settings: { innodb_strict_mode: 'OFF' },
  });
  defineCommonTests(createMirror, 'varchar(9)');

  test('unmodified target rows of every column type are equal', async () => {
    const mirror = await createMirror('', { offset: 'snapshot' });
    const executeSql = (sql: string) => mirror.source.query(`SET sql_mode = ''; ${sql}`);
    await expectTypesEqual(mirror, executeSql, createColumnSamples(true));
  });
});

describe('PostgreSQL', () => {
  const createMirror = useUncheckedMirrors('postgres', doris);
  defineCommonTests(createMirror, 'text COLLATE "und-x-icu"');

  test('unmodified target rows of every column type are equal', async () => {
    const mirror = await createMirror('', { offset: 'snapshot' });
    const admin = createPostgresClient({ ...mirror.source.server, database: mirror.source.name });
    await admin.query(USER_TYPES).finally(() => admin.close());
    const types = [...SCALARS, ...SCALARS.map(createArrayCase)].map(({ type, values }) => ({
      type,
      values: values.map((text) => `'${text.replaceAll("'", "''")}'`),
    }));
    await expectTypesEqual(mirror, mirror.source.query, types);
  });

  test('a stopped job is run for a verification, and handles the request once', async () => {
    const mirror = await createMirror(createOrdersSqlBuilder(200));
    const { job } = mirror;
    await job.startAndWait();
    await waitForSnapshot(mirror);
    await job.stop();
    await mirror.source.query('UPDATE orders SET flag = 1 WHERE id > 100');
    await modifyTarget(mirror, 'orders', 'DELETE FROM $ WHERE id = 5');
    expect(await job.runCommand('verify', job.name, '--state', job.stateFile)).toMatchObject({
      code: 1,
      output: expect.stringContaining('pass its manifest'),
    });
    expect(await runVerifyCommand(mirror)).toMatchObject({
      code: 2,
      output: expect.stringContaining(
        'orders (id=5): missing in Doris\nDifferent: 1 of 200 rows differ.\n',
      ),
    });

    const { verification } = (await job.readState()).observation;
    await job.startAndWait();
    await mirror.source.query('DELETE FROM orders WHERE id = 5 OR id = 6');
    await mirror.expectEqual('orders');
    await job.stop();
    expect((await job.readState()).observation.verification).toEqual(verification);
  });

  test('waits for the snapshot, respects its rate limit, and restarts a table whose schema changes', async () => {
    const mirror = await createMirror(
      (source) => `${createOrdersSqlBuilder(600)(source)}; CREATE TABLE other (id int PRIMARY KEY);
        INSERT INTO other VALUES (1)`,
    );
    const { job } = mirror;
    job.annotations.verify = JSON.stringify({ tables: ['orders'], rowsPerSecond: 200 });
    const waitForVerification = (check: (verification) => void) =>
      job.waitUntil(async () => check((await job.readState()).observation.verification));
    job.start();
    await waitForVerification(({ comparedRows }) => expect(comparedRows).toBeGreaterThan(0));
    const changedAt = Date.now();
    await mirror.source.query('ALTER TABLE orders ALTER flag TYPE int USING flag + 1');
    await waitForVerification(({ state }) => expect(state).not.toBe('Running'));
    const { verification } = (await job.readState()).observation;
    expect(verification).toMatchObject({ state: 'Equal', comparedRows: 600 });
    expect(Date.parse(verification.finishTime) - changedAt).toBeGreaterThan(2000);
  });

  test('skips existing rows that offset latest did not replicate, and reports that', async () => {
    const mirror = await createMirror(createOrdersSqlBuilder(50), { offset: 'latest' });
    await mirror.job.startAndWait();
    await mirror.source.query('UPDATE orders SET flag = 1 WHERE id <= 3');
    await mirror.expectRows('orders', 'SELECT * FROM orders WHERE id <= 3');
    await modifyTarget(mirror, 'orders', 'INSERT INTO $ VALUES (2, 0, 1)');
    expect(await runVerify(mirror)).toMatchObject({
      comparedRows: 3,
      samples: ['orders (id=2): differs in column amount'],
      message: expect.stringContaining('only the rows in Doris were checked'),
    });
  });

  test('fails without SELECT_PRIV while the job continues, and names rows that Doris cannot store', async () => {
    const mirror = await createMirror(
      (source) =>
        `${createOrdersSqlBuilder(20)(source)}; UPDATE orders SET amount = 'NaN' WHERE id = 9`,
    );
    const { job, target, source } = mirror;
    await target.query(`CREATE USER ${source.user} IDENTIFIED BY 'loader-secret'`);
    await target.query(`GRANT LOAD_PRIV, CREATE_PRIV ON ${source.name}.* TO ${source.user}`);
    Object.assign(job.spec.target, { user: source.user, load: { maxFilterRatio: 0.5 } });
    job.logins.doris = 'loader-secret';
    await job.startAndWait();
    expect(await runVerify(mirror)).toMatchObject({
      code: 1,
      state: 'Failed',
      message: expect.stringContaining(`GRANT SELECT_PRIV ON \`${source.name}\`.*`),
    });
    await target.query(`GRANT SELECT_PRIV ON ${source.name}.* TO ${source.user}`);
    expect(await runVerify(mirror, '--repair')).toMatchObject({
      code: 2,
      unfitRows: 1,
      samples: [expect.stringMatching(/^orders \(id=9\): Doris cannot store column amount: .*NaN/)],
    });
    expect(job.process.exitCode).toBeNull();
  });

  test('rejects a job with spec.sql', async () => {
    const mirror = await createMirror('', { table: 'orders' });
    delete mirror.job.spec.target.database;
    mirror.job.spec.sql = 'INSERT INTO ods.orders SELECT * FROM cdc_stream()';
    expect(await runVerifyCommand(mirror)).toMatchObject({
      code: 1,
      output: expect.stringContaining('Only a mirror job can be verified'),
    });
  });
});
