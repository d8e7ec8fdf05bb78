import type { Problem } from '../../common/errors';
import { validateChildTables } from './inheritance';
import { getPublicationOptions, createMissingPublicationProblem } from './publication';
import { isWalRequired, Server } from './server';
import { readSlot, validateUserManagedSlot } from './slot';
import { formatQualifiedName, quoteName } from './sql';
import type { Table } from './table';

interface TableAccess {
  name: string;
  owner: string;
  unreadable: string[];
  hasRowSecurity: boolean;
  mayPublish: boolean;
  hasOwnPublication: boolean;
}

interface ReplicationSettings {
  walLevel: string;
  mayReplicate: boolean;
  mayCreate: boolean;
  hasPublication: boolean;
  freeSlots: number;
  freeSenders: number;
  standbyNames: string;
}

const TABLE_ACCESS = `
  SELECT relname AS name, pg_get_userbyid(relowner) AS owner,
    ARRAY(SELECT attname::text FROM pg_attribute
          WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped
            AND NOT has_column_privilege(c.oid, attnum, 'SELECT')) AS unreadable,
    row_security_active(c.oid) AS "hasRowSecurity",
    pg_has_role(relowner, 'USAGE') OR EXISTS (
      SELECT FROM pg_publication_rel JOIN pg_publication p ON p.oid = prpubid
      WHERE prrelid = c.oid AND pubname = $2) AS "mayPublish",
    EXISTS (SELECT FROM pg_publication WHERE pubname = $2) AS "hasOwnPublication"
  FROM pg_class c WHERE oid = ANY($1) ORDER BY relname`;

const REPLICATION_SETTINGS = `
  SELECT current_setting('wal_level') AS "walLevel",
    EXISTS (SELECT FROM pg_roles
            WHERE rolname = current_user AND (rolsuper OR rolreplication)
              OR rolname = 'rds_replication' AND pg_has_role(oid, 'MEMBER')) AS "mayReplicate",
    has_database_privilege(current_database(), 'CREATE') AS "mayCreate",
    EXISTS (SELECT FROM pg_publication WHERE pubname = $1) AS "hasPublication",
    current_setting('max_replication_slots')::int
      - (SELECT count(*)::int FROM pg_replication_slots) AS "freeSlots",
    current_setting('max_wal_senders')::int
      - (SELECT count(*)::int FROM pg_stat_replication
         WHERE application_name <> current_setting('application_name')) AS "freeSenders",
    current_setting('synchronous_standby_names') AS "standbyNames"`;

const createConfigurationProblem = (message: string) => ({
  reason: 'SourceMisconfigured',
  message,
});
const createPrivilegeProblem = (message: string) => ({ reason: 'SourcePrivilegeMissing', message });

export async function validateServer(server: Server, tables: Table[], needsLog: boolean) {
  return [
    ...(needsLog
      ? await validateReplicationSettings(server)
      : await findChildTableProblems(server, tables)),
    ...(await validateSchemaAccess(server)),
    ...(await validateTableAccess(server, tables, needsLog)),
    ...(await validateTimestampKeys(server, tables)),
  ];
}

export async function getWarnings({ pool, spec }: Server): Promise<Problem[]> {
  if (!isWalRequired(spec)) return [];
  const [{ limit }] = await pool.query<{ limit: string }>(
    `SELECT current_setting('max_slot_wal_keep_size') AS limit`,
  );
  if (limit !== '-1') return [];
  return [
    {
      reason: 'SlotSizeUnlimited',
      message:
        "While the job is suspended or stalled, its slot retains WAL until the source's disk is full. Set a limit below the free disk space, such as: ALTER SYSTEM SET max_slot_wal_keep_size = '50GB'; SELECT pg_reload_conf(); (on a managed server, in its parameters). If the slot exceeds the limit, the job needs a resync.",
    },
  ];
}

async function validateReplicationSettings(server: Server): Promise<Problem[]> {
  const { spec } = server;
  const user = quoteName(spec.user);
  const database = quoteName(spec.database);
  const [settings] = await server.pool.query<ReplicationSettings>(REPLICATION_SETTINGS, [
    server.publicationName,
  ]);
  const slot = await readSlot(server);
  const problems = [
    server.isStandby &&
      createConfigurationProblem(
        'The server is a standby. Add the primary to the hosts in jdbcUrl.',
      ),
    settings.walLevel !== 'logical' &&
      createConfigurationProblem(
        `wal_level is ${settings.walLevel}. Run ALTER SYSTEM SET wal_level = logical; and restart the server. On RDS and Aurora set rds.logical_replication to 1, on Cloud SQL cloudsql.logical_decoding to on, on Azure wal_level to logical.`,
      ),
    !settings.mayReplicate &&
      createPrivilegeProblem(
        `User ${spec.user} does not have the replication privilege. Run: ALTER ROLE ${user} REPLICATION; or on RDS and Aurora: GRANT rds_replication TO ${user};`,
      ),
    settings.freeSenders <= 0 &&
      createConfigurationProblem(
        'No WAL sender is free. Raise max_wal_senders and restart the server.',
      ),
    // Deadlock: a commit would wait for the job to load it, and the job for it to be visible.
    settings.standbyNames.includes('*') &&
      createConfigurationProblem(
        'The * in synchronous_standby_names would make the job a synchronous standby, and commits would hang. List the standbys by name.',
      ),
    spec.slotName === undefined
      ? !slot &&
        settings.freeSlots <= 0 &&
        createConfigurationProblem(
          'No replication slot is free. Drop an unused one, or raise max_replication_slots and restart the server.',
        )
      : validateUserManagedSlot(server, slot),
    !settings.hasPublication &&
      (spec.publicationName === undefined
        ? !settings.mayCreate &&
          createPrivilegeProblem(
            `User ${spec.user} has no privilege to create a publication. Set publicationName to one that the tables' owner creates. Alternatively, run: GRANT CREATE ON DATABASE ${database} TO ${user};`,
          )
        : createMissingPublicationProblem(server)),
  ];
  return problems.filter((problem): problem is Problem => Boolean(problem));
}

/** For snapshot-only jobs. A job that reads the WAL gets these from `CatalogEntry.problem`. */
async function findChildTableProblems(server: Server, tables: Table[]): Promise<Problem[]> {
  const oids = tables.map(({ detail }) => detail.oid);
  return [...(await validateChildTables(server, server.pool.query, oids)).values()];
}

async function validateSchemaAccess({ pool, spec }: Server): Promise<Problem[]> {
  const [schema] = await pool.query<{ usable: boolean }>(
    `SELECT has_schema_privilege(oid, 'USAGE') AS usable FROM pg_namespace WHERE nspname = $1`,
    [spec.schema],
  );
  if (schema === undefined) {
    const message = `Database ${spec.database} has no schema ${spec.schema}. Correct schema; names are case-sensitive.`;
    return [{ reason: 'SourceSchemaMissing', message }];
  }
  const grant = `GRANT USAGE ON SCHEMA ${quoteName(spec.schema)} TO ${quoteName(spec.user)};`;
  return schema.usable
    ? []
    : [
        createPrivilegeProblem(
          `User ${spec.user} has no USAGE privilege on schema ${spec.schema}. Run: ${grant}`,
        ),
      ];
}

async function validateTableAccess(server: Server, tables: Table[], needsLog: boolean) {
  const { spec } = server;
  const user = quoteName(spec.user);
  const rows = await server.pool.query<TableAccess>(TABLE_ACCESS, [
    tables.map(({ detail }) => detail.oid),
    server.publicationName,
  ]);
  const formatTableNames = (accessRows: TableAccess[]) =>
    accessRows.map(({ name }) => formatQualifiedName(spec.schema, name));
  const problems: Problem[] = [];

  const unreadable = rows.filter(({ name, unreadable }) =>
    unreadable.some((column) => !spec.tables?.[name]?.excludeColumns?.includes(column)),
  );
  if (unreadable.length > 0) {
    const grant = `GRANT SELECT ON ${formatTableNames(unreadable).join(', ')} TO ${user};`;
    problems.push(
      createPrivilegeProblem(`User ${spec.user} is missing the SELECT privilege. Run: ${grant}`),
    );
  }
  const rowSecurityTables = formatTableNames(
    rows.filter(({ hasRowSecurity }) => hasRowSecurity),
  ).join(', ');
  if (rowSecurityTables !== '') {
    problems.push(
      createPrivilegeProblem(
        `Row-level security could hide rows of ${rowSecurityTables} from the snapshot. Run: ALTER ROLE ${user} BYPASSRLS;`,
      ),
    );
  }
  const unownedTables = rows.filter(({ mayPublish }) => !mayPublish);
  if (needsLog && spec.publicationName === undefined && unownedTables.length > 0) {
    problems.push(createOwnershipProblem(server, unownedTables, rows));
  }
  return problems;
}

/** Does not suggest membership in the owner's role, which would let the user drop the tables. */
function createOwnershipProblem(
  server: Server,
  unownedTables: TableAccess[],
  allTables: TableAccess[],
): Problem {
  const { schema, user } = server.spec;
  const owners = [...new Set(unownedTables.map(({ owner }) => owner))].join(', ');
  const formatTables = (tables: TableAccess[]) =>
    tables.map(({ name }) => `ONLY ${formatQualifiedName(schema, name)}`).join(', ');
  const cause = `User ${user} does not own table ${formatQualifiedName(
    schema,
    unownedTables[0].name,
  )}, so it cannot publish it.`;
  // publicationName is immutable once the job has a checkpoint.
  if (unownedTables.some(({ hasOwnPublication }) => hasOwnPublication)) {
    const alter = `ALTER PUBLICATION ${quoteName(server.publicationName)} ADD TABLE ${formatTables(
      unownedTables,
    )};`;
    return createPrivilegeProblem(`${cause} Exclude it, or as a superuser run: ${alter}`);
  }
  const create = `CREATE PUBLICATION doris FOR TABLE ${formatTables(
    allTables,
  )} WITH (${getPublicationOptions(server)});`;
  return createPrivilegeProblem(
    `${cause} Set publicationName to doris, and as the owner (${owners}) run: ${create}`,
  );
}

/** When the UTC offset decreases, two instants map to one local time, and thus to one key. */
async function validateTimestampKeys(
  { pool, timeZone }: Server,
  tables: Table[],
): Promise<Problem[]> {
  const timestampKeyTables = tables.filter(({ columns, key }) =>
    columns.some(
      ({ name, detail: { format } }) =>
        key.includes(name) && format.kind === 'timestamp' && format.hasTimeZone,
    ),
  );
  if (timestampKeyTables.length === 0) return [];
  const [{ hasOffsetChanges }] = await pool.query<{ hasOffsetChanges: boolean }>(
    `SELECT count(DISTINCT extract(timezone FROM moment)) > 1 AS "hasOffsetChanges"
     FROM generate_series(now() - interval '20 years', now() + interval '1 year', '1 month') moment`,
  );
  if (!hasOffsetChanges) return [];
  return timestampKeyTables.map(({ name }) => ({
    reason: 'AmbiguousKey',
    message: `The key of table ${name} has a timestamptz column, and the UTC offset of time zone ${timeZone} varies, so two keys could collide. Remove timezone from jdbcUrl, or set it to a fixed offset such as GMT+1.`,
  }));
}
