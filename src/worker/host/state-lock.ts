import { createHash, randomUUID } from 'crypto';
import { access, mkdir, readdir, readFile, readlink, rm, rmdir, writeFile } from 'fs/promises';
import { hostname } from 'os';
import { join } from 'path';
import { OwnershipLostError } from '../../common/errors';

/** Longer than a fenced process can keep a load or a connection open in Doris. */
const FENCE_MARKER_TTL_MS = 15 * 60_000;

/**
 * A process's lock on a state file: a directory inside `FILE.lock`, named after the process.
 * Acquisition fails if a live process on this machine has the lock. Any other lock is removed,
 * which fences its owner: an owner checks its directory after each write, and creates new files in
 * it.
 */
export class StateLock {
  private constructor(
    private readonly lockDirectory: string,
    /** Contains the temporary file that replaces the state file. */
    readonly ownerDirectory: string,
    /** Whether a process on another machine or in another PID namespace was fenced recently. */
    readonly previousWorkerMayBeRunning: boolean,
  ) {}

  static async acquire(file: string): Promise<StateLock> {
    const lockDirectory = `${file}.lock`;
    const localMachineId = await getMachineId();
    const ownerName = [
      localMachineId,
      process.pid,
      await getProcessStartTime(process.pid),
      randomUUID(),
    ].join('.');
    const ownerDirectory = join(lockDirectory, ownerName);
    // Create before listing, so that of two concurrent processes at least one sees the other.
    await mkdir(ownerDirectory, { recursive: true });
    let previousWorkerMayBeRunning = false;
    for (const otherName of (await readdir(lockDirectory)).filter((entry) => entry !== ownerName)) {
      const [machine, pidOrFenceTime, startTime] = otherName.split('.');
      if (machine === 'fenced' && Date.now() - Number(pidOrFenceTime) < FENCE_MARKER_TTL_MS) {
        previousWorkerMayBeRunning = true;
        continue;
      }
      if (
        machine === localMachineId &&
        (await getProcessStartTime(Number(pidOrFenceTime))) === startTime
      ) {
        await rmdir(ownerDirectory);
        throw new Error(`${file} is in use by process ${pidOrFenceTime}; stop that process first`);
      }
      if (machine !== localMachineId && machine !== 'fenced' && startTime !== undefined) {
        await writeFile(join(lockDirectory, `fenced.${Date.now()}`), '');
        previousWorkerMayBeRunning = true;
      }
      await rm(join(lockDirectory, otherName), { recursive: true, force: true, maxRetries: 3 });
    }
    return new StateLock(lockDirectory, ownerDirectory, previousWorkerMayBeRunning);
  }

  /** Returns whether `file` is locked by a process that is not known to be dead. */
  static async isLocked(file: string): Promise<boolean> {
    const localMachineId = await getMachineId();
    for (const ownerName of await readdir(`${file}.lock`).catch(() => [])) {
      const [machine, pid, startTime] = ownerName.split('.');
      if (
        startTime !== undefined &&
        (machine !== localMachineId || (await getProcessStartTime(Number(pid))) === startTime)
      ) {
        return true;
      }
    }
    return false;
  }

  async confirmOwnership(): Promise<void> {
    await access(this.ownerDirectory).catch((error: NodeJS.ErrnoException) => {
      throw error.code === 'ENOENT' ? new OwnershipLostError() : error;
    });
  }

  async release(): Promise<void> {
    await rm(this.ownerDirectory, { recursive: true, force: true });
    // Fails while it contains another process's entry.
    await rmdir(this.lockDirectory).catch(() => undefined);
  }
}

/** Returns an ID that two processes share only if they are in the same PID namespace. */
async function getMachineId(): Promise<string> {
  const bootId = await readFile('/proc/sys/kernel/random/boot_id', 'utf8').catch(() => '');
  const pidNamespace = await readlink('/proc/self/ns/pid').catch(() => '');
  return createHash('sha256')
    .update([hostname(), bootId, pidNamespace].join())
    .digest('hex')
    .slice(-16);
}

/** Returns `undefined` for a dead process. On Linux, the start time detects a reused `pid`. */
async function getProcessStartTime(pid: number): Promise<string | undefined> {
  try {
    process.kill(pid, 0);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== 'EPERM') return undefined;
  }
  const stat = await readFile(`/proc/${pid}/stat`, 'utf8').catch(() => '');
  const fields = stat.slice(stat.lastIndexOf(')') + 2).split(' ');
  return fields[0] === 'Z' ? undefined : fields[19] ?? '';
}
