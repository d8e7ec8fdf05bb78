import { randomBytes } from 'crypto';
import type { Sandbox, startDorisSink } from '../test/stack';
import { createDorisClient } from '../test/support/sql-client';
import type { MeteredProcess } from './metered-process';
import type { Source } from './sources';

export type Sink = Awaited<ReturnType<typeof startDorisSink>>;

/** The state that all contenders of one comparison share. */
export interface BenchmarkContext {
  source: Source;
  sink: Sink;
  workload: 'snapshot' | 'log';
  sandbox: Sandbox;
}

export interface Sample {
  seconds: number;
  cpuSeconds: number;
  peakRssBytes: number;
}

/** One timed run. Throws unless it processes exactly `rows` rows or changes. */
export type Trial = (rows: number) => Promise<Sample>;

export interface Contender {
  name: string;
  /** Called for each run before the backlog is written, to record the run's start position. */
  prepare(context: BenchmarkContext): Promise<Trial>;
}

/** Returns a unique name for a run's target database, slot and files. */
export const createRunId = () => `run_${randomBytes(5).toString('hex')}`;

/** The sink only counts lines, so a key column is sufficient. */
export async function createTargets(
  sink: Sink,
  database: string,
  tables: string[],
  extraColumns = '',
) {
  const client = createDorisClient(sink);
  await client.query(`CREATE DATABASE ${database}`);
  for (const name of tables) {
    await client.query(`CREATE TABLE ${database}.${name} (id BIGINT NOT NULL${extraColumns}) UNIQUE KEY(id)
      DISTRIBUTED BY HASH(id) BUCKETS 1 PROPERTIES ("replication_num" = "1")`);
  }
  await client.close();
}

const isTargetTable = (table: string, database: string) =>
  table.startsWith(`${database}.`) && table !== `${database}.streamingjob_ledger`;

/** Returns the sink's committed loads into `database`, oldest first. */
export async function listCommits(sink: Sink, database: string) {
  return (await sink.control.commits()).filter(({ table }) => isTargetTable(table, database));
}

export async function countRows(sink: Sink, database: string): Promise<number> {
  const counts = Object.entries(await sink.control.counts());
  return counts.reduce(
    (sum, [table, rows]) => sum + (isTargetTable(table, database) ? rows : 0),
    0,
  );
}

/** Times `contender` from the log line that ends its startup to its last commit in the sink. */
export async function timeLoads(
  contender: MeteredProcess,
  startPattern: RegExp,
  { sink, database, done }: { sink: Sink; database: string; done(): Promise<boolean> },
): Promise<Sample> {
  try {
    const start = await contender.waitForLog(startPattern);
    await contender.waitUntil(done);
    const { cpuSeconds, peakRssBytes } = contender.readUsage();
    const end = (await listCommits(sink, database)).pop()?.time ?? NaN;
    const seconds = (end - start.time) / 1000;
    return { seconds, cpuSeconds: cpuSeconds - start.cpuSeconds, peakRssBytes };
  } finally {
    await contender.stop();
  }
}

export function expectRows(subject: string, actual: number, expected: number): void {
  if (actual !== expected)
    throw new Error(`${subject} produced ${actual} rows, expected ${expected}`);
}
