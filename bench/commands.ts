import { executeCommand } from '../test/stack';
import { CURRENT_BUILD } from './builds';
import type { BenchmarkContext } from './context';
import { ContenderResult, repeatMeasurement } from './throughput';
import { createWorkerJob } from './worker';

const buildCreateJob = (table: string) => `CREATE JOB ${table} ON STREAMING
  FROM MYSQL ("jdbc_url" = "jdbc:mysql://localhost", "user" = "u", "password" = "p",
    "database" = "d", "include_tables" = "${table}") TO DATABASE d;`;

/** Times each command from spawn to exit, after the snapshot. `convert` gets one job per table. */
export async function measureCommands(
  context: BenchmarkContext,
  runs: number,
): Promise<ContenderResult[]> {
  const { source, sandbox } = context;
  const { manifest, state, runSnapshot } = createWorkerJob(context);
  await runSnapshot(await source.populateTables());
  const sql = sandbox.writeFile(
    'jobs.sql',
    source.tables.map(({ name }) => buildCreateJob(name)).join('\n'),
  );
  const entries = [];
  for (const args of [
    ['--help'],
    ['check', manifest],
    ['convert', sql, '--doris-url', 'localhost:8030'],
    ['status', '--state', state],
    ['tasks', '--state', state],
    ['resync', 'bench', '--state', state],
  ]) {
    entries.push(
      await repeatMeasurement(args[0], runs, async () => {
        const start = Date.now();
        await executeCommand([process.execPath, CURRENT_BUILD.program, ...args]);
        return { elapsedMs: Date.now() - start };
      }),
    );
  }
  return entries;
}
