import { createConnection } from 'mysql2/promise';
import { Client } from 'pg';
import { setTimeout } from 'timers/promises';
import { expectRows, listCommits, Sink } from './context';
import { computePercentile, Measurements } from './measurements';
import type { MeteredProcess } from './metered-process';
import type { Table } from './shapes';
import { DATABASE, HOST, Source } from './sources';

const ROWS_PER_SECOND = 1000;
const MIN_TRANSACTIONS_PER_SECOND = 100;

/** Inserts 1,000 rows per second round-robin, so that each table changes at least once a second. */
export class SteadyWriter {
  /** The source commit time of each row, by table name. */
  private readonly commitTimes: Map<string, number[]>;

  constructor(private readonly source: Source, private readonly tables: Table[]) {
    this.commitTimes = new Map(tables.map(({ name }) => [name, []]));
  }

  /** Call this before the job starts, so that the job does not replicate the truncation. */
  async truncateTables(): Promise<void> {
    await this.source.runSql(this.tables.map(({ name }) => `TRUNCATE TABLE ${name};`).join('\n'));
  }

  async writeUntil(isDone: () => boolean): Promise<void> {
    const { source, tables } = this;
    const transactionsPerSecond = Math.max(MIN_TRANSACTIONS_PER_SECOND, tables.length);
    const rowCount = Math.ceil(ROWS_PER_SECOND / transactionsPerSecond);
    const client = await connectToSource(source);
    for (let index = 0, startTime = Date.now(); !isDone(); index++) {
      const delayMs = startTime + (index * 1000) / transactionsPerSecond - Date.now();
      if (delayMs > 0) await setTimeout(delayMs);
      const table = tables[index % tables.length];
      const times = this.commitTimes.get(table.name) as number[];
      await client.query(source.buildInsert(table, rowCount, `${times.length}`));
      times.push(...Array(rowCount).fill(Date.now()));
    }
    await client.end();
  }

  /** Waits until `worker` has loaded all written rows into `database`, and returns their lag. */
  async measureLag(worker: MeteredProcess, sink: Sink, database: string): Promise<Measurements> {
    const entries = [...this.commitTimes];
    await worker.waitUntil(async () => {
      const counts = await sink.control.counts();
      return entries.every(([name, times]) => (counts[`${database}.${name}`] ?? 0) >= times.length);
    });
    const commits = await listCommits(sink, database);
    const lags = entries.flatMap(([name, times]) => {
      // The sink stores no keys, so the nth row loaded into a table is matched to the nth written.
      const loadTimes = commits
        .filter(({ table }) => table === `${database}.${name}`)
        .flatMap(({ rows, time }) => Array<number>(rows).fill(time));
      expectRows(`The worker, for table ${name},`, loadTimes.length, times.length);
      return loadTimes.map((time, row) => time - times[row]);
    });
    return { p50Ms: computePercentile(lags, 0.5), p99Ms: computePercentile(lags, 0.99) };
  }
}

async function connectToSource({ dialect, server: { port, user, password } }: Source) {
  const login = { host: HOST, port, user, password, database: DATABASE };
  const client = dialect === 'postgres' ? new Client(login) : await createConnection(login);
  await client.connect();
  return client as { query(sql: string): Promise<unknown>; end(): Promise<void> };
}
