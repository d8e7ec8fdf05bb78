import {
  resolveCommand,
  Database,
  DatabaseOptions,
  executeCommand,
  startMariadb,
} from '../test/stack';
import { startPostgres } from '../test/stack';
import { addRoundTripDelay } from './delay-proxy';
import type { Dialect, Shape, Sql, Table } from './shapes';

export const HOST = '127.0.0.1';
export const DATABASE = 'bench';

/** The parts of data generation that differ between the two servers. */
interface DialectAdapter {
  start(options: DatabaseOptions): Promise<Database>;
  settings: DatabaseOptions['settings'];
  /** Returns the command line of the server's own client, which reads SQL from stdin. */
  buildClientCommand(server: Database, tls: boolean): string[];
  /** Returns a relation whose column `n` counts from 1 to `count`. */
  buildSequence(count: number): string;
  /** Returns SQL that runs each of `transactions` for each `i` from 1 to `times`. */
  buildLoop(times: number, transactions: string[]): string;
  /** Returns SQL that completes background work, which would otherwise affect a measurement. */
  buildMaintenance(tables: string[]): string;
}

const ADAPTERS: Record<Dialect, DialectAdapter> = {
  postgres: {
    start: startPostgres,
    // Every run of every contender has a slot of its own.
    settings: { max_replication_slots: 200, max_wal_size: '8GB' },
    buildClientCommand: (server, tls) => [
      ...resolveCommand('psql'),
      ...['-qAtX', '-v', 'ON_ERROR_STOP=1', '-d', buildConnectionString(server, tls)],
    ],
    buildSequence: (count) => `generate_series(1::bigint, ${count}) n`,
    buildLoop: (times, transactions) => `DO $$ DECLARE i bigint; BEGIN FOR j IN 1..${times} LOOP
      i := j; ${transactions.join('; COMMIT; ')}; COMMIT; END LOOP; END $$;`,
    buildMaintenance: () => 'VACUUM ANALYZE; CHECKPOINT;',
  },
  mariadb: {
    start: startMariadb,
    settings: { character_set_server: 'utf8mb4', innodb_buffer_pool_size: '2G' },
    buildClientCommand: ({ port, user }, tls) => [
      ...resolveCommand('mariadb'),
      ...[
        '--no-defaults',
        '--batch',
        '--skip-column-names',
        '--quick',
        tls ? '--ssl' : '--skip-ssl',
      ],
      ...['--default-character-set=utf8mb4', '-h', HOST, '-P', `${port}`, '-u', user],
    ],
    buildSequence: (count) => `(SELECT seq AS n FROM seq_1_to_${count}) numbers`,
    buildLoop: (times, transactions) => `DELIMITER //
      FOR i IN 1..${times} DO START TRANSACTION;
      ${transactions.join('; COMMIT; START TRANSACTION; ')}; COMMIT; END FOR //
      DELIMITER ;\n`,
    buildMaintenance: (tables) => `ANALYZE TABLE ${tables.join(', ')};`,
  },
};

export const buildConnectionString = ({ port, user }: Database, tls: boolean) =>
  `host=${HOST} port=${port} user=${user} dbname=${DATABASE} sslmode=${
    tls ? 'require' : 'disable'
  }`;

/** A new server with the initially empty tables of one shape. */
export class Source {
  readonly tables: Table[];
  readonly tls: boolean;
  private readonly adapter: DialectAdapter;

  private constructor(
    readonly dialect: Dialect,
    readonly server: Database,
    readonly shape: Shape,
    private readonly rows: number,
  ) {
    this.adapter = ADAPTERS[dialect];
    this.tables = shape.tables(rows);
    this.tls = shape.tls ?? false;
  }

  /** `durable` syncs commits to disk, which matters only where writes are timed. */
  static async start(dialect: Dialect, shape: Shape, rows: number, durable = false) {
    const { start, settings, buildClientCommand } = ADAPTERS[dialect];
    let server = await start({ settings, durable, tls: shape.tls });
    if (shape.roundTripMs) server = await addRoundTripDelay(server, shape.roundTripMs);
    const source = new Source(dialect, server, shape, Math.ceil(rows * (shape.rowFactor ?? 1)));
    const firstDatabase =
      dialect === 'postgres'
        ? ['-d', buildConnectionString(server, false).replace(DATABASE, 'postgres')]
        : [];
    await executeCommand([...buildClientCommand(server, false), ...firstDatabase], {
      env: source.env,
      input: `CREATE DATABASE ${DATABASE}`,
    });
    await source.runSql(source.tables.map((table) => source.buildCreateTable(table)).join('\n'));
    return source;
  }

  get client(): string[] {
    const database = this.dialect === 'mariadb' ? [DATABASE] : [];
    return [...this.adapter.buildClientCommand(this.server, this.tls), ...database];
  }

  /** The environment variables that pass the password to the clients. */
  get env(): NodeJS.ProcessEnv {
    return { PGPASSWORD: this.server.password, MYSQL_PWD: this.server.password };
  }

  async runSql(input: string): Promise<string> {
    return (await executeCommand(this.client, { env: this.env, input })).trim();
  }

  /** Populates the tables, and returns the row count. */
  populateTables(): Promise<number> {
    return this.insertAll(Infinity);
  }

  /** Writes the shape's changes to the change log, and returns their count. */
  async writeBacklog(): Promise<number> {
    const { transaction, rowsPerTransaction = 100 } = this.shape;
    if (!transaction) return this.insertAll(rowsPerTransaction);
    const statements = transaction(this.rows);
    const times = Math.ceil(this.rows / statements.length);
    await this.runScripts([this.adapter.buildLoop(times, [statements.join(';')])]);
    return times * statements.length;
  }

  /** Returns an INSERT of `count` rows, numbered from `offset` + 1. */
  buildInsert({ name, columns }: Table, count: number, offset: string): string {
    const values = columns.map(([, , value]) =>
      this.resolveSql(value).replace(/\bn\b(?!')/g, `(n + ${offset})`),
    );
    return `INSERT INTO ${name} SELECT ${values.join(', ')} FROM ${this.adapter.buildSequence(
      count,
    )}`;
  }

  private async insertAll(rowsPerTransaction: number): Promise<number> {
    // The tables of a group have equal row counts, and share one loop.
    const groups = this.shape.interleavesTables
      ? [this.tables]
      : this.tables.map((table) => [table]);
    const scripts = groups.flatMap((tables) => {
      const [{ rows }] = tables;
      if (rows === 0) return [];
      const size = Math.min(rowsPerTransaction, rows);
      const [times, remainder] = [Math.floor(rows / size), rows % size];
      const buildInserts = (count: number, offset: string) =>
        tables.map((table) => this.buildInsert(table, count, offset));
      return [
        this.adapter.buildLoop(times, buildInserts(size, `(i - 1) * ${size}`)),
        remainder > 0 ? `${buildInserts(remainder, `${times * size}`).join(';')};` : '',
      ];
    });
    await this.runScripts(scripts);
    return this.tables.reduce((sum, { rows }) => sum + rows, 0);
  }

  private async runScripts(scripts: string[]): Promise<void> {
    const names = this.tables.map(({ name }) => name);
    await this.runSql([...scripts, this.adapter.buildMaintenance(names)].join('\n'));
  }

  private buildCreateTable({ name, columns, key = [columns[0][0]] }: Table): string {
    const list = columns.map(([column, type]) => `${column} ${this.resolveSql(type)}`);
    return `CREATE TABLE ${name} (${list.join(', ')}, PRIMARY KEY (${key.join(', ')}));`;
  }

  private resolveSql(variants: Sql): string {
    return typeof variants === 'string' ? variants : variants[this.dialect];
  }
}
