import { getBackoffDelay, sleep } from '../../common/async';
import { describeError } from '../../common/errors';
import { log } from '../../common/log';
import type { Doris } from '../../doris/doris';
import { quoteName, quoteText } from '../../doris/names';
import type { Reporter } from '../host/reporter';

/** A shorter wait is normal and does not change the job's conditions. */
const REPORT_AFTER_MS = 3000;

export interface LabelWaitContext {
  signal: AbortSignal;
  /** Absent in the `check` command, which has no status to report a wait in. */
  reporter?: Partial<Reporter>;
}

/**
 * Waits while `label` is in `transientState`, and returns the next state. From `abortTime` on, it
 * aborts a running transaction, which cloud mode would keep for up to an hour after its timeout.
 */
export async function waitForLabel(
  doris: Doris,
  database: string,
  label: string,
  transientState: 'running' | 'committed',
  { signal, reporter }: LabelWaitContext,
  abortTime = Infinity,
) {
  const reportTime = Date.now() + REPORT_AFTER_MS;
  let isReported = false;
  let abortMessage = '';
  try {
    for (let attempt = 0; ; attempt++) {
      const state = await doris.getLabelState(database, label);
      if (state !== transientState) return state;
      if (attempt === 5) log.info({ label, state }, 'Waiting for a load in Doris');
      if (Date.now() >= reportTime) {
        isReported = true;
        const condition = state === 'running' ? 'is still running' : 'is not visible yet';
        const transaction = `The transaction with label ${label} in ${quoteName(database)}`;
        reporter?.setWait?.(label, `${transaction} ${condition}.${abortMessage}`);
      }
      if (Date.now() >= abortTime && doris.capabilities.abortsByLabel) {
        abortMessage = await requestAbort(doris, database, label);
      }
      await sleep(getBackoffDelay(attempt, 50, 2000), signal);
      if (signal.aborted) throw new Error(`Stopped while label ${label} was ${state}`);
    }
  } finally {
    if (isReported) reporter?.setWait?.(label, undefined);
  }
}

/** Returns the text to report if the transaction is still running afterwards. */
async function requestAbort(doris: Doris, database: string, label: string): Promise<string> {
  try {
    await doris.abortTransaction(database, label);
  } catch (error) {
    return ` ${describeError(error)}`;
  }
  // Cloud mode also reports success to a user whose grant covers only the table.
  const grant = `GRANT LOAD_PRIV ON ${quoteName(database)}.* TO ${quoteText(doris.target.user)}`;
  return ` Doris ignored the request to abort it. Run: ${grant}`;
}
