import type { DatabaseSourceSpec } from '../../../api/spec';
import type { RowKey, Source } from '../../../cdc/source';
import type { CapturedTable } from '../../../cdc/table';
import type { Doris } from '../../../doris/doris';
import type { LoadProgress } from '../../delivery/load-scheduler';
import type { JobContext } from '../../host/job-context';
import type { TableRegistryView } from '../../tables/table-registry';
import type { ActiveTables } from '../active-tables';
import type { BatchBoundary } from '../batch-boundary';

/** Is notified of the job's writes to one table. */
export interface WriteListener {
  table: CapturedTable;
  /** If `keys` is undefined, any row may have changed. */
  onWrite(keys?: RowKey[]): void;
}

/** What a comparison reads. It runs concurrently with the loop, so none of this changes a table. */
export interface ComparisonInputs {
  readonly context: JobContext;
  readonly spec: DatabaseSourceSpec;
  readonly source: Pick<Source, 'catalog' | 'snapshot' | 'changeLog' | 'positions'>;
  readonly doris: Doris;
  readonly registry: TableRegistryView;
  readonly activeTables: ActiveTables;
  readonly loads: LoadProgress;
}

/** The interface of the job's loop to one comparison. */
export interface RunningJob extends ComparisonInputs {
  /** Aborts when the job stops or the request is replaced. */
  readonly signal: AbortSignal;
  readonly listeners: Set<WriteListener>;
  /** Has the loop run `action`. An error rejects the result but does not end the loop. */
  runAtBoundary<T>(action: (boundary: BatchBoundary) => Promise<T>): Promise<T>;
}
