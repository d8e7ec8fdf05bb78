import { Measurements, computeMedians } from './measurements';
import type { Contender, Sample, BenchmarkContext, Trial } from './context';

export interface ContenderResult {
  contender: string;
  /** The medians of `runs`, or `undefined` if a run failed. */
  figures?: Measurements;
  runs: Measurements[];
  failure?: string;
}

export function computeThroughput(contender: string, rows: number, sample: Sample): Measurements {
  const { seconds, cpuSeconds, peakRssBytes } = sample;
  console.error(`  ${contender}: ${rows} rows in ${seconds.toFixed(2)} s`);
  return {
    rowsPerSecond: rows / seconds,
    cpuSecondsPerMillionRows: (cpuSeconds * 1e6) / rows,
    peakRssMiB: peakRssBytes / 2 ** 20,
  };
}

export async function repeatMeasurement(
  contender: string,
  runCount: number,
  measure: () => Promise<Measurements>,
): Promise<ContenderResult> {
  const runs = [];
  while (runs.length < runCount) runs.push(await measure());
  return { contender, runs, figures: computeMedians(runs) };
}

export interface Variant {
  name: string;
  measure(run: number): Promise<Measurements>;
}

/** Interleaves the runs of `variants`, so that drift affects them equally. */
export async function interleaveMeasurements(
  variants: Variant[],
  runCount: number,
): Promise<ContenderResult[]> {
  const entries: ContenderResult[] = variants.map(({ name }) => ({ contender: name, runs: [] }));
  for (let run = 0; run < runCount; run++) {
    for (const [i, entry] of entries.entries()) {
      if (entry.failure) continue;
      try {
        entry.runs.push(await variants[i].measure(run));
      } catch (error) {
        entry.failure = (error as Error).message;
        console.error(`  ${entry.contender}: ${entry.failure}`);
      }
    }
  }
  return entries.map((entry) => ({
    ...entry,
    figures: entry.failure ? undefined : computeMedians(entry.runs),
  }));
}

/** Measures the throughput of each contender over the same rows. */
export async function compareContenders(
  context: BenchmarkContext,
  contenders: Contender[],
  runs: number,
) {
  const { source, workload } = context;
  const isLog = workload === 'log';
  const initialRowCount = isLog && !source.shape.transaction ? 0 : await source.populateTables();
  const variants: Variant[] = [];
  let rows = initialRowCount;
  for (const { name, prepare } of contenders) {
    const trials: Trial[] = [];
    while (trials.length < runs) trials.push(await prepare(context));
    variants.push({
      name,
      measure: async (run) => computeThroughput(name, rows, await trials[run](rows)),
    });
  }
  if (isLog) rows = await source.writeBacklog();
  return (await interleaveMeasurements(variants, runs)).map((entry) => ({ rows, ...entry }));
}
