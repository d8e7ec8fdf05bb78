import type { JobState } from '../worker/host/state-file';
import { formatLag, formatLoad, formatSnapshot, replaceControlCharacters } from './format';

const PROGRESS_INTERVAL_MS = 2000;

/** Prints a line when a job's state changes, and every few seconds while its statistics change. */
export function createProgressPrinter(): (state: JobState) => void {
  let last = { state: '', text: '', time: 0 };
  return ({ name, state = 'starting', problem, totals, observation = {} }) => {
    const time = Date.now();
    if (state === last.state && time - last.time < PROGRESS_INTERVAL_MS) return;
    const lag = formatLag(observation);
    const parts = [
      totals && formatLoad(totals.loadStatistic),
      formatSnapshot(observation.snapshot, time) ?? (lag && `lag ${lag}`),
      observation.jobRuntimeMsg,
      observation.blockedTables?.message,
      state === 'retrying' && problem?.message,
    ];
    const text = replaceControlCharacters(`${name} ${state}: ${parts.filter(Boolean).join('; ')}`);
    if (text === last.text) return;
    last = { state, text, time };
    console.log(`${new Date(time).toISOString().slice(11, 19)} ${text}`);
  };
}
