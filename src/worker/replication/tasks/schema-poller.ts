import type { Position, Source, TableEvent } from '../../../cdc/source';
import { SourceTableId, toTableKey } from '../../../common/table-id';
import { ActiveTable, ActiveTables, isCurrentVersion } from '../active-tables';
import type { BatchBoundary, ReplicationTask } from '../batch-boundary';
import type { SchemaChangeHandler } from '../schema/schema-change-handler';
import type { ShadowSwapper } from '../schema/shadow-swapper';
import type { TableManager } from '../schema/table-manager';

interface PollResult {
  /** The result is deferred until this position: the change log may have more exact events. */
  targetPosition: Position | undefined;
  events: { event: TableEvent; version: ActiveTable | undefined }[];
  catchingUpTables: ActiveTable[];
  newTables: SourceTableId[];
}

interface SchemaPollerDependencies {
  intervalMs: number;
  source: Pick<Source, 'changeLog' | 'positions'>;
  activeTables: ActiveTables;
  tableManager: Pick<TableManager, 'findNewTables' | 'addTables'>;
  schemaChangeHandler: Pick<SchemaChangeHandler, 'applyEvent' | 'applyBatchableEvents'>;
  shadowSwapper: ShadowSwapper;
}

/**
 * Polls for unlogged changes and new tables. A shadow table is swapped in only after a poll, which
 * proves that no unlogged change has invalidated its snapshot.
 */
export class SchemaPoller implements ReplicationTask {
  private pollResult: PollResult | undefined;
  private nextPollTime = 0;

  constructor(private readonly dependencies: SchemaPollerDependencies) {}

  requestPoll(): void {
    this.nextPollTime = 0;
  }

  async runStep(boundary: BatchBoundary): Promise<void> {
    const { positions } = this.dependencies.source;
    const { position } = boundary;
    if (!this.pollResult && (Date.now() >= this.nextPollTime || this.listCatchingUp().length > 0)) {
      this.pollResult = await this.pollSource(position !== undefined);
    }
    const { pollResult } = this;
    if (!pollResult) return;
    // A shadow table is swapped in only at a transaction boundary.
    if (boundary.isInsideTransaction && pollResult.catchingUpTables.length > 0) return;
    const { targetPosition } = pollResult;
    if (targetPosition && position && !positions.isAtOrAfter(position, targetPosition)) return;
    this.pollResult = undefined;
    await this.applyPollResult(boundary, pollResult);
  }

  private listCatchingUp(): ActiveTable[] {
    return [...this.dependencies.activeTables.values()].filter(isCatchingUp);
  }

  private async pollSource(hasChangeLog: boolean): Promise<PollResult | undefined> {
    const { intervalMs, source, activeTables, tableManager } = this.dependencies;
    this.nextPollTime = Date.now() + intervalMs;
    const catchingUpTables = this.listCatchingUp();
    const schemas = [...activeTables.values()].map(({ mapping }) => mapping.source);
    const changes = hasChangeLog ? await source.changeLog.detectUnloggedChanges(schemas) : [];
    const events = changes.map((event) => ({
      event,
      version: activeTables.get(toTableKey(event.table)),
    }));
    const newTables = await tableManager.findNewTables();
    if (catchingUpTables.length + events.length + newTables.length === 0) return undefined;
    const targetPosition = hasChangeLog ? await source.changeLog.getCurrentPosition() : undefined;
    return { targetPosition, events, catchingUpTables, newTables };
  }

  private async applyPollResult(boundary: BatchBoundary, result: PollResult): Promise<void> {
    const { activeTables, tableManager, schemaChangeHandler, shadowSwapper } = this.dependencies;
    const isCurrent = (table: ActiveTable | undefined) => isCurrentVersion(activeTables, table);
    const currentEvents: PollResult['events'] = [];
    const undecidedTables = new Set<ActiveTable | undefined>();
    for (const { event: polled, version } of result.events) {
      const event = polled.kind === 'invalidated' && polled.resolve ? polled.resolve() : polled;
      if (!isCurrent(version)) this.requestPoll();
      else if (event) currentEvents.push({ event, version });
      else undecidedTables.add(version);
    }
    const otherEvents = await schemaChangeHandler.applyBatchableEvents(
      boundary,
      currentEvents.map(({ event }) => event),
    );
    for (const { event, version } of currentEvents.filter((x) => otherEvents.has(x.event))) {
      if (isCurrent(version)) await schemaChangeHandler.applyEvent(boundary, event);
      else this.requestPoll();
    }
    // A cascade may have queued another snapshot since the poll.
    const caughtUp = result.catchingUpTables.filter(
      (table) => isCurrent(table) && isCatchingUp(table) && !undecidedTables.has(table),
    );
    await shadowSwapper.swapTables(boundary, caughtUp);
    const newTables = result.newTables.filter((table) => !activeTables.has(toTableKey(table)));
    if (newTables.length > 0)
      await tableManager.addTables(boundary, newTables, { reason: 'it is new to the job' });
  }
}

const isCatchingUp = ({ record }: ActiveTable) => record.state.kind === 'catchingUp';
