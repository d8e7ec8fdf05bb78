import type { JobSpec } from '../../api/spec';
import { getBackoffDelay } from '../../common/async';
import { ConnectionEvictedError, StallError } from '../../common/errors';
import { UnclassifiedError } from '../../doris/failures';
import type { Reporter } from './reporter';
import { isStallRetryable } from './retryable-stalls';
import { classifyError } from './classify-error';

/** An attempt that lasted this long was healthy, so the back-off is reset. */
const HEALTHY_ATTEMPT_MS = 60_000;
/** Long enough for a backend or a frontend to restart. */
const UNCLASSIFIED_TIMEOUT_MS = 300_000;
const FIRST_STALL_DELAY_MS = 1000;
const MAX_STALL_DELAY_MS = 120_000;
/** How long a job must run without a failure to count as recovered. */
const MIN_RECOVERY_WINDOW_MS = 5000;
const MAX_RECOVERY_WINDOW_MS = 300_000;

/** Decides which failures stall a job, when it is retried, and when it has recovered. */
export class RetryPolicy {
  private failureCount = 0;
  private stallCount = 0;
  private attemptStartTime = 0;
  /** When the current attempt finished the first step of its loop. */
  private recoveryStartTime: number | undefined;
  private recoveryWindowMs = MIN_RECOVERY_WINDOW_MS;
  private firstUnclassifiedTime: number | undefined;
  private lastError: unknown;
  private lastStallReason: string | undefined;

  constructor(
    private readonly spec: JobSpec,
    private readonly reporter: Pick<Reporter, 'checkpoint' | 'clearStall'>,
  ) {}

  beginAttempt(): void {
    this.attemptStartTime = Date.now();
    this.recoveryStartTime = undefined;
  }

  /**
   * Records the error that ended an attempt. Returns its stall, or undefined if it is transient.
   */
  recordFailure(error: unknown): StallError | undefined {
    const { lastError } = this;
    this.lastError = error;
    if (error instanceof UnclassifiedError) {
      this.firstUnclassifiedTime ??= Date.now();
      if (Date.now() - this.firstUnclassifiedTime < UNCLASSIFIED_TIMEOUT_MS) return undefined;
      const minutes = UNCLASSIFIED_TIMEOUT_MS / 60_000;
      return new StallError(
        'StatementRefused',
        `${error.message} Retries failed for ${minutes} minutes.`,
      );
    }
    this.firstUnclassifiedTime = undefined;
    if (error instanceof ConnectionEvictedError && !(lastError instanceof ConnectionEvictedError))
      return undefined;
    const classification = classifyError(error);
    return classification.action === 'stallJob' ? classification.stall : undefined;
  }

  /** Records a transient failure, and returns the delay before the next attempt. */
  scheduleRetry(): number {
    if (Date.now() - this.attemptStartTime > HEALTHY_ATTEMPT_MS) this.failureCount = 0;
    return getBackoffDelay(this.failureCount++, 250, 30_000);
  }

  /**
   * Records a stall, and returns the delay before the next attempt: Infinity if retry is manual.
   */
  scheduleStallRetry({ reason }: StallError): number {
    // A failure that takes long to recur would otherwise clear the stall in every retry.
    const requiredMs = 2 * (Date.now() - (this.recoveryStartTime ?? Date.now()));
    const hasRecurred = reason === this.lastStallReason && requiredMs <= MAX_RECOVERY_WINDOW_MS;
    this.recoveryWindowMs = Math.max(hasRecurred ? requiredMs : 0, MIN_RECOVERY_WINDOW_MS);
    this.lastStallReason = reason;
    const delayMs = getBackoffDelay(this.stallCount++, FIRST_STALL_DELAY_MS, MAX_STALL_DELAY_MS);
    const hasCheckpoint = this.reporter.checkpoint !== undefined;
    return isStallRetryable(reason, this.spec, hasCheckpoint) ? delayMs : Infinity;
  }

  /**
   * Call it after each step of a job's loop. Once the job has run for `recoveryWindowMs`, and
   * `isProgressing` confirms that its batches commit, the stall and the back-off are cleared.
   */
  async checkRecovery(isProgressing: () => boolean | Promise<boolean>): Promise<void> {
    if (this.stallCount === 0 && this.firstUnclassifiedTime === undefined) return;
    this.recoveryStartTime ??= Date.now();
    if (Date.now() - this.recoveryStartTime < this.recoveryWindowMs) return;
    if (await isProgressing()) this.confirmRecovery();
  }

  /** Clears the stall at once, for example when no file is left to load. */
  confirmRecovery(): void {
    this.stallCount = 0;
    this.firstUnclassifiedTime = undefined;
    this.reporter.clearStall();
  }
}
