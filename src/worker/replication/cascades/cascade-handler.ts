import type { ForeignKeys, LogReader, Position, RowKey, Source } from '../../../cdc/source';
import type { CapturedTable, SourceTable } from '../../../cdc/table';
import { StallError, throwIfProblems } from '../../../common/errors';
import { ForeignKeyGraph, isKeyUpdate, ReferentialAction } from './foreign-key-graph';
import { ChildKeyFinder } from './child-key-finder';
import { CascadeResolver } from './cascade-resolver';
import { ReadAheadTracker } from './read-ahead-tracker';
import { ParentChanges, ParentChangeCollector } from './parent-change-collector';
import { SourceTableId, TableKey, toTableKey } from '../../../common/table-id';
import type { Doris } from '../../../doris/doris';
import type { Reporter } from '../../host/reporter';
import type { ActiveTable, ActiveTables } from '../active-tables';
import type { BatchListener } from '../stream/change-writer';
import type { CascadeBoundary } from './cascade-boundary';

/** A table in which the rows that a cascade changed could not be found. It needs a key scan. */
export interface RescanRequest {
  table: ActiveTable;
  parentTable: SourceTableId;
  /** A key scan finds no new keys, and until it ends rows are looked up by their old parents. */
  needsSnapshot: boolean;
}

interface CascadeHandlerDependencies {
  source: Pick<Source, 'changeLog' | 'positions' | 'foreignKeys'>;
  doris: Doris;
  reporter: Pick<Reporter, 'hasFilteredRows'>;
  activeTables: ActiveTables;
  isAppendOnly: boolean;
}

/**
 * Replicates the unlogged changes of cascading foreign keys. The binlog has the parent's change,
 * Doris has the rows that referenced the parent, and the source has their current state. If those
 * rows cannot be found, the child table gets a key scan.
 */
export class CascadeHandler implements BatchListener {
  readonly collector = new ParentChangeCollector();
  private readonly readAhead: ReadAheadTracker;
  private graph: ForeignKeyGraph | undefined;
  /** The schemas from which `graph` was built. */
  private replicatedSchemas: SourceTable[] = [];
  /** The replicated tables that are both cascade children and parents of an ON DELETE action. */
  private intermediateTables: TableKey[] = [];

  constructor(private readonly dependencies: CascadeHandlerDependencies) {
    const { source, activeTables, reporter } = dependencies;
    this.readAhead = new ReadAheadTracker(source, activeTables, reporter);
  }

  onKeysMissing(table: CapturedTable, keys: RowKey[], readPosition: Position | undefined): void {
    const tableKey = toTableKey(table.source);
    if (this.intermediateTables.includes(tableKey))
      this.readAhead.recordMissingKeys(tableKey, keys, readPosition);
  }

  /** Call before each change log batch, since tables can change between batches. */
  async refreshGraph(boundary: CascadeBoundary, reader: LogReader): Promise<void> {
    const { source, activeTables } = this.dependencies;
    const { foreignKeys } = source;
    if (foreignKeys === undefined) return;
    const replicatedSchemas = [...activeTables.values()].map(({ mapping }) => mapping.source);
    const isSame =
      replicatedSchemas.length === this.replicatedSchemas.length &&
      replicatedSchemas.every((table, i) => table === this.replicatedSchemas[i]);
    if (!isSame || this.collector.isOutdated) {
      const isFirst = this.graph === undefined;
      this.collector.setGraph(await this.buildGraph(foreignKeys, replicatedSchemas), {
        getPosition: () => reader.position,
        hasReached: (targetPosition) =>
          !targetPosition || source.positions.isAtOrAfter(reader.position, targetPosition),
      });
      if (isFirst && !this.findUnsupportedTable())
        this.collector.trackReinsertsUntil(this.intermediateTables, boundary.lastReadPosition);
    }
    await this.readAhead.recordSnapshots(boundary, this.intermediateTables);
  }

  /** Returns the parent changes since the last call, for `resolveCascades`. */
  takeParentChanges(): ParentChanges | undefined {
    const parentChanges = this.collector.takeChanges();
    const table = parentChanges && this.findUnsupportedTable();
    if (!table) return parentChanges;
    const [[{ parentTable }]] = [
      ...parentChanges.changes.keys(),
      ...parentChanges.unresolvedActions,
    ];
    throw new StallError(
      'CascadeNotLogged',
      `A change to table ${parentTable.name} may have cascaded into table ${table.mapping.source.name}, ` +
        'and the binlog does not have those rows. Resync the job. To replicate cascades, select ' +
        'plain columns into a Unique Key table or use a mirror job; or else make the foreign key ' +
        'RESTRICT, and change the child rows explicitly.',
      table.mapping.source,
    );
  }

  /**
   * Call after the batch's own rows are submitted. Once it resolves, each change is in Doris or
   * covered by a returned request. The checkpoint may pass the batch once those are stored.
   */
  async resolveCascades(
    boundary: CascadeBoundary,
    parentChanges: ParentChanges,
  ): Promise<RescanRequest[]> {
    const { source, doris, activeTables } = this.dependencies;
    const { readAhead } = this;
    const graph = this.graph as ForeignKeyGraph;
    const keyFinder = new ChildKeyFinder(doris, source.foreignKeys as ForeignKeys);
    const resolver = new CascadeResolver(
      { boundary, activeTables, graph, keyFinder, readAhead },
      parentChanges,
    );
    await resolver.run();
    await boundary.waitForLoads();
    if (parentChanges.position)
      this.collector.trackReinsertsUntil(
        parentChanges.tablesWithDeletes,
        boundary.lastReadPosition,
      );
    return this.createRescanRequests(
      [...resolver.unresolvedActions].flatMap((action) => graph.getReachableActions(action)),
    );
  }

  private async buildGraph(
    foreignKeys: ForeignKeys,
    replicatedSchemas: SourceTable[],
  ): Promise<ForeignKeyGraph> {
    const { activeTables } = this.dependencies;
    const { ancestors, problems } = await foreignKeys.findAncestors(replicatedSchemas);
    throwIfProblems([...problems.values()]);
    const tables = new Map(
      [...replicatedSchemas, ...ancestors].map((table) => [toTableKey(table), table]),
    );
    const graph = new ForeignKeyGraph(
      tables,
      (key) => activeTables.has(key),
      foreignKeys.getComparisonMode,
    );
    this.intermediateTables = replicatedSchemas
      .filter(({ cascades }) => cascades?.length)
      .map(toTableKey)
      .filter((key) => graph.getActions(key, 'delete').length > 0);
    this.replicatedSchemas = replicatedSchemas;
    return (this.graph = graph);
  }

  /** A SQL job's statement processes only the rows that are in the change log. */
  private findUnsupportedTable(): ActiveTable | undefined {
    const { activeTables, isAppendOnly } = this.dependencies;
    const [table] = activeTables.values();
    return isAppendOnly || table?.writer.staging ? table : undefined;
  }

  /** Returns one request for each replicated child table of `actions`. */
  private createRescanRequests(actions: ReferentialAction[]): RescanRequest[] {
    const requests = new Map<TableKey, RescanRequest>();
    for (const action of actions) {
      const [{ childKey, parentTable }, operation] = action;
      const table = this.dependencies.activeTables.get(childKey);
      if (table === undefined) continue;
      const request = requests.get(childKey) ?? { table, parentTable, needsSnapshot: false };
      request.needsSnapshot ||=
        isKeyUpdate(action) ||
        (operation === 'update' && this.intermediateTables.includes(childKey));
      requests.set(childKey, request);
    }
    return [...requests.values()];
  }
}
