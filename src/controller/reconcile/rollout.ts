/**
 * Limits how many workers an upgrade restarts concurrently. A slot is released once the new worker
 * has left `starting`, so a broken image stops the upgrade after the first `limit` jobs.
 */
export class RolloutLimiter {
  /** The pod that is being replaced, by job. */
  private readonly oldPodByJob = new Map<string, string>();

  constructor(private readonly limit: number) {}

  tryAcquireSlot(jobKey: string, oldPod: string): boolean {
    if (this.oldPodByJob.size < this.limit) this.oldPodByJob.set(jobKey, oldPod);
    return this.oldPodByJob.has(jobKey);
  }

  /** Call with the job's `pod` once it has left `starting`, or without if the job needs no pod. */
  releaseSlot(jobKey: string, pod?: string): void {
    if (this.oldPodByJob.get(jobKey) !== pod) this.oldPodByJob.delete(jobKey);
  }
}
