import { groupBy } from '../../common/group-by';
import { EventType, HEADER_BYTES, readUInt64, getServerId, getEventType } from './binlog/events';
import { encodeTag, readTag, readTaggedGtid, UUID_BYTES } from './binlog/tagged-gtid';
import { ByteReader } from './packets';

export type Flavor = 'mysql' | 'mariadb';

/** The transactions before a binlog position. Their IDs are the same on every replica. */
export interface GtidSet {
  /** Adds the transaction that this GTID event starts. */
  addEvent(event: Buffer): void;
  /** Adds the previous GTIDs that the header of a binlog file lists. */
  addFileHeader(event: Buffer): void;
  contains(other: this): boolean;
  /** Returns the set in the server's text format. */
  toString(): string;
}

/** Throws a `SyntaxError` if `text` is not a GTID set of `flavor`. */
export function parseGtids(flavor: Flavor, text: string): GtidSet {
  return flavor === 'mysql' ? new MysqlGtids(text) : new MariadbGtids(text);
}

function splitGtidList(text: string): string[] {
  // The mysql client prints the line break after each comma as `\n`.
  return text
    .replace(/\s|\\n/g, '')
    .toLowerCase()
    .split(',')
    .filter((item) => item !== '');
}

const UUID_PATTERN = /^[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}$/;
const INTERVAL_PATTERN = /^([1-9]\d{0,14})(?:-([1-9]\d{0,14}))?$/;
const TAG_PATTERN = /^[a-z_]\w{0,31}$/;
/** In the first and last byte of an encoded set's count field if each UUID is followed by a tag. */
const TAGGED_FORMAT = 1;

/** Both ends are inclusive. */
type Interval = [first: number, last: number];

/** Such as `3e11fa47-71ca-11e1-9e33-c80aa9429562:1-5:7:migration:1-2`. */
export class MysqlGtids implements GtidSet {
  /** By `uuid:tag` (UUID without dashes, tag often empty). Sorted, disjoint and non-adjacent. */
  private readonly intervals = new Map<string, Interval[]>();
  private readonly cachedUuid = Buffer.alloc(UUID_BYTES);
  private cachedIntervals: Interval[] | undefined;

  constructor(text: string) {
    for (const item of splitGtidList(text)) {
      const [uuid, ...ranges] = item.split(':');
      const createSyntaxError = () => new SyntaxError(`"${item}" is not of the form UUID:1-5`);
      if (!UUID_PATTERN.test(uuid) || !INTERVAL_PATTERN.test(ranges[ranges.length - 1]))
        throw createSyntaxError();
      let tag = '';
      for (const range of ranges) {
        if (TAG_PATTERN.test(range)) {
          tag = range;
          continue;
        }
        const [, first, end] = INTERVAL_PATTERN.exec(range) ?? [];
        const last = end ?? first;
        if (first === undefined || Number(last) < Number(first)) throw createSyntaxError();
        insertInterval(
          this.getOrCreateIntervals(uuid.replaceAll('-', ''), tag),
          Number(first),
          Number(last),
        );
      }
    }
  }

  addEvent(event: Buffer): void {
    if (getEventType(event) === EventType.TaggedGtid) {
      const { uuid, tag, number } = readTaggedGtid(event);
      return insertInterval(this.getOrCreateIntervals(uuid, tag), number, number);
    }
    const uuidStart = HEADER_BYTES + 1;
    let matchingBytes = 0;
    while (
      matchingBytes < UUID_BYTES &&
      event[uuidStart + matchingBytes] === this.cachedUuid[matchingBytes]
    )
      matchingBytes++;
    if (matchingBytes < UUID_BYTES || this.cachedIntervals === undefined) {
      event.copy(this.cachedUuid, 0, uuidStart);
      this.cachedIntervals = this.getOrCreateIntervals(this.cachedUuid.toString('hex'), '');
    }
    const number = readUInt64(event, uuidStart + UUID_BYTES);
    insertInterval(this.cachedIntervals, number, number);
  }

  addFileHeader(event: Buffer): void {
    const reader = new ByteReader(event, HEADER_BYTES);
    const readNumber = () => readUInt64(event, reader.skip(8));
    const header = reader.readBytes(8);
    const hasTags = header[7] === TAGGED_FORMAT;
    for (let sources = header.readUIntLE(Number(hasTags), 6); sources > 0; sources--) {
      const uuid = reader.readBytes(UUID_BYTES).toString('hex');
      const tag = hasTags ? readTag(reader) : '';
      for (let count = readNumber(); count > 0; count--) {
        insertInterval(this.getOrCreateIntervals(uuid, tag), readNumber(), readNumber() - 1);
      }
    }
  }

  contains(other: this): boolean {
    return [...other.intervals].every(([source, otherIntervals]) => {
      const ownIntervals = this.intervals.get(source) ?? [];
      return otherIntervals.every(([first, last]) => {
        const candidate = ownIntervals[findIntervalIndex(ownIntervals, last)];
        return candidate !== undefined && candidate[0] <= first;
      });
    });
  }

  /** Returns the binary encoding for COM_BINLOG_DUMP_GTID. */
  encode(): Buffer {
    const { sources } = this;
    const hasTags = sources.some(({ tag }) => tag !== '');
    const header = Buffer.alloc(8);
    header.writeUIntLE(sources.length, Number(hasTags), 6);
    if (hasTags) header[0] = header[7] = TAGGED_FORMAT;
    const parts = [header];
    for (const { uuid, tag, intervals } of sources) {
      parts.push(Buffer.from(uuid, 'hex'));
      if (hasTags) parts.push(encodeTag(tag));
      parts.push(encodeUint64(intervals.length));
      for (const [first, last] of intervals)
        parts.push(encodeUint64(first), encodeUint64(last + 1));
    }
    return Buffer.concat(parts);
  }

  toString(): string {
    const items = [...groupBy(this.sources, ({ uuid }) => uuid)].map(([uuid, sources]) => {
      const parts = sources.flatMap(({ tag, intervals }) => [
        ...(tag === '' ? [] : [tag]),
        ...intervals.map(([first, last]) => (first < last ? `${first}-${last}` : first)),
      ]);
      return [uuid.replace(/^(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-'), ...parts].join(':');
    });
    return items.join(',');
  }

  /** Sorted by UUID and tag, as on the server. */
  private get sources() {
    return [...this.intervals]
      .sort(([a], [b]) => (a < b ? -1 : 1))
      .map(([source, intervals]) => {
        const [uuid, tag] = source.split(':');
        return { uuid, tag, intervals };
      });
  }

  private getOrCreateIntervals(uuid: string, tag: string): Interval[] {
    const source = `${uuid}:${tag}`;
    const intervals = this.intervals.get(source) ?? [];
    this.intervals.set(source, intervals);
    return intervals;
  }
}

function encodeUint64(value: number): Buffer {
  const bytes = Buffer.alloc(8);
  bytes.writeBigUInt64LE(BigInt(value));
  return bytes;
}

/** Returns the index of the first interval that ends at or after `number`. */
function findIntervalIndex(intervals: Interval[], number: number): number {
  let low = 0;
  for (let high = intervals.length; low < high; ) {
    const middle = (low + high) >> 1;
    if (intervals[middle][1] < number) low = middle + 1;
    else high = middle;
  }
  return low;
}

function insertInterval(intervals: Interval[], first: number, last: number): void {
  const index = findIntervalIndex(intervals, first - 1);
  const interval = intervals[index];
  if (interval === undefined || interval[0] > last + 1) {
    intervals.splice(index, 0, [first, last]);
    return;
  }
  interval[0] = Math.min(interval[0], first);
  interval[1] = Math.max(interval[1], last);
  while (index + 1 < intervals.length && intervals[index + 1][0] <= interval[1] + 1) {
    interval[1] = Math.max(interval[1], intervals.splice(index + 1, 1)[0][1]);
  }
}

const MARIADB_GTID_PATTERN = /^(\d{1,10})-(\d{1,10})-(\d{1,15})$/;

/** The last transaction of each replication domain, such as `0-1-100,1-2-7`. */
class MariadbGtids implements GtidSet {
  private readonly domains = new Map<number, { serverId: number; sequence: number }>();

  constructor(text: string) {
    for (const item of splitGtidList(text)) {
      const [, domain, serverId, sequence] = MARIADB_GTID_PATTERN.exec(item)?.map(Number) ?? [];
      if (domain === undefined) throw new SyntaxError(`"${item}" is not of the form 0-1-100`);
      if (this.domains.has(domain)) throw new SyntaxError(`domain ${domain} occurs twice`);
      this.setDomainGtid(domain, serverId, sequence);
    }
  }

  addEvent(event: Buffer): void {
    const domain = event.readUInt32LE(HEADER_BYTES + 8);
    this.setDomainGtid(domain, getServerId(event), readUInt64(event, HEADER_BYTES));
  }

  /** The list has one entry per server and domain. The last entry of a domain is its newest. */
  addFileHeader(event: Buffer): void {
    const count = event.readUInt32LE(HEADER_BYTES) & 0x0fffffff;
    for (let i = 0, offset = HEADER_BYTES + 4; i < count; i++, offset += 16) {
      this.setDomainGtid(
        event.readUInt32LE(offset),
        event.readUInt32LE(offset + 4),
        readUInt64(event, offset + 8),
      );
    }
  }

  contains(other: this): boolean {
    return [...other.domains].every(
      ([domain, { sequence }]) => (this.domains.get(domain)?.sequence ?? 0) >= sequence,
    );
  }

  toString(): string {
    return [...this.domains]
      .sort(([a], [b]) => a - b)
      .map(([domain, { serverId, sequence }]) => `${domain}-${serverId}-${sequence}`)
      .join(',');
  }

  private setDomainGtid(domain: number, serverId: number, sequence: number): void {
    const last = this.domains.get(domain);
    if (last === undefined) this.domains.set(domain, { serverId, sequence });
    else {
      last.serverId = serverId;
      last.sequence = sequence;
    }
  }
}
