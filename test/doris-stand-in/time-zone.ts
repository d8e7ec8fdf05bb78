import { DorisError } from './errors';

/** Not UTC, so that tests detect a client that depends on the cluster's time zone. */
export const CLUSTER_TIME_ZONE = 'Asia/Shanghai';

const formatters = new Map<string, Intl.DateTimeFormat>();

/** Formats `instant` as the local time in `zone`: `YYYY-MM-DD hh:mm:ss`. */
export function formatLocalTime(zone: string, instant = Date.now()): string {
  const local = new Date(instant + getOffsetMinutes(zone, instant) * 60_000);
  return local.toISOString().slice(0, 19).replace('T', ' ');
}

export function getOffsetMinutes(zone: string, instant = Date.now()): number {
  const fixed = /^([+-])(\d\d?):?(\d\d)?$/.exec(zone);
  if (fixed) return Number(`${fixed[1]}1`) * (Number(fixed[2]) * 60 + Number(fixed[3] ?? 0));
  if (zone === 'Z') return 0;
  const local = Date.parse(`${getFormatter(zone).format(instant).replace(' ', 'T')}Z`);
  return Math.round((local - Math.floor(instant / 1000) * 1000) / 60_000);
}

function getFormatter(timeZone: string): Intl.DateTimeFormat {
  try {
    const formatter =
      formatters.get(timeZone) ??
      // The Swedish locale formats dates as ISO 8601.
      new Intl.DateTimeFormat('sv', { timeZone, dateStyle: 'short', timeStyle: 'medium' });
    formatters.set(timeZone, formatter);
    return formatter;
  } catch {
    throw new DorisError(`Unknown or incorrect time zone: '${timeZone}'`, 1298);
  }
}
