import { JobError, StallError } from '../common/errors';
import { redactSecrets } from '../common/redact';
import { quoteText } from './names';

/** The table or its database does not exist. */
export class TableMissingError extends StallError {
  constructor(message: string) {
    super('TargetTableMissing', message);
  }
}

/** Doris reports that the content of a file, or a value in it, is invalid. */
export class InvalidInputError extends StallError {
  constructor(message: string) {
    super('StatementRefused', message);
  }
}

/** An SQL error that is known neither as transient nor as permanent. Its retries are bounded. */
export class UnclassifiedError extends JobError {
  constructor(message: string) {
    super('StatementFailed', message);
  }
}

export const DENIED_REASON = 'MissingDorisPrivilege';

/** Cloud mode rejects a label after 100 aborted transactions. */
export const LABEL_EXHAUSTED_REASON = 'LabelExhausted';

export const isAccessDenied = (error: unknown): boolean =>
  error instanceof StallError && error.reason === DENIED_REASON;

/** Returns the result of `action`, or `undefined` if the user does not have the privilege. */
export function ignoreAccessDenied<T>(action: Promise<T>): Promise<T | undefined> {
  return action.catch((error: unknown) => {
    if (isAccessDenied(error)) return undefined;
    throw error;
  });
}

/** Describes a request to Doris, for error messages. */
export interface RequestInfo {
  user: string;
  /** Such as "the load into `db`.`t`". */
  description: string;
  /** Such as "LOAD_PRIV ON `db`.`t`". */
  requiredPrivilege: string;
}

const MAX_MESSAGE_LENGTH = 900;
/** A syntax error may echo the statement, truncated in the middle of a secret. */
const ECHOED_KEY = /((?:_key|_token)['"]\s*=\s*(['"]))(?:\\.|(?!\2)[^\\])*/gis;

const LOGIN_FAILURE = /using password|Unauthorized|password has expired|account is blocked/i;
const COMPUTE_GROUP = /compute group|cloud cluster|compute cluster/i;
const GROUP_UNUSABLE = /not (exist|found|registered)|selected|denied|privilege|permission/i;
const DENIED = /Access denied|command denied|Permission denied|privilege/i;
const TABLE_MISSING =
  /unknown (table|database)|(table|database|db) (\S+ )?(does not exist|not found)/i;
const TOO_FEW_BACKENDS =
  /replication num should be less|Failed to find (enough|\d+) (host|backend)/i;
const SINGLE_BACKEND = /available backend num is 1\b/;
const BAD_ROWS =
  /too many filtered|DATA_QUALITY_ERROR|has filtered data|quality not good|unqualified data/i;
const BUSY =
  /(E|err=)-23[58]|current running txns|MEM_(LIMIT_EXCEEDED|ALLOC)|memory limit exceeded|limit of connections|queue is full/i;
/** Object store errors that Doris relays. */
const STORAGE_FAILURE =
  /curlCode|Unable to execute HTTP|SlowDown|request rate|token has expired|status code: 5/i;
const IO_FAILURE = /timeout|timed out|Connection (refused|reset)|failed to read from/i;
const TRANSIENT_FAILURE = new RegExp(
  [
    'timeout|timed out|is not NORMAL|schema change|\\bcancell?ed\\b|try again|rpc|thrift',
    'forward to master|master client|E-230',
    'not master|not ready|not alive|no (available |alive |scannode )?backend|backend.*(down|available)',
    'no queryable replica|(alive|success|load required) replica num|Connection (refused|reset)',
    'transaction.*(aborted|not found)|tablet.*(not found|failed)|disk.*(limit|capacity)',
    'epoch changed|has already restarted|txn is expired',
    STORAGE_FAILURE.source,
  ].join('|'),
  'i',
);
/** A backend reports a statement as cancelled even when invalid input caused the failure. */
const INVALID_INPUT = new RegExp(
  [
    'magic number|footer size|Init OrcReader failed|parse json|decompress|in utf8 codec',
    'first line is empty|Empty first json line|strict (mode|cast)|parse [\\w ]+ fail, string',
  ].join('|'),
  'i',
);
/**
 * A damaged tablet or a failed internal call also has these statuses, so they imply no bad file.
 */
const AMBIGUOUS_STATUS = /CORRUPTION|INVALID_ARGUMENT/;
/** The frontend's parser or analyzer rejects the statement, or a quota does. */
const INVALID_STATEMENT = new RegExp(
  [
    'syntax|mismatched input|no viable alternative|extraneous input',
    'unknown column|duplicate column|specified twice|ambiguous|no default value',
    "corresponding to the query output|column count doesn't match",
    'can ?not (found function|find function|cast|change)|not supported|unsupported|only supports?',
    'unknown properties|incorrect (database|table|column) name|can ?not (modify|drop|add)',
    'is required|invalid (s3 uri|or missing uri|csv schema)|exceeds quota',
  ].join('|'),
  'i',
);
const OBJECT_STORE = /\bS3\b|list (objects|files?)|parse file|status code/i;

/**
 * Converts a Doris error message to a `JobError`, because nearly all have the same error code.
 * By `fallback`, an unrecognized one stalls, is retried, or is an `UnclassifiedError` (`classify`).
 */
export function classifyError(
  text: string,
  requestInfo: RequestInfo,
  fallback: 'stall' | 'retry' | 'classify',
): JobError {
  const serverMessage = redactSecrets(text.replace(/errCode = \d+, detailMessage = /g, ''))
    .replace(ECHOED_KEY, '$1***')
    .trim()
    .slice(0, MAX_MESSAGE_LENGTH);
  const cause = `Doris rejected ${requestInfo.description}: ${serverMessage.replace(/\.$/, '')}.`;
  const formatGrantHint = (privilege: string) =>
    `Run: GRANT ${privilege} TO ${quoteText(requestInfo.user)}`;
  // Mask names, paths and quoted rows: they are user data, and must not match the patterns.
  const maskedMessage = serverMessage.replace(
    /`[^`]*`|'[^'\s]*'|\[[\w.-]*[a-z][\w.-]*\]|(?<=:\/\/)\S+/g,
    '_',
  );

  if (/has already been used/.test(maskedMessage)) return new JobError('DuplicateLabel', cause);
  if (/too many aborted txn/.test(maskedMessage))
    return new JobError(LABEL_EXHAUSTED_REASON, cause);
  if (BAD_ROWS.test(maskedMessage)) return new StallError('BadRows', cause);
  if (LOGIN_FAILURE.test(maskedMessage)) {
    return new StallError('DorisLoginFailed', `${cause} Check target.user and its password.`);
  }
  if (COMPUTE_GROUP.test(maskedMessage) && GROUP_UNUSABLE.test(maskedMessage)) {
    return new StallError(
      'ComputeGroupUnusable',
      `${cause} Set properties.computeGroup to a group on which the user has USAGE_PRIV.`,
    );
  }
  if (DENIED.test(maskedMessage) && !OBJECT_STORE.test(maskedMessage)) {
    return new StallError(
      DENIED_REASON,
      `${cause} ${formatGrantHint(requestInfo.requiredPrivilege)}`,
    );
  }
  if (TABLE_MISSING.test(maskedMessage))
    return new TableMissingError(`${cause} Create it, or resync a mirrored table.`);
  if (TOO_FEW_BACKENDS.test(maskedMessage)) {
    // Doris counts only live backends, so this may be a restart. A count of 1 usually means that
    // the cluster has only one.
    return new (SINGLE_BACKEND.test(maskedMessage) ? StallError : JobError)(
      'TooFewBackends',
      `${cause} Start more backends, or set target.tableCreateProperties to {replication_num: "1"}.`,
    );
  }
  if (BUSY.test(maskedMessage)) return new JobError('DorisBusy', cause);
  // The error for a rejected variable repeats its name and value, which may contain "timeout".
  if (/^SET\b/.test(requestInfo.description) && /variable|time zone/i.test(maskedMessage)) {
    return new StallError('StatementRefused', `${cause} Check properties.session.`);
  }
  if (fallback === 'retry') return new JobError('DorisUnavailable', cause);
  const isIoFailure = STORAGE_FAILURE.test(maskedMessage) || IO_FAILURE.test(maskedMessage);
  if (INVALID_INPUT.test(maskedMessage) && !isIoFailure) return new InvalidInputError(cause);
  const isTransient =
    TRANSIENT_FAILURE.test(maskedMessage) && !AMBIGUOUS_STATUS.test(maskedMessage);
  if (isTransient) return new JobError('DorisUnavailable', cause);
  const isPermanent = fallback === 'stall' || INVALID_STATEMENT.test(maskedMessage);
  return isPermanent ? new StallError('StatementRefused', cause) : new UnclassifiedError(cause);
}

const TLS_ERROR_CODE = /CERT|UNABLE_TO_(GET|VERIFY)|HANDSHAKE_NO_SSL_SUPPORT/;

/**
 * Converts a connection failure. Only a certificate error or missing TLS support stalls the job.
 */
export function toConnectionError(error: unknown, peer: string, hint = ''): JobError {
  if (error instanceof JobError) return error;
  const { code = '', message } = error as NodeJS.ErrnoException;
  if (TLS_ERROR_CODE.test(code)) {
    return new StallError(
      'DorisTlsFailed',
      `TLS to ${peer} failed: ${message}. Check target.url and target.tls.ca.`,
    );
  }
  return new JobError('DorisUnreachable', `The connection to ${peer} failed: ${message}.${hint}`);
}
