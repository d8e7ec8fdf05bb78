import type { KeyRange, TableMapping } from '../../../cdc/table';
import { DAY_SECONDS, TimeZone, UTC } from '../../../cdc/time-zone';
import { quoteName, quoteText } from '../../../doris/names';

/** Doris limits the depth of an OR. A scan without a condition is slower, but as correct. */
const MAX_RANGES = 400;

/** Returns a Doris condition that matches at least the rows in `ranges`. `undefined` matches all. */
export function buildRangeCondition(
  mapping: TableMapping,
  ranges: KeyRange[] | undefined,
): string | undefined {
  if (ranges === undefined || ranges.length > MAX_RANGES) return undefined;
  const conditions = ranges.map((range) => {
    const column = mapping.columns.find(({ id, isKey }) => isKey && id === range.columnId);
    if (column === undefined) return '';
    const { kind, min, max } = range;
    const name = quoteName(column.name);
    return [
      ...(min === undefined
        ? []
        : [`${name} >= ${formatBound(kind, min, 'min', column.timeZone)}`]),
      ...(max === undefined
        ? []
        : [`${name} <= ${formatBound(kind, max, 'max', column.timeZone)}`]),
    ].join(' AND ');
  });
  return conditions.includes('') ? undefined : `((${conditions.join(') OR (')}))`;
}

function formatBound(
  kind: KeyRange['kind'],
  value: string,
  side: 'min' | 'max',
  zoneName: string | undefined,
): string {
  if (kind === 'integer') return value;
  let seconds = Number(value);
  if (kind === 'instant') {
    // If the clocks go back near a bound, instants inside the range have times outside it.
    const inward = side === 'min' ? DAY_SECONDS : -DAY_SECONDS;
    const zone = TimeZone.find(zoneName ?? UTC);
    // Every offset is less than a day, which covers a zone that only PostgreSQL recognizes.
    seconds = zone
      ? Math[side](zone.toWallClock(seconds), zone.toWallClock(seconds + inward) - inward)
      : seconds - inward;
  }
  const text = new Date(seconds * 1000).toISOString().replace('T', ' ');
  return quoteText(text.slice(0, kind === 'date' ? 10 : 19));
}
