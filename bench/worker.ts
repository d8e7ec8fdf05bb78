import { API_VERSION, KIND } from '../src/api/resource';
import { writeFileRequest } from '../src/worker/host/file-requests';
import { readState } from '../src/worker/host/state-file';
import { Build, CURRENT_BUILD } from './builds';
import { MeteredProcess } from './metered-process';
import {
  Contender,
  createTargets,
  expectRows,
  createRunId,
  countRows,
  BenchmarkContext,
  timeLoads,
} from './context';
import { DATABASE, HOST } from './sources';

export interface WorkerContext extends BenchmarkContext {
  /** The path of the worker's bundle. Defaults to the build of this checkout. */
  program?: string;
}

/** The source fields that may differ between starts of one job. */
interface StartOptions {
  snapshotSplitSize?: number;
  includeTables?: string[];
}

/** The worker logs this once it is connected and its target tables exist. */
export const RUNNING = /"state":"running"/;

/** A job with default settings, whose target database is named `id`. */
export function createWorkerJob(
  { source, sink, workload, sandbox, program = CURRENT_BUILD.program }: WorkerContext,
  properties = {},
  sql?: string,
) {
  const id = createRunId();
  const { port, user, password } = source.server;
  const connection = {
    user,
    passwordSecretRef: { name: 'bench', key: 'source' },
    database: DATABASE,
    offset: workload === 'snapshot' ? 'initial' : 'latest',
    sslMode: source.tls ? 'require' : undefined,
    snapshotParallelism: source.shape.snapshotParallelism,
    table: sql && source.tables[0].name,
  };
  const spec = {
    properties,
    sql,
    source:
      source.dialect === 'postgres'
        ? {
            postgres: {
              jdbcUrl: `jdbc:postgresql://${HOST}:${port}`,
              schema: 'public',
              ...connection,
            },
          }
        : { mysql: { jdbcUrl: `jdbc:mysql://${HOST}:${port}`, ...connection } },
    target: {
      url: `http://${sink.host}:${sink.httpPort}`,
      queryPort: sink.queryPort,
      user: sink.user,
      passwordSecretRef: { name: 'bench', key: 'sink' },
      database: id,
      tableCreateProperties: { replication_num: '1' },
    },
  };
  const metadata = { name: 'bench' };
  const items = [
    { apiVersion: API_VERSION, kind: KIND, metadata, spec },
    {
      apiVersion: 'v1',
      kind: 'Secret',
      metadata,
      stringData: { source: password, sink: sink.password },
    },
  ];
  const state = sandbox.resolvePath(`${id}.state`);
  const manifest = sandbox.resolvePath(`${id}.json`);
  const start = ({ snapshotSplitSize, includeTables }: StartOptions = {}) => {
    Object.assign(Object.values(spec.source)[0], { snapshotSplitSize, includeTables });
    sandbox.writeFile(`${id}.json`, JSON.stringify({ kind: 'List', items }));
    // WORKER_FLAGS=--cpu-prof writes a profile of each run.
    const flags = process.env.WORKER_FLAGS?.split(' ') ?? [];
    const command = [process.execPath, ...flags, program, 'run', manifest, '--state', state];
    return new MeteredProcess(command, { LOG_LEVEL: 'info' });
  };
  const readScannedRows = async () =>
    (await readState(state))?.totals?.loadStatistic.scannedRows ?? 0;
  /** Whether the job is running and has no snapshot in progress. */
  const isStreaming = async () => {
    const report = await readState(state);
    return report?.state === 'running' && !!report.observation && !report.observation.snapshot;
  };
  /** Runs the job until it has scanned `rows` rows. */
  const runSnapshot = async (rows: number, snapshotSplitSize?: number) => {
    const snapshotWorker = start({ snapshotSplitSize });
    await snapshotWorker.waitUntil(async () => (await readScannedRows()) >= rows, 500);
    await snapshotWorker.stop();
  };
  const writeRequests = async (requests: Parameters<typeof writeFileRequest>[2]) =>
    writeFileRequest(state, (await readState(state))?.uid ?? '', requests);
  return { id, manifest, state, start, readScannedRows, isStreaming, runSnapshot, writeRequests };
}

/** With `select`, a `cdc_stream()` job into a table with the columns `id` and `shown`. */
export const createWorkerContender = ({ name, program }: Build, select?: string): Contender => ({
  name,
  async prepare(context) {
    const { sink, source, workload } = context;
    const { id, start, readScannedRows } = createWorkerJob(
      { ...context, program },
      {},
      select && `INSERT INTO t ${select}`,
    );
    if (select) await createTargets(sink, id, ['t'], ', shown STRING');
    if (workload === 'log') {
      const first = start();
      await first.waitForLog(RUNNING);
      await first.stop();
    }
    // A load contains one row per key, so the sink receives fewer rows than there were updates.
    const mergesRows = workload === 'log' && source.shape.transaction !== undefined;
    const countLoadedRows = mergesRows || select ? readScannedRows : () => countRows(sink, id);
    return async (rows) => {
      const done = async () => (await countLoadedRows()) >= rows;
      const sample = await timeLoads(start(), RUNNING, { sink, database: id, done });
      expectRows('The worker', await countLoadedRows(), rows);
      return sample;
    };
  },
});

export const CDC_STREAM_SELECT =
  'SELECT id, concat(status, customer, amount * quantity, ratio, paid, created, due, code, note) FROM cdc_stream() WHERE id > 0';
