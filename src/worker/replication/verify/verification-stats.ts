import {
  markVerificationFailed,
  MAX_SAMPLES,
  createVerification,
  Verification,
} from '../../../api/verification';
import { log } from '../../../common/log';
import { truncateText, Reporter } from '../../host/reporter';

const REPORT_INTERVAL_MS = 1000;
/** The result is part of status, which every batch rewrites. */
const MAX_SAMPLE_BYTES = 4000;
const MAX_SAMPLE_LENGTH = 300;
const MAX_LOGGED_DIFFERENCES = 100_000;

type Counts = Required<
  Pick<Verification, Exclude<Extract<keyof Verification, `${string}Rows`>, 'estimatedRows'>>
>;

/** The current result of a verification, which is sent with the job's reports. */
export class VerificationStats {
  counts: Counts = {
    comparedRows: 0,
    differentRows: 0,
    repairedRows: 0,
    unfitRows: 0,
    changingRows: 0,
  };
  estimatedRows: number | undefined;
  private samples: string[] = [];
  private sampleBytes = 0;

  constructor(
    private readonly reporter: Reporter,
    private readonly request: string,
    private readonly signal: AbortSignal,
  ) {}

  addDifference(text: string): void {
    const sample = truncateText(text, MAX_SAMPLE_LENGTH);
    this.counts.differentRows++;
    this.sampleBytes += Buffer.byteLength(sample);
    if (this.samples.length < MAX_SAMPLES && this.sampleBytes <= MAX_SAMPLE_BYTES) {
      this.samples.push(sample);
    } else if (this.counts.differentRows <= MAX_LOGGED_DIFFERENCES) {
      log.warn({ difference: truncateText(text) }, 'A row differs');
    }
  }

  /** Returns a function that rolls back to the current counts, except that repairs stay counted. */
  createSavepoint(): () => void {
    const [counts, sampleCount, sampleBytes] = [
      { ...this.counts },
      this.samples.length,
      this.sampleBytes,
    ];
    return () => {
      const { repairedRows } = this.counts;
      const repairedSince = repairedRows - counts.repairedRows;
      this.counts = {
        ...counts,
        repairedRows,
        differentRows: counts.differentRows + repairedSince,
      };
      if (repairedSince > 0) return;
      this.samples.length = sampleCount;
      this.sampleBytes = sampleBytes;
    };
  }

  reportProgress(message: string): void {
    this.publish({ ...this.buildResult(), message: truncateText(message) }, REPORT_INTERVAL_MS);
  }

  finish(message: string | undefined): void {
    const { differentRows, repairedRows } = this.counts;
    const outcome = repairedRows === differentRows ? 'Repaired' : 'Different';
    const state = differentRows === 0 ? 'Equal' : outcome;
    this.publishFinalResult({
      ...this.buildResult(),
      state,
      message,
      finishTime: new Date().toISOString(),
    });
  }

  fail(message: string): void {
    this.publishFinalResult(markVerificationFailed(this.buildResult(), message));
  }

  private buildResult(): Verification {
    const { counts, estimatedRows, samples } = this;
    return { ...createVerification(this.request), ...counts, estimatedRows, samples: [...samples] };
  }

  private publishFinalResult(result: Verification): void {
    if (this.signal.aborted) return;
    const message = result.message && truncateText(result.message);
    log.info({ result: result.state, ...this.counts }, message ?? 'The verification has ended');
    this.publish({ ...result, message }, 0);
  }

  private publish(result: Verification, withinMs: number): void {
    const { reporter } = this;
    if (this.signal.aborted) return;
    reporter.verification = result;
    reporter.sendWithin(withinMs && Math.max(withinMs, reporter.pauseMs));
  }
}
