import { Problem, StallError, toProblem } from '../../common/errors';
import { quoteName, quoteText } from './connection';
import type { BinlogTable } from './schema-reader';
import { readBinlogCreationTime } from './log-start';
import type { Pool } from './pool';
import { readVariables, MysqlServer, ServerVariables } from './server';
import { getErrorNumber } from './server-errors';

const TABLES_PER_QUERY = 50;
export const TABLE_ACCESS_DENIED_ERRORS = [1142, 1143];
/** Appended for settings under which changes were never logged, so a retry cannot read them. */
const RESYNC_HINT = 'If the job has run before, resync it afterwards.';

export const createProblem = (reason: string, message: string): Problem => ({ reason, message });

/** Returns instructions for persistently setting the server variable `name` to `value`. */
export function formatSettingFix(server: MysqlServer, name: string, value: string): string {
  const sql =
    server.flavor === 'mysql' && server.isVersionAtLeast(8, 0)
      ? `SET PERSIST ${name} = ${value};`
      : `SET GLOBAL ${name} = ${value}; and put it in the server's option file.`;
  return `Run ${sql} On RDS, Aurora, Cloud SQL or Azure, set the parameter ${name}.`;
}

/** Returns all problems with the server's version and settings and the account's grants. */
export async function validateMysqlServer(
  server: MysqlServer,
  tables: BinlogTable[],
  needsLog: boolean,
): Promise<Problem[]> {
  const account = await readCurrentAccount(server.pool);
  const problems = [
    ...validateVersion(server),
    ...(await validateSelectPrivileges(server, tables, account)),
  ];
  if (!needsLog) return problems;
  const variables = await readVariables(server.pool);
  problems.push(...validateSettings(server, variables));
  if (variables.log_bin === 'ON') problems.push(...(await validateBinlogAccess(server, account)));
  return problems;
}

/** Returns the current account in GRANT syntax: `'user'@'host'`. */
export async function readCurrentAccount(pool: Pool): Promise<string> {
  const [{ user }] = await pool.query<{ user: string }>('SELECT CURRENT_USER() AS user');
  const separatorIndex = user.lastIndexOf('@');
  return `${quoteText(user.slice(0, separatorIndex))}@${quoteText(user.slice(separatorIndex + 1))}`;
}

function validateVersion(server: MysqlServer): Problem[] {
  if (server.flavor === 'mysql' ? server.isVersionAtLeast(5, 7) : server.isVersionAtLeast(10, 0))
    return [];
  const message = `The source is version ${server.variables.version}. Upgrade it to MySQL 5.7, MariaDB 10 or later.`;
  return [createProblem('SourceUnsupported', message)];
}

/** Column-level grants hide other columns from the catalog, but the binlog contains them all. */
async function validateSelectPrivileges(
  server: MysqlServer,
  tables: BinlogTable[],
  account: string,
) {
  const database = quoteName(server.pool.options.database);
  const problems: Problem[] = [];
  const probeTables = async (names: string[]) => {
    const queries = names.map(
      (name) => `SELECT 1 FROM (SELECT * FROM ${database}.${quoteName(name)} LIMIT 0) AS t`,
    );
    try {
      await server.query(queries.join(' UNION ALL '));
    } catch (error) {
      // No error number means a connection failure. Errors other than access denied surface later.
      const errno = getErrorNumber(error);
      if (errno === undefined) throw error;
      if (names.length > 1) for (const name of names) await probeTables([name]);
      else if (TABLE_ACCESS_DENIED_ERRORS.includes(errno)) {
        const grant = `GRANT SELECT ON ${database}.${quoteName(names[0])} TO ${account};`;
        problems.push(
          createProblem(
            'SourcePrivilegeMissing',
            `The account cannot read all columns of table ${names[0]}. Run ${grant}`,
          ),
        );
      }
    }
  };
  for (let start = 0; start < tables.length; start += TABLES_PER_QUERY) {
    await probeTables(tables.slice(start, start + TABLES_PER_QUERY).map(({ name }) => name));
  }
  return problems;
}

function* validateSettings(server: MysqlServer, variables: ServerVariables): Generator<Problem> {
  if (variables.log_bin !== 'ON') {
    yield createProblem(
      'BinlogOff',
      `The binlog is off. Start the server with log_bin and a server_id. On RDS, turn on automated backups; on Cloud SQL, point-in-time recovery; on Aurora, set the cluster parameter binlog_format. ${RESYNC_HINT}`,
    );
  } else if (variables.server_id === '0') {
    yield createProblem(
      'ServerIdMissing',
      `The source has no server_id, so it sends no binlog. ${formatSettingFix(
        server,
        'server_id',
        '1',
      )}`,
    );
  }
  if (variables.binlog_format !== 'ROW') {
    const fix = formatSettingFix(server, 'binlog_format', 'ROW');
    yield createProblem(
      'BinlogFormat',
      `binlog_format is ${variables.binlog_format}, so the binlog is missing row events. ${fix} Then reconnect the applications.`,
    );
  }
  if (variables.binlog_row_image !== undefined && variables.binlog_row_image !== 'FULL') {
    const fix = formatSettingFix(server, 'binlog_row_image', 'FULL');
    yield createProblem(
      'BinlogRowImage',
      `binlog_row_image is ${variables.binlog_row_image}, so row events are missing columns. ${fix}`,
    );
  }
}

async function validateBinlogAccess(server: MysqlServer, account: string): Promise<Problem[]> {
  const createPrivilegeProblem = (grant: string) =>
    createProblem(
      'SourcePrivilegeMissing',
      `The account cannot read the binlog. Run GRANT ${grant} ON *.* TO ${account};`,
    );
  const status = await catchStallError(server.readBinlogStatus());
  // Without REPLICATION CLIENT no file name is known. For '', the server sends its first file.
  const dumpResult = await catchStallError(
    readBinlogCreationTime(server, status instanceof StallError ? '' : status.file),
  );
  const problems: Problem[] = [];
  if (dumpResult instanceof StallError) {
    problems.push(
      dumpResult.reason === 'LogUnreadable'
        ? toProblem(dumpResult)
        : createPrivilegeProblem('REPLICATION SLAVE'),
    );
  }
  if (status instanceof StallError)
    return [createPrivilegeProblem('REPLICATION CLIENT'), ...problems];

  const { database } = server.pool.options;
  const includesDatabase = (names: string[]) =>
    names.some((name) => server.isSameName(name, database));
  const { onlyDatabases, ignoredDatabases } = status;
  if (
    onlyDatabases.length > 0 ? !includesDatabase(onlyDatabases) : includesDatabase(ignoredDatabases)
  ) {
    problems.push(
      createProblem(
        'BinlogFiltered',
        `The binlog excludes database ${database}. Change the server's binlog-do-db or binlog-ignore-db, and restart it. ${RESYNC_HINT}`,
      ),
    );
  }
  return [...problems, ...(await validateReplicaLogging(server))];
}

async function validateReplicaLogging(server: MysqlServer): Promise<Problem[]> {
  const { log_replica_updates, log_slave_updates } = server.variables;
  if ((log_replica_updates ?? log_slave_updates) === 'ON') return [];
  const channels = await catchStallError(
    server.query(server.hasReplicaSyntax ? 'SHOW REPLICA STATUS' : 'SHOW SLAVE STATUS'),
  );
  // MariaDB denies that statement to the job's account, but these variables need no privilege.
  const status = await server.readStatusVariables(['Slave_running', 'Slaves_running']);
  const isReplicating =
    (!(channels instanceof StallError) && channels.length > 0) ||
    Object.values(status).some((value) => value !== 'OFF' && value !== '0');
  if (!isReplicating) return [];
  const message = `The source is a replica that does not write replicated changes to its binlog. Restart it with log_slave_updates, or point the job at the primary. ${RESYNC_HINT}`;
  return [createProblem('ReplicaDoesNotLog', message)];
}

function catchStallError<T>(promise: Promise<T>): Promise<T | StallError> {
  return promise.catch((error: unknown) => {
    if (error instanceof StallError) return error;
    throw error;
  });
}

/** Storage engines whose rows are stored and modified outside the table. */
const UNLOGGED_ENGINES = /^(blackhole|connect|federated|mrg_myisam|spider|sphinx)$/i;

export function validateTableEngine({
  name,
  detail: { engine = '' },
}: BinlogTable): Problem | undefined {
  if (!UNLOGGED_ENGINES.test(engine)) return undefined;
  return createProblem(
    'TableNotLogged',
    `Table ${name} uses the ${engine} engine, whose row changes the binlog does not reliably record. Add it to excludeTables, or replicate the underlying tables.`,
  );
}
