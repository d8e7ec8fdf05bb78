import { StallError } from '../../common/errors';
import type { Position, PositionCodec } from '../source';
import { Flavor, parseGtids } from './gtid';

/** A file name and byte offset in one server's binlog. */
export interface BinlogCoordinates {
  file: string;
  offset: number;
}

/** The fields of a MySQL `Position`. It has `gtids`, or `file` and `pos`, or all three. */
export type MysqlPosition = {
  /** MySQL's `server_uuid`, or MariaDB's `server_id`. */
  server: string;
  /** If set, reading resumes from here, and `pos` may be slightly earlier. */
  gtids?: string;
  file?: string;
  pos?: string;
  /** Creation time of `file` in Unix seconds. Distinguishes it from a later file of that name. */
  fileTime?: string;
  /** XA transactions that are still in the prepared state. See `PreparedTransactions`. */
  xa?: string;
  /** Statement-format writes that later DDL may prove relevant. See `IgnoredWriteTracker`. */
  ignoredWrites?: string;
};

export const FIRST_EVENT_OFFSET = 4;

export const asMysqlPosition = (position: Position) => position as MysqlPosition;

export function getCoordinates({
  file,
  pos,
}: Partial<MysqlPosition>): BinlogCoordinates | undefined {
  return file === undefined ? undefined : { file, offset: Number(pos) };
}

export const toPositionFields = ({ file, offset }: BinlogCoordinates) => ({
  file,
  pos: String(offset),
});

const parseFileNumber = (file: string) => Number(file.slice(file.lastIndexOf('.') + 1));

export function compareCoordinates(a: BinlogCoordinates, b: BinlogCoordinates): number {
  return a.file === b.file
    ? a.offset - b.offset
    : parseFileNumber(a.file) - parseFileNumber(b.file);
}

export function isAtOrAfter(
  flavor: Flavor,
  position: MysqlPosition,
  target: MysqlPosition,
): boolean {
  const [coordinates, targetCoordinates] = [getCoordinates(position), getCoordinates(target)];
  if (position.server === target.server && coordinates && targetCoordinates) {
    return compareCoordinates(coordinates, targetCoordinates) >= 0;
  }
  if (position.gtids === undefined || target.gtids === undefined) return false;
  return parseGtids(flavor, position.gtids).contains(parseGtids(flavor, target.gtids));
}

export function formatOffset({ gtids, file, pos }: MysqlPosition): string {
  return JSON.stringify(gtids || file === undefined ? { gtids } : { file, pos });
}

export const createInvalidOffsetError = (detail: string) =>
  new StallError('InvalidOffset', `The offset cannot be used: ${detail}.`);

/** Also accepts the offsets that Doris displays, whose extra fields are ignored. */
export function parseOffset(flavor: Flavor, text: string): { gtids: string } | BinlogCoordinates {
  let fields: Record<string, unknown>;
  try {
    fields = Object(JSON.parse(text));
  } catch {
    fields = {};
  }
  const { gtids, file, pos } = fields;
  if (typeof gtids === 'string' && (gtids.trim() !== '' || file === undefined)) {
    try {
      return { gtids: parseGtids(flavor, gtids).toString() };
    } catch (error) {
      throw createInvalidOffsetError(`in its gtids, ${(error as Error).message}`);
    }
  }
  if (typeof file === 'string' && /^\d{1,10}$/.test(String(pos))) {
    return { file, offset: Math.max(Number(pos), FIRST_EVENT_OFFSET) };
  }
  throw createInvalidOffsetError(
    'use initial, snapshot, latest, earliest, {"file":"binlog.000001","pos":"154"} or {"gtids":"…"}',
  );
}

export function canOffsetPrecede(flavor: Flavor, offset: string, other: string): boolean {
  const [a, b] = [parseOffset(flavor, offset), parseOffset(flavor, other)];
  if ('file' in a) return 'gtids' in b || compareCoordinates(a, b) < 0;
  return 'file' in b || !parseGtids(flavor, a.gtids).contains(parseGtids(flavor, b.gtids));
}

export function createPositionCodec(flavor: Flavor): PositionCodec {
  return {
    isAtOrAfter: (position, targetPosition) =>
      isAtOrAfter(flavor, asMysqlPosition(position), asMysqlPosition(targetPosition)),
    formatOffset: (position) => formatOffset(asMysqlPosition(position)),
    canOffsetPrecede: (offset, other) => canOffsetPrecede(flavor, offset, other),
  };
}
