import {
  Difference,
  KEYS_PER_ROUND,
  MismatchRechecker,
  RecheckRound,
  MismatchCandidate,
} from './recheck';
import type { RowLayout } from './row-layout';
import type { TableVersion } from './table-version';

export interface ComparisonListener {
  /** Receives confirmed differences before any of them is repaired. */
  onRound(round: RecheckRound): void | Promise<void>;
  shouldRepair(difference: Difference): boolean;
  onRepaired(differences: Difference[]): void;
}

/**
 * Rechecks one table's mismatch candidates, and repairs the differences that `listener` selects.
 */
export class TableComparison {
  private candidates: MismatchCandidate[] = [];

  constructor(
    private readonly version: TableVersion,
    private readonly layout: RowLayout,
    private readonly listener: ComparisonListener,
  ) {}

  /** Each round may wait for the job, so candidates are buffered until there are many. */
  async addCandidates(candidates: MismatchCandidate[]): Promise<void> {
    for (const candidate of candidates) this.candidates.push(candidate);
    if (this.candidates.length >= KEYS_PER_ROUND / 2) await this.flush();
  }

  async flush(): Promise<void> {
    const { version, layout, listener, candidates } = this;
    this.candidates = [];
    const rechecker = new MismatchRechecker(version, layout);
    for await (const round of rechecker.runRounds(candidates)) {
      await listener.onRound(round);
      const selected = round.differences.filter((difference) => listener.shouldRepair(difference));
      if (selected.length === 0) continue;
      await version.repairKeys(selected.map(({ identity }) => layout.parseIdentity(identity)));
      const repaired = new Map(selected.map((difference) => [difference.identity, difference]));
      for await (const roundAfterRepair of rechecker.runRounds(
        selected.map(({ identity }) => ({ identity })),
      )) {
        for (const { identity } of roundAfterRepair.differences) repaired.delete(identity);
      }
      listener.onRepaired([...repaired.values()]);
    }
  }

  /** Returns text such as `orders (id=7): missing in Doris`. */
  describeDifference({ identity, kind, column }: Difference): string {
    const key = this.layout.formatKey(this.layout.parseIdentity(identity));
    const text = kind === 'changed' ? `differs in column ${column}` : `${kind} in Doris`;
    return `${this.version.name} ${key}: ${text}`;
  }
}
