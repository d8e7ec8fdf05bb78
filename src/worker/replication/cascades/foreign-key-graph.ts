import type { ForeignKeys } from '../../../cdc/source';
import type { Cascade, SourceColumn, SourceTable } from '../../../cdc/table';
import { groupBy } from '../../../common/group-by';
import { isSameName } from '../../../common/same-name';
import { TableKey, toTableKey } from '../../../common/table-id';

/** The operation on a parent row. */
export type ParentOperation = 'delete' | 'update';

/** A cascading foreign key. */
export interface ForeignKey extends Cascade {
  child: SourceTable;
  childKey: TableKey;
  parentKey: TableKey;
  /** One for each of `columns`. `undefined` if children cannot be found by the parent's values. */
  parts: { column: SourceColumn; isCollated: boolean }[] | undefined;
}

export type ReferentialAction = readonly [foreignKey: ForeignKey, operation: ParentOperation];

export const isRowDelete = ([foreignKey, operation]: ReferentialAction): boolean =>
  operation === 'delete' && !foreignKey.setsNullOnDelete;

/** Whether the action changes the primary keys of the child rows. */
export const isKeyUpdate = ([foreignKey, operation]: ReferentialAction): boolean =>
  operation === 'update' && foreignKey.columns.some((name) => foreignKey.child.key.includes(name));

/** The foreign keys through which changes cascade to the replicated tables. */
export class ForeignKeyGraph {
  /** The referenced tables. */
  readonly parents: TableKey[];
  private readonly actionsByParent: Map<TableKey, ReferentialAction[]>;
  private readonly reachableCache = new Map<ReferentialAction, ReferentialAction[]>();

  constructor(
    readonly tables: ReadonlyMap<TableKey, SourceTable>,
    isReplicated: (table: TableKey) => boolean,
    comparison: ForeignKeys['getComparisonMode'] | undefined,
  ) {
    const foreignKeys = [...tables.values()].flatMap((child) =>
      (child.cascades ?? []).map((c) =>
        createForeignKey(c, child, tables.get(toTableKey(c.parentTable)), comparison),
      ),
    );
    const allActions = foreignKeys.flatMap((foreignKey): ReferentialAction[] => [
      ...(foreignKey.onDelete ? [[foreignKey, 'delete'] as const] : []),
      ...(foreignKey.onUpdate ? [[foreignKey, 'update'] as const] : []),
    ]);
    const groupByParent = (actions: ReferentialAction[]) =>
      groupBy(actions, ([foreignKey]) => foreignKey.parentKey);
    this.actionsByParent = groupByParent(allActions);
    this.actionsByParent = groupByParent(
      allActions.filter((action) =>
        this.getReachableActions(action).some(([foreignKey]) => isReplicated(foreignKey.childKey)),
      ),
    );
    this.reachableCache.clear();
    this.parents = [...this.actionsByParent.keys()];
  }

  /** Returns the actions that `operation`, or by default any change, triggers on `table`. */
  getActions(table: TableKey, operation?: ParentOperation): ReferentialAction[] {
    const actions = this.actionsByParent.get(table) ?? [];
    return operation ? actions.filter((action) => action[1] === operation) : actions;
  }

  /** Returns the actions triggered by the changes that `action` makes to its child table. */
  getNextActions(action: ReferentialAction): ReferentialAction[] {
    const [{ childKey, columns }] = action;
    if (isRowDelete(action)) return this.getActions(childKey, 'delete');
    return this.getActions(childKey, 'update').filter(([next]) =>
      next.parentColumns.some((name) => columns.includes(name)),
    );
  }

  /** Returns `action` and all actions that it triggers transitively. */
  getReachableActions(action: ReferentialAction): ReferentialAction[] {
    let reachable = this.reachableCache.get(action);
    if (reachable === undefined) {
      const actions = new Set([action]);
      for (const current of actions)
        for (const next of this.getNextActions(current)) actions.add(next);
      this.reachableCache.set(action, (reachable = [...actions]));
    }
    return reachable;
  }
}

function createForeignKey(
  cascade: Cascade,
  child: SourceTable,
  parent: SourceTable | undefined,
  comparison: ForeignKeys['getComparisonMode'] | undefined,
): ForeignKey {
  // In a schema parsed from DDL, these names have the statement's letter case.
  const findColumn = (table: SourceTable | undefined, name: string) =>
    table?.columns.find((column) => isSameName(column.name, name));
  const parts = cascade.columns.flatMap((name, i) => {
    const [column, parentColumn] = [
      findColumn(child, name),
      findColumn(parent, cascade.parentColumns[i]),
    ];
    const comparisonKind = column && parentColumn && comparison?.(column, parentColumn);
    return comparisonKind ? { column, isCollated: comparisonKind === 'collated' } : [];
  });
  return {
    ...cascade,
    parentColumns: cascade.parentColumns.map((name) => findColumn(parent, name)?.name ?? name),
    child,
    childKey: toTableKey(child),
    parentKey: toTableKey(cascade.parentTable),
    parts: parts.length === cascade.columns.length ? parts : undefined,
  };
}
