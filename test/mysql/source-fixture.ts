// A test server, and jobs that connect to it with only the documented grants.
import { Connection, createConnection } from 'mysql2/promise';
import { jobSpec } from '../../src/api/spec';
import { openMysql } from '../../src/cdc/mysql/source';
import type { LogReader, Position, Source } from '../../src/cdc/source';
import { startMariadb, startMysql } from '../stack';
import type { Database, Settings } from '../stack/database';
import {
  captureTable,
  catchUp,
  ChangeCollector,
  createSourceContext,
} from '../support/source-harness';

export type Flavor = 'mysql' | 'mariadb';

export const GTID_MODE = { gtid_mode: 'ON', enforce_gtid_consistency: 'ON' };

const PASSWORD = 'reader-secret';
let databaseCount = 0;

export class TestServer {
  private readonly closers: (() => unknown)[] = [];

  static async start(flavor: Flavor, settings: Settings = {}) {
    const database = await (flavor === 'mysql' ? startMysql : startMariadb)({ settings });
    const server = new TestServer(flavor, database);
    const session = await server.openSession();
    await session.run(`SET sql_log_bin = 0; CREATE USER cdc IDENTIFIED BY '${PASSWORD}';
      GRANT REPLICATION SLAVE, REPLICATION CLIENT ON *.* TO cdc;
      GRANT SELECT ON \`shop%\`.* TO cdc`);
    const [{ version }] = await session.run('SELECT VERSION() AS version');
    server.version = parseFloat(version);
    return server;
  }

  version = 0;

  private constructor(readonly flavor: Flavor, readonly database: Database) {}

  /** Translates `sql` to the replication syntax of this server's version. */
  translateSql(sql: string) {
    if (this.flavor === 'mariadb' || this.version < 8.2) return sql;
    return sql
      .replace('SHOW MASTER STATUS', 'SHOW BINARY LOG STATUS')
      .replace('RESET MASTER', 'RESET BINARY LOGS AND GTIDS')
      .replace('CHANGE MASTER', 'CHANGE REPLICATION SOURCE')
      .replace(/MASTER_/g, 'SOURCE_')
      .replace(/(START|STOP) SLAVE/g, '$1 REPLICA');
  }

  /** Opens a superuser session. */
  async openSession(database?: string, charset = 'utf8mb4') {
    const { port, user, password } = this.database;
    const login = { host: '127.0.0.1', port, user, password, database, charset };
    const connection: Connection = await createConnection({ ...login, multipleStatements: true });
    connection.on('error', () => undefined);
    // `end` never returns after the server has stopped.
    this.closers.push(() => connection.connection.stream.destroy());
    return { run: async (sql: string) => (await connection.query(this.translateSql(sql)))[0] };
  }

  async open(database: string, fields = {}, jobUid = database): Promise<Source> {
    const jdbcUrl = `jdbc:mysql://127.0.0.1:${this.database.port}`;
    const spec = jobSpec.parse({
      source: { mysql: { jdbcUrl, user: 'cdc', database, ...fields } },
      target: { url: 'http://127.0.0.1:1', user: 'root' },
    });
    const source = await openMysql(spec.source.mysql, createSourceContext(PASSWORD, { jobUid }));
    this.closers.push(() => source.close());
    return source;
  }

  /** Creates a job on a new database. It captures the tables that `setupSql` creates. */
  async createJob(setupSql: string, fields = {}) {
    const name = `shop${++databaseCount}`;
    await (await this.openSession()).run(`CREATE DATABASE ${name} CHARACTER SET utf8mb4`);
    const { run } = await this.openSession(name);
    await run(setupSql);
    const job = new TestJob(name, run, await this.open(name, fields));
    await job.captureAllTables();
    await job.readFrom(await job.source.changeLog.resolveStartPosition('initial'));
    return job;
  }

  async closeConnections() {
    for (const close of this.closers.splice(0)) await close();
  }

  async stop() {
    await this.closeConnections();
    await this.database.stop();
  }
}

export class TestJob {
  readonly sink = new ChangeCollector([]);
  reader!: LogReader;

  constructor(readonly database: string, readonly run, public source: Source) {}

  getTableId(name: string) {
    return { schema: this.database, name };
  }

  /** Captures every table with its current schema. */
  async captureAllTables() {
    const tables = await this.source.catalog.describeTables(await this.source.catalog.listTables());
    await this.source.changeLog.setCapturedTables(tables);
    for (const table of tables) this.sink.tables.set(table.name, captureTable(table));
  }

  /** Reopens the reader at `position`, after a JSON round trip as in a checkpoint. */
  async readFrom(position: Position) {
    await this.reader?.close();
    await this.source.changeLog.setCapturedTables(
      [...this.sink.tables.values()].map(({ source }) => source),
    );
    this.reader = await this.source.changeLog.openReader(
      JSON.parse(JSON.stringify(position)),
      this.sink,
    );
  }

  /** Runs `sql` and returns the changes up to the end of the binlog. */
  async readChanges(sql?: string) {
    if (sql !== undefined) await this.run(sql);
    return catchUp(this.source, this.reader, this.sink);
  }

  /** Like `readChanges`, as text: `upsert t 1` for a row with id 1, `dropped t` for an event. */
  async readSummary(sql?: string) {
    return (await this.readChanges(sql)).map((change) =>
      'action' in change
        ? `${change.action} ${change.table} ${change.line.id}`
        : `${change.kind} ${change.table}`,
    );
  }
}
