import type { Build } from './builds';
import { measureBusySnapshot } from './busy-snapshot';
import { measureCommands } from './commands';
import type { BenchmarkContext, Contender } from './context';
import type { Measurements } from './measurements';
import { measureCommitLatency, measureIdleUsage, measureStartToFirstLoad } from './responsiveness';
import { measureResync } from './resync';
import { BUSY_SNAPSHOT_SHAPE, Shape, SHAPES } from './shapes';
import { compareContenders, ContenderResult, interleaveMeasurements, Variant } from './throughput';
import { measureVerification } from './verify';
import type { WorkerContext } from './worker';

export interface WorkloadOptions {
  runs: number;
  seconds: number;
  builds: Build[];
  listContenders(context: BenchmarkContext): Contender[];
}

interface Workload {
  /** The shape that replaces `--shape`, and its name in the results. */
  shape?: [name: string, shape: Shape];
  /** The row count that replaces `--rows` and `--backlog`. */
  rows?: number;
  /** Whether the source syncs each commit to disk. */
  isDurable?: boolean;
  measure(context: BenchmarkContext, options: WorkloadOptions): Promise<ContenderResult[]>;
}

type Measure = (context: WorkerContext, seconds: number) => Promise<Measurements>;

const SMALL_TABLE: Pick<Workload, 'shape' | 'rows'> = {
  shape: ['orders', SHAPES.orders],
  rows: 1000,
};

const createThroughputWorkload = (workload: BenchmarkContext['workload']): Workload => ({
  measure(baseContext, { listContenders, runs }) {
    const context = { ...baseContext, workload };
    return compareContenders(context, listContenders(context), runs);
  },
});

/** Populates the tables, then interleaves each of `measures`, by name suffix, for each build. */
const compareBuilds =
  (measures: Record<string, Measure>): Workload['measure'] =>
  async (context, { builds, runs, seconds }) => {
    await context.source.populateTables();
    const variants = Object.entries(measures).flatMap(([suffix, measure]): Variant[] =>
      builds.map(({ name, program }) => ({
        name: name + suffix,
        measure: () => measure({ ...context, program }, seconds),
      })),
    );
    return interleaveMeasurements(variants, runs);
  };

export const WORKLOADS: Record<string, Workload> = {
  snapshot: createThroughputWorkload('snapshot'),
  log: createThroughputWorkload('log'),
  verify: { measure: async (context, { runs }) => [await measureVerification(context, runs)] },
  resync: { measure: async (context, { runs }) => [await measureResync(context, runs)] },
  commands: { measure: (context, { runs }) => measureCommands(context, runs) },
  start: { ...SMALL_TABLE, measure: compareBuilds({ '': measureStartToFirstLoad }) },
  idle: { ...SMALL_TABLE, measure: compareBuilds({ '': measureIdleUsage }) },
  latency: {
    ...SMALL_TABLE,
    isDurable: true,
    measure: compareBuilds({
      '': measureCommitLatency,
      ', flushInterval 0.1': (context, seconds) => measureCommitLatency(context, seconds, 0.1),
    }),
  },
  'busy-latency': {
    shape: ['busy-tables', SHAPES['busy-tables']],
    rows: 0,
    measure: compareBuilds({ '': measureCommitLatency }),
  },
  'busy-snapshot': {
    shape: ['orders', BUSY_SNAPSHOT_SHAPE],
    measure: compareBuilds({ '': measureBusySnapshot }),
  },
};
