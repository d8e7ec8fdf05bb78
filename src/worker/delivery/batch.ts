import { randomBytes } from 'crypto';
import type { PendingBatch } from '../../api/checkpoint';
import type { LoadStatistic, Task } from '../../api/worker-protocol';
import { createEmptyLoadStatistic, truncateText } from '../host/reporter';

/** Loads or an INSERT that advance the job from its current progress to `end`. */
export class Batch<Progress> {
  readonly id = `sjob_${randomBytes(10).toString('hex')}`;
  readonly startTime = new Date().toISOString();
  readonly statistic: LoadStatistic = createEmptyLoadStatistic();
  /** The end offset of the batch, for display. */
  offset: string | undefined;
  end: Progress | undefined;
  labelCount = 0;
  /** Set for an INSERT, which must run exactly once. Any other batch is idempotent. */
  exactlyOnce: boolean | undefined;
  /** Repaired rows are compared afterwards, so one that Doris rejects is not an error row. */
  isRepair = false;
  /** It stalled the job, so it is incomplete even if its loads have committed. */
  isRejected: boolean | undefined;
  /** When the timeout of its latest load or INSERT elapses, in Unix milliseconds. */
  expiryTime = 0;

  /** `Journal.authorizeCommit` must record the label before its transaction can commit. */
  allocateLabel(): string {
    return formatLabel(this.id, this.labelCount++);
  }
}

export const formatLabel = (id: string, index: number) => `${id}_${index}`;

/** Returns the label of the INSERT of a batch with `exactlyOnce`, which follows those of its loads. */
export const getInsertLabel = ({
  id,
  labelCount,
}: Pick<PendingBatch, 'id' | 'labelCount'>): string => formatLabel(id, labelCount - 1);

export function createTask(batch: Batch<unknown>, status: Task['status']): Task {
  return {
    taskId: batch.id,
    label: formatLabel(batch.id, Math.max(batch.labelCount - 1, 0)),
    status,
    startTime: batch.startTime,
    finishTime: new Date().toISOString(),
    loadStatistic: batch.statistic,
    runningOffset: batch.offset && truncateText(batch.offset, 500),
  };
}
