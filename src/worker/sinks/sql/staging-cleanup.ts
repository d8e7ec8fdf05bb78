import { parseCheckpoint } from '../../../api/checkpoint';
import type { StagingStatus } from '../../../api/worker-protocol';
import { describeError } from '../../../common/errors';
import { log } from '../../../common/log';
import * as ddl from '../../../doris/ddl';
import { Doris, TableMissingError } from '../../../doris/doris';
import { normalizeTableName } from '../../../doris/names';
import type { JobContext } from '../../host/job-context';
import { getInsertLabel } from '../../delivery/batch';
import { TableRegistry } from '../../tables/table-registry';
import type { ReplicationProgress } from '../../tables/stored-formats';
import { TargetDatabase } from '../target-database';
import { JobStatement } from '../../statements/job-statement';
import { getDatabaseSpec, getDefaultSchema } from '../../tables/database-spec';

export interface CleanupOptions {
  /** The names of the tables that are in use and must not be dropped. */
  tablesInUse: (string | undefined)[];
  /** Also drops the tables of earlier jobs with this name. Requires ownership of the target. */
  includePredecessors?: boolean;
}

/** Drops the job's staging and snapshot tables, and leaves no row in Doris's recycle bin. */
export async function dropStagingTables(
  context: JobContext,
  doris: Doris,
  { tablesInUse, includePredecessors = false }: CleanupOptions,
): Promise<void> {
  const { job, host, reporter } = context;
  const targetDatabase = new JobStatement(job.spec).target.database;
  const databases = [targetDatabase, job.spec.target.stagingDatabase, reporter.staging?.database];
  const keptNames = tablesInUse.map((name) => name && normalizeTableName(doris.capabilities, name));
  // Ownership is confirmed after the listing, so no listed table belongs to a successor.
  const execute = (statement: string) =>
    doris.runFenced(
      () => host.confirmOwnership(),
      (session) => session.execute(statement),
    );

  let remainingStatus: StagingStatus | undefined;
  for (const database of new Set(databases.flatMap((name) => name ?? []))) {
    const tables = new TargetDatabase(context, doris, database, execute);
    for (const [table, { uid }] of await tables.ownership.listShadowTables()) {
      if (keptNames.includes(table)) {
        const isSnapshot = listUninsertedSnapshots(context).length > 0;
        remainingStatus = { database, contents: isSnapshot ? 'Snapshot' : 'Batches' };
        continue;
      }
      if (uid !== job.uid && !includePredecessors) continue;
      // A running INSERT fails if its staging table is dropped, but commits no rows if emptied.
      if (uid === job.uid && !(await isInsertPossiblyRunning(context, doris, targetDatabase))) {
        await execute(
          ddl.buildForceTruncateTable(doris.capabilities, tables.getTableName(table)),
        ).catch((error) => {
          if (!(error instanceof TableMissingError)) throw error;
        });
      }
      await execute(ddl.buildForceDropTable(tables.getTableName(table)));
    }
  }
  reporter.staging = remainingStatus;
}

/** Call before creating a table in `tables`, so that the status records it for cleanup. */
export async function prepareStagingDatabase(
  context: JobContext,
  doris: Doris,
  tables: TargetDatabase,
  contents: StagingStatus['contents'],
): Promise<void> {
  const { database } = tables;
  const previousDatabase = context.reporter.staging?.database ?? database;
  // After an edit of `stagingDatabase`, only the status records the previous database.
  if (previousDatabase !== database) await dropStagingTables(context, doris, { tablesInUse: [] });
  context.reporter.staging = { database, contents };
  if (!(await tables.ownership.hasDatabase()))
    await tables.execute(ddl.buildCreateDatabase(database));
}

/** Call only while the job is not loading. Keeps a snapshot table that the job resumes from. */
export function dropStagedBatches(context: JobContext, doris: Doris): Promise<void> {
  return dropStagingTables(context, doris, { tablesInUse: listUninsertedSnapshots(context) });
}

/** Runs `dropStagedBatches` on a new connection. After a failure, `reporter.staging` stays set. */
export async function tryDropStagedBatches(context: JobContext): Promise<void> {
  if (context.reporter.staging?.contents !== 'Batches') return;
  await withDoris(context, (doris) => dropStagedBatches(context, doris)).catch((error: unknown) =>
    log.warn(`Could not drop the staging table: ${describeError(error)}`),
  );
}

/** Call only for a deleted job, because it also drops snapshot tables. */
export function dropAllStagingTables(context: JobContext): Promise<void> {
  return withDoris(context, (doris) => dropStagingTables(context, doris, { tablesInUse: [] }));
}

async function withDoris(
  { job, credentials }: JobContext,
  action: (doris: Doris) => Promise<void>,
) {
  const doris = await Doris.connect(job.spec.target, job.spec.properties.computeGroup, credentials);
  await action(doris).finally(() => doris.close());
}

function listUninsertedSnapshots({ job, reporter }: JobContext): string[] {
  const progress = readCheckpoint(reporter.checkpoint)?.progress as ReplicationProgress | undefined;
  const schema = getDefaultSchema(getDatabaseSpec(job.spec));
  const { database } = new JobStatement(job.spec).target;
  return new TableRegistry(reporter.catalog, { schema, database })
    .listReplicated()
    .flatMap(({ shadowTable }) => shadowTable ?? [])
    .filter((shadowTable) => shadowTable !== progress?.insertedShadowTable);
}

async function isInsertPossiblyRunning({ reporter }: JobContext, doris: Doris, database: string) {
  const pending = readCheckpoint(reporter.checkpoint)?.pendingBatches?.at(-1);
  if (!pending?.exactlyOnce) return false;
  return ['running', 'unknown'].includes(
    await doris.getLabelState(database, getInsertLabel(pending)),
  );
}

const readCheckpoint = (stored: unknown) =>
  stored === undefined ? undefined : parseCheckpoint(stored);
