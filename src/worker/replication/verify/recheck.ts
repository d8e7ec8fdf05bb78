import { readWithByteLimit } from '../../../cdc/bounded-read';
import { buildKeyQueries } from '../../../doris/keys';
import { FIRST_KEYS_PER_READ, MAX_KEYS_PER_READ } from '../stream/change-writer';
import type { RowLayout } from './row-layout';
import type { WriteListener } from './running-job';
import { READ_BYTES, SourceRows } from './source-rows';
import type { TableVersion } from './table-version';

export const KEYS_PER_ROUND = 20_000;
const MAX_CHECKS_PER_KEY = 3;

/** A key that the range comparison did not match. */
export interface MismatchCandidate {
  identity: string;
  /** The key was found in Doris. If the source has it too, its split compares it. */
  onlyIfExtra?: boolean;
  checkCount?: number;
}

export interface Difference extends MismatchCandidate {
  kind: 'missing' | 'extra' | 'changed';
  column?: string;
}

export interface RecheckRound {
  differences: Difference[];
  /** The candidates that were skipped because the job wrote them during every check. */
  changingRows: number;
}

/**
 * Distinguishes real differences from in-flight changes. It reads the source, waits until the job
 * has loaded everything that this read saw, and reads Doris. A key that the job wrote meanwhile is
 * inconclusive and is checked again. Any other key must be equal on both sides.
 */
export class MismatchRechecker {
  constructor(private readonly version: TableVersion, private readonly layout: RowLayout) {}

  async *runRounds(candidates: MismatchCandidate[]): AsyncGenerator<RecheckRound> {
    // Where the two sort orders differ, a key is reported once by each side.
    const byKey = new Map<string, MismatchCandidate>();
    for (const candidate of candidates) {
      if (!candidate.onlyIfExtra || !byKey.has(candidate.identity))
        byKey.set(candidate.identity, candidate);
    }
    let queue = [...byKey.values()];
    while (queue.length > 0) {
      const { differences, writtenCandidates } = await this.runRound(queue);
      const retryCandidates = writtenCandidates.filter(
        ({ checkCount = 1 }) => checkCount < MAX_CHECKS_PER_KEY,
      );
      queue = queue.concat(
        retryCandidates.map(({ checkCount = 1, ...rest }) => ({
          ...rest,
          checkCount: checkCount + 1,
        })),
      );
      yield { differences, changingRows: writtenCandidates.length - retryCandidates.length };
    }
  }

  /** Dequeues and checks as many candidates as fit in memory. */
  private async runRound(queue: MismatchCandidate[]) {
    const { version, layout } = this;
    const unwrittenKeys = new Set(queue.slice(0, KEYS_PER_ROUND).map(({ identity }) => identity));
    const listener: WriteListener = {
      table: version.table.writer.captured,
      onWrite(keys) {
        if (keys === undefined) return unwrittenKeys.clear();
        for (const key of keys)
          unwrittenKeys.delete(layout.formatIdentity(layout.normalizeKey(key)));
      },
    };
    version.job.listeners.add(listener);
    let mismatches: Difference[];
    try {
      const { rows, taken: dequeued } = await this.readSourceRows(queue);
      const comparable = dequeued.filter(
        ({ identity, onlyIfExtra }) =>
          !rows.invalidRowKeys.has(identity) && !(onlyIfExtra && rows.lineOffsets.has(identity)),
      );
      mismatches = await this.findDifferences(rows, comparable);
      if (mismatches.length > 0 && version.hasChangeLog) {
        await version.runWithRetry(() => version.waitUntilLoaded());
        mismatches = await this.findDifferences(rows, mismatches);
      }
    } finally {
      version.job.listeners.delete(listener);
    }
    const differences = mismatches.filter(({ identity }) => unwrittenKeys.has(identity));
    if (differences.length > 0 && version.hasChangeLog) await version.assertNoUnloggedChange();
    version.assertCurrent();
    return {
      differences,
      writtenCandidates: mismatches.filter(({ identity }) => !unwrittenKeys.has(identity)),
    };
  }

  private async readSourceRows(queue: MismatchCandidate[]) {
    const { version, layout } = this;
    let rows = new SourceRows(layout);
    const maxKeyCount = Math.min(queue.length, KEYS_PER_ROUND);
    let offset = 0;
    for (let count = FIRST_KEYS_PER_READ; offset < maxKeyCount && rows.out.length < READ_BYTES; ) {
      const chunk = queue.slice(offset, Math.min(offset + count, maxKeyCount));
      const keys = chunk.map(({ identity }) => layout.parseIdentity(identity));
      const retryCount = await version.runTimedQuery(() =>
        readWithByteLimit(rows, keys.length, (sink) =>
          version.job.source.snapshot.readKeys(version.table.writer.captured, keys, sink, {
            requiresAllColumns: true,
          }),
        ),
      );
      // The keys of an aborted query stay in the queue. A first query is retried with fewer keys.
      if (retryCount === undefined) offset += chunk.length;
      else if (offset === 0) rows = new SourceRows(layout, rows.out);
      count = retryCount ?? rows.getNextRowCount(count, MAX_KEYS_PER_READ);
    }
    version.readBytes += rows.getByteCount();
    return { rows, taken: queue.splice(0, offset) };
  }

  private async findDifferences(
    { lineOffsets, out }: SourceRows,
    candidates: MismatchCandidate[],
  ): Promise<Difference[]> {
    const { version, layout } = this;
    const mismatches: Difference[] = [];
    for (let offset = 0; offset < candidates.length; offset += MAX_KEYS_PER_READ) {
      const chunk = candidates.slice(offset, offset + MAX_KEYS_PER_READ);
      const keys = chunk.map(({ identity }) => layout.parseIdentity(identity));
      /** The rows that Doris has, each with the first column that differs. */
      const dorisRows = new Map<string, string | undefined>();
      for (const sql of buildKeyQueries(version.target, layout, keys)) {
        await version.runTimedQuery(() =>
          version.job.doris.scan(sql, (row) => {
            const identity = layout.formatIdentity(layout.readRowKey(row));
            const line = lineOffsets.get(identity);
            dorisRows.set(
              identity,
              line === undefined ? line : layout.findDifferentColumn(out.bytes, line, row),
            );
          }),
        );
      }
      for (const candidate of chunk) {
        const [inSource, inDoris] = [
          lineOffsets.has(candidate.identity),
          dorisRows.has(candidate.identity),
        ];
        const column = dorisRows.get(candidate.identity);
        if (inSource !== inDoris)
          mismatches.push({ ...candidate, kind: inSource ? 'missing' : 'extra' });
        else if (column !== undefined) mismatches.push({ ...candidate, kind: 'changed', column });
      }
    }
    return mismatches;
  }
}
