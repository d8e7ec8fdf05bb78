import { expect } from 'vitest';
import type { Mirror } from './mirror';

export const defineTable = (name: string, rowCount: number) => (source) =>
  `CREATE TABLE ${name} (id int PRIMARY KEY, amount int, note varchar(20));
   INSERT INTO ${name} SELECT n, n * 2, 'note' FROM ${source.generateSeries(rowCount)};`;

export const defineTables = (names: string[]) => (source) =>
  names.map((name) => defineTable(name, 20)(source)).join('');

export const waitForDrift = ({ job }: Mirror, expected: object) =>
  job.waitUntil(async () => {
    const { drift } = (await job.readState()).observation;
    expect(drift).toMatchObject(expected);
    return drift;
  });

/** Runs the job until the snapshots of `tables` are loaded, with drift detection disabled. */
export async function snapshotAndStop(mirror: Mirror, ...tables: string[]) {
  const { job } = mirror.disableDriftDetection();
  await job.startAndWait();
  await mirror.expectEqual(...tables);
  await job.stop();
  expect((await job.readState()).observation.drift).toBeUndefined();
  delete job.spec.properties.driftDetection;
  mirror.expectsDrift = true;
}
