import type { Observation } from '../../../api/worker-protocol';
import type { LagMeasurement, Position, Source } from '../../../cdc/source';
import { sleep } from '../../../common/async';
import { describeError } from '../../../common/errors';
import { log } from '../../../common/log';
import type { LoadProgress } from '../../delivery/load-scheduler';

const SAMPLE_INTERVAL_SECONDS = 5;
const MAX_SAMPLES = 1000;

/** Samples the end of the change log. The lag is the age of the oldest sample not yet loaded. */
export class LagMeter {
  private samples: { end: Position; time: number }[] = [];
  private lastMeasurement: LagMeasurement | undefined;
  private commitTime: number | undefined;
  private hasBacklog = false;

  constructor(
    private readonly source: Pick<Source, 'changeLog' | 'positions'>,
    private readonly loads: Pick<LoadProgress, 'committedProgress'>,
    private readonly maxIntervalSeconds: number,
  ) {}

  async run(signal: AbortSignal): Promise<void> {
    const intervalSeconds = Math.min(this.maxIntervalSeconds, SAMPLE_INTERVAL_SECONDS);
    while (!signal.aborted) {
      try {
        this.lastMeasurement = await this.source.changeLog.measureLag(
          this.loads.committedProgress.position as Position,
        );
        if (this.samples.length === MAX_SAMPLES)
          this.samples = this.samples.filter((_, i) => i % 2 === 0);
        this.samples.push({ end: this.lastMeasurement.end, time: Date.now() });
        this.dropLoadedSamples();
      } catch (error) {
        if (!signal.aborted) log.debug(`Could not measure the lag: ${describeError(error)}`);
      }
      await sleep(intervalSeconds * 1000, signal);
    }
  }

  /** In a backlog, `commitTime` is older than every sample, so it determines the lag. */
  recordBatch(commitTime: number | undefined, hasBacklog: boolean): void {
    this.commitTime = commitTime;
    this.hasBacklog = hasBacklog;
  }

  /** Full batches alone do not indicate a backlog: a busy job that keeps up also submits them. */
  hasBacklogOlderThan(thresholdSeconds: number): boolean {
    return this.hasBacklog && (this.getObservation().lagSeconds ?? Infinity) > thresholdSeconds;
  }

  getObservation(): Observation {
    const { lastMeasurement, commitTime } = this;
    if (lastMeasurement === undefined) return {};
    this.dropLoadedSamples();
    const [oldest] = this.samples;
    const lagStartTime =
      oldest && Math.min(oldest.time, (this.hasBacklog && commitTime) || Infinity);
    return {
      endOffset: this.source.positions.formatOffset(lastMeasurement.end),
      lagSeconds: oldest ? Math.round((Date.now() - lagStartTime) / 100) / 10 : 0,
      lagBytes: oldest ? lastMeasurement.lagBytes : 0,
      retainedLogBytes: lastMeasurement.retainedBytes,
      lastSourceEventTimestamp: commitTime && Math.floor(commitTime / 1000),
    };
  }

  private dropLoadedSamples(): void {
    const loadedPosition = this.loads.committedProgress.position as Position;
    while (
      this.samples.length > 0 &&
      this.source.positions.isAtOrAfter(loadedPosition, this.samples[0].end)
    )
      this.samples.shift();
  }
}
