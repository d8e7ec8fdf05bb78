import { parseJdbcUrl } from '../api/jdbc-url';
import type { JobSpec } from '../api/spec';
import { StallError } from '../common/errors';
import { TimeZone, UTC } from './time-zone';

/** The time zone parameters of a source's `jdbcUrl`. */
export interface UrlTimeZone {
  /** The parameter that sets `forAllTables`, for messages. */
  parameter: string;
  forAllTables: string | undefined;
  /** Also MariaDB's `timezone`. Version 0.1 ignored it, so it must not change existing tables. */
  forNewTables: string | undefined;
  /** The zone in which version 0.1, which recorded none, loaded every table. */
  forUnrecordedTables: string;
}

/** ICU maps any other three letters as Java does: CST to Chicago, IST to India, BST to Dhaka. */
const THREE_LETTER_ZONES = /^(UTC|UCT|GMT|PRC|ROC|ROK|CET|EET|MET|WET|EST|MST|HST)$/i;
/** Values of MariaDB's `timezone` that name no zone. */
const MARIADB_KEYWORDS = /^(auto|disabled?)$/i;

/** Stalls if a zone is ambiguous or unknown. PostgreSQL validates its own parameter. */
export function readUrlTimeZone({ mysql, postgres }: JobSpec['source']): UrlTimeZone {
  const parameters = parseJdbcUrl((mysql ?? postgres)?.jdbcUrl ?? '')?.parameters;
  const readParameter = (parameter: string) => {
    const name = parameters?.get(parameter.toLowerCase())?.trim();
    if (!name || (mysql && parameter === 'timezone' && MARIADB_KEYWORDS.test(name))) return;
    // LOCAL is the zone of the client, and a worker's is UTC.
    if (mysql && name.toUpperCase() === 'LOCAL') return UTC;
    const isAmbiguous = /^[a-z]{3}$/i.test(name) && !THREE_LETTER_ZONES.test(name);
    if (!isAmbiguous && (postgres || TimeZone.find(name))) return name;
    throw new StallError(
      'InvalidSpec',
      `jdbcUrl has ${parameter}=${name}, which is ${isAmbiguous ? 'an ambiguous' : 'an unknown'} ` +
        'time zone. Use one such as UTC, Asia/Shanghai, America/Chicago or GMT+8.' +
        (isAmbiguous ? ' If the job has loaded rows under that name, also resync it.' : ''),
    );
  };
  const mysqlParameter = parameters?.get('connectiontimezone')?.trim()
    ? 'connectionTimeZone'
    : 'serverTimezone';
  const parameter = mysql ? mysqlParameter : 'timezone';
  const forAllTables = readParameter(parameter);
  return {
    parameter,
    forAllTables,
    forNewTables: forAllTables ?? readParameter('timezone'),
    forUnrecordedTables: forAllTables ?? UTC,
  };
}
