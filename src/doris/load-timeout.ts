/** A load that has not finished within its timeout cannot commit. */
export const BASE_LOAD_TIMEOUT_SECONDS = 60;
const MAX_LOAD_TIMEOUT_SECONDS = 960;
/** A raised timeout lasts this long after the last load that needed it. */
const RESET_AFTER_MS = 3_600_000;
/** How Doris reports that a load has exceeded its timeout. */
const TIMED_OUT = /timeout by txn manager|txn is expired|load timeout after|\[TIMEOUT\]/;

/** The timeout of a job's loads. It doubles when a load exceeds it. */
export class LoadTimeout {
  private raisedSeconds = BASE_LOAD_TIMEOUT_SECONDS;
  private resetTime = 0;

  get seconds(): number {
    return Date.now() < this.resetTime ? this.raisedSeconds : BASE_LOAD_TIMEOUT_SECONDS;
  }

  /** Records a load that was opened with `timeoutSeconds`. `error` is set if it failed. */
  recordLoad(timeoutSeconds: number, elapsedSeconds: number, error?: Error): void {
    const hasTimedOut =
      error !== undefined && (elapsedSeconds >= timeoutSeconds || TIMED_OUT.test(error.message));
    if (!hasTimedOut && elapsedSeconds < BASE_LOAD_TIMEOUT_SECONDS) return;
    const requiredSeconds = hasTimedOut ? timeoutSeconds * 2 : timeoutSeconds;
    this.raisedSeconds = Math.min(
      Math.max(this.seconds, requiredSeconds),
      MAX_LOAD_TIMEOUT_SECONDS,
    );
    this.resetTime = Date.now() + RESET_AFTER_MS;
  }
}
