import { randomBytes } from 'crypto';
import type { S3Spec } from '../../api/spec';
import type { Observation } from '../../api/worker-protocol';
import { sleep } from '../../common/async';
import { StallError } from '../../common/errors';
import { log } from '../../common/log';
import { Doris } from '../../doris/doris';
import { quoteTableName } from '../../doris/names';
import { Bucket, compareKeys, getGreaterKey, S3File } from '../../s3/bucket';
import { FileFinder } from '../../s3/file-finder';
import { parseStartAfterKey, parseLocation } from '../../s3/location';
import { TableOwnership } from '../ownership/table-ownership';
import { TableWriters } from '../ownership/table-writers';
import type { JobRunner, JobContext } from '../host/job-context';
import { Batch } from '../delivery/batch';
import { truncateText } from '../host/reporter';
import { addFileContext, isPossiblyCausedByFiles } from '../statements/s3/file-errors';
import { Inserter, DuplicateInsertGuard } from '../statements/inserter';
import { JobStatement } from '../statements/job-statement';
import { getStatementScope } from '../statements/statement-scope';
import { BatchPlan, BatchPlanner } from '../statements/s3/batch-planner';
import { S3Function } from '../statements/s3/s3-function';
import {
  parseFileList,
  progressSchema,
  S3Progress,
  serializeFileList,
} from '../statements/s3/stored-formats';

const createLedgerScope = () => ({
  ledgerScope: `files-${randomBytes(8).toString('hex')}`,
  fileCount: 0,
  ledgerWritePending: false,
});
const formatOffset = (key: string) => (key === '' ? undefined : JSON.stringify({ fileName: key }));

export const runS3Job: JobRunner = async (context) => {
  const { spec } = context.job;
  const source = spec.source.s3 as S3Spec;
  const statement = new JobStatement(spec);
  const location = parseLocation(source);
  const startAfterKey = parseStartAfterKey(spec.properties.offset, location);
  const doris = await Doris.connect(spec.target, spec.properties.computeGroup, context.credentials);
  const bucket = new Bucket(location, source, context.credentials);
  try {
    const s3 = new S3Function(doris, bucket, source);
    const target = await statement.describeTarget(doris);
    const planner = new BatchPlanner(doris, bucket, s3, statement, target, spec);
    const inserter = await Inserter.open(context, doris, statement, progressSchema);
    const { progress } = inserter.journal;
    await inserter.enableDuplicateGuard(
      createDuplicateInsertGuard(context, startAfterKey, progress),
    );
    const { database, table } = statement.target;
    const ownership = new TableOwnership(context, doris, database, true);
    await ownership.claimTables([table]);
    if (target.model === 'unique') {
      const scope = await getStatementScope(doris, statement, target);
      await new TableWriters(context, doris, database).recordStatement(table, scope);
    }
    const confirmTableOwnership = () => ownership.verifyClaims([table]);
    await new S3Job(
      context,
      bucket,
      s3,
      planner,
      inserter,
      confirmTableOwnership,
      startAfterKey,
    ).run();
    return 'stopped';
  } finally {
    bucket.close();
    await doris.close();
  }
};

/** The user's recovery options for a job whose status was lost. */
export const S3_RESTART_OPTIONS =
  "Set properties.offset to that job's status.currentOffset to load only later keys, or set the " +
  'annotation doris-streaming.dev/resync to a new value to load every file again, ' +
  'or truncate the table';

function createDuplicateInsertGuard(
  { reporter }: JobContext,
  startAfterKey: string,
  progress: S3Progress | undefined,
): DuplicateInsertGuard<S3Progress> {
  const skipsFiles = compareKeys(startAfterKey, progress?.lastKey ?? '') >= 0;
  return {
    getRequests: () => [formatOffset(startAfterKey), reporter.requests.resync],
    offset: skipsFiles ? formatOffset(startAfterKey) : undefined,
    resync: progress ? undefined : reporter.requests.resync,
    instructions: progress
      ? "Set properties.offset to that job's last loaded key, which skips late files before it"
      : S3_RESTART_OPTIONS,
    canPrecede: (lastInsertOffset) =>
      compareKeys(startAfterKey, JSON.parse(lastInsertOffset).fileName) < 0,
    getResumeOffset: (end) => formatOffset(end?.lastKey ?? ''),
  };
}

/** Loads each file once: finds a batch, inserts it with a label, writes its keys to the ledger. */
class S3Job {
  private finder: FileFinder | undefined;
  /** The modification time of the current batch's oldest file. Infinity if no file is pending. */
  private oldestPendingFileTime: number | undefined;

  constructor(
    private readonly context: JobContext,
    private readonly bucket: Bucket,
    private readonly s3: S3Function,
    private readonly planner: BatchPlanner,
    private readonly inserter: Inserter<S3Progress>,
    private readonly confirmTableOwnership: () => Promise<void>,
    private readonly startAfterKey: string,
  ) {}

  private get progress(): S3Progress {
    return this.inserter.journal.progress as S3Progress;
  }

  async run(): Promise<void> {
    const { signal, reporter, retryPolicy, job } = this.context;
    await this.resume();
    const { s3, maxInterval } = job.spec.properties;
    const limits = this.s3.supportsFileLists ? s3 : { ...s3, maxBatchFiles: 1 };
    const finder = (this.finder = new FileFinder(
      this.bucket,
      { getEtags: (keys) => this.inserter.ledger.read(this.progress.ledgerScope, keys) },
      {
        ...limits,
        startAfterKey: getGreaterKey(this.startAfterKey, this.progress.ledgerStartKey ?? ''),
        intervalMs: maxInterval * 1000,
      },
    ));
    reporter.setObserver({ getObservation: () => this.getObservation() });
    while (!signal.aborted) {
      await this.confirmTableOwnership();
      const files = await finder.findNextBatch(this.progress.lastKey);
      // During a backlog, an empty result comes from a full listing and must not reset the lag.
      if (files.length > 0 || finder.isCaughtUp) {
        this.oldestPendingFileTime = Math.min(
          ...files.map(({ modifiedTime = Date.now() }) => modifiedTime),
        );
      }
      // After a failed batch, only a successful load shows that the job has recovered.
      if (!this.inserter.journal.interruptedBatchEnd) reporter.setState('running');
      if (files.length > 0) await this.loadFiles(files);
      reporter.setState('running');
      if (finder.idleMs > 0) retryPolicy.confirmRecovery();
      else await retryPolicy.checkRecovery(() => files.length > 0);
      if (files.length === 0) await sleep(finder.idleMs, signal);
      else if (files.length < limits.maxBatchFiles) await sleep(reporter.pauseMs, signal);
    }
  }

  private async resume(): Promise<void> {
    const { journal } = this.inserter;
    journal.advance(journal.progress ?? { ...createLedgerScope(), lastKey: '' });
    if (this.progress.ledgerWritePending) {
      await this.recordLoadedFiles(parseFileList(this.context.reporter.catalog));
    }
    const { lastKey, layout } = this.progress;
    if (compareKeys(this.startAfterKey, lastKey) < 0) await this.assertLedgerComplete();
    else if (!(await this.isLedgerComplete()))
      journal.advance({ ...createLedgerScope(), ledgerStartKey: lastKey, lastKey, layout });
    await journal.save(this.progress);
  }

  private async loadFiles(files: S3File[]): Promise<void> {
    // If the ledger has lost keys, a file that is already loaded would be mistaken for a late file.
    if (compareKeys(files[0].key, this.progress.lastKey) <= 0) await this.assertLedgerComplete();
    const batch = this.createBatch(files);
    const { journal } = this.inserter;
    let plan: BatchPlan | undefined;
    let isEmpty = false;
    try {
      plan = await this.planner.planBatch(files, this.progress.layout);
      if (plan) isEmpty = await this.insertFiles(batch, files, plan);
    } catch (error) {
      const isFileDependent = isPossiblyCausedByFiles(error);
      if (isFileDependent && (await this.recoverFromFileError(files))) return;
      const failure = isFileDependent ? addFileContext(error, files[0].key) : error;
      journal.failBatch(batch, failure);
      throw failure;
    }
    if (!plan) return this.loadHalves(files);
    // Doris ignores a missing file. If no row was read, the file can be loaded when it reappears.
    const isFileMissing = isEmpty && (await this.hasChangedFiles(files));
    if (isFileMissing) {
      batch.end = this.progress;
      Object.assign(batch.statistic, { fileNumber: 0, fileSize: 0, loadBytes: 0 });
    }
    journal.completeBatch(batch);
    if (!isFileMissing) await this.recordLoadedFiles(files);
  }

  /** Returns true if it is certain that no row was read. */
  private async insertFiles(
    batch: Batch<S3Progress>,
    files: S3File[],
    plan: BatchPlan,
  ): Promise<boolean> {
    const { relation, session, layout, skippedRowCount } = plan;
    batch.end = { ...(batch.end as S3Progress), layout };
    this.inserter.journal.advance(this.progress, serializeFileList(files));
    const isEmpty =
      relation === undefined || (await this.inserter.insert(batch, relation, session));
    batch.statistic.scannedRows += skippedRowCount;
    batch.statistic.filteredRows += skippedRowCount;
    return isEmpty;
  }

  /**
   * Handles a rejected batch. Returns true if `files` changed and must be listed again, or if both
   * halves were loaded separately. Bisection isolates the file that causes the error.
   */
  private async recoverFromFileError(files: S3File[]): Promise<boolean> {
    if (await this.hasChangedFiles(files)) return true;
    if (files.length > 1) await this.loadHalves(files);
    return files.length > 1;
  }

  private async hasChangedFiles(files: S3File[]): Promise<boolean> {
    const [changedFile] = await this.bucket.findChangedFiles(files);
    if (changedFile) {
      log.warn(
        { key: changedFile.key },
        'A file was deleted or overwritten before it could be loaded',
      );
    }
    return changedFile !== undefined;
  }

  private async loadHalves(files: S3File[]): Promise<void> {
    const half = Math.ceil(files.length / 2);
    for (const part of [files.slice(0, half), files.slice(half)]) {
      if (!this.context.signal.aborted) await this.loadFiles(part);
    }
  }

  private createBatch(files: S3File[]): Batch<S3Progress> {
    const batch = new Batch<S3Progress>();
    const { key } = files[files.length - 1];
    const bytes = files.reduce((sum, { size }) => sum + size, 0);
    Object.assign(batch.statistic, { fileNumber: files.length, fileSize: bytes, loadBytes: bytes });
    batch.offset = formatOffset(key);
    batch.end = {
      ...this.progress,
      fileCount: this.progress.fileCount + files.length,
      lastKey: getGreaterKey(this.progress.lastKey, key),
      ledgerWritePending: true,
    };
    return batch;
  }

  /** Writes the keys and ETags of the loaded `files` to the ledger. */
  private async recordLoadedFiles(files: S3File[]): Promise<void> {
    const { ledger, journal } = this.inserter;
    const { ledgerScope } = this.progress;
    await ledger.write(files.map(({ key, etag }) => ({ scope: ledgerScope, key, value: etag })));
    // Doris silently skips a missing file, and does not report which files it read.
    let { uncertainFiles } = this.progress;
    for (const { key } of await this.bucket.findChangedFiles(files)) {
      log.warn({ key }, 'A file was deleted or overwritten while it was loaded');
      uncertainFiles = {
        count: (uncertainFiles?.count ?? 0) + 1,
        exampleKey: truncateText(key, 200),
      };
    }
    journal.advance({ ...this.progress, ledgerWritePending: false, uncertainFiles });
  }

  private async isLedgerComplete(): Promise<boolean> {
    return (
      (await this.inserter.ledger.countEntries(this.progress.ledgerScope)) >=
      this.progress.fileCount
    );
  }

  private async assertLedgerComplete(): Promise<void> {
    if (await this.isLedgerComplete()) return;
    throw new StallError(
      'LedgerDamaged',
      `${quoteTableName(
        this.inserter.ledger.name,
      )} is missing keys of loaded files, so those files would be loaded again. ` +
        `Restore it, or set properties.offset to ${formatOffset(
          this.progress.lastKey,
        )} to skip late files before that key.`,
    );
  }

  private getObservation(): Observation {
    const { lastKey, uncertainFiles } = this.progress;
    const { greatestKey = '', overwritten } = this.finder ?? {};
    const messages = [
      overwritten?.count &&
        `Overwritten after loading, and not loaded again: ${formatFileSummary(overwritten)}.`,
      uncertainFiles &&
        `Deleted or overwritten during their load, and possibly not loaded: ${formatFileSummary(
          uncertainFiles,
        )}.`,
    ];
    const currentKey = getGreaterKey(lastKey, this.startAfterKey);
    return {
      currentOffset: formatOffset(currentKey),
      endOffset: formatOffset(getGreaterKey(currentKey, greatestKey)),
      lagSeconds:
        this.oldestPendingFileTime && Math.max((Date.now() - this.oldestPendingFileTime) / 1000, 0),
      jobRuntimeMsg: messages.filter(Boolean).join(' ') || undefined,
    };
  }
}

function formatFileSummary({ count, exampleKey }: { count: number; exampleKey: string }): string {
  return truncateText(exampleKey, 200) + (count > 1 ? ` and ${count - 1} more` : '');
}
