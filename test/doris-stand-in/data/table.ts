import { DorisError } from '../errors';
import type { Type } from './types';

export interface Column {
  /** Stable across renames. The column's name in storage is derived from it. */
  id: number;
  name: string;
  type: Type;
  key: boolean;
  nullable: boolean;
  default: string | null;
  /** ON UPDATE CURRENT_TIMESTAMP, which acts only on partial updates. */
  hasOnUpdate?: boolean;
  comment: string;
}

export function isCurrentTimestamp(defaultValue: string | null): boolean {
  return /^CURRENT_TIMESTAMP(\(\d\))?$/.test(defaultValue ?? '');
}

export const DELETE_SIGN: Column = {
  id: 0,
  name: '__DORIS_DELETE_SIGN__',
  type: { name: 'tinyint' },
  key: false,
  nullable: false,
  default: '0',
  comment: 'doris delete flag hidden column',
};

export interface TableDefinition {
  model: 'UNIQUE' | 'DUPLICATE';
  /** Immutable and replaced on change, so that a running load keeps its initial schema. */
  columns: readonly Column[];
  comment: string;
  /** IDs of the distribution columns. Empty for random distribution. */
  bucketColumns: number[];
  buckets: number | 'AUTO';
  properties: Map<string, string>;
}

let lastId = 10_000;

export function allocateId(): number {
  return ++lastId;
}

export function findColumn(columns: readonly Column[], name: string): Column | undefined {
  return columns.find((column) => column.name.toLowerCase() === name.toLowerCase());
}

export class Table {
  readonly id = allocateId();
  readonly createdAt = Date.now();
  state: 'NORMAL' | 'SCHEMA_CHANGE' | 'DROPPED' = 'NORMAL';
  /** A load that began before a TRUNCATE writes to partitions that no longer exist. */
  truncationCount = 0;
  /** The ID of the table's only partition. TRUNCATE replaces the partition. */
  partitionId = allocateId();
  /** The partition's version. Each published load increments it. */
  visibleVersion = 1;
  private writeQueue: Promise<unknown> = Promise.resolve();

  constructor(
    readonly database: string,
    public name: string,
    public definition: TableDefinition,
    /** The MariaDB table that stores the rows. */
    public storage: string,
  ) {}

  get columns(): readonly Column[] {
    return this.definition.columns;
  }

  /** The columns that a load can write. */
  get loadableColumns(): readonly Column[] {
    return this.definition.model === 'UNIQUE' ? [...this.columns, DELETE_SIGN] : this.columns;
  }

  /** Serializes writes to the table in commit order. */
  enqueueWrite<T>(write: () => Promise<T>): Promise<T> {
    const result = this.writeQueue.then(write);
    this.writeQueue = result.catch(() => undefined);
    return result;
  }

  requireNormalState(): void {
    if (this.state === 'NORMAL') return;
    throw new DorisError(
      `Table[${this.name}]'s state(${this.state}) is not NORMAL. Do not allow doing ALTER ops`,
    );
  }
}
