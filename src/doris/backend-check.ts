import { randomBytes } from 'crypto';
import { Problem, toProblem } from '../common/errors';
import { Doris, TableMissingError } from './doris';

/**
 * Returns a problem if a load cannot reach a backend. It opens a load and aborts it without data.
 * With `existingTable`, it also checks the user's privilege on that table.
 */
export async function validateBackendAccess(
  doris: Doris,
  database: string,
  existingTable?: { table: string; columns: string[] },
): Promise<Problem | undefined> {
  const { table, columns } = existingTable ?? { table: 'streamingjob_check', columns: ['id'] };
  // Loads use `backendUrls` in round-robin order, so this checks each backend once.
  for (let index = 0; index < (doris.target.backendUrls?.length || 1); index++) {
    const label = `sjob_check_${randomBytes(10).toString('hex')}`;
    const load = doris.openLoad({
      name: { database, table },
      label,
      columns,
      tolerateBadRows: false,
    });
    try {
      await load.accepted;
    } catch (error) {
      const problem = toProblem(error);
      const isTableError =
        error instanceof TableMissingError || problem.reason === 'MissingDorisPrivilege';
      if (existingTable || !isTableError) return problem;
    } finally {
      load.abort();
    }
  }
  return undefined;
}
