import { JobError } from '../../common/errors';
import { createPositionLostError, createWrongServerError } from '../position-lost';
import {
  getEndOffset,
  EventType,
  isGtid,
  getTimestampSeconds,
  getEventType,
} from './binlog/events';
import { scanBinlog, StreamStart } from './binlog/stream';
import { parseGtids } from './gtid';
import {
  compareCoordinates,
  FIRST_EVENT_OFFSET,
  createInvalidOffsetError,
  BinlogCoordinates,
  MysqlPosition,
  parseOffset,
  toPositionFields,
  getCoordinates,
} from './position';
import type { MysqlServer } from './server';

/** Resolves `offset`, which is `earliest` or user-supplied JSON, to a position. */
export async function resolveOffset(server: MysqlServer, offset: string): Promise<MysqlPosition> {
  const files = await server.listBinlogFiles();
  const requested =
    offset === 'earliest'
      ? { file: files[0].name, offset: FIRST_EVENT_OFFSET }
      : parseOffset(server.flavor, offset);
  if ('gtids' in requested) {
    if (server.usesGtids) return { server: server.identity, gtids: requested.gtids };
    throw createInvalidOffsetError(
      'the server does not have gtid_mode=ON, so specify file and pos',
    );
  }
  const file = files.find(({ name }) => name === requested.file);
  if (file === undefined) {
    const range = `${files[0].name} to ${files[files.length - 1].name}`;
    throw createInvalidOffsetError(`the server has no binlog ${requested.file}, only ${range}`);
  }
  if (requested.offset > file.bytes)
    throw createInvalidOffsetError(`${file.name} ends at ${file.bytes}`);
  return resolveCoordinates(server, requested, file === files[files.length - 1]);
}

export async function readPurgedGtids(server: MysqlServer): Promise<string> {
  return server.usesGtids && server.flavor === 'mysql'
    ? server.readGlobalVariable('gtid_purged')
    : '';
}

const NON_TRANSACTION_EVENT_TYPES = [EventType.Rotate, EventType.Stop, EventType.MariadbCheckpoint];
const FILE_HEADER_EVENT_TYPES = [EventType.PreviousGtids, EventType.MariadbGtidList];

/**
 * Scans the binlog file up to `requested` to validate it and compute its GTID set. Coordinates
 * inside a transaction, which other tools report, resolve to the start of that transaction.
 */
async function resolveCoordinates(
  server: MysqlServer,
  requested: BinlogCoordinates,
  isLastFile: boolean,
) {
  const gtids = server.usesGtids
    ? parseGtids(server.flavor, await readPurgedGtids(server))
    : undefined;
  let offset = FIRST_EVENT_OFFSET;
  let isEventBoundary = requested.offset === offset;
  let isPastHeader = false;
  let hasGtids = isLastFile || server.flavor === 'mariadb';
  let transaction: { gtidEvent: Buffer; start: number } | undefined;
  let isInsideTransaction = false;

  await scanBinlog(server, { file: requested.file, offset }, (event) => {
    const type = getEventType(event);
    if (getEndOffset(event) === 0) return isPastHeader;
    if (isGtid(event)) hasGtids = type !== EventType.AnonymousGtid;
    if (isPastHeader && offset >= requested.offset) {
      isInsideTransaction = !isGtid(event) && !NON_TRANSACTION_EVENT_TYPES.includes(type);
      return true;
    }
    if (FILE_HEADER_EVENT_TYPES.includes(type)) {
      gtids?.addFileHeader(event);
      isPastHeader = true;
    } else if (isGtid(event)) {
      addTransactionGtid();
      transaction = { gtidEvent: event, start: offset };
    }
    offset = getEndOffset(event);
    isEventBoundary ||= offset === requested.offset;
    return false;
  });

  function addTransactionGtid() {
    if (
      transaction === undefined ||
      getEventType(transaction.gtidEvent) === EventType.AnonymousGtid
    )
      return;
    gtids?.addEvent(transaction.gtidEvent);
  }

  if (!isEventBoundary)
    throw createInvalidOffsetError(`no event of ${requested.file} starts at ${requested.offset}`);
  if (!isInsideTransaction) addTransactionGtid();
  const start = isInsideTransaction ? transaction?.start ?? requested.offset : requested.offset;
  return {
    server: server.identity,
    ...toPositionFields({ file: requested.file, offset: start }),
    ...(gtids && hasGtids && { gtids: gtids.toString() }),
  };
}

/** Adds GTIDs to a `position` stored before they were enabled, so that it survives a failover. */
export async function addMissingGtids(
  server: MysqlServer,
  position: MysqlPosition,
): Promise<MysqlPosition> {
  const coordinates = getCoordinates(position);
  if (!server.usesGtids || position.gtids !== undefined || coordinates === undefined)
    return position;
  return { ...position, ...(await resolveCoordinates(server, coordinates, false)) };
}

/** Returns the creation time of the binlog `file`, in Unix seconds. */
export async function readBinlogCreationTime(server: MysqlServer, file: string): Promise<string> {
  let seconds = 0;
  await scanBinlog(server, { file, offset: FIRST_EVENT_OFFSET }, (event) => {
    seconds = getTimestampSeconds(event);
    return getEventType(event) === EventType.FormatDescription;
  });
  return String(seconds);
}

/** Returns the start of the binlog dump. Throws unless the server can resume exactly at `from`. */
export async function resolveStreamStart(
  server: MysqlServer,
  from: MysqlPosition,
): Promise<StreamStart> {
  const coordinates = from.server === server.identity ? getCoordinates(from) : undefined;
  const files = await server.listBinlogFiles();
  const file = files.find(({ name }) => name === coordinates?.file);
  if (coordinates !== undefined) {
    const lastFile = files[files.length - 1];
    const isPastLastFile =
      file === undefined && compareCoordinates(coordinates, { file: lastFile.name, offset: 0 }) > 0;
    const isDifferentFile =
      file !== undefined &&
      (coordinates.offset > file.bytes ||
        (from.fileTime && from.fileTime !== (await readBinlogCreationTime(server, file.name))));
    if (isPastLastFile || isDifferentFile) {
      throw createPositionLostError(
        `The source no longer has the ${coordinates.file} that the job was reading: its binlog was reset or truncated, or this is a different server`,
      );
    }
  }
  if (server.usesGtids && from.gtids !== undefined) {
    await assertGtidsAvailable(server, from.gtids, from.server);
    return { gtids: from.gtids };
  }
  if (coordinates === undefined) {
    throw createWrongServerError(
      `The job read the binlog of server ${from.server}, but the source is now server ${server.identity}, where a position without GTIDs is not valid. Unless you point the job at the original server again, its position is lost`,
    );
  }
  if (file === undefined) {
    throw createPositionLostError(
      `The source has purged ${coordinates.file}, which the job has not read to its end`,
    );
  }
  return coordinates;
}

/**
 * Throws if the server has purged transactions that are not in `gtids`, or is missing some that
 * are. In the second case its snapshots would be older than the changes that the job has applied.
 */
async function assertGtidsAvailable(
  server: MysqlServer,
  gtids: string,
  originServer: string,
): Promise<void> {
  const createError =
    originServer === server.identity ? createPositionLostError : createWrongServerError;
  let requested;
  try {
    requested = parseGtids(server.flavor, gtids);
  } catch {
    throw createError("The job's position is from a different server flavor (MySQL or MariaDB)");
  }
  if (!requested.contains(parseGtids(server.flavor, await readPurgedGtids(server)))) {
    throw createError('The source has purged transactions that the job has not read');
  }
  const serverGtids = await server.readGtids();
  if (parseGtids(server.flavor, serverGtids).contains(requested)) return;
  const cause = `The source is missing transactions of the job's position: it has "${serverGtids}", and the job is at "${gtids}"`;
  if (originServer !== server.identity && server.variables.read_only === 'ON') {
    throw new JobError('ReplicaBehind', `${cause}. The job waits for this replica to catch up.`);
  }
  throw createError(cause);
}
