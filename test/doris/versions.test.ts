import fc from 'fast-check';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { JsonWriter } from '../../src/cdc/json-writer';
import { InvalidRowError, Row, RowEncoder } from '../../src/cdc/row-encoder';
import { DELETE_SIGN } from '../../src/common/column-type';
import { detectCapabilities } from '../../src/doris/capabilities';
import * as ddl from '../../src/doris/ddl';
import { validateName, quoteTableName } from '../../src/doris/names';
import { waitForSchemaChange } from '../../src/doris/schema-change';
import { validateTargetTable } from '../../src/doris/table-validation';
import { describeTable, listTables, resolveStoredColumns } from '../../src/doris/tables';
import { createCapturedTable } from '../../src/worker/sinks/target-columns';
import { createTableMapping } from '../../src/worker/tables/table-mapping';
import { startDoris } from '../stack';
import {
  connectToDoris,
  executeStatements,
  catchRejection,
  createKeyColumn,
  loadRows,
  createTestTable,
  openLoad,
  createValueColumn,
} from './support';

const COLUMNS = [
  createValueColumn('big', { kind: 'largeint' }),
  createKeyColumn('id', { kind: 'string' }),
  createValueColumn('amount', { kind: 'decimal', precision: 38, scale: 12 }),
  createValueColumn('price', { kind: 'decimal', precision: 18, scale: 9 }),
  createValueColumn('whole', { kind: 'decimal', precision: 12, scale: 0 }),
  createValueColumn('small', { kind: 'decimal', precision: 9, scale: 2 }),
  createValueColumn('at', { kind: 'datetime', precision: 6 }),
  createValueColumn('day', { kind: 'date' }),
  createValueColumn('body', { kind: 'string' }),
  createValueColumn('doc', { kind: 'json' }),
  createValueColumn('tags', { kind: 'array', element: { kind: 'int' } }),
];
const ROW = {
  id: '键😀',
  big: '18446744073709551615',
  amount: '12345678901234567890123456.123456789012',
  price: '123456789.123456789',
  whole: '123456789012',
  small: '1.50',
  at: '2022-07-01 01:02:03.123456',
  day: '2022-07-01',
  body: 'a\n"b"\t\\N',
};

describe.each([
  ['1.1', {}],
  ['1.2', {}],
  ['2.0', {}],
  ['2.1', {}],
  ['4.x', { computeGroups: ['first', 'etl'] }],
])('on the profile of Doris %s', (version, options) => {
  let server;
  let doris;
  beforeAll(async () => {
    server = await startDoris({ version, schemaChangeMs: 50, ...options });
    doris = await connectToDoris(server, { computeGroup: options.computeGroups?.[1] });
  });
  afterAll(async () => {
    await doris.close();
    await server.stop();
  });

  test('a created table has the requested schema, preserves every digit, and applies deletes', async () => {
    const name = await createTestTable(doris, COLUMNS);
    const stored = resolveStoredColumns(doris.capabilities, COLUMNS);
    const table = await describeTable(doris, name);
    expect(table).toMatchObject({
      model: 'unique',
      comment: "ours, 'it' \\",
      hasSequenceColumn: false,
    });
    expect(table.columns).toMatchObject([stored[1], stored[0], ...stored.slice(2)]);
    expect(validateTargetTable(table, stored)).toEqual([]);

    await loadRows(doris, name, [ROW, { ...ROW, id: 'gone' }]);
    await loadRows(doris, name, [{ id: 'gone', [DELETE_SIGN]: 1 }]);
    expect(await doris.query(`SELECT * FROM ${quoteTableName(name)}`)).toEqual([
      { ...ROW, doc: null, tags: null },
    ]);
    const groups = (await server.control.listTransactions()).map(
      ({ computeGroup }) => computeGroup,
    );
    expect([...new Set(groups)]).toEqual([options.computeGroups?.[1]]);
  });

  test('every schema change is accepted, and awaited until it completes', async () => {
    const { capabilities } = doris;
    const name = await createTestTable(doris, [
      createKeyColumn('id'),
      createValueColumn('a'),
      createValueColumn('b'),
    ]);
    await loadRows(doris, name, [{ id: 1, a: 2, b: 3 }]);
    for (const sql of [
      ddl.buildAddColumn(
        capabilities,
        name,
        createValueColumn('c', { kind: 'varchar', bytes: 8 }),
        'id',
      ),
      ddl.buildModifyColumn(capabilities, name, createValueColumn('a', { kind: 'bigint' })),
      ddl.buildDropColumn(name, 'b'),
      ddl.buildReorderColumns(name, ['id', 'a', 'c']),
      ...(capabilities.lightSchemaChange ? [ddl.buildRenameColumn(name, 'c', 'd')] : []),
    ]) {
      await executeStatements(doris, sql);
      await waitForSchemaChange(doris, name, new AbortController().signal);
    }
    const { columns } = await describeTable(doris, name);
    expect(columns.map((column) => `${column.name} ${column.type.kind}`)).toEqual([
      'id int',
      'a bigint',
      `${capabilities.lightSchemaChange ? 'd' : 'c'} varchar`,
    ]);
  });

  test('tables can be swapped, renamed, truncated and dropped', async () => {
    const name = await createTestTable(doris, [createKeyColumn('id')]);
    const [shadow, renamed] = ['shadow', 'renamed'].map((table) => ({ ...name, table }));
    await executeStatements(
      doris,
      `CREATE TABLE ${quoteTableName(shadow)} LIKE ${quoteTableName(name)}`,
      ddl.buildModifyComment(doris.capabilities, shadow, 'new'),
    );
    await loadRows(doris, shadow, [{ id: 7 }]);
    await executeStatements(
      doris,
      ddl.buildReplaceTable(name, 'shadow'),
      ddl.buildRenameTable(name, 'renamed'),
    );
    expect(await listTables(doris, name.database)).toEqual(
      new Map([['renamed', expect.objectContaining({ comment: 'new', isOlap: true })]]),
    );
    expect(await doris.query(`SELECT id FROM ${quoteTableName(renamed)}`)).toEqual([{ id: '7' }]);
    await executeStatements(doris, ddl.buildTruncateTable(renamed));
    expect(await doris.query(`SELECT id FROM ${quoteTableName(renamed)}`)).toEqual([]);
    await executeStatements(doris, ddl.buildDropTable(renamed));
    expect(await describeTable(doris, renamed)).toBeUndefined();
    expect(await listTables(doris, 'absent')).toBeUndefined();
  });

  test('purged rows are not in the recycle bin, and dropped rows are', async () => {
    const { capabilities } = doris;
    const name = await createTestTable(doris, [createKeyColumn('id')]);
    const shadow = { ...name, table: 'shadow' };
    const countRecycledRows = async () =>
      (await server.control.listRecycleBin())
        .filter(({ database }) => database === name.database)
        .reduce((sum, { rowCount }) => sum + rowCount, 0);
    const createTable = async () => {
      await executeStatements(
        doris,
        `CREATE TABLE ${quoteTableName(shadow)} LIKE ${quoteTableName(name)}`,
      );
      await loadRows(doris, shadow, [{ id: 1 }]);
    };
    await createTable();
    await loadRows(doris, name, [{ id: 1 }]);
    await executeStatements(
      doris,
      ddl.appendForce(capabilities, ddl.buildReplaceTable(name, 'shadow')),
    );
    await createTable();
    await executeStatements(
      doris,
      ddl.buildForceTruncateTable(capabilities, shadow),
      ddl.buildForceDropTable(shadow),
    );
    expect(await countRecycledRows()).toBe(0);
    await createTable();
    await executeStatements(doris, ddl.buildTruncateTable(name), ddl.buildDropTable(shadow));
    expect(await countRecycledRows()).toBe(capabilities.recyclesReplacedRows ? 2 : 1);
  });

  test('every name that passes validation can be created and loaded', async () => {
    const filterValidNames = (kind, names) =>
      names.filter((name) => !validateName(doris.capabilities, kind, name));
    const columns = filterValidNames('column', [
      'Order',
      '_x',
      '名称',
      'a b',
      'a,"b"',
      '1st',
      'a`b',
      '__DORIS_X',
      'a.b',
      'mv_x',
      "price (€) it's \\ 😀",
      'a\nb',
      'a ',
    ]);
    const [table] = filterValidNames('table', ['a/b', 'a$b', '_1 (é.#?)', '订单-1', 'Orders']);
    const name = await createTestTable(
      doris,
      [createKeyColumn('id'), ...columns.map((column) => createValueColumn(column))],
      {
        table,
      },
    );
    const row = Object.fromEntries(['id', ...columns].map((column) => [column, '1']));
    await loadRows(doris, name, [row]);
    const described = await describeTable(doris, name);
    expect(described.columns.map((column) => column.name)).toEqual(['id', ...columns]);
    const [stored] = await doris.query(`SELECT * FROM ${quoteTableName(name)}`);
    expect(Object.values(stored)).toEqual(Object.values(row));
    expect(columns).toHaveLength({ '1.1': 3, '1.2': 2, '4.x': 9 }[version] ?? 7);
    expect(table).toBe(
      { '1.1': 'Orders', '1.2': 'Orders', '4.x': '_1 (é.#?)' }[version] ?? '订单-1',
    );
  });

  test('text, alone or in an array, is either loaded unchanged or an error row', async () => {
    const text = { kind: 'string' };
    const columns = [
      createKeyColumn('id'),
      createValueColumn('v', text),
      createValueColumn('a', { kind: 'array', element: text }),
    ];
    const name = await createTestTable(doris, columns);
    const source = { name: 't', key: ['id'], columns: columns.map((c, id) => ({ ...c, id })) };
    const limits = { strictMode: true, maxStringBytes: 100 };
    const captured = createCapturedTable(
      createTableMapping({ source, target: name, excludedColumns: {} }),
      await describeTable(doris, name),
      limits,
    );
    const copyBytes = (out, bytes, start, end) => out.writeRaw(bytes, start, end);
    const encoder = new RowEncoder(captured, (_, index) => ({ index, convert: copyBytes }));

    const edgeCaseText = fc.stringOf(fc.constantFrom(...'a ,"\'\\\n[}é'), { maxLength: 6 });
    const samples = fc.sample(fc.array(fc.option(edgeCaseText), { maxLength: 3 }), { seed: 1 });
    const commonValues = [["it's", 'a "b" c', 'two\nlines', 'null', '', null]];
    const rows = [...commonValues, ...samples].map((a, id) => [id, id === 1 ? 'a\0b' : 'v', a]);
    const out = new JsonWriter();
    const acceptedRows = rows.filter((values) => {
      const [row, before] = [new Row(3), out.length];
      values.forEach((cell, at) => {
        row.starts[at] = row.bytes.length;
        row.bytes = Buffer.concat([row.bytes, Buffer.from(JSON.stringify(cell))]);
        row.ends[at] = row.bytes.length;
      });
      try {
        encoder.writeKey(out, row);
        encoder.finishUpsert(out, row);
        return true;
      } catch (error) {
        expect(error).toBeInstanceOf(InvalidRowError);
        out.length = before;
        return false;
      }
    });
    const activeLoad = openLoad(doris, name, { columns: ['id', 'v', 'a', DELETE_SIGN] });
    activeLoad.write(out.bytes.subarray(0, out.length));
    await activeLoad.finish();
    const stored = await doris.query(`SELECT * FROM ${quoteTableName(name)} ORDER BY id`);
    expect(stored.map(({ id, v, a }) => [Number(id), v, JSON.parse(a)])).toEqual(acceptedRows);
    expect(acceptedRows[0]).toBe(rows[0]);
    if (version === '4.x') expect(acceptedRows).toEqual(rows);
  });

  test('an unused label is unknown, and a load into a missing table is TargetTableMissing', async () => {
    const { database } = await createTestTable(doris, [createKeyColumn('id')]);
    expect(await doris.getLabelState(database, 'unused')).toBe('unknown');
    const failure = await catchRejection(
      loadRows(doris, { database, table: 'absent' }, [{ id: 1 }]),
    );
    expect(failure.reason).toBe('TargetTableMissing');
  });

  test('a compute group that does not exist stalls', async () => {
    const attempt = connectToDoris(server, { computeGroup: 'absent' }).then((other) =>
      other.query('SELECT 1').finally(() => other.close()),
    );
    expect(await catchRejection(attempt)).toMatchObject({ reason: 'ComputeGroupUnusable' });
  });
});

test('each connection enables backslash escapes if the cluster disables them', async () => {
  const server = await startDoris({ sqlMode: 'NO_BACKSLASH_ESCAPES,PIPES_AS_CONCAT' });
  const doris = await connectToDoris(server);
  try {
    const variables = await doris.query('SHOW VARIABLES');
    expect(variables.find((row) => row.Variable_name === 'sql_mode').Value).toBe('PIPES_AS_CONCAT');
  } finally {
    await doris.close();
    await server.stop();
  }
});

test('the version is parsed from any build name, and other servers are rejected', () => {
  const detectVersion = detectCapabilities;
  expect(detectVersion('Doris version doris-2.1.11-rc01-97b')).toMatchObject({
    punctuatedNames: true,
    cloud: false,
  });
  expect(detectVersion('Doris version doris-2.0.1-rc01-97b').punctuatedNames).toBe(false);
  expect(detectVersion('doris version doris-0.0.0-trunk (Cloud Mode)')).toMatchObject({
    supportsNonFinite: true,
    cloud: true,
  });
  expect(detectVersion('Doris version 1.1-lts-ef8b2e1')).toMatchObject({
    version: '1.1',
    json: false,
  });
  expect(() => detectVersion('Doris version 0.15.1-rc09')).toThrow('too old');
  expect(() => detectVersion('MySQL Community Server - GPL')).toThrow('is not a release of Doris');
});
