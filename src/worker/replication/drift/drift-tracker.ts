import { DriftStatus, MAX_LISTED_TABLES } from '../../../api/drift';
import { truncateText, Reporter } from '../../host/reporter';

type StatusReporter = Pick<Reporter, 'drift' | 'addEvent'>;

interface DriftedTable {
  /** The first difference that was found. */
  cause: string;
  repairedRows: number;
  /** Why rows still differ after a comparison of the whole table, and the fix. */
  unresolvedMessage?: string;
}

/** Maintains `status.drift`, and records an Event when a table's drift is detected or resolved. */
export class DriftTracker {
  private readonly drifted = new Map<string, DriftedTable>();
  /** By table, why its last check failed. */
  private readonly failures = new Map<string, string>();
  private status: DriftStatus;

  /** Resumes from the status that an earlier worker or attempt reported. */
  constructor(
    private readonly reporter: StatusReporter,
    private readonly isRepairEnabled: boolean,
  ) {
    const counts = { tableCount: 0, detectionCount: 0, comparedRows: 0, repairedRows: 0 };
    this.status = reporter.drift ?? { state: 'NoneFound', tables: [], ...counts };
    for (const table of this.status.tables) {
      this.drifted.set(table, { cause: `${table}: rows differed earlier`, repairedRows: 0 });
    }
    this.updateStatus({});
  }

  get driftedTables(): string[] {
    return [...this.drifted.keys()];
  }

  get cursor(): string | undefined {
    return this.status.cursor;
  }

  set cursor(cursor: string | undefined) {
    this.updateStatus({ cursor });
  }

  /** Returns whether the table was not known to differ. */
  recordDrift(table: string, cause: string): boolean {
    if (this.drifted.has(table)) return false;
    this.drifted.set(table, { cause, repairedRows: 0 });
    this.recordDetection(
      `Doris differs from the source, and the change log does not explain it. ${cause}.`,
    );
    return true;
  }

  recordDetection(message: string): void {
    this.updateStatus({
      detectionCount: this.status.detectionCount + 1,
      lastDetection: { time: new Date().toISOString(), message: truncateText(message, 500) },
    });
    this.reporter.addEvent('Warning', { reason: 'DriftDetected', message });
  }

  recordCheck(comparedRows: number): void {
    this.updateStatus({
      comparedRows: this.status.comparedRows + comparedRows,
      lastCheckTime: new Date().toISOString(),
    });
  }

  recordRepair(table: string, rowCount: number): void {
    const drifted = this.drifted.get(table);
    if (drifted) drifted.repairedRows += rowCount;
    this.updateStatus({ repairedRows: this.status.repairedRows + rowCount });
  }

  /** Records a comparison of the whole table. Without `unresolvedMessage`, no row differs. */
  recordResult(table: string, unresolvedMessage: string | undefined): void {
    const drifted = this.drifted.get(table);
    if (drifted === undefined) return;
    drifted.unresolvedMessage = unresolvedMessage;
    if (unresolvedMessage === undefined) {
      this.drifted.delete(table);
      const message = `Table ${table} equals its source again. Repaired rows: ${drifted.repairedRows}.`;
      this.reporter.addEvent('Normal', { reason: 'DriftResolved', message });
    }
    this.updateStatus({});
  }

  recordFailure(table: string, cause: string): void {
    const message = `Drift detection cannot compare table ${table}: ${cause}`;
    if (this.failures.size === 0) {
      this.reporter.addEvent('Warning', { reason: 'DriftDetectionUnavailable', message });
    }
    this.failures.set(table, message);
    this.updateStatus({});
  }

  clearFailure(table: string): void {
    if (this.failures.delete(table)) this.updateStatus({});
  }

  /** Deletes the state of each table that is not in `retained`. */
  retainTables(retained: Set<string>): void {
    for (const tables of [this.drifted, this.failures]) {
      for (const table of tables.keys()) if (!retained.has(table)) tables.delete(table);
    }
    this.updateStatus({});
  }

  private updateStatus(change: Partial<DriftStatus>): void {
    const [state, message] = this.summarizeState();
    this.reporter.drift = this.status = {
      ...this.status,
      ...change,
      state,
      message: message && truncateText(message, 800),
      tables: this.driftedTables.slice(0, MAX_LISTED_TABLES),
      tableCount: this.drifted.size,
    };
  }

  private summarizeState(): [state: DriftStatus['state'], message?: string] {
    const drifted = [...this.drifted.values()];
    const unrepaired = drifted.find(({ unresolvedMessage }) => unresolvedMessage !== undefined);
    if (unrepaired) return ['Different', unrepaired.unresolvedMessage];
    const [failure] = this.failures.values();
    if (failure !== undefined) return ['Unavailable', failure];
    if (drifted.length === 0) return ['NoneFound'];
    return [this.isRepairEnabled ? 'Repairing' : 'Different', `${drifted[0].cause}.`];
  }
}
