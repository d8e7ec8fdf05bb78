// The cause is stored in the position, so whatever replaces the position also clears it.
import { PositionLostError } from '../../../cdc/position-lost';
import type { Position } from '../../../cdc/source';
import type { BatchBoundary } from '../batch-boundary';

/** Persists `error`: the source may later write past the position, which would hide the loss. */
export async function savePositionLost(boundary: BatchBoundary, error: PositionLostError) {
  const { position } = boundary;
  if (position === undefined || position.lostMessage !== undefined) return;
  await boundary.saveCheckpoint({ position: { ...position, lostMessage: error.message } });
}

export function throwIfPositionLost({ lostMessage }: Position): void {
  if (lostMessage !== undefined) throw new PositionLostError(lostMessage);
}
