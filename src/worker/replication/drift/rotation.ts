import { z } from 'zod';
import { MAX_CURSOR_LENGTH } from '../../../api/drift';
import type { RangeCursor } from '../verify/ranges';
import type { DriftTracker } from './drift-tracker';
import type { TableScan } from './table-scan';

const storedCursor = z.object({
  table: z.string().optional(),
  /** The table's snapshot sequence number. After another snapshot, the key columns may differ. */
  snapshotSequence: z.number().optional(),
  source: z.array(z.string()).optional(),
  target: z.array(z.string()).optional(),
});

export interface RotationStep {
  table: string;
  /** The scan to continue. Without one, a new scan begins at `start`. */
  scan?: TableScan;
  start?: RangeCursor;
}

/** The scan position in the large tables. It persists across restarts in `status.drift.cursor`. */
export class Rotation {
  readonly tables = new Set<string>();
  private scan: TableScan | undefined;

  constructor(
    private readonly getSnapshotSequence: (table: string) => number | undefined,
    private readonly tracker: DriftTracker,
  ) {}

  /** Unless `continueScan` follows, the step after this one is in the next table. */
  takeStep(): RotationStep {
    const { scan } = this;
    const step = scan ? { table: scan.version.name, scan } : this.readCursor();
    const tables = [...this.tables];
    this.scan = undefined;
    this.writeCursor({ table: tables[(tables.indexOf(step.table) + 1) % tables.length] });
    return step;
  }

  continueScan(scan: TableScan): void {
    const { name, snapshotSequence } = scan.version;
    this.scan = scan;
    this.writeCursor({ table: name, snapshotSequence, ...scan.cursor });
  }

  /** Discards the scan of `table`: the ranges that it has compared may differ now. */
  invalidateScan(table: string): void {
    if (this.scan?.version.name === table) this.scan = undefined;
  }

  private readCursor(): RotationStep {
    const { table, snapshotSequence, source, target } = parseCursor(this.tracker.cursor);
    const [firstTable] = this.tables;
    if (table === undefined || !this.tables.has(table)) return { table: firstTable };
    const isCurrent = this.getSnapshotSequence(table) === snapshotSequence;
    return { table, start: isCurrent && (source ?? target) ? { source, target } : undefined };
  }

  private writeCursor(cursor: RangeCursor & { table: string; snapshotSequence?: number }): void {
    const json = JSON.stringify(cursor);
    const isWithinLimit = json.length <= MAX_CURSOR_LENGTH;
    this.tracker.cursor = isWithinLimit ? json : JSON.stringify({ table: cursor.table });
  }
}

/** An invalid cursor only restarts the rotation. */
function parseCursor(json = '{}'): z.infer<typeof storedCursor> {
  try {
    return storedCursor.parse(JSON.parse(json));
  } catch {
    return {};
  }
}
