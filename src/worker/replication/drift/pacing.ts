/** The ratio of pause to query duration. It limits queries to 1% of the time. */
const PAUSE_FACTOR = 99;
/** A query that waited for a lock must not suspend detection for days. */
const MAX_PAUSE_MS = 3_600_000;
/** The length of a cycle, in multiples of `maxInterval`, unless `PAUSE_FACTOR` extends it. */
export const INTERVALS_PER_CYCLE = 10;
/** The maximum table count of a small source. One check must also cover each table completely. */
export const MAX_SMALL_SOURCE_TABLES = 20;

/** Returns the pause after queries that took `queryMs`. A small source's cycle ends in time. */
export function getPauseMs(queryMs: number, intervalMs: number, isSmallSource: boolean): number {
  const cycleShareMs = (INTERVALS_PER_CYCLE * intervalMs) / MAX_SMALL_SOURCE_TABLES;
  return Math.min(PAUSE_FACTOR * queryMs, isSmallSource ? cycleShareMs : MAX_PAUSE_MS);
}
