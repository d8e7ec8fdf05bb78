import { parseSpec } from '../../api/parse-spec';
import type { StreamingJob } from '../../api/resource';
import { getObjectKey } from '../kubernetes/informer';
import { ExclusiveResource, listExclusiveResources } from './exclusive-resources';
import { createRetryingResult, createStalledResult, ReconcileResult } from './reconcile-result';

/** Rejects jobs that exceed `maxJobs`, or that need an exclusive resource of an older job. */
export class JobAdmission {
  private rejections = new Map<string, ReconcileResult>();
  private resourceCache = new Map<string, ExclusiveResource[]>();
  private isStale = true;

  constructor(
    private readonly maxJobs: number,
    private readonly listJobs: () => StreamingJob[],
    private readonly onChange: (key: string) => void,
  ) {}

  /** Call when a job is created, deleted, finished or edited. */
  invalidate(): void {
    this.isStale = true;
  }

  /** Recomputes the rejections if stale, and calls `onChange` for each job whose result changed. */
  refresh(): void {
    if (!this.isStale) return;
    this.isStale = false;
    const before = this.rejections;
    this.rejections = this.computeRejections();
    for (const key of new Set([...before.keys(), ...this.rejections.keys()])) {
      if (before.get(key)?.message !== this.rejections.get(key)?.message) this.onChange(key);
    }
  }

  getRejection(job: StreamingJob): ReconcileResult | undefined {
    this.refresh();
    return this.rejections.get(getObjectKey(job.metadata));
  }

  private computeRejections(): Map<string, ReconcileResult> {
    const rejections = new Map<string, ReconcileResult>();
    const ownersByResource = new Map<
      string,
      { range: ExclusiveResource['range']; owner: string }[]
    >();
    const previousCache = this.resourceCache;
    this.resourceCache = new Map();
    // Suspended and stalled jobs keep their rank, so that resuming one never stops another.
    const unfinished = this.listJobs().filter(({ status }) => !status?.finishTime);
    for (const [rank, job] of unfinished.sort(compareByAge).entries()) {
      const owner = getObjectKey(job.metadata);
      if (rank >= this.maxJobs) {
        const message = `The operator runs at most ${this.maxJobs} jobs. Delete one, or raise its limit`;
        rejections.set(owner, createRetryingResult('JobLimitReached', message));
        continue;
      }
      const version = `${job.metadata.uid}/${job.metadata.generation}`;
      const resources = previousCache.get(version) ?? readExclusiveResources(job);
      this.resourceCache.set(version, resources);
      const [conflict] = resources.flatMap(({ key, range: [first, last], field, description }) =>
        (ownersByResource.get(key) ?? [])
          .filter(({ range }) => range[0] <= last && first <= range[1])
          .map(
            (older) => `${field} claims ${description}, which the older job ${older.owner} uses`,
          ),
      );
      if (conflict) {
        rejections.set(
          owner,
          createStalledResult('DuplicateClaim', `${conflict}. Change or delete one of them`),
        );
        continue;
      }
      for (const { key, range } of resources) {
        ownersByResource.set(key, [...(ownersByResource.get(key) ?? []), { range, owner }]);
      }
    }
    return rejections;
  }
}

function readExclusiveResources(job: StreamingJob): ExclusiveResource[] {
  const { spec } = parseSpec(job.spec);
  return spec ? listExclusiveResources(spec, job.metadata.namespace) : [];
}

/** Creation times have a resolution of one second. On a tie, a job that has started sorts first. */
function compareByAge(a: StreamingJob, b: StreamingJob): number {
  const compareStrings = (x: string, y: string) => (x < y ? -1 : +(x > y));
  const getStartedRank = ({ status }: StreamingJob) => +!!(status?.worker ?? status?.sourceState);
  return (
    compareStrings(a.metadata.creationTimestamp, b.metadata.creationTimestamp) ||
    getStartedRank(b) - getStartedRank(a) ||
    compareStrings(getObjectKey(a.metadata), getObjectKey(b.metadata))
  );
}
