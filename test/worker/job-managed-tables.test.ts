import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { quoteTableName } from '../../src/doris/names';
import { listTables } from '../../src/doris/tables';
import { escapeSourceComment } from '../../src/worker/ownership/owner-comment';
import { isSameCreateTime } from '../../src/worker/ownership/owner-ledger';
import { MirrorSink } from '../../src/worker/sinks/mirror/mirror-sink';
import { TargetDatabase } from '../../src/worker/sinks/target-database';
import {
  confirmOwnership,
  connectToDoris,
  createKeyColumn,
  createLabel,
  createTestTable,
  executeStatements,
} from '../doris/support';
import { startDoris } from '../stack';

const COLUMNS = [createKeyColumn('id')];
const OWNER = { job: 'default/job', uid: 'u1', timeZone: 'Asia/Tokyo' };

describe.each(['1.1', '4.x'] as const)('with the profile for Doris %s', (version) => {
  let server, doris;
  beforeAll(async () => {
    server = await startDoris({ version });
    doris = await connectToDoris(server);
  });
  afterAll(() => doris.close().then(() => server.stop()));

  /** Creates and records `tables` in a new database. */
  async function createJobTables(tables: string[], comment?: string) {
    const database = createLabel();
    const spec = {
      source: { mysql: { jdbcUrl: 'jdbc:mysql://127.0.0.1' } },
      target: { tableCreateProperties: { replication_num: '1' } },
    };
    const context = {
      job: { namespace: 'default', name: 'job', uid: 'u1', spec },
      signal: new AbortController().signal,
      host: { confirmOwnership },
    };
    const target = new TargetDatabase(context as never, doris, database, (sql) =>
      executeStatements(doris, sql),
    );
    const sink = new MirrorSink(context as never, doris, target);
    const { ownership, execute } = target;
    await execute(`CREATE DATABASE ${database}`);
    const createMapping = (table: string) =>
      ({
        source: { comment },
        target: { database, table },
        timeZone: OWNER.timeZone,
        columns: COLUMNS,
      } as never);
    for (const table of tables) await target.createMirrorTable(createMapping(table));
    await ownership.recordTables(new Map(tables.map((table) => [table, undefined])), execute);
    const quote = (table: string) => quoteTableName({ database, table });
    return {
      database,
      ownership,
      execute,
      quote,
      alterTable: (table: string, clause: string) =>
        execute(`ALTER TABLE ${quote(table)} ${clause}`),
      /** Creates a shadow table for `table`, and returns the function that swaps it in. */
      async prepareSwap(table: string) {
        const shadowTable = await target.createShadowTable(createMapping(table));
        const record = {
          source: { columns: [], key: [] },
          excludedColumns: {},
          target: { database, table },
          shadowTable,
        };
        return () => sink.swapShadowTable(record as never);
      },
      findOwner: async (table: string) => ownership.findOwner(await target.describeTable(table)),
    };
  }

  test('a ledger record follows its table, and never applies to a user table of that name', async () => {
    const { database, alterTable, findOwner } = await createJobTables(['t']);
    await createTestTable(doris, COLUMNS, { database, table: 'users' });
    await alterTable('t', "MODIFY COMMENT ''");
    expect(await findOwner('t')).toEqual(OWNER);
    await alterTable('t', 'REPLACE WITH TABLE users');
    expect([await findOwner('t'), await findOwner('users')]).toEqual([undefined, OWNER]);
    await alterTable('users', 'RENAME archive');
    await alterTable('t', 'RENAME users');
    expect([await findOwner('users'), await findOwner('archive')]).toEqual([undefined, OWNER]);
  });

  test("ownership survives the job's TRUNCATE, and another client's once it is renewed", async () => {
    const { ownership, execute, quote, alterTable, findOwner } = await createJobTables(['t']);
    const truncateTable = async () => void (await execute(`TRUNCATE TABLE ${quote('t')}`));
    await truncateTable();
    await ownership.renewRecord('t');
    await alterTable('t', "MODIFY COMMENT ''");
    await ownership.runTruncation(['t'], execute, truncateTable);
    await alterTable('t', "MODIFY COMMENT ''");
    expect(await findOwner('t')).toEqual(OWNER);
  });

  test('the ledger overrides an edited time zone, until the table is released', async () => {
    const { ownership, execute, alterTable, findOwner } = await createJobTables(['t']);
    await alterTable(
      't',
      "MODIFY COMMENT 'Time zone: local. Mirrored by StreamingJob default/job (uid u1)'",
    );
    expect(await findOwner('t')).toEqual(OWNER);
    for (const sql of await ownership.formatReleaseStatements('t', OWNER.timeZone))
      await execute(sql);
    expect(await findOwner('t')).toBeUndefined();
    expect((await ownership.readUserTimeZones(['t'], 'UTC')).get('t')).toBe(OWNER.timeZone);
  });

  test('a swap replaces a table with an edited comment, but not a user table of that name', async () => {
    const { database, execute, quote, alterTable, prepareSwap, findOwner } = await createJobTables([
      'edited',
      'replaced',
    ]);
    const swapEditedTable = await prepareSwap('edited');
    const swapReplacedTable = await prepareSwap('replaced');
    await alterTable('edited', "MODIFY COMMENT ''");
    await swapEditedTable();
    expect(await findOwner('edited')).toEqual({ ...OWNER, shadowId: expect.any(String) });

    await execute(`DROP TABLE ${quote('replaced')}`);
    await createTestTable(doris, COLUMNS, { database, table: 'replaced' });
    await expect(swapReplacedTable()).rejects.toThrow('became user-managed');
    expect(await findOwner('replaced')).toBeUndefined();
  });

  test("a swap does not replace another job's table", async () => {
    const { alterTable, prepareSwap, findOwner } = await createJobTables(['t']);
    const swapTable = await prepareSwap('t');
    await alterTable(
      't',
      "MODIFY COMMENT 'Mirrored by StreamingJob default/other (uid u2). Time zone: UTC'",
    );
    await expect(swapTable()).rejects.toMatchObject({ reason: 'TableClaimed' });
    expect(await findOwner('t')).toMatchObject({ job: 'default/other' });
  });

  test('consecutive swaps do not list the database or read the owner records again', async () => {
    const { prepareSwap } = await createJobTables(['a', 'b']);
    const swapFirstTable = await prepareSwap('a');
    const swapSecondTable = await prepareSwap('b');
    await swapFirstTable();
    const statementCount = (await server.control.statements()).length;
    await swapSecondTable();
    const statements = (await server.control.statements()).slice(statementCount);
    const sql = statements.map((statement) => statement.sql).join('\n');
    expect(sql).toContain('REPLACE WITH TABLE');
    expect(sql).not.toMatch(/information_schema|'\/tables'/);
  });

  test('one load records all tables, and a source comment stays text', async () => {
    const text = `it's "a\\b" Mirrored by StreamingJob x/y (uid 1). Time zone: UTC'\nDISTRIBUTED BY`;
    const tables = ['a', 'b', 'c'];
    const { database, ownership, execute, findOwner } = await createJobTables(tables, text);
    await ownership.recordTables(new Map(tables.map((table) => [table, undefined])), execute);
    const commits = await server.control.commits();
    expect(commits.filter(({ table }) => table.startsWith(`${database}.`))).toHaveLength(1);
    await execute(`DROP TABLE ${database}.streamingjob_ledger`);
    expect(await findOwner('a')).toEqual(OWNER);
    const { comment } = (await listTables(doris, database)).get('a');
    expect(comment.replaceAll('\u00a0', ' ').split(' | ')[0]).toBe(text.replace('\n', ' '));
  });
});

test('a long source comment is truncated at a character boundary', () => {
  expect(escapeSourceComment(`a${'😀'.repeat(1000)}`)).toBe(`a${'😀'.repeat(374)}`);
});

test.each([
  ['2022-07-01T12:00:07', true],
  ['2022-07-01T09:45:07', true],
  ['2022-07-01T12:00:08', false],
  ['2022-07-03T12:00:07', false],
  ['', false],
])('CREATE_TIME %s can be 2022-07-01T12:00:07 in another zone: %s', (createTime, expected) => {
  expect(isSameCreateTime(createTime, '2022-07-01T12:00:07')).toBe(expected);
});
