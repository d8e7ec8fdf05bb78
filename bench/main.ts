// npm run bench -- --help
import { Command, InvalidArgumentError, Option } from 'commander';
import { existsSync } from 'fs';
import { arch, cpus, totalmem } from 'os';
import { resolve } from 'path';
import { Sandbox, startDorisSink } from '../test/stack';
import { Build, CURRENT_BUILD, readConcurrentLoads, setConcurrentLoads } from './builds';
import type { BenchmarkContext } from './context';
import { createDebeziumContenders } from './debezium/debezium';
import { createNativeContender } from './native';
import { renderComparison, Result } from './report';
import { Dialect, SHAPES } from './shapes';
import { Source } from './sources';
import { CDC_STREAM_SELECT, createWorkerContender } from './worker';
import { WorkloadOptions, WORKLOADS } from './workloads';

const SOURCES = ['postgres', 'mariadb'];
const CONTENDERS = ['worker', 'cdc_stream', 'native', 'debezium'];
const SINK_PROFILES: Record<string, { latencyMs: number; bytesPerSecond?: number }> = {
  instant: { latencyMs: 0 },
  realistic: { latencyMs: 500, bytesPerSecond: 112e6 },
};

const createListParser = (choices: string[]) => (text: string) => {
  const selected = text === 'all' ? choices : text.split(',');
  if (selected.every((choice) => choices.includes(choice))) return selected;
  throw new InvalidArgumentError(`Choose among ${choices.join(', ')}, or all.`);
};
const createIntegerParser = (minimum: number) => (text: string) => {
  if (Number.isInteger(Number(text)) && Number(text) >= minimum) return Number(text);
  throw new InvalidArgumentError(`Expected an integer of at least ${minimum}.`);
};
const parseBuilds = (text: string): Build[] =>
  text.split(',').map((entry) => {
    const [, name, path] = /^(?:([^=]+)=)?(.*)$/.exec(entry) ?? [];
    // npm runs scripts in the package's directory, and INIT_CWD is the caller's.
    const program = resolve(process.env.INIT_CWD ?? '', path);
    if (path && existsSync(program)) return { name: name ?? path, program };
    throw new InvalidArgumentError(`The file "${path}" does not exist.`);
  });

const shapes = Object.keys(SHAPES);
const workloads = Object.keys(WORKLOADS);
const options = new Command('npm run bench --')
  .description('Times the built worker into a sink that counts rows. Lists take commas, or "all".')
  .option('--source <list>', SOURCES.join(', '), createListParser(SOURCES), SOURCES)
  .option('--workload <list>', workloads.join(', '), createListParser(workloads), [
    'snapshot',
    'log',
  ])
  .option('--shape <list>', shapes.join(', '), createListParser(shapes), ['orders'])
  .option(
    '--contenders <list>',
    `${CONTENDERS.join(', ')} (the last needs Maven and JDK 17+)`,
    createListParser(CONTENDERS),
    ['worker', 'native'],
  )
  .option(
    '--builds <list>',
    'other builds of dist/streamingjob.js as further contenders, each as [name=]path',
    parseBuilds,
    [],
  )
  .option(
    '--rows <count>',
    'rows or changes; some shapes scale it',
    createIntegerParser(1),
    1_000_000,
  )
  .option('--runs <count>', 'runs of each contender', createIntegerParser(1), 3)
  .option(
    '--backlog <list>',
    'multipliers of --rows, each measured separately',
    (text) => text.split(',').map(createIntegerParser(1)),
    [1],
  )
  .option(
    '--seconds <count>',
    'the length of an idle or latency run, and the timeout of a snapshot in busy-snapshot',
    createIntegerParser(1),
    60,
  )
  .addOption(
    new Option('--sink <profile>', 'realistic is a 500 ms commit and 112 MB/s for each load')
      .choices(Object.keys(SINK_PROFILES))
      .default('instant'),
  )
  .option('--sink-latency <ms>', "overrides the profile's commit time", createIntegerParser(0))
  .option(
    '--concurrent-loads <count>',
    "the limit on loads of the worker and of Debezium (default: the worker's default)",
    createIntegerParser(1),
  )
  .option('--heaps <list>', "Debezium's heap sizes", (text) => text.split(','), [
    '256m',
    '512m',
    '2g',
  ])
  .option('--json', 'print JSON instead of tables')
  .parse()
  .opts();

const isSelected = (contender: string) => options.contenders.includes(contender);

async function createWorkloadOptions(sandbox: Sandbox): Promise<WorkloadOptions> {
  const { runs, seconds, heaps, concurrentLoads } = options;
  const configureBuild = (build: Build) =>
    concurrentLoads ? setConcurrentLoads(build, concurrentLoads, sandbox) : build;
  const currentBuild = configureBuild(CURRENT_BUILD);
  const otherBuilds: Build[] = options.builds.map(configureBuild);
  const builds = [...(isSelected('worker') ? [currentBuild] : []), ...otherBuilds];
  const cdcStream = createWorkerContender(
    { ...currentBuild, name: 'cdc_stream' },
    CDC_STREAM_SELECT,
  );
  const debeziumContenders = isSelected('debezium')
    ? await createDebeziumContenders(heaps, readConcurrentLoads(currentBuild), sandbox)
    : [];
  const listContenders = ({ source, workload }: BenchmarkContext) => {
    const native = isSelected('native') && createNativeContender(source.dialect, workload);
    return [
      ...builds.map((build) => createWorkerContender(build)),
      ...(isSelected('cdc_stream') && source.shape === SHAPES.orders ? [cdcStream] : []),
      ...(native ? [native] : []),
      ...debeziumContenders,
    ];
  };
  return { runs, seconds, builds, listContenders };
}

/** Returns the selected combinations of shape and backlog that apply to `workload`. */
function listCases(workload: string) {
  const { shape: fixedShape, rows: fixedRows } = WORKLOADS[workload];
  const selectedShapes = (options.shape as string[])
    .map((name) => [name, SHAPES[name]] as const)
    .filter(([, { onlyWorkload = workload }]) => onlyWorkload === workload);
  const backlogs: number[] = fixedRows === undefined ? options.backlog : [1];
  return (fixedShape ? [fixedShape] : selectedShapes).flatMap(([shapeName, shape]) =>
    backlogs.map((backlog) => ({
      shapeName,
      shape,
      backlog,
      rows: fixedRows ?? options.rows * backlog,
    })),
  );
}

async function main(): Promise<void> {
  const sandbox = new Sandbox('bench');
  const workloadOptions = await createWorkloadOptions(sandbox);
  const { bytesPerSecond, latencyMs: defaultLatencyMs } = SINK_PROFILES[options.sink];
  const latencyMs: number = options.sinkLatency ?? defaultLatencyMs;
  const sink = await startDorisSink({ latencyMs, bytesPerSecond });
  const machine = {
    cpu: `${cpus().length} × ${cpus()[0].model} (${arch()})`,
    memoryGiB: Math.round(totalmem() / 2 ** 30),
    node: process.version,
  };
  const results: Result[] = [];
  for (const dialect of options.source as Dialect[]) {
    for (const workload of options.workload as string[]) {
      const { measure, isDurable } = WORKLOADS[workload];
      for (const { shapeName, shape, backlog, rows } of listCases(workload)) {
        const title = `${dialect}, ${workload}, ${shapeName}${
          backlog > 1 ? `, ${backlog}× backlog` : ''
        }`;
        console.error(`${title}…`);
        const source = await Source.start(dialect, shape, rows, isDurable);
        const entries = await measure(
          { source, sink, sandbox, workload: 'snapshot' },
          workloadOptions,
        );
        await source.server.stop();
        const workloadResults = entries.map((entry) => ({
          source: dialect,
          workload,
          shape: shapeName,
          backlog,
          ...entry,
        }));
        results.push(...workloadResults);
        if (!options.json) console.log(`\n${title}\n${renderComparison(workloadResults)}\n`);
      }
    }
  }
  const { runs, concurrentLoads } = options;
  if (options.json) {
    const settings = {
      runs,
      sinkLatencyMs: latencyMs,
      sinkBytesPerSecond: bytesPerSecond,
      concurrentLoads,
    };
    console.log(JSON.stringify({ machine, ...settings, results }, null, 2));
  } else {
    const rate = bytesPerSecond ? ` reads each load at ${bytesPerSecond / 1e6} MB/s,` : '';
    console.log(`Medians of ${runs} on ${machine.cpu}, with Node.js ${machine.node}.`);
    console.log(`The sink is not Doris: it counts rows,${rate} and commits after ${latencyMs} ms.`);
  }
  await Promise.all([sink.stop(), sandbox.stop()]);
  // An insufficient heap is a result for Debezium, not a failure of the benchmark.
  const failed = results.some(
    ({ failure, contender }) => failure && !contender.startsWith('Debezium'),
  );
  process.exit(failed ? 1 : 0);
}

// The exit handlers stop the contenders and servers.
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => process.exit(1));
main().catch((error: Error) => {
  console.error(error.message);
  process.exit(1);
});
