import { formatCount, formatTable } from '../src/cli/format';
import type { ContenderResult } from './throughput';

export interface Result extends ContenderResult {
  source: string;
  workload: string;
  shape: string;
  /** The factor by which `--backlog` multiplied `--rows`. */
  backlog: number;
  rows?: number;
}

const HEADINGS: Record<string, string> = {
  rowsPerSecond: 'ROWS/S',
  aloneRowsPerSecond: 'ALONE ROWS/S',
  percentOfAlone: '% OF ALONE',
  cpuSecondsPerMillionRows: 'CPU S/M ROWS',
  peakRssMiB: 'PEAK MIB',
  firstLoadMs: 'FIRST LOAD MS',
  elapsedMs: 'MS',
  rssMiB: 'MIB',
  cpuPercent: '% OF A CORE',
  p50Ms: 'P50 MS',
  p99Ms: 'P99 MS',
};

const formatValue = (value: number) => (value < 100 ? value.toFixed(2) : formatCount(value));

/** Formats the results of one source, workload and shape as a table. */
export function renderComparison(results: Result[]): string {
  const names = Object.keys(results.find(({ figures }) => figures)?.figures ?? {});
  const workerMeasurements = results.find(({ contender }) => contender === 'worker')?.figures;
  const hasRatios = workerMeasurements?.rowsPerSecond !== undefined && results.length > 1;
  const ratios = { rowsPerSecond: "WORKER'S RATE", peakRssMiB: "WORKER'S MEMORY" };
  const columns = hasRatios ? Object.entries(ratios) : [];
  const header = ['', ...names.map((name) => HEADINGS[name]), ...columns.map(([, title]) => title)];
  const rows = results.map(({ contender, figures }) => [
    contender,
    ...names.map((name) => (figures ? formatValue(figures[name]) : 'failed')),
    ...columns.map(([name]) =>
      workerMeasurements && figures && figures !== workerMeasurements
        ? `${(workerMeasurements[name] / figures[name]).toFixed(2)}×`
        : '',
    ),
  ]);
  return formatTable([header, ...rows]);
}
