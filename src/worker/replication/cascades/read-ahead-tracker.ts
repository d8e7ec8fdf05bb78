import type { Position, RowKey, Source } from '../../../cdc/source';
import type { TableKey } from '../../../common/table-id';
import type { Reporter } from '../../host/reporter';
import { getSnapshot, isSnapshotPending } from '../../tables/table-state';
import type { ActiveTables } from '../active-tables';
import type { CascadeBoundary } from './cascade-boundary';

const MAX_KEYS = 200_000;

/**
 * Grandchildren are found through the intermediate table's rows in Doris. A query is ahead of the
 * change log, so Doris may be missing a row whose delete the reader has not reached yet. This
 * class retains such keys until the reader reaches them, or else marks the table as incomplete.
 */
export class ReadAheadTracker {
  private missingKeyReads: { table: TableKey; keys: RowKey[]; until: Position }[] = [];
  private readonly incompleteUntil = new Map<TableKey, Position>();
  /** The sequence number of each table's last recorded snapshot. */
  private readonly snapshotSequences = new Map<TableKey, number>();
  private isFirstRefresh = true;

  constructor(
    private readonly source: Pick<Source, 'changeLog' | 'positions'>,
    private readonly activeTables: ActiveTables,
    private readonly reporter: Pick<Reporter, 'hasFilteredRows'>,
  ) {}

  /** Records finished snapshots of `tables`. The first call covers an earlier worker's reads. */
  async recordSnapshots(boundary: CascadeBoundary, tables: TableKey[]): Promise<void> {
    const { source } = this;
    let until = this.isFirstRefresh ? boundary.lastReadPosition : undefined;
    for (const table of tables) {
      const record = this.activeTables.get(table)?.record;
      const sequence =
        record && !isSnapshotPending(record) ? getSnapshot(record)?.sequence : undefined;
      if (sequence === undefined || this.snapshotSequences.get(table) === sequence) continue;
      this.snapshotSequences.set(table, sequence);
      this.incompleteUntil.set(table, (until ??= await source.changeLog.getCurrentPosition()));
    }
    this.isFirstRefresh = false;
    const position = boundary.position as Position;
    this.missingKeyReads = this.missingKeyReads.filter(
      (read) => !source.positions.isAtOrAfter(position, read.until),
    );
  }

  /** Records the `keys` that a read at the position `until` did not find. */
  recordMissingKeys(table: TableKey, keys: RowKey[], until: Position | undefined): void {
    const retainedKeyCount = this.missingKeyReads.reduce((sum, read) => sum + read.keys.length, 0);
    if (retainedKeyCount + keys.length > MAX_KEYS) this.markIncomplete(table, until);
    else if (until) this.missingKeyReads.push({ table, keys, until });
  }

  /** Records that a read at the position `until` may have missed rows whose keys are unknown. */
  markIncomplete(table: TableKey, until: Position | undefined): void {
    if (until) this.incompleteUntil.set(table, until);
  }

  /** Returns the keys that `table` may have had after `position` and that Doris does not have. */
  getMissingKeysAfter(table: TableKey, position: Position): RowKey[] {
    return this.missingKeyReads
      .filter(
        (read) => read.table === table && !this.source.positions.isAtOrAfter(position, read.until),
      )
      .flatMap((read) => read.keys);
  }

  /** Whether Doris and `getMissingKeysAfter` together cover every row of `table` at `position`. */
  isComplete(table: TableKey, position: Position): boolean {
    const record = this.activeTables.get(table)?.record;
    const sequence = record && getSnapshot(record)?.sequence;
    const until = this.incompleteUntil.get(table);
    const isSnapshotRecorded =
      sequence !== undefined && this.snapshotSequences.get(table) === sequence;
    return (
      isSnapshotRecorded &&
      !this.reporter.hasFilteredRows &&
      !!until &&
      this.source.positions.isAtOrAfter(position, until)
    );
  }
}
