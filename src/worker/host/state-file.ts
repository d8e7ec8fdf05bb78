import { FileHandle, open, readFile, realpath, rename } from 'fs/promises';
import { dirname, join } from 'path';
import { z } from 'zod';
import { parseStored, STORED_VERSION, Versioning } from '../../api/checkpoint';
import { keepFields } from '../../api/migrations';
import { report } from '../../api/worker-protocol';
import type { StateLock } from './state-lock';

// A state file is JSON Lines. The first line contains the whole state, and each later line the
// fields that a report changed, so a report costs one small write however large the catalog is.

const MAX_STORED_TASKS = 100;
const MIN_REWRITE_BYTES = 256 * 1024;

const stringMap = z.record(z.string());
const jobStateSchema = report.partial().extend({
  version: z.literal(STORED_VERSION),
  namespace: z.string(),
  name: z.string(),
  uid: z.string(),
  createTime: z.string(),
  reportTime: z.string().optional(),
  problem: report.shape.problem.nullable(),
  fixedFields: stringMap.optional(),
  /** The effective value of each request, and the values last seen from each origin. */
  requests: z.object({ current: stringMap, manifest: stringMap, command: stringMap }),
});

/** The checkpoint and the catalog have their own versions, and are migrated when they are parsed. */
const stateVersioning: Versioning = { version: STORED_VERSION, migrations: { 1: keepFields } };

export type JobState = z.infer<typeof jobStateSchema>;

/** Resolves symbolic links, so that all paths of a state file share its lock and its requests. */
export const resolveSymlinks = (file: string) => realpath(file).catch(() => file);

/** Returns `undefined` if `file` is missing or empty. */
export async function readState(file: string): Promise<JobState | undefined> {
  const text = await readFile(file, 'utf8').catch((error: NodeJS.ErrnoException) => {
    if (error.code === 'ENOENT') return '';
    throw new Error(`Cannot read the state file ${file}: ${error.message}`);
  });
  if (text.trim() === '') return undefined;
  const [first, ...changes] = text.trimEnd().split('\n').map(parseLine);
  if (Number(first?.version) > STORED_VERSION) {
    throw new Error(
      `${file} was written by a newer release (state version ${first?.version}; this release ` +
        `reads up to version ${STORED_VERSION}). It was not modified: upgrade streamingjob`,
    );
  }
  // A truncated last line was never acknowledged.
  if (!changes[changes.length - 1]) changes.pop();
  const mergedState = [first, ...changes].every(Boolean) && changes.reduce(applyChange, first);
  try {
    return parseStored('state file', jobStateSchema, mergedState, stateVersioning);
  } catch {
    throw new Error(
      `${file} is not a state file, or is damaged. It was not modified: check --state`,
    );
  }
}

function parseLine(line: string): Partial<JobState> | undefined {
  try {
    return JSON.parse(line);
  } catch {
    return undefined;
  }
}

function applyChange<State extends Partial<JobState> | undefined>(
  state: State,
  change?: Partial<JobState>,
): State {
  const tasks = [state?.tasks ?? [], change?.tasks ?? []].flat().slice(-MAX_STORED_TASKS);
  return { ...state, ...change, tasks };
}

/**
 * Writes a state file durably. After a failed write, the file contains the old or the new state.
 */
export class StateWriter {
  private handle: FileHandle | undefined;
  private size = 0;
  /** Once the file would exceed this size, it is compacted to one line. */
  private sizeLimit = 0;

  constructor(
    private readonly file: string,
    private readonly lock: StateLock,
    public state: JobState,
  ) {}

  /** Merges `fields` into the state. Undefined fields are unchanged, and tasks are appended. */
  async write(fields: Partial<JobState>): Promise<void> {
    await this.appendOrReplace(fields).catch((error: Error) => {
      throw new Error(`Cannot write the state file ${this.file}: ${error.message}`);
    });
  }

  /** Compacts the file to one line, unless that write fails. */
  async close(): Promise<void> {
    this.sizeLimit = 0;
    if (this.handle) await this.write({}).catch(() => undefined);
    await this.handle?.close();
  }

  private async appendOrReplace(fields: Partial<JobState>): Promise<void> {
    const change = Object.fromEntries(
      Object.entries(fields).filter(([, value]) => value !== undefined),
    );
    const nextState = applyChange(this.state, change);
    const line = `${JSON.stringify(change)}\n`;
    const size = this.size + Buffer.byteLength(line);
    const limit = this.sizeLimit;
    // If this write fails, the next must replace the file: no line may follow a truncated one.
    this.sizeLimit = 0;
    // `nlink` is 0 if another process deleted or replaced the file.
    if (this.handle && size <= limit && (await this.handle.stat()).nlink > 0) {
      await this.handle.appendFile(line);
      await this.handle.datasync();
      [this.size, this.sizeLimit] = [size, limit];
    } else {
      await this.replaceFile(Buffer.from(`${JSON.stringify(nextState)}\n`));
    }
    this.state = nextState;
  }

  private async replaceFile(bytes: Buffer): Promise<void> {
    const temporaryPath = join(this.lock.ownerDirectory, 'state.tmp');
    const handle = await open(temporaryPath, 'w', 0o600);
    try {
      await handle.writeFile(bytes);
      await handle.sync();
      await rename(temporaryPath, this.file);
      const directory = await open(dirname(this.file), 'r');
      await directory.sync().finally(() => directory.close());
    } catch (error) {
      await handle.close();
      throw error;
    }
    await this.handle?.close();
    this.handle = handle;
    this.size = bytes.length;
    this.sizeLimit = Math.max(MIN_REWRITE_BYTES, 2 * bytes.length);
  }
}
