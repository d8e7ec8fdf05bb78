import { isSameTable, SourceTableId, toTableKey } from '../../../common/table-id';
import type { TableEvent } from '../../source';
import type { TableStatement } from '../ddl/statement';
import type { TableName } from '../ddl/syntax';
import type { MysqlServer } from '../server';
import type { QueryEvent } from './query-event';

/** The server logs a DROP when a session ends, so only a server crash leaks entries. */
const MAX_TABLES = 100_000;

/**
 * Tracks the temporary tables of sessions that log statements. Within its session, a temporary
 * table hides the permanent table of the same name, and TRUNCATE, ALTER and RENAME have the same
 * text for both.
 */
export class TemporaryTableTracker {
  private readonly keys = new Set<string>();

  constructor(private readonly server: Pick<MysqlServer, 'flavor' | 'normalizeName'>) {}

  /** Records the effect of `statement` on temporary tables. Returns it without those tables. */
  filterStatement(statement: TableStatement, query: QueryEvent): TableStatement {
    const { keys } = this;
    const toKey = ({ database, name }: TableName) =>
      JSON.stringify([
        query.sessionId,
        ...[database, name].map((n) => this.server.normalizeName(n)),
      ]);
    const isTemporary = (table: TableName) => query.isSessionSpecific && keys.has(toKey(table));
    const renameTable = (from: TableName, to: TableName) =>
      keys.delete(toKey(from)) && keys.add(toKey(to));

    switch (statement.kind) {
      case 'createTemporary':
        if (keys.size >= MAX_TABLES) keys.clear();
        for (const table of statement.tables) keys.add(toKey(table));
        return statement;
      case 'dropTemporary':
        for (const table of statement.tables) keys.delete(toKey(table));
        return statement;
      case 'alter': {
        if (!isTemporary(statement.table)) return statement;
        const renames = statement.alterations.flatMap((a) => (a.kind === 'rename' ? a.to : []));
        renameTable(statement.table, renames.pop() ?? statement.table);
        return { kind: 'irrelevant' };
      }
      case 'truncate':
      case 'unknown':
        return { ...statement, tables: statement.tables.filter((table) => !isTemporary(table)) };
      case 'rename':
        // Only MariaDB's RENAME TABLE renames temporary tables. Its event is not session-specific.
        if (this.server.flavor !== 'mariadb') return statement;
        return {
          ...statement,
          pairs: statement.pairs.filter(([from, to]) => !renameTable(from, to)),
        };
      default:
        return statement;
    }
  }
}

/**
 * Returns whether the statement may refer to a temporary table created before the reader started.
 * It may also refer to a permanent table: in a stored procedure, the flag is never cleared.
 */
export function mayUseTemporaryTable({ kind }: TableStatement, query: QueryEvent): boolean {
  return query.isSessionSpecific && (kind === 'truncate' || kind === 'alter');
}

/**
 * MariaDB logs RENAME TABLE for a temporary table even if it logs nothing else for that table. A
 * rename that contradicts the server's current tables is therefore replaced with an invalidation.
 */
export async function confirmRenames(
  events: TableEvent[],
  listTables: () => Promise<SourceTableId[]>,
): Promise<TableEvent[]> {
  const getNewId = (event: TableEvent) =>
    event.kind === 'altered' && !isSameTable(event.definition, event.table) && event.definition;
  if (!events.some(getNewId)) return events;
  const keys = new Set((await listTables()).map(toTableKey));
  const cause = 'a RENAME may have referred to a temporary table of that name';
  return events.map((event) => {
    const newId = getNewId(event);
    const isContradicted =
      newId && keys.has(toTableKey(event.table)) && !keys.has(toTableKey(newId));
    return isContradicted ? { kind: 'invalidated', table: event.table, cause } : event;
  });
}
