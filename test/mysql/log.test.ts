import fs from 'fs';
import os from 'os';
import path from 'path';
import { afterAll, afterEach, beforeAll, describe, expect, test } from 'vitest';
import { sleep } from '../../src/common/async';
import { resolveCommand } from '../stack/programs';
import { MYSQL_VERSION } from '../stack/versions';
import { waitUntil } from '../support/wait-until';
import { captureTable, readTable } from '../support/source-harness';
import { Flavor, GTID_MODE, TestServer } from './source-fixture';

const TABLE = 'CREATE TABLE t (id int PRIMARY KEY, v longtext)';
const DIGITS = '(SELECT 0 d UNION SELECT 1 UNION SELECT 2 UNION SELECT 3 UNION SELECT 4)';
/** 125 rows, with ids from 100. */
const buildBulkInsert = (value: string) =>
  `INSERT INTO t SELECT 100 + a.d * 25 + b.d * 5 + c.d, ${value} FROM ${DIGITS} a, ${DIGITS} b, ${DIGITS} c`;

const buildXaPrepare = (xid: string, id: number) =>
  `XA START '${xid}'; INSERT INTO t VALUES (${id}, 'x'); XA END '${xid}'; XA PREPARE '${xid}'`;

const getPluginDirectory = () => path.resolve(resolveCommand('mysqld').pop(), '../../lib/plugin');

for (const [title, flavor, extra] of [
  ['MariaDB', 'mariadb', {}],
  ['MySQL', 'mysql', {}],
  ['MySQL with GTIDs', 'mysql', GTID_MODE],
] as [string, Flavor, object][]) {
  describe(title, () => {
    let server: TestServer;
    beforeAll(async () => {
      server = await TestServer.start(flavor, {
        max_allowed_packet: '1G',
        secure_file_priv: '',
        ...(flavor === 'mysql' && {
          plugin_dir: getPluginDirectory(),
          plugin_load: 'semisync_master.so',
        }),
        ...extra,
      });
    });
    afterEach(() => server.closeConnections());
    afterAll(() => server?.stop());

    test('emits committed changes in order, and only for captured tables', async () => {
      const job = await server.createJob(`${TABLE}; CREATE TABLE skipped LIKE t`);
      job.sink.tables.delete('skipped');
      const before = Date.now();
      const summary = await job.readSummary(`
        INSERT INTO t VALUES (1, 'a'), (2, 'b'); INSERT INTO skipped VALUES (1, 'a');
        CREATE DATABASE other${job.database}; CREATE TABLE other${job.database}.t LIKE t;
        INSERT INTO other${job.database}.t VALUES (9, 'z');
        BEGIN; DELETE FROM t; ROLLBACK;
        UPDATE t SET id = 3 WHERE id = 1; DELETE FROM t WHERE id = 2; TRUNCATE t`);
      expect(summary).toEqual([
        ...['upsert t 1', 'upsert t 2', 'delete t 1', 'upsert t 3', 'delete t 2'],
        'truncated t',
      ]);
      expect(job.reader.commitTime).toBeGreaterThan(before - 1000);
      expect(job.reader.commitTime).toBeLessThanOrEqual(Date.now());
    });

    test('advances across rotations and checksum changes while its tables are idle', async () => {
      const job = await server.createJob(TABLE);
      const start = job.reader.position;
      await job.run(`SET GLOBAL binlog_checksum = NONE; INSERT INTO t VALUES (1, 'a');
        SET GLOBAL binlog_checksum = CRC32; FLUSH BINARY LOGS`);
      expect((await job.source.changeLog.measureLag(start)).lagBytes).toBeGreaterThan(300);
      expect(await job.readSummary()).toEqual(['upsert t 1']);
      await waitUntil(async () => {
        await job.readChanges();
        expect((await job.source.changeLog.measureLag(job.reader.position)).lagBytes).toBe(0);
      });
      const [{ File }] = await job.run('SHOW MASTER STATUS');
      expect(job.reader.position.file).toBe(File);
      await job.readFrom(job.reader.position);
      expect(await job.readSummary("INSERT INTO t VALUES (2, 'b')")).toEqual(['upsert t 2']);
    });

    test('pauses inside a large transaction, and repeats all of it after a restart', async () => {
      const job = await server.createJob(TABLE);
      const start = job.reader.position;
      await job.run(buildBulkInsert("REPEAT('x', 100000)"));
      Object.defineProperty(job.sink, 'isFull', {
        get: () => job.sink.entries.length >= 10,
        configurable: true,
      });
      while (!job.sink.isFull) await job.reader.read(100);
      expect(job.sink.entries).toHaveLength(10);
      expect(job.reader.inTransaction).toBe(true);
      expect(job.reader.position.gtids).toBe(start.gtids);
      Object.defineProperty(job.sink, 'isFull', { value: false });
      job.sink.entries.length = 0;
      await job.readFrom(job.reader.position);
      expect(new Set(await job.readSummary()).size).toBe(125);
      expect(job.reader.inTransaction).toBe(false);
    });

    test('reads an event larger than 16 MiB', async () => {
      const job = await server.createJob(TABLE);
      const [change] = await job.readChanges("INSERT INTO t VALUES (1, REPEAT('ab', 9000000))");
      expect(change.line.v === 'ab'.repeat(9_000_000)).toBe(true);
    });

    test('reads compressed transactions of any size', async () => {
      if (server.version < 8) return expect(server.version).toBe(5.7);
      const job = await server.createJob(TABLE);
      await job.run(
        flavor === 'mysql'
          ? 'SET binlog_transaction_compression = ON'
          : 'SET GLOBAL log_bin_compress = ON, GLOBAL log_bin_compress_min_len = 10',
      );
      const changes = await job.readChanges(`INSERT INTO t VALUES (1, REPEAT('a', 500));
        ${buildBulkInsert('CONCAT(REPEAT(HEX(RANDOM_BYTES(1000)), 40), REPEAT(RAND(), 500))')}`);
      const rows = await job.run('SELECT id, v FROM t ORDER BY id');
      const lines = changes.map(({ line }) => line).sort((a, b) => a.id - b.id);
      expect(JSON.stringify(lines) === JSON.stringify(rows)).toBe(true);
      expect(await job.readSummary('ALTER TABLE t ADD COLUMN compressed_statement int')).toEqual([
        'altered t',
      ]);
      if (flavor === 'mariadb') await job.run('SET GLOBAL log_bin_compress = OFF');
    });

    if (extra !== GTID_MODE && (flavor === 'mariadb' || MYSQL_VERSION >= 8)) {
      test('does not decompress an oversized row, and stalls only for a captured table', async () => {
        const job = await server.createJob(
          `${TABLE} ENGINE MyISAM; CREATE TABLE skipped (v longblob)`,
        );
        job.sink.tables.delete('skipped');
        const setCompression = (state: string) =>
          job.run(
            flavor === 'mysql'
              ? `SET binlog_transaction_compression = ${state}`
              : `SET GLOBAL log_bin_compress = ${state}`,
          );
        const oversizedValue = `REPEAT(REPEAT('v', 1 << 20), 257)`;
        await setCompression('ON');
        // MySQL compresses events as one stream, so the reader must skip to the next event.
        const first = flavor === 'mysql' ? `INSERT INTO skipped VALUES (${oversizedValue});` : '';
        expect(await job.readSummary(`${first} INSERT INTO t VALUES (1, 'a')`)).toEqual([
          'upsert t 1',
        ]);
        await job.run(`INSERT INTO t VALUES (2, ${oversizedValue})`);
        await setCompression('OFF');
        await expect(job.readChanges()).rejects.toMatchObject({
          reason: 'RowTooLarge',
          table: job.getTableId('t'),
        });
      });
    }

    test('discards logged changes that were rolled back to a savepoint', async () => {
      const job = await server.createJob(
        `${TABLE}; CREATE TABLE m (id int PRIMARY KEY) ENGINE MyISAM`,
      );
      const summary = await job.readSummary(`BEGIN; INSERT INTO t VALUES (1, 'kept'); SAVEPOINT a;
        ${
          flavor === 'mariadb' ? 'INSERT INTO m VALUES (1);' : ''
        } INSERT INTO t VALUES (2, 'undone');
        SAVEPOINT \`b c\`; INSERT INTO t VALUES (3, 'undone'); ROLLBACK TO A;
        INSERT INTO t VALUES (4, 'kept'); COMMIT`);
      expect(summary.filter((change) => change !== 'upsert m 1')).toEqual([
        'upsert t 1',
        'upsert t 4',
      ]);
    });

    // MySQL removes rolled-back rows from the binlog.
    if (flavor === 'mariadb') {
      test('invalidates a table if a rollback exceeds the transaction buffer', async () => {
        const job = await server.createJob(
          `${TABLE}; CREATE TABLE m (id int PRIMARY KEY) ENGINE MyISAM`,
        );
        const summary = await job.readSummary(`BEGIN; INSERT INTO t VALUES (1, 'kept'); SAVEPOINT a;
        INSERT INTO m VALUES (1); ${buildBulkInsert("REPEAT('x', 50000)")};
        ROLLBACK TO a; COMMIT`);
        expect(summary.pop()).toBe('invalidated t');
      });
    }

    test('emits an XA transaction at its commit, even across a restart', async () => {
      const job = await server.createJob(TABLE);
      const [first, second] = [
        await server.openSession(job.database),
        await server.openSession(job.database),
      ];
      await first.run(buildXaPrepare('a', 1));
      await second.run(buildXaPrepare('b', 2));
      expect(await job.readSummary("INSERT INTO t VALUES (3, 'x')")).toEqual(['upsert t 3']);
      await job.readFrom(job.reader.position);
      await second.run("XA ROLLBACK 'b'");
      await first.run("XA COMMIT 'a'");
      await first.run(`${buildXaPrepare('c', 4)}; XA COMMIT 'c';
        XA START 'd'; INSERT INTO t VALUES (5, 'x'); XA END 'd'; XA COMMIT 'd' ONE PHASE`);
      expect(await job.readSummary()).toEqual(['upsert t 1', 'upsert t 4', 'upsert t 5']);
      expect(job.reader.position.xa).toBeUndefined();

      await first.run(buildXaPrepare('e', 6));
      await job.readFrom(await job.source.changeLog.resolveStartPosition('latest'));
      await first.run("XA COMMIT 'e'");
      expect(await job.readSummary()).toEqual(['invalidated t']);
    });

    test('invalidates tables after writes that were logged as statements', async () => {
      const job = await server.createJob(`${TABLE}; CREATE TABLE inbox (id int PRIMARY KEY);
        CREATE TRIGGER pass AFTER INSERT ON inbox FOR EACH ROW INSERT INTO t VALUES (NEW.id, 'x')`);
      job.sink.tables.delete('inbox');
      const table = job.sink.tables.get('t');
      const directory = fs.mkdtempSync(path.join(os.tmpdir(), 'load-'));
      fs.writeFileSync(path.join(directory, 'rows'), '7\tloaded\n');
      await job.run('SET binlog_format = STATEMENT');
      try {
        for (const write of [
          'INSERT INTO inbox VALUES (1)',
          "UPDATE t SET v = 'y'",
          `LOAD DATA INFILE '${directory}/rows' INTO TABLE t`,
          'DELETE FROM t WHERE id = 1',
        ]) {
          expect(await job.readSummary(write), write).toEqual(['invalidated t']);
          job.sink.tables.set('t', table);
        }
      } finally {
        fs.rmSync(directory, { recursive: true });
      }
      const checksum = `CREATE DATABASE percona; CREATE TABLE percona.checksums (n int);
        REPLACE INTO percona.checksums SELECT COUNT(*) FROM t`;
      expect(await job.readSummary(checksum)).toEqual([]);
    });

    // MariaDB's binlog does not record which databases a statement accessed.
    if (flavor === 'mysql') {
      test('invalidates tables that a statement in another database modifies indirectly', async () => {
        const job = await server.createJob(`${TABLE}; CREATE TABLE parent (id int PRIMARY KEY);
          CREATE TABLE child (id int PRIMARY KEY, FOREIGN KEY (id) REFERENCES parent (id))`);
        const table = job.sink.tables.get('t');
        job.sink.tables.clear();
        const [t, parent] = [`${job.database}.t`, `${job.database}.parent`];
        await job.run(`CREATE DATABASE x${job.database}; USE x${job.database};
          CREATE TABLE plain (id int); CREATE TABLE inbox LIKE plain; CREATE TABLE keyed LIKE plain;
          CREATE TRIGGER a AFTER INSERT ON inbox FOR EACH ROW INSERT INTO ${t} VALUES (NEW.id, 'x');
          CREATE TRIGGER b AFTER INSERT ON keyed FOR EACH ROW INSERT INTO ${parent} VALUES (NEW.id);
          CREATE VIEW v AS SELECT * FROM ${t};
          CREATE FUNCTION f() RETURNS int DETERMINISTIC BEGIN DELETE FROM ${t}; RETURN 1; END;
          SET binlog_format = STATEMENT, time_zone = '+01:00', auto_increment_increment = 2`);
        for (const [write, expected] of [
          ['INSERT INTO plain VALUES (HOUR(NOW()))', []],
          ['INSERT INTO inbox VALUES (LENGTH(CURRENT_USER()) + HOUR(NOW()))', ['invalidated t']],
          // A write to a table that a foreign key references is logged without a database list.
          ['INSERT INTO keyed VALUES (1)', []],
          ['UPDATE v, plain SET v.id = v.id + 100', ['invalidated t']],
          ['DO f()', ['invalidated t']],
        ] as const) {
          job.sink.tables.set('t', table);
          expect(await job.readSummary(write), write).toEqual(expected);
        }
      });
    }

    test('invalidates every table after the server failed to log a write', async () => {
      const job = await server.createJob(`${TABLE} ENGINE MyISAM`);
      const [{ size }] = await job.run('SELECT CAST(@@max_binlog_stmt_cache_size AS CHAR) size');
      await job.run(
        'SET GLOBAL binlog_stmt_cache_size = 4096, GLOBAL max_binlog_stmt_cache_size = 4096',
      );
      const writer = await server.openSession(job.database);
      await expect(writer.run(buildBulkInsert("REPEAT('x', 1000)"))).rejects.toMatchObject({
        errno: 1705,
      });
      await job.run(`SET GLOBAL max_binlog_stmt_cache_size = ${size}`);
      expect(await job.readSummary()).toContain('invalidated t');
    });

    test('stalls before an event that is corrupt or of an unknown type', async () => {
      const job = await server.createJob(TABLE);
      for (const [checksum, byte, cause] of [
        ['NONE', 4, /unknown type 99|invalid event/i],
        ['CRC32', 25, /checksum/],
      ] as const) {
        await job.reader.close();
        await job.run(`SET GLOBAL binlog_checksum = ${checksum}`);
        const start = await job.source.changeLog.resolveStartPosition('latest');
        await job.run("REPLACE INTO t VALUES (1, 'a'); FLUSH BINARY LOGS");
        const events = await job.run(`SHOW BINLOG EVENTS IN '${start.file}' FROM ${start.pos}`);
        const { Pos } = events.find(
          ({ Event_type }) => Event_type.includes('_rows') && !Event_type.includes('Annotate'),
        );
        const file = fs.openSync(path.join(server.database.dataDirectory, start.file), 'r+');
        fs.writeSync(file, Buffer.of(99), 0, 1, Pos + byte);
        fs.closeSync(file);
        await expect(job.readFrom(start).then(() => job.readChanges())).rejects.toMatchObject({
          reason: 'LogUnreadable',
          message: expect.stringMatching(cause),
        });
        expect(job.sink.entries).toEqual([]);
        await job.run(`DELETE FROM t`);
      }
    });

    test('waits until a commit in the binlog is visible to queries', async () => {
      const job = await server.createJob(TABLE);
      const admin = await server.openSession();
      // The blocked commit also exceeds max_binlog_size.
      await admin.run(`SET GLOBAL max_binlog_size = 4096, GLOBAL rpl_semi_sync_master_timeout = 600000,
        GLOBAL rpl_semi_sync_master_wait_point = AFTER_SYNC, GLOBAL rpl_semi_sync_master_enabled = ON`);
      const committing = job.run("INSERT INTO t VALUES (1, REPEAT('x', 5000))");
      const table = captureTable(job.sink.tables.get('t').source);
      let waits: Promise<unknown[]>[];
      try {
        while (job.sink.entries.length === 0) await job.reader.read(100);
        expect(await readTable(job.source, table)).toEqual([]);
        const other = await server.open(job.database);
        waits = [
          job.reader.waitUntilVisible().then(() => readTable(job.source, table)),
          other.changeLog.getCurrentPosition().then(() => readTable(other, table)),
        ];
        await sleep(300);
      } finally {
        await admin.run('SET GLOBAL rpl_semi_sync_master_enabled = OFF');
        await admin.run('SET GLOBAL max_binlog_size = 1073741824');
      }
      await committing;
      for (const rows of await Promise.all(waits)) expect(rows).toHaveLength(1);
    });

    test('after an XA COMMIT, waits for prepared transactions until a timeout', async () => {
      const job = await server.createJob(TABLE);
      const other = await server.openSession(job.database);
      await other.run(buildXaPrepare('undecided', 1));
      await job.run(`${buildXaPrepare('a', 2)}; XA COMMIT 'a'`);
      while (job.sink.entries.length === 0) await job.reader.read(100);
      const before = Date.now();
      await job.reader.waitUntilVisible();
      expect(Date.now() - before).toBeGreaterThan(500);
      await other.run("XA ROLLBACK 'undecided'");
    });

    if (extra === GTID_MODE) {
      test('waits for an owned GTID while GTIDs of other servers are acquired and released', async () => {
        const job = await server.createJob(TABLE);
        const acquireGtid = async (digit: string) => {
          const { run } = await server.openSession();
          await run(
            `SET gtid_next = '${'xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx'.replaceAll('x', digit)}:1'`,
          );
          return () => run("ROLLBACK; SET gtid_next = 'AUTOMATIC'");
        };
        const releaseFirst = await acquireGtid('1');
        let isVisible = false;
        const visibilityWait = (await server.open(job.database)).changeLog
          .getCurrentPosition()
          .then(() => (isVisible = true));
        await sleep(100);
        const releaseSecond = await acquireGtid('2');
        await sleep(400);
        expect(isVisible).toBe(false);
        await releaseFirst();
        await releaseSecond();
        await visibilityWait;
      });
    }

    test('confirms visibility on a server that always has a commit in progress', async () => {
      const job = await server.createJob('CREATE TABLE t (id int AUTO_INCREMENT PRIMARY KEY)');
      const buildCommitDelaySql = (microseconds: number) =>
        flavor === 'mysql'
          ? `SET GLOBAL binlog_group_commit_sync_delay = ${microseconds}`
          : `SET GLOBAL binlog_commit_wait_count = ${microseconds}, GLOBAL binlog_commit_wait_usec = ${microseconds}`;
      await job.run(buildCommitDelaySql(20_000));
      let isWriting = true;
      const writers = [0, 1, 2, 3, 4, 5].map(async () => {
        const { run } = await server.openSession(job.database);
        while (isWriting) await run('INSERT INTO t VALUES ()');
      });
      try {
        for (let round = 0; round < 5; round++) {
          while (job.sink.entries.length === 0) await job.reader.read(100);
          const logged = job.sink.entries.splice(0).map(({ line }) => line.id);
          await job.reader.waitUntilVisible();
          const rows = await readTable(job.source, job.sink.tables.get('t'));
          expect(rows.map(({ id }) => id)).toEqual(expect.arrayContaining(logged));
        }
      } finally {
        isWriting = false;
        await Promise.all(writers);
        await job.run(buildCommitDelaySql(0));
      }
    });

    test('starts at a file offset or GTID set, and rejects invalid offsets', async () => {
      const job = await server.createJob(TABLE);
      await job.run("FLUSH BINARY LOGS; INSERT INTO t VALUES (1, 'a')");
      const [{ File: file, Position: pos }] = await job.run('SHOW MASTER STATUS');
      const offset = job.source.positions.formatOffset(
        await job.source.changeLog.getCurrentPosition(),
      );
      await job.run("INSERT INTO t VALUES (2, 'b'); INSERT INTO t VALUES (3, 'c')");
      const [, { Pos: midTransactionOffset }] = await job.run(
        `SHOW BINLOG EVENTS IN '${file}' FROM ${pos}`,
      );
      for (const text of [
        offset,
        JSON.stringify({ file, pos }),
        JSON.stringify({ file, pos: String(midTransactionOffset), kind: 'SPECIFIC', gtids: '' }),
      ]) {
        await job.readFrom(await job.source.changeLog.resolveStartPosition(text));
        expect(await job.readSummary(), text).toEqual(['upsert t 2', 'upsert t 3']);
        expect(job.reader.position.gtids).toBe(
          (await job.source.changeLog.getCurrentPosition()).gtids,
        );
      }
      for (const invalidOffset of [
        { file, pos: pos + 1 },
        { file, pos: 1e9 },
        { file: 'other.000001', pos },
        { gtids: 'nonsense' },
        { lsn: '1' },
      ]) {
        await expect(
          job.source.changeLog.resolveStartPosition(JSON.stringify(invalidOffset)),
        ).rejects.toMatchObject({
          reason: 'InvalidOffset',
        });
      }
    });

    test('invalidates a table whose old rows would be decoded with a newer schema', async () => {
      const job = await server.createJob('CREATE TABLE t (id int PRIMARY KEY, a int, b int)');
      const start = job.reader.position;
      await job.run('INSERT INTO t VALUES (1, 2, 3); ALTER TABLE t MODIFY b int AFTER id');
      await job.captureAllTables();
      await job.readFrom(start);
      expect((await job.readSummary()).pop()).toBe('invalidated t');

      await job.run('ALTER TABLE t DROP a');
      await job.captureAllTables();
      await job.readFrom(start);
      expect(await job.readSummary()).toEqual(['invalidated t']);
    });

    test('reports a server ID conflict, and selects an unused ID from a range', async () => {
      const job = await server.createJob(TABLE, { serverId: '5400' });
      const openReader = async (serverId: string) => {
        const source = await server.open(job.database, { serverId }, `other ${serverId}`);
        return source.changeLog.openReader(await source.changeLog.getCurrentPosition(), job.sink);
      };
      const conflict = { reason: 'ServerIdInUse' };
      if (flavor === 'mysql') {
        await expect(openReader('5400')).rejects.toMatchObject(conflict);
        await openReader('5400-5401');
        expect(await job.readSummary("INSERT INTO t VALUES (1, 'a')")).toEqual(['upsert t 1']);
      } else {
        await openReader('5400');
        await expect(job.readChanges("INSERT INTO t VALUES (1, 'a')")).rejects.toMatchObject(
          conflict,
        );
      }
    });

    test('reports every invalid setting and missing grant together, each with its fix', async () => {
      const job = await server.createJob(TABLE);
      const tables = await job.source.catalog.describeTables([job.getTableId('t')]);
      expect(await job.source.catalog.validateServer(tables, true)).toEqual([]);
      await job.run(`CREATE USER weak IDENTIFIED BY 'reader-secret'; GRANT SELECT (id) ON t TO weak;
        SET GLOBAL binlog_format = MIXED, GLOBAL binlog_row_image = MINIMAL`);
      try {
        const unprivilegedSource = await server.open(job.database, { user: 'weak' });
        const problems = await unprivilegedSource.catalog.validateServer(
          await unprivilegedSource.catalog.describeTables([job.getTableId('t')]),
          true,
        );
        expect(problems.map(({ message }) => message)).toEqual([
          expect.stringContaining(`GRANT SELECT ON \`${job.database}\`.\`t\` TO 'weak'@'%';`),
          expect.stringContaining('binlog_format = ROW'),
          expect.stringContaining('binlog_row_image = FULL'),
          expect.stringContaining("GRANT REPLICATION CLIENT ON *.* TO 'weak'@'%';"),
          expect.stringContaining("GRANT REPLICATION SLAVE ON *.* TO 'weak'@'%';"),
        ]);
        expect(await unprivilegedSource.catalog.validateServer([], false)).toEqual([]);
      } finally {
        await job.run('SET GLOBAL binlog_format = ROW, GLOBAL binlog_row_image = FULL');
      }
      const warningReasons = (await job.source.catalog.getWarnings()).map(({ reason }) => reason);
      expect(warningReasons).toEqual([
        ...(title === 'MySQL' ? ['NoGtids'] : []),
        'BinlogNotSynced',
      ]);
    });

    test('resumes after the server restarts', async () => {
      const job = await server.createJob(TABLE);
      await job.readChanges("INSERT INTO t VALUES (1, 'a')");
      await job.run("INSERT INTO t VALUES (2, 'b')");
      const { position } = job.reader;
      await server.database.restart();
      const failure = await waitUntil(() =>
        job.reader.read(100).then(
          () => Promise.reject(new Error('The reader has not failed')),
          (error) => error,
        ),
      );
      expect(failure?.reason).toBeUndefined();
      job.sink.entries.length = 0;
      await (await server.openSession(job.database)).run("INSERT INTO t VALUES (3, 'c')");
      job.source = await server.open(job.database);
      await job.readFrom(position);
      expect(await job.readSummary()).toEqual(['upsert t 2', 'upsert t 3']);
    });

    test('stalls at a purged position, and starts at the earliest retained one', async () => {
      const job = await server.createJob(TABLE);
      const { position } = job.reader;
      await job.reader.close();
      await job.run(
        "INSERT INTO t VALUES (1, 'a'); FLUSH BINARY LOGS; INSERT INTO t VALUES (2, 'b')",
      );
      const [{ File }] = await job.run('SHOW MASTER STATUS');
      await waitUntil(async () => {
        await job.run(`PURGE BINARY LOGS TO '${File}'`);
        expect(await job.run('SHOW BINARY LOGS')).toHaveLength(1);
      });
      await expect(job.readFrom(position)).rejects.toMatchObject({
        reason: 'PositionLost',
        message: expect.stringContaining('Resync'),
      });
      await job.readFrom(await job.source.changeLog.resolveStartPosition('earliest'));
      expect(await job.readSummary()).toEqual(['upsert t 2']);
    });

    test('stalls after a reset, even when the new log has grown past the position', async () => {
      const admin = await server.openSession();
      await admin.run('RESET MASTER');
      const job = await server.createJob(TABLE);
      const { position } = job.reader;
      await job.readChanges('FLUSH BINARY LOGS');
      const inLaterFile = job.reader.position;
      await job.reader.close();
      await waitUntil(async () => {
        expect(Date.now() / 1000).toBeGreaterThan(Number(position.fileTime) + 1.1);
        await admin.run('RESET MASTER');
      });
      for (const id of [1, 2, 3, 4])
        await job.run(`INSERT INTO t VALUES (${id}, REPEAT('x', 999))`);
      for (const lostPosition of [position, inLaterFile]) {
        await expect(job.readFrom(lostPosition)).rejects.toMatchObject({ reason: 'PositionLost' });
      }
    });
  });
}
