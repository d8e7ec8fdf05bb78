import type { LabelledDetail } from './column-types';
import { Connection, quoteName } from './connection';
import { getErrorNumber } from './server-errors';

const ER_PARSE_ERROR = 1064;

/**
 * Reads the labels of an ENUM or SET by assigning each label's number to a variable of the column's
 * type. Only MariaDB 10.3 and later have such variables; returns `undefined` on other servers.
 */
export async function readExactLabels(
  connection: Connection,
  table: string,
  column: string,
  { family, labels }: LabelledDetail,
): Promise<string[] | undefined> {
  if (!connection.isMariadb) return undefined;
  const statements = labels.map(
    (_, i) => `SET label = ${family === 'enum' ? i + 1 : 1n << BigInt(i)};
      SET @labels = CONCAT_WS(',', @labels, HEX(CONVERT(label USING utf8mb4)));`,
  );
  try {
    await connection.query(`BEGIN NOT ATOMIC
      DECLARE label TYPE OF ${quoteName(table)}.${quoteName(column)};
      SET @labels = NULL; ${statements.join(' ')} END`);
  } catch (error) {
    if (getErrorNumber(error) === ER_PARSE_ERROR) return undefined;
    throw error;
  }
  const [{ found }] = await connection.query<{ found: string }>('SELECT @labels AS found');
  return found.split(',').map((hex) => Buffer.from(hex, 'hex').toString());
}
