import { StallError } from '../common/errors';
import { InvalidValueError } from './values';

export const DAY_SECONDS = 86_400;
export const UTC = 'UTC';

const UTC_NAME = /^(UTC|GMT|Z|Etc\/UTC)$/i;
const FIXED_OFFSET = /^(?:GMT|UTC)?([+-])(\d{1,2})(?::?([0-5]\d))?$/i;

/** Every zone's offset is constant before this day, and `Date.parse` needs a four-digit year. */
const FIRST_DAY = Date.UTC(1800, 0) / 1000 / DAY_SECONDS;
const LAST_DAY = Date.UTC(9999, 11, 29) / 1000 / DAY_SECONDS;
const MAX_CACHED_DAYS = 100_000;

/** The offsets of one UTC day. No zone changes its offset twice in a day. */
interface DayOffsets {
  before: number;
  transitionTime: number;
  after: number;
}

const zonesByName = new Map<string, TimeZone | undefined>();

/** Converts between Unix seconds and a zone's wall clock, also counted in seconds from 1970. */
export class TimeZone {
  private readonly offsetsByDay = new Map<number, DayOffsets>();
  /** Equal for all names of one zone. */
  readonly id: string | number;

  private constructor(readonly name: string, private readonly rule: number | Intl.DateTimeFormat) {
    this.id = typeof rule === 'number' ? rule : rule.resolvedOptions().timeZone;
  }

  /** `name` is an IANA name or an offset in Java's syntax. Returns undefined if it is unknown. */
  static find(name: string): TimeZone | undefined {
    if (!zonesByName.has(name)) {
      const rule = parseRule(name);
      zonesByName.set(name, rule === undefined ? undefined : new TimeZone(name, rule));
    }
    return zonesByName.get(name);
  }

  /** Like `find`, but stalls the job if `name` is unknown. */
  static get(name = UTC): TimeZone {
    const zone = TimeZone.find(name);
    if (zone) return zone;
    throw new StallError(
      'UnknownTimeZone',
      `The worker has no rules for the time zone "${name}". Set a zone in jdbcUrl, such as UTC, Asia/Shanghai or GMT+8.`,
    );
  }

  get isUtc(): boolean {
    return this.rule === 0;
  }

  /** Whether the offset changes between 20 years ago and one year from now. */
  hasOffsetChanges(): boolean {
    const now = Math.floor(Date.now() / 1000);
    const instants = Array.from({ length: 21 * 12 }, (_, i) => now - (i - 12) * 30 * DAY_SECONDS);
    return new Set(instants.map((instant) => this.toWallClock(instant) - instant)).size > 1;
  }

  toWallClock(instant: number): number {
    const { rule, offsetsByDay } = this;
    if (typeof rule === 'number') return instant + rule;
    const day = Math.min(Math.max(Math.floor(instant / DAY_SECONDS), FIRST_DAY), LAST_DAY);
    let offsets = offsetsByDay.get(day);
    if (offsets === undefined) {
      if (offsetsByDay.size >= MAX_CACHED_DAYS) offsetsByDay.clear();
      offsetsByDay.set(day, (offsets = computeDayOffsets(rule, day)));
    }
    return instant + (instant < offsets.transitionTime ? offsets.before : offsets.after);
  }

  /** For a key column. Rejects an `instant` with the same wall-clock time as an earlier instant. */
  toUniqueWallClock(instant: number): number {
    const wallClock = this.toWallClock(instant);
    if (typeof this.rule === 'number' || this.toInstant(wallClock) === instant) return wallClock;
    const time = new Date(instant * 1000).toISOString();
    throw new InvalidValueError(
      `the local time of ${time} occurs twice in the time zone ${this.name}, so two keys could collide. Set the time zone in jdbcUrl to UTC`,
    );
  }

  /** Returns the first instant with this `wallClock`, or `undefined` if a transition skips it. */
  toInstant(wallClock: number): number | undefined {
    for (
      let probeTime = wallClock - DAY_SECONDS;
      probeTime <= wallClock + DAY_SECONDS;
      probeTime += DAY_SECONDS
    ) {
      const instant = wallClock - (this.toWallClock(probeTime) - probeTime);
      if (this.toWallClock(instant) === wallClock) return instant;
    }
    return undefined;
  }
}

/** A zone name that only PostgreSQL recognizes equals only itself. */
export function isSameTimeZone(a = UTC, b = UTC): boolean {
  return a === b || (TimeZone.find(a)?.id ?? a) === (TimeZone.find(b)?.id ?? b);
}

/** Returns the seconds east of UTC, or undefined if `name` is not a fixed offset. */
function parseFixedOffset(name: string): number | undefined {
  const [, sign, hours, minutes = '0'] = FIXED_OFFSET.exec(name) ?? [];
  if (sign === undefined) return undefined;
  const seconds = Number(hours) * 3600 + Number(minutes) * 60;
  return sign === '-' ? -seconds : seconds;
}

function parseRule(name: string): number | Intl.DateTimeFormat | undefined {
  const offset = UTC_NAME.test(name) ? 0 : parseFixedOffset(name);
  if (offset !== undefined) return Math.abs(offset) > 18 * 3600 ? undefined : offset;
  try {
    // The Swedish locale formats dates as ISO 8601.
    const style = { dateStyle: 'short', timeStyle: 'medium' } as const;
    const format = new Intl.DateTimeFormat('sv-SE', { ...style, timeZone: name });
    return format.resolvedOptions().timeZone === UTC ? 0 : format;
  } catch {
    return undefined;
  }
}

function computeDayOffsets(format: Intl.DateTimeFormat, day: number): DayOffsets {
  const getOffsetAt = (instant: number) =>
    Date.parse(`${format.format(instant * 1000).replace(' ', 'T')}Z`) / 1000 - instant;
  let low = day * DAY_SECONDS;
  let high = low + DAY_SECONDS;
  const before = getOffsetAt(low);
  const after = getOffsetAt(high);
  while (before !== after && high - low > 1) {
    const middle = Math.floor((low + high) / 2);
    if (getOffsetAt(middle) === before) low = middle;
    else high = middle;
  }
  return { before, transitionTime: high, after };
}
