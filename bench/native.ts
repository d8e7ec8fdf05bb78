import { spawn } from 'child_process';
import { text } from 'stream/consumers';
import { resolveCommand } from '../test/stack';
import { MeteredProcess } from './metered-process';
import { Contender, expectRows, createRunId, BenchmarkContext, Trial } from './context';
import type { Dialect } from './shapes';
import { buildConnectionString, Source } from './sources';

/** Returns the server's own client. MariaDB has none for the binlog: `--raw` does not decode it. */
export function createNativeContender(
  dialect: Dialect,
  workload: BenchmarkContext['workload'],
): Contender | undefined {
  if (workload === 'log') {
    return dialect === 'postgres'
      ? { name: 'pg_recvlogical', prepare: prepareWalTrial }
      : undefined;
  }
  const name = dialect === 'postgres' ? 'psql COPY' : 'mariadb --quick';
  return { name, prepare: async ({ source }) => createSnapshotTrial(source) };
}

function createSnapshotTrial(source: Source): Trial {
  const statements = source.tables.map(({ name }) =>
    source.dialect === 'postgres' ? `COPY ${name} TO STDOUT;` : `SELECT * FROM ${name};`,
  );
  return async (rows) => {
    const { lines, ...sample } = await timeClient(source, source.client, statements.join('\n'));
    expectRows('The native client', lines, rows);
    return sample;
  };
}

async function prepareWalTrial({ source }: BenchmarkContext): Promise<Trial> {
  const id = createRunId();
  await source.runSql(`CREATE PUBLICATION ${id} FOR ALL TABLES;
    SELECT pg_create_logical_replication_slot('${id}', 'pgoutput');`);
  return async (rows) => {
    const end = await source.runSql('SELECT pg_current_wal_flush_lsn()');
    const { lines, ...sample } = await timeClient(source, [
      ...resolveCommand('pg_recvlogical'),
      ...[
        '-d',
        buildConnectionString(source.server, source.tls),
        '--slot',
        id,
        '--start',
        '--no-loop',
      ],
      ...['--endpos', end, '--fsync-interval=0', '--file=-'],
      ...['-o', 'proto_version=1', '-o', `publication_names=${id}`],
    ]);
    // Each binary message ends in a line feed and may contain more, so only a lower bound is checked.
    expectRows('pg_recvlogical', Math.min(lines, rows), rows);
    return sample;
  };
}

/** The measurement includes the client's startup, which takes a few milliseconds. */
async function timeClient(source: Source, commandLine: string[], input = '') {
  const counter = spawn('wc', ['-l']);
  const client = new MeteredProcess(commandLine, source.env, counter);
  counter.stdin.destroy();
  client.child.stdin?.end(input);
  const [lines, code] = await Promise.all([text(counter.stdout), client.exited]);
  if (code !== 0) throw client.createError('failed');
  const seconds = (Date.now() - client.startTime) / 1000;
  return { lines: Number(lines), seconds, ...client.readUsage() };
}
