import type { Row, RowEncoder } from '../../../cdc/row-encoder';
import { createKeyProjection } from '../../../cdc/row-key';
import type { ParentSink, Position, RowKey } from '../../../cdc/source';
import type { CapturedTable } from '../../../cdc/table';
import { isRowDelete, ForeignKeyGraph, ReferentialAction } from './foreign-key-graph';
import { TableKey, toTableKey } from '../../../common/table-id';

/** A batch ends once it has this many parent changes. */
const MAX_CHANGES = 50_000;

/** The referenced values of a parent row. `after` is absent if they were deleted or set to NULL. */
export interface ParentChange {
  before: RowKey;
  after?: RowKey;
}

/** The changes to parent tables in one batch. */
export class ParentChanges {
  readonly changes = new Map<ReferentialAction, ParentChange[]>();
  /** The actions that were triggered with unknown values. */
  readonly unresolvedActions = new Set<ReferentialAction>();
  /** Rows that were inserted where a cascade may just have deleted one with the same values. */
  readonly reinsertedRows = new Map<ReferentialAction, ParentChange[]>();
  /** The tables from which the changes may have deleted rows. */
  readonly tablesWithDeletes = new Set<TableKey>();
  /** The position before the first of `changes` and `unresolvedActions`. */
  position: Position | undefined;
  size = 0;
}

export interface ReaderPosition {
  getPosition(): Position;
  hasReached(targetPosition: Position | undefined): boolean;
}

/** Collects the logged changes that trigger cascades. */
export class ParentChangeCollector implements ParentSink {
  /** Whether the graph must be rebuilt. */
  isOutdated = false;
  private graph!: ForeignKeyGraph;
  private readerPosition!: ReaderPosition;
  private tables = new Map<TableKey, CapturedTable | null>();
  private collected = new ParentChanges();
  /** Tables in which a newer row in Doris may have replaced one that a cascade deleted. */
  private reinsertWindow: { tables: Set<TableKey>; until: Position | undefined } | undefined;

  get hasChanges(): boolean {
    return this.collected.size > 0;
  }

  get isFull(): boolean {
    return this.collected.size >= MAX_CHANGES || this.isOutdated;
  }

  setGraph(graph: ForeignKeyGraph, readerPosition: ReaderPosition): void {
    this.graph = graph;
    this.readerPosition = readerPosition;
    this.isOutdated = false;
    this.tables = new Map(graph.parents.map((key) => [key, createReferencedMapping(graph, key)]));
  }

  /** Before the position `until`, a row inserted into `tables` may replace a deleted one. */
  trackReinsertsUntil(tables: Iterable<TableKey>, until: Position | undefined): void {
    this.reinsertWindow = {
      tables: new Set([...(this.reinsertWindow?.tables ?? []), ...tables]),
      until,
    };
  }

  /** Returns the changes collected since the last call, or `undefined` if there are none. */
  takeChanges(): ParentChanges | undefined {
    const { collected } = this;
    if (collected.size === 0) return undefined;
    this.collected = new ParentChanges();
    return collected;
  }

  getTable(key: TableKey): CapturedTable | null | undefined {
    return this.tables.get(key);
  }

  needsInserts(key: TableKey): boolean {
    if (this.collected.tablesWithDeletes.has(key)) return true;
    if (
      this.reinsertWindow?.tables.has(key) &&
      this.readerPosition.hasReached(this.reinsertWindow.until)
    ) {
      this.reinsertWindow = undefined;
    }
    return this.reinsertWindow?.tables.has(key) ?? false;
  }

  upsert(encoder: RowEncoder, row: Row): void {
    const values = encoder.getKeyValues(row);
    for (const action of this.graph.getActions(toTableKey(encoder.table.source), 'delete')) {
      const before = getReferencedValues(action, encoder, values);
      if (before) this.addChange(this.collected.reinsertedRows, action, { before });
    }
  }

  delete(encoder: RowEncoder, row: Row): void {
    const values = encoder.getKeyValues(row);
    for (const action of this.graph.getActions(toTableKey(encoder.table.source), 'delete')) {
      const before = getReferencedValues(action, encoder, values);
      if (before !== null) this.recordAction(action, before && { before });
    }
  }

  update(encoder: RowEncoder, oldRow: Row, newRow: Row): void {
    if (encoder.hasSameKey(oldRow, newRow)) return;
    const key = toTableKey(encoder.table.source);
    const [oldValues, newValues] = [encoder.getKeyValues(oldRow), encoder.getKeyValues(newRow)];
    for (const action of this.graph.getActions(key, 'update')) {
      const before = getReferencedValues(action, encoder, oldValues);
      const after = getReferencedValues(action, encoder, newValues);
      if (before === null || (after && before?.every((value, i) => value === after[i]))) continue;
      this.recordAction(
        action,
        before && after !== undefined ? { before, after: after ?? undefined } : undefined,
      );
    }
    if (this.needsInserts(key)) this.upsert(encoder, newRow);
  }

  reread(encoder: RowEncoder): void {
    this.invalidateRows(toTableKey(encoder.table.source));
  }

  invalidateRows(key: TableKey): void {
    if (this.tables.has(key))
      for (const action of this.graph.getActions(key)) this.recordAction(action, undefined);
  }

  invalidateSchema(): void {
    this.isOutdated = true;
  }

  private recordAction(action: ReferentialAction, change: ParentChange | undefined): void {
    const { collected } = this;
    collected.position ??= this.readerPosition.getPosition();
    if (!collected.changes.has(action) && !collected.unresolvedActions.has(action)) {
      for (const [foreignKey] of this.graph.getReachableActions(action).filter(isRowDelete)) {
        collected.tablesWithDeletes.add(foreignKey.childKey);
      }
    }
    if (change) this.addChange(collected.changes, action, change);
    else if (!collected.unresolvedActions.has(action)) {
      collected.unresolvedActions.add(action);
      collected.size++;
    }
  }

  private addChange(
    changes: Map<ReferentialAction, ParentChange[]>,
    action: ReferentialAction,
    change: ParentChange,
  ): void {
    this.collected.size++;
    if (changes.has(action)) changes.get(action)?.push(change);
    else changes.set(action, [change]);
  }
}

function createReferencedMapping(graph: ForeignKeyGraph, key: TableKey): CapturedTable | null {
  const table = graph.tables.get(key);
  const names = new Set(graph.getActions(key).flatMap(([foreignKey]) => foreignKey.parentColumns));
  const columns = table?.columns.filter((column) => names.has(column.name));
  return table && columns?.length === names.size ? createKeyProjection(table, columns) : null;
}

/** Returns null if no child can reference the row, or `undefined` if a value has no text form. */
function getReferencedValues(
  [foreignKey]: ReferentialAction,
  { table }: RowEncoder,
  values: (string | null | undefined)[],
): RowKey | null | undefined {
  const picked = foreignKey.parentColumns.map(
    (name) => values[table.columns.findIndex((column) => column.name === name)],
  );
  if (picked.includes(null)) return null;
  return picked.includes(undefined) ? undefined : (picked as string[]);
}
