// The states of a table, their transitions, and how status shows each of them.
import { z } from 'zod';
import type { TableProgress } from '../../api/worker-protocol';
import type { Problem } from '../../common/errors';
import type { SnapshotCursor, TableConfig, TableRecord } from './stored-formats';

const snapshotSchema = z.object({
  /** The table's index in the snapshot queue. */
  sequence: z.number(),
  estimatedRowCount: z.number().optional(),
  /** Why the table is read again. Absent in a job's first snapshot. */
  reason: z.string().optional(),
});

/** The states in which a table's changes are loaded. */
const activeStates = [
  z.object({ kind: z.literal('pending'), snapshot: snapshotSchema }),
  z.object({ kind: z.literal('snapshotting'), snapshot: snapshotSchema }),
  /** The shadow table has its snapshot, and replaces the target once it has caught up. */
  z.object({ kind: z.literal('catchingUp'), snapshot: snapshotSchema.optional() }),
  /** Without `snapshot`, the target has only the rows that changed since the job started. */
  z.object({ kind: z.literal('streaming'), snapshot: snapshotSchema.optional() }),
] as const;
const activeStateSchema = z.discriminatedUnion('kind', [...activeStates]);
const interruption = { reason: z.string(), previous: activeStateSchema };

export const tableStateSchema = z.discriminatedUnion('kind', [
  ...activeStates,
  /** Stored before DDL is sent to Doris. A restart that finds it resyncs the table. */
  z.object({ kind: z.literal('altering'), ...interruption }),
  /** The target may not match the stored schema. The next start resyncs the table. */
  z.object({ kind: z.literal('outdated'), ...interruption }),
  /** Its changes are skipped until validation passes, and then it gets a new snapshot. */
  z.object({
    kind: z.literal('failed'),
    problem: z.object({ reason: z.string(), message: z.string() }),
  }),
  /** The record remains, because it shows that the target contains rows of this job. */
  z.object({ kind: z.literal('removed'), reason: z.enum(['dropped', 'deselected']) }),
]);

export type TableState = z.infer<typeof tableStateSchema>;
export type QueuedSnapshot = z.infer<typeof snapshotSchema>;
export type RemovalReason = Extract<TableState, { kind: 'removed' }>['reason'];
type ActiveState = z.infer<typeof activeStateSchema>;

/** The fields of a record that change without a transition. */
export type TableAttributes = Omit<
  TableRecord,
  'state' | 'shadowTable' | 'needsKeyScan' | 'keyScanRanges'
>;

export type TableLifecycleEvent =
  /** The table was selected or is resynced. `record` replaces any earlier one. */
  | { kind: 'added'; record: Omit<TableRecord, 'state'>; snapshot?: QueuedSnapshot }
  | { kind: 'snapshotQueued'; snapshot: QueuedSnapshot }
  | { kind: 'snapshotStarted' }
  | { kind: 'snapshotCompleted' }
  | { kind: 'shadowSwapped' }
  /** Without `ranges`, for all keys. */
  | { kind: 'keyScanRequested'; ranges?: TableRecord['keyScanRanges'] }
  | { kind: 'keyScanCompleted' }
  | { kind: 'alterStarted'; reason: string }
  /** The DDL has completed, or was denied and changed nothing. */
  | { kind: 'alterEnded' }
  | { kind: 'invalidated'; reason: string }
  | { kind: 'failed'; problem: Problem }
  | { kind: 'removed'; reason: RemovalReason }
  | { kind: 'updated'; changes: Partial<TableAttributes> };

const ACTIVE = ['pending', 'snapshotting', 'catchingUp', 'streaming'] as const;
const REPLICATED = [...ACTIVE, 'altering', 'outdated'] as const;
const ANY = [...REPLICATED, 'failed', 'removed'] as const;

/** The states in which each event may occur. */
const ALLOWED_STATES: Record<TableLifecycleEvent['kind'], readonly TableState['kind'][]> = {
  added: ANY,
  snapshotQueued: ACTIVE,
  snapshotStarted: ['pending'],
  snapshotCompleted: ['pending', 'snapshotting'],
  // A job that is restored from an older status can find its shadow table already swapped in.
  shadowSwapped: ['pending', 'snapshotting', 'catchingUp'],
  keyScanRequested: ACTIVE,
  keyScanCompleted: ACTIVE,
  alterStarted: ACTIVE,
  alterEnded: ['altering'],
  invalidated: REPLICATED,
  failed: ANY,
  removed: ANY,
  updated: ANY,
};

/** The only code that changes a table's state. Pure. Throws if `event` is not allowed in it. */
export function applyTableEvent(
  record: TableRecord | undefined,
  event: TableLifecycleEvent,
): TableRecord {
  if (event.kind === 'added') {
    const { snapshot } = event;
    const state = snapshot ? { kind: 'pending' as const, snapshot } : getLoadedState(event.record);
    return { ...event.record, state };
  }
  if (record === undefined || !ALLOWED_STATES[event.kind].includes(record.state.kind)) {
    const subject = record
      ? `Table ${record.source.name} is ${record.state.kind}`
      : 'No such table';
    throw new Error(`${subject}, so the event ${event.kind} is invalid`);
  }
  const previous = getActiveState(record.state) as ActiveState;
  const snapshot = previous?.snapshot as QueuedSnapshot;
  switch (event.kind) {
    case 'snapshotQueued':
      return { ...record, state: { kind: 'pending', snapshot: event.snapshot } };
    case 'snapshotStarted':
      return { ...record, state: { kind: 'snapshotting', snapshot } };
    case 'snapshotCompleted':
      return { ...record, state: getLoadedState(record, snapshot) };
    case 'shadowSwapped': {
      const swapped = { ...record, shadowTable: undefined };
      const isLoaded = previous.kind === 'catchingUp';
      return isLoaded ? { ...swapped, state: getLoadedState(swapped, snapshot) } : swapped;
    }
    case 'keyScanRequested': {
      const pendingRanges = record.needsKeyScan ? record.keyScanRanges : [];
      const keyScanRanges = event.ranges && pendingRanges?.concat(event.ranges);
      return { ...record, needsKeyScan: true, keyScanRanges };
    }
    case 'keyScanCompleted':
      return { ...record, needsKeyScan: undefined, keyScanRanges: undefined };
    case 'alterStarted':
      return { ...record, state: { kind: 'altering', reason: event.reason, previous } };
    case 'alterEnded':
      return { ...record, state: previous };
    case 'invalidated':
      return { ...record, state: { kind: 'outdated', reason: event.reason, previous } };
    case 'failed':
      return { ...getConfig(record), state: { kind: 'failed', problem: event.problem } };
    case 'removed':
      return { ...getConfig(record), state: { kind: 'removed', reason: event.reason } };
    case 'updated':
      return { ...record, ...event.changes };
  }
}

/** Returns the state in status, or `undefined` for a table that status does not list. */
export function getDisplayState(
  record: TableRecord,
  job: { cursor: SnapshotCursor; nextSequence: number | undefined; hasChangeLog: boolean },
): TableProgress['state'] | undefined {
  const { state } = record;
  if (state.kind === 'failed') return 'Blocked';
  if (state.kind === 'removed') return state.reason === 'dropped' ? 'Dropped' : undefined;
  const sequence = getSnapshot(record)?.sequence;
  if (sequence === undefined) return 'Streaming';
  if (sequence >= job.cursor.sequence) return sequence === job.nextSequence ? 'Copying' : 'Waiting';
  if (isRebuilding(record)) return 'Copying';
  return job.hasChangeLog ? 'Streaming' : 'Copied';
}

/** Whether the job loads the table's changes, or will after a resync. */
export const isReplicated = ({ state }: TableRecord): boolean =>
  getActiveState(state) !== undefined;

/** Returns the table's latest snapshot, or `undefined` if only its changes are loaded. */
export const getSnapshot = ({ state }: TableRecord): QueuedSnapshot | undefined =>
  getActiveState(state)?.snapshot;

/** Whether a split of the table's snapshot is still to be submitted. */
export const isSnapshotPending = ({ state }: TableRecord): boolean =>
  state.kind === 'pending' || state.kind === 'snapshotting';

/** Whether the table that readers see may have outdated rows, even after its snapshot. */
export const isRebuilding = (record: TableRecord): boolean =>
  record.shadowTable !== undefined || record.needsKeyScan === true;

/** Returns why a starting job must resync the table, or `undefined` if it need not. */
export const getResyncReason = ({ state }: TableRecord): string | undefined =>
  'previous' in state ? state.reason : undefined;

function getActiveState(state: TableState): ActiveState | undefined {
  if (state.kind === 'failed' || state.kind === 'removed') return undefined;
  return 'previous' in state ? state.previous : state;
}

function getLoadedState(
  { shadowTable }: Pick<TableRecord, 'shadowTable'>,
  snapshot?: QueuedSnapshot,
): ActiveState {
  return { kind: shadowTable === undefined ? 'streaming' : 'catchingUp', snapshot };
}

function getConfig(record: TableRecord): TableConfig {
  const { source, target, excludedColumns, exclusionConflict, timeZone } = record;
  return { source, target, excludedColumns, exclusionConflict, timeZone };
}
