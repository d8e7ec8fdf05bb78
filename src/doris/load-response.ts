import { JobError, StallError } from '../common/errors';
import { redactSecrets } from '../common/redact';
import { RequestInfo, classifyError } from './failures';
import type { HttpClient } from './http-client';

/** A backend's response to a Stream Load. The lower-case fields are a frontend's error response. */
export interface LoadResponse {
  Status?: string;
  Message?: string;
  NumberTotalRows: number;
  NumberLoadedRows: number;
  NumberFilteredRows: number;
  LoadBytes: number;
  ErrorURL?: string;
  msg?: string;
  data?: unknown;
}

export interface LoadResult {
  loadedRows: number;
  filteredRows: number;
  /** The number of rows that Doris read. The caller compares it with the number it wrote. */
  totalRows: number;
  /** False if the load has committed but cannot be read yet. */
  visible: boolean;
  /** Why Doris filtered rows. */
  errorDetail?: string;
}

const MAX_DETAIL_LENGTH = 600;
/** Errors that no retry fixes. Transient errors also have the prefix ANALYSIS_ERROR. */
const PERMANENT_FAILURE =
  /format error|syntax error|(unknown|duplicate|sequence) column|no default value/i;

/** Returns the result of a committed load. Stalls if its row or byte counts do not match. */
export async function toLoadResult(
  client: HttpClient,
  backend: URL,
  response: LoadResponse,
  load: { requestInfo: RequestInfo; sentBytes: number; tolerateBadRows: boolean },
): Promise<LoadResult> {
  const { NumberTotalRows: totalRows, NumberLoadedRows: loadedRows } = response;
  const filteredRows = response.NumberFilteredRows;
  const accountedRows = loadedRows + (load.tolerateBadRows ? filteredRows : 0);
  if (response.LoadBytes !== load.sentBytes || accountedRows !== totalRows) {
    throw new StallError(
      'LoadMiscounted',
      `Doris committed ${load.requestInfo.description} with ${loadedRows} of ${totalRows} rows and ` +
        `${response.LoadBytes} of ${load.sentBytes} bytes. Resync the table.`,
    );
  }
  const errorDetail = await readErrorLog(client, backend, response.ErrorURL);
  return {
    loadedRows,
    filteredRows,
    totalRows,
    visible: response.Status === 'Success',
    errorDetail,
  };
}

export async function toLoadError(
  client: HttpClient,
  backend: URL,
  response: LoadResponse,
  requestInfo: RequestInfo,
): Promise<JobError> {
  const text = [response.Message, response.msg, response.data].filter(Boolean).join(': ');
  const failure = classifyError(
    text,
    requestInfo,
    PERMANENT_FAILURE.test(text) ? 'stall' : 'retry',
  );
  if (failure.reason !== 'BadRows') return failure;
  const detail = await readErrorLog(client, backend, response.ErrorURL);
  const fix = 'Fix the rows or the table, exclude the column, or raise target.load.maxFilterRatio.';
  return new StallError('BadRows', [failure.message, detail, fix].filter(Boolean).join(' '));
}

/** Returns the start of the log of rejected rows, from the backend that ran the load. */
async function readErrorLog(
  client: HttpClient,
  backend: URL,
  errorUrl: string | undefined,
): Promise<string | undefined> {
  if (!errorUrl) return undefined;
  const fallbackHint = `The rows are listed at the ErrorURL of SHOW STREAM LOAD.`;
  // In cloud mode `errorUrl` is a signed object storage URL, which must not receive the password.
  const path = /\/api\/_load_error_log\?.*/.exec(errorUrl)?.[0];
  if (path === undefined) return fallbackHint;
  const page = await client.get(new URL(path, backend)).catch(() => undefined);
  if (page?.status !== 200) return `The rows are listed at ${errorUrl}.`;
  return redactSecrets(page.body).trim().replace(/\s+/g, ' ').slice(0, MAX_DETAIL_LENGTH);
}
