import { z } from 'zod';
import { forEachConcurrently } from '../../common/async';
import type { Doris } from '../../doris/doris';
import { ignoreAccessDenied, TableMissingError } from '../../doris/failures';
import { ListedTable, MAX_CONCURRENT_TABLES, readPartitionVersions } from '../../doris/tables';
import type { LedgerFactory, LedgerRow } from './ledger';
import type { TableOwner } from './owner-comment';

/** Shared by all jobs. A key is `<job> <createTime> <table name when first recorded>`. */
const TABLES_SCOPE = '/tables';

const valueSchema = z.object({
  partitionId: z.string(),
  uid: z.string(),
  shadowId: z.string().optional(),
  timeZone: z.string().optional(),
});

interface OwnerRecord {
  key: string;
  value: string;
  createTime: string;
  partitionId: string;
  owner: TableOwner;
}

export interface NamedTable extends ListedTable {
  name: string;
}

const UTC_OFFSET_STEP_MS = 15 * 60_000;
const MAX_UTC_OFFSET_DIFFERENCE_MS = 26 * 3_600_000;

/** From 3.1, Doris prints CREATE_TIME in the session's `time_zone`, which may have changed. */
export function isSameCreateTime(first: string, second: string): boolean {
  const differenceMs = Math.abs(Date.parse(`${first}Z`) - Date.parse(`${second}Z`));
  return differenceMs <= MAX_UTC_OFFSET_DIFFERENCE_MS && differenceMs % UTC_OFFSET_STEP_MS === 0;
}

/**
 * The ledger's records of job-managed tables. A record applies to a table's identity, not its name.
 * Not every version shows a table's id without ADMIN_PRIV, so the identity has two parts:
 *
 * - The id of the table's only partition. It is unique in the cluster, and survives ALTER, RENAME
 *   and REPLACE WITH TABLE. TRUNCATE and RESTORE assign a new one, which invalidates the record.
 * - CREATE_TIME, in seconds. It rejects an equal id in a ledger that came from another cluster.
 */
export class OwnerLedger {
  /** `undefined` in the promise if the user may not read the ledger. */
  private records: Promise<OwnerRecord[] | undefined> | undefined;

  constructor(
    private readonly doris: Doris,
    private readonly database: string,
    private readonly openLedger: LedgerFactory,
  ) {}

  clearCache(): void {
    this.records = undefined;
  }

  /**
   * Returns the owner of `table`, given the owner that its comment names. The comment wins if it
   * names another uid or shadow table, because a job without the ledger may have written it.
   */
  async resolveOwner(table: NamedTable, commentOwner: TableOwner | undefined) {
    const candidates = await this.listCandidates(table);
    if (commentOwner) {
      const conflicts = candidates.filter(({ owner }) => hasTimeZoneConflict(owner, commentOwner));
      return (await this.selectRecord(table, conflicts))?.owner ?? commentOwner;
    }
    const record = await this.selectRecord(table, candidates);
    if (record === undefined) return undefined;
    // The user may have released the table since the records were cached.
    const values = await this.openLedger(table.name).read(TABLES_SCOPE, [record.key]);
    return [...values].flatMap(parseRecord).find((r) => r.partitionId === record.partitionId)
      ?.owner;
  }

  /** Returns false if `resolveOwner` returns `commentOwner` whatever the identity of `table`. */
  async mayOverrideOwner(table: string, commentOwner: TableOwner | undefined): Promise<boolean> {
    const records = (await this.readRecords(table)) ?? [];
    return records.some(({ owner }) => !commentOwner || hasTimeZoneConflict(owner, commentOwner));
  }

  /** Writes missing and outdated records in one load, if grants allow. Returns whether it did. */
  async writeOwners(tables: [NamedTable, TableOwner][]): Promise<boolean> {
    const firstTable = tables[0]?.[0].name;
    if (firstTable === undefined || !(await this.readRecords(firstTable))) return false;
    const rows: LedgerRow[] = [];
    await forEachConcurrently(tables, MAX_CONCURRENT_TABLES, async ([table, owner]) => {
      const partitionId = await this.readPartitionId(table);
      if (partitionId === undefined) return;
      const { job, uid, shadowId, timeZone } = owner;
      const value = JSON.stringify({ partitionId, uid, shadowId, timeZone });
      const existing = (await this.listCandidates(table)).find(
        (record) => record.partitionId === partitionId && record.owner.job === job,
      );
      const key = existing?.key ?? `${job} ${table.createTime} ${table.name}`;
      if (existing?.value !== value) rows.push({ scope: TABLES_SCOPE, key, value });
    });
    if (rows.length === 0) return false;
    const write = this.openLedger(firstTable).write(rows);
    return (
      (await ignoreAccessDenied(write.finally(() => this.clearCache()).then(() => true))) ?? false
    );
  }

  /** Returns the SQL with which the user deletes the record of `table`, if it has one. */
  async formatDeleteStatements(table: NamedTable): Promise<string[]> {
    const record = await this.selectRecord(table, await this.listCandidates(table));
    const ledger = this.openLedger(table.name);
    return record ? [ledger.formatDeleteStatement(TABLES_SCOPE, record.key)] : [];
  }

  private async listCandidates({ name, createTime }: NamedTable): Promise<OwnerRecord[]> {
    const records = (await this.readRecords(name)) ?? [];
    // Seconds are the same in every zone, and are cheaper to compare.
    const seconds = createTime.slice(-2);
    return records.filter(
      (record) =>
        record.createTime.endsWith(seconds) && isSameCreateTime(record.createTime, createTime),
    );
  }

  private async selectRecord(table: NamedTable, candidates: OwnerRecord[]) {
    if (candidates.length === 0) return undefined;
    const partitionId = await this.readPartitionId(table);
    return candidates.find((record) => record.partitionId === partitionId);
  }

  /** Returns `undefined` unless the table exists and has exactly one partition. */
  private async readPartitionId({ name, isOlap }: NamedTable): Promise<string | undefined> {
    if (!isOlap) return undefined;
    try {
      const partitions = await readPartitionVersions(this.doris, {
        database: this.database,
        table: name,
      });
      return partitions.size === 1 ? [...partitions.keys()][0] : undefined;
    } catch (error) {
      if (error instanceof TableMissingError) return undefined;
      throw error;
    }
  }

  private readRecords(table: string): Promise<OwnerRecord[] | undefined> {
    return (this.records ??= ignoreAccessDenied(
      this.openLedger(table).readScope(TABLES_SCOPE),
    ).then(
      (values) => values && [...values].flatMap(parseRecord),
      (error: unknown) => {
        this.clearCache();
        throw error;
      },
    ));
  }
}

const hasTimeZoneConflict = (first: TableOwner, second: TableOwner): boolean =>
  first.uid === second.uid &&
  first.shadowId === second.shadowId &&
  first.timeZone !== second.timeZone;

/** Ignores a record that this release cannot parse, so that only the table's comment applies. */
function parseRecord([key, value]: [string, string]): OwnerRecord[] {
  try {
    const [job, createTime = ''] = key.split(' ');
    const { partitionId, uid, shadowId, timeZone } = valueSchema.parse(JSON.parse(value));
    return [{ key, value, createTime, partitionId, owner: { job, uid, shadowId, timeZone } }];
  } catch {
    return [];
  }
}
