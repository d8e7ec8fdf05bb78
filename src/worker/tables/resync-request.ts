import { z } from 'zod';
import type { Requests } from '../../api/worker-protocol';
import type { DatabaseSourceSpec } from '../../api/spec';
import { isSelected } from '../../cdc/selection';
import { StallError } from '../../common/errors';
import type { ReplicationProgress } from './stored-formats';
import type { SourceTableId } from '../../common/table-id';
import { resolveTableName } from './database-spec';

export const RESYNC_REASON = 'a resync was requested';

/** The token prefix of a resync that must not delete rows from a table shared by several jobs. */
export const KEEP_ROWS_PREFIX = 'keep-rows';

/** Whether the pending resync request has KEEP_ROWS_PREFIX. */
export const isKeepRowsResync = (
  { resync }: Requests,
  { lastHandledResync }: ReplicationProgress,
): boolean =>
  resync !== undefined && resync !== lastHandledResync && resync.startsWith(KEEP_ROWS_PREFIX);

export interface ResyncRequest {
  request: string;
  /** `undefined` means all tables. */
  tables: SourceTableId[] | undefined;
}

/** Returns the unhandled resync request, if any: `token`, `token:a,b` or `token:["a","b"]`. */
export function getPendingResync(
  spec: DatabaseSourceSpec,
  { resync: request }: Requests,
  { lastHandledResync }: ReplicationProgress,
): ResyncRequest | undefined {
  if (request === undefined || request === lastHandledResync) return undefined;
  const names = parseResyncTables(request);
  const unselectedName = names?.find((name) => !isSelected(spec, name));
  const tables = names && [...new Set(names)].map((name) => resolveTableName(spec, name));
  if (unselectedName === undefined) return { request, tables };
  throw new StallError(
    'InvalidRequest',
    `The resync annotation names "${unselectedName}", which the job does not replicate. Correct or remove it.`,
  );
}

/** The colons in a timestamp that has a date or seconds do not start the table list. */
const TIMESTAMP_PATTERN =
  /(?:-\d\d[T ]\d\d:\d\d(?::\d\d)?|\d:\d\d:\d\d)(?:\.\d+)?(?:[+-]\d\d:\d\d)?/;
const RESYNC_REQUEST_PATTERN = new RegExp(`^(?:${TIMESTAMP_PATTERN.source}|[^:])*(?::(.*))?`, 's');

export function parseResyncTables(request: string): string[] | undefined {
  const list = RESYNC_REQUEST_PATTERN.exec(request)?.[1]?.trim();
  if (!list) return undefined;
  if (!list.startsWith('[')) return list.split(',').map((name) => name.trim());
  try {
    return z.array(z.string()).min(1).parse(JSON.parse(list));
  } catch {
    throw new StallError(
      'InvalidRequest',
      `The annotation's "${list}" is not a JSON list of tables.`,
    );
  }
}
