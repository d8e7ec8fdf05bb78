import { JobError } from '../../../common/errors';
import { pollUntil } from '../../poll';

const COMMIT_TIMEOUT_SECONDS = 120;

/** The time allowed for an unobservable logged commit that is not waiting for a replica. */
export const COMMIT_GRACE_MS = 1000;

/** Returns a predicate that is true once every item of the first `listItems` result is absent. */
export function createDrainCheck(listItems: () => Promise<string[]>): () => Promise<boolean> {
  let remainingItems: string[] | undefined;
  return async () => {
    const currentItems = await listItems();
    remainingItems = (remainingItems ?? currentItems).filter((item) => currentItems.includes(item));
    return remainingItems.length === 0;
  };
}

export async function waitForCommit(isDone: () => Promise<boolean>): Promise<void> {
  if (await pollUntil(isDone, COMMIT_TIMEOUT_SECONDS * 1000)) return;
  throw new JobError(
    'CommitNotVisible',
    `The source has been committing a transaction for ${COMMIT_TIMEOUT_SECONDS} s. It may be waiting for a semi-synchronous replica or applying a long statement as a replica, or a session may have set gtid_next. The job resumes when the commit completes.`,
  );
}
