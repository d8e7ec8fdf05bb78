import { TextEncoder } from 'util';
import type { Assignment } from '../../api/worker-protocol';

type Job = Pick<Assignment['job'], 'namespace' | 'name' | 'uid'>;

/** The job that has started writing to a table. */
export interface Owner {
  /** `namespace/name` */
  job: string;
  uid: string;
}

/** The owner of a job-managed table, and what it has recorded about the table. */
export interface TableOwner extends Owner {
  /** Distinguishes a shadow table from the table that it replaces, even after the swap. */
  shadowId: string | undefined;
  timeZone: string | undefined;
}

/** Release 0.1 and jobs that cannot read the ledger recognize a job-managed table by this text. */
const OWNER_COMMENT_PATTERN = /Mirrored by StreamingJob (\S+) \(uid ([^\s,)]+)(?:, copy (\w+))?\)/;
const TIME_ZONE_PATTERN = /Time zone: (\S*\w)/;
/** Leaves room for the owner comment in information_schema's TABLE_COMMENT, a VARCHAR(2048). */
const MAX_SOURCE_COMMENT_BYTES = 1500;

export const formatJobName = ({ namespace, name }: Job): string => `${namespace}/${name}`;

/** Returns `undefined` if `comment` contains no owner comment. */
export function parseOwnerComment(comment: string): TableOwner | undefined {
  const match = OWNER_COMMENT_PATTERN.exec(comment);
  if (!match) return undefined;
  return {
    job: match[1],
    uid: match[2],
    shadowId: match[3],
    timeZone: parseTimeZoneComment(comment),
  };
}

/** Returns the zone that a table's `comment` records, or undefined if it has no record. */
export const parseTimeZoneComment = (comment: string): string | undefined =>
  TIME_ZONE_PATTERN.exec(comment)?.[1];

/** Returns `comment` with the owner comment of `owner` added or updated. Other text is kept. */
export function setOwnerComment(comment: string, owner: TableOwner): string {
  const { job, uid, shadowId, timeZone } = owner;
  const shadowClause = shadowId ? `, copy ${shadowId}` : '';
  const record = `Mirrored by StreamingJob ${job} (uid ${uid}${shadowClause})`;
  return setTimeZoneComment(setRecord(comment, OWNER_COMMENT_PATTERN, record, ' | '), timeZone);
}

/** Returns `comment` with a record of `timeZone`, which is also valid without an owner comment. */
export function setTimeZoneComment(comment: string, timeZone: string | undefined): string {
  if (timeZone === undefined) return comment;
  return setRecord(comment, TIME_ZONE_PATTERN, `Time zone: ${timeZone}`, '. ');
}

function setRecord(comment: string, pattern: RegExp, record: string, separator: string): string {
  if (pattern.test(comment)) return comment.replace(pattern, () => record);
  return comment === '' ? record : comment + separator + record;
}

/** Returns a source table's `comment` as text that no release parses as a record. */
export function escapeSourceComment(comment: string): string {
  const text = comment
    // SHOW CREATE TABLE prints line breaks unescaped, where they would start a clause.
    .replace(/[\p{Cc}\u2028\u2029]+/gu, ' ')
    // The patterns do not match a no-break space.
    .replace(/(Mirrored(?= by StreamingJob)|Time(?= zone:)) /g, '$1\u00a0')
    .trim();
  const { read } = new TextEncoder().encodeInto(text, new Uint8Array(MAX_SOURCE_COMMENT_BYTES));
  return text.slice(0, read);
}

/** Truncates `target` to stay within Doris's limit of 64 characters for table names. */
export const getShadowTableName = (target: string, shadowId: string): string =>
  `${target.slice(0, 48).replace(/\p{Cs}$/u, '')}__copy_${shadowId}`;

export const hasShadowTableName = (table: string): boolean => /__copy_\w+$/.test(table);

export const isShadowTable = (owner: TableOwner | undefined, table: string): boolean =>
  owner?.shadowId !== undefined && table.endsWith(`__copy_${owner.shadowId}`);
