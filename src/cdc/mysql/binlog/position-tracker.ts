import { GtidSet, parseGtids } from '../gtid';
import {
  compareCoordinates,
  BinlogCoordinates,
  MysqlPosition,
  toPositionFields,
  getCoordinates,
} from '../position';
import type { MysqlServer } from '../server';
import {
  getEndOffset,
  EventType,
  HEADER_BYTES,
  readRotate,
  getTimestampSeconds,
  getEventType,
} from './events';

/** The largest start offset that a binlog dump request can specify. */
const MAX_START_OFFSET = 0xffff_ffff;

/** Tracks a stream's binlog position. It allocates only when `position` is read. */
export class BinlogPositionTracker {
  /** The end of the last event. */
  readonly point: BinlogCoordinates = { file: '', offset: 0 };
  private fileTime: string | undefined;
  /** The last transaction boundary. A stream that starts by GTID begins before it. */
  private boundary: BinlogCoordinates | undefined;
  private boundaryFileTime: string | undefined;
  private gtids: GtidSet | undefined;
  /** The GTIDs in the current file's header. Used once a transaction in the file has a GTID. */
  private gtidsBeforeFile: GtidSet | undefined;

  /** `purgedGtids` may contain transactions that no file header lists. */
  constructor(
    private readonly server: Pick<MysqlServer, 'identity' | 'flavor' | 'usesGtids'>,
    startPosition: MysqlPosition,
    private readonly purgedGtids: string,
  ) {
    if (startPosition.server === server.identity) {
      this.boundary = getCoordinates(startPosition);
      this.boundaryFileTime = startPosition.fileTime;
    }
    if (server.usesGtids && startPosition.gtids !== undefined) {
      this.gtids = parseGtids(server.flavor, startPosition.gtids);
    }
  }

  get position(): MysqlPosition {
    const { boundary, boundaryFileTime: fileTime, gtids } = this;
    return {
      server: this.server.identity,
      ...(boundary && toPositionFields(boundary)),
      ...(fileTime && { fileTime }),
      ...(gtids && { gtids: gtids.toString() }),
    };
  }

  /** Call this for each event of the stream, except those inside a compressed transaction. */
  recordEvent(event: Buffer): void {
    const { point } = this;
    const type = getEventType(event);
    if (type === EventType.Rotate) {
      Object.assign(point, readRotate(event));
      this.fileTime = undefined;
      return;
    }
    if (type === EventType.FormatDescription) this.fileTime = String(getTimestampSeconds(event));
    else if (type === EventType.PreviousGtids || type === EventType.MariadbGtidList) {
      this.readHeaderGtids(event);
    } else if (type === EventType.Heartbeat) {
      if (event.toString('utf8', HEADER_BYTES) !== point.file) return;
    }
    const endOffset = getEndOffset(event);
    // A signed 32-bit difference stays correct in a file larger than 4 GiB.
    if (endOffset !== 0) point.offset += Math.max((endOffset - point.offset) | 0, 0);
  }

  /** Ends the transaction that `gtidEvent` started. */
  recordCommit(gtidEvent: Buffer | undefined): void {
    if (gtidEvent && getEventType(gtidEvent) !== EventType.AnonymousGtid) {
      this.gtids ??= this.gtidsBeforeFile;
      this.gtids?.addEvent(gtidEvent);
    } else {
      // No GTID set identifies the position after an anonymous transaction.
      this.gtids = undefined;
    }
    this.gtidsBeforeFile = undefined;
    this.markBoundary();
  }

  /** Records a transaction boundary `rewindBytes` before the end of the last event. */
  markBoundary(rewindBytes = 0): void {
    const { point, boundary } = this;
    const offset = point.offset - rewindBytes;
    if (offset > MAX_START_OFFSET || this.fileTime === undefined) return;
    if (boundary?.file === point.file) boundary.offset = Math.max(boundary.offset, offset);
    else if (boundary !== undefined && compareCoordinates(point, boundary) < 0) return;
    else this.boundary = { file: point.file, offset };
    this.boundaryFileTime = this.fileTime;
  }

  private readHeaderGtids(header: Buffer): void {
    if (this.gtids !== undefined || !this.server.usesGtids) return;
    this.gtidsBeforeFile = parseGtids(this.server.flavor, this.purgedGtids);
    this.gtidsBeforeFile.addFileHeader(header);
  }
}
