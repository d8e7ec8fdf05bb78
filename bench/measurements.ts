/** Measurements by name. Each name ends in its unit. */
export type Measurements = Record<string, number>;

export function computePercentile(values: number[], fraction: number): number {
  return [...values].sort((a, b) => a - b)[Math.ceil(values.length * fraction) - 1];
}

export function computeMedians(runs: Measurements[]): Measurements {
  const computeMedian = (name: string) =>
    computePercentile(
      runs.map((run) => run[name]),
      0.5,
    );
  return Object.fromEntries(Object.keys(runs[0]).map((name) => [name, computeMedian(name)]));
}
