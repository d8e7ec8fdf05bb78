export type Dialect = 'postgres' | 'mariadb';

/** SQL that both servers accept, or one variant per dialect. */
export type Sql = string | Record<Dialect, string>;

/** `value` is an expression of the row number `n`, so the server generates the data. */
export type Column = [name: string, type: Sql, value: Sql];

export interface Table {
  name: string;
  columns: Column[];
  /** By default, the first column. */
  key?: string[];
  rows: number;
}

export interface Shape {
  tables(rows: number): Table[];
  /** The factor by which this shape scales `--rows`. Defaults to 1. */
  rowFactor?: number;
  /** The transaction size of a backlog of inserts. Defaults to 100. */
  rowsPerTransaction?: number;
  /** Replaces the inserts: the single-row statements of transaction `i`, on populated tables. */
  transaction?(rows: number): string[];
  /** The only workload in which this shape differs from `orders`. */
  onlyWorkload?: 'snapshot' | 'log';
  /** The backlog of inserts changes the tables round-robin, instead of one after another. */
  interleavesTables?: boolean;
  /** The network delay between the contenders and the source. */
  roundTripMs?: number;
  tls?: boolean;
  snapshotParallelism?: number;
}

const selectByDialect = (postgres: string, mariadb: string): Sql => ({ postgres, mariadb });
const buildHashSql = (seed: string) => `md5(concat(${seed}))`;
const buildTextSql = (length: number, seed = 'n') =>
  `left(repeat(${buildHashSql(seed)}, ${Math.ceil(length / 32)}), ${length})`;
/** Text without repetition, so that PostgreSQL cannot compress it. */
const buildIncompressibleSql = (length: number) =>
  selectByDialect(
    `(SELECT string_agg(md5(concat(n, '-', s)), '') FROM generate_series(1, ${length / 32}) s)`,
    `(SELECT group_concat(md5(concat(n, '-', seq)) SEPARATOR '') FROM seq_1_to_${length / 32})`,
  ) as Record<Dialect, string>;
const TIMESTAMP = selectByDialect('timestamp(6)', 'datetime(6)');
const ID: Column = ['id', 'bigint', 'n'];

/** About 190 bytes a row. */
const ORDER_VALUES: Column[] = [
  ['customer', 'int', 'n % 100000'],
  ['status', 'varchar(16)', "concat('status-', n % 7)"],
  ['amount', 'decimal(12,2)', '(n % 1000000) / 100.0'],
  ['quantity', 'smallint', 'n % 100'],
  ['ratio', 'double precision', 'sqrt(n)'],
  ['paid', 'boolean', 'n % 2 = 0'],
  [
    'created',
    TIMESTAMP,
    selectByDialect(
      "timestamp '2022-01-01' + n * interval '1.000001 second'",
      "timestamp '2022-01-01 00:00:00' + interval n * 1000001 microsecond",
    ),
  ],
  [
    'due',
    'date',
    selectByDialect(
      "date '2022-01-01' + (n % 1000)::int",
      "date '2022-01-01' + interval n % 1000 day",
    ),
  ],
  ['code', 'char(12)', buildTextSql(12)],
  ['note', 'text', buildTextSql(90)],
];

const defineSingleTable = (columns: Column[], key?: string[]) => (rows: number) =>
  [{ name: 'orders', columns, key, rows }];
const orders = defineSingleTable([ID, ...ORDER_VALUES]);
const defineEqualTables = (tableCount: number) => (rows: number) =>
  Array.from({ length: tableCount }, (_, i) => ({
    ...orders(Math.ceil(rows / tableCount))[0],
    name: `t${i}`,
  }));
/** Distributes transactions over the rows 1 to `rows`. */
const buildRowIdSql = (rows: number, prime = 7919) => `(i * ${prime}) % ${rows} + 1`;
const defineBalanceTable = (name: string, rows: number): Table => ({
  name,
  rows,
  columns: [ID, ['balance', 'int', '0'], ['filler', 'char(84)', "''"]],
});

export const SHAPES: Record<string, Shape> = {
  orders: { tables: orders },
  pgbench: {
    tables: (rows) => [
      defineBalanceTable('accounts', rows),
      defineBalanceTable('tellers', 100),
      defineBalanceTable('branches', 10),
      {
        name: 'history',
        rows: 0,
        columns: [ID, ['account', 'int', 'n'], ['delta', 'int', 'n'], ['at', TIMESTAMP, 'now()']],
      },
    ],
    transaction: (rows) => [
      `UPDATE accounts SET balance = balance + 1 WHERE id = ${buildRowIdSql(rows)}`,
      `UPDATE tellers SET balance = balance + 1 WHERE id = ${buildRowIdSql(100)}`,
      `UPDATE branches SET balance = balance + 1 WHERE id = ${buildRowIdSql(10)}`,
      `INSERT INTO history VALUES (i, ${buildRowIdSql(rows)}, 1, now())`,
    ],
  },
  sysbench: {
    tables: defineSingleTable([
      ID,
      ['k', 'int', 'n'],
      ['c', 'char(120)', buildTextSql(119)],
      ['pad', 'char(60)', buildTextSql(59)],
    ]),
    transaction: (rows) => [
      `UPDATE orders SET k = k + 1 WHERE id = ${buildRowIdSql(rows)}`,
      `UPDATE orders SET c = ${buildTextSql(119, "i, 'c'")} WHERE id = ${buildRowIdSql(
        rows,
        104_729,
      )}`,
      `DELETE FROM orders WHERE id = ${buildRowIdSql(rows, 1009)}`,
      `INSERT INTO orders VALUES (${buildRowIdSql(rows, 1009)}, i, ${buildTextSql(
        119,
        'i',
      )}, ${buildTextSql(59, 'i')})`,
    ],
  },
  wide: {
    rowFactor: 0.1,
    tables: defineSingleTable([
      ID,
      ...Array.from({ length: 199 }, (_, i): Column => {
        const [, type, value] = ORDER_VALUES[i % (ORDER_VALUES.length - 1)];
        return [`c${i}`, type, value];
      }),
    ]),
  },
  'large-text': {
    rowFactor: 0.005,
    tables: defineSingleTable([
      ID,
      ['body', selectByDialect('text', 'mediumtext'), buildIncompressibleSql(102_400)],
    ]),
  },
  'large-json': {
    rowFactor: 0.005,
    tables: defineSingleTable([
      ID,
      [
        'body',
        selectByDialect('jsonb', 'json'),
        selectByDialect(
          `jsonb_build_object('n', n, 'text', ${buildIncompressibleSql(102_400).postgres})`,
          `json_object('n', n, 'text', ${buildIncompressibleSql(102_400).mariadb})`,
        ),
      ],
    ]),
  },
  'non-latin': {
    tables: defineSingleTable([
      ID,
      ['note', 'text', "concat(repeat('订单已发货 Заказ отправлен 😀 ', 3), n)"],
    ]),
  },
  'uuid-key': {
    tables: defineSingleTable([
      [
        'id',
        selectByDialect('uuid', 'char(32)'),
        selectByDialect(`${buildHashSql('n')}::uuid`, buildHashSql('n')),
      ],
      ...ORDER_VALUES,
    ]),
  },
  'composite-key': {
    tables: defineSingleTable(
      [['tenant', 'varchar(16)', "concat('t', n % 50)"], ID, ...ORDER_VALUES],
      ['tenant', 'id'],
    ),
  },
  'single-row-transactions': {
    rowFactor: 0.25,
    tables: orders,
    rowsPerTransaction: 1,
    onlyWorkload: 'log',
  },
  'one-transaction': {
    rowFactor: 5,
    tables: orders,
    rowsPerTransaction: Infinity,
    onlyWorkload: 'log',
  },
  'many-tables': { tables: defineEqualTables(1000) },
  'busy-tables': {
    tables: defineEqualTables(200),
    rowsPerTransaction: 10,
    interleavesTables: true,
    onlyWorkload: 'log',
  },
  'round-trip': { tables: orders, roundTripMs: 2 },
  tls: { tables: orders, tls: true },
  parallel: { tables: orders, snapshotParallelism: 4, onlyWorkload: 'snapshot' },
};

/** One populated table, followed by 100 empty ones for a concurrent writer. */
export const BUSY_SNAPSHOT_SHAPE: Shape = {
  tables: (rows) => [...orders(rows), ...defineEqualTables(100)(0)],
};
