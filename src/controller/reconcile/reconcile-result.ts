import type { StreamingJob } from '../../api/resource';
import type { Condition, JobStatus, Phase } from '../../api/status';
import type { Problem } from '../../common/errors';
import { getRetryRequest } from '../job-view';

const MAX_MESSAGE_LENGTH = 2048;

/** The job's state after a reconcile. Phase, conditions and Events all derive from it. */
export interface ReconcileResult extends Problem {
  /** The one condition that is True. */
  condition: Condition['type'];
  phase: Phase;
  /** False for Ready and for normal progress towards it. */
  isError: boolean;
}

const createResultFactory =
  (condition: Condition['type'], defaultPhase: Phase, isError: boolean) =>
  (reason: string, message: string, phase = defaultPhase): ReconcileResult => ({
    condition,
    phase,
    isError,
    reason,
    message: message.slice(0, MAX_MESSAGE_LENGTH),
  });

/** The job matches its spec. That includes a suspended job, on which Flux would otherwise wait. */
export const createReadyResult = createResultFactory('Ready', 'Running', false);
export const createProgressingResult = createResultFactory('Reconciling', 'Pending', false);
/** An error that is retried, and may be transient. */
export const createRetryingResult = createResultFactory('Reconciling', 'Pending', true);
export const createStalledResult = createResultFactory('Stalled', 'Paused', true);

/** Returns the status fields that `result` determines. */
export function buildStatusSummary(job: StreamingJob, result: ReconcileResult): JobStatus {
  const { reason, message } = result;
  const observedGeneration = job.metadata.generation;
  const conditions = [...new Set(['Ready', result.condition] as const)].map((type): Condition => {
    const status = type === result.condition ? 'True' : 'False';
    const unchanged = job.status?.conditions?.find((x) => x.type === type && x.status === status);
    const lastTransitionTime =
      unchanged?.lastTransitionTime ?? new Date().toISOString().replace(/\.\d+/, '');
    return { type, status, reason, message, observedGeneration, lastTransitionTime };
  });
  return {
    observedGeneration,
    phase: result.phase,
    conditions,
    errorMsg: result.isError ? message : undefined,
    lastHandledRetry: getRetryRequest(job),
  };
}
