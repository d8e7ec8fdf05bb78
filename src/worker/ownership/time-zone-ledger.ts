import { forEachConcurrently } from '../../common/async';
import type { Doris } from '../../doris/doris';
import { ignoreAccessDenied } from '../../doris/failures';
import { MAX_CONCURRENT_TABLES, hasRows } from '../../doris/tables';
import { CLAIMS_SCOPE } from './table-claims';
import { LedgerContext, LedgerFactory } from './ledger';
import { formatJobName } from './owner-comment';

/** Shared by all jobs, so that those which write to one table use one zone. */
const TIME_ZONES_SCOPE = '/time-zones';

/** The time zones of user-managed tables, whose comments a job does not change. */
export class TimeZoneLedger {
  constructor(
    private readonly context: LedgerContext,
    private readonly doris: Doris,
    private readonly database: string,
    private readonly openLedger: LedgerFactory,
  ) {}

  /**
   * Returns the zone of each of `tables` that has rows from a job, or that another statement writes
   * to. A table with a claim and no record was loaded in `unrecordedZone`.
   */
  async read(tables: string[], unrecordedZone: string): Promise<Map<string, string>> {
    const { doris, database } = this;
    const zones = new Map<string, string>();
    if (tables.length === 0) return zones;
    const ledger = this.openLedger(tables[0]);
    // A job writes its record before its claim, so the claims are read first.
    const claims = await ignoreAccessDenied(ledger.readScope(CLAIMS_SCOPE));
    if (claims === undefined) return zones;
    const records = await ledger.read(TIME_ZONES_SCOPE, tables);
    await forEachConcurrently(tables, MAX_CONCURRENT_TABLES, async (table) => {
      const statementClaims = [...claims].flatMap(([key, value]) =>
        key.startsWith(`${table}/`) ? value : [],
      );
      if (!claims.has(table) && !records.has(table) && statementClaims.length === 0) return;
      const isShared = statementClaims.some(
        (claim) => !claim.endsWith(` ${formatJobName(this.context.job)}`),
      );
      if (isShared || (await hasRows(doris, { database, table }))) {
        zones.set(table, records.get(table) ?? unrecordedZone);
      }
    });
    return zones;
  }

  /** Stores `zones` by table name, if the user's grants allow a ledger. */
  async write(zones: Map<string, string>): Promise<void> {
    const tables = [...zones.keys()];
    if (tables.length === 0) return;
    const ledger = this.openLedger(tables[0]);
    const records = await ignoreAccessDenied(ledger.read(TIME_ZONES_SCOPE, tables));
    const rows = [...zones]
      .filter(([table, zone]) => records?.get(table) !== zone)
      .map(([key, value]) => ({ scope: TIME_ZONES_SCOPE, key, value }));
    if (records && rows.length > 0) await ignoreAccessDenied(ledger.write(rows));
  }

  async isAccessible(table: string): Promise<boolean> {
    const ledger = this.openLedger(table);
    return (
      (await ignoreAccessDenied(ledger.countEntries(TIME_ZONES_SCOPE))) !== undefined &&
      ledger.isWritable()
    );
  }
}
