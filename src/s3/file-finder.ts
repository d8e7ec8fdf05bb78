import { Bucket, compareKeys, getGreaterKey, S3File } from './bucket';
import { BatchLimits, selectFirstBatch } from './file-set';
import type { Glob } from './glob';

/** Reports which files are already loaded into Doris. */
export interface LoadedFiles {
  /** Returns the ETag at load time for each of `keys` that is loaded. */
  getEtags(keys: string[]): Promise<Map<string, string>>;
}

export interface FileFinderOptions extends BatchLimits {
  /** Only keys greater than this one are loaded. */
  startAfterKey: string;
  intervalMs: number;
}

/** A full listing of n pages is followed by n polls, so it costs no more requests than polling. */
const MIN_POLLS_BETWEEN_FULL_LISTINGS = 6;
const MAX_FULL_LISTING_INTERVAL_MS = 3_600_000;

/** Excludes directory markers and empty files, so an empty file is new once it has content. */
export function isLoadable(glob: Glob, { key, size }: S3File): boolean {
  return size > 0 && !key.endsWith('/') && glob.matches(key) && !glob.isWorkingFile(key);
}

/**
 * Selects the next files to load, with one page of keys in memory. A poll lists the keys after the
 * last loaded key. Between polls, a periodic full listing scans the whole prefix for late files.
 */
export class FileFinder {
  /** The greatest matching key listed so far. */
  greatestKey = '';
  /** The loaded files that the last completed full listing found overwritten. */
  overwritten = { count: 0, exampleKey: '' };

  private fullListing:
    | { cursorKey: string; pageCount: number; overwritten: FileFinder['overwritten'] }
    | undefined;
  private nextPollTime = 0;
  private nextFullListingTime = 0;
  private wasLastStepPoll = false;

  constructor(
    private readonly bucket: Pick<Bucket, 'list' | 'location'>,
    private readonly loadedFiles: LoadedFiles,
    private readonly options: FileFinderOptions,
  ) {}

  /** Whether the latest poll found nothing, and the next is not due yet. */
  get isCaughtUp(): boolean {
    return Date.now() < this.nextPollTime;
  }

  /** The time until the next poll or full listing is due. */
  get idleMs(): number {
    return Math.max(Math.min(this.nextPollTime, this.nextFullListingTime) - Date.now(), 0);
  }

  /**
   * Runs one step and returns a batch of unloaded files, which may be empty. `lastKey` is the
   * greatest loaded key. Files that the caller does not load are returned again.
   */
  async findNextBatch(lastKey: string): Promise<S3File[]> {
    const now = Date.now();
    const isFullListingDue = now >= this.nextFullListingTime;
    // Polls and full listings alternate, so that a backlog in one does not starve the other.
    this.wasLastStepPoll = now >= this.nextPollTime && !(isFullListingDue && this.wasLastStepPoll);
    if (this.wasLastStepPoll) return this.poll(getGreaterKey(lastKey, this.options.startAfterKey));
    return isFullListingDue ? this.scanNextPage(lastKey) : [];
  }

  private async poll(startAfterKey: string): Promise<S3File[]> {
    const { maxBatchFiles } = this.options;
    let page = await this.bucket.list(startAfterKey, maxBatchFiles);
    const foundFiles = this.filterLoadableFiles(page.objects);
    while (page.nextStartAfterKey !== undefined && foundFiles.length < maxBatchFiles) {
      if (selectFirstBatch(foundFiles, this.options).length < foundFiles.length) break;
      page = await this.bucket.list(page.nextStartAfterKey);
      const files = this.filterLoadableFiles(page.objects);
      // Files after a whole page of non-matching keys are left to the full listing.
      if (files.length === 0) break;
      foundFiles.push(...files);
    }
    if (foundFiles.length === 0) this.nextPollTime = Date.now() + this.options.intervalMs;
    return selectFirstBatch(foundFiles, this.options);
  }

  private async scanNextPage(lastKey: string): Promise<S3File[]> {
    const { startAfterKey, intervalMs } = this.options;
    const fullListing = (this.fullListing ??= {
      cursorKey: startAfterKey,
      pageCount: 0,
      overwritten: { count: 0, exampleKey: '' },
    });
    const page = await this.bucket.list(fullListing.cursorKey);
    const files = this.filterLoadableFiles(page.objects);
    const earlierFiles = files.filter(({ key }) => compareKeys(key, lastKey) <= 0);
    const etags = await this.loadedFiles.getEtags(earlierFiles.map(({ key }) => key));
    const unloadedFiles = files.filter(({ key }) => !etags.has(key));
    // The same page is listed again until all of its files are loaded.
    if (unloadedFiles.length > 0) return selectFirstBatch(unloadedFiles, this.options);

    for (const { key, etag } of files) {
      if (etags.get(key) !== etag)
        fullListing.overwritten = { count: fullListing.overwritten.count + 1, exampleKey: key };
    }
    fullListing.pageCount++;
    if (page.nextStartAfterKey !== undefined) {
      fullListing.cursorKey = page.nextStartAfterKey;
    } else {
      const pauseMs = Math.max(fullListing.pageCount, MIN_POLLS_BETWEEN_FULL_LISTINGS) * intervalMs;
      this.nextFullListingTime =
        Date.now() + Math.max(Math.min(pauseMs, MAX_FULL_LISTING_INTERVAL_MS), intervalMs);
      this.overwritten = fullListing.overwritten;
      this.fullListing = undefined;
    }
    return [];
  }

  private filterLoadableFiles(objects: S3File[]): S3File[] {
    const { glob } = this.bucket.location;
    const files = objects.filter((object) => isLoadable(glob, object));
    this.greatestKey = getGreaterKey(this.greatestKey, files[files.length - 1]?.key ?? '');
    return files;
  }
}
