import { MAX_PREDECESSOR_JOBS, PredecessorJob } from '../../../api/worker-protocol';
import type { ChangeLog, PredecessorObjects, Predecessors, Source } from '../../../cdc/source';
import { sleep } from '../../../common/async';
import { describeError } from '../../../common/errors';
import { log } from '../../../common/log';
import type { JobContext } from '../../host/job-context';
import type { Reporter } from '../../host/reporter';
import { getDatabaseSpec, getStartOffset } from '../../tables/database-spec';

const MAX_PERIOD_SECONDS = 10;
/** A predecessor's slot must be idle for this many periods, which outlasts a reader's reconnect. */
const IDLE_PERIODS = 6;

interface SlotState {
  position: string | undefined;
  /** For how many consecutive periods the slot has had no reader. */
  idlePeriodCount: number;
}

const logFailure = (error: unknown) =>
  log.warn(`Source maintenance failed: ${describeError(error)}`);

/** For a stalled or suspended job. A failure is only logged, so that it cannot mask a stall. */
export async function unblockWrites(changeLog: ChangeLog): Promise<void> {
  await changeLog.unblockWrites?.().catch(logFailure);
}

/** Protects the source from side effects of the job's publication and of predecessors' slots. */
export class SourceMaintenance {
  /** The slot state in the last period, by the uid of each predecessor that owns no table. */
  private readonly slotStates = new Map<string, SlotState>();

  /** `listOwnerUids` returns the uids under which a job of this name owns a Doris table. */
  constructor(
    private readonly context: JobContext,
    private readonly source: Pick<Source, 'changeLog' | 'predecessors'>,
    private readonly listOwnerUids: () => Promise<Set<string>>,
  ) {}

  /** Call before the job takes over any table, which erases the previous owner's uid. */
  async recordPredecessors(): Promise<void> {
    const { job, reporter } = this.context;
    // A snapshot-only job finishes, after which nothing would update its status.
    if (!this.source.predecessors || getStartOffset(getDatabaseSpec(job.spec)) === 'snapshot')
      return;
    const uids = [...(await this.listOwnerUids())].filter((uid) => uid !== job.uid);
    const jobs = await measurePredecessors(this.source.predecessors, reporter, uids);
    if (jobs.length > 0) await reporter.send();
  }

  async run(signal: AbortSignal): Promise<void> {
    const periodSeconds = Math.min(
      this.context.job.spec.properties.maxInterval,
      MAX_PERIOD_SECONDS,
    );
    while (!signal.aborted) {
      try {
        await this.source.changeLog.unblockWrites?.();
        await this.dropUnusedPredecessors();
      } catch (error) {
        if (!signal.aborted) logFailure(error);
      }
      await sleep(periodSeconds * 1000, signal);
    }
  }

  /** A predecessor that owns no table cannot resume from its checkpoint, unless it has another target. */
  private async dropUnusedPredecessors(): Promise<void> {
    const { reporter, host } = this.context;
    const { predecessors } = this.source;
    if (predecessors === undefined || reporter.predecessorJobs === undefined) return;
    const jobs = await measurePredecessors(predecessors, reporter);
    const ownerUids = await this.listOwnerUids();
    for (const job of jobs) {
      const { uid, objects } = job;
      if (ownerUids.has(uid) || job.hasOtherTarget) {
        this.slotStates.delete(uid);
        continue;
      }
      const { hasAdvanced, idlePeriodCount } = this.updateSlotState(uid, job);
      if (hasAdvanced) recordOtherTarget(reporter, uid);
      if (hasAdvanced || idlePeriodCount <= IDLE_PERIODS) continue;
      this.slotStates.delete(uid);
      await host.confirmOwnership();
      await predecessors.dropObjects(uid);
      await measurePredecessors(predecessors, reporter);
      reporter.addEvent('Normal', {
        reason: 'PredecessorObjectsDropped',
        message: `Dropped ${objects.join(' and ')}, left by the job of this name with uid ${uid}.`,
      });
    }
  }

  private updateSlotState(uid: string, { hasReader, slotPosition: position }: PredecessorObjects) {
    const previous = this.slotStates.get(uid);
    const idlePeriodCount = hasReader ? 0 : (previous?.idlePeriodCount ?? 0) + 1;
    this.slotStates.set(uid, { position, idlePeriodCount });
    const hasAdvanced =
      position !== undefined && previous?.position !== undefined && position !== previous.position;
    return { hasAdvanced, idlePeriodCount };
  }
}

/** Status keeps this flag, so the predecessor's slot also survives while that job is suspended. */
function recordOtherTarget(reporter: Reporter, uid: string): void {
  reporter.predecessorJobs = reporter.predecessorJobs?.map((job) =>
    job.uid === uid ? { ...job, hasOtherTarget: true } : job,
  );
}

/** Updates `reporter.predecessorJobs`: the known ones and `newUids`, if they still have objects. */
export async function measurePredecessors(
  predecessors: Predecessors,
  reporter: Reporter,
  newUids: string[] = [],
) {
  const knownJobs = new Map(reporter.predecessorJobs?.map((job) => [job.uid, job]));
  const jobs = [];
  for (const uid of new Set([...knownJobs.keys(), ...newUids])) {
    const job = { ...knownJobs.get(uid), uid, ...(await predecessors.describeObjects(uid)) };
    if (job.objects.length > 0 && jobs.length < MAX_PREDECESSOR_JOBS) jobs.push(job);
  }
  const reported = jobs.map(
    ({ uid, objects, retainedLogBytes, hasOtherTarget }): PredecessorJob => ({
      uid,
      objects,
      retainedLogBytes,
      hasOtherTarget,
    }),
  );
  reporter.predecessorJobs = reported.length > 0 ? reported : undefined;
  return jobs;
}
