import { StallError } from '../../common/errors';
import type { Position, PositionCodec } from '../source';

/** Identifies the WAL that a position belongs to. */
export interface ServerIdentity {
  systemId: string;
  timeline: string;
}

export function createPosition(lsn: bigint, { systemId, timeline }: ServerIdentity): Position {
  return { lsn: String(lsn), systemId, timeline };
}

export function getLsn(position: Position): bigint {
  return BigInt(position.lsn);
}

export const postgresPositions: PositionCodec = {
  isAtOrAfter: (position, targetPosition) => getLsn(position) >= getLsn(targetPosition),
  formatOffset: ({ lsn }) => JSON.stringify({ lsn }),
  canOffsetPrecede: (offset, other) => parseOffset(offset) < parseOffset(other),
};

/** Parses PostgreSQL's text format, such as `16/B374D848`. */
export function parseLsn(text: string): bigint {
  const [high, low] = text.split('/');
  return (BigInt(`0x${high}`) << 32n) | BigInt(`0x${low}`);
}

export function formatLsn(lsn: bigint): string {
  return `${(lsn >> 32n).toString(16)}/${(lsn & 0xffff_ffffn).toString(16)}`.toUpperCase();
}

/** Returns the LSN of the user's `{"lsn": …}`, which is decimal or `X/Y`. */
export function parseOffset(offset: string): bigint {
  const lsn = extractLsnField(offset);
  if (/^[0-9a-f]{1,8}\/[0-9a-f]{1,8}$/i.test(lsn)) return parseLsn(lsn);
  if (/^\d{1,20}$/.test(lsn) && BigInt(lsn) < 1n << 64n) return BigInt(lsn);
  throw new StallError(
    'InvalidOffset',
    `Invalid PostgreSQL offset ${offset}. Use initial, snapshot, latest, {"lsn":"12345678"} or {"lsn":"0/BC614E"}.`,
  );
}

function extractLsnField(offset: string): string {
  try {
    const { lsn } = JSON.parse(offset) as { lsn: unknown };
    return typeof lsn === 'string' || Number.isSafeInteger(lsn) ? String(lsn).trim() : '';
  } catch {
    return '';
  }
}

/** Whether the timeline with the history file `history` includes `position` of an earlier one. */
export function isInTimelineHistory(history: string, position: Position): boolean {
  return [...history.matchAll(/^(\d+)\t([0-9A-F]+\/[0-9A-F]+)/gm)].some(
    ([, timeline, end]) => timeline === position.timeline && parseLsn(end) >= getLsn(position),
  );
}
