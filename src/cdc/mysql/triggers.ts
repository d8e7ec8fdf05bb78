import { groupBy } from '../../common/group-by';
import type { MysqlServer } from './server';

/** `hidden`: without the TRIGGER privilege, information_schema lists no triggers. */
export type TriggerStatus = 'absent' | 'possible' | 'hidden';

const GRANTEE = `CONCAT('''', SUBSTRING(CURRENT_USER(), 1,
  CHAR_LENGTH(CURRENT_USER()) - CHAR_LENGTH(SUBSTRING_INDEX(CURRENT_USER(), '@', -1)) - 1),
  '''@''', SUBSTRING_INDEX(CURRENT_USER(), '@', -1), '''')`;

/** Each branch returns its `kind`, and a `name` and `value` that depend on it. */
const TRIGGER_FACTS = `
  SELECT 'table' AS kind, HEX(TABLE_NAME) AS name, HEX(ENGINE) AS value FROM information_schema.TABLES
    WHERE TABLE_SCHEMA = ? AND TABLE_NAME = ? AND ENGINE IN ('InnoDB', 'MyISAM', 'Aria', 'MEMORY')
  UNION ALL SELECT 'trigger', '', '' FROM information_schema.TRIGGERS
    WHERE EVENT_OBJECT_SCHEMA = ? AND EVENT_OBJECT_TABLE = ?
  UNION ALL SELECT 'tableGrant', HEX(TABLE_NAME), HEX(TABLE_SCHEMA) FROM information_schema.TABLE_PRIVILEGES
    WHERE TABLE_SCHEMA = ? AND TABLE_NAME = ? AND PRIVILEGE_TYPE = 'TRIGGER' AND BINARY GRANTEE = BINARY ${GRANTEE}
  UNION ALL SELECT 'schemaGrant', HEX(TABLE_SCHEMA), HEX(PRIVILEGE_TYPE) FROM information_schema.SCHEMA_PRIVILEGES
    WHERE ? LIKE TABLE_SCHEMA AND BINARY GRANTEE = BINARY ${GRANTEE}
  UNION ALL SELECT 'globalGrant', '', '' FROM information_schema.USER_PRIVILEGES
    WHERE PRIVILEGE_TYPE = 'TRIGGER' AND BINARY GRANTEE = BINARY ${GRANTEE}`;

/** Returns `absent` only if `table`, in the job's database, is a base table without triggers. */
export async function readTriggerStatus(
  server: MysqlServer,
  table: string,
): Promise<TriggerStatus> {
  const { database } = server.pool.options;
  const names = [database, table];
  const rows = await server.query<Record<'kind' | 'name' | 'value', string>>(TRIGGER_FACTS, [
    ...[...names, ...names, ...names],
    database,
  ]);
  // The views have different collations, which a UNION of their text columns cannot mix.
  const decodeHex = (hex: string) => Buffer.from(hex, 'hex').toString();
  const listFacts = (kind: string) =>
    rows
      .filter((row) => row.kind === kind)
      .map(({ name, value }) => ({ name: decodeHex(name), value: decodeHex(value) }));
  const isBaseTable = listFacts('table').some(({ name }) => server.isSameName(name, table));
  if (!isBaseTable || listFacts('trigger').length > 0) return 'possible';

  // Of several patterns that match the database, the server applies only one.
  const schemaGrants = [...groupBy(listFacts('schemaGrant'), ({ name }) => name)];
  const hasSchemaGrant =
    schemaGrants.some(([pattern]) => server.isSameName(pattern.replaceAll('\\', ''), database)) &&
    schemaGrants.every(([, grants]) => grants.some(({ value }) => value === 'TRIGGER'));
  const hasTableGrant = listFacts('tableGrant').some(
    ({ name, value }) => server.isSameName(name, table) && server.isSameName(value, database),
  );
  const hasGlobalGrant = listFacts('globalGrant').length > 0;
  // With partial_revokes, the views show neither revocations nor that patterns are literal.
  const hasPartialRevokes = server.variables.partial_revokes === 'ON';
  return hasTableGrant || (!hasPartialRevokes && (hasSchemaGrant || hasGlobalGrant))
    ? 'absent'
    : 'hidden';
}
