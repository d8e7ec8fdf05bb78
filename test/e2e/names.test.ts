import fs from 'fs';
import { afterAll, afterEach, beforeAll, describe, expect, it } from 'vitest';
import { quoteName as quoteMysqlName } from '../../src/cdc/mysql/connection';
import { quoteName as quotePostgresName } from '../../src/cdc/postgres/sql';
import { quoteName, quoteText } from '../../src/doris/names';
import { createUniqueName } from '../doris-conformance/client';
import { LocalJob, createTargetSpec } from '../support/local-job';
import { useDoris } from '../support/mirror';
import { expectSameRows } from '../support/same-rows';
import { startSource } from '../support/source-database';
import {
  createDorisClient,
  createMysqlClient,
  createPostgresClient,
  SqlClient,
} from '../support/sql-client';

const doris = useDoris();

/** Characters that are special in SQL, a header, a URL, a pattern or a replacement string. */
const SPECIAL = `'"\`\\,.; %_*?\n$&/#é订`;
/** The special characters that Doris accepts in a column name. */
const COLUMN_SPECIAL = `", %_*?$&/#:@é订`;
const PASSWORD = `${SPECIAL}:@=+😀 secret`;

/** From 4.0, IDENTIFIED BY does not unescape its literal, so this one needs no escapes. */
const DORIS_PASSWORD = `d${PASSWORD.replace(/['\\]/g, '')}`;

const DIALECTS = {
  postgres: {
    quoteIdentifier: quotePostgresName,
    quoteLiteral: (text: string) => `'${text.replaceAll("'", "''")}'`,
  },
  mariadb: { quoteIdentifier: quoteMysqlName, quoteLiteral: quoteText },
};

describe.each(['postgres', 'mariadb'] as const)('special characters in %s', (kind) => {
  const { quoteIdentifier, quoteLiteral } = DIALECTS[kind];
  const isPostgres = kind === 'postgres';
  const jobs: LocalJob[] = [];
  let server, source: SqlClient, target: SqlClient, admin: SqlClient;
  const databases: string[] = [];
  let nameCount = 0;

  beforeAll(async () => {
    server = await startSource[kind]();
    admin = (isPostgres ? createPostgresClient : createMysqlClient)(server);
    target = createDorisClient(doris());
  });
  afterEach(() => Promise.all([source.close(), ...jobs.splice(0).map((job) => job.dispose())]));
  afterAll(async () => {
    for (const name of databases)
      await target.query(`DROP DATABASE IF EXISTS ${quoteName(name)} FORCE`);
    await Promise.all([admin.close(), target.close()]);
    await server.stop();
  });

  /** Creates a database, a schema, users and a job, with special characters in names and passwords. */
  async function createJob(targetDatabase = createUniqueName('ods-é')) {
    const [database, user, schema] = ['d', 'u', 's'].map(
      (prefix) => `${prefix}${SPECIAL}${++nameCount}`,
    );
    const loader = createUniqueName('l-o.');
    databases.push(targetDatabase);
    const common = { user, database, passwordSecretRef: { name: 'logins', key: 'source' } };
    let spec;
    if (isPostgres) {
      await admin.query(
        `CREATE ROLE ${quoteIdentifier(user)} LOGIN REPLICATION PASSWORD ${quoteLiteral(
          `s${PASSWORD}`,
        )}`,
      );
      await admin.query(
        `CREATE DATABASE ${quoteIdentifier(database)} OWNER ${quoteIdentifier(user)}`,
      );
      await admin.query(
        `ALTER ROLE ${quoteIdentifier(user)} SET search_path = ${quoteIdentifier(schema)}`,
      );
      source = createPostgresClient({
        port: server.port,
        user,
        password: `s${PASSWORD}`,
        database,
      });
      await source.query(`CREATE SCHEMA ${quoteIdentifier(schema)}`);
      const jdbcUrl = `jdbc:postgresql://127.0.0.1:${server.port}/${encodeURIComponent(database)}`;
      spec = { ...common, jdbcUrl, schema, offset: 'initial' };
    } else {
      await admin.query(`CREATE DATABASE ${quoteIdentifier(database)} CHARACTER SET utf8mb4;
        CREATE USER ${quoteLiteral(user)} IDENTIFIED BY ${quoteLiteral(`s${PASSWORD}`)}`);
      await admin.query(`GRANT SELECT ON ${quoteIdentifier(
        database.replace(/[\\%_]/g, '\\$&'),
      )}.* TO ${quoteLiteral(user)};
        GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO ${quoteLiteral(user)}`);
      source = createMysqlClient({ ...server, database });
      spec = { ...common, jdbcUrl: `jdbc:mysql://127.0.0.1:${server.port}`, offset: 'initial' };
    }
    await target.query(`CREATE USER '${loader}' IDENTIFIED BY '${DORIS_PASSWORD}'`);
    await target.query(`GRANT ALL ON ${quoteName(targetDatabase)}.* TO '${loader}'`);
    const job = new LocalJob(
      {
        comment: SPECIAL,
        properties: { maxInterval: 1, flushInterval: 0.05 },
        source: { [isPostgres ? 'postgres' : 'mysql']: spec },
        target: createTargetSpec(doris(), { database: targetDatabase, user: loader }),
      },
      // With trailing line breaks, as `echo password | base64` produces.
      { source: `s${PASSWORD}\n`, doris: `${DORIS_PASSWORD}\r\n` },
    );
    jobs.push(job);
    const quoteTargetTable = (table: string) => `${quoteName(targetDatabase)}.${quoteName(table)}`;
    const waitForRows = (table: string, sql: string) =>
      job.waitUntil(async () =>
        expectSameRows(
          await target.query(`SELECT * FROM ${quoteTargetTable(table)}`),
          await source.query(sql),
        ),
      );
    return { job, spec, quoteTargetTable, waitForRows };
  }

  it('are preserved through check, the snapshot, the change log, DDL, resync and verify', async () => {
    const { job, spec, quoteTargetTable, waitForRows } = await createJob();
    const [table, renamed, secret] = [`t${SPECIAL}`, `r${SPECIAL}`, `x${SPECIAL}`];
    const [key, label, added] = [
      `k${COLUMN_SPECIAL}`,
      `l${COLUMN_SPECIAL}`,
      `a${COLUMN_SPECIAL}`,
    ].map(quoteIdentifier);
    const labels = `(${quoteLiteral(`a${SPECIAL}`)}, 'b')`;
    const buildCommentSql = (column: string) =>
      isPostgres
        ? `; COMMENT ON COLUMN ${quoteIdentifier(table)}.${column} IS ${quoteLiteral(SPECIAL)}`
        : ` COMMENT ${quoteLiteral(SPECIAL)}`;
    if (isPostgres)
      await source.query(`CREATE TYPE ${quoteIdentifier(`e${SPECIAL}`)} AS ENUM ${labels}`);
    await source.query(`CREATE TABLE ${quoteIdentifier(table)} (
      ${key} varchar(40), ${label} ${
      isPostgres ? quoteIdentifier(`e${SPECIAL}`) : `enum${labels}`
    }, ${quoteIdentifier(secret)} int,
      CONSTRAINT ${quoteIdentifier(`p${SPECIAL}`)} PRIMARY KEY (${key}, ${label}))`);
    const insertRows = (id: string) =>
      source.query(`INSERT INTO ${quoteIdentifier(table)} (${key}, ${label})
        VALUES (${quoteLiteral(id + SPECIAL)}, ${quoteLiteral(`a${SPECIAL}`)}), (${quoteLiteral(
        SPECIAL + id,
      )}, 'b')`);
    await insertRows('1');
    const settings = { targetTable: 'Tablé-订_1', excludeColumns: [secret] };
    Object.assign(spec, { snapshotSplitSize: 1, tables: { [table]: settings } });
    const expectTablesEqual = (...extraColumns: string[]) =>
      waitForRows(
        settings.targetTable,
        `SELECT ${[key, label, ...extraColumns]} FROM ${quoteIdentifier(table)}`,
      );

    const check = await job.runCommand('check', job.manifestFile);
    expect(check.code, check.output).toBe(0);
    await job.startAndWait();
    await expectTablesEqual();
    await insertRows('2');
    await source.query(
      `DELETE FROM ${quoteIdentifier(table)} WHERE ${key} = ${quoteLiteral(`1${SPECIAL}`)}`,
    );
    await expectTablesEqual();

    await source.query(
      `ALTER TABLE ${quoteIdentifier(table)} ADD ${added} varchar(40) DEFAULT ${quoteLiteral(
        SPECIAL,
      )}${buildCommentSql(added)}`,
    );
    await insertRows('3');
    await expectTablesEqual(added);
    const [created] = await target.query(
      `SHOW CREATE TABLE ${quoteTargetTable(settings.targetTable)}`,
    );
    expect(created['Create Table']).toContain(SPECIAL.slice(4));
    await source.query(
      `ALTER TABLE ${quoteIdentifier(table)} RENAME COLUMN ${quoteIdentifier(
        secret,
      )} TO ${quoteIdentifier(renamed)}`,
    );
    await source.query(
      `ALTER TABLE ${quoteIdentifier(table)} RENAME COLUMN ${added} TO ${quoteIdentifier(
        `b${COLUMN_SPECIAL}`,
      )}`,
    );
    await insertRows('4');
    await expectTablesEqual(quoteIdentifier(`b${COLUMN_SPECIAL}`));

    const insertExtraRow = () =>
      target.query(`INSERT INTO ${quoteTargetTable(settings.targetTable)}
        VALUES (${quoteText(`9${SPECIAL}`)}, 'b', NULL)`);
    await insertExtraRow();
    const verify = await job.runCommand(
      'verify',
      'job',
      table,
      '--repair',
      '--state',
      job.stateFile,
    );
    expect(verify, verify.output).toMatchObject({ code: 0 });
    await expectTablesEqual(quoteIdentifier(`b${COLUMN_SPECIAL}`));
    await insertExtraRow();
    const resync = await job.runCommand('resync', 'job', table, '--state', job.stateFile);
    expect(resync.code, resync.output).toBe(0);
    await expectTablesEqual(quoteIdentifier(`b${COLUMN_SPECIAL}`));
    await source.query(`TRUNCATE ${quoteIdentifier(table)}`);
    await expectTablesEqual(quoteIdentifier(`b${COLUMN_SPECIAL}`));
    await job.stop();

    expect(job.output).not.toContain(table);
    const outputs = [check.output, verify.output, job.output, fs.readFileSync(job.stateFile)];
    expect(outputs.join()).not.toContain('😀');
  });

  it('are preserved in the statement of a cdc_stream() job', async () => {
    const { job, spec, quoteTargetTable, waitForRows } = await createJob(createUniqueName('ods'));
    const [table, key, value] = [`t${SPECIAL}`, `k${COLUMN_SPECIAL}`, `v${COLUMN_SPECIAL}`];
    await source.query(`CREATE TABLE ${quoteIdentifier(table)} (${quoteIdentifier(
      key,
    )} varchar(40) PRIMARY KEY, ${quoteIdentifier(value)} int);
      INSERT INTO ${quoteIdentifier(table)} VALUES (${quoteLiteral(SPECIAL)}, 1), ('gone', 2)`);
    await target.query(`CREATE DATABASE ${quoteName(job.spec.target.database)}`);
    await target.query(`CREATE TABLE ${quoteTargetTable('t')} (k VARCHAR(200), v INT, w STRING)
      UNIQUE KEY(k) DISTRIBUTED BY HASH(k) BUCKETS 1 PROPERTIES ('replication_num' = '1')`);
    spec.table = table;
    delete job.spec.target.tableCreateProperties;
    job.spec.sql = `INSERT INTO t SELECT ${quoteName(key)}, ${quoteName(value)} + 1, ${quoteText(
      SPECIAL,
    )}
      FROM cdc_stream()`;
    const expectTablesEqual = () =>
      waitForRows(
        't',
        `SELECT ${quoteIdentifier(key)} AS k, ${quoteIdentifier(value)} + 1 AS v, ${quoteLiteral(
          SPECIAL,
        )} AS w FROM ${quoteIdentifier(table)}`,
      );
    await job.startAndWait();
    await expectTablesEqual();
    await source.query(`DELETE FROM ${quoteIdentifier(table)} WHERE ${quoteIdentifier(value)} = 2;
      UPDATE ${quoteIdentifier(table)} SET ${quoteIdentifier(value)} = 5`);
    await expectTablesEqual();
  });

  it('are rejected with a suggested fix if Doris does not accept a name', async () => {
    const { job, spec, waitForRows } = await createJob();
    const [table, column] = [`t${SPECIAL}`, `c${SPECIAL}`];
    await source.query(`CREATE TABLE ${quoteIdentifier(table)} (id int PRIMARY KEY);
      CREATE TABLE t (id int PRIMARY KEY, ${quoteIdentifier(column)} int);
      CREATE TABLE k (${quoteIdentifier(column)} int PRIMARY KEY);
      CREATE TABLE ${quoteIdentifier('constructor')} (id int PRIMARY KEY, ${quoteIdentifier(
      '__proto__',
    )} int, ${quoteIdentifier('toString')} int);
      INSERT INTO ${quoteIdentifier('constructor')} VALUES (1, 2, 3)`);
    spec.excludeTables = ['constructor'];
    const initialProblem = await job.start().waitForStall();
    expect(initialProblem.reason).toBe('UnusableName');
    expect(initialProblem.message).toContain(`tables.${table}.targetTable`);
    expect(initialProblem.message).toContain('tables.t.excludeColumns');
    expect(initialProblem.message).toContain('add "k" to excludeTables');

    spec.excludeTables = ['k'];
    spec.tables = { [table]: { targetTable: 'u' }, t: { excludeColumns: [column] } };
    job.spec.target.tableCreateProperties[`p${SPECIAL}`] = SPECIAL;
    expect((await job.start().waitForStall()).message).toContain(`p${SPECIAL}`);
    delete job.spec.target.tableCreateProperties[`p${SPECIAL}`];
    await job.startAndWait();
    await waitForRows('constructor', `SELECT * FROM ${quoteIdentifier('constructor')}`);
    await source.query(`ALTER TABLE ${quoteIdentifier(table)} ADD ${quoteIdentifier(column)} int;
      INSERT INTO ${quoteIdentifier(table)} VALUES (1, 1)`);
    await job.waitUntil(async () => {
      expect((await job.readState()).observation.blockedTables).toMatchObject({
        reason: 'UnusableName',
        message: expect.stringContaining(`tables.${table}.excludeColumns`),
      });
    });
    await job.stop();
    spec.tables[table].excludeColumns = [column];
    await job.startAndWait();
    await waitForRows('u', `SELECT id FROM ${quoteIdentifier(table)}`);
  });
});
