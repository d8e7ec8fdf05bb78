import { StallError } from '../common/errors';
import type { CapturedTable } from './table';

/** The maximum total size of a row's included columns, in the source's wire format. */
export const MAX_ROW_MIB = 64;
export const MAX_ROW_BYTES = MAX_ROW_MIB << 20;

/** A larger message is never buffered. An update has two row images, with excluded columns. */
export const MAX_MESSAGE_MIB = 4 * MAX_ROW_MIB;
export const MAX_MESSAGE_BYTES = MAX_MESSAGE_MIB << 20;

/** The prefix that is retained of an oversized message: enough to identify its type and table. */
export const MESSAGE_PREFIX_BYTES = 64;

/** For an oversized row in a query result. */
export function createRowTooLargeError({ source }: CapturedTable): StallError {
  return new StallError(
    'RowTooLarge',
    `Table ${source.name} has a row of more than ${MAX_ROW_MIB} MiB. Shorten the row, or add its largest column to excludeColumns.`,
    source,
  );
}

/**
 * Handles a change above `MAX_MESSAGE_BYTES`. If the table has excluded columns, returns the cause
 * for a resync: they may account for the size, and a query omits them. Otherwise stalls the job.
 */
export function handleOversizedChange({ source, columns }: CapturedTable): string {
  const cause = `a change of more than ${MAX_MESSAGE_MIB} MiB`;
  if (columns.length < source.columns.length) return `the change log has ${cause}`;
  throw new StallError(
    'RowTooLarge',
    `The change log has ${cause} to table ${source.name}, and the limit for a row is ${MAX_ROW_MIB} MiB. ` +
      'Add its largest column to excludeColumns, or shorten the row and resync the table.',
    source,
  );
}
