import type { CapturedTable } from '../../cdc/table';
import type { TargetTableId } from '../../common/table-id';
import type { ReplicationProgress } from '../tables/stored-formats';
import type { Batch } from './batch';

/** The encoding and the destinations of the rows of one table version. */
export interface TableWriter {
  captured: CapturedTable;
  /** The Doris tables that receive its changes. The first also receives its snapshot. */
  destinations: TargetTableId[];
  /** Set if the destination only stages each batch until the job's SQL statement has read it. */
  staging?: {
    batchColumn: string;
    applyBatch(batch: Batch<ReplicationProgress>, rows: LoadedRows): Promise<void>;
  };
}

export interface LoadedRows {
  isSnapshot: boolean;
  hasDeletes: boolean;
}
