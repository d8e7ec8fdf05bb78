import { describe, expect, it } from 'vitest';
import { SchemaChangedError } from '../../src/cdc/source';
import { POSTGRES_VERSION } from '../stack/versions';
import {
  catchUp,
  ChangeCollector,
  readKeys,
  readTable,
  RowCollector,
} from '../support/source-harness';
import { createReread, createUpsert, describeTables, usePostgres } from './support';

const pg = usePostgres();

const TABLE = `CREATE TYPE mood AS ENUM ('sad', 'glad'); CREATE TYPE pair AS (m mood, n int);
  CREATE TABLE t (id int PRIMARY KEY, a varchar(5), b int); INSERT INTO t VALUES (0, 'a', 1)`;
const PARTITIONED = `CREATE TABLE t (id int PRIMARY KEY, b int) PARTITION BY LIST (id);
  CREATE TABLE p1 PARTITION OF t FOR VALUES IN (1); INSERT INTO t VALUES (1, 1);
  CREATE TABLE full_one (LIKE t INCLUDING ALL); INSERT INTO full_one VALUES (2, 2)`;
const NEW_PARTITION = 'CREATE TABLE p2 PARTITION OF t FOR VALUES IN (2); INSERT INTO t VALUES (2)';

/** Returns rows unchanged, and formats each event as text, such as `rewritten t(1 id, 2 a)`. */
function summarizeChanges(changes) {
  return changes.map((item) => {
    if (item.kind !== 'altered') return item.kind ?? item;
    if (item.removedRows) return 'having lost rows';
    const { name, columns } = item.definition;
    const list = columns.map((column) => `${column.id} ${column.name}`).join(', ');
    return `${item.rewritten ? 'rewritten' : 'altered'} ${name}(${list})`;
  });
}

async function startJob(setupSql: string) {
  await pg.sql(setupSql);
  const job = await pg.startJob();
  job.sink.tables.delete('full_one');
  expect(await job.detectUnloggedChanges()).toEqual([]);
  return job;
}

/** Runs each statement in a separate transaction. */
async function runStatements(statements: string) {
  for (const statement of statements.split(';')) await pg.sql(statement);
}

describe('schema changes that appear in the WAL', () => {
  it('applies several changes in order, and decodes each row with its schema', async () => {
    const job = await startJob(TABLE);
    await runStatements(`ALTER TABLE t ADD c int DEFAULT 7; INSERT INTO t (id) VALUES (1);
      ALTER TABLE t DROP b; INSERT INTO t VALUES (2, 'x');
      ALTER TABLE t ALTER a TYPE text; ALTER TABLE t RENAME id TO key; INSERT INTO t VALUES (3, 'longer');
      ALTER TABLE t RENAME TO u; ALTER TABLE u ADD b text; INSERT INTO u (key, b) VALUES (4, 'b')`);
    expect(summarizeChanges(await job.readChanges())).toEqual([
      'altered t(1 id, 2 a, 3 b, 4 c)',
      createUpsert({ id: 1, a: null, b: null, c: 7 }),
      'altered t(1 id, 2 a, 4 c)',
      createUpsert({ id: 2, a: 'x', c: 7 }),
      'altered t(1 key, 2 a, 4 c)',
      createUpsert({ key: 3, a: 'longer', c: 7 }),
      'altered u(1 key, 2 a, 4 c, 5 b)',
      createUpsert({ key: 4, a: null, c: 7, b: 'b' }, 'u'),
    ]);
    expect(summarizeChanges(await job.detectUnloggedChanges())).toEqual([
      'altered u(1 key, 2 a, 4 c, 5 b)',
    ]);
    expect(await job.detectUnloggedChanges()).toEqual([]);
  });

  it.each([
    ['ALTER TABLE t ALTER b TYPE bigint', 'rewritten t(1 id, 2 a, 3 b)'],
    ['ALTER TABLE t ALTER a TYPE varchar(9)', 'altered t(1 id, 2 a, 3 b)'],
    [`ALTER TABLE t ALTER a TYPE varchar(9) USING a || '!'`, 'rewritten t(1 id, 2 a, 3 b)'],
    ['ALTER TABLE t DROP b, ADD c int', 'altered t(1 id, 2 a, 4 c)'],
    ['ALTER TABLE t RENAME b TO c', 'altered t(1 id, 2 a, 3 c)'],
    ['ALTER TABLE t DROP a, ADD a varchar(5)', 'altered t(1 id, 3 b, 4 a)'],
    [`ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (b)`, 'invalidated'],
    ['ALTER TABLE t REPLICA IDENTITY NOTHING', 'invalidated'],
  ])('reports %s before the next row', async (ddl, event) => {
    const job = await startJob(TABLE);
    await runStatements(`${ddl}; INSERT INTO t VALUES (5, '5', 5)`);
    expect(summarizeChanges(await job.readChanges())[0]).toBe(event);
  });

  it('invalidates a table whose WAL schema matches neither the stored one nor the catalog', async () => {
    const job = await startJob(TABLE);
    await runStatements('ALTER TABLE t ADD c int; INSERT INTO t VALUES (1); ALTER TABLE t DROP c');
    expect(summarizeChanges(await job.readChanges())).toEqual(['invalidated']);
  });

  it('never decodes rows from before a change with the schema after it', async () => {
    const job = await startJob(TABLE);
    await pg.sql('INSERT INTO t VALUES (1); ALTER TABLE t ADD c int; INSERT INTO t VALUES (2)');
    await job.readChanges();
    await job.reader.close();
    const reader = await job.source.changeLog.openReader(job.start, job.sink);
    expect(summarizeChanges(await catchUp(job.source, reader, job.sink))).toEqual(['invalidated']);
  });

  it('detects a table that was renamed while the job was stopped', async () => {
    const job = await startJob(TABLE);
    await job.source.close();
    await runStatements('ALTER TABLE t RENAME TO u; INSERT INTO u VALUES (1)');
    const source = await pg.open();
    await source.changeLog.setCapturedTables([job.tables[0].source]);
    const sink = new ChangeCollector(job.tables);
    expect(
      summarizeChanges(
        await catchUp(source, await source.changeLog.openReader(job.start, sink), sink),
      ),
    ).toEqual(['altered u(1 id, 2 a, 3 b)', createUpsert({ id: 1, a: null, b: null }, 'u')]);
  });

  it('tracks a generated column that becomes a regular column', async () => {
    const job = await startJob(
      'CREATE TABLE t (id int PRIMARY KEY, g int GENERATED ALWAYS AS (id) STORED)',
    );
    await runStatements(
      'INSERT INTO t VALUES (1); ALTER TABLE t ALTER g DROP EXPRESSION; INSERT INTO t VALUES (2, 9)',
    );
    const first = POSTGRES_VERSION >= 18 ? createUpsert({ id: 1, g: 1 }) : createReread({ id: 1 });
    expect(summarizeChanges(await job.readChanges())).toEqual([
      first,
      createUpsert({ id: 2, g: 9 }),
    ]);
    expect(summarizeChanges(await job.detectUnloggedChanges())).toEqual(['altered t(1 id, 2 g)']);
  });

  it.each([
    'ALTER TABLE t ALTER m TYPE mood USING NULL',
    `ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'`,
  ])('detects %s when it follows the first row with the new column', async (ddl) => {
    const job = await startJob(TABLE);
    await runStatements(
      `ALTER TABLE t ADD m mood; INSERT INTO t (id, m) VALUES (1, 'sad'); ${ddl}`,
    );
    expect(summarizeChanges(await job.readChanges())[0]).toBe('altered t(1 id, 2 a, 3 b, 4 m)');
    expect(summarizeChanges(await job.detectUnloggedChanges())).toEqual([
      'rewritten t(1 id, 2 a, 3 b, 4 m)',
    ]);
  });
});

describe('schema changes that do not appear in the WAL', () => {
  const unchangedSchema = 't(1 id, 2 a, 3 b, 4 p)';
  const getPublicationName = () => `doris_pub_${pg.jobUid.replace('-', '_')}`;

  it.each([
    [
      'ANALYZE t; CREATE INDEX ON t (b); CREATE TABLE other (); CREATE TYPE e AS ENUM ()',
      undefined,
    ],
    ['ALTER TABLE t ADD c float DEFAULT random()', 'altered t(1 id, 2 a, 3 b, 4 p, 5 c)'],
    ['ALTER TABLE t DROP p, ADD p pair[]', 'altered t(1 id, 2 a, 3 b, 5 p)'],
    ['ALTER TABLE t RENAME TO u', 'altered u(1 id, 2 a, 3 b, 4 p)'],
    ['VACUUM FULL t', `altered ${unchangedSchema}`],
    ['CLUSTER t USING t_pkey', `altered ${unchangedSchema}`],
    ['TRUNCATE t', `altered ${unchangedSchema}`],
    ['ALTER TABLE t ALTER b SET NOT NULL', `altered ${unchangedSchema}`],
    [`ALTER TYPE mood ADD VALUE 'mad' BEFORE 'sad'`, `altered ${unchangedSchema}`],
    [`ALTER TYPE mood RENAME VALUE 'sad' TO 'blue'`, `rewritten ${unchangedSchema}`],
    ['ALTER TYPE pair ADD ATTRIBUTE o int', `rewritten ${unchangedSchema}`],
    ['ALTER TABLE t ALTER b TYPE int USING b * 100', `rewritten ${unchangedSchema}`],
    ['DROP TABLE t', 'dropped'],
    ['DROP TABLE t; CREATE TABLE t (id int PRIMARY KEY)', 'invalidated'],
    ['ALTER TABLE t RENAME TO old; CREATE TABLE t (LIKE old INCLUDING ALL)', 'invalidated'],
    ['ALTER TABLE t REPLICA IDENTITY NOTHING', 'invalidated'],
    ['ALTER PUBLICATION ours DROP TABLE t', 'invalidated'],
    ['ALTER PUBLICATION ours DROP TABLE t; ALTER PUBLICATION ours ADD TABLE t', 'invalidated'],
  ])('after %s, reports %s once', async (ddl, event) => {
    const job = await startJob(`${TABLE}; ALTER TABLE t ADD p pair[]`);
    await runStatements(ddl.replaceAll('ours', getPublicationName()));
    expect(summarizeChanges(await job.detectUnloggedChanges())).toEqual(event ? [event] : []);
    expect(await job.detectUnloggedChanges()).toEqual([]);
  });

  it('detects that a table was removed from the publication, even after adding it again', async () => {
    const job = await startJob(TABLE);
    await pg.sql(`ALTER PUBLICATION ${getPublicationName()} DROP TABLE t`);
    await job.source.changeLog.setCapturedTables([job.tables[0].source]);
    expect(summarizeChanges(await job.detectUnloggedChanges())).toEqual(['invalidated']);
  });

  it.each([
    [NEW_PARTITION, 'altered t(1 id, 2 b)'],
    ['CREATE TABLE p2 (LIKE t); ALTER TABLE t ATTACH PARTITION p2 DEFAULT', 'altered t(1 id, 2 b)'],
    ['ALTER TABLE t ATTACH PARTITION full_one DEFAULT', 'invalidated'],
    ['ALTER TABLE t DETACH PARTITION p1', 'having lost rows'],
    ['ALTER TABLE t DETACH PARTITION p1; ALTER TABLE t ATTACH PARTITION p1 DEFAULT', 'invalidated'],
    ['TRUNCATE p1', 'invalidated'],
    [`${NEW_PARTITION}; TRUNCATE p2`, 'invalidated'],
    [`${NEW_PARTITION}; DROP TABLE p2`, 'having lost rows'],
    ['ALTER TABLE p1 REPLICA IDENTITY NOTHING', 'invalidated'],
  ])('after %s, reports the partitioned table as %s', async (ddl, event) => {
    const job = await startJob(PARTITIONED);
    await runStatements(ddl);
    await job.readChanges();
    expect(summarizeChanges(await job.detectUnloggedChanges())).toEqual([event]);
    expect(await job.detectUnloggedChanges()).toEqual([]);
  });

  it('invalidates a table whose partition was created, loaded and attached in one transaction', async () => {
    const job = await startJob(PARTITIONED);
    await pg.sql(
      'CREATE TABLE p2 (LIKE t); INSERT INTO p2 VALUES (2); ALTER TABLE t ATTACH PARTITION p2 DEFAULT',
    );
    expect(summarizeChanges(await job.detectUnloggedChanges())).toEqual(['invalidated']);
  });
});

it.each([
  'ALTER TABLE t DROP b',
  'ALTER TABLE t DROP b, ADD b int',
  'ALTER TABLE t ALTER b TYPE bigint',
  'ALTER TABLE t RENAME TO u',
  'DROP TABLE t; CREATE TABLE t (id int PRIMARY KEY, a varchar(5), b int)',
])('rejects reads with the old schema after %s', async (ddl) => {
  const { source, tables } = await startJob(TABLE);
  await runStatements(ddl);
  await expect(readTable(source, tables[0])).rejects.toBeInstanceOf(SchemaChangedError);
  await expect(readKeys(source, tables[0], [['0']])).rejects.toBeInstanceOf(SchemaChangedError);
  expect(await source.catalog.listTables()).toHaveLength(1);
});

it('reads a dropped column by key as NULL, unless the job stops at a schema change', async () => {
  const { source, tables } = await startJob(TABLE);
  await pg.sql(`ALTER TABLE t DROP a, ADD a text DEFAULT 'new'`);
  const sink = new RowCollector();
  await source.snapshot.readKeys(tables[0], [['0']], sink);
  expect(sink.lines).toEqual([{ id: 0, a: null, b: 1 }]);
  const { snapshot } = await pg.open({ schemaChangeBehavior: 'stop' });
  await expect(snapshot.readKeys(tables[0], [['0']], sink)).rejects.toBeInstanceOf(
    SchemaChangedError,
  );
  await pg.sql('ALTER TABLE t RENAME b TO c');
  await expect(source.snapshot.readKeys(tables[0], [['0']], sink)).rejects.toBeInstanceOf(
    SchemaChangedError,
  );
});

it('reads the comment of a partitioned table from its root, and emits no event for a new one', async () => {
  const job = await startJob(`${PARTITIONED}; COMMENT ON TABLE p1 IS 'partition'`);
  expect(job.sink.tables.get('t').source).not.toHaveProperty('comment');
  // An unrelated catalog update changes the fingerprint, so the schemas are compared in full.
  await pg.sql(`COMMENT ON TABLE t IS 'Orders é'; ALTER TABLE p1 SET (fillfactor = 90)`);
  expect(await job.detectUnloggedChanges()).toEqual([]);
  const tables = await describeTables(job.source, ['t']);
  expect(tables).toMatchObject([{ schema: 'public', name: 't', comment: 'Orders é' }]);
  await pg.sql('COMMENT ON TABLE t IS NULL');
  expect(await job.source.changeLog.detectUnloggedChanges(tables)).toEqual([]);
});
