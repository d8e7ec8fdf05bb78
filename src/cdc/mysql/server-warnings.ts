import type { Problem } from '../../common/errors';
import { createProblem, formatSettingFix } from './checks';
import { readVariables, MysqlServer, ServerVariables } from './server';

const DAY_SECONDS = 86_400;
/** Covers a job that stalls over a weekend. */
const MIN_RETENTION_DAYS = 3;

/** Returns warnings for server settings that are supported but put the job at risk. */
export async function getServerWarnings(server: MysqlServer): Promise<Problem[]> {
  const variables = await readVariables(server.pool);
  if (variables.log_bin !== 'ON') return [];
  const warnings = await getRetentionWarnings(server, variables);
  if (!server.usesGtids) {
    warnings.push(
      createProblem(
        'NoGtids',
        'GTIDs are disabled on the source, so the job needs a resync after a failover. Enable enforce_gtid_consistency and gtid_mode.',
      ),
    );
  }
  if (variables.sync_binlog !== '1') {
    const fix = formatSettingFix(server, 'sync_binlog', '1');
    const message = `sync_binlog is ${variables.sync_binlog}, so the binlog and the tables may be inconsistent after a crash of the source host. ${fix}`;
    warnings.push(createProblem('BinlogNotSynced', message));
  }
  if (variables.binlog_row_value_options) {
    const fix = formatSettingFix(server, 'binlog_row_value_options', "''");
    const message = `binlog_row_value_options is ${variables.binlog_row_value_options}, so the binlog contains partial JSON updates and each such row is read again by key. ${fix}`;
    warnings.push(createProblem('PartialJson', message));
  }
  if (variables.binlog_order_commits === 'OFF' && variables.gtid_mode !== 'ON') {
    const fix = formatSettingFix(server, 'binlog_order_commits', 'ON');
    const message = `binlog_order_commits is OFF, so each batch waits until no commit is in progress. ${fix}`;
    warnings.push(createProblem('UnorderedCommits', message));
  }
  return warnings;
}

async function getRetentionWarnings(
  server: MysqlServer,
  variables: ServerVariables,
): Promise<Problem[]> {
  const risk = 'A job that is stopped for longer needs a resync.';
  if (variables.basedir?.startsWith('/rdsdbbin')) {
    const message = `RDS and Aurora purge the binlog immediately unless a retention period is set. ${risk} To set one, run CALL mysql.rds_set_configuration('binlog retention hours', 168);`;
    return [createProblem('ShortLogRetention', message)];
  }
  const { binlog_expire_logs_seconds: seconds, expire_logs_days: days } = variables;
  const retentionDays = Number(seconds ?? 0) / DAY_SECONDS || Number(days ?? 0);
  if (retentionDays === 0 || retentionDays >= MIN_RETENTION_DAYS) return [];
  const fix =
    seconds === undefined
      ? formatSettingFix(server, 'expire_logs_days', '7')
      : formatSettingFix(server, 'binlog_expire_logs_seconds', String(7 * DAY_SECONDS));
  const retentionHours = Number((retentionDays * 24).toFixed(1));
  return [
    createProblem(
      'ShortLogRetention',
      `The binlog retention is ${retentionHours} h. ${risk} ${fix}`,
    ),
  ];
}
