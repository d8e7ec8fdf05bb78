import { describe, it } from 'vitest';
import { useDoris, useMirrors } from '../support/mirror';
import { SOURCE_KINDS, SourceKind } from '../support/source-database';
import { createSeededRandom } from '../support/workload';

const doris = useDoris();
const SEEDS = process.env.SEEDS?.split(',').map(Number) ?? [1];
const STEPS = 60;

/** Maps each type to types that can store all its values. All accept `generateLiteral`'s output. */
const WIDER_TYPES = {
  smallint: ['int', 'bigint', 'decimal(12, 2)'],
  int: ['bigint', 'decimal(12, 2)', 'varchar(30)'],
  bigint: ['varchar(30)'],
  'decimal(12, 2)': ['decimal(20, 4)'],
  'decimal(20, 4)': ['varchar(30)'],
  'varchar(30)': ['varchar(200)', 'text'],
  'varchar(200)': ['text'],
  text: ['text'],
};

/** Generates valid random statements, and tracks the resulting table schemas. */
function createStatementGenerator(kind: SourceKind, randomInt: (bound: number) => number) {
  const tables = new Map<string, Map<string, string>>();
  const pickRandom = <T>([...items]: Iterable<T>) => items[randomInt(items.length)];
  const generateLiteral = () => (randomInt(8) === 0 ? 'NULL' : `'${randomInt(30_000)}'`);
  let serial = 0;
  const buildInsert = (table: string) => {
    const columns = [...tables.get(table).keys()];
    const rows = [1, 2, 3].map(() => `(${[++serial, ...columns.map(generateLiteral)]})`);
    return `INSERT INTO ${table} (${['id', ...columns]}) VALUES ${rows}`;
  };
  const buildCreateTable = () => {
    const table = `t${++serial}`;
    tables.set(table, new Map(Object.entries({ a: 'int', b: 'varchar(30)' })));
    return `CREATE TABLE ${table} (id int PRIMARY KEY, a int, b varchar(30)); ${buildInsert(
      table,
    )}`;
  };
  // Names are reused, so that a new column can have the name of a dropped or renamed one.
  const pickUnusedName = (columns) =>
    pickRandom([...'abcdefghijklmnopqrstuvwxyz'].filter((c) => !columns.has(c)).slice(0, 3));
  const buildAddColumn = (table, columns) => {
    const [name, type] = [
      pickUnusedName(columns),
      pickRandom(Object.keys(WIDER_TYPES).filter((t) => t !== 'text')),
    ];
    columns.set(name, type);
    const positionClause = kind !== 'postgres' && randomInt(2) ? ' AFTER id' : '';
    return `ALTER TABLE ${table} ADD ${name} ${type} DEFAULT ${generateLiteral()}${positionClause}`;
  };
  const writeBuilders = [
    buildInsert,
    buildInsert,
    (table, columns) =>
      `UPDATE ${table} SET ${pickRandom(
        columns.keys(),
      )} = ${generateLiteral()} WHERE id % 3 = ${randomInt(3)}`,
    (table) => `UPDATE ${table} SET id = -id WHERE id % 5 = ${randomInt(5)}`,
    (table) => `DELETE FROM ${table} WHERE id % 7 = ${randomInt(7)}`,
  ];
  const ddlBuilders = [
    buildAddColumn,
    buildAddColumn,
    (table, columns) => {
      if (columns.size < 2) return buildAddColumn(table, columns);
      const name = pickRandom(columns.keys());
      columns.delete(name);
      return `ALTER TABLE ${table} DROP ${name}`;
    },
    (table, columns) => {
      const [from, to] = [pickRandom(columns.keys()), pickUnusedName(columns)];
      columns.set(to, columns.get(from)).delete(from);
      return `ALTER TABLE ${table} RENAME COLUMN ${from} TO ${to}`;
    },
    (table, columns) => {
      const name = pickRandom(columns.keys());
      const type = pickRandom(WIDER_TYPES[columns.get(name)]);
      columns.set(name, type);
      return `ALTER TABLE ${table} ${
        kind === 'postgres' ? `ALTER ${name} TYPE` : `MODIFY ${name}`
      } ${type}`;
    },
    (table, columns) => {
      const name = `t${++serial}`;
      tables.set(name, columns).delete(table);
      return `ALTER TABLE ${table} RENAME TO ${name}`;
    },
    (table) => `TRUNCATE ${table}; ${buildInsert(table)}`,
    (table) =>
      tables.size > 2 && tables.delete(table) ? `DROP TABLE ${table}` : buildCreateTable(),
  ];
  const buildNextStatement = () => {
    const [table, columns] = pickRandom(tables);
    return pickRandom(randomInt(5) < 2 ? ddlBuilders : writeBuilders)(table, columns);
  };
  return { tables, buildCreateTable, buildInsert, buildNextStatement };
}

describe.each(SOURCE_KINDS)('random DDL and writes on %s', (kind) => {
  const createMirror = useMirrors(kind, doris);

  it.each(SEEDS)(
    'converge to equal columns and rows although the worker is killed (seed %d)',
    async (seed) => {
      const randomInt = createSeededRandom(seed);
      const { tables, buildCreateTable, buildInsert, buildNextStatement } =
        createStatementGenerator(kind, randomInt);
      const mirror = await createMirror(`${buildCreateTable()}; ${buildCreateTable()}`, {
        snapshotSplitSize: 2,
      });
      const { job, source } = mirror;
      await job.startAndWait();
      let isRunning = true;
      for (let step = 0; step < STEPS; step++) {
        await source.query(buildNextStatement());
        await new Promise((resolve) => setTimeout(resolve, isRunning ? randomInt(200) : 0));
        if (randomInt(isRunning ? 10 : 4) > 0) continue;
        if (isRunning) await job.kill();
        else await job.startAndWait();
        isRunning = !isRunning;
      }
      if (!isRunning) await job.startAndWait();
      // Columns are compared through rows, so no table may be empty.
      for (const table of tables.keys()) await source.query(buildInsert(table));
      await mirror.expectEqual(...tables.keys());
    },
  );
});
