import type { DriftStatus } from '../api/drift';
import type { Verification } from '../api/verification';
import type { LoadStatistic, Observation } from '../api/worker-protocol';

export const formatCount = (count: number) => Math.round(count).toLocaleString('en-US');

export function formatBytes(bytes: number): string {
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), 4);
  if (power === 0) return `${bytes} B`;
  return `${(bytes / 1024 ** power).toFixed(1)} ${'KMGT'[power - 1]}iB`;
}

/** Formats the two largest units, as kubectl does for an age. */
export function formatDuration(seconds: number): string {
  const totalSeconds = Math.max(Math.round(seconds), 0);
  if (totalSeconds < 60) return `${totalSeconds}s`;
  if (totalSeconds < 3600) return `${Math.floor(totalSeconds / 60)}m${totalSeconds % 60}s`;
  if (totalSeconds < 86_400)
    return `${Math.floor(totalSeconds / 3600)}h${Math.floor(totalSeconds / 60) % 60}m`;
  return `${Math.floor(totalSeconds / 86_400)}d${Math.floor(totalSeconds / 3600) % 24}h`;
}

/** Row counts are the source's estimates, so an unfinished snapshot never shows 100%. */
export function formatPercentage(copied: number, estimated: number): string {
  return `${Math.min(Math.floor((100 * copied) / estimated), 99)}%`;
}

/** Returns `undefined` once the snapshot is complete. Without `now`, the ETA is omitted. */
export function formatSnapshot(
  snapshot: Observation['snapshot'],
  now?: number,
): string | undefined {
  if (!snapshot || snapshot.copiedTables >= snapshot.tables) return undefined;
  const { copiedTables, tables, copiedRows, estimatedRows, startTime } = snapshot;
  const parts = [`${copiedTables} of ${tables} tables copied`];
  if (estimatedRows > 0) {
    parts.push(
      `${formatPercentage(copiedRows, estimatedRows)} of ~${formatCount(estimatedRows)} rows`,
    );
  }
  if (now !== undefined && copiedRows > 0 && estimatedRows > copiedRows) {
    const elapsedSeconds = (now - Date.parse(startTime)) / 1000;
    parts.push(`about ${formatDuration(elapsedSeconds * (estimatedRows / copiedRows - 1))} left`);
  }
  return parts.join(', ');
}

export function formatLoad(load: LoadStatistic): string {
  const parts = [`${formatCount(load.scannedRows)} rows`, formatBytes(load.loadBytes)];
  if (load.filteredRows > 0) parts.push(`${formatCount(load.filteredRows)} rows filtered`);
  if (load.fileNumber > 0) parts.push(`${formatCount(load.fileNumber)} files`);
  return parts.join(', ');
}

export function formatLag({ lagSeconds, lagBytes }: Observation): string | undefined {
  const parts = [];
  if (lagSeconds !== undefined) parts.push(formatDuration(lagSeconds));
  if (lagBytes !== undefined) parts.push(formatBytes(lagBytes));
  return parts.join(', ') || undefined;
}

export function formatVerification(result: Verification): string {
  const { state, differentRows, comparedRows, repairedRows, unfitRows, changingRows } = result;
  const [different, compared] = [differentRows, comparedRows].map(formatCount);
  // The rows of an incomplete comparison may not be confirmed yet, so its count is a lower bound.
  const isComplete = state !== 'Failed' && state !== 'Running';
  const parts = [
    isComplete
      ? `${state}: ${different} of ${compared} rows differ`
      : `${state}: the comparison is incomplete after ${compared} rows`,
    !isComplete && differentRows && `at least ${different} differ`,
    repairedRows && `${formatCount(repairedRows)} repaired`,
    unfitRows && `${formatCount(unfitRows)} that Doris cannot store`,
    changingRows && `${formatCount(changingRows)} changed too often to compare`,
  ];
  return `${parts.filter(Boolean).join('; ')}.`;
}

export function formatDrift({ state, message, lastDetection }: DriftStatus): string {
  const lastDetectionText =
    lastDetection && `Last detected at ${lastDetection.time}: ${lastDetection.message}`;
  return [`${state}.`, message ?? lastDetectionText].join(' ').trim();
}

/** Names and messages come from databases, and must not send control sequences to a terminal. */
export const replaceControlCharacters = (text: string) => text.replace(/\p{Cc}+/gu, ' ');

/** Formats `rows` as left-aligned columns. */
export function formatTable(rows: string[][]): string {
  const cells = rows.map((row) => row.map(replaceControlCharacters));
  const widths = cells[0].map((_, column) => Math.max(...cells.map((row) => row[column].length)));
  const lines = cells.map((row) => row.map((cell, column) => cell.padEnd(widths[column])));
  return lines.map((line) => line.join('   ').trimEnd()).join('\n');
}
