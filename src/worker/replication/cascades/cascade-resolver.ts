import type { RowKey } from '../../../cdc/source';
import type { TableKey } from '../../../common/table-id';
import type { ActiveTable, ActiveTables } from '../active-tables';
import type { CascadeBoundary } from './cascade-boundary';
import {
  isRowDelete,
  ForeignKeyGraph,
  ForeignKey,
  isKeyUpdate,
  ReferentialAction,
} from './foreign-key-graph';
import type { ChildKeyFinder, MatchedColumn } from './child-key-finder';
import type { ReadAheadTracker } from './read-ahead-tracker';
import type { ParentChanges, ParentChange } from './parent-change-collector';

/** If a cycle of tables has more visited keys than this, those tables get a key scan instead. */
const MAX_VISITED_KEYS = 200_000;

/** Selects the child rows whose `columns` equal the `before` values of one of `changes`. */
interface ChildRowFilter {
  columns: string[];
  changes: ParentChange[];
}

export interface CascadeResolverDependencies {
  boundary: CascadeBoundary;
  activeTables: ActiveTables;
  graph: ForeignKeyGraph;
  keyFinder: ChildKeyFinder;
  readAhead: ReadAheadTracker;
}

/** Rereads the rows that the cascades of one batch may have changed. */
export class CascadeResolver {
  /** The actions whose child rows could not be found. */
  readonly unresolvedActions: Set<ReferentialAction>;
  /** The tables through which all children of a deleted row can be found. */
  private completeTables = new Set<TableKey>();
  private readonly visitedKeys = new Set<string>();

  constructor(
    private readonly dependencies: CascadeResolverDependencies,
    private readonly parentChanges: ParentChanges,
  ) {
    this.unresolvedActions = new Set(parentChanges.unresolvedActions);
  }

  async run(): Promise<void> {
    const { graph, readAhead } = this.dependencies;
    const { changes, reinsertedRows, tablesWithDeletes, position } = this.parentChanges;
    const resolveActions = async (actions: [ReferentialAction, ParentChange[]][]) => {
      for (const [action, changes] of actions) {
        await this.resolveAction(action, { columns: action[0].columns, changes });
      }
    };
    const listCompleteTables = () =>
      graph.parents.filter((table) => !position || readAhead.isComplete(table, position));

    this.completeTables = new Set(listCompleteTables());
    // Resolve updates first: an update that changes primary keys makes its table incomplete.
    await resolveActions([...changes].filter(([[, operation]]) => operation === 'update'));
    this.completeTables = new Set(listCompleteTables());
    const missing = [...tablesWithDeletes].map(
      (table) => [table, position ? readAhead.getMissingKeysAfter(table, position) : []] as const,
    );
    await resolveActions([...changes].filter(([[, operation]]) => operation === 'delete'));
    await resolveActions(
      [...reinsertedRows].filter(([[foreignKey]]) => this.completeTables.has(foreignKey.parentKey)),
    );
    for (const [table, keys] of missing)
      await this.resolveDeletedKeys(graph.getActions(table, 'delete'), keys);
  }

  /** `path` lists the preceding actions that were traversed without reading any row. */
  private async resolveAction(
    action: ReferentialAction,
    filter: ChildRowFilter,
    path: ReferentialAction[] = [],
  ): Promise<void> {
    const { activeTables, graph } = this.dependencies;
    const [foreignKey] = action;
    if (filter.changes.length === 0) return;
    if (foreignKey.parts === undefined) return void this.unresolvedActions.add(action);

    const actionsByKey: ReferentialAction[] = [];
    const derivedActions: [ReferentialAction, ChildRowFilter][] = [];
    for (const next of graph.getNextActions(action)) {
      const derivedFilter = deriveChildFilter(action, filter, next[0]);
      const isCycle = next === action || path.includes(next);
      if (derivedFilter && !isCycle) derivedActions.push([next, derivedFilter]);
      else if (isRowDelete(action) && this.canFindByKey(next[0])) actionsByKey.push(next);
      // InnoDB rejects an update that would cascade in a cycle.
      else if (isRowDelete(action) || !isCycle) this.unresolvedActions.add(next);
    }
    const table = activeTables.get(foreignKey.childKey);
    if (table) await this.rereadChildRows(action, table, filter, actionsByKey);
    for (const [next, derivedFilter] of derivedActions)
      await this.resolveAction(next, derivedFilter, [...path, action]);
  }

  private async rereadChildRows(
    action: ReferentialAction,
    table: ActiveTable,
    filter: ChildRowFilter,
    actionsByKey: ReferentialAction[],
  ): Promise<void> {
    const { graph, keyFinder, readAhead, boundary } = this.dependencies;

    const columns = getMatchedColumns(action[0], table, filter.columns);
    if (columns === undefined) return void this.unresolvedActions.add(action);
    const before = deduplicateKeys(filter.changes.map((change) => change.before));
    await keyFinder.findKeysInDoris(boundary, table, columns, before, async (keys) => {
      const missing = await boundary.rereadKeys(table, keys);
      // A key that exists in the source may belong to a new row, without the old row's children.
      if (isRowDelete(action))
        return this.resolveDeletedKeys(
          actionsByKey,
          this.filterUnvisitedKeys(action, keys, missing),
        );
      const deletes = graph
        .getActions(table.key, 'delete')
        .filter(([foreignKey]) => this.canFindByKey(foreignKey));
      if (!isKeyUpdate(action)) await this.resolveDeletedKeys(deletes, missing);
    });
    if (!isKeyUpdate(action)) return;
    const after = deduplicateKeys(
      filter.changes.flatMap((change) => (change.after ? [change.after] : [])),
    );
    const sourceColumns = columns.map(({ column }) => column);
    await keyFinder.findKeysInSource(table, sourceColumns, after, async (keys) => {
      await boundary.rereadKeys(table, keys);
    });
    readAhead.markIncomplete(table.key, boundary.lastReadPosition);
  }

  /** Resolves the deletion of the parent rows with `keys`. */
  private async resolveDeletedKeys(actions: ReferentialAction[], keys: RowKey[]): Promise<void> {
    for (const action of keys.length > 0 ? actions : []) {
      const [foreignKey] = action;
      const keyIndexes = this.getKeyIndexes(foreignKey);
      if (keyIndexes === undefined) continue;
      const changes = keys.map((key) => ({ before: keyIndexes.map((index) => key[index]) }));
      await this.resolveAction(action, { columns: foreignKey.columns, changes });
    }
  }

  /** Prevents endless recursion over rows that remain in Doris and reference each other. */
  private filterUnvisitedKeys(
    action: ReferentialAction,
    keys: RowKey[],
    missing: RowKey[],
  ): RowKey[] {
    const { graph } = this.dependencies;
    const { visitedKeys } = this;
    const isCyclic = graph
      .getNextActions(action)
      .some((next) => graph.getReachableActions(next).includes(action));
    if (!isCyclic) return keys;
    const missingKeys = new Set(missing);
    return keys.filter((key) => {
      if (missingKeys.has(key)) return true;
      const identity = JSON.stringify([action[0].childKey, key]);
      if (visitedKeys.size < MAX_VISITED_KEYS)
        return visitedKeys.size < visitedKeys.add(identity).size;
      this.unresolvedActions.add(action);
      return false;
    });
  }

  private canFindByKey(foreignKey: ForeignKey): boolean {
    return (
      this.completeTables.has(foreignKey.parentKey) && this.getKeyIndexes(foreignKey) !== undefined
    );
  }

  /** Returns each referenced column's index in the parent's key, if the key has them all. */
  private getKeyIndexes({ parentKey, parentColumns }: ForeignKey): number[] | undefined {
    const key = this.dependencies.graph.tables.get(parentKey)?.key ?? [];
    const keyIndexes = parentColumns.map((name) => key.indexOf(name));
    return keyIndexes.includes(-1) ? undefined : keyIndexes;
  }
}

/**
 * Derives the filter for the next level of children without reading any row, if `next` references
 * matched columns. The result may select extra children, though rarely for a delete.
 */
function deriveChildFilter(
  action: ReferentialAction,
  { columns, changes }: ChildRowFilter,
  next: ForeignKey,
): ChildRowFilter | undefined {
  const shared = columns.flatMap((name, i) => (next.parentColumns.includes(name) ? i : []));
  // If the action may be SET NULL, it changes every column of the foreign key.
  const mayBeNull = action[0].parts?.every(({ column }) => column.nullable);
  if (isRowDelete(action) ? shared.length < columns.length : mayBeNull && shared.length === 0) {
    return undefined;
  }
  const pickShared = (values: RowKey) => shared.map((i) => values[i]);
  const isChanged = ({ before, after }: ParentChange) =>
    mayBeNull || shared.some((i) => before[i] !== after?.[i]);
  return {
    columns: shared.map((i) => next.columns[next.parentColumns.indexOf(columns[i])]),
    changes: changes.filter(isChanged).map(({ before, after }) => ({
      before: pickShared(before),
      after: after && pickShared(after),
    })),
  };
}

/** Returns `undefined` if one of `names` is not replicated to Doris. */
function getMatchedColumns(
  { parts = [] }: ForeignKey,
  { writer }: ActiveTable,
  names: string[],
): MatchedColumn[] | undefined {
  const matched = names.flatMap((name) => {
    const column = writer.captured.columns.find((candidate) => candidate.name === name);
    const part = parts.find((candidate) => candidate.column.name === name);
    return column && part ? { column, isCollated: part.isCollated } : [];
  });
  return matched.length === names.length ? matched : undefined;
}

function deduplicateKeys(values: RowKey[]): RowKey[] {
  return [...new Map(values.map((value) => [JSON.stringify(value), value])).values()];
}
