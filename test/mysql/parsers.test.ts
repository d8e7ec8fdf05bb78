import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { decompressTransaction } from '../../src/cdc/mysql/binlog/compression';
import { computeCrc32 } from '../../src/cdc/mysql/binlog/crc32';
import { readQuery } from '../../src/cdc/mysql/binlog/query-event';
import { defineColumn } from '../../src/cdc/mysql/column-types';
import { parseStatement, isTransactionControl } from '../../src/cdc/mysql/ddl/statement';
import { createTableEvents } from '../../src/cdc/mysql/ddl/table-events';
import { MysqlGtids, parseGtids } from '../../src/cdc/mysql/gtid';
import { parseOffset, isAtOrAfter } from '../../src/cdc/mysql/position';

const UUID = '3e11fa47-71ca-11e1-9e33-c80aa9429562';
const seededOptions = { seed: 20220701, numRuns: 3000 };

describe('GTID sets', () => {
  test('contain exactly the specified numbers, for any order and overlap of ranges', () => {
    const range = fc.tuple(fc.integer({ min: 1, max: 40 }), fc.nat(4));
    const property = fc.property(fc.array(range, { minLength: 1 }), (ranges) => {
      const text = ranges
        .map(([first, extraCount]) => `${UUID}:${first}-${first + extraCount}`)
        .join();
      const set = parseGtids('mysql', parseGtids('mysql', text).toString());
      for (let number = 1; number < 46; number++) {
        const isIncluded = ranges.some(
          ([first, extraCount]) => number >= first && number <= first + extraCount,
        );
        if (set.contains(parseGtids('mysql', `${UUID}:${number}`)) !== isIncluded) return false;
      }
      return true;
    });
    expect(fc.check(property, { ...seededOptions, numRuns: 300 }).counterexample).toBeNull();
  });

  test('distinguish MySQL 8.3 tags in text, events and file headers', () => {
    // Recorded from MySQL 8.4.2: two transactions, and the header of the file after them.
    const [first, second, header] = [
      '84583d6b2a010000004c000000510200000000026a0000000260d1027c48129422c903d1024404f10300000002040806066d696708040a080c7fc5c4f0cf586406103d041293d009',
      '85583d6b2a0100000065000000790300000000029c00000002a902a902a902a902ed02ed023103310375037503b903b903b903b903fd0302041f009e2926080618615f6c6f6e675f7461675f3108040a0c0c7fd439f5cf58640610a1041293d009',
      '85583d6b2301000000a9000000280100008000010300000000000130b43e24094a11f2b42202fc000000010001000000000000000100000000000000050000000000000030b43e24094a11f2b42202fc00000001066d6967010000000000000001000000000000000300000000000000aaaaaaaabbbbccccddddeeeeeeeeff0118615f6c6f6e675f7461675f310100000000000000003c534c10000000013c534c10000000',
    ].map((hex) => Buffer.from(hex, 'hex'));
    const serverUuid = '30b43e24-094a-11f2-b422-02fc00000001';
    const executed = `${serverUuid}:1-4:mig:1-2,aaaaaaaa-bbbb-cccc-dddd-eeeeeeeeff01:a_long_tag_1:70000000000`;

    const fromEvents = new MysqlGtids(`${serverUuid}:MIG:1,${serverUuid}:1-4`);
    expect(fromEvents.contains(new MysqlGtids(`${serverUuid}:mig:2`))).toBe(false);
    for (const event of [first, second]) fromEvents.addEvent(event);
    const fromHeader = new MysqlGtids('');
    fromHeader.addFileHeader(header);
    expect([fromEvents, fromHeader, new MysqlGtids(executed)].map(String)).toEqual(
      Array(3).fill(executed),
    );
    expect(fromEvents.encode()).toEqual(header.subarray(19));
    expect(() => new MysqlGtids(`${serverUuid}:1:mig`)).toThrow(SyntaxError);
  });

  test('are parsed regardless of letter case, whitespace and order', () => {
    const gtids = ` ${UUID.toUpperCase()}:4-5:1-3,\\n${UUID}:7\n`;
    expect(parseOffset('mysql', JSON.stringify({ gtids }))).toEqual({ gtids: `${UUID}:1-5:7` });
    expect(parseOffset('mariadb', '{"gtids":"1-2-7, 0-1-9"}')).toEqual({ gtids: '0-1-9,1-2-7' });
    expect(() => parseOffset('mysql', '{"gtids":"0-1-9"}')).toThrow('UUID:1-5');
  });
});

test('binlog files are ordered by number, also past six digits', () => {
  const createPosition = (file: string, pos: string) => ({ server: '1', file, pos });
  expect(
    isAtOrAfter('mysql', createPosition('b.1000000', '4'), createPosition('b.999999', '900')),
  ).toBe(true);
  expect(
    isAtOrAfter('mysql', createPosition('b.000001', '99'), createPosition('b.000001', '100')),
  ).toBe(false);
});

test('the checksum is the standard CRC-32', () => {
  expect(computeCrc32(Buffer.from('_123456789'), 1, 10) >>> 0).toBe(0xcbf43926);
});

describe('statements', () => {
  const context = { flavor: 'mysql', database: 'db', sqlMode: 0, tinyInt1isBit: false } as const;
  const createColumn = (name: string, id: number) =>
    defineColumn({ id, name, columnType: 'int', nullable: false }, context);
  const table = {
    schema: 'db',
    name: 't',
    columns: ['id', 'a', 'b'].map(createColumn),
    key: ['id'],
    detail: { charset: 'utf8mb4', keyIndex: { primary: true, prefixed: false, descending: [] } },
  };

  function getTableEvents(sql: string, database = 'db') {
    const statement = parseStatement(sql, { ...context, database });
    if (isTransactionControl(statement)) return [];
    const events = createTableEvents(statement, context, {
      isJobDatabase: (name) => name === 'db',
      resolveTableName: ({ database, name }) =>
        database === 'db' ? { schema: database, name } : undefined,
      getCapturedTable: ({ name }) => (name === 't' ? table : undefined),
      listCapturedTables: () => [table],
      isOnlineDdlTable: () => false,
      isSchemaAhead: () => false,
    });
    return events.map(({ kind, table }) => `${kind} ${table.name}`);
  }

  test('that are unsupported invalidate only a table that they name', () => {
    for (const sql of [
      'ALTER TABLE ? FROBNICATE a',
      'ALTER TABLE ? ADD c hologram',
      "ALTER TABLE ? ADD c enum(x'41')",
      "ALTER TABLE ? COMMENT 'never closed",
      'ALTER TABLE ? ADD a int',
      'ALTER TABLE ? DROP id',
      'ALTER IGNORE TABLE ? ADD UNIQUE (a)',
      'ALTER TABLE ? ADD SYSTEM VERSIONING',
      'ALTER TABLE ? IMPORT TABLESPACE',
      'REPAIR TABLE ?',
    ]) {
      expect(getTableEvents(sql.replace('?', 't')), sql).toEqual(['invalidated t']);
      expect(getTableEvents(sql.replace('?', 'other')), sql).toEqual([]);
      expect(getTableEvents(sql.replace('?', 'elsewhere.t')), sql).toEqual([]);
    }
  });

  test('that write are classified by their target database', () => {
    expect(getTableEvents('UPDATE x JOIN db.y ON x.a = y.a SET y.b = 1', 'x')).toEqual([
      'invalidated t',
    ]);
    expect(getTableEvents('SELECT `db`.`f`(1)', '')).toEqual(['invalidated t']);
    expect(getTableEvents('ANALYZE FORMAT=JSON DELETE FROM t')).toEqual(['invalidated t']);
    expect(getTableEvents('ANALYZE TABLE t')).toEqual([]);
    expect(getTableEvents('DELETE FROM mysql.rds_heartbeat2 WHERE id = 1')).toEqual([]);
    expect(getTableEvents('REPLACE INTO percona.checksums SELECT 1 FROM db.t')).toEqual([]);
  });

  test('never hang or throw on malformed input', () => {
    const samples = [
      "ALTER TABLE db . t ADD ( c enum ( 'x' ) NOT NULL , d text ( 9 ) ) , CHANGE a z int AFTER b",
      'ALTER TABLE t DROP PRIMARY KEY , ADD CONSTRAINT k PRIMARY KEY ( a ) , RENAME TO u',
      'ALTER TABLE t ADD FOREIGN KEY ( a ) REFERENCES p ( id ) ON DELETE SET NULL , ENGINE = x',
      'ALTER TABLE t CONVERT TO CHARSET gbk , REORGANIZE PARTITION p INTO ( VALUES IN ( 1 ) )',
      'SET STATEMENT a = 1 FOR RENAME TABLE t TO u , u TO t /*! ; */ REMOVE PARTITIONING',
      "LOAD DATA INFILE 'x' INTO TABLE t ` \" ORDER BY PARTITION BY",
    ].map((sql) => sql.split(' '));
    const edit = fc.tuple(fc.nat(30), fc.nat(3), fc.constantFrom(...samples.flat(), ''));
    const property = fc.property(fc.constantFrom(...samples), fc.array(edit), (sample, edits) => {
      const words = [...sample];
      for (const [index, removed, word] of edits) words.splice(index, removed, word);
      return Array.isArray(getTableEvents(words.join(' ')));
    });
    expect(fc.check(property, seededOptions)).toMatchObject({ failed: false });
  });

  test('with many thousands of clauses or values are parsed completely', () => {
    expect(getTableEvents(`INSERT INTO t VALUES ${'(1),'.repeat(500_000)}(1)`)).toEqual([
      'invalidated t',
    ]);
    expect(getTableEvents(`ALTER TABLE t ${'x (,'.repeat(30_000)}`)).toEqual(['invalidated t']);
  });
});

test('parsing a corrupt event returns or throws, and never hangs', () => {
  const createHeader = (size: number) =>
    Buffer.from([...Array(9).fill(0), size, ...Array(9).fill(0)]);
  const inner = Buffer.concat([createHeader(20), Buffer.of(1), createHeader(19)]);
  const uncompressed = Buffer.of(2, 3, 0xfc, 255, 0, 3, 1, inner.length, 0);
  const payload = Buffer.concat([createHeader(0), uncompressed, inner]);
  const query = Buffer.concat([
    createHeader(0),
    Buffer.from('0000000000000000' + '0200000c00' + '0000000000' + '04210021002100', 'hex'),
    Buffer.from('db\0DROP TABLE t'),
  ]);
  expect([...decompressTransaction(payload)].map(({ length }) => length)).toEqual([20, 19]);
  expect(readQuery(query)).toMatchObject({ database: 'db', clientCollationId: 33 });

  const edits = fc.array(fc.tuple(fc.nat(70), fc.nat(255)), { maxLength: 4 });
  const property = fc.property(edits, fc.integer({ min: 19, max: 120 }), (changes, length) => {
    for (const [event, parse] of [
      [payload, (bytes: Buffer) => [...decompressTransaction(bytes)]],
      [payload, (bytes: Buffer) => parseGtids('mysql', '').addFileHeader(bytes)],
      [payload, (bytes: Buffer) => parseGtids('mariadb', '').addFileHeader(bytes)],
      [query, readQuery],
    ] as const) {
      const bytes = Buffer.from(event.subarray(0, length));
      for (const [index, value] of changes) bytes[index] = value;
      try {
        parse(bytes);
      } catch (error) {
        if (!(error instanceof Error)) return false;
      }
    }
    return true;
  });
  expect(fc.check(property, seededOptions)).toMatchObject({ failed: false });
});
