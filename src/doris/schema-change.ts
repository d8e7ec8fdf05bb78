import { getBackoffDelay, sleep } from '../common/async';
import { StallError } from '../common/errors';
import type { Doris } from './doris';
import { quoteTableName, quoteName, quoteText, TableName } from './names';

/**
 * Waits until the table has no running schema change. Stalls if Doris cancels one during the wait.
 * An earlier cancellation is ignored: the table's columns show whether the change is still needed.
 */
export async function waitForSchemaChange(
  doris: Pick<Doris, 'query'>,
  name: TableName,
  signal: AbortSignal,
): Promise<void> {
  const showJobsSql =
    `SHOW ALTER TABLE COLUMN FROM ${quoteName(name.database)} ` +
    `WHERE TableName = ${quoteText(name.table)}`;
  for (let attempt = 0; !signal.aborted; attempt++) {
    const [job] = (await doris.query(showJobsSql)).sort(
      (a, b) => Number(b.JobId) - Number(a.JobId),
    );
    if (job?.State === 'CANCELLED' && attempt > 0) {
      throw new StallError(
        'SchemaChangeFailed',
        `Doris cancelled the schema change of ${quoteTableName(name)}: ${job.Msg}. ` +
          'Fix the cause, or resync the table.',
      );
    }
    if (job === undefined || job.State === 'FINISHED' || job.State === 'CANCELLED') return;
    await sleep(getBackoffDelay(attempt, 100, 5000), signal);
  }
  throw new Error(`Stopped while the schema change of ${quoteTableName(name)} was running`);
}
