import type { TypeOptions } from '../column-types';
import type { Flavor } from '../gtid';

/** The server and session settings that affect how a logged statement is interpreted. */
export interface StatementContext extends TypeOptions {
  flavor: Flavor;
  /** The session's default database, or ''. */
  database: string;
  /** The session's `sql_mode`, as the bit mask from the binlog. */
  sqlMode: number;
}

export enum SqlMode {
  RealAsFloat = 1 << 0,
  AnsiQuotes = 1 << 2,
  NoBackslashEscapes = 1 << 20,
  Strict = (1 << 21) | (1 << 22),
}

export const hasMode = ({ sqlMode }: StatementContext, mode: SqlMode) => (sqlMode & mode) !== 0;
