import { afterAll, afterEach, beforeAll, describe, expect, test } from 'vitest';
import type { SourceTable } from '../../src/cdc/table';
import { readTable } from '../support/source-harness';
import { TestJob, TestServer } from './source-fixture';

const getComparableSchema = ({ name, columns, key, cascades = [] }: SourceTable) => ({
  name,
  key,
  cascades,
  columns: columns.map(({ name, type, nullable, detail }) => ({ name, type, nullable, detail })),
});

/** Runs `statements`, and compares the tracked schema with the server's catalog after each. */
async function expectSchemaTracked(job: TestJob, statements: string[], table = 't') {
  for (const sql of statements) {
    for (const change of await job.readChanges(sql))
      expect(change, sql).toMatchObject({ kind: 'altered' });
    const [described] = await job.source.catalog.describeTables([job.getTableId(table)]);
    expect(getComparableSchema(job.sink.tables.get(table).source), sql).toEqual(
      getComparableSchema(described),
    );
  }
  expect(
    await job.source.changeLog.detectUnloggedChanges([job.sink.tables.get(table).source]),
  ).toEqual([]);
}

const COLUMN_TYPES = [
  ...['bool', 'int1 unsigned', 'middleint', 'integer(5) zerofill', 'int8 signed', 'bit', 'bit(9)'],
  ...[
    'dec',
    'numeric(20)',
    'fixed(65,30) unsigned',
    'real',
    'float(10)',
    'float(30)',
    'float(7,2)',
  ],
  ...['double precision', 'year', 'date', 'time(3)', 'datetime(6)', 'timestamp(2) NULL', 'json'],
  ...['char', 'character varying(9)', 'national char(3)', 'nvarchar(4)', 'char(3) ascii', 'long'],
  ...[
    'char(3) byte',
    'varchar(5) binary',
    'varchar(5) charset binary',
    'long varbinary',
    'blob(300)',
  ],
  ...['text(63)', 'text(64)', "tinytext character set 'latin1'", 'text collate gbk_bin', 'point'],
  ...[
    'varchar(3) charset utf8',
    'binary(4)',
    "enum('it''s', 'a\\\\b', 'pad  ', 'é,')",
    "set('x','y')",
  ],
  ...[
    "int NOT NULL DEFAULT -1 COMMENT 'NULL, first'",
    "bit(2) DEFAULT b'10'",
    'int AS (id + 1) STORED',
  ],
  'datetime(3) NOT NULL DEFAULT CURRENT_TIMESTAMP(3) ON UPDATE CURRENT_TIMESTAMP(3)',
  ...["varchar(9) DEFAULT _utf8mb4'x' UNIQUE KEY", 'int GENERATED ALWAYS AS (id * 2) VIRTUAL'],
];

for (const flavor of ['mariadb', 'mysql'] as const) {
  describe(flavor, () => {
    let server: TestServer;
    beforeAll(async () => {
      server = await TestServer.start(flavor);
    });
    afterEach(() => server.closeConnections());
    afterAll(() => server?.stop());

    test('defines a new column of any type as the server does', async () => {
      const job = await server.createJob('CREATE TABLE t (id int PRIMARY KEY)');
      const clauses = COLUMN_TYPES.map((type, index) => `ADD c${index} ${type}`);
      await expectSchemaTracked(job, [`ALTER TABLE t ${clauses.join(', ')}`]);
      const [{ line }] = await job.readChanges('INSERT INTO t (id) VALUES (1)');
      expect([line]).toEqual(await readTable(job.source, job.sink.tables.get('t')));
    });

    test('tracks columns, keys and character sets across DDL syntax variants', async () => {
      const job = await server.createJob(`CREATE TABLE p (id int PRIMARY KEY);
        CREATE TABLE t (id int PRIMARY KEY, a varchar(10), b text, c enum('x')) CHARSET latin1`);
      await expectSchemaTracked(job, [
        'alter table t add d char(2) first, add column (e int, `f ,``g` int), add h int after a',
        'ALTER TABLE t CHANGE e `f ,``g` int, CHANGE `F ,``g` e bigint FIRST, MODIFY a varchar(20) AFTER c',
        `ALTER /* , DROP a */ TABLE ${job.database} . t /*!50100 DROP h */ /*!99999 , DROP b */ -- , DROP c`,
        'ALTER TABLE t DROP e, ADD e date, ALTER d SET DEFAULT 1, ADD KEY (d), ALGORITHM = COPY',
        'ALTER TABLE t ADD i varchar(3), DEFAULT CHARACTER SET = gbk COMMENT "x" ENGINE InnoDB',
        'ALTER TABLE t CONVERT TO CHARACTER SET utf8mb4 COLLATE utf8mb4_bin',
        'ALTER TABLE t ADD j text',
        'ALTER TABLE t DROP PRIMARY KEY, ADD CONSTRAINT pk PRIMARY KEY USING BTREE (d, id)',
        'ALTER TABLE t CHANGE id ident int',
        'ALTER TABLE t ADD p_id int, ADD FOREIGN KEY fk (p_id) REFERENCES p (id) ON DELETE SET NULL',
        'ALTER TABLE t CHANGE p_id parent int',
        `SET sql_mode = 'ANSI_QUOTES,NO_BACKSLASH_ESCAPES,REAL_AS_FLOAT';
         ALTER TABLE "t" ADD "k" enum('\\') COMMENT 'x\\', ADD l real`,
        flavor === 'mysql'
          ? 'ALTER TABLE t ADD m int /*M! , DROP b */'
          : `SET STATEMENT lock_wait_timeout = 9 FOR ALTER ONLINE TABLE IF EXISTS t NOWAIT
             ADD COLUMN IF NOT EXISTS a int, DROP IF EXISTS missing, ADD IF NOT EXISTS m uuid`,
        ...(server.version < 8 ? [] : ['ALTER TABLE t RENAME COLUMN a TO b, RENAME COLUMN b TO a']),
      ]);
      const latin1 = await server.openSession(job.database, 'latin1');
      await latin1.run("ALTER TABLE t ADD größe enum('é')");
      await expectSchemaTracked(job, ['DO 0']);
    });

    test('tracks the DDL of Rails and Django migrations', async () => {
      const job = await server.createJob(`CREATE TABLE users (id bigint PRIMARY KEY);
        CREATE TABLE t (id bigint AUTO_INCREMENT PRIMARY KEY, title varchar(255), n int)`);
      await expectSchemaTracked(job, [
        'ALTER TABLE `t` ADD `active` tinyint(1) DEFAULT TRUE NOT NULL /*application:Shop*/',
        'ALTER TABLE `t` ADD `created_at` datetime(6) NOT NULL, ADD `price` decimal(8,2) DEFAULT 0.0',
        'ALTER TABLE `t` CHANGE `title` `name` varchar(255) COLLATE utf8mb4_bin DEFAULT NULL',
        'CREATE UNIQUE INDEX `index_t_on_name` ON `t` (`name`(100))',
        'DROP INDEX `index_t_on_name` ON `t`',
        'ALTER TABLE `t` ADD `user_id` bigint',
        'ALTER TABLE `t` ADD CONSTRAINT `fk_rails_1`\nFOREIGN KEY (`user_id`)\n  REFERENCES `users` (`id`)',
        'ALTER TABLE `t` DROP FOREIGN KEY `fk_rails_1`',
        "ALTER TABLE `t` COMMENT 'Posts'",
        "ALTER TABLE `t` ADD COLUMN `slug` varchar(50) DEFAULT '' NOT NULL",
        'ALTER TABLE `t` ALTER COLUMN `slug` DROP DEFAULT',
        'ALTER TABLE `t` ADD COLUMN `stock` integer UNSIGNED DEFAULT 0 NOT NULL CHECK (`stock` >= 0)',
        'ALTER TABLE `t` ADD COLUMN `owner_id` bigint NULL , ADD CONSTRAINT `t_owner_fk` FOREIGN KEY (`owner_id`) REFERENCES `users`(`id`)',
        'ALTER TABLE `t` MODIFY `n` double precision NOT NULL',
        'ALTER TABLE `t` ADD CONSTRAINT `t_slug_uniq` UNIQUE (`slug`, `n`)',
        'ALTER TABLE `t` DROP INDEX `t_slug_uniq`',
        'ALTER TABLE `t` DROP COLUMN `price`',
      ]);
    });

    test('decodes rows with the schema at their position, and preserves column IDs', async () => {
      const job = await server.createJob('CREATE TABLE t (id int PRIMARY KEY, a int, b int)');
      const changes = await job.readChanges(`INSERT INTO t VALUES (1, 10, 20);
        ALTER TABLE t CHANGE a z int AFTER b; INSERT INTO t VALUES (2, 21, 11);
        ALTER TABLE t DROP b; ALTER TABLE t ADD b int; RENAME TABLE t TO u; INSERT INTO u VALUES (3, 12, 22)`);
      expect(changes.flatMap(({ line }) => line ?? [])).toEqual([
        { id: 1, a: 10, b: 20 },
        { id: 2, b: 21, z: 11 },
        { id: 3, z: 12, b: 22 },
      ]);
      expect(job.sink.tables.get('u').source.columns.map(({ id }) => id)).toEqual([1, 2, 4]);
    });

    test('reports whether a change may have rewritten values', async () => {
      const job = await server.createJob("CREATE TABLE t (id int PRIMARY KEY); SET sql_mode = ''");
      for (const [from, to, value, rewritten] of [
        ['int', 'bigint', '-1', false],
        ['int', 'bigint unsigned', '-1', true],
        ['int', 'int NOT NULL', 'NULL', true],
        ['varchar(3) charset latin1', 'text', "'é '", false],
        ['varchar(3)', 'varchar(2)', "'abc'", true],
        ['varchar(3)', 'char(3)', "'a '", true],
        ['varchar(3)', 'varchar(3) charset latin1', "'中'", true],
        ['binary(1)', 'binary(2)', "'a'", true],
        ['decimal(4,2)', 'decimal(5,1)', '1.25', true],
        ['datetime(3)', 'datetime', "'2020-01-01 00:00:00.5'", true],
        ['float', 'double', '0.1', true],
        ["enum('a','b')", "enum('c','b','a')", "'a'", false],
        ["enum('a','b')", "enum('b')", "'a'", true],
        ["set('a','b')", "set('b','a')", "'a,b'", true],
      ] as const) {
        await job.readChanges(`ALTER TABLE t ADD c ${from}; REPLACE INTO t VALUES (1, ${value})`);
        const before = await readTable(job.source, job.sink.tables.get('t'));
        const changes = await job.readChanges(`ALTER TABLE t MODIFY c ${to}`);
        expect(changes, `${from} to ${to}`).toMatchObject([{ kind: 'altered', rewritten }]);
        const after = await readTable(job.source, job.sink.tables.get('t'));
        expect(JSON.stringify(after) !== JSON.stringify(before), `${from} to ${to}`).toBe(
          rewritten,
        );
        await job.readChanges('ALTER TABLE t DROP c');
      }
    });

    test('reports created, dropped, renamed and swapped tables', async () => {
      const job = await server.createJob(
        'CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE u LIKE t',
      );
      const other = `other${job.database}`;
      for (const [sql, expected] of [
        ['CREATE TABLE IF NOT EXISTS t (x int); CREATE VIEW v AS SELECT 1; OPTIMIZE TABLE t', []],
        [`CREATE DATABASE ${other}; CREATE TABLE ${other}.t LIKE t; TRUNCATE ${other}.t`, []],
        ['CREATE TEMPORARY TABLE t (x int); ALTER TABLE t ADD y int; DROP TABLE t', []],
        ['CREATE PROCEDURE p() BEGIN DROP TABLE t; END', []],
        [
          'CREATE TABLE _t_gho LIKE t; CREATE TABLE _t_ghc LIKE t; ALTER TABLE _t_gho ADD a int',
          [],
        ],
        ['RENAME TABLE t TO _t_del, _t_gho TO t; DROP TABLE _t_del', ['invalidated t']],
        ['CREATE TABLE _t_new LIKE t; RENAME TABLE t TO _t_old, _t_new TO t', ['invalidated t']],
        ['RENAME TABLE t TO x, u TO t, x TO u', ['invalidated t', 'invalidated u']],
        ['CREATE TABLE n (id int PRIMARY KEY) SELECT 1 id', ['created n']],
        ['ALTER TABLE n ADD a int, RENAME TO m', ['altered n']],
        [`RENAME TABLE m TO ${other}.m, ${other}.t TO w`, ['created w', 'dropped m']],
        ['DROP TABLE IF EXISTS missing, w', ['dropped w']],
        [`DROP DATABASE ${other}`, []],
      ] as const) {
        expect(await job.readSummary(sql), sql).toEqual(expected);
        await job.captureAllTables();
      }
      expect(await job.source.catalog.listTables()).toEqual([
        job.getTableId('t'),
        job.getTableId('u'),
      ]);
      await job.run(`DROP DATABASE ${job.database}`);
      expect((await job.readSummary()).sort()).toEqual(['dropped t', 'dropped u']);
    });

    test('ignores statements on a temporary table that has the name of a captured table', async () => {
      const job = await server.createJob(
        'CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE u LIKE t',
      );
      const isMariadb = server.flavor === 'mariadb';
      // MySQL 8 logs temporary tables only in STATEMENT format.
      await job.run(`SET binlog_format = ${isMariadb ? 'MIXED' : 'STATEMENT'}`);
      const other = await server.openSession(job.database);
      for (const [sql, expected] of [
        ['CREATE TEMPORARY TABLE t (x int); TRUNCATE t', []],
        ['ALTER TABLE t ADD y int; CREATE INDEX i ON t (x); REPAIR TABLE t', []],
        ['TRUNCATE u', ['truncated u']],
        ['ALTER TABLE t RENAME u; TRUNCATE u', []],
        ['TRUNCATE t', ['truncated t']],
        [isMariadb ? 'RENAME TABLE u TO t' : 'ALTER TABLE u RENAME t', []],
        ['TRUNCATE t; DROP TABLE t', []],
        ['TRUNCATE t', ['truncated t']],
        ['CREATE TEMPORARY TABLE t (x int)', []],
      ] as const) {
        expect(await job.readSummary(sql), sql).toEqual(expected);
      }
      await other.run('TRUNCATE t');
      expect(await job.readSummary()).toEqual(['truncated t']);

      // A new reader has not read the CREATE, so the table name is ambiguous.
      await job.readFrom(job.reader.position);
      expect(await job.readSummary('TRUNCATE t; DROP TABLE t')).toEqual(['invalidated t']);
      if (!isMariadb) return;
      const rename =
        'SET binlog_format = ROW; CREATE TEMPORARY TABLE u (x int); RENAME TABLE u TO w';
      expect(await job.readSummary(rename)).toEqual(['invalidated u']);
    });

    test('invalidates a table only when a partition operation adds or removes rows', async () => {
      const job = await server.createJob(
        `CREATE TABLE u (id int PRIMARY KEY); CREATE TABLE t LIKE u`,
      );
      const buildRangePartition = (name: string, end: number) =>
        `PARTITION ${name} VALUES LESS THAN (${end})`;
      for (const [change, expected] of [
        [
          `PARTITION BY RANGE (id) (${buildRangePartition('a', 10)}, ${buildRangePartition(
            'b',
            20,
          )})`,
          [],
        ],
        [`ADD PARTITION (${buildRangePartition('c', 30)}, ${buildRangePartition('d', 40)})`, []],
        [`REORGANIZE PARTITION c, d INTO (${buildRangePartition('c', 40)})`, []],
        ['TRUNCATE PARTITION a, b', ['invalidated t']],
        ['EXCHANGE PARTITION a WITH TABLE u', ['invalidated u', 'invalidated t']],
        ['DROP PARTITION a', ['invalidated t']],
        ['REMOVE PARTITIONING', []],
        ['DROP PRIMARY KEY', ['invalidated t']],
      ] as const) {
        expect(await job.readSummary(`ALTER TABLE t ${change}`), change).toEqual(expected);
        await job.captureAllTables();
      }
    });

    test('reads a table comment, and emits no event for a new one', async () => {
      const job = await server.createJob(
        "CREATE TABLE t (id int PRIMARY KEY) COMMENT 'Orders é'; CREATE TABLE u (id int PRIMARY KEY)",
      );
      const tables = [...job.sink.tables.values()].map(({ source }) => source);
      expect(tables[0]).toMatchObject({ ...job.getTableId('t'), comment: 'Orders é' });
      expect(tables[1]).not.toHaveProperty('comment');
      expect(
        await job.readChanges("ALTER TABLE t COMMENT ''; ALTER TABLE u COMMENT 'new'"),
      ).toEqual([]);
      expect(await job.source.changeLog.detectUnloggedChanges(tables)).toEqual([]);
    });

    test('detects schema changes that are not in the binlog', async () => {
      const job =
        await server.createJob(`CREATE TABLE t (id int PRIMARY KEY, a int); CREATE TABLE u LIKE t;
        CREATE TABLE same LIKE t; CREATE TABLE wider LIKE t`);
      await job.run(`SET sql_log_bin = 0; ALTER TABLE t CHANGE a b int; DROP TABLE u;
        ALTER TABLE wider ADD c int; SET sql_log_bin = 1`);
      expect(await job.readSummary('INSERT INTO wider VALUES (1, 2, 3)')).toEqual([
        'invalidated wider',
      ]);
      const saved = [...job.sink.tables.values()].map(({ source }) => source);
      expect(
        await job.source.changeLog.detectUnloggedChanges(JSON.parse(JSON.stringify(saved))),
      ).toMatchObject([
        { kind: 'invalidated', table: job.getTableId('t') },
        { kind: 'dropped', table: job.getTableId('u') },
      ]);
    });
  });
}

test('matches names in any case under lower_case_table_names', async () => {
  const server = await TestServer.start('mariadb', { lower_case_table_names: 1 });
  try {
    const job = await server.createJob('CREATE TABLE Items (id int PRIMARY KEY)');
    const summary =
      await job.readSummary(`ALTER TABLE ${job.database.toUpperCase()}.ITEMS ADD a int;
      INSERT INTO ITEMS VALUES (1, 2); CREATE TABLE Other LIKE items`);
    expect(summary).toEqual(['altered items', 'upsert items 1', 'created other']);
  } finally {
    await server.stop();
  }
});

test("applies MariaDB's two-phase ALTER once, and only if it succeeds", async () => {
  const server = await TestServer.start('mariadb', { binlog_alter_two_phase: 'ON' });
  try {
    const job = await server.createJob(`CREATE TABLE t (id int PRIMARY KEY, a int);
      INSERT INTO t VALUES (1, 1), (2, 1)`);
    await expect(job.run('ALTER TABLE t ADD b int, ADD UNIQUE (a)')).rejects.toThrow('Duplicate');
    expect(await job.readSummary('ALTER TABLE t ADD c int')).toEqual(['altered t']);
    await expectSchemaTracked(job, ['DO 0']);
  } finally {
    await server.stop();
  }
});
