import type { Problem } from '../../common/errors';
import { log } from '../../common/log';
import { TableKey, toTableKey } from '../../common/table-id';
import { pollUntil } from '../poll';
import { findUnpublishableTables, readCatalog } from './catalog';
import type { Query } from './connection';
import {
  ALL_ACTIONS,
  getPublicationOptions,
  PUBLISHES_GENERATED,
  readPublication,
} from './publication';
import type { Server } from './server';
import { quoteName, quoteText } from './sql';
import type { Table } from './table';
import {
  createTableBusyProblem,
  listPublicationBlockers,
  listTableWriters,
  LockHolder,
} from './table-locks';
import { waitForTransactions, readInsertLsn, WARNING_DELAY_MS } from './visibility';

/** The job-managed publication's comment, set once the writers of newly added tables have ended. */
const READY_COMMENT = 'Kept by a Doris StreamingJob, which drops it when the job is deleted.';
/**
 * Above the default `deadlock_timeout`, after which an autovacuum yields its lock. Below twice that,
 * so that a CREATE INDEX CONCURRENTLY that waits for our snapshot is not aborted as a deadlock.
 */
const LOCK_TIMEOUT_MS = 1500;
/** How long `prepareTables` waits for a table's writers at its first attempt, and at later ones. */
const FIRST_WRITER_TIMEOUT_MS = 1000;
const RETRY_WRITER_TIMEOUT_MS = 50;

/** A published table whose earlier writers have not all ended. */
interface PendingTable {
  membership: string | undefined;
  /** Set once the writers from before it was published have ended. The later ones come next. */
  hasReconnectLsn: boolean;
  /** The writers to wait for. `undefined` until they are listed. */
  xids?: number[];
}

/**
 * Publishes the job's tables. Rows that a transaction wrote before their table was published are
 * not replicated, so this waits until they are visible to queries.
 */
export class Publisher {
  /**
   * The LSNs at which the reader needs a new WAL sender. On many releases, a sender that has
   * decoded such a transaction treats the table as unpublished from then on.
   */
  readonly reconnectLsns = new Set<bigint>();
  /** The `getMembershipKey` of each table in the last `publishTables`, or prepared since then. */
  private publishedMemberships: Set<string> | undefined;
  /** By OID. These tables stay in the publication, although the job does not capture them yet. */
  private readonly pendingTables = new Map<number, PendingTable>();

  constructor(private readonly server: Server) {}

  /** Also sets `detail.membership` of each of `tables` that has none yet. */
  async publishTables(tables: Table[]): Promise<void> {
    const { server } = this;
    if (server.spec.publicationName === undefined)
      await updateManagedPublication(server, getTableOids(tables), [...this.pendingTables.keys()]);
    await setMemberships(server, tables);
    const addedTables = this.findAddedTables(tables);
    const writers = await this.waitForWriters(addedTables, WARNING_DELAY_MS);
    if (writers.length > 0) {
      const pids = writers.map(({ pid }) => pid).join();
      log.warn({ pids }, 'Waiting for open transactions in PostgreSQL to end');
      await this.waitForWriters(this.findAddedTables(tables), Infinity);
    }
    this.publishedMemberships = new Set(tables.map(getMembershipKey));
  }

  /** Makes the next `prepareTables` or `publishTables` treat `table` as newly published. */
  requireReconnect(table: Table): void {
    this.publishedMemberships?.delete(getMembershipKey(table));
  }

  /** Implements `ChangeLog.prepareTables`. */
  async prepareTables(tables: Table[]): Promise<Map<TableKey, Problem>> {
    const { server } = this;
    const addedTables = this.findAddedTables(tables);
    if (addedTables.length === 0) return new Map();
    const unpublished = addedTables.filter(({ detail }) => detail.membership === undefined);
    const blockers = await tryAddMembers(server, getTableOids(unpublished));
    await setMemberships(server, addedTables);
    const published = addedTables.filter(({ detail }) => detail.membership !== undefined);
    const isRetry = published.every(({ detail }) => this.pendingTables.has(detail.oid));
    const timeoutMs = isRetry ? RETRY_WRITER_TIMEOUT_MS : FIRST_WRITER_TIMEOUT_MS;
    const holders = [...blockers, ...(await this.waitForWriters(published, timeoutMs))];
    return new Map(
      addedTables.flatMap((table) => {
        const own = holders.filter(({ tableOid }) => tableOid === table.detail.oid);
        return own.length > 0 ? [[toTableKey(table), createTableBusyProblem(table, own)]] : [];
      }),
    );
  }

  /**
   * Waits for the writers that may have started before `tables` were published, and then takes a
   * reconnect LSN. Up to that LSN the old sender may omit later writers too, so the snapshot must
   * also see those. Returns the writers that remain after `timeoutMs`; the next call resumes there.
   */
  private async waitForWriters(tables: Table[], timeoutMs: number): Promise<LockHolder[]> {
    const { server, pendingTables } = this;
    for (const { oid, membership } of tables.map(({ detail }) => detail)) {
      if (!pendingTables.has(oid) || pendingTables.get(oid)?.membership !== membership)
        pendingTables.set(oid, { membership, hasReconnectLsn: false });
    }
    let remainingWriters: LockHolder[] = [];
    const advanceTables = async (): Promise<boolean> => {
      const waitingTables = tables.filter(({ detail }) => pendingTables.has(detail.oid));
      remainingWriters = [];
      if (waitingTables.length === 0) return true;
      const writers = await listTableWriters(server, getTableOids(waitingTables));
      const reconnecting: PendingTable[] = [];
      for (const table of waitingTables) {
        const { oid } = table.detail;
        const pending = pendingTables.get(oid) as PendingTable;
        const awaited = writers.filter(
          ({ tableOid, xid }) => tableOid === oid && (pending.xids?.includes(xid) ?? true),
        );
        pending.xids = awaited.map(({ xid }) => xid);
        remainingWriters.push(...awaited);
        if (awaited.length > 0) continue;
        if (pending.hasReconnectLsn) {
          pendingTables.delete(oid);
          this.publishedMemberships?.add(getMembershipKey(table));
        } else reconnecting.push(pending);
      }
      if (reconnecting.length === 0) return remainingWriters.length === 0;
      this.reconnectLsns.add(await readInsertLsn(server));
      for (const pending of reconnecting)
        Object.assign(pending, { hasReconnectLsn: true, xids: undefined });
      return advanceTables();
    };
    await pollUntil(advanceTables, timeoutMs);
    return remainingWriters;
  }

  /** Empty on the first call: its tables are stored, or `resolveStartLsn` waits for all writers. */
  private findAddedTables(tables: Table[]): Table[] {
    const { publishedMemberships } = this;
    return publishedMemberships
      ? tables.filter((table) => !publishedMemberships.has(getMembershipKey(table)))
      : [];
  }
}

const getMembershipKey = ({ detail }: Table) => `${detail.oid}@${detail.membership}`;

async function setMemberships(server: Server, tables: Table[]): Promise<void> {
  const publication = await readPublication(server, server.pool.query);
  for (const { detail } of tables) {
    const member = publication?.members.get(detail.oid);
    if (member) detail.membership ??= member.membership;
  }
}

interface ManagedPublication {
  hasOptions: boolean;
  isReady: boolean | null;
  oids: number[];
}

async function readManagedPublication({ pool, publicationName }: Server) {
  const rows = await pool.query<ManagedPublication>(
    `SELECT obj_description(p.oid, 'pg_publication') = $2 AS "isReady",
       pubviaroot AND pubinsert AND pubupdate AND pubdelete AND pubtruncate
         AND ${PUBLISHES_GENERATED} IS NOT FALSE AS "hasOptions",
       ARRAY(SELECT prrelid FROM pg_publication_rel WHERE prpubid = p.oid) AS oids
     FROM pg_publication p WHERE pubname = $1`,
    [publicationName, READY_COMMENT],
  );
  return rows.at(0);
}

/** Adds those of `oids` that no other transaction locks, and returns the holders of those locks. */
async function tryAddMembers(server: Server, oids: number[]): Promise<LockHolder[]> {
  if (server.spec.publicationName !== undefined || oids.length === 0) return [];
  const existing = await readManagedPublication(server);
  if (!existing?.hasOptions) return [];
  const added = await filterPublishableOids(server, subtractOids(oids, existing.oids));
  // An autovacuum cancels itself for a waiting statement, unless it prevents xid wraparound.
  for (let isFirstAttempt = true; ; isFirstAttempt = false) {
    const holders = await listPublicationBlockers(server, added);
    const blockers = holders.filter(({ isAutovacuum }) => !(isAutovacuum && isFirstAttempt));
    const unlocked = subtractOids(
      added,
      blockers.map(({ tableOid }) => tableOid),
    );
    if (await tryAlterMembers(server, 'ADD', unlocked)) return blockers;
  }
}

/** Returns false if a lock timed out. */
async function tryAlterMembers(
  server: Server,
  action: 'ADD' | 'DROP',
  oids: number[],
): Promise<boolean> {
  if (oids.length === 0) return true;
  const isDone = await server.pool.tryWithLockTimeout(LOCK_TIMEOUT_MS, (query) =>
    alterMembers(server, query, action, oids).then(() => true),
  );
  return isDone ?? false;
}

async function updateManagedPublication(server: Server, desiredOids: number[], keptOids: number[]) {
  const existing = await readManagedPublication(server);
  const added = await filterPublishableOids(
    server,
    subtractOids(desiredOids, existing?.oids ?? []),
  );
  const removed = subtractOids(existing?.oids ?? [], [...desiredOids, ...keptOids]);
  // A locked table stays until a later call. Meanwhile the reader skips its changes.
  await tryAlterMembers(server, 'DROP', removed);
  const isReady = existing?.isReady && existing.hasOptions;
  if (isReady && added.length === 0) return;

  const publication = `PUBLICATION ${quoteName(server.publicationName)}`;
  await server.pool.runTransaction('READ COMMITTED', async (query) => {
    if (!existing) await query(`CREATE ${publication}`);
    if (!existing?.hasOptions) {
      await query(`ALTER ${publication} SET (${ALL_ACTIONS}, ${getPublicationOptions(server)})`);
    }
    await alterMembers(server, query, 'ADD', added);
    await query(`COMMENT ON ${publication} IS NULL`);
  });
  const writers = await listTableWriters(server, isReady ? added : desiredOids);
  await waitForTransactions(
    server,
    writers.map(({ xid }) => xid),
  );
  await server.pool.query(`COMMENT ON ${publication} IS ${quoteText(READY_COMMENT)}`);
}

/**
 * Removes from the job-managed publication each table whose writes fail since a schema change. Its
 * membership ends, so `detectUnloggedChanges` reports it.
 */
export async function unpublishBlockedTables(server: Server): Promise<void> {
  if (server.spec.publicationName !== undefined || server.isStandby) return;
  const published = (await readManagedPublication(server))?.oids ?? [];
  const blocked = await findUnpublishableTables(server, published);
  if (blocked.length === 0) return;
  const tables = await server.pool.runTransaction('READ COMMITTED', async (query) => {
    await query(`SET LOCAL lock_timeout = ${LOCK_TIMEOUT_MS}`);
    return alterMembers(server, query, 'DROP', blocked);
  });
  if (tables === undefined) return;
  log.warn({ tables }, 'Unpublished tables whose replica identity made UPDATE and DELETE fail');
}

/** Returns the table list of the statement, or undefined if none of `oids` exists. */
async function alterMembers(
  { publicationName }: Server,
  query: Query,
  action: 'ADD' | 'DROP',
  oids: number[],
): Promise<string | undefined> {
  if (oids.length === 0) return undefined;
  const [{ tables }] = await query<{ tables: string | null }>(
    `SELECT string_agg('ONLY ' || oid::regclass, ',') AS tables FROM pg_class WHERE oid = ANY($1)`,
    [oids],
  );
  if (tables === null) return undefined;
  await query(`ALTER PUBLICATION ${quoteName(publicationName)} ${action} TABLE ${tables}`);
  return tables;
}

/**
 * Publishing a table without a replica identity would fail its updates. A table that has lost it
 * since validation is omitted, and `detectUnloggedChanges` reports that.
 */
async function filterPublishableOids(server: Server, oids: number[]): Promise<number[]> {
  const entries = oids.length === 0 ? [] : await readCatalog(server, [], oids);
  return entries
    .filter(({ table, problem }) => table.key.length > 0 && problem === undefined)
    .map(({ table }) => table.detail.oid);
}

const getTableOids = (tables: Table[]) => tables.map(({ detail }) => detail.oid);

function subtractOids(oids: number[], excludedOids: number[]): number[] {
  const excluded = new Set(excludedOids);
  return oids.filter((oid) => !excluded.has(oid));
}
