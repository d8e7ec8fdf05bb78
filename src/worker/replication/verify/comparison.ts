import { VerifyRequest, verifyRequest } from '../../../api/verification';
import { sleep } from '../../../common/async';
import { describeError } from '../../../common/errors';
import type { ActiveTable } from '../active-tables';
import { parseResyncTables } from '../../tables/resync-request';
import { compareRanges } from './ranges';
import type { RunningJob } from './running-job';
import { TableComparison } from './table-comparison';
import { findComparableTable, TableChangedError, TableVersion } from './table-version';
import { VerificationStats } from './verification-stats';
import { resolveTableName } from '../../tables/database-spec';

const MAX_SPLIT_ROWS = 32_768;
const SNAPSHOT_POLL_MS = 250;
const MAX_LISTED_NAMES = 5;

/**
 * Handles one `request`. An error becomes the verification's result and does not affect the job.
 */
export async function runVerification(job: RunningJob, request: string): Promise<void> {
  const stats = new VerificationStats(job.context.reporter, request, job.signal);
  try {
    await new Comparison(job, parseRequest(request), stats).run();
  } catch (error) {
    stats.fail(describeError(error));
  }
}

function parseRequest(request: string): VerifyRequest {
  if (!request.trimStart().startsWith('{')) return { tables: parseResyncTables(request) };
  try {
    return verifyRequest.parse(JSON.parse(request));
  } catch {
    throw new Error(
      'The verify annotation is invalid. Set it to a token, or to JSON such as ' +
        '{"token": 1, "tables": ["orders"], "repair": true, "rowsPerSecond": 50000}.',
    );
  }
}

/** Compares the tables sequentially. */
class Comparison {
  private readonly requestedNames: string[] | undefined;
  private readonly comparedNames = new Set<string>();
  private readonly changesOnly: string[] = [];
  private nextReadTime = 0;

  constructor(
    private readonly job: RunningJob,
    private readonly request: VerifyRequest,
    private readonly stats: VerificationStats,
  ) {
    this.requestedNames = request.tables?.length ? request.tables : undefined;
  }

  async run(): Promise<void> {
    const { stats, job } = this;
    const { spec, source } = job;
    const knownNames = new Set([...this.listReplicatedNames(), ...this.listFailedNames()]);
    const unknownNames = this.requestedNames?.filter((name) => !knownNames.has(name)) ?? [];
    if (unknownNames.length > 0)
      throw new Error(`The job does not replicate ${formatNames(unknownNames)}.`);
    stats.reportProgress('Starting');
    const estimates = await source.catalog.estimateRowCounts(
      this.listRemainingNames().map((name) => resolveTableName(spec, name)),
    );
    stats.estimatedRows = [...estimates.values()].reduce((sum, rows) => sum + Math.max(rows, 0), 0);

    while (!job.signal.aborted) {
      let names = this.listRemainingNames();
      // During a step, a table that is being renamed is briefly absent.
      if (names.length === 0)
        names = await job.runAtBoundary(async () => this.listRemainingNames());
      if (names.length === 0) return this.reportResult();
      const table = names.map((name) => findComparableTable(job, name)).find(Boolean);
      if (table) {
        await this.tryCompareTable(table);
      } else {
        stats.reportProgress(`Waiting for the snapshot of ${formatNames(names)}`);
        await sleep(SNAPSHOT_POLL_MS, job.signal);
      }
    }
  }

  private listReplicatedNames(): string[] {
    return this.job.registry.listReplicated().map(({ source }) => source.name);
  }

  private listFailedNames(): string[] {
    return this.job.registry.listFailures().map(({ table }) => table.name);
  }

  /** Not cached, because tables can be added, removed and renamed. */
  private listRemainingNames(): string[] {
    const requestedNames = this.requestedNames && new Set(this.requestedNames);
    return this.listReplicatedNames().filter(
      (name) => !this.comparedNames.has(name) && requestedNames?.has(name) !== false,
    );
  }

  private reportResult(): void {
    const { stats, changesOnly } = this;
    const expectedNames = this.requestedNames ?? this.listFailedNames();
    const skippedNames = expectedNames.filter((name) => !this.comparedNames.has(name));
    const notes = [
      skippedNames.length > 0 &&
        `Could not compare ${formatNames(
          skippedNames,
        )}, which the job does not replicate now; see the job's status.`,
      changesOnly.length > 0 &&
        `The job replicates only the changes to ${formatNames(
          changesOnly,
        )}, without a snapshot, so ` +
          'only the rows in Doris were checked. A resync adds the others.',
    ];
    const message = notes.filter(Boolean).join(' ');
    if (skippedNames.length > 0) stats.fail(message);
    else stats.finish(message || undefined);
  }

  /** A table whose version changes during the comparison is compared again later. */
  private async tryCompareTable(table: ActiveTable): Promise<void> {
    const version = new TableVersion(this.job, table);
    const rollBack = this.stats.createSavepoint();
    try {
      await this.compareTable(version);
      this.comparedNames.add(version.name);
      if (version.changesOnly) this.changesOnly.push(version.name);
    } catch (error) {
      if (!(error instanceof TableChangedError)) throw error;
      rollBack();
    }
  }

  private async compareTable(version: TableVersion): Promise<void> {
    const { stats } = this;
    const { rowsPerSecond = Infinity } = this.request;
    const { snapshotSplitSize } = this.job.spec;
    const maxRows = Math.min(snapshotSplitSize, MAX_SPLIT_ROWS, Math.floor(rowsPerSecond));
    const layout = await version.readLayout();
    const comparison: TableComparison = new TableComparison(version, layout, {
      onRound({ differences, changingRows }) {
        stats.counts.changingRows += changingRows;
        for (const difference of differences) {
          // No split has counted this row.
          if (difference.onlyIfExtra) stats.counts.comparedRows++;
          stats.addDifference(comparison.describeDifference(difference));
        }
      },
      shouldRepair: () => this.request.repair === true,
      onRepaired: ({ length }) => void (stats.counts.repairedRows += length),
    });
    for await (const range of compareRanges(version, layout, { maxRows, readsAhead: true })) {
      stats.counts.comparedRows += range.comparedRows;
      stats.counts.unfitRows += range.invalidRows.length;
      for (const { key, column, detail } of range.invalidRows) {
        stats.addDifference(
          `${version.name} ${key}: Doris cannot store column ${column}: ${detail}`,
        );
      }
      await comparison.addCandidates(range.candidates);
      stats.reportProgress(`Comparing ${version.name}`);
      await this.throttle((1000 * range.readRows) / rowsPerSecond);
    }
    await comparison.flush();
  }

  /** Limits the read rate. Time spent elsewhere does not accumulate into a burst. */
  private async throttle(milliseconds: number): Promise<void> {
    if (milliseconds === 0) return;
    const now = Date.now();
    this.nextReadTime = Math.max((this.nextReadTime || now) + milliseconds, now);
    await sleep(this.nextReadTime - now, this.job.signal);
  }
}

function formatNames(names: string[]): string {
  const omittedCount = names.length - MAX_LISTED_NAMES;
  return (
    names.slice(0, MAX_LISTED_NAMES).join(', ') +
    (omittedCount > 0 ? ` and ${omittedCount} more` : '')
  );
}
